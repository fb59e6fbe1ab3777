//! The board on which other PEs tell a PE which of its bytes their open puts are writing.

use std::ops::Range;

use shmem_core::atomic::Atomic;
use shmem_core::event::{Completion, Event};
use shmem_core::job::inspect::{Inspector, Notes, TOOL_WORDS};

use super::WORD;
use crate::site::{self, ExportedSite};

pub const SLOTS: usize = 32;
/// The board starts with a word for each slot: one of these two, or the id of its notice.
const FREE: u64 = 0;
const BEING_WRITTEN: u64 = 1;
/// Then come the notices, then their stories, and then a bit for each piece of memory that the PE has waited for.
const NOTICE_WORDS: usize = 6;
const STORY_WORDS: usize = 80;
const STORIES: usize = SLOTS * (1 + NOTICE_WORDS);
const AWAITED: usize = STORIES + SLOTS * STORY_WORDS;
const AWAITED_BITS: usize = (TOOL_WORDS - AWAITED) * 64;
const BYTES_PER_BIT: usize = 4;
/// A serial number fills the bits of an id below its PE.
const SERIAL_BITS: u32 = 40;

/// What one PE does to let others go ahead, and what they look out for.
#[derive(Clone, Copy, PartialEq)]
pub enum Cue {
    /// Bytes of a PE, by their offsets.
    Flag { pe: usize, start: usize, end: usize },
    /// A collective on the team with this id.
    Team(u64),
    /// Any lock.
    Lock,
    /// A call that waits for others in a way of its own, as a halo's does. No notice has this.
    Other,
}

impl Cue {
    pub(super) fn flag(own: Inspector, pe: usize, bytes: &Range<usize>) -> Option<Self> {
        own.offset_of(bytes.start).map(|start| Self::Flag { pe, start, end: start.saturating_add(bytes.len()) })
    }

    /// What a call with this event has taken when it returns.
    pub fn taken_by(own: Inspector, event: &Event) -> Option<Self> {
        match *event {
            Event::Watch(ref bytes) => Self::flag(own, own.me(), bytes),
            Event::Atomic(atomic) if atomic.result.is_some() && atomic.completion == Completion::OnReturn => {
                Self::flag(own, atomic.pe, &(atomic.word..atomic.word + atomic.width))
            }
            Event::Collective { team, .. } => Some(Self::Team(team.id())),
            Event::Lock { .. } => Some(Self::Lock),
            Event::Wait | Event::Message { pe: Some(_), .. } => Some(Self::Other),
            _ => None,
        }
    }

    pub(super) fn is_word(self) -> bool {
        matches!(self, Self::Flag { start, end, .. } if end - start <= WORD)
    }

    pub(super) fn matches(self, other: Self) -> bool {
        match (self, other) {
            (Self::Flag { pe, start, end }, Self::Flag { pe: its_pe, start: its_start, end: its_end }) => {
                pe == its_pe && start < its_end && its_start < end
            }
            _ => self == other,
        }
    }

    /// A flag's PE is below the numbers that stand for the other kinds.
    fn to_words(self) -> [u64; 3] {
        match self {
            Self::Flag { pe, start, end } => [pe, start, end].map(|word| word as u64),
            Self::Team(id) => [u64::MAX, id, 0],
            Self::Lock | Self::Other => [u64::MAX - 1, 0, 0],
        }
    }

