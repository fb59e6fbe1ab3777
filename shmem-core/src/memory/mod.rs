//! Symmetric memory. Each PE has one sparse `memfd`, its segment, which the other PEs of its host map.

pub mod allocator;
pub mod arena;
pub mod control;
pub mod globals;
pub mod image;
pub mod limits;
pub mod promotion;
pub mod rendezvous;
pub mod space;
pub mod window;

/// The size of a huge page, and the unit in which a segment is laid out and given back.
pub const HUGE_PAGE: usize = 2 << 20;
