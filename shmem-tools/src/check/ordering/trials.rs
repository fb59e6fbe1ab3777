//! The puts of which this PE has posted notices: which are chosen, and for how long.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use rustc_hash::FxBuildHasher;
use shmem_core::Routine;
use shmem_core::event::ContextId;
use shmem_core::job::inspect::Inspector;

use super::notices::{Board, Cue, Notice};
use super::open::{Open, Operation};
use super::{Counts, quiet_for};
use crate::Site;
use crate::check::watchpoint::REGISTERS;

/// A new trial beyond these ends the oldest.
const MAX_TRIALS: usize = 24;
/// So many occasions of a kind all get trials.
const FIRST_OCCASIONS: u64 = 16;
/// The first few are given long enough for a reader that has to wait for a core.
const LONG_OCCASIONS: u64 = 4;
const LONG_TRIAL: Duration = Duration::from_millis(20);
const SHORT_TRIAL: Duration = Duration::from_micros(500);
/// All pauses together take at most this, and a part of the time that the PE has run.
const PAUSE_ALLOWANCE: Duration = Duration::from_millis(400);
const PAUSE_FRACTION: u32 = 10;

/// A call that gives a cue.
#[derive(Clone, Copy)]
pub struct Occasion {
    pub cue: Cue,
    /// The context and the target of a flag.
    pub route: Option<(ContextId, usize)>,
    pub routine: Routine,
    pub site: Site,
}

struct Trial {
    put: Operation,
    slot: usize,
    /// Until then, what would complete the put pauses.
    until: Instant,
    /// Whether a barrier that is in progress completes the put.
    is_in_barrier: bool,
}

pub struct Trials {
    pe: Inspector,
    /// Oldest first.
    running: VecDeque<Trial>,
    counts: Counts,
    serial: u64,
    started: Instant,
    paused: Duration,
}

impl Occasion {
    fn cure_for(self, put: &Operation) -> String {
        let fence = if put.context == ContextId::DEFAULT { "shmem_fence" } else { "shmem_ctx_fence on its context" };
        match self.cue {
            Cue::Flag { .. } if !self.cue.is_word() => {
                "its bytes arrive in any order, so use a put with a signal".into()
            }
            Cue::Flag { .. } if self.route == Some((put.context, put.pe)) => format!("call {fence} between them"),
            _ => format!("call {} between them", quiet_for(put.context)),
        }
    }
}

impl Trials {
    pub fn new(pe: Inspector) -> Self {
        let (running, counts) = Default::default();
        Self { pe, running, counts, serial: 0, started: Instant::now(), paused: Duration::ZERO }
    }

    /// Posts notices of some open puts, before a cue is given.
    pub fn begin(&mut self, open: &Open, occasion: Occasion) {
        // The release of a lock completes the default context.
        let puts = || open.recent().filter(|put| occasion.cue != Cue::Lock || put.context != ContextId::DEFAULT);
        // Programs reach us through wrappers, so the sites of the puts also tell occasions apart.
        let sites = puts().fold(0, |sites, put| sites | 1 << (FxBuildHasher.hash_one(put.site.key()) % 64));
        let Some(count) = (sites != 0).then(|| self.counts.sample(occasion.site, sites, FIRST_OCCASIONS)).flatten()
        else {
            return;
        };
        // Each site gets a turn before any gets a second, and within a site the flag's own target comes first.
        let mut puts: Vec<Operation> = puts().copied().collect();
        puts.sort_by_key(|put| occasion.route.is_some_and(|(_, pe)| pe != put.pe));
        let turn = |index: usize| puts[..index].iter().filter(|put| put.site.key() == puts[index].site.key()).count();
        let mut order: Vec<usize> = (0..puts.len()).collect();
        order.sort_by_key(|&index| turn(index));
        // PEs that all pause alike would all read too late.
        let length = if count < LONG_OCCASIONS { LONG_TRIAL } else { SHORT_TRIAL }
            * (1 + (self.pe.me() as u32 + count as u32) % 2);
        order.into_iter().take(REGISTERS).for_each(|index| self.post(puts[index], occasion, length));
    }

    /// For a put of several words, one of which its target may take for a flag. Few programs do, so nothing pauses.
    pub fn begin_within(&mut self, put: Operation, occasion: Occasion) {
        if self.counts.sample(occasion.site, 0, LONG_OCCASIONS).is_some_and(|count| count < LONG_OCCASIONS) {
            self.post(put, occasion, Duration::ZERO);
        }
    }

    fn post(&mut self, put: Operation, occasion: Occasion, length: Duration) {
        let board = Board::of(self.pe, put.pe);
        let Some(start) = self.pe.offset_of(put.start).filter(|&start| !board.is_awaited(start)) else { return };
        if self.running.len() == MAX_TRIALS {
            let oldest = self.running.pop_front().expect("there are some");
            Board::of(self.pe, oldest.put.pe).take_down(oldest.slot);
        }
        self.serial += 1;
        let (id, end) = (Notice::id_for(self.pe.me(), self.serial), start + (put.end - put.start));
        let notice = Notice { slot: 0, id, start, end, is_atomic: put.is_atomic, cue: occasion.cue };
        let calls = [(put.routine, put.site), (occasion.routine, occasion.site)];
        let story = (calls.map(|(routine, site)| (routine.to_string(), site.exported())), occasion.cure_for(&put));
        let slot = board.post(notice, &story).or_else(|| {
            let oldest = self.running.iter().position(|trial| trial.put.pe == put.pe)?;
            board.take_down(self.running.remove(oldest)?.slot);
            board.post(notice, &story)
        });
        self.running.extend(slot.map(|slot| Trial { put, slot, until: Instant::now() + length, is_in_barrier: false }));
    }

    /// How long to wait before ending the trials of some puts.
    pub fn pause_for(&mut self, is_ending: impl Fn(&Operation) -> bool) -> Option<Duration> {
        let until = self.running.iter().filter(|trial| is_ending(&trial.put)).map(|trial| trial.until).max()?;
        let allowed = (PAUSE_ALLOWANCE + self.started.elapsed() / PAUSE_FRACTION).checked_sub(self.paused)?;
        let pause = until.checked_duration_since(Instant::now())?.min(allowed);
        self.paused += pause;
        Some(pause)
    }

    pub fn end(&mut self, is_ending: impl Fn(&Operation) -> bool) {
        self.end_those(|trial| is_ending(&trial.put));
    }

    /// Has the next `end_barrier` end some trials.
    pub fn end_in_barrier(&mut self, is_ending: impl Fn(&Operation) -> bool) {
        for trial in self.running.iter_mut().filter(|trial| is_ending(&trial.put)) {
            trial.is_in_barrier = true;
        }
    }

    pub fn end_barrier(&mut self) {
        self.end_those(|trial| trial.is_in_barrier);
    }

    fn end_those(&mut self, is_ending: impl Fn(&Trial) -> bool) {
        self.running.retain(|trial| {
            let ends = is_ending(trial);
            if ends {
                Board::of(self.pe, trial.put.pe).take_down(trial.slot);
            }
            !ends
        });
    }
}
