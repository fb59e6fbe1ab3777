//! The deprecated active sets, as teams. Threads may use one set at the same time with different `pSync` arrays, so a
//! team belongs to a set and an array. The array itself is never touched.
//!
//! A call with no team makes one. The members keep it for later calls if all have room in their caches, and otherwise
//! destroy it after the call. A team leaves the cache when its `pSync` is freed, which all PEs do together.

use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;
use std::ops::{Deref, Range};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

use super::draft::Draft;
use super::{Members, Team, id};
use crate::runtime::Runtime;
use crate::{Operation, Routine, fail};

const SLOTS: usize = 1024;
/// A key lies in one of this many slots from its hash on.
const PROBES: usize = 8;
/// Beyond this many teams, only a key that is used a second time is kept, so that a program which takes a new `pSync`
/// for each call leaves room for others.
const KEPT_AT_ONCE: usize = 32;
/// How many keys are remembered to tell a second use.
const RECENT_KEYS: usize = 256;
const MOST_BOARD_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key {
    psync: usize,
    /// The start, the logarithm of the stride and the size.
    set: u64,
}

/// A reader needs no lock: a slot that holds its own `pSync` cannot change, as that array is not being freed. The store
/// of `psync` releases the other two, and its load acquires them.
struct Slot {
    psync: AtomicUsize,
    set: AtomicU64,
    team: AtomicPtr<Team>,
}

static TABLE: [Slot; SLOTS] =
    [const { Slot { psync: AtomicUsize::new(0), set: AtomicU64::new(0), team: AtomicPtr::new(null_mut()) } }; SLOTS];
static CACHE: Mutex<Cache> = Mutex::new(Cache { places: BTreeMap::new(), board_bytes: 0, recent: VecDeque::new() });
/// How many kept teams have their `pSync` in the heap. Relaxed: the barrier of a free orders it.
static IN_HEAP: AtomicUsize = AtomicUsize::new(0);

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

    #[inline(always)]
    fn find(self) -> Option<&'static Team> {
        let holds = |slot: &&Slot| slot.psync.load(Acquire) == self.psync && slot.set.load(Relaxed) == self.set;
        // SAFETY: a team lives until its `pSync` is freed or the session ends.
        self.slots().map(|index| &TABLE[index]).find(holds).and_then(|slot| unsafe { slot.team.load(Relaxed).as_ref() })
    }
}

impl Cache {
    /// Takes a slot for the key, if it deserves one. Returns whether it has one.
    fn reserve(&mut self, key: Key, board_len: usize, most_board_bytes: usize) -> bool {
        self.release(key);
        let is_wanted = self.places.len() < KEPT_AT_ONCE || self.recent.contains(&key);
        let is_free = |&index: &usize| TABLE[index].set.load(Relaxed) == 0;
        let fits = is_wanted && self.board_bytes + board_len <= most_board_bytes;
        let Some(index) = fits.then(|| key.slots().find(is_free)).flatten() else { return false };
        TABLE[index].set.store(key.set, Relaxed);
        self.places.insert(key, (index, board_len));
        self.board_bytes += board_len;
        true
    }

    /// Empties the key's slot, and returns its team.
    fn release(&mut self, key: Key) -> Option<NonNull<Team>> {
        let (index, board_len) = self.places.remove(&key)?;
        self.board_bytes -= board_len;
        TABLE[index].psync.store(0, Relaxed);
        TABLE[index].set.store(0, Relaxed);
        NonNull::new(TABLE[index].team.swap(null_mut(), Relaxed))
    }
}

/// The team of an active set, for the length of one call.
pub struct ActiveSet {
    team: &'static Team,
    /// The routine that made the team, if nobody keeps it.
    temporary: Option<Routine>,
}

impl Deref for ActiveSet {
    type Target = Team;

    #[inline(always)]
    fn deref(&self) -> &Team {
        self.team
    }
}

