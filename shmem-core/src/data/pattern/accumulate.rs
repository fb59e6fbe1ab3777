//! `remote += scale * local`, with plain vector instructions under a lock that the target's host shares.

use bytemuck::{Pod, Zeroable};

use super::Pattern;
use crate::data::operator::{Arithmetic, Complex};
use crate::memory::accumulator::Accumulator;

/// The most bytes that are added in one hold of the lock: some microseconds of work.
const HOLD: usize = 64 << 10;

/// A factor, and with it the type of the elements.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Scale {
    kind: u64,
    bits: [u64; 2],
}

/// A type that can be accumulated. Integers wrap around.
pub trait Accumulable: Copy + 'static {
    fn scale(self) -> Scale;
}

const FLOAT: u64 = 16;
const COMPLEX: u64 = 32;
#[cfg(feature = "long-double")]
const LONG_DOUBLE: u64 = 48;

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Accumulable for $type {
            fn scale(self) -> Scale {
                Scale { kind: size_of::<Self>() as u64, bits: [self as u64, 0] }
            }
        }
    )*};
}

macro_rules! floats {
    ($($type:ty),*) => {$(
        impl Accumulable for $type {
            fn scale(self) -> Scale {
                Scale { kind: FLOAT + size_of::<Self>() as u64, bits: [self.to_bits().into(), 0] }
            }
        }

        impl Accumulable for Complex<$type> {
            /// A real factor scales the two parts separately, which is quicker and keeps infinities apart.
            fn scale(self) -> Scale {
                let bits = [self.re, self.im].map(|part| part.to_bits().into());
                if self.im == 0.0 { self.re.scale() } else { Scale { kind: COMPLEX + size_of::<$type>() as u64, bits } }
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
floats!(f32, f64);

#[cfg(feature = "long-double")]
impl Accumulable for crate::data::long_double::LongDouble {
    fn scale(self) -> Scale {
        Scale { kind: LONG_DOUBLE, bits: self.0 }
    }
}

impl Scale {
    /// Adds into a neighbour's memory, or our own.
    ///
    /// # Safety
    /// Both sides are valid in this process, and the remote one belongs to the lock's PE.
    pub(crate) unsafe fn add_directly(self, lock: &Accumulator, pattern: Pattern, remote: *mut u8, local: *const u8) {
        pattern.pieces(HOLD, &mut |far, near, piece| {
            // SAFETY: the piece lies in the pattern.
            lock.for_neighbour(|| unsafe { self.add(piece, remote.offset(far), local.offset(near)) });
        });
    }

    /// `None` means that the kind is unknown.
    ///
    /// # Safety
    /// Both sides are valid in this process, and the caller holds the lock of the remote one's PE.
    pub(super) unsafe fn add(self, pattern: Pattern, remote: *mut u8, local: *const u8) -> Option<()> {
        let [re, im] = self.bits;
        let single = |bits: u64| f32::from_bits(bits as u32);
        // SAFETY: the caller's promise.
        unsafe {
            match (self.kind & !15, self.kind & 15) {
                (0, 1) => add(re as u8, pattern, remote, local),
                (0, 2) => add(re as u16, pattern, remote, local),
                (0, 4) => add(re as u32, pattern, remote, local),
                (0, 8) => add(re, pattern, remote, local),
                (FLOAT, 4) => add(single(re), pattern, remote, local),
                (FLOAT, 8) => add(f64::from_bits(re), pattern, remote, local),
                (COMPLEX, 4) => add(Complex::new(single(re), single(im)), pattern, remote, local),
                (COMPLEX, 8) => add(Complex::new(f64::from_bits(re), f64::from_bits(im)), pattern, remote, local),
                #[cfg(feature = "long-double")]
                (LONG_DOUBLE, 0) => add(crate::data::long_double::LongDouble(self.bits), pattern, remote, local),
                _ => return None,
            }
        }
        Some(())
    }
}

crate::os::cpu::vectorised!(
    256,
    /// The product is rounded before the sum, so every processor gives the same bits.
    unsafe fn add<T: Arithmetic>(scale: T, pattern: Pattern<'_>, remote: *mut u8, local: *const u8) {
        #[inline(always)]
        unsafe fn add_run<T: Arithmetic>(scale: T, to: *mut T, from: *const T, count: usize) {
            for i in 0..count {
                // SAFETY: the elements lie in a run.
                unsafe {
                    to.add(i)
                        .write_unaligned(to.add(i).read_unaligned().plus(scale.times(from.add(i).read_unaligned())))
                };
            }
        }
        // SAFETY: the caller vouches for every run.
        unsafe {
            match pattern.run() / size_of::<T>() {
                1 => pattern
                    .each_run(|far, near| add_run(scale, remote.offset(far).cast(), local.offset(near).cast(), 1)),
                count => pattern.each_run(
                    #[inline(always)]
                    |far, near| add_run(scale, remote.offset(far).cast(), local.offset(near).cast(), count),
                ),
            }
        }
    }
);
