//! Drives the protocol: moves bytes between aggregation buffers, each peer's [`Connection`], the handler and the port.

mod watch;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use shmem_ofi::{Buffer, Event, Port, tracing};

use super::active_message::{Destinations, Outgoing};
use super::aggregation::{AggregationBuffer, Consumer};
use super::lanes::Lanes;
use super::pacing::QuietGuess;
use super::producer_lock::ThreadName;
use super::protocol::{Arrival, Connection, Header};
use super::regions::Regions;
use super::solo::Solo;
use super::transfer::Transfer;
use super::{Config, Receipt};
use crate::os::threads;
use crate::tuning::MAX_BYTES_IN_FLIGHT;
use crate::{Routine, fail};

pub const NETWORK: Routine = Routine(&"network");

/// A PE that this one has talked to.
struct Peer {
    pe: usize,
    connection: Connection<Destinations>,
    /// The connection's last settled request, for receipts to read without the engine's lock.
    settled: Arc<AtomicU64>,
    /// Armed buffers that found the window full, in order. They leave as confirmations make room.
    held: VecDeque<Arc<AggregationBuffer>>,
    quiet_guess: QuietGuess,
}

pub struct Engine {
    /// `None` once stopped.
    port: Option<Port<Transfer>>,
    config: Config,
    message_len: usize,
    regions: Regions,
    lanes: &'static Lanes,
    pub solo: Solo,
    /// In the order of first use, which is how the port numbers them.
    peers: Vec<Peer>,
    /// For each PE, 0 or one more than its index in `peers`.
    peer_numbers: Vec<u32>,
    /// How many RMA operations are under way.
    transfers: usize,
    /// The armed buffers but for those that peers hold, and how many those are.
    armed: VecDeque<Arc<AggregationBuffer>>,
    held: usize,
    /// How often `has_room` was asked, which grows with the work done and not with the buffers that wait. The
    /// debugging log shows it each time that it has doubled.
    room_checks: u64,
    logged_checks: u64,
    /// How many messages have been sent.
    messages: u64,
    /// After how long a silent peer ends the job. With `None`, no peer's failure does.
    pub timeout: Option<Duration>,
    /// Whether every request asks for a response.
    pub confirms_all: bool,
    /// The protocol's time. It counts calls of `watch`, so that a job that was suspended as a whole carries on.
    now: Duration,
    /// The first failure, and when it ends the job.
    failure: Option<(String, Duration)>,
}

impl Engine {
    pub fn new(
        port: Port<Transfer>,
        config: Config,
        message_len: usize,
        regions: Regions,
        lanes: &'static Lanes,
    ) -> Self {
        Self {
            port: Some(port),
            message_len,
            regions,
            lanes,
            solo: Solo::default(),
            peers: Vec::new(),
            peer_numbers: vec![0; config.pes],
            config,
            transfers: 0,
            armed: VecDeque::new(),
            held: 0,
            room_checks: 0,
            logged_checks: 0,
            messages: 0,
            timeout: None,
            confirms_all: false,
            now: Duration::ZERO,
            failure: None,
        }
    }

    /// After `stop` the process is ending, so a thread that still wants the port waits for that.
    #[inline]
    pub fn port_and_regions(&mut self) -> (&mut Port<Transfer>, &mut Regions) {
        (self.port.as_mut().unwrap_or_else(|| threads::park_forever()), &mut self.regions)
    }

    #[inline]
    pub fn port(&mut self) -> &mut Port<Transfer> {
        self.port_and_regions().0
    }

    pub fn is_stopped(&self) -> bool {
        self.port.is_none()
    }

    pub fn stop(&mut self) {
        // This may run in an exit handler, which has no use for freeing anything.
        if let Some(port) = self.port.take() {
            port.abandon();
        }
        self.lanes.stop();
    }

    /// The PE's index in `peers`.
    #[inline]
    pub fn index(&mut self, pe: usize) -> usize {
        if self.peer_numbers[pe] == 0 {
            self.add_peer(pe);
        }
        self.peer_numbers[pe] as usize - 1
    }

    #[inline]
    fn peer(&mut self, pe: usize) -> &mut Peer {
        let index = self.index(pe);
        &mut self.peers[index]
    }

    #[cold]
    fn add_peer(&mut self, pe: usize) {
        let name = self.config.directory.endpoint(pe);
        let index = self.port().add_peer(&name).unwrap_or_else(|error| fail(NETWORK, error));
        let connection = Connection::new(self.config.secret, self.config.me);
        let (settled, held, quiet_guess) = Default::default();
        self.peers.push(Peer { pe, connection, settled, held, quiet_guess });
        self.peer_numbers[pe] = index as u32 + 1;
    }

    #[inline]
    pub fn buffer(&mut self, len: usize) -> Buffer {
        self.port().buffer(len).unwrap_or_else(|error| fail(NETWORK, error))
    }

    pub fn quiet_guess(&mut self, pe: usize) -> &mut QuietGuess {
        &mut self.peer(pe).quiet_guess
    }

