//! The `static inline` functions of libfabric's headers, which bindgen leaves out.

use std::ffi::{c_char, c_int, c_void};

use crate::bindings::*;

/// Defines functions that call a slot in one of their first argument's tables. Every slot used here is older than
/// release 1.17, so no table is too short for it. `$absent` is what comes of a slot that is null.
macro_rules! inline {
    ($absent:expr; $($name:ident($object:ident: $class:ty $(, $argument:ident: $type:ty)*) -> $result:ty = $($table:ident).+ [$slot:ident];)*) => {$(
        /// # Safety
        /// The object is open, and the arguments are as the manual page of this name demands.
        #[inline]
        #[allow(clippy::too_many_arguments)]
        pub unsafe fn $name($object: *mut $class $(, $argument: $type)*) -> $result {
            // SAFETY: the caller's promise; an object's tables live as long as it does.
            unsafe {
                match (*$object).$($table).+.as_ref().and_then(|table| table.$slot) {
                    Some(call) => call($object.cast() $(, $argument as _)*),
                    None => $absent as $result,
                }
            }
        }
    )*};
}

type Pointer = *mut c_void;

inline! {
    -FI_ENOSYS;

    fi_close(object: fid) -> c_int = ops[close];
    fi_control(object: fid, command: u32, argument: Pointer) -> c_int = ops[control];

    fi_domain(fabric: fid_fabric, info: *mut fi_info, domain: *mut *mut fid_domain, context: Pointer) -> c_int
        = ops[domain];
    fi_trywait(fabric: fid_fabric, objects: *mut *mut fid, count: c_int) -> c_int = ops[trywait];
    fi_wait_open(fabric: fid_fabric, attributes: *mut fi_wait_attr, set: *mut *mut fid_wait) -> c_int = ops[wait_open];
    fi_wait(set: fid_wait, timeout: c_int) -> c_int = ops[wait];

    fi_av_open(domain: fid_domain, attributes: *mut fi_av_attr, av: *mut *mut fid_av, context: Pointer) -> c_int
        = ops[av_open];
    fi_cq_open(domain: fid_domain, attributes: *mut fi_cq_attr, cq: *mut *mut fid_cq, context: Pointer) -> c_int
        = ops[cq_open];
    fi_endpoint(domain: fid_domain, info: *mut fi_info, ep: *mut *mut fid_ep, context: Pointer) -> c_int
        = ops[endpoint];
    fi_query_atomic(domain: fid_domain, datatype: fi_datatype, op: fi_op, attributes: *mut fi_atomic_attr, flags: u64)
        -> c_int = ops[query_atomic];
    fi_mr_reg(domain: fid_domain, buffer: *const c_void, len: usize, access: u64, offset: u64, key: u64, flags: u64,
        mr: *mut *mut fid_mr, context: Pointer) -> c_int = mr[reg];
    fi_mr_bind(mr: fid_mr, to: *mut fid, flags: u64) -> c_int = fid.ops[bind];

    fi_av_insert(av: fid_av, names: *const c_void, count: usize, addresses: *mut fi_addr_t, flags: u64, context: Pointer)
        -> c_int = ops[insert];

    fi_cq_readerr(cq: fid_cq, entry: *mut fi_cq_err_entry, flags: u64) -> isize = ops[readerr];

    fi_ep_bind(ep: fid_ep, to: *mut fid, flags: u64) -> c_int = fid.ops[bind];
    fi_getname(ep: fid_ep, name: Pointer, len: *mut usize) -> c_int = cm[getname];
    fi_getopt(ep: fid_ep, level: u32, option: u32, value: Pointer, len: *mut usize) -> c_int = ops[getopt];
    fi_setopt(ep: fid_ep, level: u32, option: u32, value: *const c_void, len: usize) -> c_int = ops[setopt];

    fi_recv(ep: fid_ep, buffer: Pointer, len: usize, descriptor: Pointer, from: fi_addr_t, context: Pointer) -> isize
        = msg[recv];
    fi_recvmsg(ep: fid_ep, message: *const fi_msg, flags: u64) -> isize = msg[recvmsg];
    fi_sendmsg(ep: fid_ep, message: *const fi_msg, flags: u64) -> isize = msg[sendmsg];
    fi_readmsg(ep: fid_ep, message: *const fi_msg_rma, flags: u64) -> isize = rma[readmsg];
    fi_fetch_atomic(ep: fid_ep, operand: *const c_void, count: usize, descriptor: Pointer, result: Pointer,
        result_descriptor: Pointer, to: fi_addr_t, address: u64, key: u64, datatype: fi_datatype, op: fi_op,
        context: Pointer) -> isize = atomic[readwrite];
    fi_compare_atomic(ep: fid_ep, operand: *const c_void, count: usize, descriptor: Pointer, compare: *const c_void,
        compare_descriptor: Pointer, result: Pointer, result_descriptor: Pointer, to: fi_addr_t, address: u64, key: u64,
        datatype: fi_datatype, op: fi_op, context: Pointer) -> isize = atomic[compwrite];
}

// Every queue has its slot, and so has every endpoint with `FI_RMA`. As libfabric's headers do, these take that for granted.
inline! {
    never_null();

    fi_cq_read(cq: fid_cq, entries: Pointer, count: usize) -> isize = ops[read];
    fi_writemsg(ep: fid_ep, message: *const fi_msg_rma, flags: u64) -> isize = rma[writemsg];
    fi_inject_write(ep: fid_ep, buffer: *const c_void, len: usize, to: fi_addr_t, address: u64, key: u64) -> isize
        = rma[inject];
    fi_read(ep: fid_ep, buffer: Pointer, len: usize, descriptor: Pointer, from: fi_addr_t, address: u64, key: u64,
        context: Pointer) -> isize = rma[read];
}

/// # Safety
/// It is never called.
#[inline(always)]
unsafe fn never_null() -> isize {
    // SAFETY: the caller's promise.
    unsafe { std::hint::unreachable_unchecked() }
}

/// The provider's own words for a failed completion, or null.
///
/// # Safety
/// The queue is open, and has not been read since `fi_cq_readerr` filled `entry`.
pub unsafe fn fi_cq_strerror(cq: *mut fid_cq, entry: &fi_cq_err_entry, buffer: &mut [c_char]) -> *const c_char {
    // SAFETY: the caller's promise.
    unsafe {
        match (*(*cq).ops).strerror {
            Some(call) => call(cq, entry.prov_errno, entry.err_data, buffer.as_mut_ptr(), buffer.len()),
            None => std::ptr::null(),
        }
    }
}
