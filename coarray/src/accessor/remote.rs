//! Runs an accessor on the image that holds the coarray.

use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::Relaxed;

use shmem_core::job::inspect::Inspector;
use shmem_core::{Routine, fail};

use super::table::{self, Reach};
use super::{Reference, scalar_len};
use crate::coarray::{Coarray, Contents, Place};
use crate::descriptor::{self, Descriptor, Full};
use crate::image::image;
use crate::section::Section;
use crate::wire::{ACCESS, Reader, Writer};

/// What is asked.
const GET_SCALAR: usize = 0;
const GET_SCALAR_OF_ANY_SIZE: usize = 1;
const GET_ARRAY: usize = 2;
const PUT: usize = 3;
const TEST: usize = 4;
const TEST_INDIRECTLY: usize = 5;
/// In place of the length of a string.
const NO_STRING: usize = usize::MAX;
/// How much of a component's element is taken when the compiler does not give its size. No page is smaller.
const LONGEST_GUESS: usize = 4096;

unsafe fn word_of(string_len: *const usize) -> usize {
    string_len.as_ref().copied().unwrap_or(NO_STRING)
}

fn pointer_to(word: &mut usize) -> *mut usize {
    if *word == NO_STRING { null_mut() } else { word }
}

unsafe fn bytes_of<'a>(descriptor: *const Descriptor) -> &'a [u8] {
    if descriptor.is_null() { &[] } else { descriptor::bytes(descriptor) }
}

/// Whether it is worth learning that the accessor follows no component, so that it could run here next time.
unsafe fn asks_for_reach(r: Routine, reference: &Reference) -> bool {
    (*reference.place).contents == Contents::Records
        && table::reach(reference.accessor) == Reach::Unknown
        && !(*reference.place.cast::<Coarray>()).has_components.load(Relaxed)
        && Inspector::get(r).is_neighbour(reference.pe as usize)
}

unsafe fn describe(
    r: Routine,
    request: &mut Vec<u8>,
    reference: &Reference,
    kind: usize,
    size: usize,
    len: *const usize,
) {
    let (place, origin) = (*reference.place, reference.origin);
    let element_len = if kind == GET_SCALAR_OF_ANY_SIZE { (*reference.place.cast::<Coarray>()).element_len } else { 0 };
    request.words(&[
        ACCESS,
        kind,
        reference.accessor,
        place.base.addr(),
        place.len,
        origin.base.addr(),
        size,
        element_len,
    ]);
    request.words(&[word_of(reference.string_len), word_of(len), asks_for_reach(r, reference).into()]);
    request.block(bytes_of(reference.descriptor));
    request.block(if origin.len == 0 { &[] } else { std::slice::from_raw_parts(origin.base, origin.len) });
}

/// Gives `take` the result's descriptor, which is empty for a scalar, and its bytes. Until that returns, the other image
/// keeps the components that the accessor has allocated for the result.
unsafe fn call(
    r: Routine,
    reference: &Reference,
    len: *mut usize,
    write: impl FnOnce(&mut Vec<u8>),
    take: impl FnOnce(&[u8], &[u8]),
) {
    let image = image();
    // The thread that fetches subscripts is serving a request, and has made no atomics that this one could overtake.
    if !matches!((*reference.place).contents, Contents::Subscripts(_)) {
        image.complete_puts(r);
    }
    let reply = image.requests.call(r, reference.pe as usize, write);
    let mut reply = Reader::new(&reply);
    let (head, value, [string_len, reach]) = (reply.block(), reply.block(), reply.words());
    if reach != Reach::Unknown as usize {
        table::set_reach(reference.accessor, Reach::from_number(reach));
    }
    if !len.is_null() {
        len.write(string_len);
    }
    take(head, value);
    let [kept] = reply.words();
    for _ in 0..kept {
        crate::private::free(r, reply.words::<1>()[0], reference.pe);
    }
}

#[inline(never)]
pub(super) unsafe fn get_scalar(
    r: Routine,
    reference: &Reference,
    size: usize,
    is_exact: bool,
    len: *mut usize,
    take: impl FnOnce(&[u8]),
) {
    let kind = if is_exact { GET_SCALAR } else { GET_SCALAR_OF_ANY_SIZE };
    call(r, reference, len, |request| describe(r, request, reference, kind, size, len), |_, value| take(value));
}

