//! The collective subroutines.
//!
//! For most variables the compiler passes the text of `errmsg=` where its address belongs. So it is never written, and the
//! arguments after it may have moved.

use std::cmp::Ordering;

use shmem_core::operator::Complex;
use shmem_core::{CollectiveGuard, Dst, Operator, Routine, Src, fail};

use crate::descriptor::{self, CHARACTER, COMPLEX, Descriptor, Element, INTEGER, REAL, UNSIGNED};
use crate::image::image;
use crate::operation::Operation;
use crate::section::{Buffer, Section};
use crate::status::{Result, Status, compiler_fault};
use crate::team;

/// Runs `work` on the elements, which are packed meanwhile if need be. It is given the rank of the image `root`, or -1
/// for 0.
#[inline(always)]
unsafe fn collective(
    r: Routine,
    values: &Section,
    root: i32,
    stat: *mut i32,
    work: impl FnOnce(CollectiveGuard, Dst, i32),
) {
    let (team, status) = (team::current(), Status::of(stat));
    let guard: Result<_> = team.pe_or_own(root).and_then(|_| team.guard(r, status.is_wanted()));
    let Some(guard) = status.report(r, guard) else { return };
    image().begin_segment();
    let mut packed = (!values.is_contiguous()).then(|| Buffer::packed(r, values));
    let first: *mut u8 = packed.as_mut().map_or(values.base, Buffer::ptr);
    work(guard, Dst::new(first, values.len()), root - 1);
    if let Some(mut packed) = packed {
        values.unpack(packed.ptr());
    }
}

#[inline(always)]
unsafe fn reduce(r: Routine, array: *const Descriptor, root: i32, stat: *mut i32, op: Operator, in_order: bool) {
    collective(r, &Section::of(array, 0), root, stat, |guard, values, root| match (root, in_order) {
        (-1, false) => guard.reduce(values, values.src(), op),
        (-1, true) => guard.reduce_in_order(values, values.src(), op),
        _ => guard.reduce_to(values, values.src(), op, root, in_order),
    });
}

entry! {
    "co_broadcast" as r: fn co_broadcast(array: *const Descriptor, source: i32, stat: *mut i32) {
        let mut values = Section::of(array, 0);
        if (*array).base.is_null() {
            // A component that is not allocated.
            values = Section::packed(std::ptr::dangling_mut(), Element::record(1), 0);
        } else if let [bounds] = descriptor::bounds(array) && (bounds.lower, bounds.stride) == (1, 1) {
            // The compiler describes a component like this, and leaves the span as it finds it on the stack.
            values = Section::packed(values.base, values.element, bounds.count());
        }
        // Image 0 is no more a source than image -1.
        collective(r, &values, if source == 0 { -1 } else { source }, stat, |guard, bytes, root| {
            guard.broadcast(shmem_core::Element::NONE, bytes, bytes.src(), root, false);
        });
    }
}

#[cold]
fn unsupported(r: Routine, array: &Descriptor) -> ! {
    match array.class {
        REAL | COMPLEX => compiler_fault(r, "describes real(10) and real(16) alike", "use co_reduce on the real parts"),
        descriptor::DERIVED => {
            compiler_fault(r, "passes whole elements for a component, as in p%x", "copy it to an array first")
        }
        class => fail(r, format_args!("the compiler's type {class} is unknown: use gfortran 12 to 16")),
    }
}

/// Where `long double` is the only real of 16 bytes.
const HAS_ONE_WIDE_REAL: bool = cfg!(target_arch = "aarch64");

entry! {
    "co_sum" as r: fn co_sum(array: *const Descriptor, root: i32, stat: *mut i32) {
        let op = match ((*array).class, (*array).element_len) {
            (REAL, 8) => Operator::sum::<f64>(),
            (REAL, 4) => Operator::sum::<f32>(),
            (INTEGER | UNSIGNED, 1) => Operator::sum::<i8>(),
            (INTEGER | UNSIGNED, 2) => Operator::sum::<i16>(),
            (INTEGER | UNSIGNED, 4) => Operator::sum::<i32>(),
            (INTEGER | UNSIGNED, 8) => Operator::sum::<i64>(),
            (INTEGER | UNSIGNED, 16) => Operator::new(16, &|out, a, b| out.combine(a, b, i128::wrapping_add)),
            (COMPLEX, 8) => Operator::sum::<Complex<f32>>(),
            (COMPLEX, 16) => Operator::sum::<Complex<f64>>(),
            (REAL | COMPLEX, _) if HAS_ONE_WIDE_REAL => Operator::sum::<shmem_core::long_double::LongDouble>(),
            _ => unsupported(r, &*array),
        };
        reduce(r, array, root, stat, op, false);
    }
}

