//! Keeps BBR off the TCP provider's sockets.
//!
//! Where it is the system's default, BBR paces a burst out at its estimate of the link's rate, which makes a 1 MiB
//! transfer take a quarter longer. libfabric has no option for this. A socket that is missed keeps the default.

use std::os::fd::{AsRawFd, RawFd};

use rustc_hash::FxHashMap;
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};

use super::socket::{self, SocketAddress};

/// Every Linux has it, and lets any user choose it.
const REPLACEMENT: &[u8] = b"reno";
/// How far past the lowest free descriptor to look for a new socket.
const SEARCH: RawFd = 16;

/// The peers to which the endpoint has not yet posted, and so may not yet have a socket.
#[derive(Default)]
pub struct Strangers(FxHashMap<u64, SocketAddress>);

impl Strangers {
    pub fn insert(&mut self, peer: u64, name: &[u8]) {
        self.0.insert(peer, socket::address(name));
    }

    /// Call before each post. The first post to a peer opens the connection, unless the peer has already.
    #[inline]
    pub fn meet(&mut self, peer: u64) -> Option<(Search, SocketAddress)> {
        if self.0.is_empty() { None } else { self.0.remove(&peer).and_then(|name| Some((Search::start()?, name))) }
    }
}

/// Where a socket that is opened next will be.
pub struct Search(RawFd);

impl Search {
    /// None if new sockets do not get BBR.
    #[cold]
    pub fn start() -> Option<Search> {
        let probe =
            rustix::net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None).ok()?;
        sockopt::tcp_congestion(&probe).ok()?.starts_with("bbr").then(|| Search(probe.as_raw_fd()))
    }

    /// Connections that the listener accepts inherit its choice.
    pub fn retune_listener(self, name: &[u8]) {
        self.retune(|fd| socket::near_end(fd) == Some(socket::address(name)));
    }

    #[cold]
    pub fn retune_connection(self, peer: &SocketAddress) {
        self.retune(|fd| socket::far_end(fd, peer) == Some(*peer));
    }

    fn retune(self, is_wanted: impl Fn(RawFd) -> bool) {
        if let Some(fd) = (self.0..self.0 + SEARCH).find(|&fd| is_wanted(fd)) {
            socket::set_option(fd, libc::TCP_CONGESTION, REPLACEMENT);
        }
    }
}
