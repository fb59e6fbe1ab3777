//! The parts of the segment that are registered with one endpoint: each large block whole, and the rest a chunk at a
//! time, when RMA first needs it.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use rustix::process::{Resource, getrlimit};
use shmem_ofi::{Access, Buffer, Local, Port, Region, RmaAddress, tracing};

use super::Net;
use super::active_message::KeyReply;
use super::engine::NETWORK;
use crate::memory::pin::Pin;
use crate::memory::space::Space;
use crate::tuning::{CHUNK_LEN, PINNED_CHUNK_LEN};
use crate::{fail, report};

/// How every PE divides its segment.
#[derive(Clone, Copy)]
pub struct Chunks {
    pub space: &'static Space,
    /// Whether the provider pins what is registered.
    pub pins: bool,
}

impl Chunks {
    /// The offsets of the chunk that holds `offset`.
    pub fn around(self, offset: usize) -> Option<Range<usize>> {
        let (part, len) = (self.space.part_around(offset)?, if self.pins { PINNED_CHUNK_LEN } else { CHUNK_LEN });
        let start = offset - (offset - part.start) % len;
        Some(start..part.end.min(start + len))
    }

    /// Whether the chunk at `start` lies wholly within these offsets.
    pub fn is_within(self, start: usize, offsets: &Range<usize>) -> bool {
        offsets.contains(&start) && self.around(start).is_some_and(|chunk| chunk.end <= offsets.end)
    }
}

struct Registration {
    region: Region,
    end: usize,
    /// Keeps the pages in place for a provider that pins them.
    _pin: Option<Pin>,
}

pub struct Regions {
    chunks: Chunks,
    /// By their first offsets. A chunk is `None` if it was refused, as under a low `ulimit -l`: batches serve there.
    by_chunk: FxHashMap<usize, Option<Registration>>,
    by_block: BTreeMap<usize, Registration>,
    /// Where a read puts a byte that nobody wants.
    sink: Option<Buffer>,
}

impl Regions {
    pub fn new(chunks: Chunks) -> Self {
        Self { chunks, by_chunk: FxHashMap::default(), by_block: BTreeMap::new(), sink: None }
    }

    /// `None` means that the segment has no such offsets.
    fn register<T>(&self, port: &mut Port<T>, offsets: Range<usize>) -> Option<Result<Registration, shmem_ofi::Error>> {
        let Chunks { space, pins } = self.chunks;
        let start = space.checked(offsets.start, offsets.len())?;
        let pin = pins.then(|| space.pin(start.addr()..start.addr() + offsets.len()));
        // SAFETY: the segment stays mapped, and the pin keeps its pages in place until after the deregistration.
        let region = unsafe { port.register(start, offsets.len(), Access::Remote) };
        Some(region.map(|region| Registration { region, end: offsets.end, _pin: pin }))
    }

    fn chunk<T>(&mut self, port: &mut Port<T>, chunk: Range<usize>) -> Option<&Region> {
        if !self.by_chunk.contains_key(&chunk.start) {
            let registration = self.register(port, chunk.clone())?;
            if let Err(error) = &registration {
                tracing::warn!(%error, ?chunk, "no RMA for this chunk");
                // The PEs of a host have the same limit, so the first to meet it speaks for all. Relaxed: it guards
                // nothing else.
                if !self.chunks.space.control(0).host.has_explained_pins.swap(true, Relaxed) {
                    let line = format_args!("some memory is copied and not reached by RDMA, which is slower: {error}");
                    report(NETWORK, line);
                }
            }
            self.by_chunk.insert(chunk.start, registration.ok());
        }
        self.by_chunk[&chunk.start].as_ref().map(|registration| &registration.region)
    }

    /// The answer to a peer that asks for the key of the chunk around `offset`.
    pub fn key_reply<T>(&mut self, port: &mut Port<T>, offset: usize) -> KeyReply {
        let region = self.chunks.around(offset).and_then(|chunk| self.chunk(port, chunk));
        region.map(Region::remote).map_or([0; 3], |remote| [1, remote.address, remote.key])
    }

