//! The deprecated active sets, as teams. Threads may use one set at the same time with different `pSync` arrays, so a
//! team belongs to a set and an array. The array itself is never touched.
//!
//! A call with no team makes one. The members keep it for later calls if all have room in their caches, and otherwise
//! destroy it after the call. A team leaves the cache when its `pSync` is freed, which all PEs do together.

use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;
use std::ops::{Deref, Range};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

use super::draft::Draft;
use super::{Team, id};
use crate::event::{self, Event};
use crate::runtime::Runtime;
use crate::topology::members::Members;
use crate::{Routine, Signature, fail};

const SLOTS: usize = 1024;
/// A key lies in one of this many slots from its hash on.
const PROBES: usize = 8;
/// Beyond this many teams, only a key that is used a second time is kept, so that a program which takes a new `pSync`
/// for each call leaves room for others.
const KEPT_AT_ONCE: usize = 32;
/// How many keys are remembered to tell a second use.
const RECENT_KEYS: usize = 256;
const MAX_BOARD_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key {
    psync: usize,
    /// The start, the logarithm of the stride and the size.
    set: u64,
}

/// A reader needs no lock: a slot that holds its own `pSync` cannot change, as that array is not being freed. The store
/// of `psync` releases the other two, and its load acquires them.
#[derive(Default)]
struct Slot {
    psync: AtomicUsize,
    set: AtomicU64,
    team: AtomicPtr<Team>,
}

pub struct ActiveSets {
    table: [Slot; SLOTS],
    cache: Mutex<Cache>,
    /// How many kept teams have their `pSync` in the heap. Relaxed: the barrier of a free orders it.
    in_heap: AtomicUsize,
}

impl Default for ActiveSets {
    fn default() -> Self {
        Self { table: std::array::from_fn(|_| Slot::default()), cache: Mutex::default(), in_heap: 0.into() }
    }
}

#[derive(Default)]
struct Cache {
    /// The slot of each key, and the length of the board that this PE holds for it. A slot is taken during the vote.
    places: BTreeMap<Key, (usize, usize)>,
    board_bytes: usize,
    recent: VecDeque<Key>,
}

impl Key {
    /// Arguments that are out of range give a key that is never kept.
    #[inline(always)]
    fn new(start: i32, log_stride: i32, size: i32, psync: *const u8) -> Self {
        let field = |value: i32, bits: u32| u64::from(value as u32).min((1 << bits) - 1);
        Self { psync: psync.addr(), set: field(start, 28) << 36 | field(log_stride, 8) << 28 | field(size, 28) }
    }

    #[inline(always)]
    fn slots(self) -> impl Iterator<Item = usize> {
        let hash = FxBuildHasher.hash_one(self) as usize;
        (0..PROBES).map(move |probe| hash.wrapping_add(probe) % SLOTS)
    }
}

impl ActiveSets {
    /// # Safety
    /// The key's `pSync` is not freed, and the session stays open, for `'a`.
    #[inline(always)]
    unsafe fn find<'a>(&self, key: Key) -> Option<&'a Team> {
        let holds = |slot: &&Slot| slot.psync.load(Acquire) == key.psync && slot.set.load(Relaxed) == key.set;
        // SAFETY: the caller's promise, under which a kept team is not destroyed.
        unsafe { key.slots().map(|index| &self.table[index]).find(holds)?.team.load(Relaxed).as_ref() }
    }

    /// Takes a slot for the key, if it deserves one. Returns whether it has one.
    fn reserve(&self, key: Key, board_len: usize, max_board_bytes: usize) -> bool {
        let cache = &mut *self.cache.lock();
        self.release(cache, key);
        let is_wanted = cache.places.len() < KEPT_AT_ONCE || cache.recent.contains(&key);
        let is_free = |&index: &usize| self.table[index].set.load(Relaxed) == 0;
        let fits = is_wanted && cache.board_bytes + board_len <= max_board_bytes;
        let Some(index) = fits.then(|| key.slots().find(is_free)).flatten() else { return false };
        self.table[index].set.store(key.set, Relaxed);
        cache.places.insert(key, (index, board_len));
        cache.board_bytes += board_len;
        true
    }

    /// Empties the key's slot, and returns its team, or null.
    fn release(&self, cache: &mut Cache, key: Key) -> *const Team {
        let Some((index, board_len)) = cache.places.remove(&key) else { return null_mut() };
        cache.board_bytes -= board_len;
        self.table[index].psync.store(0, Relaxed);
        self.table[index].set.store(0, Relaxed);
        self.table[index].team.swap(null_mut(), Relaxed)
    }

    /// Destroys the teams whose `pSync` lay in these addresses of the heap, which all PEs are freeing.
    #[inline]
    pub fn forget(&self, routine: Routine, addresses: Range<usize>) {
        if self.in_heap.load(Relaxed) != 0 {
            self.forget_slowly(routine, addresses);
        }
    }

