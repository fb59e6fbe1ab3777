//! Questions to descriptors that may be the TCP provider's sockets. Each call fails harmlessly on a descriptor that is
//! closed or is something else.

use std::ffi::c_int;
use std::os::fd::RawFd;

/// The family, port and address in a `sockaddr_in6`, and all of a `sockaddr_in`.
pub type SocketAddress = [u8; 24];

/// The address in an endpoint's name.
pub fn address(name: &[u8]) -> SocketAddress {
    std::array::from_fn(|index| name.get(index).copied().unwrap_or(0))
}

pub fn near_end(fd: RawFd) -> Option<SocketAddress> {
    let (mut address, mut len) = (SocketAddress::default(), size_of::<SocketAddress>() as _);
    // SAFETY: the call writes at most `len` bytes.
    (unsafe { libc::getsockname(fd, address.as_mut_ptr().cast(), &mut len) } == 0).then_some(address)
}

/// Unlike `getpeername`, this answers while the connection is still being made. `like` gives the family.
pub fn far_end(fd: RawFd, like: &SocketAddress) -> Option<SocketAddress> {
    let mut address = SocketAddress::default();
    let is_ipv4 = like.starts_with(&(libc::AF_INET as u16).to_ne_bytes());
    let len = if is_ipv4 { size_of::<libc::sockaddr_in>() } else { address.len() };
    get_option(fd, libc::SOL_SOCKET, libc::SO_PEERNAME, &mut address[..len]).then_some(address)
}

pub fn window_clamp(fd: RawFd) -> Option<c_int> {
    let mut value = [0; size_of::<c_int>()];
    get_option(fd, libc::IPPROTO_TCP, libc::TCP_WINDOW_CLAMP, &mut value).then(|| c_int::from_ne_bytes(value))
}

fn get_option(fd: RawFd, level: c_int, option: c_int, value: &mut [u8]) -> bool {
    // SAFETY: the call writes at most the value's length.
    unsafe { libc::getsockopt(fd, level, option, value.as_mut_ptr().cast(), &mut (value.len() as _)) == 0 }
}

/// Sets an option of TCP.
pub fn set_option(fd: RawFd, option: c_int, value: &[u8]) {
    // SAFETY: the call reads the value's length.
    unsafe { libc::setsockopt(fd, libc::IPPROTO_TCP, option, value.as_ptr().cast(), value.len() as _) };
}
