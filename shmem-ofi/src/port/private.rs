//! Reads and writes whose local buffer lies in no region.
//!
//! | The provider | The buffer is |
//! |---|---|
//! | Demands no descriptor | Passed as it is, and copied if the provider then cannot pin it |
//! | Demands one, and caches registrations | Copied if short. Else registered, which a repeat finds in the cache |
//! | Demands one, and has no cache | Copied |
//!
//! Copies go through buffers that stay registered, so a repeated transfer registers nothing anew in any of these. A
//! cache of our own would have to hear of every `munmap` and `madvise`. That takes `userfaultfd`, which containers and
//! many kernels forbid, or patching libc.

use std::ptr::{copy_nonoverlapping, null_mut};
use std::rc::Rc;

use super::{Operation, Port, Rma, Transfer, Work};
use crate::buffers::MAX_PIECES;
use crate::tracing;
use crate::{Access, Buffer, Local, Region, RmaAddress};

/// Copying a buffer of up to this length costs less than looking it up in a cache of registrations.
const MAX_SHORT_LEN: usize = 8 << 10;

/// What a transfer's `local` is.
pub enum Memory {
    Callers,
    /// The caller's, registered for this operation alone.
    Registered(Region),
    /// The caller's, which the provider must not see. Pieces are cut off its front as buffers become free.
    ToCopy,
    /// A buffer that stands in for the caller's memory at `original`.
    Copy {
        buffer: Buffer,
        original: *mut u8,
        is_piece: bool,
    },
}

pub enum Token<T> {
    Sole(T),
    /// The last piece to complete returns it.
    Shared(Rc<T>),
}

impl<T> Operation<T> {
    #[inline]
    pub(super) fn awaits_copy(&self) -> bool {
        matches!(*self.work, Work::Transfer(Transfer { memory: Memory::ToCopy, .. }))
    }

    /// Returns false unless the provider was left to pin the operation's memory.
    pub(super) fn resort_to_copies(&mut self) -> bool {
        let Work::Transfer(transfer) = &mut *self.work else { return false };
        let was_unregistered = matches!(transfer.memory, Memory::Callers)
            && transfer.local.descriptor.is_null()
            && !matches!(transfer.rma, Rma::Atomic { .. });
        if was_unregistered {
            transfer.memory = Memory::ToCopy;
        }
        was_unregistered
    }
}

impl<T> Transfer<T> {
    /// Puts the buffer in the place of the caller's memory.
    ///
    /// # Safety
    /// That memory is valid.
    #[inline]
    unsafe fn use_copy(&mut self, buffer: Buffer, is_piece: bool) {
        let Local { ptr: original, len, .. } = self.local;
        self.local = buffer.local(len);
        if !matches!(self.rma, Rma::Read) {
            // SAFETY: the caller's promise, and `local` has checked the buffer's length.
            unsafe { copy_nonoverlapping(original, self.local.ptr, len) };
        }
        self.memory = Memory::Copy { buffer, original, is_piece };
    }
}

impl<T> Port<T> {
    /// Finds a transfer the descriptor that the provider demands.
    ///
    /// # Safety
    /// Its memory stays valid until it is finished.
    #[inline]
    pub(super) unsafe fn prepare_private(&mut self, transfer: &mut Transfer<T>) {
        let Local { ptr, len, .. } = transfer.local;
        assert!(!matches!(transfer.rma, Rma::Atomic { .. }), "the words of an atomic lie in a buffer of the port");
        if len <= MAX_SHORT_LEN.min(self.pool.large_len()) {
            if let Ok(buffer) = self.buffer(len) {
                // SAFETY: the caller's promise.
                return unsafe { transfer.use_copy(buffer, false) };
            }
        } else if self.limits().caches_registrations {
            let access = if matches!(transfer.rma, Rma::Read) { Access::Local } else { Access::Source };
            // SAFETY: the caller's promise.
            match unsafe { self.register(ptr, len, access) } {
                Ok(region) => {
                    transfer.local.descriptor = region.descriptor();
                    transfer.memory = Memory::Registered(region);
                    return;
                }
                Err(error) => tracing::debug!(%error, "a local buffer that cannot be registered is copied"),
            }
        }
        transfer.memory = Memory::ToCopy;
    }

