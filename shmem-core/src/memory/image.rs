//! Where the executable's global variables and constants lie.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use super::HUGE_PAGE;

/// The executable's segments. Shared libraries are left out: their variables are not symmetric.
#[derive(Clone, Default)]
pub struct Image {
    /// Whole pages, in order of address.
    pub variables: Vec<Range<usize>>,
    pub constants: Vec<Range<usize>>,
    /// The parts of the variables whose first values come from the file.
    initialised: Vec<Range<usize>>,
}

impl Image {
    pub fn of_executable() -> Self {
        unsafe extern "C" fn first_object(info: *mut libc::dl_phdr_info, _: usize, image: *mut c_void) -> c_int {
            // SAFETY: the loader passes a valid description, and `image` is the argument given below.
            unsafe {
                let headers = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
                *image.cast::<Image>() = Image::from_headers((*info).dlpi_addr as usize, headers);
            }
            1
        }
        let mut image = Self::default();
        // SAFETY: the callback matches its argument. The first object visited is the executable.
        unsafe { libc::dl_iterate_phdr(Some(first_object), (&raw mut image).cast()) };
        image
    }

    fn from_headers(base: usize, headers: &[libc::Elf64_Phdr]) -> Self {
        let page = rustix::param::page_size();
        let range = |header: &libc::Elf64_Phdr| {
            let start = base + header.p_vaddr as usize;
            start..start + header.p_memsz as usize
        };
        // The loader write-protects the whole pages of this range after relocation.
        let relocated = headers.iter().find(|header| header.p_type == libc::PT_GNU_RELRO).map_or(0..0, range);
        let mut image = Self { constants: vec![relocated.clone()], ..Self::default() };
        for header in headers.iter().filter(|header| header.p_type == libc::PT_LOAD) {
            let mut segment = range(header);
            if header.p_flags & libc::PF_W == 0 {
                image.constants.push(segment);
                continue;
            }
            image.initialised.push(segment.start..(segment.start + header.p_filesz as usize).next_multiple_of(page));
            if segment.contains(&relocated.start) {
                segment.start = relocated.end;
            }
            let pages = segment.start / page * page..segment.end.next_multiple_of(page);
            match image.variables.last_mut() {
                Some(last) if last.end >= pages.start => last.end = pages.end,
                _ if !segment.is_empty() => image.variables.push(pages),
                _ => {}
            }
        }
        image
    }

    /// From the first variable to the last.
    pub fn span(&self) -> Range<usize> {
        self.variables.first().map_or(0, |first| first.start)..self.variables.last().map_or(0, |last| last.end)
    }

    /// How far into the segment the variables start. Large ones lie there as they do in their huge pages, so that they
    /// can get some; that differs between PEs.
    pub fn skew(&self) -> usize {
        if self.span().len() < HUGE_PAGE { 0 } else { self.span().start % HUGE_PAGE }
    }

    /// The addresses that match the segment from its start to the last variable.
    pub fn on_segment(&self) -> Range<usize> {
        self.span().start - self.skew()..self.span().end
    }

    /// The page from which the rest of a range of variables starts out zero.
    pub fn zeroed_from(&self, variables: &Range<usize>) -> usize {
        let ends = self.initialised.iter().filter(|part| !part.is_empty() && part.start < variables.end);
        ends.map(|part| part.end).max().unwrap_or(0).clamp(variables.start, variables.end)
    }

    #[inline]
    pub fn holds_variable(&self, address: usize, len: usize) -> bool {
        self.variables.iter().any(|range| holds(range, address, len))
    }

    pub fn holds_constant(&self, address: usize, len: usize) -> bool {
        self.constants.iter().any(|range| holds(range, address, len))
    }
}

/// Whether `len` bytes from `start` lie in `range`.
#[inline]
pub fn holds(range: &Range<usize>, start: usize, len: usize) -> bool {
    range.contains(&start) && len <= range.end - start
}
