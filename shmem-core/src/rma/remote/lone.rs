//! A small put or get that goes by RMA, so that its target's CPU has nothing to do.
//!
//! A *burst* is what a context does between two waits. Its first small operation for each PE goes this way, and so does
//! one more that a fence has put behind it, which is likely to be a flag. The rest go in batches. Nothing here
//! allocates or reads a clock, and nothing waits for a key.

use super::completion::{Next, Way, await_rma, proves_by_reading, proves_writes};
use super::{Remote, Return};
use crate::net::ledger::{Account, Burst};
use crate::net::{Counter, Direction, Lane, Net, Path, Piece};

/// What came of an attempt.
enum Outcome {
    Started,
    /// A read has started that its caller waits for.
    Awaited(Counter, Option<&'static Lane>),
    /// The operation is to go by RMA, but must wait for its turn first.
    Delayed,
    Batched,
}

impl Remote<'_> {
    /// Whether a small operation is one that goes by RMA.
    #[inline(always)]
    fn is_alone(self, net: &Net, burst: &mut Burst) -> bool {
        let (number, fences) = (self.stream.rma.burst_number(net), self.stream.fences());
        let is_new = std::mem::replace(&mut burst.number, number) != number;
        if burst.is_batched {
            // A stream waits too, for room in its window. It is over only once its messages have been carried out.
            if !is_new && self.stream.has_messages() || self.stream.has_unsettled(net, self.pe) {
                return false;
            }
        } else if !is_new {
            burst.is_batched = burst.opened_at.take().is_none_or(|opened_at| opened_at == fences);
            return !burst.is_batched;
        }
        (burst.opened_at, burst.is_batched) = (Some(fences), false);
        true
    }

    /// Where an operation can start now. Otherwise what becomes of it.
    #[inline(always)]
    fn clear_address(self, net: &Net, account: &mut Account, next: &Next) -> Result<shmem_ofi::RmaAddress, Outcome> {
        let Some(remote) = account.address(net, self.pe, next.offsets.start, next.offsets.len()) else {
            net.seek_keys(self.pe, 0, next.offsets.clone());
            return Err(Outcome::Batched);
        };
        if self.would_overtake_messages(net, account, next) {
            Err(Outcome::Batched)
        } else if self.would_overtake_rma(net, account, next) {
            Err(Outcome::Delayed)
        } else {
            Ok(remote)
        }
    }

    #[inline(always)]
    fn write_small(self, net: &Net, account: &mut Account, offset: usize, data: &[u8], is_flag: bool) -> Outcome {
        let next = Next { way: Way::Write, offsets: offset..offset + data.len(), is_flag };
        let remote = match self.clear_address(net, account, &next) {
            Ok(remote) => remote,
            Err(outcome) => return outcome,
        };
        self.book_write(net, account, next.offsets, false);
        let delivered = !proves_by_reading(net);
        if delivered || !net.try_inject(self.pe, account.lane, data, remote) {
            let (direction, local) = (Direction::WriteCopy { delivered }, data.as_ptr().cast_mut());
            let path = Path { pe: self.pe, lane: account.lane, counter: &account.writes };
            // SAFETY: the data is copied.
            if !unsafe { net.try_start(path, Piece { direction, local, len: data.len(), remote }) } {
                return Outcome::Delayed;
            }
        }
        Self::note_written(net, account, offset);
        Outcome::Started
    }

    /// Returns false if the put is to go in a batch. It fits in one.
    #[inline(never)]
    pub(super) unsafe fn try_put_alone(self, net: &Net, offset: usize, source: *const u8, len: usize) -> bool {
        // SAFETY: the caller vouches for the source.
        let data = unsafe { std::slice::from_raw_parts(source, len) };
        let outcome = self.with_account(
            net,
            #[inline(always)]
            |account| {
                if !(self.is_alone(net, &mut account.burst) && proves_writes(net)) {
                    return Outcome::Batched;
                }
                let was_quiet = self.stream.is_quiet();
                let outcome = self.write_small(net, account, offset, data, false);
                if was_quiet && matches!(outcome, Outcome::Started) {
                    self.make_shortcut(net, account, offset);
                }
                account.burst.is_batched = matches!(outcome, Outcome::Batched);
                outcome
            },
        );
        if matches!(outcome, Outcome::Delayed) {
            // SAFETY: as above.
            unsafe { self.put_by_rma(net, offset, source, len, Return::Blocking) };
        }
        !matches!(outcome, Outcome::Batched)
    }

    /// Writes a flag straight behind all that the context has for the PE, unless it would have to wait for that.
    pub(super) fn try_write_flag(self, net: &Net, offset: usize, flag: &[u8]) -> bool {
        let outcome = self.with_account(net, |account| self.write_small(net, account, offset, flag, true));
        matches!(outcome, Outcome::Started)
    }

    /// Returns false if the get is to go in a batch. One that its caller waits for has nothing to share a batch with.
    #[inline(never)]
    pub(super) unsafe fn try_get_alone(
        self,
        net: &Net,
        dest: *mut u8,
        offset: usize,
        len: usize,
        when: Return,
    ) -> bool {
        let (is_awaited, next) =
            (when == Return::Blocking, Next { way: Way::Read, offsets: offset..offset + len, is_flag: false });
        let outcome = self.with_account(
            net,
            #[inline(always)]
            |account| {
                if !(is_awaited || self.is_alone(net, &mut account.burst)) {
                    return Outcome::Batched;
                }
                let remote = match self.clear_address(net, account, &next) {
                    Ok(remote) => remote,
                    Err(outcome) => {
                        account.burst.is_batched |= !is_awaited && matches!(outcome, Outcome::Batched);
                        return outcome;
                    }
                };
                let own = if is_awaited {
                    if self.stream.is_quiet() && proves_writes(net) {
                        self.make_shortcut(net, account, offset);
                    }
                    Some(account.awaited.borrow_or_new())
                } else {
                    self.book_read(account, next.offsets.clone());
                    None
                };
                let path = Path { pe: self.pe, lane: account.lane, counter: own.as_ref().unwrap_or(&account.reads) };
                // SAFETY: the destination is waited for below, or by the next quiet.
                if !unsafe { net.try_start(path, Piece { direction: Direction::Read, local: dest, len, remote }) } {
                    return Outcome::Delayed;
                }
                own.map_or(Outcome::Started, |own| Outcome::Awaited(own, account.lane))
            },
        );
        match outcome {
            Outcome::Started => {}
            Outcome::Awaited(own, lane) => await_rma(self.runtime, lane, || self.replies(own.is_zero())),
            // SAFETY: the caller's promise.
            Outcome::Delayed => unsafe { self.get_by_rma(net, dest, offset, len, when) },
            Outcome::Batched => return false,
        }
        true
    }
}
