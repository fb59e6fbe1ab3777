//! The exported functions, under libfabric's symbol versions, and the provider's description.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null_mut;
use std::sync::LazyLock;

use libfabric_sys::*;

use crate::{MAX_RMA, QUEUE_DEPTH, objects};

/// `.symver` needs its symbol in the same object file, which only a function written beside it is sure to be in.
macro_rules! export {
    ($($name:literal, $version:literal = $function:path;)*) => {$(
        std::arch::global_asm!(
            ".pushsection .text",
            concat!(".globl entry_", $name),
            concat!(".type entry_", $name, ", %function"),
            concat!("entry_", $name, ":"),
            #[cfg(target_arch = "x86_64")]
            "jmp {function}",
            #[cfg(not(target_arch = "x86_64"))]
            "b {function}",
            concat!(".symver entry_", $name, ", ", $name, "@", $version),
            ".popsection",
            function = sym $function,
        );
    )*};
}

export! {
    "fi_version", "FABRIC_1.0" = release;
    "fi_strerror", "FABRIC_1.0" = libc::strerror;
    "fi_fabric", "FABRIC_1.1" = objects::open_fabric;
    "fi_getinfo", "FABRIC_1.3" = get_info;
    "fi_dupinfo", "FABRIC_1.3" = copy_info;
    "fi_freeinfo", "FABRIC_1.3" = free_info;
}

/// `STRICT_FABRIC_NAME` makes it pass for a real provider, and have that one's quirks too.
pub static NAME: LazyLock<CString> =
    LazyLock::new(|| CString::new(std::env::var("STRICT_FABRIC_NAME").unwrap_or("strict".into())).unwrap());
/// With `STRICT_FABRIC_BROKEN` set, this better provider is offered too, and cannot be opened.
const BROKEN: &CStr = c"cxi";
const MODE: u64 = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV;
const MR_MODE: c_int = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;

pub fn passes_for(names: &[&CStr]) -> bool {
    names.contains(&NAME.as_c_str())
}

/// An `fi_info` and what it points to. Its strings are static.
#[derive(Default)]
#[repr(C)]
struct Info {
    info: fi_info,
    transmit: fi_tx_attr,
    receive: fi_rx_attr,
    endpoint: fi_ep_attr,
    domain: fi_domain_attr,
    fabric: fi_fabric_attr,
}

impl Info {
    fn publish(self) -> *mut fi_info {
        let this = Box::leak(Box::new(self));
        this.info.tx_attr = &mut this.transmit;
        this.info.rx_attr = &mut this.receive;
        this.info.ep_attr = &mut this.endpoint;
        this.info.domain_attr = &mut this.domain;
        this.info.fabric_attr = &mut this.fabric;
        std::ptr::from_mut(this).cast()
    }
}

extern "C" fn release() -> u32 {
    version(1, 22)
}

unsafe extern "C" fn get_info(
    _version: u32,
    _node: *const c_char,
    _service: *const c_char,
    _flags: u64,
    hints: *const fi_info,
    list: *mut *mut fi_info,
) -> c_int {
    // SAFETY: hints come from `copy_info`.
    let hints = unsafe { &*hints.cast::<Info>() };
    if hints.info.mode & MODE != MODE
        || hints.domain.mr_mode & MR_MODE != MR_MODE
        || hints.info.caps & !(FI_MSG | FI_RMA | FI_ATOMIC) != 0
        || hints.transmit.msg_order != 0
        || hints.endpoint.type_ != FI_EP_RDM
    {
        return -FI_ENODATA;
    }
    let size = if passes_for(&[c"opx", c"psm2", c"psm3"]) { usize::MAX } else { QUEUE_DEPTH };
    let caps = hints.info.caps | FI_LOCAL_COMM | FI_REMOTE_COMM;
    let offer = |name: &CStr, next| {
        let name = name.as_ptr().cast_mut();
        Info {
            info: fi_info { next, caps, mode: MODE, ..Default::default() },
            transmit: fi_tx_attr { size, iov_limit: 1, rma_iov_limit: 1, ..Default::default() },
            receive: fi_rx_attr { size, iov_limit: 1, ..Default::default() },
            endpoint: fi_ep_attr { type_: FI_EP_RDM, max_msg_size: MAX_RMA, ..Default::default() },
            domain: fi_domain_attr { name, mr_mode: MR_MODE, mr_key_size: 8, ..hints.domain },
            fabric: fi_fabric_attr { name, prov_name: name, fabric: null_mut(), ..Default::default() },
        }
        .publish()
    };
    let broken = std::env::var_os("STRICT_FABRIC_BROKEN").map_or(null_mut(), |_| offer(BROKEN, null_mut()));
    // SAFETY: the caller gives room for the answer.
    unsafe { *list = offer(&NAME, broken) };
    0
}

unsafe extern "C" fn copy_info(original: *const fi_info) -> *mut fi_info {
    // SAFETY: every `fi_info` is the start of an `Info`, which is plain data.
    let mut copy = if original.is_null() { Info::default() } else { unsafe { original.cast::<Info>().read() } };
    copy.info.next = null_mut();
    copy.publish()
}

unsafe extern "C" fn free_info(info: *mut fi_info) {
    if !info.is_null() {
        // SAFETY: `publish` made it, and any that follows it.
        unsafe { free_info(Box::from_raw(info.cast::<Info>()).info.next) }
    }
}
