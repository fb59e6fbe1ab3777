//! Coarrays, and the tokens by which the compiler names them. A coarray has one address on all images of its team.

use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use shmem_core::{Routine, fail, lock};

use crate::component;
use crate::descriptor::{CLASS, DERIVED, Descriptor, Full};
use crate::image::image;
use crate::section::Section;
use crate::status::{MISUSE, Result, Status, error, no_room, or_fail};
use crate::team::{self, Team};

/// What `register` is asked for.
const STATIC: i32 = 0;
const ALLOCATABLE: i32 = 1;
const STATIC_LOCKS: i32 = 2;
const ALLOCATABLE_LOCKS: i32 = 3;
const CRITICAL: i32 = 4;
const STATIC_EVENTS: i32 = 5;
const ALLOCATABLE_EVENTS: i32 = 6;
const COMPONENT_TOKEN: i32 = 7;
const COMPONENT_MEMORY: i32 = 8;
const ALIAS: i32 = 9;

#[derive(Clone, Copy, PartialEq)]
pub enum Contents {
    /// An intrinsic type, or events.
    Values,
    /// A derived type, whose components may hold their own image's addresses.
    Records,
    Locks,
    /// The lock of a `critical` construct.
    Critical,
    /// No coarray, but the subscripts that this PE has passed to an accessor.
    Subscripts(i32),
}

/// What a token points to. But for `Contents::Subscripts`, it is the start of a [`Coarray`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Place {
    pub base: *mut u8,
    pub len: usize,
    pub contents: Contents,
}

#[repr(C)]
pub struct Coarray {
    pub place: Place,
    pub element_len: usize,
    /// Whether the compiler has registered a component's token while it set the coarray up. It does not always.
    /// Relaxed: only the thread that allocates stores it.
    pub has_components: AtomicBool,
    team: &'static Team,
    /// The program's descriptor, if the coarray is allocatable.
    variable: *mut Descriptor,
    /// Where that keeps the token.
    token: *mut *const Coarray,
    /// A copy of the descriptor, as `move_alloc` changes the variable without telling.
    bounds: OnceLock<Full>,
    /// For a name that an association gives to a part of a coarray: that coarray, which owns the alias.
    whole: *const Coarray,
    #[expect(clippy::vec_box, reason = "tokens point to them")]
    aliases: Mutex<Vec<Box<Coarray>>>,
}

/// Addresses of coarrays.
#[derive(Default)]
struct Registry {
    live: FxHashSet<usize>,
    /// Those that are allocated, in the order that all images of a team share.
    allocated: Vec<usize>,
    newest: usize,
}

static REGISTRY: Mutex<Option<Registry>> = Mutex::new(None);
/// Whether the next `sync all` is the one that the compiler adds to `allocate`. Relaxed: the same thread makes both calls.
static IS_ALLOCATING: AtomicBool = AtomicBool::new(false);

fn with_registry<R>(work: impl FnOnce(&mut Registry) -> R) -> R {
    work(REGISTRY.lock().get_or_insert_default())
}

/// The coarray of a token.
#[inline(always)]
pub unsafe fn of<'a>(r: Routine, token: *const Coarray) -> &'a Coarray {
    token.as_ref().unwrap_or_else(|| unallocated(r))
}

#[cold]
pub fn unallocated(r: Routine) -> ! {
    fail(r, "the coarray is not allocated: allocate it on all images first")
}

impl Coarray {
    /// The descriptor of an allocatable coarray or an alias, or null.
    pub fn descriptor(&self) -> *const Descriptor {
        self.bounds.get().map_or(self.variable.cast_const(), Full::as_ptr)
    }

    #[inline(always)]
    pub fn holds(&self, offset: usize, len: usize) -> bool {
        offset <= self.place.len && len <= self.place.len - offset
    }

    /// Ends the job unless the section lies in this coarray.
    #[inline(always)]
    pub fn require(&self, r: Routine, section: &Section) {
        if section.len() != 0 {
            let extent = section.extent();
            self.address(r, extent.start.wrapping_sub(self.place.base.addr()), extent.len());
        }
    }

    #[inline(always)]
    pub fn address(&self, r: Routine, offset: usize, len: usize) -> *mut u8 {
        if !self.holds(offset, len) {
            self.out_of_bounds(r, offset, len);
        }
        self.place.base.wrapping_add(offset)
    }

