//! The memory that a call reads and writes.

use std::ffi::c_long;
use std::ops::Range;

use shmem_core::array::Shape;
use shmem_core::{Blocks, Team};

use super::meaning::{Function as F, Kind, Parameter as P};
use super::plan::Plan;
use super::view::View;
use crate::constants::SHMEMX_ALL_PES;
use crate::grid::shmemx_face_t;

/// The destination or the source of a transfer.
#[derive(Clone, Copy)]
pub struct Side {
    pub first: usize,
    pub blocks: Blocks,
}

impl Side {
    /// From the lowest byte to the highest. What overflows saturates.
    pub fn extent(self) -> Range<usize> {
        let (below, len) = if self.blocks.len == 0 || self.blocks.count == 0 { (0, 0) } else { self.blocks.extent() };
        span(self.first.saturating_sub(below), len)
    }

    pub fn starts(self) -> impl Iterator<Item = usize> {
        (0..self.blocks.count).map(move |index| self.first.wrapping_add_signed(index as isize * self.blocks.stride))
    }
}

/// Bytes that must lie within one object.
pub struct Buffer {
    /// The parameter that points to them.
    pub name: P,
    pub bytes: Range<usize>,
    /// Whether they are on the call's target.
    pub is_remote: bool,
}

fn span(start: usize, len: usize) -> Range<usize> {
    start..start.saturating_add(len)
}

/// The extents of a section's destination and source. Nothing if the routine will refuse it.
fn section(firsts: [usize; 2], size: usize, counts: &[usize], strides: [&[isize]; 2]) -> Option<[Range<usize>; 2]> {
    let shape = Shape::new(size, counts, strides[0], strides[1]).ok()?;
    let around = |first: usize, reach: Range<isize>| span(first.saturating_add_signed(reach.start), reach.len());
    Some([around(firsts[0], shape.remote_span()), around(firsts[1], shape.local_span())])
}

const SIDES: [P; 2] = [P::Dest, P::Source];

