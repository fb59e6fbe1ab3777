//! Keeps the receive windows of the TCP provider's sockets a little below their buffers.
//!
//! Linux acknowledges a message of several segments as it arrives, unless that would shrink the window. In a window
//! that has grown to fill its buffer, every message would. The acknowledgement then leaves from the reader's `recv`,
//! ahead of the reply, and makes a round trip up to a third longer. The kernel lifts the clamp whenever it resizes the
//! buffer, so it is looked at again now and then.

use std::ffi::c_int;
use std::os::fd::RawFd;

use rustc_hash::{FxHashMap, FxHashSet};

use super::socket::{self, SocketAddress};

/// A shorter message is one segment on Ethernet, and its acknowledgement rides on the reply.
const SEGMENT: usize = 1400;
/// How many longer messages come between two looks, for each peer. A look costs about one round trip.
const PERIOD: usize = 512;
/// The share of the buffer that is kept free.
const SHARE: c_int = 8;

pub struct Headroom {
    /// An accepted socket has the endpoint's address, and a connected one has a peer's at its other end.
    listener: SocketAddress,
    peers: FxHashSet<SocketAddress>,
    clamps: FxHashMap<RawFd, c_int>,
    messages: usize,
}

impl Headroom {
    pub fn new(name: &[u8]) -> Self {
        Self { listener: socket::address(name), peers: Default::default(), clamps: Default::default(), messages: 0 }
    }

    pub fn add_peer(&mut self, name: &[u8]) {
        self.peers.insert(socket::address(name));
    }

    #[inline]
    pub fn count_message(&mut self, len: usize) {
        self.messages += usize::from(len > SEGMENT);
        if self.messages > PERIOD * self.peers.len() {
            self.messages = 0;
            self.clamp();
        }
    }

    #[cold]
    fn clamp(&mut self) {
        let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
        for fd in open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
            let is_ours = socket::far_end(fd, &self.listener)
                .is_some_and(|far| self.peers.contains(&far) || socket::near_end(fd) == Some(self.listener));
            if is_ours && let Some(clamp) = socket::window_clamp(fd).filter(|clamp| self.clamps.get(&fd) != Some(clamp))
            {
                let lower = clamp - clamp / SHARE;
                socket::set_option(fd, libc::TCP_WINDOW_CLAMP, &lower.to_ne_bytes());
                self.clamps.insert(fd, lower);
            }
        }
    }
}
