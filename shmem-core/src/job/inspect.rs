//! What the diagnostic tools may ask of a running PE, beside the events that it emits.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub use super::connect::{Network, network};
pub use super::ending::abort;
pub use super::notes::{Notes, TOOL_WORDS};
pub use crate::error::host_name;
pub use crate::memory::limits::{file_size as file_size_limit, memory as memory_limit};
pub use crate::os::process::exit_at_once;
use crate::rma::remote::Remote;
use crate::rma::wait::{self, liveness};
use crate::runtime::Runtime;
use crate::settings::Settings;
use crate::team::id::{PROFILE_TAG, TIMEOUT_TAG};
use crate::{Routine, Signature, Team};

/// A view of this PE, which stays valid between sessions too. PEs have their numbers in the world.
#[derive(Clone, Copy)]
pub struct Inspector(&'static Runtime);

impl Inspector {
    /// Ends the job outside a session.
    pub fn get(routine: Routine) -> Self {
        Self(Runtime::get(routine))
    }

    /// As the first init read them.
    pub fn settings(self) -> &'static Settings {
        &self.0.settings
    }

    #[inline]
    pub fn me(self) -> usize {
        self.0.placement.me
    }

    pub fn pes(self) -> usize {
        self.0.placement.pes()
    }

    pub fn hosts(self) -> usize {
        self.0.placement.leaders.len()
    }

    pub fn host_of(self, pe: usize) -> usize {
        self.0.placement.host_of(pe)
    }

    /// Whether `pe` is on this host.
    pub fn is_neighbour(self, pe: usize) -> bool {
        self.0.placement.slot_of(pe).is_some()
    }

    pub fn world_id(self, routine: Routine) -> u64 {
        Team::world(routine).id
    }

    /// Whether a put may be aimed at these bytes.
    #[inline]
    pub fn is_symmetric(self, address: usize, len: usize) -> bool {
        self.0.space.symmetric_offset(address, len).is_some()
    }

    /// What names a symmetric address on every PE.
    #[inline]
    pub fn offset_of(self, address: usize) -> Option<usize> {
        self.0.space.symmetric_offset(address, 1)
    }

    /// The converse of `offset_of`.
    pub fn address_of(self, offset: usize) -> usize {
        self.0.space.address(self.0.placement.my_slot, offset).addr()
    }

    pub fn notes(self, pe: usize) -> Notes {
        Notes { runtime: self.0, pe }
    }

    /// Whether some PE of the job has a sanitizer.
    pub fn is_sanitized(self) -> bool {
        self.0.is_sanitized
    }

    /// Whether the address is among the executable's variables.
    pub fn is_variable(self, address: usize) -> bool {
        self.0.space.image.holds_variable(address, 1)
    }

    /// The address of a symmetric word that can always be read.
    pub fn any_variable(self) -> Option<usize> {
        Some(self.0.space.image.span().start).filter(|&address| self.is_symmetric(address, size_of::<u64>()))
    }

    /// Where `pe`'s copy of a symmetric byte is mapped here, if it is.
    pub fn mapped(self, address: usize, pe: usize) -> Option<*mut u8> {
        crate::rma::route::mapped(self.0, pe, self.0.space.symmetric_offset(address, 1)?)
    }

    pub fn heap(self) -> Range<usize> {
        self.0.space.heap_range()
    }

    /// The most of the heap that has been in use.
    pub fn peak_heap(self) -> usize {
        self.0.space.heap.lock().peak
    }

    /// As `peak_heap`, unless that would have to wait.
    pub fn peak_heap_now(self) -> Option<usize> {
        Some(self.0.space.heap.try_lock()?.peak)
    }

    /// Lets other PEs see that this one has a block of a team, a group or its own at `address`.
    pub fn note_block(self, address: usize) {
        // Relaxed: the program tells other PEs of the block by its own means, which order this.
        self.0.control().deepest_block.fetch_max((self.heap().end - address) as u64, Relaxed);
    }

    /// Whether `address`, which is in the heap, is in no block of `pe`. Blocks of single PEs grow from the top, where one
    /// PE knows nothing of another's but how deep they have reached. Only the lower half is judged.
    pub fn is_unallocated(self, routine: Routine, address: usize, pe: usize) -> bool {
        let heap = self.heap();
        let is_free = address.wrapping_sub(heap.start) < heap.len() / 2 && self.0.space.heap.lock().is_free(address);
        is_free
            && (liveness::control_word(self.0, routine, pe, |control| &control.deepest_block) as usize)
                < heap.end - address
    }

    /// Carries out a free that the observer has taken. It involves no other PE.
    ///
    /// # Safety
    /// If the block is symmetric, all PEs release it between the same two allocations.
    #[expect(unsafe_code)]
    pub unsafe fn release(self, address: usize) {
        let mut heap = self.0.space.heap.lock();
        match heap.owner_of(address) {
            Some(owner) => _ = heap.free_high(address, owner),
            None => heap.free(address),
        }
    }

    /// Gives PE 0 the bytes of all PEs, and the others nothing.
    ///
    /// # Safety
    /// Every PE calls it, at the stage [`Closed`](crate::event::Stage::Closed).
    #[expect(unsafe_code)]
    pub unsafe fn gather_profiles(self, routine: Routine, bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut all = Vec::new();
        if self.me() == 0 {
            all = self.receive(PROFILE_TAG, Duration::MAX);
            all[0] = bytes.to_vec();
        } else {
            self.send(routine, PROFILE_TAG, bytes);
        }
        // SAFETY: the caller's promise, and at that stage the world is in no other collective.
        unsafe { Team::world(routine).guard(routine) }.barrier_as(Signature::FINALIZE);
        all
    }

    /// Sends PE 0 this PE's part of a hang report. Any thread may call it, whatever the others are doing.
    pub fn send_last_words(self, routine: Routine, bytes: &[u8]) {
        self.send(routine, TIMEOUT_TAG, bytes);
    }

    /// For PE 0: what each of the others has sent within the time.
    pub fn receive_last_words(self, timeout: Duration) -> Vec<Vec<u8>> {
        self.receive(TIMEOUT_TAG, timeout)
    }

    /// Each of the messages gives the length of the whole.
    fn send(self, routine: Routine, tag: u64, bytes: &[u8]) {
        Remote { routine, runtime: self.0, stream: &self.0.stream, pe: 0 }.send_tagged(tag, bytes.len() as u64, bytes);
    }

    fn receive(self, tag: u64, timeout: Duration) -> Vec<Vec<u8>> {
        let (mut received, started) = (vec![Vec::new(); self.pes()], Instant::now());
        let mut missing = Vec::from_iter(1..self.pes());
        wait::progress_until(self.0, || {
            self.0.mailbox.serve();
            missing.retain(|&pe| {
                while let Some(message) = self.0.match_queue.take(pe, tag) {
                    received[pe].extend(message.data);
                    if received[pe].len() as u64 >= message.word {
                        return false;
                    }
                }
                true
            });
            missing.is_empty() || started.elapsed() > timeout
        });
        received
    }
}
