//! Registers the segment with the provider, a chunk at a time, when RMA first needs each one. Keeps the peers' keys.

use std::ops::Range;

use rustc_hash::FxHashMap;
use shmem_ofi::{Access, Port, Region, RmaAddress};

use super::active_message::KeyReply;
use crate::memory::space::Space;
use crate::tuning::{CHUNK_LEN, PINNED_CHUNK_LEN};

/// What is known of a chunk of a peer's segment.
#[derive(Clone, Copy)]
pub enum Key {
    /// The peer has not been asked yet.
    Unknown,
    /// The peer could not register it.
    Refused,
    /// RMA reaches its first byte here.
    At(RmaAddress),
}

pub struct Regions {
    pub space: &'static Space,
    pins: bool,
    /// By the start of the chunk. `None` where registration failed, as under a low `ulimit -l`: batches serve there.
    chunks: FxHashMap<usize, Option<Region>>,
    /// By the PE and the start of the chunk.
    keys: FxHashMap<(usize, usize), Key>,
}

impl Regions {
    pub fn new(space: &'static Space, pins: bool) -> Self {
        Self { space, pins, chunks: FxHashMap::default(), keys: FxHashMap::default() }
    }

    /// The offsets of the chunk that holds `offset`.
    pub fn chunk_around(&self, offset: usize) -> Option<Range<usize>> {
        let (part, len) = (self.space.part_around(offset)?, if self.pins { PINNED_CHUNK_LEN } else { CHUNK_LEN });
        let start = offset - (offset - part.start) % len;
        Some(start..part.end.min(start + len))
    }

    pub fn region<T>(&mut self, port: &mut Port<T>, chunk: Range<usize>) -> Option<&Region> {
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
            let region = unsafe { port.register(start, chunk.len(), Access::Remote) };
            if let Err(error) = &region {
                tracing::warn!(%error, ?chunk, "no RMA for this chunk");
                set_pinned(false);
            }
            region.ok()
        };
        self.chunks.entry(chunk.start).or_insert_with(register).as_ref()
    }

    /// The answer to a peer that asks for the key of the chunk around `offset`.
    pub fn key_reply<T>(&mut self, port: &mut Port<T>, offset: usize) -> KeyReply {
        let region = self.chunk_around(offset).and_then(|chunk| self.region(port, chunk));
        region.map(Region::remote).map_or([0; 3], |remote| [1, remote.address, remote.key])
    }

    pub fn key(&self, pe: usize, chunk_start: usize) -> Key {
        self.keys.get(&(pe, chunk_start)).copied().unwrap_or(Key::Unknown)
    }

    pub fn learn_key(&mut self, pe: usize, chunk_start: usize, [exists, address, key]: KeyReply) -> Key {
        let key = if exists == 0 { Key::Refused } else { Key::At(RmaAddress { address, key }) };
        self.keys.insert((pe, chunk_start), key);
        key
    }
}