/// Fills the array, which is allocated first if it has no memory.
pub(super) unsafe fn get_array(r: Routine, reference: &Reference, array: *mut Descriptor, len: *mut usize) {
    let take = |head: &[u8], value: &[u8]| {
        let mut base = (*array).base;
        if base.is_null() {
            base = descriptor::malloc(r, value.len());
            array.cast::<u8>().copy_from(head.as_ptr(), head.len());
            (*array).base = base;
        } else if Section::of(array, 0).len() < value.len() {
            fail(r, "the elements do not fit the shape that the compiler expects: give both sides the same shape");
        }
        base.copy_from(value.as_ptr(), value.len());
        if (*array).class == descriptor::DERIVED {
            reference.adopt(r, base, (*array).element_len, Section::of(array, 0).count());
        }
    };
    call(r, reference, len, |request| describe(r, request, reference, GET_ARRAY, 0, len), take);
}

#[inline(never)]
pub(super) unsafe fn put(
    r: Routine,
    reference: &Reference,
    scalar: *const u8,
    size: usize,
    array: *const Descriptor,
    len: *const usize,
) {
    let write = |request: &mut Vec<u8>| {
        describe(r, request, reference, PUT, 0, len);
        request.block(bytes_of(array));
        if array.is_null() {
            request.block_with(size, |to| to.copy_from(scalar, size));
        } else {
            let values = Section::of(array, 0);
            request.block_with(values.len(), |packed| values.pack(packed));
        }
    };
    // Subscripts with room for a descriptor may name a vector, which the target fetches while this call lasts.
    if reference.origin.len >= Descriptor::len_for(1) || asks_for_reach(r, reference) {
        return call(r, reference, null_mut(), write, |_, _| {});
    }
    image().complete_puts(r);
    image().requests.post(r, reference.pe as usize, write);
}

pub(super) unsafe fn test(r: Routine, reference: &Reference, is_indirect: bool) -> i32 {
    let (kind, mut result) = (if is_indirect { TEST_INDIRECTLY } else { TEST }, 0);
    let write = |request: &mut Vec<u8>| describe(r, request, reference, kind, 0, null());
    call(r, reference, null_mut(), write, |_, value| result = value[0].into());
    result
}

pub unsafe fn serve(from: usize, mut request: Reader, reply: &mut Vec<u8>) {
    let r = Routine(&"another image's coindexed reference");
    let [kind, accessor, base, len, origin, size, element_len, mut string_len, mut value_len, asks_for_reach] =
        request.words();
    let (descriptor, subscripts) = (request.block(), request.block());
    let (place, value_len) =
        (Place { base: base as *mut u8, len, contents: Contents::Values }, pointer_to(&mut value_len));
    let reference = Reference {
        pe: image().pe,
        place: &place,
        descriptor: if descriptor.is_empty() { null() } else { descriptor.as_ptr().cast() },
        string_len: pointer_to(&mut string_len),
        accessor,
        subscripts: subscripts.as_ptr().cast_mut(),
        origin: Place { base: origin as *mut u8, len: subscripts.len(), contents: Contents::Subscripts(from as i32) },
    };
    let (base, mut moved, mut kept) = (reference.base(), 0, Vec::new());
    let mut answer = |head: &[u8], value: &[u8]| {
        reply.block(head);
        reply.block(value);
        moved = value.len();
    };
    match kind {
        GET_SCALAR => {
            reference.get_scalar(r, base, value_len, |_| scalar_len(size, value_len), |value| answer(&[], value))
        }
        GET_SCALAR_OF_ANY_SIZE => {
            reference.get_scalar(
                r,
                base,
                value_len,
                |at| len_around(at, size, place, element_len),
                |value| answer(&[], value),
            );
        }
        GET_ARRAY => {
            let mut array = Full::default();
            reference.get(base, array.as_mut_ptr().cast(), value_len);
            let len = Section::of(array.as_ptr(), 0).len();
            answer(descriptor::bytes(array.as_ptr()), std::slice::from_raw_parts(array.head.base, len));
            if array.head.class == descriptor::DERIVED && arrays_in(array.head.base, len).next().is_some() {
                let mut twin = Full::default();
                reference.get(base, twin.as_mut_ptr().cast(), value_len);
                find_copies(array.head.base, twin.head.base, len, &mut kept);
            }
            libc::free(array.head.base.cast());
        }
        PUT => {
            let (head, value) = (request.block(), request.block());
            answer(&[], &[]);
            moved = value.len();
            set(&reference, base, head, value, value_len);
        }
        _ => {
            answer(&[], &[(reference.test(base, kind == TEST_INDIRECTLY) != 0).into()]);
            moved = 0;
        }
    }
    if asks_for_reach != 0 && moved != 0 && table::reach(accessor) == Reach::Unknown {
        table::set_reach(
            accessor,
            if holds_addresses(place) { Reach::MayFollowComponents } else { Reach::CoarrayAlone },
        );
    }
    reply.words(&[word_of(value_len), table::reach(accessor) as usize, kept.len()]);
    reply.words(&kept);
}

