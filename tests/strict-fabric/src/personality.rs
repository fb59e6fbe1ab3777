//! How each provider behaves. Paths are in <https://github.com/ofiwg/libfabric>, at release 2.6 unless they name another.
//!
//! This is written from that source and shares nothing with the library's own table, so that each checks the other.

use std::ffi::{CStr, c_int};

use crate::abi::*;

/// Who carries out an operation at its target.
#[derive(Clone, Copy, PartialEq)]
pub enum By {
    Adapter,
    /// The target's own polling.
    Processor,
}

/// When the completion of a write by the adapter means that the target's CPU can see the data.
#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    Always,
    /// With `FI_DELIVERY_COMPLETE`.
    IfAsked,
    Never,
}

/// What happens to the first operations for a peer. Both kinds of set-up need the peer to poll.
#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    None,
    /// Every post is refused until the peer has accepted a connection.
    Connection,
    /// Writes and reads are taken, and wait until the peer has answered a handshake.
    Handshake,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Descriptor {
    /// Arrivals make it readable.
    Works,
    Absent,
    /// It exists, but no arrival makes it readable.
    Silent,
}

/// Which registrations are kept after use, so that a repeat costs nothing.
#[derive(Clone, Copy, PartialEq)]
pub enum Cache {
    None,
    All,
    /// Only those that the provider makes by itself, for buffers that come with no descriptor.
    Implicit,
}

pub struct Personality {
    /// The value of `STRICT_FABRIC_NAME`.
    pub name: &'static str,
    pub provider: &'static CStr,
    pub fabric: &'static str,
    /// A domain's name, with `#` for the adapter's number.
    pub domain: &'static str,
    pub release: u32,
    /// Capabilities beyond messages, RMA and atomics.
    pub capabilities: u64,
    pub mode: u64,
    pub mr_mode: c_int,
    /// Modes that it takes on only if the user offers them.
    pub optional_mr_mode: c_int,
    pub key_bytes: usize,
    pub cache: Cache,
    pub max_message: usize,
    pub max_rma: usize,
    pub inject: usize,
    /// What `inject` falls to without `FI_MR_LOCAL`.
    pub inject_unregistered: Option<usize>,
    pub depth: usize,
    /// How many receives a process may have posted, over all its endpoints.
    pub list_entries: usize,
    pub order: u64,
    /// Whether it keeps only the order that was asked for.
    pub orders_on_request: bool,
    /// The orders that it stops promising, though it keeps them, when it is asked for atomics.
    pub order_hidden_by_atomics: u64,
    /// The longest operations whose data keeps the order of a read after a write, a write after a read, and two writes.
    pub ordered_sizes: [usize; 3],
    pub rma: By,
    pub atomics: By,
    pub delivery: Delivery,
    pub setup: Setup,
    pub descriptor: Descriptor,
    /// Whether an operation goes out while its source does not poll.
    pub moves_alone: bool,
    /// Whether `FI_MORE` keeps an operation back until a post without it.
    pub defers_more: bool,
    /// Whether a read is lost unless its flags ask for a completion.
    pub reads_need_flag: bool,
    /// Whether it opens an `shm` endpoint too, given `FI_LOCAL_COMM`.
    pub opens_shm: bool,
    /// Whether an endpoint that is open at exit leaves files in /dev/shm.
    pub must_close: bool,
    /// One post in this many is refused.
    pub refusal_odds: u8,
}

const BASIC: c_int = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
const RAR: u64 = FI_ORDER_RAR | FI_ORDER_RMA_RAR | FI_ORDER_ATOMIC_RAR;
const RAW: u64 = FI_ORDER_RAW | FI_ORDER_RMA_RAW | FI_ORDER_ATOMIC_RAW;
const WAR: u64 = FI_ORDER_WAR | FI_ORDER_RMA_WAR | FI_ORDER_ATOMIC_WAR;
const WAW: u64 = FI_ORDER_WAW | FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_WAW;
const ATOMICS: u64 = FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW;

