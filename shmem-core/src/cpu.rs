//! What differs between processors.
//!
//! [`load`] and [`store`] touch memory that other processes may touch at the same moment. They are assembly, or
//! relaxed atomics, so the compiler assumes nothing of that memory: a race can tear a value, and do no more.

pub use arch::*;

#[cfg(all(target_arch = "x86_64", not(feature = "portable")))]
mod arch {
    use std::arch::asm;
    use std::arch::x86_64::__m128i;
    use std::mem::{MaybeUninit, transmute_copy};

    /// Reads a value of 1, 2, 4, 8 or 16 bytes with one instruction.
    ///
    /// # Safety
    /// `from` is readable, and any bytes are a valid `T`.
    #[inline(always)]
    pub unsafe fn load<T: Copy>(from: *const T) -> T {
        macro_rules! load {
            ($code:literal, $class:ident, $type:ty) => {{
                let bits: $type;
                asm!($code, out($class) bits, in(reg) from, options(nostack, preserves_flags, readonly));
                transmute_copy(&bits)
            }};
        }
        // SAFETY: each arm reads `size_of::<T>()` bytes, and x86 is little-endian.
        unsafe {
            match size_of::<T>() {
                1 => load!("movzx {:e}, byte ptr [{}]", reg, u32),
                2 => load!("movzx {:e}, word ptr [{}]", reg, u32),
                4 => load!("mov {:e}, [{}]", reg, u32),
                8 => load!("mov {}, [{}]", reg, u64),
                16 => load!("movups {}, [{}]", xmm_reg, __m128i),
                _ => unreachable!(),
            }
        }
    }

    /// Writes a value of 1, 2, 4, 8 or 16 bytes with one instruction.
    ///
    /// # Safety
    /// `to` is writable.
    #[inline(always)]
    pub unsafe fn store<T: Copy>(to: *mut T, value: T) {
        macro_rules! store {
            ($code:literal, $class:ident, $type:ty) => {
                asm!($code, in(reg) to, in($class) transmute_copy::<T, MaybeUninit<$type>>(&value),
                    options(nostack, preserves_flags))
            };
        }
        // SAFETY: each arm writes `size_of::<T>()` bytes.
        unsafe {
            match size_of::<T>() {
                1 => store!("mov [{}], {}", reg_byte, u8),
                2 => store!("mov [{}], {:x}", reg, u16),
                4 => store!("mov [{}], {:e}", reg, u32),
                8 => store!("mov [{}], {}", reg, u64),
                16 => store!("movups [{}], {}", xmm_reg, __m128i),
                _ => unreachable!(),
            }
        }
    }

    /// Starts to fetch a cache line for writing. A locked instruction waits for those before it, and a prefetch
    /// does not, so with one in front the misses of successive atomics overlap.
    #[inline(always)]
    pub fn prefetch_for_write<T>(address: *const T) {
        // SAFETY: a prefetch never faults.
        unsafe { asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags, readonly)) }
    }
}

#[cfg(not(all(target_arch = "x86_64", not(feature = "portable"))))]
mod arch {
    use std::mem::MaybeUninit;
    use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

    /// Copies in the widest aligned pieces. Relaxed: the routines that synchronise supply the order.
    #[inline(always)]
    unsafe fn transfer<T>(to: *mut T, from: *const T) {
        macro_rules! in_pieces {
            ($($atomic:ty),*) => {$(
                if (to.addr() | from.addr() | size_of::<T>()).is_multiple_of(size_of::<$atomic>()) {
                    for i in 0..size_of::<T>() / size_of::<$atomic>() {
                        // SAFETY: both pieces are aligned and inside the caller's values.
                        unsafe { (*to.cast::<$atomic>().add(i)).store((*from.cast::<$atomic>().add(i)).load(Relaxed), Relaxed) };
                    }
                    return;
                }
            )*};
        }
        in_pieces!(AtomicU64, AtomicU32, AtomicU16, AtomicU8);
    }

    /// # Safety
    /// `from` is readable, and any bytes are a valid `T`.
    #[inline(always)]
    pub unsafe fn load<T: Copy>(from: *const T) -> T {
        let mut value = MaybeUninit::uninit();
        // SAFETY: the transfer fills the value.
        unsafe {
            transfer(value.as_mut_ptr(), from);
            value.assume_init()
        }
    }

    /// # Safety
    /// `to` is writable.
    #[inline(always)]
    pub unsafe fn store<T: Copy>(to: *mut T, value: T) {
        // SAFETY: the caller's promise.
        unsafe { transfer(to, &value) }
    }

    #[inline(always)]
    pub fn prefetch_for_write<T>(_: *const T) {}
}
