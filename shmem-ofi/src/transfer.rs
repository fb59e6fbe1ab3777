//! Posting operations, and reading their completions.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use libfabric_sys::*;

use super::leaks;
use super::{Address, Endpoint, Error, RmaAddress, text};
use crate::tracing;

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

/// A context with the description of a write from one buffer, so that each post sets only what differs.
#[repr(C)]
pub(super) struct StandingWrite {
    context: OpContext,
    message: fi_msg_rma,
}

impl StandingWrite {
    /// It is never freed, as the provider may hold it until the process ends.
    pub(super) fn leak(from: Local) -> *mut Self {
        let write = Box::into_raw(Box::new(Self { context: OpContext::default(), message: fi_msg_rma::default() }));
        // SAFETY: nothing else has it yet.
        unsafe {
            (*write).message = rma_message(Address(ANY_PEER), from, RmaAddress { address: 0, key: 0 }, write.cast())
        };
        write
    }
}

/// A buffer in this process.
#[derive(Clone, Copy, Debug)]
pub struct Local {
    pub ptr: *mut u8,
    pub len: usize,
    /// That of a region which holds the buffer. It may be null unless the provider demands `local_regions`.
    pub descriptor: *mut c_void,
}

/// An atomic operation on a word, which is unsigned unless the name says otherwise. Each fetches the old value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AtomicOp {
    Read,
    Swap,
    Add,
    And,
    Or,
    Xor,
    CompareSwap,
    Min,
    Max,
    SignedMin,
    SignedMax,
    FloatAdd,
}

impl AtomicOp {
    /// Those that OpenSHMEM itself needs. A provider that lacks another fails only the programs that use it.
    pub(super) const STANDARD: [AtomicOp; 7] =
        [Self::Read, Self::Swap, Self::Add, Self::And, Self::Or, Self::Xor, Self::CompareSwap];

    pub(super) fn code(self) -> fi_op {
        match self {
            Self::Read => FI_ATOMIC_READ,
            Self::Swap => FI_ATOMIC_WRITE,
            Self::Add | Self::FloatAdd => FI_SUM,
            Self::And => FI_BAND,
            Self::Or => FI_BOR,
            Self::Xor => FI_BXOR,
            Self::CompareSwap => FI_CSWAP,
            Self::Min | Self::SignedMin => FI_MIN,
            Self::Max | Self::SignedMax => FI_MAX,
        }
    }

    fn datatype(self, width: usize) -> fi_datatype {
        let (narrow, wide) = match self {
            Self::SignedMin | Self::SignedMax => (FI_INT32, FI_INT64),
            Self::FloatAdd => (FI_FLOAT, FI_DOUBLE),
            _ => (FI_UINT32, FI_UINT64),
        };
        if width == 4 { narrow } else { wide }
    }
}

/// The end of an operation.
#[derive(Debug)]
pub struct Completion {
    pub context: *mut OpContext,
    /// The bytes received, for a receive that succeeded.
    pub len: usize,
    /// Where they start, for a receive of many messages.
    pub start: *mut u8,
    /// Whether such a receive is over.
    pub releases_buffer: bool,
    pub error: Option<Error>,
}

