//! The one way to compare arguments that do not fit in a call's word: members describe them, and the descriptions must
//! be equal byte for byte.

use super::call::Call;
use super::collect::collect;
use super::reduce::reduce;
use crate::Operator;
use crate::data::buffer::{Dst, Src};
use crate::team::log::SAME_CALLS;

/// Descriptions of up to this many words, with their length, take a single short reduction.
const FIRST_WORDS: usize = 8;

/// A member's description differs from this PE's. Every member has such an error.
#[derive(Debug, thiserror::Error)]
#[error("this PE calls {ours}, but PE {pe} calls {theirs}: {SAME_CALLS}")]
pub struct Disagreement {
    ours: String,
    /// Its number in the world.
    pub pe: usize,
    theirs: String,
}

/// Compares the members' descriptions, and replaces each of `votes` with the greatest that any member gave.
pub fn agree(call: &Call, description: &str, votes: &mut [u64]) -> Result<(), Disagreement> {
    let mut words = vec![0u64; FIRST_WORDS.max(1 + description.len().div_ceil(8))];
    words[0] = description.len() as u64;
    Dst::of(&mut words[1..]).copy_from(Src::of(description.as_bytes()));
    let (first, rest) = words.split_at(FIRST_WORDS);
    if are_equal(call, first, votes) && (rest.is_empty() || are_equal(call, rest, &mut [])) {
        return Ok(());
    }
    // A NUL ends each description.
    let mut all = Vec::new();
    let (buffer, own) = (&mut all, [description.replace('\0', " ").as_bytes(), &[0]].concat());
    let room = move |total| {
        // Moving the reference lets the result borrow from it.
        let buffer = buffer;
        buffer.resize(total, 0u8);
        Dst::of(buffer)
    };
    collect(call, room, Src::of(&own));
    let mut descriptions = all.split(|&byte| byte == 0).take(call.size()).enumerate();
    let (rank, theirs) = descriptions.find(|(_, theirs)| *theirs != description.as_bytes()).unwrap_or_default();
    Err(Disagreement {
        ours: description.into(),
        pe: call.team.members.pe(rank),
        theirs: String::from_utf8_lossy(theirs).into(),
    })
}

/// As `are_equal`, for one word, with no allocation.
pub fn is_common(call: &Call, word: u64) -> bool {
    let mut greatest = [word, !word];
    let buffer = Dst::of(&mut greatest);
    reduce(call, buffer, buffer.src(), Operator::max::<u64>());
    greatest[0] == !greatest[1]
}

/// A word is the same on all members if the greatest of it and the greatest of its complement are both this member's.
fn are_equal(call: &Call, words: &[u64], votes: &mut [u64]) -> bool {
    let own = || words.iter().flat_map(|&word| [word, !word]);
    let mut greatest = Vec::from_iter(own().chain(votes.iter().copied()));
    let buffer = Dst::of(&mut greatest);
    reduce(call, buffer, buffer.src(), Operator::max::<u64>());
    votes.copy_from_slice(&greatest[2 * words.len()..]);
    greatest.as_chunks().0[..words.len()].iter().all(|&[word, complement]| word == !complement)
}
