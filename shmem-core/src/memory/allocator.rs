//! Hands out ranges of offsets. The records lie outside the memory that they describe, and the choice of a range
//! depends only on the live blocks, so PEs that make the same calls get the same offsets.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

/// Every block's start and length are multiples of this, which suits any C type.
pub const GRAIN: usize = 16;

/// Padding that puts the same index of neighbouring arrays into different cache sets. On huge pages, arrays whose
/// lengths are powers of two would share them all, and a loop over many of them would take up to three times as long.
const STAGGERS: [usize; 2] = [(9 << 10) + 64, (1 << 10) + 64];
/// Padding is at most this part of its block, which keeps all of it within the heap's margin.
const STAGGER_SHARE: usize = 24;
/// How many gaps are tried that are long enough for a block but may not suit its alignment. So a search stays short.
const TIGHT_TRIES: usize = 8;

#[derive(Clone, Copy)]
struct Block {
    len: usize,
    /// Below it, and freed with it. A small block that came between large ones would split their space for good.
    padding: usize,
}

#[derive(Default)]
pub struct Allocator {
    /// Whether large blocks get padding.
    staggers: bool,
    /// Everything from here up is free.
    top: usize,
    live: FxHashMap<usize, Block>,
    /// The free ranges below `top`, as start and length.
    gaps: BTreeMap<usize, usize>,
    /// The same as length and start, with whether `new_gaps` has reported the gap.
    gaps_by_len: BTreeMap<(usize, usize), bool>,
}

impl Allocator {
    pub fn new(staggers: bool) -> Self {
        Self { staggers, ..Self::default() }
    }

    /// Frees every block.
    pub fn clear(&mut self) {
        *self = Self::new(self.staggers);
    }

    pub fn top(&self) -> usize {
        self.top
    }

    pub fn len_of(&self, start: usize) -> Option<usize> {
        self.live.get(&start).map(|block| block.len)
    }

    /// The block that holds `offset`. Its time grows with the number of blocks.
    pub fn block_around(&self, offset: usize) -> Option<Range<usize>> {
        self.live.iter().map(|(&start, block)| start..start + block.len).find(|block| block.contains(&offset))
    }

    pub fn is_in_gap(&self, offset: usize) -> bool {
        self.gaps.range(..=offset).next_back().is_some_and(|(start, len)| offset < start + len)
    }

    /// The gaps of `least_len` or more that have changed since the last call.
    pub fn new_gaps(&mut self, least_len: usize) -> impl Iterator<Item = Range<usize>> {
        let long = self.gaps_by_len.range_mut((least_len, 0)..);
        long.filter_map(|(&(len, start), seen)| (!std::mem::replace(seen, true)).then_some(start..start + len))
    }

    /// Has `new_gaps` report every gap again.
    pub(crate) fn renew_gaps(&mut self) {
        self.gaps_by_len.values_mut().for_each(|seen| *seen = false);
    }

    /// The best fit that ends at or below `limit`. `align` is a power of two.
    pub fn allocate(&mut self, len: usize, align: usize, limit: usize) -> Option<usize> {
        let len = len.checked_next_multiple_of(GRAIN)?;
        let fits = |&&(gap_len, start): &&(usize, usize)| start.next_multiple_of(align) - start <= gap_len - len;
        let from_len = |len: usize| self.gaps_by_len.range((len, 0)..).map(|(gap, _)| gap);
        let search =
            || from_len(len).take(TIGHT_TRIES).find(fits).or_else(|| from_len(len.saturating_add(align)).next());
        let gap = if self.gaps.is_empty() { None } else { search() };
        let from = gap.map_or(self.top, |&(_, start)| start);
        // In a gap, a block is padded only to fill it, as when it returns to its old place.
        let fills = |start: &usize| gap.map_or(from > 0, |&(gap_len, _)| start + len == from + gap_len);
        let padded = self.stagger(len, align).map(|padding| (from + padding).next_multiple_of(align)).filter(fills);
        let start = padded.or_else(|| from.checked_next_multiple_of(align))?;
        let padding = padded.map_or(0, |start| start - from);
        self.take(from, start - padding..start.checked_add(len)?, limit)?;
        self.live.insert(start, Block { len, padding });
        Some(start)
    }

