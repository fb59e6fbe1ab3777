//! Allocating and freeing arrays.

use std::mem::ManuallyDrop;

use bytemuck::Pod;
use shmem_core::blocks::NoRoom;
use shmem_core::{Routine, Signature, heap, report};

use crate::job::without_unwinding;
use crate::mode::{Allocated, Plain};
use crate::reclaim::{Allocation, Kind};
use crate::sym::{Extent, Origin};
use crate::tools::Call;
use crate::{Error, Sym, Team};

/// Blocks are whole cache lines, to which the core then aligns them. So PEs that use different arrays never fight over a
/// line, and the heap has no slivers between blocks, whose records would slow every allocation.
pub(crate) const LINE: usize = 64;

/// # Allocation
/// These are collective: members give the same element type and, but for the uneven ones, the same length. Only they
/// can reach the array, and they name each other by their numbers in this team.
impl<'job> Team<'job> {
    /// Allocates `len` elements on each member, all zero.
    #[inline]
    #[track_caller]
    pub fn array<T: Pod>(&mut self, len: usize) -> Result<Sym<'job, T>, Error> {
        self.allocate(Routine(&"Team::array"), len, true)
    }

    /// As [`array`](Self::array) without the time to clear it: the elements hold what earlier arrays left there.
    #[inline]
    #[track_caller]
    pub fn array_uncleared<T: Pod>(&mut self, len: usize) -> Result<Sym<'job, T>, Error> {
        self.allocate(Routine(&"Team::array_uncleared"), len, false)
    }

    /// As [`array`](Self::array), at an address that is a multiple of `align`.
    ///
    /// # Panics
    /// Unless `align` is a power of two.
    #[track_caller]
    pub fn array_aligned<T: Pod>(&mut self, len: usize, align: usize) -> Result<Sym<'job, T>, Error> {
        assert!(align.is_power_of_two(), "an alignment of {align} is not a power of two");
        self.allocate_aligned(Routine(&"Team::array_aligned"), len, align.max(align_of::<T>()), true)
    }

    /// Allocates `len` elements on each member, which makes its own from their indexes.
    #[track_caller]
    pub fn array_from_fn<T: Pod>(
        &mut self,
        len: usize,
        mut element: impl FnMut(usize) -> T,
    ) -> Result<Sym<'job, T>, Error> {
        let mut array = self.array_uncleared(len)?;
        array.exclusive(self, |mine, _| mine.iter_mut().enumerate().for_each(|(i, slot)| *slot = element(i)));
        Ok(array)
    }

    /// Allocates an array of zeros in which each member chooses the length of its own part.
    ///
    /// ```
    /// shmem::testing::run(3, |world| {
    ///     let array = world.uneven_array::<f64>(100 * world.me())?;
    ///     assert_eq!([0, 1, 2].map(|pe| array.at(pe).len()), [0, 100, 200]);
    ///     Ok(())
    /// });
    /// ```
    #[track_caller]
    pub fn uneven_array<T: Pod>(&mut self, len: usize) -> Result<Sym<'job, T>, Error> {
        self.allocate_uneven::<T, Plain>(Routine(&"Team::uneven_array"), len)
    }

    #[inline]
    #[track_caller]
    pub(crate) fn allocate<T: Pod, M: Allocated>(
        &mut self,
        routine: Routine,
        len: usize,
        zeroed: bool,
    ) -> Result<Sym<'job, T, M>, Error> {
        self.allocate_aligned(routine, len, align_of::<T>(), zeroed)
    }

    /// `align` is a power of two, and at least the element's.
    #[inline]
    #[track_caller]
    fn allocate_aligned<T: Pod, M: Allocated>(
        &mut self,
        routine: Routine,
        len: usize,
        align: usize,
        zeroed: bool,
    ) -> Result<Sym<'job, T, M>, Error> {
        let (bytes, kind) =
            (len.saturating_mul(size_of::<T>()), if self.is_world() { Kind::World } else { Kind::Team });
        let room = padded(bytes, if kind == Kind::World { LINE } else { align });
        let variant = 2 * (align / align_of::<T>()).ilog2() as usize + usize::from(!zeroed);
        for attempt in [Attempt::First, Attempt::Last] {
            self.prepare_for(attempt);
            // SAFETY: the length and the alignment are compared, so every member's bounds checks hold for all parts.
            unsafe {
                let block = self.checked::<T, M, _>(routine, Signature::allocate(bytes), variant, |team| {
                    if kind == Kind::World {
                        return heap::allocate(team, room, align, zeroed);
                    }
                    let block = team.allocate(room)?;
                    if zeroed {
                        // The padding of a large alignment would take memory if it were written.
                        Extent::<T>::within(block, len, align).start.write_bytes(0, len);
                        team.sync();
                    }
                    Ok(block)
                });
                match block {
                    Ok(block) => {
                        let mine = Extent::<T>::within(block, len, align);
                        let allocation = Allocation { block, room, name: mine.start.addr(), kind };
                        return Ok(Sym::new(self, mine, allocation, Origin::Even { align }));
                    }
                    Err(_) if align > heap::largest_alignment(routine) => return Err(Error::BadAlignment { align }),
                    Err(failure) => attempt.explain(routine, failure, room),
                }
            }
        }
        Err(Error::OutOfMemory { bytes })
    }

    #[track_caller]
    pub(crate) fn allocate_uneven<T: Pod, M: Allocated>(
        &mut self,
        routine: Routine,
        len: usize,
    ) -> Result<Sym<'job, T, M>, Error> {
        let (me, mut blocks) = (self.me(), vec![std::ptr::null_mut(); self.size()]);
        let room_for = |len: usize| padded(len.saturating_mul(size_of::<T>()), align_of::<T>());
        let mut longest = 0;
        for attempt in [Attempt::First, Attempt::Last] {
            self.prepare_for(attempt);
            // SAFETY: the element's layout is compared, and each member's length comes with its block, under one label.
            let (allocated, lens) = unsafe {
                self.checked::<T, M, _>(routine, Signature::group_allocate(0), 0, |team| {
                    let allocated = team.allocate_group(room_for(len), &mut blocks);
                    if allocated.is_ok() {
                        blocks[me].write_bytes(0, room_for(len));
                    }
                    // Nobody leaves this before every member has cleared its block.
                    (allocated, team.gather(len))
                })
            };
            longest = lens.iter().copied().fold(0, usize::max);
            if let Err(failure) = allocated {
                attempt.explain(routine, failure, room_for(len));
            } else {
                let extent = |(&block, len)| Extent::<T>::within(block, len, align_of::<T>());
                let parts: Box<[_]> = blocks.iter().zip(lens).map(extent).collect();
                let (room, name) = (room_for(longest), parts[0].start.addr());
                let allocation = Allocation { block: blocks[me], room, name, kind: Kind::Uneven };
                // SAFETY: every member has just allocated the part that it described.
                return Ok(unsafe { Sym::new(self, parts[me], allocation, Origin::Uneven(parts)) });
            }
        }
        Err(Error::OutOfMemory { bytes: longest.saturating_mul(size_of::<T>()) })
    }

    #[inline(always)]
    #[track_caller]
    fn prepare_for(&mut self, attempt: Attempt) {
        if attempt == Attempt::Last || self.load.is_due_for_sweep() {
            self.sweep();
        }
    }
}

