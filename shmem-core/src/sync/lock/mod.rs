//! Locks, granted in order of arrival: an MCS queue whose nodes are the lock's own word on each PE.
//!
//! One half of the word is the tail of the queue, on the lock's home PE. The other is this PE's node. A waiter watches
//! only its own memory, and a free lock is zero everywhere.

mod behind;
mod placed;

use std::sync::atomic::{AtomicU32, Ordering};

pub(crate) use self::placed::Nodes;
pub use self::placed::freeing;
use crate::data::atomic::Atomic;
use crate::event::hang::{self, State};
use crate::event::{self, Event, LockStep, LockWord};
use crate::rma::wait::Departed;
use crate::rma::{Access, Place, route, wait};
use crate::runtime::Runtime;
use crate::{Ctx, Routine, fail};

/// A thread of this PE holds the lock or is in its queue.
const IN_USE: u32 = 1 << 31;
const GRANTED: u32 = 1 << 30;
/// The link to the next node in the queue.
const NEXT: u32 = GRANTED - 1;

/// Why a lock was not taken or released.
#[derive(Clone, Copy, Debug)]
pub enum Error {
    /// The PE before this one in the queue has left the job, and so will never pass the lock on.
    Departed(Departed),
    /// The lock's address, and its PE if it is a placed one.
    NotHeld(usize, Option<i32>),
    HeldAlready(usize, i32),
    /// This PE has so many placed locks already.
    TooMany(usize),
}

/// The queue's algorithm, on whatever holds its tail and nodes. A *link* names a node, and is never zero.
trait Queue {
    /// The link to the caller's node.
    fn me(&self) -> u32;
    fn update_tail(&self, op: Atomic<u32>) -> u32;
    /// Changes the caller's node from 0 to `IN_USE`, unless another thread of this PE has done so.
    fn claim_node(&self) -> bool;
    fn clear_own_node(&self);
    fn set_bits_in_node(&self, link: u32, bits: u32);
    fn read_own_node(&self) -> u32;
    /// Follows the passing of the lock to a waiter.
    fn make_way(&self) {}
    /// Waits for a value of the caller's node. It fails only if it is told whose node is to bring that about.
    fn await_own_node(&self, from: Option<u32>, accept: impl Fn(u32) -> bool) -> Result<u32, Error>;

    // Inlined, so that a front end's test of the result folds away on the path that does not wait.
    #[inline(always)]
    fn acquire(&self) -> Result<(), Error> {
        while !self.claim_node() {
            self.await_own_node(None, |node| node == 0)?;
        }
        let previous = self.update_tail(Atomic::Swap(self.me()));
        if previous != 0 {
            self.set_bits_in_node(previous, self.me());
            self.await_own_node(Some(previous), |node| node & GRANTED != 0)?;
        }
        Ok(())
    }

    fn try_acquire(&self) -> bool {
        if !self.claim_node() {
            return false;
        }
        let acquired = self.update_tail(Atomic::CompareSwap { expected: 0, new: self.me() }) == 0;
        if !acquired {
            self.clear_own_node();
        }
        acquired
    }

    /// Returns whether this PE held the lock.
    #[inline(always)]
    fn release(&self) -> Result<bool, Error> {
        let mut node = self.read_own_node();
        if node & IN_USE == 0 {
            return Ok(false);
        }
        if node & NEXT == 0 && self.update_tail(Atomic::CompareSwap { expected: self.me(), new: 0 }) != self.me() {
            node = self.await_own_node(None, |node| node & NEXT != 0)?;
        }
        if node & NEXT != 0 {
            self.set_bits_in_node(node & NEXT, GRANTED);
            self.clear_own_node();
            self.make_way();
        } else {
            self.clear_own_node();
        }
        Ok(true)
    }
}

/// A symmetric word used as a lock. Its first half, on the home PE, is the tail.
pub struct Lock(PlacedLock);

impl Lock {
    /// Locks are spread over the PEs by their place in memory.
    ///
    /// # Safety
    /// `word` is aligned, and every PE uses it as a lock alone while the result lives.
    #[inline(always)]
    pub unsafe fn new(routine: Routine, word: *mut u64) -> Self {
        let runtime = Runtime::get(routine);
        let home = route::offset_on_all_pes(runtime, routine, word.addr(), 8) / 8 % runtime.placement.pes();
        Self(PlacedLock { routine, runtime, tail: word.cast(), home: home as i32 })
    }

    #[inline(always)]
    pub fn set(self) -> Result<(), Error> {
        self.0.announce(None, LockStep::Set);
        self.acquire()
    }

    /// Returns whether it took the lock.
    #[inline]
    pub fn try_set(self) -> bool {
        self.0.announce(None, LockStep::Try);
        let acquired = self.try_acquire();
        if !acquired {
            self.0.refuse(None);
        }
        acquired
    }

