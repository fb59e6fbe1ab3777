//! Waits that depend on one particular PE, and so can tell when it will never come.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use crate::memory::control::Control;
use crate::net::ActiveMessage;
use crate::probe::hang::{self, State};
use crate::rma::remote::Remote;
use crate::runtime::Runtime;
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
            let condition = &mut hang::answering(routine, state, condition);
            if let Err((pe, how)) = self.wait_long_on(routine, &pe, condition, &mut |_| {}) {
                departed(routine, pe, how, None);
            }
        }
    }

    /// Returns the awaited PE and how it left, if it does so first. Until this PE leaves too, `each_period` is called
    /// with the awaited one whenever a period has passed.
    #[inline(never)]
    pub(crate) fn wait_long_on(
        &self,
        routine: Routine,
        pe: &dyn Fn() -> usize,
        condition: &mut dyn FnMut() -> bool,
        each_period: &mut dyn FnMut(usize),
    ) -> Result<(), (usize, u64)> {
        let has_left = |left: u64| left & !WITHOUT_FINALIZE == self.session.load(Relaxed);
        let mut asleep_since = None;
        while !self.wait_slowly(PERIOD, &mut asleep_since, condition) {
            // A PE that is leaving expects the others to, and they may be gone at any moment.
            if has_left(self.control().left.load(Relaxed)) {
                continue;
            }
            let awaited = pe();
            let how = self.control_word(routine, awaited, |control| &control.left);
            if !has_left(how) {
                each_period(awaited);
                continue;
            }
            // A PE completes all that it has sent before it says that it has left. If it has done its part, the wait
            // ends, or moves on to another PE.
            self.mailbox.serve_all();
            if condition() {
                break;
            } else if pe() == awaited {
                return Err((awaited, how));
            }
        }
        Ok(())
    }

    /// Reads a word of any PE's control block.
    #[expect(unsafe_code)]
    pub(crate) fn control_word(&self, routine: Routine, pe: usize, field: impl Fn(&Control) -> &AtomicU64) -> u64 {
        if let Some(slot) = self.placement.slot_of(pe) {
            // Acquire pairs with the owner's store.
            return field(self.space.control(slot)).load(Acquire);
        }
        let offset = self.space.offset(field(self.control()).as_ptr().addr(), 8).expect("the block is in scratch");
        let mut word = 0u64;
        let record = ActiveMessage::Get { offset, into: (&raw mut word).cast(), len: 8 };
        // SAFETY: the call waits for the result.
        unsafe { Remote { routine, runtime: self, stream: &self.stream, pe }.call(record) };
        word
    }
}

/// Ends the job, because `pe` has left while this PE waits for it, in the collective `call` if one is given.
#[cold]
pub fn departed(routine: Routine, pe: usize, how: u64, call: Option<String>) -> ! {
    let how = if how & WITHOUT_FINALIZE != 0 { "left without shmem_finalize" } else { "called shmem_finalize" };
    let call = call.map_or(String::new(), |call| format!(" in {call}"));
    fail(
        routine,
        format_args!("PE {pe} {how} while this PE waits for it{call}: every PE must make the same collective calls"),
    )
}
