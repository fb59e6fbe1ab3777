//! The meaning of a call's operands.

use std::ffi::c_int;
use std::slice;

use shmem_core::array::MAX_DIMS;
use shmem_core::diagnostics::{self, stack};
use shmem_core::grid::{Grid, Halo};
use shmem_core::{ActiveSet, Routine, Team};
use shmem_report::Sites;

use super::meaning::{Function as F, Kind, Parameter as P};
use super::operands::show;
use super::plan::Plan;
use crate::constants::SHMEM_CTX_DEFAULT;
use crate::{shmem_ctx_t, shmem_team_t};

/// A call as the tools see it. Its handles and arrays are as valid as the specification demands.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub plan: &'static Plan,
    pub operands: &'a [u64],
    /// The address in the program to which it returns.
    pub site: usize,
}

/// The operations that a call completes.
#[derive(PartialEq)]
pub enum Completes<'a> {
    Nothing,
    /// Those of a context: all, or those for some of its PEs.
    Context(shmem_ctx_t, Option<&'a [c_int]>),
    Unknown,
}

impl Completes<'_> {
    /// Whether it may complete an operation. `pe` is a number in the context's team.
    pub fn covers(&self, ctx: shmem_ctx_t, pe: c_int) -> bool {
        match self {
            Completes::Nothing => false,
            Completes::Context(own, pes) => *own == ctx && pes.is_none_or(|pes| pes.contains(&pe)),
            Completes::Unknown => true,
        }
    }
}

impl<'a> View<'a> {
    #[inline]
    pub fn at(self, position: Option<usize>) -> Option<usize> {
        Some(self.operands[position?] as usize)
    }

    pub fn named(self, name: P) -> Option<usize> {
        self.at(self.plan.parameters.iter().position(|parameter| parameter.0 == name))
    }

    #[inline]
    pub fn routine(self) -> Routine {
        self.plan.routine()
    }

    #[inline]
    pub fn ctx(self) -> shmem_ctx_t {
        self.at(self.plan.positions.ctx).map_or(SHMEM_CTX_DEFAULT, shmem_ctx_t)
    }

    #[inline]
    pub fn pe(self) -> Option<c_int> {
        self.at(self.plan.positions.pe).map(|pe| pe as c_int)
    }

    /// The world's number for the PE that the call is aimed at, if that exists.
    #[inline]
    pub fn target(self) -> Option<usize> {
        // SAFETY: see `View`.
        diagnostics::world_pe(self.routine(), unsafe { self.ctx().valid() }?, self.pe()?)
    }

    /// The team of a collective on an active set. Every member must ask for it.
    pub fn active_set(self) -> Option<ActiveSet> {
        let ([start, log_stride, size], psync) = (self.set(), self.named(P::Psync)?);
        // SAFETY: see `View`.
        Some(unsafe { ActiveSet::new(self.routine(), start, log_stride, size, psync as _) })
    }

    fn set(self) -> [c_int; 3] {
        [P::PeStart, P::LogPeStride, P::PeSize].map(|name| self.named(name).unwrap_or(0) as c_int)
    }

    /// The team on which the call is a collective, if it is one. An active set may have none before its call.
    pub fn team(self) -> Option<&'static Team> {
        if !matches!(self.plan.kind, Kind::Heap | Kind::Block | Kind::Barrier | Kind::Collective) {
            return None;
        }
        let (r, [start, log_stride, size]) = (self.routine(), self.set());
        match (self.plan.kind, self.at(self.plan.positions.team), self.named(P::Psync), self.named(P::Grid)) {
            (Kind::Heap, ..) => (self.named(P::Ptr).unwrap_or(0) != 0 || self.new_size() != 0).then(|| Team::world(r)),
            // SAFETY: see `View`.
            (_, Some(team), ..) => unsafe { shmem_team_t(team).valid(r) },
            (Kind::Block, ..) => None,
            // SAFETY: see `View`.
            (_, _, Some(psync), _) => unsafe { ActiveSet::kept(r, start, log_stride, size, psync as _) },
            (.., Some(_)) => self.grid().map(Grid::team),
            _ => Some(Team::world(r)),
        }
    }

    pub fn grid(self) -> Option<&'static Grid> {
        // SAFETY: see `View`.
        unsafe { (self.named(P::Grid)? as *const Grid).as_ref() }
    }

    pub fn started_halo(self) -> Option<&'a Halo> {
        let halo = self.at(self.plan.positions.halo).filter(|_| self.plan.function == F::GridHaloStart)?;
        // SAFETY: see `View`.
        unsafe { (halo as *const Halo).as_ref() }
    }

    /// The array that a parameter points to. Empty if it is null or too long, which the routine refuses.
    pub fn array<T>(self, name: P, len: usize) -> &'a [T] {
        match self.named(name) {
            // SAFETY: see `View`.
            Some(first @ 1..) if len <= isize::MAX as usize / size_of::<T>() => unsafe {
                slice::from_raw_parts(first as *const T, len)
            },
            _ => &[],
        }
    }

    /// The counts of a section.
    pub fn counts(self) -> &'a [usize] {
        self.array(P::Counts, self.at(self.plan.positions.shape).filter(|&ndims| ndims <= MAX_DIMS).unwrap_or(0))
    }

    /// The bytes that an allocation asks for.
    pub fn new_size(self) -> usize {
        self.named(P::Size).unwrap_or(0).saturating_mul(self.named(P::Count).unwrap_or(1))
    }

    /// The bytes that a transfer moves, or that a collective takes from this PE in all or for each member.
    #[inline]
    pub fn bytes(self) -> usize {
        if self.plan.positions.shape.is_some() {
            return self.counts().iter().fold(self.plan.element, |bytes, &count| bytes.saturating_mul(count));
        } else if self.plan.function == F::PrivateMovementAlltoallv {
            let counts = self.array::<usize>(P::SourceCounts, self.team().map_or(0, |team| team.n_pes() as usize));
            return counts.iter().fold(0, |bytes, count| count.saturating_mul(self.plan.element).saturating_add(bytes));
        }
        let [count, block] = [self.plan.positions.count, self.plan.positions.block].map(|at| self.at(at).unwrap_or(1));
        count.saturating_mul(block).saturating_mul(self.plan.element)
    }

    pub fn completes(self) -> Completes<'a> {
        match self.plan.kind {
            Kind::Quiet => Completes::Context(self.ctx(), self.named(P::Npes).map(|len| self.array(P::TargetPes, len))),
            Kind::Heap | Kind::Block if self.team().is_none() => Completes::Nothing,
            Kind::Barrier | Kind::Heap | Kind::Block | Kind::Unlock => Completes::Context(SHMEM_CTX_DEFAULT, None),
            Kind::Section | Kind::Other => Completes::Unknown,
            _ => Completes::Nothing,
        }
    }

    /// Such as `shmem_long_p(dest=0x4010, value=7, pe=1) at ring.c:12 (main)`.
    pub fn describe(self) -> String {
        let operands = self.plan.parameters.iter().zip(self.operands);
        let operands: Vec<_> =
            operands.map(|((name, rust), &bits)| format!("{}={}", name.name(), show(rust, bits))).collect();
        format!("{}({}) at {}", self.plan.name, operands.join(", "), site_name(self.site))
    }
}

pub fn site_name(return_address: usize) -> String {
    Sites::default().caller(&[stack::frame(return_address)]).unwrap_or_else(|| "an unknown place".into())
}
