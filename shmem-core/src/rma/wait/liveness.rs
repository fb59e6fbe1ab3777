//! Waits that depend on one particular PE, and so can tell when it will never come.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::{Bed, attentive, slowly, spin};
use crate::error::words;
use crate::event::hang::State;
use crate::memory::control::Control;
use crate::rma::remote::Remote;
use crate::runtime::Runtime;
use crate::tuning::LIVENESS_PERIOD;
use crate::{Routine, fail};

/// In `Control::left`, beside the session: the PE exited without finalizing.
pub const WITHOUT_FINALIZE: u64 = 1 << 63;

/// The PE that a wait depends on has left the job without doing its part.
#[derive(Clone, Copy, Debug)]
pub struct Departed {
    pub pe: usize,
    /// If not, it has exited.
    pub has_finalized: bool,
}

impl Departed {
    /// As a word that is never 0.
    pub(crate) fn pack(self) -> usize {
        (self.pe + 1) << 1 | usize::from(self.has_finalized)
    }

    pub(crate) fn unpack(word: usize) -> Option<Self> {
        Some(Self { pe: (word >> 1).checked_sub(1)?, has_finalized: word & 1 != 0 })
    }

    /// For a caller that cannot go on. `call` describes the collective call that waits, if one does.
    #[cold]
    pub fn end_job(self, routine: Routine, call: Option<String>) -> ! {
        let (pe, words) = (self.pe, words());
        let how =
            if self.has_finalized { words.finalized.into() } else { format!("left without {}", words.finalizing) };
        let call = call.map_or(String::new(), |call| format!(" in {call}"));
        fail(
            routine,
            format_args!(
                "PE {pe} {how} while this PE waits for it{call}: every PE must make the same collective calls"
            ),
        )
    }
}

/// Waits until `condition` holds, which `pe` brings about. A hang report shows `state`.
#[inline(always)]
pub fn on_pe(
    runtime: &Runtime,
    routine: Routine,
    pe: usize,
    state: impl Fn() -> State,
    mut condition: impl FnMut() -> bool,
) -> Result<(), Departed> {
    if spin(runtime, &mut condition) {
        return Ok(());
    }
    on_pe_slowly(runtime, routine, None, &move || Some(pe), &state, &mut condition, &mut |_| {})
}

/// As `on_pe`, for a caller that has spun already. The awaited PE may change meanwhile, and is `None` while the wait is about
/// to end whatever the programs do. Until this PE leaves too,
/// `each_period` is called with the awaited one whenever that has been found to be still in the job.
#[inline(never)]
pub fn on_pe_slowly(
    runtime: &Runtime,
    routine: Routine,
    bed: Option<Bed>,
    pe: &dyn Fn() -> Option<usize>,
    state: &dyn Fn() -> State,
    condition: &mut dyn FnMut() -> bool,
    each_period: &mut dyn FnMut(usize),
) -> Result<(), Departed> {
    let has_left = |left: u64| left & !WITHOUT_FINALIZE == runtime.session.load(Relaxed);
    let (mut condition, mut quiet_since) = (attentive(routine, state, condition), None);
    while !slowly(runtime, bed, LIVENESS_PERIOD, &mut quiet_since, &mut condition) {
        // A PE that is leaving expects the others to, and they may be gone at any moment.
        if has_left(runtime.control().left.load(Relaxed)) {
            continue;
        }
        let Some(awaited) = pe() else { continue };
        let left = control_word(runtime, routine, awaited, |control| &control.left);
        if !has_left(left) {
            each_period(awaited);
            continue;
        }
        // A PE completes all that it has sent before it says that it has left. If it has done its part, the wait
        // ends, or moves on to another PE.
        runtime.mailbox.serve_all();
        if condition() {
            break;
        } else if pe() == Some(awaited) {
            return Err(Departed { pe: awaited, has_finalized: left & WITHOUT_FINALIZE == 0 });
        }
    }
    Ok(())
}

/// Reads a word of any PE's control block.
pub fn control_word(runtime: &Runtime, routine: Routine, pe: usize, field: impl Fn(&Control) -> &AtomicU64) -> u64 {
    if let Some(slot) = runtime.placement.slot_of(pe) {
        // Acquire pairs with the owner's store.
        return field(runtime.space.control(slot)).load(Acquire);
    }
    let offset = runtime.space.offset(field(runtime.control()).as_ptr().addr(), 8).expect("the block is in scratch");
    Remote { routine, runtime, stream: &runtime.stream, pe }.read_word(offset)
}
