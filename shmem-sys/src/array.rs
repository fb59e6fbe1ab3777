//! Puts, gets and accumulates of array sections.

use std::ffi::c_int;

use shmem_core::array::{Action, BadShape, Completion, Pattern, Shape, Transfer};
use shmem_core::{Routine, fail};

use crate::arguments::{array, dimensions, require};
use crate::nonblocking::{Request, shmemx_request_t};
use crate::shmem_ctx_t;

/// What a blocking routine passes in place of a request. No object has this address.
pub const BLOCKING: *mut shmemx_request_t = std::ptr::dangling_mut();

/// What the routines below share, whatever their type and section.
struct Call {
    r: Routine,
    ctx: shmem_ctx_t,
    action: Action,
    dest: *mut u8,
    source: *const u8,
    size: usize,
    pe: c_int,
    request: *mut shmemx_request_t,
}

impl Call {
    #[inline(always)]
    fn new<T>(
        r: Routine,
        ctx: shmem_ctx_t,
        action: Action,
        dest: *mut T,
        source: *const T,
        pe: c_int,
        request: *mut shmemx_request_t,
    ) -> Self {
        Self { r, ctx, action, dest: dest.cast(), source: source.cast(), size: size_of::<T>(), pe, request }
    }

    #[inline(never)]
    unsafe fn strided(&self, ndims: c_int, counts: *const usize, dst: *const isize, sst: *const isize) {
        let (r, ndims) = (self.r, dimensions(self.r, ndims));
        let (dst, sst) = (array(r, "dst", dst, ndims), array(r, "sst", sst, ndims));
        let (remote, local) = if self.action == Action::Get { (sst, dst) } else { (dst, sst) };
        match &Shape::new(self.size, array(r, "counts", counts, ndims), remote, local) {
            Ok(shape) => self.run(Ok(shape.pattern())),
            Err(error) => fail(r, error),
        }
    }

    #[inline(never)]
    unsafe fn indexed(&self, indices: *const usize, bsize: usize, nblocks: usize) {
        self.run(Pattern::indexed(self.size, bsize, array(self.r, "indices", indices, nblocks)));
    }

    #[inline(never)]
    unsafe fn run(&self, pattern: Result<Pattern, BadShape>) {
        let &Self { r, action, dest, pe, .. } = self;
        let (pattern, source) = (pattern.unwrap_or_else(|error| fail(r, error)), self.source.cast_mut());
        let (remote, local, name) =
            if action == Action::Get { (source, dest, "dest") } else { (dest, source, "source") };
        if !pattern.is_empty() {
            require(r, name, local);
        }
        let (ctx, transfer) = (self.ctx.get(r), Transfer { action, remote, local, pattern, pe });
        match self.request {
            handle if handle == BLOCKING => _ = ctx.transfer(r, &transfer, Completion::OnReturn),
            handle if handle.is_null() => _ = ctx.transfer(r, &transfer, Completion::ByQuiet),
            handle => {
                let request = ctx.transfer(r, &transfer, Completion::ByRequest);
                handle.write((!request.is_complete()).then(|| Box::new(Request::Transfer(request))));
            }
        }
    }
}

/// Copies a section of `ndims` dimensions, in any order. Along dimension d it has `counts[d]` elements, which are
/// `dst[d]` elements apart in `dest` and `sst[d]` in `source`.
///
/// The _nb routines return before they are complete. If `request` is NULL, only a quiet tells when they are.
///
/// C: `shmemx_{ctx_}{RMA}_(put|get)_nd(|_nb)`, `shmemx_{ctx_}(put|get){MEM}_nd(|_nb)`
/// C: `shmemx_{ctx_}{ARITHMETIC}_(acc)_nd(|_nb)`
/// C11: `shmemx_()_nd()`
pub unsafe fn nd<T>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    action: Action,
    ndims: c_int,
    counts: *const usize,
    dst: *const isize,
    sst: *const isize,
    pe: c_int,
    request: *mut shmemx_request_t,
) {
    Call::new(r, ctx, action, dest, source, pe, request).strided(ndims, counts, dst, sst);
}

/// A put scatters: block i of `source`, of `bsize` elements, goes to `dest + indices[i]`. A get gathers: block i of
/// `dest` comes from `source + indices[i]`.
///
/// C: `shmemx_{ctx_}{RMA}_(put|get)_indexed(|_nb)`, `shmemx_{ctx_}(put|get){MEM}_indexed(|_nb)`
/// C: `shmemx_{ctx_}{ARITHMETIC}_(acc)_indexed(|_nb)`
/// C11: `shmemx_()_indexed()`
pub unsafe fn indexed<T>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    action: Action,
    indices: *const usize,
    bsize: usize,
    nblocks: usize,
    pe: c_int,
    request: *mut shmemx_request_t,
) {
    Call::new(r, ctx, action, dest, source, pe, request).indexed(indices, bsize, nblocks);
}

/// `dest[i] += scale * source[i]`. Each element changes atomically with respect to other accumulates. The
/// acc_nd and acc_indexed routines do the same for the elements that put_nd and put_indexed would copy.
///
/// C: `shmemx_{ctx_}{ARITHMETIC}_(acc)(|_nb)`
/// C11: `shmemx_()()`
pub unsafe fn acc<T>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    action: Action,
    nelems: usize,
    pe: c_int,
    request: *mut shmemx_request_t,
) {
    Call::new(r, ctx, action, dest, source, pe, request)
        .run(Ok(Pattern::contiguous(nelems.saturating_mul(size_of::<T>()))));
}
