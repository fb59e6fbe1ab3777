//! An endpoint that owns what is posted on it, so that sending and receiving are safe and never refused.
//!
//! Operations for one peer reach the provider in the order of the calls. Once the port has seen its busiest moment, an
//! operation allocates nothing, unless it is so long that it is copied in pieces.

mod express;
mod inbox;
mod private;
mod queue;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::collections::VecDeque;
use std::mem::{ManuallyDrop, replace};
use std::os::fd::BorrowedFd;

use self::express::Express;
pub use self::express::ExpressPeer;
use self::inbox::Inbox;
pub use self::inbox::Incoming;
use self::private::{Memory, Token};
use super::buffers::{Buffer, Pool};
use super::{Access, Address, AtomicOp, Completion, Endpoint, Error, Limits, Local, OpContext, Region, RmaAddress};

/// What an RMA operation does. [`Endpoint`]'s methods of these names describe each.
#[derive(Clone, Copy)]
pub enum Rma {
    Read,
    Write { delivered: bool },
    Atomic { op: AtomicOp, width: usize },
}

struct Transfer<T> {
    rma: Rma,
    local: Local,
    remote: RmaAddress,
    memory: Memory,
    token: Token<T>,
}

enum Work<T> {
    None,
    Send(Buffer, usize),
    /// A write whose data the provider has taken.
    Injected(T),
    Transfer(Transfer<T>),
}

/// Something posted, or about to be. It is boxed, because the provider keeps its address.
#[repr(C)]
struct Operation<T> {
    context: OpContext,
    peer: usize,
    /// The port takes it out before it reuses an operation, which spares each use a test for something to drop.
    work: ManuallyDrop<Work<T>>,
}

struct Peer<T> {
    address: Address,
    /// Operations that the provider has not accepted yet, in order.
    backlog: VecDeque<Box<Operation<T>>>,
}

pub enum Event<T> {
    Message(Incoming),
    /// An RMA operation on this peer has completed.
    Transferred(usize, T),
}

/// `T` is what the owner keeps with each RMA operation. Peers are numbered from 0, in the order of `add_peer`.
///
/// Dropping a port leaves its endpoint open, as some providers hang or crash if closed under an operation.
pub struct Port<T> {
    endpoint: ManuallyDrop<Endpoint>,
    has_lent_fd: Cell<bool>,
    pool: Pool,
    inbox: Inbox,
    express: Express<T>,
    peers: Vec<Peer<T>>,
    /// The peers that have a backlog.
    stalled: VecDeque<usize>,
    /// Whether new operations join `burst`, for `release` to post.
    is_holding: bool,
    burst: VecDeque<Box<Operation<T>>>,
    spare: Vec<Box<Operation<T>>>,
    /// How many more operations the provider's transmit queue takes.
    transmit_room: usize,
    /// How many tokens the port has.
    under_way: usize,
    /// How many pieces of long transfers hold a buffer.
    pieces: usize,
    /// Those that `next_event` has not handled, with the oldest last.
    completions: Vec<Completion>,
    failure: Option<(Option<usize>, Error)>,
}

// SAFETY: its pointers are to buffers that it owns, or that the callers of `start` keep valid for any thread. All
// references to a shared token are within the port.
unsafe impl<T: Send> Send for Port<T> {}

impl<T> Port<T> {
    /// No message may be longer than `message_len`, which is a multiple of 64.
    pub fn new(mut endpoint: Endpoint, message_len: usize) -> Result<Self, Error> {
        let inbox = Inbox::new(&mut endpoint, message_len)?;
        let mut port = Self::with_inbox(endpoint, message_len, inbox)?;
        port.resume();
        Ok(port)
    }

    /// A port that receives no messages. `buffer_len` is the limit of `write_now`, and a multiple of 64.
    pub fn for_rma(endpoint: Endpoint, buffer_len: usize) -> Result<Self, Error> {
        Self::with_inbox(endpoint, buffer_len, Inbox::default())
    }

