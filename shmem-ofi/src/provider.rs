//! What is known of each provider by name, because libfabric has no attribute that tells it.
//!
//! No other code asks for a provider's name. The paths below are in <https://github.com/ofiwg/libfabric>.

use libfabric_sys::{FI_OPT_EFA_EMULATED_WRITE, version};

/// Kinds of provider, in order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// It drives an RDMA network.
    Hardware,
    /// It carries everything over one TCP stream for each peer.
    Stream,
    /// The same, under a utility provider.
    LayeredStream,
    Sockets,
    /// It is taken to be hardware, which assumes the least of it.
    Unknown,
    /// It is used only when asked for by name.
    Datagram,
    /// It reaches only its own host, whatever a user asks for.
    Local,
}

impl Class {
    pub const fn is_hardware(self) -> bool {
        matches!(self, Class::Hardware | Class::Unknown)
    }
}

/// Who carries out a write or a read at its target.
#[derive(Clone, Copy)]
pub enum RmaBy {
    Adapter,
    Processor,
    /// The adapter, if the endpoint has this option and it is false.
    AdapterUnless(u32),
}

/// One row of the table.
#[derive(Clone, Copy)]
pub struct Provider {
    /// The part of the name before any `;`. The empty string stands for all.
    core: &'static str,
    /// How the part after the `;` starts.
    layer: &'static str,
    /// How the fabric's name starts.
    fabric: &'static str,
    pub class: Class,
    pub rma_by: RmaBy,
    /// Whether an arrival makes its completion queue's descriptor readable.
    pub signals_arrivals: bool,
    /// Whether it takes `FI_MR_LOCAL` only because we offer it, and then caches no registrations. Without that mode it
    /// caches them, and still uses any descriptor that it is given.
    pub is_better_without_mr_local: bool,
    /// Whether `FI_LOCAL_COMM` makes it open an `shm` endpoint too, which takes away its descriptor and leaves a file
    /// in /dev/shm. Without that capability it still reaches its own host, through the adapter.
    pub opens_shm: bool,
    /// Whether the completion of a write with `FI_DELIVERY_COMPLETE` means that the target can see the data.
    pub confirms_delivery: bool,
    /// Whether it has the atomics that it claims.
    pub has_atomics: bool,
    /// Before this release, `fi_trywait` may leave the descriptor readable for ever, so that a sleeper would spin.
    /// `fi_wait` on a wait set does clear it.
    pub needs_wait_set_before: u32,
    /// What a user can do if it does not connect.
    pub advice: Option<&'static str>,
}

const fn row(core: &'static str, class: Class) -> Provider {
    Provider {
        core,
        layer: "",
        fabric: "",
        class,
        rma_by: if class.is_hardware() { RmaBy::Adapter } else { RmaBy::Processor },
        signals_arrivals: true,
        is_better_without_mr_local: false,
        opens_shm: false,
        confirms_delivery: true,
        has_atomics: true,
        needs_wait_set_before: 0,
        advice: None,
    }
}

/// prov/psm3/src/psmx3_rma.c carries out RMA in active messages, and in psmx3_wait.c only the process's own polling
/// signals a descriptor. prov/psm2 does the same.
const fn psm(core: &'static str, class: Class) -> Provider {
    Provider { rma_by: RmaBy::Processor, signals_arrivals: false, ..row(core, class) }
}

/// Best first. The last row that matches a provider describes it. A network's own provider comes before `verbs`,
/// which may also drive it.
const PROVIDERS: &[Provider] = &[
    // fi_cxi(7), "Authorization Keys": only processes that were given the same virtual network can talk.
    Provider { advice: Some("cxi needs a job that srun or PALS has started"), ..row("cxi", Class::Hardware) },
    // prov/efa/src/rdm/efa_rdm_domain.c opens the cache and `shm`, and efa_shm.c says when.
    Provider {
        rma_by: RmaBy::AdapterUnless(FI_OPT_EFA_EMULATED_WRITE),
        is_better_without_mr_local: true,
        opens_shm: true,
        ..row("efa", Class::Hardware)
    },
    // fi_efa(7): this fabric leaves to its user the flow control that the other provides.
    Provider { fabric: "efa-direct", ..row("efa", Class::Hardware) },
    // prov/opx/src/fi_opx_rma.c sends RMA as packets that the target's polling handles.
    Provider { rma_by: RmaBy::Processor, ..row("opx", Class::Hardware) },
    psm("psm2", Class::Hardware),
    row("gni", Class::Hardware),
    // prov/rxm/src/rxm_rma.c passes a write straight to verbs, whose completion is the target adapter's answer.
    Provider { confirms_delivery: false, ..row("verbs", Class::Hardware) },
    psm("psm3", Class::Hardware),
    // Release 1.17 calls the later `tcp` `net`. Both quirks show in this crate's tests on that release.
    Provider { has_atomics: false, needs_wait_set_before: version(1, 19), ..row("tcp", Class::Stream) },
    Provider { has_atomics: false, needs_wait_set_before: version(1, 19), ..row("net", Class::Stream) },
    // fi_rxm(7): the layer adds atomics, in software.
    Provider { layer: "ofi_", ..row("tcp", Class::LayeredStream) },
    Provider { layer: "ofi_", ..row("net", Class::LayeredStream) },
    row("sockets", Class::Sockets),
    // prov/psm3/psm3/hal_sockets: psm3 also offers itself on every Ethernet card, through the kernel's sockets.
    Provider { fabric: "TCP", ..psm("psm3", Class::Sockets) },
    Provider { fabric: "UDP", ..psm("psm3", Class::Sockets) },
    // fi_udp(7) and fi_rxd(7): reliability is the layer's software.
    row("udp", Class::Datagram),
    Provider { layer: "ofi_rxd", ..row("", Class::Datagram) },
    // fi_shm(7).
    row("shm", Class::Local),
    row("sm2", Class::Local),
];

/// The index of the row for a full name such as `verbs;ofi_rxm`, on the fabric of that name.
fn find(name: &str, fabric: &str) -> Option<usize> {
    let (core, layer) = name.split_once(';').unwrap_or((name, ""));
    PROVIDERS.iter().rposition(|row| {
        (row.core.is_empty() || row.core == core) && layer.starts_with(row.layer) && fabric.starts_with(row.fabric)
    })
}

pub fn describe(name: &str, fabric: &str) -> Provider {
    find(name, fabric).map_or(row("", Class::Unknown), |index| PROVIDERS[index])
}

/// Sorts the best first.
pub fn rank(name: &str, fabric: &str) -> impl Ord + use<> {
    (describe(name, fabric).class, find(name, fabric))
}

/// The provider that drives the network, without any layer above it.
pub fn core(name: &str) -> &str {
    name.split_once(';').map_or(name, |(core, _)| core)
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
