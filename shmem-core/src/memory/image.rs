//! Where the executable's global variables and constants lie.

use std::ops::Range;
use std::sync::OnceLock;

use super::HUGE_PAGE;
use crate::os::loader::{self, Object};

/// The executable's segments. Shared libraries are left out: their variables are not symmetric.
#[derive(Clone, Default)]
pub struct Image {
    /// Whole pages, in order of address.
    pub variables: Vec<Range<usize>>,
    /// Constants that hold what the file does, and so are the same on every PE that runs the program.
    plain: Vec<Range<usize>>,
    /// Constants into which the loader has written addresses, which differ between PEs.
    pub relocated: Vec<Range<usize>>,
    /// The parts of the variables whose first values come from the file.
    initialised: Vec<Range<usize>>,
}

impl Image {
    pub fn of_executable() -> &'static Self {
        static IMAGE: OnceLock<Image> = OnceLock::new();
        IMAGE.get_or_init(|| loader::find_map(|executable| Some(Self::of(&executable))).unwrap_or_default())
    }

    fn of(object: &Object) -> Self {
        let (page, headers) = (rustix::param::page_size(), object.headers);
        let range = |header| object.addresses(header);
        // The loader write-protects the whole pages of this range after relocation.
        let relocated = headers.iter().find(|header| header.p_type == libc::PT_GNU_RELRO).map_or(0..0, range);
        let mut image = Self::default();
        image.relocated.extend(Some(relocated.clone()).filter(|range| !range.is_empty()));
        let has_text_relocations = object.has_text_relocations();
        for header in object.segments() {
            let mut segment = range(header);
            if header.p_flags & libc::PF_W == 0 {
                let is_relocated = has_text_relocations && header.p_flags & libc::PF_R != 0;
                if is_relocated { &mut image.relocated } else { &mut image.plain }.push(segment);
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
        self.plain.iter().chain(&self.relocated).any(|range| holds(range, address, len))
    }
}

/// Whether `len` bytes from `start` lie in `range`.
#[inline]
pub fn holds(range: &Range<usize>, start: usize, len: usize) -> bool {
    range.contains(&start) && len <= range.end - start
}
