//! Registers the segment with the provider, a chunk at a time, when RMA first needs each one. Keeps the peers' keys.

use std::ops::Range;

use rustc_hash::FxHashMap;
use shmem_ofi::{Port, Region, RmaAddress};

use super::active_message::KeyReply;
use super::engine::NETWORK;
use super::transfer::register_chunk;
use super::{Config, Handler};
use crate::memory::space::Space;
use crate::report;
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
    /// Where the neighbours' segments are mapped.
    neighbours: Range<usize>,
    /// Whether the user is still to be told if a registration fails.
    will_warn: bool,
    /// By the start of the chunk. `None` where registration failed, as under a low `ulimit -l`: batches serve there.
    chunks: FxHashMap<usize, Option<Region>>,
    /// By the PE and the start of the chunk.
    keys: FxHashMap<(usize, usize), Key>,
}

impl Regions {
    pub fn new(config: &Config, pins: bool) -> Self {
        let Handler { space, slots, .. } = config.handler;
        let scratches = (0..slots).map(|slot| space.address(slot, space.layout.globals).addr());
        let starts =
            scratches.filter(|&scratch| space.offset(scratch, 1).is_none()).map(|at| at - space.layout.globals);
        let neighbours = starts.clone().min().unwrap_or(0)..starts.max().map_or(0, |last| last + space.layout.len());
        let (chunks, keys) = Default::default();
        Self { space, pins, neighbours, will_warn: config.is_leader, chunks, keys }
    }

    /// Whether the provider must not see this address. A neighbour may give its pages back, and a provider's cache of
    /// registrations, which watches only its own process, would go on using the old ones.
    pub fn is_off_limits(&self, address: usize) -> bool {
        self.pins && self.neighbours.contains(&address)
    }

    /// The offsets of the chunk that holds `offset`.
    pub fn chunk_around(&self, offset: usize) -> Option<Range<usize>> {
        let (part, len) = (self.space.part_around(offset)?, if self.pins { PINNED_CHUNK_LEN } else { CHUNK_LEN });
        let start = offset - (offset - part.start) % len;
        Some(start..part.end.min(start + len))
    }

    pub fn region<T>(&mut self, port: &mut Port<T>, chunk: Range<usize>) -> Option<&Region> {
        let register = || match register_chunk(port, self.space, chunk.clone(), self.pins)? {
            Ok(region) => Some(region),
            Err(error) => {
                tracing::warn!(%error, ?chunk, "no RMA for this chunk");
                if std::mem::take(&mut self.will_warn) {
                    report(
                        NETWORK,
                        format_args!("some memory is copied and not reached by RDMA, which is slower: {error}"),
                    );
                }
                None
            }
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
