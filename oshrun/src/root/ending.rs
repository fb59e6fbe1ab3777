//! Decides the job's status, what to tell the user, and when to signal the PEs.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use shmem_settings::{DEFAULT_EXIT_TIMEOUT, Environment};

use crate::events::{signal_name, signal_status};
use crate::protocol::{End, Stage};

/// How the PEs that still run are stopped: signals, and their delays in milliseconds.
pub type Schedule = [(u64, Signal)];

/// Time for the report of a deeper cause to arrive from another host.
pub const SOON: &Schedule = &[(100, Signal::SIGTERM), (500, Signal::SIGKILL)];
/// PEs often fail together, and the one that prints the reason may be the slowest.
const AFTER_LAST_WORDS: &Schedule = &[(300, Signal::SIGTERM), (700, Signal::SIGKILL)];

/// After `shmem_global_exit` each PE keeps the time limit itself. One that is this much later cannot, and is killed.
const EXIT_MARGIN: Duration = Duration::from_secs(5);
/// That time is counted in steps of at most this, so that a job that was suspended loses none.
const EXIT_STEP: Duration = Duration::from_millis(250);

/// PEs that all leave without `shmem_finalize` within this time have ended well.
const DESERTION_GRACE: Duration = Duration::from_millis(400);

pub struct Ending {
    status: Option<u8>,
    /// Printed last, after the PEs' output.
    explanation: Option<String>,
    /// A PE's abort may be only its reaction to another's death, which then takes its place.
    provisional: bool,
    stopping: bool,
    signals: VecDeque<(Instant, Signal)>,
    /// The first PE to leave with 0 but without `shmem_finalize`, and when that becomes a failure.
    deserter: Option<(String, Instant)>,
    /// Whether a PE has called `shmem_global_exit`. The PEs then end by themselves, and no PE's end stops another.
    is_exiting: bool,
    exit_limit: Option<Duration>,
    /// While they do: how long they have had, and when that was counted.
    exit_time: Option<(Duration, Instant)>,
    reader_is_slow: bool,
}

/// `SHMEM_EXIT_TIMEOUT`, as the PEs will see it. None means for ever.
pub fn exit_limit(exports: &[(OsString, OsString)]) -> anyhow::Result<Option<Duration>> {
    let limit = Environment(exports).exit_timeout().map_err(anyhow::Error::msg)?;
    Ok(Some(limit.unwrap_or(DEFAULT_EXIT_TIMEOUT)).filter(|limit| !limit.is_zero()))
}

impl Ending {
    pub fn new(exit_limit: Option<Duration>) -> Self {
        Self {
            status: None,
            explanation: None,
            provisional: false,
            stopping: false,
            signals: VecDeque::new(),
            deserter: None,
            is_exiting: false,
            exit_limit,
            exit_time: None,
            reader_is_slow: false,
        }
    }

    /// Time in which the PEs wait for our reader does not count against them.
    pub fn set_reader_is_slow(&mut self, is_slow: bool) {
        self.reader_is_slow = is_slow;
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping
    }

    pub fn verdict(&self) -> (u8, Option<&str>) {
        (self.status.unwrap_or(0), self.explanation.as_deref())
    }

    /// Ends the job. The first cause stands.
    pub fn stop(&mut self, status: u8, explanation: Option<String>, schedule: &Schedule) {
        if !self.stopping {
            let now = Instant::now();
            self.signals =
                schedule.iter().map(|&(delay, signal)| (now + Duration::from_millis(delay), signal)).collect();
            self.spoil(status);
            (self.explanation, self.exit_time) = (explanation, None);
        } else if self.provisional {
            (self.status, self.explanation) = (Some(status), explanation);
        }
        (self.stopping, self.provisional) = (true, false);
    }

    /// The first status other than 0 stands.
    fn spoil(&mut self, status: u8) {
        if self.status.unwrap_or(0) == 0 {
            self.status = Some(status);
        }
    }

    /// `oshrun` itself got a signal, which the PEs get too.
    pub fn interrupt(&mut self, signal: Signal) {
        let explanation = format!("got {signal}, and ended the job");
        self.stop(signal_status(signal as i32), Some(explanation), &[(0, signal), (500, Signal::SIGKILL)]);
    }

    /// Output that was lost spoils even a job that has ended well.
    pub fn lose_output(&mut self, status: u8, explanation: Option<String>) {
        if self.status == Some(0) {
            (self.status, self.explanation) = (Some(status), explanation.clone());
        }
        self.stop(status, explanation, &[(0, Signal::SIGTERM), (400, Signal::SIGKILL)]);
    }

    pub fn global_exit(&mut self, status: i32) {
        if !self.stopping && !std::mem::replace(&mut self.is_exiting, true) {
            self.spoil(status as u8);
            (self.exit_time, self.deserter) = (Some((Duration::ZERO, Instant::now())), None);
        }
    }

    pub fn abort(&mut self, pe: &str, status: i32, explained: bool) {
        if self.stopping {
            return;
        }
        if self.is_exiting {
            return self.spoil(status as u8);
        }
        if self.deserter.is_some() {
            return self.blame_deserter();
        }
        self.stop(status as u8, (!explained).then(|| format!("{pe} aborted the job with status {status}")), SOON);
        self.provisional = explained;
    }

