//! What a call does on finding that another member's is different.

use std::time::{Duration, Instant};

use super::Signature;
use super::call::Call;
use crate::fail;
use crate::team::audit::audit;
use crate::team::log::{Counterpart, SAME_CALLS, canonical};

/// How long a member that knows more about a mismatch gets to report it.
const EXPLANATION: Duration = Duration::from_secs(3);

/// Ends the job, unless the two words of one step on the board pair up.
#[cold]
pub fn reconcile_post(call: &Call, ours: u64, pe: usize, theirs: u64) {
    if canonical(ours) != canonical(theirs) {
        defer_to_claim(call, ours, theirs);
        call.team.log.report_mismatch(call.routine, ours, pe, theirs)
    }
}

/// Ends the job, unless a message whose word or stamp is not ours belongs to this call all the same.
#[cold]
pub fn reconcile_message(call: &Call, pe: usize, theirs: u64, stamp: u64) {
    let log = &call.team.log;
    if canonical(call.word()) == canonical(theirs) && stamp == log.stamp() {
        return;
    }
    call.team.inquire(call.routine, pe, call.word());
    if let Counterpart::Call(routine, ours) = log.counterpart(stamp)
        && canonical(ours) != canonical(theirs)
    {
        defer_to_claim(call, ours, theirs);
        log.report_mismatch(routine, ours, pe, theirs);
    }
    // The calls parted at one that this message does not show. Some member has a message of that one.
    await_explanation(call);
    let (ours, theirs) = (log.describe_own(call.word()), log.describe(theirs));
    fail(
        call.routine,
        format_args!("this PE calls {ours}, but PE {pe} calls {theirs} after other calls than this PE's: {SAME_CALLS}"),
    )
}

/// Only its author knows what a comparison of arguments is about.
fn defer_to_claim(call: &Call, ours: u64, theirs: u64) {
    if Signature::unpack(theirs).is_agreement() && !Signature::unpack(ours).is_agreement() {
        await_explanation(call);
    }
}

fn await_explanation(call: &Call) {
    let started = Instant::now();
    while started.elapsed() < EXPLANATION {
        audit(call.team.runtime);
        std::thread::sleep(Duration::from_millis(10));
    }
}
