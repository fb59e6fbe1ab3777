//! What a call does on finding that another member's is different.

use std::time::{Duration, Instant};

use super::Operation;
use super::call::Call;
use crate::fail;
use crate::net::match_queue::Letter;
use crate::team::audit;
use crate::team::log::{Counterpart, SAME_CALLS, canonical};

/// How long a member that knows more about a mismatch gets to report it.
const EXPLANATION: Duration = Duration::from_secs(3);

impl Call<'_> {
    /// Ends the job, unless the two words of one step on the board pair up.
    #[cold]
    pub(super) fn reconcile_post(&self, ours: u64, pe: usize, theirs: u64) {
        if canonical(ours) == canonical(theirs) {
            return;
        }
        // Only its author knows what a comparison of arguments is about.
        if Operation::unpack(theirs).is_agreement() {
            self.await_explanation();
        }
        self.team.log.report_mismatch(self.routine, ours, pe, theirs)
    }

    /// Ends the job, unless a letter whose word or stamp is not ours belongs to this call all the same.
    #[cold]
    pub(super) fn reconcile_letter(&self, pe: usize, letter: &Letter) {
        let (log, theirs) = (&self.team.log, letter.word & Operation::WORD);
        if canonical(self.word) == canonical(theirs) && letter.stamp == self.team.stamp.get() {
            return;
        }
        self.team.inquire(self.routine, pe, self.word);
        if let Counterpart::Call(routine, ours) = log.counterpart(letter.stamp)
            && canonical(ours) != canonical(theirs)
        {
            if Operation::unpack(theirs).is_agreement() {
                self.await_explanation();
            }
            log.report_mismatch(routine, ours, pe, theirs);
        }
        // The calls parted at one that this letter does not show. Some member has a letter of that one.
        self.await_explanation();
        let (ours, theirs) = (log.describe_own(self.word), log.describe(theirs));
        fail(
            self.routine,
            format_args!(
                "this PE calls {ours}, but PE {pe} calls {theirs} after other calls than this PE's: {SAME_CALLS}"
            ),
        )
    }

    fn await_explanation(&self) {
        let started = Instant::now();
        while started.elapsed() < EXPLANATION {
            audit(self.team.runtime);
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