    #[cold]
    fn out_of_bounds(&self, r: Routine, offset: usize, len: usize) -> ! {
        let (offset, whole) = (offset as isize, self.place.len);
        fail(
            r,
            format_args!("{len} bytes at offset {offset} lie outside a coarray of {whole} bytes: check the subscripts"),
        )
    }

    fn new(place: Place, element_len: usize, variable: *mut Descriptor, whole: *const Coarray) -> Box<Self> {
        let (bounds, aliases, team) = (OnceLock::new(), Mutex::default(), team::current());
        Box::new(Self {
            place,
            element_len,
            has_components: false.into(),
            team,
            variable,
            token: null_mut(),
            bounds,
            whole,
            aliases,
        })
    }
}

entry! {
    "allocate" as r: fn register(
        size: usize, kind: i32, token: *mut *const Coarray, variable: *mut Descriptor,
        stat: *mut i32, errmsg: *mut u8, len: usize,
    ) {
        let status = Status::new(stat, errmsg, len);
        let result = match kind {
            COMPONENT_TOKEN => {
                note_component();
                component::clear(token.cast(), variable);
                Ok(())
            }
            COMPONENT_MEMORY => component::allocate(r, size, token.cast(), variable),
            // An assignment that allocates a component asks for a coarray, though on one image alone.
            ALLOCATABLE if component::owns(token.cast(), variable) => component::allocate(r, size, token.cast(), variable),
            ALIAS => {
                token.write(alias(of(r, *token), variable));
                Ok(())
            }
            _ => allocate(r, size, kind, variable, status).map(|coarray| {
                (*coarray).token = token;
                token.write(coarray);
            }),
        };
        status.report(r, result);
    }
}

unsafe fn note_component() {
    component::note_any();
    with_registry(|registry| {
        if let Some(newest) = (registry.newest as *const Coarray).as_ref() {
            newest.has_components.store(true, Relaxed);
        }
    });
}

unsafe fn allocate(
    r: Routine,
    size: usize,
    kind: i32,
    variable: *mut Descriptor,
    status: Status,
) -> Result<*mut Coarray> {
    let (contents, unit) = match kind {
        STATIC | ALLOCATABLE if matches!((*variable).class, DERIVED | CLASS) => (Contents::Records, 1),
        STATIC | ALLOCATABLE => (Contents::Values, 1),
        STATIC_LOCKS | ALLOCATABLE_LOCKS => (Contents::Locks, size_of::<u64>()),
        CRITICAL => (Contents::Critical, size_of::<u64>()),
        STATIC_EVENTS | ALLOCATABLE_EVENTS => (Contents::Values, size_of::<u64>()),
        _ => fail(r, format_args!("the compiler asks for a coarray of the unknown kind {kind}: use gfortran 12 to 16")),
    };
    let is_allocatable = matches!(kind, ALLOCATABLE | ALLOCATABLE_LOCKS | ALLOCATABLE_EVENTS);
    IS_ALLOCATING.store(is_allocatable, Relaxed);
    let (guard, len) = (team::current().guard(r, status.is_wanted())?, size.saturating_mul(unit));
    // Whole cache lines keep one coarray's flags from slowing down another's.
    let block = guard.allocate(len.clamp(1, isize::MAX as usize).next_multiple_of(64));
    let base = block.or_else(|failure| no_room(r, failure, "a coarray", len))?;
    if unit != 1 {
        // The barrier that the compiler adds, or that of `init`, comes before any use.
        base.write_bytes(0, len);
    }
    (*variable).base = base;
    let kept = if is_allocatable { variable } else { null_mut() };
    let coarray = Box::into_raw(Coarray::new(Place { base, len, contents }, (*variable).element_len, kept, null()));
    with_registry(|registry| {
        registry.live.insert(coarray.addr());
        registry.allocated.extend(is_allocatable.then_some(coarray.addr()));
        registry.newest = coarray.expose_provenance();
    });
    Ok(coarray)
}

