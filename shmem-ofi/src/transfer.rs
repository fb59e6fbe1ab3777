//! Posting operations, and reading their completions.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use libfabric_sys::*;

use super::leaks;
use super::{Address, Endpoint, Error, RmaAddress, text};

/// How many completions one `poll` takes.
const COMPLETIONS_AT_ONCE: usize = 64;
/// `FI_ADDR_UNSPEC`.
const ANY_PEER: fi_addr_t = u64::MAX;

/// The provider's room for one operation. It stays in place, untouched, from the post until the completion is read.
#[derive(Default)]
#[repr(C)]
pub struct OpContext {
    provider: fi_context2,
    // Under FI_ASYNC_IOV, the lists that describe an operation must last as long as it does.
    local: iovec,
    descriptor: *mut c_void,
    remote: fi_rma_iov,
}

// SAFETY: only the provider follows the pointers, within calls on the endpoint.
unsafe impl Send for OpContext {}
// SAFETY: a shared reference gives access to nothing.
unsafe impl Sync for OpContext {}

/// A buffer in this process.
#[derive(Clone, Copy, Debug)]
pub struct Local {
    pub ptr: *mut u8,
    pub len: usize,
    /// That of a region which holds the buffer. It may be null unless the provider demands `local_regions`.
    pub descriptor: *mut c_void,
}

/// An atomic operation on an unsigned word. Each fetches the old value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AtomicOp {
    Read,
    Swap,
    Add,
    And,
    Or,
    Xor,
    CompareSwap,
}

impl AtomicOp {
    pub(super) const ALL: [AtomicOp; 7] =
        [Self::Read, Self::Swap, Self::Add, Self::And, Self::Or, Self::Xor, Self::CompareSwap];

    pub(super) fn code(self) -> fi_op {
        match self {
            Self::Read => FI_ATOMIC_READ,
            Self::Swap => FI_ATOMIC_WRITE,
            Self::Add => FI_SUM,
            Self::And => FI_BAND,
            Self::Or => FI_BOR,
            Self::Xor => FI_BXOR,
            Self::CompareSwap => FI_CSWAP,
        }
    }
}

/// The end of an operation.
#[derive(Debug)]
pub struct Completion {
    pub context: *mut OpContext,
    /// The bytes received, for a receive that succeeded.
    pub len: usize,
    pub error: Option<Error>,
}

// SAFETY: the pointer only names the operation.
unsafe impl Send for Completion {}

/// Each post gives `Ok(true)` and later exactly one completion, or `Ok(false)`: poll, then try again. A peer that
/// cannot be reached may give `Ok(false)` for ever, so the caller keeps a time limit.
impl Endpoint {
    /// Takes the next message from any peer.
    ///
    /// # Safety
    /// The buffer and the context are the provider's until the completion is read.
    #[inline]
    pub unsafe fn receive(&mut self, buffer: Local, context: *mut OpContext) -> Result<bool, Error> {
        let Local { ptr, len, descriptor } = buffer;
        // SAFETY: the caller's promise.
        self.posted("fi_recv", unsafe {
            fi_recv(self.objects.ep, ptr.cast(), len, descriptor, ANY_PEER, context.cast())
        })
    }

    /// Completes as soon as the buffer may be reused.
    ///
    /// # Safety
    /// As for `receive`.
    #[inline]
    pub unsafe fn send(&mut self, to: Address, buffer: Local, context: *mut OpContext) -> Result<bool, Error> {
        // SAFETY: the caller's promise.
        self.posted("fi_sendmsg", unsafe {
            let (msg_iov, desc) = lists(context, buffer);
            let message = fi_msg { msg_iov, desc, iov_count: 1, addr: to.0, context: context.cast(), data: 0 };
            fi_sendmsg(self.objects.ep, &message, FI_COMPLETION | FI_INJECT_COMPLETE)
        })
    }

    /// Completes when the source may be reused or, with `delivered`, when the data is in place.
    ///
    /// # Safety
    /// As for `receive`.
    #[inline]
    pub unsafe fn write(
        &mut self,
        to: Address,
        from: Local,
        dest: RmaAddress,
        delivered: bool,
        context: *mut OpContext,
    ) -> Result<bool, Error> {
        let level = if delivered { FI_DELIVERY_COMPLETE } else { FI_INJECT_COMPLETE };
        // SAFETY: the caller's promise.
        self.posted("fi_writemsg", unsafe {
            let (msg_iov, desc) = lists(context, from);
            (*context).remote = fi_rma_iov { addr: dest.address, len: from.len, key: dest.key };
            let message = fi_msg_rma {
                msg_iov,
                desc,
                iov_count: 1,
                addr: to.0,
                rma_iov: &raw const (*context).remote,
                rma_iov_count: 1,
                context: context.cast(),
                data: 0,
            };
            fi_writemsg(self.objects.ep, &message, FI_COMPLETION | level)
        })
    }

    /// # Safety
    /// As for `receive`.
    #[inline]
    pub unsafe fn read(
        &mut self,
        to: Address,
        into: Local,
        source: RmaAddress,
        context: *mut OpContext,
    ) -> Result<bool, Error> {
        let (Local { ptr, len, descriptor }, RmaAddress { address, key }) = (into, source);
        // SAFETY: the caller's promise.
        self.posted("fi_read", unsafe {
            fi_read(self.objects.ep, ptr.cast(), len, descriptor, to.0, address, key, context.cast())
        })
    }

