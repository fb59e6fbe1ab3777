//! Values of any length and content in the tables of PMI-1 and PMI-2, which hold short words.

use base64::Engine;
// Launchers cut a value at a space, and Cray's also at `=` and `;`.
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;

use crate::store::Store;
use crate::{Error, compression};

/// Bytes in a piece. A value is limited to 1,023 characters, and Slurm takes a whole request in one read of 1,024.
const PIECE: usize = 672;

/// A piece starts with a letter that says whether another follows.
const MORE: char = 'm';
const LAST: char = 'z';

/// A table that all ranks, and any MPI library, share.
pub trait TextStore {
    fn put(&mut self, key: &str, value: &str) -> Result<(), Error>;

    fn fence(&mut self) -> Result<(), Error>;

    fn get(&mut self, key: &str) -> Result<Option<String>, Error>;
}

pub fn pieces(value: &[u8]) -> Vec<String> {
    let packed = compression::pack(value);
    let last = packed.len().div_ceil(PIECE) - 1;
    let encode = |(index, piece)| format!("{}{}", if index < last { MORE } else { LAST }, BASE64.encode(piece));
    packed.chunks(PIECE).enumerate().map(encode).collect()
}

/// Undoes [`pieces`], given the way to fetch each by its index.
pub fn join(mut fetch: impl FnMut(usize) -> Result<String, Error>) -> Result<Vec<u8>, Error> {
    let mut packed = Vec::new();
    for index in 0.. {
        let piece = fetch(index)?;
        let digits = piece.strip_prefix([MORE, LAST]).ok_or_else(Error::unreadable)?;
        BASE64.decode_vec(digits, &mut packed).map_err(|_| Error::unreadable())?;
        if piece.starts_with(LAST) {
            break;
        }
    }
    compression::unpack(&packed)
}

fn piece_key(rank: usize, key: &str, index: usize) -> String {
    format!("ferrite-{rank}-{key}-{index}")
}

impl<T: TextStore> Store for T {
    const FAN_IN: usize = 32;

    fn put(&mut self, rank: usize, key: &str, value: &[u8]) -> Result<(), Error> {
        for (index, piece) in pieces(value).iter().enumerate() {
            TextStore::put(self, &piece_key(rank, key, index), piece)?;
        }
        Ok(())
    }

    fn fence(&mut self) -> Result<(), Error> {
        TextStore::fence(self)
    }

    fn get(&mut self, rank: usize, key: &str) -> Result<Vec<u8>, Error> {
        join(|index| TextStore::get(self, &piece_key(rank, key, index))?.ok_or_else(|| Error::missing(rank, key)))
    }
}
