//! What the tools know about a routine, worked out on its first call.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use shmem_core::Routine;
use shmem_core::diagnostics::{self, stack};

use super::meaning::{Function as F, Kind, Parameter as P};

/// A routine, as its twin describes it.
pub struct Declaration {
    /// Its name, then the Rust type of each parameter. Every pointer's is `*`.
    pub text: &'static str,
    pub function: F,
    pub parameters: &'static [P],
    /// The size of its type.
    pub element: usize,
    pub entry_point: *const (),
}

/// A routine's place for its plan. It starts as zeros, and so costs nothing at start-up.
pub struct Entry(AtomicPtr<Plan>);

pub struct Plan {
    pub name: &'static str,
    /// The Rust function that the routine was made from.
    pub function: F,
    pub kind: Kind,
    /// Whether it may return before its local buffer is free.
    pub is_nbi: bool,
    /// Whether it moves data, and its operands tell how much.
    pub has_size: bool,
    pub element: usize,
    /// Which of `dest` and `source` is on the target.
    pub remote_side: usize,
    /// Whether the profile is the only tool.
    pub is_only_counted: bool,
    /// With their types, as in the declaration.
    pub parameters: Vec<(P, &'static str)>,
    pub positions: Positions,
    /// How far above the twin's `Call` the address lies to which the routine returns.
    return_slot: Option<usize>,
}

/// Which operands are the ones that every transfer needs.
pub struct Positions {
    pub ctx: Option<usize>,
    pub team: Option<usize>,
    pub pe: Option<usize>,
    pub count: Option<usize>,
    pub block: Option<usize>,
    pub dest: Option<usize>,
    pub source: Option<usize>,
    pub strides: Option<[usize; 2]>,
    /// A section's number of dimensions.
    pub shape: Option<usize>,
    pub halo: Option<usize>,
}

impl Entry {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    #[inline]
    pub(super) fn get(&self) -> Option<&'static Plan> {
        // SAFETY: plans are never freed. Acquire pairs with the exchange below.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    /// `anchor` is the address of the twin's `Call`.
    #[inline]
    pub(super) unsafe fn plan(&self, declaration: &Declaration, anchor: usize) -> &'static Plan {
        self.get().unwrap_or_else(|| {
            let plan = Plan::new(declaration, find_return_slot(declaration.entry_point.addr(), anchor));
            let plan = Box::into_raw(Box::new(plan));
            // Of two threads' plans the first stands, as the profile knows a routine by its plan's address.
            &*self.0.compare_exchange(null_mut(), plan, Ordering::Release, Ordering::Acquire).err().unwrap_or(plan)
        })
    }
}

impl Plan {
    #[cold]
    fn new(&Declaration { text, function, parameters, element, .. }: &Declaration, return_slot: Option<usize>) -> Plan {
        let mut words = text.split(' ');
        let name = words.next().expect("the generator wrote it");
        let parameters: Vec<_> = parameters.iter().copied().zip(words).collect();
        let position = |names: &[P]| parameters.iter().position(|(name, _)| names.contains(name));
        let of_type = |rust| parameters.iter().position(|parameter| parameter.1 == rust);
        let (kind, shape) = (function.kind(), position(&[P::Counts]).and(position(&[P::Ndims])));
        let positions = Positions {
            ctx: of_type("shmem_ctx_t"),
            team: of_type("shmem_team_t"),
            pe: position(&[P::Pe]),
            // A dot product's count stays on its PE.
            count: position(&[P::Nelems, P::Nreduce, P::Nblocks, P::Nsums])
                .filter(|_| function != F::PrivateReductionExactDot),
            block: position(if function == F::PrivateReductionUserReduceTo { &[P::Size] } else { &[P::Bsize] }),
            dest: position(&[P::Dest, P::Ivar, P::Ivars, P::SigAddr, P::Lock]),
            source: position(&[P::Source]),
            strides: position(&[P::Dst]).zip(position(&[P::Sst])).filter(|_| shape.is_none()).map(Into::into),
            shape,
            halo: of_type("shmemx_halo_t"),
        };
        let element = if element == 1 && matches!(kind, Kind::Atomic | Kind::Wait | Kind::Lock | Kind::Unlock) {
            8
        } else {
            element
        };
        let settings = diagnostics::settings(Routine(&"tools"));
        let is_transfer = matches!(kind, Kind::Put | Kind::Get | Kind::Atomic | Kind::Section);
        Plan {
            name,
            function,
            kind,
            // The standard fixes this name.
            is_nbi: name.ends_with("_nbi"),
            has_size: is_transfer || kind == Kind::Collective && positions.dest.is_some(),
            element,
            remote_side: function.reads_target().into(),
            is_only_counted: settings.check != Some(true) && settings.reorder.is_none(),
            parameters,
            positions,
            return_slot,
        }
    }

    pub fn routine(&'static self) -> Routine {
        Routine(&self.name)
    }

    /// Where in the program the call whose `Call` is at `anchor` returns to, or 0.
    #[inline]
    pub unsafe fn return_address(&self, anchor: usize) -> usize {
        self.return_slot.map_or(0, |slot| stack_word(anchor + slot))
    }
}

#[inline]
unsafe fn stack_word(address: usize) -> usize {
    std::ptr::with_exposed_provenance::<usize>(address).read_volatile()
}

/// Unwinding takes microseconds. But the frames of a twin and its entry point have fixed sizes, so one walk shows
/// where the return address is in every later call.
unsafe fn find_return_slot(entry_point: usize, anchor: usize) -> Option<usize> {
    let mut program = None;
    stack::walk(&mut |caller| {
        // The entry point has no frame if it jumped to the twin.
        program = Some(caller).filter(|caller| caller.stack_pointer > anchor && caller.function != entry_point);
        program.is_none()
    });
    let program = program?;
    let mut slots = (0..program.stack_pointer - anchor).step_by(size_of::<usize>()).rev();
    slots.find(|slot| stack_word(anchor + slot) == program.return_address)
}
