//! What differs between processors.
//!
//! [`load`] and [`store`] touch memory that other processes may touch at the same moment. They are assembly, or
//! relaxed atomics, so the compiler assumes nothing of that memory: a race can tear a value, and do no more.

pub use arch::*;

/// Keeps a value from sharing a cache line with others. Processors fetch lines of 64 bytes in pairs, or have longer ones.
#[derive(Default)]
#[repr(C, align(128))]
pub struct CachePadded<T>(T);

impl<T> CachePadded<T> {
    pub const fn new(value: T) -> Self {
        Self(value)
    }
}

impl<T> std::ops::Deref for CachePadded<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// Compiles a function for each width of vector up to so many bits, and calls the widest that this processor has.
macro_rules! vectorised {
    (
        $most_bits:literal,
        $(#[$attribute:meta])*
        $($head:ident)+ $(<$type:ident: $bound:path>)? ($($argument:ident: $of:ty),*) $(-> $result:ty)? $body:block
    ) => {
        $(#[$attribute])*
        #[allow(unsafe_code)]
        $($head)+ $(<$type: $bound>)? ($($argument: $of),*) $(-> $result)? {
            #[cfg(all(target_arch = "x86_64", not(feature = "portable")))]
            {
                #[inline]
                #[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,avx512bitalg,avx512ifma")]
                #[target_feature(enable = "avx512vbmi,avx512vbmi2,avx512vnni,avx512vpopcntdq,gfni,vaes,vpclmulqdq")]
                unsafe fn with_512 $(<$type: $bound>)? ($($argument: $of),*) $(-> $result)? $body

                #[inline]
                #[target_feature(enable = "avx2,fma")]
                unsafe fn with_256 $(<$type: $bound>)? ($($argument: $of),*) $(-> $result)? $body

                let bits = $crate::os::cpu::vector_bits();
                if const { $most_bits >= 512 } && bits >= 512 {
                    // SAFETY: the processor has the instructions, and any other condition is the caller's promise.
                    return unsafe { with_512($($argument),*) };
                }
                if bits >= 256 {
                    // SAFETY: as above.
                    return unsafe { with_256($($argument),*) };
                }
            }
            $body
        }
    };
}
pub(crate) use vectorised;

#[cfg(all(target_arch = "x86_64", not(feature = "portable")))]
mod arch {
    use std::arch::asm;
    use std::arch::x86_64::__m128i;
    use std::mem::{MaybeUninit, transmute_copy};
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    /// The widest form of a `vectorised!` function that this processor can run.
    #[inline(always)]
    pub fn vector_bits() -> u32 {
        /// Relaxed: every thread finds the same value.
        static BITS: AtomicU32 = AtomicU32::new(0);
        #[cold]
        fn detect() -> u32 {
            macro_rules! has {
                ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
            }
            // Ice Lake's set, as earlier processors slow down when they use 512-bit vectors.
            let has_512 = has!("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl", "avx512bitalg", "avx512ifma")
                && has!("avx512vbmi", "avx512vbmi2", "avx512vnni", "avx512vpopcntdq", "gfni", "vaes", "vpclmulqdq");
            let bits = match (has!("avx2", "fma"), has_512) {
                (true, true) => 512,
                (true, false) => 256,
                (false, _) => 128,
            };
            BITS.store(bits, Relaxed);
            bits
        }
        match BITS.load(Relaxed) {
            0 => detect(),
            bits => bits,
        }
    }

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

    /// Copies `len` bytes, at least 64, if this processor has a way that beats the C library's at that length. They are
    /// part of a task that writes `whole` bytes.
    ///
    /// # Safety
    /// The ranges are valid and do not overlap.
    #[inline]
    pub unsafe fn try_copy(to: *mut u8, from: *const u8, len: usize, whole: usize) -> bool {
        /// Above the one length `rep movsb` wins, as it does not fetch lines that it overwrites from their last reader's
        /// cache. No cache holds the other.
        const EDGES: [usize; 2] = [4 << 10, 32 << 20];
        // Processors before those with VBMI2 slow down when they use 512-bit vectors.
        if !is_x86_feature_detected!("avx512vbmi2") {
            return false;
        }
        // SAFETY: the caller's promise, and the processor has the instructions.
        unsafe {
            match len {
                _ if len <= EDGES[0] && trails(to, from) => copy_lines_down(to, from, len),
                _ if len <= EDGES[0] => copy_lines::<false>(to, from, len),
                _ if whole < EDGES[1] => asm!(
                    "rep movsb", inout("rdi") to => _, inout("rsi") from => _, inout("rcx") len => _,
                    options(nostack, preserves_flags),
                ),
                _ => copy_lines::<true>(to, from, len),
            }
        }
        true
    }

    /// Whether, going up, loads would follow closely on stores with the same address within a page. The
    /// processor then makes them wait.
    #[inline(always)]
    fn trails(to: *mut u8, from: *const u8) -> bool {
        (1..2048).contains(&(to.addr().wrapping_sub(from.addr()) % 4096))
    }

    /// Copies the 64 bytes at `at`.
    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn copy_line<const STREAMS: bool>(to: *mut u8, from: *const u8, at: usize) {
        macro_rules! store_with {
            ($store:literal) => {
                asm!("vmovups zmm16, [{from}]", concat!($store, " [{to}], zmm16"), from = in(reg) from.add(at),
                    to = in(reg) to.add(at), out("zmm16") _, options(nostack, preserves_flags))
            };
        }
        // SAFETY: the caller's promise.
        unsafe { if STREAMS { store_with!("vmovntps") } else { store_with!("vmovups") } }
    }

    /// As `copy_lines`, from the end. The last line still goes last, as some programs poll a put's last word.
    #[target_feature(enable = "avx512f")]
    unsafe fn copy_lines_down(to: *mut u8, from: *const u8, len: usize) {
        let mut end = len - 1 - (to.addr() + len - 1) % 64;
        // SAFETY: every line lies in the ranges.
        unsafe {
            while end >= 256 {
                for back in [64, 128, 192, 256] {
                    copy_line::<false>(to, from, end - back);
                }
                end -= 256;
            }
            while end > 0 {
                end = end.saturating_sub(64);
                copy_line::<false>(to, from, end);
            }
            copy_line::<false>(to, from, len - 64);
        }
    }

    /// Copies at least 64 bytes with aligned stores of whole cache lines, which `STREAMS` sends past the caches.
    #[target_feature(enable = "avx512f")]
    unsafe fn copy_lines<const STREAMS: bool>(to: *mut u8, from: *const u8, len: usize) {
        let mut at = to.addr().wrapping_neg() % 64;
        // SAFETY: every line lies in the ranges, and the streaming stores are aligned and fenced.
        unsafe {
            if at != 0 {
                copy_line::<false>(to, from, 0);
            }
            while at + 256 <= len {
                for i in [0, 64, 128, 192] {
                    copy_line::<STREAMS>(to, from, at + i);
                }
                at += 256;
            }
            while at < len {
                copy_line::<false>(to, from, at.min(len - 64));
                at += 64;
            }
            if STREAMS {
                asm!("sfence", options(nostack, preserves_flags));
            }
        }
    }

    /// Starts to fetch a cache line.
    #[inline(always)]
    pub fn prefetch<T>(address: *const T) {
        // SAFETY: a prefetch never faults.
        unsafe { asm!("prefetcht0 [{}]", in(reg) address, options(nostack, preserves_flags, readonly)) }
    }

    /// Starts to fetch a cache line for writing. A locked instruction waits for those before it, and a prefetch
    /// does not, so with one in front the misses of successive atomics overlap.
    #[inline(always)]
    pub fn prefetch_for_write<T>(address: *const T) {
        // SAFETY: a prefetch never faults.
        unsafe { asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags, readonly)) }
    }

    /// Keeps later loads and stores from passing the loads of a blocking get, which x86-64 never lets them do.
    #[inline(always)]
    pub fn finish_get() {}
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

    /// The C library's copy is the best that we know of here.
    pub unsafe fn try_copy(_: *mut u8, _: *const u8, _: usize, _: usize) -> bool {
        false
    }

    #[inline(always)]
    pub fn prefetch<T>(_: *const T) {}

    #[inline(always)]
    pub fn prefetch_for_write<T>(_: *const T) {}

    /// Keeps later loads and stores from passing the loads of a blocking get. Pairs with the writer's fence or quiet.
    #[inline(always)]
    pub fn finish_get() {
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
    }
}
