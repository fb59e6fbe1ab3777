//! Requests that a front end's own code serves in the target's process, for what lies outside the segment.
//!
//! A thread of the program serves them while it waits, and otherwise the thread `ferrite/request` does. Neither holds a
//! lock of the network's meanwhile. One PE's requests are served in order, but they are not ordered with its puts.
//!
//! Requests and replies are *frames*. The frames for one PE travel together as a *bundle*, in as many tagged messages as it
//! takes, whose word is the bundle's length.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use parking_lot::{Mutex, ReentrantMutex};
use rustc_hash::FxHashMap;

use super::remote::Remote;
use super::wait;
use crate::Routine;
use crate::net::inbox::{self, Inbox};
use crate::os::{process, threads};
use crate::runtime::Runtime;
use crate::tuning::{POSTED_BYTES, REQUEST_PATIENCE, UNCONFIRMED_BYTES, UPKEEP_PERIOD};

/// Is given the sender and its request, and appends the reply. It may make requests of its own.
pub type Server = fn(usize, &[u8], &mut Vec<u8>);

const SERVING: Routine = Routine(&"request");
/// A frame starts with two words: the length of what follows, and an id. The id of a request that wants no reply is 0.
const HEADER: usize = 16;
const IS_REPLY: u64 = 1 << 63;

pub struct Requests {
    runtime: &'static Runtime,
    server: Server,
    /// Relaxed: it only makes the ids differ.
    last_id: AtomicU64,
    /// The PEs that have not confirmed all that was posted to them. Holding it keeps a bundle's messages together.
    outboxes: Mutex<FxHashMap<usize, Outbox>>,
    /// Whether there is any such PE. Relaxed: a thread needs to see only the posts that happened before its call.
    has_outboxes: AtomicBool,
    /// The start of a bundle from each sender. Its lock is held while serving, and a server may wait for a reply.
    partial: ReentrantMutex<RefCell<FxHashMap<usize, Vec<u8>>>>,
    replies: Mutex<FxHashMap<u64, Vec<u8>>>,
}

#[derive(Default)]
struct Outbox {
    unsent: Vec<u8>,
    unconfirmed: usize,
}

