//! The executable and the shared libraries, as the dynamic loader has mapped them.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

// From <elf.h>.
const NT_GNU_BUILD_ID: u32 = 3;
const DT_NULL: u64 = 0;
const DT_TEXTREL: u64 = 22;
const DT_FLAGS: u64 = 30;
const DF_TEXTREL: u64 = 4;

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

    /// Whether an executable names no dynamic loader, and so holds its own C library.
    pub fn is_fully_static(&self) -> bool {
        self.headers.iter().all(|header| header.p_type != libc::PT_INTERP)
    }

    /// The contents of the notes that have this name, with its final NUL, and this type.
    pub fn notes(&self, name: &[u8], kind: u32) -> impl Iterator<Item = &[u8]> {
        let tables = self.headers.iter().filter(|header| header.p_type == libc::PT_NOTE);
        let all = tables.flat_map(|table| {
            let (mut rest, align) = (self.bytes(table), table.p_align.max(4) as usize);
            std::iter::from_fn(move || {
                let [name_len, len, kind]: [u32; 3] = bytemuck::pod_read_unaligned(rest.get(..12)?);
                let start = (12 + name_len as usize).next_multiple_of(align);
                let note = (rest.get(12..12 + name_len as usize)?, kind, rest.get(start..start + len as usize)?);
                rest = rest.get((start + len as usize).next_multiple_of(align)..).unwrap_or_default();
                Some(note)
            })
        });
        all.filter(move |note| (note.0, note.1) == (name, kind)).map(|note| note.2)
    }

    /// The hash of its content that the linker may have left in the object.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.notes(b"GNU\0", NT_GNU_BUILD_ID).next()
    }

    /// Whether the loader has written addresses into segments that are otherwise read-only.
    pub fn has_text_relocations(&self) -> bool {
        let tables = self.headers.iter().filter(|header| header.p_type == libc::PT_DYNAMIC);
        let entries = tables.flat_map(|table| self.bytes(table).chunks_exact(16));
        (entries.map(bytemuck::pod_read_unaligned::<[u64; 2]>).take_while(|&[tag, _]| tag != DT_NULL))
            .any(|[tag, value]| tag == DT_TEXTREL || tag == DT_FLAGS && value & DF_TEXTREL != 0)
    }

    pub fn read_only_segments(&self) -> impl Iterator<Item = &[u8]> {
        self.segments().filter(|segment| segment.p_flags & libc::PF_W == 0).map(|segment| self.bytes(segment))
    }

    pub fn header_bytes(&self) -> &[u8] {
        // SAFETY: a header has no padding.
        unsafe { std::slice::from_raw_parts(self.headers.as_ptr().cast(), size_of_val(self.headers)) }
    }

    /// What a header describes, which nothing writes once the object is loaded. Empty if it cannot be read.
    fn bytes(&self, header: &libc::Elf64_Phdr) -> &[u8] {
        let addresses = self.addresses(header);
        let holds_it = |segment: &libc::Elf64_Phdr| {
            let mapped = self.addresses(segment);
            segment.p_flags & libc::PF_R != 0 && mapped.start <= addresses.start && addresses.end <= mapped.end
        };
        if !self.segments().any(holds_it) {
            return &[];
        }
        // SAFETY: the range lies in a readable segment, which stays mapped while the loader shows us the object.
        unsafe { std::slice::from_raw_parts(addresses.start as *const u8, addresses.len()) }
    }
}

/// For a constructor of the object that holds this code and exports `symbol`: whether the loader is starting the program,
/// and is not in a `dlopen`. That adds an object to the program's scope only after its constructors, if at all.
pub fn is_starting_program(symbol: &CStr) -> bool {
    let here = is_starting_program as fn(_) -> _ as usize;
    // SAFETY: the handle is the program's own, which is never closed, and the symbol is not used.
    let is_in_scope =
        || unsafe { !libc::dlsym(libc::dlopen(std::ptr::null(), libc::RTLD_LAZY), symbol.as_ptr()).is_null() };
    find_map(|executable| Some(executable.contains(here))) == Some(true) || is_in_scope()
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
