//! One message each way in every round, between two PEs.
//!
//! Each PE has two cells for the other's messages, used in turn. A PE starts a round only after it has the other's
//! message of the round before, which was sent after the round before that was read. So a cell is always free.
//!
//! Between hosts whose adapters keep writes in order, the sender writes the cell and then the number of its round, as on
//! one host, so the receiver's CPU has nothing to do before it waits. Elsewhere, and until the key has come, a tagged
//! message carries the data or announces them.
//!
//! When a PE has finished with a link it *closes* it: it tells the other how many rounds it started, and sends no more.

use std::sync::atomic::{AtomicU64, Ordering};

use super::buffers::Buffer;
use crate::net::{Counter, Net};
use crate::rma::remote::Remote;
use crate::tuning::HALO_RMA_FROM;

/// A cell starts with the number of its round, in the cache line of the first data.
const HEADER: usize = 16;
/// The cells follow the word in which a neighbour on this host closes the link.
const FIRST_CELL: usize = 128;
/// Beside the number of a PE's last round: it has closed the link.
const CLOSED: u64 = 1 << 63;

pub struct Link {
    pub peer: Remote<'static>,
    tag: u64,
    send_len: usize,
    receive_len: usize,
    cells: Buffer,
    /// The offset of the peer's cells.
    peer_cells: usize,
    route: Route,
    /// The last round that the peer's message has come for, and what that tagged message held.
    heard: u64,
    tagged: Vec<u8>,
    /// How many rounds the peer started, once it is known to have closed the link.
    peer_rounds: Option<u64>,
}

enum Route {
    /// The peer's cell on this host.
    Mapped(usize),
    Network {
        net: &'static Net,
        outgoing: Buffer,
        writes: Counter,
    },
}

fn cell_len(len: usize) -> usize {
    (HEADER + len).next_multiple_of(128)
}

fn cell_start(round: u64, len: usize) -> usize {
    FIRST_CELL + (round & 1) as usize * cell_len(len)
}

impl Link {
    pub fn new(peer: Remote<'static>, tag: u64, send_len: usize, receive_len: usize) -> Self {
        let buffer = |len| Buffer::new(peer.routine, peer.runtime, len);
        let cells = buffer(FIRST_CELL + 2 * cell_len(receive_len));
        for word in [0, cell_start(0, receive_len), cell_start(1, receive_len)] {
            // SAFETY: the word lies in the new block.
            unsafe { cells.ptr().add(word).cast::<u64>().write(0) };
        }
        let route = match peer.net() {
            Some(net) => Route::Network { net, outgoing: buffer(send_len), writes: Counter::default() },
            None => Route::Mapped(peer.runtime.placement.slot_of(peer.pe).expect("the PE is a neighbour")),
        };
        let (heard, tagged, peer_rounds) = (0, Vec::new(), None);
        Self { peer, tag, send_len, receive_len, cells, peer_cells: 0, route, heard, tagged, peer_rounds }
    }

    pub fn cells_offset(&self) -> usize {
        self.cells.offset()
    }

    /// Notes what the peer's `cells_offset` has returned.
    pub fn set_peer_cells(&mut self, offset: usize) {
        self.peer_cells = offset;
        self.peer.seek_keys(offset..offset + FIRST_CELL + 2 * cell_len(self.send_len));
    }

    pub fn is_mapped(&self) -> bool {
        matches!(self.route, Route::Mapped(_))
    }

    /// Has `pack` write the round's message, and sends it. Returns whether `announce` must follow.
    ///
    /// # Safety
    /// The peer expects `send_len` bytes in `peer_cells`, and the round before is complete.
    #[inline]
    pub unsafe fn send(&self, round: u64, pack: impl FnOnce(*mut u8)) -> bool {
        let (space, cell) = (self.peer.runtime.space, self.peer_cells + cell_start(round, self.send_len));
        let len = self.send_len;
        // SAFETY: the peer's cell is free, and `outgoing` is not used again until its writes are complete.
        unsafe {
            match &self.route {
                &Route::Mapped(neighbour) => {
                    let cell = space.address(neighbour, cell);
                    pack(cell.add(HEADER));
                    // Release pairs with `receive`.
                    AtomicU64::from_ptr(cell.cast()).store(round, Ordering::Release);
                    space.control(neighbour).wake();
                }
                Route::Network { net, outgoing, writes } => {
                    pack(outgoing.ptr());
                    if self.peer.try_write_flagged(cell + HEADER, outgoing.ptr(), len, (cell, round), writes) {
                        return false;
                    }
                    if len <= net.max_data() && len < net.rma_from(HALO_RMA_FROM) {
                        self.peer.send_tagged(self.tag, round, std::slice::from_raw_parts(outgoing.ptr(), len));
                        return false;
                    }
                    self.peer.write_to_announce(cell + HEADER, outgoing.ptr(), len - net.tail_len(len), writes);
                    return true;
                }
            }
        }
        false
    }

