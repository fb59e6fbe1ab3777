//! A pattern as the body of a message: a head, the dimensions or indices, and for a put or accumulate the packed data.

use bytemuck::{Pod, Zeroable};

use super::segments::Segments;
use crate::data::pattern::{Action, Dim, MAX_DIMS, Pattern, Scale};
use crate::memory::accumulator::Urgency;

/// The most that a section takes beyond its data and its indices.
pub const OVERHEAD: usize = size_of::<Head>() + size_of::<[Dim; MAX_DIMS]>();

const PUT: u32 = 0;
const GET: u32 = 1;
const ACCUMULATE: u32 = 2;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Head {
    action: u32,
    list_words: u32,
    run: usize,
    /// 0 if the list holds dimensions.
    unit: usize,
    /// Only the sender uses it.
    local: usize,
    scale: Scale,
}

impl Head {
    pub fn new(action: Action, pattern: Pattern, local: *mut u8) -> Self {
        let (action, scale) = match action {
            Action::Put => (PUT, Scale::zeroed()),
            Action::Get => (GET, Scale::zeroed()),
            Action::Accumulate(scale) => (ACCUMULATE, scale),
        };
        let (unit, list) = pattern.to_words();
        Self { action, list_words: list.len() as u32, run: pattern.run(), unit, local: local as usize, scale }
    }

    /// It points to this head and to the pattern's list.
    pub fn section(&self, pattern: Pattern) -> Section {
        let (list, bytes) = (pattern.to_words().1, pattern.bytes());
        let (data_len, reply_len) = if self.action == GET { (0, bytes) } else { (bytes, 0) };
        Section { head: self, list: list.as_ptr(), len: size_of::<Head>() + size_of_val(list) + data_len, reply_len }
    }

    fn pattern<'a>(&self, list: &'a [u64]) -> Option<Pattern<'a>> {
        Pattern::from_words(self.run, self.unit, list)
    }
}

/// Its `unsafe` methods need the head and the list to be still in place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Section {
    head: *const Head,
    list: *const u64,
    /// Its length in a batch, before padding.
    pub len: usize,
    pub reply_len: usize,
}

impl Section {
    /// The head, the pattern, and the end of the list, where the data lies in a batch.
    unsafe fn parts(&self) -> (&Head, Pattern<'_>, *const u8) {
        // SAFETY: the caller's promise.
        let (head, list) =
            unsafe { (&*self.head, std::slice::from_raw_parts(self.list, (*self.head).list_words as _)) };
        (head, head.pattern(list).expect("the section was made from a pattern"), list.as_ptr_range().end.cast())
    }

    /// # Safety
    /// `to` is aligned and has room for `len`, and the local side is readable.
    #[inline(never)]
    pub unsafe fn encode(self, to: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            let (head, pattern, _) = self.parts();
            let (list, words) = (to.add(size_of::<Head>()).cast::<u64>(), head.list_words as usize);
            to.cast::<Head>().write(*head);
            list.copy_from_nonoverlapping(self.list, words);
            if head.action != GET {
                pattern.with_remote_packed(|packing| packing.put(list.add(words).cast(), head.local as *const u8));
            }
        }
    }

    /// The section at the start of `batch`. `None` means that it is malformed.
    #[inline(never)]
    pub fn decode(batch: &[u64]) -> Option<Self> {
        let (head, rest) = batch.split_at_checked(size_of::<Head>() / 8)?;
        let head: &Head = bytemuck::from_bytes(bytemuck::cast_slice(head));
        let pattern = head.pattern(rest.get(..head.list_words as usize)?)?;
        (1..=u32::MAX as usize).contains(&pattern.bytes()).then(|| head.section(pattern))
    }

    /// Carries out a decoded section. `None` means that it is malformed or out of bounds.
    ///
    /// # Safety
    /// The batch holds all `len` bytes, and `reply` has room for `reply_len`.
    #[inline(never)]
    pub unsafe fn execute(self, segments: &mut Segments, place: usize, reply: *mut u8) -> Option<()> {
        // SAFETY: `find_around` vouches for the segment's side, and the caller for the packed one.
        unsafe {
            let (head, pattern, data) = self.parts();
            let (below, len) = pattern.remote_extent();
            let (remote, slot, offset) = segments.find_around(place, below, len)?;
            let carry_out = |pattern: Pattern| {
                match head.action {
                    PUT => pattern.put(remote, data),
                    GET => pattern.get(remote, reply),
                    ACCUMULATE => {
                        let add = || pattern.accumulate(head.scale, remote, data);
                        segments.space.accumulate(slot, offset, pattern, Urgency::Request, add)?
                    }
                    _ => return None,
                }
                Some(())
            };
            pattern.with_local_packed(carry_out)
        }
    }

    /// Stores the result of a get.
    ///
    /// # Safety
    /// This PE encoded the section, its local side is still valid, and `reply` holds `reply_len` bytes.
    #[inline(never)]
    pub unsafe fn deliver(self, reply: *const u8) {
        // SAFETY: the caller's promise.
        unsafe {
            let (head, pattern, _) = self.parts();
            if head.action == GET {
                pattern.with_remote_packed(|packing| packing.get(reply, head.local as *mut u8));
            }
        }
    }
}
