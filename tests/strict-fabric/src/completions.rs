//! Completion queues and counters, and the contexts that the provider holds until a completion is read.

use std::collections::{HashSet, VecDeque};
use std::os::fd::OwnedFd;

use rustix::event::{EventfdFlags, epoll, eventfd};

use crate::abi::*;
use crate::counts::Stamp;
use crate::memory::Buffer;
use crate::operation::Operation;
use crate::settings::personality;

pub struct Completion {
    pub entry: DataEntry,
    /// Zero, or an error number.
    pub error: i32,
    pub stamp: Stamp,
    /// The operation, if reading this gives its context and buffers back.
    pub ends: Option<Operation>,
}

pub struct Queue {
    pub entry_size: usize,
    pub completions: VecDeque<Completion>,
    /// Readable when `wake` has been called, or a socket of an endpoint has something.
    pub wait_fd: OwnedFd,
    wake_fd: OwnedFd,
    is_armed: bool,
}

impl Queue {
    pub fn new(entry_size: usize) -> Queue {
        let wait_fd = epoll::create(epoll::CreateFlags::CLOEXEC).expect("epoll");
        let wake_fd = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).expect("eventfd");
        crate::wire::watch(&wait_fd, &wake_fd, 0);
        Queue { entry_size, completions: VecDeque::new(), wait_fd, wake_fd, is_armed: false }
    }

    pub fn push(&mut self, completion: Completion) {
        self.completions.push_back(completion);
        self.wake();
    }

    /// Tells a sleeper that it must poll.
    pub fn wake(&mut self) {
        if std::mem::take(&mut self.is_armed) {
            rustix::io::write(&self.wake_fd, &1u64.to_ne_bytes()).expect("eventfd");
        }
    }

    /// `fi_trywait`, given whether the queue's endpoints can do without a poll.
    pub fn arm(&mut self, are_idle: bool) -> bool {
        // It fails only when there is nothing to clear.
        let _ = rustix::io::read(&self.wake_fd, &mut [0; 8]);
        self.is_armed = are_idle && self.completions.is_empty();
        self.is_armed
    }
}

#[derive(Default)]
pub struct Counter {
    pub done: u64,
    pub failed: u64,
    pub stamp: Stamp,
}

/// The contexts that the provider holds, in the modes in which it writes to them.
#[derive(Default)]
pub struct Contexts(HashSet<usize>);

/// The provider's part of a context, if it has one.
fn room(context: usize) -> Option<Buffer> {
    let len = match personality().mode {
        mode if mode & FI_CONTEXT2 != 0 => size_of::<fi_context2>(),
        mode if mode & FI_CONTEXT != 0 => size_of::<fi_context2>() / 2,
        _ => return None,
    };
    Some(Buffer { start: context, len, descriptor: 0 })
}

/// What a context holds while in use. Its first word tells where it belongs.
fn mark(room: Buffer) -> Vec<u8> {
    (!room.start).to_ne_bytes().repeat(room.len / size_of::<usize>())
}

impl Contexts {
    pub fn require_free(&self, context: usize) {
        let Some(room) = room(context) else { return };
        require!(context != 0, "an operation has no context");
        require!(!self.0.contains(&context), "context {context:#x} was reused before its completion was read");
        let home = !usize::from_ne_bytes(*room.load().first_chunk().expect("a context has several words"));
        require!(!self.0.contains(&home), "context {home:#x} was moved or overwritten while in use");
    }

    pub fn take(&mut self, context: usize) {
        if let Some(room) = room(context) {
            self.0.insert(context);
            room.store(&mark(room));
        }
    }

    pub fn give_back(&mut self, context: usize) {
        if let Some(room) = room(context).filter(|_| self.0.remove(&context)) {
            require!(room.load() == mark(room), "context {context:#x} was moved or overwritten while in use");
            room.store(&vec![0x5a; room.len]);
        }
    }

    /// The endpoint has closed, and the user may already have freed the context.
    pub fn forget(&mut self, context: usize) {
        self.0.remove(&context);
    }
}
