//! Brings up the network: the hosts try the interfaces that they have agreed on, and share their endpoints' names.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use shmem_ofi::{Endpoint, Interface, Limits, Offer, Query, tracing};

use super::book::{self, SharedBook};
use super::info::{Choice, Choices};
use super::rounds::Rounds;
use super::survey::{self, nap, while_polling};
use super::terms::Terms;
use crate::error;
use crate::net::Handler;
use crate::net::{Config, Directory, Net};
use crate::os::descriptors;
use crate::settings::Settings;
use crate::topology::placement::Placement;
use crate::{Routine, fail};

/// How long a host has to answer on an interface at first, so that one that leads nowhere delays a job little.
const FIRST_WAIT: Duration = Duration::from_millis(1500);
/// The same for the best choice if that is RDMA, which a job should not lose to a busy subnet manager. The `verbs`
/// provider allows 2 s for each of two look-ups.
const FIRST_WAIT_ON_RDMA: Duration = Duration::from_secs(5);

pub fn offers(routine: Routine, settings: &Settings, atomics: bool, pes: usize) -> Vec<Offer> {
    let query = Query { library: settings.library.as_deref(), provider: settings.provider.as_deref(), atomics };
    shmem_ofi::offers_for_job(&query, pes).unwrap_or_else(|error| fail(routine, error))
}

/// How this PE reaches other hosts.
pub struct Network {
    /// Those of its rails. The first carries its messages.
    pub adapters: Vec<Interface>,
    /// What `fi_version` gave.
    pub release: u32,
    pub limits: Limits,
    /// Why the job is slower than its hosts allow. PE 0 has printed it.
    pub fallback: Option<String>,
}

static NETWORK: OnceLock<Network> = OnceLock::new();

/// `None` in a job of one host.
pub fn network() -> Option<&'static Network> {
    NETWORK.get()
}

/// Why an attempt failed, which is the same on every PE.
enum Failure {
    CannotOpen(String),
    NoAnswer(String),
}

pub struct Job<'a> {
    pub rounds: &'a Rounds<'a>,
    pub terms: &'a Terms,
    pub settings: &'a Settings,
    pub placement: &'static Placement,
    pub target: Handler,
}

