//! Where the batches of a [`channel`](crate::channel) wait, from any sender and in order of arrival.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::tuning::{SMALLEST_CHANNEL_BATCH, SPARE_CHANNEL_BATCHES};

/// No team has this tag. The word of a message that has it is its channel's number.
pub const TAG: u64 = u64::MAX - 1;

/// A vector of bytes that starts at a multiple of 16.
#[derive(Default)]
pub struct AlignedBytes {
    units: Vec<u128>,
    len: usize,
}

impl AlignedBytes {
    pub fn extend(&mut self, bytes: &[u8]) {
        let end = self.len + bytes.len();
        if size_of_val(&*self.units) < end {
            self.units.resize(end.div_ceil(size_of::<u128>()), 0);
        }
        bytemuck::cast_slice_mut(&mut self.units)[self.len..end].copy_from_slice(bytes);
        self.len = end;
    }

    #[inline]
    pub fn get(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.units)[..self.len]
    }

    pub fn get_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.units)[..self.len]
    }
}

#[derive(Default)]
pub struct ChannelQueue {
    batches: Mutex<Vec<AlignedBytes>>,
    /// Spares a poller the lock. Relaxed: the lock orders the batches.
    has_batches: AtomicBool,
    /// The C library would give the pages of freed batches back to the system, and fault them in again.
    spares: Mutex<Vec<AlignedBytes>>,
}

impl ChannelQueue {
    pub fn copy_of(&self, bytes: &[u8]) -> AlignedBytes {
        let spare = (bytes.len() >= SMALLEST_CHANNEL_BATCH / 2).then(|| self.spares.lock().pop());
        let mut copy = spare.flatten().unwrap_or_default();
        copy.extend(bytes);
        copy
    }

    pub fn recycle(&self, batch: AlignedBytes) {
        if batch.len >= SMALLEST_CHANNEL_BATCH / 2 {
            let mut spares = self.spares.lock();
            if spares.len() < SPARE_CHANNEL_BATCHES {
                spares.push(AlignedBytes { len: 0, ..batch });
            }
        }
    }

    #[inline]
    pub fn has_batches(&self) -> bool {
        self.has_batches.load(Relaxed)
    }

    pub fn take_all(&self) -> Vec<AlignedBytes> {
        let mut batches = self.batches.lock();
        self.has_batches.store(false, Relaxed);
        std::mem::take(&mut batches)
    }
}

/// By the numbers of their channels.
#[derive(Default)]
pub struct ChannelQueues(Mutex<FxHashMap<u64, Arc<ChannelQueue>>>);

impl ChannelQueues {
    pub fn open(&self, channel: u64) -> Arc<ChannelQueue> {
        self.0.lock().entry(channel).or_default().clone()
    }

    pub fn close(&self, channel: u64) {
        self.0.lock().remove(&channel);
    }

    /// Credits may still come for a channel that has been closed. They are dropped.
    pub fn deposit(&self, channel: u64, bytes: &[u8]) {
        let Some(queue) = self.0.lock().get(&channel).cloned() else { return };
        let batch = queue.copy_of(bytes);
        let mut batches = queue.batches.lock();
        batches.push(batch);
        queue.has_batches.store(true, Relaxed);
    }
}
