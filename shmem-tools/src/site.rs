//! Places in the program.

use std::fmt::{self, Display};
use std::panic::Location;
use std::sync::LazyLock;

use shmem_core::os::{loader, stack};
use shmem_report::{Frame, Sites};

/// Enough to get from the deepest wait out to the program.
pub(crate) const MAX_FRAMES: usize = 40;

/// Where the program made a call.
#[derive(Clone, Copy)]
pub enum Site {
    /// The address to which the call returns.
    Code(usize),
    Source(&'static Location<'static>),
}

impl Site {
    pub(crate) const UNKNOWN: Self = Self::Code(0);

    /// A number that no other site has.
    #[inline(always)]
    pub(crate) fn key(self) -> usize {
        match self {
            Self::Code(address) => address,
            Self::Source(line) => (&raw const *line).addr(),
        }
    }

    /// The site in a form that serves in any process, and that is quick to make.
    pub(crate) fn exported(self) -> ExportedSite {
        match self {
            Self::Code(address) => Ok(frame(address)),
            Self::Source(line) => Err(format!("{}:{}", line.file(), line.line())),
        }
    }

    /// Such as `ring.c:12 (main)`. Nothing for a place that is not in the user's code.
    pub(crate) fn name(self) -> Option<String> {
        name_of(self.exported())
    }
}

/// The frame of a call in compiled code, or else the line that the compiler has supplied.
pub(crate) type ExportedSite = Result<Frame, String>;

/// As [`Site::name`].
pub(crate) fn name_of(site: ExportedSite) -> Option<String> {
    match site {
        Ok(frame) => Sites::default().caller(&[frame]),
        Err(line) => Sites::of_line(&line),
    }
}

impl Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name().as_deref().unwrap_or("an unknown place"))
    }
}

/// The callers of this function.
pub(crate) fn capture_stack() -> Vec<Frame> {
    frames(&return_addresses())
}

/// The same, before the objects that hold them are looked up.
pub(crate) fn return_addresses() -> Vec<usize> {
    let mut addresses = Vec::new();
    stack::walk(&mut |caller| {
        addresses.push(caller.return_address);
        addresses.len() < MAX_FRAMES
    });
    addresses
}

/// Without those in system libraries and in `libshmem.so`, which no report shows.
pub(crate) fn frames(return_addresses: &[usize]) -> Vec<Frame> {
    return_addresses.iter().map(|&address| frame(address)).filter(|frame| !frame.is_in_system()).collect()
}

/// The call that returns to an address, or the default frame if no loaded object holds it.
pub(crate) fn frame(return_address: usize) -> Frame {
    static EXECUTABLE: LazyLock<String> =
        LazyLock::new(|| std::env::current_exe().unwrap_or_default().to_string_lossy().into_owned());
    let address = return_address.wrapping_sub(1);
    let frame = loader::find_map(|object| {
        let path = || if object.path.is_empty() { EXECUTABLE.clone() } else { object.path.to_string_lossy().into() };
        object.contains(address).then(|| Frame { object: path(), offset: address - object.bias })
    });
    frame.unwrap_or_default()
}

/// The path of the function at an address, unless the program is stripped.
pub fn function_at(address: usize) -> Option<String> {
    Sites::default().function(&frame(address + 1))
}