/// The array components of records: each descriptor's offset, its head, and the bytes of its elements.
unsafe fn arrays_in(records: *mut u8, len: usize) -> impl Iterator<Item = (usize, Descriptor, usize)> {
    (0..len).step_by(size_of::<usize>()).filter_map(move |offset| {
        descriptor::recognise_allocatable(records.add(offset), len - offset).map(|(head, len)| (offset, head, len))
    })
}

/// A getter of records copies their allocatable components, which someone must free, but not their pointers' targets. So
/// the copies are what differs in a `twin` from a second run. Lists those of `records`, and frees the twin.
unsafe fn find_copies(records: *mut u8, twin: *mut u8, len: usize, copies: &mut Vec<usize>) {
    for (offset, head, len) in arrays_in(records, len) {
        let other = twin.add(offset).cast::<*mut u8>().read();
        if other != head.base {
            copies.push(head.base.addr());
            find_copies(head.base, other, if head.class == descriptor::DERIVED { len } else { 0 }, copies);
        }
    }
    libc::free(twin.cast());
}

unsafe fn set(reference: &Reference, base: *mut u8, head: &[u8], value: &[u8], len: *const usize) {
    if head.is_empty() {
        return reference.set(base, value.as_ptr(), len);
    }
    let mut array = Full::from_bytes(head);
    let counts = array.bounds.map(|bounds| bounds.count()).into_iter().take(array.head.rank.into());
    descriptor::describe(array.as_mut_ptr(), value.as_ptr().cast_mut(), 1, counts);
    reference.set(base, array.as_ptr().cast(), len);
}

/// How many bytes can be read at a scalar whose size is not known, and hold all of it. `size` is the compiler's guess.
pub(super) fn len_around(scalar: *const u8, size: usize, coarray: Place, element_len: usize) -> usize {
    let offset = scalar.addr().wrapping_sub(coarray.base.addr());
    if offset < coarray.len {
        return (coarray.len - offset).min(if element_len == 0 { size } else { element_len });
    }
    let wanted = scalar.addr() + size.max(LONGEST_GUESS);
    let mut end = (scalar.addr() + 1).next_multiple_of(LONGEST_GUESS);
    while end < wanted && is_readable(end) {
        end += LONGEST_GUESS;
    }
    end.min(wanted) - scalar.addr()
}

fn is_readable(address: usize) -> bool {
    // SAFETY: the kernel reads a path there, and reports a bad address instead of faulting.
    let result = unsafe { libc::access(address as *const _, libc::F_OK) };
    result == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

/// Whether any word of the coarray could be an address. If none is, an accessor that has just moved data followed none.
unsafe fn holds_addresses(coarray: Place) -> bool {
    let Ok(maps) = std::fs::read_to_string("/proc/self/maps") else { return true };
    let range = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    };
    let ranges: Vec<Range<usize>> = maps.lines().filter_map(range).collect();
    (0..coarray.len / size_of::<usize>()).any(|index| {
        let word = coarray.base.cast::<usize>().add(index).read_volatile();
        ranges.get(ranges.partition_point(|range| range.end <= word)).is_some_and(|range| range.contains(&word))
    })
}
