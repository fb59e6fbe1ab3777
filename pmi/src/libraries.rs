//! Loads libraries, and finds those that the process has already, also where their symbols are not global, as in Python.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::Error;

/// A library that is never unloaded, so that its functions may be kept.
pub struct Loaded(*mut c_void);

// SAFETY: any thread may use a handle of the loader's.
unsafe impl Send for Loaded {}
// SAFETY: as above.
unsafe impl Sync for Loaded {}

impl Loaded {
    /// The executable, with all libraries whose symbols are global.
    pub fn program() -> Loaded {
        // SAFETY: nothing is loaded, so no constructor runs.
        Loaded(unsafe { libc::dlopen(std::ptr::null(), libc::RTLD_LAZY) })
    }

    /// # Safety
    /// The file's constructors run, unless the flags have `RTLD_NOLOAD`.
    pub unsafe fn open(file: &OsStr, flags: c_int) -> Result<Loaded, Error> {
        let file = CString::new(file.as_bytes()).map_err(|error| Error(error.to_string()))?;
        // SAFETY: the caller's promise.
        or_loaders_error(unsafe { libc::dlopen(file.as_ptr(), flags) }).map(Loaded)
    }

    /// Looks in the library, and in those that it depends on.
    ///
    /// # Safety
    /// `T` is the type of a pointer to the symbol.
    pub unsafe fn get<T: Copy>(&self, symbol: &CStr) -> Result<T, Error> {
        const { assert!(size_of::<T>() == size_of::<*mut c_void>()) };
        // SAFETY: the handle is open, and the caller vouches for the type.
        unsafe { Ok(std::mem::transmute_copy(&or_loaders_error(libc::dlsym(self.0, symbol.as_ptr()))?)) }
    }

    pub fn defines(&self, symbol: &CStr) -> bool {
        // SAFETY: the address is not used.
        unsafe { self.get::<*const c_void>(symbol) }.is_ok()
    }
}

/// Taking the message also keeps it from the program's next `dlerror`.
fn or_loaders_error(result: *mut c_void) -> Result<*mut c_void, Error> {
    if !result.is_null() {
        return Ok(result);
    }
    // SAFETY: the message is null or a string, which lasts until this thread next calls the loader.
    let message = unsafe { Some(libc::dlerror()).filter(|text| !text.is_null()).map(|text| CStr::from_ptr(text)) };
    Err(Error::new(message.unwrap_or(c"the loader gives no reason").to_string_lossy()))
}

pub fn is_named(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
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
    paths.iter().filter(|path| is_named(path, prefix)).find_map(|path| {
        // SAFETY: nothing is loaded, so no constructor runs.
        let library = unsafe { Loaded::open(path.as_os_str(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()?;
        if library.defines(symbol) {
            return Some(library);
        }
        // SAFETY: nothing was taken from the library.
        unsafe { libc::dlclose(library.0) };
        None
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_is_found_by_its_name_and_a_symbol() {
        assert!(find("libc.so", c"getpid").is_some() && find("libc.so", c"PMI2_Init").is_none());
        assert!(Loaded::program().defines(c"getpid"));
    }

    #[test]
    fn an_error_names_what_is_missing() {
        // SAFETY: neither exists.
        let (file, symbol) = unsafe {
            (Loaded::open("libabsent.so".as_ref(), libc::RTLD_NOW), Loaded::program().get::<usize>(c"absent"))
        };
        assert!(file.is_err_and(|error| error.0.starts_with("libabsent.so: cannot open")));
        assert!(symbol.is_err_and(|error| error.0.ends_with("undefined symbol: absent")));
    }
}
