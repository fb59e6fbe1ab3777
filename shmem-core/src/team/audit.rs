//! Finds mismatched calls that no member is going to look at.
//!
//! Two members that each take themselves for the root of a broadcast never listen to each other. The evidence then
//! lies in a match queue or on a board, where it is looked for in the background, when a team is made, and at the end.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::board::Board;
use super::collective::exchange::MAY_STAY_UNREAD;
use super::log::{CallLog, Counterpart, SAME_CALLS, canonical};
use super::{Team, id};
use crate::error::words;
use crate::net::match_queue::Envelope;
use crate::runtime::Runtime;
use crate::{Routine, Signature, fail};

/// The routine of a line about a call that this PE has not made.
const COLLECTIVES: Routine = Routine(&"collectives");
/// How many logs of destroyed teams are kept, for messages that arrive late.
const KEPT_LOGS: usize = 64;

#[derive(Default)]
pub struct Logs {
    /// Of the teams that span hosts, by their numbers.
    by_team: FxHashMap<u64, Arc<CallLog>>,
    destroyed: VecDeque<u64>,
}

/// From now on the team's messages are compared with its log.
pub(super) fn watch(team: &Team) {
    if team.hosts.count() > 1 {
        team.runtime.teams.logs.lock().by_team.insert(team.id, team.log.clone());
    }
}

pub(super) fn note_destruction(team: &Team) {
    if team.hosts.count() > 1 {
        team.log.close();
        let logs = &mut *team.runtime.teams.logs.lock();
        logs.destroyed.push_back(team.id);
        for id in logs.destroyed.drain(..logs.destroyed.len().saturating_sub(KEPT_LOGS)) {
            logs.by_team.remove(&id);
        }
    }
}

/// Ends the job if a waiting message, or a board that all have finished with, shows a mismatch. Any thread may call it.
pub fn audit(runtime: &Runtime) {
    check_messages(runtime, false);
    runtime.teams.reclaim_boards();
}

/// As `audit`, and looks at the boards of live teams too, which takes longer.
pub fn audit_in_background(runtime: &Runtime) {
    audit(runtime);
    runtime.teams.for_each_held(check_live_board);
}

/// For the end of a session, once every PE has made its last call: whatever is left over was skipped by somebody.
pub fn audit_finally(world: &Team) {
    world.runtime.mailbox.serve_all();
    check_messages(world.runtime, true);
    world.runtime.teams.for_each_held(|team| {
        if !team.is_world() {
            check_last_posts(team);
        }
    });
}

/// Once the session `is_ending`, only the world will make more calls.
fn check_messages(runtime: &Runtime, is_ending: bool) {
    for Envelope { from, tag, word, stamp } in runtime.match_queue.stamped_envelopes(id::is_inquiry) {
        let (team, must_be_read, word) = (id::of_tag(tag), word & MAY_STAY_UNREAD == 0, word & Signature::WORD);
        let is_over = is_ending && team != id::WORLD && !id::is_inquiry(tag);
        let log = runtime.teams.logs.lock().by_team.get(&team).cloned();
        match (log.as_deref(), log.as_ref().map(|log| log.counterpart(stamp))) {
            (Some(log), Some(Counterpart::Call(routine, ours))) if canonical(ours) != canonical(word) => {
                log.report_mismatch(routine, ours, from, word)
            }
            _ if !must_be_read => {}
            (Some(log), Some(Counterpart::Never)) => skipped(log, from, word, "destroys the team"),
            _ if is_over => skipped(&log.unwrap_or_default(), from, word, &format!("calls {}", words().finalizing)),
            _ => {}
        }
    }
}

fn skipped(log: &CallLog, pe: usize, word: u64, instead: &str) -> ! {
    fail(COLLECTIVES, format_args!("this PE {instead}, but PE {pe} calls {}: {SAME_CALLS}", log.describe(word)))
}

/// The team's board, if it is this PE's to check. On one that was given up, members have stopped at different steps.
fn held_board(team: &Team) -> Option<&Board> {
    team.board.as_ref().filter(|board| board.is_held_here() && board.why_given_up().is_none())
}

/// For a board's holder, once no member will post again: all must have ended with the same step.
pub(super) fn check_last_posts(team: &Team) {
    let Some(board) = held_board(team) else { return };
    let ends = || format!("destroys the team or calls {}", words().finalizing);
    let (our_step, ours) = board.last_post(team.hosts.me);
    for (member, local) in team.hosts.locals.iter().enumerate() {
        let ((step, theirs), pe) = (board.last_post(member), team.members.pe(local.rank));
        match step.wrapping_sub(our_step) as i8 {
            0 if canonical(ours) == canonical(theirs) => {}
            0 => team.log.report_mismatch(COLLECTIVES, ours, pe, theirs),
            1.. => skipped(&team.log, pe, theirs, &ends()),
            _ => fail(
                COLLECTIVES,
                format_args!("this PE calls {}, but PE {pe} {}: {SAME_CALLS}", team.log.describe_own(ours), ends()),
            ),
        }
    }
}

/// For a board's holder whose last call was one in which members need not look at each other's posts.
fn check_live_board(team: &Team) {
    let Some(board) = held_board(team) else { return };
    let (step, ours) = board.last_post(team.hosts.me);
    // Relaxed: only this thread uses it.
    if !Signature::unpack(ours).is_one_way() || team.audited.load(Relaxed) == ours << 8 | u64::from(step) {
        return;
    }
    let mut have_all_posted = true;
    for (member, local) in team.hosts.locals.iter().enumerate() {
        let (their_step, theirs) = board.last_post(member);
        have_all_posted &= their_step == step;
        // Steps are numbered modulo 256, so a look at a busy board can mislead. After a mismatch nobody posts again.
        let stands = |_| {
            std::thread::sleep(Duration::from_millis(1));
            [board.last_post(team.hosts.me), board.last_post(member)] == [(step, ours), (step, theirs)]
        };
        if their_step == step && theirs != ours && (0..8).all(stands) {
            team.log.report_mismatch(COLLECTIVES, ours, team.members.pe(local.rank), theirs);
        }
    }
    if have_all_posted {
        team.audited.store(ours << 8 | u64::from(step), Relaxed);
    }
}
