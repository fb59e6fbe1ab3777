//! An all-gather made of a launcher's puts, fences and gets.
//!
//! With few speakers, each listener gets every speaker's value. With more, the first of each group of speakers gets its
//! group's values and puts them as one, and so on up a tree, so that nobody reads more than a group at each level.

use std::ops::Range;

use crate::{Error, Gather, Speakers};

/// After a PMIx fence a get stays within the host, whereas each further fence sends all earlier values again.
pub const PMIX_FAN_IN: usize = 1024;

/// A launcher's table of values.
pub trait Store {
    /// The size of a group: about as many gets as take the time of a fence.
    const FAN_IN: usize;

    /// Publishes any bytes under a short key of `[a-z0-9-]`, once. `rank` is the caller's.
    fn put(&mut self, rank: usize, key: &str, value: &[u8]) -> Result<(), Error>;

    /// Waits for every rank. What they have put is then readable.
    fn fence(&mut self) -> Result<(), Error>;

    fn get(&mut self, rank: usize, key: &str) -> Result<Vec<u8>, Error>;
}

/// What a stretch of the tree's leaves have said, after the index at which that stretch ends.
type Part = (usize, Vec<Vec<u8>>);

/// The leaves are the speakers if those are known, and otherwise all ranks.
struct Tree<'a, S> {
    store: &'a mut S,
    gather: &'a Gather<'a>,
    rank: usize,
}

impl<S: Store> Tree<'_, S> {
    fn key(&self, level: usize) -> String {
        format!("{}-{level}", self.gather.round)
    }

    fn publish(&mut self, level: usize, part: &Part) -> Result<(), Error> {
        let key = self.key(level);
        self.store.put(self.rank, &key, &postcard2::to_vec(part).expect("it can be encoded"))
    }

    fn read(&mut self, level: usize, leaves: Range<usize>) -> Result<Vec<Vec<u8>>, Error> {
        let (key, mut said, mut leaf) = (self.key(level), Vec::new(), leaves.start);
        while leaf < leaves.end {
            let rank = match self.gather.speakers {
                Speakers::Known(ranks) => ranks[leaf],
                Speakers::Unknown { .. } => leaf,
            };
            match postcard2::from_bytes::<Part>(&self.store.get(rank, &key)?) {
                Ok((end, values)) if end > leaf => {
                    said.extend(values);
                    leaf = end;
                }
                _ => return Err(Error::unreadable()),
            }
        }
        Ok(said)
    }
}

pub fn all_gather<S: Store>(store: &mut S, rank: usize, size: usize, gather: &Gather) -> Result<Vec<Vec<u8>>, Error> {
    let (leaves, own_leaf, own_run) = match &gather.speakers {
        Speakers::Known(ranks) => {
            let leaf = ranks.binary_search(&rank).ok();
            (ranks.len(), leaf, leaf.map_or(0..0, |leaf| leaf..leaf + 1))
        }
        Speakers::Unknown { run } => (size, Some(rank), run.clone()),
    };
    let mut tree = Tree { store, gather, rank };
    // A reader starts at the first leaf of a group and jumps from run to run, so it looks nowhere else.
    if own_leaf.is_some_and(|leaf| leaf == own_run.start || leaf % S::FAN_IN == 0) {
        tree.publish(0, &(own_run.end, gather.mine.into_iter().map(<[u8]>::to_vec).collect()))?;
    }
    tree.store.fence()?;
    let (mut level, mut span) = (0, S::FAN_IN);
    while span < leaves {
        if let Some(first) = own_leaf.filter(|leaf| leaf % span == 0) {
            let end = leaves.min(first + span);
            let said = tree.read(level, first..end)?;
            tree.publish(level + 1, &(end, said))?;
        }
        tree.store.fence()?;
        level += 1;
        span *= S::FAN_IN;
    }
    if gather.listens { tree.read(level, 0..leaves) } else { Ok(Vec::new()) }
}
