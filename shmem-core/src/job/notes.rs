//! Words in each PE's control block that a tool may use as it likes, and that every PE can reach.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::Routine;
use crate::data::atomic::Atomic;
pub use crate::memory::control::TOOL_WORDS;
use crate::net::ActiveMessage;
use crate::rma::remote::Remote;
use crate::runtime::Runtime;

/// One PE's words, which start as zeros. Each access is complete when it returns, and is no event. Accesses are
/// sequentially consistent, so each pairs with all others.
#[derive(Clone, Copy)]
pub struct Notes {
    pub(super) runtime: &'static Runtime,
    pub(super) pe: usize,
}

impl Notes {
    fn mapped(self) -> Option<&'static [AtomicU64; TOOL_WORDS]> {
        Some(&self.runtime.space.control(self.runtime.placement.slot_of(self.pe)?).tool_words)
    }

    /// Carries out the message that `make` builds for the offset of some words.
    ///
    /// # Safety
    /// The message's local side is valid.
    #[expect(unsafe_code)]
    unsafe fn call(self, first: usize, count: usize, make: impl FnOnce(usize) -> ActiveMessage) {
        let Self { runtime, pe } = self;
        let words = &runtime.control().tool_words[first..first + count];
        let offset = runtime.space.offset(words.as_ptr().addr(), size_of_val(words)).expect("they are in scratch");
        // SAFETY: the caller's promise.
        unsafe { Remote { routine: Routine(&"a check"), runtime, stream: &runtime.stream, pe }.call(make(offset)) }
    }

    /// Fills `words`, which are at most 2 KiB, from the one at `first` on.
    #[expect(unsafe_code)]
    pub fn read(self, first: usize, words: &mut [u64]) {
        if let Some(mapped) = self.mapped() {
            return words.iter_mut().zip(&mapped[first..]).for_each(|(word, note)| *word = note.load(SeqCst));
        }
        let (into, len) = (words.as_mut_ptr().cast(), size_of_val(words));
        // SAFETY: the slice has that many bytes.
        unsafe { self.call(first, words.len(), |offset| ActiveMessage::Get { offset, into, len }) }
    }

    /// The converse of `read`.
    #[expect(unsafe_code)]
    pub fn write(self, first: usize, words: &[u64]) {
        if let Some(mapped) = self.mapped() {
            return words.iter().zip(&mapped[first..]).for_each(|(&word, note)| note.store(word, SeqCst));
        }
        let (data, len) = (words.as_ptr().cast(), size_of_val(words));
        // SAFETY: the slice has that many bytes.
        unsafe { self.call(first, words.len(), |offset| ActiveMessage::Put { offset, data, len }) }
    }

    /// Applies `op` to a word, and returns the value from before it.
    #[expect(unsafe_code)]
    pub fn update(self, index: usize, op: Atomic<u64>) -> u64 {
        let mut old = 0u64;
        let into = Some((&raw mut old).cast());
        // SAFETY: both words are aligned, and live through the call.
        unsafe {
            match self.mapped() {
                Some(mapped) => return op.apply(mapped[index].as_ptr().cast(), 8, true),
                None => self.call(index, 1, |offset| ActiveMessage::Atomic { offset, op, width: 8, into }),
            }
        }
        old
    }
}
