//! libfabric's declarations: the library's bindings, and what only a provider needs from rdma/fabric.h and rdma/fi_eq.h.

use std::ffi::{c_char, c_int, c_void};

pub use libfabric_sys::*;

pub const TRY_AGAIN: isize = -FI_EAGAIN as isize;

pub const FI_MULTI_RECV: u64 = 1 << 16;
pub const FI_MORE: u64 = 1 << 18;
pub const FI_FENCE: u64 = 1 << 21;
pub const FI_SELECTIVE_COMPLETION: u64 = 1 << 59;

pub const FI_ORDER_RAR: u64 = 1 << 0;
pub const FI_ORDER_RAW: u64 = 1 << 1;
pub const FI_ORDER_RAS: u64 = 1 << 2;
pub const FI_ORDER_WAR: u64 = 1 << 3;
pub const FI_ORDER_WAS: u64 = 1 << 5;
pub const FI_ORDER_SAR: u64 = 1 << 6;
pub const FI_ORDER_SAS: u64 = 1 << 8;
pub const FI_ORDER_RMA_RAR: u64 = 1 << 32;
pub const FI_ORDER_RMA_RAW: u64 = 1 << 33;
pub const FI_ORDER_RMA_WAR: u64 = 1 << 34;
pub const FI_ORDER_ATOMIC_RAR: u64 = 1 << 36;
pub const FI_ORDER_ATOMIC_RAW: u64 = 1 << 37;
pub const FI_ORDER_ATOMIC_WAR: u64 = 1 << 38;
pub const FI_ORDER_ATOMIC_WAW: u64 = 1 << 39;

pub const FI_OPT_MIN_MULTI_RECV: u32 = 0;
pub const FI_OPT_EFA_EMULATED_READ: u32 = FI_OPT_EFA_EMULATED_WRITE - 1;

/// `fi_cq_data_entry`. The shorter formats are its first fields.
#[repr(C)]
pub struct DataEntry {
    pub context: usize,
    pub flags: u64,
    pub len: usize,
    pub buffer: usize,
    pub data: u64,
}

/// `fid_cntr`.
#[repr(C)]
pub struct PublicCounter {
    pub fid: fid,
    pub calls: *mut CounterCalls,
}

/// `fi_ops_cntr`.
#[derive(Default)]
#[repr(C)]
pub struct CounterCalls {
    pub size: usize,
    pub read: Option<unsafe extern "C" fn(*mut fid) -> u64>,
    pub read_errors: Option<unsafe extern "C" fn(*mut fid) -> u64>,
    pub others: [usize; 5],
}

/// `fid_nic`.
#[repr(C)]
pub struct Nic {
    pub fid: fid,
    pub device: *mut Device,
    pub bus: *mut Bus,
    pub link: *mut Port,
    pub provider: *mut c_void,
}

/// `fi_device_attr`.
#[repr(C)]
pub struct Device {
    pub name: *const c_char,
    pub others: [*const c_char; 5],
}

/// `fi_bus_attr`, for PCI.
#[repr(C)]
pub struct Bus {
    pub kind: c_int,
    pub domain: u16,
    pub bus: u8,
    pub device: u8,
    pub function: u8,
}

/// `fi_link_attr`.
#[repr(C)]
pub struct Port {
    pub address: *const c_char,
    pub mtu: usize,
    pub speed: usize,
    pub state: c_int,
    pub network: *const c_char,
}