/// `sync all` calls this, and learns whether it is the end of an `allocate`, which has by now set the bounds.
#[inline(always)]
pub unsafe fn ends_allocation() -> bool {
    #[inline(never)]
    unsafe fn copy_bounds() {
        IS_ALLOCATING.store(false, Relaxed);
        with_registry(|registry| {
            registry.newest = 0;
            let coarrays = registry.allocated.iter().rev().map(|&address| &*(address as *const Coarray));
            for coarray in coarrays.take_while(|coarray| coarray.bounds.get().is_none()) {
                coarray.bounds.get_or_init(|| Full::copy_of(coarray.variable));
            }
        });
    }
    let is_allocating = IS_ALLOCATING.load(Relaxed);
    if is_allocating {
        copy_bounds();
    }
    is_allocating
}

unsafe fn alias(coarray: &Coarray, part: *mut Descriptor) -> *const Coarray {
    let (whole, bounds) = (coarray.whole.as_ref().unwrap_or(coarray), Full::copy_of(part));
    if part == whole.variable {
        return whole;
    }
    let mut aliases = whole.aliases.lock();
    if let Some(earlier) = aliases.iter().find(|alias| alias.bounds.get() == Some(&bounds)) {
        return &**earlier;
    }
    let (base, end) = (bounds.head.base, whole.place.base.addr() + whole.place.len);
    let place = Place { base, len: end.saturating_sub(base.addr()), ..whole.place };
    let alias = aliases.push_mut(Coarray::new(place, bounds.head.element_len, null_mut(), whole));
    alias.bounds.get_or_init(|| bounds);
    alias.has_components.store(whole.has_components.load(Relaxed), Relaxed);
    &**alias
}

entry! {
    /// The compiler's `_kind` does not tell a coarray from a component: `move_alloc` passes that of a component.
    "deallocate" as r: fn deregister(token: *mut *const Coarray, _kind: i32, stat: *mut i32, errmsg: *mut u8, len: usize) {
        let status = Status::new(stat, errmsg, len);
        let result = if with_registry(|registry| registry.live.contains(&(*token).addr())) {
            deallocate(r, *token, status.is_wanted())
        } else {
            component::deallocate(token.cast());
            Ok(())
        };
        if status.report(r, result).is_some() {
            token.write(null());
        }
    }
}

unsafe fn deallocate(r: Routine, coarray: *const Coarray, wants_status: bool) -> Result {
    let (team, Place { base, len, contents }) = ((*coarray).team, (*coarray).place);
    if !std::ptr::eq(team, team::current()) {
        return error(MISUSE, "another team has allocated this coarray: deallocate it in that team");
    }
    image().end_segment(r);
    let guard = team.guard(r, wants_status)?;
    if contents == Contents::Locks {
        lock::freeing(base.addr()..base.addr() + len, team.core(), || guard.free(base));
    } else {
        guard.free(base);
    }
    with_registry(|registry| {
        registry.live.remove(&coarray.addr());
        registry.allocated.retain(|&address| address != coarray.addr());
        registry.newest = 0;
    });
    drop(Box::from_raw(coarray.cast_mut()));
    Ok(())
}

/// Deallocates what is left of the coarrays that were allocated since `change team`.
pub unsafe fn deallocate_all_of(r: Routine, team: &Team) -> Result {
    let last = || with_registry(|registry| registry.allocated.last().map(|&address| &*(address as *const Coarray)));
    while let Some(coarray) = last().filter(|coarray| std::ptr::eq(coarray.team, team)) {
        if (*coarray.variable).base == coarray.place.base {
            (*coarray.variable).base = null_mut();
            coarray.token.write(null());
        }
        deallocate(r, coarray, false)?;
    }
    Ok(())
}

/// At the end of a scope, gfortran 12 takes a scalar coarray's descriptor for the record itself. If that starts with an
/// allocatable component, every image gives the coarray's address to `free`, and then forgets the coarray.
pub unsafe fn deallocate_at(base: *mut u8) {
    let r = Routine(&"deallocate");
    let at_base =
        |coarray: &*const Coarray| (**coarray).place.base == base && (**coarray).place.contents == Contents::Records;
    let found = with_registry(|registry| {
        registry.allocated.iter().rev().map(|&address| address as *const Coarray).find(at_base)
    });
    if let Some(coarray) = found {
        let component = base.cast::<*mut u8>().read();
        or_fail(r, deallocate(r, coarray, false));
        component::free(component);
    }
}
