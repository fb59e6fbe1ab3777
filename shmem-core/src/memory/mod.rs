//! Symmetric memory. Each PE has one sparse `memfd`, its segment, which the other PEs of its host map.

pub mod accumulator;
pub mod allocator;
pub mod arena;
mod backing;
pub mod control;
#[expect(unsafe_code)]
pub mod fork;
#[expect(unsafe_code)]
pub mod globals;
pub mod huge;
pub mod image;
pub mod limits;
#[expect(unsafe_code)]
mod mapping;
pub mod numa;
mod pages;
#[expect(unsafe_code)]
pub mod peer_map;
pub mod pin;
pub mod program;
pub mod promotion;
pub mod rendezvous;
mod residency;
pub mod segment;
pub mod sizing;
#[expect(unsafe_code)]
pub mod space;
pub mod views;

/// The size of a huge page, and the unit in which a segment is laid out and given back.
pub const HUGE_PAGE: usize = 2 << 20;
