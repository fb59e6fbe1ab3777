//! Assignments of which one side, or both, is a section on some image.

use shmem_core::array::{Action, Completion, Pattern, Shape, Strides, Transfer};
use shmem_core::{Routine, fail};

use crate::convert::convert;
use crate::descriptor::{DERIVED, Element, MAX_RANK};
use crate::image::image;
use crate::section::{Buffer, Dim, Section};
use crate::{component, private};

/// `to = from[pe]`.
pub unsafe fn get(r: Routine, to: &Section, from: &Section, pe: i32) {
    let holds_components = from.element.class == DERIVED && component::may_be_in(from.element.len);
    if is_empty(r, to, from)
        || to.element == from.element && !holds_components && try_move(r, Action::Get, from, to, pe)
    {
        return;
    }
    let mut values = fetch(r, from, pe);
    if holds_components {
        component::adopt(r, values.ptr(), from.len(), pe);
    }
    to.unpack(fit(r, values, from, to.element, to.count()).ptr());
}

/// `to[pe] = from`.
pub unsafe fn put(r: Routine, to: &Section, from: &Section, pe: i32) {
    if !(is_empty(r, to, from) || to.element == from.element && try_move(r, Action::Put, to, from, pe)) {
        store(r, to, Buffer::packed(r, from), from, pe);
    }
}

/// `to[to_pe] = from[from_pe]`.
pub unsafe fn copy(r: Routine, to: &Section, to_pe: i32, from: &Section, from_pe: i32) {
    if to_pe == image().pe {
        get(r, to, from, from_pe);
    } else if from_pe == image().pe {
        put(r, to, from, to_pe);
    } else if !is_empty(r, to, from) {
        store(r, to, fetch(r, from, from_pe), from, to_pe);
    }
}

/// Whether nothing is to be assigned. Sides that do not conform end the job.
#[inline(always)]
fn is_empty(r: Routine, to: &Section, from: &Section) -> bool {
    let (places, values) = (to.count(), from.count());
    if places != values && !from.is_scalar() && places != 0 && values != 0 {
        fail(r, format_args!("{values} elements are assigned to {places}: give both sides the same shape"));
    }
    places == 0 || values == 0 || to.element.len == 0
}

unsafe fn fetch(r: Routine, from: &Section, pe: i32) -> Buffer {
    let mut values = Buffer::new(r, from.len());
    move_packed(r, Action::Get, from, values.ptr(), pe);
    values
}

/// `values` holds the elements of `from`.
unsafe fn store(r: Routine, to: &Section, values: Buffer, from: &Section, pe: i32) {
    move_packed(r, Action::Put, to, fit(r, values, from, to.element, to.count()).ptr(), pe);
}

unsafe fn move_packed(r: Routine, action: Action, remote: &Section, packed: *mut u8, pe: i32) {
    if remote.len() != 0 {
        let is_moved = try_move(r, action, remote, &Section::packed(packed, remote.element, remote.count()), pe);
        assert!(is_moved, "packed elements suit any section");
    }
}

/// Converts the elements of `from`, which `values` holds, and repeats a scalar.
unsafe fn fit(r: Routine, mut values: Buffer, from: &Section, element: Element, count: usize) -> Buffer {
    let given = from.count();
    if (element, count) == (from.element, given) {
        return values;
    }
    let mut fitted = Buffer::new(r, count.saturating_mul(element.len));
    if element == from.element {
        fitted.ptr().copy_from(values.ptr(), given * element.len);
    } else {
        convert(r, fitted.ptr(), element, values.ptr(), from.element, given);
    }
    let (mut filled, len) = (given * element.len, count * element.len);
    while filled < len {
        let more = filled.min(len - filled);
        fitted.ptr().add(filled).copy_from(fitted.ptr(), more);
        filled += more;
    }
    fitted
}

/// Moves elements of one type with no copy in between, if both sides allow that.
#[inline(always)]
unsafe fn try_move(r: Routine, action: Action, remote: &Section, local: &Section, pe: i32) -> bool {
    let image = image();
    if pe == image.pe {
        let (own, extent) = (local.extent(), remote.extent());
        if own.start < extent.end && extent.start < own.end {
            return false;
        }
    }
    let is_packed = local.is_contiguous() && local.count() == remote.count();
    // Behind a vector subscript, `base` need not be an element.
    let first = remote.base.wrapping_offset(remote.list.as_ref().map_or(0, |list| list[0]));
    if !image.heap.contains(&first.addr()) {
        if is_packed {
            private::transfer(r, action, remote, local.base, pe);
        }
        return is_packed;
    }
    let ctx = if action == Action::Put { image.ctx_to_write(pe) } else { image.ctx() };
    if is_packed && remote.is_contiguous() {
        match action {
            Action::Put => ctx.put(r, remote.base, local.base, remote.len(), pe),
            _ => ctx.get(r, local.base, remote.base, remote.len(), pe),
        }
        return true;
    }
    // This common form has a fast path in the core.
    if let Some((block, Dim { count, stride })) = remote.rows() {
        let own_rows = local.rows().filter(|&(run, dim)| (run, dim.count) == (block, count));
        if let Some(own) = if is_packed { Some(block as isize) } else { own_rows.map(|(_, dim)| dim.stride) } {
            ctx.strided(r, action, remote.base, local.base, Strides { remote: stride, local: own, block, count }, pe);
            return true;
        }
    }
    let transfer = |first, pattern: Pattern| {
        ctx.transfer(r, &Transfer { action, remote: first, local: local.base, pattern, pe }, Completion::OnReturn);
    };
    match &remote.list {
        Some(list) if is_packed => {
            let lowest = remote.extent().start.wrapping_sub(remote.base.addr()) as isize;
            let indices = Vec::from_iter(list.iter().map(|offset| (offset - lowest) as usize));
            let pattern = Pattern::indexed(1, remote.element.len, &indices).unwrap_or_else(|error| fail(r, error));
            transfer(remote.base.wrapping_offset(lowest), pattern);
        }
        None if is_packed || local.list.is_none() && !remote.is_scalar() => {
            let Some(shape) = shape(r, remote, local, is_packed) else { return false };
            transfer(remote.base, shape.pattern());
        }
        _ => return false,
    }
    true
}

/// The two strided sides as one shape, if their dimensions pair up.
#[inline(always)]
fn shape(r: Routine, remote: &Section, local: &Section, is_packed: bool) -> Option<Shape> {
    let (mut counts, mut far, mut near) = ([0; MAX_RANK], [0; MAX_RANK], [0; MAX_RANK]);
    let (mut rank, mut packed_stride) = (0, remote.element.len);
    let mut local_dims = local.dims().iter().filter(|dim| dim.count != 1);
    for dim in remote.dims().iter().filter(|dim| dim.count != 1) {
        near[rank] = match is_packed {
            true => packed_stride as isize,
            false if local.is_scalar() => 0,
            false => local_dims.next().filter(|own| own.count == dim.count)?.stride,
        };
        (counts[rank], far[rank]) = (dim.count, dim.stride);
        (rank, packed_stride) = (rank + 1, packed_stride * dim.count);
    }
    let shape = Shape::of_runs(remote.element.len, &counts[..rank], &far[..rank], &near[..rank]);
    Some(shape.unwrap_or_else(|error| fail(r, error)))
}
