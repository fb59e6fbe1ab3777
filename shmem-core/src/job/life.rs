//! A PE's life, as one state machine. A *session* lasts from a first init to the finalize that matches it.
//!
//! ```text
//!            Init            Opened           Finalize             Closed
//! Unstarted -----> Starting -------> Running ---------> Finalizing -------> BetweenSessions
//!                     ^                 |                                          |
//!                     |                 +-- LeftAtExit --> Left                    |
//!                     +-------------------------- Init ----------------------------+
//! ```
//!
//! The order of a global exit can come in any of these states, so it has an axis of its own:
//!
//! ```text
//!          Destructor        Order            PassedOn
//! TooLate <----------- None ------> Received ---------> PassedOn
//! ```

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};

use bytemuck::{CheckedBitPattern, NoUninit, checked, must_cast};
use parking_lot::{Mutex, MutexGuard};
use rustix::thread::{Pid, gettid};

use crate::runtime::Runtime;

#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(u8)]
enum State {
    Unstarted,
    Starting,
    Running,
    Finalizing,
    BetweenSessions,
    /// The process's exit has passed the session's last barrier. Nothing was freed, as other threads may run on.
    Left,
    /// This state is never stored: a child of `vfork` or a raw `clone` runs no handler, and may share our variables.
    ForkedChild,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(u8)]
pub enum Order {
    None,
    /// The PE still needs the network, to pass the order on or to confirm it.
    Received,
    PassedOn,
    /// The process's own exit had reached our destructor first.
    TooLate,
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Init,
    Opened,
    Finalize,
    Closed,
    LeftAtExit,
    /// This PE gives or gets the order to exit with a status.
    Order(i32),
    PassedOn,
    Destructor,
    /// The process is running its exit handlers with this status.
    Exit(i32),
    /// An exit handler or a flush was not allowed to finish.
    CutShort,
}

/// It fills one word with no padding, so that handlers of signals and forks can read it without a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Life {
    state: State,
    pub order: Order,
    pub exits_with_zero: bool,
    is_cut_short: bool,
    ordered_status: i32,
}

impl Life {
    const NEW: Self = Self {
        state: State::Unstarted,
        order: Order::None,
        exits_with_zero: false,
        is_cut_short: false,
        ordered_status: 0,
    };

    /// The life that follows, unless the change is not possible now.
    fn after(mut self, change: Change) -> Option<Self> {
        match (change, self.state, self.order) {
            (Change::Init, State::Unstarted | State::BetweenSessions, _) => self.state = State::Starting,
            (Change::Opened, State::Starting, _) => self.state = State::Running,
            (Change::Finalize, State::Running, _) => self.state = State::Finalizing,
            (Change::Closed, State::Finalizing, _) => self.state = State::BetweenSessions,
            // Any thread may exit while another is in an init or a finalize.
            (Change::LeftAtExit, state, _) if state != State::Unstarted => self.state = State::Left,
            (Change::Order(status), _, Order::None) => (self.order, self.ordered_status) = (Order::Received, status),
            (Change::PassedOn, _, Order::Received) => self.order = Order::PassedOn,
            (Change::Destructor, _, Order::None) => self.order = Order::TooLate,
            (Change::Exit(status), ..) => self.exits_with_zero = status & 255 == 0,
            (Change::CutShort, ..) => self.is_cut_short = true,
            _ => return None,
        }
        Some(self)
    }

    /// The status with which the PE ends, if there is an order. It is not 0 if output may have been lost.
    pub fn ordered_status(self) -> Option<i32> {
        let status = if self.is_cut_short && self.ordered_status & 255 == 0 { 1 } else { self.ordered_status };
        matches!(self.order, Order::Received | Order::PassedOn).then_some(status)
    }
}

/// What cannot be in the `Runtime`, because the handlers of signals, forks and exits need it before that exists.
/// The atomics other than `life` are relaxed, as each only picks who acts.
struct Process {
    /// A `Life`. A change releases what was done before it, and whoever sees the change acquires that.
    life: AtomicU64,
    /// How many inits have not been matched by a finalize. Each of them holds this lock throughout.
    depth: Mutex<usize>,
    runtime: OnceLock<&'static Runtime>,
    /// The id of the process that joined the job.
    pid: AtomicU32,
    /// The first thread that was seen inside `exit`, with an order or without.
    exiting_thread: AtomicI32,
    /// How many `ExitRefusal`s live, and the message of the first.
    refusals: AtomicU32,
    refusal: OnceLock<&'static str>,
}

static PROCESS: Process = Process {
    life: AtomicU64::new(must_cast(Life::NEW)),
    depth: Mutex::new(0),
    runtime: OnceLock::new(),
    pid: AtomicU32::new(0),
    exiting_thread: AtomicI32::new(0),
    refusals: AtomicU32::new(0),
    refusal: OnceLock::new(),
};

/// Returns whether the change was possible. Of two threads that race to make one, only the first succeeds.
pub fn apply(change: Change) -> bool {
    PROCESS.life.try_update(AcqRel, Acquire, |word| checked::cast::<_, Life>(word).after(change).map(must_cast)).is_ok()
}

pub fn now() -> Life {
    checked::cast(PROCESS.life.load(Acquire))
}

