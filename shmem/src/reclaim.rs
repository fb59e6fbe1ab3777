//! Reclaims the arrays that every member has dropped.
//!
//! Dropping only notes an array here. Now and then an allocation starts with a *sweep*, in which the team's members
//! compare their notes and free what all have dropped. Whether one is due follows from the team's collective calls
//! alone, so the members agree on that without a message, and a program that frees its arrays seldom sweeps.
//!
//! A dropped team allocates no more. Its arrays, and then the team itself, go in a sweep of any team that has all of its
//! members.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard};

use bytemuck::{Pod, Zeroable};
use shmem_core::{Routine, Signature, heap, lock};

use crate::job::without_unwinding;
use crate::{Team, op};

/// Between two sweeps a team's arrays grow by this many bytes, and by this part of what the first one left.
const LEAST_GROWTH: usize = 1 << 20;
const GROWTH_SHARE: usize = 8;
/// What an array counts for beside its elements, so that many small ones lead to a sweep too.
const OVERHEAD: usize = 512;

/// The notes for each team, by the address of the core's team.
static NOTES: Mutex<BTreeMap<usize, Notes>> = Mutex::new(BTreeMap::new());

/// What the core allocated for an array.
#[derive(Clone, Copy)]
pub(crate) struct Allocation {
    /// This PE's block.
    pub block: *mut u8,
    /// The length of the longest member's block.
    pub room: usize,
    /// The address of the part of the team's first member.
    pub name: usize,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    World,
    Team,
    Uneven,
}

impl Allocation {
    /// Waits until every member is here with this array, and frees it.
    ///
    /// # Safety
    /// `team` allocated it, this thread alone runs the team's collectives, and the array's handle has gone.
    #[inline]
    pub unsafe fn free(self, routine: Routine, team: &shmem_core::Team) {
        // SAFETY: the caller's promise, which every member makes before it enters the barrier.
        unsafe {
            match self.kind {
                Kind::World => heap::free(team.guard(routine), self.block),
                Kind::Team => team.guard(routine).free(self.block),
                Kind::Uneven => team.guard(routine).labelled(&Signature::group_free(self.name)).free_group(self.block),
            }
        }
    }

    /// As `free`, for an array that may be of locks.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn free_with_locks(self, routine: Routine, team: &shmem_core::Team) {
        let (start, len) = (self.block.addr(), if self.kind == Kind::Uneven { 0 } else { self.room });
        // SAFETY: the caller's promise.
        lock::freeing(start..start + len, team, || unsafe { self.free(routine, team) });
    }
}

/// How much a team has allocated and not reclaimed. It is the same on all members.
pub(crate) struct Load {
    bytes: usize,
    sweep_at: usize,
}

impl Load {
    /// Also forgets the notes of an earlier run, whose end freed everything.
    pub fn of_world() -> Self {
        notes().clear();
        Self { bytes: 0, sweep_at: LEAST_GROWTH }
    }

    /// The first allocation sweeps, because a loop that makes teams may use none of them twice.
    pub fn of_new_team() -> Self {
        Self { bytes: 0, sweep_at: 0 }
    }

    #[inline]
    pub fn is_due_for_sweep(&self) -> bool {
        self.bytes >= self.sweep_at
    }
}

/// A team's dropped arrays.
struct Notes {
    team: NonNull<shmem_core::Team>,
    /// By their names, so that all members go through them in one order.
    arrays: BTreeMap<usize, Allocation>,
    /// Once the team's handle is dropped: how many dependents it had.
    dependents: Option<usize>,
}

// SAFETY: the core's team and the blocks belong to no thread.
unsafe impl Send for Notes {}

impl Notes {
    /// Whether this PE has dropped the team and everything that refers to it.
    fn is_orphaned(&self) -> bool {
        self.dependents == Some(self.arrays.len())
    }

    fn core(&self) -> &shmem_core::Team {
        // SAFETY: a team that has arrays is destroyed only by the sweep that has taken its notes.
        unsafe { self.team.as_ref() }
    }
}

fn notes() -> MutexGuard<'static, BTreeMap<usize, Notes>> {
    NOTES.lock().expect("nothing panics under the lock")
}

fn note(team: NonNull<shmem_core::Team>, change: impl FnOnce(&mut Notes)) {
    change(notes().entry(team.addr().get()).or_insert(Notes { team, arrays: BTreeMap::new(), dependents: None }));
}

/// # Safety
/// `team` allocated the array, whose only handle is being dropped.
pub(crate) unsafe fn note_array(team: &shmem_core::Team, array: Allocation) {
    note(team.into(), |notes| _ = notes.arrays.insert(array.name, array));
}

