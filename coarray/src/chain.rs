//! The references of gfortran 12 to 14 that arrive as a chain of components and subscripts.
//!
//! The caller follows the chain itself, and reads each component's descriptor from the other image. The elements then move
//! as any other section does.

use std::cell::RefCell;
use std::mem::MaybeUninit;

use shmem_core::array::Action;
use shmem_core::{Routine, fail, rma};

use crate::coarray::{self, Coarray};
use crate::descriptor::{self, Bounds, CHARACTER, Descriptor, Element, Full, MAX_RANK};
use crate::image::image;
use crate::section::Section;
use crate::status::{Status, compiler_fault, or_fail};
use crate::{assign, component, described, private, team};

/// The kinds of a link.
const COMPONENT: i32 = 0;
const DESCRIBED_ARRAY: i32 = 1;

/// The forms of a subscript.
const END: u8 = 0;
const VECTOR: u8 = 1;
const FULL: u8 = 2;
const SINGLE: u8 = 4;
const OPEN_END: u8 = 5;
const OPEN_START: u8 = 6;

/// The compiler fills only what the link's kind and its subscripts' forms use.
#[repr(C)]
pub struct Link {
    next: *const Link,
    kind: i32,
    item_len: usize,
    detail: Detail,
}

#[repr(C)]
union Detail {
    component: Component,
    array: Array,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Component {
    offset: isize,
    /// 0 unless the component is allocatable or a pointer.
    token_offset: isize,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Array {
    forms: [u8; MAX_RANK],
    class: i32,
    /// The first, last and step; or a vector's address, count and kind.
    subscripts: [[isize; 3]; MAX_RANK],
}

impl Link {
    #[inline(always)]
    unsafe fn rank(&self) -> usize {
        self.detail.array.forms.iter().position(|&form| form == END).unwrap_or(MAX_RANK)
    }
}

/// What a thread has read of components that are not mapped here. They cannot change until its next segment.
#[derive(Default)]
struct Remembered {
    segment: u64,
    descriptors: rustc_hash::FxHashMap<(i32, usize), Box<[u8]>>,
}

/// It bounds the memory of a segment that visits many components.
const MAX_REMEMBERED: usize = 4096;

thread_local!(static REMEMBERED: RefCell<Remembered> = RefCell::default());

/// Where the `len` bytes of a pointer or a descriptor on `pe` can be read: in place, or in `copy`.
#[inline(always)]
unsafe fn read(r: Routine, address: *mut u8, len: usize, pe: i32, copy: &mut MaybeUninit<Full>) -> *const Descriptor {
    let image = image();
    if pe == image.pe {
        return address.cast();
    }
    let is_in_heap = image.heap.contains(&address.addr());
    let mapped = if is_in_heap { rma::pointer(r, address, pe) } else { std::ptr::null_mut() };
    if !mapped.is_null() {
        return mapped.cast();
    }
    read_from_afar(r, address, len, pe, is_in_heap, copy.as_mut_ptr().cast());
    copy.as_ptr().cast()
}

#[inline(never)]
unsafe fn read_from_afar(r: Routine, address: *mut u8, len: usize, pe: i32, is_in_heap: bool, copy: *mut u8) {
    let key = (pe, address.addr());
    let is_known = REMEMBERED.with_borrow_mut(|remembered| {
        if remembered.segment != image().segment() || remembered.descriptors.len() == MAX_REMEMBERED {
            remembered.segment = image().segment();
            remembered.descriptors.clear();
        }
        let known = remembered.descriptors.get(&key).filter(|bytes| bytes.len() == len);
        known.map(|bytes| copy.copy_from(bytes.as_ptr(), len)).is_some()
    });
    if is_known {
        return;
    }
    if is_in_heap {
        image().ctx().get(r, copy, address, len, pe);
    } else {
        private::transfer(r, Action::Get, &Section::scalar(address, Element::record(len)), copy, pe);
    }
    REMEMBERED
        .with_borrow_mut(|remembered| remembered.descriptors.insert(key, std::slice::from_raw_parts(copy, len).into()));
}

/// Where a chain has led.
struct Found {
    /// Whether every component on the way is allocated or associated.
    is_present: bool,
    /// The descriptor, on its image, of an array component that the chain ends in and names as a whole.
    whole: *mut Descriptor,
}

/// Narrows `section`, which starts as the coarray's first element, to the elements that the chain names on `pe`.
#[inline(always)]
unsafe fn follow(r: Routine, coarray: &Coarray, first: *const Link, pe: i32, section: &mut Section) -> Found {
    let (mut next, mut copy, mut array) = (first, MaybeUninit::uninit(), coarray.descriptor());
    let (mut is_in_coarray, mut whole) = (true, std::ptr::null_mut());
    while let Some(link) = next.as_ref() {
        next = link.next;
        section.element.len = link.item_len;
        match link.kind {
            COMPONENT => {
                section.advance(link.detail.component.offset);
                let subscripts = next.as_ref().filter(|next| next.kind == DESCRIBED_ARRAY);
                if subscripts.is_none() && link.detail.component.token_offset == 0 {
                    continue;
                }
                let len = subscripts.map_or(size_of::<usize>(), |link| Descriptor::len_for(link.rank()));
                if is_in_coarray {
                    coarray.address(r, section.base.addr().wrapping_sub(coarray.place.base.addr()), len);
                }
                let is_whole = |link: &Link| {
                    link.next.is_null() && link.detail.array.forms[..link.rank()].iter().all(|&form| form == FULL)
                };
                whole = if subscripts.is_some_and(is_whole) { section.base.cast() } else { std::ptr::null_mut() };
                array = read(r, section.base, len, pe, &mut copy);
                (section.base, is_in_coarray) = (array.cast::<*mut u8>().read(), false);
                if section.base.is_null() {
                    return Found { is_present: false, whole };
                }
                // A string of deferred length is as long as its block.
                if link.item_len == 0 && subscripts.is_none() && section.element.class == CHARACTER {
                    section.element.len = component::len_on(r, section.base, pe).unwrap_or(0);
                }
            }
            DESCRIBED_ARRAY if array.is_null() => compiler_fault(
                r,
                "12 to 14 pass no bounds for this dummy coarray of assumed shape",
                "give it an explicit shape, or make it allocatable",
            ),
            DESCRIBED_ARRAY => subscript(r, link, array, pe, section),
            // A static array's subscripts count elements from its start.
            _ => {
                for index in 0..link.rank() {
                    let triplet = link.detail.array.subscripts[index];
                    match link.detail.array.forms[index] {
                        SINGLE => section.advance(triplet[0] * link.item_len as isize),
                        VECTOR | OPEN_END | OPEN_START => compiler_fault(
                            r,
                            "12 to 14 pass no bounds for this subscript of a static array",
                            "give a triplet with both ends",
                        ),
                        _ => section.push_triplet(r, triplet, 0, link.item_len as isize),
                    }
                }
            }
        }
    }
    if is_in_coarray {
        coarray.require(r, section);
    }
    Found { is_present: true, whole }
}

#[inline(always)]
unsafe fn subscript(r: Routine, link: &Link, array: *const Descriptor, pe: i32, section: &mut Section) {
    if link.item_len == 0 {
        section.element.len = (*array).element_len;
    }
    let unit = (*array).span.max(section.element.len as isize);
    for index in 0..link.rank() {
        let bounds = *array.add(1).cast::<Bounds>().add(index);
        let (Bounds { lower, upper, .. }, stride) = (bounds, bounds.stride * unit);
        let [first, last, step] = link.detail.array.subscripts[index];
        let require = |subscript: isize| {
            if !(lower..=upper).contains(&subscript) {
                out_of_bounds(r, subscript, bounds, pe);
            }
        };
        let triplet @ [first, _, step] = match link.detail.array.forms[index] {
            SINGLE => {
                require(first);
                section.advance((first - lower) * stride);
                continue;
            }
            VECTOR => {
                let (vector, count, kind) = (first as *const u8, last as usize, step as i32);
                for place in 0..count {
                    require(crate::convert::read_integer(vector.add(place * kind as usize), kind as usize) as isize);
                }
                section.push_vector(vector, count, kind, lower, stride);
                continue;
            }
            FULL => [lower, upper, step],
            OPEN_END => [first, upper, step],
            OPEN_START => [lower, last, step],
            _ => [first, last, step],
        };
        section.push_triplet(r, triplet, lower, stride);
        if let Some(steps) = section.dims().last().and_then(|dim| dim.count.checked_sub(1)) {
            require(first);
            require(first + steps as isize * step);
        }
    }
}

#[cold]
fn out_of_bounds(r: Routine, subscript: isize, Bounds { lower, upper, .. }: Bounds, pe: i32) -> ! {
    fail(r, format_args!("the subscript {subscript} is out of bounds on image {}: use {lower} to {upper}", pe + 1))
}

#[cold]
pub fn absent(r: Routine, pe: i32) -> ! {
    let cure = "allocate or associate it there, and synchronise, first";
    fail(r, format_args!("the component has no memory on image {}: {cure}", pe + 1))
}

#[inline(always)]
fn start(coarray: &Coarray, class: i32, kind: i32) -> Section {
    Section::scalar(coarray.place.base, Element::new(class as u8, kind, 0))
}

/// Gives an allocatable array of this image the shape of `from`, unless it has it.
pub unsafe fn reallocate(r: Routine, to: *mut Descriptor, from: &Section, allocate: impl FnOnce(usize) -> *mut u8) {
    let (rank, is_allocated) = (usize::from((*to).rank), !(*to).base.is_null());
    // Beside a vector, a single subscript arrives as a dimension of one element.
    let mut surplus = from.dims().len().saturating_sub(rank);
    let is_kept = |&count: &usize| count != 1 || surplus.checked_sub(1).map(|fewer| surplus = fewer).is_none();
    let counts = Vec::from_iter(from.dims().iter().map(|dim| dim.count).filter(is_kept));
    if is_allocated
        && (counts.len() != rank
            || descriptor::bounds(to).iter().map(|bounds| bounds.count()).eq(counts.iter().copied()))
    {
        return;
    } else if counts.len() != rank {
        fail(r, "a scalar is assigned to an array that is not allocated: allocate it first");
    }
    if is_allocated {
        component::free((*to).base);
    }
    descriptor::describe(to, allocate(from.count().saturating_mul((*to).element_len)), 1, counts.into_iter());
}

/// As `follow`, to the elements to which `from` is assigned. That may reallocate a component, though only of this image.
/// Returns its old block, which may be the source, or null.
#[inline(always)]
unsafe fn follow_to_store(
    r: Routine,
    coarray: &Coarray,
    chain: *const Link,
    pe: i32,
    to: &mut Section,
    from: &Section,
) -> *mut u8 {
    let Found { is_present, whole } = follow(r, coarray, chain, pe, to);
    if !from.is_scalar() && pe == image().pe && !whole.is_null() && (!is_present || to.count() != from.count()) {
        return replace(r, whole, to, from);
    } else if !is_present {
        absent(r, pe);
    }
    std::ptr::null_mut()
}

/// Gives a component a new block, which `to` then names, and returns the old one.
#[cold]
unsafe fn replace(r: Routine, component: *mut Descriptor, to: &mut Section, from: &Section) -> *mut u8 {
    let (head, element) = (&mut *component, to.element);
    (head.rank, head.class, head.element_len) = (from.dims().len() as u8, element.class, element.len);
    let old = std::mem::take(&mut head.base);
    reallocate(r, component, from, |len| or_fail(r, component::allocate_block(r, len)));
    *to = Section::of(component, element.kind.into());
    old
}

entry! {
    "coindexed get" as r: fn get_by_ref(
        token: *const Coarray, index: i32, to: *mut Descriptor, chain: *const Link, to_kind: i32, from_kind: i32,
        _may_overlap: bool, is_allocatable: bool, stat: *mut i32, from_class: i32,
    ) {
        let coarray = coarray::of(r, token);
        let Some(pe) = Status::of(stat).report(r, team::current().pe(index)) else { return };
        let mut from = start(coarray, from_class, from_kind);
        if !follow(r, coarray, chain, pe, &mut from).is_present {
            absent(r, pe);
        }
        if from.is_scalar() && (*to).rank == 0 && is_plain(&from, (*to).element(to_kind)) {
            return image().ctx().get(r, (*to).base, from.base, from.element.len, pe);
        }
        if (is_allocatable || (*to).base.is_null()) && (*to).rank > 0 {
            reallocate(r, to, &from, |len| descriptor::malloc(r, len));
        }
        let places = &mut Section::default();
        described::local(r, places, to, to_kind);
        assign::get(r, places, &from, pe);
    }
}

/// Whether a scalar lies in the heap, and moves as it is.
#[inline(always)]
fn is_plain(remote: &Section, local: Element) -> bool {
    remote.element == local && local.class < descriptor::DERIVED && image().heap.contains(&remote.base.addr())
}

entry! {
    "coindexed put" as r: fn send_by_ref(
        token: *const Coarray, index: i32, from: *const Descriptor, chain: *const Link, to_kind: i32, from_kind: i32,
        _may_overlap: bool, _is_allocatable: bool, stat: *mut i32, to_class: i32,
    ) {
        let coarray = coarray::of(r, token);
        let Some(pe) = Status::of(stat).report(r, team::current().pe(index)) else { return };
        let (to, values) = (&mut start(coarray, to_class, to_kind), &mut Section::default());
        described::local(r, values, from, from_kind);
        let old = follow_to_store(r, coarray, chain, pe, to, values);
        if to.is_scalar() && values.is_scalar() && is_plain(to, values.element) {
            return image().ctx_to_write(pe).put(r, to.base, values.base, to.element.len, pe);
        }
        assign::put(r, to, values, pe);
        component::free(old);
    }
}

entry! {
    "coindexed copy" as r: fn sendget_by_ref(
        to_token: *const Coarray, to_index: i32, to_chain: *const Link,
        from_token: *const Coarray, from_index: i32, from_chain: *const Link,
        to_kind: i32, from_kind: i32, _may_overlap: bool, to_stat: *mut i32, from_stat: *mut i32,
        to_class: i32, from_class: i32,
    ) {
        let (to_coarray, from_coarray) = (coarray::of(r, to_token), coarray::of(r, from_token));
        let Some(to_pe) = Status::of(to_stat).report(r, team::current().pe(to_index)) else { return };
        let Some(from_pe) = Status::of(from_stat).report(r, team::current().pe(from_index)) else { return };
        let (mut to, mut from) = (start(to_coarray, to_class, to_kind), start(from_coarray, from_class, from_kind));
        if !follow(r, from_coarray, from_chain, from_pe, &mut from).is_present {
            absent(r, from_pe);
        }
        let old = follow_to_store(r, to_coarray, to_chain, to_pe, &mut to, &from);
        assign::copy(r, &to, to_pe, &from, from_pe);
        component::free(old);
    }
}

entry! {
    "allocated" as r: fn is_present(token: *const Coarray, index: i32, chain: *const Link) -> i32 {
        let Some(coarray) = token.as_ref() else { return 0 };
        follow(r, coarray, chain, or_fail(r, team::current().pe(index)), &mut start(coarray, 0, 0)).is_present.into()
    }
}
