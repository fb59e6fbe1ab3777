//! Marks in the memory around and instead of a block.
//!
//! The owner fills the gaps around a block, and the block itself once it is freed, with words that depend on their
//! address. A mark that has changed shows a stray store. PEs that have no record of the block look for marks in what
//! they transfer, as only its owner knows a block of one PE, and only the members know a group's.

use std::cell::Cell;
use std::ops::Range;

use shmem_core::job::inspect::Inspector;
use shmem_core::{Ctx, Routine};

const WORD: usize = size_of::<usize>();
/// A look covers so many words from the start of a transfer, and its last word.
const MAX_WORDS: usize = 128;
/// Between hosts a look takes a round trip. So after a thread's first looks, only one transfer in so many gets one.
const FIRST_LOOKS: u64 = 256;
const LOOK_EVERY: u64 = 61;

#[derive(Clone, Copy)]
#[repr(u64)]
pub enum Poison {
    PastTheEnd = 0xd1e5_7a9c_03b6_f482,
    Freed = 0x6b3f_c8e1_95d0_274a,
}

impl Poison {
    fn byte_at(self, address: usize) -> u8 {
        (self as usize ^ (address - address % WORD)).to_ne_bytes()[address % WORD]
    }
}

/// The addresses of the whole words among some bytes, and of the bytes that are left.
fn split(bytes: Range<usize>) -> (impl Iterator<Item = usize>, impl Iterator<Item = usize>) {
    let first = bytes.start.next_multiple_of(WORD).min(bytes.end);
    let end = (bytes.end - bytes.end % WORD).max(first);
    ((first..end).step_by(WORD), (bytes.start..first).chain(end..bytes.end))
}

/// Poisons some bytes of this PE, or with `None` wipes them.
///
/// # Safety
/// The bytes are writable, and the program does not use them.
pub unsafe fn fill(bytes: Range<usize>, poison: Option<Poison>) {
    let (words, rest) = split(bytes);
    for address in rest {
        // SAFETY: the caller's promise.
        unsafe { (address as *mut u8).write_volatile(poison.map_or(0, |poison| poison.byte_at(address))) };
    }
    for address in words {
        // SAFETY: the caller's promise.
        unsafe { (address as *mut usize).write_volatile(poison.map_or(0, |poison| poison as usize ^ address)) };
    }
}

/// The first of some poisoned bytes of this PE that has changed.
///
/// # Safety
/// The bytes are readable.
pub unsafe fn first_change(bytes: Range<usize>, poison: Poison) -> Option<usize> {
    // SAFETY: the caller's promise.
    let byte_differs = |&at: &usize| unsafe { (at as *const u8).read_volatile() } != poison.byte_at(at);
    // SAFETY: likewise, and the word is aligned.
    let word_differs = |at: usize| unsafe { (at as *const usize).read_volatile() } != poison as usize ^ at;
    let (mut words, mut rest) = split(bytes.clone());
    (words.any(word_differs) || rest.any(|at| byte_differs(&at))).then(|| bytes.into_iter().find(byte_differs))?
}

/// The first poisoned word that some bytes of PE `owner`'s heap touch.
pub fn find(routine: Routine, pe: Inspector, bytes: &Range<usize>, owner: usize) -> Option<(usize, Poison)> {
    thread_local!(static DISTANT: Cell<u64> = const { Cell::new(0) });
    // A look reads whole words. If their owner has to copy them, its sanitizer would object to those that end a block.
    if pe.is_sanitized() && (owner == pe.me() || !pe.is_neighbour(owner)) {
        return None;
    }
    if !pe.is_neighbour(owner) {
        let earlier = DISTANT.replace(DISTANT.get() + 1);
        if earlier >= FIRST_LOOKS && !earlier.is_multiple_of(LOOK_EVERY) {
            return None;
        }
    }
    if !pe.is_symmetric(bytes.start, bytes.len()) {
        return None;
    }
    let words = bytes.start / WORD..bytes.end.div_ceil(WORD);
    let look = |first: usize, count: usize| {
        let mut copy = [0usize; MAX_WORDS];
        // SAFETY: the copy has room, and the core checks the source.
        unsafe { Ctx::DEFAULT.get(routine, copy.as_mut_ptr(), (first * WORD) as *const usize, count, owner as i32) };
        (first..first + count).map(|word| word * WORD).zip(copy).find_map(|(address, value)| {
            let poison = [Poison::PastTheEnd, Poison::Freed].into_iter().find(|&p| p as usize ^ address == value)?;
            Some((address, poison))
        })
    };
    let last = || (words.len() > MAX_WORDS).then(|| look(words.end - 1, 1))?;
    look(words.start, words.len().min(MAX_WORDS)).or_else(last)
}