    #[cold]
    fn forget_slowly(&self, routine: Routine, addresses: Range<usize>) {
        let (cache, [first, end]) =
            (&mut *self.cache.lock(), [addresses.start, addresses.end].map(|psync| Key { psync, set: 0 }));
        while let Some((&key, _)) = cache.places.range(first..end).next() {
            self.in_heap.fetch_sub(1, Relaxed);
            Runtime::get(routine).teams.destroy(routine, self.release(cache, key));
        }
    }

    /// For the end of a session, which destroys the teams.
    pub(super) fn forget_all(&self) {
        let cache = &mut *self.cache.lock();
        while let Some((&key, _)) = cache.places.first_key_value() {
            self.release(cache, key);
        }
        cache.recent.clear();
        self.in_heap.store(0, Relaxed);
    }
}

/// The team of an active set, for the length of one call.
pub enum ActiveSet {
    Kept(&'static Team),
    /// With the routine that made it.
    Temporary(Arc<Team>, Routine),
}

impl Deref for ActiveSet {
    type Target = Team;

    #[inline(always)]
    fn deref(&self) -> &Team {
        match self {
            Self::Kept(team) => team,
            Self::Temporary(team, _) => team,
        }
    }
}

impl Drop for ActiveSet {
    #[inline(always)]
    fn drop(&mut self) {
        if let Self::Temporary(team, routine) = self {
            team.runtime.teams.destroy(*routine, Arc::as_ptr(team));
        }
    }
}

impl ActiveSet {
    /// Collective over the set.
    ///
    /// # Safety
    /// While the result lives, no other thread uses `psync`, it is not freed, and the session stays open.
    #[inline(always)]
    pub unsafe fn new(routine: Routine, start: i32, log_stride: i32, size: i32, psync: *const u8) -> Self {
        event::emit(routine, || Event::ActiveSet { psync: psync.addr() });
        // SAFETY: the caller's promise.
        match unsafe { Self::kept(routine, start, log_stride, size, psync) } {
            Some(team) => Self::Kept(team),
            None => create(routine, start, log_stride, size, psync),
        }
    }

    /// The team that is kept for an active set, if there is one. It involves no other PE.
    ///
    /// # Safety
    /// As for `new`.
    #[inline(always)]
    unsafe fn kept(
        routine: Routine,
        start: i32,
        log_stride: i32,
        size: i32,
        psync: *const u8,
    ) -> Option<&'static Team> {
        // SAFETY: the caller's promise.
        unsafe { Runtime::get(routine).teams.active_sets.find(Key::new(start, log_stride, size, psync)) }
    }
}

#[cold]
fn create(routine: Routine, start: i32, log_stride: i32, size: i32, psync: *const u8) -> ActiveSet {
    let (runtime, key) = (Runtime::get(routine), Key::new(start, log_stride, size, psync));
    let sets = &runtime.teams.active_sets;
    let mut draft = Draft::new(runtime, members(routine, runtime, start, log_stride, size));
    let offset = crate::rma::route::symmetric_offset(runtime, routine, key.psync, 1);
    let is_in_heap = runtime.space.heap_range().contains(&key.psync);
    // Different programs have their variables in different places.
    let tag = id::psync_tag(if is_in_heap || runtime.space.programs.is_one() { offset } else { 0 });
    let max_board_bytes = MAX_BOARD_BYTES.min(runtime.space.layout.scratch / 4);
    let keeps = |draft: &Draft| sets.reserve(key, draft.board_len(), max_board_bytes);
    let verdict = draft.agree(routine, Signature::active_set(0), tag, keeps);
    let verdict = verdict.unwrap_or_else(|error| fail(routine, error));
    let (team, cache) = (draft.register(routine, verdict.id), &mut *sets.cache.lock());
    if !verdict.is_unanimous {
        sets.release(cache, key);
        cache.recent.truncate(RECENT_KEYS - 1);
        cache.recent.push_front(key);
        return ActiveSet::Temporary(team, routine);
    }
    let slot = &sets.table[cache.places[&key].0];
    slot.team.store(Arc::as_ptr(&team).cast_mut(), Relaxed);
    slot.psync.store(key.psync, Release);
    sets.in_heap.fetch_add(is_in_heap.into(), Relaxed);
    // SAFETY: the registry keeps the team until `psync` is freed, which the caller of `ActiveSet::new` rules out.
    ActiveSet::Kept(unsafe { &*Arc::as_ptr(&team) })
}

fn members(routine: Routine, runtime: &Runtime, start: i32, log_stride: i32, size: i32) -> Members {
    let (pes, stride) = (runtime.placement.pes() as i64, 1i64 << log_stride.clamp(0, 31));
    let set = format_args!("the active set (start {start}, log stride {log_stride}, size {size})");
    if start < 0 || log_stride < 0 || size < 1 || i64::from(start) + i64::from(size - 1) * stride >= pes {
        fail(routine, format_args!("{set} is out of range: keep it within PEs 0 to {}", pes - 1));
    }
    let members = Members::new((0..i64::from(size)).map(|i| (i64::from(start) + i * stride) as u32).collect());
    if members.rank_of(runtime.placement.me).is_none() {
        fail(routine, format_args!("{set} does not hold this PE: call it on the members only"));
    }
    members
}
