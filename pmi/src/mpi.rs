//! The state of an MPI library in the same program, which may share our PMI-1 socket.

use std::ffi::{CStr, c_int};

pub fn has_started() -> bool {
    mpi_says(c"MPI_Initialized")
}

pub fn has_ended() -> bool {
    mpi_says(c"MPI_Finalized")
}

pub fn is_running() -> bool {
    has_started() && !has_ended()
}

/// False in a program without MPI.
fn mpi_says(question: &CStr) -> bool {
    let program = libloading::os::unix::Library::this();
    // SAFETY: the MPI standard gives both functions this type, and allows them at any time and from any thread.
    unsafe {
        program.get::<unsafe extern "C" fn(*mut c_int) -> c_int>(question.to_bytes_with_nul()).is_ok_and(|ask| {
            let mut answer = 0;
            ask(&mut answer) == 0 && answer != 0
        })
    }
}
