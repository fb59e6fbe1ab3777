//! A host's ways onto a network, in a form that other hosts can compare with theirs.

use std::fmt;
use std::fs::DirEntry;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;

use libfabric_sys::*;
use serde::{Deserialize, Serialize};

use super::provider::{self, Class, Provider};
use super::text;

/// One provider on one address of one device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Interface {
    /// The full name, such as `verbs;ofi_rxm`.
    pub provider: String,
    /// The device, such as `eth0` or `mlx5_0`.
    pub domain: String,
    /// None on a network with addresses of another kind.
    pub ip: Option<IpAddr>,
    /// The length of the subnet's prefix in `ip`.
    pub prefix: u32,
    /// libfabric's name for the network.
    pub fabric: String,
    /// An RDMA adapter's speed in Gbit/s. It is 0 if that is unknown, or the link is down.
    pub speed: u32,
    /// The NUMA node that an RDMA adapter is attached to.
    pub node: Option<u32>,
}

impl Interface {
    /// # Safety
    /// `info` is from `fi_getinfo`.
    pub(super) unsafe fn describe(info: &fi_info, prefixes: &[(IpAddr, u32)]) -> Interface {
        let is_socket = [FI_SOCKADDR, FI_SOCKADDR_IN, FI_SOCKADDR_IN6].contains(&info.addr_format);
        // SAFETY: the caller's promise; in these formats `src_addr` is null or a socket address.
        unsafe {
            let ip = if is_socket { ip_of(info.src_addr.cast()) } else { None };
            let mut interface = Interface {
                provider: text((*info.fabric_attr).prov_name),
                domain: text((*info.domain_attr).name),
                ip,
                prefix: prefixes.iter().find(|(known, _)| Some(*known) == ip).map_or(0, |(_, prefix)| *prefix),
                fabric: text((*info.fabric_attr).name),
                ..Interface::default()
            };
            if let Some(nic) = info.nic.cast::<fid_nic_fields>().as_ref().filter(|_| interface.is_hardware()) {
                let link = nic.link_attr.as_ref().filter(|link| link.state != FI_LINK_DOWN);
                interface.speed = link.map_or(0, |link| (link.speed / 1_000_000_000) as u32);
                interface.node = nic.bus_attr.as_ref().and_then(node_of);
            }
            interface
        }
    }

    /// Whether a user means it by this name.
    pub(super) fn is_named(&self, name: &str) -> bool {
        [&self.provider, provider::core(&self.provider)].iter().any(|known| known.eq_ignore_ascii_case(name))
            || self.traits().has_fabric_named(name)
    }

    /// Whether a peer that does not answer ends the process.
    pub fn aborts_on_silence(&self) -> bool {
        self.traits().aborts_on_silence
    }

    pub(super) fn traits(&self) -> Provider {
        provider::describe(&self.provider, &self.fabric)
    }

    pub(super) fn class(&self) -> Class {
        self.traits().class
    }

