//! Where a context takes and leaves the [shortest path](crate::net::solo), which comes before any check of a PE or an
//! address.

use super::Remote;
use super::completion::proves_by_reading;
use crate::Ctx;
use crate::event;
use crate::event::hang;
use crate::net::ledger::{Account, Burst};
use crate::net::solo::Got;
use crate::net::{Net, Stream};
use crate::rma::wait;
use crate::runtime::Runtime;
use crate::tuning::LANE_POLLS;

/// Where PEs share cores, a waiter must soon yield.
#[inline(always)]
fn polls(runtime: &Runtime) -> impl Fn() -> u32 {
    || if runtime.crowded { 1 } else { LANE_POLLS }
}

/// A context that has nothing open, and has made a shortcut.
#[derive(Clone, Copy)]
pub struct Soloist<'a> {
    runtime: &'a Runtime,
    net: &'a Net,
    stream: &'a Stream,
}

/// # Safety
/// A ledger has a shortcut or a solo put, which only a network gives it.
#[inline(always)]
unsafe fn net_of(runtime: &Runtime) -> &Net {
    // SAFETY: the caller's promise.
    unsafe { runtime.net.as_ref().unwrap_unchecked() }
}

impl<'a> Ctx<'a> {
    #[inline(always)]
    pub(crate) fn soloist(self) -> Option<Soloist<'a>> {
        let runtime = Runtime::active()?;
        let stream = self.stream(runtime);
        if stream.has_messages() { None } else { Soloist::without_messages(runtime, stream) }
    }
}

impl<'a> Soloist<'a> {
    /// For a caller that has seen that the stream has no messages.
    #[inline(always)]
    pub fn without_messages(runtime: &'a Runtime, stream: &'a Stream) -> Option<Self> {
        (stream.rma.has_shortcuts() && !stream.rma.is_open()).then(|| Self {
            runtime,
            // SAFETY: it has a shortcut.
            net: unsafe { net_of(runtime) },
            stream,
        })
    }

    /// `pe` is a number in the world, or one that no PE has.
    #[inline(always)]
    pub fn try_put(self, dest: usize, data: &[u8], pe: i32) -> bool {
        // A message that follows the put does not look for it, so it could overtake it.
        let ledger = &self.stream.rma;
        !ledger.keeps_order && self.net.try_put_solo(ledger, pe as usize, dest, data)
    }

    /// # Safety
    /// `dest` has room for `len` bytes.
    #[inline(always)]
    pub unsafe fn try_get(self, dest: *mut u8, source: usize, len: usize, pe: i32) -> bool {
        // SAFETY: the caller's promise, and we wait.
        match unsafe { self.net.try_get_solo(pe as usize, source, dest, len, polls(self.runtime)) } {
            Got::Refused => return false,
            Got::Done => {}
            Got::Counted(counter) => {
                wait::progress_until(self.runtime, move || hang::reply(None, pe as usize, counter.is_zero()))
            }
        }
        true
    }
}

impl Remote<'_> {
    /// Follows a lone operation at `offset`, so that the next one near it can go solo.
    #[inline(never)]
    pub(super) fn make_shortcut(self, net: &Net, account: &Account, offset: usize) {
        let space = self.runtime.space;
        // The copies of constants lie in the working space, and not at their symmetric addresses.
        let is_constant = (space.layout.globals..space.layout.heap_offset()).contains(&offset);
        if account.lane.is_none() && !is_constant && !event::is_on() {
            let window = account.window();
            let start = space.address(space.my_slot, window.offsets.start).addr();
            net.make_shortcut(self.pe, start..start + window.offsets.len(), window, proves_by_reading(net));
            self.stream.rma.note_shortcut();
        }
    }

    /// Completes the stream's solo put, if it has one and that takes only a short while. Otherwise `quiet` does.
    #[inline(always)]
    pub fn try_finish_solo(runtime: &Runtime, stream: &Stream) {
        if stream.rma.has_solo() {
            // SAFETY: it has a solo put.
            unsafe { net_of(runtime) }.try_finish_solo(&stream.rma, polls(runtime));
        }
    }

    /// Enters the stream's solo put in the ledger, if it has one. This comes before any other use of that.
    #[inline(always)]
    pub(super) fn book_solo(runtime: &Runtime, stream: &Stream) {
        if stream.rma.has_solo() {
            Self::book_solo_slowly(runtime, stream);
        }
    }

    #[cold]
    fn book_solo_slowly(runtime: &Runtime, stream: &Stream) {
        let (Some(net), ledger) = (&runtime.net, &stream.rma) else { return };
        let Some(pe) = net.solo_target(ledger) else { return };
        let remote = Remote { routine: crate::Routine(&"a put"), runtime, stream, pe };
        ledger.with(net, pe, |account| {
            net.hand_over_solo(ledger, pe, |address, number, lacks_read| {
                let offset = runtime.space.offset(address, 1).expect("the address is symmetric");
                // Only a context that keeps program order needs the extent, and its puts never go solo.
                remote.book_write(net, account, offset..offset + 1, false);
                if lacks_read {
                    Self::note_written(net, account, offset);
                }
                account.burst = Burst { number, opened_at: Some(stream.fences()), is_batched: false };
                account.writes.clone()
            })
        })
    }

    /// Runs `work` on the PE's account.
    #[inline(always)]
    pub(super) fn with_account<R>(self, net: &Net, work: impl FnOnce(&mut Account) -> R) -> R {
        Self::book_solo(self.runtime, self.stream);
        self.stream.rma.with(net, self.pe, work)
    }
}
