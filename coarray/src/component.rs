//! The memory of coarrays' allocatable and pointer components. Each image allocates its own in the symmetric heap, where
//! other images reach it as quickly as a coarray.
//!
//! The compiler also fills components from `malloc`, and moves them about without telling. So a component's token is
//! trusted as little as possible, and whatever frees a block first looks at where it lies.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use shmem_core::array::Action;
use shmem_core::{Routine, blocks, heap, job};

use crate::descriptor::{self, CLASS, DERIVED, Descriptor, Element, INTEGER, MAX_RANK, UNSIGNED};
use crate::image::{self, image};
use crate::private;
use crate::section::Section;
use crate::status::{Result, no_room};

/// Stands before a block.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Header {
    /// The block's address, scrambled so that no data is likely to pass for it.
    seal: usize,
    len: usize,
}

const SEAL: usize = 0xa5c3_9e17_6b2d_f049;
const HEADER: usize = size_of::<Header>();
/// The token of a scalar is its address with this bit. That of an array is null, as its descriptor says more.
const SCALAR: usize = 1;

/// Whether the program has any component. Relaxed: all images register their tokens before a barrier.
static HAS_ANY: AtomicBool = AtomicBool::new(false);

pub fn note_any() {
    HAS_ANY.store(true, Relaxed);
}

/// Whether the token is a component's. A coarray's lies behind its codimensions, and never inside another coarray.
pub unsafe fn owns(token: *mut usize, variable: *const Descriptor) -> bool {
    image().heap.contains(&token.addr()) || (*variable).rank > 0 && is_in_descriptor(token, variable)
}

unsafe fn is_in_descriptor(token: *mut usize, variable: *const Descriptor) -> bool {
    token.addr() == variable.addr() + Descriptor::len_for((*variable).rank.into())
}

/// The compiler leaves most of a new array component undefined, and what lay on its stack could pass for addresses.
pub unsafe fn clear(token: *mut usize, variable: *mut Descriptor) {
    let rank = (*variable).rank;
    if rank > 0 && is_in_descriptor(token, variable) {
        variable.cast::<u8>().write_bytes(0, Descriptor::len_for(rank.into()));
        (*variable).rank = rank;
    }
    token.write(0);
}

pub fn allocate_block(r: Routine, len: usize) -> Result<*mut u8> {
    note_any();
    let start = blocks::allocate_local(r, len.saturating_add(HEADER + 1));
    let start = start.or_else(|failure| no_room(r, failure, "a component", len))?;
    let block = start.wrapping_add(HEADER);
    // SAFETY: the allocation starts with aligned room for it.
    unsafe { start.cast::<Header>().write(Header { seal: block.addr() ^ SEAL, len }) };
    Ok(block)
}

pub unsafe fn allocate(r: Routine, len: usize, token: *mut usize, variable: *mut Descriptor) -> Result {
    image();
    let block = allocate_block(r, len)?;
    (*variable).base = block;
    token.write(if (*variable).rank > 0 && is_in_descriptor(token, variable) { 0 } else { block.addr() | SCALAR });
    Ok(())
}

pub unsafe fn deallocate(token: *mut usize) {
    let block = (*token & !SCALAR) as *mut u8;
    if let Some(variable) = descriptor_around(token) {
        free((*variable).base);
    } else if *token & SCALAR != 0 {
        free_component(block);
    }
}

/// The descriptor that ends in this token. The tokens of scalars stand apart, at the end of their record.
unsafe fn descriptor_around(token: *mut usize) -> Option<*const Descriptor> {
    // Outside the heap, what lies before a scalar's token need not be readable.
    if *token & SCALAR != 0 && own_len((*token & !SCALAR) as *mut u8).is_some() && !image().heap.contains(&token.addr())
    {
        return None;
    }
    (1..=MAX_RANK).find_map(|rank| {
        let candidate = token.byte_sub(Descriptor::len_for(rank)).cast::<Descriptor>().cast_const();
        let Descriptor { base, version, class, attribute, .. } = *candidate;
        let is_sound = (version, attribute) == (0, 0) && (INTEGER..=UNSIGNED).contains(&class) && !base.is_null();
        (is_sound && usize::from((*candidate).rank) == rank && descriptor::bounds(candidate)[0].stride == 1)
            .then_some(candidate)
    })
}

