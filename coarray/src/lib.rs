//! The runtime of gfortran's coarrays, which the compiler calls under `-fcoarray=lib`. An image is a PE.
//!
//! Each entry is exported as `ferrite_caf_NAME`. `entries.c` gives it the name that one range of compilers calls.
//!
//! | Compilers | A coindexed reference arrives as | In |
//! |---|---|---|
//! | 12 to 14 | An offset and a descriptor | `described` |
//! | 12 to 14 | A chain of components and subscripts | `chain` |
//! | 15, 16 | A function that the compiler has written for it | `accessor` |
//!
//! # Safety
//! Every `unsafe fn` has the same contract: its arguments are what gfortran passes for a conforming program, or are derived
//! from such. Calls that pass the promise on do not each repeat it.

#![expect(unsafe_code, reason = "every entry takes the compiler's pointers")]
#![allow(unsafe_op_in_unsafe_fn, clippy::too_many_arguments, clippy::missing_safety_doc)]

/// Exports an entry, which the tools and the messages call by the name of its statement. `$r` is that [`Routine`].
///
/// [`Routine`]: shmem_core::Routine
macro_rules! entry {
    (
        $(#[$attribute:meta])*
        $statement:literal as $r:ident: fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block
    ) => {
        $(#[$attribute])*
        #[unsafe(export_name = concat!("ferrite_caf_", stringify!($name)))]
        pub unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            use shmem_tools::{Call, Operands, ReturnSlot};
            const ROUTINE: shmem_core::Routine = shmem_core::Routine(&$statement);
            #[inline(always)]
            unsafe fn body($r: shmem_core::Routine, $($argument: $type),*) $(-> $result)? $body
            #[cold]
            #[inline(never)]
            unsafe extern "C" fn detour($($argument: $type),*) $(-> $result)? {
                static SLOT: ReturnSlot = ReturnSlot::new();
                let operands = Operands { names: "", values: &[] };
                let site = SLOT.read($name as *const (), &operands);
                Call::run(ROUTINE, site, &operands, || body(ROUTINE, $($argument),*))
            }
            if shmem_core::event::is_on() { detour($($argument),*) } else { body(ROUTINE, $($argument),*) }
        }
    };
}

mod accessor;
mod assign;
mod atomic;
mod chain;
mod coarray;
mod collective;
mod component;
mod convert;
mod described;
mod descriptor;
mod image;
mod operation;
mod private;
mod section;
mod status;
mod sync;
mod team;
mod wire;
