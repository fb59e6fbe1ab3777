//! Hands a port's operations to the provider, in order for each peer, and keeps those that it refuses.

use std::mem::{ManuallyDrop, replace};

use super::{Operation, Port, Rma, Transfer, Work};
use crate::tracing;
use crate::{Error, OpContext, RmaAddress};

/// The adapter is told of a burst after at most this many operations, so that it works while the rest are posted.
const MAX_BURST: usize = 16;

impl<T> Port<T> {
    /// Begins a burst, which the adapter hears of once and not for each operation. Call `release` before any poll.
    #[inline]
    pub fn hold(&mut self) {
        self.is_holding = self.limits().takes_bursts;
    }

    /// Posts the burst.
    #[inline]
    pub fn release(&mut self) {
        if replace(&mut self.is_holding, false) {
            self.post_burst();
        }
    }

    fn post_burst(&mut self) {
        while let Some(operation) = self.burst.pop_front() {
            // `FI_MORE` promises another post straight away. If that is refused, the provider sends those before it.
            let next_is_posted =
                self.burst.front().is_some_and(|next| self.peers[next.peer].backlog.is_empty() && !next.awaits_copy());
            let more = next_is_posted && self.transmit_room > 1 && !self.burst.len().is_multiple_of(MAX_BURST);
            self.endpoint.announce_more(more);
            self.enqueue(operation);
        }
    }

    #[inline]
    pub(super) fn operation(&mut self, peer: usize, work: Work<T>) -> Box<Operation<T>> {
        #[cold]
        fn allocate<T>() -> Box<Operation<T>> {
            Box::new(Operation { context: OpContext::default(), peer: 0, work: ManuallyDrop::new(Work::None) })
        }
        let mut operation = self.spare.pop().unwrap_or_else(allocate);
        (operation.peer, operation.work) = (peer, ManuallyDrop::new(work));
        operation
    }

    #[inline]
    pub(super) fn may_inject(&self, peer: usize, data: &[u8]) -> bool {
        data.len().wrapping_sub(1) < self.limits().max_inject && self.peers[peer].backlog.is_empty() && !self.is_holding
    }

    /// Has the provider take the data within the call, or returns the token.
    #[inline]
    pub(super) fn inject(
        &mut self,
        peer: usize,
        data: &[u8],
        remote: RmaAddress,
        delivered: bool,
        token: T,
    ) -> Result<(), T> {
        if !self.may_inject(peer, data) || self.transmit_room == 0 {
            return Err(token);
        }
        let to = self.peers[peer].address;
        let operation = Box::into_raw(self.operation(peer, Work::Injected(token)));
        // SAFETY: the operation starts with its context, and stays in place until it completes.
        match unsafe { self.endpoint.inject(to, data, remote, delivered, operation.cast()) } {
            Ok(true) => {
                self.transmit_room -= 1;
                return Ok(());
            }
            Ok(false) => {}
            Err(error) => self.fail(Some(peer), error),
        }
        // SAFETY: the provider did not take it.
        let mut operation = unsafe { Box::from_raw(operation) };
        let Work::Injected(token) = replace(&mut *operation.work, Work::None) else { unreachable!("it is unchanged") };
        self.spare.push(operation);
        Err(token)
    }

    /// Posts the work now, or after what already waits for this peer.
    #[inline]
    pub(super) fn submit(&mut self, peer: usize, work: Work<T>) {
        let operation = self.operation(peer, work);
        if self.is_holding { self.burst.push_back(operation) } else { self.enqueue(operation) }
    }

    #[inline]
    fn enqueue(&mut self, operation: Box<Operation<T>>) {
        if !self.peers[operation.peer].backlog.is_empty() || operation.awaits_copy() {
            self.add_to_backlog(operation);
        } else if let Err(refused) = self.post(operation) {
            self.add_to_backlog(refused);
        }
    }

    #[cold]
    fn add_to_backlog(&mut self, operation: Box<Operation<T>>) {
        let (peer, awaits_copy) = (operation.peer, operation.awaits_copy());
        self.endpoint.announce_more(false);
        self.peers[peer].backlog.push_back(operation);
        if self.peers[peer].backlog.len() == 1 {
            if awaits_copy { self.post_backlog(peer) } else { self.stalled.push_back(peer) }
        }
    }

    /// It stops once the transmit queue is full, so that it does not take a step for every peer that waits for that.
    #[inline(never)]
    pub(super) fn post_backlogs(&mut self) {
        for _ in 0..self.stalled.len() {
            if self.transmit_room == 0 {
                break;
            }
            let peer = self.stalled.pop_front().expect("the loop has a round for each");
            self.post_backlog(peer);
        }
    }

    fn post_backlog(&mut self, peer: usize) {
        while let Some(operation) = self.peers[peer].backlog.pop_front() {
            let ready = if operation.awaits_copy() { self.copy_next_piece(operation) } else { Ok(operation) };
            if let Err(operation) = ready.and_then(|operation| self.post(operation)) {
                self.peers[peer].backlog.push_front(operation);
                return self.stalled.push_back(peer);
            }
        }
    }

    /// Hands the operation to the provider, or returns it to be tried again.
    #[inline]
    fn post(&mut self, operation: Box<Operation<T>>) -> Result<(), Box<Operation<T>>> {
        if self.transmit_room == 0 {
            return Err(operation);
        }
        let (to, operation) = (self.peers[operation.peer].address, Box::into_raw(operation));
        let (endpoint, context) = (&mut self.endpoint, operation.cast());
        // SAFETY: the operation starts with its context, and it and its buffers stay in place until it completes.
        let accepted = unsafe {
            match *(*operation).work {
                Work::Send(ref buffer, len) => endpoint.send(to, buffer.local(len), context),
                Work::Transfer(Transfer { rma, local, remote, .. }) => match rma {
                    Rma::Read => endpoint.read(to, local, remote, context),
                    Rma::Write { delivered } => endpoint.write(to, local, remote, delivered, context),
                    Rma::Atomic { op, width } => endpoint.atomic(to, op, width, local, remote, context),
                },
                Work::None | Work::Injected(_) => unreachable!("neither is queued"),
            }
        };
        if let Ok(true) = accepted {
            self.transmit_room -= 1;
            return Ok(());
        }
        // SAFETY: the provider did not take it.
        let mut operation = unsafe { Box::from_raw(operation) };
        if let Err(error) = accepted {
            self.handle_refusal(&mut operation, error);
        }
        Err(operation)
    }

    #[cold]
    fn handle_refusal(&mut self, operation: &mut Operation<T>, error: Error) {
        if self.limits().pins && operation.resort_to_copies() {
            // If the memory was not the cause, the copy fails too.
            tracing::debug!(%error, "a local buffer that the provider refuses is copied");
        } else {
            self.fail(Some(operation.peer), error);
        }
    }
}
