//! Every threshold at which the runtime changes its way of doing something, with the reason for it.

// Transfers and waits

/// An accumulate adds at most this many bytes in one hold of its target's lock, which is some microseconds of work.
pub const ACCUMULATED_AT_ONCE: usize = 64 << 10;
