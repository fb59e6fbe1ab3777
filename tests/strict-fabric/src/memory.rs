//! Registered memory, and the rules for using it.

use std::collections::HashMap;
use std::ffi::c_int;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fastrand::Rng;
use rustix::mm::{Advice, madvise};
use rustix::param::page_size;

use crate::abi::*;
use crate::counts::Tally;
use crate::operation::Target;
use crate::personality::Cache;
use crate::settings::{SETTINGS, personality};

/// How much of a region one spot check covers.
const SPOT: usize = 1 << 20;
/// The most regions that a process can have. A key that the provider chooses is a region's slot, modulo this.
pub const SLOTS: usize = 1 << 16;
/// As the default of `FI_MR_CACHE_MAX_COUNT`.
const CACHE_ENTRIES: usize = 1024;

/// Peers read these from the process's memory, as an adapter reads its own tables.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Region {
    pub key: u64,
    start: usize,
    /// Zero in a free slot.
    len: usize,
    rights: u64,
    pub domain: usize,
    /// One more than the index of the endpoint that it is bound to, or zero.
    pub endpoint: usize,
    pub enabled: u64,
}

impl Region {
    fn range(&self) -> Range<usize> {
        self.start..self.start + self.len
    }

    fn check(&self, what: &str, start: usize, len: usize, right: u64) -> Result<(), String> {
        let range = self.range();
        if start < range.start || start.checked_add(len).is_none_or(|end| end > range.end) {
            Err(format!("{len} bytes at {start:#x} lie outside {range:#x?}, the region of their {what}"))
        } else if self.rights & right != right {
            Err(format!("the region of the {what} lacks access {:#x}", right & !self.rights))
        } else {
            Ok(())
        }
    }

    /// The address that a peer's operation names, when it comes through this endpoint of this domain.
    pub fn locate(&self, target: Target, len: usize, right: u64, via: (usize, usize)) -> Result<usize, String> {
        let demands = |mode| personality().mr_mode & mode != 0;
        if self.len == 0 || self.key != target.key || self.domain != via.0 {
            return Err(format!("the key for {:#x} is not that of an open region of the domain", target.address));
        }
        if demands(FI_MR_ENDPOINT) && (self.enabled == 0 || self.endpoint != via.1 + 1) {
            return Err("the key is that of a region which is not enabled on the endpoint".into());
        }
        let start = (target.address as usize).wrapping_add(if demands(FI_MR_VIRT_ADDR) { 0 } else { self.start });
        self.check("key", start, len, right).map(|()| start)
    }
}

/// A buffer in the user's process, with the descriptor that came with it.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Buffer {
    pub start: usize,
    pub len: usize,
    pub descriptor: usize,
}

impl Buffer {
    pub fn load(&self) -> Vec<u8> {
        if self.len == 0 {
            return Vec::new();
        }
        // SAFETY: libfabric's contract gives the provider the buffers of an operation.
        unsafe { std::slice::from_raw_parts(self.start as *const u8, self.len) }.to_vec()
    }

    pub fn store(&self, bytes: &[u8]) {
        assert!(bytes.len() <= self.len);
        if !bytes.is_empty() {
            // SAFETY: as in `load`.
            unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), self.start as *mut u8, bytes.len()) }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Domain {
    pub index: usize,
    pub adapter: usize,
    pub mr_mode: c_int,
}

pub struct Memory {
    /// It never moves, as peers know its address.
    table: Vec<Region>,
    free_slots: Vec<usize>,
    /// The slots of the open regions, by descriptor. No descriptor is given twice.
    open: HashMap<usize, usize>,
    last_descriptor: usize,
    /// Ranges that a domain has pinned before. Nothing leaves it on `munmap`, so it serves only to count.
    cache: Vec<(usize, Range<usize>)>,
}

impl Memory {
    pub fn new() -> Memory {
        let table = Vec::with_capacity(SLOTS);
        Memory { table, free_slots: Vec::new(), open: HashMap::new(), last_descriptor: 0xde5c << 48, cache: Vec::new() }
    }

    pub fn table_address(&self) -> usize {
        self.table.as_ptr() as usize
    }

    /// Gives the descriptor. `key` is the one that the user asks for.
    pub fn register(
        &mut self,
        domain: Domain,
        buffer: Buffer,
        rights: u64,
        mut key: u64,
        tally: &mut Tally,
    ) -> Result<usize, i32> {
        let (Buffer { start, len, .. }, own) = (buffer, personality());
        require!(len > 0, "an empty region");
        if rights & FI_REMOTE_WRITE != 0 && SETTINGS.no_pins {
            return Err(libc::ENOMEM);
        }
        if own.mr_mode & FI_MR_PROV_KEY == 0 && self.with_key(domain.index, key).is_some() {
            return Err(FI_ENOKEY as i32);
        }
        self.pin(domain, buffer, rights, own.cache == Cache::All, tally)?;

        let slot = self.free_slots.pop().unwrap_or(self.table.len());
        require!(slot < SLOTS, "more than {SLOTS} regions are open");
        if own.mr_mode & FI_MR_PROV_KEY != 0 {
            key = fastrand::u64(1..u64::MAX >> (80 - 8 * own.key_bytes)) * SLOTS as u64 + slot as u64;
        }
        let region = Region { key, start, len, rights, domain: domain.index, endpoint: 0, enabled: 0 };
        match self.table.get_mut(slot) {
            Some(free) => *free = region,
            None => self.table.push(region),
        }
        self.last_descriptor += 1;
        self.open.insert(self.last_descriptor, slot);
        Ok(self.last_descriptor)
    }

