//! What the diagnostic tools observe: typed events, and the [`Observer`] that receives them.
//!
//! Events cost the fast paths nothing. While a tool is on, the peer map is closed, so every put, get and atomic takes
//! the general route, and only that route emits. A front end tells the tools which call is in progress and where the
//! program made it; what the call does, they learn from here.

pub mod hang;

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::Routine;
use crate::data::atomic::Atomic;
use crate::data::pattern::{Action, Pattern};
use crate::os::cpu::CachePadded;

/// Something that the calling thread is about to do. PEs have their numbers in the world.
///
/// An observer may *take* a transfer, an atomic or a free. The core then leaves it undone, and the observer carries it
/// out later. If it takes a fence, the core completes what the context has started.
pub enum Event<'a> {
    /// A put, a get or an accumulate, of any shape.
    Transfer(&'a Transfer<'a>),
    Atomic(&'a AtomicAccess),
    /// The program asks for the address at which it can reach this PE's memory with plain loads and stores.
    Pointer {
        pe: usize,
    },
    Fence(ContextId),
    /// Completes a context's operations, on all PEs or on some. Barriers and the release of a lock do this too.
    Quiet {
        context: ContextId,
        pes: Option<&'a [usize]>,
    },
    /// The call uses these bytes of this PE, which its argument `name` points to.
    Buffer {
        name: &'a str,
        bytes: Range<usize>,
    },
    /// The call waits for, or tests, these bytes of this PE.
    Watch(Range<usize>),
    /// The call has to wait for another PE's program.
    Wait,
    /// Takes, tries or releases a lock. The atomics that follow in the same call are the lock's own.
    Lock {
        word: LockWord,
        step: LockStep,
    },
    /// This PE is next in a lock's queue after another.
    Queued {
        behind: usize,
    },
    /// A step of a collective call. `signature` is the word that the members compare, and `bytes` what each gives.
    Collective {
        team: &'a dyn Team,
        signature: u64,
        bytes: Option<usize>,
    },
    /// Arguments of the coming collective that the core lets differ between members, but the front end's standard does
    /// not.
    CommonArguments([isize; 2]),
    /// The coming collective is on an active set, whose work array is at this address.
    ActiveSet {
        psync: usize,
    },
    /// Data that a halo or a collective sends, and that no other event accounts for.
    Message {
        pe: Option<usize>,
        bytes: usize,
    },
    /// Comes once no PE uses the block any more.
    Free(&'a Block<'a>),
    /// These are emitted even while no tool watches calls, because hang reports are always on.
    Life(Stage),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LockWord {
    pub address: usize,
    /// The PE of a lock that exists on one PE only.
    pub home: Option<i32>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LockStep {
    Set,
    Try,
    /// Follows a `Try` that has failed.
    Refused,
    Clear,
}

/// The address of a context, or 0 for the default one. The lowest bit is set if it keeps program order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ContextId(pub(crate) usize);

impl ContextId {
    pub const DEFAULT: Self = Self(0);

    /// Whether its accesses to the same bytes take effect in the order of their calls, with no fence.
    pub fn keeps_program_order(self) -> bool {
        self.0 & 1 != 0
    }
}

/// When the local side of an operation is the program's again.
#[derive(Clone, Copy, PartialEq)]
pub enum Completion {
    OnReturn,
    ByQuiet,
    ByRequest,
}

/// Only the core makes one, and vouches for its local side until the `completion`. The remote side is not checked yet.
#[non_exhaustive]
pub struct Transfer<'a> {
    pub context: ContextId,
    pub pe: usize,
    pub action: Action,
    pub remote: usize,
    pub local: usize,
    pub pattern: Pattern<'a>,
    pub completion: Completion,
    /// The word that is updated once the data has arrived. Unless the observer takes the transfer, the rest of the call
    /// may repeat it as a put, a fence and an atomic.
    pub signal: Option<(usize, Atomic<u64>)>,
}

/// As for a [`Transfer`], the core vouches for the `result`, and has not yet checked the `word`.
#[non_exhaustive]
pub struct AtomicAccess {
    pub context: ContextId,
    pub pe: usize,
    pub op: Atomic<u64>,
    pub word: usize,
    pub width: usize,
    pub result: Option<usize>,
    pub completion: Completion,
}

/// Which PEs allocate and free a block together.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    /// All PEs, at one address.
    Symmetric,
    /// A team's members, at one address.
    Team,
    /// A team's members, each with its own size and address.
    Group,
    Local,
}

