//! A team owns the contexts that are made on it.

use std::ptr::NonNull;

use super::Team;
use crate::runtime::Runtime;
use crate::transport::net::Stream;
use crate::{Context, Ctx, Routine};

impl Context {
    /// `shared` means that several threads may use it at once.
    pub fn create(routine: Routine, team: &Team, shared: bool) -> NonNull<Context> {
        Runtime::get(routine);
        let context = Context { team: team.into(), members: team.members.clone(), stream: Stream::new(shared) };
        let context = NonNull::from(Box::leak(Box::new(context)));
        team.contexts.lock().push(context);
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
            let mut contexts = context.as_ref().team.as_ref().contexts.lock();
            contexts.iter().rposition(|&other| other == context).map(|index| contexts.swap_remove(index));
            drop(Box::from_raw(context.as_ptr()));
        }
    }
}

impl Team {
    pub(super) fn quiet_contexts(&self, routine: Routine) {
        let contexts = self.contexts.lock().clone();
        // SAFETY: a context lives until it is taken off the list, which the user does not do meanwhile.
        contexts.iter().for_each(|context| Ctx::from(unsafe { context.as_ref() }).quiet(routine));
    }
}
