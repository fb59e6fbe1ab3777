//! A launcher made of a program's own all-gather, such as MPI's. The job of one PE is its simplest case.

use crate::{Error, Gather, Launcher, compression};

/// Gathers the same number of bytes from every rank into the second slice, in rank order.
pub type Allgather = Box<dyn FnMut(&[u8], &mut [u8]) -> Result<(), Error> + Send>;

pub struct Callbacks {
    pub rank: usize,
    pub size: usize,
    pub allgather: Allgather,
    pub abort: Box<dyn FnMut(i32) + Send>,
}

pub fn from_callbacks(callbacks: Callbacks) -> Box<dyn Launcher> {
    Box::new(callbacks)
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

impl Callbacks {
    fn gather(&mut self, mine: &[u8]) -> Result<Vec<u8>, Error> {
        let mut all = vec![0; mine.len() * self.size];
        (self.allgather)(mine, &mut all)?;
        Ok(all)
    }

    fn gather_lengths(&mut self, mine: usize) -> Result<Vec<usize>, Error> {
        // No length travels as 0, so a callback that leaves a part unwritten is noticed.
        let mine = u32::try_from(mine + 1).map_err(|_| Error::new("start-up data exceeds 4 GiB"))?;
        let all = self.gather(&mine.to_le_bytes())?;
        let all = all.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes));
        if all.clone().any(|length| length == 0) || all.clone().nth(self.rank) != Some(mine) {
            return Err(Error::new("the allgather callback did not deliver every rank's bytes in rank order"));
        }
        Ok(all.map(|length| length as usize - 1).collect())
    }
}

impl Launcher for Callbacks {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn all_gather(&mut self, gather: &Gather) -> Result<Vec<Vec<u8>>, Error> {
        let mut mine = gather.mine.map(compression::pack).unwrap_or_default();
        let lengths = self.gather_lengths(mine.len())?;
        mine.resize(lengths.iter().copied().max().unwrap_or(0), 0);
        let mut parts = vec![Vec::new(); if gather.listens { self.size } else { 0 }];
        for round in mine.chunks((ROUND_BYTES / self.size).max(1)) {
            let all = self.gather(round)?;
            for ((part, length), padded) in parts.iter_mut().zip(&lengths).zip(all.chunks(round.len())) {
                part.extend_from_slice(&padded[..padded.len().min(length - part.len())]);
            }
        }
        parts.iter().filter(|part| !part.is_empty()).map(|part| compression::unpack(part)).collect()
    }

    fn abort(&mut self, status: i32) {
        // It is the program's own, and no caller of ours is ready to be unwound.
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (self.abort)(status)));
    }
}
