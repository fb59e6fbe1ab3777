//! The memory of a board, which one member holds for all.

use std::sync::atomic::Ordering::Relaxed;

use super::{BODY, HEAD_LEN, LINE};
use crate::memory::space::Scratch;
use crate::runtime::Runtime;
use crate::topology::hosts::Hosts;
use crate::tuning::{NARROW_BODY, WIDE_BOARD, WIDE_BODY};

/// How much data a post has room for.
#[derive(Clone, Copy)]
pub enum Width {
    Usual,
    Wide,
    /// Only for a board in levels.
    Narrow,
}

/// After its head, a board has two headers for each row, a counter for each group, and two bodies for each row.
#[derive(Clone, Copy)]
pub struct Shape {
    pub members: usize,
    /// 0 for a flat board.
    pub groups: usize,
    pub width: Width,
}

impl Shape {
    pub fn new(hosts: &Hosts, width: Width) -> Self {
        let groups = hosts.levels.as_ref().filter(|levels| levels.on_board).map_or(0, |levels| levels.groups);
        Self { members: hosts.locals.len(), groups, width }
    }

    /// The offset and the shape that a `BoardBlock::place` stands for.
    pub fn at(hosts: &Hosts, place: usize) -> (usize, Self) {
        (place & !3, Self::new(hosts, [Width::Usual, Width::Wide, Width::Narrow][place & 3]))
    }

    /// One for each member, and in levels one more for the release.
    pub fn rows(self) -> usize {
        self.members + usize::from(self.groups > 0)
    }

    /// The size of a cell in words: its header, and data that is short enough. Two members share one cache line,
    /// which halves the time of a barrier; more would fight over it.
    pub fn cell_words(self) -> usize {
        if self.members <= 2 { 2 } else { LINE / 8 }
    }

    /// The length of the headers and the counters, which must be zero at first. A counter has two cache lines to itself,
    /// as processors fetch lines in pairs.
    pub fn words_len(self) -> usize {
        (self.rows() * 2 * self.cell_words() * 8).next_multiple_of(2 * LINE) + self.groups * 2 * LINE
    }

    pub fn body_len(self) -> usize {
        match self.width {
            Width::Usual => BODY,
            Width::Wide => (WIDE_BOARD / (2 * self.members) / LINE * LINE).clamp(BODY, WIDE_BODY),
            Width::Narrow => NARROW_BODY,
        }
    }

    pub fn len(self) -> usize {
        HEAD_LEN + self.words_len() + self.rows() * 2 * self.body_len()
    }
}

pub struct BoardBlock {
    runtime: &'static Runtime,
    scratch: Scratch,
    width: Width,
}

impl BoardBlock {
    /// Unless it `is_needed`, a member that holds many boards leaves this one to another.
    pub fn reserve(runtime: &'static Runtime, hosts: &Hosts, is_needed: bool) -> Option<Self> {
        let (held, room) = (runtime.teams.board_bytes.load(Relaxed), runtime.space.layout.scratch);
        let mut shape = Shape::new(hosts, Width::Usual);
        if runtime.crowded && held + WIDE_BOARD <= room / 64 {
            shape.width = Width::Wide;
        } else if shape.groups > 0 && held + shape.len() > room / 8 {
            shape.width = Width::Narrow;
        }
        // The rest is for the collectives of the teams that exist.
        let limit = if is_needed { room / 6 * 5 } else { room / 4 };
        let scratch = (held + shape.len() <= limit).then(|| runtime.space.try_scratch(shape.len()))??;
        scratch.dst().part(0, HEAD_LEN + shape.words_len()).zero();
        runtime.teams.board_bytes.fetch_add(shape.len(), Relaxed);
        Some(Self { runtime, scratch, width: shape.width })
    }

    pub fn len(&self) -> usize {
        self.scratch.dst().len()
    }

    /// What the other members need to know: the block's offset, and in its two low bits the width.
    pub fn place(&self) -> usize {
        self.scratch.offset() | self.width as usize
    }
}

impl Drop for BoardBlock {
    fn drop(&mut self) {
        self.runtime.teams.board_bytes.fetch_sub(self.len(), Relaxed);
    }
}