    fn with_inbox(mut endpoint: Endpoint, buffer_len: usize, inbox: Inbox) -> Result<Self, Error> {
        let mut pool = Pool::new(&mut endpoint, buffer_len)?;
        Ok(Self {
            express: Express::new(&mut pool, &mut endpoint)?,
            pool,
            transmit_room: endpoint.limits().transmit_depth,
            endpoint: ManuallyDrop::new(endpoint),
            has_lent_fd: Cell::new(false),
            inbox,
            peers: Vec::new(),
            stalled: VecDeque::new(),
            is_holding: false,
            burst: VecDeque::new(),
            spare: Vec::new(),
            under_way: 0,
            pieces: 0,
            completions: Vec::new(),
            failure: None,
        })
    }

    /// Closes the endpoint and gives the adapter its queues back, unless an operation is under way or a receive is
    /// posted. The descriptor of `wait_fd` stays open for its borrowers, so an endpoint that has lent it does too.
    pub fn close(mut self) {
        let is_idle = self.transmit_room == self.limits().transmit_depth && self.inbox.is_empty();
        if is_idle && !self.has_lent_fd.get() {
            // SAFETY: the port is not used again.
            unsafe { ManuallyDrop::drop(&mut self.endpoint) };
        }
    }

    /// Ends a port that may be busy, as at the end of the process. It frees nothing, and closes the endpoint only for a
    /// provider that would leave a file behind.
    pub fn abandon(self) {
        let mut this = ManuallyDrop::new(self);
        // SAFETY: the port is not used again.
        unsafe { ManuallyDrop::take(&mut this.endpoint) }.objects.abandon();
    }

    #[inline]
    pub fn limits(&self) -> Limits {
        self.endpoint.limits()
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
        self.has_lent_fd.set(true);
        // SAFETY: the endpoint is now never closed.
        self.endpoint.wait_fd().map(|fd| unsafe { BorrowedFd::borrow_raw(fd) })
    }

    /// As [`Endpoint::may_sleep`].
    pub fn may_sleep(&mut self) -> bool {
        self.endpoint.may_sleep()
    }

