//! Reads, writes and atomics that the provider carries out.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use shmem_ofi::{Access, Address, AtomicOp, Delivery, Endpoint, Local, OpContext, Region, Remote};

use super::buffers::Buffer;
use super::engine::{Engine, Work};
use crate::data::atomic::{self, Atomic};
use crate::data::copy;

const MOST_TRANSFERS: usize = 256;
/// On a slow link, a longer operation could take so long that its peer seemed dead.
pub const LONGEST_PIECE: usize = 4 << 20;
/// Where the provider leaves an atomic's result, after its two operands.
const RESULT: usize = 16;

/// A tally's count is the low half of its word. The high half counts up when a drain begins and when it ends, so this
/// bit is set during one.
const DRAINING: u64 = 1 << 32;

/// Counts operations, so that somebody can wait for them. The second count is that of a tally that this is part of.
#[derive(Clone, Default)]
pub struct Counter(Arc<AtomicU64>, Option<Arc<AtomicU64>>);

impl Counter {
    /// A new tally, whose operations count in this one too.
    pub fn part(&self) -> Self {
        Self(Arc::default(), Some(self.0.clone()))
    }

    fn counts(&self) -> impl Iterator<Item = &AtomicU64> {
        std::iter::once(&*self.0).chain(self.1.as_deref())
    }

    /// Acquire pairs with `count_down`, after which a read's data is in place.
    #[inline]
    pub fn is_zero(&self) -> bool {
        self.0.load(Ordering::Acquire) as u32 == 0
    }

    /// Returns a test of whether the operations counted so far are complete. New ones are held back until then, or
    /// another thread could keep the count above zero for ever. Acquire is as in `is_zero`.
    pub fn drain(&self) -> impl Fn() -> bool {
        let begin = |word: u64| (word as u32 != 0).then_some(word | DRAINING);
        let begun = self.0.fetch_update(Ordering::Acquire, Ordering::Acquire, begin).ok();
        move || begun.is_none_or(|word| (word | DRAINING) >> 32 != self.0.load(Ordering::Acquire) >> 32)
    }

    /// Relaxed: an operation that slips in only makes the drain longer.
    fn is_draining(&self) -> bool {
        self.counts().any(|word| word.load(Ordering::Relaxed) & DRAINING != 0)
    }

    /// Counts one operation out. The last ends a drain. Release pairs with `is_zero` and `drain`.
    fn count_down(&self) {
        let lower = |word: u64| Some((word - 1).wrapping_add(if word as u32 == 1 { word & DRAINING } else { 0 }));
        self.counts().for_each(|word| _ = word.fetch_update(Ordering::Release, Ordering::Relaxed, lower));
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Read,
    /// Completes as the provider's `Delivery` says.
    Write,
    /// For `Delivery::Ordered`: completes when the source is free. A message must follow at once, because a provider
    /// may replace a broken connection unasked, and then only the gap in the messages' numbers shows the loss.
    WriteAhead,
    /// As `Write`, from a copy, so the source is free at once. It must fit in a batch.
    WriteCopy,
    /// The local buffer takes the result, unless it is null.
    Atomic(Atomic<u64>),
}

impl Direction {
    /// The quickest write for data that a message then announces.
    pub fn announced(delivery: Delivery) -> Self {
        if delivery == Delivery::Ordered { Self::WriteAhead } else { Self::Write }
    }
}

/// One operation, within one chunk and the provider's limit. The local buffer is in use until `tally` is zero.
pub struct Piece<'a> {
    pub pe: usize,
    pub direction: Direction,
    pub local: *mut u8,
    pub len: usize,
    pub remote: Remote,
    pub tally: &'a Counter,
}

pub struct Transfer {
    direction: Direction,
    /// What the provider uses: the caller's buffer, or the bounce buffer.
    local: Local,
    bounce: Option<Buffer>,
    callers: (*mut u8, usize),
    remote: Remote,
    tally: Counter,
    /// A registration made for this operation alone.
    _region: Option<Region>,
}

