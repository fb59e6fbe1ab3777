//! Locks, granted in order of arrival: an MCS queue whose nodes are the lock's own word on each PE.
//!
//! One half of the word is the tail of the queue, on the lock's home PE. The other is this PE's node. A waiter watches
//! only its own memory, and a free lock is zero everywhere.
#![allow(clippy::missing_safety_doc)]

#[expect(unsafe_code)]
mod placed;

use std::sync::atomic::{AtomicU32, Ordering};

pub(crate) use self::placed::close_session;
pub use self::placed::{acquire_at, freeing, release_at, try_acquire_at};
use crate::data::atomic::Atomic;
use crate::event::{self, Event, hang::State};
use crate::rma::{Access, Place, route, wait};
use crate::runtime::Runtime;
use crate::{Ctx, Routine, fail};

/// A thread of this PE holds the lock or is in its queue.
const IN_USE: u32 = 1 << 31;
const GRANTED: u32 = 1 << 30;
/// The next PE in the queue, plus one.
const NEXT: u32 = GRANTED - 1;

/// The lock's words. PEs are counted from one, so that zero means none.
trait Words {
    fn me(&self) -> u32;
    fn update_tail(&self, op: Atomic<u32>) -> u32;
    fn update_own_node(&self, op: Atomic<u32>) -> u32;
    fn clear_own_node(&self) {
        self.update_own_node(Atomic::Swap(0));
    }
    fn set_bits_in_node(&self, pe: u32, bits: u32);
    /// Waits for a value of this PE's node that `pe`, if known, is to bring about.
    fn await_own_node(&self, pe: Option<u32>, accept: impl Fn(u32) -> bool) -> u32;

    fn claim_node(&self) -> bool {
        self.update_own_node(Atomic::CompareSwap { expected: 0, new: IN_USE }) == 0
    }

    fn acquire(&self) {
        while !self.claim_node() {
            self.await_own_node(None, |node| node == 0);
        }
        let previous = self.update_tail(Atomic::Swap(self.me()));
        if previous != 0 {
            self.set_bits_in_node(previous, self.me());
            self.await_own_node(Some(previous), |node| node & GRANTED != 0);
        }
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
    fn release(&self) -> bool {
        let mut node = self.await_own_node(None, |_| true);
        if node & IN_USE == 0 {
            return false;
        }
        if node & NEXT == 0 && self.update_tail(Atomic::CompareSwap { expected: self.me(), new: 0 }) != self.me() {
            node = self.await_own_node(None, |node| node & NEXT != 0);
        }
        if node & NEXT != 0 {
            self.set_bits_in_node(node & NEXT, GRANTED);
        }
        self.clear_own_node();
        true
    }
}

/// A symmetric word used as a lock.
pub struct Lock {
    routine: Routine,
    runtime: &'static Runtime,
    tail: *mut u32,
    node: *mut u32,
    home: i32,
}

impl Lock {
    /// Locks are spread over the PEs by their place in memory.
    #[inline]
    fn new(routine: Routine, word: *mut u64) -> Self {
        let runtime = Runtime::get(routine);
        event::emit(routine, || Event::Lock);
        let home = route::offset_on_all_pes(runtime, routine, word.addr(), 8) / 8 % runtime.placement.pes();
        Self { routine, runtime, tail: word.cast(), node: word.cast::<u32>().wrapping_add(1), home: home as i32 }
    }
}

impl Words for Lock {
    fn me(&self) -> u32 {
        self.runtime.placement.me as u32 + 1
    }

    #[inline]
    fn update_tail(&self, op: Atomic<u32>) -> u32 {
        // SAFETY: there is no local buffer.
        unsafe { Ctx::DEFAULT.fetch_atomic(self.routine, op, self.tail, self.home) }
    }

    #[inline]
    fn update_own_node(&self, op: Atomic<u32>) -> u32 {
        // SAFETY: there is no local buffer.
        unsafe { Ctx::DEFAULT.fetch_atomic(self.routine, op, self.node, self.runtime.placement.me as i32) }
    }

    #[inline]
    fn clear_own_node(&self) {
        if self.runtime.provider_atomics {
            self.update_own_node(Atomic::Swap(0));
        } else {
            // SAFETY: an atomic has checked the word. Release pairs with the next `claim_node`.
            unsafe { AtomicU32::from_ptr(self.node) }.store(0, Ordering::Release);
        }
    }

