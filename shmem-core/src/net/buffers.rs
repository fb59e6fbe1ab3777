//! Registered buffers for messages, in two sizes. The pool grows to the most that were ever in use at once.

use std::ffi::c_void;

use shmem_ofi::{Access, Endpoint, Local, Region};

const SMALL: usize = 512;
/// Buffers are allocated and registered in slabs of about this size.
const SLAB: usize = 256 << 10;

/// Aligned to a cache line. Give it back to the pool when the provider has finished with it.
pub struct Buffer {
    pub ptr: *mut u8,
    descriptor: *mut c_void,
    large: bool,
}

impl Buffer {
    pub fn local(&self, len: usize) -> Local {
        Local { ptr: self.ptr, len, descriptor: self.descriptor }
    }
}

pub struct Pool {
    pub large_len: usize,
    /// Small, then large.
    free: [Vec<Buffer>; 2],
    pub regions: Vec<Region>,
    pub bytes_in_use: usize,
}

impl Pool {
    pub fn new(large_len: usize) -> Self {
        Self { large_len, free: Default::default(), regions: Vec::new(), bytes_in_use: 0 }
    }

    fn len(&self, large: bool) -> usize {
        if large { self.large_len } else { SMALL }
    }

    pub fn take(&mut self, endpoint: &mut Endpoint, len: usize) -> Result<Buffer, shmem_ofi::Error> {
        assert!(len <= self.large_len);
        let large = len > SMALL;
        if self.free[usize::from(large)].is_empty() {
            self.grow(endpoint, large)?;
        }
        self.bytes_in_use += self.len(large);
        Ok(self.free[usize::from(large)].pop().expect("the pool has grown"))
    }

    pub fn give_back(&mut self, buffer: Buffer) {
        self.bytes_in_use -= self.len(buffer.large);
        self.free[usize::from(buffer.large)].push(buffer);
    }

    #[cold]
    fn grow(&mut self, endpoint: &mut Endpoint, large: bool) -> Result<(), shmem_ofi::Error> {
        // Never freed: the provider may hold a buffer until the process ends.
        let slab = Box::leak(Box::new(memmap2::MmapMut::map_anon(SLAB).expect("memory for messages"))).as_mut_ptr();
        let mut descriptor = std::ptr::null_mut();
        if endpoint.limits().local_regions {
            // SAFETY: the slab stays mapped.
            let region = unsafe { endpoint.register(slab, SLAB, Access::Local) }?;
            descriptor = region.descriptor();
            self.regions.push(region);
        }
        let len = self.len(large);
        let buffers = (0..SLAB / len).rev().map(|i| Buffer { ptr: slab.wrapping_add(i * len), descriptor, large });
        self.free[usize::from(large)].extend(buffers);
        Ok(())
    }
}
