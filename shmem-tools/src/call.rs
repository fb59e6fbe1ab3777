//! The calls that a thread has in progress, to which the tools ascribe its events.

use std::cell::Cell;
use std::fmt::{self, Display};
use std::ops::Range;
use std::panic::Location;
use std::ptr::NonNull;

use shmem_core::{Routine, event, job};

use crate::check::{Agreement, Cue};
use crate::profile::{self, Counting, Origin, Recorder};
use crate::{CHECKER, Site};

/// Calls nest when the library runs a callback of the program's. Deeper ones count as part of the last that fits.
const MAX_DEPTH: usize = 8;

/// An argument of a call, as a message shows it.
#[derive(Clone, Copy)]
pub enum Operand {
    Signed(i64),
    Unsigned(u64),
    Single(f32),
    Double(f64),
    Address(usize),
    /// The handle of a context that the program created. `--check` looks at it before the library follows it.
    Context(usize),
    Named(&'static &'static str),
}

impl Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Signed(value) => value.fmt(f),
            Self::Unsigned(value) => value.fmt(f),
            Self::Single(value) => value.fmt(f),
            Self::Double(value) => value.fmt(f),
            Self::Address(address) | Self::Context(address) => write!(f, "{address:#x}"),
            Self::Named(name) => name.fmt(f),
        }
    }
}

pub struct Operands<'a> {
    /// With spaces between them. One string needs no relocation when the library is loaded, as a list would.
    pub names: &'static str,
    pub values: &'a [Operand],
}

/// What the tools know of one call in progress.
pub(crate) struct Frame {
    /// Absent in the frame that stands for "outside any call".
    routine: Cell<Option<Routine>>,
    site: Cell<Site>,
    operands: Cell<Option<NonNull<Operands<'static>>>>,
    is_in_tool: Cell<bool>,
    hides_parts: Cell<bool>,
    pub agreement: Cell<Agreement>,
    /// What the call learns of other PEs and threads by the time that it returns.
    pub cue: Cell<Option<Cue>>,
    /// Whether the checker has seen the call begin.
    is_checked: Cell<bool>,
    pub counting: Counting,
}

pub(crate) struct Thread {
    frames: [Frame; MAX_DEPTH],
    depth: Cell<usize>,
    pub recorder: Cell<Option<&'static Recorder>>,
}

// It has no destructor, so it is quick to reach, and serves the destructors of other thread-local variables.
thread_local! {
    static THREAD: Thread = const {
        Thread { frames: [const { Frame::new() }; MAX_DEPTH], depth: Cell::new(0), recorder: Cell::new(None) }
    };
}

/// The work stays outside `LocalKey::with`, which is not inlined around much code.
#[inline(always)]
#[expect(unsafe_code)]
pub(crate) fn with_thread<R>(work: impl FnOnce(&Thread) -> R) -> R {
    // SAFETY: a thread-local variable with no destructor lasts as long as its thread runs.
    work(unsafe { THREAD.with(NonNull::from_ref).as_ref() })
}

/// As [`Frame::as_tool`], in whatever call this thread is.
pub(crate) fn as_tool<R>(work: impl FnOnce() -> R) -> R {
    with_thread(|thread| thread.current().as_tool(work))
}

/// A call of the program's, which ends when this is dropped.
#[must_use]
pub struct Call(Option<NonNull<Thread>>);

impl Call {
    /// For a Rust routine, which may call this whether or not a tool is on. The call's site is the innermost caller that
    /// lacks `#[track_caller]`.
    #[inline(always)]
    #[track_caller]
    pub fn of_caller(routine: Routine) -> Self {
        if event::is_on() {
            std::hint::cold_path();
            return Self::open(routine, Site::Source(Location::caller()), None);
        }
        Self(None)
    }

    /// As `of_caller`, for a routine that waits for or tests some `bytes` of this PE.
    #[inline(always)]
    #[track_caller]
    pub fn of_waiter(routine: Routine, bytes: impl FnOnce() -> Range<usize>) -> Self {
        if event::is_on() {
            std::hint::cold_path();
            let call = Self::open(routine, Site::Source(Location::caller()), None);
            event::emit(routine, || event::Event::Watch(bytes()));
            return call;
        }
        Self(None)
    }

    /// Runs `work` as a call that returns to `return_address`.
    ///
    /// # Safety
    /// `work` drops every `Call` that it makes, or else the thread would keep the `operands` after their end.
    #[inline(always)]
    #[expect(unsafe_code)]
    pub unsafe fn run<R>(routine: Routine, return_address: usize, operands: &Operands, work: impl FnOnce() -> R) -> R {
        let _call = Self::open(routine, Site::Code(return_address), Some(operands));
        work()
    }