    #[inline]
    fn set_bits_in_node(&self, pe: u32, bits: u32) {
        if pe as usize > self.runtime.placement.pes() {
            fail(
                self.routine,
                format_args!("the lock at {:p} is corrupt: set it to 0 on every PE before its first use", self.tail),
            );
        }
        let (op, rank) = (Atomic::Or(bits), pe as i32 - 1);
        // SAFETY: there is no local buffer.
        unsafe {
            // The PE waits for this, so no quiet need: it goes outside the context, and is never confirmed by itself.
            match self
                .runtime
                .net
                .as_ref()
                .map(|_| Ctx::DEFAULT.locate(self.routine, Access::Atomic, self.node.addr(), 4, rank))
            {
                Some(Place::Remote(remote, offset)) => remote.update_awaited(offset, op.to_words(), 4),
                _ => Ctx::DEFAULT.atomic(self.routine, op, self.node, rank),
            }
        }
        if wait::anyone_sleeps(self.runtime) {
            self.runtime.placement.slot_of(pe as usize - 1).inspect(|&slot| self.runtime.space.control(slot).wake());
        }
    }

    #[inline]
    fn await_own_node(&self, pe: Option<u32>, accept: impl Fn(u32) -> bool) -> u32 {
        // SAFETY: the word is symmetric, and an atomic has checked its alignment or will.
        let node = unsafe { AtomicU32::from_ptr(self.node) };
        await_node(self.routine, self.runtime, node, (self.tail.addr(), None), pe.map(|pe| pe as usize - 1), accept)
    }
}

#[inline]
fn await_node(
    routine: Routine,
    runtime: &Runtime,
    node: &AtomicU32,
    (address, home): (usize, Option<i32>),
    pe: Option<usize>,
    accept: impl Fn(u32) -> bool,
) -> u32 {
    let mut value = 0;
    // Acquire pairs with the atomic that granted the lock.
    let accepted = || {
        value = node.load(Ordering::Acquire);
        accept(value)
    };
    let state = || State::AwaitsLock { address, home, behind: pe };
    match pe {
        Some(pe) => {
            event::emit(routine, || Event::Queued { behind: pe });
            wait::on_pe_as(runtime, routine, pe, state, accepted)
                .unwrap_or_else(|departed| departed.end_job(routine, None));
        }
        None => wait::until_as(routine, state, accepted),
    }
    value
}

pub unsafe fn acquire(routine: Routine, word: *mut u64) {
    Lock::new(routine, word).acquire();
}

pub unsafe fn try_acquire(routine: Routine, word: *mut u64) -> bool {
    let acquired = Lock::new(routine, word).try_acquire();
    if !acquired {
        wait::idle(routine);
    }
    acquired
}

/// Completes the default context first. The atomic that passes the lock on orders our stores.
pub unsafe fn release(routine: Routine, word: *mut u64) {
    let lock = Lock::new(routine, word);
    Ctx::DEFAULT.complete(lock.runtime);
    if !lock.release() {
        fail(routine, format_args!("this PE does not hold the lock at {word:p}: set it first"));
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

    impl Words for Model {
        fn me(&self) -> u32 {
            self.1
        }
        fn update_tail(&self, op: Atomic<u32>) -> u32 {
            self.update(0, op)
        }
        fn update_own_node(&self, op: Atomic<u32>) -> u32 {
            self.update(self.1, op)
        }
        fn clear_own_node(&self) {
            self.0[self.1 as usize].store(0, Ordering::Release);
        }
        fn set_bits_in_node(&self, pe: u32, bits: u32) {
            self.update(pe, Atomic::Or(bits));
        }
        fn await_own_node(&self, _: Option<u32>, accept: impl Fn(u32) -> bool) -> u32 {
            loop {
                let node = self.0[self.1 as usize].load(Ordering::Acquire);
                if accept(node) {
                    return node;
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
                        lock.acquire();
                    }
                    count.set(count.get() + 1);
                    assert!(lock.release());
                })
            });
            threads.into_iter().for_each(|thread| thread.join().unwrap());
            assert_eq!((count.get(), words.each_ref().map(|word| word.load(Ordering::Relaxed))), (2, [0; 3]));
        });
    }
}
