//! The one table of what each provider offloads, orders and gets wrong, as far as libfabric's attributes do not tell.
//!
//! No other code asks for a provider's name. The paths are in <https://github.com/ofiwg/libfabric>, on its main branch
//! after release 2.6 unless another is named.

use libfabric_sys::*;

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
    /// The adapter, if the endpoint has any of these options, and none is true.
    AdapterUnless(&'static [u32]),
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

    // What it offloads.
    pub rma_by: RmaBy,
    /// Whether it lists a domain for each adapter, and leaves the choice to its user.
    pub lists_adapters: bool,
    /// Whether a write with `FI_INJECT` still completes as its other flags ask, and costs no more than a copy of ours.
    pub injects: bool,
    /// Whether `FI_MORE` spares it telling the adapter of each operation.
    pub takes_bursts: bool,
    /// Whether `fi_mr_reg` looks in a cache, which the provider keeps true as memory is unmapped.
    pub caches_registrations: bool,

    // What it orders.
    /// The `FI_ORDER` bits that hold for the data too, and are worth asking for. An endpoint must also claim them.
    pub orders: u64,
    /// Whether the completion of a write with `FI_DELIVERY_COMPLETE` means that the target can see the data.
    pub confirms_delivery: bool,

    // What it gets wrong, or is short of.
    /// Whether an arrival makes its completion queue's descriptor readable.
    pub signals_arrivals: bool,
    /// Whether each posted receive takes something of which the adapter has too few for a large job.
    pub has_scarce_receives: bool,
    /// Whether it takes `FI_MR_LOCAL` only because we offer it, and then caches no registrations. Without that mode it
    /// caches them, and still uses any descriptor that it is given.
    pub is_better_without_mr_local: bool,
    /// Whether `FI_LOCAL_COMM` makes it open an `shm` endpoint too, which takes away its descriptor and leaves a file
    /// in /dev/shm. Without that capability it still reaches its own host, through the adapter.
    pub opens_shm: bool,
    /// Whether it leaves a file in /dev/shm unless its endpoint is closed, and closes one in bounded time.
    pub must_be_closed: bool,
    /// Whether a read may be posted while other operations are queued.
    pub reads_safely: bool,
    /// How many operations it bears at once, whatever it claims.
    pub most_posts: usize,
    /// Whether it has the atomics that it claims.
    pub has_atomics: bool,
    /// Whether it aborts the process when a peer does not answer, so that no other provider can be tried after it.
    pub aborts_on_silence: bool,
    /// Before this release, `fi_trywait` may leave the descriptor readable for ever, so that a sleeper would spin.
    /// `fi_wait` on a wait set does clear it.
    pub needs_wait_set_before: u32,
    /// Its own variables that get a default, on a host that has this file.
    pub variables: Option<(&'static str, &'static [Variable])>,
    /// What a user can do if it does not connect.
    pub advice: Option<&'static str>,
}

/// A default for one of libfabric's variables.
pub struct Variable {
    pub name: &'static str,
    /// The value for a job of this many PEs, if it needs one.
    pub value: fn(usize) -> Option<String>,
    /// Other variables, any of which shows that the user has decided otherwise.
    pub unless: &'static [&'static str],
    /// Whether it hides an adapter that lacks what it asks for. It is then taken back.
    pub may_hide: bool,
}

const fn variable(name: &'static str, value: fn(usize) -> Option<String>) -> Variable {
    Variable { name, value, unless: &[], may_hide: false }
}

const fn row(core: &'static str, class: Class) -> Provider {
    Provider {
        core,
        layer: "",
        fabric: "",
        class,
        rma_by: if class.is_hardware() { RmaBy::Adapter } else { RmaBy::Processor },
        lists_adapters: matches!(class, Class::Unknown),
        injects: false,
        takes_bursts: false,
        caches_registrations: false,
        orders: 0,
        confirms_delivery: true,
        signals_arrivals: true,
        has_scarce_receives: false,
        is_better_without_mr_local: false,
        opens_shm: false,
        must_be_closed: false,
        reads_safely: true,
        most_posts: usize::MAX,
        has_atomics: true,
        aborts_on_silence: false,
        needs_wait_set_before: 0,
        variables: None,
        advice: None,
    }
}

