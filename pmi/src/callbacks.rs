//! A launcher made of a program's own all-gather, such as MPI's. The job of one PE is its simplest case.

use std::collections::HashMap;

use crate::{Error, Launcher};

/// Gathers the same number of bytes from every rank into the second slice, in rank order.
pub type Allgather = Box<dyn FnMut(&[u8], &mut [u8]) -> Result<(), Error> + Send>;

pub struct Callbacks {
    pub rank: usize,
    pub size: usize,
    pub allgather: Allgather,
    pub abort: Box<dyn FnMut(i32) + Send>,
}

pub fn from_callbacks(callbacks: Callbacks) -> Box<dyn Launcher> {
    let published = vec![HashMap::new(); callbacks.size];
    Box::new(Gatherer { callbacks, unsent: Vec::new(), published })
}

pub fn job_of_one() -> Box<dyn Launcher> {
    let allgather = Box::new(|mine: &[u8], all: &mut [u8]| {
        all.copy_from_slice(mine);
        Ok(())
    });
    from_callbacks(Callbacks { rank: 0, size: 1, allgather, abort: Box::new(|_| ()) })
}

/// An all-gather pads every rank's part to the longest, so long parts go in rounds that fill at most this much.
const ROUND_BYTES: usize = 16 << 20;
const LENGTH_BYTES: usize = size_of::<u32>();

struct Gatherer {
    callbacks: Callbacks,
    /// Keys and values in turn, each after its length.
    unsent: Vec<u8>,
    published: Vec<HashMap<Vec<u8>, Vec<u8>>>,
}

impl Gatherer {
    fn gather(&mut self, mine: &[u8]) -> Result<Vec<u8>, Error> {
        let mut all = vec![0; mine.len() * self.callbacks.size];
        (self.callbacks.allgather)(mine, &mut all)?;
        Ok(all)
    }

    fn gather_uneven(&mut self, mut mine: Vec<u8>) -> Result<Vec<Vec<u8>>, Error> {
        let lengths = self.gather(&encode_length(&mine)?)?;
        let lengths: Vec<usize> = lengths.as_chunks().0.iter().map(|&bytes| decode_length(bytes)).collect();
        if lengths.get(self.callbacks.rank) != Some(&mine.len()) {
            return Err(garbled());
        }
        mine.resize(lengths.iter().copied().max().unwrap_or(0), 0);
        let mut parts = vec![Vec::new(); lengths.len()];
        for round in mine.chunks((ROUND_BYTES / lengths.len()).max(1)) {
            let all = self.gather(round)?;
            for ((part, length), padded) in parts.iter_mut().zip(&lengths).zip(all.chunks(round.len())) {
                part.extend_from_slice(&padded[..padded.len().min(length - part.len())]);
            }
        }
        Ok(parts)
    }
}

fn encode_length(bytes: &[u8]) -> Result<[u8; LENGTH_BYTES], Error> {
    u32::try_from(bytes.len()).map(u32::to_le_bytes).map_err(|_| Error::new("start-up data exceeds 4 GiB"))
}

fn decode_length(bytes: [u8; LENGTH_BYTES]) -> usize {
    u32::from_le_bytes(bytes) as usize
}

fn take_item(rest: &mut &[u8]) -> Result<Vec<u8>, Error> {
    let (&length, tail) = rest.split_first_chunk().ok_or_else(garbled)?;
    let (item, tail) = tail.split_at_checked(decode_length(length)).ok_or_else(garbled)?;
    *rest = tail;
    Ok(item.to_vec())
}

fn garbled() -> Error {
    Error::new("the allgather callback did not deliver every rank's bytes in rank order")
}

impl Launcher for Gatherer {
    fn rank(&self) -> usize {
        self.callbacks.rank
    }

    fn size(&self) -> usize {
        self.callbacks.size
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<(), Error> {
        for item in [key.as_bytes(), value] {
            self.unsent.extend(encode_length(item)?);
            self.unsent.extend_from_slice(item);
        }
        Ok(())
    }

    fn fence(&mut self) -> Result<(), Error> {
        let mine = std::mem::take(&mut self.unsent);
        for (part, published) in self.gather_uneven(mine)?.iter().zip(&mut self.published) {
            let mut rest = part.as_slice();
            while !rest.is_empty() {
                published.insert(take_item(&mut rest)?, take_item(&mut rest)?);
            }
        }
        Ok(())
    }

    fn get(&mut self, rank: usize, key: &str) -> Result<Vec<u8>, Error> {
        let value = self.published.get(rank).and_then(|values| values.get(key.as_bytes()));
        value.cloned().ok_or_else(|| Error::missing(rank, key))
    }

    fn abort(&mut self, status: i32) {
        // It is the program's own, and no caller of ours is ready to be unwound.
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (self.callbacks.abort)(status)));
    }
}
