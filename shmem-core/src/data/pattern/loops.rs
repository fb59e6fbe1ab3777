//! The loops that copy or add between the two sides of a pattern, where both are mapped.
#![expect(unsafe_code)]

use super::Pattern;
use super::scale::{COMPLEX, FLOAT, INTEGER, Scale};
use crate::data::copy;
use crate::data::operator::{Arithmetic, Complex};
use crate::os::cpu;

impl Pattern<'_> {
    /// Copies from the local side to the remote one.
    ///
    /// # Safety
    /// Every run of both sides is valid in this process.
    pub(crate) unsafe fn put(self, remote: *mut u8, local: *const u8) {
        // SAFETY: the caller vouches for every run.
        unsafe { self.copy_runs(remote, local, |far, near| [(far, near)]) }
    }

    /// As two `put`s in one pass, which is quicker where they share cache lines.
    ///
    /// # Safety
    /// As for `put`.
    pub(crate) unsafe fn put_pair(self, [a, b]: [(*mut u8, *const u8); 2]) {
        let beside = |first: *const u8, second: *const u8, run: *mut u8| {
            second.wrapping_add(run.addr().wrapping_sub(first.addr())).cast_mut()
        };
        // SAFETY: the caller vouches for every run.
        unsafe { self.copy_runs(a.0, a.1, |far, near| [(far, near), (beside(a.0, b.0, far), beside(a.1, b.1, near))]) }
    }

    /// Copies from the remote side to the local one.
    ///
    /// # Safety
    /// As for `put`.
    pub(crate) unsafe fn get(self, remote: *const u8, local: *mut u8) {
        // SAFETY: the caller vouches for every run.
        unsafe { self.copy_runs(remote, local, |far, near| [(near, far)]) };
        cpu::finish_get();
    }

    /// Runs of the size of a common element get a loop of their own, with one load and one store for each.
    ///
    /// # Safety
    /// Given the addresses of a run, `ends` returns valid destinations and sources for it.
    #[inline(always)]
    unsafe fn copy_runs<const N: usize>(
        self,
        remote: *const u8,
        local: *const u8,
        ends: impl Fn(*mut u8, *mut u8) -> [(*mut u8, *mut u8); N],
    ) {
        macro_rules! each {
            ($unrolled:literal, |$to:ident, $from:ident| $copy:expr) => {
                self.walk::<$unrolled>(
                    remote.cast_mut(),
                    local.cast_mut(),
                    #[inline(always)]
                    |far, near| {
                        for ($to, $from) in ends(far, near) {
                            // SAFETY: both are valid for a run, which is what each arm below copies.
                            unsafe { $copy }
                        }
                    },
                )
            };
        }
        match self.run {
            1 => each!(4, |to, from| copy::write(to, copy::read(from))),
            2 => each!(4, |to, from| copy::write(to.cast::<u16>(), copy::read(from.cast()))),
            4 => each!(4, |to, from| copy::write(to.cast::<u32>(), copy::read(from.cast()))),
            8 => each!(4, |to, from| copy::write(to.cast::<u64>(), copy::read(from.cast()))),
            16 => each!(4, |to, from| copy::write(to.cast::<u128>(), copy::read(from.cast()))),
            len => each!(1, |to, from| copy::bytes(to, from, len)),
        }
    }

    /// `remote += scale * local`. `None` means that the scale names no known type.
    ///
    /// # Safety
    /// As for `put`. The caller holds the accumulator's lock of the PE that owns the remote side.
    pub(crate) unsafe fn accumulate(self, scale: Scale, remote: *mut u8, local: *const u8) -> Option<()> {
        let [re, im] = scale.bits;
        let single = |bits: u64| f32::from_bits(bits as u32);
        // SAFETY: the caller vouches for every run.
        unsafe {
            match (scale.kind & !15, scale.kind & 15) {
                (INTEGER, 1) => add(re as u8, self, remote, local),
                (INTEGER, 2) => add(re as u16, self, remote, local),
                (INTEGER, 4) => add(re as u32, self, remote, local),
                (INTEGER, 8) => add(re, self, remote, local),
                (FLOAT, 4) => add(single(re), self, remote, local),
                (FLOAT, 8) => add(f64::from_bits(re), self, remote, local),
                (COMPLEX, 4) => add(Complex::new(single(re), single(im)), self, remote, local),
                (COMPLEX, 8) => add(Complex::new(f64::from_bits(re), f64::from_bits(im)), self, remote, local),
                #[cfg(feature = "long-double")]
                (super::scale::LONG_DOUBLE, 0) => {
                    add(crate::data::long_double::LongDouble(scale.bits), self, remote, local)
                }
                _ => return None,
            }
        }
        Some(())
    }
}

cpu::vectorised!(
    256,
    /// The product is rounded before the sum, so every processor gives the same bits.
    ///
    /// # Safety
    /// As for `Pattern::accumulate`.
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