    /// Completes the default context first. The atomic that passes the lock on orders our stores.
    #[inline(always)]
    pub fn clear(self) -> Result<(), Error> {
        self.0.announce(None, LockStep::Clear);
        if self.0.runtime.defers_operations && Self(self.0).complete_and_release_behind()? {
            return Ok(());
        }
        if self.release()? { Ok(()) } else { Err(Error::NotHeld(self.0.tail.addr(), None)) }
    }

    #[inline(always)]
    fn own_node(&self) -> &AtomicU32 {
        // SAFETY: `new` has checked that the word is symmetric, and was promised that it is aligned.
        unsafe { AtomicU32::from_ptr(self.0.tail.add(1)) }
    }

    #[inline(always)]
    fn update_own_node(&self, op: Atomic<u32>) -> u32 {
        let me = self.0.runtime.placement.me as i32;
        PlacedLock { tail: self.0.tail.wrapping_add(1), home: me, ..self.0 }.update_tail(op)
    }
}

impl Queue for Lock {
    #[inline(always)]
    fn me(&self) -> u32 {
        self.0.runtime.placement.me as u32 + 1
    }

    #[inline(always)]
    fn update_tail(&self, op: Atomic<u32>) -> u32 {
        self.0.update_tail(op)
    }

    #[inline(always)]
    fn claim_node(&self) -> bool {
        self.update_own_node(Atomic::CompareSwap { expected: 0, new: IN_USE }) == 0
    }

    #[inline(always)]
    fn clear_own_node(&self) {
        if self.0.runtime.provider_atomics {
            self.update_own_node(Atomic::Swap(0));
        } else {
            // Release pairs with the next `claim_node`.
            self.own_node().store(0, Ordering::Release);
        }
    }

    #[inline(always)]
    fn read_own_node(&self) -> u32 {
        // Acquire pairs with the atomic of the PE that has queued behind this one.
        self.own_node().load(Ordering::Acquire)
    }

    #[inline(never)]
    fn set_bits_in_node(&self, pe: u32, bits: u32) {
        let (PlacedLock { routine, runtime, tail, .. }, node) = (self.0, self.own_node().as_ptr());
        if pe as usize > runtime.placement.pes() {
            fail(
                routine,
                format_args!("the lock at {tail:p} is corrupt: set it to 0 on every PE before its first use"),
            );
        }
        let (op, rank) = (Atomic::Or(bits), pe as i32 - 1);
        if runtime.net.is_some()
            && let Place::Remote(remote, offset) = Ctx::DEFAULT.locate(routine, Access::Atomic, node.addr(), 4, rank)
        {
            // The other PE is already waiting for this update, so it bypasses the context, and no quiet waits for it.
            remote.update_awaited(offset, op.to_words(), 4);
        } else {
            // SAFETY: there is no local buffer.
            unsafe { Ctx::DEFAULT.atomic(routine, op, node, rank) };
        }
        if wait::anyone_sleeps(runtime)
            && let Some(slot) = runtime.placement.slot_of(pe as usize - 1)
        {
            runtime.space.control(slot).wake();
        }
    }

    /// This reads the tail after the release, which only a symmetric lock allows: it is not freed without this PE.
    #[inline(always)]
    fn make_way(&self) {
        if self.0.has_convoys() {
            self.0.yield_to_queue();
        }
    }

    #[inline(never)]
    fn await_own_node(&self, pe: Option<u32>, accept: impl Fn(u32) -> bool) -> Result<u32, Error> {
        self.0.await_node(self.own_node(), None, pe.map(|pe| pe as usize - 1), accept)
    }
}

/// A lock that lives on a chosen PE. The module `placed` has its methods.
#[derive(Clone, Copy)]
pub struct PlacedLock {
    routine: Routine,
    runtime: &'static Runtime,
    tail: *mut u32,
    home: i32,
}

impl PlacedLock {
    /// # Safety
    /// Every PE uses `word` on `home` as a placed lock alone while the result lives.
    #[inline]
    pub unsafe fn new(routine: Routine, word: *mut u64, home: i32) -> Self {
        Self { routine, runtime: Runtime::get(routine), tail: word.cast(), home }
    }

    /// The tools are shown `home` only for a lock that the program has placed.
    #[inline(always)]
    fn announce(self, home: Option<i32>, step: LockStep) {
        event::emit(self.routine, || Event::Lock { word: LockWord { address: self.tail.addr(), home }, step });
    }

    /// Follows a try that has failed.
    #[inline(never)]
    fn refuse(self, home: Option<i32>) {
        self.announce(home, LockStep::Refused);
        hang::answer(Some(self.routine), || State::TriesLock(LockWord { address: self.tail.addr(), home }));
        wait::idle(self.routine);
    }

