//! Contexts, and the ordering and completion of what is sent on them.

use std::ffi::{c_int, c_long};
use std::ptr::{self, NonNull};

use shmem_core::{Context, Ctx, Routine, Sharing, fail};

use crate::arguments::{array, store};
use crate::constants::{
    SHMEM_CTX_DEFAULT, SHMEM_CTX_INVALID, SHMEM_CTX_PRIVATE, SHMEM_CTX_SERIALIZED, SHMEM_TEAM_INVALID, SHMEM_TEAM_WORLD,
};
use crate::shmem_team_t;

/// A pointer in C: one of the constants, or the address of a `Context`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct shmem_ctx_t(pub(crate) usize);

#[repr(C)]
pub struct shmem_ctx_session_config_t {
    total_ops: usize,
}

impl shmem_ctx_t {
    /// The context, for a routine that does nothing on `SHMEM_CTX_INVALID`.
    #[inline(always)]
    pub(crate) unsafe fn valid<'a>(self) -> Option<Ctx<'a>> {
        if self == SHMEM_CTX_DEFAULT { Some(Ctx::DEFAULT) } else { self.created().map(|c| Ctx::from(c.as_ref())) }
    }

    /// The context, for a routine that needs one.
    #[inline(always)]
    pub(crate) unsafe fn get<'a>(self, r: Routine) -> Ctx<'a> {
        self.valid().unwrap_or_else(|| fail(r, "the context is SHMEM_CTX_INVALID; check the result of its creation"))
    }

    #[inline(always)]
    pub(crate) fn created(self) -> Option<NonNull<Context>> {
        NonNull::new(ptr::with_exposed_provenance_mut(self.0)).filter(|_| self != SHMEM_CTX_DEFAULT)
    }
}

/// Makes a context: a stream of operations that is ordered and completed apart from the others. With SHMEM_CTX_PRIVATE or
/// SHMEM_CTX_SERIALIZED in `options`, threads must not use it at the same time, and it needs no lock. Returns 0.
///
/// C: `shmem_ctx_create`
pub unsafe fn create(r: Routine, options: c_long, ctx: *mut shmem_ctx_t) -> c_int {
    team_create(r, SHMEM_TEAM_WORLD, options, ctx)
}

/// Makes a context whose operations name PEs by their numbers in the team. `options` is as for shmem_ctx_create. Returns 0,
/// or for SHMEM_TEAM_INVALID 1.
///
/// C: `shmem_team_create_ctx`
pub unsafe fn team_create(r: Routine, team: shmem_team_t, options: c_long, ctx: *mut shmem_ctx_t) -> c_int {
    let is_shared = options & (SHMEM_CTX_PRIVATE | SHMEM_CTX_SERIALIZED) == 0;
    // SAFETY: with either option, the program promises that its calls on the context do not overlap.
    let sharing = if is_shared { Sharing::THREADS } else { unsafe { Sharing::none() } };
    let created = team.valid(r).map(|owner| {
        let mut context = owner.new_context(sharing);
        context.owner = team.0;
        let handle = owner.contexts().insert(context).expose_provenance();
        shmem_tools::context_created(handle, options & SHMEM_CTX_PRIVATE != 0);
        shmem_ctx_t(handle)
    });
    store(r, "ctx", ctx, created.unwrap_or(SHMEM_CTX_INVALID));
    created.is_none().into()
}

/// Completes a context's operations, and frees it. SHMEM_CTX_INVALID is ignored.
///
/// C: `shmem_ctx_destroy`
/// Skipped at exit.
pub unsafe fn destroy(r: Routine, ctx: shmem_ctx_t) {
    if ctx == SHMEM_CTX_DEFAULT {
        fail(r, "SHMEM_CTX_DEFAULT cannot be destroyed; destroy only contexts that the program created");
    }
    if let Some(context) = ctx.created() {
        shmem_tools::context_destroyed(ctx.0);
        shmem_team_t(context.as_ref().owner).get(r).contexts().destroy(r, context.as_ptr());
    }
}

/// Gives the team of a context. Returns 0, or for SHMEM_CTX_INVALID 1.
///
/// C: `shmem_ctx_get_team`
pub unsafe fn get_team(r: Routine, ctx: shmem_ctx_t, team: *mut shmem_team_t) -> c_int {
    let handle = match ctx.created() {
        Some(context) => shmem_team_t(context.as_ref().owner),
        None if ctx == SHMEM_CTX_DEFAULT => SHMEM_TEAM_WORLD,
        None => SHMEM_TEAM_INVALID,
    };
    store(r, "team", team, handle);
    (handle == SHMEM_TEAM_INVALID).into()
}

/// Says that a run of small operations follows. They are batched whether or not a session is open, so the hints change
/// nothing.
///
/// C: `shmem_ctx_session_start`
pub fn session_start(
    _ctx: shmem_ctx_t,
    _options: c_long,
    _config: *const shmem_ctx_session_config_t,
    _config_mask: c_long,
) {
}

/// Sends what the context has batched, without waiting for it.
///
/// C: `shmem_ctx_session_stop`
pub unsafe fn session_stop(r: Routine, ctx: shmem_ctx_t) {
    if let Some(ctx) = ctx.valid() {
        ctx.flush(r);
    }
}

/// Orders or completes the operations of a context. After a fence, earlier puts and atomics to a PE arrive before later
/// ones to the same PE. A quiet returns once all earlier operations, the non-blocking ones too, are complete at their
/// targets.
///
/// C: `shmem_{ctx_}(fence|quiet)`
/// Fortran: `shmem_(fence|quiet)`
#[inline(always)]
pub unsafe fn order<const FENCE: bool>(r: Routine, ctx: shmem_ctx_t) {
    if let Some(ctx) = ctx.valid() {
        if FENCE { ctx.fence(r) } else { ctx.quiet(r) }
    }
}

/// Is like shmem_quiet, for the operations on the `npes` listed PEs alone.
///
/// C: `shmem_{ctx_}pe_quiet`
pub unsafe fn pe_quiet(r: Routine, ctx: shmem_ctx_t, target_pes: *const c_int, npes: usize) {
    if let Some(ctx) = ctx.valid() {
        ctx.quiet_pes(r, array(r, "target_pes", target_pes, npes));
    }
}