    /// Tells the peer that the round's message is in its cell, but for the tail that comes along.
    pub fn announce(&self, round: u64) {
        let Route::Network { net, outgoing, writes } = &self.route else { return };
        // SAFETY: `send` has packed the message there.
        let message = unsafe { std::slice::from_raw_parts(outgoing.ptr(), self.send_len) };
        let tail = &message[message.len() - net.tail_len(message.len())..];
        self.peer.tell_after(writes, || self.peer.send_tagged(self.tag, round, tail));
    }

    #[inline]
    pub fn has_sent(&self) -> bool {
        !matches!(&self.route, Route::Network { writes, .. } if !writes.is_zero())
    }

    /// Returns whether the round's message has come.
    #[inline]
    pub fn receive(&mut self, round: u64) -> bool {
        if self.heard == round {
            return true;
        } else if self.load(cell_start(round, self.receive_len)) == round {
            self.heard = round;
            self.tagged.clear();
        } else if self.is_mapped() {
            self.note_closing(self.load(0));
        } else {
            self.take_message();
        }
        self.heard == round
    }

    #[inline]
    fn load(&self, offset: usize) -> u64 {
        // SAFETY: the callers name aligned words of the block. Acquire pairs with `send` and `close`.
        unsafe { AtomicU64::from_ptr(self.cells.ptr().add(offset).cast()) }.load(Ordering::Acquire)
    }

    #[inline]
    fn note_closing(&mut self, word: u64) {
        if word & CLOSED != 0 {
            self.peer_rounds = Some(word & !CLOSED);
        }
    }

    /// Returns whether there was one.
    fn take_message(&mut self) -> bool {
        let Some(tagged) = self.peer.runtime.match_queue.take(self.peer.pe, self.tag) else { return false };
        self.note_closing(tagged.word);
        if tagged.word & CLOSED == 0 {
            (self.heard, self.tagged) = (tagged.word, tagged.data);
            if self.tagged.len() != self.receive_len {
                let written = self.receive_len.checked_sub(self.tagged.len()).expect("the shapes were compared");
                // SAFETY: what came is the tail of a message, which ends where the cell's message does.
                unsafe {
                    self.cell_data().add(written).copy_from_nonoverlapping(self.tagged.as_ptr(), self.tagged.len())
                };
            }
        }
        true
    }

    #[inline]
    fn cell_data(&self) -> *mut u8 {
        self.cells.ptr().wrapping_add(cell_start(self.heard, self.receive_len) + HEADER)
    }

    /// The message that `receive` last reported. It stays until this PE sends again.
    #[inline]
    pub fn message(&self) -> *const u8 {
        if self.tagged.len() == self.receive_len { self.tagged.as_ptr() } else { self.cell_data() }
    }

    #[inline]
    pub fn peer_rounds(&self) -> Option<u64> {
        self.peer_rounds
    }

    /// Tells the peer that this PE has started `rounds`, and sends no more. It waits for no PE's program.
    ///
    /// # Safety
    /// `peer_cells` is set, and this is the first call.
    pub unsafe fn close(&self, rounds: u64) {
        let space = self.peer.runtime.space;
        match self.route {
            Route::Mapped(neighbour) => {
                // SAFETY: the peer keeps its block until it has seen this word. Release pairs with `load`.
                unsafe { AtomicU64::from_ptr(space.address(neighbour, self.peer_cells).cast()) }
                    .store(rounds | CLOSED, Ordering::Release);
                space.control(neighbour).wake();
            }
            // The peer frees its cells on this message, so it must not overtake a write to them.
            Route::Network { ref writes, .. } => {
                self.peer.tell_after(writes, || self.peer.send_tagged(self.tag, rounds | CLOSED, &[]))
            }
        }
    }

    /// For a link that this PE has closed: discards what has come, and returns whether the buffers are out of use.
    pub fn is_finished(&mut self) -> bool {
        if self.is_mapped() {
            self.note_closing(self.load(0));
        } else {
            while self.take_message() {}
        }
        self.peer_rounds.is_some() && self.has_sent()
    }

    /// # Safety
    /// The peer writes to the cells no more, our writes are complete, and the link's session is still open.
    pub unsafe fn free(self) {
        self.cells.free();
        if let Route::Network { outgoing, .. } = self.route {
            outgoing.free();
        }
    }
}
