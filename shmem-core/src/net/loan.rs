//! Private memory that a peer may write by RMA during one call, which saves a copy through working space.

use std::marker::PhantomData;

use shmem_ofi::{Access, Region, RmaAddress};

use super::Net;
use crate::data::buffer::Dst;

/// Dropping it withdraws the key.
pub struct Loan<'a> {
    net: &'a Net,
    /// `None` only while it is dropped.
    region: Option<Region>,
    pub start: RmaAddress,
    buffer: PhantomData<Dst<'a>>,
}

impl Net {
    /// `None` where a registration costs more than the copy, as it pins pages or programs an adapter.
    ///
    /// # Safety
    /// All writes with the loan's key are in place before it is dropped, and it is not forgotten.
    pub unsafe fn lend<'a>(&'a self, buffer: Dst<'a>) -> Option<Loan<'a>> {
        if self.limits.pins || self.limits.hardware || !self.takes_reads() {
            return None;
        }
        // SAFETY: the buffer outlives the loan, and nothing pins its pages.
        let region = unsafe { self.lock().port().register(buffer.ptr(), buffer.len(), Access::Remote) }.ok()?;
        Some(Loan { net: self, start: region.remote(), region: Some(region), buffer: PhantomData })
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if let Some(region) = self.region.take() {
            // SAFETY: the promise of `lend`.
            unsafe { self.net.lock().port().deregister(region) };
        }
    }
}