/// A block of the heap that the core is allocating, resizing or freeing.
#[non_exhaustive]
pub struct Block<'a> {
    pub family: Family,
    /// Present for the families `Team` and `Group`.
    pub team: Option<&'a dyn Team>,
    /// Zero for a new block, and for a member that has none to free.
    pub address: usize,
    /// What a new block must be aligned to, beyond the heap's own 64 bytes at most.
    pub align: usize,
}

/// Where an observer has placed a block, within the larger one that it had the core allocate.
pub struct Placed {
    /// The start of the core's block.
    pub outer: usize,
    /// The program's part.
    pub bytes: Range<usize>,
    /// If not, the observer has taken its free.
    pub is_live: bool,
}

/// The team of a collective in progress. Its members all get the same event, so observers may run collectives on it.
pub trait Team {
    /// The same on every member, and on no other team.
    fn id(&self) -> u64;
    /// The members' numbers in the world, in order.
    fn pes(&self) -> Vec<usize>;
    /// Whether all members give the same word.
    fn agree(&self, word: u64) -> bool;
    /// The bytes of all members, in order. Each gives as many.
    fn gather(&self, mine: &[u8]) -> Vec<u8>;
}

/// A point in a PE's life. A session lasts from a first init to a last finalize.
#[derive(Clone, Copy)]
pub enum Stage {
    Opening,
    /// All PEs have passed the session's first barrier.
    Opened,
    /// The PE is about to complete its operations and enter the session's last barrier.
    Closing,
    /// All PEs have passed that barrier, and can still run collectives on the world.
    Closed,
    /// This PE is about to end the whole job.
    Aborting,
}

/// Receives a PE's events, on the thread that causes each.
pub trait Observer: Sync {
    /// Returns whether it takes the operation, which it may do only as [`Event`] says.
    fn observe(&self, routine: Routine, event: &Event) -> bool;

    /// Gets a block of at least `size` bytes from `attempt`, which allocates or resizes and is collective as the
    /// block's family is. So an observer can ask for more, and try again. Returns what `attempt` did, and how far into that
    /// the program's block starts, which is the same on all members.
    fn allocate(&self, routine: Routine, block: &Block, size: usize, attempt: Attempt) -> Option<(usize, usize)>;

    /// The block of this PE that the observer has placed around an address.
    fn placed(&self, address: usize) -> Option<Placed>;

    /// Notes what this thread waits for, in answer to [`hang::set_asking`].
    fn note_wait(&self, routine: Option<Routine>, state: &dyn Fn() -> hang::State);

    /// Starts the log that `SHMEM_DEBUG` asks for.
    fn start_log(&self, pe: usize);

    /// What to add to the line with which this thread fails.
    fn describe_call(&self) -> Option<String>;
}

/// Gives the address of a block of so many bytes, if there is room.
pub type Attempt<'a> = &'a mut dyn FnMut(usize) -> Option<usize>;

// These are statics because they serve before the runtime is built and after it has closed, as when init hangs or fails.
static OBSERVER: OnceLock<&'static dyn Observer> = OnceLock::new();
/// Relaxed: the program orders its init before its other calls.
static IS_ON: CachePadded<AtomicBool> = CachePadded::new(AtomicBool::new(false));

/// A process keeps its first observer.
pub(crate) fn install(observer: &'static dyn Observer) {
    OBSERVER.get_or_init(|| observer);
}

pub(crate) fn observer() -> Option<&'static dyn Observer> {
    OBSERVER.get().copied()
}

/// Whether events are emitted, and front ends must show their calls to the tools.
#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

pub(crate) fn turn_on() {
    IS_ON.store(true, Relaxed);
}

/// Shows an event to the observer, if a tool is on.
#[inline(always)]
pub fn emit<'a>(routine: Routine, event: impl FnOnce() -> Event<'a>) {
    if is_on() {
        std::hint::cold_path();
        offer(routine, &event());
    }
}

/// Emits [`Event::Buffer`].
#[inline(always)]
pub fn buffer(routine: Routine, name: &str, start: usize, len: usize) {
    emit(routine, || Event::Buffer { name, bytes: start..start.saturating_add(len) });
}

/// Shows an event to the observer, and returns whether that takes it.
#[inline]
pub(crate) fn offer(routine: Routine, event: &Event) -> bool {
    observer().is_some_and(|observer| observer.observe(routine, event))
}

pub(crate) fn reach(routine: Routine, stage: Stage) {
    offer(routine, &Event::Life(stage));
}
