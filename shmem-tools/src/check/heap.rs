//! Keeps a record of each block of the heap, gaps around it, and a delay before its memory is used again.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::{RwLock, RwLockWriteGuard};
use shmem_core::event::{Attempt, Block, Family, Team};
use shmem_core::job::inspect::Inspector;
use shmem_core::{Routine, fail};

use super::poison::{self, Poison};
use crate::Site;
use crate::call::Frame;
use crate::sanitizers::memory::Sanitizer;

/// Unused bytes on each side of a block, so that an index just outside it is not in another. It keeps the alignment.
const RED_ZONE: usize = 64;
/// Freed blocks are kept from reuse up to these limits, so that a stale pointer does not point into a new block.
const MAX_FREED_BLOCKS: usize = 256;
const MAX_FREED_BYTES: usize = 32 << 20;
/// Nor do they take more than this part of a small heap. Only all PEs together can give symmetric blocks back, so a team
/// or a single PE that finds no room cannot have theirs.
const HEAP_FRACTION: usize = 16;
/// Not all of a large freed block is poisoned, as its pages may never have been used.
const MAX_POISONED: usize = 1 << 20;
/// Every PE has a record of a symmetric block, whose poison is only there for plain stores.
const MAX_POISONED_SYMMETRIC: usize = 64 << 10;
/// How many blocks have their gaps looked at in each collective.
const VERIFIED_AT_ONCE: usize = 16;

/// The PE whose memory a block is in. `None` for a block that all PEs have.
pub type Holder = Option<usize>;

#[derive(Clone)]
pub struct Record {
    pub bytes: Range<usize>,
    /// What the core has allocated, which includes the gaps.
    pub outer: Range<usize>,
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
    /// By the start of `Record::outer`.
    blocks: BTreeMap<(Holder, usize), Record>,
    /// Of symmetric blocks, which all PEs give back at the same time, and of this PE's others.
    quarantines: [Quarantine; 2],
}

pub struct Heap {
    pe: Inspector,
    records: RwLock<Records>,
    /// Counts the changes. Relaxed: a program orders its frees and its transfers itself.
    version: AtomicU64,
    /// Where `verify_some` goes on. Relaxed: any value will do.
    next_to_verify: AtomicUsize,
}

/// The words of the other members, each with its number in the world.
fn exchange<const N: usize>(team: &dyn Team, me: usize, mine: [usize; N]) -> Vec<(usize, [usize; N])> {
    let bytes = team.gather(bytemuck::cast_slice(&mine));
    let words: Vec<usize> = bytes.chunks(size_of::<usize>()).map(bytemuck::pod_read_unaligned).collect();
    team.pes().into_iter().zip(words.as_chunks().0.iter().copied()).filter(|&(pe, _)| pe != me).collect()
}

