//! Keeps BBR off the TCP provider's sockets.
//!
//! Where it is the system's default, BBR paces a burst out at its estimate of the link's rate, which makes a 1 MiB
//! transfer take a quarter longer. libfabric has no option for this and does not show its sockets, so they are found by
//! their addresses. If one is missed, it merely keeps the default.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, RawFd};

use rustc_hash::FxHashMap;
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};

/// Every Linux has it, and lets any user choose it.
const REPLACEMENT: &[u8] = b"reno";
/// How far past the lowest free descriptor to look for a new socket.
const SEARCH: RawFd = 16;
/// The family, port and address in a `sockaddr_in6`, and all of a `sockaddr_in`.
const ADDRESS: usize = 24;

type SocketAddress = [u8; ADDRESS];

/// The peers to which the endpoint has not yet posted, and so may not yet have a socket.
#[derive(Default)]
pub struct Strangers(FxHashMap<u64, SocketAddress>);

impl Strangers {
    pub fn insert(&mut self, peer: u64, name: &[u8]) {
        self.0.insert(peer, socket_address(name));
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
        // SAFETY: the call writes at most `len` bytes, and fails on what is not a socket.
        self.retune(name, |fd, address, len| unsafe { libc::getsockname(fd, address.as_mut_ptr().cast(), len) });
    }

    #[cold]
    pub fn retune_connection(self, peer: &[u8]) {
        // Unlike `getpeername`, this answers while the connection is still being made.
        // SAFETY: the call writes at most `len` bytes, and fails on what is not a socket.
        self.retune(peer, |fd, address, len| unsafe {
            libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERNAME, address.as_mut_ptr().cast(), len)
        });
    }

    fn retune(self, name: &[u8], address_of: impl Fn(RawFd, &mut SocketAddress, &mut libc::socklen_t) -> c_int) {
        let wanted = socket_address(name);
        let is_ipv4 = wanted.starts_with(&(libc::AF_INET as u16).to_ne_bytes());
        let found = (self.0..self.0 + SEARCH).find(|&fd| {
            let (mut address, mut len) =
                ([0; ADDRESS], if is_ipv4 { size_of::<libc::sockaddr_in>() } else { ADDRESS } as _);
            address_of(fd, &mut address, &mut len) == 0 && address == wanted
        });
        if let Some(fd) = found {
            let (value, len) = (REPLACEMENT.as_ptr().cast(), REPLACEMENT.len() as _);
            // SAFETY: the value is this long.
            unsafe { libc::setsockopt(fd, libc::IPPROTO_TCP, libc::TCP_CONGESTION, value, len) };
        }
    }
}

fn socket_address(name: &[u8]) -> SocketAddress {
    std::array::from_fn(|index| name.get(index).copied().unwrap_or(0))
}
