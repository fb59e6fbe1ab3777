//! Brings up the network: the hosts try the interfaces that they have agreed on, and share their endpoints' names.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use shmem_ofi::{Endpoint, Interface, Offer, Query};

use super::book::{self, SharedBook};
use super::rounds::Rounds;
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

pub fn offers(routine: Routine, settings: &Settings, atomics: bool, peers: usize) -> Vec<Offer> {
    let query = Query { library: settings.library.as_deref(), provider: settings.provider.as_deref(), atomics };
    shmem_ofi::offers_for_job(&query, peers).unwrap_or_else(|error| fail(routine, error))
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
    pub fn connect(&self, offers: &[Offer], choices: &[usize]) -> Net {
        let (routine, timeout) = (self.rounds.routine, self.terms.timeout);
        let offer =
            |&index| offers.get(index).unwrap_or_else(|| fail(routine, "the PEs of this host see different networks"));
        let mut candidates: Vec<&Offer> = choices.iter().map(offer).collect();
        let best = candidates[0];
        let (mut first_failure, mut remaining, mut factor) = (None::<String>, timeout, 1);
        while !candidates.is_empty() {
            let (is_last_pass, share) = (remaining.is_zero(), remaining / candidates.len() as u32);
            for offer in std::mem::take(&mut candidates) {
                let is_best_rdma = std::ptr::eq(offer, best) && offer.interface.is_hardware();
                let least = if is_best_rdma { FIRST_WAIT_ON_RDMA } else { FIRST_WAIT }.min(timeout);
                let wait = least.saturating_mul(factor).min(share).max(least);
                match self.attempt(offer, wait) {
                    Ok(net) => {
                        tracing::debug!(interface = %offer.interface, "the network is up");
                        if let Some(cause) = first_failure {
                            self.report_fallback(&best.interface, &offer.interface, &cause);
                        }
                        return net;
                    }
                    Err(Failure::CannotOpen(cause)) => _ = first_failure.get_or_insert(cause),
                    Err(Failure::NoAnswer(cause)) => {
                        first_failure.get_or_insert(cause);
                        remaining = remaining.saturating_sub(wait);
                        candidates.extend((!is_last_pass).then_some(offer));
                    }
                }
            }
            factor = factor.saturating_mul(2);
        }
        self.rounds.fail_together(first_failure.expect("there was a choice"))
    }

    fn report_fallback(&self, best: &Interface, taken: &Interface, cause: &str) {
        if self.rounds.rank == 0 && best.provider != taken.provider {
            let cure = best.advice().map(|advice| format!(" ({advice})")).unwrap_or_default();
            error::report(
                self.rounds.routine,
                format_args!("using {taken}, which is slower than {best}: {cause}{cure}"),
            );
        }
    }

    fn attempt(&self, offer: &Offer, wait: Duration) -> Result<Net, Failure> {
        let placement = self.placement;
        let opened = Endpoint::open(offer, placement.pes()).and_then(|endpoint| {
            let (name, book) = (endpoint.name()?, &*Box::leak(Box::default()));
            let config = Config {
                me: placement.me,
                pes: placement.pes(),
                is_leader: placement.my_slot == 0,
                secret: self.terms.secret,
                handler: self.target,
                directory: Box::new(SharedBook { book, placement }),
                direct: self.settings.direct,
                placement,
                by_host: self.settings.by_host,
            };
            Ok((Net::new(endpoint, config)?, name, book))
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
        let (net, _, book) = opened.expect("all PEs have opened one");
        book.get_or_init(|| shared);
        match probe(self.rounds, &net, &SharedBook { book, placement }, wait) {
            None => Ok(net),
            Some(cause) => {
                net.stop();
                Err(Failure::NoAnswer(cause))
            }
        }
    }
}

/// Each leader calls the next, and all PEs learn of the first that was not answered.
fn probe(rounds: &Rounds, net: &Net, directory: &SharedBook, limit: Duration) -> Option<String> {
    let placement = directory.placement;
    if placement.my_slot != 0 {
        return rounds.first_objection(None);
    }
    let next = placement.leaders[(placement.host_of(placement.me) + 1) % placement.leaders.len()];
    // Relaxed: it only ends the loop.
    let voted = AtomicBool::new(false);
    let nap = || std::thread::sleep(Duration::from_micros(200));
    std::thread::scope(|scope| {
        // The previous leader may still be calling while we wait in the launcher.
        scope.spawn(|| {
            while !voted.load(Ordering::Relaxed) {
                if !net.poll() {
                    nap();
                }
            }
        });
        let (receipt, started) = (net.probe(next), Instant::now());
        while !receipt.is_settled() && started.elapsed() < limit {
            nap();
        }
        let failure = (!receipt.is_settled()).then(|| {
            let (us, them) = (directory.describe(placement.me), directory.describe(next));
            descriptors::explain_failure(0, &us, &them, "no answer").unwrap_or_else(|| {
                format!("{us} cannot reach {them}: give the hosts a common network, or open the firewall between them")
            })
        });
        let failure = rounds.first_objection(failure);
        voted.store(true, Ordering::Relaxed);
        failure
    })
}
