//! Puts, gets and accumulates of array sections, and requests.

use std::ffi::c_int;

use shmem_core::array::{Accumulable, Action, BadShape, Completion, Pattern, Request, Shape, Transfer};
use shmem_core::{Routine, fail};

use crate::arguments::{array, dimensions, require};
use crate::shmem_ctx_t;

/// Null once it is complete.
pub type shmemx_request_t = Option<Box<Request>>;

/// What the routines below share, whatever their type and section.
struct Call {
    r: Routine,
    ctx: shmem_ctx_t,
    action: Action,
    dest: *mut u8,
    source: *const u8,
    size: usize,
    pe: c_int,
    /// `None` for a blocking routine.
    request: Option<*mut shmemx_request_t>,
}

impl Call {
    #[inline(always)]
    fn new<T>(r: Routine, ctx: shmem_ctx_t, action: Action, dest: *mut T, source: *const T, pe: c_int) -> Self {
        Self { r, ctx, action, dest: dest.cast(), source: source.cast(), size: size_of::<T>(), pe, request: None }
    }

    #[inline(always)]
    fn with(self, request: *mut shmemx_request_t) -> Self {
        Self { request: Some(request), ..self }
    }

    #[inline(never)]
    unsafe fn contiguous(&self, nelems: usize) {
        self.run(Ok(Pattern::contiguous(nelems.saturating_mul(self.size))));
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
            None => _ = ctx.transfer(r, &transfer, Completion::OnReturn),
            Some(handle) if handle.is_null() => _ = ctx.transfer(r, &transfer, Completion::ByQuiet),
            Some(handle) => {
                let request = ctx.transfer(r, &transfer, Completion::ByRequest);
                handle.write((!request.is_complete()).then(|| Box::new(request)));
            }
        }
    }
}

/// Copies a section of `ndims` dimensions, in any order. Along dimension d it has `counts[d]` elements, which are
/// `dst[d]` elements apart in `dest` and `sst[d]` in `source`.
///
/// C: `shmemx_{ctx_}{RMA}_put_nd`, `shmemx_{ctx_}put{MEM}_nd`
/// C11: `shmemx_put_nd`
pub unsafe fn put_nd<T>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    ndims: c_int,
    counts: *const usize,
    dst: *const isize,
    sst: *const isize,
    pe: c_int,
) {
    Call::new(r, ctx, Action::Put, dest, source, pe).strided(ndims, counts, dst, sst);
}

/// The _nb routines return before they are complete. If `request` is NULL, only a quiet tells when they are.
///
/// C: `shmemx_{ctx_}{RMA}_put_nd_nb`, `shmemx_{ctx_}put{MEM}_nd_nb`
/// C11: `shmemx_put_nd_nb`
pub unsafe fn put_nd_nb<T>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    ndims: c_int,
    counts: *const usize,
    dst: *const isize,
    sst: *const isize,
    pe: c_int,
    request: *mut shmemx_request_t,
) {
    Call::new(r, ctx, Action::Put, dest, source, pe).with(request).strided(ndims, counts, dst, sst);
}

/// Scatters: block i of `source`, of `bsize` elements, goes to `dest + indices[i]`.
///
/// C: `shmemx_{ctx_}{RMA}_put_indexed`, `shmemx_{ctx_}put{MEM}_indexed`
/// C11: `shmemx_put_indexed`
pub unsafe fn put_indexed<T>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    indices: *const usize,
    bsize: usize,
    nblocks: usize,
    pe: c_int,
) {
    Call::new(r, ctx, Action::Put, dest, source, pe).indexed(indices, bsize, nblocks);
}

/// C: `shmemx_{ctx_}{RMA}_put_indexed_nb`, `shmemx_{ctx_}put{MEM}_indexed_nb`
/// C11: `shmemx_put_indexed_nb`
pub unsafe fn put_indexed_nb<T>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    indices: *const usize,
    bsize: usize,
    nblocks: usize,
    pe: c_int,
    request: *mut shmemx_request_t,
) {
    Call::new(r, ctx, Action::Put, dest, source, pe).with(request).indexed(indices, bsize, nblocks);
}

/// C: `shmemx_{ctx_}{RMA}_get_nd`, `shmemx_{ctx_}get{MEM}_nd`
/// C11: `shmemx_get_nd`
pub unsafe fn get_nd<T>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    ndims: c_int,
    counts: *const usize,
    dst: *const isize,
    sst: *const isize,
    pe: c_int,
) {
    Call::new(r, ctx, Action::Get, dest, source, pe).strided(ndims, counts, dst, sst);
}

/// C: `shmemx_{ctx_}{RMA}_get_nd_nb`, `shmemx_{ctx_}get{MEM}_nd_nb`
/// C11: `shmemx_get_nd_nb`
pub unsafe fn get_nd_nb<T>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    ndims: c_int,
    counts: *const usize,
    dst: *const isize,
    sst: *const isize,
    pe: c_int,
    request: *mut shmemx_request_t,
) {
    Call::new(r, ctx, Action::Get, dest, source, pe).with(request).strided(ndims, counts, dst, sst);
}

