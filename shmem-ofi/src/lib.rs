//! libfabric, as much of it as the runtime uses: choosing a provider and adapters, and reliable endpoints on them.
//!
//! This crate reduces what differs between providers to [`Limits`], and knows nothing of the rest of the runtime.

#[expect(unsafe_code)]
mod buffers;
#[expect(unsafe_code)]
mod endpoint;
#[expect(unsafe_code)]
mod interface;
#[expect(unsafe_code)]
mod leaks;
mod locality;
#[expect(unsafe_code)]
mod objects;
#[expect(unsafe_code)]
mod offer;
mod plan;
#[expect(unsafe_code)]
mod port;
#[expect(unsafe_code)]
mod probe;
mod provider;
mod rails;
#[expect(unsafe_code)]
mod region;
#[cfg(test)]
#[expect(unsafe_code)]
mod tests;
pub mod tracing;
#[expect(unsafe_code)]
mod transfer;
#[expect(unsafe_code)]
mod variables;

use std::ffi::{CStr, c_char, c_int};

use libfabric_sys::Library;

pub use buffers::Buffer;
pub use endpoint::{Address, Delivery, Endpoint, Limits, Order};
pub use interface::{Interface, active_adapter};
pub use locality::Locality;
pub use offer::{Offer, Query, offers, offers_for_job};
pub use plan::{adapters, plans};
pub use port::{Event, ExpressPeer, Incoming, Port, Rma};
pub use probe::{Callee, Probe};
pub use rails::{Findings, Networks};
pub use region::{Access, Region, RmaAddress};
pub use transfer::{AtomicOp, Completion, Local, OpContext};

/// A failure of libfabric, as one line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    #[cold]
    fn of_call(library: &Library, call: &str, code: c_int) -> Error {
        Error(format!("{call}: {}", library.describe(code)))
    }
}

fn check(library: &Library, call: &str, code: c_int) -> Result<(), Error> {
    if code < 0 { Err(Error::of_call(library, call, code)) } else { Ok(()) }
}

/// # Safety
/// `string` is null or a C string.
#[expect(unsafe_code)]
unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if string.is_null() { String::new() } else { unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned() }
}
