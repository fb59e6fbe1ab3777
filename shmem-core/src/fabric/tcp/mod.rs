//! Tunes the TCP providers' sockets, which libfabric does not show.

#[expect(unsafe_code)]
mod congestion;
mod headroom;
#[expect(unsafe_code)]
mod socket;

pub use self::congestion::avoid_bbr;
pub use self::headroom::Headroom;
