//! Non-blocking operations.

use std::marker::PhantomData;

use bytemuck::Pod;
use shmem_core::array::{Action, Completion};
use shmem_core::rma::Return;
use shmem_core::{Ctx, Routine};

use crate::mode::{Atomic, Readable, Summed};
use crate::tools::{Call, direct, enter};
use crate::{Number, Part, Section, Signal, Update, Word};

/// Runs `work`, which starts operations without waiting for them, and then waits until they have all taken effect.
///
/// Their buffers and arrays stay borrowed until then. It also completes this PE's other puts, as
/// [`quiet`](crate::quiet) does.
///
/// ```
/// shmem::testing::run(3, |world| {
///     let me = world.me();
///     let array = world.array_from_fn(2, |i| 10 * me + i)?;
///     let mut rows = [[0; 2]; 3];
///     shmem::scope(|scope| {
///         for (pe, row) in rows.iter_mut().enumerate() {
///             scope.read(array.at(pe), 0, row);
///         }
///     });
///     assert_eq!(rows, [[0, 1], [10, 11], [20, 21]]);
///     Ok(())
/// });
/// ```
#[inline]
pub fn scope<'env, R>(work: impl for<'s> FnOnce(&'s Scope<'s, 'env>) -> R) -> R {
    // SAFETY: any thread may use the default context.
    unsafe { scope_on(Ctx::DEFAULT, work) }
}

/// # Safety
/// This thread may use the context until the call returns.
#[inline(always)]
pub(crate) unsafe fn scope_on<'env, R>(ctx: Ctx<'env>, work: impl for<'s> FnOnce(&'s Scope<'s, 'env>) -> R) -> R {
    /// In our own frame, so that it runs on return and on unwinding, and cannot be leaked.
    struct Completion<'a>(Ctx<'a>);
    impl Drop for Completion<'_> {
        #[inline]
        fn drop(&mut self) {
            let (routine, _call) = enter(&"shmem::scope");
            self.0.quiet(routine);
        }
    }
    let _completion = Completion(ctx);
    work(&Scope { ctx, lifetimes: PhantomData, thread: PhantomData })
}

/// Starts operations that are complete when their [`scope`] ends.
///
/// # Panics
/// Every method panics if an element that it names lies outside its part.
pub struct Scope<'s, 'env: 's> {
    ctx: Ctx<'env>,
    /// Both are invariant, as in `std::thread::Scope`, so that no shorter borrow can pass for one of the scope.
    lifetimes: PhantomData<(&'s mut &'s (), &'env mut &'env ())>,
    thread: PhantomData<*mut ()>,
}

