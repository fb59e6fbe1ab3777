//! A target that is sent any batch. A message does just what the model does, or is refused and changes nothing.

use std::sync::LazyLock;

use parking_lot::Mutex;

use super::model::{Access, Effect, WINDOW};
use crate::memory::space::{Layout, Space};
use crate::memory::{HUGE_PAGE, globals};
use crate::net::Handler;
use crate::net::active_message::{self, ActiveMessage, KeyReply};
use crate::net::segments::slot_shift;

pub const LAYOUT: Layout = Layout { globals: 1 << 30, scratch: HUGE_PAGE, heap: HUGE_PAGE, globals_shared: false };
/// The room for a batch's reply.
const REPLY: usize = 1024;
/// Follows each buffer that the code under test writes, in this many words.
const GUARD: [u64; 8] = [0xa5a5_a5a5_a5a5_a5a5; 8];
/// The target, and a neighbour for which it is the gateway.
const SLOTS: usize = 2;
const SENDER: usize = 3;
const KEY: KeyReply = [1, 2, 3];

static TARGET: LazyLock<Mutex<Handler>> = LazyLock::new(|| {
    let segments = [(); SLOTS].map(|()| globals::new_segment().unwrap());
    rustix::fs::ftruncate(&segments[1], LAYOUT.len() as u64).unwrap();
    let space = Box::leak(Box::new(Space::map(LAYOUT, 0x30_0000_0000, &segments, 0).unwrap()));
    Mutex::new(Handler { space, match_queue: Box::leak(Box::default()), slots: SLOTS })
});

/// Returns how many messages were carried out. Their offsets count from the start of the model's window, which ends
/// where each segment does, so that small numbers lie on both sides of the bound.
pub fn check_batch(input: &[u8]) -> usize {
    let (target, base, mut batch) = (TARGET.lock(), LAYOUT.len() - WINDOW, super::words(input));
    let first: Vec<u8> = (0..SLOTS * WINDOW).map(|i| (i * 7 + i / 256) as u8).collect();
    let mut model = first.clone();
    set_window(&target, &first);

    let (mut done, mut count, mut replies, mut deposits) = (0, 0, Vec::new(), Vec::new());
    let is_refused = loop {
        let Some(head) = batch.get_mut(done) else { break false };
        *head = head.wrapping_add((base as u64) << 16);
        let mut rest = &batch[done..];
        let Some(message) = ActiveMessage::decode(&mut rest) else { break true };
        let words = &batch[done..batch.len() - rest.len()];
        check_round_trip(message, words.len());
        let room = REPLY - replies.len();
        let access = Access::of(message, words);
        let mut must_refuse = message.reply_len() > room;
        let label = Some((words[0] >> 16) as usize >> slot_shift(&LAYOUT)).filter(|&label| label <= SLOTS).unwrap_or(0);
        let (origin, in_window) = (label << slot_shift(&LAYOUT), label.saturating_sub(1) * WINDOW..);
        if let Some(access) = &access {
            let reach = access.reach().start - origin as i128..access.reach().end - origin as i128;
            let is_in_gap = (LAYOUT.globals as i128 / 2..LAYOUT.globals as i128).contains(&reach.start);
            let is_beyond = reach.start >= LAYOUT.len() as i128 || reach.end > LAYOUT.len() as i128;
            must_refuse |= reach.start < 0 || is_in_gap || is_beyond || access.effect == Effect::Invalid;
            if !must_refuse && reach.start < base as i128 {
                // A peer may write there, but this process's own variables and locks lie there.
                batch.truncate(done);
                break false;
            }
        }

        let (outcome, reply) = execute(&target, words, room);
        if outcome.is_none() {
            // The model does not know which types an accumulate may name.
            assert!(must_refuse || access.is_some_and(|access| access.effect == Effect::Accumulate), "{message:?}");
            break true;
        }
        assert!(!must_refuse, "{message:?} was carried out");
        let read = match access {
            Some(access) => access.apply(origin + base, &mut model[in_window.clone()], &window(&target)[in_window]),
            None => bytemuck::bytes_of(&KEY).to_vec(),
        };
        assert_eq!(window(&target), model, "{message:?}");
        assert_eq!(reply[..message.reply_len()], read[..message.reply_len()], "{message:?}");
        check_delivery(message, &reply[..message.reply_len()]);
        replies.extend(&reply[..message.reply_len()]);
        if let ActiveMessage::Tagged { tag, word, len, .. } = message
            && ![crate::net::channel_queue::TAG, crate::net::inbox::TAG].contains(&tag)
        {
            let tagged = target.match_queue.take(SENDER, tag).expect("the message has arrived");
            let data: &[u8] = bytemuck::cast_slice(&words[words.len() - len.div_ceil(8)..]);
            assert_eq!((tagged.word, &tagged.data[..]), (word, &data[..len]));
            assert_eq!(tagged.stamp, words[0] >> 16);
            deposits.push((tag, word));
        }
        (done, count) = (done + words.len(), count + 1);
    };
    assert_eq!(window(&target), model, "a refused message has changed memory");

    // All at once, the messages do what they did one by one.
    set_window(&target, &first);
    let (outcome, reply) = execute(&target, &batch, REPLY);
    assert_eq!((outcome.is_none(), &reply[..replies.len()], window(&target)), (is_refused, &replies[..], model));
    for (tag, word) in deposits {
        assert_eq!(target.match_queue.take(SENDER, tag).map(|tagged| tagged.word), Some(word));
    }
    count
}

