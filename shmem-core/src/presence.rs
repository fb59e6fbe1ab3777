//! Waits that depend on one particular PE, and so can tell when it will never come.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use crate::memory::control::Control;
use crate::probe::hang::{self, State};
use crate::remote::Remote;
use crate::runtime::Runtime;
use crate::transport::record::Record;
use crate::{Routine, fail};

/// How often a waiter asks whether the PE has left.
const PERIOD: Duration = Duration::from_millis(250);
/// In `Control::left`, beside the session: the PE exited without `shmem_finalize`.
pub const WITHOUT_FINALIZE: u64 = 1 << 63;

impl Runtime {
    /// Waits until `condition` holds, which `pe` brings about. Ends the job if that PE leaves first.
    #[inline(always)]
    pub(crate) fn wait_on(&self, routine: Routine, pe: impl Fn() -> usize, condition: impl FnMut() -> bool) {
        self.wait_on_as(routine, &pe, || State::AwaitsPe(pe()), condition);
    }

    /// As `wait_on`, with the `state` that a hang report shows.
    #[inline(always)]
    pub(crate) fn wait_on_as(
        &self,
        routine: Routine,
        pe: impl Fn() -> usize,
        state: impl Fn() -> State,
        mut condition: impl FnMut() -> bool,
    ) {
        if !self.spin(&mut condition) {
            self.wait_long_on(routine, &pe, &mut hang::answering(routine, state, condition));
        }
    }

    #[inline(never)]
    fn wait_long_on(&self, routine: Routine, pe: &dyn Fn() -> usize, condition: &mut dyn FnMut() -> bool) {
        let mut asleep_since = None;
        while !self.wait_slowly(PERIOD, &mut asleep_since, condition) {
            // A PE completes all that it has sent before it says that it has left.
            if let Some(how) = self.departure(routine, pe()) {
                return if !condition() {
                    departed(routine, pe(), how)
                };
            }
        }
    }

    /// How `pe` has left the session, unless it has not, or we are leaving too and so expect that.
    #[cold]
    fn departure(&self, routine: Routine, pe: usize) -> Option<u64> {
        let in_session = |left: u64| left & !WITHOUT_FINALIZE == self.session.load(Relaxed);
        if in_session(self.control().left.load(Relaxed)) {
            return None;
        }
        Some(self.control_word(routine, pe, |control| &control.left)).filter(|&left| in_session(left))
    }

    /// Reads a word of any PE's control block.
    #[expect(unsafe_code)]
    pub(crate) fn control_word(&self, routine: Routine, pe: usize, field: fn(&Control) -> &AtomicU64) -> u64 {
        if let Some(slot) = self.placement.slot_of(pe) {
            // Acquire pairs with the owner's store.
            return field(self.space.control(slot)).load(Acquire);
        }
        let offset = self.space.offset(field(self.control()).as_ptr().addr(), 8).expect("the block is in scratch");
        let mut word = 0u64;
        let record = Record::Get { offset, into: (&raw mut word).cast(), len: 8 };
        // SAFETY: the call waits for the result.
        unsafe { Remote { routine, runtime: self, stream: &self.stream, pe }.call(record) };
        word
    }
}

#[cold]
pub fn departed(routine: Routine, pe: usize, how: u64) -> ! {
    let how = if how & WITHOUT_FINALIZE != 0 { "left without shmem_finalize" } else { "called shmem_finalize" };
    fail(
        routine,
        format_args!("PE {pe} {how} while this PE waits for it: every PE must make the same collective calls"),
    )
}