impl Job<'_> {
    /// Tries the `choices` among the `offers` in turn. If none gets through, the network may be out for a while, so it
    /// goes through those that were silent again, waiting twice as long each time, until the job's time-out has run out.
    /// A last quick pass follows, so that any shorter outage is survived. Every PE counts the same waits.
    pub fn connect(&self, offers: &[Offer], choices: &Choices) -> Net {
        let (routine, timeout) = (self.rounds.routine, self.terms.timeout);
        if choices.all.iter().flat_map(|choice| &choice.adapters).any(|&index| index >= offers.len()) {
            fail(routine, "the PEs of this host see different networks");
        }
        let interface = |choice: &Choice| &offers[choice.adapters[0]].interface;
        let mut candidates: Vec<&Choice> = choices.all.iter().collect();
        let best = candidates[0];
        let (mut first_failure, mut remaining, mut factor) = (None::<String>, timeout, 1);
        while !candidates.is_empty() {
            let (is_last_pass, share) = (remaining.is_zero(), remaining / candidates.len() as u32);
            for choice in std::mem::take(&mut candidates) {
                // Once one way has been silent, a provider that would end the process over that waits for the last pass.
                let is_best = std::ptr::eq(choice, best);
                if interface(choice).aborts_on_silence() && !is_best && remaining < timeout && !is_last_pass {
                    candidates.push(choice);
                    remaining = remaining.saturating_sub(FIRST_WAIT);
                    continue;
                }
                let is_best_rdma = is_best && interface(choice).is_hardware();
                let least = if is_best_rdma { FIRST_WAIT_ON_RDMA } else { FIRST_WAIT }.min(timeout);
                let wait = least.saturating_mul(factor).min(share).max(least);
                match self.attempt(offers, choice, wait) {
                    Ok((net, mut network)) => {
                        let (best, taken) = (interface(best), interface(choice));
                        network.fallback = first_failure
                            .and_then(|cause| fallback(best, taken, &cause))
                            .or(network.fallback)
                            .or_else(|| self.lack(taken, choices));
                        if let Some(line) = network.fallback.as_ref().filter(|_| self.rounds.rank == 0) {
                            error::report(routine, format_args!("{line}"));
                        }
                        NETWORK.get_or_init(|| network);
                        return net;
                    }
                    Err(Failure::CannotOpen(cause)) => _ = first_failure.get_or_insert(cause),
                    Err(Failure::NoAnswer(cause)) => {
                        first_failure.get_or_insert(cause);
                        remaining = remaining.saturating_sub(wait);
                        candidates.extend((!is_last_pass).then_some(choice));
                    }
                }
            }
            factor = factor.saturating_mul(2);
        }
        self.rounds.fail_together(first_failure.expect("there was a choice"))
    }

    /// The line for a job that could not even try RDMA, although there is an adapter and the user has chosen nothing.
    fn lack(&self, taken: &Interface, choices: &Choices) -> Option<String> {
        if taken.is_hardware() || self.settings.provider.is_some() || std::env::var_os("FI_PROVIDER").is_some() {
            return None;
        }
        let unoffered =
            || Some(format!("libfabric has no usable provider for {}: run oshinfo", shmem_ofi::active_adapter()?));
        Some(format!("using {taken}, which is slower than RDMA: {}", choices.lack.clone().or_else(unoffered)?))
    }

    fn attempt(&self, offers: &[Offer], choice: &Choice, wait: Duration) -> Result<(Net, Network), Failure> {
        let adapters: Vec<&Offer> = choice.adapters.iter().map(|&index| &offers[index]).collect();
        if choice.needs_survey
            && let Some(survey) =
                survey::survey(self.rounds, self.placement, &adapters, wait).map_err(Failure::NoAnswer)?
        {
            let rails: Vec<&Offer> =
                survey.rails[self.placement.my_slot].iter().map(|&index| adapters[index]).collect();
            let (net, network) = self.open(rails[0], &rails[1..], wait)?;
            return Ok((net, Network { fallback: survey.loss, ..network }));
        }
        self.open(adapters[0], &[], wait)
    }

    /// The endpoints of as many further rails as can be opened. Software would gain nothing from them.
    fn open_rails(&self, main: &Endpoint, further: &[&Offer]) -> Vec<Endpoint> {
        let open = |offer: &&Offer| match Endpoint::open_for_rma(offer, self.placement.pes()) {
            Ok(endpoint) => {
                tracing::debug!(interface = %offer.interface, "a further rail is open");
                Some(endpoint)
            }
            Err(error) => {
                tracing::warn!(%error, "no further rail");
                None
            }
        };
        if main.limits().hardware_rma { further.iter().map_while(open).collect() } else { Vec::new() }
    }

    fn open(&self, offer: &Offer, further: &[&Offer], wait: Duration) -> Result<(Net, Network), Failure> {
        let placement = self.placement;
        let opened = Endpoint::open(offer, placement.pes()).and_then(|endpoint| {
            let rails = self.open_rails(&endpoint, further);
            let names: Vec<_> = [&endpoint].into_iter().chain(&rails).map(Endpoint::name).collect::<Result<_, _>>()?;
            let (name, book) = (book::entry_of_rails(&names), &*Box::leak(Box::default()));
            let adapters = [&offer].into_iter().chain(&further[..rails.len()]).map(|offer| offer.interface.clone());
            let network = Network {
                adapters: adapters.collect(),
                release: offer.release(),
                limits: endpoint.limits(),
                fallback: None,
            };
            let config = Config {
                me: placement.me,
                pes: placement.pes(),
                secret: self.terms.secret,
                handler: self.target,
                directory: std::sync::Arc::new(SharedBook { book, placement }),
                offer: offer.clone(),
                rails,
                direct: self.settings.direct,
                placement,
                by_host: self.settings.by_host,
            };
            Ok(((Net::new(endpoint, config)?, network), name, book))
        });
        let host = format!("{} ({})", error::host_name().replace('\n', " "), offer.interface);
        let entry = match &opened {
            Ok((_, name, _)) => Ok(name.clone()),
            Err(error) => {
                let cure = if error.to_string().contains("Too many open files") { ": raise ulimit -n" } else { "" };
                Err(format!("PE {} on {host} cannot open an endpoint: {error}{cure}", placement.me))
            }
        };
        let shared =
            book::share(self.rounds, entry, &host, placement, self.target.space).map_err(Failure::CannotOpen)?;
        let ((net, network), _, book) = opened.expect("all PEs have opened one");
        book.get_or_init(|| shared);
        match probe(self.rounds, &net, &SharedBook { book, placement }, wait) {
            None => {
                tracing::debug!(interface = %offer.interface, "the network is up");
                Ok((net, network))
            }
            Some(cause) => {
                net.stop();
                Err(Failure::NoAnswer(cause))
            }
        }
    }
}

/// The line for a job that runs on a slower network than the one that it tried first.
fn fallback(best: &Interface, taken: &Interface, cause: &str) -> Option<String> {
    let cure = best.advice().map(|advice| format!(" ({advice})")).unwrap_or_default();
    let is_slower = best.provider != taken.provider || taken.speed < best.speed;
    is_slower.then(|| format!("using {taken}, which is slower than {best}: {cause}{cure}"))
}

/// Each leader calls the next, and all PEs learn of the first that was not answered.
fn probe(rounds: &Rounds, net: &Net, directory: &SharedBook, limit: Duration) -> Option<String> {
    let placement = directory.placement;
    if placement.my_slot != 0 {
        return rounds.first_objection(None);
    }
    let next = placement.leaders[(placement.host_of(placement.me) + 1) % placement.leaders.len()];
    while_polling(
        || net.poll(),
        || {
            let (receipt, started) = (net.probe(next), Instant::now());
            while !receipt.is_settled() && started.elapsed() < limit {
                nap();
            }
            let failure =
                (!receipt.is_settled()).then(|| {
                    let (us, them) = (directory.describe(placement.me), directory.describe(next));
                    descriptors::explain_failure(0, &us, &them, "no answer").unwrap_or_else(|| {
                format!("{us} cannot reach {them}: give the hosts a common network, or open the firewall between them")
            })
                });
            rounds.first_objection(failure)
        },
    )
}
