//! Makes sure that members give a collective the same arguments.
//!
//! The core compares one word at every step of a collective, before any member touches another's buffers. Here that
//! word gets the call's length, its root and a number for its element type and operator, so the usual call costs nothing
//! extra. The first use of a type or an operator is preceded by a comparison in full.

use std::any::{TypeId, type_name};
use std::fmt::{self, Display};
use std::hash::{DefaultHasher, Hash, Hasher};

use bytemuck::{Pod, Zeroable};
use shmem_core::{Element, Operation, Operator, Routine, Turn, fail};

use crate::Team;
use crate::job::without_unwinding;
use crate::mode::{Allocated, Plain};
use crate::op::OperatorId;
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

/// The element types, with their modes and operators, that the members have compared.
#[derive(Default)]
pub(crate) struct Compared {
    /// With the operator's name. They are in the same order on all members, which gives them their numbers.
    numbered: Vec<(TypeId, Option<String>)>,
    /// The numbers of those that this member has used, as it knows them without looking a name up.
    used: Vec<(TypeId, Option<OperatorId>, Element)>,
}

impl Team<'_> {
    /// Ends the job, on every member, unless all give the same description.
    #[cold]
    pub(crate) fn agree(&mut self, routine: Routine, description: fmt::Arguments) {
        let description = description.to_string();
        let mut extremes = [Claim::new(&description, self.world_pe(self.me())); 2];
        self.core().set_claim(description);
        let (core, buffer) = (self.core(), (&raw mut extremes).cast());
        let widen = |[a, b]: [Claim; 2], [c, d]: [Claim; 2]| [a.min(c), b.max(d)];
        // SAFETY: we have the team's only handle, the buffer is one element, and only this call has that label.
        with_operator(routine, widen, |op| unsafe {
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
        // SAFETY: the caller's promise.
        unsafe { self.labelled::<T, M, R>(routine, operation.with(argument), None, calls) }
    }

    /// As `checked`, for calls that apply an operator.
    ///
    /// # Safety
    /// As for `checked`.
    #[inline(always)]
    #[track_caller]
    pub(crate) unsafe fn combining<T: Pod>(
        &mut self,
        routine: Routine,
        operation: Operation,
        argument: usize,
        op: impl Fn(T, T) -> T,
        calls: impl FnOnce(Turn, Operator),
    ) {
        let id = Some(OperatorId::of(&op));
        let calls = |team: Turn| with_operator(routine, op, |op| calls(team, op));
        // SAFETY: the caller's promise.
        unsafe { self.labelled::<T, Plain, _>(routine, operation.with(argument), id, calls) }
    }

    #[inline(always)]
    #[track_caller]
    unsafe fn labelled<T: Pod, M: Allocated, R>(
        &mut self,
        routine: Routine,
        operation: Operation,
        op: Option<OperatorId>,
        calls: impl FnOnce(Turn) -> R,
    ) -> R {
        const { assert!(size_of::<T>() != 0, "an element must have a size") };
        let _timed = profile::collective(routine, self.core(), || operation.bytes());
        let used = self.compared.used.iter().find(|used| (used.0, used.1) == (TypeId::of::<(T, M)>(), op));
        let element = match used {
            Some(&(.., element)) => element,
            None => self.number::<T, M>(routine, operation, op),
        };
        let core = self.core();
        // SAFETY: we have the team's only handle, and the caller vouches for the calls.
        without_unwinding(routine, || unsafe { core.labelled(operation.of(element), || calls(core.turn())) })
    }

    /// The number of an element type and an operator. If they have none yet, the members compare them in full.
    #[cold]
    fn number<T: Pod, M: Allocated>(
        &mut self,
        routine: Routine,
        operation: Operation,
        op: Option<OperatorId>,
    ) -> Element {
        let key = (TypeId::of::<(T, M)>(), op.map(OperatorId::name));
        let number = self.compared.numbered.iter().position(|known| *known == key).unwrap_or_else(|| {
            let by = key.1.as_ref().map_or(String::new(), |name| format!("{name} of "));
            let (mode, size, align, name) = (M::NAME, size_of::<T>(), align_of::<T>(), type_name::<T>());
            let operation = operation.of(Element::numbered(0));
            self.agree(
                routine,
                format_args!("{operation} in {mode} elements (size {size}, alignment {align}): {by}type {name}"),
            );
            if self.compared.numbered.len() == Element::NUMBERS {
                self.compared = Compared::default();
            }
            let mode = if TypeId::of::<M>() == TypeId::of::<Plain>() { String::new() } else { format!("{mode} ") };
            self.core().name_element(self.compared.numbered.len(), format!("{by}{mode}{name}"));
            self.compared.numbered.push(key.clone());
            self.compared.numbered.len() - 1
        });
        self.compared.used.push((key.0, op, Element::numbered(number)));
        Element::numbered(number)
    }
}
