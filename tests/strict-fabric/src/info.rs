//! `fi_getinfo`: the personality's description, cut to the user's hints.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::{null, null_mut};

use crate::abi::*;
use crate::settings::{SETTINGS, personality};

/// The provider that `STRICT_FABRIC_BROKEN` adds.
const BROKEN: &CStr = c"cxi";
/// Adapter N is at `fab0:1N:00.0`, where no real device is.
const PCI_DOMAIN: u16 = 0xfab0;
const COMMUNICATION: u64 = FI_LOCAL_COMM | FI_REMOTE_COMM;
const DIRECTIONS: u64 = FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;

/// An `fi_info` and what it points to. Its strings and its adapter are never freed.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Info {
    pub info: fi_info,
    pub transmit: fi_tx_attr,
    pub receive: fi_rx_attr,
    pub endpoint: fi_ep_attr,
    pub domain: fi_domain_attr,
    pub fabric: fi_fabric_attr,
}

impl Info {
    /// # Safety
    /// `info` and each of its attributes is null or valid.
    pub unsafe fn read(info: *const fi_info) -> Info {
        unsafe fn or_default<T: Copy + Default>(pointer: *const T) -> T {
            // SAFETY: the caller's promise.
            unsafe { pointer.as_ref() }.copied().unwrap_or_default()
        }
        // SAFETY: the caller's promise.
        unsafe {
            let info = or_default(info);
            Info {
                info: fi_info { next: null_mut(), ..info },
                transmit: or_default(info.tx_attr),
                receive: or_default(info.rx_attr),
                endpoint: or_default(info.ep_attr),
                domain: or_default(info.domain_attr),
                fabric: or_default(info.fabric_attr),
            }
        }
    }

    fn publish(self) -> *mut fi_info {
        let this = Box::leak(Box::new(self));
        this.info.tx_attr = &mut this.transmit;
        this.info.rx_attr = &mut this.receive;
        this.info.ep_attr = &mut this.endpoint;
        this.info.domain_attr = &mut this.domain;
        this.info.fabric_attr = &mut this.fabric;
        std::ptr::from_mut(this).cast()
    }

    /// The number of the adapter that an entry from `get` describes.
    pub fn adapter(&self) -> usize {
        // SAFETY: such an entry has a name.
        let name = unsafe { CStr::from_ptr(self.domain.name) };
        (0..SETTINGS.adapters).find(|&adapter| domain_name(adapter).as_bytes() == name.to_bytes()).expect("it is ours")
    }
}

fn domain_name(adapter: usize) -> String {
    personality().domain.replace('#', &adapter.to_string())
}

fn forever(text: String) -> *mut c_char {
    CString::new(text).expect("there is no NUL").into_raw()
}

fn nic(adapter: usize) -> *mut fid_nic {
    const PCI: c_int = 1;
    const UP: c_int = 2;
    let device = Device { name: forever(domain_name(adapter)), others: [null(); 5] };
    let bus = Bus { kind: PCI, domain: PCI_DOMAIN, bus: 0x10 + adapter as u8, device: 0, function: 0 };
    let link = Port { address: null(), mtu: 4096, speed: 200_000_000_000, state: UP, network: null() };
    let (device, bus, link) = (Box::leak(Box::new(device)), Box::leak(Box::new(bus)), Box::leak(Box::new(link)));
    Box::into_raw(Box::new(Nic { fid: fid::default(), device, bus, link, provider: null_mut() })).cast()
}