/// Gathers: block i of `dest`, of `bsize` elements, comes from `source + indices[i]`.
///
/// C: `shmemx_{ctx_}{RMA}_get_indexed`, `shmemx_{ctx_}get{MEM}_indexed`
/// C11: `shmemx_get_indexed`
pub unsafe fn get_indexed<T>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    indices: *const usize,
    bsize: usize,
    nblocks: usize,
    pe: c_int,
) {
    Call::new(r, ctx, Action::Get, dest, source, pe).indexed(indices, bsize, nblocks);
}

/// C: `shmemx_{ctx_}{RMA}_get_indexed_nb`, `shmemx_{ctx_}get{MEM}_indexed_nb`
/// C11: `shmemx_get_indexed_nb`
pub unsafe fn get_indexed_nb<T>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    indices: *const usize,
    bsize: usize,
    nblocks: usize,
    pe: c_int,
    request: *mut shmemx_request_t,
) {
    Call::new(r, ctx, Action::Get, dest, source, pe).with(request).indexed(indices, bsize, nblocks);
}

/// `dest[i] += scale * source[i]`. Each element changes atomically with respect to other accumulates.
///
/// C: `shmemx_{ctx_}{ARITHMETIC}_acc`
/// C11: `shmemx_acc`
pub unsafe fn acc<T: Accumulable>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    scale: T,
    nelems: usize,
    pe: c_int,
) {
    Call::new(r, ctx, Action::Accumulate(scale.scale()), dest, source, pe).contiguous(nelems);
}

/// C: `shmemx_{ctx_}{ARITHMETIC}_acc_nb`
/// C11: `shmemx_acc_nb`
pub unsafe fn acc_nb<T: Accumulable>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    scale: T,
    nelems: usize,
    pe: c_int,
    request: *mut shmemx_request_t,
) {
    Call::new(r, ctx, Action::Accumulate(scale.scale()), dest, source, pe).with(request).contiguous(nelems);
}

/// C: `shmemx_{ctx_}{ARITHMETIC}_acc_nd`
/// C11: `shmemx_acc_nd`
pub unsafe fn acc_nd<T: Accumulable>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    scale: T,
    ndims: c_int,
    counts: *const usize,
    dst: *const isize,
    sst: *const isize,
    pe: c_int,
) {
    Call::new(r, ctx, Action::Accumulate(scale.scale()), dest, source, pe).strided(ndims, counts, dst, sst);
}

/// C: `shmemx_{ctx_}{ARITHMETIC}_acc_nd_nb`
/// C11: `shmemx_acc_nd_nb`
pub unsafe fn acc_nd_nb<T: Accumulable>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    scale: T,
    ndims: c_int,
    counts: *const usize,
    dst: *const isize,
    sst: *const isize,
    pe: c_int,
    request: *mut shmemx_request_t,
) {
    Call::new(r, ctx, Action::Accumulate(scale.scale()), dest, source, pe)
        .with(request)
        .strided(ndims, counts, dst, sst);
}

/// C: `shmemx_{ctx_}{ARITHMETIC}_acc_indexed`
/// C11: `shmemx_acc_indexed`
pub unsafe fn acc_indexed<T: Accumulable>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    scale: T,
    indices: *const usize,
    bsize: usize,
    nblocks: usize,
    pe: c_int,
) {
    Call::new(r, ctx, Action::Accumulate(scale.scale()), dest, source, pe).indexed(indices, bsize, nblocks);
}

/// C: `shmemx_{ctx_}{ARITHMETIC}_acc_indexed_nb`
/// C11: `shmemx_acc_indexed_nb`
pub unsafe fn acc_indexed_nb<T: Accumulable>(
    r: Routine,
    ctx: shmem_ctx_t,
    dest: *mut T,
    source: *const T,
    scale: T,
    indices: *const usize,
    bsize: usize,
    nblocks: usize,
    pe: c_int,
    request: *mut shmemx_request_t,
) {
    Call::new(r, ctx, Action::Accumulate(scale.scale()), dest, source, pe)
        .with(request)
        .indexed(indices, bsize, nblocks);
}

/// Returns 1, and sets the request to SHMEMX_REQUEST_NULL, if its operation is complete here and at its target.
///
/// C: `shmemx_request_test`
pub unsafe fn request_test(r: Routine, request: *mut shmemx_request_t) -> c_int {
    require(r, "request", request);
    (*request).take_if(|request| request.test(r));
    (*request).is_none().into()
}

/// C: `shmemx_request_wait`
pub unsafe fn request_wait(r: Routine, request: *mut shmemx_request_t) {
    require(r, "request", request);
    if let Some(request) = (*request).take() {
        request.wait(r);
    }
}
