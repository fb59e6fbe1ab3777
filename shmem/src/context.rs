//! Contexts: streams of operations that are ordered and completed apart from each other.

use std::marker::PhantomData;

use shmem_core::{Ctx, Routine, Sharing};

use crate::scope::scope_on;
use crate::{Scope, Team};

/// A stream of operations for one thread at a time.
///
/// Any thread may use arrays directly, but then threads wait for each other's operations, and between hosts they share
/// a lock. A context spares them both. It is used through scopes, so that nothing is on its way when a phase starts.
/// Within a scope, this thread's barriers, quiets, fences and lock guards cover the context's operations too.
///
/// ```
/// shmem::testing::run(2, |world| {
///     let counts = world.atomics::<u64>(1)?;
///     std::thread::scope(|threads| {
///         for _ in 0..3 {
///             let (mut context, counts) = (world.context(), &counts);
///             threads.spawn(move || context.scope(|scope| scope.route(counts.at(0)).add(0, 1)));
///         }
///     });
///     world.barrier();
///     assert_eq!(counts.at(0).load(0), 6);
///     Ok(())
/// });
/// ```
#[derive(Debug)]
pub struct Context<'job> {
    core: Box<shmem_core::Context>,
    job: PhantomData<&'job ()>,
}

/// A [`Context`] in which several threads may have scopes at once. The end of each waits for the operations of all.
#[derive(Debug)]
pub struct SharedContext<'job>(Context<'job>);

impl<'job> Team<'job> {
    /// Makes a context, which serves the arrays of every team. Not collective.
    pub fn context(&self) -> Context<'job> {
        // SAFETY: only a scope uses it, which borrows it mutably and stays on one thread.
        Context::new(Routine(&"Team::context"), unsafe { Sharing::none() })
    }

    /// Makes a context that threads can share. Not collective.
    pub fn shared_context(&self) -> SharedContext<'job> {
        SharedContext(Context::new(Routine(&"Team::shared_context"), Sharing::THREADS))
    }
}

impl Context<'_> {
    /// Parts know their PE's number in the world, so every context is the world's. Each scope completes its operations,
    /// so dropping a context needs no quiet.
    fn new(routine: Routine, sharing: Sharing) -> Self {
        Self { core: Box::new(shmem_core::Team::world(routine).new_context(sharing)), job: PhantomData }
    }

    fn ctx(&self) -> Ctx<'_> {
        Ctx::from(&*self.core)
    }

    /// As [`scope`](crate::scope), on this context.
    pub fn scope<'env, R>(&'env mut self, work: impl for<'s> FnOnce(&'s Scope<'s, 'env>) -> R) -> R {
        // SAFETY: the context is borrowed mutably.
        unsafe { joined_scope(self.ctx(), work) }
    }
}

impl SharedContext<'_> {
    /// As [`scope`](crate::scope), on this context.
    pub fn scope<'env, R>(&'env self, work: impl for<'s> FnOnce(&'s Scope<'s, 'env>) -> R) -> R {
        // SAFETY: any thread may use this context.
        unsafe { joined_scope(self.0.ctx(), work) }
    }
}

/// # Safety
/// As for `scope_on`.
unsafe fn joined_scope<'env, R>(ctx: Ctx<'env>, work: impl for<'s> FnOnce(&'s Scope<'s, 'env>) -> R) -> R {
    // SAFETY: the caller's promise.
    ctx.joined_to_default(Routine(&"Context::scope"), || unsafe { scope_on(ctx, work) })
}