/// No real provider: it makes every demand and takes every liberty that the manual allows.
const STRICT: Personality = Personality {
    name: "strict",
    provider: c"strict",
    fabric: "strict",
    domain: "strict#",
    release: version(1, 22),
    capabilities: FI_MULTI_RECV,
    mode: FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV,
    mr_mode: BASIC | FI_MR_LOCAL | FI_MR_ENDPOINT,
    optional_mr_mode: 0,
    key_bytes: 8,
    cache: Cache::None,
    max_message: 8 << 10,
    max_rma: 64 << 10,
    inject: 8,
    inject_unregistered: None,
    depth: 16,
    list_entries: usize::MAX,
    order: 0,
    orders_on_request: false,
    order_hidden_by_atomics: 0,
    ordered_sizes: [0; 3],
    rma: By::Adapter,
    atomics: By::Adapter,
    delivery: Delivery::IfAsked,
    setup: Setup::None,
    descriptor: Descriptor::Works,
    moves_alone: false,
    defers_more: true,
    reads_need_flag: true,
    opens_shm: false,
    must_close: false,
    refusal_odds: 8,
};

/// What the real providers have in common.
const REAL: Personality = Personality {
    release: version(2, 6),
    mode: 0,
    max_message: 1 << 30,
    max_rma: 1 << 30,
    moves_alone: true,
    defers_more: false,
    reads_need_flag: false,
    refusal_odds: 64,
    ..STRICT
};

const VERBS: Personality = Personality {
    name: "verbs",
    provider: c"verbs;ofi_rxm",
    fabric: "IB-0xfe80000000000000",
    domain: "mlx5_#",
    // prov/verbs/src/verbs_info.c, `verbs_domain_attr`. rxm_init.c drops FI_MR_LOCAL unless it is offered, and
    // `rxm_ep_rma_reg_iov` then registers each buffer.
    mr_mode: BASIC,
    optional_mr_mode: FI_MR_LOCAL,
    key_bytes: 4,
    // fi_verbs(7), "Memory Registration Cache".
    cache: Cache::All,
    // prov/rxm/src/rxm_init.c, `rxm_info_to_rxm`: a bounce buffer, or else verbs' 256 inline bytes less a header.
    inject: 16384,
    inject_unregistered: Some(192),
    // rxm_init.c, `rxm_def_tx_size`.
    depth: 2048,
    // verbs_info.c, `VERBS_MSG_ORDER`: nothing waits for an earlier read, except a read.
    order: RAR | RAW | WAW | FI_ORDER_RAS | FI_ORDER_WAS | FI_ORDER_SAW | FI_ORDER_SAS,
    ordered_sizes: [1 << 30, 0, 1 << 30],
    // rxm_init.c, `RXM_ATOMIC_UNSUPPORTED_MSG_ORDER`. Its atomics are messages: prov/rxm/src/rxm_atomic.c.
    order_hidden_by_atomics: FI_ORDER_RAW | FI_ORDER_RAR | FI_ORDER_WAW | FI_ORDER_WAR | FI_ORDER_SAR | FI_ORDER_SAW,
    atomics: By::Processor,
    // rxm.h lists FI_DELIVERY_COMPLETE, but `rxm_ep_rma_common` only passes it to verbs, whose `VERBS_TX_OP_FLAGS` lack it.
    delivery: Delivery::Never,
    // prov/rxm/src/rxm_conn.c, `rxm_get_conn`.
    setup: Setup::Connection,
    ..REAL
};

const CXI: Personality = Personality {
    name: "cxi",
    provider: c"cxi",
    fabric: "cxi",
    domain: "cxi#",
    // prov/cxi/include/cxip.h has the capabilities, the sizes and `CXIP_MSG_ORDER`.
    capabilities: FI_MULTI_RECV | FI_FENCE,
    max_message: u32::MAX as usize,
    max_rma: u32::MAX as usize,
    // `CXIP_INJECT_SIZE` is the payload of one command. The adapter's header has the number, so this one is assumed.
    inject: 192,
    depth: 1024,
    order: FI_ORDER_SAS | WAW | FI_ORDER_RMA_RAR | ATOMICS,
    // prov/cxi/src/cxip_info.c copies the hints' order, and `cxip_rma_is_unrestricted` orders writes only if it is there.
    orders_on_request: true,
    ordered_sizes: [0, 0, usize::MAX],
    // cxip_info.c, `cxip_prov_key_domain_attr`: peers name bytes by offset.
    mr_mode: FI_MR_PROV_KEY | FI_MR_ALLOCATED | FI_MR_ENDPOINT,
    // prov/cxi/src/cxip_iomm.c.
    cache: Cache::All,
    // Slurm's `SLINGSHOT_LE_MAX` is 16,384 for an adapter, which 128 PEs may share. cxip_msg_hpc.c makes a lack fatal.
    list_entries: 128,
    // cxip_rma.c sets the command's `flush` only for FI_DELIVERY_COMPLETE.
    delivery: Delivery::IfAsked,
    // cxip_txc.c passes FI_MORE to `cxip_txq_ring`.
    defers_more: true,
    ..REAL
};

