//! The processor's watchpoints, which show the program's plain loads and stores of a few bytes.
//!
//! They need x86-64, Linux 5.13, and leave to call `perf_event_open` on one's own threads.

use std::ffi::{c_int, c_void};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::LazyLock;

use perf_event_open_sys::{bindings, ioctls, perf_event_open};
use shmem_core::os::signals::Interruption;
use shmem_core::os::{sanitizers, threads};

use crate::CHECKER;

/// How many a thread can have.
pub const REGISTERS: usize = 4;
/// Each costs a descriptor.
const MAX_THREADS: usize = 16;
// From <asm-generic/siginfo.h>.
const TRAP_PERF: c_int = 6;
const TRAP_PERF_FLAG_ASYNC: u32 = 1;

/// The start of a `siginfo_t` whose code is `TRAP_PERF`.
#[repr(C)]
struct Trap {
    signal: c_int,
    errno: c_int,
    code: c_int,
    address: usize,
    tag: u64,
    kind: u32,
    flags: u32,
}

/// Passes its tag to `Ordering::on_access` after each access to a byte, until it is dropped.
pub struct Watchpoint(Vec<OwnedFd>);

impl Watchpoint {
    /// For the calling thread and, `in_all_threads`, for some more of the program's. `None` if the system refuses.
    pub fn new(address: usize, tag: u64, in_all_threads: bool) -> Option<Self> {
        if !has_handler() {
            return None;
        }
        let mut attributes = bindings::perf_event_attr {
            type_: bindings::PERF_TYPE_BREAKPOINT,
            size: bindings::PERF_ATTR_SIZE_VER7,
            bp_type: bindings::HW_BREAKPOINT_RW,
            sig_data: tag,
            ..Default::default()
        };
        attributes.__bindgen_anon_1.sample_period = 1;
        attributes.__bindgen_anon_3.bp_addr = address as u64;
        attributes.__bindgen_anon_4.bp_len = 1;
        attributes.set_exclude_kernel(1);
        attributes.set_exclude_hv(1);
        attributes.set_sigtrap(1);
        attributes.set_remove_on_exec(1);
        // Threads that start later get it too, but a forked child does not.
        attributes.set_inherit(in_all_threads.into());
        attributes.set_inherit_thread(in_all_threads.into());
        // SAFETY: the attributes are complete, and a result that is not negative is a new descriptor.
        let mut open = |thread: i32| unsafe {
            let event = perf_event_open(&mut attributes, thread, -1, -1, bindings::PERF_FLAG_FD_CLOEXEC.into());
            (event >= 0).then(|| OwnedFd::from_raw_fd(event))
        };
        let (mut events, me) = (vec![open(0)?], rustix::thread::gettid());
        if in_all_threads {
            let others = threads::tasks().filter(|task| !task.is_ours && task.id != me);
            events.extend(others.take(MAX_THREADS - 1).filter_map(|task| open(task.id.as_raw_pid())));
        }
        Some(Self(events))
    }
}

impl Drop for Watchpoint {
    fn drop(&mut self) {
        // SAFETY: they are events. Closing would not end one that a forked child holds too.
        self.0.iter().for_each(|event| _ = unsafe { ioctls::DISABLE(event.as_raw_fd(), 0) });
    }
}

/// Takes SIGTRAP, unless the program or a debugger wants it.
fn has_handler() -> bool {
    static IS_POSSIBLE: LazyLock<bool> = LazyLock::new(|| {
        let is_untraced =
            std::fs::read_to_string("/proc/self/status").is_ok_and(|text| text.contains("TracerPid:\t0\n"));
        // Other processors stop before the access, and would have to step over it.
        cfg!(target_arch = "x86_64") && is_untraced && !sanitizers::is_under_memcheck()
    });
    let handler = on_trap as *const () as usize;
    // SAFETY: the structure is plain data, and the handler does nothing where the library may hold a lock.
    *IS_POSSIBLE
        && unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGTRAP, std::ptr::null(), &mut action);
            let before = std::mem::replace(&mut action.sa_sigaction, handler);
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            before == handler
                || before == libc::SIG_DFL && libc::sigaction(libc::SIGTRAP, &action, std::ptr::null_mut()) == 0
        }
}

extern "C" fn on_trap(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a whole `siginfo_t` and a context, and the calls take integers.
    unsafe {
        let (trap, errno) = (&*info.cast::<Trap>(), *libc::__errno_location());
        if trap.code != TRAP_PERF {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        } else if let Some(checker) = CHECKER.get().filter(|_| trap.flags & TRAP_PERF_FLAG_ASYNC == 0) {
            // A late signal would not say where the access was.
            let interrupted = Interruption::of(&*context.cast()).address;
            sanitizers::hidden(|| checker.ordering.on_access(trap.tag, interrupted));
        }
        *libc::__errno_location() = errno;
    }
}
