//! An endpoint that owns what is posted on it, so that sending and receiving are safe and never refused.

use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::os::fd::BorrowedFd;

use super::buffers::{Buffer, Pool};
use super::{Access, Address, AtomicOp, Completion, Endpoint, Error, Local, OpContext, Region, RmaAddress};

/// The receives that stay posted take about this much memory.
const RECEIVE_BYTES: usize = 1 << 20;

/// What an RMA operation does. [`Endpoint`]'s methods of these names describe each.
#[derive(Clone, Copy)]
pub enum Rma {
    Read,
    Write { delivered: bool },
    Atomic { op: AtomicOp, width: usize },
}

enum Work<T> {
    Receive(Buffer),
    Send(Buffer, usize),
    Rma(Rma, Local, RmaAddress, T),
}

/// Something posted, or about to be. It is boxed, because the provider keeps its address.
#[repr(C)]
struct Operation<T> {
    context: OpContext,
    peer: Option<usize>,
    work: Work<T>,
}

struct Peer<T> {
    address: Address,
    /// Operations that the provider has not accepted yet, in order.
    backlog: VecDeque<Box<Operation<T>>>,
}

pub enum Event<T> {
    Message(Incoming<T>),
    /// An RMA operation on this peer has completed.
    Transferred(usize, T),
}

/// A message that has arrived. [`Port::recycle`] posts its buffer again.
pub struct Incoming<T>(Box<Operation<T>>, usize);

impl<T> Incoming<T> {
    #[inline]
    pub fn words(&self) -> &[u64] {
        let Work::Receive(buffer) = &self.0.work else { unreachable!("only a receive makes one") };
        &buffer[..self.1 / 8]
    }
}

/// `T` is what the owner keeps with each RMA operation. Peers are numbered from 0, in the order of `add_peer`.
///
/// Dropping a port leaves its endpoint open, as some providers hang or crash if closed under an operation.
pub struct Port<T> {
    endpoint: ManuallyDrop<Endpoint>,
    pool: Pool,
    message_len: usize,
    peers: Vec<Peer<T>>,
    /// The peers that have a backlog.
    stalled: VecDeque<usize>,
    spare_receives: Vec<Box<Operation<T>>>,
    /// How many more operations the provider's transmit queue takes.
    transmit_room: usize,
    /// Those that `next_event` has not handled, with the oldest last.
    completions: Vec<Completion>,
    failure: Option<(Option<usize>, Error)>,
}

// SAFETY: its pointers are to buffers that it owns, or that the callers of `start` keep valid for any thread.
unsafe impl<T: Send> Send for Port<T> {}

impl<T> Port<T> {
    /// No message may be longer than `message_len`, which is a multiple of 64.
    pub fn new(mut endpoint: Endpoint, message_len: usize) -> Result<Self, Error> {
        let (limits, mut pool) = (endpoint.limits(), Pool::new(message_len));
        let mut spare_receives = Vec::new();
        for _ in 0..(RECEIVE_BYTES / message_len).min(limits.receive_depth) {
            let work = Work::Receive(pool.take(&mut endpoint, message_len)?);
            spare_receives.push(Box::new(Operation { context: OpContext::default(), peer: None, work }));
        }
        let mut port = Self {
            endpoint: ManuallyDrop::new(endpoint),
            pool,
            message_len,
            peers: Vec::new(),
            stalled: VecDeque::new(),
            spare_receives,
            transmit_room: limits.transmit_depth,
            completions: Vec::new(),
            failure: None,
        };
        port.resume();
        Ok(port)
    }

    /// As [`Endpoint::register`].
    ///
    /// # Safety
    /// As there.
    pub unsafe fn register(&mut self, ptr: *mut u8, len: usize, access: Access) -> Result<Region, Error> {
        // SAFETY: the caller's promise.
        unsafe { self.endpoint.register(ptr, len, access) }
    }

    /// As [`Endpoint::deregister`].
    ///
    /// # Safety
    /// As there.
    pub unsafe fn deregister(&mut self, region: Region) {
        // SAFETY: the caller's promise.
        unsafe { self.endpoint.deregister(region) }
    }