    /// As [`Endpoint::last_stray_error`].
    pub fn last_stray_error(&self) -> Option<&Error> {
        self.endpoint.last_stray_error()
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
    #[inline]
    pub fn has_backlog(&self) -> bool {
        !self.stalled.is_empty()
    }

    /// How many RMA operations have not been reported as complete.
    #[inline]
    pub fn under_way(&self) -> usize {
        self.under_way
    }

    /// Sends the buffer's first `len` bytes, which are whole words.
    #[inline]
    pub fn send(&mut self, peer: usize, buffer: Buffer, len: usize) {
        self.submit(peer, Work::Send(buffer, len));
    }

    /// Starts an operation. A read or a write with no descriptor may use any memory of this process alone.
    ///
    /// # Safety
    /// The local buffer is the provider's until an event returns the token.
    #[inline]
    pub unsafe fn start(&mut self, peer: usize, rma: Rma, local: Local, remote: RmaAddress, token: T) {
        self.under_way += 1;
        let mut transfer = Transfer { rma, local, remote, memory: Memory::Callers, token: Token::Sole(token) };
        if local.descriptor.is_null() && self.limits().local_regions {
            // SAFETY: the caller's promise.
            unsafe { self.prepare_private(&mut transfer) };
        }
        self.submit(peer, Work::Transfer(transfer));
    }

    /// Starts a read or a write through the port's own buffers, so that the provider never sees the caller's.
    ///
    /// # Safety
    /// As for `start`.
    pub unsafe fn start_copied(
        &mut self,
        peer: usize,
        rma: Rma,
        ptr: *mut u8,
        len: usize,
        remote: RmaAddress,
        token: T,
    ) {
        assert!(!matches!(rma, Rma::Atomic { .. }));
        self.under_way += 1;
        let local = Local { ptr, len, descriptor: std::ptr::null_mut() };
        let transfer = Transfer { rma, local, remote, memory: Memory::ToCopy, token: Token::Sole(token) };
        self.submit(peer, Work::Transfer(transfer));
    }

    /// Starts a write whose source is free at once. It is no longer than the port's buffers.
    #[inline]
    pub fn write_now(&mut self, peer: usize, data: &[u8], remote: RmaAddress, delivered: bool, token: T) {
        self.under_way += 1;
        if let Err(token) = self.inject(peer, data, remote, delivered, token) {
            self.write_copy(peer, data, remote, delivered, token);
        }
    }

    /// Writes at most `max_inject` bytes, with no completion: only a later operation can tell that they are in place.
    /// False means that nothing was done, for whatever cause, and that `write_now` will do it or report why not.
    #[inline(always)]
    pub fn inject_write(&mut self, peer: usize, data: &[u8], remote: RmaAddress) -> bool {
        self.may_inject(peer, data) && self.endpoint.inject_unreported(self.peers[peer].address, data, remote)
    }

    /// Makes progress, and returns whether anything completed. Then call `next_event` until it has none, and `resume`.
    #[inline]
    pub fn poll(&mut self) -> bool {
        if !self.completions.is_empty() {
            // `await_express` has come across it.
            return true;
        }
        if let Err(error) = self.endpoint.poll(&mut self.completions) {
            self.fail(None, error);
        }
        if self.completions.len() > 1 {
            self.completions.reverse();
        }
        !self.completions.is_empty()
    }

    #[inline]
    pub fn next_event(&mut self) -> Option<Event<T>> {
        while let Some(completion) = self.completions.pop() {
            if self.inbox.has(completion.context) {
                match self.inbox.complete(&completion) {
                    Ok(Some(message)) => return Some(Event::Message(message)),
                    Ok(None) => {}
                    Err(error) => self.fail(None, error),
                }
            } else if let Some((peer, token)) = self.complete(completion) {
                return Some(Event::Transferred(peer, token));
            }
        }
        None
    }

    /// For a port that receives no messages, in place of `poll`, `next_event` and `resume`. It polls at most once.
    #[inline]
    pub fn next_completed(&mut self) -> Option<(usize, T)> {
        assert!(self.inbox.is_empty());
        if self.completions.is_empty() {
            self.poll();
        }
        let mut completed = None;
        while completed.is_none() {
            let Some(completion) = self.completions.pop() else { break };
            completed = self.complete(completion);
        }
        if self.has_backlog() {
            self.post_backlogs();
        }
        completed
    }

    /// Ends an operation that is no receive. If that ends an RMA operation, returns its peer and token.
    #[inline]
    fn complete(&mut self, completion: Completion) -> Option<(usize, T)> {
        if self.express.has(completion.context) {
            return self.complete_express(completion);
        }
        let Completion { context, error, .. } = completion;
        if context.is_null() {
            return None;
        }
        // SAFETY: every context that we post outside the inbox starts a leaked operation, which completes once.
        let mut operation = unsafe { Box::from_raw(context.cast::<Operation<T>>()) };
        let peer = operation.peer;
        self.transmit_room += 1;
        if let Some(error) = error {
            // The provider may not have let go of the work's buffers, so they are forgotten.
            self.fail(Some(peer), error);
            return None;
        }
        let work = replace(&mut *operation.work, Work::None);
        self.spare.push(operation);
        let token = match work {
            Work::Injected(token) => token,
            Work::Transfer(transfer) => self.finish(transfer)?,
            Work::Send(buffer, _) => {
                self.pool.give_back(buffer);
                return None;
            }
            Work::None => return None,
        };
        self.under_way -= 1;
        Some((peer, token))
    }

    /// Lets the port use the message's memory again.
    #[inline]
    pub fn recycle(&mut self, message: Incoming) {
        self.inbox.recycle(message);
    }

    /// Posts what was held up.
    #[inline]
    pub fn resume(&mut self) {
        if let Err(error) = self.inbox.post(&mut self.endpoint) {
            self.fail(None, error);
        }
        if self.has_backlog() {
            self.post_backlogs();
        }
    }

    #[cold]
    fn fail(&mut self, peer: Option<usize>, error: Error) {
        self.failure.get_or_insert((peer, error));
    }

    /// The first failure since the last call, with the peer if it concerned one.
    #[inline]
    pub fn take_failure(&mut self) -> Option<(Option<usize>, Error)> {
        self.failure.take()
    }
}