const AFTER_WRITES: u64 = FI_ORDER_RMA_WAW | FI_ORDER_RMA_RAW | FI_ORDER_SAW;

const CXI: Provider = Provider {
    // prov/cxi/src/cxip_info.c makes an entry for each device.
    lists_adapters: true,
    // prov/cxi/src/cxip_rma.c puts short data in the command itself.
    injects: true,
    // prov/cxi/src/cxip_txc.c rings the doorbell only without `FI_MORE`.
    takes_bursts: true,
    // prov/cxi/src/cxip_iomm.c.
    caches_registrations: true,
    // fi_cxi(7), "Message Ordering" and "Target Ordering": writes of any size if asked for, and nothing else after one.
    orders: FI_ORDER_RMA_WAW,
    // Each receive takes one of the adapter's list entries, and in prov/cxi/src/cxip_msg_hpc.c a lack of them is fatal
    // unless the provider may go on in software.
    has_scarce_receives: true,
    variables: Some(("/sys/class/cxi", &[variable("FI_CXI_RX_MATCH_MODE", |_| Some("hybrid".into()))])),
    // fi_cxi(7), "Authorization Keys": only processes that were given the same virtual network can talk.
    advice: Some("cxi needs a job that srun or PALS has started"),
    ..row("cxi", Class::Hardware)
};

/// prov/efa/src/efa_prov_info.c claims no order for writes, reads or their data.
const EFA: Provider = Provider {
    // prov/efa/src/rdm/efa_rdm_ep_fiops.c. Older devices lack RDMA writes, or reads too.
    rma_by: RmaBy::AdapterUnless(&[FI_OPT_EFA_EMULATED_WRITE, FI_OPT_EFA_EMULATED_READ]),
    // prov/efa/src/efa_prov.c makes an entry for each device.
    lists_adapters: true,
    // prov/efa/src/efa_data_path_ops.h.
    takes_bursts: true,
    // prov/efa/src/rdm/efa_rdm_domain.c opens the cache and `shm`, and efa_shm.c says when.
    is_better_without_mr_local: true,
    opens_shm: true,
    // prov/efa/src/efa_fork_support.c aborts on `fork` before Linux 5.13 without this, and ignores it from then on. It
    // refuses to combine it with either of the others.
    variables: Some((
        "/sys/module/efa",
        &[Variable {
            unless: &["FI_EFA_USE_HUGE_PAGE", "RDMAV_HUGEPAGES_SAFE"],
            ..variable("FI_EFA_FORK_SAFE", |_| Some("1".into()))
        }],
    )),
    ..row("efa", Class::Hardware)
};

const VERBS: Provider = Provider {
    // prov/verbs/src/verbs_info.c makes entries for each device, and claims these orders for data of any size.
    lists_adapters: true,
    orders: AFTER_WRITES,
    // prov/rxm/src/rxm_rma.c passes a write straight to verbs, whose completion is the target adapter's answer.
    injects: true,
    confirms_delivery: false,
    // prov/verbs/src/verbs_mr.c.
    caches_registrations: true,
    variables: Some((
        "/dev/infiniband",
        &[
            // prov/rxm/src/rxm_init.c posts 2 MiB of receives for each connection, or with this 64 MiB for all. It
            // costs a job that talks to few peers more than it saves, and not every adapter can share receives.
            Variable { may_hide: true, ..variable("FI_OFI_RXM_USE_SRX", |pes| (pes > 64).then(|| "1".into())) },
            // prov/rxm/src/rxm_ep.c gives its completion queue 128 or 256 entries for each of this many peers, and for
            // 1,024 by default. The upper bound keeps the queue to 2 Mi entries.
            variable("FI_UNIVERSE_SIZE", |pes| Some(pes.clamp(16, 8192).to_string())),
        ],
    )),
    ..row("verbs", Class::Hardware)
};

