//! A PE's life: init and finalize, which nest and may repeat.

#[expect(unsafe_code)]
mod book;
mod connect;
#[expect(unsafe_code)]
mod ending;
mod exit;
pub mod inspect;
mod introduction;
#[expect(unsafe_code)]
mod last_thread;
mod launcher;
mod leaving;
#[expect(unsafe_code)]
mod process;
mod roster;
mod rounds;
#[expect(unsafe_code)]
mod second_copy;
mod servants;
#[cfg(all(test, not(loom)))]
mod simulation;
mod start;
mod terms;

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

pub use self::ending::ExitRefusal;
pub use self::exit::{global_exit, is_in_exit_handler, is_ordered as is_exiting};
use crate::event::{self, Observer, Stage};
use crate::memory::window;
use crate::os::threads::park_forever;
use crate::runtime::Runtime;
use crate::team::Operation;
use crate::{Routine, Team, fail};

/// How many inits have not been matched by a finalize.
static DEPTH: Mutex<usize> = Mutex::new(0);

/// Joins the job through `launcher`, or else through whatever started the process, or else starts a job of one PE. Only
/// a process's first init reaches a launcher, and installs its `observer`.
///
/// # Safety
/// The launcher gives each PE what the others published, and the observer carries out what it takes.
/// Unless a session is open already, no other thread names a
/// symmetric address or a team until this returns.
#[expect(unsafe_code)]
pub unsafe fn init(routine: Routine, launcher: Option<Box<dyn pmi::Launcher>>, observer: &'static dyn Observer) {
    if ending::is_forked_child() {
        fail(routine, "called in a child that a PE forked, which is not a PE: start another job with exec");
    }
    if exit::is_in_exit_handler() {
        return;
    }
    if let Some((launcher, runtime)) = launcher.as_deref().zip(ending::runtime()) {
        require_same_place(routine, launcher, runtime);
    }
    let mut depth = DEPTH.lock();
    *depth += 1;
    if *depth > 1 {
        return;
    }
    event::install(observer);
    ending::note_starter(launcher.is_some());
    let earlier = ending::runtime();
    let runtime =
        earlier.unwrap_or_else(|| crate::os::dormancy::noting_new_threads(|| start::start(routine, launcher)));
    if earlier.is_some() {
        event::reach(routine, Stage::Opening);
        servants::spawn(routine, runtime);
    }
    runtime.session.fetch_add(1, Relaxed);
    launcher::with(|launcher| launcher.set_finished(false));
    runtime.teams.open_session(routine, runtime);
    if runtime.settings.watches_calls() {
        event::turn_on();
    } else {
        // SAFETY: the caller's promise.
        unsafe { window::open(runtime.space, runtime.placement, !runtime.provider_atomics) };
    }
    Runtime::set_active(Some(runtime));
    // Between two sessions a PE does not answer, for as long as it likes.
    leaving::watch_links(runtime, earlier.is_none());
    runtime.net.as_ref().inspect(|net| net.confirm_all(false));
    servants::await_steward(runtime);
    // SAFETY: the caller's promise.
    unsafe { Team::world(routine).guard(routine) }.barrier();
    leaving::watch_links(runtime, !exit::is_ordered());
    event::reach(routine, Stage::Opened);
}

/// The runtime lasts as long as the process, so a later init cannot put it in another job.
fn require_same_place(routine: Routine, launcher: &dyn pmi::Launcher, runtime: &Runtime) {
    let (rank, size, me, pes) = (launcher.rank(), launcher.size(), runtime.placement.me, runtime.placement.pes());
    if (rank, size) != (me, pes) {
        fail(
            routine,
            format_args!(
                "cannot become PE {rank} of {size}, as this process has been PE {me} of {pes} since its first init: \
                 start with all processes, and make a team of the others"
            ),
        );
    }
}

/// An inner finalize is a barrier. The last one also releases all teams, contexts and blocks.
///
/// # Safety
/// No other thread names a symmetric address, a team or a created context. After the last one, nobody uses what it
/// has released.
#[expect(unsafe_code)]
pub unsafe fn finalize(routine: Routine) {
    if exit::is_ordered() && !exit::this_thread_exits() && !ending::is_forked_child() {
        park_forever();
    }
    // An exit handler may call this on the way out of a job that has ended, or that has finalized already.
    if ending::has_ended() || ending::runtime().is_some() && !is_initialized() {
        return;
    }
    let runtime = Runtime::get(routine);
    let mut depth = DEPTH.lock();
    *depth -= 1;
    if *depth > 0 {
        // SAFETY: the caller's promise.
        return unsafe { Team::world(routine).guard(routine) }.barrier();
    }
    // SAFETY: the caller's promise.
    if !unsafe { leaving::leave(routine, Operation::FINALIZE) } {
        return;
    }
    servants::dismiss(runtime);
    Runtime::set_active(None);
    // SAFETY: the caller's promise.
    unsafe {
        window::close();
    }
    runtime.halos.close_session();
    crate::sync::lock::close_session(runtime);
    runtime.teams.close_session();
    runtime.space.heap.lock().clear();
}

pub fn is_initialized() -> bool {
    Runtime::active().is_some()
}

#[inline]
pub fn my_pe(routine: Routine) -> i32 {
    Runtime::get(routine).placement.me as i32
}

#[inline]
pub fn n_pes(routine: Routine) -> i32 {
    Runtime::get(routine).placement.pes() as i32
}

/// The host that a PE is on, if it exists. Hosts are numbered from 0, in order of their first PE.
pub fn host_of(routine: Routine, pe: i32) -> Option<i32> {
    let placement = Runtime::get(routine).placement;
    ((pe as usize) < placement.pes()).then(|| placement.host_of(pe as usize) as i32)
}

pub fn n_hosts(routine: Routine) -> i32 {
    Runtime::get(routine).placement.leaders.len() as i32
}
