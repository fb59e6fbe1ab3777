//! How a PE leaves a session without stranding the others, whether it finalizes or exits.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use super::launcher;
use crate::event::{self, Stage};
use crate::memory::control::Fate;
use crate::rma::wait;
use crate::rma::wait::liveness::WITHOUT_FINALIZE;
use crate::runtime::Runtime;
use crate::team::Signature;
use crate::{CollectiveGuard, Ctx};

/// Completes all that this PE has started, and tells the others that it has left.
pub fn pass_last_barrier(world: CollectiveGuard, signature: Signature) {
    let (routine, runtime) = (world.routine(), world.runtime);
    runtime.teams.prepare_to_leave(routine);
    event::reach(routine, Stage::Closing);
    Ctx::DEFAULT.quiet(routine);
    drain(runtime, Duration::MAX);
    let how = if signature == Signature::EXIT { WITHOUT_FINALIZE } else { 0 };
    // Release pairs with the load in `liveness`.
    runtime.control().left.store(runtime.session.load(Relaxed) | how, Release);
    if let Some(net) = &runtime.net {
        net.confirm_all(true);
    }
    world.last_barrier(signature);
    event::reach(routine, Stage::Closed);
    runtime.control().liveness.set(Fate::BetweenSessions);
    // Peers now exit as they please, so a confirmation may be lost with its sender.
    watch_links(runtime, false);
    drain(runtime, Duration::from_secs(2));
    launcher::with(|launcher| launcher.set_finished(true));
}

/// Sets whether a link that goes down ends the job.
pub fn watch_links(runtime: &Runtime, watch: bool) {
    if let Some(net) = &runtime.net {
        net.set_timeout(watch.then_some(runtime.network_timeout));
    }
}

/// Waits until peers have confirmed all that was sent to them, or for `limit`.
fn drain(runtime: &Runtime, limit: Duration) -> bool {
    runtime.net.as_ref().is_none_or(|net| {
        net.flush();
        let receipts = net.receipts();
        wait::progress_for(runtime, limit, || receipts.iter().all(|receipt| receipt.is_settled()))
    })
}