/// prov/psm3/src/psmx3_rma.c carries out RMA in active messages. In psmx3_wait.c only the process's own polling
/// signals a descriptor, and psmx3_av.c aborts where it cannot connect. prov/psm2 does the same. psmx3_attr.c orders
/// the data of short operations alone.
const fn psm(core: &'static str, class: Class) -> Provider {
    Provider { rma_by: RmaBy::Processor, signals_arrivals: false, aborts_on_silence: true, ..row(core, class) }
}

/// prov/tcp/src/xnet_attr.c claims the orders, which hold because one thread reads all from one stream. xnet_rma.c
/// sends short data in one piece with its header.
const fn stream(core: &'static str, class: Class) -> Provider {
    Provider { orders: AFTER_WRITES, injects: true, ..row(core, class) }
}

/// Best first. The last row that matches a provider describes it. A network's own provider comes before `verbs`,
/// which may also drive it.
const PROVIDERS: &[Provider] = &[
    CXI,
    EFA,
    // fi_efa(7): this fabric has no protocol and no `shm`, and demands `FI_MR_LOCAL`.
    Provider { fabric: "efa-direct", is_better_without_mr_local: false, opens_shm: false, variables: None, ..EFA },
    // prov/opx/src/fi_opx_rma.c sends RMA as packets that the target's polling handles, and fi_opx_info.c orders only
    // atomics. Before release 2.1, a read completes only if `op_flags` asks, as it does on every endpoint of ours.
    // fi_opx_ep.c removes its shared memory only on closing, after it has sent lost packets again for a fixed time.
    Provider { rma_by: RmaBy::Processor, must_be_closed: true, ..row("opx", Class::Hardware) },
    psm("psm2", Class::Hardware),
    row("gni", Class::Hardware),
    VERBS,
    psm("psm3", Class::Hardware),
    // Release 1.17 calls the later `tcp` `net`. Both quirks show in this crate's tests on that release.
    Provider { has_atomics: false, needs_wait_set_before: version(1, 19), ..stream("tcp", Class::Stream) },
    Provider { has_atomics: false, needs_wait_set_before: version(1, 19), ..stream("net", Class::Stream) },
    // fi_rxm(7): the layer adds atomics, in software.
    Provider { layer: "ofi_", ..stream("tcp", Class::LayeredStream) },
    Provider { layer: "ofi_", ..stream("net", Class::LayeredStream) },
    row("sockets", Class::Sockets),
    // prov/psm3/psm3/hal_sockets: psm3 also offers itself on every Ethernet card, through the kernel's sockets.
    Provider { fabric: "TCP", ..psm("psm3", Class::Sockets) },
    Provider { fabric: "UDP", ..psm("psm3", Class::Sockets) },
    // fi_udp(7) and fi_rxd(7): reliability is the layer's software.
    row("udp", Class::Datagram),
    // In prov/rxd/src/rxd_cq.c, `rxd_progress_tx_list` stops at a read. A later post then overtakes the queue, and both
    // wait for ever. And before 2.4, `udpx_ep_progress` in prov/udp/src/udpx_ep.c overruns the queue that rxd reads if
    // that is full. Each packet takes a place there, and a message of ours is 16, so fewer messages make that rarer.
    Provider { layer: "ofi_rxd", reads_safely: false, most_posts: 4, ..row("", Class::Datagram) },
    // fi_shm(7).
    row("shm", Class::Local),
    row("sm2", Class::Local),
];

impl Provider {
    /// Whether a user means this row by `name`, as it has a fabric of its own that is named after its provider.
    pub fn has_fabric_named(&self, name: &str) -> bool {
        !self.fabric.is_empty() && self.fabric.starts_with(self.core) && self.fabric.eq_ignore_ascii_case(name)
    }
}

/// Each default, with its provider's name and the file whose presence calls for it.
pub fn variables() -> impl Iterator<Item = (&'static str, &'static str, &'static Variable)> {
    let rows = PROVIDERS.iter().filter_map(|row| Some((row.core, row.variables?)));
    rows.flat_map(|(core, (file, variables))| variables.iter().map(move |variable| (core, file, variable)))
}

/// The index of the row for a full name such as `verbs;ofi_rxm`, on the fabric of that name.
pub fn find(name: &str, fabric: &str) -> Option<usize> {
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
