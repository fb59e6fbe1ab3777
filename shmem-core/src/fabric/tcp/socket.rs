//! Questions to descriptors that may be the TCP provider's sockets. Each call fails harmlessly on one that is closed or
//! is something else.

use std::ffi::c_int;
use std::os::fd::RawFd;

use libc::{IPPROTO_TCP, TCP_WINDOW_CLAMP, sockaddr, socklen_t};

/// The family, port and address in a `sockaddr_in6`, and all of a `sockaddr_in`.
pub type SocketAddress = [u8; 24];

const INT_LEN: socklen_t = size_of::<c_int>() as _;

/// The address in an endpoint's name.
pub fn address(name: &[u8]) -> SocketAddress {
    std::array::from_fn(|index| name.get(index).copied().unwrap_or(0))
}

pub fn near_end(fd: RawFd) -> Option<SocketAddress> {
    end(fd, libc::getsockname)
}

pub fn far_end(fd: RawFd) -> Option<SocketAddress> {
    end(fd, libc::getpeername)
}

fn end(fd: RawFd, ask: unsafe extern "C" fn(c_int, *mut sockaddr, *mut socklen_t) -> c_int) -> Option<SocketAddress> {
    let (mut address, mut len) = (SocketAddress::default(), size_of::<SocketAddress>() as _);
    // SAFETY: both calls write at most `len` bytes.
    (unsafe { ask(fd, address.as_mut_ptr().cast(), &mut len) } == 0).then_some(address)
}

pub fn window_clamp(fd: RawFd) -> Option<c_int> {
    let (mut clamp, mut len) = (0, INT_LEN);
    // SAFETY: the call writes at most `len` bytes.
    (unsafe { libc::getsockopt(fd, IPPROTO_TCP, TCP_WINDOW_CLAMP, (&raw mut clamp).cast(), &mut len) } == 0)
        .then_some(clamp)
}

pub fn set_window_clamp(fd: RawFd, clamp: c_int) {
    // SAFETY: the call reads an `int`.
    unsafe { libc::setsockopt(fd, IPPROTO_TCP, TCP_WINDOW_CLAMP, (&raw const clamp).cast(), INT_LEN) };
}
