//! Active messages for a PE on the same host: tagged ones, and operations on variables that could not be shared.
//!
//! A request stays in its sender's scratch space, and the target's mailbox is the head of a list of them. So a
//! mailbox is never full, and nobody waits to post.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use parking_lot::Mutex;

use super::active_message::{self, Outgoing};
use super::handler::Handler;
use crate::memory::space::Scratch;
use crate::os::loom_shim::AtomicU64;
use crate::{Routine, fail};

/// The message follows it, and then the reply.
#[repr(C)]
struct Header {
    next: AtomicU64,
    done: AtomicU64,
    message_len: usize,
    reply_len: usize,
}

/// A request that has been posted. It must live until it is done.
pub struct Posted(Scratch);

impl Posted {
    /// Acquire pairs with the target's store in `serve`.
    pub fn is_done(&self) -> bool {
        // SAFETY: `post` wrote a request here.
        unsafe { parts(self.0.ptr()).0 }.done.load(Acquire) != 0
    }

    /// Stores the result of a request that is done.
    pub fn deliver(self) {
        assert!(self.is_done());
        // SAFETY: `post` encoded an outgoing message here, and the target has finished with it.
        unsafe {
            let (_, batch, reply) = parts(self.0.ptr());
            active_message::deliver(batch, &*reply);
        }
    }
}

/// # Safety
/// A request lies at `request` for `'a`.
unsafe fn parts<'a>(request: *mut u8) -> (&'a Header, &'a [u64], *mut [u8]) {
    // SAFETY: the header gives the lengths of what follows it.
    unsafe {
        let (header, batch) = (&*request.cast::<Header>(), request.add(size_of::<Header>()));
        let reply = std::ptr::slice_from_raw_parts_mut(batch.add(header.message_len), header.reply_len);
        (header, std::slice::from_raw_parts(batch.cast(), header.message_len / 8), reply)
    }
}

pub struct Mailbox {
    handler: Handler,
    my_slot: usize,
    /// The PE in each slot.
    neighbours: &'static [usize],
    serving: Mutex<()>,
    /// Tagged messages that nobody waits for, and how many of them were still unread at the last sweep.
    outbox: Mutex<(Vec<Posted>, usize)>,
}

impl Mailbox {
    pub fn new(handler: Handler, my_slot: usize, neighbours: &'static [usize]) -> Self {
        Self { handler, my_slot, neighbours, serving: Mutex::new(()), outbox: Mutex::default() }
    }

    pub fn post(&self, routine: Routine, slot: usize, message: &Outgoing) -> Posted {
        let (space, reply_len) = (self.handler.space, message.reply_len());
        let block = space.scratch(routine, size_of::<Header>() + message.max_len() + reply_len);
        // SAFETY: the block has room for all three parts.
        let header = unsafe {
            let message_len = message.encode(block.ptr().add(size_of::<Header>()));
            block.ptr().cast::<Header>().write(Header { next: 0.into(), done: 0.into(), message_len, reply_len });
            parts(block.ptr()).0
        };
        push(&space.control(slot).mailbox, (self.my_slot as u64) << 48 | block.offset() as u64, &header.next);
        space.control(slot).wake();
        Posted(block)
    }

    /// Keeps a request that has no reply until its target has read it.
    pub fn abandon(&self, posted: Posted) {
        let (messages, unread) = &mut *self.outbox.lock();
        messages.push(posted);
        if messages.len() > 2 * *unread {
            messages.retain(|message| !message.is_done());
            *unread = messages.len();
        }
    }

    /// As `serve`, and also waits for another thread that is in the middle of it.
    pub fn serve_all(&self) {
        self.serve();
        drop(self.serving.lock());
    }

    /// Carries out the requests that have arrived, in order.
    pub fn serve(&self) {
        let space = self.handler.space;
        let head = &space.control(self.my_slot).mailbox;
        // Relaxed: `take_all` acquires.
        if head.load(Relaxed) == 0 {
            return;
        }
        let _in_order = self.serving.lock();
        // SAFETY: a link names a request, which its sender keeps until it is marked done.
        let request = |link: u64| unsafe { parts(space.address((link >> 48) as usize, (link << 16 >> 16) as usize)) };
        for link in take_all(head, |link| &request(link).0.next) {
            let ((header, batch, reply), slot) = (request(link), (link >> 48) as usize);
            let from = self.neighbours[slot];
            // SAFETY: the reply is ours to write until the request is marked done.
            if self.handler.execute(from, batch, unsafe { &mut *reply }, |_, _| [0; 3]).is_none() {
                fail(
                    Routine(&"request"),
                    format_args!("PE {from} named memory that this PE lacks: run one program on all PEs"),
                );
            }
            header.done.store(1, Release);
            space.control(slot).wake();
        }
        space.control(self.my_slot).wake();
    }
}

/// Release pairs with `take_all`, and publishes the request and its `next`.
fn push(head: &AtomicU64, link: u64, next: &AtomicU64) {
    let _ = head.fetch_update(Release, Relaxed, |newest| {
        next.store(newest, Relaxed);
        Some(link)
    });
}

/// Empties the list, and returns its links, oldest first.
fn take_all<'a>(head: &AtomicU64, next_of: impl Fn(u64) -> &'a AtomicU64) -> Vec<u64> {
    let some = |link: u64| (link != 0).then_some(link);
    let newest = some(head.swap(0, Acquire));
    let mut links: Vec<u64> = std::iter::successors(newest, |&link| some(next_of(link).load(Relaxed))).collect();
    links.reverse();
    links
}

#[cfg(all(test, loom))]
#[test]
fn loom_requests_arrive_once_and_in_each_senders_order() {
    use loom::sync::Arc;
    loom::model(|| {
        let words: Arc<[AtomicU64; 4]> = Arc::new(std::array::from_fn(|_| AtomicU64::new(0)));
        let senders = [&[1u64, 2][..], &[3]].map(|links| {
            let words = words.clone();
            loom::thread::spawn(move || links.iter().for_each(|&link| push(&words[0], link, &words[link as usize])))
        });
        let mut arrived = take_all(&words[0], |link| &words[link as usize]);
        senders.into_iter().for_each(|sender| sender.join().unwrap());
        arrived.extend(take_all(&words[0], |link| &words[link as usize]));
        assert!([[1, 2, 3], [1, 3, 2], [3, 1, 2]].iter().any(|order| *order == *arrived), "{arrived:?}");
    });
}
