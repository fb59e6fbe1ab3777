//! The protocol between two PEs, as a state machine with no I/O and no clock.
//!
//! The provider delivers whole messages, in any order. It loses none unless a connection breaks, and then it may
//! connect again without a word. On top of that, a [`Connection`] gives:
//!
//! - **Order.** Requests are numbered, and the receiver carries them out in that order.
//! - **Completion.** Every message confirms all that its sender has carried out. A request is *settled* once it and
//!   all before it are confirmed, and their replies have come.
//! - **Flow control.** A sender waits while [`WINDOW`] requests are unsettled.
//! - **A time-out.** Nothing is sent twice. A lost message, or a silent peer, passes a deadline.
//!
//! The driver passes in what arrives and what it wants to send, and gets back the headers to send. The bodies stay in
//! its own buffers. Only a request that has overtaken another is copied.

mod header;
#[cfg(all(test, not(loom)))]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use self::header::CONFIRM;
pub use self::header::{Header, RESPONSE};
use crate::tuning::{MAX_RMA_LEN, WINDOW};

/// No sender runs further ahead than this, so a request that does is not kept.
pub const MAX_LEAD: u64 = 1 << 16;

/// What the driver must do about a message.
pub enum Arrival<F> {
    /// Carry out the request, call `carried_out`, and do the same for each that `take_early` then gives.
    Request,
    /// Store the body as the reply to the request that was sent with this.
    Reply(F),
    Nothing,
}

/// What has not come although something later has.
#[derive(Clone, Copy, PartialEq)]
enum Gap {
    Request(u64),
    Response(u64),
    /// The completion of RMA that started before the request of this number.
    Transfer(u64),
}

/// One PE's end. `F` is what the driver keeps with a request that has a reply.
pub struct Connection<F> {
    secret: u64,
    me: u32,
    /// The numbers of our last request, of the last that asked for a response, and of the last confirmed.
    sent: u64,
    asked: u64,
    confirmed: u64,
    /// The last request whose confirmation somebody waits for. It may be the next one.
    wanted: u64,
    /// Our requests whose replies have not come.
    fetching: VecDeque<(u64, F)>,
    /// The number of the peer's last request that we carried out, and those that have overtaken the next.
    received: u64,
    early: BTreeMap<u64, Vec<u64>>,
    /// How many RMA operations are under way, and the first request since they began or since one last completed.
    transfers: usize,
    after_transfer: u64,
    /// Bytes of RMA since the peer was last sent a sign of life.
    unseen: usize,
    /// When `watch` first found the peer owing an answer, with no sign of life since.
    silent_since: Option<Duration>,
    /// The gap that `watch` last found, and when it first did.
    gap: Option<(Gap, Duration)>,
}

impl<F> Connection<F> {
    pub fn new(secret: u64, me: usize) -> Self {
        Self {
            secret,
            me: me as u32,
            sent: 0,
            asked: 0,
            confirmed: 0,
            wanted: 0,
            fetching: VecDeque::new(),
            received: 0,
            early: BTreeMap::new(),
            transfers: 0,
            after_transfer: 0,
            unseen: 0,
            silent_since: None,
            gap: None,
        }
    }

    /// The number of our last request.
    pub fn sent(&self) -> u64 {
        self.sent
    }

    /// The number of the last request that is settled.
    pub fn settled(&self) -> u64 {
        self.fetching.front().map_or(self.confirmed, |(number, _)| self.confirmed.min(number - 1))
    }

    pub fn awaits_replies(&self) -> bool {
        !self.fetching.is_empty()
    }

    /// Whether another request may go. While buffers are `scarce`, the window is one request. After a refusal,
    /// `poll_transmit` sees to it that a response will come.
    pub fn has_room(&mut self, scarce: bool) -> bool {
        let has_room = self.sent - self.settled() < if scarce { 1 } else { WINDOW };
        if !has_room && self.asked <= self.settled() {
            self.want_confirmation(self.sent);
        }
        has_room
    }

    /// Numbers a request, whatever the window. `fetch` has the length of its reply, if it has one.
    #[inline]
    pub fn request(&mut self, fetch: Option<(usize, F)>, confirm: bool) -> Header {
        self.sent += 1;
        // Asking at half the window keeps a stream flowing. Traffic the other way confirms without being asked.
        let is_half_open = self.sent - self.asked.max(self.confirmed) >= WINDOW / 2;
        let mut kind = 0;
        if confirm || is_half_open || fetch.is_some() {
            (self.asked, kind) = (self.sent, CONFIRM);
        }
        if let Some((reply_len, fetch)) = fetch {
            self.fetching.push_back((self.sent, fetch));
            kind |= reply_len as u32;
        }
        self.header(self.sent, kind)
    }