/// An allocation that finds no room is made again once dropped arrays have been reclaimed.
#[derive(Clone, Copy, PartialEq)]
enum Attempt {
    First,
    Last,
}

impl Attempt {
    /// The job's first failure that is final prints the limit that it met, which an [`Error`] on another PE cannot know.
    #[cold]
    fn explain(self, routine: Routine, failure: NoRoom, bytes: usize) {
        if self == Self::Last
            && let Some(shortage) = failure.shortage(routine)
        {
            report(routine, format_args!("the heap has no room for {bytes} bytes: {shortage}"));
        }
    }
}

/// Room for aligned `bytes` in a block that starts a line. Even none need an address, by which phases name them.
fn padded(bytes: usize, align: usize) -> usize {
    bytes.max(1).saturating_add(align.max(LINE) - 1) / LINE * LINE
}

impl<'job, T: Pod, M: Allocated> Sym<'job, T, M> {
    /// Moves the array to parts of `len` elements, of which new ones are zero, with the same alignment. After an error it
    /// is as it was. Collective: members give one length, unless the array is uneven.
    ///
    /// # Panics
    /// If `team` did not allocate the array.
    #[track_caller]
    pub fn resize(&mut self, team: &mut Team<'job>, len: usize) -> Result<(), Error> {
        let (routine, kept) = (Routine(&"Sym::resize"), len.min(self.len()));
        self.name().require_team(team);
        let mut new = match self.origin {
            Origin::Even { align } => team.allocate_aligned(routine, len, align, true)?,
            Origin::Uneven(_) => team.allocate_uneven(routine, len)?,
        };
        self.frozen(team, |old, team| new.exclusive(team, |new, _| new[..kept].copy_from_slice(&old.mine()[..kept])));
        std::mem::replace(self, new).free(team);
        Ok(())
    }
}

impl<T: Pod, M> Sym<'_, T, M> {
    /// Lends the array to `work`, and [frees](Self::free) it afterwards, however `work` returns. Collective.
    ///
    /// ```
    /// shmem::testing::run(2, |world| {
    ///     let arrivals = world.atomics::<u32>(1)?.scoped(world, |count, world| {
    ///         count.at(0).add(0, 1);
    ///         world.barrier();
    ///         count.at(0).load(0)
    ///     });
    ///     assert_eq!(arrivals, 2);
    ///     Ok(())
    /// });
    /// ```
    ///
    /// # Panics
    /// If `team` did not allocate the array.
    #[track_caller]
    pub fn scoped<'job, R>(mut self, team: &mut Team<'job>, work: impl FnOnce(&mut Self, &mut Team<'job>) -> R) -> R {
        self.name().require_team(team);
        // The other members would wait in their frees for ever.
        let result = without_unwinding(Routine(&"Sym::scoped"), || work(&mut self, team));
        self.free(team);
        result
    }

    /// Waits until every member has finished with the array, and reclaims it. Collective.
    ///
    /// # Panics
    /// If `team` did not allocate the array.
    #[inline]
    #[track_caller]
    pub fn free(self, team: &mut Team) {
        let (routine, allocation, core) = (Routine(&"Sym::free"), self.allocation, team.core());
        self.name().require_team(team);
        // A handle that was dropped would be noted for a sweep. Only its list of parts needs dropping.
        ManuallyDrop::new(self).origin = Origin::Even { align: 1 };
        let _call = Call::of_caller(routine);
        // SAFETY: the team allocated the array, and we have the only handles of both.
        unsafe { allocation.free(routine, core) };
        team.count_out(allocation);
    }
}
