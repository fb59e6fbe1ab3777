//! Finds libraries that the process has loaded already, also where their symbols are not global, as in Python.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_LAZY};

/// A library that is never unloaded, so that its functions may be kept.
pub type Loaded = ManuallyDrop<Library>;

pub fn is_named(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
}

/// Whether the library, or one that it depends on, defines the symbol.
pub fn defines(library: &Library, symbol: &CStr) -> bool {
    // SAFETY: the address is not used.
    unsafe { library.get::<*const c_void>(symbol.to_bytes_with_nul()) }.is_ok()
}

/// The first whose file's name starts with `prefix`, and that defines `symbol`.
pub fn find(prefix: &str, symbol: &CStr) -> Option<Loaded> {
    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and `paths` is the argument given below.
        unsafe {
            let path = OsStr::from_bytes(CStr::from_ptr((*info).dlpi_name).to_bytes());
            (*paths.cast::<Vec<PathBuf>>()).push(path.into());
        }
        0
    }
    let mut paths: Vec<PathBuf> = Vec::new();
    // SAFETY: the callback matches its argument.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut paths).cast()) };
    let named = paths.iter().filter(|path| is_named(path, prefix));
    // SAFETY: nothing is loaded, so no constructor runs.
    let mut opened = named.filter_map(|path| unsafe { Library::open(Some(path), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok());
    opened.find(|library| defines(library, symbol)).map(ManuallyDrop::new)
}