// SAFETY: the pointers only name the operation and its buffer.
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

    /// Takes messages from any peer, each with a completion, until one `releases_buffer`. It needs `share_receives`.
    ///
    /// # Safety
    /// As for `receive`.
    pub(super) unsafe fn receive_many(&mut self, buffer: Local, context: *mut OpContext) -> Result<bool, Error> {
        // SAFETY: the caller's promise.
        self.posted("fi_recvmsg", unsafe {
            fi_recvmsg(self.objects.ep, &message(ANY_PEER, buffer, context), FI_COMPLETION | FI_MULTI_RECV)
        })
    }

    /// Says whether another post follows straight after each of the next sends, writes and reads.
    #[inline]
    pub(super) fn announce_more(&mut self, more: bool) {
        self.flags = if more { FI_COMPLETION | FI_MORE } else { FI_COMPLETION };
    }

    /// Completes as soon as the buffer may be reused.
    ///
    /// # Safety
    /// As for `receive`.
    #[inline]
    pub unsafe fn send(&mut self, to: Address, buffer: Local, context: *mut OpContext) -> Result<bool, Error> {
        // SAFETY: the caller's promise.
        self.posted("fi_sendmsg", unsafe {
            fi_sendmsg(self.objects.ep, &message(to.0, buffer, context), self.flags | FI_INJECT_COMPLETE)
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
        // SAFETY: the caller's promise.
        self.posted("fi_writemsg", unsafe {
            fi_writemsg(self.objects.ep, &rma_message(to, from, dest, context), self.flags | level(delivered))
        })
    }

    /// As `write`, for at most `max_inject` bytes, which the provider takes within the call.
    ///
    /// # Safety
    /// The context is the provider's until the completion is read.
    #[inline]
    pub(super) unsafe fn inject(
        &mut self,
        to: Address,
        data: &[u8],
        dest: RmaAddress,
        delivered: bool,
        context: *mut OpContext,
    ) -> Result<bool, Error> {
        let from = Local { ptr: data.as_ptr().cast_mut(), len: data.len(), descriptor: std::ptr::null_mut() };
        let flags = FI_COMPLETION | FI_INJECT | level(delivered);
        // SAFETY: the caller's promise.
        self.posted("fi_writemsg", unsafe {
            fi_writemsg(self.objects.ep, &rma_message(to, from, dest, context), flags)
        })
    }

    /// Writes the first `len` bytes of the buffer, and completes when they are in place. Returns whether the provider
    /// took it.
    ///
    /// # Safety
    /// The buffer is long enough. It and `write` are the provider's until the completion is read.
    #[inline(always)]
    pub(super) unsafe fn write_again(
        &mut self,
        write: *mut StandingWrite,
        to: Address,
        len: usize,
        dest: RmaAddress,
    ) -> bool {
        let mut flags = FI_COMPLETION | FI_DELIVERY_COMPLETE | FI_INJECT;
        if len > self.limits().max_inject {
            std::hint::cold_path();
            flags &= !FI_INJECT;
        }
        // SAFETY: the caller's promise.
        unsafe {
            (*write).context.local.iov_len = len;
            (*write).context.remote = fi_rma_iov { addr: dest.address, len, key: dest.key };
            (*write).message.addr = to.0;
            fi_writemsg(self.objects.ep, &raw const (*write).message, flags) == 0
        }
    }

    /// As `inject`, with no completion. Returns whether the provider took it.
    #[inline]
    pub(super) fn inject_unreported(&mut self, to: Address, data: &[u8], dest: RmaAddress) -> bool {
        // SAFETY: the provider reads the data within the call.
        unsafe { fi_inject_write(self.objects.ep, data.as_ptr().cast(), data.len(), to.0, dest.address, dest.key) == 0 }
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
        if self.flags & FI_MORE != 0 {
            // SAFETY: the caller's promise.
            let code = unsafe { fi_readmsg(self.objects.ep, &rma_message(to, into, source, context), self.flags) };
            return self.posted("fi_readmsg", code);
        }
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
        let datatype = op.datatype(width);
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
        let mut entries = [MaybeUninit::<fi_cq_data_entry>::uninit(); COMPLETIONS_AT_ONCE];
        // Release 1.17 takes a stale EAGAIN to mean that a stray connection has more to say, and never closes it.
        // SAFETY: it is this thread's `errno`.
        unsafe { *libc::__errno_location() = 0 };
        let first = entries.as_mut_ptr().cast::<fi_cq_data_entry>();
        // SAFETY: the queue has this format, or one that is the start of it.
        match leaks::excused(|| unsafe { fi_cq_read(self.objects.cq, first.cast(), COMPLETIONS_AT_ONCE) }) as i32 {
            count @ 0.. => {
                let has_starts = self.objects.may_share_receives;
                let stride = if has_starts { size_of::<fi_cq_data_entry>() } else { size_of::<fi_cq_msg_entry>() };
                // SAFETY: the provider filled this many.
                completions.extend(
                    (0..count as usize).map(|index| unsafe { self.completion_of(first.byte_add(index * stride)) }),
                );
            }
            code if code == -FI_EAGAIN => {}
            code if code == -(FI_EAVAIL as i32) => completions.extend(self.read_failure()?),
            code => self.check("fi_cq_read", code)?,
        }
        Ok(())
    }

    /// # Safety
    /// The provider has filled the entry, in the queue's format.
    #[inline]
    pub(super) unsafe fn completion_of(&self, entry: *const fi_cq_data_entry) -> Completion {
        // SAFETY: the caller's promise, and a field is read only where the format has it.
        unsafe {
            Completion {
                context: (*entry).op_context.cast(),
                // A completion may do no more than release a buffer.
                len: if (*entry).flags == FI_MULTI_RECV { 0 } else { (*entry).len },
                start: if self.objects.may_share_receives { (*entry).buf.cast() } else { std::ptr::null_mut() },
                releases_buffer: (*entry).flags & FI_MULTI_RECV != 0,
                error: None,
            }
        }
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
            // Mostly a peer's operation on us broke off, and that peer or its launcher reports it. But rxm also tells
            // in this way that its whole queue has failed, which leads to a time-out.
            tracing::warn!("{error}");
            self.stray_error = Some(error);
            return Ok(None);
        }
        let (context, releases_buffer) = (entry.op_context.cast(), entry.flags & FI_MULTI_RECV != 0);
        Ok(Some(Completion { context, len: 0, start: std::ptr::null_mut(), releases_buffer, error: Some(error) }))
    }

    /// The last failure that named no operation.
    pub fn last_stray_error(&self) -> Option<&Error> {
        self.stray_error.as_ref()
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

#[inline]
fn level(delivered: bool) -> u64 {
    if delivered { FI_DELIVERY_COMPLETE } else { FI_INJECT_COMPLETE }
}

/// # Safety
/// The context is not in use.
#[inline]
unsafe fn message(addr: fi_addr_t, buffer: Local, context: *mut OpContext) -> fi_msg {
    // SAFETY: the caller's promise.
    let (msg_iov, desc) = unsafe { lists(context, buffer) };
    fi_msg { msg_iov, desc, iov_count: 1, addr, context: context.cast(), data: 0 }
}

/// # Safety
/// The context is not in use.
#[inline]
unsafe fn rma_message(peer: Address, local: Local, remote: RmaAddress, context: *mut OpContext) -> fi_msg_rma {
    // SAFETY: the caller's promise.
    let ((msg_iov, desc), rma_iov) = unsafe {
        (*context).remote = fi_rma_iov { addr: remote.address, len: local.len, key: remote.key };
        (lists(context, local), &raw const (*context).remote)
    };
    let (addr, context) = (peer.0, context.cast());
    fi_msg_rma { msg_iov, desc, iov_count: 1, addr, rma_iov, rma_iov_count: 1, context, data: 0 }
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
