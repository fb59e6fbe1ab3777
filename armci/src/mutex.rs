//! Sets of mutexes, of which each member of a group holds its own number.

use std::ffi::c_int;
use std::sync::Arc;

use shmem_core::lock::{Error, PlacedLock};
use shmem_core::{Routine, Team, fail};

use crate::arguments::{length, require};
use crate::group::{self, Group, WORLD};
use crate::session::Session;

pub struct Mutexes {
    /// A copy of the group's, which the program may free first.
    team: Arc<Team>,
    /// The address and the number of each member's words.
    words: Vec<[usize; 2]>,
}

impl Mutexes {
    pub unsafe fn create(r: Routine, count: c_int, group: Group) -> Self {
        let count = length(r, "count", count);
        group::together(r, group, |group| {
            let team = group.split_color(Some(0), 0).unwrap_or_else(|cause| fail(r, cause)).expect("all have a colour");
            let mut blocks = vec![std::ptr::null_mut(); team.n_pes() as usize];
            team.guard(r).allocate_group(count * size_of::<u64>(), &mut blocks).unwrap_or_else(|cause| fail(r, cause));
            let own = blocks[team.my_pe() as usize].cast::<u64>();
            own.write_bytes(0, count);
            // No member leaves this before all have cleared their words.
            let words = team.guard(r).gather([own.expose_provenance(), count]);
            Self { team, words }
        })
    }

    pub unsafe fn destroy(&self, r: Routine) {
        let own = std::ptr::with_exposed_provenance_mut(self.words[self.team.my_pe() as usize][0]);
        Session::get(r).together(r, &self.team, |team| team.free_group(own));
        Team::destroy(r, Arc::as_ptr(&self.team));
    }

    /// Runs `work` on a mutex of the world's rank `proc`.
    unsafe fn with<R>(&self, r: Routine, mutex: c_int, proc: c_int, work: fn(PlacedLock) -> Result<R, Error>) -> R {
        let session = Session::get(r);
        let [first, count] = self.words[group::rank_in(r, &self.team, proc) as usize];
        if mutex as usize >= count {
            fail(r, format_args!("rank {proc} has no mutex {mutex}: it created {count}, which are numbered from 0"));
        }
        let lock = PlacedLock::new(r, std::ptr::with_exposed_provenance_mut::<u64>(first).add(mutex as usize), proc);
        session.driving_mpi(|| work(lock)).unwrap_or_else(|error| match error {
            Error::NotHeld(..) => {
                fail(r, format_args!("this rank does not hold mutex {mutex} of rank {proc}: lock it first"))
            }
            Error::HeldAlready(..) => {
                fail(r, format_args!("this thread holds mutex {mutex} of rank {proc}: unlock it first"))
            }
            Error::Departed(departed) => departed.end_job(r, None),
            Error::TooMany(limit) => {
                fail(r, format_args!("this rank holds {limit} mutexes, which is the limit: unlock some first"))
            }
        })
    }

    pub unsafe fn lock(&self, r: Routine, mutex: c_int, proc: c_int) {
        self.with(r, mutex, proc, PlacedLock::set);
    }

    /// Returns 0 if it took the mutex.
    pub unsafe fn try_lock(&self, r: Routine, mutex: c_int, proc: c_int) -> c_int {
        let is_taken = self.with(r, mutex, proc, PlacedLock::try_set);
        if !is_taken {
            crate::session::progress(r);
        }
        (!is_taken).into()
    }

    /// The next holder sees all that this one has written.
    pub unsafe fn unlock(&self, r: Routine, mutex: c_int, proc: c_int) {
        Session::get(r).ctx().quiet(r);
        self.with(r, mutex, proc, PlacedLock::clear);
    }
}

/// The set that an `armcix_mutex_hdl_t` points to.
pub unsafe fn of_handle<'a>(r: Routine, handle: *mut Mutexes) -> &'a Mutexes {
    require(r, "the handle", handle);
    &*handle
}

const NONE_EXIST: &str = "there are no mutexes: call ARMCI_Create_mutexes first";

/// The set of `ARMCI_Create_mutexes`.
pub fn of_world(r: Routine) -> Arc<Mutexes> {
    let mutexes = Session::get(r).mutexes.lock().clone();
    mutexes.unwrap_or_else(|| fail(r, NONE_EXIST))
}

pub unsafe fn create_for_world(r: Routine, count: c_int) -> c_int {
    let slot = &Session::get(r).mutexes;
    if slot.lock().is_some() {
        fail(r, "the mutexes exist already: call ARMCI_Destroy_mutexes first");
    }
    let mutexes = Mutexes::create(r, count, WORLD);
    *slot.lock() = Some(Arc::new(mutexes));
    0
}

pub unsafe fn destroy_for_world(r: Routine) -> c_int {
    let mutexes = Session::get(r).mutexes.lock().take();
    mutexes.unwrap_or_else(|| fail(r, NONE_EXIST)).destroy(r);
    0
}
