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
use crate::tuning::{CHANNEL_ABANDONED_AFTER, CHORES_AFTER, QUICK_WAKE};
use crate::{Routine, report};

const SETTING_ASIDE: Routine = Routine(&"channel");

/// The part of a channel that is reached from outside its calls. Its atomics are relaxed, as they only say when to take
/// the lock.
pub struct Shared {
    pub flow: Mutex<Flow>,
    /// The thread that has used the channel last. While it goes on doing so, the waits of others take nothing in.
    user: AtomicUsize,
    /// Whether it has been claimed since another thread looked, and when one last found that.
    is_claimed: AtomicBool,
    last_use: Mutex<Instant>,
    /// Whether batches have been set aside since the user looked. They have left the queue that its waits watch.
    pub has_set_aside: AtomicBool,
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
        self.is_claimed.store(true, Relaxed);
    }

    /// Whether its user may have ended, or may be waiting for the calling thread.
    fn is_abandoned(&self) -> bool {
        let mut last_use = self.last_use.lock();
        if self.is_claimed.swap(false, Relaxed) {
            *last_use = Instant::now();
        }
        last_use.elapsed() > CHANNEL_ABANDONED_AFTER
    }

    /// Returns whether anything had come.
    fn set_aside(&self) -> bool {
        let Some(mut flow) = self.flow.try_lock() else { return false };
        let has_come = flow.set_aside(SETTING_ASIDE);
        self.has_set_aside.fetch_or(has_come, Relaxed);
        has_come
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
        let (user, is_claimed, has_set_aside, is_attended) = Default::default();
        let last_use = Instant::now().into();
        let shared = Arc::new(Shared { flow: flow.into(), user, is_claimed, last_use, has_set_aside, is_attended });
        shared.claim();
        let mut live = self.live.lock();
        live.push(shared.clone());
        chores::keep(set_aside);
        shared
    }

    pub(super) fn remove(&self, shared: &Arc<Shared>) {
        let mut live = self.live.lock();
        live.retain(|other| !Arc::ptr_eq(other, shared));
        if live.is_empty() {
            chores::give_up();
        }
    }

    pub(crate) fn close_session(&self, routine: Routine) {
        if std::mem::take(&mut *self.live.lock()).iter().any(|shared| shared.flow.lock().has_sent) {
            report(
                routine,
                "this PE has sent on a channel since its last finish, so messages may be lost: finish it first",
            );
        }
        chores::give_up();
    }
}

/// A long wait sleeps between its chores. So while batches keep coming, one that `may_linger` stays for them.
fn set_aside(may_linger: bool) {
    let Some(runtime) = Runtime::active() else { return };
    let is_ours = |shared: &&Arc<Shared>| {
        !shared.is_attended.load(Relaxed) && (shared.user.load(Relaxed) == this_thread() || shared.is_abandoned())
    };
    let ours = Vec::from_iter(runtime.channels.live.lock().iter().filter(is_ours).cloned());
    let take_in = || {
        runtime.mailbox.serve();
        ours.iter().fold(false, |any, shared| shared.set_aside() | any)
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
