//! The starts of non-blocking collectives, and what each leaves to be done.

use std::sync::Arc;

use super::{CollectiveRequest, Queue};
use crate::data::buffer::{Dst, Src};
use crate::team::collective::call::Call;
use crate::team::collective::{agreement, broadcast, reduce};
use crate::{CollectiveGuard, Ctx, Element, Operator, Routine, Signature, Team, fail};

pub struct Operation {
    /// A team that has one under way is not destroyed: the job ends first.
    team: &'static Team,
    pub routine: Routine,
    signature: Signature,
    work: Work,
}

// SAFETY: whoever starts an operation promises that any thread may use its buffers and its operator.
unsafe impl Send for Operation {}

enum Work {
    Sync { completes_context: bool },
    Broadcast { dest: Dst<'static>, source: Src<'static>, root: usize, write_root: bool },
    Reduce { dest: Dst<'static>, source: Src<'static>, op: Operator<'static> },
    Agree(String),
}

impl Operation {
    /// Only for the runner of the team's queue.
    pub(super) fn run(self) {
        let Self { team, routine, signature, work } = self;
        // Other members may still use our working space, and nobody would complete the request.
        scopeguard::defer_on_unwind!(fail(routine, "a panic cannot unwind out of a collective"));
        if let Work::Sync { completes_context: true } = work {
            Ctx::DEFAULT.complete_started(team.runtime);
        }
        // SAFETY: a queue has one runner at a time, and the holder of the program's guard completes the queue before it
        // makes a call of its own.
        let call = Call::queued(unsafe { team.guard(routine) }.own_team(), routine, signature);
        match work {
            Work::Sync { .. } => call.sync_team(),
            Work::Broadcast { dest, source, root, write_root } => {
                broadcast::broadcast(&call, dest, source, root, write_root)
            }
            Work::Reduce { dest, source, op } => reduce::reduce(&call, dest, source, op),
            Work::Agree(description) => {
                team.log.set_claim(&description);
                agreement::agree(&call, &description, &mut []).unwrap_or_else(|error| fail(routine, error));
            }
        }
    }
}

/// These wait for no other member. Each pairs with the same start, in the same place among the members' calls.
impl CollectiveGuard<'_> {
    /// Starts a [`sync`](Self::sync).
    pub fn start_sync(self) -> CollectiveRequest {
        self.start(Signature::start_barrier(0), Work::Sync { completes_context: false })
    }

    /// Starts a [`barrier`](Self::barrier), with which `start_sync` pairs.
    pub fn start_barrier(self) -> CollectiveRequest {
        let completes_context = Ctx::begin_completing_default(self.runtime);
        self.start(Signature::start_barrier(0), Work::Sync { completes_context })
    }

    /// Starts an [`agree`](Self::agree) that ends the job if the descriptions differ. It is complete when a later call is.
    pub fn start_agreement(self, description: String) {
        self.start(Signature::agreement(0), Work::Agree(description));
    }

    /// Starts a [`broadcast`](Self::broadcast).
    ///
    /// # Safety
    /// Until it is complete, any thread may use the buffers.
    pub unsafe fn start_broadcast(
        self,
        element: Element,
        dest: Dst<'static>,
        source: Src<'static>,
        root: i32,
        write_root: bool,
    ) -> CollectiveRequest {
        let root = self.root_of_broadcast(dest, source, root, write_root);
        self.gives(|| source.len());
        let signature = Signature::start_broadcast(source.len()).of(element).with(root);
        self.start(signature, Work::Broadcast { dest, source, root, write_root })
    }

    /// Starts a [`reduce`](Self::reduce).
    ///
    /// # Safety
    /// Until it is complete, any thread may use the buffers and the operator.
    pub unsafe fn start_reduce(
        self,
        dest: Dst<'static>,
        source: Src<'static>,
        op: Operator<'static>,
    ) -> CollectiveRequest {
        self.uses(dest, source);
        self.gives(|| source.len());
        self.start(Signature::start_reduce(source.len()).by(op), Work::Reduce { dest, source, op })
    }

    #[inline]
    fn start(self, signature: Signature, work: Work) -> CollectiveRequest {
        // SAFETY: see `Operation::team`.
        let team: &'static Team = unsafe { &*std::ptr::from_ref(&*self) };
        let queue = team.queue.get_or_init(|| Arc::new(Queue::new(team.runtime))).clone();
        team.set_has_queued(true);
        let ticket = queue.push(Operation { team, routine: self.routine(), signature: self.label_or(signature), work });
        CollectiveRequest { queue, ticket }
    }
}
