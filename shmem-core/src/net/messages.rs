//! The protocol between engines: requests are carried out in order, confirmed in bulk, and limited by a window.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::aggregation::Lane;
use super::buffers::Buffer;
use super::engine::{Engine, NETWORK, Work};
use super::link::{CONFIRM, Header, RESPONSE, Receipt, WINDOW};
use crate::fail;
use crate::net::active_message::{self, ActiveMessage};

const HEADER: usize = size_of::<Header>();
/// Beyond this many bytes of buffers in use, only idle links may send.
const MOST_IN_FLIGHT: usize = 8 << 20;

impl Engine {
    /// Whether another request may go to `pe` without its sender waiting for the confirmation.
    pub fn has_room(&mut self, pe: usize) -> bool {
        self.room_checks += 1;
        let unsettled = self.link(pe).unsettled();
        let room = unsettled == 0 || unsettled < WINDOW && self.pool.bytes_in_use < MOST_IN_FLIGHT;
        if !room {
            let link = self.link(pe);
            if link.asked <= link.settled() {
                let last = link.sent;
                self.receipt(pe, last);
            }
        }
        room
    }

    /// Sends the `len` bytes of records after the buffer's header, and returns the request's number.
    fn request(&mut self, pe: usize, buffer: Buffer, len: usize, reply_len: usize, confirm: bool) -> u64 {
        let confirm = confirm || self.confirms_all;
        let link = self.link(pe);
        link.sent += 1;
        let number = link.sent;
        // Asking at half the window keeps a stream flowing. Traffic the other way confirms without being asked.
        let confirm = confirm || reply_len > 0 || number - link.asked.max(link.confirmed) >= WINDOW / 2;
        if confirm {
            link.asked = number;
        }
        if reply_len > 0 {
            // SAFETY: the caller has written the records.
            let records = unsafe { std::slice::from_raw_parts(buffer.ptr.add(HEADER).cast::<u64>(), len / 8) };
            link.fetching.push_back((number, records.to_vec()));
        }
        self.send(pe, buffer, len, number, reply_len as u32 | if confirm { CONFIRM } else { 0 });
        number
    }

    fn send(&mut self, pe: usize, buffer: Buffer, len: usize, number: u64, kind: u32) {
        let (secret, from) = (self.config.secret, self.config.me as u32);
        let link = self.link(pe);
        // SAFETY: every buffer is aligned and has room for a header.
        unsafe { buffer.ptr.cast::<Header>().write(Header { secret, number, confirms: link.received, from, kind }) };
        self.submit(pe, Work::Send(buffer, HEADER + len.next_multiple_of(8)));
    }

    /// # Safety
    /// As for `Net::try_send`.
    pub unsafe fn send_record(&mut self, pe: usize, record: &ActiveMessage) -> Option<Receipt> {
        self.has_room(pe).then(|| {
            let buffer = self.buffer(HEADER + record.most_len());
            // SAFETY: the buffer has room, and the caller vouches for the record.
            let len = unsafe { record.encode(buffer.ptr.add(HEADER)) };
            let number =
                self.request(pe, buffer, len, record.reply_len(), matches!(record, ActiveMessage::Exit { .. }));
            self.link(pe).receipt(number)
        })
    }

    /// Sends what the lane holds, whatever the window.
    pub fn send_lane(&mut self, lane: &Lane, confirm: bool) {
        let (records, reply_len) = lane.take();
        if !records.is_empty() {
            let len = size_of_val(records);
            let buffer = self.buffer(HEADER + len);
            // SAFETY: the buffer has room.
            unsafe { buffer.ptr.add(HEADER).copy_from_nonoverlapping(records.as_ptr().cast(), len) };
            lane.last_message.store(self.request(lane.pe, buffer, len, reply_len, confirm), Relaxed);
        }
    }

    /// Sends and disarms the armed lanes. Those whose links are full follow as soon as they can.
    pub fn flush_lanes(&mut self) {
        while let Some(lane) = self.armed.pop_front() {
            let pe = lane.pe;
            self.link(pe).held.push_back(lane);
            self.held_lanes += 1;
            self.send_held(pe);
        }
    }

    /// Sends the lanes that a link holds, while it has room. If it has none, `has_room` sees to it that a response is
    /// due, and `receive` comes back here. So a lane that waits costs nothing meanwhile.
    fn send_held(&mut self, pe: usize) {
        while !self.link(pe).held.is_empty() && self.has_room(pe) {
            let lane = self.link(pe).held.pop_front().expect("there is one");
            self.held_lanes -= 1;
            lane.disarm();
            self.send_lane(&lane, false);
        }
    }

    pub fn arm(&mut self, lane: &Arc<Lane>) {
        if lane.arm() {
            self.armed.push_back(lane.clone());
        }
    }

    /// A receipt for our requests to `pe` up to `number`. If no response is due, asks for one.
    pub fn receipt(&mut self, pe: usize, number: u64) -> Receipt {
        let link = self.link(pe);
        if link.asked.max(link.confirmed) < number {
            self.probe(pe);
        }
        self.link(pe).receipt(number)
    }

    /// Sends an empty request that asks for a response, and returns its number.
    pub fn probe(&mut self, pe: usize) -> u64 {
        self.send_empty(pe, true)
    }

    pub fn send_empty(&mut self, pe: usize, confirm: bool) -> u64 {
        let buffer = self.buffer(HEADER);
        self.request(pe, buffer, 0, 0, confirm)
    }

    pub fn receipts(&mut self) -> Vec<Receipt> {
        let open: Vec<_> =
            self.links.iter().filter(|link| link.unsettled() > 0).map(|link| (link.pe, link.sent)).collect();
        open.into_iter().map(|(pe, number)| self.receipt(pe, number)).collect()
    }

    /// Handles a message. One without the job's secret is dropped.
    pub fn receive(&mut self, message: &[u64]) {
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

    fn accept(&mut self, from: usize, header: Header, body: &[u64], message: &[u64]) -> Option<()> {
        let link = self.link(from);
        // SAFETY: we encoded the records, whose destinations stay valid until they are settled.
        link.hear(header, |records| unsafe { active_message::deliver(records, bytemuck::cast_slice(body)) })?;
        if link.admit(header, message) {
            self.serve(from, header, body)?;
            while let Some(message) = self.link(from).take_early() {
                let (header, body) = Header::split(&message)?;
                self.serve(from, header, body)?;
            }
        }
        Some(())
    }

    fn serve(&mut self, from: usize, header: Header, records: &[u64]) -> Option<()> {
        let reply_len = header.reply_len(self.pool.large_len)?;
        let response = (header.kind != 0).then(|| self.buffer(HEADER + reply_len));
        // SAFETY: the buffer is ours, and has room.
        let reply = response
            .as_ref()
            .map(|buffer| unsafe { std::slice::from_raw_parts_mut(buffer.ptr.add(HEADER), reply_len) });
        let target = self.config.target;
        let (endpoint, _, regions) = self.parts();
        target.execute(from, records, reply.unwrap_or_default(), |offset| regions.key(endpoint, offset))?;
        self.link(from).received = header.number;
        if let Some(buffer) = response {
            self.send(from, buffer, reply_len, header.number, RESPONSE);
        }
        Some(())
    }
}
