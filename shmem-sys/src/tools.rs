//! What the generated detours need: C's arguments in the form in which the tools show them.

use shmem_core::job;
use shmem_core::long_double::LongDouble;
use shmem_core::operator::Complex;
use shmem_tools::Operand;

use crate::channel::{shmemx_channel_t, shmemx_handler_t};
use crate::constants::*;
use crate::grid::{shmemx_grid_t, shmemx_halo_t};
use crate::private_reduction::shmemx_operator_t;
use crate::{shmem_ctx_t, shmem_team_t};

const _: () = assert!(SHMEM_SYNC_SIZE == shmem_tools::SYNC_WORDS && SHMEM_SYNC_VALUE == 0);

/// Whether this thread runs an exit handler after `shmem_global_exit`, when other PEs may be gone.
pub fn is_in_exit_handler() -> bool {
    job::is_initialized() && job::is_in_exit_handler()
}

/// The body of `shmem_pcontrol`, which is variadic and so is in C.
#[unsafe(no_mangle)]
extern "C" fn ferrite_set_profile_level(level: std::ffi::c_int) {
    shmem_tools::set_profiling(level > 0);
}

pub trait Shown {
    fn shown(self) -> Operand;
}

macro_rules! shown {
    ($([$($type:ty),*] $value:pat => $operand:expr;)*) => {$($(
        impl Shown for $type {
            #[inline(always)]
            fn shown(self) -> Operand {
                let $value = self;
                $operand
            }
        }
    )*)*};
}

shown! {
    [i8, i16, i32] value => Operand::Signed(value.into());
    [i64] value => Operand::Signed(value);
    [isize] value => Operand::Signed(value as i64);
    [u8, u16, u32] value => Operand::Unsigned(value.into());
    [u64] value => Operand::Unsigned(value);
    [usize] value => Operand::Unsigned(value as u64);
    [f32] value => Operand::Single(value);
    [f64] value => Operand::Double(value);
    [LongDouble, Complex<f32>, Complex<f64>] _ => Operand::Named(&"...");
    [*const ()] pointer => Operand::Address(pointer.addr());
    [shmemx_grid_t, shmemx_halo_t, shmemx_channel_t] handle => Operand::Address(handle.map_or(0, |handle| handle.addr().get()));
    [shmemx_operator_t, shmemx_handler_t] function => Operand::Address(function.map_or(0, |function| function as usize));
    [shmem_ctx_t] context => match context {
        SHMEM_CTX_INVALID => Operand::Named(&"SHMEM_CTX_INVALID"),
        SHMEM_CTX_DEFAULT => Operand::Named(&"SHMEM_CTX_DEFAULT"),
        shmem_ctx_t(handle) => Operand::Context(handle),
    };
    [shmem_team_t] team => match team {
        SHMEM_TEAM_INVALID => Operand::Named(&"SHMEM_TEAM_INVALID"),
        SHMEM_TEAM_WORLD => Operand::Named(&"SHMEM_TEAM_WORLD"),
        SHMEM_TEAM_SHARED => Operand::Named(&"SHMEM_TEAM_SHARED"),
        shmem_team_t(handle) => Operand::Address(handle),
    };
}
