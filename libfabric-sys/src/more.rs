//! What the generated bindings lack: names of later releases, and the parts of types that they keep opaque.

use std::ffi::{c_char, c_uint, c_void};

use crate::bindings::fid;

/// An endpoint option: a receive of many messages ends once it has fewer bytes left than this `size_t`.
pub const FI_OPT_MIN_MULTI_RECV: u32 = 0;
/// An endpoint option of later releases; earlier ones answer `-FI_ENOPROTOOPT`.
pub const FI_OPT_MAX_MSG_SIZE: u32 = 12;
/// An endpoint option of later releases; earlier ones answer `-FI_ENOPROTOOPT`.
pub const FI_OPT_MAX_RMA_SIZE: u32 = 14;
/// An endpoint option of later releases; earlier ones answer `-FI_ENOPROTOOPT`.
pub const FI_OPT_INJECT_RMA_SIZE: u32 = 18;
/// An endpoint option of `efa` from release 1.18 on, in rdma/fi_ext.h: a `bool` that says whether reads are software.
pub const FI_OPT_EFA_EMULATED_READ: u32 = (1 - (0xefa << 16)) as u32;
/// The same for writes.
pub const FI_OPT_EFA_EMULATED_WRITE: u32 = (2 - (0xefa << 16)) as u32;

/// One receive takes many messages. It is a capability, a flag of the receive, and a flag of its last completion.
pub const FI_MULTI_RECV: u64 = 1 << 16;
/// The flag of an operation that another follows at once.
pub const FI_MORE: u64 = 1 << 18;
/// The capability of reaching endpoints on the same host.
pub const FI_LOCAL_COMM: u64 = 1 << 51;
/// The capability of reaching endpoints on other hosts.
pub const FI_REMOTE_COMM: u64 = 1 << 52;
/// The mode in which a write that carries data for the target's queue uses up a receive.
pub const FI_RX_CQ_DATA: u64 = 1 << 56;

/// Reads, and atomics that fetch, keep their order after writes and atomics.
pub const FI_ORDER_RAW: u64 = 1 << 1;
/// Reads keep their order after writes.
pub const FI_ORDER_RMA_RAW: u64 = 1 << 33;

pub const FI_BUS_PCI: c_uint = 1;
pub const FI_LINK_DOWN: c_uint = 1;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct fi_cq_data_entry {
    pub op_context: *mut c_void,
    pub flags: u64,
    pub len: usize,
    pub buf: *mut c_void,
    pub data: u64,
}

/// The fields of `fid_nic`. Any of the pointers may be null.
#[repr(C)]
pub struct fid_nic_fields {
    pub fid: fid,
    pub device_attr: *mut c_void,
    pub bus_attr: *mut fi_bus_attr,
    pub link_attr: *mut fi_link_attr,
    pub prov_attr: *mut c_void,
}

/// PCI is the only kind of bus, so its address stands in the place of C's union.
#[repr(C)]
pub struct fi_bus_attr {
    pub bus_type: c_uint,
    pub domain_id: u16,
    pub bus_id: u8,
    pub device_id: u8,
    pub function_id: u8,
}

#[repr(C)]
pub struct fi_link_attr {
    pub address: *mut c_char,
    pub mtu: usize,
    /// In bits a second.
    pub speed: usize,
    pub state: c_uint,
    pub network_type: *mut c_char,
}