    pub fn has_armed(&self) -> bool {
        !self.armed.is_empty()
    }

    pub fn has_unsent(&self) -> bool {
        self.has_armed()
            || self.held > 0
            || self.port.as_ref().is_some_and(Port::has_backlog)
            || self.lanes.has_backlog()
    }

    /// Whether another request may go to `pe`. If not, a response is due.
    pub fn has_room(&mut self, pe: usize) -> bool {
        self.room_checks += 1;
        let scarce = self.port().buffer_bytes_in_use() >= MAX_BYTES_IN_FLIGHT;
        let has_room = self.peer(pe).connection.has_room(scarce);
        if !has_room {
            self.transmit(pe);
        }
        has_room
    }

    /// Sends the header, and the `len` bytes that follow its place in the buffer.
    #[inline]
    fn send(&mut self, pe: usize, header: Header, mut buffer: Buffer, len: usize) {
        buffer[..Header::WORDS].copy_from_slice(&header.words());
        let index = self.index(pe);
        self.messages += 1;
        self.port().send(index, buffer, Header::LEN + len.next_multiple_of(8));
    }

    /// Sends what the protocol wants sent of its own accord.
    #[inline]
    fn transmit(&mut self, pe: usize) {
        if let Some(header) = self.peer(pe).connection.poll_transmit() {
            let buffer = self.buffer(Header::LEN);
            self.send(pe, header, buffer, 0);
        }
    }

    #[inline]
    fn request(&mut self, pe: usize, fetch: Option<(usize, Destinations)>, confirm: bool) -> Header {
        let confirm = confirm || self.confirms_all;
        self.peer(pe).connection.request(fetch, confirm)
    }

    /// Sends one message in a request of its own, unless the window is full.
    pub fn try_send(&mut self, pe: usize, message: &Outgoing, confirm: bool) -> Option<Receipt> {
        if !self.has_room(pe) {
            return None;
        }
        let mut buffer = self.buffer(Header::LEN + message.max_len());
        let batch = message.encode_alone(&mut buffer[Header::WORDS..]);
        let (len, header) = (size_of_val(batch.words()), self.request(pe, batch.fetch(), confirm));
        self.send(pe, header, buffer, len);
        Some(Receipt::new(self.peer(pe).settled.clone(), header.number, pe))
    }

    /// Sends what an aggregation buffer holds, whatever the window.
    pub fn send_batch(&mut self, consumer: &mut Consumer, confirm: bool) {
        let (pe, batch) = (consumer.pe(), consumer.take());
        let (words, len) = (batch.words(), size_of_val(batch.words()));
        if len > 0 {
            let mut buffer = self.buffer(Header::LEN + len);
            buffer[Header::WORDS..][..words.len()].copy_from_slice(words);
            let header = self.request(pe, batch.fetch(), confirm);
            self.send(pe, header, buffer, len);
            consumer.debts().last_request = header.number;
        }
    }

    pub fn send_empty(&mut self, pe: usize) {
        let (header, buffer) = (self.request(pe, None, false), self.buffer(Header::LEN));
        self.send(pe, header, buffer, 0);
    }

    pub fn arm(&mut self, buffer: &Arc<AggregationBuffer>) {
        if buffer.arm() {
            self.armed.push_back(buffer.clone());
        }
    }

    /// Sends the armed buffers, and disarms those that no other thread streams into. Those whose windows are full follow
    /// as soon as they can.
    pub fn flush(&mut self) {
        let (caller, mut dried_up) = (ThreadName::current(), Vec::new());
        self.port().hold();
        for _ in 0..self.armed.len() {
            let buffer = self.armed.pop_front().expect("the loop has a round for each");
            if buffer.has_dried_up(caller) {
                dried_up.push(buffer);
                continue;
            }
            let pe = buffer.pe;
            self.peer(pe).held.push_back(buffer);
            self.held += 1;
            self.send_held(pe);
        }
        self.port().release();
        if !dried_up.is_empty() {
            AggregationBuffer::disarm_all(&dried_up);
            dried_up.iter().filter(|buffer| !buffer.consumer().is_empty()).for_each(|buffer| self.arm(buffer));
        }
    }

    /// Sends the buffers that wait for a peer's window, while it has room. If it has none, a response is due, and
    /// `receive` comes back here. So a buffer that waits costs nothing meanwhile.
    fn send_held(&mut self, pe: usize) {
        while !self.peer(pe).held.is_empty() && self.has_room(pe) {
            let buffer = self.peer(pe).held.pop_front().expect("there is one");
            self.held -= 1;
            if !buffer.try_disarm(ThreadName::current()) {
                self.armed.push_back(buffer.clone());
            }
            self.send_batch(&mut buffer.consumer(), false);
        }
    }

    pub fn log_totals(&self) {
        tracing::debug!(connections = self.peers.len(), messages = self.messages, "the network's totals");
    }

    pub fn next_number(&mut self, pe: usize) -> u64 {
        self.peer(pe).connection.sent() + 1
    }

