//! What is known of providers by name, because libfabric has no attribute that tells it.

/// Providers for RDMA networks, best first. A network's own provider comes before `verbs`, which may also drive it.
const HARDWARE: [&str; 7] = ["cxi", "efa", "opx", "psm2", "gni", "verbs", "psm3"];
/// Providers that carry everything over one TCP stream per peer. Release 1.17 calls the later `tcp` `net`.
const STREAMS: [&str; 2] = ["tcp", "net"];
/// Providers that reach only their own host, whatever a user asks for.
const LOCAL: [&str; 2] = ["shm", "sm2"];

/// Kinds of provider, in order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Hardware,
    Stream,
    LayeredStream,
    Sockets,
    /// Taken to be hardware, which assumes the least of it.
    Unknown,
    /// Used only when asked for by name.
    Datagram,
    Local,
}

impl Class {
    /// `provider` is a full name such as `verbs;ofi_rxm`; `fabric` is the name of its fabric.
    pub fn of(provider: &str, fabric: &str) -> Class {
        match core(provider) {
            core if LOCAL.contains(&core) => Class::Local,
            core if core == "udp" || provider.ends_with(";ofi_rxd") => Class::Datagram,
            core if STREAMS.contains(&core) && core == provider => Class::Stream,
            core if STREAMS.contains(&core) => Class::LayeredStream,
            "sockets" => Class::Sockets,
            // psm3 also offers itself on every Ethernet card, through the kernel's sockets.
            "psm3" if fabric.starts_with("TCP") || fabric.starts_with("UDP") => Class::Sockets,
            core if HARDWARE.contains(&core) => Class::Hardware,
            _ => Class::Unknown,
        }
    }

    pub fn is_hardware(self) -> bool {
        matches!(self, Class::Hardware | Class::Unknown)
    }
}

/// The provider that drives the network, without any layer above it.
pub fn core(provider: &str) -> &str {
    provider.split_once(';').map_or(provider, |(core, _)| core)
}

/// Sorts the best first.
pub fn rank(provider: &str, fabric: &str) -> impl Ord + use<> {
    let place = HARDWARE.iter().chain(&STREAMS).position(|name| *name == core(provider));
    // efa-direct leaves to its user the flow control that efa's other fabric provides.
    (Class::of(provider, fabric), place, fabric == "efa-direct")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hardware_comes_first_and_datagrams_last() {
        let best_first = [
            ("cxi", "cxi"),
            ("efa", "efa"),
            ("efa", "efa-direct"),
            ("verbs;ofi_rxm", "IB-0xfe80000000000000"),
            ("psm3", "RoCE-10.0.0.0/8"),
            ("tcp", "10.0.0.0/8"),
            ("net", "10.0.0.0/8"),
            ("tcp;ofi_rxm", "10.0.0.0/8"),
            ("sockets", "10.0.0.0/8"),
            ("psm3", "TCP-10.0.0.0/8"),
            ("verbs;ofi_rxd", "IB-0xfe80000000000000"),
        ];
        for pair in best_first.windows(2) {
            assert!(rank(pair[0].0, pair[0].1) < rank(pair[1].0, pair[1].1), "{pair:?}");
        }
    }
}
