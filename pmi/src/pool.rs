//! An all-gather under `oshrun`, whose fence brings every host a pool of all the words that ranks have shared.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;

use crate::wire::MAX_LINE;
use crate::{Error, Gather};

/// Bytes in a word, which with its request must fit a line.
const PIECE: usize = MAX_LINE / 2;

pub trait Pool {
    fn share(&mut self, word: &str) -> Result<(), Error>;

    fn fence(&mut self) -> Result<(), Error>;

    /// The words that were shared before the last fence, in any order and each ended by a newline.
    fn collect(&mut self) -> Result<Vec<u8>, Error>;
}

pub fn all_gather(pool: &mut impl Pool, rank: usize, gather: &Gather) -> Result<Vec<Vec<u8>>, Error> {
    if let Some(mine) = gather.mine {
        for index in 0..mine.len().div_ceil(PIECE).max(1) {
            let piece = &mine[index * PIECE..mine.len().min((index + 1) * PIECE)];
            pool.share(&format!("{rank}:{index}:{}", BASE64.encode(piece)))?;
        }
    }
    pool.fence()?;
    if gather.listens { parse(&pool.collect()?) } else { Ok(Vec::new()) }
}

/// The values in a pool, in rank order.
pub fn parse(pool: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let parse_word = |word: &str| -> Option<(usize, usize, Vec<u8>)> {
        let (rank, rest) = word.split_once(':')?;
        let (index, digits) = rest.split_once(':')?;
        Some((rank.parse().ok()?, index.parse().ok()?, BASE64.decode(digits).ok()?))
    };
    let words = str::from_utf8(pool).map_err(|_| Error::unreadable())?.lines();
    let mut pieces: Vec<_> = words.map(parse_word).collect::<Option<_>>().ok_or_else(Error::unreadable)?;
    pieces.sort_unstable_by_key(|&(rank, index, _)| (rank, index));
    let mut values = Vec::new();
    for of_one_rank in pieces.chunk_by(|a, b| a.0 == b.0) {
        values.push(of_one_rank.iter().map(|(_, _, piece)| piece.as_slice()).collect::<Vec<_>>().concat());
    }
    Ok(values)
}