    fn stagger(&self, len: usize, align: usize) -> Option<usize> {
        STAGGERS.into_iter().find(|padding| self.staggers && padding.saturating_add(align) <= len / STAGGER_SHARE)
    }

    /// A fit that starts at or above `floor`, which is aligned: `floor` itself if it can be, and else the lowest, except
    /// that gaps with no room to spare for the alignment may be passed over.
    pub fn allocate_from(&mut self, floor: usize, len: usize, align: usize, limit: usize) -> Option<usize> {
        let len = len.checked_next_multiple_of(GRAIN)?;
        let from = self.lowest_gap(floor, len, align).unwrap_or(self.top);
        let start = from.max(floor).next_multiple_of(align);
        self.take(from, start..start.checked_add(len)?, limit)?;
        self.live.insert(start, Block { len, padding: 0 });
        Some(start)
    }

    /// Two searches take turns, and the first to finish decides. One goes through the gaps in order, and is quick where
    /// many fit. The other goes through the lengths that are enough, and is quick where few do.
    fn lowest_gap(&self, floor: usize, len: usize, align: usize) -> Option<usize> {
        let fits = |from: usize, gap_len: usize| {
            (from + gap_len).saturating_sub(from.max(floor).next_multiple_of(align)) >= len
        };
        let first = self.gaps.range(..floor).next_back().map_or(floor, |(&start, _)| start);
        let (mut lowest, mut least_len) = (None, len);
        for (step, (&from, &gap_len)) in self.gaps.range(first..).enumerate() {
            if fits(from, gap_len) {
                return Some(from);
            }
            // The gaps around the floor are always tried in order.
            if step == 0 {
                continue;
            }
            let Some((&(next_len, _), _)) = self.gaps_by_len.range((least_len, 0)..).next() else { break };
            let of_that_len = self.gaps_by_len.range((next_len, floor)..(next_len + 1, 0)).map(|(gap, _)| gap.1);
            lowest = of_that_len.take(TIGHT_TRIES).find(|&from| fits(from, next_len)).into_iter().chain(lowest).min();
            least_len = next_len + 1;
        }
        lowest
    }

    /// Changes the length of a live block where it is, if there is room.
    pub fn resize(&mut self, start: usize, len: usize, limit: usize) -> Option<()> {
        let (old, new) = (self.len_of(start)?, len.checked_next_multiple_of(GRAIN)?);
        if new > old {
            self.take(start + old, start + old..start.checked_add(new)?, limit)?;
        } else if new < old {
            self.give_back(start + new..start + old);
        }
        self.live.get_mut(&start)?.len = new;
        Some(())
    }

    /// The length of the block, or `None` if none starts there.
    pub fn free(&mut self, start: usize) -> Option<usize> {
        let Block { len, padding } = self.live.remove(&start)?;
        self.give_back(start - padding..start + len);
        Some(len)
    }

    /// Takes `wanted` out of the free range that starts at `from`.
    fn take(&mut self, from: usize, wanted: Range<usize>, limit: usize) -> Option<()> {
        if from == self.top {
            self.top = Some(wanted.end).filter(|&end| end <= limit)?;
        } else {
            let end = self.gaps.get(&from).map(|len| from + len).filter(|&end| wanted.end <= end)?;
            self.remove_gap(from);
            self.add_gap(wanted.end..end);
        }
        self.add_gap(from..wanted.start);
        Some(())
    }

    fn give_back(&mut self, mut range: Range<usize>) {
        let before = if self.gaps.is_empty() { None } else { self.gaps.range(..range.start).next_back() };
        let adjoining = before.map(|(&start, &len)| (start, len)).filter(|&(start, len)| start + len == range.start);
        if range.end == self.top {
            self.top = range.start - adjoining.map_or(0, |(start, _)| self.remove_gap(start));
            return;
        }
        range.end += self.remove_gap(range.end);
        if let Some((start, len)) = adjoining {
            // Its entry in `gaps` is overwritten.
            self.gaps_by_len.remove(&(len, start));
            range.start = start;
        }
        self.add_gap(range);
    }

    #[inline]
    fn add_gap(&mut self, gap: Range<usize>) {
        if !gap.is_empty() {
            self.gaps.insert(gap.start, gap.len());
            self.gaps_by_len.insert((gap.len(), gap.start), false);
        }
    }

