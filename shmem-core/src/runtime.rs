//! What a running PE has. It is built by the first init, and lasts as long as the process.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use crate::channel::Channels;
use crate::error::{REPORTER, words};
use crate::grid::Halos;
use crate::job::{Exit, Starter};
use crate::memory::control::Control;
use crate::memory::space::Space;
use crate::net::mailbox::Mailbox;
use crate::net::match_queue::{MatchQueue, TaggedMessage};
use crate::net::{Net, Stream};
use crate::os::atomic_ref::AtomicRef;
use crate::rma::requests::Requests;
use crate::settings::Settings;
use crate::sync::lock::Nodes;
use crate::sync::pairwise::Pair;
use crate::team::Teams;
use crate::topology::placement::Placement;
use crate::{Routine, fail};

pub(crate) struct Runtime {
    pub settings: Settings,
    pub placement: &'static Placement,
    pub space: &'static Space,
    pub match_queue: &'static MatchQueue,
    pub mailbox: Mailbox,
    /// Present once a front end serves requests.
    pub requests: OnceLock<Requests>,
    /// Present in a job of several hosts.
    pub net: Option<Net>,
    /// Whether some PE of the job has a sanitizer.
    pub is_sanitized: bool,
    /// Whether an operation may be incomplete when its call returns: between hosts, or because a tool has taken it.
    pub defers_operations: bool,
    /// The greatest `usize` while a tool is on, or on an RDMA network, where the heap registers its large blocks. The heap's
    /// fast paths must test for a size of 0 or a null pointer anyway, and a comparison with this tests for both at once.
    pub zero_unless_heap_has_hooks: usize,
    /// How long a link may be silent before it counts as down.
    pub network_timeout: Duration,
    /// The default context's.
    pub stream: Stream,
    /// Whether PEs outnumber cores somewhere in the job.
    pub crowded: bool,
    pub provider_atomics: bool,
    pub teams: Teams,
    pub halos: Halos,
    pub channels: Channels,
    pub lock_nodes: Nodes,
    /// By slot. The counts stay in step from one session to the next, so they last as long as the process.
    pub pairs: OnceLock<Box<[Pair]>>,
    /// Counts the spans from a first init to a last finalize. Relaxed: it changes only between them.
    pub session: AtomicU64,
    pub starter: Starter,
    pub exit: Exit,
    /// When this PE began to run its exit handlers for a global exit. Other PEs may be gone from then on.
    pub exit_handlers_began: OnceLock<Instant>,
}

/// The runtime during a session. The cell releases and acquires, for threads that were started before init.
static ACTIVE: AtomicRef<Runtime> = AtomicRef::none();

impl Runtime {
    /// Whether the tools see the program's calls.
    pub fn watches_calls(&self) -> bool {
        self.settings.watches_calls() || self.is_sanitized
    }

    #[inline]
    pub fn active() -> Option<&'static Self> {
        ACTIVE.load()
    }

    /// The runtime, or the end of a program that called `routine` too early or too late.
    #[inline]
    pub fn get(routine: Routine) -> &'static Self {
        Self::active().unwrap_or_else(|| not_initialized(routine))
    }

    pub fn set_active(runtime: Option<&'static Self>) {
        ACTIVE.store(runtime);
    }

    /// Whether a PE's variables and constants are symmetric with ours.
    #[inline]
    pub fn runs_our_program(&self, pe: usize) -> bool {
        self.space.programs.are_same(self.placement.me, pe)
    }

    /// The oldest message that `pe` has sent with this tag. It looks in the mailbox too.
    #[inline]
    pub fn take_message(&self, pe: usize, tag: u64) -> Option<TaggedMessage> {
        self.match_queue.take(pe, tag).or_else(|| {
            self.mailbox.serve();
            self.match_queue.take(pe, tag)
        })
    }

    #[inline]
    pub fn control(&self) -> &Control {
        self.space.control(self.placement.my_slot)
    }
}

#[cold]
fn not_initialized(routine: Routine) -> ! {
    fail(routine, if REPORTER.get().is_some() { words().too_late } else { words().too_early })
}
