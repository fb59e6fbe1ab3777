//! Reads, writes and atomics that the provider carries out.

use std::ffi::c_void;
use std::ops::Range;

use shmem_ofi::{Access, AtomicOp, Buffer, Local, Port, Region, Rma, RmaAddress};

use super::engine::Engine;
use super::{Counter, Net};
use crate::data::atomic::{self, Atomic};
use crate::data::copy;
use crate::memory::space::Space;
use crate::tuning::{MAX_BOUNCED_LEN, MAX_TRANSFERS};

/// Where the provider leaves an atomic's result, after its two operands.
const RESULT: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Read,
    /// It completes when the provider says that the data is delivered.
    Write,
    /// It completes when the source is free.
    WriteAhead,
    /// As `Write`, from a copy, so the source is free at once. It must fit in a batch.
    WriteCopy,
    /// The local buffer takes the result, unless it is null.
    Atomic(Atomic<u64>),
}

/// One operation, within one chunk and the provider's limit.
pub struct Piece<'a> {
    pub pe: usize,
    pub direction: Direction,
    pub local: *mut u8,
    pub len: usize,
    pub remote: RmaAddress,
    pub counter: &'a Counter,
}

/// The provider cannot use a piece's local buffer.
pub struct CannotRegister;

/// What is left to do when an operation completes.
pub struct Transfer {
    direction: Direction,
    /// The caller's buffer.
    ptr: *mut u8,
    len: usize,
    /// What the provider uses in place of that.
    bounce: Option<Buffer>,
    /// A registration made for this operation alone.
    region: Option<Region>,
    counter: Counter,
}

// SAFETY: the caller of `try_start` keeps its buffer valid for whichever thread sees the completion.
unsafe impl Send for Transfer {}

impl Net {
    /// Starts an RMA operation. `None` means that too many are under way.
    ///
    /// # Safety
    /// The piece's local buffer stays valid until its counter is zero.
    pub unsafe fn try_start(&self, piece: &Piece) -> Option<Result<(), CannotRegister>> {
        self.with_engine(|engine| {
            let has_room = engine.transfers() < MAX_TRANSFERS && !piece.counter.is_draining();
            // SAFETY: the caller's promise.
            has_room.then(|| unsafe { self.start(engine, piece) })
        })
    }

    unsafe fn start(&self, engine: &mut Engine, piece: &Piece) -> Result<(), CannotRegister> {
        let &Piece { pe, direction, local: ptr, len, remote, counter } = piece;
        let (mut local, mut bounce, mut region) = (Local { ptr, len, descriptor: std::ptr::null_mut() }, None, None);
        let needs_region = self.limits.local_regions;
        // SAFETY: the bounce buffer has room for what is copied, and the caller vouches for its own.
        unsafe {
            if let Direction::Atomic(op) = direction {
                local = bounce.insert(engine.buffer(RESULT + 8)).local(RESULT + 8);
                for (i, operand) in op.operands().into_iter().enumerate() {
                    atomic::deliver(local.ptr.add(8 * i), len, operand);
                }
            } else if direction == Direction::WriteCopy
                || needs_region && len <= MAX_BOUNCED_LEN.min(self.message_len())
            {
                local = bounce.insert(engine.buffer(len)).local(len);
                if direction != Direction::Read {
                    copy::bytes(local.ptr, ptr, len);
                }
            } else if engine.port_and_regions().1.is_off_limits(ptr.addr()) {
                return Err(CannotRegister);
            } else if self.limits.takes_descriptors {
                let own = needs_region.then_some(&mut region);
                local.descriptor = descriptor(engine, local, direction, own).ok_or(CannotRegister)?;
            }
        }
        counter.count_up();
        let (rma, written) = match direction {
            Direction::Read => (Rma::Read, 0),
            Direction::Write | Direction::WriteCopy => (Rma::Write { delivered: true }, len),
            Direction::WriteAhead => (Rma::Write { delivered: false }, len),
            Direction::Atomic(op) => (Rma::Atomic { op: provider_op(op), width: len }, len),
        };
        let transfer = Transfer { direction, ptr, len, bounce, region, counter: counter.clone() };
        // SAFETY: the transfer owns the bounce buffer, and the caller's stays valid until `finish` counts down.
        engine.start_transfer(pe, written, |port, peer| unsafe { port.start(peer, rma, local, remote, transfer) });
        Ok(())
    }
}

/// The descriptor of a buffer: its chunk's if it lies in one, else that of a new registration in `own`, or null.
///
/// # Safety
/// The buffer stays valid while `own` is registered.
unsafe fn descriptor(
    engine: &mut Engine,
    Local { ptr, len, .. }: Local,
    direction: Direction,
    own: Option<&mut Option<Region>>,
) -> Option<*mut c_void> {
    let (port, regions) = engine.port_and_regions();
    if let Some(offset) = regions.space.offset(ptr.addr(), len) {
        let chunk = regions.chunk_around(offset)?;
        if offset + len <= chunk.end {
            return regions.region(port, chunk).map(Region::descriptor);
        }
    }
    let Some(own) = own else { return Some(std::ptr::null_mut()) };
    let access = if direction == Direction::Read { Access::Local } else { Access::Source };
    // SAFETY: the caller's promise.
    Some(own.insert(unsafe { port.register(ptr, len, access) }.ok()?).descriptor())
}

/// Opens a chunk of our segment to RMA. `None` means that the segment has no such offsets.
pub fn register_chunk<T>(
    port: &mut Port<T>,
    space: &'static Space,
    chunk: Range<usize>,
    pins: bool,
) -> Option<Result<Region, shmem_ofi::Error>> {
    let start = space.checked(chunk.start, chunk.len())?;
    let set_pinned = |is_pinned| {
        if pins {
            space.set_pinned(start.addr()..start.addr() + chunk.len(), is_pinned);
        }
    };
    // Pages must not be given back while the provider pins them, so the promise comes first.
    set_pinned(true);
    // SAFETY: the segment stays mapped, and pinned pages stay in place.
    let region = unsafe { port.register(start, chunk.len(), Access::Remote) };
    if region.is_err() {
        set_pinned(false);
    }
    Some(region)
}

fn provider_op(op: Atomic<u64>) -> AtomicOp {
    match op {
        Atomic::Fetch => AtomicOp::Read,
        Atomic::Swap(_) => AtomicOp::Swap,
        Atomic::Add(_) => AtomicOp::Add,
        Atomic::And(_) => AtomicOp::And,
        Atomic::Or(_) => AtomicOp::Or,
        Atomic::Xor(_) => AtomicOp::Xor,
        Atomic::CompareSwap { .. } => AtomicOp::CompareSwap,
    }
}

impl Transfer {
    /// Stores the result, and returns how many bytes were read. The port gives a transfer back only once it is complete.
    pub(super) fn finish(self, port: &mut Port<Self>) -> usize {
        let Self { direction, ptr, len, bounce, region, counter } = self;
        if let Some(region) = region {
            // SAFETY: the only operation that used it is complete.
            unsafe { port.deregister(region) };
        }
        if let Some(bounce) = bounce {
            let result = bounce.as_ptr().cast::<u8>();
            // SAFETY: the caller's buffer is valid until the counter falls, and the result is as long.
            unsafe {
                match direction {
                    Direction::Read => copy::bytes(ptr, result, len),
                    Direction::Atomic(_) if !ptr.is_null() => copy::bytes(ptr, result.add(RESULT), len),
                    _ => {}
                }
            }
            port.give_back(bounce);
        }
        counter.count_down();
        if direction == Direction::Read { len } else { 0 }
    }
}
