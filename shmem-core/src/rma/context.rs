//! Contexts: separate streams of operations, with their fences and quiets.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::nest::Nest;
use crate::event::{self, ContextId, Event};
use crate::net::{Sharing, Stream};
use crate::rma::remote::Remote;
use crate::runtime::Runtime;
use crate::topology::members::Members;
use crate::{Routine, fail};

thread_local! {
    /// For each context that this thread has joined to the default one, a function that completes it.
    static JOINED: Nest = const { Nest::new() };
}

/// Whether any thread has ever joined one, which is quicker to read. Relaxed: only a thread's own store matters to it.
static ANY_JOINED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn has_joined() -> bool {
    ANY_JOINED.load(Ordering::Relaxed) && !JOINED.with(Nest::is_empty)
}

/// A context that the program has created. Its owner completes it before dropping it.
pub struct Context {
    members: Members,
    /// `None` in a job with no network.
    stream: Option<Box<Stream>>,
    keeps_program_order: bool,
    /// For the front end, which may keep here its handle of the team that owns the context.
    pub owner: usize,
}

impl Context {
    pub(crate) fn new(runtime: &Runtime, members: Members, sharing: Sharing) -> Self {
        let stream = runtime.net.is_some().then(|| Box::new(Stream::new(sharing)));
        Self { members, stream, keeps_program_order: false, owner: 0 }
    }

    /// Makes this PE's accesses to the same bytes of a PE take effect in the order of their calls, with no fence.
    /// Accesses to different bytes still need one. Within a host it costs nothing, as that order holds there anyway.
    #[must_use]
    pub fn in_program_order(mut self) -> Self {
        self.keeps_program_order = true;
        if let Some(stream) = &mut self.stream {
            stream.rma.keeps_order = true;
        }
        self
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Context").finish_non_exhaustive()
    }
}

/// Owns contexts for a front end whose programs know them only by their addresses.
#[derive(Default)]
pub struct Contexts(Mutex<FxHashMap<usize, Arc<Context>>>);

impl Contexts {
    /// The address is valid until `destroy` or `clear`.
    pub fn insert(&self, context: Context) -> *const Context {
        let context = Arc::new(context);
        let address = Arc::as_ptr(&context);
        self.0.lock().insert(address.addr(), context);
        address
    }

    /// Completes the operations of the context at `address`, and frees it.
    pub fn destroy(&self, routine: Routine, address: *const Context) {
        let Some(context) = self.0.lock().remove(&address.addr()) else {
            fail(
                routine,
                format_args!("context {address:p} does not exist: destroy each context that you created once"),
            )
        };
        Ctx::from(&*context).quiet(routine);
    }

    pub(crate) fn quiet(&self, routine: Routine) {
        // The lock is not held while waiting, so that other threads can still make and destroy contexts.
        let contexts: Vec<_> = self.0.lock().values().cloned().collect();
        contexts.iter().for_each(|context| Ctx::from(&**context).quiet(routine));
    }

    pub(crate) fn clear(&self) {
        self.0.lock().clear();
    }
}

/// The context of an operation. PE numbers are those of its team.
///
/// It is neither `Send` nor `Sync`, so what holds one cannot carry an unshared context to another thread.
#[derive(Clone, Copy)]
pub struct Ctx<'a>(Option<&'a Context>, PhantomData<*const ()>);

impl PartialEq for Ctx<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0.map(std::ptr::from_ref) == other.0.map(std::ptr::from_ref)
    }
}

impl<'a> From<&'a Context> for Ctx<'a> {
    #[inline(always)]
    fn from(context: &'a Context) -> Self {
        Self(Some(context), PhantomData)
    }
}

impl<'a> Ctx<'a> {
    pub const DEFAULT: Self = Self(None, PhantomData);

    pub(super) fn id(self) -> ContextId {
        ContextId(
            self.0.map_or(0, |context| std::ptr::from_ref(context).addr() | usize::from(context.keeps_program_order)),
        )
    }

    /// The PE's number in the world, or a number that no PE has.
    #[inline(always)]
    pub(crate) fn world_pe(self, pe: i32) -> i32 {
        self.0.map_or(pe, |context| context.members.get(pe).map_or(-1, |pe| pe as i32))
    }

    /// The PE's number in the world, or the end of the job.
    #[inline(always)]
    pub(crate) fn checked_pe(self, routine: Routine, runtime: &Runtime, pe: i32) -> usize {
        let world_pe = self.world_pe(pe) as usize;
        if world_pe >= runtime.placement.pes() {
            let (whole, pes) = self.0.map_or(("job", runtime.placement.pes()), |c| ("context's team", c.members.len()));
            bad_pe(routine, pe, whole, pes);
        }
        world_pe
    }

