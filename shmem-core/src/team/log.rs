//! A member's record of its recent calls on a team, and the line with which a mismatch ends the job.
//!
//! On a board every member sees every other's call. Between hosts it sees only those that send it a message, and a
//! message may lie unread. So calls are numbered, each message is stamped with its call's number and a digest of the
//! calls so far, and the log is kept to compare any message with the call that this member made in its place.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::error::words;
use crate::rma::wait::Departed;
use crate::{Routine, Signature, fail};

const DIGEST_BITS: u32 = 16;
/// How many different calls in a row are remembered. That is more than a sender can run ahead. After a call in which
/// all members have heard from each other, few are needed.
const REMEMBERED: usize = 4096;
const REMEMBERED_AFTER_MEETING: usize = 16;

pub const SAME_CALLS: &str = "every PE must make the same collective calls, with the same arguments";

#[derive(Default)]
pub struct CallLog {
    state: Mutex<State>,
    /// For the messages of the call in progress. Relaxed: only the thread in that call uses it.
    stamp: AtomicU64,
}

#[derive(Default)]
struct State {
    /// The number of the last call. It wraps around.
    count: u32,
    digest: u64,
    runs: VecDeque<Run>,
    is_closed: bool,
    /// The names of the element types that the members have numbered.
    elements: Vec<String>,
    /// What this member's latest comparison of arguments says.
    claim: String,
    /// Those that the debugging log has shown.
    algorithms: Vec<&'static str>,
}

/// Equal calls in a row.
#[derive(Clone, Copy)]
struct Run {
    first: u32,
    word: u64,
    routine: Routine,
}

/// What this member did in the place of another's call.
pub enum Counterpart {
    Call(Routine, u64),
    NotYet,
    /// It destroyed the team first.
    Never,
    Forgotten,
}

/// An exit without a finalize pairs with a finalize.
pub fn canonical(word: u64) -> u64 {
    if word == Signature::EXIT.pack().0 { Signature::FINALIZE.pack().0 } else { word }
}

impl CallLog {
    pub fn is_first_use(&self, algorithm: &'static str) -> bool {
        let algorithms = &mut self.state.lock().algorithms;
        let is_first = !algorithms.contains(&algorithm);
        algorithms.extend(is_first.then_some(algorithm));
        is_first
    }

    pub fn enter(&self, routine: Routine, word: u64) {
        /// Odd, with its bits well mixed: 2^64 over the golden ratio.
        const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
        let state = &mut *self.state.lock();
        state.count = state.count.wrapping_add(1);
        state.digest = (state.digest.rotate_left(23) ^ canonical(word)).wrapping_mul(MIXER);
        let last = state.runs.back().map(|run| run.word);
        if last != Some(word) {
            let has_met = last.is_some_and(|word| !Signature::unpack(word).is_one_way());
            let kept = if has_met { REMEMBERED_AFTER_MEETING } else { REMEMBERED };
            state.runs.drain(..state.runs.len().saturating_sub(kept));
            state.runs.push_back(Run { first: state.count, word, routine });
        }
        self.stamp.store(u64::from(state.count) << DIGEST_BITS | state.digest >> (64 - DIGEST_BITS), Relaxed);
    }

    pub fn stamp(&self) -> u64 {
        self.stamp.load(Relaxed)
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
    }

    pub fn counterpart(&self, stamp: u64) -> Counterpart {
        let state = self.state.lock();
        let age = |number: u32| state.count.wrapping_sub(number) as i32;
        match age((stamp >> DIGEST_BITS) as u32) {
            ..0 if state.is_closed => Counterpart::Never,
            ..0 => Counterpart::NotYet,
            theirs => {
                let run = state.runs.iter().rfind(|run| age(run.first) as u32 >= theirs as u32);
                run.map_or(Counterpart::Forgotten, |run| Counterpart::Call(run.routine, run.word))
            }
        }
    }

    /// Gives the next number to an element type, and forgets those from that number on.
    pub fn name_element(&self, number: usize, name: String) {
        let elements = &mut self.state.lock().elements;
        elements.truncate(number);
        elements.push(name);
    }

    pub fn set_claim(&self, claim: &str) {
        claim.clone_into(&mut self.state.lock().claim);
    }

    /// Describes another member's call.
    pub fn describe(&self, word: u64) -> String {
        Signature::unpack(word).describe(&self.state.lock().elements)
    }

    pub fn describe_own(&self, word: u64) -> String {
        if Signature::unpack(word).is_agreement() { self.state.lock().claim.clone() } else { self.describe(word) }
    }

    /// Ends the job, because this PE made the call `ours` where `pe` made `theirs`.
    pub fn report_mismatch(&self, routine: Routine, ours: u64, pe: usize, theirs: u64) -> ! {
        let (our_text, their_text) = (self.describe_own(ours), self.describe(theirs));
        match [ours, theirs].map(Signature::unpack) {
            [_, Signature::EXIT] => Departed { pe, has_finalized: false }.end_job(routine, Some(our_text)),
            [Signature::EXIT, _] => fail(
                routine,
                format_args!(
                    "this PE left without {} while PE {pe} waits in {their_text}: {SAME_CALLS}",
                    words().finalizing
                ),
            ),
            _ => fail(routine, format_args!("this PE calls {our_text}, but PE {pe} calls {their_text}: {SAME_CALLS}")),
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn enter(log: &CallLog, word: u64) -> u64 {
        log.enter(Routine(&"test"), word);
        log.stamp()
    }

    fn broadcast(root: usize) -> u64 {
        Signature::broadcast(8).with(root).pack().0
    }

    #[test]
    fn a_stamp_finds_its_call_even_as_the_count_wraps() {
        let [ours, theirs] = [(); 2].map(|()| CallLog {
            state: Mutex::new(State { count: u32::MAX - 5, ..State::default() }),
            ..CallLog::default()
        });
        let words: Vec<u64> = (0..3000).map(|call| broadcast(call / 2 % 7)).collect();
        let stamps: Vec<u64> = words.iter().map(|&word| enter(&theirs, word)).collect();
        for (call, &word) in words[..2999].iter().enumerate() {
            assert!(matches!(ours.counterpart(stamps[call]), Counterpart::NotYet));
            assert_eq!(enter(&ours, word), stamps[call]);
            for past in [0, call / 2, call] {
                assert!(matches!(ours.counterpart(stamps[past]), Counterpart::Call(_, word) if word == words[past]));
            }
        }
        ours.close();
        assert!(matches!(ours.counterpart(stamps[2999]), Counterpart::Never));
    }

    #[test]
    fn an_earlier_difference_shows_in_later_stamps_and_the_log_stays_short() {
        let logs = [0, 1].map(|root| {
            let log = CallLog::default();
            enter(&log, broadcast(root));
            log
        });
        for word in [Signature::BARRIER.pack().0, broadcast(2)].into_iter().cycle().take(200) {
            assert_ne!(enter(&logs[0], word), enter(&logs[1], word));
        }
        assert!(logs[0].state.lock().runs.len() <= REMEMBERED_AFTER_MEETING + 2);
    }
}
