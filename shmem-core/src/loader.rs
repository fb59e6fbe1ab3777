//! The executable and the shared libraries, as the dynamic loader has mapped them.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::mm::MprotectFlags;

pub struct Object<'a> {
    /// Empty for the executable.
    pub path: &'a CStr,
    /// What the loader has added to the addresses in the file.
    pub bias: usize,
    pub headers: &'a [libc::Elf64_Phdr],
}

impl Object<'_> {
    pub fn addresses(&self, header: &libc::Elf64_Phdr) -> Range<usize> {
        let start = self.bias.wrapping_add(header.p_vaddr as usize);
        start..start + header.p_memsz as usize
    }

    pub fn segments(&self) -> impl Iterator<Item = &libc::Elf64_Phdr> {
        self.headers.iter().filter(|header| header.p_type == libc::PT_LOAD)
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segments().any(|segment| self.addresses(segment).contains(&address))
    }
}

/// The first result of `look`, which sees the executable first.
pub fn find_map<T>(mut look: impl FnMut(Object) -> Option<T>) -> Option<T> {
    type Visit<'a> = &'a mut dyn FnMut(Object) -> bool;
    unsafe extern "C" fn step(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and `visit` is the argument given below.
        unsafe {
            let (info, visit) = (&*info, &mut *visit.cast::<Visit>());
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            visit(Object { path: CStr::from_ptr(info.dlpi_name), bias: info.dlpi_addr as usize, headers }).into()
        }
    }
    let mut found = None;
    let mut visit: Visit = &mut |object| {
        found = look(object);
        found.is_some()
    };
    // SAFETY: the callback matches its argument.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
    found
}

/// Has the object that holds `address` call `replacement` instead of the function `name` that it imports, if it does.
///
/// # Safety
/// The replacement can stand in for that function, at any time and on any thread.
pub unsafe fn redirect(address: usize, name: &str, replacement: usize) -> Option<()> {
    let (bias, sealed) = find_map(|object| {
        let sealed = object.headers.iter().find(|header| header.p_type == libc::PT_GNU_RELRO);
        object.contains(address).then(|| (object.bias, sealed.map_or(0..0, |header| object.addresses(header))))
    })?;
    let object = plt_rs::collect_modules().into_iter().find(|object| object.addr() == bias)?;
    let slot = bias + plt_rs::DynamicLibrary::initialize(object).ok()?.try_find_function(name)?.r_offset as usize;
    let page_size = rustix::param::page_size();
    let page_of = |address: usize| address / page_size * page_size;
    // SAFETY: the slot is an aligned word that the loader wrote, and its page ends with the access that it had: the
    // loader seals these pages. Relaxed: a caller may have either function.
    unsafe {
        let protect = |access| rustix::mm::mprotect(page_of(slot) as *mut _, page_size, access).ok();
        protect(MprotectFlags::READ | MprotectFlags::WRITE)?;
        AtomicUsize::from_ptr(slot as *mut usize).store(replacement, Ordering::Relaxed);
        if (page_of(sealed.start)..page_of(sealed.end)).contains(&slot) {
            protect(MprotectFlags::READ)?;
        }
    }
    Some(())
}

#[cfg(all(test, not(loom)))]
#[test]
fn a_redirected_import_calls_its_replacement() {
    extern "C" fn replacement() -> libc::pid_t {
        -7
    }
    let address = replacement as *const () as usize;
    // SAFETY: nothing else here asks for the process group.
    unsafe {
        assert!(redirect(address, "no_such_function", address).is_none());
        redirect(address, "getpgrp", address).unwrap();
        assert_eq!(libc::getpgrp(), -7);
    }
}
