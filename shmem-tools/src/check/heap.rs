//! Keeps a record of each block of the heap, a gap after it, and a delay before its memory is used again.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::{RwLock, RwLockWriteGuard};
use shmem_core::event::{Attempt, Block, Family, Team};
use shmem_core::job::inspect::Inspector;
use shmem_core::{Routine, fail};

use super::poison::{self, Poison};
use crate::Site;
use crate::call::Frame;

/// Unused bytes after each block, so that an index just past its end is not in the next one.
const RED_ZONE: usize = 64;
/// Freed blocks are kept from reuse up to these limits, so that a stale pointer does not point into a new block.
const MAX_FREED_BLOCKS: usize = 256;
const MAX_FREED_BYTES: usize = 32 << 20;
/// Nor do they take more than this part of a small heap. Only all PEs together can give symmetric blocks back, so a team
/// or a single PE that finds no room cannot have theirs.
const HEAP_FRACTION: usize = 16;
/// Not all of a large freed block is poisoned, as its pages may never have been used.
const MAX_POISONED: usize = 1 << 20;

/// The PE whose memory a block is in. `None` for a block that all PEs have.
pub type Holder = Option<usize>;

#[derive(Clone)]
pub struct Record {
    pub bytes: Range<usize>,
    /// The end of the gap after the block.
    limit: usize,
    family: Family,
    pub allocated_at: Site,
    pub freed_at: Option<Site>,
}

#[derive(Default)]
struct Quarantine {
    /// Oldest first.
    addresses: VecDeque<usize>,
    bytes: usize,
}

#[derive(Default)]
struct Records {
    blocks: BTreeMap<(Holder, usize), Record>,
    /// Of symmetric blocks, which all PEs give back at the same time, and of this PE's others.
    quarantines: [Quarantine; 2],
}

pub struct Heap {
    pe: Inspector,
    records: RwLock<Records>,
    /// Counts the changes. Relaxed: a program orders its frees and its transfers itself.
    version: AtomicU64,
}

/// The words of the other members, each with its number in the world.
fn exchange<const N: usize>(team: &dyn Team, me: usize, mine: [usize; N]) -> Vec<(usize, [usize; N])> {
    let bytes = team.gather(bytemuck::cast_slice(&mine));
    let words: Vec<usize> = bytes.chunks(size_of::<usize>()).map(bytemuck::pod_read_unaligned).collect();
    team.pes().into_iter().zip(words.as_chunks().0.iter().copied()).filter(|&(pe, _)| pe != me).collect()
}

impl Heap {
    pub fn new(pe: Inspector) -> Self {
        Self { pe, records: RwLock::default(), version: AtomicU64::new(0) }
    }

    #[inline]
    pub fn version(&self) -> u64 {
        self.version.load(Relaxed)
    }