    /// The length of the gap that started there, or 0.
    fn remove_gap(&mut self, start: usize) -> usize {
        let Some(len) = self.gaps.remove(&start) else { return 0 };
        self.gaps_by_len.remove(&(len, start));
        len
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn equal_arrays_start_in_different_cache_sets_and_fit_the_margin() {
        for len in (15..28).map(|power| 1 << power) {
            let mut allocator = Allocator::new(true);
            let starts = [(); 32].map(|()| allocator.allocate(len, 64, 32 * len / 16 * 17).unwrap());
            assert_eq!(BTreeSet::from(starts.map(|start| start % 4096)).len(), 32, "{len}");
            allocator.free(starts[5]);
            assert!([(); 2].iter().all(|()| allocator.allocate(len / 2, 64, 0).is_some()), "{len}");
        }
    }

    #[test]
    fn padding_does_not_let_a_small_block_split_the_heap() {
        const LEN: usize = 32 << 20;
        let (mut allocator, limit) = (Allocator::new(true), 3 * LEN / 16 * 17);
        let starts = [(); 3].map(|()| allocator.allocate(LEN, 64, limit).unwrap());
        allocator.free(starts[1]);
        assert_eq!(allocator.allocate(LEN, 64, limit), Some(starts[1]));
        allocator.allocate(8, GRAIN, limit).unwrap();
        starts.into_iter().for_each(|start| _ = allocator.free(start));
        assert_eq!(allocator.allocate(3 * LEN, 64, limit), Some(0));
    }

    /// Alignment leaves a gap behind every other block. A search through all of them would not end in time.
    #[test]
    fn a_search_from_a_floor_passes_over_gaps_that_are_too_short() {
        let mut allocator = Allocator::new(false);
        for pair in 0..100_000 {
            assert_eq!(allocator.allocate_from(0, 48, GRAIN, usize::MAX), Some(128 * pair));
            assert_eq!(allocator.allocate_from(0, 64, 64, usize::MAX), Some(128 * pair + 64));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn blocks_never_overlap_and_all_space_returns(
            steps in prop::collection::vec(
                (0..4, prop_oneof![1usize..3000, Just(32 << 10), 1usize..300_000], 4u32..10, any::<Index>()),
                1..120,
            ),
        ) {
            const LIMIT: usize = 2_000_000;
            let (mut allocator, mut blocks) = (Allocator::new(true), Vec::<Range<usize>>::new());
            for (action, len, log_align, pick) in steps {
                if action < 2 || blocks.is_empty() {
                    let floor = pick.index(LIMIT) >> log_align << log_align;
                    let start = if action == 1 {
                        let start_in = |from: usize| from.max(floor).next_multiple_of(1 << log_align);
                        let room = len.next_multiple_of(GRAIN);
                        let lowest = allocator.gaps.iter().find(|&(&from, gap)| start_in(from) + room <= from + gap);
                        prop_assert_eq!(allocator.lowest_gap(floor, room, 1 << log_align), lowest.map(|gap| *gap.0));
                        allocator.allocate_from(floor, len, 1 << log_align, LIMIT)
                    } else {
                        allocator.allocate(len, 1 << log_align, LIMIT)
                    };
                    prop_assert!(action != 1 || start.is_none_or(|start| start >= floor));
                    prop_assert!(start.is_none_or(|start| start % (1 << log_align) == 0));
                    blocks.extend(start.map(|start| start..start + len));
                } else if action == 2 {
                    let block = blocks.swap_remove(pick.index(blocks.len()));
                    prop_assert!(allocator.free(block.start).is_some() && allocator.free(block.start).is_none());
                } else {
                    let block = pick.get_mut(&mut blocks);
                    if allocator.resize(block.start, len, LIMIT).is_some() {
                        block.end = block.start + len;
                    }
                }
                let gaps = allocator.gaps.iter().map(|(&start, len)| start..start + len);
                let mut ranges: Vec<_> = blocks.iter().cloned().chain(gaps).collect();
                ranges.sort_by_key(|range| range.start);
                prop_assert!(ranges.windows(2).all(|pair| pair[0].end <= pair[1].start) && allocator.top() <= LIMIT);
            }
            blocks.iter().for_each(|block| _ = allocator.free(block.start));
            prop_assert_eq!(allocator.allocate(LIMIT, GRAIN, LIMIT), Some(0));
        }
    }
}
