//! Lets an accessor follow a neighbour's components here, with no request.
//!
//! A component holds an address of its own image. So the accessor is given a *mirror*: a copy of the coarray in which the
//! arrays' descriptors point into the neighbour's mapping. Nothing says which component it will follow. So there is a mirror
//! only if every word that could be an address is that of an array in the heap, whose elements hold no addresses.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;

use shmem_core::{Routine, rma};

use super::Reference;
use crate::coarray::{Contents, Place};
use crate::descriptor::{self, CHARACTER, DERIVED, Descriptor, UNSIGNED};
use crate::image::image;

const WORD: usize = size_of::<usize>();
/// Copying a longer coarray would save little of a request's time.
const MAX_WORDS: usize = 256;
/// Where Linux puts anything that a process has.
const ADDRESSES: Range<usize> = 1 << 16..1 << 57;
/// The word of a descriptor that has its rank and type.
const TYPE_WORD: usize = 3;

thread_local! {
    /// Where the heap of the neighbour is mapped, while a setter of arrays runs on its mirror. Otherwise 0.
    static BORROWED_HEAP: Cell<usize> = const { Cell::new(0) };
}

/// Whether the block is a neighbour's, which a setter that finds another shape gives to `realloc`.
pub fn is_borrowed(block: *mut u8) -> bool {
    let start = BORROWED_HEAP.get();
    start != 0 && block.addr().wrapping_sub(start) < image().heap.len()
}

#[repr(C, align(16))]
struct Words([MaybeUninit<usize>; MAX_WORDS]);

struct Mirror<'a> {
    words: &'a mut [usize],
    /// The coarray in the neighbour's mapping.
    original: *mut usize,
    /// From an address in the neighbour's heap to that mapping.
    shift: usize,
}

impl<'a> Mirror<'a> {
    #[inline(always)]
    unsafe fn new(r: Routine, reference: &Reference, room: &'a mut MaybeUninit<Words>) -> Option<Self> {
        let Place { base, len, contents } = *reference.place;
        if contents != Contents::Records || len > MAX_WORDS * WORD || !(base.addr() | len).is_multiple_of(WORD) {
            return None;
        }
        let original = rma::pointer(r, base, reference.pe).cast::<usize>();
        if original.is_null() {
            return None;
        }
        let (shift, heap) = (original.addr().wrapping_sub(base.addr()), &image().heap);
        // The neighbour may be changing a component that this reference does not name. It is read only this once.
        let (words, mut index) = (copy_words(original, len / WORD, room), 0);
        while let Some(&word) = words.get(index) {
            if heap.contains(&word) {
                let array = descriptor::recognise(words[index..].as_ptr().cast(), len - index * WORD)?;
                if array.class >= DERIVED && !matches!(array.class, CHARACTER | UNSIGNED) {
                    return None;
                }
                words[index] = word.wrapping_add(shift);
                index += Descriptor::len_for(array.rank.into()) / WORD;
            } else if !ADDRESSES.contains(&word) {
                index += 1;
            } else if is_type_of_absent_array(words, index) {
                // A deallocated array keeps its bounds.
                let start = index - TYPE_WORD;
                let array = descriptor::recognise(words[start..].as_ptr().cast(), len - start * WORD);
                index = array.map_or(index + 1, |array| start + Descriptor::len_for(array.rank.into()) / WORD);
            } else {
                return None;
            }
        }
        Some(Self { words, original, shift })
    }

    /// The address that the accessor takes for the coarray.
    #[inline(always)]
    unsafe fn base(&mut self, reference: &Reference) -> *mut u8 {
        self.words.as_mut_ptr().cast::<u8>().add(reference.base().addr() - (*reference.place).base.addr())
    }
}

/// The words are read next, and such a load would wait for the wide stores of `memcpy` to reach the cache.
#[inline(always)]
unsafe fn copy_words(from: *const usize, count: usize, room: &mut MaybeUninit<Words>) -> &mut [usize] {
    let to = room.as_mut_ptr().cast::<usize>();
    (0..count).for_each(|index| to.add(index).write(from.add(index).read_volatile()));
    std::slice::from_raw_parts_mut(to, count)
}

/// Whether the word is a version of 0, a rank and a type, in a descriptor with no elements.
#[inline(always)]
fn is_type_of_absent_array(words: &[usize], index: usize) -> bool {
    const RANK_AND_TYPE: usize = 0x0f0f << 32;
    words[index] & !RANK_AND_TYPE == 0 && index.checked_sub(TYPE_WORD).is_some_and(|start| words[start] == 0)
}

/// Gives `get` the coarray's address in a mirror. Returns false if there is none.
#[inline(never)]
pub(super) unsafe fn read(r: Routine, reference: &Reference, get: impl FnOnce(*mut u8)) -> bool {
    let mut room = MaybeUninit::uninit();
    Mirror::new(r, reference, &mut room).map(|mut mirror| get(mirror.base(reference))).is_some()
}

/// As `read`, for a setter of an intrinsic type. It also returns false, having changed nothing, if the setter has
/// allocated the component, which only its image can do.
#[inline(never)]
pub(super) unsafe fn write(r: Routine, reference: &Reference, is_array: bool, set: impl FnOnce(*mut u8)) -> bool {
    let (mut room, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let Some(mut mirror) = Mirror::new(r, reference, &mut room) else { return false };
    let before = &*copy_words(mirror.words.as_ptr(), mirror.words.len(), &mut before);
    if is_array {
        BORROWED_HEAP.set(image().heap.start.wrapping_add(mirror.shift));
        set(mirror.base(reference));
        BORROWED_HEAP.set(0);
    } else {
        set(mirror.base(reference));
    }
    let changes = || before.iter().zip(&*mirror.words).enumerate().filter(|(_, (old, new))| old != new);
    if changes().next().is_none() {
        return true;
    } else if changes().any(|(_, (_, new))| ADDRESSES.contains(new)) {
        return false;
    }
    // Other images may be setting the other bytes of a word.
    for (index, (old, new)) in changes() {
        let bytes = old.to_ne_bytes().into_iter().zip(new.to_ne_bytes()).enumerate();
        for (place, (_, byte)) in bytes.filter(|(_, (old, new))| old != new) {
            mirror.original.add(index).cast::<u8>().add(place).write(byte);
        }
    }
    true
}
