//! All the state of a process, and the thread that moves its operations while it does not poll.

use std::sync::OnceLock;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::completions::{Completion, Contexts, Counter, Queue};
use crate::counts::Counts;
use crate::endpoint::Endpoint;
use crate::memory::{Domain, Memory};
use crate::settings::SETTINGS;
use crate::target::Processes;
use crate::transmit::Pace;
use crate::wire::Name;

/// How long the network may hold back what it could carry.
pub const LATENESS: Duration = Duration::from_micros(100);
/// A spot check of registered memory comes once in this many polls.
const SPOT_CHECK_ODDS: u8 = 64;

/// What the endpoints share. An object is known by its index, which is never reused.
pub struct Shared {
    pub random: Rng,
    pub memory: Memory,
    pub processes: Processes,
    pub contexts: Contexts,
    pub vectors: Vec<Vec<Name>>,
    pub queues: Vec<Option<Queue>>,
    pub counters: Vec<Counter>,
    pub counts: Counts,
}

impl Shared {
    pub fn queue(&mut self, index: usize) -> &mut Queue {
        self.queues[index].as_mut().expect("the queue is open")
    }
}

pub struct World {
    pub shared: Shared,
    pub domains: Vec<Domain>,
    pub endpoints: Vec<Option<Endpoint>>,
    /// A child that `fork` has made must leave its parent's operations alone.
    process: u32,
}

static WORLD: OnceLock<Mutex<World>> = OnceLock::new();
static HAS_WORK: Condvar = Condvar::new();

pub fn lock() -> MutexGuard<'static, World> {
    WORLD.get_or_init(start).lock()
}

fn start() -> Mutex<World> {
    // SAFETY: the first call lets the other PEs, which are not this one's ancestors, reach its memory under Yama. The
    // others only change this thread's mask, which the new thread inherits. Hardware takes no signals.
    unsafe {
        libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY);
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        std::thread::spawn(move_operations);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
    }
    let shared = Shared {
        random: Rng::with_seed(SETTINGS.seed),
        memory: Memory::new(),
        processes: Processes::default(),
        contexts: Contexts::default(),
        vectors: Vec::new(),
        queues: Vec::new(),
        counters: Vec::new(),
        counts: Counts::default(),
    };
    Mutex::new(World { shared, domains: Vec::new(), endpoints: Vec::new(), process: std::process::id() })
}

fn move_operations() {
    let mut world = WORLD.wait().lock();
    loop {
        while !world.is_busy() {
            HAS_WORK.wait(&mut world);
        }
        MutexGuard::unlocked(&mut world, || std::thread::sleep(2 * LATENESS));
        world.shared.counts.end_a_long_hold();
        world.transmit(Pace::Unattended);
    }
}

/// An adapter finishes what it was given, though the process ends.
pub extern "C" fn at_exit() {
    let Some(mut world) = WORLD.get().and_then(|world| world.try_lock_for(1000 * LATENESS)) else { return };
    if world.process == std::process::id() {
        world.transmit(Pace::Closing);
        if SETTINGS.personality.must_close && world.endpoints.iter().any(Option::is_some) {
            eprintln!("strict-fabric: an endpoint is open at exit, and leaves files in /dev/shm");
        }
        if SETTINGS.prints_counts {
            let line = format!("strict-fabric counts: {}\n", world.shared.counts);
            eprint!("{line}");
        }
    }
}

impl World {
    pub fn endpoint(&mut self, index: usize) -> (&mut Endpoint, &mut Shared) {
        (self.endpoints[index].as_mut().expect("the endpoint is open"), &mut self.shared)
    }

    fn is_busy(&self) -> bool {
        self.endpoints.iter().flatten().any(Endpoint::is_busy)
    }

    fn transmit(&mut self, pace: Pace) {
        for endpoint in self.endpoints.iter_mut().flatten() {
            endpoint.transmit(&mut self.shared, pace);
        }
    }

    /// Ends a call that may have left something to move.
    pub fn hand_over(&self) {
        if self.is_busy() {
            HAS_WORK.notify_one();
        }
    }

    /// Makes progress on the endpoints that are `chosen`.
    pub fn poll(&mut self, chosen: impl Fn(&Endpoint) -> bool) {
        let shared = &mut self.shared;
        shared.counts.note_poll();
        if shared.random.u8(..SPOT_CHECK_ODDS) == 0 {
            shared.memory.spot_check(&mut shared.random);
        }
        for endpoint in self.endpoints.iter_mut().flatten().filter(|endpoint| chosen(endpoint)) {
            endpoint.poll(shared);
        }
        self.hand_over();
    }

    /// Hands the queue's first completion to the user, if it is of the kind wanted.
    pub fn complete(&mut self, queue: usize, is_failure: bool) -> Option<Completion> {
        let completions = &mut self.shared.queue(queue).completions;
        let completion = completions.pop_front_if(|first| (first.error != 0) == is_failure)?;
        self.shared.counts.observe(completion.stamp);
        if let Some(operation) = &completion.ends {
            self.shared.contexts.give_back(operation.context);
            operation.require_lists_kept();
        }
        Some(completion)
    }
}