impl Requests {
    /// Starts to serve for the rest of the session. A PE drops the requests that reach it before this has returned.
    pub fn start(routine: Routine, server: Server) -> &'static Self {
        let runtime = Runtime::get(routine);
        let requests = runtime.requests.get_or_init(|| Self {
            runtime,
            server,
            last_id: 0.into(),
            outboxes: Mutex::default(),
            has_outboxes: false.into(),
            partial: ReentrantMutex::default(),
            replies: Mutex::default(),
        });
        threads::start_for_session(routine, "ferrite/request", || requests.run_thread());
        while !requests.inbox().is_open() {
            std::thread::yield_now();
        }
        requests
    }

    fn inbox(&self) -> &Inbox {
        &self.runtime.match_queue.inbox
    }

    fn run_thread(&self) {
        self.inbox().open();
        process::shorten_time_slice();
        while !threads::must_stop() {
            self.serve();
            if self.runtime.net.is_none() {
                std::thread::park();
                continue;
            }
            let fell_asleep = Instant::now();
            std::thread::park_timeout(UPKEEP_PERIOD);
            // A program may post, and then compute for as long as it likes.
            if fell_asleep.elapsed() >= UPKEEP_PERIOD {
                for (&pe, outbox) in self.outboxes.lock().iter_mut().filter(|(_, outbox)| !outbox.unsent.is_empty()) {
                    self.send(SERVING, pe, &std::mem::take(&mut outbox.unsent));
                }
            }
        }
    }

    /// Has `pe` serve the request that `write` appends, and returns the reply.
    pub fn call(&'static self, routine: Routine, pe: usize, write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let attendant = Attendant::of(self);
        let id = self.ask(routine, pe, write);
        self.await_reply(routine, &attendant, pe, id)
    }

    /// As `call`, for a request whose reply is not needed. It has been served once [`Self::complete`] returns.
    pub fn post(&'static self, routine: Routine, pe: usize, write: impl FnOnce(&mut Vec<u8>)) {
        // A neighbour may have to be woken, which only a caller that waits finds out.
        if self.runtime.placement.slot_of(pe).is_some() {
            return drop(self.call(routine, pe, write));
        }
        let mut outboxes = self.outboxes.lock();
        self.has_outboxes.store(true, Relaxed);
        let outbox = outboxes.entry(pe).or_default();
        outbox.unconfirmed += append_frame(&mut outbox.unsent, 0, write);
        if outbox.unconfirmed > UNCONFIRMED_BYTES {
            drop(outboxes);
            self.call(routine, pe, |_| {});
        } else if outbox.unsent.len() >= POSTED_BYTES {
            self.send(routine, pe, &outbox.unsent);
            outbox.unsent.clear();
        }
    }

    /// Waits until all that has been posted has been served.
    #[inline]
    pub fn complete(&'static self, routine: Routine) {
        if self.has_outboxes.load(Relaxed) {
            self.complete_slowly(routine);
        }
    }

    #[inline(never)]
    fn complete_slowly(&'static self, routine: Routine) {
        let attendant = Attendant::of(self);
        let pes = Vec::from_iter(self.outboxes.lock().keys().copied());
        let ids = Vec::from_iter(pes.iter().map(|&pe| self.ask(routine, pe, |_| {})));
        for (pe, id) in pes.into_iter().zip(ids) {
            self.await_reply(routine, &attendant, pe, id);
        }
    }

    /// Sends a request behind those that were posted, and returns its id.
    fn ask(&self, routine: Routine, pe: usize, write: impl FnOnce(&mut Vec<u8>)) -> u64 {
        let id = self.last_id.fetch_add(1, Relaxed) + 1;
        let mut outboxes = self.outboxes.lock();
        let mut bundle = Vec::with_capacity(256);
        if let Some(outbox) = outboxes.get_mut(&pe) {
            bundle = std::mem::take(outbox).unsent;
        }
        append_frame(&mut bundle, id, write);
        self.send(routine, pe, &bundle);
        id
    }

    fn await_reply(&self, routine: Routine, attendant: &Attendant, pe: usize, id: u64) -> Vec<u8> {
        let (runtime, mut reply) = (self.runtime, None);
        let mut unwoken = runtime.placement.slot_of(pe).map(|slot| (slot, Instant::now()));
        wait::until(routine, || {
            attendant.serve();
            reply = self.replies.lock().remove(&id);
            if let Some((slot, _)) = unwoken.take_if(|(_, asked)| reply.is_none() && asked.elapsed() > REQUEST_PATIENCE)
            {
                // The neighbour computes. Its service thread empties the mailbox, which wakes the other thread.
                runtime.space.control(slot).service.ring();
            }
            reply.is_some()
        });
        if self.has_outboxes.load(Relaxed) {
            let mut outboxes = self.outboxes.lock();
            if outboxes.get(&pe).is_some_and(|outbox| outbox.unconfirmed == 0) {
                outboxes.remove(&pe);
            }
            self.has_outboxes.store(!outboxes.is_empty(), Relaxed);
        }
        reply.expect("the wait ended")
    }

    /// The caller holds `outboxes`.
    fn send(&self, routine: Routine, pe: usize, bundle: &[u8]) {
        let remote = Remote { routine, runtime: self.runtime, stream: &self.runtime.stream, pe };
        remote.send_tagged(inbox::TAG, bundle.len() as u64, bundle);
    }

    /// Serves what has arrived, unless another thread is doing so.
    fn serve(&self) {
        // A message may arrive just before the lock is released, and the thread that it wakes then leaves it to us.
        while !self.inbox().is_empty() {
            let Some(partial) = self.partial.try_lock() else { return };
            while let Some((from, message)) = self.inbox().take() {
                let (len, mut bundle) = (message.word as usize, message.data);
                if let Some(mut start) = partial.borrow_mut().remove(&from) {
                    start.extend_from_slice(&bundle);
                    bundle = start;
                }
                if bundle.len() < len {
                    bundle.reserve_exact(len - bundle.len());
                    partial.borrow_mut().insert(from, bundle);
                } else {
                    self.serve_bundle(from, bundle);
                }
            }
        }
    }

    fn serve_bundle(&self, from: usize, mut bundle: Vec<u8>) {
        let mut start = 0;
        while start < bundle.len() {
            let [len, id]: [u64; 2] = bytemuck::pod_read_unaligned(&bundle[start..][..HEADER]);
            if id & IS_REPLY != 0 {
                // A reply travels alone.
                bundle.drain(..HEADER);
                self.replies.lock().insert(id & !IS_REPLY, bundle);
                return self.runtime.control().wake();
            }
            let (request, mut reply) = (&bundle[start + HEADER..][..len as usize], Vec::new());
            start += HEADER + request.len();
            if id == 0 {
                (self.server)(from, request, &mut reply);
                continue;
            }
            reply.reserve(256);
            append_frame(&mut reply, id | IS_REPLY, |reply| {
                // An empty request only asks whether the earlier ones have been served.
                if !request.is_empty() {
                    (self.server)(from, request, reply);
                }
            });
            let _together = self.outboxes.lock();
            self.send(SERVING, from, &reply);
        }
    }
}

/// Returns the frame's length.
fn append_frame(bundle: &mut Vec<u8>, id: u64, write: impl FnOnce(&mut Vec<u8>)) -> usize {
    let start = bundle.len();
    bundle.extend_from_slice(&[0; HEADER]);
    write(bundle);
    let len = bundle.len() - start;
    bundle[start..][..HEADER].copy_from_slice(bytemuck::bytes_of(&[(len - HEADER) as u64, id]));
    len
}

/// While one lives, its thread promises to call [`Self::serve`] again and again, and no other thread is woken to serve.
pub(crate) struct Attendant(Option<&'static Requests>);

impl Attendant {
    /// It does nothing in a job that serves no requests.
    #[inline]
    pub fn new() -> Self {
        Runtime::active().and_then(|runtime| runtime.requests.get()).map_or(Self(None), Self::of)
    }

    fn of(requests: &'static Requests) -> Self {
        requests.inbox().attend();
        Self(Some(requests))
    }

    #[inline]
    pub fn serve(&self) {
        if let Some(requests) = self.0 {
            requests.runtime.mailbox.serve();
            requests.serve();
        }
    }
}

impl Drop for Attendant {
    #[inline]
    fn drop(&mut self) {
        if let Some(requests) = self.0 {
            requests.inbox().leave();
        }
    }
}
