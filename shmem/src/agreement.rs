//! Makes sure that members give a collective the same arguments.
//!
//! The core compares one word at every step of a collective, before any member touches another's buffers. Here that
//! word gets the call's length, its root and a number for its element type, so the usual call costs nothing extra. A
//! type's first use, and a call that does not fit the word, are preceded by a comparison in full.

use std::any::{TypeId, type_name};
use std::fmt::{self, Display};
use std::hash::{DefaultHasher, Hash, Hasher};

use bytemuck::{Pod, Zeroable};
use shmem_core::{Operation, Routine, Turn, fail};

use crate::Team;
use crate::job::without_unwinding;
use crate::mode::Allocated;
use crate::profile;
use crate::reduce::with_operator;

const TEXT_LEN: usize = 240;

/// A member's description of its call. What soundness needs comes first in the text, which is compared exactly.
#[derive(Clone, Copy, Pod, Zeroable, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
struct Claim {
    text: [u8; TEXT_LEN],
    /// Of the whole description, which may be longer. It only helps to tell long names of types apart.
    hash: u64,
    world_pe: u64,
}

impl Claim {
    fn new(description: &str, world_pe: usize) -> Self {
        let mut hasher = DefaultHasher::new();
        description.hash(&mut hasher);
        let mut text = [0; TEXT_LEN];
        text.iter_mut().zip(description.bytes()).for_each(|(to, byte)| *to = byte);
        Self { text, hash: hasher.finish(), world_pe: world_pe as u64 }
    }
}

impl Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (text, cut) = (String::from_utf8_lossy(&self.text), if self.text[TEXT_LEN - 1] == 0 { "" } else { "..." });
        write!(f, "PE {} asks for {}{cut}", self.world_pe, text.trim_end_matches('\0'))
    }
}

impl Team<'_> {
    /// Ends the job, on every member, unless all give the same description.
    #[cold]
    pub(crate) fn agree(&mut self, routine: Routine, description: fmt::Arguments) {
        let mut extremes = [Claim::new(&description.to_string(), self.world_pe(self.me())); 2];
        let (core, buffer) = (self.core(), (&raw mut extremes).cast());
        let widen = |[a, b]: [Claim; 2], [c, d]: [Claim; 2]| [a.min(c), b.max(d)];
        // SAFETY: we have the team's only handle, the buffer is one element, and only this call has that label.
        with_operator(widen, |op| unsafe {
            core.labelled(Operation::agreement(0), || core.reduce(routine, buffer, buffer, 1, op))
        });
        let [least, most] = extremes;
        if (least.text, least.hash) != (most.text, most.hash) {
            fail(routine, format_args!("{least}, but {most}: every member must give the same arguments"));
        }
    }

    /// Runs `calls` so that they pair only with calls of the same operation, argument, element type and mode.
    ///
    /// # Safety
    /// Those determine the core's collectives that `calls` makes, and their arguments other than buffers.
    #[inline(always)]
    #[track_caller]
    pub(crate) unsafe fn checked<T: Pod, M: Allocated, R>(
        &mut self,
        routine: Routine,
        operation: Operation,
        argument: usize,
        calls: impl FnOnce(Turn) -> R,
    ) -> R {
        const { assert!(size_of::<T>() != 0, "an element must have a size") };
        let _timed = profile::collective(routine, self.core(), || operation.bytes());
        let known = self.element_types.iter().position(|&known| known == TypeId::of::<(T, M)>());
        let label = match known.map(|number| operation.qualified(argument, number)) {
            Some((label, true)) => label,
            _ => self.compare_in_full::<T, M>(routine, operation, argument, known),
        };
        let core = self.core();
        // SAFETY: we have the team's only handle, and the caller vouches for the calls.
        without_unwinding(routine, || unsafe { core.labelled(label, || calls(core.turn())) })
    }

    #[cold]
    fn compare_in_full<T: Pod, M: Allocated>(
        &mut self,
        routine: Routine,
        operation: Operation,
        argument: usize,
        known: Option<usize>,
    ) -> Operation {
        let (mode, size, align, name) = (M::NAME, size_of::<T>(), align_of::<T>(), type_name::<T>());
        let argument_text = if argument == 0 { String::new() } else { format!(" (root or variant {argument})") };
        let novelty = known.map_or("new".into(), |number| format!("number {number}"));
        self.agree(
            routine,
            format_args!(
                "{operation}{argument_text} in {mode} elements (size {size}, alignment {align}, {novelty}) of type {name}"
            ),
        );
        let number = known.unwrap_or_else(|| {
            if self.element_types.len() == Operation::ELEMENT_TYPES {
                self.element_types.clear();
            }
            self.element_types.push(TypeId::of::<(T, M)>());
            self.element_types.len() - 1
        });
        operation.qualified(argument, number).0
    }
}
