//! Collectives that advance while the caller computes.

use std::fmt;
use std::marker::PhantomData;
use std::ptr::NonNull;

use bytemuck::Pod;
use shmem_core::{CollectiveRequest, Dst, Element, Operator, Routine, Signature, Src};

use crate::Team;
use crate::agreement::LARGEST_ELEMENT;
use crate::job::without_unwinding;
use crate::op::OperatorId;
use crate::team::no_such_pe;
use crate::tools::enter;

/// What the core applies to the bytes of a reduction.
type Combine = dyn Fn(Dst, Src, Src) + Send;

/// A collective that is under way, and gives a `T` when it is complete. It advances while the caller computes.
///
/// It owns its buffer and does not borrow its team, so several may be under way, between any other collectives. Members start
/// them in one order, in which they complete; a blocking collective first completes those before it. Dropping a team or
/// ending the run while one is under way ends the job.
///
/// ```
/// shmem::testing::run(3, |world| {
///     let me = world.me();
///     let total = world.start_reduce(vec![1, me], shmem::op::sum);
///     let news = world.start_broadcast(2, vec![me; 4]);
///     let arrival = world.start_barrier();
///     // Other work goes here.
///     assert_eq!((news.wait(), total.wait()), (vec![2; 4], vec![3, 3]));
///     arrival.wait();
///     Ok(())
/// });
/// ```
#[must_use = "dropping it waits for the collective, and throws the result away"]
pub struct PendingCollective<'job, T = ()> {
    request: CollectiveRequest,
    /// Leaking the collective leaks this and the operator too, so they outlive it.
    result: Option<T>,
    /// From a `Box`, which could not be moved while another thread uses its content.
    combine: Option<NonNull<Combine>>,
    job: PhantomData<&'job ()>,
}

// SAFETY: the operator is `Send`, and the request is not tied to a thread.
unsafe impl<T: Send> Send for PendingCollective<'_, T> {}

/// # Overlapping
/// These are collective, and return without waiting for any member: see [`PendingCollective`].
impl<'job> Team<'job> {
    /// Starts a [`barrier`](Self::barrier), which covers the puts and atomics that came before this call.
    #[track_caller]
    pub fn start_barrier(&mut self) -> PendingCollective<'job> {
        let (routine, _call) = enter(&"Team::start_barrier");
        PendingCollective::new(self.guard(routine).start_barrier(), (), None)
    }

    /// Starts a [`sync`](Self::sync).
    #[track_caller]
    pub fn start_sync(&mut self) -> PendingCollective<'job> {
        let (routine, _call) = enter(&"Team::start_sync");
        PendingCollective::new(self.guard(routine).start_sync(), (), None)
    }

    /// Starts a [`broadcast`](Self::broadcast), which gives `buffer` back with the root's elements.
    ///
    /// # Panics
    /// If `root` is not a member.
    #[track_caller]
    pub fn start_broadcast<T: Pod>(&mut self, root: usize, mut buffer: Vec<T>) -> PendingCollective<'job, Vec<T>> {
        if root >= self.size() {
            no_such_pe(root, self.size());
        }
        let (routine, len) = (Routine(&"Team::start_broadcast"), size_of_val(&buffer[..]));
        // SAFETY: the length and the root are compared. The result owns the buffer, and keeps it until the end.
        let request = unsafe {
            let bytes = Dst::new(buffer.as_mut_ptr(), len);
            self.starting::<T>(routine, Signature::start_broadcast(len).with(root), None, |team| {
                team.start_broadcast(Element::NONE, bytes, bytes.src(), root as i32, false)
            })
        };
        PendingCollective::new(request, buffer, None)
    }

    /// Starts a [`reduce_in_place`](Self::reduce_in_place), which gives `buffer` back with the same bits as that would. The
    /// operator may run on a thread of the library's.
    #[track_caller]
    pub fn start_reduce<T: Pod>(
        &mut self,
        mut buffer: Vec<T>,
        op: impl Fn(T, T) -> T + Send + 'static,
    ) -> PendingCollective<'job, Vec<T>> {
        const { assert!(size_of::<T>() <= LARGEST_ELEMENT, "an element of a reduction is at most 8 KiB") };
        let (routine, len, id) = (Routine(&"Team::start_reduce"), size_of_val(&buffer[..]), OperatorId::of(&op));
        let combine: Box<Combine> = Box::new(move |out, a, b| without_unwinding(routine, || out.combine(a, b, &op)));
        let combine = NonNull::from(Box::leak(combine));
        // SAFETY: the length and the element are compared. The result owns the buffer and the operator, and keeps them until
        // the end. Meanwhile one thread at a time calls the operator.
        let request = unsafe {
            let (bytes, op) = (Dst::new(buffer.as_mut_ptr(), len), Operator::new(size_of::<T>(), combine.as_ref()));
            self.starting::<T>(routine, Signature::start_reduce(len), Some(id), |team| {
                team.start_reduce(bytes, bytes.src(), op)
            })
        };
        PendingCollective::new(request, buffer, Some(combine))
    }
}

impl<T> PendingCollective<'_, T> {
    fn new(request: CollectiveRequest, result: T, combine: Option<NonNull<Combine>>) -> Self {
        Self { request, result: Some(result), combine, job: PhantomData }
    }

    /// Whether [`wait`](Self::wait) would return at once.
    #[track_caller]
    pub fn test(&self) -> bool {
        let (routine, _call) = enter(&"PendingCollective::test");
        without_unwinding(routine, || self.request.test(routine))
    }

    /// Waits until it is complete on this PE.
    #[track_caller]
    pub fn wait(mut self) -> T {
        let (routine, _call) = enter(&"PendingCollective::wait");
        self.finish(routine).expect("only this method and `drop` take the result")
    }

    fn finish(&mut self, routine: Routine) -> Option<T> {
        self.result.as_ref()?;
        without_unwinding(routine, || self.request.wait(routine));
        // SAFETY: it came from a `Box`, and the core has finished with it.
        drop(self.combine.take().map(|combine| unsafe { Box::from_raw(combine.as_ptr()) }));
        self.result.take()
    }
}

impl<T> Drop for PendingCollective<'_, T> {
    fn drop(&mut self) {
        self.finish(Routine(&"PendingCollective::drop"));
    }
}

impl<T> fmt::Debug for PendingCollective<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("PendingCollective").finish_non_exhaustive()
    }
}
