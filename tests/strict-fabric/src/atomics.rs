//! The calls that post atomics, each on one number of 4 or 8 bytes.

use std::ffi::{c_int, c_void};

use crate::abi::*;
use crate::calls::{Pointer, buffer, post, posts};
use crate::operation::{Flags, Operation, Target, Work};

/// A word in the user's process, and its descriptor.
type Word = (*const c_void, Pointer);

pub fn calls() -> *mut fi_ops_atomic {
    table!(fi_ops_atomic: write = update, inject = inject, readwrite = fetch, compwrite = compare,
        writevalid = is_valid, readwritevalid = is_valid, compwritevalid = is_valid)
}

/// Floating-point numbers can only be read, swapped and added: providers differ in how they order NaN and -0.
fn width(datatype: fi_datatype, op: fi_op) -> Option<usize> {
    match datatype {
        FI_FLOAT if matches!(op, FI_ATOMIC_READ | FI_ATOMIC_WRITE | FI_SUM) => Some(4),
        FI_DOUBLE if matches!(op, FI_ATOMIC_READ | FI_ATOMIC_WRITE | FI_SUM) => Some(8),
        FI_INT32 | FI_UINT32 => Some(4),
        FI_INT64 | FI_UINT64 => Some(8),
        _ => None,
    }
}

fn atomic(
    (op, datatype, count): (fi_op, fi_datatype, usize),
    sources: &[Word],
    result: Option<Word>,
    (peer, address, key): (fi_addr_t, u64, u64),
    context: Pointer,
) -> Operation {
    require!(count == 1, "an atomic on {count} words exceeds the limit of 1");
    require!((op == FI_CSWAP) == (sources.len() == 2), "FI_CSWAP needs fi_compare_atomic, which takes nothing else");
    let width = width(datatype, op).unwrap_or_else(|| crate::broken(format_args!("an atomic on the type {datatype}")));
    let word = |(start, descriptor): Word| buffer(start, width, descriptor);
    Operation {
        work: Work::Atomic { target: Target { key, address }, op, datatype, width },
        peer,
        sources: sources.iter().copied().filter(|_| op != FI_ATOMIC_READ).map(word).collect(),
        dest: result.map(word).unwrap_or_default(),
        context: context as usize,
        lists: Vec::new(),
    }
}

posts! {
    update(operand: *const c_void, count: usize, desc: Pointer, peer: fi_addr_t, address: u64, key: u64,
        datatype: fi_datatype, op: fi_op, context: Pointer)
        = atomic((op, datatype, count), &[(operand, desc)], None, (peer, address, key), context), Flags::Default;
    inject(operand: *const c_void, count: usize, peer: fi_addr_t, address: u64, key: u64, datatype: fi_datatype, op: fi_op)
        = atomic((op, datatype, count), &[(operand, Pointer::default())], None, (peer, address, key), Pointer::default()),
        Flags::Inject;
    fetch(operand: *const c_void, count: usize, desc: Pointer, result: Pointer, result_desc: Pointer, peer: fi_addr_t,
        address: u64, key: u64, datatype: fi_datatype, op: fi_op, context: Pointer)
        = atomic((op, datatype, count), &[(operand, desc)], Some((result, result_desc)), (peer, address, key), context),
        Flags::Default;
    compare(operand: *const c_void, count: usize, desc: Pointer, compare: *const c_void, compare_desc: Pointer,
        result: Pointer, result_desc: Pointer, peer: fi_addr_t, address: u64, key: u64, datatype: fi_datatype, op: fi_op,
        context: Pointer)
        = atomic((op, datatype, count), &[(operand, desc), (compare, compare_desc)], Some((result, result_desc)),
            (peer, address, key), context),
        Flags::Default;
}

unsafe extern "C" fn is_valid(_: *mut fid_ep, datatype: fi_datatype, op: fi_op, count: *mut usize) -> c_int {
    // SAFETY: libfabric's contract.
    unsafe { *count = 1 };
    width(datatype, op).map_or(-libc::EOPNOTSUPP, |_| 0)
}

pub unsafe extern "C" fn query(
    _: *mut fid_domain,
    datatype: fi_datatype,
    op: fi_op,
    attributes: *mut fi_atomic_attr,
    _flags: u64,
) -> c_int {
    let Some(size) = width(datatype, op) else { return -libc::EOPNOTSUPP };
    // SAFETY: libfabric's contract.
    unsafe { *attributes = fi_atomic_attr { count: 1, size } };
    0
}
