//! The calls that post operations and read completions.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use libfabric_sys::*;

use crate::adapter::Target;
use crate::memory::Buffer;
use crate::objects::enter;
use crate::queues::{Finished, Operation, Work};
use crate::{MAX_MESSAGE, MAX_RMA};

const TRY_AGAIN: isize = -FI_EAGAIN as isize;

fn buffer(start: *const c_void, len: usize, descriptor: *mut c_void) -> Buffer {
    Buffer { start: start as usize, len, descriptor: descriptor as usize }
}

fn operation(work: Work, buffer: Buffer, peer: fi_addr_t, context: *mut c_void) -> Operation {
    Operation { work, buffer, peer, context: context as usize, lists: Vec::new() }
}

/// A list of one, and what it holds now.
fn list<T>(entry: *const T) -> (Buffer, Vec<u8>) {
    let list = buffer(entry.cast(), size_of::<T>(), ptr::null_mut());
    (list, list.load())
}

/// # Safety
/// The arguments follow libfabric's contract, as in every function below.
unsafe fn post(endpoint: *mut fid_ep, operation: Operation) -> isize {
    // SAFETY: the caller's promise.
    let (node, mut queues) = unsafe { enter(endpoint) };
    let len = operation.buffer.len;
    match operation.work {
        Work::Receive => {}
        Work::Send => require!(len <= MAX_MESSAGE, "a send of {len} bytes exceeds the limit of {MAX_MESSAGE}"),
        Work::Write { .. } | Work::Read { .. } => {
            require!(len <= MAX_RMA, "a transfer of {len} bytes exceeds the limit of {MAX_RMA}")
        }
        Work::Atomic { .. } => require!(queues.has_atomics, "an atomic, though FI_ATOMIC was not asked for"),
    }
    if queues.post(node, operation) { 0 } else { TRY_AGAIN }
}

unsafe fn from_message(work: Work, message: &fi_msg, flags: u64) -> Operation {
    require!(message.iov_count == 1, "{} buffers exceed the limit of 1", message.iov_count);
    require!(!message.desc.is_null(), "a local buffer has no descriptor");
    require!(flags & FI_INJECT == 0, "FI_INJECT exceeds the limit of 0 bytes");
    // SAFETY: libfabric's contract.
    let source = unsafe { buffer((*message.msg_iov).iov_base, (*message.msg_iov).iov_len, *message.desc) };
    let lists = vec![list(message.msg_iov), list(message.desc)];
    Operation { lists, ..operation(work, source, message.addr, message.context) }
}

pub unsafe extern "C" fn receive(
    endpoint: *mut fid_ep,
    start: *mut c_void,
    len: usize,
    descriptor: *mut c_void,
    peer: fi_addr_t,
    context: *mut c_void,
) -> isize {
    // SAFETY: libfabric's contract.
    unsafe { post(endpoint, operation(Work::Receive, buffer(start, len, descriptor), peer, context)) }
}

pub unsafe extern "C" fn send(endpoint: *mut fid_ep, message: *const fi_msg, flags: u64) -> isize {
    // SAFETY: libfabric's contract.
    unsafe { post(endpoint, from_message(Work::Send, &*message, flags)) }
}

pub unsafe extern "C" fn write(endpoint: *mut fid_ep, message: *const fi_msg_rma, flags: u64) -> isize {
    // SAFETY: libfabric's contract.
    unsafe {
        let fi_msg_rma { msg_iov, desc, iov_count, addr, rma_iov, rma_iov_count, context, data } = *message;
        require!(rma_iov_count == 1, "{rma_iov_count} targets exceed the limit of 1");
        let target = Target { key: (*rma_iov).key, address: (*rma_iov).addr };
        let work = Work::Write { target, delivered: flags & FI_DELIVERY_COMPLETE != 0 };
        let mut operation = from_message(work, &fi_msg { msg_iov, desc, iov_count, addr, context, data }, flags);
        require!((*rma_iov).len == operation.buffer.len, "a write's source and target differ in length");
        operation.lists.push(list(rma_iov));
        post(endpoint, operation)
    }
}

pub unsafe extern "C" fn read(
    endpoint: *mut fid_ep,
    start: *mut c_void,
    len: usize,
    descriptor: *mut c_void,
    peer: fi_addr_t,
    address: u64,
    key: u64,
    context: *mut c_void,
) -> isize {
    let work = Work::Read { target: Target { key, address } };
    // SAFETY: libfabric's contract.
    unsafe { post(endpoint, operation(work, buffer(start, len, descriptor), peer, context)) }
}