/// This costs a system call.
fn state() -> State {
    if [0, std::process::id()].contains(&PROCESS.pid.load(Relaxed)) { now().state } else { State::ForkedChild }
}

pub fn is_forked_child() -> bool {
    state() == State::ForkedChild
}

/// Whether a global exit is ending the job.
pub fn is_ordered() -> bool {
    now().ordered_status().is_some()
}

/// Whether this process has no part in a running job any more.
pub fn has_ended() -> bool {
    is_ordered() || matches!(state(), State::Left | State::ForkedChild)
}

pub fn lock_depth() -> MutexGuard<'static, usize> {
    PROCESS.depth.lock()
}

/// From now on a process with another id is a forked child.
pub fn note_joined() {
    PROCESS.pid.store(std::process::id(), Relaxed);
}

pub fn keep_runtime(runtime: &'static Runtime) {
    PROCESS.runtime.get_or_init(|| runtime);
}

/// The runtime, in or out of a session.
pub fn runtime() -> Option<&'static Runtime> {
    PROCESS.runtime.get().copied()
}

pub fn exiting_thread() -> Option<Pid> {
    Pid::from_raw(PROCESS.exiting_thread.load(Relaxed))
}

/// Makes the caller the exiting thread, unless there is one.
pub fn note_exiting_thread() {
    let _ = PROCESS.exiting_thread.compare_exchange(0, gettid().as_raw_pid(), Relaxed, Relaxed);
}

pub fn this_thread_exits() -> bool {
    exiting_thread() == Some(gettid())
}

/// Whether the caller is an exit handler of a job that a global exit is ending.
pub fn is_in_exit_handler() -> bool {
    is_ordered() && this_thread_exits()
}

/// While one lives, an exit with status 0 is an error: it finalizes, which is unsound beside a thread in a collective.
#[non_exhaustive]
pub struct ExitRefusal;

impl ExitRefusal {
    /// Call this before an init, whose opening of the session publishes it.
    pub fn start(message: &'static str) -> Self {
        PROCESS.refusal.get_or_init(|| message);
        PROCESS.refusals.fetch_add(1, Relaxed);
        Self
    }
}

impl Drop for ExitRefusal {
    fn drop(&mut self) {
        PROCESS.refusals.fetch_sub(1, Relaxed);
    }
}

pub fn exit_refusal() -> Option<&'static str> {
    PROCESS.refusal.get().copied().filter(|_| PROCESS.refusals.load(Relaxed) > 0)
}

/// Whether Rust's standard output may hold the program's text. Only the safe front end refuses exits.
pub fn is_rust_program() -> bool {
    exit_refusal().is_some()
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    const SESSION: [Change; 4] = [Change::Init, Change::Opened, Change::Finalize, Change::Closed];

    fn after(life: Life, changes: &[Change]) -> Option<Life> {
        changes.iter().try_fold(life, |life, &change| life.after(change))
    }

    /// The lives before each step of two sessions.
    fn two_sessions() -> impl Iterator<Item = Life> {
        (0..8).map(|steps| after(Life::NEW, &SESSION.repeat(2)[..steps]).unwrap())
    }

    #[test]
    fn sessions_repeat_and_each_state_has_one_next_step() {
        use State::*;
        let states = [Unstarted, Starting, Running, Finalizing, BetweenSessions, Starting, Running, Finalizing];
        for (step, life) in two_sessions().enumerate() {
            assert_eq!(life.state, states[step]);
            assert_eq!(SESSION.map(|change| life.after(change).is_some()), [0, 1, 2, 3].map(|next| next == step % 4));
        }
    }

    #[test]
    fn no_session_follows_leaving_at_exit() {
        assert_eq!(Life::NEW.after(Change::LeftAtExit), None);
        for life in two_sessions().skip(1) {
            let left = life.after(Change::LeftAtExit).unwrap();
            assert_eq!((left.state, SESSION.map(|change| left.after(change))), (State::Left, [None; 4]));
        }
    }

    #[test]
    fn the_first_order_stands_in_any_state_unless_the_destructor_came_first() {
        for life in two_sessions() {
            assert_eq!((life.ordered_status(), life.after(Change::PassedOn)), (None, None));
            let received = life.after(Change::Order(3)).unwrap();
            for ordered in [received, received.after(Change::PassedOn).unwrap()] {
                assert_eq!((ordered.state, ordered.ordered_status()), (life.state, Some(3)));
                assert_eq!([Change::Order(4), Change::Destructor].map(|change| ordered.after(change)), [None; 2]);
            }
            let late = life.after(Change::Destructor).unwrap();
            assert_eq!((late.ordered_status(), late.after(Change::Order(3))), (None, None));
        }
    }

    #[test]
    fn a_status_counts_by_its_low_byte_and_is_not_zero_once_something_is_cut_short() {
        for (status, if_cut_short) in [(0, 1), (256, 1), (7, 7), (-1, -1)] {
            let life = after(Life::NEW, &[Change::Order(status), Change::Exit(status)]).unwrap();
            assert_eq!((life.ordered_status(), life.exits_with_zero), (Some(status), if_cut_short == 1));
            assert_eq!(life.after(Change::CutShort).unwrap().ordered_status(), Some(if_cut_short));
        }
    }
}
