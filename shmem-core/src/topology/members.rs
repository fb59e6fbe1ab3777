//! An ordered list of PEs, with translation both ways in constant time.

use std::sync::Arc;

use rustc_hash::FxHashMap;

#[derive(Clone)]
pub struct Members {
    len: u32,
    start: i32,
    stride: i32,
    /// For members that are not evenly spaced.
    list: Option<Arc<List>>,
}

struct List {
    pes: Vec<u32>,
    ranks: FxHashMap<u32, u32>,
}

impl Members {
    /// `pes` are distinct, and at least one.
    pub fn new(pes: Vec<u32>) -> Self {
        let step = |pair: &[u32]| pair[1] as i32 - pair[0] as i32;
        let (len, start, stride) = (pes.len() as u32, pes[0] as i32, pes.get(..2).map_or(1, step));
        let uneven = pes.windows(2).any(|pair| step(pair) != stride);
        let list = uneven.then(|| Arc::new(List { ranks: pes.iter().copied().zip(0..).collect(), pes }));
        Self { len, start, stride, list }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// The world number of a rank that a user gave.
    #[inline(always)]
    pub fn get(&self, rank: i32) -> Option<usize> {
        match &self.list {
            None => ((rank as u32) < self.len).then(|| (self.start + rank * self.stride) as usize),
            Some(list) => list.pes.get(rank as usize).map(|&pe| pe as usize),
        }
    }

    #[inline]
    pub fn pe(&self, rank: usize) -> usize {
        self.get(rank as i32).expect("the rank is in the team")
    }

    pub fn rank_of(&self, pe: usize) -> Option<usize> {
        if let Some(list) = &self.list {
            return list.ranks.get(&(pe as u32)).map(|&rank| rank as usize);
        }
        let rank = (pe as i32 - self.start) / self.stride;
        (self.get(rank) == Some(pe)).then_some(rank as usize)
    }

    /// Equal for equal members alone. It starts with its own length, so that a first piece tells whether more follow.
    pub fn description(&self) -> Vec<u32> {
        let list = self.list.as_ref().map_or(&[][..], |list| &list.pes);
        [&[list.len() as u32, self.len, self.start as u32, self.stride as u32], list].concat()
    }
}
