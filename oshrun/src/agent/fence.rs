//! Gathers what the PEs below an agent bring to a fence, so that it goes up in one message.

use std::time::{Duration, Instant};

use crate::link::Link;
use crate::protocol::{Batch, ToRoot};

/// How long a batch waits for the remaining PEs. The root has to learn that some are waiting, as another may have exited.
const PATIENCE: Duration = Duration::from_millis(100);
const MAX_BATCH_BYTES: usize = 1 << 20;

pub struct Fence {
    /// The PEs below this agent, and how many of them are in the fence.
    pes: usize,
    entered: usize,
    batch: Batch,
    bytes: usize,
    /// None while the batch is empty.
    due: Option<Instant>,
}

impl Fence {
    pub fn new(pes: usize) -> Fence {
        Fence { pes, entered: 0, batch: Batch::default(), bytes: 0, due: None }
    }

    /// Some PEs will reach the root by another way.
    pub fn excuse(&mut self, pes: usize) {
        self.pes = self.pes.saturating_sub(pes);
    }

    pub fn add(&mut self, Batch { entered, puts, pool }: Batch) {
        self.entered = self.entered.saturating_add(entered);
        self.bytes += pool.len() + puts.iter().map(|(key, value)| 2 + key.len() + value.len()).sum::<usize>();
        self.batch.entered = self.batch.entered.saturating_add(entered);
        self.batch.puts.extend(puts);
        self.batch.pool += &pool;
        self.due.get_or_insert_with(|| Instant::now() + PATIENCE);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.due
    }

    pub fn send_if_due(&mut self, parent: &mut Link) {
        let is_ready = self.entered >= self.pes || self.bytes >= MAX_BATCH_BYTES;
        if self.due.take_if(|due| is_ready || *due <= Instant::now()).is_some() {
            parent.send(&ToRoot::Batch(std::mem::take(&mut self.batch)));
            self.bytes = 0;
        }
    }

    /// The fence has been met, and the next begins.
    pub fn reopen(&mut self) {
        self.entered = 0;
    }
}
