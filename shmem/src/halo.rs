//! Halo exchanges.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bytemuck::Pod;
use shmem_core::{Routine, Signature, grid};

use crate::tools::enter;
use crate::{Error, Grid, Section};

/// A section that every PE of a grid sends to its neighbour at `shift`, and so receives from the one opposite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Face<const N: usize> {
    /// Where the receiver is, from the sender.
    pub shift: [isize; N],
    /// What this PE sends.
    pub source: Section<N>,
    /// Where this PE keeps what it receives.
    pub dest: Section<N>,
}

impl<const N: usize> Face<N> {
    /// The faces that fill the outer `width` layers of an array of `shape` from the neighbours, corners included.
    ///
    /// # Panics
    /// If the inside of the array is less than `width` long in some dimension.
    #[track_caller]
    pub fn with_corners(shape: [usize; N], width: usize) -> Vec<Self> {
        assert!(shape.iter().all(|len| len / 3 >= width), "{shape:?} has too small an inside for {width} layers");
        let ranges = |len: usize, step| match step {
            -1 => [width..2 * width, len - width..len],
            0 => [width..len - width, width..len - width],
            _ => [len - 2 * width..len - width, 0..width],
        };
        let shifts = (0..3isize.pow(N as u32)).map(|code| std::array::from_fn(|d| code / 3isize.pow(d as u32) % 3 - 1));
        let face = |shift: [isize; N]| {
            let side = |side: usize| std::array::from_fn(|d| ranges(shape[d], shift[d])[side].clone());
            Self { shift, source: Section::of(shape, side(0)), dest: Section::of(shape, side(1)) }
        };
        shifts.filter(|shift| *shift != [0; N]).map(face).collect()
    }

    /// As [`with_corners`](Self::with_corners), for the neighbours along the axes alone.
    #[track_caller]
    pub fn sides(shape: [usize; N], width: usize) -> Vec<Self> {
        let is_side = |face: &Self| face.shift.iter().filter(|&&step| step != 0).count() == 1;
        Self::with_corners(shape, width).into_iter().filter(is_side).collect()
    }
}

/// A private array whose edges are exchanged with the neighbours on a [`Grid`].
///
/// It is an ordinary slice at all times: other PEs never touch it, and only the methods here store what they send. An
/// exchange waits for the neighbours alone, and all the faces for one of them travel as one message.
///
/// ```
/// use shmem::Face;
///
/// shmem::testing::run(3, |world| {
///     let mut ring = world.grid([0], [true])?;
///     let [me] = ring.coords();
///     let mut line = ring.halo(vec![me; 4], &Face::sides([4], 1))?;
///     line.exchange();
///     assert_eq!(*line, [(me + 2) % 3, me, me, (me + 1) % 3]);
///     line.free();
///     Ok(())
/// });
/// ```
#[must_use = "its memory stays allocated until a later allocation reclaims it"]
pub struct Halo<'job, T> {
    core: grid::Halo,
    elements: Elements<T>,
    job: PhantomData<&'job ()>,
}

/// A box as a raw pointer, so that moving it leaves the core's pointers into it valid.
struct Elements<T>(NonNull<[T]>);

// SAFETY: the halo owns its elements and its buffers, and the core's halo keeps nothing of the thread that uses it.
unsafe impl<T: Send> Send for Halo<'_, T> {}
// SAFETY: a shared reference only reads the elements.
unsafe impl<T: Sync> Sync for Halo<'_, T> {}

impl<T> Drop for Elements<T> {
    fn drop(&mut self) {
        // SAFETY: `Grid::halo` leaked this box.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

impl<'job, const N: usize> Grid<'job, N> {
    /// Makes a halo of `elements`. Collective: all PEs list the same shifts, and the two ends of a face the same counts.
    ///
    /// # Panics
    /// If a face's sections differ in their counts, or reach outside the elements.
    #[track_caller]
    pub fn halo<T: Pod>(&mut self, elements: Vec<T>, faces: &[Face<N>]) -> Result<Halo<'job, T>, Error> {
        let (routine, elements) = (Routine(&"Grid::halo"), Elements(Box::leak(elements.into_boxed_slice()).into()));
        let mut checked_faces = Vec::new();
        for Face { shift, source, dest } in faces {
            source.require_counts_of(dest);
            checked_faces.push(grid::Face {
                shift,
                dest: dest.start_in(elements.0.as_ptr()),
                source: source.start_in(elements.0.as_ptr()),
                size: size_of::<T>(),
                counts: &dest.counts,
                dest_strides: &dest.strides,
                source_strides: &source.strides,
            });
        }
        let signature = Signature::create_halo(0);
        // SAFETY: the core compares the faces.
        let core = unsafe {
            self.checked::<T, _>(routine, signature, |team, grid| grid::Halo::create(team, grid, &checked_faces))
        };
        Ok(Halo { core: core.map_err(Error::of_grid)?, elements, job: PhantomData })
    }
}

impl<T: Pod> Halo<'_, T> {
    /// Sends this PE's faces, and waits for the neighbours'.
    #[track_caller]
    pub fn exchange(&mut self) {
        self.start();
        self.wait();
    }

    /// Sends this PE's faces as they are now, so that work can overlap the exchange. The last one must be complete.
    /// It changes no element: [`test`](Self::test) and [`wait`](Self::wait) store the faces, in the order of their list.
    #[track_caller]
    pub fn start(&mut self) {
        let (routine, _call) = enter(&"Halo::start");
        // SAFETY: the faces lie in our elements, which the core touches only in calls that borrow them mutably.
        unsafe { self.core.start(routine) }
    }

    /// Stores faces that have come, and returns whether the exchange is complete.
    #[track_caller]
    pub fn test(&mut self) -> bool {
        let (routine, _call) = enter(&"Halo::test");
        crate::wait::polled(self.core.test(routine))
    }

    /// Completes the exchange.
    #[track_caller]
    pub fn wait(&mut self) {
        let (routine, _call) = enter(&"Halo::wait");
        self.core.wait(routine);
    }

    /// Completes any exchange, and reclaims the buffers of the messages once the neighbours free or drop the halo too.
    /// Dropping waits for nobody, and leaves the buffers to the next [`Grid::halo`] or the end of the run.
    #[track_caller]
    pub fn free(self) {
        let (routine, _call) = enter(&"Halo::free");
        self.core.destroy(routine);
    }
}

impl<T> Deref for Halo<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: we own the elements, and the core touches them only in calls that borrow us mutably.
        unsafe { self.elements.0.as_ref() }
    }
}

impl<T> DerefMut for Halo<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { self.elements.0.as_mut() }
    }
}

impl<T> std::fmt::Debug for Halo<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Halo").field("len", &self.len()).finish_non_exhaustive()
    }
}