/// The bytes of a string's characters. Their count is in the first of `arguments` that `errmsg=` has not taken.
fn character_width(array: &Descriptor, arguments: [usize; 3]) -> usize {
    let counts = arguments.map(|argument| argument as u32 as usize);
    let count = counts.into_iter().find(|&count| count == array.element_len || 4 * count == array.element_len);
    if count.is_some_and(|count| count != array.element_len) { 4 } else { 1 }
}

#[inline(always)]
unsafe fn extreme(r: Routine, wanted: Ordering, array: *const Descriptor, root: i32, stat: *mut i32, rest: [usize; 3]) {
    macro_rules! of {
        ($type:ty) => {
            if wanted == Ordering::Less { Operator::min::<$type>() } else { Operator::max::<$type>() }
        };
    }
    let op = match ((*array).class, (*array).element_len) {
        (REAL, 8) => of!(f64),
        (REAL, 4) => of!(f32),
        (REAL, _) if HAS_ONE_WIDE_REAL => of!(shmem_core::long_double::LongDouble),
        (INTEGER, 1) => of!(i8),
        (INTEGER, 2) => of!(i16),
        (INTEGER, 4) => of!(i32),
        (INTEGER, 8) => of!(i64),
        (INTEGER, 16) => of!(i128),
        (UNSIGNED, 1) => of!(u8),
        (UNSIGNED, 2) => of!(u16),
        (UNSIGNED, 4) => of!(u32),
        (UNSIGNED, 8) => of!(u64),
        (UNSIGNED, 16) => of!(u128),
        (CHARACTER, _) => return extreme_strings(r, wanted, array, root, stat, character_width(&*array, rest)),
        _ => unsupported(r, &*array),
    };
    reduce(r, array, root, stat, op, false);
}

#[inline(never)]
unsafe fn extreme_strings(
    r: Routine,
    wanted: Ordering,
    array: *const Descriptor,
    root: i32,
    stat: *mut i32,
    width: usize,
) {
    let len = (*array).element_len.max(1);
    let codes = |string: Src| {
        let first = string.ptr();
        (0..len).step_by(width).map(move |at| {
            if width == 1 { first.add(at).read().into() } else { first.add(at).cast::<u32>().read_unaligned() }
        })
    };
    let combine = |out: Dst, a: Src, b: Src| {
        for start in (0..out.len()).step_by(len) {
            let (a, b) = (a.part(start, len), b.part(start, len));
            let best = if codes(b).cmp(codes(a)) == wanted { b } else { a };
            out.ptr().add(start).copy_from(best.ptr(), len);
        }
    };
    reduce(r, array, root, stat, Operator::new(len, &combine), false);
}

entry! {
    "co_min" as r: fn co_min(array: *const Descriptor, root: i32, stat: *mut i32, errmsg: usize, count: usize, len: usize) {
        extreme(r, Ordering::Less, array, root, stat, [errmsg, count, len]);
    }
}

entry! {
    "co_max" as r: fn co_max(array: *const Descriptor, root: i32, stat: *mut i32, errmsg: usize, count: usize, len: usize) {
        extreme(r, Ordering::Greater, array, root, stat, [errmsg, count, len]);
    }
}

entry! {
    "co_reduce" as r: fn co_reduce(
        array: *const Descriptor, function: *const (), flags: i32, root: i32, stat: *mut i32,
        errmsg: usize, count: usize, len: usize,
    ) {
        let element = (*array).element(character_width(&*array, [errmsg, count, len]) as i32);
        let operation = Operation::new(r, function, flags, element);
        let combine = |out: Dst, a: Src, b: Src| operation.combine(out, a, b);
        reduce(r, array, root, stat, Operator::new(element.len.max(1), &combine), true);
    }
}
