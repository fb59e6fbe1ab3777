//! A caller's buffer in a form that neighbours and the network can reach: itself if it is symmetric, else a copy.

use super::call::Call;
use crate::data::copy;
use crate::memory::space::Scratch;

pub struct Reachable {
    pub ptr: *mut u8,
    pub offset: usize,
    /// The stand-in, and where its bytes go on drop.
    copy: Option<(Scratch, *mut u8, usize)>,
}

impl Drop for Reachable {
    #[inline]
    fn drop(&mut self) {
        if let Some((_, to, len)) = self.copy {
            // SAFETY: the caller of `output` vouched for the buffer; for any other `len` is 0.
            unsafe { copy::bytes(to, self.ptr, len) };
        }
    }
}

impl Call<'_> {
    /// The buffer itself, if others can reach it.
    #[inline]
    pub fn in_place(&self, ptr: *const u8, len: usize) -> Option<Reachable> {
        let space = self.team.runtime.space;
        let offset = space.offset(ptr.addr(), len).filter(|&offset| space.is_shared(offset));
        let offset = offset.or((len == 0).then_some(space.layout.globals))?;
        Some(Reachable { ptr: ptr.cast_mut(), offset, copy: None })
    }

    fn stand_in(&self, len: usize, to: *mut u8, copied_back: usize) -> Reachable {
        let block = self.team.runtime.space.scratch(self.routine, len);
        Reachable { ptr: block.ptr(), offset: block.offset(), copy: Some((block, to, copied_back)) }
    }

    /// Working space.
    pub fn spare(&self, len: usize) -> Reachable {
        self.stand_in(len, std::ptr::null_mut(), 0)
    }

    /// A buffer that others read.
    #[inline]
    pub unsafe fn input(&self, ptr: *const u8, len: usize) -> Reachable {
        self.in_place(ptr, len).unwrap_or_else(|| {
            let spare = self.spare(len);
            // SAFETY: both are `len` long.
            unsafe { copy::bytes(spare.ptr, ptr, len) };
            spare
        })
    }

    /// A buffer that is to be filled whole.
    #[inline]
    pub unsafe fn output(&self, ptr: *mut u8, len: usize) -> Reachable {
        self.in_place(ptr, len).unwrap_or_else(|| self.stand_in(len, ptr, len))
    }
}
