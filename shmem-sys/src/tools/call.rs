//! A call in progress, and the meaning of its operands.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::{ptr, slice};

use shmem_core::array::MAX_DIMS;
use shmem_core::diagnostics::{self, stack};
use shmem_core::{Routine, Team};
use shmem_report::Sites;

use super::plan::{Kind, Plan};
use super::profile::Timer;
use crate::constants::SHMEM_CTX_DEFAULT;
use crate::{shmem_ctx_t, shmem_team_t};

/// An operand's first bytes, in the low end of a word.
#[inline(always)]
pub unsafe fn to_bits<T>(operand: &T) -> u64 {
    let mut bytes = [0; 8];
    ptr::copy_nonoverlapping((&raw const *operand).cast(), bytes.as_mut_ptr(), size_of::<T>().min(8));
    u64::from_le_bytes(bytes)
}

#[inline(always)]
pub unsafe fn from_bits<T>(bits: u64) -> T {
    let mut value = MaybeUninit::<T>::zeroed();
    ptr::copy_nonoverlapping(bits.to_le_bytes().as_ptr(), value.as_mut_ptr().cast(), size_of::<T>().min(8));
    value.assume_init()
}

pub struct Call<'a> {
    pub(super) operands: &'a [u64],
    /// Absent outside a session, where the routine fails by itself.
    pub(super) view: Option<View<'a>>,
    pub(super) timer: Option<Timer>,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new(operands: &'a [u64]) -> Self {
        Self { operands, view: None, timer: None }
    }
}

/// A call as the tools see it. Its handles and arrays are as valid as the specification demands.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub plan: &'static Plan,
    pub operands: &'a [u64],
    /// The address in the program to which it returns.
    pub site: usize,
}

/// One side of a transfer: `count` blocks of `len` bytes, whose starts are `stride` bytes apart.
#[derive(Clone, Copy)]
pub struct Blocks {
    pub first: usize,
    pub len: usize,
    pub count: usize,
    pub stride: isize,
}

impl Blocks {
    /// From the lowest byte to the highest. What overflows saturates.
    pub fn extent(self) -> Range<usize> {
        if self.len == 0 || self.count == 0 {
            return self.first..self.first;
        }
        let span = self.stride.unsigned_abs().saturating_mul(self.count - 1);
        let start = if self.stride < 0 { self.first.saturating_sub(span) } else { self.first };
        start..start.saturating_add(span).saturating_add(self.len)
    }

    pub fn starts(self) -> impl Iterator<Item = usize> {
        (0..self.count).map(move |index| self.first.wrapping_add_signed(index as isize * self.stride))
    }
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
    fn at(self, position: Option<usize>) -> Option<usize> {
        Some(self.operands[position?] as usize)
    }

    pub fn named(self, name: &str) -> Option<usize> {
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

    /// The team on which the call is a collective, if it is one.
    pub fn team(self) -> Option<&'static Team> {
        if !matches!(self.plan.kind, Kind::Heap | Kind::Barrier | Kind::Collective) {
            return None;
        }
        let (r, int) = (self.routine(), |name| self.named(name).unwrap_or(0) as c_int);
        match (self.plan.kind, self.named("team").or(self.named("parent_team")), self.named("psync")) {
            (Kind::Heap, ..) => (self.named("ptr").unwrap_or(0) != 0 || self.new_size() != 0).then(|| Team::world(r)),
            // SAFETY: see `View`.
            (_, Some(team), _) => unsafe { shmem_team_t(team).valid(r) },
            (_, _, Some(psync)) => {
                Some(Team::active_set(r, int("pe_start"), int("log_pe_stride"), int("pe_size"), psync as *const u8))
            }
            _ => Some(Team::world(r)),
        }
    }

    /// The bytes that an allocation asks for.
    pub fn new_size(self) -> usize {
        self.named("size").unwrap_or(0).saturating_mul(self.named("count").unwrap_or(1))
    }

