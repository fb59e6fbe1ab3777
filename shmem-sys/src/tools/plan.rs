//! What the tools know about a routine, worked out on its first call.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use shmem_core::Routine;
use shmem_core::diagnostics::stack;

/// A routine's place for its plan. It starts as zeros, and so costs nothing at start-up.
pub struct Entry(AtomicPtr<Plan>);

pub struct Plan {
    pub name: &'static str,
    /// The Rust function that the routine was made from.
    pub function: &'static str,
    pub kind: Kind,
    /// Whether it may return before its local buffer is free.
    pub is_nbi: bool,
    /// Whether it moves data, and its operands tell how much.
    pub has_size: bool,
    pub element: usize,
    /// Their names and Rust types. Every pointer's is `*`.
    pub parameters: Vec<(&'static str, &'static str)>,
    pub positions: Positions,
    /// How far above the twin's `Call` the address lies to which the routine returns.
    return_slot: Option<usize>,
}

/// Which operands are the ones that every transfer needs.
pub struct Positions {
    pub ctx: Option<usize>,
    pub pe: Option<usize>,
    pub count: Option<usize>,
    pub block: Option<usize>,
    pub dest: Option<usize>,
    pub source: Option<usize>,
    pub strides: Option<[usize; 2]>,
    /// The array of a section's counts, and its length.
    pub shape: Option<[usize; 2]>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// With a signal or without.
    Put,
    Get,
    /// Signals too.
    Atomic,
    Fence,
    Quiet,
    /// Completes the default context, then meets other PEs.
    Barrier,
    /// Meets other PEs, and completes nothing.
    Collective,
    /// Allocates or frees, with a barrier unless it does nothing.
    Heap,
    Wait,
    Lock,
    Unlock,
    CreateContext,
    Pointer,
    /// Neither communicates nor waits.
    Local,
    Other,
}

impl Kind {
    fn of(name: &str, module: &str, function: &str) -> Kind {
        match (module, function) {
            ("memory", "pointer" | "team_pointer") => Kind::Pointer,
            _ if name.starts_with("shmemx_") => Kind::Other,
            ("rma", "g" | "get" | "get_nbi" | "iget" | "ibget") => Kind::Get,
            ("rma", _) | ("signal", "put_signal" | "put_signal_nbi") => Kind::Put,
            ("atomic", _) | ("signal", "set" | "add") => Kind::Atomic,
            ("wait" | "signal", _) => Kind::Wait,
            ("context", "fence") => Kind::Fence,
            ("context", "quiet" | "pe_quiet" | "destroy") => Kind::Quiet,
            ("context", "create" | "team_create") => Kind::CreateContext,
            ("context", "get_team" | "session_start" | "session_stop") => Kind::Local,
            ("collective", "barrier_all") | ("active_set", "barrier") => Kind::Barrier,
            ("collective" | "active_set", _) | ("team", "split_strided" | "split_2d") => Kind::Collective,
            ("team", "my_pe" | "n_pes" | "translate_pe" | "get_config") | ("memory", "addr_accessible") => Kind::Local,
            ("memory", "malloc" | "malloc_with_hints" | "calloc" | "align" | "realloc" | "free") => Kind::Heap,
            ("lock", "clear_lock") => Kind::Unlock,
            ("lock", _) => Kind::Lock,
            _ => Kind::Other,
        }
    }
}

impl Entry {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    /// `anchor` is the address of the twin's `Call`.
    #[inline]
    pub(super) unsafe fn plan(
        &self,
        description: &'static str,
        element: usize,
        function: *const (),
        anchor: usize,
    ) -> &'static Plan {
        // Acquire pairs with the exchange below.
        self.0.load(Ordering::Acquire).as_ref().unwrap_or_else(|| {
            let plan = Box::into_raw(Plan::new(description, element, function, anchor));
            // Of two threads' plans the first stands, as the profile knows a routine by its plan's address.
            &*self.0.compare_exchange(null_mut(), plan, Ordering::Release, Ordering::Acquire).err().unwrap_or(plan)
        })
    }
}

impl Plan {
    #[cold]
    unsafe fn new(description: &'static str, element: usize, entry_point: *const (), anchor: usize) -> Box<Plan> {
        let mut words = description.split(' ');
        let [name, module, function] = [(); 3].map(|()| words.next().expect("the generator wrote it"));
        let parameters: Vec<_> = words.filter_map(|word| word.split_once(':')).collect();
        let position = |names: &[&str]| parameters.iter().position(|(name, _)| names.contains(name));
        let kind = Kind::of(name, module, function);
        let positions = Positions {
            ctx: parameters.iter().position(|(_, rust)| *rust == "shmem_ctx_t"),
            pe: position(&["pe"]),
            count: position(&["nelems", "nreduce", "nblocks"]),
            block: position(&["bsize"]),
            dest: position(&["dest", "ivar", "ivars", "sig_addr", "lock"]),
            source: position(&["source"]),
            strides: position(&["dst"]).zip(position(&["sst"])).map(Into::into),
            shape: position(&["counts"]).zip(position(&["ndims"])).map(Into::into),
        };
        let element = if element == 1 && matches!(kind, Kind::Atomic | Kind::Wait | Kind::Lock | Kind::Unlock) {
            8
        } else {
            element
        };
        let is_counted = positions.source.is_some() && (positions.count.is_some() || positions.shape.is_some());
        let has_size = is_counted || matches!(kind, Kind::Put | Kind::Get | Kind::Atomic);
        let (is_nbi, return_slot) = (function.ends_with("_nbi"), find_return_slot(entry_point.addr(), anchor));
        Box::new(Plan { name, function, kind, is_nbi, has_size, element, parameters, positions, return_slot })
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
