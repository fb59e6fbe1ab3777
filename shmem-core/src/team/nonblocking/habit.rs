//! Whether a program computes while a team's collectives are under way.
//!
//! Waking a worker costs many times a short collective, and gains nothing if the program waits at once. So a start wakes
//! one only if the program computed last time. After a wrong guess, the workers' next look finds the operation.

use std::time::{Duration, Instant};

use crate::tuning::WORTH_A_WORKER;

pub struct Habit {
    /// When the program last left the library with an operation under way.
    left_at: Instant,
    computes: bool,
    /// Whether it has computed since it last had no operation under way.
    has_computed: bool,
}

impl Habit {
    pub fn new() -> Self {
        Self { left_at: Instant::now(), computes: true, has_computed: false }
    }

    pub fn computes(&self) -> bool {
        self.computes
    }

    pub fn time_away(&self) -> Duration {
        self.left_at.elapsed()
    }

    pub fn note_leaving(&mut self) {
        self.left_at = Instant::now();
    }

    pub fn note_return(&mut self) {
        if self.time_away() > WORTH_A_WORKER {
            self.note_computing();
        }
    }

    pub fn note_computing(&mut self) {
        (self.computes, self.has_computed) = (true, true);
    }

    pub fn note_all_complete(&mut self) {
        self.computes = std::mem::take(&mut self.has_computed);
    }
}
