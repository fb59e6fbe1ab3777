//! Channels.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard};

use shmem_core::channel::{Channel, Group, Receiver, Run, Shortcut};
use shmem_core::{Routine, Signature, Src, fail};

use crate::arguments::{self, require, status, store};
use crate::shmem_team_t;

pub type shmemx_handler_t = Option<Handler>;
pub type shmemx_channel_t = Option<NonNull<Handle>>;
type Handler = unsafe extern "C" fn(*const c_void, usize, c_int, *mut c_void);

/// A handle is not reused before so many others have been destroyed, so that a use after its own end is noticed.
const QUARANTINE: usize = 1024;

/// What the program's pointer leads to. It is never freed.
pub struct Handle {
    /// Into the member's channel.
    shortcut: Cell<Shortcut<'static>>,
    /// A leaked box, until the channel is destroyed.
    member: Cell<Option<&'static Member>>,
}

struct Member {
    channel: Channel,
    handler: Handler,
    user: *mut c_void,
    siblings: Arc<Siblings>,
}

/// The channels of one team, which form a group. The lock is only tried, to notice a second thread.
#[derive(Default)]
struct Siblings(Mutex<Vec<&'static dyn Receiver>>);

// SAFETY: the program lets one thread at a time use a team's channels.
unsafe impl Send for Siblings {}
// SAFETY: as above.
unsafe impl Sync for Siblings {}

struct Handles {
    live: Vec<&'static Handle>,
    destroyed: VecDeque<&'static Handle>,
}

// SAFETY: a handle's member changes only under the lock, and other teams' threads read only what never changes in it.
unsafe impl Send for Handles {}

static HANDLES: Mutex<Handles> = Mutex::new(Handles { live: Vec::new(), destroyed: VecDeque::new() });

thread_local! {
    /// Whether this thread is in a call that runs handlers, so that any further call is a handler's.
    static IS_SERVING: Cell<bool> = const { Cell::new(false) };
}

impl Receiver for Member {
    fn channel(&self) -> &Channel {
        &self.channel
    }

    fn handle(&self, _: Group, from: usize, run: Run) {
        let Self { handler, user, .. } = *self;
        // SAFETY: the program gave the handler for such calls.
        run.for_each(|message| unsafe { handler(message.as_ptr().cast(), message.len(), from as c_int, user) });
    }
}

fn refuse_in_handler(r: Routine) {
    if IS_SERVING.get() {
        fail(r, "called inside a channel's handler; a handler may only send");
    }
}

impl Siblings {
    fn lock(&self, r: Routine) -> MutexGuard<'_, Vec<&'static dyn Receiver>> {
        self.0.try_lock().unwrap_or_else(|_| {
            fail(r, "another thread is using a channel of this team; give each thread a team of its own")
        })
    }

    fn serve(&self, r: Routine, work: impl FnOnce(Group)) {
        refuse_in_handler(r);
        IS_SERVING.set(true);
        work(Group(&self.lock(r)));
        IS_SERVING.set(false);
    }
}

impl Handles {
    fn lock() -> MutexGuard<'static, Self> {
        HANDLES.lock().expect("nothing panics under the lock")
    }

    /// Frees the channels that are `over`, of which none is in use or has a sibling left that names it.
    unsafe fn free(&mut self, over: impl Fn(&Member) -> bool) {
        for handle in self.live.extract_if(.., |handle| handle.member.get().is_some_and(&over)) {
            handle.shortcut.set(Shortcut::NONE);
            handle.member.take().inspect(|&member| drop(Box::from_raw(std::ptr::from_ref(member).cast_mut())));
            self.destroyed.push_back(handle);
        }
    }

    fn insert(&mut self, r: Routine, member: Member) -> &'static Handle {
        let member = &*Box::leak(Box::new(member));
        member.siblings.lock(r).push(member);
        let old = (self.destroyed.len() > QUARANTINE).then(|| self.destroyed.pop_front()).flatten();
        let handle =
            old.unwrap_or_else(|| Box::leak(Box::new(Handle { shortcut: Shortcut::NONE.into(), member: None.into() })));
        handle.shortcut.set(member.channel.shortcut());
        handle.member.set(Some(member));
        self.live.push(handle);
        handle
    }
}

#[inline(always)]
unsafe fn member_of(r: Routine, channel: shmemx_channel_t) -> &'static Member {
    let Some(handle) = channel else {
        fail(r, "the channel is SHMEMX_CHANNEL_INVALID; check the result of its creation")
    };
    handle.as_ref().member.get().unwrap_or_else(|| fail(r, "the channel has been destroyed; create it again"))
}

