//! Tells sanitizers what they cannot see for themselves. Their functions are looked up at run time, so one build of the
//! library serves programs with and without them.

pub mod memory;
pub mod threads;
