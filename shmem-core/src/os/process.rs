//! The calls on this process and its threads for which no crate of ours has a safe form.

use std::cell::UnsafeCell;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Skips the exit handlers, which may call the library.
pub fn exit_at_once(status: i32) -> ! {
    super::sanitizers::prepare_exit();
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Names the calling thread with no system call, also once its locals are destroyed.
#[inline]
pub fn this_thread() -> libc::pthread_t {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() }
}

/// The user at the other end. A peer in another PID namespace has process id 0, which rustix's record cannot hold.
pub fn peer_user(stream: &UnixStream) -> io::Result<libc::uid_t> {
    let mut peer = libc::ucred { pid: 0, uid: libc::uid_t::MAX, gid: libc::gid_t::MAX };
    let (record, mut len) = ((&raw mut peer).cast(), size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: the record is plain data of that length.
    match unsafe { libc::getsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, record, &mut len) } {
        0 => Ok(peer.uid),
        _ => Err(io::Error::last_os_error()),
    }
}

/// How many pages the process has touched for the first time.
pub fn page_faults() -> usize {
    // SAFETY: the record is plain data.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage.ru_minflt as usize
    }
}

/// From Linux 6.12 a short time slice lets this thread preempt one that computes. Older kernels ignore it.
pub fn shorten_time_slice() {
    // SAFETY: the attributes are plain data, and the calls concern this thread alone.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size_of_val(&attributes), 0) == 0 {
            attributes.sched_runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

/// A mutex in shared memory that the kernel marks when its holder dies in any way. It is valid when all zero, and has no
/// constructor, as it must never move.
#[repr(C)]
pub struct RobustMutex {
    /// The store releases the mutex's set-up, and loads acquire it.
    is_ready: AtomicBool,
    is_claimed: AtomicBool,
    mutex: UnsafeCell<libc::pthread_mutex_t>,
}

// SAFETY: the mutex is used only through the C library.
unsafe impl Sync for RobustMutex {}

impl RobustMutex {
    pub fn hold_during(&self, work: impl FnOnce()) {
        // SAFETY: only the first caller sets the mutex up, and this thread unlocks what it has locked.
        unsafe {
            if !self.is_claimed.swap(true, Acquire) {
                let mut attributes = MaybeUninit::uninit();
                libc::pthread_mutexattr_init(attributes.as_mut_ptr());
                libc::pthread_mutexattr_setpshared(attributes.as_mut_ptr(), libc::PTHREAD_PROCESS_SHARED);
                libc::pthread_mutexattr_setrobust(attributes.as_mut_ptr(), libc::PTHREAD_MUTEX_ROBUST);
                libc::pthread_mutex_init(self.mutex.get(), attributes.as_ptr());
                self.is_ready.store(true, Release);
            }
            assert!(self.is_ready.load(Acquire), "one thread at a time holds it");
            libc::pthread_mutex_lock(self.mutex.get());
            work();
            libc::pthread_mutex_unlock(self.mutex.get());
        }
    }

    /// Only the first caller learns of a death. The mutex then stays locked, as nobody will want it again.
    pub fn holder_has_died(&self) -> bool {
        // SAFETY: the mutex is set up, and this thread unlocks only what it has just locked.
        self.is_ready.load(Acquire)
            && unsafe {
                let result = libc::pthread_mutex_trylock(self.mutex.get());
                if result == 0 {
                    libc::pthread_mutex_unlock(self.mutex.get());
                }
                result == libc::EOWNERDEAD
            }
    }
}