impl Heap {
    pub fn new(pe: Inspector) -> Self {
        Self { pe, records: RwLock::default(), version: AtomicU64::new(0), next_to_verify: AtomicUsize::new(0) }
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

    /// The block that holds `address`, or one of whose gaps does.
    pub fn around(&self, holder: Holder, address: usize) -> Option<Record> {
        let records = self.records.read();
        let (_, before) = records.blocks.range((holder, 0)..=(holder, address)).next_back()?;
        before.outer.contains(&address).then(|| before.clone())
    }

    /// As `around`, among all the blocks in this PE's memory.
    pub fn own_around(&self, address: usize) -> Option<Record> {
        self.around(None, address).or_else(|| self.around(Some(self.pe.me()), address))
    }

    /// Allocates or resizes with gaps. If memory is short, it empties the quarantines and does without new gaps. A
    /// collective `attempt` fails on all members or on none, so all take the same steps.
    pub fn allocate(
        &self,
        call: &Frame,
        routine: Routine,
        block: &Block,
        size: usize,
        attempt: Attempt,
    ) -> Option<(usize, usize)> {
        let (&Block { family, team, align, .. }, me) = (block, self.pe.me());
        let (holder, old) = (self.holder(family), self.live(routine, block));
        if let Some(old) = &old {
            self.change().blocks.remove(&(holder, old.outer.start));
            old.verify(routine);
            old.unguard();
        }
        let old_margin = old.as_ref().map(|old| old.bytes.start - old.outer.start);
        let mut attempt = |margin: usize, gap| {
            let len = if size == 0 { 0 } else { size.saturating_add(margin).saturating_add(gap) };
            attempt(len).map(|outer| [outer, outer + margin, outer + margin + size, outer + len])
        };
        let edges = attempt(old_margin.unwrap_or(align.max(RED_ZONE)), RED_ZONE).or_else(|| {
            self.give_back(routine, holder, 0);
            self.give_back(routine, Some(me), 0);
            attempt(old_margin.unwrap_or(0), 0)
        });
        let Some(edges @ [outer, start, ..]) = edges else {
            old.into_iter().for_each(|old| self.insert(holder, old));
            return None;
        };
        if holder.is_some() && outer != 0 {
            self.pe.note_block(outer);
        }
        let others = team.map_or(Vec::new(), |team| call.as_tool(|| exchange(team, me, edges)));
        let all = others.into_iter().map(|(pe, edges)| (Some(pe), edges)).chain([(holder, edges)]);
        for (holder, [outer, start, end, limit]) in all.filter(|(_, [outer, ..])| *outer != 0) {
            let (outer, bytes) = (outer..limit, start..end);
            self.insert(holder, Record { outer, bytes, family, allocated_at: call.site(), freed_at: None });
        }
        // Another thread may have used these bytes last.
        crate::sanitizers::threads::acquire();
        Some((outer, start - outer))
    }

    fn is_own(&self, holder: Holder) -> bool {
        holder.is_none_or(|pe| pe == self.pe.me())
    }

    fn insert(&self, holder: Holder, record: Record) {
        if self.is_own(holder) {
            record.guard();
        }
        self.change().blocks.insert((holder, record.outer.start), record);
    }

    /// Puts the block in quarantine, and returns true. If it is no block of its family, the core is left to say so.
    pub fn free(&self, routine: Routine, site: Site, block: &Block) -> bool {
        let live = self.live(routine, block);
        let outer = live.as_ref().map_or(0, |record| record.outer.start);
        // Whatever this member frees, it takes part in the others' exchange.
        for (pe, [outer]) in block.team.map_or(Vec::new(), |team| exchange(team, self.pe.me(), [outer])) {
            self.change().blocks.remove(&(Some(pe), outer));
        }
        let (holder, mut records) = (self.holder(block.family), self.change());
        let Some(record) = records.blocks.get_mut(&(holder, outer)) else { return false };
        record.verify(routine);
        record.freed_at = Some(site);
        record.guard_freed();
        let len = record.outer.len();
        let quarantine = &mut records.quarantines[usize::from(holder.is_some())];
        quarantine.bytes += len;
        quarantine.addresses.push_back(outer);
        drop(records);
        self.give_back(routine, holder, MAX_FREED_BLOCKS);
        true
    }

    /// The block's record, if it is known and of its family. Ends the job if it was freed.
    fn live(&self, routine: Routine, block: &Block) -> Option<Record> {
        let record =
            self.around(self.holder(block.family), block.address).filter(|r| r.bytes.start == block.address)?;
        if let Some(site) = record.freed_at {
            fail(routine, format_args!("address {:#x} was freed already, at {site}", block.address));
        }
        (record.family == block.family).then_some(record)
    }

    /// Really frees the oldest freed blocks, until at most `keep` are left and their bytes are within the limit.
    fn give_back(&self, routine: Routine, holder: Holder, keep: usize) {
        let max_bytes = MAX_FREED_BYTES.min(self.pe.heap().len() / HEAP_FRACTION);
        let mut records = self.change();
        let Records { blocks, quarantines } = &mut *records;
        let quarantine = &mut quarantines[usize::from(holder.is_some())];
        while (quarantine.addresses.len() > keep || quarantine.bytes > max_bytes)
            && let Some(address) = quarantine.addresses.pop_front()
        {
            let record = blocks.remove(&(holder, address)).expect("a block in quarantine has a record");
            quarantine.bytes -= record.outer.len();
            record.verify(routine);
            record.unguard();
            // SAFETY: the program has freed the block. All PEs free symmetric ones in the same order, so theirs leave
            // the quarantine at the same call.
            unsafe { self.pe.release(address) };
        }
    }

    /// Looks at the gaps of the next few symmetric blocks. A program that has overrun one may never get to free it.
    pub fn verify_some(&self, routine: Routine) {
        let records = self.records.read();
        let next = records.blocks.range((None, self.next_to_verify.swap(0, Relaxed))..(Some(0), 0));
        for (count, (&(_, outer), record)) in next.enumerate() {
            if count == VERIFIED_AT_ONCE {
                return self.next_to_verify.store(outer, Relaxed);
            }
            record.verify_gaps(routine);
        }
    }

    pub fn verify_all(&self, routine: Routine) {
        let records = self.records.read();
        let own = records.blocks.iter().filter(|((holder, _), _)| self.is_own(*holder));
        own.for_each(|(_, record)| record.verify(routine));
    }

    /// For the end of a session, which frees every block.
    pub fn clear(&self) {
        for ((holder, _), record) in std::mem::take(&mut *self.change()).blocks {
            if self.is_own(holder) {
                record.unguard();
            }
        }
    }
}

/// These are for the blocks in this PE's memory. A sanitizer guards them if there is one, and else poison does.
impl Record {
    /// Only the end of a long margin, which is there for alignment, is poisoned.
    fn gaps(&self) -> [Range<usize>; 2] {
        [self.outer.start.max(self.bytes.start - RED_ZONE)..self.bytes.start, self.bytes.end..self.outer.end]
    }