    fn change(&self) -> RwLockWriteGuard<'_, Records> {
        let records = self.records.write();
        self.version.fetch_add(1, Relaxed);
        records
    }

    fn holder(&self, family: Family) -> Holder {
        (family != Family::Symmetric).then(|| self.pe.me())
    }

    /// The block that holds `address`, or whose gap does.
    pub fn around(&self, holder: Holder, address: usize) -> Option<Record> {
        let records = self.records.read();
        let (_, before) = records.blocks.range((holder, 0)..=(holder, address)).next_back()?;
        (address < before.limit).then(|| before.clone())
    }

    /// Allocates or resizes with a gap. If memory is short, it empties the quarantines and does without the gap. A
    /// collective `attempt` fails on all members or on none, so all take the same steps.
    pub fn allocate(
        &self,
        call: &Frame,
        routine: Routine,
        block: &Block,
        size: usize,
        attempt: Attempt,
    ) -> Option<usize> {
        let (&Block { family, team, address: old, .. }, me) = (block, self.pe.me());
        let holder = self.holder(family);
        self.is_live(routine, block);
        let mut attempt = |len| attempt(len).map(|start| [start, start + size, start + len]);
        let padded = if size == 0 { 0 } else { size.saturating_add(RED_ZONE) };
        let edges @ [start, end, limit] = attempt(padded).or_else(|| {
            self.give_back(holder, 0);
            self.give_back(Some(me), 0);
            attempt(size)
        })?;
        if holder.is_some() && start != 0 {
            self.pe.note_block(start);
            // SAFETY: the gap is part of what the core has just allocated, and the program gets none of it.
            unsafe { poison::fill(end..limit, Some(Poison::PastTheEnd)) };
        }
        let others = team.map_or(Vec::new(), |team| call.as_tool(|| exchange(team, me, edges)));
        let mut records = self.change();
        records.blocks.remove(&(holder, old));
        for (holder, [start, end, limit]) in
            others.into_iter().map(|(pe, edges)| (Some(pe), edges)).chain([(holder, edges)])
        {
            if start != 0 {
                let record = Record { bytes: start..end, limit, family, allocated_at: call.site(), freed_at: None };
                records.blocks.insert((holder, start), record);
            }
        }
        Some(start)
    }

    /// Puts the block in quarantine, and returns true. If it is no block of its family, the core is left to say so.
    pub fn free(&self, routine: Routine, site: Site, block: &Block) -> bool {
        let is_live = self.is_live(routine, block);
        // Whatever this member frees, it takes part in the others' exchange.
        for (pe, [address]) in block.team.map_or(Vec::new(), |team| exchange(team, self.pe.me(), [block.address])) {
            self.change().blocks.remove(&(Some(pe), address));
        }
        let (holder, mut records) = (self.holder(block.family), self.change());
        let Some(record) = records.blocks.get_mut(&(holder, block.address)).filter(|_| is_live) else { return false };
        record.freed_at = Some(site);
        // SAFETY: the program has finished with the block, and the core does not get it back yet.
        unsafe { poison::fill(record.poisoned_when_freed(), Some(Poison::Freed)) };
        let len = record.bytes.len();
        let quarantine = &mut records.quarantines[usize::from(holder.is_some())];
        quarantine.bytes += len;
        quarantine.addresses.push_back(block.address);
        drop(records);
        self.give_back(holder, MAX_FREED_BLOCKS);
        true
    }

    /// Whether the block is known, and of its family. Ends the job if it was freed.
    fn is_live(&self, routine: Routine, block: &Block) -> bool {
        let record = self.records.read().blocks.get(&(self.holder(block.family), block.address)).cloned();
        if let Some(Record { freed_at: Some(site), .. }) = record {
            fail(routine, format_args!("address {:#x} was freed already, at {site}", block.address));
        }
        record.is_some_and(|record| record.family == block.family)
    }

    /// Really frees the oldest freed blocks, until at most `keep` are left and their bytes are within the limit.
    fn give_back(&self, holder: Holder, keep: usize) {
        let max_bytes = MAX_FREED_BYTES.min(self.pe.heap().len() / HEAP_FRACTION);
        let mut records = self.change();
        let Records { blocks, quarantines } = &mut *records;
        let quarantine = &mut quarantines[usize::from(holder.is_some())];
        while (quarantine.addresses.len() > keep || quarantine.bytes > max_bytes)
            && let Some(address) = quarantine.addresses.pop_front()
        {
            let record = blocks.remove(&(holder, address)).expect("a block in quarantine has a record");
            quarantine.bytes -= record.bytes.len();
            record.wipe();
            // SAFETY: the program has freed the block. All PEs free symmetric ones in the same order, so theirs leave
            // the quarantine at the same call.
            unsafe { self.pe.release(address) };
        }
    }

    /// For the end of a session, which frees every block.
    pub fn clear(&self) {
        for ((holder, _), record) in std::mem::take(&mut *self.change()).blocks {
            if holder == Some(self.pe.me()) {
                record.wipe();
            }
        }
    }
}

impl Record {
    /// Every PE has a record of a symmetric block, which so needs no poison.
    fn poisoned_when_freed(&self) -> Range<usize> {
        let len = if self.family == Family::Symmetric { 0 } else { self.bytes.len().min(MAX_POISONED) };
        self.bytes.start..self.bytes.start + len
    }

    /// Removes the poison of one of this PE's blocks, which would otherwise show in the next block there.
    fn wipe(&self) {
        let gap = (self.family != Family::Symmetric).then_some(self.bytes.end..self.limit);
        for bytes in gap.into_iter().chain(self.freed_at.map(|_| self.poisoned_when_freed())) {
            // SAFETY: these bytes hold our poison, and are still allocated.
            unsafe { poison::fill(bytes, None) };
        }
    }
}
