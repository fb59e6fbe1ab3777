//! Synchronisation with chosen PEs, as Fortran's `sync images`: a PE's nth call that names another pairs with that
//! one's nth call that names it.
//!
//! A meeting is a tagged message each way. Two PEs of one host use their first to set up a cache line with a count for each,
//! and from then on meet there. So memory grows with the neighbours that are used, and other hosts need none.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::rma::wait::{self, Departed};
use crate::runtime::Runtime;
use crate::team::id::PAIRS_TAG;
use crate::team::{BadList, await_partner};
use crate::{Ctx, Routine, Signature, Team};

/// What this PE knows of a neighbour. Relaxed throughout: one thread at a time names a given PE.
#[derive(Default)]
pub struct Pair {
    meetings: AtomicU64,
    /// Ours and the neighbour's, from the first meeting on. They lie in the scratch space of the PE in the lower slot.
    counts: OnceLock<[&'static AtomicU64; 2]>,
}

impl Team {
    /// Completes the default context, and waits until each of these members has named the caller as often as the caller
    /// has named it, through any team. The caller may be in the list. Threads must name different PEs.
    ///
    /// A member that has left the job goes to `on_departed` at once. If that returns, the others are still awaited.
    #[inline]
    pub fn sync_with(&self, routine: Routine, pes: &[i32], on_departed: impl FnMut(Departed)) -> Result<(), BadList> {
        self.check_list(pes)?;
        Ctx::DEFAULT.complete(self.runtime);
        let pairs = self
            .runtime
            .pairs
            .get_or_init(|| self.runtime.placement.neighbours.iter().map(|_| Pair::default()).collect());
        let meetings = || {
            let others = pes.iter().map(|&pe| pe as usize).filter(|&rank| rank != self.rank);
            others.map(|rank| {
                let slot = self.runtime.placement.slot_of(self.members.pe(rank));
                Meeting { team: self, routine, rank, neighbour: slot.map(|slot| (slot, &pairs[slot])) }
            })
        };
        meetings().for_each(|meeting| meeting.arrive());
        meetings().filter_map(|meeting| meeting.await_other().err()).for_each(on_departed);
        Ok(())
    }
}

struct Meeting<'a> {
    team: &'a Team,
    routine: Routine,
    rank: usize,
    /// The other PE's slot and record, if it is on this host.
    neighbour: Option<(usize, &'a Pair)>,
}

impl Meeting<'_> {
    #[inline]
    fn arrive(&self) {
        let runtime = self.team.runtime;
        let Some((slot, pair)) = self.neighbour else { return self.send(0) };
        let meeting = pair.meetings.load(Relaxed) + 1;
        pair.meetings.store(meeting, Relaxed);
        let Some([ours, _]) = pair.counts.get() else {
            return self.send(if runtime.placement.my_slot < slot { self.set_up(pair) } else { 0 });
        };
        // Release pairs with the load in `await_other`.
        ours.store(meeting, Release);
        if wait::anyone_sleeps(runtime) {
            runtime.space.control(slot).wake();
        }
    }

    /// Returns the offset of a new pair of counts.
    #[cold]
    fn set_up(&self, pair: &Pair) -> usize {
        let Runtime { space, placement, .. } = self.team.runtime;
        let offset = space.scratch(self.routine, 128).leak();
        let counts = pair.counts.get_or_init(|| space.scratch_words(placement.my_slot, offset).each_ref());
        counts.iter().for_each(|count| count.store(0, Relaxed));
        offset
    }

    #[inline(never)]
    fn send(&self, word: usize) {
        self.team.peer(self.routine, self.rank).send_tagged(PAIRS_TAG, word as u64, &[]);
    }

    #[inline]
    fn await_other(&self) -> Result<(), Departed> {
        let (runtime, pe, call) = (self.team.runtime, self.team.members.pe(self.rank), Signature::sync_with(0));
        if let Some((_, pair)) = self.neighbour
            && let (meetings @ 2.., Some([_, theirs])) = (pair.meetings.load(Relaxed), pair.counts.get())
        {
            return await_partner(runtime, self.routine, call, pe, || theirs.load(Acquire) >= meetings);
        }
        let mut offset = 0;
        await_partner(runtime, self.routine, call, pe, || {
            runtime.take_message(pe, PAIRS_TAG).map(|message| offset = message.word as usize).is_some()
        })?;
        if let Some((slot, pair)) = self.neighbour.filter(|&(slot, _)| slot < runtime.placement.my_slot) {
            let [theirs, ours] = runtime.space.scratch_words(slot, offset);
            pair.counts.get_or_init(|| [ours, theirs]);
        }
        Ok(())
    }
}