    /// `words` is 24 bytes: the operand at 0, the value to compare at 8 and the result at 16. `width` is 4 or 8.
    ///
    /// # Safety
    /// As for `receive`.
    pub unsafe fn atomic(
        &mut self,
        to: Address,
        op: AtomicOp,
        width: usize,
        words: Local,
        target: RmaAddress,
        context: *mut OpContext,
    ) -> Result<bool, Error> {
        assert!(words.len >= 24 && matches!(width, 4 | 8));
        let datatype = if width == 4 { FI_UINT32 } else { FI_UINT64 };
        let [operand, compare, result] = [0, 8, 16].map(|offset| words.ptr.wrapping_add(offset).cast::<c_void>());
        let (desc, context, RmaAddress { address, key }) = (words.descriptor, context.cast(), target);
        let ep = self.objects.ep;
        if op == AtomicOp::CompareSwap {
            // SAFETY: the caller's promise.
            self.posted("fi_compare_atomic", unsafe {
                fi_compare_atomic(
                    ep, operand, 1, desc, compare, desc, result, desc, to.0, address, key, datatype, FI_CSWAP, context,
                )
            })
        } else {
            // SAFETY: the caller's promise.
            self.posted("fi_fetch_atomic", unsafe {
                fi_fetch_atomic(ep, operand, 1, desc, result, desc, to.0, address, key, datatype, op.code(), context)
            })
        }
    }

    /// Makes progress, for peers' operations too, and appends the completions that are ready.
    #[inline]
    pub fn poll(&mut self, completions: &mut Vec<Completion>) -> Result<(), Error> {
        let mut entries = [MaybeUninit::<fi_cq_msg_entry>::uninit(); COMPLETIONS_AT_ONCE];
        // Release 1.17 takes a stale EAGAIN to mean that a stray connection has more to say, and never closes it.
        // SAFETY: it is this thread's `errno`.
        unsafe { *libc::__errno_location() = 0 };
        // SAFETY: the queue has this format.
        match leaks::excused(|| unsafe { fi_cq_read(self.objects.cq, entries.as_mut_ptr().cast(), entries.len()) })
            as i32
        {
            count @ 0.. => completions.extend(entries[..count as usize].iter().map(|entry| {
                // SAFETY: the provider filled this many.
                let entry = unsafe { entry.assume_init_ref() };
                Completion { context: entry.op_context.cast(), len: entry.len, error: None }
            })),
            code if code == -FI_EAGAIN => {}
            code if code == -(FI_EAVAIL as i32) => completions.extend(self.read_failure()?),
            code => self.check("fi_cq_read", code)?,
        }
        Ok(())
    }

    #[cold]
    fn read_failure(&mut self) -> Result<Option<Completion>, Error> {
        /// Later releases added a field, and some providers copy their whole structure.
        #[derive(Default)]
        #[repr(C)]
        struct Roomy(fi_cq_err_entry, [u64; 4]);

        let mut roomy = Roomy::default();
        // SAFETY: the queue is open, and the entry is large enough.
        match unsafe { fi_cq_readerr(self.objects.cq, (&raw mut roomy).cast(), 0) } as i32 {
            code if code == -FI_EAGAIN => return Ok(None),
            code => self.check("fi_cq_readerr", code)?,
        }
        let entry = roomy.0;
        let operations = [(FI_ATOMIC, "atomic"), (FI_RECV, "receive"), (FI_READ, "read"), (FI_WRITE, "write")];
        let operation = operations.iter().find(|(flag, _)| entry.flags & flag != 0).map_or("send", |(_, name)| name);
        let mut error = Error::of_call(self.objects.library(), &format!("a network {operation} failed"), entry.err);
        // Over TCP, the provider's own number is whatever `errno` last held.
        if self.limits().hardware {
            // SAFETY: the entry is the last one read, and the result is null or a string.
            error.0 += &format!(" ({})", unsafe { text(fi_cq_strerror(self.objects.cq, &entry, &mut [0; 256])) });
        }
        if entry.op_context.is_null() {
            // A peer's operation on us broke off. That peer, or its launcher, reports it.
            tracing::warn!("{error}");
            return Ok(None);
        }
        Ok(Some(Completion { context: entry.op_context.cast(), len: 0, error: Some(error) }))
    }

    #[inline]
    fn posted(&self, call: &str, code: isize) -> Result<bool, Error> {
        match code as i32 {
            0 => Ok(true),
            code if code == -FI_EAGAIN => Ok(false),
            code => Err(Error::of_call(self.objects.library(), call, code)),
        }
    }
}

/// Describes `buffer` in the context, as lists of one buffer and one descriptor.
///
/// # Safety
/// The context is not in use.
#[inline]
unsafe fn lists(context: *mut OpContext, buffer: Local) -> (*const iovec, *mut *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe {
        (*context).local = iovec { iov_base: buffer.ptr.cast(), iov_len: buffer.len };
        (*context).descriptor = buffer.descriptor;
        (&raw const (*context).local, &raw mut (*context).descriptor)
    }
}