    /// What a user can do if its provider does not connect.
    pub fn advice(&self) -> Option<&'static str> {
        self.traits().advice
    }

    /// Whether the kernel's TCP carries its traffic.
    pub fn uses_tcp(&self) -> bool {
        matches!(self.class(), Class::Stream | Class::LayeredStream | Class::Sockets)
    }

    /// What its provider's place in the order of preference rests on.
    pub fn merit(&self) -> &'static str {
        match self.class() {
            Class::Hardware => "RDMA hardware, which comes before all else",
            Class::Stream => "one TCP stream for each peer, the fastest way without RDMA hardware",
            Class::LayeredStream => "TCP under a layer, for want of RDMA hardware or plain TCP",
            Class::Sockets => "slow sockets, for want of RDMA hardware or TCP",
            Class::Unknown => "an unknown speed, for want of a provider that is known",
            Class::Datagram | Class::Local => "no reliable way between hosts",
        }
    }

    pub fn is_hardware(&self) -> bool {
        self.class().is_hardware()
    }

    pub(super) fn is_loopback(&self) -> bool {
        self.ip.is_some_and(|ip| ip.is_loopback())
    }

    /// Such an address carries the number of an interface, which means nothing on another host.
    pub(super) fn is_scoped(&self) -> bool {
        matches!(self.ip, Some(IpAddr::V6(ip)) if ip.is_unicast_link_local())
    }

    /// Whether the two have one protocol and one kind of address.
    pub(super) fn understands(&self, other: &Interface) -> bool {
        self.provider == other.provider
            && self.class() == other.class()
            && match (self.ip, other.ip) {
                (Some(ours), Some(theirs)) => ours.is_ipv4() == theirs.is_ipv4(),
                (None, None) => self.fabric == other.fabric,
                _ => false,
            }
    }

    /// Whether the two could serve one job side by side, each on an adapter of its own.
    pub(super) fn is_like(&self, other: &Interface) -> bool {
        let kind = |of: &Interface| (of.row(), of.ip.map(|ip| ip.is_ipv4()), of.is_loopback(), of.speed);
        self.provider == other.provider && kind(self) == kind(other)
    }

    /// Its place in the table of providers.
    pub(super) fn row(&self) -> Option<usize> {
        provider::find(&self.provider, &self.fabric)
    }

    /// Whether the two reach each other with no router.
    pub fn shares_subnet(&self, other: &Interface) -> bool {
        let common_bits = match (self.ip, other.ip) {
            (Some(IpAddr::V4(ours)), Some(IpAddr::V4(theirs))) => (ours.to_bits() ^ theirs.to_bits()).leading_zeros(),
            (Some(IpAddr::V6(ours)), Some(IpAddr::V6(theirs))) => (ours.to_bits() ^ theirs.to_bits()).leading_zeros(),
            _ => u32::MAX,
        };
        self.understands(other) && common_bits >= self.prefix.max(other.prefix)
    }
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.ip {
            Some(ip) => write!(f, "{ip} ({} on {})", self.provider, self.domain),
            None => write!(f, "{} ({})", self.domain, self.provider),
        }
    }
}

/// An RDMA adapter that the kernel shows as ready, whether or not libfabric can drive it.
pub fn active_adapter() -> Option<String> {
    let entries = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let is_active =
        |port: DirEntry| std::fs::read_to_string(port.path().join("state")).is_ok_and(|state| state.starts_with("4:"));
    let verbs = entries(Path::new("/sys/class/infiniband"))
        .filter(|device| entries(&device.path().join("ports")).any(is_active));
    verbs
        .chain(entries(Path::new("/sys/class/cxi")))
        .map(|device| device.file_name().to_string_lossy().into_owned())
        .min()
}

/// The kernel writes -1 where it knows of no node.
fn node_of(bus: &fi_bus_attr) -> Option<u32> {
    let fi_bus_attr { bus_type: FI_BUS_PCI, domain_id, bus_id, device_id, function_id } = *bus else { return None };
    let path = format!("/sys/bus/pci/devices/{domain_id:04x}:{bus_id:02x}:{device_id:02x}.{function_id:x}/numa_node");
    std::fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// This host's addresses, each with the length of its subnet's prefix, which libfabric does not report.
pub fn prefixes() -> Vec<(IpAddr, u32)> {
    let ones = |mask| match mask {
        IpAddr::V4(mask) => mask.to_bits().count_ones(),
        IpAddr::V6(mask) => mask.to_bits().count_ones(),
    };
    let mut list = std::ptr::null_mut();
    // SAFETY: the entries live until the list is freed, and their addresses are null or whole.
    unsafe {
        if libc::getifaddrs(&mut list) != 0 {
            return Vec::new();
        }
        let entries = std::iter::successors(list.as_ref(), |entry| entry.ifa_next.as_ref());
        let prefixes =
            entries.filter_map(|entry| Some((ip_of(entry.ifa_addr)?, ones(ip_of(entry.ifa_netmask)?)))).collect();
        libc::freeifaddrs(list);
        prefixes
    }
}

/// # Safety
/// `address` is null or a whole socket address.
unsafe fn ip_of(address: *const libc::sockaddr) -> Option<IpAddr> {
    // SAFETY: the caller's promise; the family says which structure it is.
    unsafe {
        match i32::from(address.as_ref()?.sa_family) {
            libc::AF_INET => {
                Some(Ipv4Addr::from((*address.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes()).into())
            }
            libc::AF_INET6 => Some(Ipv6Addr::from((*address.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr).into()),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_loopback_address_has_its_prefix() {
        assert!(super::prefixes().contains(&([127, 0, 0, 1].into(), 8)));
    }
}
