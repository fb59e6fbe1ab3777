//! Seeded properties of the PMI-1 parser and of the exchange over callbacks.

use std::sync::{Arc, Barrier, Mutex};

use pmi::wire::Request;
use pmi::{Callbacks, Launcher, from_callbacks};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Launchers for threads, joined by an all-gather in memory.
fn job(size: usize) -> impl Iterator<Item = Box<dyn Launcher>> {
    let shared = Arc::new((Barrier::new(size), Mutex::new(vec![Vec::new(); size])));
    (0..size).map(move |rank| {
        let shared = Arc::clone(&shared);
        let allgather = Box::new(move |mine: &[u8], all: &mut [u8]| {
            let (barrier, parts) = &*shared;
            parts.lock().unwrap()[rank] = mine.to_vec();
            barrier.wait();
            all.copy_from_slice(&parts.lock().unwrap().concat());
            barrier.wait();
            Ok(())
        });
        from_callbacks(Callbacks { rank, size, allgather, abort: Box::new(|_| ()) })
    })
}

fn exchange(values: &[Vec<u8>]) {
    std::thread::scope(|scope| {
        for mut launcher in job(values.len()) {
            scope.spawn(move || {
                launcher.put("card", &values[launcher.rank()]).unwrap();
                launcher.fence().unwrap();
                launcher.fence().unwrap();
                assert!((0..values.len()).all(|rank| launcher.get(rank, "card").unwrap() == values[rank]));
                assert!(launcher.get(0, "other").is_err());
            });
        }
    });
}

#[test]
fn a_long_value_goes_in_several_rounds() {
    exchange(&[vec![1; 9 << 20], vec![2; 3]]);
}

#[test]
fn an_allgather_that_delivers_nothing_is_an_error() {
    let callbacks = Callbacks { rank: 1, size: 2, allgather: Box::new(|_, _| Ok(())), abort: Box::new(|_| ()) };
    let mut launcher = from_callbacks(callbacks);
    launcher.put("card", b"x").unwrap();
    assert!(launcher.fence().unwrap_err().to_string().contains("allgather"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn requests_survive_the_wire(kvs in "[!-~]{1,9}", key in "[!-~]{1,9}", value in "[!-~]{0,40}", status: i32, flag: bool) {
        let (kvs, key, value) = (kvs.as_str(), key.as_str(), value.as_str());
        for request in [
            Request::Put { kvs, key, value },
            Request::Get { kvs, key },
            Request::Abort { status, explained: flag },
            Request::AnnounceExit { status },
            Request::SetFinished { finished: flag },
        ] {
            let line = request.to_string();
            prop_assert_eq!(Request::parse(&line), Ok(request));
        }
    }

    #[test]
    fn any_line_is_a_request_or_a_short_error(
        line in "(cmd=)?(put|get|abort|init|barrier_in)?( (kvsname|key|value|exitcode|pmi_version)=?(.{0,3}|9{0,99})|\n){0,5}",
    ) {
        match Request::parse(&line) {
            Ok(request) => {
                let again = request.to_string();
                prop_assert_eq!(Request::parse(&again), Ok(request));
            }
            Err(error) => prop_assert!(error.0.len() < 1000 && !error.0.contains('\n')),
        }
    }

    #[test]
    fn every_rank_reads_every_ranks_value(values in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..50), 1..4)) {
        exchange(&values);
    }
}
