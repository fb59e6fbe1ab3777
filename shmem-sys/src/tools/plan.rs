//! What the tools know about a routine, worked out on its first call.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use shmem_core::Routine;
use shmem_core::diagnostics::{self, stack};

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
    /// Which of `dest` and `source` is on the target.
    pub remote_side: usize,
    /// Whether the profile is the only tool.
    pub is_only_counted: bool,
    /// Their names and Rust types. Every pointer's is `*`.
    pub parameters: Vec<(&'static str, &'static str)>,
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
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// With a signal or without.
    Put,
    Get,
    /// Signals too.
    Atomic,
    /// The extensions' puts, gets and accumulates.
    Section,
    Fence,
    Quiet,
    /// Completes the default context, then meets other PEs.
    Barrier,
    /// Meets other PEs, and completes nothing.
    Collective,
    /// Allocates or frees, with a barrier unless it does nothing.
    Heap,
    /// Allocates or frees a block of a team, a group or one PE.
    Block,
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
    fn of(module: &str, function: &str) -> Kind {
        match (module, function) {
            ("memory", "pointer" | "team_pointer") => Kind::Pointer,
            ("array", "request_test" | "request_wait") => Kind::Other,
            ("array", _) => Kind::Section,
            ("private_movement" | "private_reduction", _) => Kind::Collective,
            ("group", "split_color" | "split_leaders") | ("grid", "create" | "split" | "halo_create") => {
                Kind::Collective
            }
            ("group", _) if function.ends_with("_malloc") || function.ends_with("_free") => Kind::Block,
            ("group", "host_of" | "n_hosts") => Kind::Local,
            ("grid", "pick_dims" | "team" | "dims" | "coords" | "pe" | "neighbor") => Kind::Local,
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
            ("lock", "clear_lock" | "clear_lock_at") => Kind::Unlock,
            ("lock", _) => Kind::Lock,
            _ => Kind::Other,
        }
    }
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
    pub(super) unsafe fn plan(
        &self,
        description: &'static str,
        element: usize,
        function: *const (),
        anchor: usize,
    ) -> &'static Plan {
        self.get().unwrap_or_else(|| {
            let plan = Plan::new(description, element, find_return_slot(function.addr(), anchor));
            let plan = Box::into_raw(Box::new(plan));
            // Of two threads' plans the first stands, as the profile knows a routine by its plan's address.
            &*self.0.compare_exchange(null_mut(), plan, Ordering::Release, Ordering::Acquire).err().unwrap_or(plan)
        })
    }
}

impl Plan {
    #[cold]
    fn new(description: &'static str, element: usize, return_slot: Option<usize>) -> Plan {
        let mut words = description.split(' ');
        let [name, module, function] = [(); 3].map(|()| words.next().expect("the generator wrote it"));
        let parameters: Vec<_> = words.filter_map(|word| word.split_once(':')).collect();
        let position = |names: &[&str]| parameters.iter().position(|(name, _)| names.contains(name));
        let of_type = |rust| parameters.iter().position(|parameter| parameter.1 == rust);
        let (kind, shape) = (Kind::of(module, function), position(&["counts"]).and(position(&["ndims"])));
        let positions = Positions {
            ctx: of_type("shmem_ctx_t"),
            team: of_type("shmem_team_t"),
            pe: position(&["pe"]),
            // A dot product's count stays on its PE.
            count: position(&["nelems", "nreduce", "nblocks", "nsums"]).filter(|_| function != "exact_dot"),
            block: position(if function == "user_reduce_to" { &["size"] } else { &["bsize"] }),
            dest: position(&["dest", "ivar", "ivars", "sig_addr", "lock"]),
            source: position(&["source"]),
            strides: position(&["dst"]).zip(position(&["sst"])).filter(|_| shape.is_none()).map(Into::into),
            shape,
        };
        let element = if element == 1 && matches!(kind, Kind::Atomic | Kind::Wait | Kind::Lock | Kind::Unlock) {
            8
        } else {
            element
        };
        let settings = diagnostics::settings(Routine(&"tools"));
        let is_transfer = matches!(kind, Kind::Put | Kind::Get | Kind::Atomic | Kind::Section);
        let is_read = kind == Kind::Get || function.starts_with("get") || positions.dest.is_none();
        Plan {
            name,
            function,
            kind,
            is_nbi: function.ends_with("_nbi"),
            has_size: is_transfer || kind == Kind::Collective && positions.dest.is_some(),
            element,
            remote_side: is_read.into(),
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
