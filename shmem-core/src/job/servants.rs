//! The library's own threads. The *steward* serves the mailbox, obeys `shmem_global_exit` and promotes pages; the
//! *pump* runs the network. Both sleep until they are needed.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use rustix::thread::CpuSet;

use super::ending;
use crate::Routine;
use crate::memory::promotion::{self, Promoter};
use crate::runtime::Runtime;
use crate::threads::spawn_without_signals;

pub fn spawn(routine: Routine, runtime: &'static Runtime) {
    if runtime.placement.pes() > 1 {
        spawn_without_signals(routine, "ferrite-steward", move || steward(runtime));
    }
    if let Some(net) = &runtime.net {
        spawn_without_signals(routine, "ferrite-pump", move || {
            favour_this_thread(runtime);
            net.pump(|| runtime.control().wake());
        });
    }
}

fn steward(runtime: &'static Runtime) {
    let control = runtime.control();
    let serve = || {
        if let Some(status) = control.exit_order() {
            ending::obey_exit_order(runtime, status);
        }
        runtime.mailbox.serve();
    };
    // Pages that a network card may pin are left as they are.
    let pins = runtime.net.as_ref().is_some_and(|net| net.limits.pins);
    let (mut promoter, mut promoted) = (Promoter::new(runtime.space), Instant::now());
    loop {
        let rings = control.steward.rings();
        serve();
        if promoted.elapsed() >= promotion::PERIOD {
            crate::team::audit_in_background(runtime);
            super::launcher::watch_mpi();
            runtime.space.trim_if_idle();
            if !pins {
                promoter.run(serve);
            }
            promoted = Instant::now();
        }
        control.steward.sleep(rings, Some(promotion::PERIOD));
    }
}

/// Lets the thread use any of the job's cores on this host, and run soon after it wakes. These are only wishes.
#[expect(unsafe_code)]
fn favour_this_thread(runtime: &Runtime) {
    let mut cores = CpuSet::new();
    for slot in 0..runtime.placement.neighbours.len() {
        // Relaxed: the rounds of the network's start-up came after the stores.
        let words = runtime.space.control(slot).cores.each_ref().map(|word| word.load(Relaxed));
        (0..64 * words.len()).filter(|core| words[core / 64] >> (core % 64) & 1 != 0).for_each(|core| cores.set(core));
    }
    let _ = rustix::thread::sched_setaffinity(None, &cores);
    // SAFETY: the attributes are plain data, and the calls concern this thread alone.
    unsafe {
        // From Linux 6.12 a short time slice lets a thread preempt one that computes. Older kernels ignore it.
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size_of_val(&attributes), 0) == 0 {
            attributes.sched_runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