    fn poisoned_when_freed(&self) -> Range<usize> {
        let most = if self.family == Family::Symmetric { MAX_POISONED_SYMMETRIC } else { MAX_POISONED };
        self.bytes.start..self.bytes.start + self.bytes.len().min(most)
    }

    fn guard(&self) {
        match Sanitizer::get() {
            Some(sanitizer) => sanitizer.allocated(&self.outer, &self.bytes),
            // SAFETY: the gaps are part of what the core has allocated, and the program gets none of them.
            None => self.gaps().into_iter().for_each(|gap| unsafe { poison::fill(gap, Some(Poison::PastTheEnd)) }),
        }
    }

    fn guard_freed(&self) {
        match Sanitizer::get() {
            Some(sanitizer) => sanitizer.freed(&self.outer, &self.bytes),
            // SAFETY: the program has finished with the block, and the core does not get it back yet.
            None => unsafe { poison::fill(self.poisoned_when_freed(), Some(Poison::Freed)) },
        }
    }

    /// Poison would otherwise show in the next block there.
    fn unguard(&self) {
        if let Some(sanitizer) = Sanitizer::get() {
            return sanitizer.released(&self.outer, self.freed_at.is_none().then_some(&self.bytes));
        }
        for bytes in self.gaps().into_iter().chain(self.freed_at.map(|_| self.poisoned_when_freed())) {
            // SAFETY: these bytes hold our poison, and are still allocated.
            unsafe { poison::fill(bytes, None) };
        }
    }

    /// Ends the job if a store has changed any of the block's poison.
    fn verify(&self, routine: Routine) {
        self.verify_gaps(routine);
        if self.freed_at.is_some() {
            self.verify_poison(routine, self.poisoned_when_freed(), Poison::Freed);
        }
    }

    fn verify_gaps(&self, routine: Routine) {
        self.gaps().into_iter().for_each(|gap| self.verify_poison(routine, gap, Poison::PastTheEnd));
    }

    fn verify_poison(&self, routine: Routine, bytes: Range<usize>, poison: Poison) {
        if Sanitizer::get().is_some() {
            return;
        }
        // SAFETY: the bytes are still allocated.
        if let Some(address) = unsafe { poison::first_change(bytes, poison) } {
            let cure = "compile with -fsanitize=address to get its line";
            fail(routine, format_args!("an earlier store went to {}: {cure}", self.locate(address)));
        }
    }

    /// Says where an address lies in or near the block.
    pub fn locate(&self, address: usize) -> String {
        let (offset, size) = (address.wrapping_sub(self.bytes.start) as isize, self.bytes.len());
        let side = match offset {
            ..0 => ", before the start",
            _ if address >= self.bytes.end => ", past the end",
            _ => "",
        };
        let freed = self.freed_at.map_or(String::new(), |site| format!(" and was freed at {site}"));
        format!("offset {offset}{side} of the block allocated at {}, which has {size} bytes{freed}", self.allocated_at)
    }
}