    fn from_words([pe, start, end]: [u64; 3]) -> Self {
        match !pe {
            0 => Self::Team(start),
            1 => Self::Lock,
            _ => Self::Flag { pe: pe as usize, start: start as usize, end: end as usize },
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Notice {
    pub slot: usize,
    pub id: u64,
    /// The offsets that the put writes.
    pub start: usize,
    pub end: usize,
    pub is_atomic: bool,
    pub cue: Cue,
}

impl Notice {
    pub fn id_for(pe: usize, serial: u64) -> u64 {
        (pe as u64 + 1) << SERIAL_BITS | serial & ((1 << SERIAL_BITS) - 1)
    }

    pub fn sender(&self) -> usize {
        (self.id >> SERIAL_BITS) as usize - 1
    }
}

/// The routine and the site of the put, those of the cue, and the cure.
pub type Story = ([(String, ExportedSite); 2], String);

#[derive(Clone, Copy)]
pub struct Board(Notes);

impl Board {
    pub fn of(own: Inspector, pe: usize) -> Self {
        Self(own.notes(pe))
    }

    /// Puts up a notice in a free slot, which it returns.
    pub fn post(self, notice: Notice, story: &Story) -> Option<usize> {
        let (states, mut text) = (self.states(), [0u64; STORY_WORDS]);
        // A story with very long paths is cut short, and then cannot be told.
        let _ = postcard2::to_slice(story, bytemuck::cast_slice_mut(&mut text));
        let free = (0..SLOTS).map(|step| (notice.sender() + step) % SLOTS).filter(|&slot| states[slot] == FREE);
        let claim = Atomic::CompareSwap { expected: FREE, new: BEING_WRITTEN };
        let slot = free.take(4).find(|&slot| self.0.update(slot, claim) == FREE)?;
        let [kind, first, second] = notice.cue.to_words();
        let words = [notice.start as u64, notice.end as u64, notice.is_atomic.into(), kind, first, second];
        self.0.write(SLOTS + slot * NOTICE_WORDS, &words);
        self.0.write(STORIES + slot * STORY_WORDS, &text);
        self.0.update(slot, Atomic::Swap(notice.id));
        Some(slot)
    }

    pub fn take_down(self, slot: usize) {
        self.0.update(slot, Atomic::Swap(FREE));
    }

    fn states(self) -> [u64; SLOTS] {
        let mut states = [FREE; SLOTS];
        self.0.read(0, &mut states);
        states
    }

    /// A notice that has come down meanwhile may be garbled, which `is_up` then shows.
    pub fn notices(self) -> Vec<Notice> {
        let states = self.states();
        let Some(last) = states.iter().rposition(|&state| state > BEING_WRITTEN) else { return Vec::new() };
        let mut words = [[0; NOTICE_WORDS]; SLOTS];
        self.0.read(SLOTS, words[..=last].as_flattened_mut());
        let posted = states.into_iter().zip(words).enumerate().filter(|(_, (id, _))| *id > BEING_WRITTEN);
        let decode = |(slot, (id, [start, end, is_atomic, cue @ ..])): (usize, (u64, [u64; NOTICE_WORDS]))| Notice {
            slot,
            id,
            start: start as usize,
            end: end as usize,
            is_atomic: is_atomic != 0,
            cue: Cue::from_words(cue),
        };
        posted.map(decode).collect()
    }

    pub fn is_up(self, notice: &Notice) -> bool {
        self.word(notice.slot) == notice.id
    }

    fn word(self, index: usize) -> u64 {
        let mut word = [0];
        self.0.read(index, &mut word);
        word[0]
    }

    /// What the sender has done wrong, if the notice is still up.
    pub fn tell(self, notice: &Notice) -> Option<String> {
        let mut text = [0u64; STORY_WORDS];
        self.0.read(STORIES + notice.slot * STORY_WORDS, &mut text);
        let story = self.is_up(notice).then(|| postcard2::from_bytes::<Story>(bytemuck::cast_slice(&text)))?;
        let (sender, Ok((calls, cure))) = (notice.sender(), story) else {
            return Some(format!("a put of PE {} is not complete", notice.sender()));
        };
        let [put, cue] = calls.map(|(routine, site)| {
            format!("{routine} at {}", site::name_of(site).as_deref().unwrap_or("an unknown place"))
        });
        let after = if put == cue { String::new() } else { format!(", and {cue} does not wait for it") };
        Some(format!("PE {sender}'s {put} is not complete{after}: {cure}"))
    }

    /// Notes for good that the board's PE waits for these offsets. A put there may be known to have arrived, though it
    /// is open. Far offsets share a bit.
    pub fn mark_awaited(self, offsets: Range<usize>) {
        let mut bits = offsets.start / BYTES_PER_BIT..offsets.end.div_ceil(BYTES_PER_BIT);
        bits.end = bits.end.min(bits.start + AWAITED_BITS);
        while !bits.is_empty() {
            let (index, low) = (AWAITED + bits.start % AWAITED_BITS / 64, bits.start % 64);
            let count = bits.len().min(64 - low);
            let mask = u64::MAX >> (64 - count) << low;
            if self.word(index) & mask != mask {
                self.0.update(index, Atomic::Or(mask));
            }
            bits.start += count;
        }
    }

    pub fn is_awaited(self, offset: usize) -> bool {
        let bit = offset / BYTES_PER_BIT % AWAITED_BITS;
        self.word(AWAITED + bit / 64) >> (bit % 64) & 1 != 0
    }
}
