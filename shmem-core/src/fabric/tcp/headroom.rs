//! Keeps the sockets' receive windows a little below their buffers, while the two ends take turns.
//!
//! Linux acknowledges a message of several segments as it arrives, unless that would shrink the window. In a window
//! that has grown to fill its buffer, every message would. The acknowledgement then leaves from the reader's `recv`,
//! ahead of the reply, and makes a round trip up to a third longer. But that is the better way for messages that cross
//! or stream, whose senders have more to do. The kernel lifts the clamp whenever it resizes the buffer, so it is looked
//! at again now and then.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::os::fd::RawFd;

use rustc_hash::FxHashSet;

use super::socket::{self, SocketAddress};

/// A shorter message is one segment on Ethernet, and its acknowledgement rides on the reply.
const SEGMENT: usize = 1400;
/// After this many longer ones, the next socket is looked at.
const PERIOD: usize = 16;
/// Room for the longest message. A window shrinks only as it is used, so more would take longer to come about.
const HEADROOM: c_int = 128 << 10;

#[derive(Clone, Copy)]
struct Clamp {
    kernels: c_int,
    ours: c_int,
}

#[derive(Default)]
pub struct Headroom {
    /// An accepted socket has the endpoint's address, and a connected one has a peer's at its other end.
    listener: SocketAddress,
    peers: FxHashSet<SocketAddress>,
    /// The sockets, each with the clamp that it was given, and how many peers there were when they were listed.
    sockets: VecDeque<(RawFd, Option<Clamp>)>,
    peers_listed: usize,
    messages: usize,
    /// How many of this period's came in turn.
    in_turn: usize,
}

impl Headroom {
    pub fn new(name: &[u8]) -> Self {
        Self { listener: socket::address(name), ..Self::default() }
    }

    pub fn add_peer(&mut self, name: &[u8]) {
        self.peers.insert(socket::address(name));
    }

    #[inline]
    pub fn count(&mut self, len: usize, is_in_turn: bool) {
        if len > SEGMENT {
            self.messages += 1;
            self.in_turn += usize::from(is_in_turn);
            if self.messages.is_multiple_of(PERIOD) {
                self.look();
            }
        }
    }

    #[cold]
    fn look(&mut self) {
        let is_wanted = std::mem::take(&mut self.in_turn) > PERIOD / 2;
        // Listing takes time for each descriptor, so it waits for a round of looks.
        if is_wanted && self.peers_listed != self.peers.len() && self.messages > PERIOD * self.sockets.len() {
            self.list_sockets();
        }
        let Some((fd, mut given)) = self.sockets.pop_front() else { return };
        if let Some(now) = (is_wanted || given.is_some()).then(|| socket::window_clamp(fd)).flatten() {
            given = given.filter(|given| given.ours == now);
            if given.is_some() != is_wanted && self.is_connection(fd) {
                let lowered = Clamp { kernels: now, ours: now - HEADROOM.min(now / 4) };
                let clamp = given.take().map_or_else(|| given.insert(lowered).ours, |given| given.kernels);
                socket::set_window_clamp(fd, clamp);
            }
        }
        self.sockets.push_back((fd, given));
    }

    fn list_sockets(&mut self) {
        let known: FxHashSet<RawFd> = self.sockets.iter().map(|&(fd, _)| fd).collect();
        for entry in std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten() {
            let fd = entry.file_name().to_str().and_then(|name| name.parse().ok());
            let new = fd.filter(|fd| !known.contains(fd) && self.is_connection(*fd));
            self.sockets.extend(new.map(|fd| (fd, None)));
        }
        (self.peers_listed, self.messages) = (self.peers.len(), 0);
    }

    fn is_connection(&self, fd: RawFd) -> bool {
        let far_end = socket::far_end(fd);
        far_end.is_some_and(|far| self.peers.contains(&far) || socket::near_end(fd) == Some(self.listener))
    }
}

#[cfg(all(test, not(loom)))]
#[test]
fn a_window_is_clamped_only_while_the_ends_take_turns() {
    use std::os::fd::AsRawFd;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (name, stream) = (
        socket::near_end(listener.as_raw_fd()).unwrap(),
        std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap(),
    );
    let (mut headroom, clamp) = (Headroom::new(&[]), || socket::window_clamp(stream.as_raw_fd()).unwrap());
    headroom.add_peer(&name);
    let kernels = clamp();
    for (len, is_in_turn, is_clamped) in
        [(SEGMENT, true, false), (4096, false, false), (4096, true, true), (4096, false, false)]
    {
        (0..2 * PERIOD).for_each(|_| headroom.count(len, is_in_turn));
        assert!(if is_clamped { clamp() < kernels } else { clamp() == kernels }, "{len} {is_in_turn}");
    }
}
