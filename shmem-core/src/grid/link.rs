//! One message each way in every round, between two PEs.
//!
//! Each PE has two slots for the other's messages, used in turn. A PE starts a round only after it has the other's
//! message of the round before, which was sent after the round before that was read. So a slot is always free.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::fabric::Delivery;
use crate::memory::space::Scratch;
use crate::remote::Remote;
use crate::transport::net::{Direction, Net, Tally};

/// A slot starts with the number of its round, in the cache line of the first data.
const HEADER: usize = 16;
/// On RDMA hardware, a write and a letter beat the copies of a letter from this length on.
const HARDWARE_RMA_FROM: usize = 16 << 10;
/// Beside the number of a round: its sender has destroyed the halo.
pub const CLOSED: u64 = 1 << 63;

pub struct Link {
    pub peer: Remote<'static>,
    channel: u64,
    send_len: usize,
    receive_len: usize,
    /// Leaked unless the link is closed, because the peer may write to it until then.
    slots: ManuallyDrop<Scratch>,
    /// The offset of the peer's slots.
    pub peer_slots: usize,
    route: Route,
}

enum Route {
    /// The peer's slot on this host.
    Mapped(usize),
    Network {
        net: &'static Net,
        /// Leaked as the slots are, because a write may still be reading it.
        outgoing: ManuallyDrop<Scratch>,
        writes: Tally,
    },
}

fn slot_len(len: usize) -> usize {
    (HEADER + len).next_multiple_of(128)
}

fn slot_start(round: u64, len: usize) -> usize {
    (round & 1) as usize * slot_len(len)
}

impl Link {
    pub fn new(peer: Remote<'static>, channel: u64, send_len: usize, receive_len: usize) -> Self {
        let scratch = |len| peer.runtime.space.scratch(peer.routine, len);
        let slots = ManuallyDrop::new(scratch(2 * slot_len(receive_len)));
        // SAFETY: both headers lie in the new block.
        (0..2).for_each(|round| unsafe { slots.ptr().add(slot_start(round, receive_len)).write_bytes(0, HEADER) });
        let route = match peer.net() {
            Some(net) => {
                Route::Network { net, outgoing: ManuallyDrop::new(scratch(send_len)), writes: Tally::default() }
            }
            None => Route::Mapped(peer.runtime.placement.slot_of(peer.pe).expect("the PE is a neighbour")),
        };
        Self { peer, channel, send_len, receive_len, slots, peer_slots: 0, route }
    }

    pub fn slots_offset(&self) -> usize {
        self.slots.offset()
    }

    pub fn is_mapped(&self) -> bool {
        matches!(self.route, Route::Mapped(_))
    }

    /// Has `pack` write the round's message, and sends it. Returns whether `announce` must follow.
    ///
    /// # Safety
    /// The peer expects `send_len` bytes in `peer_slots`, and the round before is complete.
    #[inline]
    pub unsafe fn send(&self, round: u64, pack: impl FnOnce(*mut u8)) -> bool {
        let (space, slot) = (self.peer.runtime.space, self.peer_slots + slot_start(round, self.send_len));
        let len = if round & CLOSED == 0 { self.send_len } else { 0 };
        // SAFETY: the peer's slot is free, and `outgoing` is not used again until its writes are complete.
        unsafe {
            match &self.route {
                &Route::Mapped(neighbour) => {
                    let slot = space.address(neighbour, slot);
                    pack(slot.add(HEADER));
                    // Release pairs with `receive`.
                    AtomicU64::from_ptr(slot.cast()).store(round, Ordering::Release);
                    space.control(neighbour).wake();
                }
                Route::Network { net, outgoing, writes } => {
                    pack(outgoing.ptr());
                    if len <= net.most_data() && !(net.limits.hardware_rma && len >= HARDWARE_RMA_FROM) {
                        self.peer.mail(self.channel, round, outgoing.ptr(), len);
                        return false;
                    }
                    self.peer.transfer(
                        net,
                        Direction::announced(net.limits.delivery),
                        slot + HEADER,
                        outgoing.ptr(),
                        len - net.tail_len(len),
                        writes,
                    );
                    return true;
                }
            }
        }
        false
    }

    /// Tells the peer that the round's message is in its slot, but for the tail that comes along.
    pub fn announce(&self, round: u64) {
        let Route::Network { net, outgoing, .. } = &self.route else { return };
        if net.limits.delivery != Delivery::Ordered {
            self.peer.runtime.wait(|| self.has_sent());
        }
        let tail = net.tail_len(self.send_len);
        // SAFETY: the tail lies in `outgoing`.
        unsafe { self.peer.mail(self.channel, round, outgoing.ptr().add(self.send_len - tail), tail) };
    }

    #[inline]
    pub fn has_sent(&self) -> bool {
        !matches!(&self.route, Route::Network { writes, .. } if !writes.is_zero())
    }

    /// If the round's message has come, returns the peer's word for the round. If that is ours, `unpack` reads it.
    #[inline]
    pub fn receive(&self, round: u64, unpack: impl FnOnce(*const u8)) -> Option<u64> {
        let slot = self.slots.ptr().wrapping_add(slot_start(round, self.receive_len));
        let (word, data) = if self.is_mapped() {
            // SAFETY: the slot starts with an aligned word. Acquire pairs with `send`.
            let word = unsafe { AtomicU64::from_ptr(slot.cast()) }.load(Ordering::Acquire);
            ((word | CLOSED == round | CLOSED).then_some(word)?, Vec::new())
        } else {
            self.peer.runtime.inbox.take(self.peer.pe, self.channel).map(|letter| (letter.word, letter.data))?
        };
        if word == round && data.len() == self.receive_len {
            unpack(data.as_ptr());
        } else if word == round {
            let written = self.receive_len.checked_sub(data.len()).expect("the shapes were compared");
            // SAFETY: the tail ends where the slot's message does.
            unsafe {
                slot.add(HEADER + written).copy_from_nonoverlapping(data.as_ptr(), data.len());
                unpack(slot.add(HEADER));
            }
        }
        Some(word)
    }

    /// # Safety
    /// The peer writes to the slots no more, and our writes are complete.
    pub unsafe fn close(self) {
        drop(ManuallyDrop::into_inner(self.slots));
        if let Route::Network { outgoing, .. } = self.route {
            drop(ManuallyDrop::into_inner(outgoing));
        }
    }
}
