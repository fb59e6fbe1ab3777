//! Ends a job whose PEs wait for each other in different collectives, as when one skips a call on a team and goes on to
//! a barrier of all PEs. It never ends one that could still move: a slow PE looks nothing like this.
//!
//! It is Mitchell and Merritt's algorithm ("A distributed algorithm for deadlock detection and resolution", 1984). A PE
//! is *stalled* once it has waited a while for one other PE, all that it sent has arrived, and its other threads are
//! dormant. It then shows a label that is greater than any it has shown, and takes over a greater one from the PE that
//! it waits for. It does so only after it has looked again and found its wait unmet, so whoever shows a label cannot
//! move before the label's author does. An author that finds its own label on the PE that it waits for is in a cycle.

use std::sync::atomic::Ordering::{Relaxed, Release};

use super::Team;
use super::log::SAME_CALLS;
use crate::event::hang::State;
use crate::net::Receipt;
use crate::os::dormancy;
use crate::rma::wait::{self, Departed};
use crate::runtime::Runtime;
use crate::{Routine, Signature, fail};

/// The words of `Control::stall`. The label is 0 unless the PE is stalled, and the others hold while it is.
const LABEL: usize = 0;
const AWAITED: usize = 1;
const TEAM: usize = 2;
const TEAM_SIZE: usize = 3;
const WORD: usize = 4;
/// A label is a count, and in these low bits its author.
const AUTHOR_BITS: u32 = 24;
/// A PE that cannot stall looks at its threads in each of this many periods, and from then on once in so many.
const EAGER_PERIODS: u32 = 8;

/// Waits for the part of the PE `pe` in a pairwise call. Nothing but that PE's program may delay it.
#[inline(always)]
pub fn await_partner(
    runtime: &Runtime,
    routine: Routine,
    signature: Signature,
    pe: usize,
    mut condition: impl FnMut() -> bool,
) -> Result<(), Departed> {
    if wait::spin(runtime, &mut condition) {
        return Ok(());
    }
    let mut stall = Stall::new(Team::world(routine), routine, signature.pack().0);
    let state = || State::AwaitsPe(pe);
    wait::on_pe_slowly(runtime, routine, None, &|| Some(pe), &state, &mut condition, &mut |pe| {
        _ = stall.note_period(pe)
    })
}

/// A long wait in the call `word`.
pub struct Stall<'a> {
    team: &'a Team,
    routine: Routine,
    word: u64,
    awaited: usize,
    periods: u32,
    stage: Stage,
}

enum Stage {
    Waiting,
    /// The other threads were dormant, and these messages were on their way.
    Settling(Vec<(u64, String)>, Vec<Receipt>),
    /// With this PE's own label, and the one that the awaited PE showed a period ago.
    Stalled {
        own: u64,
        seen: u64,
    },
}

impl<'a> Stall<'a> {
    pub fn new(team: &'a Team, routine: Routine, word: u64) -> Self {
        Self { team, routine, word, awaited: usize::MAX, periods: 0, stage: Stage::Waiting }
    }

    /// To be called after each period in which the wait for `pe` has gone on. Returns how many there have been.
    pub fn note_period(&mut self, pe: usize) -> u32 {
        if pe != self.awaited {
            *self = Self::new(self.team, self.routine, self.word);
            self.awaited = pe;
        }
        self.periods += 1;
        if let Stage::Stalled { own, seen } = self.stage {
            self.pass_labels(own, seen);
        } else if self.periods <= EAGER_PERIODS || self.periods.is_multiple_of(EAGER_PERIODS) {
            self.try_to_stall();
        }
        self.periods
    }

    fn try_to_stall(&mut self) {
        let runtime = self.team.runtime;
        let queue = self.team.queue.get().filter(|_| !Signature::unpack(self.word).is_pairwise());
        let dormant = runtime.teams.workers.held_up_by_caller(queue).and_then(dormancy::dormant_threads_but);
        match (dormant, &self.stage) {
            (None, _) => self.stage = Stage::Waiting,
            (Some(threads), Stage::Settling(before, receipts)) if threads == *before => {
                if receipts.iter().all(Receipt::is_settled) {
                    let own = ((self.team.runtime.teams.greatest_label.load(Relaxed) >> AUTHOR_BITS) + 1)
                        << AUTHOR_BITS
                        | runtime.placement.me as u64;
                    let words = [self.awaited as u64, self.team.id, self.team.members.len() as u64, self.word];
                    for (index, word) in [AWAITED, TEAM, TEAM_SIZE, WORD].into_iter().zip(words) {
                        // Relaxed: the label publishes them.
                        runtime.control().stall[index].store(word, Relaxed);
                    }
                    self.pass_labels(own, 0);
                }
            }
            (Some(threads), _) => {
                self.stage = Stage::Settling(threads, runtime.net.as_ref().map_or(Vec::new(), |net| net.receipts()))
            }
        }
    }

    fn pass_labels(&mut self, own: u64, seen: u64) {
        if seen == own {
            self.report();
        }
        let label = self.team.runtime.teams.greatest_label.load(Relaxed).max(own).max(seen);
        self.team.runtime.teams.greatest_label.store(label, Relaxed);
        self.show(label);
        self.stage = Stage::Stalled { own, seen: self.read(self.awaited, LABEL) };
        // The next look at the wait must see all that the awaited PE sent before it showed that label.
        self.team.runtime.mailbox.serve_all();
    }

    /// Release pairs with `read`, and publishes this PE's posts and messages too.
    fn show(&self, label: u64) {
        self.team.runtime.control().stall[LABEL].store(label, Release);
    }

    fn read(&self, pe: usize, index: usize) -> u64 {
        crate::rma::wait::liveness::control_word(self.team.runtime, self.routine, pe, |control| &control.stall[index])
    }

    /// Goes round the cycle, in which nobody moves any more, to a PE that is in another call.
    fn report(&self) -> ! {
        let (team, mut pe) = (self.team, self.awaited);
        while [self.read(pe, TEAM), self.read(pe, WORD)] == [team.id, self.word] {
            match self.read(pe, AWAITED) as usize {
                next if next == team.runtime.placement.me => break,
                next => pe = next,
            }
        }
        let (word, size) = (self.read(pe, WORD), self.read(pe, TEAM_SIZE));
        let is_pairwise = Signature::unpack(self.word).is_pairwise();
        let theirs = if Signature::unpack(word).is_pairwise() {
            Signature::unpack(word).to_string()
        } else if is_pairwise {
            format!("{} on a team of {size} PEs", Signature::unpack(word))
        } else if self.read(pe, TEAM) == team.id {
            format!("{} on the same team", team.log.describe(word))
        } else {
            format!("{} on another team, of {size} PEs", Signature::unpack(word))
        };
        let place = if is_pairwise { String::new() } else { format!(" on a team of {} PEs", team.members.len()) };
        let ours = team.log.describe_own(self.word) + &place;
        fail(
            self.routine,
            format_args!(
                "this PE calls {ours}, but PE {pe} calls {theirs}, and each waits for the other: {SAME_CALLS}"
            ),
        )
    }
}

impl Drop for Stall<'_> {
    fn drop(&mut self) {
        if matches!(self.stage, Stage::Stalled { .. }) {
            self.show(0);
        }
    }
}
