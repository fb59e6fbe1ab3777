//! Copies to and from memory that other processes share.
//!
//! Every access is one of `cpu`'s, or is made by the C library's `memmove` behind a pointer that the compiler
//! cannot see through. So copies that race, whatever their widths, mix their bytes and are otherwise harmless.
#![expect(unsafe_code)]

use crate::os::cpu::{load, store, try_copy};

/// # Safety
/// `from` is readable, and any bytes are a valid `T`.
#[inline(always)]
pub unsafe fn read<T: Copy>(from: *const T) -> T {
    // SAFETY: the caller's promise; either way the whole value is filled.
    unsafe {
        if is_one_access::<T>() {
            return load(from);
        }
        let mut value = std::mem::MaybeUninit::<T>::uninit();
        bytes(value.as_mut_ptr().cast(), from.cast(), size_of::<T>());
        value.assume_init()
    }
}

/// # Safety
/// `to` is writable.
#[inline(always)]
pub unsafe fn write<T: Copy>(to: *mut T, value: T) {
    // SAFETY: the caller's promise.
    unsafe {
        if is_one_access::<T>() {
            store(to, value)
        } else {
            bytes(to.cast(), (&raw const value).cast(), size_of::<T>())
        }
    }
}

const fn is_one_access<T>() -> bool {
    matches!(size_of::<T>(), 1 | 2 | 4 | 8 | 16)
}

/// Copies `len` bytes; the ranges may overlap. A word is stored once, so a flag that its owner resets stays reset.
///
/// # Safety
/// Both ranges are valid.
#[inline(always)]
pub unsafe fn bytes(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: each arm stays within `len` bytes.
    unsafe {
        if len > 64 {
            long(to, from, len, len);
        } else if len >= 32 {
            let at = [0, 16, len - 32, len - 16];
            let values = [
                load(from.cast::<u128>()),
                load(from.add(at[1]).cast()),
                load(from.add(at[2]).cast()),
                load(from.add(at[3]).cast()),
            ];
            store(to.cast(), values[0]);
            store(to.add(at[1]).cast(), values[1]);
            store(to.add(at[2]).cast(), values[2]);
            store(to.add(at[3]).cast(), values[3]);
        } else if len >= 16 {
            ends::<u128>(to, from, len);
        } else if len >= 8 {
            ends::<u64>(to, from, len);
        } else {
            short(to, from, len);
        }
    }
}

/// The first and last `T` of the range.
#[inline(always)]
unsafe fn ends<T: Copy>(to: *mut u8, from: *const u8, len: usize) {
    let last = len - size_of::<T>();
    // SAFETY: both values lie inside the ranges.
    unsafe {
        let values = (load(from.cast::<T>()), load(from.add(last).cast::<T>()));
        store(to.cast(), values.0);
        if last != 0 {
            store(to.add(last).cast(), values.1);
        }
    }
}

#[inline(never)]
unsafe fn short(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: each arm stays within `len` bytes, which are fewer than 8.
    unsafe {
        match len {
            4.. => ends::<u32>(to, from, len),
            2.. => ends::<u16>(to, from, len),
            1 => ends::<u8>(to, from, len),
            0 => {}
        }
    }
}

/// As `bytes`, for a part of a task that writes `whole` bytes through one cache. If the cache cannot hold so
/// many, the copy uses non-temporal stores, which bypass it.
///
/// # Safety
/// Both ranges are valid.
#[inline(never)]
pub unsafe fn long(to: *mut u8, from: *const u8, len: usize, whole: usize) {
    /// The C library picks it for the CPU at load time.
    static MEMMOVE: unsafe extern "C" fn(*mut libc::c_void, *const libc::c_void, usize) -> *mut libc::c_void =
        libc::memmove;
    // SAFETY: the caller's promise.
    unsafe {
        if len < 512 || to.addr().abs_diff(from.addr()) < len || !try_copy(to, from, len, whole) {
            (&raw const MEMMOVE).read_volatile()(to.cast(), from.cast(), len);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_copies_are_exact_at_any_alignment() {
        let source: Vec<u8> = (0..33u32 << 18).flat_map(|i| i.wrapping_mul(2_654_435_761).to_ne_bytes()).collect();
        for len in [511, 512, 777, 16 << 10, (16 << 10) + 1, (512 << 10) + 5, (32 << 20) + 77] {
            for (ahead, from) in [(1, 0), (64, 3), (2100, 128), (4095, 37)] {
                let mut dest = vec![0u8; len + 4096 + 64];
                let to = (source.as_ptr().addr() + from + ahead).wrapping_sub(dest.as_ptr().addr()) % 4096;
                // SAFETY: both ranges lie in their vectors.
                unsafe { bytes(dest.as_mut_ptr().add(to), source.as_ptr().add(from), len) };
                assert!(dest[to..to + len] == source[from..from + len], "{len} bytes");
                assert!(dest[..to].iter().chain(&dest[to + len..]).all(|&byte| byte == 0), "{len} bytes");
            }
        }
    }

    #[test]
    fn copies_match_memmove_at_every_small_length_and_overlap() {
        for len in 0..70 {
            for (to, from) in [(0, 100), (3, 1), (1, 6), (5, 5)] {
                let mut actual: Vec<u8> = (0..200).collect();
                let mut expected = actual.clone();
                expected.copy_within(from..from + len, to);
                let base = actual.as_mut_ptr();
                // SAFETY: both ranges lie in the vector.
                unsafe { bytes(base.add(to), base.add(from), len) };
                assert_eq!(actual, expected, "{len} bytes from {from} to {to}");
            }
        }
    }
}