    /// The descriptor of a local buffer that lies in one block or chunk.
    pub fn descriptor<T>(&mut self, port: &mut Port<T>, address: usize, len: usize) -> Option<*mut c_void> {
        let offset = self.chunks.space.offset(address, len)?;
        if let Some((_, block)) = self.by_block.range(..=offset).next_back()
            && offset + len <= block.end
        {
            return Some(block.region.descriptor());
        }
        let chunk = self.chunks.around(offset).filter(|chunk| offset + len <= chunk.end)?;
        self.chunk(port, chunk).map(Region::descriptor)
    }

    #[inline]
    pub fn sink<T>(&mut self, port: &mut Port<T>) -> Local {
        self.sink.get_or_insert_with(|| port.buffer(8).unwrap_or_else(|error| fail(NETWORK, error))).local(1)
    }

    fn bytes_in_blocks(&self) -> usize {
        self.by_block.iter().map(|(start, block)| block.end - start).sum()
    }

    /// Registers a block whole.
    fn add_block<T>(&mut self, port: &mut Port<T>, block: Range<usize>) -> Option<RmaAddress> {
        let registration = self.register(port, block.clone())?;
        tracing::debug!(?block, error = ?registration.as_ref().err(), "registers a block whole");
        Some(self.by_block.entry(block.start).or_insert(registration.ok()?).region.remote())
    }

    /// Deregisters the blocks that start within these offsets, and with `chunks_too` the chunks that lie within them.
    ///
    /// # Safety
    /// No operation uses those bytes, and no peer will use those keys.
    unsafe fn remove<T>(&mut self, port: &mut Port<T>, offsets: &Range<usize>, chunks_too: bool) {
        let chunks = self.chunks;
        let blocks = self.by_block.extract_if(offsets.clone(), |_, _| true).map(|(_, block)| block);
        let inner = self.by_chunk.extract_if(|&start, _| chunks_too && chunks.is_within(start, offsets));
        for registration in blocks.chain(inner.filter_map(|(_, chunk)| chunk)) {
            // SAFETY: the caller's promise. The pin is dropped afterwards.
            unsafe { port.deregister(registration.region) };
        }
    }
}

impl Net {
    /// Registers a block of our own whole, if the adapter carries out RMA and pinning it leaves memory to spare.
    pub fn register_block(&self, offsets: Range<usize>) -> Option<RmaAddress> {
        let is_wanted = self.limits.hardware_rma && (!self.limits.pins || self.may_pin(&offsets));
        is_wanted.then(|| self.add_block(offsets)).flatten()
    }

    fn add_block(&self, offsets: Range<usize>) -> Option<RmaAddress> {
        let Chunks { space, pins } = self.chunks;
        // The pages come first. Under the engine's lock, they would keep this PE silent for as long as that takes.
        let start = space.address(space.my_slot, offsets.start).addr();
        let _pins = pins.then(|| space.pin_and_populate(start..start + offsets.len()));
        let mut engine = self.lock();
        let (port, regions) = engine.port_and_regions();
        regions.add_block(port, offsets)
    }

    /// Half of the limit on locked memory is left to buffers and chunks, unless that limit does not bind this process,
    /// as with `CAP_IPC_LOCK`. A trial with the start of the block shows that, and commits little if it fails.
    fn may_pin(&self, block: &Range<usize>) -> bool {
        let total = self.lock().port_and_regions().1.bytes_in_blocks() + block.len();
        let limit = getrlimit(Resource::Memlock).current.map_or(usize::MAX, |limit| limit as usize);
        let try_beyond_limit = || {
            let trial = block.start..block.end - (total - limit - 1).min(block.len() - 1);
            let is_taken = self.add_block(trial.clone()).is_some();
            // SAFETY: the block is not in use yet, and no peer has been told the key.
            unsafe { self.deregister(&trial, false) };
            is_taken
        };
        total <= self.chunks.space.pin_budget()
            && (total <= limit / 2 || total > limit && *self.is_limit_waived.get_or_init(try_beyond_limit))
    }

    /// Does [`Regions::remove`] on every endpoint.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn deregister(&self, offsets: &Range<usize>, chunks_too: bool) {
        // SAFETY: the caller's promise.
        let remove = |port: &mut _, regions: &mut Regions| unsafe { regions.remove(port, offsets, chunks_too) };
        self.lanes.iter().for_each(|lane| lane.with_regions(remove));
        let mut engine = self.lock();
        engine.solo.forget_shortcuts();
        let (port, regions) = engine.port_and_regions();
        remove(port, regions);
    }
}