impl Drop for ActiveSet {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(routine) = self.temporary {
            // SAFETY: this is the team's only user.
            unsafe { Team::destroy(routine, self.team.into()) }
        }
    }
}

impl Team {
    /// Collective over the set.
    ///
    /// # Safety
    /// While the result lives, no other thread uses `psync`, and it is not freed.
    #[inline(always)]
    pub unsafe fn active_set(routine: Routine, start: i32, log_stride: i32, size: i32, psync: *const u8) -> ActiveSet {
        match Key::new(start, log_stride, size, psync).find() {
            Some(team) if Runtime::active().is_some() => ActiveSet { team, temporary: None },
            _ => create(routine, start, log_stride, size, psync),
        }
    }

    /// The team that is kept for an active set, if there is one. It involves no other PE.
    ///
    /// # Safety
    /// As for `active_set`.
    pub unsafe fn kept_for_active_set(
        start: i32,
        log_stride: i32,
        size: i32,
        psync: *const u8,
    ) -> Option<&'static Team> {
        Key::new(start, log_stride, size, psync).find()
    }
}

#[cold]
fn create(routine: Routine, start: i32, log_stride: i32, size: i32, psync: *const u8) -> ActiveSet {
    let (runtime, key) = (Runtime::get(routine), Key::new(start, log_stride, size, psync));
    let mut draft = Draft::new(runtime, members(routine, runtime, start, log_stride, size));
    let offset = crate::rma::route::symmetric_offset(runtime, routine, key.psync, 1);
    let is_in_heap = runtime.space.heap_range().contains(&key.psync);
    // Different programs have their variables in different places.
    let channel = id::psync_channel(if is_in_heap || runtime.space.programs.is_one() { offset } else { 0 });
    let most_board_bytes = MOST_BOARD_BYTES.min(runtime.space.layout.scratch / 4);
    let keeps = |draft: &Draft| CACHE.lock().reserve(key, draft.board_len(), most_board_bytes);
    let verdict = draft.agree(routine, Operation::active_set(0), channel, keeps);
    let verdict = verdict.unwrap_or_else(|error| fail(routine, error));
    let (team, mut cache) = (draft.finish(routine, verdict.id), CACHE.lock());
    if verdict.is_unanimous {
        let slot = &TABLE[cache.places[&key].0];
        slot.team.store(team.as_ptr(), Relaxed);
        slot.psync.store(key.psync, Release);
        IN_HEAP.fetch_add(is_in_heap.into(), Relaxed);
    } else {
        cache.release(key);
        cache.recent.truncate(RECENT_KEYS - 1);
        cache.recent.push_front(key);
    }
    // SAFETY: the team lives until the result is dropped, or if it is kept until `psync` is freed.
    ActiveSet { team: unsafe { team.as_ref() }, temporary: (!verdict.is_unanimous).then_some(routine) }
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

/// Destroys the teams whose `pSync` lay in these addresses of the heap.
///
/// # Safety
/// All PEs have finished with the addresses, and call this for them.
#[inline]
pub unsafe fn forget_active_sets(routine: Routine, addresses: Range<usize>) {
    #[cold]
    fn forget(routine: Routine, addresses: Range<usize>) {
        let mut cache = CACHE.lock();
        let [first, end] = [addresses.start, addresses.end].map(|psync| Key { psync, set: 0 });
        while let Some((&key, _)) = cache.places.range(first..end).next() {
            if let Some(team) = cache.release(key) {
                IN_HEAP.fetch_sub(1, Relaxed);
                // SAFETY: the promise of the outer function's caller.
                unsafe { Team::destroy(routine, team) };
            }
        }
    }
    if IN_HEAP.load(Relaxed) != 0 {
        forget(routine, addresses);
    }
}

/// For the end of a session, which destroys the teams.
pub fn forget_all() {
    let mut cache = CACHE.lock();
    while let Some((&key, _)) = cache.places.first_key_value() {
        cache.release(key);
    }
    cache.recent.clear();
    IN_HEAP.store(0, Relaxed);
}
