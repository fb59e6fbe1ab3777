//! Atomics, and the signals that are made of them.
#![expect(unsafe_code)]

use super::array::{Action, Transfer};
use super::{Access, Place};
use crate::data::atomic::{self, Atomic, Word};
use crate::data::copy;
use crate::event::{self, AtomicAccess, Event};
use crate::memory::peer_map::Use;
use crate::net::ActiveMessage;
use crate::rma::remote::Return;
use crate::runtime::Runtime;
use crate::{Ctx, Routine, fail};

/// How a signal word is updated.
#[derive(Clone, Copy, Debug)]
pub enum Signal {
    Set(u64),
    Add(u64),
}

impl From<Signal> for Atomic<u64> {
    #[inline(always)]
    fn from(signal: Signal) -> Self {
        match signal {
            Signal::Set(value) => Self::Swap(value),
            Signal::Add(value) => Self::Add(value),
        }
    }
}

impl Ctx<'_> {
    /// [`Self::put_flag`] for a signal of OpenSHMEM's.
    ///
    /// # Safety
    /// As there.
    #[inline(never)]
    pub unsafe fn put_signal(
        self,
        routine: Routine,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        flag: *mut u64,
        signal: Signal,
        pe: i32,
        when: Return,
    ) {
        // SAFETY: both methods have the same contract.
        unsafe { self.put_flag(routine, dest, source, len, flag, signal.into(), pe, when) }
    }

    /// A put of `len` bytes, and then an `update` of `flag` that the target does not see before the data. On a provider
    /// that does not order writes, even `Return::Early` waits for a large payload, as its flag must.
    ///
    /// # Safety
    /// The [contract](crate::rma) holds, with `source` as the local buffer.
    #[inline(always)]
    pub unsafe fn put_flag<T: Word>(
        self,
        routine: Routine,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        flag: *mut T,
        update: Atomic<T>,
        pe: i32,
        when: Return,
    ) {
        let (width, words) = (size_of::<T>(), update.to_words());
        // SAFETY: `locate` vouches for the remote side, and the caller for the source.
        unsafe {
            if len > 0 && flag.is_aligned() && self.find_mapped(Use::Transfer, dest, len, pe).is_none() {
                // An event's signal has 8 bytes. The tools see a shorter flag as the three operations below.
                let (transfer, is_signal) = (Transfer::contiguous(Action::Put, dest, source, len, pe), width == 8);
                if is_signal && self.is_taken(routine, &transfer, when.into(), Some((flag.addr(), words))) {
                    return;
                }
                if (is_signal || !event::is_on())
                    && let Place::Remote(remote, offset) = self.locate(routine, Access::Write, dest.addr(), len, pe)
                    && let Place::Remote(_, flag) = self.locate(routine, Access::Atomic, flag.addr(), width, pe)
                {
                    return remote.put_signal(offset, source, len, flag, words, width, when);
                }
            }
            self.put(routine, dest, source, len, pe);
            self.fence(routine);
            self.atomic(routine, update, flag, pe);
        }
    }

    #[inline(always)]
    fn find_mapped_word<T>(self, word: *mut T, pe: i32) -> Option<*mut u8> {
        if !word.is_aligned() {
            std::hint::cold_path();
            return None;
        }
        self.find_mapped(Use::Atomic, word, size_of::<T>(), pe).map(<*mut T>::cast)
    }

    /// Applies `op` without waiting for it.
    ///
    /// # Safety
    /// The [contract](crate::rma) holds. There is no local buffer.
    #[inline(always)]
    pub unsafe fn atomic<T: Word>(self, routine: Routine, op: Atomic<T>, dest: *mut T, pe: i32) {
        // SAFETY: the peer map maps the aligned word.
        unsafe {
            match self.find_mapped_word(dest, pe) {
                Some(mapped) => _ = op.to_words().apply(mapped, size_of::<T>(), false),
                None => self.update_streamed(routine, op.to_words(), dest.cast(), size_of::<T>(), pe),
            }
        }
    }

    /// Applies `op`, and returns the value from before it.
    ///
    /// # Safety
    /// The [contract](crate::rma) holds. There is no local buffer.
    #[inline(always)]
    pub unsafe fn fetch_atomic<T: Word>(self, routine: Routine, op: Atomic<T>, dest: *mut T, pe: i32) -> T {
        // SAFETY: the peer map maps the aligned word; the general route waits for its result.
        unsafe {
            if let Some(mapped) = self.find_mapped_word(dest, pe) {
                return T::from_word(op.to_words().apply(mapped, size_of::<T>(), true));
            }
            let mut old = T::default();
            let into = Some((&raw mut old).cast());
            self.atomic_general(routine, op.to_words(), dest.cast(), size_of::<T>(), into, pe, Return::Blocking);
            old
        }
    }

    /// # Safety
    /// The [contract](crate::rma) holds, with `result` as the local buffer.
    #[inline(always)]
    pub unsafe fn fetch_atomic_nbi<T: Word>(
        self,
        routine: Routine,
        op: Atomic<T>,
        result: *mut T,
        dest: *mut T,
        pe: i32,
    ) {
        let (op, width, into) = (op.to_words(), size_of::<T>(), Some(result.cast()));
        // SAFETY: the peer map maps the aligned word, and the caller vouches for the result.
        unsafe {
            match self.find_mapped_word(dest, pe) {
                Some(mapped) => copy::write(result, T::from_word(op.apply(mapped, width, true))),
                None => self.atomic_general(routine, op, dest.cast(), width, into, pe, Return::Early),
            }
        }
    }

    #[inline(never)]
    unsafe fn update_streamed(self, routine: Routine, op: Atomic<u64>, word: *mut u8, width: usize, pe: i32) {
        let update = |offset| ActiveMessage::Atomic { offset, op, width, into: None };
        // SAFETY: there is no local buffer.
        unsafe {
            if word.addr() & (width - 1) != 0 || !self.try_stream(word.addr(), width, pe, update) {
                self.atomic_general(routine, op, word, width, None, pe, Return::Early)
            }
        }
    }

    #[inline(never)]
    unsafe fn atomic_general(
        self,
        routine: Routine,
        op: Atomic<u64>,
        word: *mut u8,
        width: usize,
        into: Option<*mut u8>,
        pe: i32,
        when: Return,
    ) {
        if event::is_on() {
            std::hint::cold_path();
            let ((context, pe), result) = (self.target(routine, pe), into.map(<*mut u8>::expose_provenance));
            let atomic = AtomicAccess { context, pe, op, word: word.addr(), width, result, completion: when.into() };
            if event::offer(routine, &Event::Atomic(&atomic)) {
                return;
            }
        }
        let is_constant = || Runtime::get(routine).space.image.holds_constant(word.addr(), width);
        let access = if op == Atomic::Fetch && is_constant() { Access::Read } else { Access::Atomic };
        let place = self.locate(routine, access, word.addr(), width, pe);
        if word.addr() & (width - 1) != 0 {
            fail(routine, format_args!("address {word:p} is misaligned: atomics need a multiple of {width}"));
        }
        // SAFETY: `locate` vouches for the word, and the caller for the result.
        unsafe {
            match place {
                Place::Mapped(mapped) => {
                    let old = op.apply(mapped, width, into.is_some());
                    if let Some(into) = into {
                        atomic::deliver(into, width, old);
                    }
                }
                Place::Remote(remote, offset) => remote.atomic(offset, op, width, into, when),
            }
        }
    }
}
