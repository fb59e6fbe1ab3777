//! A team owns the contexts that are made on it.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::Team;
use crate::net::{Sharing, Stream};
use crate::runtime::Runtime;
use crate::{Context, Ctx, Routine};

#[derive(Default)]
pub(super) struct Contexts(Mutex<Vec<NonNull<Context>>>);

// SAFETY: the list owns its contexts, which are not tied to a thread.
unsafe impl Send for Contexts {}
// SAFETY: as above.
unsafe impl Sync for Contexts {}

impl Context {
    pub fn create(routine: Routine, team: &Team, sharing: Sharing) -> NonNull<Context> {
        let stream = Runtime::get(routine).net.is_some().then(|| Box::new(Stream::new(sharing)));
        let mut contexts = team.contexts.0.lock();
        let context =
            Context { team: team.into(), members: team.members.clone(), stream, place: contexts.len().into() };
        let context = NonNull::from(Box::leak(Box::new(context)));
        contexts.push(context);
        context
    }

    /// Completes the context's operations, and frees it.
    ///
    /// # Safety
    /// The context and its team are live, and nobody uses the context afterwards.
    pub unsafe fn destroy(routine: Routine, context: NonNull<Context>) {
        // SAFETY: the caller's promise; `create` leaked the box.
        unsafe {
            Ctx::from(context.as_ref()).quiet(routine);
            let mut contexts = context.as_ref().team.as_ref().contexts.0.lock();
            let place = context.as_ref().place.load(Relaxed);
            contexts.swap_remove(place);
            contexts.get(place).inspect(|moved| moved.as_ref().place.store(place, Relaxed));
            drop(Box::from_raw(context.as_ptr()));
        }
    }
}

impl Team {
    /// For a team that is being destroyed.
    pub(super) fn free_contexts(&self) {
        // SAFETY: `Context::create` leaked these boxes, and nobody uses the contexts of a destroyed team.
        self.contexts.0.lock().drain(..).for_each(|context| drop(unsafe { Box::from_raw(context.as_ptr()) }));
    }

    pub(super) fn quiet_contexts(&self, routine: Routine) {
        let contexts = self.contexts.0.lock().clone();
        // SAFETY: a context lives until it is taken off the list, which the user does not do meanwhile.
        contexts.iter().for_each(|context| Ctx::from(unsafe { context.as_ref() }).quiet(routine));
    }
}
