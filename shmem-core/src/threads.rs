//! Starting and stopping threads, for any layer.

use std::mem::MaybeUninit;

use crate::{Routine, fail};

/// For a thread that has nothing to do but wait for the end of the job.
pub fn park_forever() -> ! {
    loop {
        std::thread::park();
    }
}

/// The program's signals must go to the program's threads, so ours start with all of them blocked.
pub fn spawn_without_signals(routine: Routine, name: &str, body: impl FnOnce() + Send + 'static) {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read.
    let spawned = unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let spawned = std::thread::Builder::new().name(name.into()).spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        spawned
    };
    if let Err(error) = spawned {
        fail(routine, format_args!("cannot start a thread: {error}: raise ulimit -u or ulimit -v"));
    }
}