impl<'s> Scope<'s, '_> {
    /// Starts to fill `dest` with the elements of `part` from `first` on.
    #[inline(always)]
    #[track_caller]
    pub fn read<T: Pod, M: Readable>(&'s self, part: Part<'s, T, M>, first: usize, dest: &'s mut [T]) {
        let source = part.span(first, dest.len());
        // SAFETY: the elements are the part's, and both sides are borrowed until the scope's quiet.
        unsafe {
            direct!(self.ctx => get_nbi(Routine(&"Scope::read"), dest.as_mut_ptr(), source, dest.len(); part.pe), is_atomic: false)
        }
    }

    /// Starts to copy `source` to the elements of `part` from `first` on.
    #[inline(always)]
    #[track_caller]
    pub fn write<T: Pod>(&'s self, part: Part<'s, T>, first: usize, source: &'s [T]) {
        let dest = part.span(first, source.len());
        // SAFETY: as in `read`.
        unsafe {
            direct!(self.ctx => put_nbi(Routine(&"Scope::write"), dest, source.as_ptr(), source.len(); part.pe), is_atomic: false)
        }
    }

    /// Starts a [`Part::read_section`].
    #[track_caller]
    pub fn read_section<T: Pod, M: Readable, const N: usize>(
        &'s self,
        part: Part<'s, T, M>,
        from: &Section<N>,
        dest: &'s mut [T],
        to: &Section<N>,
    ) {
        let (routine, dest) = (Routine(&"Scope::read_section"), std::ptr::from_mut(dest));
        // SAFETY: as in `read`.
        unsafe { self.route(part).move_section(routine, Action::Get, from, dest, to, Completion::ByQuiet) };
    }

    /// Starts a [`Part::write_section`].
    #[track_caller]
    pub fn write_section<T: Pod, const N: usize>(
        &'s self,
        part: Part<'s, T>,
        to: &Section<N>,
        source: &'s [T],
        from: &Section<N>,
    ) {
        let routine = Routine(&"Scope::write_section");
        // SAFETY: as in `read`.
        unsafe { self.route(part).move_section(routine, Action::Put, to, source, from, Completion::ByQuiet) };
    }

    /// Starts a [`Part::gather`].
    #[track_caller]
    pub fn gather<T: Pod, M: Readable>(&'s self, part: Part<'s, T, M>, indexes: &[usize], dest: &'s mut [T]) {
        let (routine, dest) = (Routine(&"Scope::gather"), std::ptr::from_mut(dest));
        // SAFETY: as in `read`. The core has finished with the indexes when it returns.
        unsafe { self.route(part).move_indexed(routine, Action::Get, indexes, dest, Completion::ByQuiet) };
    }

    /// Starts a [`Part::scatter`].
    #[track_caller]
    pub fn scatter<T: Pod>(&'s self, part: Part<'s, T>, indexes: &[usize], source: &'s [T]) {
        let routine = Routine(&"Scope::scatter");
        // SAFETY: as in `gather`.
        unsafe { self.route(part).move_indexed(routine, Action::Put, indexes, source, Completion::ByQuiet) };
    }

    /// Starts a [`Part::accumulate_section`].
    #[track_caller]
    pub fn accumulate_section<T: Number, const N: usize>(
        &'s self,
        part: Part<'s, T, Summed>,
        to: &Section<N>,
        scale: T,
        terms: &'s [T],
        from: &Section<N>,
    ) {
        let (routine, action) = (Routine(&"Scope::accumulate_section"), Action::Accumulate(scale.scale()));
        // SAFETY: as in `read`.
        unsafe { self.route(part).move_section(routine, action, to, terms, from, Completion::ByQuiet) };
    }

    /// Starts a [`Part::accumulate_at`].
    #[track_caller]
    pub fn accumulate_at<T: Number>(&'s self, part: Part<'s, T, Summed>, indexes: &[usize], scale: T, terms: &'s [T]) {
        let (routine, action) = (Routine(&"Scope::accumulate_at"), Action::Accumulate(scale.scale()));
        // SAFETY: as in `gather`.
        unsafe { self.route(part).move_indexed(routine, action, indexes, terms, Completion::ByQuiet) };
    }

    /// Starts a [`Part::write_signal`].
    ///
    /// # Panics
    /// Unless both parts are on one PE.
    #[inline]
    #[track_caller]
    pub fn write_signal<T: Pod>(
        &'s self,
        part: Part<'s, T>,
        first: usize,
        source: &'s [T],
        flags: Part<'s, u64, Atomic>,
        flag: usize,
        signal: Signal,
    ) {
        assert!(part.pe == flags.pe, "a signal needs the PE of its data");
        let (routine, dest) = (Routine(&"Scope::write_signal"), part.span(first, source.len()));
        let _call = Call::of_caller(routine);
        // SAFETY: as in `read`.
        unsafe {
            let (flag, len, signal) = (flags.element(flag), size_of_val(source), signal.into_core());
            self.ctx.put_signal(routine, dest.cast(), source.as_ptr().cast(), len, flag, signal, part.pe, Return::Early)
        }
    }

    /// Starts to copy all of `source` to the start of `dest`.
    ///
    /// # Panics
    /// Unless this PE holds one of them.
    #[inline(always)]
    #[track_caller]
    pub fn copy<T: Pod, M: Readable>(&'s self, source: Part<'s, T, M>, dest: Part<'s, T>) {
        let (routine, count) = (Routine(&"Scope::copy"), source.len());
        let (from, to) = (source.span(0, count), dest.span(0, count));
        // SAFETY: as in `read`. The symmetric address of this PE's own part is its local one.
        unsafe {
            if dest.is_mine {
                direct!(self.ctx => get_nbi(routine, to, from, count; source.pe), is_atomic: false);
            } else {
                assert!(source.is_mine, "a copy must start or end on this PE");
                direct!(self.ctx => put_nbi(routine, to, from, count; dest.pe), is_atomic: false);
            }
        }
    }

    /// Starts an atomic update of an element, which leaves what the element held in `old`.
    #[inline(always)]
    #[track_caller]
    pub fn fetch<T: Word>(&'s self, part: Part<'s, T, Atomic>, index: usize, update: Update<T>, old: &'s mut T) {
        let (element, update) = (part.element(index), update.into_core());
        // SAFETY: as in `read`.
        unsafe {
            direct!(self.ctx => fetch_atomic_nbi(Routine(&"Scope::fetch"), update, old, element; part.pe), is_atomic: true)
        }
    }

    /// The same elements, whose puts, gets and atomics then go through this scope's [`Context`](crate::Context).
    #[inline(always)]
    pub fn route<T, M>(&'s self, mut part: Part<'s, T, M>) -> Part<'s, T, M> {
        part.ctx = self.ctx;
        part
    }

    /// As [`fence`](crate::fence), for this scope's context.
    #[inline]
    #[track_caller]
    pub fn fence(&self) {
        let (routine, _call) = enter(&"Scope::fence");
        self.ctx.fence(routine);
    }

    /// As [`quiet`](crate::quiet), for this scope's context.
    #[inline]
    #[track_caller]
    pub fn quiet(&self) {
        let (routine, _call) = enter(&"Scope::quiet");
        self.ctx.quiet(routine);
    }
}

impl std::fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
