//! Judges whether an operation leaves at once or waits for company, from how its context has behaved.
//!
//! A *burst* starts with an operation that follows a pause or a wait. That one leaves at once, as nothing may follow.
//! But many programs repeat a few puts to one PE and then straight away wait, as for a barrier or a reply. Once that is
//! a habit, the whole burst leaves at the wait, as one message.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::tuning::{BURST_PAUSE, LATE_WAIT, MAX_HABIT, MIN_HABIT, PROMPT_WAIT};

/// The waits of all the program's threads. These are hints, and relaxed.
pub struct Waits {
    /// How many have begun.
    count: AtomicU64,
    /// When the first began since a burst last did, in nanoseconds from `origin`; or 0.
    first: AtomicU64,
    origin: Instant,
}

impl Waits {
    pub fn new() -> Self {
        Self { count: 0.into(), first: 0.into(), origin: Instant::now() }
    }

    #[inline]
    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    pub fn note_wait(&self) {
        self.count.store(self.count() + 1, Relaxed);
        if self.first.load(Relaxed) == 0 {
            self.first.store(self.origin.elapsed().as_nanos() as u64, Relaxed);
        }
    }

    pub fn note_burst(&self) {
        self.first.store(0, Relaxed);
    }

    pub fn moment(&self, fences: u64) -> Moment {
        let first_wait = Some(self.first.load(Relaxed)).filter(|&time| time != 0).map(Duration::from_nanos);
        Moment { time: self.origin.elapsed(), fences, waits: self.count(), first_wait }
    }
}

/// Guesses whether a quiet will follow the next lone operation on a peer. If so, the operation asks to be confirmed.
/// That costs the target a send, and spares the quiet one.
#[derive(Default)]
pub struct QuietGuess {
    expects_quiet: bool,
    /// Whether no quiet has followed the last guess that one would.
    is_unproved: bool,
}

impl QuietGuess {
    pub fn guess(&mut self) -> bool {
        self.expects_quiet &= !self.is_unproved;
        self.is_unproved = self.expects_quiet;
        self.expects_quiet
    }

    /// Notes a quiet. Only one that finds everything `sent` would have gained from a guess.
    pub fn learn(&mut self, sent: bool) {
        (self.expects_quiet, self.is_unproved) = (sent, false);
    }
}

/// The state of the world at an operation. Times count from any fixed start.
#[derive(Clone, Copy)]
pub struct Moment {
    pub time: Duration,
    pub fences: u64,
    pub waits: u64,
    /// When the first wait since the last burst's start began, if one has.
    pub first_wait: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// It starts a burst, and leaves at once.
    Lone,
    /// It starts a burst that is expected to end in a wait.
    Held,
    /// It leaves at once, as it is likely to be the flag for what went before.
    Flag,
    Batched,
}

pub struct Pacer {
    /// At the last operation that was judged.
    last: Option<Moment>,
    /// Whether the operation after a fence may still leave at once.
    flag_credit: bool,
    hurried: bool,
    /// The first target of this burst, and whether it has come again.
    opening: (usize, bool),
    /// How many bursts in a row would have gained by being held, and how many must.
    streak: u32,
    habit: u32,
}

impl Pacer {
    /// Where messages are `cheap`, nothing is gained by holding a burst.
    pub fn new(cheap: bool) -> Self {
        let habit = if cheap { u32::MAX } else { MIN_HABIT };
        Self { last: None, flag_credit: false, hurried: false, opening: (0, false), streak: 0, habit }
    }

    /// For an operation whose aggregation buffer holds nothing. Call `mark` when it has been dealt with.
    pub fn judge(&mut self, pe: usize, now: Moment) -> Verdict {
        let hurried = std::mem::take(&mut self.hurried);
        let Some(last) = self.last.filter(|last| last.waits == now.waits && now.time - last.time <= BURST_PAUSE) else {
            self.learn(now);
            (self.flag_credit, self.opening) = (true, (pe, false));
            return if self.holds() && !hurried { Verdict::Held } else { Verdict::Lone };
        };
        self.opening.1 |= self.opening.0 == pe;
        let is_flag = last.fences != now.fences && std::mem::take(&mut self.flag_credit) && !self.holds();
        if is_flag || hurried { Verdict::Flag } else { Verdict::Batched }
    }

    pub fn mark(&mut self, now: Moment) {
        self.last = Some(now);
    }

    /// Makes the next operation leave at once.
    pub fn hurry(&mut self) {
        self.hurried = true;
    }

    fn holds(&self) -> bool {
        self.streak >= self.habit
    }

    /// Draws the lesson of the burst that has ended.
    fn learn(&mut self, now: Moment) {
        let Some(last) = self.last else { return };
        let lull = now.first_wait.map_or(Duration::MAX, |wait| wait.saturating_sub(last.time));
        if self.holds() && lull > LATE_WAIT {
            self.habit = MAX_HABIT.min(self.habit * MIN_HABIT);
        }
        self.streak = if lull > PROMPT_WAIT { 0 } else { MAX_HABIT.min(self.streak + u32::from(self.opening.1)) };
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    /// Runs rounds of a put, a fence and a flag, each followed after its `lull` by a wait. Returns the verdicts.
    fn rounds(pacer: &mut Pacer, lulls: impl IntoIterator<Item = u64>) -> Vec<[Verdict; 2]> {
        let mut now = Moment { time: Duration::ZERO, fences: 0, waits: 0, first_wait: None };
        let round = |lull| {
            let verdicts = [(); 2].map(|()| {
                let verdict = pacer.judge(1, now);
                pacer.mark(now);
                now.fences += 1;
                verdict
            });
            now.time += Duration::from_micros(lull);
            (now.waits, now.first_wait) = (now.waits + 1, Some(now.time));
            verdicts
        };
        lulls.into_iter().map(round).collect()
    }

    #[test]
    fn bursts_that_end_in_a_wait_come_to_be_held() {
        let verdicts = rounds(&mut Pacer::new(false), [1; 20]);
        assert_eq!((&verdicts[..8], &verdicts[8..]), (&[[Lone, Flag]; 8][..], &[[Held, Batched]; 12][..]));
        assert_eq!(rounds(&mut Pacer::new(true), [1; 20]), [[Lone, Flag]; 20]);
    }

    #[test]
    fn bursts_that_are_followed_by_work_leave_at_once() {
        assert_eq!(rounds(&mut Pacer::new(false), [20; 20]), [[Lone, Flag]; 20]);
    }

    #[test]
    fn a_program_that_breaks_its_habit_is_seldom_delayed() {
        for period in [9, 30, 100, 1000] {
            let lulls: Vec<u64> = (1..50_000).map(|round| if round % period == 0 { 500 } else { 1 }).collect();
            let verdicts = rounds(&mut Pacer::new(false), lulls.clone());
            let delayed = lulls.iter().zip(verdicts).filter(|(lull, verdicts)| **lull > 1 && verdicts[0] == Held);
            assert!(delayed.count() <= 3, "every {period} rounds");
        }
    }
}