/// Makes a channel, which carries messages in batches between the members of a team. It is collective on the team. Each
/// member gives its own `handler`, which is called with each message for that member, its length, its sender's number in the
/// team, and `user`. Handlers run only inside this PE's calls on the team's channels, and one thread at a time may use those.
/// Returns 0 on success, and otherwise stores SHMEMX_CHANNEL_INVALID.
///
/// C: `shmemx_channel_create`
pub unsafe fn create(
    r: Routine,
    team: shmem_team_t,
    handler: shmemx_handler_t,
    user: *mut c_void,
    channel: *mut shmemx_channel_t,
) -> c_int {
    refuse_in_handler(r);
    store(r, "channel", channel, None);
    let Some(team) = team.valid(r) else { return 1 };
    let made = Channel::create(team.guard(r), handler.is_none()).zip(handler).map(|(made, handler)| {
        let mut handles = Handles::lock();
        handles.free(|member| !member.channel.is_of_this_session());
        let sibling = handles.live.iter().filter_map(|handle| handle.member.get()).find(|m| m.channel.is_of(team));
        let siblings = sibling.map_or_else(Arc::default, |sibling| sibling.siblings.clone());
        channel.write(Some(handles.insert(r, Member { channel: made, handler, user, siblings }).into()));
    });
    status(r, made.ok_or("a member's handler is NULL; give every member a function"))
}

/// The start of `shmemx_channel_send`, which never succeeds while a tool is on.
#[inline(always)]
pub unsafe fn try_send(channel: shmemx_channel_t, message: *const c_void, bytes: usize, pe: c_int) -> bool {
    let Some(handle) = channel else { return false };
    handle.as_ref().shortcut.get().try_send(pe as u32 as usize, Src::new(message, bytes))
}

/// Queues a copy of a message of any length for the member `pe`, which may be the caller. Messages from one member to
/// another are handled in order. The call may run handlers, and waits while the receiver is far behind. A handler may call
/// it, for any channel, and it then does neither.
///
/// C: `shmemx_channel_send`
#[inline(always)]
pub unsafe fn send(r: Routine, channel: shmemx_channel_t, message: *const c_void, bytes: usize, pe: c_int) {
    /// The order of arguments lets the entry point jump here with its registers as they are.
    #[inline(never)]
    unsafe fn in_new_run(channel: shmemx_channel_t, message: *const c_void, bytes: usize, pe: c_int, r: Routine) {
        let member = member_of(r, channel);
        if message.is_null() || !member.channel.try_send(pe as u32 as usize, Src::new(message, bytes)) {
            in_new_batch(member, message, bytes, pe, r)
        }
    }
    #[inline(never)]
    unsafe fn in_new_batch(member: &Member, message: *const c_void, len: usize, pe: c_int, r: Routine) {
        if arguments::bytes::<u8>(r, len) > 0 {
            require(r, "message", message);
        }
        if member.channel.send(r, pe, Src::new(message, len)) && !IS_SERVING.get() {
            member.siblings.serve(r, |group| group.make_room(r, &member.channel));
        }
    }
    in_new_run(channel, message, bytes, pe, r)
}

/// Handles the messages that have arrived on the team's channels, and sends those that are queued. A PE that computes for long lets its
/// senders go on with this, and one that needs an answer before the finish calls it in a loop.
///
/// C: `shmemx_channel_progress`
pub unsafe fn progress(r: Routine, channel: shmemx_channel_t) {
    let Member { channel, siblings, .. } = member_of(r, channel);
    siblings.serve(r, |group| {
        group.poll(r, channel);
        group.0.iter().for_each(|sibling| group.flush(r, sibling.channel()));
    });
}

/// Returns once every member has called it, and every message on the team's channels has been handled, including those that
/// handlers have sent. It completes the default context, as a barrier does. The channel may then be used again.
///
/// C: `shmemx_channel_finish`
pub unsafe fn finish(r: Routine, channel: shmemx_channel_t) {
    let member = member_of(r, channel);
    member.siblings.serve(r, |group| group.finish(r, &member.channel, Signature::finish_channel));
}

/// Finishes a channel, and frees it. It is collective. SHMEMX_CHANNEL_INVALID is ignored.
///
/// C: `shmemx_channel_destroy`
/// Skipped at exit.
pub unsafe fn destroy(r: Routine, channel: shmemx_channel_t) {
    if channel.is_none() {
        return;
    }
    let member = member_of(r, channel);
    if member.channel.is_of_this_session() {
        member.siblings.serve(r, |group| group.finish(r, &member.channel, Signature::destroy_channel));
    }
    let address = std::ptr::from_ref(member);
    member.siblings.lock(r).retain(|&sibling| !std::ptr::addr_eq(sibling, address));
    Handles::lock().free(|member| std::ptr::eq(member, address));
}
