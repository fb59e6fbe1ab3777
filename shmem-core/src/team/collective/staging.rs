//! A caller's buffer in a form that neighbours and the network can reach: itself if it is symmetric, else a copy in
//! working space.

use crate::Routine;
use crate::data::buffer::{Dst, Src};
use crate::memory::space::{Scratch, Space};

/// Bytes that other members may read.
pub struct Input<'a> {
    original: Src<'a>,
    pub offset: usize,
    copy: Option<Scratch>,
}

/// Bytes that other members may write. If they are a copy, the caller's buffer gets them when this is dropped.
pub struct Output<'a> {
    original: Dst<'a>,
    pub offset: usize,
    copy: Option<Scratch>,
}

/// The offset at which other PEs can reach a buffer as it stands.
#[inline]
pub fn reachable(space: &Space, buffer: Src) -> Option<usize> {
    let offset = space.offset(buffer.ptr().addr(), buffer.len()).filter(|&offset| space.is_shared(offset));
    offset.or(buffer.is_empty().then_some(space.layout.globals))
}

impl<'a> Input<'a> {
    #[inline]
    pub fn new(routine: Routine, space: &'static Space, original: Src<'a>) -> Self {
        if let Some(offset) = reachable(space, original) {
            return Self { original, offset, copy: None };
        }
        let copy = space.scratch(routine, original.len());
        copy.dst().copy_from(original);
        Self { original, offset: copy.offset(), copy: Some(copy) }
    }

    #[inline]
    pub fn src(&self) -> Src<'_> {
        self.copy.as_ref().map_or(self.original, |copy| copy.dst().src())
    }
}

impl<'a> Output<'a> {
    /// For a buffer that is to be filled whole.
    #[inline]
    pub fn new(routine: Routine, space: &'static Space, original: Dst<'a>) -> Self {
        if let Some(offset) = reachable(space, original.src()) {
            return Self { original, offset, copy: None };
        }
        let copy = space.scratch(routine, original.len());
        Self { original, offset: copy.offset(), copy: Some(copy) }
    }

    #[inline]
    pub fn dst(&self) -> Dst<'_> {
        self.copy.as_ref().map_or(self.original, Scratch::dst)
    }
}

impl Drop for Output<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(copy) = &self.copy {
            self.original.copy_from(copy.dst());
        }
    }
}
