use std::os::fd::AsFd;

use super::*;
use crate::memory::globals::new_segment;
use crate::memory::huge::Support;
use crate::memory::numa::Turns;
use crate::memory::residency::is_full;

fn arena(pages: usize, huge_pages: usize) -> Arena {
    let (len, segment) = (pages * HUGE_PAGE, new_segment().unwrap());
    rustix::fs::ftruncate(&segment, len as u64).unwrap();
    let mut mapping = Mapping::reserve(None, len + HUGE_PAGE).unwrap();
    let start = mapping.addresses().start.next_multiple_of(HUGE_PAGE);
    mapping.fill(start, len, segment.as_fd(), 0).unwrap();
    Arena::new(mapping.into(), start..start + len, huge_pages * HUGE_PAGE, None)
}

#[test]
fn large_blocks_get_huge_pages_up_to_the_limit_and_again_after_a_release() {
    // On some hosts it is right that they get none.
    let each = usize::from(Support::get().has_any() && Turns::of_this_thread().is_some());
    let mut arena = arena(20, 6);
    for _ in 0..2 {
        arena.allocate(4 * HUGE_PAGE, 1, false).unwrap();
        assert_eq!(arena.pages.huge_count(), 4 * each);
        arena.clear();
        assert_eq!(arena.pages.huge_count(), 0);
    }
    let counts = [4, 4].map(|pages| arena.allocate(pages * HUGE_PAGE, 1, false).map(|_| arena.pages.huge_count()));
    assert_eq!(counts, [Some(4 * each), Some(6 * each)]);
}

#[test]
fn pinned_pages_are_huge_beyond_the_limit() {
    let mut arena = arena(20, 2);
    let block = arena.allocate(8 * HUGE_PAGE, 1, false).unwrap();
    assert_eq!(arena.pages.huge_count(), 0);
    arena.pin(block..block + 8 * HUGE_PAGE);
    assert_eq!(arena.pages.huge_count(), if Support::get().has_any() { 8 } else { 0 });
}

#[test]
fn a_freed_page_stays_until_its_last_pin_has_gone() {
    let mut arena = arena(8, 0);
    let [block, _above] = [3 * HUGE_PAGE, 16].map(|len| arena.allocate(len, 1, false).unwrap());
    arena.pages.zero(0..3 * HUGE_PAGE, KEPT_FREE_BYTES);
    let pins = [block..block + 2 * HUGE_PAGE, block + HUGE_PAGE..block + 2 * HUGE_PAGE];
    let in_memory = || [0, 1, 2].map(|page| is_full(block + page * HUGE_PAGE));
    pins.iter().for_each(|pin| arena.pin(pin.clone()));
    arena.free_keeping(block, 0);
    assert_eq!(in_memory(), [true, true, false]);
    arena.unpin(pins[0].clone());
    assert_eq!(in_memory(), [false, true, false]);
    arena.unpin(pins[1].clone());
    assert_eq!(in_memory(), [false; 3]);
}
