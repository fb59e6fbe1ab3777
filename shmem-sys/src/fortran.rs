//! The routines of Fortran's bindings that are not just a C routine's with other types.

use std::ffi::{c_char, c_int, c_void};

use shmem_core::{Routine, fail};

use crate::arguments::array_mut;
use crate::constants::SHMEM_VENDOR_STRING;
use crate::{lock, memory};

/// What the compiler passes after the other arguments, by value, for a string.
pub type StringLength = usize;

/// The heap's routines count in these.
const WORD: usize = 4;
const BAD_LENGTH: c_int = -1;
const NO_ROOM: c_int = -2;

/// Fortran: `shmem_info_get_name`
pub unsafe fn info_get_name(r: Routine, name: *mut c_char, len: StringLength) {
    let padded = SHMEM_VENDOR_STRING.bytes().chain(std::iter::repeat(b' '));
    array_mut(r, "name", name.cast::<u8>(), len).iter_mut().zip(padded).for_each(|(slot, byte)| *slot = byte);
}

/// Fortran: `shmem_addr_accessible`
pub fn addr_accessible(r: Routine, addr: *const c_void, pe: c_int) -> c_int {
    memory::addr_accessible(r, addr, pe)
}

/// Fortran: `shmem_ptr`
pub fn pointer(r: Routine, dest: *const c_void, pe: c_int) -> *mut c_void {
    memory::pointer(r, dest, pe)
}

/// Stores what `allocate` gives for `length` words, and returns the routine's code. A failure leaves `addr` alone.
unsafe fn store_block(
    r: Routine,
    addr: *mut *mut c_void,
    length: c_int,
    abort: c_int,
    allocate: impl FnOnce(usize) -> *mut c_void,
) -> c_int {
    match (length > 0).then(|| allocate(length as usize * WORD)) {
        None if abort != 0 => fail(r, format_args!("length is {length}; ask for 1 word or more")),
        None => BAD_LENGTH,
        Some(block) if block.is_null() && abort != 0 => fail(r, "the heap has no room, and abort is not 0"),
        Some(block) if block.is_null() => NO_ROOM,
        Some(block) => (addr.replace(block) != block).into(),
    }
}

/// Fortran: `shpalloc`
pub unsafe fn shpalloc(r: Routine, addr: *mut *mut c_void, length: c_int, errcode: *mut c_int, abort: c_int) {
    // The pointer may be undefined.
    addr.write(std::ptr::null_mut());
    errcode.write(store_block(r, addr, length, abort, |size| memory::malloc(r, size)).min(0));
}

/// The status is 1 if the block has moved.
///
/// Fortran: `shpclmove`
pub unsafe fn shpclmove(r: Routine, addr: *mut *mut c_void, length: c_int, status: *mut c_int, abort: c_int) {
    status.write(store_block(r, addr, length, abort, |size| memory::realloc(r, *addr, size)));
}

/// Fortran: `shpdeallc`
/// Skipped at exit.
pub unsafe fn shpdeallc(r: Routine, addr: *mut *mut c_void, errcode: *mut c_int, _abort: c_int) {
    memory::free(r, *addr);
    errcode.write(0);
}

/// A lock may be a default integer, which has no room for a queue's node as C's has. So it is a lock on one PE, chosen by
/// its place in a page, which is the same on all.
fn home(r: Routine, lock: *mut c_int) -> c_int {
    (lock.addr() % 4096 / WORD) as c_int % shmem_core::job::n_pes(r)
}

/// Fortran: `shmem_set_lock`
pub unsafe fn set_lock(r: Routine, lock: *mut c_int) {
    lock::set_lock_at(r, lock.cast(), home(r, lock));
}

/// Fortran: `shmem_test_lock`
pub unsafe fn test_lock(r: Routine, lock: *mut c_int) -> c_int {
    lock::test_lock_at(r, lock.cast(), home(r, lock))
}

/// Fortran: `shmem_clear_lock`
/// Skipped at exit.
pub unsafe fn clear_lock(r: Routine, lock: *mut c_int) {
    lock::clear_lock_at(r, lock.cast(), home(r, lock));
}
