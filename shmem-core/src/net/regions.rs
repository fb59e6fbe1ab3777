//! Registers the segment with the provider, a chunk at a time, when RMA first needs each one.

use std::ops::Range;

use rustc_hash::FxHashMap;
use shmem_ofi::{Access, Endpoint, Region};

use crate::memory::space::Space;
use crate::net::active_message::KeyReply;

pub struct Regions {
    space: &'static Space,
    pins: bool,
    /// By the start of the chunk. `None` where registration failed, as under a low `ulimit -l`: batches serve there.
    chunks: FxHashMap<usize, Option<Region>>,
}

impl Regions {
    pub fn new(space: &'static Space, pins: bool) -> Self {
        Self { space, pins, chunks: FxHashMap::default() }
    }

    /// The offsets of the chunk that holds `offset`. Chunks that are pinned cost memory, so those are small.
    pub fn chunk_around(&self, offset: usize) -> Option<Range<usize>> {
        let (part, len) = (self.space.part_around(offset)?, if self.pins { 16 << 20 } else { 1 << 30 });
        let start = offset - (offset - part.start) % len;
        Some(start..part.end.min(start + len))
    }

    pub fn region(&mut self, endpoint: &mut Endpoint, chunk: Range<usize>) -> Option<&Region> {
        let register = || {
            let start = self.space.checked(chunk.start, chunk.len())?;
            let set_pinned = |is_pinned| {
                if self.pins {
                    self.space.set_pinned(start.addr()..start.addr() + chunk.len(), is_pinned);
                }
            };
            // Pages must not be given back while the provider pins them, so the promise comes first.
            set_pinned(true);
            // SAFETY: the segment stays mapped, and pinned pages stay in place.
            let region = unsafe { endpoint.register(start, chunk.len(), Access::Remote) };
            if let Err(error) = &region {
                tracing::warn!(%error, ?chunk, "no RMA for this chunk");
                set_pinned(false);
            }
            region.ok()
        };
        self.chunks.entry(chunk.start).or_insert_with(register).as_ref()
    }

    pub fn key(&mut self, endpoint: &mut Endpoint, offset: usize) -> KeyReply {
        let region = self.chunk_around(offset).and_then(|chunk| self.region(endpoint, chunk));
        region.map(Region::remote).map_or([0; 3], |remote| [1, remote.address, remote.key])
    }

    /// Abandons the regions with the endpoint.
    pub fn close(&mut self) {
        self.chunks.drain().for_each(std::mem::forget);
    }
}