    #[inline(never)]
    pub(super) fn write_copy(&mut self, peer: usize, data: &[u8], remote: RmaAddress, delivered: bool, token: T) {
        let buffer = match self.buffer(data.len()) {
            Ok(buffer) => buffer,
            Err(error) => return self.fail(None, error),
        };
        let local = Local { ptr: data.as_ptr().cast_mut(), len: data.len(), descriptor: null_mut() };
        let (rma, token) = (Rma::Write { delivered }, Token::Sole(token));
        let mut transfer = Transfer { rma, local, remote, memory: Memory::Callers, token };
        // SAFETY: a write touches the original only within this call.
        unsafe { transfer.use_copy(buffer, false) };
        self.submit(peer, Work::Transfer(transfer));
    }

    /// Turns an operation that was first in its backlog into one for its next piece, and puts the rest back. The error
    /// is the operation as it was, for want of a buffer.
    pub(super) fn copy_next_piece(
        &mut self,
        mut operation: Box<Operation<T>>,
    ) -> Result<Box<Operation<T>>, Box<Operation<T>>> {
        let peer = operation.peer;
        let Work::Transfer(Transfer { local: Local { len, .. }, .. }) = *operation.work else { return Ok(operation) };
        if self.pieces == MAX_PIECES {
            return Err(operation);
        }
        let buffer = match self.pool.take_for_piece(&mut self.endpoint, len) {
            Ok(buffer) => buffer,
            Err(error) => {
                // Whatever is posted gives its buffer back in time.
                if self.transmit_room == self.limits().transmit_depth {
                    self.fail(None, error);
                }
                return Err(operation);
            }
        };
        let Work::Transfer(mut piece) = std::mem::replace(&mut *operation.work, Work::None) else { unreachable!() };
        let piece_len = len.min(buffer.byte_len()).min(self.limits().max_rma);
        if piece_len < len {
            let token = match piece.token {
                Token::Sole(token) => Rc::new(token),
                Token::Shared(token) => token,
            };
            (piece.local.len, piece.token) = (piece_len, Token::Shared(token.clone()));
            let local = Local { ptr: piece.local.ptr.wrapping_add(piece_len), len: len - piece_len, ..piece.local };
            let remote = RmaAddress { address: piece.remote.address + piece_len as u64, ..piece.remote };
            let rest = Transfer { rma: piece.rma, local, remote, memory: Memory::ToCopy, token: Token::Shared(token) };
            let rest = self.operation(peer, Work::Transfer(rest));
            self.peers[peer].backlog.push_front(rest);
        }
        // SAFETY: whoever started the transfer keeps its memory valid until the token returns.
        unsafe { piece.use_copy(buffer, true) };
        self.pieces += 1;
        *operation.work = Work::Transfer(piece);
        Ok(operation)
    }

    /// Does what is left once the provider has completed a transfer. Returns the token, unless other pieces share it.
    #[inline]
    pub(super) fn finish(&mut self, Transfer { rma, local, memory, token, .. }: Transfer<T>) -> Option<T> {
        match memory {
            Memory::Callers | Memory::ToCopy => {}
            // SAFETY: the only operation that used it is complete.
            Memory::Registered(region) => unsafe { self.deregister(region) },
            Memory::Copy { buffer, original, is_piece } => {
                if matches!(rma, Rma::Read) {
                    // SAFETY: the original is as long, and valid until the token returns.
                    unsafe { copy_nonoverlapping(local.ptr, original, local.len) };
                }
                self.pieces -= usize::from(is_piece);
                self.pool.give_back(buffer);
            }
        }
        match token {
            Token::Sole(token) => Some(token),
            Token::Shared(token) => Rc::into_inner(token),
        }
    }
}
