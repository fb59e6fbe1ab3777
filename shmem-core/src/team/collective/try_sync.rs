//! A barrier that returns if a member has left the job. It takes the steps and sends the messages of the usual one.
//!
//! A member that finds out tells those who may be waiting for it: its neighbours through the board, and other leaders in the
//! messages that it still owes them.

use super::call::Call;
use super::exchange::{doubling_rounds, hear_arrival, host_after, host_before, tell_arrival};
use crate::rma::wait::Departed;

pub fn try_sync(call: &Call) -> Result<(), Departed> {
    let mut outcome = step(call).and_then(|()| call.try_await_all());
    let hosts = call.hosts();
    if hosts.count() > 1 {
        for (distance, _) in doubling_rounds(call).filter(|_| hosts.me == 0) {
            tell_arrival(call, hosts.leader(host_before(call, distance)), outcome);
            outcome = outcome.and_then(|()| hear_arrival(call, hosts.leader(host_after(call, distance))));
        }
        outcome = outcome.and_then(|()| step(call)).and_then(|()| call.try_await_leader());
    }
    if let (Err(departed), Some(board)) = (outcome, &call.team.board) {
        board.give_up(departed);
        call.wake_any_sleepers();
    }
    outcome
}

fn step(call: &Call) -> Result<(), Departed> {
    call.try_await_all()?;
    call.post(0, |_| {});
    Ok(())
}
