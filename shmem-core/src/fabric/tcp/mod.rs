//! Tunes the TCP provider's sockets. libfabric does not show them, so they are known by their addresses.

mod congestion;
mod headroom;
#[expect(unsafe_code)]
mod socket;

use std::os::fd::RawFd;

use rustc_hash::FxHashSet;

pub use self::congestion::Search;
use self::headroom::Headroom;
use self::socket::SocketAddress;

/// An accepted socket has the endpoint's address, and a connected one has a peer's at its other end.
struct Addresses {
    listener: SocketAddress,
    peers: FxHashSet<SocketAddress>,
}

impl Addresses {
    fn is_connection(&self, fd: RawFd) -> bool {
        let far_end = socket::far_end(fd, &self.listener);
        far_end.is_some_and(|far| self.peers.contains(&far) || socket::near_end(fd) == Some(self.listener))
    }
}

pub struct Sockets {
    addresses: Addresses,
    /// If new sockets get BBR: the peers to which nothing has been posted, and so may have no socket yet.
    strangers: Option<FxHashSet<u64>>,
    headroom: Headroom,
}

impl Sockets {
    /// `search` began before the endpoint called `name` was opened.
    pub fn new(name: &[u8], search: Option<Search>) -> Self {
        let addresses = Addresses { listener: socket::address(name), peers: FxHashSet::default() };
        // Connections that the listener accepts inherit its choice.
        search.inspect(|search| search.replace_bbr(|fd| socket::near_end(fd) == Some(addresses.listener)));
        Self { addresses, strangers: search.map(|_| FxHashSet::default()), headroom: Headroom::default() }
    }

    pub fn add_peer(&mut self, peer: u64, name: &[u8]) {
        self.addresses.peers.insert(socket::address(name));
        self.strangers.as_mut().map(|strangers| strangers.insert(peer));
    }

    /// Runs a post. The first to a peer opens the connection, unless the peer has already.
    #[inline]
    pub fn around_post<R>(&mut self, peer: u64, post: impl FnOnce() -> R) -> R {
        let is_first =
            self.strangers.as_mut().is_some_and(|strangers| !strangers.is_empty() && strangers.remove(&peer));
        let search = is_first.then(Search::start).flatten();
        let result = post();
        search.inspect(|search| search.replace_bbr(|fd| self.addresses.is_connection(fd)));
        result
    }

    #[inline]
    pub fn count_arrival(&mut self, len: usize, is_in_turn: bool) {
        self.headroom.count(&self.addresses, len, is_in_turn);
    }
}