fn execute(target: &Handler, batch: &[u64], room: usize) -> (Option<()>, Vec<u8>) {
    let guard = bytemuck::bytes_of(&GUARD);
    let mut reply = [&vec![0; room], guard].concat();
    let outcome = target.execute(SENDER, batch, &mut reply[..room], |_, _| KEY);
    assert_eq!(&reply[room..], guard, "the reply has overflowed");
    (outcome, reply)
}

/// A decoded message can be encoded again, in no more than the words that it came in, and then decodes to the same.
fn check_round_trip(message: ActiveMessage, words: usize) {
    // Encoding a section reads the sender's memory, at an address that the input gives.
    if matches!(message, ActiveMessage::Section { .. }) {
        return;
    }
    let encoded = encode(message);
    assert!(encoded.len() <= words, "{message:?} has grown");
    let mut rest = &encoded[..];
    let decoded = ActiveMessage::decode(&mut rest).expect("our own encoding is well formed");
    assert!(rest.is_empty() && encode(decoded) == encoded, "{message:?} became {decoded:?}");
    let has_data = matches!(message, ActiveMessage::Put { .. } | ActiveMessage::Tagged { .. });
    assert!(has_data || decoded == message, "{message:?} became {decoded:?}");
}

/// The sender of a message that fetches stores just its result, and refuses a reply that is too short.
fn check_delivery(mut message: ActiveMessage, reply: &[u8]) {
    let mut stored = vec![GUARD[0]; reply.len() / 8 + GUARD.len()];
    let (place, mut len) = (stored.as_mut_ptr().cast::<u8>(), reply.len());
    match &mut message {
        ActiveMessage::Get { into, .. } => *into = place,
        ActiveMessage::Atomic { into: Some(into), width, .. } => (*into, len) = (place, *width),
        ActiveMessage::Key { into, .. } => *into = place.cast(),
        _ => return,
    }
    let batch = encode(message);
    // SAFETY: we have encoded the message, and `stored` has room for its result.
    unsafe {
        assert!(reply.is_empty() || active_message::deliver(&batch, &reply[1..]).is_none());
        assert!(active_message::deliver(&batch, reply).is_some());
    }
    let (result, beyond) = bytemuck::cast_slice::<_, u8>(&stored).split_at(len);
    assert!(result == &reply[..len] && beyond.iter().all(|&byte| byte == GUARD[0] as u8), "{message:?}");
}

/// The message is not a section, and any data of its lies in a batch that is still in place.
fn encode(message: ActiveMessage) -> Vec<u64> {
    let room = message.max_len().div_ceil(8);
    let mut encoded = [&vec![0; room], &GUARD[..]].concat();
    // SAFETY: the words are aligned and have room, and the data is readable.
    let len = unsafe { message.encode(encoded.as_mut_ptr().cast()) };
    assert!(len <= message.max_len() && encoded[room..] == GUARD, "{message:?} took {len} bytes");
    encoded.truncate(len / 8);
    encoded
}

fn window_start(target: &Handler, slot: usize) -> *mut u8 {
    target.space.address(slot, LAYOUT.len() - WINDOW)
}

/// The windows of all slots, end to end.
fn window(target: &Handler) -> Vec<u8> {
    // SAFETY: the heaps are mapped, and only the holder of the lock on `TARGET` uses them.
    (0..SLOTS)
        .flat_map(|slot| unsafe { std::slice::from_raw_parts(window_start(target, slot), WINDOW) })
        .copied()
        .collect()
}

fn set_window(target: &Handler, bytes: &[u8]) {
    for (slot, bytes) in bytes.chunks(WINDOW).enumerate() {
        // SAFETY: as in `window`.
        unsafe { std::slice::from_raw_parts_mut(window_start(target, slot), WINDOW) }.copy_from_slice(bytes);
    }
}
