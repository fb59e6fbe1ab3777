//! Errors that a program may catch with `stat=` and `errmsg=`, and that otherwise end the job.

use std::fmt::Display;
use std::ptr::null_mut;

use shmem_core::blocks::NoRoom;
use shmem_core::{Routine, fail};

/// The values of `iso_fortran_env`, and of the compiler's own `allocate`.
pub const UNLOCKED: i32 = 0;
pub const LOCKED: i32 = 1;
pub const LOCKED_OTHER_IMAGE: i32 = 2;
pub const NO_MEMORY: i32 = 5014;
pub const STOPPED_IMAGE: i32 = 6000;
/// What GCC's own libraries give for the team of an image selector.
pub const NO_SUCH_TEAM: i32 = 1;
/// Any other error. It differs from all named values, as the standard asks.
pub const MISUSE: i32 = 3;

pub struct Error {
    code: i32,
    message: String,
}

pub type Result<T = ()> = std::result::Result<T, Box<Error>>;

#[cold]
pub fn error<T>(code: i32, message: impl Display) -> Result<T> {
    Err(Box::new(Error { code, message: message.to_string() }))
}

#[cold]
pub fn stopped<T>(pe: usize) -> Result<T> {
    error(STOPPED_IMAGE, format_args!("image {} has stopped: keep it running, or test for that with stat=", pe + 1))
}

#[cold]
pub fn no_room<T>(r: Routine, failure: NoRoom, what: &str, len: usize) -> Result<T> {
    let why = failure.shortage(r).unwrap_or_else(|| "deallocate something, or raise SHMEM_SYMMETRIC_SIZE".into());
    error(NO_MEMORY, format_args!("image {} has no room for {what} of {len} bytes: {why}", failure.pe + 1))
}

/// Ends a program that the compiler has translated wrongly.
#[cold]
pub fn compiler_fault(r: Routine, fault: &str, cure: &str) -> ! {
    fail(r, format_args!("gfortran {fault}: {cure}"))
}

/// A statement's `stat=` and `errmsg=`, either of which may be null.
#[derive(Clone, Copy)]
pub struct Status {
    stat: *mut i32,
    errmsg: *mut u8,
    len: usize,
}

impl Status {
    pub const NONE: Self = Self { stat: null_mut(), errmsg: null_mut(), len: 0 };

    #[inline(always)]
    pub unsafe fn new(stat: *mut i32, errmsg: *mut u8, len: usize) -> Self {
        Self { stat, errmsg, len }
    }

    #[inline(always)]
    pub unsafe fn of(stat: *mut i32) -> Self {
        Self { stat, ..Self::NONE }
    }

    /// Before version 16, the `sync` statements pass a pointer to the pointer.
    #[inline(always)]
    pub unsafe fn indirect(stat: *mut i32, errmsg: *const *mut u8, len: usize) -> Self {
        Self { stat, errmsg: errmsg.as_ref().copied().unwrap_or_default(), len }
    }

    #[inline(always)]
    pub fn is_wanted(self) -> bool {
        !self.stat.is_null()
    }

    /// Tells the program how the statement went, and returns its value if it has one.
    #[inline(always)]
    pub fn report<T>(self, r: Routine, result: Result<T>) -> Option<T> {
        match result {
            Ok(value) => {
                // SAFETY: the constructor was promised that it is null or a variable.
                if let Some(stat) = unsafe { self.stat.as_mut() } {
                    *stat = 0;
                }
                Some(value)
            }
            Err(error) => {
                self.report_error(r, *error);
                None
            }
        }
    }

    #[cold]
    fn report_error(self, r: Routine, Error { code, message }: Error) {
        if !self.is_wanted() {
            fail(r, message);
        }
        // SAFETY: the constructor was promised that they are variables, or that `errmsg` is null.
        unsafe {
            *self.stat = code;
            if !self.errmsg.is_null() {
                self.errmsg.write_bytes(b' ', self.len);
                self.errmsg.copy_from(message.as_ptr(), message.len().min(self.len));
            }
        }
    }
}

/// For a statement that has no `stat=`.
#[inline(always)]
pub fn or_fail<T>(r: Routine, result: Result<T>) -> T {
    result.unwrap_or_else(|error| fail(r, error.message))
}