pub unsafe extern "C" fn fetch_atomic(
    endpoint: *mut fid_ep,
    operand: *const c_void,
    count: usize,
    descriptor: *mut c_void,
    result: *mut c_void,
    result_descriptor: *mut c_void,
    peer: fi_addr_t,
    address: u64,
    key: u64,
    datatype: fi_datatype,
    op: fi_op,
    context: *mut c_void,
) -> isize {
    require!(op != FI_CSWAP, "FI_CSWAP needs fi_compare_atomic");
    // SAFETY: libfabric's contract. The operand stands in for the value to compare, which only FI_CSWAP uses.
    unsafe {
        compare_atomic(
            endpoint,
            operand,
            count,
            descriptor,
            operand,
            descriptor,
            result,
            result_descriptor,
            peer,
            address,
            key,
            datatype,
            op,
            context,
        )
    }
}

pub unsafe extern "C" fn compare_atomic(
    endpoint: *mut fid_ep,
    operand: *const c_void,
    count: usize,
    descriptor: *mut c_void,
    compare: *const c_void,
    compare_descriptor: *mut c_void,
    result: *mut c_void,
    result_descriptor: *mut c_void,
    peer: fi_addr_t,
    address: u64,
    key: u64,
    datatype: fi_datatype,
    op: fi_op,
    context: *mut c_void,
) -> isize {
    require!(count == 1, "an atomic on {count} words exceeds the limit of 1");
    let Some(width) = width(datatype) else { return -libc::EOPNOTSUPP as isize };
    let (operand, compare) = (buffer(operand, width, descriptor), buffer(compare, width, compare_descriptor));
    let work = Work::Atomic { target: Target { key, address }, op, operand, compare };
    // SAFETY: libfabric's contract.
    unsafe { post(endpoint, operation(work, buffer(result, width, result_descriptor), peer, context)) }
}

fn width(datatype: fi_datatype) -> Option<usize> {
    match datatype {
        FI_UINT32 => Some(4),
        FI_UINT64 => Some(8),
        _ => None,
    }
}

pub unsafe extern "C" fn query_atomic(
    _: *mut fid_domain,
    datatype: fi_datatype,
    _: fi_op,
    attributes: *mut fi_atomic_attr,
    _flags: u64,
) -> c_int {
    let Some(size) = width(datatype) else { return -libc::EOPNOTSUPP };
    // SAFETY: libfabric's contract.
    unsafe { *attributes = fi_atomic_attr { count: 1, size } };
    0
}

pub unsafe extern "C" fn read_completions(cq: *mut fid_cq, entries: *mut c_void, room: usize) -> isize {
    // SAFETY: libfabric's contract.
    let (node, mut queues) = unsafe { enter(cq) };
    queues.progress(node);
    let count = queues.finished.iter().take(room).take_while(|finished| finished.outcome.is_ok()).count();
    for index in 0..count {
        let Some(Finished { operation, outcome: Ok(len) }) = queues.complete() else { unreachable!("it was counted") };
        let entry = fi_cq_msg_entry { op_context: operation.context as *mut c_void, flags: operation.flag(), len };
        // SAFETY: there is room for it.
        unsafe { entries.cast::<fi_cq_msg_entry>().add(index).write(entry) };
    }
    match count {
        0 if queues.finished.is_empty() => TRY_AGAIN,
        0 => -(FI_EAVAIL as isize),
        _ => count as isize,
    }
}

pub unsafe extern "C" fn read_failure(cq: *mut fid_cq, entry: *mut fi_cq_err_entry, _flags: u64) -> isize {
    // SAFETY: libfabric's contract.
    let (_, mut queues) = unsafe { enter(cq) };
    let Some(&Finished { outcome: Err(err), .. }) = queues.finished.front() else { return TRY_AGAIN };
    let operation = queues.complete().expect("there is one").operation;
    let (op_context, flags) = (operation.context as *mut c_void, operation.flag());
    // SAFETY: libfabric's contract.
    unsafe { *entry = fi_cq_err_entry { op_context, flags, err, ..Default::default() } };
    1
}

pub extern "C" fn describe_failure(
    _: *mut fid_cq,
    _: c_int,
    _: *const c_void,
    _: *mut c_char,
    _: usize,
) -> *const c_char {
    c"the peer's endpoint is gone".as_ptr()
}

pub unsafe extern "C" fn try_wait(fabric: *mut fid_fabric, _: *mut *mut fid, _count: c_int) -> c_int {
    require!(!crate::exports::passes_for(&[c"psm2", c"psm3"]), "a sleep on a descriptor that no arrival signals");
    // SAFETY: libfabric's contract.
    let (node, mut queues) = unsafe { enter(fabric) };
    if queues.arm(node) { 0 } else { -FI_EAGAIN }
}