    /// The bytes that a transfer moves, or that a collective takes from one PE or for one.
    #[inline]
    pub fn bytes(self) -> usize {
        if let Some(shape) = self.plan.positions.shape {
            let [counts, ndims] = shape.map(|position| self.operands[position] as usize);
            // The routine refuses a null array, or too many dimensions.
            let counts = (0..ndims)
                .take_while(|_| counts != 0 && ndims <= MAX_DIMS)
                .map(|index| (counts as *const usize).wrapping_add(index));
            // SAFETY: see `View`.
            return counts.fold(self.plan.element, |bytes, count| bytes.saturating_mul(unsafe { *count }));
        }
        let [count, block] = [self.plan.positions.count, self.plan.positions.block].map(|at| self.at(at).unwrap_or(1));
        count.saturating_mul(block).saturating_mul(self.plan.element)
    }

    /// The destination and the source, where the routine has them. The variables of a wait count as a destination.
    pub fn sides(self) -> [Option<Blocks>; 2] {
        let Plan { positions, element, .. } = self.plan;
        let blocks = |first: Option<usize>, side: usize| {
            let first = self.at(first)?;
            let Some(strides) = positions.strides else {
                return Some(Blocks { first, len: self.bytes(), count: 1, stride: 0 });
            };
            let stride = (self.operands[strides[side]] as isize).saturating_mul(*element as isize);
            let len = self.at(positions.block).unwrap_or(1).saturating_mul(*element);
            Some(Blocks { first, len, count: self.at(positions.count)?, stride })
        };
        [blocks(positions.dest, 0), blocks(positions.source, 1)]
    }

    pub fn completes(self) -> Completes<'a> {
        match self.plan.kind {
            Kind::Quiet => {
                let pes = self.named("target_pes").zip(self.named("npes")).map(|(first, len)| match first {
                    0 => &[][..],
                    // SAFETY: see `View`.
                    _ => unsafe { slice::from_raw_parts(first as *const c_int, len) },
                });
                Completes::Context(self.ctx(), pes)
            }
            Kind::Heap if self.team().is_none() => Completes::Nothing,
            Kind::Barrier | Kind::Heap | Kind::Unlock => Completes::Context(SHMEM_CTX_DEFAULT, None),
            Kind::Other => Completes::Unknown,
            _ => Completes::Nothing,
        }
    }

    /// Such as `shmem_long_p(dest=0x4010, value=7, pe=1) at ring.c:12 (main)`.
    pub fn describe(self) -> String {
        let operands = self.plan.parameters.iter().zip(self.operands);
        let operands: Vec<_> = operands.map(|((name, rust), &bits)| format!("{name}={}", show(rust, bits))).collect();
        format!("{}({}) at {}", self.plan.name, operands.join(", "), site_name(self.site))
    }
}

pub fn site_name(return_address: usize) -> String {
    Sites::caller_of(&[stack::frame(return_address)]).unwrap_or_else(|| "an unknown place".into())
}

fn show(rust: &str, bits: u64) -> String {
    match (rust, bits) {
        ("f32", _) => f32::from_bits(bits as u32).to_string(),
        ("f64", _) => f64::from_bits(bits).to_string(),
        ("i8" | "c_char", _) => (bits as i8).to_string(),
        ("i16", _) => (bits as i16).to_string(),
        ("i32" | "c_int", _) => (bits as i32).to_string(),
        ("i64" | "c_long" | "isize", _) => (bits as i64).to_string(),
        ("u8" | "u16" | "u32" | "u64" | "usize", _) => bits.to_string(),
        ("shmem_team_t", 0..=2) => format!("SHMEM_TEAM_{}", ["INVALID", "WORLD", "SHARED"][bits as usize]),
        ("shmem_ctx_t", 0..=1) => format!("SHMEM_CTX_{}", ["INVALID", "DEFAULT"][bits as usize]),
        ("LongDouble", _) => "...".into(),
        _ => format!("{bits:#x}"),
    }
}
