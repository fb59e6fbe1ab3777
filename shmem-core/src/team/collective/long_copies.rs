//! Long copies between the members of a team on one host. Data that neighbours cannot reach passes through a short stage,
//! which stays in the cache and is filled while they empty its other half.

use super::buffer::Reachable;
use super::call::{Call, place};
use crate::data::copy;
use crate::data::pieces::pieces;

/// The length of each half of the stage. No more than this is simply copied whole.
const STAGE: usize = 256 << 10;
const SHORTEST_PIECE: usize = 4 << 10;
/// About so many cores share a last-level cache.
const CORES_OF_A_CACHE: usize = 8;
/// Shown in place of an offset.
const UNREACHABLE: usize = usize::MAX;

/// What a member gives: one row for everybody, or a row for each member. No member's rows are longer than `most`.
#[derive(Clone, Copy)]
pub struct Rows {
    pub first: *const u8,
    pub len: usize,
    pub count: usize,
    pub most: usize,
}

impl Call<'_> {
    /// Whether `copy_rows` is the way when no member gives more than `total` bytes.
    #[inline(always)]
    pub fn is_long(&self, total: usize) -> bool {
        total > STAGE && self.hosts().count() == 1 && self.team.board.is_some()
    }

    /// Shows buffers if they are reachable as they stand, and returns whether every member's are.
    pub fn show_in_place<const N: usize>(&self, buffers: [*const u8; N], len: usize) -> bool {
        let offsets = buffers.map(|buffer| self.in_place(buffer, len).map_or(UNREACHABLE, |buffer| buffer.offset));
        // SAFETY: every member posts `N` offsets, in an aligned slot.
        unsafe {
            self.post(8 * N, |slot| slot.cast::<[usize; N]>().write(offsets));
            let offsets_of = |member| self.posted(member, 8 * N).cast::<[usize; N]>().read();
            self.locals_from_me().all(|member| !offsets_of(member).contains(&UNREACHABLE))
        }
    }

    /// Copies this member's row of each member to the place and length that `wanted` gives for that one.
    #[inline(never)]
    pub unsafe fn copy_rows(&self, rows: Rows, wanted: &dyn Fn(usize) -> (*mut u8, usize)) {
        let (me, my_row) = (self.hosts().me, self.hosts().me % rows.count);
        // SAFETY: the caller vouches for the rows, which stay until the closing sync, and for the places.
        unsafe {
            if self.show_in_place([rows.first], rows.count * rows.len) {
                let own: usize = self.locals_from_me().map(|member| wanted(member).1).sum();
                let whole = own * self.hosts().locals.len().min(CORES_OF_A_CACHE);
                for member in self.locals_from_me() {
                    let first = if member == me { rows.first } else { self.shown::<1>(member)[0] };
                    let (to, len) = wanted(member);
                    let from = first.add(my_row * len);
                    if to.cast_const() != from {
                        copy::long(to, from, len, whole);
                    }
                }
                self.sync_host();
            } else {
                self.copy_rows_through_stage(rows, my_row, wanted);
            }
        }
    }

    unsafe fn copy_rows_through_stage(&self, rows: Rows, my_row: usize, wanted: &dyn Fn(usize) -> (*mut u8, usize)) {
        let (me, piece) =
            (self.hosts().me, (STAGE / rows.count).max(SHORTEST_PIECE).min(rows.most).next_multiple_of(64));
        let halves: [Reachable; 2] = [(); 2].map(|()| self.spare(rows.count * piece));
        for ((start, _), half) in pieces(rows.most, piece).zip(halves.iter().cycle()) {
            let part_of = |len: usize| len.saturating_sub(start).min(piece);
            let own = |row: usize| rows.first.wrapping_add(row * rows.len + start);
            // Who has posted the last step has finished with the one before, which used this half.
            self.await_all();
            // SAFETY: a part lies in its row, and fits its place in the stage.
            unsafe {
                for row in (0..rows.count).filter(|&row| rows.count == 1 || row != me) {
                    copy::bytes(half.ptr.add(row * piece), own(row), part_of(rows.len));
                }
                self.show([half]);
                for member in self.locals_from_me() {
                    let (to, len) = wanted(member);
                    if part_of(len) > 0 {
                        let from =
                            if member == me { own(my_row) } else { self.shown::<1>(member)[0].add(my_row * piece) };
                        place(to.add(start), from, part_of(len));
                    }
                }
            }
        }
        self.sync_host();
    }
}