    /// Returns a line to print now, if the job goes on.
    pub fn pe_ended(&mut self, pe: &str, end: End, stage: Stage) -> Option<String> {
        if self.is_exiting {
            return self.pe_ended_in_exit(pe, end);
        }
        match (end, stage) {
            (_, Stage::Aborted) | (End::Status(0), Stage::Unconnected | Stage::Finished) => {}
            (End::Signal(number), _) => {
                let hint = if number == Signal::SIGKILL as i32 { " (by a user, or for lack of memory)" } else { "" };
                let explanation = format!("{pe} was killed by {}{hint}", signal_name(number));
                self.stop(signal_status(number), Some(explanation), SOON);
            }
            (End::Status(0), Stage::Active) => {
                self.deserter.get_or_insert_with(|| (pe.into(), Instant::now() + DESERTION_GRACE));
                if self.provisional {
                    self.blame_deserter();
                }
            }
            (End::Status(status), Stage::Finished) if self.status.is_none() => {
                self.status = Some(status);
                return Some(format!("{pe} exited with status {status}"));
            }
            (End::Status(_), Stage::Finished) => {}
            (End::Status(status), Stage::Unconnected | Stage::Active) => {
                self.stop(status, Some(format!("{pe} exited with status {status}")), AFTER_LAST_WORDS);
            }
        }
        None
    }

    fn pe_ended_in_exit(&mut self, pe: &str, end: End) -> Option<String> {
        let (status, line) = match end {
            _ if self.stopping => return None,
            End::Signal(number) => (
                signal_status(number),
                format!("{pe} was killed by {} after shmem_global_exit, and may have lost output", signal_name(number)),
            ),
            End::Status(status @ 1..) if self.status == Some(0) => {
                (status, format!("{pe} exited with status {status}"))
            }
            End::Status(_) => return None,
        };
        self.spoil(status);
        Some(line)
    }

    /// A PE has ended that others wait for at start-up.
    pub fn strand(&mut self, pe: &str) {
        if !self.stopping && !self.is_exiting {
            self.stop(1, Some(format!("{pe} exited while other PEs waited for it in shmem_init")), SOON);
        }
    }

    /// With nobody left to wait for a deserter, it has done no harm.
    pub fn all_pes_ended(&mut self) {
        (self.deserter, self.exit_time) = (None, None);
    }

    fn blame_deserter(&mut self) {
        if let Some((pe, _)) = self.deserter.take() {
            self.stop(1, Some(format!("{pe} left without shmem_finalize while other PEs were running")), SOON);
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let (signal, deserter) = (self.signals.front().map(|&(at, _)| at), self.deserter.as_ref().map(|&(_, at)| at));
        [signal, deserter, self.exit_time.map(|(_, counted)| counted + EXIT_STEP)].into_iter().flatten().min()
    }

    fn count_exit_time(&mut self, now: Instant) {
        let Some((had, counted)) = &mut self.exit_time else { return };
        if !self.reader_is_slow {
            *had += EXIT_STEP.min(now - *counted);
        }
        *counted = now;
        if self.exit_limit.is_some_and(|limit| *had > limit.saturating_add(EXIT_MARGIN)) {
            let explanation = format!(
                "killed the PEs that still ran {} s after shmem_global_exit, so output may be lost: raise SHMEM_EXIT_TIMEOUT",
                had.as_secs()
            );
            self.stop(1, Some(explanation), &[(0, Signal::SIGKILL)]);
        }
    }

    /// The signal that the PEs should get now, if any.
    pub fn due_signal(&mut self) -> Option<Signal> {
        self.count_exit_time(Instant::now());
        let now = Instant::now();
        if self.deserter.as_ref().is_some_and(|&(_, at)| at <= now) {
            self.blame_deserter();
        }
        let (_, signal) = self.signals.pop_front_if(|(at, _)| *at <= now)?;
        // Deaths from here on are our own doing.
        self.provisional = false;
        Some(signal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_death_takes_the_place_of_an_abort_that_it_may_have_caused() {
        let mut ending = Ending::new(None);
        ending.abort("PE 0", 1, true);
        ending.pe_ended("PE 0", End::Status(1), Stage::Aborted);
        assert_eq!(ending.verdict(), (1, None));
        ending.pe_ended("PE 1", End::Signal(11), Stage::Active);
        ending.pe_ended("PE 2", End::Signal(6), Stage::Active);
        assert_eq!(ending.verdict(), (139, Some("PE 1 was killed by SIGSEGV")));
    }

    #[test]
    fn a_death_after_a_global_exit_spoils_the_status_and_stops_nobody() {
        for (announced, expected) in [(0, 137), (7, 7)] {
            let mut ending = Ending::new(None);
            ending.global_exit(announced);
            assert!(ending.pe_ended("PE 1", End::Signal(9), Stage::Active).unwrap().contains("lost output"));
            assert_eq!(ending.pe_ended("PE 2", End::Status(announced as u8), Stage::Active), None);
            assert_eq!((ending.verdict(), ending.is_stopping()), ((expected, None), false));
        }
    }

    #[test]
    fn a_global_exit_has_a_limit_that_a_slow_reader_does_not_use_up() {
        let (mut ending, mut now) = (Ending::new(Some(Duration::from_secs(1))), Instant::now());
        ending.global_exit(0);
        for is_slow in [true, false] {
            ending.set_reader_is_slow(is_slow);
            for _ in 0..40 {
                now += EXIT_STEP;
                ending.count_exit_time(now);
            }
            assert_eq!((ending.is_stopping(), ending.verdict().0), (!is_slow, (!is_slow).into()));
        }
    }
}
