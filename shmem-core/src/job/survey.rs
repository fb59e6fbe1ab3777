//! Gives each PE its adapters, in a job whose hosts have several. Each leader probes all its host's against the next
//! host's, so that no PE takes one that is dead or on another network.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use shmem_ofi::{Callee, Findings, Locality, Networks, Offer, Probe};

use super::rounds::Rounds;
use crate::error;
use crate::topology::placement::Placement;

/// What a leader tells the others after its calls.
#[derive(Serialize, Deserialize)]
struct Report {
    host: String,
    domains: Vec<String>,
    findings: Findings,
}

#[derive(Serialize, Deserialize)]
pub struct Survey {
    /// For each PE of this host, its rails' adapters, as indexes into those that were surveyed.
    pub rails: Vec<Vec<usize>>,
    /// A line for the user, if an adapter is left out.
    pub loss: Option<String>,
}

/// Lets the other end of a probe have the core.
pub fn nap() {
    std::thread::sleep(Duration::from_micros(200));
}

/// Runs a `round` while another thread calls `poll`, as the previous leader may still be calling this one.
pub fn while_polling<R>(mut poll: impl FnMut() -> bool + Send, round: impl FnOnce() -> R) -> R {
    // Relaxed: it only ends the loop.
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                if !poll() {
                    nap();
                }
            }
        });
        let result = round();
        is_over.store(true, Ordering::Relaxed);
        result
    })
}

/// All PEs come to the same kind of result. `None` means that some host could probe nothing, which shows no more than
/// that it cannot use RMA. The error is a line for the user.
pub fn survey(
    rounds: &Rounds,
    placement: &Placement,
    adapters: &[&Offer],
    limit: Duration,
) -> Result<Option<Survey>, String> {
    let host = placement.host_of(placement.me);
    // Only a leader probes, and only a leader's closures are called.
    let mut probe = Probe::open(adapters.iter().copied().filter(|_| placement.my_slot == 0));
    let (pes, callees) = (RefCell::new(Vec::new()), probe.callees());
    let sum_up = |cpus| {
        pes.replace(cpus);
        callees
    };
    let call = |hosts: Vec<Vec<Option<Callee>>>| {
        let all_have_one = hosts.iter().all(|callees| callees.iter().any(Option::is_some));
        if all_have_one {
            probe.call(&hosts[(host + 1) % hosts.len()]);
        }
        all_have_one
    };
    if !rounds.consult(own_cpus(), sum_up, call) {
        probe.close();
        return Ok(None);
    }
    let started = Instant::now();
    while !probe.poll() && started.elapsed() < limit {
        nap();
    }

    let interfaces: Vec<_> = adapters.iter().map(|offer| &offer.interface).collect();
    let report = Report {
        host: error::host_name(),
        domains: interfaces.iter().map(|interface| interface.domain.clone()).collect(),
        findings: Findings { adapters: adapters.len(), links: probe.links().to_vec() },
    };
    let decide = |reports: Vec<Report>| {
        let networks = Networks::new(&Vec::from_iter(reports.iter().map(|report| report.findings.clone())));
        if networks.is_empty() {
            return Err(explain_silence(&reports, &interfaces[0].provider));
        }
        let rails = networks.rails(host, &interfaces, &pes.take(), &Locality::of_this_host());
        Ok(Some(Survey { rails, loss: explain_loss(&reports, &networks) }))
    };
    let round = || rounds.consult((), |_| report, decide);
    let answer = || {
        probe.poll();
        false
    };
    let survey = if placement.my_slot == 0 { while_polling(answer, round) } else { round() };
    probe.close();
    survey
}

fn own_cpus() -> Vec<usize> {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap_or_default();
    (0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect()
}

fn explain_silence(reports: &[Report], provider: &str) -> String {
    let Some(host) = reports.iter().position(|report| report.findings.links.is_empty()) else {
        return format!("no one network of {provider} adapters joins all the hosts");
    };
    let (us, them) = (&reports[host], &reports[(host + 1) % reports.len()]);
    format!("none of {} ({provider}) on {} gets an answer from {}", us.domains.join(", "), us.host, them.host)
}

fn explain_loss(reports: &[Report], networks: &Networks) -> Option<String> {
    let adapters = reports.iter().enumerate().flat_map(|(host, report)| {
        report.domains.iter().enumerate().map(move |(adapter, domain)| (host, adapter, domain))
    });
    let lost: Vec<_> = adapters.filter(|&(host, adapter, _)| !networks.has(host, adapter)).collect();
    let &(host, _, domain) = lost.first()?;
    let others = if lost.len() > 1 { format!(" and {} other adapters", lost.len() - 1) } else { String::new() };
    let host = &reports[host].host;
    Some(format!("not using {domain} on {host}{others}, which could not reach all hosts, so there is less bandwidth"))
}
