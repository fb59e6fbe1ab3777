//! The deprecated active sets, as teams that are created on first use. There is one for each set and `pSync`, because
//! threads may use one set at the same time with different arrays. The array itself is never touched.

use std::hash::BuildHasher;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Members, Team, id};
use crate::runtime::Runtime;
use crate::{Routine, fail};

/// The start, the logarithm of the stride, the size and the address of `pSync`.
type Key = (i32, i32, i32, usize);
struct Entry(Key, &'static Team);

static ALL: Mutex<FxHashMap<Key, Box<Entry>>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
/// Entries of `ALL`, by hash, to be found with no lock. Stores release and loads acquire.
static RECENT: [AtomicPtr<Entry>; 256] = [const { AtomicPtr::new(null_mut()) }; 256];

impl Team {
    /// Valid until the last finalize.
    ///
    /// # Safety
    /// Members first name their sets in the same order, as two sets are told apart only by a hash.
    #[inline]
    pub unsafe fn active_set(
        routine: Routine,
        start: i32,
        log_stride: i32,
        size: i32,
        psync: *const u8,
    ) -> &'static Team {
        let runtime = Runtime::get(routine);
        let key = (start, log_stride, size, psync.addr());
        let recent = &RECENT[FxBuildHasher.hash_one(key) as usize % RECENT.len()];
        // SAFETY: entries live until `forget_all` has cleared the table.
        match unsafe { recent.load(Ordering::Acquire).as_ref() } {
            Some(entry) if entry.0 == key => entry.1,
            _ => find_or_create(routine, runtime, key, recent),
        }
    }
}

#[cold]
fn find_or_create(routine: Routine, runtime: &'static Runtime, key: Key, recent: &AtomicPtr<Entry>) -> &'static Team {
    let known = ALL.lock().get(&key).map(|entry| entry.1);
    let team = known.unwrap_or_else(|| create(routine, runtime, key));
    let mut all = ALL.lock();
    let entry = all.entry(key).or_insert_with(|| Box::new(Entry(key, team)));
    recent.store((&raw const **entry).cast_mut(), Ordering::Release);
    team
}

fn create(routine: Routine, runtime: &'static Runtime, (start, log_stride, size, psync): Key) -> &'static Team {
    let (pes, stride) = (runtime.placement.pes() as i64, 1i64 << log_stride.clamp(0, 31));
    let set = format_args!("the active set (start {start}, log stride {log_stride}, size {size})");
    if start < 0 || log_stride < 0 || size < 1 || i64::from(start) + i64::from(size - 1) * stride >= pes {
        fail(routine, format_args!("{set} is out of range: keep it within PEs 0 to {}", pes - 1));
    }
    let members = Members::new((0..i64::from(size)).map(|i| (i64::from(start) + i * stride) as u32).collect());
    if members.rank_of(runtime.placement.me).is_none() {
        fail(routine, format_args!("{set} does not hold this PE: call it on the members only"));
    }
    let origin = (runtime.session.load(Ordering::Relaxed), log_stride, runtime.symmetric_offset(routine, psync, 1));
    let id = id::hashed(&members, origin);
    // SAFETY: the registry keeps the team until the last finalize.
    unsafe { Team::create(routine, runtime, members, id).as_ref() }
}

pub fn forget_all() {
    RECENT.iter().for_each(|recent| recent.store(null_mut(), Ordering::Release));
    ALL.lock().clear();
}
