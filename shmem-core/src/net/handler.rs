//! Carries out a batch at its target.

use std::sync::atomic::{Ordering, fence};

use super::active_message::{ActiveMessage, KeyReply};
use super::channel_queue;
use super::match_queue::{MatchQueue, TaggedMessage};
use super::segments::Segments;
use crate::data::copy;
use crate::memory::space::Space;
use crate::os::cpu;

/// About as many misses as a core keeps under way.
const PREFETCHED: usize = 32;

/// What a batch can reach.
#[derive(Clone, Copy)]
pub struct Handler {
    pub space: &'static Space,
    pub match_queue: &'static MatchQueue,
    /// How many PEs this host has.
    pub slots: usize,
}

impl Handler {
    /// Carries out the messages in order, and fills `reply`. Every message is checked against its segment first;
    /// `None` means that one was malformed or out of bounds, and that the rest were skipped.
    pub fn execute(
        &self,
        from: usize,
        mut batch: &[u64],
        mut reply: &mut [u8],
        mut key: impl FnMut(usize, usize) -> KeyReply,
    ) -> Option<()> {
        let (space, mut segments, mut unfetched) = (self.space, Segments::new(self.space, self.slots), batch);
        // One by one, scattered atomics would each wait for their miss.
        for _ in 0..PREFETCHED.min(batch.len()) {
            prefetch_next(&mut segments, &mut unfetched);
        }
        while !batch.is_empty() {
            prefetch_next(&mut segments, &mut unfetched);
            let message = ActiveMessage::decode(&mut batch)?;
            let result = reply.split_off_mut(..message.reply_len())?;
            // SAFETY: `find` vouches for the segment's side, and `decode` and `reply_len` for the other.
            unsafe {
                match message {
                    ActiveMessage::Put { offset, data, len } => copy::bytes(segments.find(offset, len)?, data, len),
                    ActiveMessage::Get { offset, len, .. } => {
                        copy::bytes(result.as_mut_ptr(), segments.find(offset, len)?, len)
                    }
                    ActiveMessage::Atomic { offset, op, width, into } => {
                        let word = segments.find(offset, width).filter(|_| offset & (width - 1) == 0)?;
                        if into.is_some() {
                            result.copy_from_slice(&op.apply(word, width, true).to_ne_bytes());
                        } else {
                            op.apply(word, width, false);
                        }
                    }
                    ActiveMessage::Tagged { tag: channel_queue::TAG, word, data, len, .. } => {
                        self.match_queue.channels.deposit(word, std::slice::from_raw_parts(data, len))
                    }
                    ActiveMessage::Tagged { tag, word, stamp, data, len } => {
                        let data = std::slice::from_raw_parts(data, len).to_vec();
                        self.match_queue.deposit(from, tag, TaggedMessage { word, stamp, data });
                    }
                    ActiveMessage::Section { offset, section } => {
                        // A copy goes to the call, so that the original can stay in registers.
                        let mut copy = segments.clone();
                        section.execute(&mut copy, offset, result.as_mut_ptr())?;
                        segments = copy;
                    }
                    ActiveMessage::Key { offset, rail, .. } => {
                        result.copy_from_slice(bytemuck::bytes_of(&key(rail.into(), offset)))
                    }
                    ActiveMessage::Exit { status } => {
                        (0..self.slots).for_each(|slot| space.control(slot).order_exit(status))
                    }
                }
            }
            // Keeps the sender's order, which its fences rely on. Pairs with the acquiring loads of the waits.
            fence(Ordering::Release);
        }
        segments.wake_neighbours();
        Some(())
    }
}

/// Takes a message off `batch`, and starts to fetch its target.
#[inline(always)]
fn prefetch_next(segments: &mut Segments, batch: &mut &[u64]) {
    if let Some(place) = ActiveMessage::skip(batch)
        && let Some(target) = segments.find(place, 1)
    {
        cpu::prefetch_for_write(target);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::memory::space::Layout;
    use crate::memory::{HUGE_PAGE, globals};

    const LAYOUT: Layout = Layout { globals: 1 << 30, scratch: HUGE_PAGE, heap: HUGE_PAGE, globals_shared: false };

    /// Words that make plausible messages near the end of the heap, where a missed check faults.
    fn word() -> impl Strategy<Value = u64> {
        let head = (LAYOUT.len() as u64 - 300..LAYOUT.len() as u64 + 40, 0u64..10, prop_oneof![0u64..64, Just(255)]);
        let extreme = prop::sample::select(vec![u64::MAX, 1 << 63, (1 << 63) - 1, 1 << 62, 1 << 32, -8i64 as u64]);
        prop_oneof![head.prop_map(|(offset, kind, argument)| offset << 16 | kind << 8 | argument), 0u64..40, extreme]
    }

    /// A section message, which has too many fields to arise from `word` alone.
    fn section() -> impl Strategy<Value = Vec<u64>> {
        let field = || prop_oneof![9 => 0u64..9, 1 => word()];
        let head = (1..300u64, 0u64..4, 0u64..7, field(), prop_oneof![Just(0), field()], 0u64..41);
        (head, prop::collection::vec(field(), 0..40)).prop_map(|((back, action, list, run, unit, scale), rest)| {
            let first = (LAYOUT.len() as u64 - back) << 16 | 9 << 8;
            [&[first, list << 32 | action, run, unit, 0, scale, 3, 3], &rest[..]].concat()
        })
    }

    #[test]
    fn arbitrary_batches_stay_inside_the_segment() {
        let segments = [globals::new_segment().unwrap()];
        let space: &Space = Box::leak(Box::new(Space::map(LAYOUT, 0x20_0000_0000, &segments, 0).unwrap()));
        let target = Handler { space, match_queue: Box::leak(Box::default()), slots: 1 };
        let config = ProptestConfig {
            cases: 20_000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        };
        proptest!(config, |(batch in prop_oneof![prop::collection::vec(word(), 1..12), section()])| {
            let mut reply = [7; 300];
            target.execute(0, &batch, &mut reply[..256], |_, _| [0; 3]);
            prop_assert_eq!(&reply[256..], &[7; 44]);
        });
        let put = |offset: usize| {
            let mut batch = [0u64; 8];
            // SAFETY: the batch has room, and the data is 8 bytes.
            let len = unsafe {
                ActiveMessage::Put { offset, data: [1; 8].as_ptr(), len: 8 }.encode(batch.as_mut_ptr().cast())
            };
            target.execute(0, &batch[..len / 8], &mut [], |_, _| [0; 3])
        };
        assert_eq!([put(LAYOUT.len() - 8), put(LAYOUT.len() - 7), put(LAYOUT.globals - 8)], [Some(()), None, None]);
    }
}