    #[inline(always)]
    pub(crate) fn stream(self, runtime: &'a Runtime) -> &'a Stream {
        self.0.and_then(|context| context.stream.as_deref()).unwrap_or(&runtime.stream)
    }

    /// Orders this context's puts, atomics and signals to each PE, and the caller's plain stores.
    #[inline]
    pub fn fence(self, routine: Routine) {
        let runtime = Runtime::get(routine);
        // Pairs with the acquiring loads of the waits.
        fence(Ordering::Release);
        if runtime.defers_operations {
            self.fence_remote(runtime);
        }
    }

    fn fence_remote(self, runtime: &Runtime) {
        if self == Self::DEFAULT && has_joined() {
            // Nothing but completion orders the operations of two contexts.
            self.complete_remote(runtime);
        }
        if event::is_on() && event::offer(Routine(&"a fence"), &Event::Fence(self.id())) {
            self.complete_started(runtime);
        }
        if runtime.net.is_some() {
            Remote::fence(runtime, self.stream(runtime));
        }
    }

    /// Runs `work`, during which whatever fences or completes the default context on this thread, such as a barrier or
    /// the release of a lock, completes this context too.
    #[inline]
    pub fn joined_to_default<R>(self, routine: Routine, work: impl FnOnce() -> R) -> R {
        if !ANY_JOINED.load(Ordering::Relaxed) {
            ANY_JOINED.store(true, Ordering::Relaxed);
        }
        JOINED.with(|joined| joined.holding(&|| self.complete_stream(Runtime::get(routine)), work))
    }

    /// Completes this context's operations.
    #[inline]
    pub fn quiet(self, routine: Routine) {
        self.complete(Runtime::get(routine));
        // Makes our stores visible before any later load. Pairs with the same fence on a PE that does the converse.
        fence(Ordering::SeqCst);
    }

    /// Completes what goes through a transport. Enough before a barrier, which orders our stores by itself.
    #[inline]
    pub(crate) fn complete(self, runtime: &Runtime) {
        if runtime.defers_operations {
            self.complete_remote(runtime);
        }
    }

    #[inline]
    fn complete_remote(self, runtime: &Runtime) {
        #[inline(never)]
        fn default(runtime: &Runtime) {
            Ctx::DEFAULT.complete_stream(runtime);
            if ANY_JOINED.load(Ordering::Relaxed) {
                complete_joined();
            }
        }
        #[inline(never)]
        fn other(context: &Context, runtime: &Runtime) {
            Ctx::from(context).complete_stream(runtime);
        }
        self.0.map_or_else(|| default(runtime), |context| other(context, runtime))
    }

    /// The part of completing the default context that only the calling thread can do. Returns whether the rest is needed,
    /// which is `complete_started` on any thread.
    pub(crate) fn begin_completing_default(runtime: &Runtime) -> bool {
        if event::is_on() || runtime.defers_operations && has_joined() {
            Self::DEFAULT.complete(runtime);
        }
        runtime.defers_operations && !runtime.stream.is_quiet()
    }

    /// Whether the default context has operations open, and a message to `pe` would be carried out after them all.
    pub(crate) fn default_is_open_only_to(runtime: &Runtime, pe: usize) -> bool {
        let is_plain = !event::is_on() && !runtime.provider_atomics && !has_joined();
        is_plain && runtime.net.as_ref().is_some_and(|net| runtime.stream.is_open_only_to(net, pe))
    }

    #[inline(always)]
    fn complete_stream(self, runtime: &Runtime) {
        event::emit(Routine(&"a quiet"), || Event::Quiet { context: self.id(), pes: None });
        self.complete_started(runtime);
    }

    /// Leaves out what a tool has taken.
    #[inline(always)]
    pub(crate) fn complete_started(self, runtime: &Runtime) {
        let stream = self.stream(runtime);
        Remote::try_finish_solo(runtime, stream);
        if !stream.is_quiet() {
            Remote::quiet(runtime, stream);
        }
    }

    /// Completes this context's operations on the given PEs.
    pub fn quiet_pes(self, routine: Routine, pes: &[i32]) {
        let runtime = Runtime::get(routine);
        let pes = pes.iter().map(|&pe| self.checked_pe(routine, runtime, pe));
        if event::is_on() {
            event::offer(routine, &Event::Quiet { context: self.id(), pes: Some(&Vec::from_iter(pes.clone())) });
        }
        if self.stream(runtime).is_quiet() {
            pes.for_each(drop);
        } else {
            Remote::quiet_pes(runtime, self.stream(runtime), pes);
        }
        // As in `quiet`.
        fence(Ordering::SeqCst);
    }

    /// Sends what is batched without waiting for it.
    pub fn flush(self, routine: Routine) {
        if let Some(net) = &Runtime::get(routine).net {
            net.flush();
        }
    }
}

/// Out of line, or the compiler would look up the thread's variable before it is known to be needed.
#[inline(never)]
fn complete_joined() {
    JOINED.with(Nest::call_all);
}

#[cold]
pub(crate) fn bad_pe(routine: Routine, pe: i32, whole: &str, pes: usize) -> ! {
    fail(routine, format_args!("PE {pe} is out of range: the {whole} has {pes} PEs, so use 0 to {}", pes - 1))
}
