//! Memory registration.

use std::ffi::c_void;
use std::ptr::null_mut;

use bytemuck::{Pod, Zeroable};
use libfabric_sys::*;
use rustix::process::{Resource, getrlimit};
use rustix::rand::{GetRandomFlags, getrandom};

use super::objects::Objects;
use super::{Endpoint, Error};

/// What a region may be used for. Each allows what those before it do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// The source of sends and writes. The memory may be read-only.
    Source,
    /// The destination of receives and reads, and the words of an atomic.
    Local,
    /// The target of peers' writes, reads and atomics.
    Remote,
}

/// A place in a peer's region. Add an offset to `address` for a later byte.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct RmaAddress {
    pub address: u64,
    pub key: u64,
}

/// Names memory that is registered with an endpoint. It stays so until [`Endpoint::deregister`] or the endpoint's end.
pub struct Region {
    mr: *mut fid_mr,
    descriptor: *mut c_void,
    remote: RmaAddress,
}

// SAFETY: a region belongs to no thread.
unsafe impl Send for Region {}
// SAFETY: through a shared reference, it gives only copies of fields that never change.
unsafe impl Sync for Region {}

impl Region {
    /// For `Local` buffers that lie in the region.
    pub fn descriptor(&self) -> *mut c_void {
        self.descriptor
    }

    /// How peers name the first byte.
    pub fn remote(&self) -> RmaAddress {
        self.remote
    }
}

impl Endpoint {
    /// # Safety
    /// The region is this endpoint's, and no operation uses it.
    pub unsafe fn deregister(&mut self, region: Region) {
        self.objects.regions.remove(&region.mr);
        // SAFETY: it is open, and the caller's promise.
        unsafe { fi_close(region.mr.cast()) };
    }

    /// # Safety
    /// The memory stays mapped while it is registered. Where the provider `pins`, its pages are neither released nor
    /// replaced in that time, and for `Access::Remote` it is a shared mapping, or its contents do not matter.
    pub unsafe fn register(&mut self, ptr: *mut u8, len: usize, access: Access) -> Result<Region, Error> {
        let objects = &self.objects;
        let rights = match access {
            Access::Source => FI_SEND | FI_WRITE,
            Access::Local => FI_SEND | FI_WRITE | FI_RECV | FI_READ,
            Access::Remote => FI_SEND | FI_WRITE | FI_RECV | FI_READ | FI_REMOTE_READ | FI_REMOTE_WRITE,
        };
        let (mut mr, chooses_keys) = (null_mut(), objects.demands(FI_MR_PROV_KEY));
        let code = loop {
            let key = if chooses_keys { 0 } else { random_key(objects.domain_attributes().mr_key_size)? };
            // SAFETY: the caller's promise.
            let code = unsafe { fi_mr_reg(objects.domain, ptr.cast(), len, rights, 0, key, 0, &mut mr, null_mut()) };
            // A short key may be taken already.
            if code != -(FI_ENOKEY as i32) || chooses_keys {
                break code;
            }
        };
        if code != 0 {
            return Err(refusal(objects, len, code));
        }
        let address = if objects.demands(FI_MR_VIRT_ADDR) { ptr as u64 } else { 0 };
        // SAFETY: the region and the endpoint are open. The key is final only once the region is enabled.
        let region = unsafe {
            if objects.demands(FI_MR_ENDPOINT) {
                let bound = self.check("fi_mr_bind", fi_mr_bind(mr, objects.ep.cast(), 0));
                let enable = |()| self.check("fi_mr_enable", fi_control(mr.cast(), FI_ENABLE, null_mut()));
                if let Err(error) = bound.and_then(enable) {
                    fi_close(mr.cast());
                    return Err(error);
                }
            }
            Region { mr, descriptor: (*mr).mem_desc, remote: RmaAddress { address, key: (*mr).key } }
        };
        if access == Access::Remote && objects.demands(FI_MR_ALLOCATED) {
            // In their fork-safe modes, providers keep registered memory from a child, lest copy-on-write move the
            // parent's pages. Shared pages never move, and the child needs the variables that lie in them.
            // SAFETY: this changes only what a child inherits.
            unsafe { libc::madvise(ptr.cast(), len, libc::MADV_DOFORK) };
        }
        self.objects.regions.insert(mr);
        Ok(region)
    }
}

/// Over TCP, the key is all that guards a region from whoever can reach the port.
fn random_key(bytes: usize) -> Result<u64, Error> {
    let mut key = [0; 8];
    let wanted = if (1..8).contains(&bytes) { bytes } else { 8 };
    rustix::io::retry_on_intr(|| getrandom(&mut key[..wanted], GetRandomFlags::empty()))
        .map_err(|error| Error(format!("getrandom: {error}")))?;
    Ok(u64::from_le_bytes(key))
}

fn refusal(objects: &Objects, len: usize, code: i32) -> Error {
    let error = Error::of_call(objects.library(), &format!("fi_mr_reg of {len} bytes"), code);
    match getrlimit(Resource::Memlock).current {
        Some(limit) if objects.demands(FI_MR_ALLOCATED) => {
            Error(format!("{error}; locked memory is limited to {limit} bytes, so try `ulimit -l unlimited`"))
        }
        _ => error,
    }
}
