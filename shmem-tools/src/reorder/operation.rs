//! Operations that can be held back, and carried out later.

use std::slice;

use shmem_core::array::{self, Action, Pattern};
use shmem_core::atomic::{Atomic, Word};
use shmem_core::event::{AtomicAccess, Completion, Transfer};
use shmem_core::job::inspect::Inspector;
use shmem_core::{Ctx, Routine};

/// Transfers with more bytes or runs than these are not held back.
const MAX_BYTES: usize = 4 << 20;
const MAX_RUNS: usize = 1 << 16;
/// A transfer's runs are shared among at most so many operations, which arrive in any order.
const MAX_PARTS: usize = 64;
/// An aligned word arrives whole, as programs that poll with plain loads expect.
const WORD: usize = 8;

/// Contiguous bytes of a transfer.
#[derive(Clone, Copy)]
struct Run {
    remote: usize,
    local: usize,
    len: usize,
}

enum Kind {
    /// If the program may reuse the source at once, the runs point into the `copy`.
    Transfer {
        action: Action,
        runs: Vec<Run>,
        copy: Vec<u8>,
    },
    Atomic {
        op: Atomic<u64>,
        word: usize,
        width: usize,
        result: Option<usize>,
    },
}

pub struct Operation(Kind);

/// What an event consists of: parts that may arrive in any order, and a signal that follows them.
pub struct Parts {
    pub unordered: Vec<Operation>,
    pub signal: Option<Operation>,
}

impl Parts {
    /// Nothing if the transfer must be made now: the program waits for it, or it is too large, or is going to fail.
    pub fn of_transfer(pe: Inspector, transfer: &Transfer) -> Option<Self> {
        let &Transfer { action, remote, local, pattern, completion, signal, .. } = transfer;
        let is_awaited =
            completion == Completion::ByRequest || completion == Completion::OnReturn && action == Action::Get;
        let ((below, len), bytes) = (pattern.remote_extent(), pattern.bytes());
        let is_valid = !pattern.is_empty() && pe.is_symmetric(remote.saturating_sub(below), len);
        if is_awaited || !is_valid || bytes > MAX_BYTES || bytes / pattern.run() > MAX_RUNS {
            return None;
        }
        let signal = match signal {
            Some((word, op)) => Some(Operation::atomic(pe, op, word, size_of::<u64>(), None)?),
            None => None,
        };
        let mut runs = Vec::new();
        pattern.each_run(|there, here| {
            let run = Run {
                remote: remote.wrapping_add_signed(there),
                local: local.wrapping_add_signed(here),
                len: pattern.run(),
            };
            if action == Action::Put { runs.extend(run.torn()) } else { runs.push(run) }
        });
        let part = |runs: &[Run]| {
            let (mut runs, mut copy) = (runs.to_vec(), Vec::<u8>::new());
            if completion == Completion::OnReturn {
                // With all its room reserved, the copy stays where the runs point.
                copy.reserve_exact(runs.iter().map(|run| run.len).sum());
                for run in &mut runs {
                    let source = std::mem::replace(&mut run.local, copy.as_ptr_range().end.expose_provenance());
                    // SAFETY: the core vouches for the local side until the event returns.
                    copy.extend_from_slice(unsafe { slice::from_raw_parts(source as *const u8, run.len) });
                }
            }
            Operation(Kind::Transfer { action, runs, copy })
        };
        Some(Self { unordered: runs.chunks(runs.len().div_ceil(MAX_PARTS)).map(part).collect(), signal })
    }

    /// Nothing if the program waits for the result, or the atomic is going to fail.
    pub fn of_atomic(pe: Inspector, atomic: &AtomicAccess) -> Option<Self> {
        let &AtomicAccess { op, word, width, result, completion, .. } = atomic;
        let operation = Operation::atomic(pe, op, word, width, result).filter(|_| completion == Completion::ByQuiet)?;
        Some(Self { unordered: vec![operation], signal: None })
    }
}

impl Run {
    /// The bytes of one put are unordered too. Its last word goes apart, since programs are tempted to use it as a flag.
    fn torn(self) -> impl Iterator<Item = Self> {
        let Self { remote, local, len } = self;
        let head = ((remote + len - 1) / WORD * WORD).saturating_sub(remote);
        let tail = Self { remote: remote + head, local: local + head, len: len - head };
        [Self { len: head, ..self }, tail].into_iter().filter(|run| run.len > 0)
    }
}

impl Operation {
    fn atomic(pe: Inspector, op: Atomic<u64>, word: usize, width: usize, result: Option<usize>) -> Option<Self> {
        let is_valid = word.is_multiple_of(width) && pe.is_symmetric(word, width);
        is_valid.then_some(Self(Kind::Atomic { op, word, width, result }))
    }

    /// The memory that holding it takes, beyond its own.
    pub fn held_bytes(&self) -> usize {
        match &self.0 {
            Kind::Transfer { runs, copy, .. } => size_of_val(&runs[..]) + copy.len(),
            Kind::Atomic { .. } => 0,
        }
    }

    /// Starts it on the default context, which any thread may use.
    ///
    /// # Safety
    /// The program's quiet for it has not returned. Neither does that return, nor is this dropped, before a quiet of the
    /// default context.
    pub unsafe fn start(&self, routine: Routine, pe: usize) {
        let pe = pe as i32;
        // SAFETY: the local side is our copy, or else the program keeps it until its quiet.
        unsafe {
            match self.0 {
                Kind::Transfer { action, ref runs, .. } => {
                    for &Run { remote, local, len } in runs {
                        let (remote, local, pattern) = (remote as *mut u8, local as *mut u8, Pattern::contiguous(len));
                        Ctx::DEFAULT.transfer(
                            routine,
                            &array::Transfer { action, remote, local, pattern, pe },
                            array::Completion::ByQuiet,
                        );
                    }
                }
                Kind::Atomic { op, word, width: 4, result } => start_atomic::<u32>(routine, op, word, result, pe),
                Kind::Atomic { op, word, result, .. } => start_atomic::<u64>(routine, op, word, result, pe),
            }
        }
    }
}

/// # Safety
/// The result stays valid until the next quiet.
unsafe fn start_atomic<T: Word>(routine: Routine, op: Atomic<u64>, word: usize, result: Option<usize>, pe: i32) {
    let op = op.map(T::from_word);
    // SAFETY: the caller's promise.
    unsafe {
        match result {
            Some(result) => Ctx::DEFAULT.fetch_atomic_nbi(routine, op, result as *mut T, word as *mut T, pe),
            None => Ctx::DEFAULT.atomic(routine, op, word as *mut T, pe),
        }
    }
}
