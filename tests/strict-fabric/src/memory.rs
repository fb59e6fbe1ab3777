//! Registered memory, and the rules for using it.

use std::collections::HashMap;
use std::ops::Range;

use fastrand::Rng;
use libfabric_sys::*;
use rustix::mm::{Advice, madvise};
use rustix::param::page_size;

/// How much of a region one spot check covers.
const SPOT: usize = 1 << 20;

pub struct Region {
    range: Range<usize>,
    rights: u64,
    pub bound: bool,
    pub enabled: bool,
}

/// The open regions, by key.
#[derive(Default)]
pub struct Memory(HashMap<u64, Region>);

/// A buffer in the user's process, with the descriptor that came with it.
#[derive(Clone, Copy, PartialEq)]
pub struct Buffer {
    pub start: usize,
    pub len: usize,
    pub descriptor: usize,
}

impl Buffer {
    pub fn key(&self) -> u64 {
        !self.descriptor as u64
    }

    pub fn load(&self) -> Vec<u8> {
        // SAFETY: a buffer is checked to lie in an open region before it is used.
        unsafe { std::slice::from_raw_parts(self.start as *const u8, self.len) }.to_vec()
    }

    pub fn store(&self, bytes: &[u8]) {
        assert!(bytes.len() <= self.len);
        // SAFETY: as in `load`.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), self.start as *mut u8, bytes.len()) }
    }
}

pub fn descriptor(key: u64) -> usize {
    !key as usize
}

impl Memory {
    /// Brings in every page, as pinning does. Like verbs, refuses memory that is unmapped or lacks the access.
    pub fn register(&mut self, start: usize, len: usize, rights: u64) -> Result<u64, i32> {
        require!(len > 0, "an empty region");
        if rights & FI_REMOTE_WRITE != 0 && std::env::var_os("STRICT_FABRIC_NO_PINS").is_some() {
            return Err(libc::ENOMEM);
        }
        let writable = rights & (FI_RECV | FI_READ | FI_REMOTE_WRITE) != 0;
        let advice = if writable { Advice::LinuxPopulateWrite } else { Advice::LinuxPopulateRead };
        let pages = pages(start..start + len);
        // SAFETY: populating changes no contents.
        unsafe { madvise(pages.start as *mut _, pages.len(), advice) }.map_err(|_| libc::EFAULT)?;
        let key = fastrand::u64(1..u64::MAX);
        self.0.insert(key, Region { range: start..start + len, rights, bound: false, enabled: false });
        Ok(key)
    }

    pub fn region(&mut self, key: u64) -> &mut Region {
        self.0.get_mut(&key).expect("the region is open")
    }

    pub fn close(&mut self, key: u64) {
        require_pinned(self.0.remove(&key).expect("the region is open").range);
    }

    /// `right` is what the operation does with the buffer.
    pub fn require_local(&self, buffer: Buffer, right: u64) {
        if buffer.descriptor == 0 && crate::exports::passes_for(&[c"efa"]) {
            return;
        }
        require!(buffer.descriptor != 0, "a local buffer has no descriptor");
        self.require("descriptor", buffer.key(), buffer.start, buffer.len, right);
    }

    /// The memory that a peer's operation names.
    pub fn require_remote(&self, key: u64, address: u64, len: usize, right: u64) -> Buffer {
        self.require("key", key, address as usize, len, right);
        Buffer { start: address as usize, len, descriptor: descriptor(key) }
    }

    fn require(&self, what: &str, key: u64, start: usize, len: usize, right: u64) {
        let Some(Region { range, rights, enabled, .. }) = self.0.get(&key) else {
            crate::broken(format_args!("the {what} for {start:#x} is not that of an open region"))
        };
        require!(*enabled, "the {what} is that of a region which is not enabled");
        let inside = range.start <= start && start.checked_add(len).is_some_and(|end| end <= range.end);
        require!(inside, "{len} bytes at {start:#x} lie outside {range:#x?}, the region of their {what}");
        require!(rights & right == right, "the region of the {what} lacks access {:#x}", right & !rights);
        require_pinned(start..start + len);
    }

    /// Looks for lost pages in a random part of a random region, before a later store hides the loss.
    pub fn spot_check(&self, random: &mut Rng) {
        if let Some(Region { range, .. }) = random.choice(self.0.values()) {
            let middle = random.usize(range.clone());
            require_pinned(middle.saturating_sub(SPOT / 2).max(range.start)..(middle + SPOT / 2).min(range.end));
        }
    }
}

fn pages(bytes: Range<usize>) -> Range<usize> {
    bytes.start / page_size() * page_size()..bytes.end.next_multiple_of(page_size())
}

/// Registering brought every page in, so one that is absent was released, replaced or unmapped. An adapter would go on
/// using the old page.
fn require_pinned(bytes: Range<usize>) {
    let pages = pages(bytes);
    let mut present = vec![0u8; pages.len() / page_size()];
    // SAFETY: there is one byte for each page.
    let mapped = unsafe { libc::mincore(pages.start as *mut _, pages.len(), present.as_mut_ptr()) } == 0;
    require!(
        mapped && present.iter().all(|page| page & 1 == 1),
        "registered pages in {pages:#x?} were released or replaced"
    );
}