    fn header(&self, number: u64, kind: u32) -> Header {
        Header { secret: self.secret, number, confirms: self.received, from: self.me, kind }
    }

    /// Notes that somebody waits for the request `number`, which may be the next one.
    pub fn want_confirmation(&mut self, number: u64) {
        self.wanted = self.wanted.max(number);
    }

    /// An empty request to send, if a confirmation is wanted and no response is due that would bring it.
    #[inline]
    pub fn poll_transmit(&mut self) -> Option<Header> {
        (self.asked.max(self.confirmed) < self.wanted).then(|| self.request(None, true))
    }

    /// Takes in a whole `message`, which starts with `header`.
    #[inline]
    pub fn receive(&mut self, header: Header, message: &[u64]) -> Arrival<F> {
        self.silent_since = None;
        self.confirmed = self.confirmed.max(header.confirms.min(self.sent));
        if header.kind == RESPONSE {
            let index = self.fetching.iter().position(|&(number, _)| number == header.number);
            let fetch = index.and_then(|index| self.fetching.remove(index));
            return fetch.map_or(Arrival::Nothing, |(_, fetch)| Arrival::Reply(fetch));
        }
        match header.number.wrapping_sub(self.received + 1) {
            0 => return Arrival::Request,
            1..MAX_LEAD => _ = self.early.insert(header.number, message.to_vec()),
            _ => {}
        }
        Arrival::Nothing
    }

    /// Notes that the next request has been carried out, and returns the header for a response to it.
    #[inline]
    pub fn carried_out(&mut self) -> Header {
        self.received += 1;
        self.header(self.received, RESPONSE)
    }

    /// The whole message of the request to carry out next, if it has come already.
    #[inline]
    pub fn take_early(&mut self) -> Option<Vec<u64>> {
        self.early.remove(&(self.received + 1))
    }

    pub fn transfer_started(&mut self) {
        if self.transfers == 0 {
            self.after_transfer = self.sent + 1;
        }
        self.transfers += 1;
    }

    pub fn transfer_finished(&mut self) {
        self.transfers -= 1;
        (self.after_transfer, self.silent_since) = (self.sent + 1, None);
    }

    /// Counts bytes of RMA. Its target sees nothing of it, while the answers that the target awaits queue behind the
    /// data. So now and then `poll_transmit` gives it a sign of life. Returns whether one is due.
    #[inline]
    pub fn count_unseen(&mut self, len: usize) -> bool {
        self.unseen += len;
        let is_due = self.unseen >= MAX_RMA_LEN;
        if is_due {
            self.unseen = 0;
            self.want_confirmation(self.sent + 1);
        }
        is_due
    }

    /// Call this now and then, with the time on any clock. It wants everything confirmed, and returns when the
    /// connection will count as broken unless something changes.
    pub fn watch(&mut self, now: Duration, timeout: Duration) -> Option<Duration> {
        // A round trip that RMA has not kept up with shows that a completion is lost, and not merely queued.
        self.want_confirmation(if self.transfers > 0 { self.sent.max(self.after_transfer) } else { self.sent });
        let is_owed = self.settled() < self.sent || self.transfers > 0;
        self.silent_since = is_owed.then(|| self.silent_since.unwrap_or(now));
        self.gap = self.first_gap().map(|gap| self.gap.filter(|(known, _)| *known == gap).unwrap_or((gap, now)));
        let since = self.silent_since.into_iter().chain(self.gap.map(|(_, since)| since)).min()?;
        Some(since.saturating_add(timeout))
    }

    fn first_gap(&self) -> Option<Gap> {
        if !self.early.is_empty() {
            Some(Gap::Request(self.received + 1))
        } else if self.settled() < self.confirmed {
            Some(Gap::Response(self.settled() + 1))
        } else if self.transfers > 0 && self.confirmed >= self.after_transfer {
            Some(Gap::Transfer(self.after_transfer))
        } else {
            None
        }
    }

    /// How many requests wait for one that they have overtaken.
    #[cfg(any(fuzzing, all(test, not(loom))))]
    pub fn early_count(&self) -> usize {
        self.early.len()
    }
}
