//! The shortest path: a small put or get of a context that has nothing else open, to where it has been before.
//!
//! Such a *solo* operation has nothing to overtake, and its address and PE were checked when the *shortcut* to them was
//! made. So it takes the engine's lock, calls the provider and polls for its own completion, with no ledger, counter or
//! queue. If anything else happens first, it is handed over to the usual path.

use std::ops::Range;
use std::ptr::slice_from_raw_parts_mut;

use shmem_ofi::{ExpressPeer, Port, RmaAddress};

use super::engine::Engine;
use super::ledger::Ledger;
use super::transfer::Transfer;
use super::{Counter, Net, Window};
use crate::data::copy;

/// Symmetric addresses that RMA reaches on a PE. The default has none.
#[derive(Clone, Copy, Default)]
struct Shortcut {
    start: usize,
    end: usize,
    /// What a symmetric address lacks of the provider's.
    shift: u64,
    key: u64,
    peer: ExpressPeer,
}

/// The solo put that no quiet has completed yet.
#[derive(Clone, Copy, Default)]
struct Put {
    pe: usize,
    address: usize,
    /// The number of the context's burst.
    burst: u64,
    stage: Stage,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    /// There is none, so any context may use the port's express operation.
    #[default]
    None,
    /// It has no completion, and a read behind it must prove it.
    Injected,
    /// The same, but its key may have been revoked since, so the ledger must look for it again.
    InjectedLongAgo,
    /// It is in place once the express operation is complete.
    Proving,
}

#[derive(Default)]
pub struct Solo {
    /// By the PE, as far as any has been made.
    shortcuts: Vec<Shortcut>,
    proves_by_reading: bool,
    put: Put,
}

impl Solo {
    #[inline(always)]
    fn find(&self, pe: usize, address: usize, len: usize) -> Option<(ExpressPeer, RmaAddress)> {
        let &Shortcut { start, end, shift, key, peer } = self.shortcuts.get(pe)?;
        let last = address.checked_add(len.checked_sub(1)?)?;
        (address >= start && last < end)
            .then_some((peer, RmaAddress { address: shift.wrapping_add(address as u64), key }))
    }

    /// As `find`, for a new operation.
    #[inline(always)]
    fn find_unused(&self, pe: usize, address: usize, len: usize) -> Option<(ExpressPeer, RmaAddress)> {
        if self.put.stage == Stage::None { self.find(pe, address, len) } else { None }
    }

    /// For when keys are revoked.
    pub fn forget_shortcuts(&mut self) {
        self.shortcuts.clear();
        if self.put.stage == Stage::Injected {
            self.put.stage = Stage::InjectedLongAgo;
        }
    }
}

/// What came of a solo get.
pub enum Got {
    Refused,
    Done,
    /// It has started, and is complete when this is zero.
    Counted(Counter),
}

/// Makes the port's pending express operation one that `counter` counts.
///
/// # Safety
/// `dest` takes what the operation reads, and stays valid until the counter falls.
#[cold]
unsafe fn count_express(engine: &mut Engine, pe: usize, dest: *mut [u8], counter: &Counter) {
    // SAFETY: the caller's promise.
    engine.start_transfer(pe, 0, |port, _, _| unsafe { port.bequeath_express(dest, Transfer::new(counter, 0)) });
}

/// Starts the read that proves an injected put, if its shortcut still stands.
#[inline(always)]
fn read_behind(engine: &mut Engine) -> bool {
    let Put { pe, address, stage, .. } = engine.solo.put;
    let is_reading = stage == Stage::Injected
        && engine.solo.find(pe, address, 1).is_some_and(|(peer, remote)| engine.port().express_read(peer, 1, remote));
    if is_reading {
        engine.solo.put.stage = Stage::Proving;
    }
    is_reading
}

impl Net {
    /// Lets later operations on these symmetric `addresses` of the PE, which the window opens, go solo.
    #[inline(never)]
    pub fn make_shortcut(&self, pe: usize, addresses: Range<usize>, window: &Window, proves_by_reading: bool) {
        let mut engine = self.lock();
        let index = engine.index(pe);
        let Some(peer) = engine.port().express_peer(index) else { return };
        let solo = &mut engine.solo;
        if solo.shortcuts.len() <= pe {
            solo.shortcuts.resize(pe + 1, Shortcut::default());
        }
        let (start, shift) = (addresses.start, window.start.address.wrapping_sub(addresses.start as u64));
        solo.shortcuts[pe] = Shortcut { start, end: addresses.end, shift, key: window.start.key, peer };
        solo.proves_by_reading = proves_by_reading;
    }

