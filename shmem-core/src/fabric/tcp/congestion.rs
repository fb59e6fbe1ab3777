//! Keeps BBR off the TCP providers' sockets.
//!
//! Where it is the system's default, BBR paces a burst out at its estimate of the link's rate, which makes a 1 MiB
//! transfer take a quarter longer, and one after a pause several times as long. A socket that has connected with BBR
//! stays paced whatever replaces it, and libfabric opens and connects one in a single call with no option for this. So
//! libfabric's own calls of `socket` are led here. If that cannot be done, its sockets keep the default.

use std::ffi::c_int;
use std::os::fd::{AsFd, BorrowedFd};

use libfabric_sys::Library;
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};

use crate::os::loader;

/// Every Linux has it, and lets any user choose it.
const REPLACEMENT: &str = "reno";

pub fn avoid_bbr(library: &Library) {
    let probe = rustix::net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None);
    if probe.is_ok_and(|probe| has_bbr(probe.as_fd())) {
        // SAFETY: the replacement has the signature of `socket`, and does what that does.
        unsafe { loader::redirect(library.fi_getinfo as usize, "socket", socket_without_bbr as *const () as usize) };
    }
}

fn has_bbr(socket: BorrowedFd) -> bool {
    sockopt::tcp_congestion(socket).is_ok_and(|name| name.starts_with("bbr"))
}

extern "C" fn socket_without_bbr(family: c_int, kind: c_int, protocol: c_int) -> c_int {
    // SAFETY: the call takes no pointers, and a descriptor that it gives is open until our caller closes it.
    unsafe {
        let fd = libc::socket(family, kind, protocol);
        if fd >= 0 && has_bbr(BorrowedFd::borrow_raw(fd)) {
            let _ = sockopt::set_tcp_congestion(BorrowedFd::borrow_raw(fd), REPLACEMENT);
        }
        fd
    }
}
