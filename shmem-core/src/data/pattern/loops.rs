//! The loops that copy or add between the two sides of a pattern, where both are mapped.
#![expect(unsafe_code)]

use std::mem::MaybeUninit;

#[cfg(feature = "complex")]
use super::scale::COMPLEX;
use super::scale::{FLOAT, INTEGER, Scale};
use super::{Dim, Pattern, Places};
use crate::data::copy;
use crate::data::operator::Arithmetic;
#[cfg(feature = "complex")]
use crate::data::operator::Complex;
use crate::data::pieces::pieces;
use crate::os::cpu;
use crate::tuning::{COLUMN_ROOM, GATHERED_COLUMN, STORES_AHEAD};

const LINE: usize = 64;
/// Lines that are a multiple of this apart share a set of the first-level cache.
const CACHE_WAY: usize = 4 << 10;

/// Whether it pays to ask for the remote lines early. In one set of the cache they would evict each other.
fn is_column(Dim { count, remote, .. }: Dim) -> bool {
    remote.unsigned_abs() >= LINE && !remote.unsigned_abs().is_multiple_of(CACHE_WAY) && count > 2 * STORES_AHEAD
}

impl Pattern<'_> {
    /// Copies from the local side to the remote one.
    ///
    /// # Safety
    /// Every run of both sides is valid in this process.
    pub(crate) unsafe fn put(self, remote: *mut u8, local: *const u8) {
        // SAFETY: the caller vouches for every run.
        unsafe {
            match self.places {
                Places::Strided(&[dim]) if self.run <= 16 && is_column(dim) => self.put_column(dim, remote, local),
                _ => self.copy_runs(remote, local, |far, near| [(far, near)]),
            }
        }
    }

    /// A put of single elements that each go to another cache line.
    ///
    /// A column often goes to ghost cells that share lines with the target's own column, while the target does the same to
    /// us. Reading ours first lets each line move once, where otherwise the two would take it from each other in turn.
    ///
    /// # Safety
    /// As for `put`.
    #[inline(never)]
    unsafe fn put_column(self, dim: Dim, remote: *mut u8, local: *const u8) {
        let run = self.run as isize;
        // SAFETY: each piece is a part of the column, and fits in the room, where it is written before it is read.
        unsafe {
            // A put to this PE may read what it has itself written, if its sides overlap.
            let are_apart = remote.addr().abs_diff(local.addr()) >= self.remote_extent().1;
            if dim.local != dim.remote || dim.count < GATHERED_COLUMN || !are_apart {
                return self.store_ahead(dim, remote, local);
            }
            let mut room = MaybeUninit::<[u128; COLUMN_ROOM / 16]>::uninit();
            for (first, count) in pieces(dim.count, COLUMN_ROOM / self.run) {
                let ((far, near), room) =
                    (dim.step(remote, local.cast_mut(), first as isize), room.as_mut_ptr().cast());
                Pattern::blocks(self.run, &Dim { count, remote: run, ..dim }).put(room, near);
                self.store_ahead(Dim { count, local: run, ..dim }, far, room);
            }
        }
    }

    /// Stores leave a core in order, so each would wait for its line alone unless later lines were asked for early. No
    /// line beyond the column is, since its owner may be using it.
    ///
    /// # Safety
    /// As for `put`, with `dim` as the only dimension.
    unsafe fn store_ahead(self, dim: Dim, remote: *mut u8, local: *const u8) {
        let head = Dim { count: dim.count.saturating_sub(STORES_AHEAD), ..dim };
        let tail = Dim { count: dim.count - head.count, ..dim };
        let (far, near) = dim.step(remote, local.cast_mut(), head.count as isize);
        // SAFETY: the two parts make up the column.
        unsafe {
            Pattern::strided(self.run, &[head]).copy_runs(remote, local, |far, near| {
                cpu::prefetch_for_write(far.wrapping_offset(STORES_AHEAD as isize * dim.remote));
                [(far, near)]
            });
            Pattern::blocks(self.run, &tail).put(far, near);
        }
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
        #[cfg_attr(not(feature = "complex"), expect(unused_variables))]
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
                #[cfg(feature = "complex")]
                (COMPLEX, 4) => add(Complex::new(single(re), single(im)), self, remote, local),
                #[cfg(feature = "complex")]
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

#[cfg(all(test, not(loom)))]
#[test]
fn columns_of_any_length_match_a_plain_loop() {
    let source: Vec<u8> = (0..1u32 << 20).map(|i| (i % 251) as u8).collect();
    for count in [1, 32, 33, 255, 256, 1025, 2049, 2064, 5000] {
        for (run, remote, local) in [(8, 72, 72), (16, 64, 64), (3, -100, -100), (8, 80, 8), (4, -64, 0)] {
            let (mut actual, mut expected) = (vec![0; source.len()], vec![0; source.len()]);
            let middle = source.len() / 2;
            for i in 0..count as isize {
                let [to, from] = [remote, local].map(|stride| middle.strict_add_signed(i * stride));
                expected[to..][..run].copy_from_slice(&source[from..][..run]);
            }
            let dim = Dim { count, remote, local };
            // SAFETY: the plain loop has shown that all runs lie in the vectors.
            unsafe { Pattern::blocks(run, &dim).put(actual.as_mut_ptr().add(middle), source.as_ptr().add(middle)) };
            assert!(actual == expected, "{dim:?}");
        }
    }
}
