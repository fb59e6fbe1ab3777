//! The exchange that start-up is built on.
//!
//! The PEs of a host meet, and from then on only their leader speaks for them. In a *round* it sums up what they say,
//! swaps summaries with the other leaders in one all-gather of the launcher's, and tells its PEs what it makes of them.
//! A job of one host needs the launcher only to meet.

use std::cell::Cell;
use std::fmt::Display;
use std::hash::Hash;
use std::io;
use std::ops::Range;
use std::time::Duration;

use pmi::{Gather, Launcher, Speakers};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::launcher::Slot;
use super::terms::{Stamped, Terms};
use crate::memory::rendezvous::{self, Arrival, Neighbours};
use crate::settings::Settings;
use crate::{Routine, fail};

pub struct Rounds<'a> {
    pub routine: Routine,
    pub rank: usize,
    pub size: usize,
    pub neighbours: Neighbours,
    launcher: &'a Slot,
    /// Known after the first round.
    leaders: Option<Vec<usize>>,
    all_gathers: Cell<usize>,
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard2::to_vec(value).expect("it can be encoded")
}

impl<'a> Rounds<'a> {
    /// Learns PE 0's terms, and meets the PEs that give the same `host`.
    pub fn open(routine: Routine, launcher: &'a Slot, settings: &Settings, host: impl Hash) -> (Self, Terms) {
        let place = launcher.lock().as_ref().map(|launcher| (launcher.rank(), launcher.size()));
        let (rank, size) = place.expect("the launcher is installed");
        let neighbours = Neighbours::none();
        let mut rounds = Self { routine, rank, size, neighbours, launcher, leaders: None, all_gathers: Cell::new(0) };
        if size == 1 {
            return (rounds, Terms::new(settings, size));
        }
        let own_terms = (rank == 0).then(|| encode(&Stamped::new(&Terms::new(settings, size))));
        let said = rounds.all_gather(Speakers::Known(&[0]), own_terms.as_deref(), true);
        let stamped: Stamped = rounds.decode(said.first().map_or(&[], Vec::as_slice));
        let terms: Terms = stamped.open(0).unwrap_or_else(|line| fail(routine, line));

        rounds.meet(&terms, &host);
        if let Some(grouping) = terms.grouping {
            let part = grouping.host_of(rounds.neighbours.my_slot, rounds.neighbours.pes.len());
            rounds.meet(&terms, (&host, part));
        }
        (rounds, terms)
    }

    /// Makes the PEs that give the same `host` this one's neighbours. Every PE of the job takes part.
    fn meet(&mut self, terms: &Terms, host: impl Hash) {
        let arrival = Arrival::new(self.routine, terms.meeting_place(host), terms.secret, self.rank);
        // A PE that has failed to arrive comes too: the usher may know the cause, and can tell it only after the fence.
        self.call(|launcher| launcher.all_gather(&Gather::SILENT));
        let neighbours = arrival.and_then(Arrival::meet);
        self.neighbours = neighbours.unwrap_or_else(|error| fail(self.routine, rendezvous::explain(&error, self.size)));
    }

    pub fn know_leaders(&mut self, leaders: &[usize]) {
        self.leaders = Some(leaders.to_vec());
    }

    fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> T {
        postcard2::from_bytes(bytes).unwrap_or_else(|_| fail(self.routine, pmi::Error::unreadable()))
    }

    fn on_host<T>(&self, result: io::Result<T>) -> T {
        result.unwrap_or_else(|error| fail(self.routine, rendezvous::explain(&error, self.neighbours.pes.len())))
    }

    fn call<R>(&self, work: impl FnOnce(&mut dyn Launcher) -> Result<R, pmi::Error>) -> R {
        let result = work(self.launcher.lock().as_deref_mut().expect("the launcher is installed"));
        result.unwrap_or_else(|error| fail(self.routine, error))
    }

    fn all_gather(&self, speakers: Speakers, mine: Option<&[u8]>, listens: bool) -> Vec<Vec<u8>> {
        let gather = Gather { round: self.all_gathers.replace(self.all_gathers.get() + 1), speakers, mine, listens };
        self.call(|launcher| launcher.all_gather(&gather))
    }

    /// The PEs of this host that are numbered without a gap, from before this one to after it.
    fn own_run(&self) -> Range<usize> {
        let mut runs = self.neighbours.pes.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len());
        runs.find(|run| run.contains(&self.rank)).expect("a PE is on its own host")
    }

    /// Every PE takes part, and a leader gives its `summary` and gets those of all hosts.
    fn among_leaders(&self, summary: Option<Vec<u8>>) -> Vec<Vec<u8>> {
        if self.neighbours.pes.len() == self.size {
            return summary.into_iter().collect();
        }
        let speakers =
            self.leaders.as_deref().map_or_else(|| Speakers::Unknown { run: self.own_run() }, Speakers::Known);
        self.all_gather(speakers, summary.as_deref(), summary.is_some())
    }

    /// One round. Each leader runs `sum_up` on its PEs' values and `decide` on all hosts' summaries, both in order.
    pub fn consult<T, S, D>(&self, mine: T, sum_up: impl FnOnce(Vec<T>) -> S, decide: impl FnOnce(Vec<S>) -> D) -> D
    where
        T: Serialize + DeserializeOwned,
        S: Serialize + DeserializeOwned,
        D: Serialize + DeserializeOwned,
    {
        if self.neighbours.my_slot != 0 {
            self.on_host(self.neighbours.tell_leader(&encode(&mine)));
            self.among_leaders(None);
            return self.decode(&self.on_host(self.neighbours.hear_leader()));
        }
        let others = self.on_host(self.neighbours.hear_others());
        let summary = sum_up([mine].into_iter().chain(others.iter().map(|value| self.decode(value))).collect());
        let summaries = self.among_leaders(Some(encode(&summary)));
        let decision = decide(summaries.iter().map(|summary| self.decode(summary)).collect());
        self.on_host(self.neighbours.tell_others(&encode(&decision)));
        decision
    }

    /// A vote. Every PE gets the same objection, if any PE has one.
    pub fn first_objection<T: Serialize + DeserializeOwned>(&self, mine: Option<T>) -> Option<T> {
        let first = |all: Vec<Option<T>>| all.into_iter().flatten().next();
        self.consult(mine, first, first)
    }

    /// For a failure that every PE has come to. PE 0 reports it for all, unless the launcher is slow to end the job.
    pub fn fail_together(&self, line: impl Display) -> ! {
        if self.rank != 0 {
            std::thread::sleep(Duration::from_secs(2));
        }
        fail(self.routine, line)
    }
}
