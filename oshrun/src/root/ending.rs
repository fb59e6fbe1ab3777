//! Decides the job's status, what to tell the user, and when to signal the PEs.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::events::{signal_name, signal_status};
use crate::protocol::{End, Stage};

/// How the PEs that still run are stopped: signals, and their delays in milliseconds.
pub type Schedule = [(u64, Signal)];

/// Time for the report of a deeper cause to arrive from another host.
pub const SOON: &Schedule = &[(100, Signal::SIGTERM), (500, Signal::SIGKILL)];
/// PEs often fail together, and the one that prints the reason may be the slowest.
const AFTER_LAST_WORDS: &Schedule = &[(300, Signal::SIGTERM), (700, Signal::SIGKILL)];
const AFTER_GLOBAL_EXIT: &Schedule = &[(700, Signal::SIGKILL)];

/// PEs that all leave without `shmem_finalize` within this time have ended well.
const DESERTION_GRACE: Duration = Duration::from_millis(400);

#[derive(Default)]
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
}

impl Ending {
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
            self.status.get_or_insert(status);
            self.explanation = explanation;
        } else if self.provisional {
            (self.status, self.explanation) = (Some(status), explanation);
        }
        (self.stopping, self.provisional) = (true, false);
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
        self.stop(status as u8, None, AFTER_GLOBAL_EXIT);
    }

    pub fn abort(&mut self, pe: &str, status: i32, explained: bool) {
        if self.stopping {
            return;
        }
        if self.deserter.is_some() {
            return self.blame_deserter();
        }
        self.stop(status as u8, (!explained).then(|| format!("{pe} aborted the job with status {status}")), SOON);
        self.provisional = explained;
    }

    /// Returns a line to print now, if the job goes on.
    pub fn pe_ended(&mut self, pe: &str, end: End, stage: Stage) -> Option<String> {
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

    /// A PE has ended that others wait for at start-up.
    pub fn strand(&mut self, pe: &str) {
        if !self.stopping {
            self.stop(1, Some(format!("{pe} exited while other PEs waited for it in shmem_init")), SOON);
        }
    }

    /// With nobody left to wait for a deserter, it has done no harm.
    pub fn all_pes_ended(&mut self) {
        self.deserter = None;
    }

    fn blame_deserter(&mut self) {
        if let Some((pe, _)) = self.deserter.take() {
            self.stop(1, Some(format!("{pe} left without shmem_finalize while other PEs were running")), SOON);
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.signals.front().map(|&(at, _)| at).into_iter().chain(self.deserter.as_ref().map(|&(_, at)| at)).min()
    }

    /// The signal that the PEs should get now, if any.
    pub fn due_signal(&mut self) -> Option<Signal> {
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
        let mut ending = Ending::default();
        ending.abort("PE 0", 1, true);
        ending.pe_ended("PE 0", End::Status(1), Stage::Aborted);
        assert_eq!(ending.verdict(), (1, None));
        ending.pe_ended("PE 1", End::Signal(11), Stage::Active);
        ending.pe_ended("PE 2", End::Signal(6), Stage::Active);
        assert_eq!(ending.verdict(), (139, Some("PE 1 was killed by SIGSEGV")));
    }

    #[test]
    fn nothing_changes_the_status_of_a_global_exit() {
        let mut ending = Ending::default();
        ending.global_exit(0);
        ending.abort("PE 0", 1, true);
        ending.pe_ended("PE 1", End::Signal(9), Stage::Active);
        assert_eq!(ending.pe_ended("PE 2", End::Status(3), Stage::Finished), None);
        assert_eq!(ending.verdict(), (0, None));
    }
}
