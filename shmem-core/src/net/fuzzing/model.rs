//! What a message does to the last bytes of a segment, worked out a byte at a time in numbers that cannot overflow.

use std::ops::Range;

use crate::data::atomic::Atomic;
use crate::net::ActiveMessage;

/// How many bytes the model holds.
pub const WINDOW: usize = 512;

/// The words of a section's message before its list.
const SECTION_HEAD: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Write,
    Read,
    Atomic(Atomic<u64>),
    /// The model says which bytes may change, and not how.
    Accumulate,
    Invalid,
}

/// The bytes that a message names: runs of one length, at each sum of a start and a place in every dimension.
pub struct Access {
    pub effect: Effect,
    run: usize,
    starts: Vec<i128>,
    /// Counts and strides, innermost first.
    dims: Vec<(usize, isize)>,
    /// What a write brings.
    data: Vec<u8>,
}

impl Access {
    /// `words` are those from which `message` was decoded. `None` means that it names no memory.
    pub fn of(message: ActiveMessage, words: &[u64]) -> Option<Self> {
        let (effect, offset, run, dims) = match message {
            ActiveMessage::Put { offset, len, .. } => (Effect::Write, offset, len, vec![]),
            ActiveMessage::Get { offset, len, .. } => (Effect::Read, offset, len, vec![]),
            ActiveMessage::Atomic { offset, op, width, .. } => {
                (if offset.is_multiple_of(width) { Effect::Atomic(op) } else { Effect::Invalid }, offset, width, vec![])
            }
            ActiveMessage::Section { offset, .. } => return Some(Self::of_section(offset, words)),
            _ => return None,
        };
        Some(Self::new(effect, run, vec![offset as i128], dims, words))
    }

    fn of_section(offset: usize, words: &[u64]) -> Self {
        let (action, list_len, run, unit) = (words[1] as u32, (words[1] >> 32) as usize, words[2] as usize, words[3]);
        let list = &words[SECTION_HEAD..][..list_len];
        let effect = match action {
            0 => Effect::Write,
            1 => Effect::Read,
            2 => Effect::Accumulate,
            _ => Effect::Invalid,
        };
        if unit == 0 {
            let dims = list.chunks(3).map(|dim| (dim[0] as usize, dim[1] as isize)).collect();
            return Self::new(effect, run, vec![offset as i128], dims, words);
        }
        let start = |&index: &u64| offset as i128 + (u128::from(index) * u128::from(unit)).min(1 << 64) as i128;
        Self::new(effect, run, list.iter().map(start).collect(), vec![], words)
    }

    fn new(effect: Effect, run: usize, starts: Vec<i128>, dims: Vec<(usize, isize)>, words: &[u64]) -> Self {
        let mut data = Vec::new();
        if effect == Effect::Write {
            let len = run * starts.len() * dims.iter().map(|dim| dim.0).product::<usize>();
            data = bytemuck::cast_slice(&words[words.len() - len.div_ceil(8)..])[..len].to_vec();
        }
        Self { effect, run, starts, dims, data }
    }

    /// The offsets from its lowest byte to its highest.
    pub fn reach(&self) -> Range<i128> {
        let reaches = || self.dims.iter().map(|&(count, stride)| (count as i128 - 1) * stride as i128);
        let low = self.starts.iter().min().unwrap() + reaches().filter(|&reach| reach < 0).sum::<i128>();
        let high = self.starts.iter().max().unwrap() + reaches().filter(|&reach| reach > 0).sum::<i128>();
        low..high + self.run as i128
    }

    /// Applies it to `window`, which starts at the offset `base`, and returns what it reads. An accumulate takes its
    /// sums from `actual`.
    pub fn apply(&self, base: usize, window: &mut [u8], actual: &[u8]) -> Vec<u8> {
        let mut starts = self.starts.clone();
        for &(count, stride) in &self.dims {
            let row = |i: usize| starts.iter().map(move |start| start + i as i128 * stride as i128);
            starts = (0..count).flat_map(row).collect();
        }
        let places: Vec<_> = starts.iter().flat_map(|&start| (start as usize - base..).take(self.run)).collect();
        let mut read: Vec<_> = places.iter().map(|&place| window[place]).collect();
        let written = match self.effect {
            Effect::Write => self.data.clone(),
            Effect::Accumulate => places.iter().map(|&place| actual[place]).collect(),
            Effect::Atomic(op) => {
                read.resize(8, 0);
                let stored = places.iter().rev().fold(0, |word, &place| word << 8 | u64::from(actual[place]));
                combine(op, bytemuck::pod_read_unaligned(&read), stored, self.run).to_le_bytes().to_vec()
            }
            Effect::Read | Effect::Invalid => Vec::new(),
        };
        for (place, byte) in places.into_iter().zip(written) {
            window[place] = byte;
        }
        read
    }
}

/// A sum that is not a number may be any NaN, so the one that was `stored` is accepted.
fn combine(op: Atomic<u64>, old: u64, stored: u64, width: usize) -> u64 {
    let unsigned = |&word: &u64| word << (64 - 8 * width);
    let signed = |word: &u64| unsigned(word) as i64;
    let float = |word: u64| if width == 4 { f32::from_bits(word as u32).into() } else { f64::from_bits(word) };
    match op {
        Atomic::Min(value) => std::cmp::min_by_key(old, value, unsigned),
        Atomic::Max(value) => std::cmp::max_by_key(old, value, unsigned),
        Atomic::SignedMin(value) => std::cmp::min_by_key(old, value, signed),
        Atomic::SignedMax(value) => std::cmp::max_by_key(old, value, signed),
        Atomic::FloatAdd(value) => match float(old) + float(value) {
            sum if sum.is_nan() && float(stored).is_nan() => stored,
            // A double has over twice a float's digits, so rounding twice changes nothing.
            sum if width == 4 => (sum as f32).to_bits().into(),
            sum => sum.to_bits(),
        },
        Atomic::Swap(value) => value,
        Atomic::Add(value) => old.wrapping_add(value),
        Atomic::And(value) => old & value,
        Atomic::Or(value) => old | value,
        Atomic::Xor(value) => old ^ value,
        Atomic::CompareSwap { expected, new } if old == expected & u64::MAX >> (64 - 8 * width) => new,
        Atomic::CompareSwap { .. } | Atomic::Fetch => old,
    }
}