    pub fn is_settled(&mut self, pe: usize, number: u64) -> bool {
        self.peer(pe).connection.settled() >= number
    }

    pub fn awaits_replies(&mut self, pe: usize) -> bool {
        self.peer(pe).connection.awaits_replies()
    }

    /// A receipt for our requests to `pe` up to `number`, which may be the next. If no response is due, asks for one.
    pub fn receipt(&mut self, pe: usize, number: u64) -> Receipt {
        self.peer(pe).connection.want_confirmation(number);
        self.transmit(pe);
        Receipt::new(self.peer(pe).settled.clone(), number, pe)
    }

    /// A receipt from each peer that has unsettled requests.
    pub fn receipts(&mut self) -> Vec<Receipt> {
        let open = self.peers.iter().filter(|peer| peer.connection.settled() < peer.connection.sent());
        let last_requests: Vec<_> = open.map(|peer| (peer.pe, peer.connection.sent())).collect();
        last_requests.into_iter().map(|(pe, number)| self.receipt(pe, number)).collect()
    }

    pub fn transfers(&self) -> usize {
        self.transfers
    }

    /// Counts an RMA operation on `pe`, which `start` gives to the port, with the port's number for the peer.
    #[inline(always)]
    pub fn start_transfer(
        &mut self,
        pe: usize,
        written: usize,
        start: impl FnOnce(&mut Port<Transfer>, &mut Regions, usize),
    ) {
        let index = self.index(pe);
        let (port, regions) = self.port_and_regions();
        start(port, regions, index);
        self.transfers += 1;
        self.peers[index].connection.transfer_started();
        self.show_life(index, written);
    }

    fn finish_transfer(&mut self, index: usize, transfer: Transfer) {
        let read = transfer.finish(self.port());
        self.transfers -= 1;
        self.peers[index].connection.transfer_finished();
        self.show_life(index, read);
    }

    /// Signs of life go between writes as they are queued, and between reads as they complete.
    #[inline]
    fn show_life(&mut self, index: usize, len: usize) {
        if self.peers[index].connection.count_unseen(len) {
            self.transmit(self.peers[index].pe);
        }
    }

    /// Handles completions, and retries what was held up. Returns whether anything completed.
    pub fn poll(&mut self) -> bool {
        let Some(port) = &mut self.port else { return false };
        let is_busy = port.poll();
        while let Some(event) = self.port().next_event() {
            match event {
                Event::Message(message) => {
                    self.receive(message.words());
                    self.port().recycle(message);
                }
                Event::Transferred(index, transfer) => self.finish_transfer(index, transfer),
            }
        }
        self.port().resume();
        if let Some((index, error)) = self.port().take_failure() {
            self.note_failure(index.map_or(self.config.me, |index| self.peers[index].pe), error);
        }
        self.lanes.poll() | is_busy
    }

    /// A message without the job's secret is dropped.
    fn receive(&mut self, message: &[u64]) {
        let Some((header, body)) = Header::split(message) else { return };
        let from = header.from as usize;
        if header.secret != self.config.secret || from >= self.config.pes {
            return;
        }
        if self.accept(from, header, body, message).is_none() {
            fail(NETWORK, format_args!("PE {from} named memory that this PE lacks: run one program on all PEs"));
        }
        self.send_held(from);
    }

    /// `None` means that the message was malformed or out of bounds.
    fn accept(&mut self, from: usize, header: Header, body: &[u64], message: &[u64]) -> Option<()> {
        let peer = self.peer(from);
        let arrival = peer.connection.receive(header, message);
        let is_next_request = matches!(arrival, Arrival::Request);
        if let Arrival::Reply(destinations) = arrival {
            destinations.deliver(bytemuck::cast_slice(body))?;
        }
        // Release pairs with `Receipt::is_settled`.
        peer.settled.store(peer.connection.settled(), Ordering::Release);
        if is_next_request {
            self.serve(from, header, body)?;
            while let Some(message) = self.peer(from).connection.take_early() {
                let (header, body) = Header::split(&message)?;
                self.serve(from, header, body)?;
            }
        }
        Some(())
    }

    fn serve(&mut self, from: usize, header: Header, batch: &[u64]) -> Option<()> {
        let (reply_len, handler) = (header.reply_len(self.message_len)?, self.config.handler);
        let mut response = header.wants_response().then(|| self.buffer(Header::LEN + reply_len));
        let reply = match &mut response {
            Some(buffer) => &mut bytemuck::cast_slice_mut(&mut buffer[Header::WORDS..])[..reply_len],
            None => &mut [],
        };
        let (lanes, (port, regions)) = (self.lanes, self.port_and_regions());
        let key =
            |rail, offset| if rail == 0 { regions.key_reply(port, offset) } else { lanes.key_reply(rail, offset) };
        handler.execute(from, batch, reply, key)?;
        let header = self.peer(from).connection.carried_out();
        if let Some(buffer) = response {
            self.send(from, header, buffer, reply_len);
        }
        Some(())
    }
}
