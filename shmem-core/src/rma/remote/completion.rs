//! Completion and order between hosts. Only this file knows what a provider's [`Delivery`] means.
//!
//! Active messages from one context to one PE are carried out in order, and a receipt tells when. RMA runs beside them,
//! and what its completion proves differs:
//!
//! | `Delivery` | A message may follow a write | A write is known to be in place |
//! |---|---|---|
//! | `Ordered` | At once | At its completion, or for a `WriteAhead` when the next request is confirmed |
//! | `Confirmed` | After the write's completion | At its completion |
//! | `Posted` | After the write's completion | When a request that was sent after it is confirmed |
//! | `PostedUnordered` | After the write's completion | When a request that was sent after its completion is confirmed |

use shmem_ofi::Delivery;

use super::Remote;
use crate::net::{Counter, Direction, Net, Receipt, Stream};
use crate::rma::wait;
use crate::runtime::Runtime;

/// Whether nothing that is issued after an RMA write can overtake it.
#[inline]
fn keeps_order(runtime: &Runtime) -> bool {
    runtime.net.as_ref().is_some_and(|net| net.delivery() == Delivery::Ordered)
}

/// Returns once nothing that is issued next can overtake the `writes`.
#[inline]
fn order_after(runtime: &Runtime, writes: &Counter) {
    if !writes.is_zero() && !keeps_order(runtime) {
        wait::progress_until(runtime, writes.drain());
    }
}

/// Write, then tell the target.
impl Remote<'_> {
    /// The quickest kind of write that `tell_after` can announce.
    pub(super) fn announced_write(net: &Net) -> Direction {
        if net.delivery() == Delivery::Ordered { Direction::WriteAhead } else { Direction::Write }
    }

    /// Calls `tell`, which sends the PE a message or an atomic, once that will find the `writes` in place.
    #[inline]
    pub fn tell_after(self, writes: &Counter, tell: impl FnOnce()) {
        order_after(self.runtime, writes);
        tell();
    }

    /// Whether `tell_after` would not wait. A sender with other writes to start does those first if it would.
    pub fn can_tell_now(self, writes: &Counter) -> bool {
        writes.is_zero() || keeps_order(self.runtime)
    }
}

/// Fence and quiet.
impl Remote<'_> {
    /// How a blocking put writes from its caller's buffer. Unless a quiet is about to wait for the delivery anyway, the
    /// put need not, where a request behind it can stand for that.
    pub(super) fn blocking_write(self, net: &Net) -> Direction {
        let goes_ahead = net.delivery() == Delivery::Ordered && !self.stream.guess_quiet(net, self.pe);
        if goes_ahead { Direction::WriteAhead } else { Direction::Write }
    }

    /// Waits for the messages that a fence puts before an RMA operation.
    pub(super) fn before_rma(self, net: &Net) {
        let with_writes = net.delivery() != Delivery::Ordered;
        self.stream.settle_fenced(net, self.pe, with_writes, |receipt| {
            wait::progress_until(self.runtime, || receipt.is_settled())
        });
    }

    /// Sees to it that the next quiet confirms the writes just started, which `writes` counts.
    pub fn follow_writes(self, net: &Net, direction: Direction, writes: &Counter) {
        self.stream.note_write();
        match net.delivery() {
            Delivery::Ordered if direction == Direction::WriteAhead => self.stream.confirm_writes(net, self.pe, true),
            Delivery::Ordered | Delivery::Confirmed => {}
            Delivery::Posted => self.stream.confirm_writes(net, self.pe, false),
            Delivery::PostedUnordered => {
                wait::progress_until(self.runtime, writes.drain());
                self.stream.confirm_writes(net, self.pe, false);
            }
        }
        if !net.is_direct() {
            // What comes next is often the flag for these writes, and costs little beside them.
            self.stream.hurry(net);
        }
    }

    /// Messages keep their order by themselves, and later RMA waits for them in `before_rma`.
    #[inline]
    pub fn fence(runtime: &Runtime, stream: &Stream) {
        stream.count_fence();
        order_after(runtime, &stream.writes);
    }

    /// Completes the stream's messages and RMA.
    #[inline(never)]
    pub fn quiet(runtime: &Runtime, stream: &Stream) {
        let Some(net) = &runtime.net else { return };
        await_completion(runtime, stream, stream.receipts(net));
        stream.tidy(net);
    }

    /// Completes the stream's messages for `pes`, and all its RMA.
    #[inline(never)]
    pub fn quiet_pes(runtime: &Runtime, stream: &Stream, pes: impl IntoIterator<Item = usize>) {
        let Some(net) = &runtime.net else { return };
        let receipts: Vec<_> = pes.into_iter().filter_map(|pe| stream.receipt(net, pe)).collect();
        // Tidying walks all the open targets, which a loop of quiets over many targets must not do each time.
        let covers_most = 2 * receipts.len() >= stream.open_targets(net);
        await_completion(runtime, stream, receipts);
        if covers_most {
            stream.tidy(net);
        }
    }
}

fn await_completion(runtime: &Runtime, stream: &Stream, mut receipts: Vec<Receipt>) {
    let (written, read) = (stream.writes.drain(), stream.reads.drain());
    wait::progress_until(runtime, || {
        while receipts.pop_if(|receipt| receipt.is_settled()).is_some() {}
        receipts.is_empty() && written() && read()
    });
}
