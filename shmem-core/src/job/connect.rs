//! Brings up the network: the hosts agree on interfaces, try them, and share their endpoints' names.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::book::{self, SharedBook};
use super::launcher::Rounds;
use super::roster::Roster;
use crate::fabric::{self, Endpoint, Interface, Query};
use crate::placement::Placement;
use crate::settings::Settings;
use crate::transport::net::{Config, Directory, Net};
use crate::transport::target::Target;
use crate::{fail, failure};

/// How long a host has to answer on interfaces that are being tried. The last choice gets longer.
const PROBE: Duration = Duration::from_millis(1500);
const LAST_PROBE: Duration = Duration::from_secs(4);

pub fn connect(
    rounds: &mut Rounds,
    settings: &Settings,
    roster: &Roster,
    placement: &'static Placement,
    target: Target,
) -> Net {
    let routine = rounds.routine;
    let query = Query {
        library: settings.library.as_deref(),
        provider: settings.provider.as_deref(),
        atomics: roster.provider_atomics,
    };
    let offers = fabric::offers(&query).unwrap_or_else(|error| fail(routine, error));
    let (is_leader, host) = (placement.my_slot == 0, placement.host_of(placement.me));
    let mine = is_leader.then(|| offers.iter().map(|offer| offer.interface.clone()).collect::<Vec<_>>());
    let plans: Vec<Vec<usize>> = rounds.agree(mine, |all| {
        let hosts: Vec<Vec<Interface>> = all.into_iter().flatten().collect();
        let plans = fabric::plans(&hosts, roster.one_network);
        if plans.is_empty() {
            let (first, other) = (&hosts[0], hosts.iter().rfind(|other| **other != hosts[0]).unwrap_or(&hosts[0]));
            fail(
                routine,
                format_args!("the hosts have no network in common: one has {}, and another {}", first[0], other[0]),
            );
        }
        // A plan is mostly the same choice on every host.
        plans
            .into_iter()
            .map(|plan| if plan.iter().all(|&choice| choice == plan[0]) { vec![plan[0]] } else { plan })
            .collect()
    });
    let mut first_failure = None;
    for (attempt, plan) in plans.iter().enumerate() {
        let offer = offers
            .get(plan[host % plan.len()])
            .unwrap_or_else(|| fail(routine, "the PEs of this host see different networks"));
        let opened = Endpoint::open(offer, placement.pes()).and_then(|endpoint| {
            let (name, book) = (endpoint.name()?, &*Box::leak(Box::default()));
            let config = Config {
                me: placement.me,
                pes: placement.pes(),
                secret: roster.secret,
                target,
                directory: Box::new(SharedBook { book, placement }),
                direct: settings.direct.unwrap_or(endpoint.limits().hardware_rma),
            };
            Ok((Net::new(endpoint, config)?, name, book))
        });
        let label = format!("{} ({})", failure::host_name().replace('\n', " "), offer.interface);
        let entry = match &opened {
            Ok((_, name, _)) => Ok((name.clone(), is_leader.then_some(label))),
            Err(error) => Err(format!("PE {} on {label} cannot open an endpoint: {error}", placement.me)),
        };
        let outcome = book::share(rounds, entry, placement, target.space).and_then(|shared| {
            let (net, _, book) = opened.expect("all PEs have opened one");
            book.get_or_init(|| shared);
            let limit = if attempt + 1 == plans.len() { LAST_PROBE } else { PROBE };
            probe(rounds, &net, &SharedBook { book, placement }, limit).inspect_err(|_| net.stop()).map(|()| net)
        });
        match outcome {
            Ok(net) => {
                tracing::debug!(interface = %offer.interface, limits = ?net.limits, "the network is up");
                let best = &offers[plans[0][host % plans[0].len()]].interface;
                if let Some(cause) =
                    first_failure.filter(|_| rounds.rank == 0 && best.provider != offer.interface.provider)
                {
                    failure::report(
                        routine,
                        format_args!("using {}, which is slower than {best}: {cause}", offer.interface),
                    );
                }
                return net;
            }
            Err(cause) => _ = first_failure.get_or_insert(cause),
        }
    }
    if rounds.rank != 0 {
        // PE 0 reports it for all.
        std::thread::sleep(Duration::from_secs(2));
    }
    fail(routine, first_failure.expect("there was a plan"))
}

/// Each leader calls the next, and all PEs learn whether every one was answered.
fn probe(rounds: &mut Rounds, net: &Net, directory: &SharedBook, limit: Duration) -> Result<(), String> {
    let placement = directory.placement;
    let vote =
        |rounds: &mut Rounds, failure: Option<String>| rounds.agree(failure, |all| all.into_iter().flatten().next());
    if placement.my_slot != 0 {
        return vote(rounds, None).map_or(Ok(()), Err);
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
            format!("{us} cannot reach {them}: give the hosts a common network, or open the firewall between them")
        });
        let failure = vote(rounds, failure);
        voted.store(true, Ordering::Relaxed);
        failure.map_or(Ok(()), Err)
    })
}