    /// Starts a put of a context that has nothing open, if there is a shortcut and the provider takes the data now.
    #[inline(always)]
    pub fn try_put_solo(&self, ledger: &Ledger, pe: usize, address: usize, data: &[u8]) -> bool {
        let Some(mut engine) = self.engine.try_lock() else { return false };
        let Some((peer, remote)) = engine.solo.find_unused(pe, address, data.len()) else { return false };
        // It counts only once it has a stage.
        engine.solo.put = Put { pe, address, burst: ledger.burst_number(self), stage: Stage::None };
        let stage = if engine.solo.proves_by_reading {
            engine.port().express_inject(peer, data, remote).then_some(Stage::Injected)
        } else {
            engine.port().express_write(peer, data, remote).then_some(Stage::Proving)
        };
        let Some(stage) = stage else { return false };
        engine.solo.put.stage = stage;
        ledger.set_solo(true);
        true
    }

    /// Polls for the express operation, at most `polls()` times, and gives way to a thread that wants to send.
    #[inline(always)]
    fn await_express(&self, port: &mut Port<Transfer>, polls: impl Fn() -> u32) -> bool {
        let mut polled = 0;
        let is_done = port.await_express(
            #[inline(always)]
            || {
                polled += 1;
                polled < polls() && !self.progress.has_senders()
            },
        );
        self.progress.note_traffic();
        is_done
    }

    /// Completes the context's solo put, if that takes only a short while.
    #[inline(always)]
    pub fn try_finish_solo(&self, ledger: &Ledger, polls: impl Fn() -> u32) {
        let Some(mut engine) = self.engine.try_lock().filter(|_| ledger.has_solo()) else { return };
        if engine.solo.put.stage != Stage::Proving && !read_behind(&mut engine) {
            return;
        }
        let port = engine.port();
        if port.is_express_pending() && !self.await_express(port, polls) {
            self.poll_and_unlock(engine);
            return;
        }
        engine.solo.put.stage = Stage::None;
        ledger.set_solo(false);
    }

    /// The PE of the context's solo put, if it still has one.
    pub fn solo_target(&self, ledger: &Ledger) -> Option<usize> {
        let engine = self.lock();
        ledger.has_solo().then_some(engine.solo.put.pe)
    }

    /// Hands the context's solo put over to `book`, if it still has one for `pe`. That is told the put's address, its
    /// burst and whether it lacks a read behind it, and returns the counter for what is under way.
    pub fn hand_over_solo(&self, ledger: &Ledger, pe: usize, book: impl FnOnce(usize, u64, bool) -> Counter) {
        let mut engine = self.lock();
        if ledger.has_solo() && engine.solo.put.pe == pe {
            let Put { address, burst, stage, .. } = std::mem::take(&mut engine.solo.put);
            let counter = book(address, burst, stage != Stage::Proving);
            if stage == Stage::Proving && engine.port().is_express_pending() {
                // SAFETY: nothing is stored.
                unsafe { count_express(&mut engine, pe, &raw mut *[].as_mut_slice(), &counter) };
            }
            ledger.set_solo(false);
        }
    }

    /// A get of a context that has nothing open.
    ///
    /// # Safety
    /// `dest` has room for `len` bytes, until the get is complete.
    #[inline(always)]
    pub unsafe fn try_get_solo(
        &self,
        pe: usize,
        address: usize,
        dest: *mut u8,
        len: usize,
        polls: impl Fn() -> u32,
    ) -> Got {
        let Some(mut engine) = self.engine.try_lock() else { return Got::Refused };
        let Some((peer, remote)) = engine.solo.find_unused(pe, address, len) else { return Got::Refused };
        let port = engine.port();
        if !port.express_read(peer, len, remote) {
            return Got::Refused;
        }
        if self.await_express(port, polls) {
            // SAFETY: the read has brought so many bytes.
            unsafe { copy::bytes(dest, port.express_data(), len) };
            return Got::Done;
        }
        let counter = Counter::default();
        // SAFETY: the caller's promise.
        unsafe { count_express(&mut engine, pe, slice_from_raw_parts_mut(dest, len), &counter) };
        self.poll_and_unlock(engine);
        Got::Counted(counter)
    }
}
