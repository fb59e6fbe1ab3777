//! Keeps BBR off the TCP provider's sockets.
//!
//! Where it is the system's default, BBR paces a burst out at its estimate of the link's rate, which makes a 1 MiB
//! transfer take a quarter longer. libfabric has no option for this. A socket that is missed keeps the default.

use std::os::fd::{AsRawFd, RawFd};

use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};

use super::socket;

/// Every Linux has it, and lets any user choose it.
const REPLACEMENT: &[u8] = b"reno";
/// How far past the lowest free descriptor to look for a new socket.
const SEARCH: RawFd = 16;

/// Where a socket that is opened next will be.
#[derive(Clone, Copy)]
pub struct Search(RawFd);

impl Search {
    /// None if new sockets do not get BBR.
    #[cold]
    pub fn start() -> Option<Search> {
        let probe =
            rustix::net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None).ok()?;
        sockopt::tcp_congestion(&probe).ok()?.starts_with("bbr").then(|| Search(probe.as_raw_fd()))
    }

    #[cold]
    pub(super) fn replace_bbr(self, is_wanted: impl Fn(RawFd) -> bool) {
        for fd in (self.0..self.0 + SEARCH).filter(|&fd| is_wanted(fd)) {
            socket::set_option(fd, libc::TCP_CONGESTION, REPLACEMENT);
        }
    }
}