impl View<'_> {
    /// The destination and the source, where the routine has them and they have one dimension. The variables of a wait
    /// count as a destination.
    pub fn sides(self) -> [Option<Side>; 2] {
        let Plan { positions, element, .. } = self.plan;
        let side = |first: Option<usize>, side: usize| {
            let first = self.at(first)?;
            let Some(strides) = positions.strides else {
                return Some(Side { first, blocks: Blocks { len: self.bytes(), count: 1, stride: 0 } });
            };
            let stride = (self.operands[strides[side]] as isize).saturating_mul(*element as isize);
            let len = self.at(positions.block).unwrap_or(1).saturating_mul(*element);
            Some(Side { first, blocks: Blocks { len, count: self.at(positions.count)?, stride } })
        };
        [side(positions.dest, 0), side(positions.source, 1)]
    }

    /// Visits the buffers of a call that is no collective.
    #[inline]
    pub fn transfer_buffers(self, mut visit: impl FnMut(Buffer)) -> Option<()> {
        let Plan { positions, element, kind, remote_side, .. } = self.plan;
        let mut side = |side: usize, bytes| visit(Buffer { name: SIDES[side], bytes, is_remote: side == *remote_side });
        if positions.shape.is_some() {
            let (counts, firsts) = (self.counts(), [self.at(positions.dest)?, self.at(positions.source)?]);
            let strides = [P::Dst, P::Sst].map(|name| self.array(name, counts.len()));
            section(firsts, *element, counts, strides)?.into_iter().enumerate().for_each(|(i, bytes)| side(i, bytes));
            return Some(());
        }
        for (index, place) in self.sides().into_iter().enumerate() {
            match place {
                // Each block may be in another object.
                Some(place) if *kind == Kind::Section && positions.block.is_some() && index == *remote_side => {
                    let len = self.at(positions.block)?.saturating_mul(*element);
                    for offset in self.array::<usize>(P::Indices, self.at(positions.count)?) {
                        side(index, span(place.first.saturating_add(offset.saturating_mul(*element)), len));
                    }
                }
                Some(place) => side(index, place.extent()),
                None => {}
            }
        }
        if let (Kind::Put, Some(flag)) = (kind, self.named(P::SigAddr)) {
            visit(Buffer { name: P::SigAddr, bytes: span(flag, size_of::<u64>()), is_remote: true });
        }
        Some(())
    }

    /// Visits this member's buffers in a collective.
    pub fn collective_buffers(self, team: &Team, mut visit: impl FnMut(Buffer)) -> Option<()> {
        let (members, element) = (team.n_pes() as usize, self.plan.element);
        let mut local = |name, bytes| visit(Buffer { name, bytes, is_remote: false });
        let elements = |name, count: usize, size| Some(span(self.named(name)?, count.saturating_mul(size)));
        let root = self.named(P::PeRoot).map(|root| root as i32);
        let is_root = root == Some(team.my_pe());
        // How many times the count each side holds.
        let mut parts = [1, 1];
        match self.plan.function {
            F::CollectiveAlltoall
            | F::ActiveSetAlltoall
            | F::PrivateMovementAlltoall
            | F::CollectiveAlltoalls
            | F::ActiveSetAlltoalls => parts = [members, members],
            F::CollectiveFcollect | F::ActiveSetFcollect | F::PrivateMovementFcollect => parts = [members, 1],
            F::CollectiveBroadcast | F::PrivateMovementBroadcast => parts[1] = is_root.into(),
            F::ActiveSetBroadcast => parts = [!is_root, is_root].map(usize::from),
            F::PrivateReductionExactSum => parts[1] = self.named(P::Nterms)?,
            F::PrivateReductionExactDot => {
                for name in [P::X, P::Y] {
                    local(name, elements(name, self.named(P::Nelems)?, element)?);
                }
            }
            F::PrivateReductionMaxlocReduce | F::PrivateReductionMinlocReduce => {
                for name in [P::DestLocations, P::SourceLocations] {
                    local(name, elements(name, self.named(P::Nreduce)?, size_of::<c_long>())?);
                }
            }
            F::PrivateMovementAlltoallv => {
                parts = [0, 0];
                for names in [[P::Dest, P::DestOffsets, P::DestCounts], [P::Source, P::SourceOffsets, P::SourceCounts]]
                {
                    let [offsets, counts] = [names[1], names[2]].map(|name| self.array::<usize>(name, members));
                    for (&offset, &count) in offsets.iter().zip(counts) {
                        local(names[0], span(elements(names[0], offset, element)?.end, count.saturating_mul(element)));
                    }
                }
            }
            F::GridHaloCreate => {
                let grid = self.grid()?;
                for face in self.array::<shmemx_face_t>(P::Faces, self.named(P::Nfaces)?) {
                    let (ndims, firsts) = (..face.ndims as usize, [face.dest.addr(), face.source.addr()]);
                    let strides = [face.dst.get(ndims)?, face.sst.get(ndims)?];
                    let sides = section(firsts, face.size, face.counts.get(ndims)?, strides)?;
                    // At an edge of the grid, one side is not used.
                    for (bytes, sign) in sides.into_iter().zip([-1, 1]) {
                        let shift = face.shift[..grid.dims().len()].iter().map(|&step| sign * step as isize);
                        grid.neighbour(&shift.collect::<Vec<_>>()).inspect(|_| local(P::Faces, bytes));
                    }
                }
            }
            _ => parts[0] = (is_root || root.is_none_or(|root| root == SHMEMX_ALL_PES)).into(),
        }
        for ((name, side), parts) in SIDES.into_iter().zip(self.sides()).zip(parts) {
            let Some(Side { first, blocks }) = side else { continue };
            let stride = if self.plan.positions.strides.is_some() { blocks.stride } else { blocks.len as isize };
            let blocks = Blocks { count: blocks.count.saturating_mul(parts), stride, ..blocks };
            local(name, Side { first, blocks }.extent());
        }
        Some(())
    }
}