    /// As [`Endpoint::wait_fd`].
    pub fn wait_fd(&self) -> Option<BorrowedFd<'static>> {
        // SAFETY: the endpoint is never closed.
        self.endpoint.wait_fd().map(|fd| unsafe { BorrowedFd::borrow_raw(fd) })
    }

    /// As [`Endpoint::may_sleep`].
    pub fn may_sleep(&mut self) -> bool {
        self.endpoint.may_sleep()
    }

    pub fn add_peer(&mut self, name: &[u8]) -> Result<usize, Error> {
        self.peers.push(Peer { address: self.endpoint.insert(name)?, backlog: VecDeque::new() });
        Ok(self.peers.len() - 1)
    }

    /// A buffer of at least `len` bytes, for `send` or `give_back`.
    #[inline]
    pub fn buffer(&mut self, len: usize) -> Result<Buffer, Error> {
        self.pool.take(&mut self.endpoint, len)
    }

    pub fn give_back(&mut self, buffer: Buffer) {
        self.pool.give_back(buffer);
    }

    pub fn buffer_bytes_in_use(&self) -> usize {
        self.pool.bytes_in_use()
    }

    /// Whether something waits for the provider to accept it, and so for another poll.
    pub fn has_backlog(&self) -> bool {
        !self.stalled.is_empty()
    }

    /// Sends the buffer's first `len` bytes.
    #[inline]
    pub fn send(&mut self, peer: usize, buffer: Buffer, len: usize) {
        self.submit(peer, Work::Send(buffer, len));
    }

    /// # Safety
    /// The local buffer is the provider's until an event returns the token.
    pub unsafe fn start(&mut self, peer: usize, rma: Rma, local: Local, remote: RmaAddress, token: T) {
        self.submit(peer, Work::Rma(rma, local, remote, token));
    }

    /// Posts the work now, or after what already waits for this peer.
    fn submit(&mut self, peer: usize, work: Work<T>) {
        let backlog = &mut self.peers[peer].backlog;
        backlog.push_back(Box::new(Operation { context: OpContext::default(), peer: Some(peer), work }));
        if backlog.len() == 1 {
            self.post_backlog(peer);
        }
    }

    fn post_backlog(&mut self, peer: usize) {
        while let Some(operation) = self.peers[peer].backlog.pop_front() {
            let refused = if self.transmit_room > 0 { self.post(operation) } else { Some(operation) };
            if let Some(operation) = refused {
                self.peers[peer].backlog.push_front(operation);
                return self.stalled.push_back(peer);
            }
            self.transmit_room -= 1;
        }
    }

    /// Hands the operation to the provider, or returns it to be tried again.
    fn post(&mut self, operation: Box<Operation<T>>) -> Option<Box<Operation<T>>> {
        let (peer, operation) = (operation.peer, Box::into_raw(operation));
        let to = peer.map(|peer| self.peers[peer].address).unwrap_or_default();
        let (endpoint, context) = (&mut self.endpoint, operation.cast());
        // SAFETY: the operation starts with its context, and it and its buffers stay in place until `next_event`.
        let accepted = unsafe {
            match (*operation).work {
                Work::Receive(ref buffer) => endpoint.receive(buffer.local(self.message_len), context),
                Work::Send(ref buffer, len) => endpoint.send(to, buffer.local(len), context),
                Work::Rma(rma, local, remote, _) => match rma {
                    Rma::Read => endpoint.read(to, local, remote, context),
                    Rma::Write { delivered } => endpoint.write(to, local, remote, delivered, context),
                    Rma::Atomic { op, width } => endpoint.atomic(to, op, width, local, remote, context),
                },
            }
        };
        match accepted {
            Ok(true) => return None,
            Ok(false) => {}
            Err(error) => _ = self.failure.get_or_insert((peer, error)),
        }
        // SAFETY: the provider did not take it.
        Some(unsafe { Box::from_raw(operation) })
    }

    /// Makes progress, and returns whether anything completed. Then call `next_event` until it has none, and `resume`.
    #[inline]
    pub fn poll(&mut self) -> bool {
        assert!(self.completions.is_empty());
        if let Err(error) = self.endpoint.poll(&mut self.completions) {
            self.failure.get_or_insert((None, error));
        }
        self.completions.reverse();
        !self.completions.is_empty()
    }

    #[inline]
    pub fn next_event(&mut self) -> Option<Event<T>> {
        while let Some(Completion { context, len, error }) = self.completions.pop() {
            if context.is_null() {
                continue;
            }
            // SAFETY: every context that we post starts a leaked operation, which completes once.
            let operation = unsafe { Box::from_raw(context.cast::<Operation<T>>()) };
            let Some(peer) = operation.peer else {
                // A receive that fails was not ours, or is reported at its sender.
                return Some(Event::Message(Incoming(operation, if error.is_none() { len } else { 0 })));
            };
            self.transmit_room += 1;
            match (error, operation.work) {
                (Some(error), work) => {
                    // The provider may not have let go of it.
                    std::mem::forget(work);
                    self.failure.get_or_insert((Some(peer), error));
                }
                (None, Work::Rma(.., token)) => return Some(Event::Transferred(peer, token)),
                (None, Work::Send(buffer, _) | Work::Receive(buffer)) => self.pool.give_back(buffer),
            }
        }
        None
    }

    pub fn recycle(&mut self, message: Incoming<T>) {
        self.spare_receives.push(message.0);
    }

    /// Posts what was held up. It stops once the transmit queue is full, so that it does not take a step for every
    /// peer that waits for that queue.
    #[inline]
    pub fn resume(&mut self) {
        while let Some(operation) = self.spare_receives.pop() {
            if let Some(refused) = self.post(operation) {
                self.spare_receives.push(refused);
                break;
            }
        }
        for _ in 0..self.stalled.len() {
            if self.transmit_room == 0 {
                break;
            }
            let peer = self.stalled.pop_front().expect("the loop has a round for each");
            self.post_backlog(peer);
        }
    }

    /// The first failure since the last call, with the peer if it concerned one.
    #[inline]
    pub fn take_failure(&mut self) -> Option<(Option<usize>, Error)> {
        self.failure.take()
    }
}
