//! Operands of any type as words, and back.

use std::mem::MaybeUninit;
use std::ptr;

/// An operand's first bytes, in the low end of a word.
#[inline(always)]
pub unsafe fn to_bits<T>(operand: &T) -> u64 {
    let mut bytes = [0; 8];
    ptr::copy_nonoverlapping((&raw const *operand).cast(), bytes.as_mut_ptr(), size_of::<T>().min(8));
    u64::from_le_bytes(bytes)
}

#[inline(always)]
pub unsafe fn from_bits<T>(bits: u64) -> T {
    let mut value = MaybeUninit::<T>::zeroed();
    ptr::copy_nonoverlapping(bits.to_le_bytes().as_ptr(), value.as_mut_ptr().cast(), size_of::<T>().min(8));
    value.assume_init()
}

/// The text of an operand of this Rust type.
pub fn show(rust: &str, bits: u64) -> String {
    match (rust, bits) {
        ("f32", _) => f32::from_bits(bits as u32).to_string(),
        ("f64", _) => f64::from_bits(bits).to_string(),
        ("c_char", _) => (bits as std::ffi::c_char).to_string(),
        ("i8", _) => (bits as i8).to_string(),
        ("i16", _) => (bits as i16).to_string(),
        ("i32" | "c_int", _) => (bits as i32).to_string(),
        ("i64" | "c_long" | "isize", _) => (bits as i64).to_string(),
        ("u8" | "u16" | "u32" | "u64" | "usize", _) => bits.to_string(),
        ("shmem_team_t", 0..=2) => format!("SHMEM_TEAM_{}", ["INVALID", "WORLD", "SHARED"][bits as usize]),
        ("shmem_ctx_t", 0..=1) => format!("SHMEM_CTX_{}", ["INVALID", "DEFAULT"][bits as usize]),
        ("LongDouble", _) => "...".into(),
        _ => format!("{bits:#x}"),
    }
}
