//! Checks and conversions of C arguments that several kinds of routine share.

use std::ffi::{c_int, c_void};
use std::slice;

use shmem_core::array::{Accumulable, Action};
use shmem_core::operator::Complex;
use shmem_core::{Routine, fail};

/// Ends the job if the parameter called `name` is null.
#[inline(always)]
pub fn require<T>(r: Routine, name: &str, pointer: *const T) {
    #[cold]
    fn is_null(r: Routine, name: &str) -> ! {
        fail(r, format_args!("{name} is NULL: pass the address of an object"))
    }
    if pointer.is_null() {
        is_null(r, name);
    }
}

/// A count or a size, which must not be negative.
#[inline(always)]
pub fn length(r: Routine, name: &str, value: impl Into<i64>) -> usize {
    #[cold]
    fn is_negative(r: Routine, name: &str, value: i64) -> ! {
        fail(r, format_args!("{name} is {value}: give 0 or more, and check whether it has overflowed"))
    }
    let value = value.into();
    usize::try_from(value).unwrap_or_else(|_| is_negative(r, name, value))
}

/// An array of the caller's, which may be null if it is empty.
#[inline(always)]
pub unsafe fn array<'a, T>(r: Routine, name: &str, first: *const T, count: usize) -> &'a [T] {
    if count == 0 {
        return &[];
    }
    require(r, name, first);
    slice::from_raw_parts(first, count)
}

/// Ends the job unless `proc` is one of the `ranks` of the world.
#[inline(always)]
pub fn require_rank(r: Routine, proc: c_int, ranks: c_int) {
    #[cold]
    fn no_such_rank(r: Routine, proc: c_int, ranks: c_int) -> ! {
        fail(r, format_args!("rank {proc} is out of range: ARMCI's world has {ranks} ranks, so use 0 to {}", ranks - 1))
    }
    if !(0..ranks).contains(&proc) {
        no_such_rank(r, proc, ranks);
    }
}

/// What a transfer does, and the size of the elements that it must keep whole.
#[derive(Clone, Copy)]
pub struct Operation {
    pub action: Action,
    element: usize,
}

impl Operation {
    pub const PUT: Self = Self { action: Action::Put, element: 1 };
    pub const GET: Self = Self { action: Action::Get, element: 1 };

    /// `datatype` is one of the `ARMCI_ACC_` constants, and `scale` points to a value of that type.
    #[inline(always)]
    pub unsafe fn accumulate(r: Routine, datatype: c_int, scale: *const c_void) -> Self {
        #[inline(always)]
        unsafe fn by<T: Accumulable>(scale: *const c_void) -> Operation {
            Operation {
                action: Action::Accumulate(scale.cast::<T>().read_unaligned().scale()),
                element: size_of::<T>(),
            }
        }
        require(r, "scale", scale);
        match datatype {
            0 => by::<i32>(scale),
            1 => by::<i64>(scale),
            2 => by::<f32>(scale),
            3 => by::<f64>(scale),
            4 => by::<Complex<f32>>(scale),
            5 => by::<Complex<f64>>(scale),
            _ => unknown_constant(r, "datatype", datatype, "ARMCI_ACC_INT to ARMCI_ACC_DCP"),
        }
    }

    #[inline(always)]
    pub fn is_get(self) -> bool {
        matches!(self.action, Action::Get)
    }

    /// Orders what belongs to the source and to the destination as what is remote and what is local.
    #[inline(always)]
    pub fn sides<T>(self, source: T, dest: T) -> (T, T) {
        if self.is_get() { (source, dest) } else { (dest, source) }
    }

    /// The length of a run of `bytes`, which must hold whole elements.
    #[inline(always)]
    pub fn run(self, r: Routine, name: &str, bytes: c_int) -> usize {
        #[cold]
        fn is_ragged(r: Routine, name: &str, len: usize, element: usize) -> ! {
            fail(r, format_args!("{name} is {len}, but an element has {element} bytes: count bytes, not elements"))
        }
        let len = length(r, name, bytes);
        if len & (self.element - 1) != 0 {
            is_ragged(r, name, len, self.element);
        }
        len
    }
}

/// ComEx numbers its constants differently, so its header is the likely cause.
#[cold]
pub fn unknown_constant(r: Routine, name: &str, value: c_int, known: &str) -> ! {
    fail(r, format_args!("{name} is {value}: use {known}, and compile with the armci.h of Ferrite or of ARMCI-MPI"))
}
