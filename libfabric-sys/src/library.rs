//! Loading libfabric and finding its exported functions.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{mem, ptr};

use crate::bindings::{fi_fabric_attr, fi_info, fid_fabric};
use crate::version;

/// Why libfabric could not be loaded.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot load libfabric: {0}")]
    Open(String),
    #[error("{path} is not libfabric: it lacks {symbol}")]
    Symbol { path: String, symbol: String },
    #[error("{path} is libfabric {}.{}, and 1.17 or later is needed", version >> 16, version & 0xffff)]
    TooOld { path: String, version: u32 },
}

/// The exported functions of a libfabric, which stays loaded for the life of the process.
#[derive(Clone, Copy)]
pub struct Library {
    /// What `fi_version` gave.
    pub version: u32,
    pub fi_getinfo:
        unsafe extern "C" fn(u32, *const c_char, *const c_char, u64, *const fi_info, *mut *mut fi_info) -> c_int,
    pub fi_freeinfo: unsafe extern "C" fn(*mut fi_info),
    pub fi_dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    pub fi_fabric: unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, *mut c_void) -> c_int,
    pub fi_strerror: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Library {
    /// Loads the library at `path`, or the system's.
    ///
    /// # Safety
    /// The file's constructors run, and its symbols are trusted to be libfabric's.
    pub unsafe fn load(path: Option<&Path>) -> Result<Library, LoadError> {
        let path = path.unwrap_or(Path::new("libfabric.so.1"));
        let file = CString::new(path.as_os_str().as_bytes()).map_err(|error| LoadError::Open(error.to_string()))?;
        let path = path.display().to_string();
        // SAFETY: the caller's promise; `dlerror` gives a string after a failure.
        let handle = keeping_signals(|| unsafe {
            let handle = libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL);
            if handle.is_null() {
                return Err(LoadError::Open(CStr::from_ptr(libc::dlerror()).to_string_lossy().into_owned()));
            }
            Ok(handle)
        })?;
        // SAFETY: each version is the one whose signature and layouts are those of release 1.17 (libfabric.map.in).
        unsafe {
            let fi_version: unsafe extern "C" fn() -> u32 = function(handle, &path, c"fi_version", c"FABRIC_1.0")?;
            if fi_version() < version(1, 17) {
                return Err(LoadError::TooOld { path, version: fi_version() });
            }
            Ok(Library {
                version: fi_version(),
                fi_getinfo: function(handle, &path, c"fi_getinfo", c"FABRIC_1.3")?,
                fi_freeinfo: function(handle, &path, c"fi_freeinfo", c"FABRIC_1.3")?,
                fi_dupinfo: function(handle, &path, c"fi_dupinfo", c"FABRIC_1.3")?,
                fi_fabric: function(handle, &path, c"fi_fabric", c"FABRIC_1.1")?,
                fi_strerror: function(handle, &path, c"fi_strerror", c"FABRIC_1.0")?,
            })
        }
    }

    /// The meaning of an error number, of either sign.
    pub fn describe(&self, code: c_int) -> String {
        // SAFETY: `fi_strerror` gives a string for every number.
        unsafe { CStr::from_ptr((self.fi_strerror)(code.saturating_abs())) }.to_string_lossy().into_owned()
    }
}

/// # Safety
/// `handle` is from `dlopen`, and `F` is the type of a pointer to this function.
unsafe fn function<F>(handle: *mut c_void, path: &str, name: &CStr, version: &CStr) -> Result<F, LoadError> {
    // SAFETY: the caller's promise.
    let address = unsafe { libc::dlvsym(handle, name.as_ptr(), version.as_ptr()) };
    if address.is_null() {
        let symbol = format!("{}@{}", name.to_string_lossy(), version.to_string_lossy());
        return Err(LoadError::Symbol { path: path.to_owned(), symbol });
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { mem::transmute_copy(&address) })
}

/// Undoes what `load` does to the program's signal handling. The PSM libraries, which distributions link into
/// libfabric, take these signals in their constructors and turn them into `exit(1)`.
fn keeping_signals<T>(load: impl FnOnce() -> T) -> T {
    let saved = [libc::SIGINT, libc::SIGTERM, libc::SIGILL, libc::SIGABRT, libc::SIGBUS, libc::SIGSEGV].map(|signal| {
        // SAFETY: all zeros is a valid `sigaction`, and this call only reads the disposition.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            (signal, action)
        }
    });
    let result = load();
    for (signal, action) in saved {
        // SAFETY: this is the disposition that the program had.
        unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
    }
    result
}
