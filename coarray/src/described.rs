//! The references of gfortran 12 to 14 that follow no allocatable component: an offset into a coarray, and a descriptor.

use std::ptr::null;

use shmem_core::Routine;

use crate::assign;
use crate::coarray::{self, Coarray, Contents};
use crate::descriptor::{self, CHARACTER, COMPLEX, DERIVED, Descriptor};
use crate::image::image;
use crate::section::Section;
use crate::status::{Status, compiler_fault};
use crate::team::{self, Team};

/// The subscript of one dimension, in a reference that has a vector among them.
#[repr(C)]
pub struct Subscript {
    /// 0 for a triplet.
    count: usize,
    value: SubscriptValue,
}

#[repr(C)]
union SubscriptValue {
    vector: Vector,
    triplet: [isize; 3],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Vector {
    first: *const u8,
    kind: i32,
}

/// Whether both sides are one value of the same intrinsic type, and the coarray holds it.
#[inline(always)]
fn is_plain_scalar(coarray: &Coarray, offset: usize, remote: &Descriptor, local: &Descriptor, kinds: [i32; 2]) -> bool {
    (remote.rank | local.rank) == 0
        && (remote.class, remote.element_len, kinds[0]) == (local.class, local.element_len, kinds[1])
        && remote.class < DERIVED
        && coarray.holds(offset, remote.element_len)
}

/// Fills a new `section` with the elements that a descriptor names on this image.
#[inline(always)]
pub unsafe fn local(r: Routine, section: &mut Section, descriptor: *const Descriptor, kind: i32) {
    let Descriptor { rank, span, element_len, class, .. } = *descriptor;
    if rank > 0 && span > element_len as isize && class != CHARACTER {
        compiler_fault(
            r,
            "12 to 14 pass no offset for a component of an array's elements, as in p(:)%x",
            "assign whole elements, or one component at a time in a loop",
        );
    }
    section.read(descriptor, kind);
}

/// As `local`, for elements of a coarray.
#[inline(always)]
unsafe fn remote(
    r: Routine,
    section: &mut Section,
    coarray: &Coarray,
    mut offset: usize,
    descriptor: *const Descriptor,
    subscripts: *const Subscript,
    kind: i32,
) {
    local(r, section, descriptor, kind);
    let len = section.element.len;
    // For a static complex scalar, the compiler gives the offset of a temporary copy.
    if section.element.class == COMPLEX && coarray.place.len == len {
        offset = 0;
    } else if !coarray.holds(offset, len) && section.len() != 0 && !image().heap.contains(&section.base.addr()) {
        compiler_fault(
            r,
            "12 to 14 pass a temporary array for a vector subscript inside an expression",
            "assign the reference to a variable first; if there is no vector, check the subscripts",
        );
    }
    if section.element.class == CHARACTER
        && coarray.place.contents == Contents::Values
        && !offset.is_multiple_of(len.max(1))
    {
        compiler_fault(r, "12 to 14 pass no length for a coindexed substring", "assign the whole string");
    }
    section.base = coarray.place.base.wrapping_add(offset);
    if !subscripts.is_null() {
        section.clear();
        for (index, bounds) in descriptor::bounds(descriptor).iter().enumerate() {
            let (Subscript { count, value }, stride) = (&*subscripts.add(index), bounds.stride * (*descriptor).unit());
            match *count {
                0 => section.push_triplet(r, value.triplet, bounds.lower, stride),
                count => section.push_vector(value.vector.first, count, value.vector.kind, bounds.lower, stride),
            }
        }
    }
    coarray.require(r, section);
}

entry! {
    "coindexed get" as r: fn get(
        token: *const Coarray, offset: usize, index: i32, from: *const Descriptor, subscripts: *const Subscript,
        to: *mut Descriptor, from_kind: i32, to_kind: i32, _may_overlap: bool, stat: *mut i32,
    ) {
        let coarray = coarray::of(r, token);
        let Some(pe) = Status::of(stat).report(r, team::current().pe(index)) else { return };
        if is_plain_scalar(coarray, offset, &*from, &*to, [from_kind, to_kind]) {
            return image().ctx().get(r, (*to).base, coarray.place.base.add(offset), (*to).element_len, pe);
        }
        get_section(r, coarray, offset, pe, from, subscripts, to, [from_kind, to_kind]);
    }
}

#[inline(never)]
unsafe fn get_section(
    r: Routine,
    coarray: &Coarray,
    offset: usize,
    pe: i32,
    from: *const Descriptor,
    subscripts: *const Subscript,
    to: *mut Descriptor,
    [from_kind, to_kind]: [i32; 2],
) {
    // An allocatable component of a local variable arrives here unallocated.
    let is_unallocated = (*to).base.is_null() && (*to).rank > 0;
    // An empty vector cannot be told from a triplet, so the subscripts are not read.
    if !is_unallocated && descriptor::bounds(to).iter().any(|bounds| bounds.count() == 0) {
        return;
    }
    let (values, places) = (&mut Section::default(), &mut Section::default());
    remote(r, values, coarray, offset, from, subscripts, from_kind);
    if is_unallocated {
        crate::chain::reallocate(r, to, values, |len| descriptor::malloc(r, len));
    }
    local(r, places, to, to_kind);
    assign::get(r, places, values, pe);
}

entry! {
    "coindexed put" as r: fn send(
        token: *const Coarray, offset: usize, index: i32, to: *const Descriptor, subscripts: *const Subscript,
        from: *const Descriptor, to_kind: i32, from_kind: i32, _may_overlap: bool, stat: *mut i32,
        team: *const Option<&'static Team>,
    ) {
        let coarray = coarray::of(r, token);
        let Some(pe) = Status::of(stat).report(r, team::select(index, team, null())) else { return };
        if is_plain_scalar(coarray, offset, &*to, &*from, [to_kind, from_kind]) {
            return image().ctx_to_write(pe).put(r, coarray.place.base.add(offset), (*from).base, (*to).element_len, pe);
        }
        put_section(r, coarray, offset, pe, to, subscripts, from, [to_kind, from_kind]);
    }
}

#[inline(never)]
unsafe fn put_section(
    r: Routine,
    coarray: &Coarray,
    offset: usize,
    pe: i32,
    to: *const Descriptor,
    subscripts: *const Subscript,
    from: *const Descriptor,
    [to_kind, from_kind]: [i32; 2],
) {
    let (values, places) = (&mut Section::default(), &mut Section::default());
    local(r, values, from, from_kind);
    if values.count() != 0 {
        remote(r, places, coarray, offset, to, subscripts, to_kind);
        assign::put(r, places, values, pe);
    }
}

entry! {
    "coindexed copy" as r: fn sendget(
        to_token: *const Coarray, to_offset: usize, to_index: i32, to: *const Descriptor, to_subscripts: *const Subscript,
        from_token: *const Coarray, from_offset: usize, from_index: i32, from: *const Descriptor,
        from_subscripts: *const Subscript, to_kind: i32, from_kind: i32, _may_overlap: bool, stat: *mut i32,
    ) {
        let pes = team::current().pe(to_index).and_then(|to_pe| Ok((to_pe, team::current().pe(from_index)?)));
        let Some((to_pe, from_pe)) = Status::of(stat).report(r, pes) else { return };
        let is_empty = |side, subscripts: *const Subscript| subscripts.is_null() && Section::of(side, 0).count() == 0;
        if !is_empty(to, to_subscripts) && !is_empty(from, from_subscripts) {
            let (values, places) = (&mut Section::default(), &mut Section::default());
            remote(r, places, coarray::of(r, to_token), to_offset, to, to_subscripts, to_kind);
            remote(r, values, coarray::of(r, from_token), from_offset, from, from_subscripts, from_kind);
            assign::copy(r, places, to_pe, values, from_pe);
        }
    }
}
