//! The job's PMI values and its fence.

use std::collections::HashMap;

use anyhow::{Result, ensure};

use crate::placement::Placement;
use crate::protocol::Batch;

const MAX_STORE_BYTES: usize = 1 << 30;
/// MPICH reads a reply into 1,024 bytes. With no mapping, it compares host names itself.
const MAX_MAPPING_BYTES: usize = 900;

pub struct Exchange {
    values: HashMap<String, String>,
    bytes: usize,
    /// What the PEs have shared for the current fence.
    pool: String,
    size: usize,
    in_fence: usize,
    /// The first PE to end. No fence after that can be met.
    departed: Option<usize>,
}

impl Exchange {
    pub fn new(placement: &Placement) -> Exchange {
        let mapping = Some(placement.process_mapping()).filter(|mapping| mapping.len() <= MAX_MAPPING_BYTES);
        let values = mapping.into_iter().map(|mapping| ("PMI_process_mapping".into(), mapping)).collect();
        Exchange { values, bytes: 0, pool: String::new(), size: placement.size(), in_fence: 0, departed: None }
    }

    /// Returns the pool if this completes the fence.
    pub fn add(&mut self, batch: Batch) -> Result<Option<String>> {
        for (key, value) in batch.puts {
            self.bytes += key.len() + value.len() + 2 * size_of::<String>();
            self.values.insert(key, value);
        }
        self.pool += &batch.pool;
        let bytes = self.bytes + self.pool.len();
        ensure!(bytes <= MAX_STORE_BYTES, "the PEs have put more than {} MiB into PMI", MAX_STORE_BYTES >> 20);
        ensure!(batch.entered <= self.size - self.in_fence, "more PEs have entered a fence than the job has");
        self.in_fence = (self.in_fence + batch.entered) % self.size;
        Ok((batch.entered > 0 && self.in_fence == 0).then(|| std::mem::take(&mut self.pool)))
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.values.get(key).cloned()
    }

    pub fn depart(&mut self, rank: usize) {
        self.departed.get_or_insert(rank);
    }

    /// A PE that has ended while others wait for it.
    pub fn awaited_in_vain(&self) -> Option<usize> {
        self.departed.filter(|_| self.in_fence > 0)
    }
}
