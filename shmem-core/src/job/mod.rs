//! A PE's start and end. Init and finalize nest and may repeat; `life` has the states through which they take the PE.

#[expect(unsafe_code)]
mod book;
mod connect;
mod ending;
mod exit;
#[expect(unsafe_code)]
mod hooks;
mod info;
pub mod inspect;
mod introduction;
mod launcher;
mod leaving;
mod life;
mod notes;
mod rounds;
mod service;
#[cfg(all(test, not(loom)))]
mod simulation;
mod start;
mod survey;
mod terms;

use std::sync::atomic::Ordering::Relaxed;

pub(crate) use self::exit::Exit;
pub use self::exit::global_exit;
pub(crate) use self::launcher::Starter;
use self::life::Change;
pub use self::life::{ExitRefusal, is_in_exit_handler, is_ordered as is_exiting};
use crate::event::{self, Observer, Stage};
use crate::memory::peer_map;
use crate::os::threads::{self, park_forever};
use crate::rma::wait::liveness;
use crate::runtime::Runtime;
use crate::team::Signature;
use crate::{Routine, Team, fail};

/// Joins the job through `launcher`, or else through whatever started the process, or else starts a job of one PE. Only
/// a process's first init reaches a launcher, and installs its `observer`.
///
/// # Safety
/// The launcher gives each PE what the others published, and the observer carries out what it takes. Unless a session
/// is open already, no other thread names a symmetric address or a team until this returns.
#[expect(unsafe_code)]
pub unsafe fn init(
    routine: Routine,
    launcher: Option<Box<dyn pmi::Launcher>>,
    observer: Option<&'static dyn Observer>,
) {
    if life::is_forked_child() {
        fail(routine, "called in a child that a PE forked, which is not a PE: start another job with exec");
    }
    if life::is_in_exit_handler() {
        return;
    }
    if let Some((launcher, runtime)) = launcher.as_deref().zip(life::runtime()) {
        require_same_place(routine, launcher, runtime);
    }
    let mut depth = life::lock_depth();
    *depth += 1;
    if *depth > 1 {
        return;
    }
    life::apply(Change::Init);
    if let Some(observer) = observer {
        event::install(observer);
    }
    let earlier = life::runtime();
    let runtime =
        earlier.unwrap_or_else(|| crate::os::dormancy::noting_new_threads(|| start::start(routine, launcher)));
    if earlier.is_some() {
        event::reach(routine, Stage::Opening);
        service::start_threads(routine, runtime);
    }
    runtime.session.fetch_add(1, Relaxed);
    launcher::with(|launcher| launcher.set_finished(false));
    runtime.teams.open_session(routine, runtime);
    if runtime.watches_calls() {
        event::turn_on();
    } else {
        // SAFETY: the caller's promise.
        unsafe { peer_map::open(runtime.space, runtime.placement, !runtime.provider_atomics) };
    }
    Runtime::set_active(Some(runtime));
    // Between two sessions a PE does not answer, for as long as it likes.
    leaving::watch_links(runtime, earlier.is_none());
    if let Some(net) = &runtime.net {
        net.confirm_all(false);
    }
    service::await_start(runtime);
    // SAFETY: the caller's promise.
    unsafe { Team::world(routine).guard(routine) }.barrier();
    leaving::watch_links(runtime, !life::is_ordered());
    life::apply(Change::Opened);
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
    if life::is_ordered() && !life::this_thread_exits() && !life::is_forked_child() {
        park_forever();
    }
    // An exit handler may call this on the way out of a job that has ended, or that has finalized already.
    if life::has_ended() || life::runtime().is_some() && !is_initialized() {
        return;
    }
    let runtime = Runtime::get(routine);
    let mut depth = life::lock_depth();
    *depth -= 1;
    if *depth > 0 {
        // SAFETY: the caller's promise.
        return unsafe { Team::world(routine).guard(routine) }.barrier();
    }
    life::apply(Change::Finalize);
    // SAFETY: the caller's promise.
    if !unsafe { leave(routine, Signature::FINALIZE) } {
        return;
    }
    service::stop_threads(runtime);
    Runtime::set_active(None);
    life::apply(Change::Closed);
    // SAFETY: the caller's promise.
    unsafe { peer_map::close() };
    runtime.halos.close_session();
    runtime.channels.close_session(routine);
    runtime.lock_nodes.close_session(runtime.control());
    runtime.teams.close_session();
    // SAFETY: the caller's promise.
    unsafe { crate::heap::registration::close_session(runtime) };
    runtime.space.heap.lock().clear();
}

/// The last barrier of a session, after which no PE needs anything more from this one. Returns false if the caller is
/// an exit handler and a global exit has come in between, so that the process can go on exiting.
///
/// # Safety
/// No other thread runs a collective on the world.
#[expect(unsafe_code)]
unsafe fn leave(routine: Routine, signature: Signature) -> bool {
    launcher::check_mpi(routine);
    // SAFETY: the caller's promise; this thread waits meanwhile.
    let work = move || leaving::pass_last_barrier(unsafe { Team::world(routine).guard(routine) }, signature);
    if life::this_thread_exits()
        && let Ok(has_left) = threads::run_aside(work, || !life::is_ordered())
    {
        return has_left && !life::is_ordered();
    }
    work();
    true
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

/// Whether a PE of the job has begun its last finalize, or has exited. All that it has sent has then arrived.
pub fn has_left(routine: Routine, pe: i32) -> bool {
    let runtime = Runtime::get(routine);
    let left = liveness::control_word(runtime, routine, pe as usize, |control| &control.left);
    left & !liveness::WITHOUT_FINALIZE == runtime.session.load(Relaxed)
}

/// The host that a PE is on, if it exists. Hosts are numbered from 0, in order of their first PE.
pub fn host_of(routine: Routine, pe: i32) -> Option<i32> {
    let placement = Runtime::get(routine).placement;
    ((pe as usize) < placement.pes()).then(|| placement.host_of(pe as usize) as i32)
}

pub fn n_hosts(routine: Routine) -> i32 {
    Runtime::get(routine).placement.leaders.len() as i32
}