    /// Waits for a value of `node`, which `pe`, if known, is to bring about. A hang report shows `home`.
    #[inline]
    fn await_node(
        self,
        node: &AtomicU32,
        home: Option<i32>,
        pe: Option<usize>,
        accept: impl Fn(u32) -> bool,
    ) -> Result<u32, Error> {
        let Self { routine, runtime, tail, .. } = self;
        let mut value = 0;
        // Acquire pairs with the atomic that granted the lock.
        let mut accepted = || {
            value = node.load(Ordering::Acquire);
            accept(value)
        };
        let state = || State::AwaitsLock { word: LockWord { address: tail.addr(), home }, behind: pe };
        if let Some(pe) = pe {
            event::emit(routine, || Event::Queued { behind: pe });
        }
        match pe {
            // The other PE is likely to be running. To yield now would let every PE of this core queue up behind it.
            _ if self.has_convoys() && wait::spin_briefly(&mut accepted) => {}
            Some(pe) => wait::on_pe(runtime, routine, pe, state, accepted).map_err(Error::Departed)?,
            None => wait::until_as(routine, state, accepted),
        }
        Ok(value)
    }

    /// Where PEs share cores, a queue in order of arrival waits at each place for its PE to be scheduled. It then never
    /// empties, as each PE is back before the next has run.
    #[inline(always)]
    fn has_convoys(self) -> bool {
        self.runtime.crowded && !self.runtime.defers_operations
    }

    /// Leaves the core to the PEs in the queue until that is empty, for as many turns as they can need.
    #[cold]
    fn yield_to_queue(self) {
        wait::yield_while(self.runtime, self.runtime.placement.neighbours.len(), || {
            self.update_tail(Atomic::Fetch) != 0
        });
    }

    #[inline(always)]
    fn update_tail(self, op: Atomic<u32>) -> u32 {
        // SAFETY: there is no local buffer.
        unsafe { Ctx::DEFAULT.fetch_atomic(self.routine, op, self.tail, self.home) }
    }
}

#[cfg(all(test, loom))]
mod tests {
    use loom::sync::Arc;
    use loom::sync::atomic::AtomicU32;

    use super::*;

    /// The tail, then each PE's node.
    struct Model(Arc<[AtomicU32; 3]>, u32);

    impl Model {
        fn update(&self, index: u32, op: Atomic<u32>) -> u32 {
            let word = &self.0[index as usize];
            match op {
                Atomic::Swap(new) => word.swap(new, Ordering::AcqRel),
                Atomic::Or(bits) => word.fetch_or(bits, Ordering::AcqRel),
                Atomic::CompareSwap { expected, new } => {
                    word.compare_exchange(expected, new, Ordering::AcqRel, Ordering::Acquire).unwrap_or_else(|old| old)
                }
                _ => unreachable!(),
            }
        }
    }

    impl Queue for Model {
        fn me(&self) -> u32 {
            self.1
        }
        fn update_tail(&self, op: Atomic<u32>) -> u32 {
            self.update(0, op)
        }
        fn claim_node(&self) -> bool {
            self.update(self.1, Atomic::CompareSwap { expected: 0, new: IN_USE }) == 0
        }
        fn clear_own_node(&self) {
            self.0[self.1 as usize].store(0, Ordering::Release);
        }
        fn read_own_node(&self) -> u32 {
            self.0[self.1 as usize].load(Ordering::Acquire)
        }
        fn set_bits_in_node(&self, pe: u32, bits: u32) {
            self.update(pe, Atomic::Or(bits));
        }
        fn await_own_node(&self, _: Option<u32>, accept: impl Fn(u32) -> bool) -> Result<u32, Error> {
            loop {
                let node = self.read_own_node();
                if accept(node) {
                    return Ok(node);
                }
                loom::thread::yield_now();
            }
        }
    }

    #[test]
    fn loom_the_lock_excludes_and_ends_free() {
        loom::model(|| {
            let words = Arc::new([0; 3].map(AtomicU32::new));
            let count = Arc::new(loom::cell::Cell::new(0));
            let threads = [1, 2].map(|pe| {
                let (lock, count) = (Model(words.clone(), pe), count.clone());
                loom::thread::spawn(move || {
                    if pe == 1 || !lock.try_acquire() {
                        lock.acquire().unwrap();
                    }
                    count.set(count.get() + 1);
                    assert!(lock.release().unwrap());
                })
            });
            threads.into_iter().for_each(|thread| thread.join().unwrap());
            assert_eq!((count.get(), words.each_ref().map(|word| word.load(Ordering::Relaxed))), (2, [0; 3]));
        });
    }
}