/// What the provider answers to `hints`, but for names. prov/util/src/util_attr.c has the rules.
fn answer(hints: &Info) -> Option<Info> {
    let own = personality();
    let capabilities = FI_MSG | FI_RMA | FI_ATOMIC | COMMUNICATION | DIRECTIONS | own.capabilities;
    let mr_mode = own.mr_mode | own.optional_mr_mode & hints.domain.mr_mode;
    let inject = own.inject_unregistered.filter(|_| mr_mode & FI_MR_LOCAL == 0).unwrap_or(own.inject);
    if hints.info.mode & own.mode != own.mode
        || hints.domain.mr_mode & own.mr_mode != own.mr_mode
        || hints.info.caps & !capabilities != 0
        || (hints.transmit.msg_order | hints.receive.msg_order) & !own.order != 0
        || hints.transmit.inject_size > inject
        || hints.transmit.size.max(hints.receive.size) > own.depth
        || hints.endpoint.type_ != FI_EP_RDM
    {
        return None;
    }

    let caps = hints.info.caps | if hints.info.caps & COMMUNICATION == 0 { COMMUNICATION } else { 0 };
    let hidden = if caps & FI_ATOMIC == 0 { 0 } else { own.order_hidden_by_atomics };
    let order = |asked| if own.orders_on_request { asked } else { own.order & !hidden };
    let [max_order_raw_size, max_order_war_size, max_order_waw_size] =
        if hidden == 0 { own.ordered_sizes } else { [0; 3] };
    let asked_or = |asked, default| if asked == 0 { default } else { asked };
    Some(Info {
        info: fi_info { caps, mode: own.mode, ..Default::default() },
        transmit: fi_tx_attr {
            caps,
            op_flags: hints.transmit.op_flags,
            msg_order: order(hints.transmit.msg_order),
            inject_size: asked_or(hints.transmit.inject_size, inject),
            size: asked_or(hints.transmit.size, own.depth),
            iov_limit: 1,
            rma_iov_limit: 1,
            ..Default::default()
        },
        receive: fi_rx_attr {
            caps,
            op_flags: hints.receive.op_flags,
            msg_order: order(hints.receive.msg_order),
            size: asked_or(hints.receive.size, own.depth),
            iov_limit: 1,
            ..Default::default()
        },
        endpoint: fi_ep_attr {
            type_: FI_EP_RDM,
            max_msg_size: own.max_rma,
            max_order_raw_size,
            max_order_war_size,
            max_order_waw_size,
            ..Default::default()
        },
        domain: fi_domain_attr { mr_mode, mr_key_size: own.key_bytes, ep_cnt: 128, ..hints.domain },
        fabric: fi_fabric_attr { prov_version: own.release, ..Default::default() },
    })
}

pub unsafe extern "C" fn get(
    _version: u32,
    _node: *const c_char,
    _service: *const c_char,
    _flags: u64,
    hints: *const fi_info,
    list: *mut *mut fi_info,
) -> c_int {
    // SAFETY: libfabric's contract.
    let Some(answer) = answer(&unsafe { Info::read(hints) }) else { return -FI_ENODATA };
    let entry = |provider: &CStr, adapter, next| {
        let mut entry = answer;
        let subnet = if SETTINGS.subnets { format!("{adapter}") } else { String::new() };
        (entry.info.next, entry.info.nic) = (next, nic(adapter));
        entry.domain.name =
            forever(if provider == personality().provider { domain_name(adapter) } else { "cxi0".into() });
        entry.fabric.name = forever(format!("{}{subnet}", personality().fabric));
        entry.fabric.prov_name = provider.as_ptr().cast_mut();
        entry.publish()
    };
    let last = if SETTINGS.offers_broken { entry(BROKEN, 0, null_mut()) } else { null_mut() };
    let first = (0..SETTINGS.adapters).rfold(last, |next, adapter| entry(personality().provider, adapter, next));
    // SAFETY: the caller gives room for the answer.
    unsafe { *list = first };
    0
}

pub unsafe extern "C" fn copy(original: *const fi_info) -> *mut fi_info {
    // SAFETY: libfabric's contract.
    unsafe { Info::read(original) }.publish()
}

pub unsafe extern "C" fn free(info: *mut fi_info) {
    if !info.is_null() {
        // SAFETY: `publish` made it, and any that follows it.
        unsafe { free(Box::from_raw(info.cast::<Info>()).info.next) }
    }
}
