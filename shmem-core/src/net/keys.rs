//! The keys to the peers' memory. That of a large block comes with its allocation. That of a chunk is asked for when it
//! is first missed, and nobody waits for the answer.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use shmem_ofi::{RmaAddress, tracing};

use super::regions::Chunks;
use super::{ActiveMessage, Net, Outgoing, Receipt};

/// Offsets of a peer's segment that one key opens.
#[derive(Clone)]
pub struct Window {
    pub offsets: Range<usize>,
    /// Where RMA reaches the first of them.
    pub start: RmaAddress,
}

impl Default for Window {
    fn default() -> Self {
        Self { offsets: 0..0, start: RmaAddress { address: 0, key: 0 } }
    }
}

impl Window {
    #[inline]
    pub fn address(&self, offset: usize) -> RmaAddress {
        RmaAddress { address: self.start.address + (offset - self.offsets.start) as u64, ..self.start }
    }
}

/// A question for a chunk's key, and in time its answer.
struct Question {
    receipt: Receipt,
    /// A `KeyReply`. Relaxed: the receipt orders it.
    reply: Arc<[AtomicU64; 3]>,
}

impl Question {
    /// `None` until the answer has come, and `Some(None)` if the peer could not register the chunk.
    fn answer(&self) -> Option<Option<RmaAddress>> {
        let reply = || self.reply.each_ref().map(|word| word.load(Relaxed));
        self.receipt
            .is_settled()
            .then(reply)
            .map(|[exists, address, key]| (exists != 0).then_some(RmaAddress { address, key }))
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        if !self.receipt.is_settled() {
            // The answer is still to be stored there.
            std::mem::forget(self.reply.clone());
        }
    }
}

#[derive(Default)]
struct Tables {
    /// By the PE and the block's first offset. These are for the first rail alone.
    blocks: BTreeMap<(usize, usize), Window>,
    /// By the PE, the rail and the chunk's first offset.
    chunks: FxHashMap<(usize, usize, usize), Question>,
}

pub struct Keys {
    chunks: Chunks,
    tables: RwLock<Tables>,
    /// How often keys have been forgotten. Relaxed: the barrier of the next allocation orders it.
    revocations: AtomicU64,
}

impl Keys {
    pub fn new(chunks: Chunks) -> Self {
        Self { chunks, tables: RwLock::default(), revocations: 0.into() }
    }

    #[inline]
    pub fn revocations(&self) -> u64 {
        self.revocations.load(Relaxed)
    }

    #[inline(never)]
    pub fn known(&self, pe: usize, rail: usize, offset: usize) -> Option<Window> {
        let tables = self.tables.read();
        if rail == 0
            && let Some((_, block)) = tables.blocks.range((pe, 0)..=(pe, offset)).next_back()
            && block.offsets.contains(&offset)
        {
            return Some(block.clone());
        }
        let offsets = self.chunks.around(offset)?;
        Some(Window { start: tables.chunks.get(&(pe, rail, offsets.start))?.answer()??, offsets })
    }

    /// Whether the PE has answered that it cannot register the chunk around `offset`.
    pub fn is_refused(&self, pe: usize, offset: usize) -> bool {
        let Some(chunk) = self.chunks.around(offset) else { return true };
        matches!(self.tables.read().chunks.get(&(pe, 0, chunk.start)).and_then(Question::answer), Some(None))
    }

    pub fn learn_blocks(&self, blocks: impl Iterator<Item = (usize, Window)>) {
        self.tables.write().blocks.extend(blocks.map(|(pe, window)| ((pe, window.offsets.start), window)));
    }

    /// Forgets the keys of blocks, each given by its PE and its first offset.
    pub fn forget_blocks(&self, blocks: impl Iterator<Item = (usize, usize)>) {
        self.forget(|tables| blocks.for_each(|block| _ = tables.blocks.remove(&block)));
    }

    pub fn forget_all_blocks(&self) {
        self.forget(|tables| tables.blocks.clear());
    }

    /// Forgets every PE's keys of the chunks that lie within these offsets.
    pub fn forget_chunks(&self, offsets: &Range<usize>) {
        self.forget(|tables| tables.chunks.retain(|&(_, _, start), _| !self.chunks.is_within(start, offsets)));
    }

    fn forget(&self, remove: impl FnOnce(&mut Tables)) {
        remove(&mut self.tables.write());
        self.revocations.fetch_add(1, Relaxed);
    }
}

impl Net {
    /// Returns whether all keys for these offsets are known, and asks for those that have not been asked for. A question
    /// that finds the peer's window full is left to the next call.
    #[inline(never)]
    pub fn seek_keys(&self, pe: usize, rail: usize, offsets: Range<usize>) -> bool {
        let (mut offset, mut has_all) = (offsets.start, true);
        while offset < offsets.end {
            if let Some(window) = self.keys.known(pe, rail, offset) {
                offset = window.offsets.end;
                continue;
            }
            let chunk = self.keys.chunks.around(offset).expect("the offset is in the segment");
            if !self.ask_for_key(pe, rail, chunk.start) {
                return false;
            }
            (offset, has_all) = (chunk.end, false);
        }
        has_all
    }

    /// Returns whether the question has been sent, now or before.
    #[expect(unsafe_code)]
    fn ask_for_key(&self, pe: usize, rail: usize, offset: usize) -> bool {
        let mut tables = self.keys.tables.write();
        if tables.chunks.contains_key(&(pe, rail, offset)) {
            return true;
        }
        let reply = Arc::<[AtomicU64; 3]>::default();
        let message = ActiveMessage::Key { offset, rail: rail as u8, into: Arc::as_ptr(&reply).cast_mut().cast() };
        // SAFETY: a question keeps its reply's memory until the receipt is settled, and reads it only then.
        let Some(receipt) = self.try_send(pe, &unsafe { Outgoing::new(message) }) else { return false };
        tracing::debug!(pe, rail, offset, "asks for a key");
        tables.chunks.insert((pe, rail, offset), Question { receipt, reply });
        true
    }
}