    /// Brings in every page, as pinning does. Like verbs, refuses memory that is unmapped or lacks the access.
    fn pin(&mut self, domain: Domain, buffer: Buffer, rights: u64, caches: bool, tally: &mut Tally) -> Result<(), i32> {
        if !pins() {
            return Ok(());
        }
        let writable = rights & (FI_RECV | FI_READ | FI_REMOTE_WRITE) != 0;
        let advice = if writable { Advice::LinuxPopulateWrite } else { Advice::LinuxPopulateRead };
        let pages = pages(buffer.start..buffer.start + buffer.len);
        tally.faulted_in += absent_bytes(&pages).unwrap_or(0);
        // SAFETY: populating changes no contents.
        unsafe { madvise(pages.start as *mut _, pages.len(), advice) }.map_err(|_| libc::EFAULT)?;

        let covers = |(owner, known): &(usize, Range<usize>)| {
            *owner == domain.index && known.start <= pages.start && pages.end <= known.end
        };
        if caches && self.cache.iter().any(covers) {
            return Ok(());
        }
        tally.registrations += 1;
        if caches {
            self.cache.insert(0, (domain.index, pages));
            self.cache.truncate(CACHE_ENTRIES);
        }
        Ok(())
    }

    /// What a provider does with a buffer that has no descriptor, if it demands none. It copies a short one.
    pub fn pin_implicitly(&mut self, domain: Domain, buffer: Buffer, right: u64, tally: &mut Tally) -> Result<(), i32> {
        let own = personality();
        if buffer.descriptor != 0 || !pins() || (buffer.len <= own.inject && right != FI_READ) || buffer.len == 0 {
            return Ok(());
        }
        if SETTINGS.no_implicit_pins && right != FI_RECV {
            return Err(libc::ENOMEM);
        }
        self.pin(domain, buffer, right, own.cache != Cache::None, tally)
    }

    pub fn region(&mut self, descriptor: usize) -> &mut Region {
        &mut self.table[self.open[&descriptor]]
    }

    pub fn with_key(&self, domain: usize, key: u64) -> Option<Region> {
        self.table.iter().copied().find(|region| region.len > 0 && region.domain == domain && region.key == key)
    }

    pub fn close(&mut self, descriptor: usize) {
        let slot = self.open.remove(&descriptor).expect("the region is open");
        require_pinned(std::mem::replace(&mut self.table[slot], Region::zeroed()).range());
        self.free_slots.push(slot);
    }

    /// `right` is what the operation does with the buffer.
    pub fn require_local(&self, domain: Domain, buffer: Buffer, right: u64) {
        let is_demanded = domain.mr_mode & FI_MR_LOCAL != 0;
        if buffer.len == 0 || (buffer.descriptor == 0 && !is_demanded) {
            return;
        }
        require!(buffer.descriptor != 0, "a local buffer has no descriptor");
        let region = self.open.get(&buffer.descriptor).map(|&slot| &self.table[slot]);
        let Some(region) = region.filter(|region| region.domain == domain.index) else {
            crate::broken(format_args!(
                "the descriptor for {:#x} is not that of an open region of the domain",
                buffer.start
            ))
        };
        let needs_enabling = is_demanded && domain.mr_mode & FI_MR_ENDPOINT != 0;
        require!(region.enabled != 0 || !needs_enabling, "the descriptor is that of a region which is not enabled");
        if let Err(rule) = region.check("descriptor", buffer.start, buffer.len, right) {
            crate::broken(format_args!("{rule}"));
        }
        require_pinned(buffer.start..buffer.start + buffer.len);
    }

    /// Looks for lost pages in a random part of a random region, before a later store hides the loss.
    pub fn spot_check(&self, random: &mut Rng) {
        if let Some(range) = random.choice(&self.table).map(Region::range).filter(|range| !range.is_empty()) {
            let middle = random.usize(range.clone());
            require_pinned(middle.saturating_sub(SPOT / 2).max(range.start)..(middle + SPOT / 2).min(range.end));
        }
    }
}

fn pins() -> bool {
    personality().mr_mode & FI_MR_ALLOCATED != 0
}

fn pages(bytes: Range<usize>) -> Range<usize> {
    bytes.start / page_size() * page_size()..bytes.end.next_multiple_of(page_size())
}

/// Registering brought every page in, so one that is absent was released, replaced or unmapped. An adapter would go on
/// using the old page.
fn require_pinned(bytes: Range<usize>) {
    if !pins() {
        return;
    }
    let pages = pages(bytes);
    require!(absent_bytes(&pages) == Some(0), "registered pages in {pages:#x?} were released or replaced");
}

/// `None` means that some of the pages are not mapped.
fn absent_bytes(pages: &Range<usize>) -> Option<usize> {
    let mut present = vec![0u8; pages.len() / page_size()];
    // SAFETY: there is one byte for each page.
    let mapped = unsafe { libc::mincore(pages.start as *mut _, pages.len(), present.as_mut_ptr()) } == 0;
    mapped.then(|| present.iter().filter(|&page| page & 1 == 0).count() * page_size())
}