impl Transfer {
    /// # Safety
    /// The transfer and its context stay in place until its completion.
    pub unsafe fn post(
        &self,
        endpoint: &mut Endpoint,
        to: Address,
        context: *mut OpContext,
    ) -> Result<bool, shmem_ofi::Error> {
        let Self { local, remote, .. } = *self;

        // SAFETY: `start` registered the buffer, and the caller vouches for the rest.
        unsafe {
            match self.direction {
                Direction::Read => endpoint.read(to, local, remote, context),
                Direction::Write | Direction::WriteCopy => endpoint.write(to, local, remote, true, context),
                Direction::WriteAhead => endpoint.write(to, local, remote, false, context),
                Direction::Atomic(op) => endpoint.atomic(to, provider_op(op), self.callers.1, local, remote, context),
            }
        }
    }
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

impl Engine {
    /// # Safety
    /// As for `Net::try_start`.
    pub unsafe fn start(&mut self, piece: &Piece) -> Option<bool> {
        if self.transfers >= MOST_TRANSFERS || piece.tally.is_draining() {
            return None;
        }
        let &Piece { pe, direction, local: ptr, len, remote, tally } = piece;
        let (mut local, mut bounce, mut region) = (Local { ptr, len, descriptor: std::ptr::null_mut() }, None, None);
        // SAFETY: the bounce buffer has room for what is copied, and the caller vouches for its own.
        unsafe {
            if let Direction::Atomic(op) = direction {
                local = bounce.insert(self.buffer(RESULT + 8)).local(RESULT + 8);
                for (i, operand) in op.operands().into_iter().enumerate() {
                    atomic::deliver(local.ptr.add(8 * i), len, operand);
                }
            } else if direction == Direction::WriteCopy
                || self.limits.local_regions && len <= self.pool.large_len.min(8 << 10)
            {
                local = bounce.insert(self.buffer(len)).local(len);
                if direction != Direction::Read {
                    copy::bytes(local.ptr, ptr, len);
                }
            } else if self.limits.local_regions {
                let Some(descriptor) = self.describe(local, direction, &mut region) else { return Some(false) };
                local.descriptor = descriptor;
            }
        }
        // Relaxed: the starter reads its own count.
        tally.counts().for_each(|count| _ = count.fetch_add(1, Ordering::Relaxed));
        self.transfers += 1;
        self.link(pe).transfers += 1;
        let transfer =
            Transfer { direction, local, bounce, callers: (ptr, len), remote, tally: tally.clone(), _region: region };
        self.submit(pe, Work::Transfer(transfer));
        if direction != Direction::Read {
            self.show_life(pe, len);
        }
        Some(true)
    }

    /// The target of RMA sees nothing of it, while the answers that it awaits queue behind the data. So now and then
    /// it gets a message: between writes as they are queued, and between reads as they complete.
    fn show_life(&mut self, pe: usize, len: usize) {
        let link = self.link(pe);
        link.unseen += len;
        if link.unseen >= LONGEST_PIECE {
            link.unseen = 0;
            self.probe(pe);
        }
    }

    /// The descriptor of a buffer: its chunk's if it lies in one, else that of a new registration in `own`.
    unsafe fn describe(
        &mut self,
        local: Local,
        direction: Direction,
        own: &mut Option<Region>,
    ) -> Option<*mut std::ffi::c_void> {
        let offset = self.config.target.space.offset(local.ptr.addr(), local.len);
        let (endpoint, _, regions) = self.parts();
        if let Some(offset) = offset {
            let chunk = regions.chunk_around(offset)?;
            if offset + local.len <= chunk.end {
                return regions.region(endpoint, chunk).map(Region::descriptor);
            }
        }
        let access = if direction == Direction::Read { Access::Local } else { Access::Source };
        // SAFETY: the buffer outlives the transfer, which owns the region.
        Some(own.insert(unsafe { endpoint.register(local.ptr, local.len, access) }.ok()?).descriptor())
    }

    pub fn finish_transfer(&mut self, pe: usize, transfer: Transfer) {
        let Transfer { direction, bounce, callers: (ptr, len), tally, _region: region, .. } = transfer;
        drop(region);
        if let Some(bounce) = bounce {
            let result = match direction {
                Direction::Read => Some(bounce.ptr),
                Direction::Atomic(_) if !ptr.is_null() => Some(bounce.ptr.wrapping_add(RESULT)),
                _ => None,
            };
            // SAFETY: the caller's buffer is valid until the tally falls.
            result.inspect(|&result| unsafe { copy::bytes(ptr, result, len) });
            self.pool.give_back(bounce);
        }
        self.transfers -= 1;
        let link = self.link(pe);
        (link.transfers, link.silence) = (link.transfers - 1, Duration::ZERO);
        if direction == Direction::Read {
            self.show_life(pe, len);
        }
        tally.count_down();
    }
}
