//! Operations that can be held back, and carried out later.

use std::ffi::c_int;
use std::slice;

use shmem_core::atomic::{Atomic, Word};
use shmem_core::{Ctx, Routine, diagnostics};

use crate::constants::{SHMEM_SIGNAL_ADD, SHMEM_SIGNAL_SET};
use crate::tools::meaning::{Function as F, Kind, Parameter as P};
use crate::tools::view::View;

/// Calls with more bytes or blocks than these are not held back.
const MOST_BYTES: usize = 4 << 20;
const MOST_BLOCKS: usize = 256;
/// An aligned word arrives whole, as programs that poll with plain loads expect.
const WORD: usize = 8;

pub enum Operation {
    /// A blocking put, with a copy of its source.
    Write {
        dest: usize,
        bytes: Vec<u8>,
    },
    Put {
        dest: usize,
        source: usize,
        len: usize,
    },
    Get {
        dest: usize,
        source: usize,
        len: usize,
    },
    Atomic {
        op: Atomic<u64>,
        word: usize,
        width: usize,
        result: Option<usize>,
    },
}

/// What a call consists of: parts that may arrive in any order, and a signal that follows them.
pub struct Parts {
    pub unordered: Vec<Operation>,
    pub signal: Option<Operation>,
}

impl Parts {
    /// Nothing if the call must be made now: it returns a value, is too large, or is going to fail.
    pub unsafe fn of(call: View) -> Option<Parts> {
        let (plan, [dest, source]) = (call.plan, call.sides());
        let remote = if plan.kind == Kind::Get { source } else { dest.or(source) }?;
        let extent = remote.extent();
        let is_valid = !extent.is_empty() && diagnostics::is_symmetric(call.routine(), extent.start, extent.len());
        if !is_valid || call.bytes() > MOST_BYTES || remote.blocks.count > MOST_BLOCKS {
            return None;
        }
        let unordered = match (plan.kind, source) {
            (Kind::Get, _) if plan.is_nbi => {
                vec![Operation::Get { dest: dest?.first, source: remote.first, len: remote.blocks.len }]
            }
            (Kind::Put, Some(source)) => {
                let pieces = remote
                    .starts()
                    .zip(source.starts())
                    .flat_map(|(dest, source)| torn(dest, source, remote.blocks.len));
                let put = |(dest, source, len)| match plan.is_nbi {
                    true => Operation::Put { dest, source, len },
                    false => Operation::Write { dest, bytes: slice::from_raw_parts(source as *const u8, len).into() },
                };
                pieces.map(put).collect()
            }
            (Kind::Put, None) => {
                let bytes = call.named(P::Value)?.to_le_bytes().get(..plan.element)?.into();
                vec![Operation::Write { dest: remote.first, bytes }]
            }
            (Kind::Atomic, _) => vec![atomic(call, operator(call)?, remote.first, plan.element)?],
            _ => return None,
        };
        let signal = match call.named(P::SigOp).map(|op| op as c_int) {
            None => None,
            Some(SHMEM_SIGNAL_SET) => {
                Some(atomic(call, Atomic::Swap(call.named(P::Signal)? as u64), call.named(P::SigAddr)?, 8)?)
            }
            Some(SHMEM_SIGNAL_ADD) => {
                Some(atomic(call, Atomic::Add(call.named(P::Signal)? as u64), call.named(P::SigAddr)?, 8)?)
            }
            Some(_) => return None,
        };
        Some(Parts { unordered, signal })
    }
}

/// The bytes of one put are unordered too. Its last word goes apart, since programs are tempted to use it as a flag.
fn torn(dest: usize, source: usize, len: usize) -> impl Iterator<Item = (usize, usize, usize)> {
    let head = ((dest + len - 1) / WORD * WORD).saturating_sub(dest);
    [(dest, source, head), (dest + head, source + head, len - head)].into_iter().filter(|piece| piece.2 > 0)
}

/// The operation of an atomic that does not return a value.
fn operator(call: View) -> Option<Atomic<u64>> {
    let value = call.named(P::Value).or(call.named(P::Signal)).unwrap_or_default() as u64;
    Some(match call.plan.function {
        F::AtomicAdd | F::AtomicOldAdd | F::AtomicFetchAddNbi | F::SignalAdd => Atomic::Add(value),
        F::AtomicInc | F::AtomicOldInc | F::AtomicFetchIncNbi => Atomic::Add(1),
        F::AtomicAnd | F::AtomicFetchAndNbi => Atomic::And(value),
        F::AtomicOr | F::AtomicFetchOrNbi => Atomic::Or(value),
        F::AtomicXor | F::AtomicFetchXorNbi => Atomic::Xor(value),
        F::AtomicSet | F::AtomicOldSet | F::AtomicSwapNbi | F::SignalSet => Atomic::Swap(value),
        F::AtomicFetchNbi => Atomic::Fetch,
        F::AtomicCompareSwapNbi => Atomic::CompareSwap { expected: call.named(P::Cond)? as u64, new: value },
        _ => return None,
    })
}

fn atomic(call: View, op: Atomic<u64>, word: usize, width: usize) -> Option<Operation> {
    let is_valid = word.is_multiple_of(width) && diagnostics::is_symmetric(call.routine(), word, width);
    is_valid.then(|| Operation::Atomic { op, word, width, result: call.named(P::Fetch) })
}

impl Operation {
    /// The memory that holding it takes, beyond its own.
    pub fn copied_bytes(&self) -> usize {
        if let Operation::Write { bytes, .. } = self { bytes.len() } else { 0 }
    }

    /// Starts it on the default context, which any thread may use. `pe` is a number in the world.
    pub unsafe fn start(self, r: Routine, pe: c_int) {
        let ctx = Ctx::DEFAULT;
        match self {
            Operation::Write { dest, bytes } => ctx.put(r, dest as *mut u8, bytes.as_ptr(), bytes.len(), pe),
            Operation::Put { dest, source, len } => ctx.put(r, dest as *mut u8, source as *const u8, len, pe),
            Operation::Get { dest, source, len } => ctx.get(r, dest as *mut u8, source as *const u8, len, pe),
            Operation::Atomic { op, word, width: 4, result } => start_atomic::<u32>(r, op, word, result, pe),
            Operation::Atomic { op, word, result, .. } => start_atomic::<u64>(r, op, word, result, pe),
        }
    }
}

unsafe fn start_atomic<T: Word>(r: Routine, op: Atomic<u64>, word: usize, result: Option<usize>, pe: c_int) {
    let op = op.map(T::from_word);
    match result {
        Some(result) => Ctx::DEFAULT.fetch_atomic_nbi(r, op, result as *mut T, word as *mut T, pe),
        None => Ctx::DEFAULT.atomic(r, op, word as *mut T, pe),
    }
}
