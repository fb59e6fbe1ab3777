//! Signals of our own, and what a thread was doing when one came.

use std::ffi::c_long;

pub type Handler = extern "C" fn(libc::c_int, *mut libc::siginfo_t, *mut libc::c_void);

/// Installs `handler` for the last real-time signal that has none.
///
/// # Safety
/// The handler is sound at any point of any thread.
pub unsafe fn claim(handler: Handler) -> Option<libc::c_int> {
    // SAFETY: the structure is plain data, and the caller vouches for the handler.
    (libc::SIGRTMIN()..=libc::SIGRTMAX()).rev().find(|&signal| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        let is_free =
            libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL;
        (action.sa_sigaction, action.sa_flags) = (handler as usize, libc::SA_RESTART | libc::SA_SIGINFO);
        is_free && libc::sigaction(signal, &action, std::ptr::null_mut()) == 0
    })
}

/// Sleeps until a handler has run.
pub fn pause() {
    // SAFETY: `pause` has no preconditions.
    unsafe { libc::pause() };
}

/// For a handler, which must leave `errno` as the interrupted code had it.
pub fn keeping_errno(work: impl FnOnce()) {
    // SAFETY: the variable is this thread's own, and lives as long as the thread.
    let (errno, before) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    work();
    // SAFETY: as above.
    unsafe { *errno = before };
}

pub struct Interruption {
    /// The address of the next instruction.
    pub address: usize,
    pub system_call: Option<SystemCall>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SystemCall {
    /// The call with this number was blocked and will start again, or was about to start.
    Pending(c_long),
    /// It was blocked, and the signal has made it fail.
    CutShort,
    /// It has just returned, and its caller has not yet seen the result.
    Returned,
}

impl SystemCall {
    fn with_result(result: i64) -> Self {
        if result == -i64::from(libc::EINTR) { Self::CutShort } else { Self::Returned }
    }

    /// Whether the thread was only waiting: for time to pass, for input, or for another thread or process.
    pub fn is_idle(self) -> bool {
        use libc::*;
        const WAITS: [c_long; 10] = [
            SYS_futex,
            SYS_read,
            SYS_readv,
            SYS_recvfrom,
            SYS_recvmsg,
            SYS_accept,
            SYS_accept4,
            SYS_wait4,
            SYS_waitid,
            SYS_flock,
        ];
        matches!(self, Self::CutShort) || matches!(self, Self::Pending(number) if WAITS.contains(&number))
    }
}

impl Interruption {
    /// # Safety
    /// The kernel gave the context to the signal handler that is running.
    #[cfg(target_arch = "x86_64")]
    pub unsafe fn of(context: &libc::ucontext_t) -> Self {
        let register = |name: libc::c_int| context.uc_mcontext.gregs[name as usize];
        // The `syscall` instruction has two bytes, and leaves the address of the next one in RCX.
        let system_call = match register(libc::REG_RCX).wrapping_sub(register(libc::REG_RIP)) {
            0 => Some(SystemCall::with_result(register(libc::REG_RAX))),
            2 => Some(SystemCall::Pending(register(libc::REG_RAX))),
            _ => None,
        };
        Self { address: register(libc::REG_RIP) as usize, system_call }
    }

    /// # Safety
    /// The kernel gave the context to the signal handler that is running.
    #[cfg(target_arch = "aarch64")]
    pub unsafe fn of(context: &libc::ucontext_t) -> Self {
        const SVC: u32 = 0xd400_0001;
        let (address, registers) = (context.uc_mcontext.pc as usize, &context.uc_mcontext.regs);
        // SAFETY: it is given only addresses in the page that the thread was running.
        let is_call = |address: usize| unsafe { *std::ptr::with_exposed_provenance::<u32>(address) == SVC };
        let system_call = if is_call(address) {
            Some(SystemCall::Pending(registers[8] as c_long))
        } else {
            (address % 4096 != 0 && is_call(address - 4)).then(|| SystemCall::with_result(registers[0] as i64))
        };
        Self { address, system_call }
    }

    /// On other processors every place counts as the program's own code.
    ///
    /// # Safety
    /// There is no condition.
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    pub unsafe fn of(_: &libc::ucontext_t) -> Self {
        Self { address: 0, system_call: None }
    }
}
