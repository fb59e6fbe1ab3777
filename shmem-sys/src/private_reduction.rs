//! Extensions: reductions on buffers in any memory, to one root or to all.

use std::cell::RefCell;
use std::ffi::{c_int, c_long, c_void};

use shmem_core::exact::Real;
use shmem_core::operator::{Located, Operator};
use shmem_core::{Dst, Routine, Src, fail};

use crate::arguments::{array, array_mut, dst, require, show_arrays, store};
use crate::constants::SHMEMX_ALL_PES;
use crate::shmem_team_t;

pub type shmemx_operator_t = Option<unsafe extern "C" fn(*mut c_void, *const c_void, usize, *mut c_void)>;

/// `in_order` is for an operator that may not commute.
unsafe fn reduce_to(
    r: Routine,
    team: shmem_team_t,
    dest: *mut u8,
    source: *const u8,
    count: usize,
    op: Operator,
    root: c_int,
    in_order: bool,
) -> c_int {
    let team = team.guard(r);
    if count.checked_mul(op.size()).is_none_or(|len| len > isize::MAX as usize) {
        fail(r, format_args!("{count} elements are more than memory holds; check the count"));
    }
    if count > 0 {
        require(r, "source", source);
        if root == SHMEMX_ALL_PES || root == team.my_pe() {
            require(r, "dest", dest);
        }
    }
    let (dest, source) = (Dst::new(dest, count * op.size()), Src::new(source, count * op.size()));
    match root {
        SHMEMX_ALL_PES if in_order => team.reduce_in_order(dest, source, op),
        SHMEMX_ALL_PES => team.reduce(dest, source, op),
        _ => team.reduce_to(dest, source, op, root, in_order),
    }
    0
}

/// The reduce_to routines take any memory, and dest may be source. They leave the result on pe_root alone, whose dest is
/// the only one used, or on every member if it is SHMEMX_ALL_PES.
///
/// C: `shmemx_{ARITHMETIC}_(sum|prod)_reduce_to`, `shmemx_{RMA}_(max|min)_reduce_to`, `shmemx_{LOGIC}_(and|or|xor)_reduce_to`
/// C11: `shmemx_()_reduce_to`
pub unsafe fn typed_reduce_to<T>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nreduce: usize,
    pe_root: c_int,
    op: Operator,
) -> c_int {
    reduce_to(r, team, dest.cast(), source.cast(), nreduce, op, pe_root, false)
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// Reduces elements of `size` bytes with the user's operator, which must be associative but need not commute: operands
/// keep the order of the team.
///
/// C: `shmemx_user_reduce_to`
pub unsafe fn user_reduce_to(
    r: Routine,
    team: shmem_team_t,
    dest: *mut c_void,
    source: *const c_void,
    nreduce: usize,
    size: usize,
    op: shmemx_operator_t,
    user: *mut c_void,
    pe_root: c_int,
) -> c_int {
    let Some(op) = op else { fail(r, "op is NULL; pass a function") };
    if size == 0 {
        fail(r, "size is 0; give the size of an element in bytes");
    }
    let alignment = align_of::<CacheLine>().min(1 << size.trailing_zeros());
    let copy = RefCell::new(Vec::new());
    let combine = |out: Dst, left: Src, right: Src| {
        let (mut right, mut copy) = (right.part(0, out.len()), copy.borrow_mut());
        // The user's function works in place on the left, and may expect its type's alignment.
        if right.ptr() == out.ptr() || !right.ptr().addr().is_multiple_of(alignment) {
            copy.resize(out.len().div_ceil(size_of::<CacheLine>()), CacheLine([0; 64]));
            let aligned = Dst::new(copy.as_mut_ptr(), out.len());
            aligned.copy_from(right);
            right = aligned.src();
        }
        out.copy_from(left.part(0, out.len()));
        op(out.ptr().cast(), right.ptr().cast(), out.len() / size, user);
    };
    reduce_to(r, team, dest.cast(), source.cast(), nreduce, Operator::new(size, &combine), pe_root, true)
}

/// For each element, the greatest value on any member, and the location that came with it. Among equal values the least
/// location wins, and a NaN loses to any number. If source_locations is NULL, the location is the member's number.
/// Buffers may be any memory, and the results may replace the sources.
///
/// C: `shmemx_{RMA}_(maxloc|minloc)_reduce`
/// C11: `shmemx_()_reduce`
#[inline(never)]
pub unsafe fn reduce_located<T: Copy>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    dest_locations: *mut c_long,
    source: *const T,
    source_locations: *const c_long,
    nreduce: usize,
    op: Operator,
) -> c_int {
    let (team, count) = (team.guard(r), nreduce);
    show_arrays(r, [("dest", dest), ("source", source)], count);
    show_arrays(r, [("dest_locations", dest_locations), ("source_locations", source_locations)], count);
    let location = |i: usize| if source_locations.is_null() { team.my_pe().into() } else { *source_locations.add(i) };
    // The pairs are a copy, so they are made a piece at a time. All members first compare the whole count.
    const PIECE: usize = 64 << 10;
    if count > PIECE {
        team.agree(&format!("a reduction of {count} elements")).unwrap_or_else(|error| fail(r, error));
    }
    for start in (0..count.max(1)).step_by(PIECE) {
        let piece = start..count.min(start + PIECE);
        let values = piece.clone().zip(&array(r, "source", source, count)[piece.clone()]);
        let mut pairs: Vec<_> = values.map(|(i, &value)| Located { value, location: location(i) }).collect();
        let in_place = dst(r, pairs.as_mut_ptr(), pairs.len());
        team.reduce(in_place, in_place.src(), op);
        let values = &mut array_mut(r, "dest", dest, count)[piece.clone()];
        let results = values.iter_mut().zip(&mut array_mut(r, "dest_locations", dest_locations, count)[piece]);
        results.zip(pairs).for_each(|((value, location), pair)| (*value, *location) = (pair.value, pair.location));
    }
    0
}

/// dest[j] is the sum of source[i * nsums + j] over every i below nterms on every member, rounded once: its bits do not
/// depend on how the terms are spread. Each member gives its own nterms. Buffers may be any memory, and may be the same.
///
/// C: `shmemx_{REAL}_exact_sum`
/// C11: `shmemx_exact_sum`
pub unsafe fn exact_sum<T: Real>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    source: *const T,
    nsums: usize,
    nterms: usize,
) -> c_int {
    show_arrays(r, [("dest", dest)], nsums);
    show_arrays(r, [("source", source)], nsums.saturating_mul(nterms));
    let terms = array(r, "source", source, nsums.saturating_mul(nterms));
    let sums = team.guard(r).exact_sums(terms, nsums);
    array_mut(r, "dest", dest, nsums).copy_from_slice(&sums);
    0
}

/// The sum of x[i] * y[i] over every i below nelems on every member, with exact products and one rounding. Each member
/// gives its own nelems. Buffers may be any memory.
///
/// C: `shmemx_{REAL}_exact_dot`
/// C11: `shmemx_exact_dot`
pub unsafe fn exact_dot<T: Real>(
    r: Routine,
    team: shmem_team_t,
    dest: *mut T,
    x: *const T,
    y: *const T,
    nelems: usize,
) -> c_int {
    show_arrays(r, [("x", x), ("y", y)], nelems);
    let (x, y) = (array(r, "x", x, nelems), array(r, "y", y, nelems));
    store(r, "dest", dest, team.guard(r).exact_dot(x, y));
    0
}
