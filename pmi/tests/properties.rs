//! Seeded properties of the PMI-1 parser and of the all-gather over each kind of launcher.

use std::collections::HashMap;
use std::sync::{Arc, Barrier, Mutex};

use pmi::pool::{self, Pool};
use pmi::store::{self, Store};
use pmi::wire::{MAX_LINE, Request};
use pmi::{Callbacks, Error, Gather, Launcher, Speakers, from_callbacks, text};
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

/// `values` has one for each speaker, and odd ranks do not listen.
fn exchange(launchers: impl Iterator<Item = Box<dyn Launcher>>, values: &[Option<Vec<u8>>], known: bool) {
    let speakers: Vec<usize> = (0..values.len()).filter(|&rank| values[rank].is_some()).collect();
    let said: Vec<Vec<u8>> = values.iter().flatten().cloned().collect();
    std::thread::scope(|scope| {
        for mut launcher in launchers {
            let (speakers, said) = (&speakers, &said);
            scope.spawn(move || {
                let rank = launcher.rank();
                let start = speakers.iter().rfind(|&&speaker| speaker <= rank).map_or(0, |&speaker| speaker);
                let end = speakers.iter().find(|&&speaker| speaker > rank).map_or(values.len(), |&speaker| speaker);
                let speakers = if known { Speakers::Known(speakers) } else { Speakers::Unknown { run: start..end } };
                let gather = Gather { round: 1, speakers, mine: values[rank].as_deref(), listens: rank % 2 == 0 };
                let heard = launcher.all_gather(&gather).unwrap();
                assert!(if gather.listens { heard == *said } else { heard.is_empty() });
            });
        }
    });
}

type Table = (Barrier, Mutex<HashMap<(usize, String), Vec<String>>>);

/// A launcher's table with groups of two, so that a few ranks make a deep tree.
struct Narrow {
    rank: usize,
    size: usize,
    table: Arc<Table>,
    /// What the next fence will publish.
    unsent: Vec<(String, Vec<String>)>,
}

fn narrow_job(size: usize) -> impl Iterator<Item = Box<dyn Launcher>> {
    let table = Arc::new((Barrier::new(size), Mutex::default()));
    (0..size).map(move |rank| Box::new(Narrow { rank, size, table: Arc::clone(&table), unsent: Vec::new() }) as _)
}

impl Store for Narrow {
    const FAN_IN: usize = 2;

    fn put(&mut self, _: usize, key: &str, value: &[u8]) -> Result<(), Error> {
        self.unsent.push((key.into(), text::pieces(value)));
        Ok(())
    }

    fn fence(&mut self) -> Result<(), Error> {
        self.table.1.lock().unwrap().extend(self.unsent.drain(..).map(|(key, value)| ((self.rank, key), value)));
        self.table.0.wait();
        Ok(())
    }

    fn get(&mut self, rank: usize, key: &str) -> Result<Vec<u8>, Error> {
        text::join(|index| Ok(self.table.1.lock().unwrap()[&(rank, key.into())][index].clone()))
    }
}

impl Launcher for Narrow {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn all_gather(&mut self, gather: &Gather) -> Result<Vec<Vec<u8>>, Error> {
        store::all_gather(self, self.rank, self.size, gather)
    }

    fn abort(&mut self, _: i32) {}
}

/// A pool that keeps the words in reverse.
#[derive(Default)]
struct Backwards(String);

impl Pool for Backwards {
    fn share(&mut self, word: &str) -> Result<(), Error> {
        assert!(Request::Share { value: word }.to_string().len() <= MAX_LINE);
        self.0.insert_str(0, &format!("{word}\n"));
        Ok(())
    }

    fn fence(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn collect(&mut self) -> Result<Vec<u8>, Error> {
        Ok(self.0.clone().into_bytes())
    }
}

/// Bytes that do not compress.
fn noise(len: usize) -> Vec<u8> {
    let step = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(1), step).map(|state| (state >> 56) as u8).take(len).collect()
}

#[test]
fn a_pool_gives_values_of_any_length_in_rank_order() {
    let (mut pool, values) = (Backwards::default(), [noise(400_000), Vec::new(), noise(MAX_LINE / 2), vec![7]]);
    let mut heard = Vec::new();
    for (rank, value) in [2, 9, 10, 11].into_iter().zip(&values) {
        let gather = Gather { round: 0, speakers: Speakers::Known(&[]), mine: Some(value), listens: true };
        heard = pool::all_gather(&mut pool, rank, &gather).unwrap();
    }
    assert!(heard == values);
}

#[test]
fn a_piece_fits_a_request_to_slurm() {
    let key = "ferrite-1048575-999-9-99999";
    for piece in text::pieces(&noise(5000)) {
        assert!(Request::Put { kvs: "4294967295.4294967295", key, value: &piece }.to_string().len() < 1024);
        assert!(!piece.contains([' ', '=', ';']));
    }
}

#[test]
fn a_long_value_goes_in_several_rounds() {
    let values: Vec<_> = (0..64).map(|rank| Some(noise(if rank == 0 { 300_000 } else { 3 }))).collect();
    exchange(job(values.len()), &values, true);
}

#[test]
fn an_allgather_that_delivers_nothing_is_an_error() {
    let callbacks = Callbacks { rank: 1, size: 2, allgather: Box::new(|_, _| Ok(())), abort: Box::new(|_| ()) };
    let mut launcher = from_callbacks(callbacks);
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
    fn listeners_hear_every_speaker(lens in prop::collection::vec(prop::option::of(0..1500usize), 1..10), known: bool) {
        let values: Vec<_> = lens.iter().map(|len| len.map(noise)).collect();
        exchange(job(values.len()), &values, known);
        exchange(narrow_job(values.len()), &values, known);
    }
}
