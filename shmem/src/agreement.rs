//! Makes sure that members give a collective the same arguments.
//!
//! The core compares one word at every step of a collective, before any member touches another's buffers. Here that
//! word gets the call's length, its root and a number for its element type and operator, so the usual call costs nothing
//! extra. The first use of a type or an operator is preceded by a comparison in full.

use std::any::{TypeId, type_name};

use bytemuck::Pod;
use shmem_core::{CollectiveGuard, CollectiveRequest, Dst, Element, Operator, Routine, Signature, Src, fail};

use crate::Team;
use crate::job::without_unwinding;
use crate::mode::{Allocated, Plain};
use crate::op::OperatorId;
use crate::tools::Call;

/// The core's limit.
pub(crate) const LARGEST_ELEMENT: usize = 8 << 10;

/// The element types, with their modes and operators, that the members have compared.
#[derive(Default)]
pub(crate) struct Compared {
    /// With the operator's name. They are in the same order on all members, which gives them their numbers.
    numbered: Vec<(TypeId, Option<String>)>,
    /// The numbers of those that this member has used, as it knows them without looking a name up.
    used: Vec<(TypeId, Option<OperatorId>, Element)>,
}

/// Ends the job unless the members give the same description, before any later call on the team takes a step.
type Compare = fn(CollectiveGuard, String);

fn compare_now(team: CollectiveGuard, description: String) {
    team.agree(&description).unwrap_or_else(|error| fail(team.routine(), error));
}

impl Team<'_> {
    /// Runs `calls` so that they pair only with calls of the same routine, argument, element type and mode.
    ///
    /// # Safety
    /// Those determine the core's collectives that `calls` makes, and their arguments other than buffers.
    #[inline(always)]
    #[track_caller]
    pub(crate) unsafe fn checked<T: Pod, M: Allocated, R>(
        &mut self,
        routine: Routine,
        signature: Signature,
        argument: usize,
        calls: impl FnOnce(CollectiveGuard) -> R,
    ) -> R {
        // SAFETY: the caller's promise.
        unsafe { self.labelled::<T, M, R>(routine, signature.with(argument), None, compare_now, calls) }
    }

    /// Ends the job unless the members name the same type and argument.
    #[track_caller]
    pub(crate) fn compare_type<T: Pod>(&mut self, routine: Routine, signature: Signature, argument: usize) {
        // SAFETY: a sync has no arguments.
        unsafe { self.checked::<T, Plain, _>(routine, signature, argument, |team| team.sync()) }
    }

    /// As `checked`, for calls that apply an operator. A panic in that ends the job on the spot, as unwinding would free
    /// working space that other members still use.
    ///
    /// # Safety
    /// As for `checked`.
    #[inline(always)]
    #[track_caller]
    pub(crate) unsafe fn combining<T: Pod>(
        &mut self,
        routine: Routine,
        signature: Signature,
        argument: usize,
        op: impl Fn(T, T) -> T,
        calls: impl FnOnce(CollectiveGuard, Operator),
    ) {
        let id = Some(OperatorId::of(&op));
        const { assert!(size_of::<T>() <= LARGEST_ELEMENT, "an element of a reduction is at most 8 KiB") };
        let combine = |out: Dst, a: Src, b: Src| without_unwinding(routine, || out.combine(a, b, &op));
        let calls = |team: CollectiveGuard| calls(team, Operator::new(size_of::<T>(), &combine));
        // SAFETY: the caller's promise.
        unsafe { self.labelled::<T, Plain, _>(routine, signature.with(argument), id, compare_now, calls) }
    }

    /// As `checked`, for the start of a non-blocking collective, which waits for no comparison either.
    ///
    /// # Safety
    /// As for `checked`.
    #[track_caller]
    pub(crate) unsafe fn starting<T: Pod>(
        &mut self,
        routine: Routine,
        signature: Signature,
        op: Option<OperatorId>,
        start: impl FnOnce(CollectiveGuard) -> CollectiveRequest,
    ) -> CollectiveRequest {
        // SAFETY: the caller's promise. The comparison comes first in the team's queue, and ends the job if it fails.
        unsafe { self.labelled::<T, Plain, _>(routine, signature, op, |team, text| team.start_agreement(text), start) }
    }

    #[inline(always)]
    #[track_caller]
    unsafe fn labelled<T: Pod, M: Allocated, R>(
        &mut self,
        routine: Routine,
        signature: Signature,
        op: Option<OperatorId>,
        compare: Compare,
        calls: impl FnOnce(CollectiveGuard) -> R,
    ) -> R {
        const { assert!(size_of::<T>() != 0, "an element must have a size") };
        let _call = Call::of_caller(routine);
        let used = self.compared.used.iter().find(|used| (used.0, used.1) == (TypeId::of::<(T, M)>(), op));
        let element = match used {
            Some(&(.., element)) => element,
            None => self.number::<T, M>(routine, signature, op, compare),
        };
        let label = signature.of(element);
        // SAFETY: the caller vouches for the calls.
        without_unwinding(routine, || calls(unsafe { self.guard(routine).labelled(&label) }))
    }

    /// The number of an element type and an operator. If they have none yet, the members compare them in full.
    #[cold]
    fn number<T: Pod, M: Allocated>(
        &mut self,
        routine: Routine,
        signature: Signature,
        op: Option<OperatorId>,
        compare: Compare,
    ) -> Element {
        let key = (TypeId::of::<(T, M)>(), op.map(OperatorId::name));
        let number = self.compared.numbered.iter().position(|known| *known == key).unwrap_or_else(|| {
            let by = key.1.as_ref().map_or(String::new(), |name| format!("{name} of "));
            let (mode, size, align, name) = (M::NAME, size_of::<T>(), align_of::<T>(), type_name::<T>());
            let signature = signature.of(Element::numbered(0));
            let description =
                format!("{signature} in {mode} elements (size {size}, alignment {align}): {by}type {name}");
            compare(self.guard(routine), description);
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
