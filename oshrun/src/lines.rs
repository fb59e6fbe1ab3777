//! Cuts one of a child's output streams at the ends of lines.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};

use crate::events::{self, READ_SIZE};

/// A longer line is passed on in pieces.
const MAX_LINE: usize = 4 << 20;
/// The most that an unprivileged program can make a pipe hold.
const MAX_PIPE: usize = 1 << 20;

pub struct Lines {
    pipe: Option<File>,
    unfinished: Vec<u8>,
    /// Whether to pass on unfinished lines too.
    eager: bool,
}

impl Lines {
    pub fn new(pipe: Option<File>, eager: bool) -> Lines {
        Lines { pipe, unfinished: Vec::new(), eager }
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(File::as_fd)
    }

    /// Reads once, and returns the lines that this completes.
    pub fn read(&mut self) -> Vec<u8> {
        let old = self.unfinished.len();
        events::read_some(&mut self.pipe, &mut self.unfinished);
        let end = match self.unfinished[old..].iter().rposition(|&byte| byte == b'\n') {
            _ if self.eager || self.pipe.is_none() => self.unfinished.len(),
            Some(newline) => old + newline + 1,
            None if self.unfinished.len() >= MAX_LINE => self.unfinished.len(),
            None => return Vec::new(),
        };
        let rest = self.unfinished.split_off(end);
        std::mem::replace(&mut self.unfinished, rest)
    }

    /// Everything written so far. The reads are counted, since a PE's child may go on writing.
    pub fn drain(&mut self) -> Vec<u8> {
        for _ in 0..=MAX_PIPE / READ_SIZE {
            if events::read_some(&mut self.pipe, &mut self.unfinished) < READ_SIZE {
                break;
            }
        }
        std::mem::take(&mut self.unfinished)
    }
}
