//! Allocates and frees in the routines' place, to keep a record of each block, a gap after it, and a delay before reuse.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::{RwLock, RwLockWriteGuard};
use shmem_core::{Routine, Team, blocks, diagnostics, fail, heap, job};

use super::poison::{self, Poison};
use crate::arguments::array_mut;
use crate::memory::ALIGNMENT;
use crate::tools::meaning::{Function as F, Parameter as P};
use crate::tools::view::{View, site_name};

/// Unused bytes after each block, so that an index just past its end is not in the next one.
const RED_ZONE: usize = 64;
/// Freed blocks are kept from reuse up to these limits, so that a stale pointer does not point into a new block.
const MOST_FREED_BLOCKS: usize = 256;
const MOST_FREED_BYTES: usize = 32 << 20;

/// The PE whose memory a block is in. `None` for a block that all PEs have.
pub type Holder = Option<usize>;

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Symmetric,
    Team,
    Group,
    Local,
}

#[derive(Clone)]
pub struct Block {
    pub bytes: Range<usize>,
    /// The end of the gap after it.
    limit: usize,
    family: Family,
    pub allocated_at: usize,
    pub freed_at: Option<usize>,
}

#[derive(Default)]
struct Quarantine {
    /// Oldest first.
    addresses: VecDeque<usize>,
    bytes: usize,
}

#[derive(Default)]
struct Records {
    blocks: BTreeMap<(Holder, usize), Block>,
    /// Of symmetric blocks, which all PEs give back at the same time, and of this PE's others.
    quarantines: [Quarantine; 2],
}

#[derive(Default)]
pub struct Heap {
    records: RwLock<Records>,
    /// Counts the changes. Relaxed: a program orders its frees and its transfers itself.
    version: AtomicU64,
}

fn own(r: Routine) -> Holder {
    Some(job::my_pe(r) as usize)
}

/// Every member's words, with its number in the world.
unsafe fn exchange<const N: usize>(r: Routine, team: &Team, mine: [usize; N]) -> Vec<(Holder, [usize; N])> {
    (0..).map(|rank| team.world_pe(rank).map(|pe| pe as usize)).zip(team.guard(r).gather(mine)).collect()
}

impl Heap {
    #[inline]
    pub fn version(&self) -> u64 {
        self.version.load(Relaxed)
    }

