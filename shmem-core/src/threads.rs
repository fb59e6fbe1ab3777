//! Starting and stopping threads, for any layer.

use nix::sys::signal::{SigSet, SigmaskHow};

use crate::{Routine, fail};

/// For a thread that has nothing to do but wait for the end of the job.
pub fn park_forever() -> ! {
    loop {
        std::thread::park();
    }
}

/// The program's signals must go to the program's threads, so ours start with all of them blocked.
pub fn spawn_without_signals(routine: Routine, name: &str, body: impl FnOnce() + Send + 'static) {
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).expect("the request is valid");
    let spawned = std::thread::Builder::new().name(name.into()).spawn(body);
    before.thread_set_mask().expect("the request is valid");
    if let Err(error) = spawned {
        fail(routine, format_args!("cannot start a thread: {error}: raise ulimit -u or ulimit -v"));
    }
}