const EFA: Personality = Personality {
    name: "efa",
    provider: c"efa",
    fabric: "efa",
    domain: "rdmap#s0-rdm",
    // prov/efa/src/efa_user_info.c adopts FI_MR_LOCAL if it is offered, and rdm/efa_rdm_domain.c then opens no cache.
    // Explicit registrations never use it.
    mr_mode: BASIC,
    optional_mr_mode: FI_MR_LOCAL,
    key_bytes: 4,
    cache: Cache::Implicit,
    // efa_prov_info.c: a packet less its headers, and the device's queue. Both depend on the device, and are assumed.
    inject: 3928,
    depth: 4096,
    // efa_prov_info.c orders sends and atomics in software, and RMA never. efa_user_info.c keeps what was asked for.
    order: FI_ORDER_SAS | ATOMICS,
    orders_on_request: true,
    // rdm/efa_rdm_atomic.c.
    atomics: By::Processor,
    // `efa_rdm_rma_post_write` gives a write to the device whatever its level, after a handshake with the peer.
    delivery: Delivery::Always,
    setup: Setup::Handshake,
    // rdm/efa_rdm_pke.c rings no doorbell under FI_MORE.
    defers_more: true,
    // efa_shm.c.
    opens_shm: true,
    ..REAL
};

/// A device with no RDMA write, for which `efa_rdm_rma_post_write` sends packets. Before release 2.5 there is no
/// descriptor.
const EFA_EMULATED: Personality = Personality {
    name: "efa-emulated",
    release: version(1, 22),
    rma: By::Processor,
    descriptor: Descriptor::Absent,
    ..EFA
};

const OPX: Personality = Personality {
    name: "opx",
    provider: c"opx",
    fabric: "OPX-100",
    domain: "hfi1_#",
    // prov/opx/src/fi_opx_rma.c of release 2.0 gives a read a completion only if the flags ask for one.
    release: version(2, 0),
    reads_need_flag: true,
    // fi_opx(7), "Modes". fi_opx_domain.c demands nothing of registration.
    mode: FI_CONTEXT2 | FI_ASYNC_IOV,
    mr_mode: 0,
    // fi_opx_ep.c: `FI_OPX_HFI1_PACKET_IMM`, `SIZE_MAX` and `FI_OPX_DEFAULT_MSG_ORDER`.
    inject: 16,
    depth: usize::MAX,
    order: ATOMICS,
    // fi_opx_rma.c sends packets, which the target's polling handles.
    rma: By::Processor,
    atomics: By::Processor,
    moves_alone: false,
    // fi_opx_cq.c, `fi_opx_control_cq`.
    descriptor: Descriptor::Absent,
    // `fi_opx_close_ep` removes the files of its transport within a host.
    must_close: true,
    ..REAL
};

const PSM3: Personality = Personality {
    name: "psm3",
    provider: c"psm3",
    fabric: "RoCE-192.0.2.0/24",
    domain: "irdma#",
    // prov/psm3/src/psmx3_attr.c, and `PSMX3_MSG_ORDER` and `PSMX3_RMA_ORDER_SIZE` in psmx3.h.
    mode: FI_CONTEXT,
    mr_mode: 0,
    inject: 64,
    depth: usize::MAX,
    order: FI_ORDER_SAS | RAR | RAW | WAR | WAW,
    ordered_sizes: [4096; 3],
    // psmx3_rma.c and psmx3_atomic.c use active messages.
    rma: By::Processor,
    atomics: By::Processor,
    moves_alone: false,
    // psmx3_wait.c: only the process's own polling signals it.
    descriptor: Descriptor::Silent,
    ..REAL
};

/// A provider's full name, such as `verbs;ofi_rxm`, serves too.
pub fn named(name: &str) -> &'static Personality {
    let all: [&'static Personality; 7] = [&STRICT, &VERBS, &CXI, &EFA, &EFA_EMULATED, &OPX, &PSM3];
    let found = all.into_iter().find(|one| one.name == name || one.provider.to_bytes() == name.as_bytes());
    found.unwrap_or_else(|| crate::broken(format_args!("there is no personality {name:?}")))
}