/// Frees a block of either kind.
pub unsafe fn free(block: *mut u8) {
    if !free_component(block) {
        libc::free(block.cast());
    }
}

#[inline(always)]
fn is_in_heap(block: *mut u8) -> bool {
    image::started().is_some_and(|image| image.heap.contains(&block.addr()))
}

/// Where the header of a block at this address would be.
fn header_of(block: *mut u8) -> Option<*mut Header> {
    let header = block.wrapping_sub(HEADER);
    (is_in_heap(header) && is_in_heap(block) && block.addr().is_multiple_of(HEADER)).then_some(header.cast())
}

/// The length of one of this image's blocks.
unsafe fn own_len(block: *mut u8) -> Option<usize> {
    let header = *header_of(block).filter(|_| job::is_initialized())?;
    (header.seal == block.addr() ^ SEAL).then_some(header.len)
}

/// The length of one of `pe`'s blocks.
pub unsafe fn len_on(r: Routine, block: *mut u8, pe: i32) -> Option<usize> {
    let mut header = Header::default();
    image().ctx().get(r, &raw mut header, header_of(block)?, 1, pe);
    (header.seal == block.addr() ^ SEAL).then_some(header.len)
}

/// Returns false if the block is not in the heap, and so is the C library's.
#[unsafe(export_name = "ferrite_caf_free_component")]
unsafe extern "C" fn free_component(block: *mut u8) -> bool {
    if !is_in_heap(block) {
        return false;
    }
    if own_len(block).is_some() {
        let header = block.sub(HEADER);
        header.cast::<Header>().write(Header::default());
        heap::free_local(Routine(&"deallocate"), header);
    } else if job::is_initialized() {
        crate::coarray::deallocate_at(block);
    }
    true
}

#[unsafe(export_name = "ferrite_caf_component_len")]
unsafe extern "C" fn component_len(block: *mut u8, len: *mut usize) -> bool {
    let is_ours = is_in_heap(block) || crate::accessor::is_borrowed(block);
    if is_ours {
        len.write(own_len(block).unwrap_or(0));
    }
    is_ours
}

/// Whether records of this length that come from another image need [`adopt`].
#[inline(always)]
pub fn may_be_in(len: usize) -> bool {
    len >= 2 * size_of::<usize>() && len.is_multiple_of(size_of::<usize>()) && HAS_ANY.load(Relaxed)
}

/// Gives records that were copied from `pe` components of their own. The compiler asks only for the records' bytes, which
/// hold the addresses of the other image's blocks. One of the heap is known by its seal, and one of `malloc` by its
/// descriptor.
pub unsafe fn adopt(r: Routine, records: *mut u8, len: usize, pe: i32) {
    // Pointer components may form long lists, and cycles.
    let (mut unsearched, mut copies) = (vec![(records, len)], rustc_hash::FxHashMap::default());
    while let Some((records, len)) = unsearched.pop() {
        for offset in (0..len / size_of::<usize>()).map(|index| index * size_of::<usize>()) {
            let word = records.add(offset).cast::<*mut u8>();
            let block = word.read_unaligned();
            let array =
                word.is_aligned().then(|| descriptor::recognise_allocatable(word.cast(), len - offset)).flatten();
            let found = match array {
                // A pointer may have outlived its target.
                Some((_, len)) if !is_in_heap(block) => private::is_mapped(r, block, len, pe).then_some(len),
                _ => len_on(r, block, pe),
            };
            let Some(len) = found else { continue };
            word.write_unaligned(*copies.entry((block, len)).or_insert_with(|| {
                let copy = descriptor::malloc(r, len);
                if is_in_heap(block) {
                    image().ctx().get(r, copy, block, len, pe);
                } else {
                    private::transfer(r, Action::Get, &Section::scalar(block, Element::record(len)), copy, pe);
                }
                if array.is_none_or(|(head, _)| matches!(head.class, DERIVED | CLASS)) {
                    unsearched.push((copy, len));
                }
                copy
            }));
        }
    }
}