    /// The operands must outlive the result.
    #[inline(never)]
    fn open(routine: Routine, site: Site, operands: Option<&Operands>) -> Self {
        with_thread(|thread| {
            let Some(frame) = thread.push(routine, site) else { return Self(None) };
            frame.operands.set(operands.map(|operands| NonNull::from(operands).cast()));
            let origin = Origin { routine, site, anchor: frame.anchor() };
            if CHECKER.get().is_some() || !profile::enter_quickly(thread, frame, origin) {
                frame.enter_slowly(thread);
            }
            Self(Some(thread.into()))
        })
    }
}

impl Drop for Call {
    #[inline(always)]
    #[expect(unsafe_code)]
    fn drop(&mut self) {
        if let Some(thread) = self.0 {
            // SAFETY: a `Call` cannot leave its thread, whose variable lasts as long as the thread runs.
            unsafe { thread.as_ref() }.pop();
        }
    }
}

/// The end of a session counts as a call, though a program that just exits makes none.
pub(crate) fn enter_last_barrier(routine: Routine) {
    with_thread(|thread| {
        if let Some(frame) = thread.push(routine, Site::UNKNOWN) {
            // The core has a better message for a PE that leaves while others wait for it.
            frame.agreement.set(Agreement::DONE);
            frame.enter_slowly(thread);
        }
    });
}

pub(crate) fn leave_last_barrier() {
    with_thread(Thread::pop);
}

impl Thread {
    #[inline(always)]
    pub fn current(&self) -> &Frame {
        &self.frames[self.depth.get() % MAX_DEPTH]
    }

    #[inline(always)]
    fn push(&self, routine: Routine, site: Site) -> Option<&Frame> {
        // Outside a session the routine fails by itself.
        let frame = self.frames.get(self.depth.get() + 1).filter(|_| job::is_initialized())?;
        self.depth.update(|depth| depth + 1);
        frame.routine.set(Some(routine));
        frame.site.set(site);
        frame.hides_parts.set(false);
        frame.agreement.set(Agreement::PENDING);
        Some(frame)
    }

    #[inline(never)]
    fn pop(&self) {
        let frame = self.current();
        if frame.is_checked.get() {
            frame.leave_checked();
        }
        frame.operands.set(None);
        self.depth.update(|depth| depth.saturating_sub(1));
        profile::leave(self, frame);
    }
}

impl Frame {
    const fn new() -> Self {
        Self {
            routine: Cell::new(None),
            site: Cell::new(Site::UNKNOWN),
            operands: Cell::new(None),
            is_in_tool: Cell::new(false),
            hides_parts: Cell::new(false),
            agreement: Cell::new(Agreement::DONE),
            cue: Cell::new(None),
            is_checked: Cell::new(false),
            counting: Counting::new(),
        }
    }

    #[inline(never)]
    fn enter_slowly(&self, thread: &Thread) {
        let Some(routine) = self.routine() else { return };
        profile::enter(thread, self, Origin { routine, site: self.site(), anchor: self.anchor() });
        if let Some(checker) = CHECKER.get() {
            self.is_checked.set(true);
            checker.enter(routine, self.operands().map_or(&[], |operands| operands.values));
        }
    }

    /// The operands lie in the frame of the routine's entry point.
    #[inline(always)]
    fn anchor(&self) -> usize {
        self.operands.get().map_or(0, |operands| operands.addr().get())
    }

    #[cold]
    fn leave_checked(&self) {
        self.is_checked.set(false);
        CHECKER.get().expect("it has seen the call begin").leave(self.cue.take());
    }

    #[expect(unsafe_code)]
    fn operands(&self) -> Option<&Operands<'_>> {
        // SAFETY: they outlive their call, whose end clears the pointer.
        self.operands.get().map(|operands| unsafe { operands.as_ref() })
    }

    pub fn routine(&self) -> Option<Routine> {
        self.routine.get()
    }

    pub fn site(&self) -> Site {
        self.site.get()
    }

    /// Runs a tool's own operations, whose events no tool sees. A callback that runs meanwhile makes calls of its own,
    /// which are seen.
    pub fn as_tool<R>(&self, work: impl FnOnce() -> R) -> R {
        let before = self.is_in_tool.replace(true);
        let result = work();
        self.is_in_tool.set(before);
        result
    }

    pub fn is_in_tool(&self) -> bool {
        self.is_in_tool.get()
    }

    /// Says that the call's further transfers, atomics and fences only carry out an event that has been seen.
    pub fn hide_parts(&self) {
        self.hides_parts.set(self.routine.get().is_some());
    }

    pub fn hides_parts(&self) -> bool {
        self.hides_parts.get()
    }

    /// Such as `shmem_long_p(dest=0x4010, value=7, pe=1) at ring.c:12 (main)`. Nothing if the site is not known.
    pub fn describe(&self) -> Option<String> {
        let (routine, site) = (self.routine.get()?, self.site());
        let Some(Operands { names, values }) = self.operands() else {
            return Some(format!("{routine} at {}", site.name()?));
        };
        let operands: Vec<_> = names.split(' ').zip(*values).map(|(name, value)| format!("{name}={value}")).collect();
        Some(format!("{routine}({}) at {site}", operands.join(", ")))
    }
}
