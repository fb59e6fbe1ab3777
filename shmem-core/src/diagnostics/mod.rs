//! The runtime's part in the diagnostic tools: hang reports, and what the C layer's tools need to know and do.

pub(crate) mod hang;
mod sampling;
pub mod stack;
pub mod symbols;
pub(crate) mod watchdog;

use std::sync::OnceLock;

use crate::collective::Operation;
pub use crate::failure::{host_name, print_line};
pub use crate::job::threads::spawn_without_signals;
pub use crate::memory::limits::memory as memory_limit;
use crate::memory::window::{self, Use};
use crate::runtime::Runtime;
use crate::{Ctx, Operator, Routine, Team};

/// How a tool that watches the program's calls hears of what happens inside them.
pub struct Observer {
    /// The PE is about to complete its operations and enter the session's last barrier.
    pub leaving: fn(),
    /// All PEs have passed that barrier, and can still communicate.
    pub left: fn(Routine),
    /// This thread has queued for a lock, behind this PE.
    pub queued: fn(usize),
    /// The end of the line with which this thread fails.
    pub failed_call: fn() -> Option<String>,
}

static OBSERVER: OnceLock<Observer> = OnceLock::new();

#[inline]
pub(crate) fn observer() -> Option<&'static Observer> {
    OBSERVER.get()
}

/// Makes [`is_direct`] false for the rest of the session, so that no fast path has to test for a tool.
///
/// # Safety
/// In a session's first call of this, no other thread is calling the library.
pub unsafe fn observe(routine: Routine, observer: Observer) {
    OBSERVER.get_or_init(|| observer);
    if is_direct(false, Runtime::get(routine).placement.me as i32) {
        // SAFETY: the caller's promise.
        unsafe { window::close() };
    }
}

/// The first test of a transfer's or an atomic's fast path, which the compiler merges with this one.
#[inline(always)]
pub fn is_direct(is_atomic: bool, pe: i32) -> bool {
    window::index_of(if is_atomic { Use::Atomic } else { Use::Transfer }, pe).is_some()
}

/// Whether a put may be aimed at these bytes.
pub fn is_symmetric(routine: Routine, address: usize, len: usize) -> bool {
    Runtime::get(routine).space.symmetric_offset(address, len).is_some()
}

/// Whether `address` is in the heap and certainly in no block. Blocks of single PEs grow from the top, where one PE
/// knows nothing of another's, so only the lower half is judged.
pub fn is_unallocated(routine: Routine, address: usize) -> bool {
    let space = Runtime::get(routine).space;
    let heap = space.heap_range();
    address.wrapping_sub(heap.start) < heap.len() / 2 && space.heap.lock().is_free(address)
}

/// The most of the heap that has been in use, with the gaps between blocks.
pub fn peak_heap(routine: Routine) -> usize {
    Runtime::get(routine).space.heap.lock().peak
}

/// A member's number in the world, if the context's team has such a member.
#[inline]
pub fn world_pe(routine: Routine, ctx: Ctx, pe: i32) -> Option<usize> {
    Some(ctx.world_pe(pe) as usize).filter(|&pe| pe < Runtime::get(routine).placement.pes())
}

/// The same on all of a team's members, and on no other live team.
pub fn team_id(team: &Team) -> u64 {
    team.id
}

/// A collective that completes nothing, and returns whether all members gave the same word.
pub fn all_equal(routine: Routine, team: &Team, word: u64) -> bool {
    let mut words = [word, !word];
    let both = words.as_mut_ptr().cast();
    let call = crate::collective::Call::new(team, routine, Operation::checked(0));
    // SAFETY: there are two elements.
    unsafe { call.reduce(both, both, 2, Operator::max::<u64>()) };
    words == [word, !word]
}

/// A collective on the world that gives PE 0 the bytes of all PEs, and the others nothing.
pub fn gather(routine: Routine, bytes: &[u8]) -> Vec<Vec<u8>> {
    /// No team has this identity, but by a chance of one in 2^64.
    const CHANNEL: u64 = 1;
    let world = Team::world(routine);
    let receive = |rank| {
        let mut whole = Vec::new();
        loop {
            let letter = world.next_letter(routine, rank, CHANNEL);
            whole.extend(letter.data);
            if whole.len() as u64 >= letter.word {
                return whole;
            }
        }
    };
    let mut all = Vec::new();
    if world.rank == 0 {
        all.push(bytes.to_vec());
        all.extend((1..world.members.len()).map(receive));
    } else {
        // SAFETY: the bytes are readable, and are copied before the call returns.
        unsafe { world.peer(routine, 0).mail(CHANNEL, bytes.len() as u64, bytes.as_ptr(), bytes.len()) };
    }
    world.barrier_as(routine, Operation::FINALIZE);
    all
}
