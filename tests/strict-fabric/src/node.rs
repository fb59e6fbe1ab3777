//! The state behind one fabric, which here has at most one object of each kind.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use rustix::event::{EventfdFlags, eventfd};

use crate::memory::Memory;
use crate::queues::Queues;

/// Nodes are never freed, so that a call on a closed object can be caught.
pub struct Node {
    /// The endpoint's address.
    pub name: u64,
    /// Locked only by the user's calls, which FI_THREAD_DOMAIN forbids to overlap.
    queues: Mutex<Queues>,
    pub memory: Mutex<Memory>,
    /// Messages that have arrived and await a receive.
    pub inbox: Mutex<Vec<Vec<u8>>>,
    pub wait_fd: OwnedFd,
    closed: AtomicBool,
}

impl Node {
    pub fn new() -> &'static Node {
        Box::leak(Box::new(Node {
            name: Rng::new().u64(..) ^ u64::from(std::process::id()),
            queues: Mutex::new(Queues::new()),
            memory: Mutex::default(),
            inbox: Mutex::default(),
            wait_fd: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).expect("eventfd"),
            closed: AtomicBool::new(false),
        }))
    }

    /// Starts one of the user's calls, which lasts as long as the guard.
    pub fn enter(&self) -> MutexGuard<'_, Queues> {
        self.queues.try_lock().unwrap_or_else(|| crate::broken(format_args!("concurrent calls on a domain")))
    }

    pub fn wake(&self) {
        rustix::io::write(&self.wait_fd, &1u64.to_ne_bytes()).expect("eventfd");
    }

    pub fn close_endpoint(&self) {
        // Relaxed: the flag publishes nothing else.
        self.closed.store(true, Ordering::Relaxed);
    }

    pub fn is_closed(&self) -> bool {
        // Relaxed: as above.
        self.closed.load(Ordering::Relaxed)
    }
}

/// A generator that depends on the seed and the PE alone.
pub fn seeded() -> Rng {
    let number = |name| std::env::var(name).map_or(0, |text| text.parse::<u64>().expect(name));
    Rng::with_seed(number("STRICT_FABRIC_SEED").rotate_left(32) ^ number("PMI_RANK"))
}