/// # Safety
/// The team is not the world, has `dependents`, and its only handle is being dropped.
pub(crate) unsafe fn note_team(team: NonNull<shmem_core::Team>, dependents: usize) {
    note(team, |notes| notes.dependents = Some(dependents));
}

/// Tells an array from all others of the job: the world number of its team's first member, and its name.
#[derive(Clone, Copy, Pod, Zeroable, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
struct Key([usize; 2]);

impl Key {
    fn new(team: &shmem_core::Team, name: usize) -> Self {
        Self([crate::team::world_pe(team, 0) as usize, name])
    }
}

/// A number of members. A type of its own keeps a sweep from pairing with a reduction of the program's.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SweepVotes(usize);

impl SweepVotes {
    fn sum(self, other: Self) -> Self {
        Self(op::sum(self.0, other.0))
    }
}

impl Team<'_> {
    #[inline]
    pub(crate) fn count_in(&mut self, array: Allocation) {
        self.dependents += 1;
        self.load.bytes += array.room + OVERHEAD;
    }

    #[inline]
    pub(crate) fn count_out(&mut self, array: Allocation) {
        self.dependents -= 1;
        self.load.bytes -= array.room + OVERHEAD;
    }

    /// Frees this team's arrays and the orphaned teams that all their members have dropped. Collective.
    #[cold]
    #[track_caller]
    pub(crate) fn sweep(&mut self) {
        let (routine, core) = (Routine(&"the reclaiming of dropped arrays"), self.core());
        // Taking the notes keeps them from a sweep on another thread.
        let is_wanted = |_: &usize, notes: &mut Notes| notes.is_orphaned() || std::ptr::eq(notes.core(), core);
        let taken = Vec::from_iter(notes().extract_if(.., is_wanted).map(|(_, notes)| notes));
        let (mut arrays, mut orphans) = (BTreeMap::new(), BTreeMap::new());
        for notes in taken {
            match notes.arrays.keys().next() {
                Some(&first) if notes.is_orphaned() => _ = orphans.insert(Key::new(notes.core(), first), notes),
                _ => arrays.extend(notes.arrays.into_iter().map(|(name, array)| (Key::new(core, name), array))),
            }
        }
        let sizes =
            arrays.keys().map(|&key| (key, core)).chain(orphans.iter().map(|(&key, notes)| (key, notes.core())));
        let sizes = sizes.map(|(key, team)| (key, team.n_pes() as usize)).collect();
        let unanimous = self.vote(&sizes);
        without_unwinding(routine, || {
            for key in unanimous {
                // SAFETY: every member of the array's team is here, and goes through the keys in this order. We have
                // this team's handle, and nobody has an orphan's.
                unsafe {
                    if let Some(array) = arrays.remove(&key) {
                        array.free_with_locks(routine, core);
                        self.count_out(array);
                    } else if let Some(orphan) = orphans.remove(&key) {
                        orphan.arrays.values().for_each(|array| array.free_with_locks(routine, orphan.core()));
                        shmem_core::Team::destroy(routine, orphan.team.as_ptr());
                    }
                }
            }
        });
        for array in arrays.into_values() {
            // SAFETY: it was noted for this team.
            unsafe { note_array(core, array) };
        }
        notes().extend(orphans.into_values().map(|orphan| (orphan.team.addr().get(), orphan)));
        self.load.sweep_at = self.load.bytes + self.load.bytes / GROWTH_SHARE + LEAST_GROWTH;
    }

    /// `dropped` has this PE's keys, each with the size of its team. Returns those of them that all of that team have.
    #[track_caller]
    fn vote(&mut self, dropped: &BTreeMap<Key, usize>) -> BTreeSet<Key> {
        // A key that all members have is in the hands of the first, so only that one proposes it.
        let me = self.world_pe(self.me());
        let mine = Vec::from_iter(dropped.keys().copied().filter(|&Key([first, _])| first == me));
        if self.reduce_value(SweepVotes(mine.len()), SweepVotes::sum).0 == 0 {
            return BTreeSet::new();
        }
        let proposed = self.concat(&mine);
        let mut votes = Vec::from_iter(proposed.iter().map(|key| SweepVotes(dropped.contains_key(key).into())));
        self.reduce_in_place(&mut votes, SweepVotes::sum);
        let is_unanimous = |(key, votes): &(Key, SweepVotes)| dropped.get(key) == Some(&votes.0);
        proposed.into_iter().zip(votes).filter(is_unanimous).map(|(key, _)| key).collect()
    }
}