    fn change(&self) -> RwLockWriteGuard<'_, Records> {
        let records = self.records.write();
        self.version.fetch_add(1, Relaxed);
        records
    }

    /// The block that holds `address`, or whose gap does.
    pub fn around(&self, holder: Holder, address: usize) -> Option<Block> {
        let records = self.records.read();
        let (_, before) = records.blocks.range((holder, 0)..=(holder, address)).next_back()?;
        (address < before.limit).then(|| before.clone())
    }

    /// Carries out an allocation or a free, and returns the routine's result. Nothing if the routine should, because it
    /// has nothing to do or will fail.
    pub unsafe fn manage(&self, call: View) -> Option<usize> {
        match call.plan.function {
            F::GroupLocalMalloc => self.allocate_unevenly(call, Family::Local, None),
            F::GroupGroupMalloc => self.allocate_unevenly(call, Family::Group, Some(call.team()?)),
            F::GroupTeamMalloc => self.allocate_unevenly(call, Family::Team, Some(call.team()?)),
            F::GroupLocalFree => self.free_unevenly(call, Family::Local, None),
            F::GroupGroupFree => self.free_unevenly(call, Family::Group, Some(call.team()?)),
            F::GroupTeamFree => self.free_unevenly(call, Family::Team, Some(call.team()?)),
            _ => self.manage_symmetric(call, call.team()?),
        }
    }

    unsafe fn manage_symmetric(&self, call: View, world: &Team) -> Option<usize> {
        let (r, old, size) = (call.routine(), call.named(P::Ptr).unwrap_or(0), call.new_size());
        let align = call.named(P::Alignment).map_or(Some(0), |align| align.is_power_of_two().then_some(align))?;
        self.require_live(r, (None, old), Family::Symmetric)?;
        if size == 0 {
            world.guard(r).barrier();
            self.quarantine(r, (None, old), call.site);
            return Some(0);
        }
        let attempt = |len| match old {
            0 => heap::allocate(
                Team::world(r).guard(r),
                len,
                align.max(ALIGNMENT),
                call.plan.function == F::MemoryCalloc,
            ),
            _ => heap::reallocate(Team::world(r).guard(r), old as *mut u8, len),
        };
        let new = self.padded(r, size, &[None, own(r)], |len| Some(attempt(len).addr()).filter(|&start| start != 0));
        let Some([start, limit]) = new else { return Some(0) };
        self.change().blocks.remove(&(None, old));
        self.record(call, None, Family::Symmetric, [start, start + size, limit]);
        Some(start)
    }

    unsafe fn allocate_unevenly(&self, call: View, family: Family, team: Option<&Team>) -> Option<usize> {
        let (r, size) = (call.routine(), call.named(P::Bytes)?);
        let attempt = |len| match team {
            Some(team) if family == Family::Group => {
                let all = array_mut(r, "ptrs", call.named(P::Ptrs)? as *mut *mut u8, team.n_pes() as usize);
                team.guard(r).allocate_group(len, all).ok().map(|()| all[team.my_pe() as usize].addr())
            }
            Some(team) => Some(team.guard(r).allocate(len).addr()).filter(|&start| start != 0),
            None => Some(blocks::allocate_local(r, len).addr()).filter(|&start| start != 0),
        };
        let new = self.padded(r, size, &[own(r)], attempt);
        if let Some([start, limit]) = new {
            let mine = [start, start + size, limit];
            if start != 0 {
                diagnostics::note_block(r, start);
            }
            poison::fill(start + size..limit, Some(Poison::PastTheEnd));
            let all = team.map_or_else(|| vec![(own(r), mine)], |team| exchange(r, team, mine));
            all.into_iter().for_each(|(holder, edges)| self.record(call, holder, family, edges));
        }
        Some(if family == Family::Group { new.is_none().into() } else { new.map_or(0, |[start, _]| start) })
    }

    unsafe fn free_unevenly(&self, call: View, family: Family, team: Option<&Team>) -> Option<usize> {
        let (r, address) = (call.routine(), call.named(P::Ptr).or(call.named(P::Mine))?);
        let is_known = self.require_live(r, (own(r), address), family).is_some();
        // Whatever this member frees, it takes part in the others' exchange.
        if let Some(team) = team {
            team.guard(r).barrier();
            for (holder, [address]) in exchange(r, team, [address]).into_iter().filter(|&(holder, _)| holder != own(r))
            {
                self.change().blocks.remove(&(holder, address));
            }
        }
        let unknown = if is_known { 0 } else { address } as *mut u8;
        match team {
            Some(team) if family == Family::Group => team.guard(r).free_group(unknown),
            Some(team) => team.guard(r).free(unknown),
            None => blocks::free_local(r, unknown),
        }
        if is_known {
            self.quarantine(r, (own(r), address), call.site);
        }
        Some(0)
    }

    /// The start of a new block and the end of its gap. If memory is short, it empties the quarantines of `holders`, and
    /// does without the gap. A collective `attempt` fails on all members or on none.
    unsafe fn padded(
        &self,
        r: Routine,
        size: usize,
        holders: &[Holder],
        mut attempt: impl FnMut(usize) -> Option<usize>,
    ) -> Option<[usize; 2]> {
        let mut attempt = |len| attempt(len).map(|start| [start, start + len]);
        blocks::tentatively(|| attempt(if size == 0 { 0 } else { size.saturating_add(RED_ZONE) })).or_else(|| {
            holders.iter().for_each(|&holder| self.give_back(r, holder, 0));
            attempt(size)
        })
    }

    fn record(&self, call: View, holder: Holder, family: Family, [start, end, limit]: [usize; 3]) {
        if start != 0 {
            let block = Block { bytes: start..end, limit, family, allocated_at: call.site, freed_at: None };
            self.change().blocks.insert((holder, start), block);
        }
    }

    /// Ends the job if the block was freed. Nothing unless it is null, or known and of this family.
    fn require_live(&self, r: Routine, key: (Holder, usize), family: Family) -> Option<()> {
        if key.1 == 0 {
            return Some(());
        }
        let block = self.records.read().blocks.get(&key)?.clone();
        if let Some(site) = block.freed_at {
            fail(r, format_args!("address {:#x} was freed already, at {}", key.1, site_name(site)));
        }
        (block.family == family).then_some(())
    }

    unsafe fn quarantine(&self, r: Routine, (holder, address): (Holder, usize), site: usize) {
        let mut records = self.change();
        let Some(block) = records.blocks.get_mut(&(holder, address)) else { return };
        block.freed_at = Some(site);
        let bytes = block.bytes.clone();
        poison::fill(block.poisoned_when_freed(), Some(Poison::Freed));
        let quarantine = &mut records.quarantines[usize::from(holder.is_some())];
        quarantine.bytes += bytes.len();
        quarantine.addresses.push_back(address);
        drop(records);
        self.give_back(r, holder, MOST_FREED_BLOCKS);
    }

    /// Really frees the oldest freed blocks, until at most `keep` are left and their bytes are within the limit.
    unsafe fn give_back(&self, r: Routine, holder: Holder, keep: usize) {
        loop {
            let mut records = self.change();
            let Records { blocks, quarantines } = &mut *records;
            let quarantine = &mut quarantines[usize::from(holder.is_some())];
            let is_over = quarantine.addresses.len() > keep || quarantine.bytes > MOST_FREED_BYTES;
            let Some(address) = quarantine.addresses.pop_front_if(|_| is_over) else { return };
            let block = blocks.remove(&(holder, address)).expect("the block is known");
            quarantine.bytes -= block.bytes.len();
            drop(records);
            block.wipe();
            if holder.is_some() {
                diagnostics::free_quietly(r, address)
            } else {
                heap::free(Team::world(r).guard(r), address as *mut u8)
            }
        }
    }

    /// For the end of a session, which frees every block.
    pub unsafe fn clear(&self, r: Routine) {
        let blocks = std::mem::take(&mut *self.change()).blocks;
        blocks.iter().filter(|((holder, _), _)| *holder == own(r)).for_each(|(_, block)| block.wipe());
    }
}

impl Block {
    /// Not all of a large block, whose pages may never have been used.
    fn poisoned_when_freed(&self) -> Range<usize> {
        const MOST: usize = 1 << 20;
        let len = if self.family == Family::Symmetric { 0 } else { self.bytes.len().min(MOST) };
        self.bytes.start..self.bytes.start + len
    }

    /// Removes its poison, which would otherwise show in the next block there.
    unsafe fn wipe(&self) {
        if self.family != Family::Symmetric {
            poison::fill(self.bytes.end..self.limit, None);
            self.freed_at.inspect(|_| poison::fill(self.poisoned_when_freed(), None));
        }
    }
}
