//! A channel's arrays, and its receiving side.
//!
//! A sender waits while its ring is full. So a member whose closure waits for another PE must go on emptying its rings,
//! or the two may wait for each other. Handlers cannot run there, so it sets the messages aside.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use bytemuck::Pod;
use shmem_core::Routine;

use crate::job::without_unwinding;
use crate::{Sym, SymAtomic, fence};

const HANDLER: Routine = Routine(&"a channel's handler");

/// Shared between a link and the chore of its exchange, which run on one thread. So its atomics are relaxed.
pub struct Intake<'job, M> {
    pub rings: Sym<'job, M>,
    /// What each member has sent to this one, what it has taken of this one's, and the arrivals in each round.
    pub counts: SymAtomic<'job, u64>,
    pub pes: usize,
    pub ring_len: usize,
    /// Whether the channel's own sender waits. That handles messages, so none need be set aside.
    pub is_sender_waiting: AtomicBool,
    state: Mutex<State<M>>,
}

struct State<M> {
    /// How many messages have been taken out of each member's ring.
    taken: Vec<u64>,
    /// How many of those each member knows of.
    confirmed: Vec<u64>,
    /// Batches with their senders, oldest first. They come before anything in the rings.
    aside: VecDeque<(usize, Vec<M>)>,
}

impl<'job, M: Pod> Intake<'job, M> {
    pub fn new(rings: Sym<'job, M>, counts: SymAtomic<'job, u64>, pes: usize) -> Self {
        let state = Mutex::new(State { taken: vec![0; pes], confirmed: vec![0; pes], aside: VecDeque::new() });
        Self { ring_len: rings.len() / pes, rings, counts, pes, is_sender_waiting: false.into(), state }
    }

    /// The members from the next one on, so that they do not all turn to the same one at once.
    pub fn peers(&self) -> impl Iterator<Item = usize> + use<M> {
        let me = self.rings.me();
        (me + 1..self.pes).chain(0..=me)
    }

    fn state(&self) -> MutexGuard<'_, State<M>> {
        self.state.lock().expect("no handler runs under the lock")
    }

    pub fn is_sender_waiting(&self) -> bool {
        self.is_sender_waiting.load(Relaxed)
    }

    pub fn has_mail(&self) -> bool {
        let state = self.state();
        !state.aside.is_empty() || state.taken.iter().enumerate().any(|(pe, &taken)| self.counts.observe(pe) != taken)
    }

    /// Hands over the messages that have arrived, with their senders, by way of `inbox`.
    #[inline]
    pub fn drain(&self, inbox: &mut [M], mut handler: impl FnMut(usize, M)) {
        let mut state = self.state();
        for pe in self.peers() {
            let arrived = self.counts.observe(pe);
            loop {
                let aside = state.aside.pop_front();
                let (from, messages) = match &aside {
                    Some((from, messages)) => (*from, &messages[..]),
                    None if state.taken[pe] < arrived => (pe, self.take(&mut state, pe, arrived, inbox)),
                    None => break,
                };
                drop(state);
                // The rest of the batch would be lost, and its sender never told.
                without_unwinding(HANDLER, || messages.iter().for_each(|&message| handler(from, message)));
                state = self.state();
            }
            self.confirm(&mut state, pe);
        }
    }

    /// Empties the rings into private memory.
    pub fn set_aside(&self) {
        // The lock is held if this is a wait in the middle of `confirm`.
        let Ok(mut state) = self.state.try_lock() else { return };
        for pe in self.peers() {
            let arrived = self.counts.observe(pe);
            while state.taken[pe] < arrived {
                let mut batch = vec![M::zeroed(); (arrived - state.taken[pe]) as usize];
                let count = self.take(&mut state, pe, arrived, &mut batch).len();
                batch.truncate(count);
                state.aside.push_back((pe, batch));
            }
            self.confirm(&mut state, pe);
        }
    }

    /// Copies the oldest messages of `pe` that lie in one piece and fit in `room`, and returns them.
    fn take<'a>(&self, state: &mut State<M>, pe: usize, arrived: u64, room: &'a mut [M]) -> &'a [M] {
        let position = state.taken[pe] as usize % self.ring_len;
        let count = ((arrived - state.taken[pe]) as usize).min(self.ring_len - position).min(room.len());
        self.rings.mine().read(pe * self.ring_len + position, &mut room[..count]);
        state.taken[pe] += count as u64;
        &room[..count]
    }

    /// Tells `pe` how much of its ring is free, unless it has been told.
    fn confirm(&self, state: &mut State<M>, pe: usize) {
        if state.confirmed[pe] != state.taken[pe] {
            state.confirmed[pe] = state.taken[pe];
            // A later count must not be overtaken by this one.
            fence();
            self.counts.at(pe).store(self.pes + self.rings.me(), state.taken[pe]);
        }
    }
}
