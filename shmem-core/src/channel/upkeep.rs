//! What a PE does for its channels outside their calls.
//!
//! A sender waits for its receiver's credits. So a PE that waits for something else, as in a barrier, must go on giving
//! them, or the two may wait for each other. Handlers cannot run there, so it sets the batches aside.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Instant;

use parking_lot::Mutex;

use super::flow::Flow;
use crate::rma::wait::chores;
use crate::runtime::Runtime;
use crate::tuning::{CHORES_AFTER, QUICK_WAKE};
use crate::{Routine, report};

const SETTING_ASIDE: Routine = Routine(&"channel");

/// The part of a channel that is reached from outside its calls. Its atomics are relaxed, as they only say when to take
/// the lock.
pub struct Shared {
    pub flow: Mutex<Flow>,
    /// The thread that has used the channel last. The waits of another say nothing of whether a handler can run.
    user: AtomicUsize,
    /// Whether the user waits in a call that runs the channel's handler.
    pub is_attended: AtomicBool,
}

fn this_thread() -> usize {
    thread_local!(static NAME: u8 = const { 0 });
    NAME.with(|name| std::ptr::from_ref(name).addr())
}

impl Shared {
    /// Makes the calling thread the user.
    pub fn claim(&self) {
        self.user.store(this_thread(), Relaxed);
        chores::keep(Some(set_aside));
    }
}

/// A session's channels.
#[derive(Default)]
pub struct Channels {
    live: Mutex<Vec<Arc<Shared>>>,
    /// More than the serial number of any channel that this PE has had. Relaxed: it guards nothing.
    pub(super) next_serial: AtomicU64,
}

impl Channels {
    pub(super) fn insert(&self, flow: Flow) -> Arc<Shared> {
        let shared = Arc::new(Shared { flow: flow.into(), user: 0.into(), is_attended: false.into() });
        shared.claim();
        self.live.lock().push(shared.clone());
        shared
    }

    pub(super) fn remove(&self, shared: &Arc<Shared>) {
        let mut live = self.live.lock();
        live.retain(|other| !Arc::ptr_eq(other, shared));
        if live.is_empty() {
            chores::keep(None);
        }
    }

    pub(crate) fn close_session(&self, routine: Routine) {
        if std::mem::take(&mut *self.live.lock()).iter().any(|shared| shared.flow.lock().has_sent) {
            report(
                routine,
                "this PE has sent on a channel since its last finish, so messages may be lost: finish it first",
            );
        }
        chores::keep(None);
    }
}

/// A long wait sleeps between its chores. So while batches keep coming, one that `may_linger` stays for them.
fn set_aside(may_linger: bool) {
    let Some(runtime) = Runtime::active() else { return };
    let is_ours =
        |shared: &&Arc<Shared>| shared.user.load(Relaxed) == this_thread() && !shared.is_attended.load(Relaxed);
    let ours = Vec::from_iter(runtime.channels.live.lock().iter().filter(is_ours).cloned());
    let take_in = || {
        runtime.mailbox.serve();
        let flows = ours.iter().filter_map(|shared| shared.flow.try_lock());
        flows.fold(false, |any, mut flow| flow.set_aside(SETTING_ASIDE) | any)
    };
    if ours.is_empty() || !take_in() || !may_linger {
        return;
    }
    let began = Instant::now();
    let mut last_arrival = began;
    while last_arrival.elapsed() < QUICK_WAKE && began.elapsed() < CHORES_AFTER {
        if let Some(net) = &runtime.net {
            net.poll();
        }
        if take_in() {
            last_arrival = Instant::now();
        } else {
            std::thread::yield_now();
        }
    }
}
