//! Finds the use of data whose put, or non-blocking get, is not complete.
//!
//! It reports only what it catches in the act: an access to the bytes at a time when the operation is *open*, as no call
//! that completes it has returned. No synchronisation can have come between the two then, not even by means that the
//! library does not see. So it keeps no clocks, and what it forgets costs only a finding.
//!
//! - `open` has this PE's open operations, with which its own calls are compared.
//! - A flag, a collective or a lock is a [`Cue`] for others to go ahead. A PE that gives one while puts are open posts
//!   `notices` of a few at their targets, and `trials` takes these down before the puts are completed.
//! - A PE that has taken the cue is a `reader`. It compares its calls with the notices, and has watchpoints catch its
//!   plain loads and stores. Without a cue, an access may just be polling.

mod notices;
mod open;
mod reader;
mod trials;

use std::ops::Range;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shmem_core::array::Action;
use shmem_core::atomic::Atomic;
use shmem_core::event::{AtomicAccess, Completion, ContextId, Event, LockStep, Transfer};
use shmem_core::job::inspect::Inspector;
use shmem_core::{Routine, fail};

use self::notices::Board;
pub use self::notices::Cue;
use self::open::{Open, Operation};
use self::reader::Reader;
use self::trials::{Occasion, Trials};
use crate::call::Frame;
use crate::{CHECKER, Site, symbols};

/// A put of at most so many bytes may be a flag.
const WORD: usize = 8;
/// Beyond so many kinds of occasion, new ones are not looked into.
const MAX_COUNTS: usize = 1 << 16;

/// How a call uses some bytes.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Plain,
    Update,
    /// An atomic with which a program may poll a flag or a lock of its own making.
    Poll,
}

impl Use {
    fn conflicts_with(self, is_atomic: bool, len: usize) -> bool {
        self == Self::Plain || !is_atomic && (self == Self::Update || len > WORD)
    }
}

/// How often things have happened, so that only the first times and ever fewer of the later ones are looked into.
#[derive(Default)]
struct Counts(FxHashMap<(usize, u64), u64>);

impl Counts {
    /// How often it has happened before, if this time is to be looked into.
    fn sample(&mut self, site: Site, kind: u64, first: u64) -> Option<u64> {
        if self.0.len() >= MAX_COUNTS && !self.0.contains_key(&(site.key(), kind)) {
            return None;
        }
        let count = *self.0.entry((site.key(), kind)).and_modify(|count| *count += 1).or_insert(0);
        // Four in each doubling.
        (count < first || count.trailing_zeros() + 2 >= count.ilog2()).then_some(count)
    }
}

/// What this PE has sent. The lock is held until a notice is up or down, so that no other thread's quiet returns first.
struct Sent {
    open: Open,
    trials: Trials,
}

pub struct Ordering {
    pe: Inspector,
    sent: Mutex<Sent>,
    reader: Reader,
}

/// A transfer or an atomic, of which only the first unbroken run of bytes counts.
struct Access {
    context: ContextId,
    pe: usize,
    remote: Range<usize>,
    local: Range<usize>,
    how: Use,
    writes: bool,
    /// Whether the remote side, and the local one, stay open after the call.
    leaves_open: [bool; 2],
    /// The bytes that its target may be waiting for.
    flag: Option<Range<usize>>,
}

impl Access {
    fn of_transfer(transfer: &Transfer) -> Self {
        let &Transfer { context, pe, action, pattern, completion, signal, .. } = transfer;
        let mut first = None;
        if pattern.is_indexed() {
            pattern.each_run(|remote, local| first = first.or(Some([remote, local])));
        }
        let run = |start: usize, offset| {
            start.wrapping_add_signed(offset)..start.wrapping_add_signed(offset).saturating_add(pattern.run())
        };
        let ([far, near], writes) = (first.unwrap_or_default(), action != Action::Get);
        let (remote, local) = (run(transfer.remote, far), run(transfer.local, near));
        // A signal vouches for the data of its own put.
        let is_open = writes && signal.is_none() && completion != Completion::ByRequest;
        let flag = signal.map(|(word, _)| word..word + WORD).or((action == Action::Put).then(|| remote.clone()));
        let how = if matches!(action, Action::Accumulate(_)) { Use::Update } else { Use::Plain };
        let leaves_open = [is_open, !writes && completion == Completion::ByQuiet];
        Self { context, pe, remote, local, how, writes, leaves_open, flag }
    }

    fn of_atomic(atomic: &AtomicAccess) -> Self {
        let &AtomicAccess { context, pe, op, word, width, result, completion, .. } = atomic;
        let may_poll = matches!(op, Atomic::Fetch | Atomic::Swap(_) | Atomic::CompareSwap { .. }) && result.is_some();
        let (remote, writes, is_late) = (word..word + width, op != Atomic::Fetch, completion == Completion::ByQuiet);
        Self {
            context,
            pe,
            flag: writes.then(|| remote.clone()),
            remote,
            local: result.filter(|_| is_late).map_or(0..0, |result| result..result + width),
            how: if may_poll { Use::Poll } else { Use::Update },
            writes,
            leaves_open: [result.is_none(), result.is_some() && is_late],
        }
    }
}

impl Ordering {
    pub fn new(pe: Inspector) -> Self {
        Self { pe, sent: Mutex::new(Sent { open: Open::default(), trials: Trials::new(pe) }), reader: Reader::new(pe) }
    }

    pub fn observe(&self, call: &Frame, routine: Routine, event: &Event) {
        let occasion =
            |cue, route| Occasion { cue, route, routine: call.routine().unwrap_or(routine), site: call.site() };
        match *event {
            Event::Transfer(transfer) => self.access(call, Access::of_transfer(transfer), true),
            Event::Atomic(atomic) => self.access(call, Access::of_atomic(atomic), false),
            Event::Buffer { ref bytes, .. } => self.use_local(call, routine, bytes, true),
            Event::Watch(ref bytes) => {
                self.sent.lock().open.forget_results(bytes);
                self.reader.awaits(bytes);
            }
            // A put with a signal is carried out with a fence that the program cannot count on.
            Event::Fence(context) if !call.hides_parts() => {
                let mut sent = self.sent.lock();
                sent.open.fence(context);
                sent.retire_delivered();
            }
            Event::Pointer { pe } if self.pe.is_neighbour(pe) => {
                let mut sent = self.sent.lock();
                sent.open.note_pointer(pe);
                sent.retire_delivered();
            }
            Event::Quiet { context, pes } => self.quiet(call, context, pes),
            Event::Collective { team, .. } if call.routine().is_some() => {
                let Sent { open, trials } = &mut *self.sent.lock();
                trials.begin(open, occasion(Cue::Team(team.id()), None));
            }
            Event::Lock { step, .. } if step != LockStep::Refused && call.routine().is_some() => {
                let Sent { open, trials } = &mut *self.sent.lock();
                trials.begin(open, occasion(Cue::Lock, None));
            }
            _ => {}
        }
    }

    fn access(&self, call: &Frame, access: Access, is_transfer: bool) {
        let Access { context, pe, how, writes, leaves_open: [is_open, has_result], .. } = access;
        if context.keeps_program_order() {
            return;
        }
        let (site, mut sent) = (call.site(), self.sent.lock());
        // What was fenced arrives before anything but a get does, so the target may learn of it from here on.
        if (writes || !is_transfer) && sent.open.would_deliver(context, pe) {
            Sent::linger(&mut sent, |put| put.context == context && put.pe == pe);
            sent.open.deliver(context, pe);
            sent.retire_delivered();
        }
        // The library's own protocols may count on more than the standard promises.
        let Some(routine) = call.routine().filter(|_| !call.hides_parts()) else { return };
        let operation = |bytes: &Range<usize>| Operation {
            context,
            pe,
            start: bytes.start,
            end: bytes.end,
            is_atomic: how != Use::Plain,
            fences: 0,
            routine,
            site,
        };
        // Programs overwrite their own flags and buffers at will, and poll the counters that they have updated.
        let earlier = sent.open.put_over(pe, &access.remote).filter(|_| !(writes && how == Use::Plain));
        if let Some(put) = earlier.filter(|put| !put.is_atomic && how.conflicts_with(false, put.end - put.start)) {
            self.blame_own(routine, put, &access.remote);
        }
        if let Some(cue) = access.flag.and_then(|flag| Cue::flag(self.pe, pe, &flag)) {
            let Sent { open, trials } = &mut *sent;
            let occasion = Occasion { cue, route: Some((context, pe)), routine, site };
            if cue.is_word() {
                trials.begin(open, occasion);
            } else if pe != self.pe.me() && is_open {
                trials.begin_within(open.stamp(operation(&access.remote)), occasion);
            }
        }
        // Rust's atomics are also loaded with no call, which is no race.
        let is_rusts_atomic = how != Use::Plain && matches!(site, Site::Source(_));
        if is_open && pe != self.pe.me() && !is_rusts_atomic {
            sent.open.add_put(operation(&access.remote));
        }
        drop(sent);
        self.reader.check(routine, site, pe, &access.remote, how);
        if is_transfer {
            self.use_local(call, routine, &access.local, writes);
        }
        if has_result {
            self.sent.lock().open.add_result(operation(&access.local));
            self.reader.watch_result(operation(&access.local));
        }
    }

    #[cold]
    fn blame_own(&self, routine: Routine, put: Operation, bytes: &Range<usize>) {
        let address = put.start.max(bytes.start);
        // The target may have seen a flag arrive, and have answered.
        if self.pe.offset_of(address).is_some_and(|offset| !Board::of(self.pe, put.pe).is_awaited(offset)) {
            let (place, cure) = (name_of(self.pe, address), quiet_for(put.context));
            let put = format_args!("{} at {} has put {place} on PE {}", put.routine, put.site, put.pe);
            fail(routine, format_args!("{put}, and is not complete: call {cure} before using that again"));
        }
    }

    /// Benchmarks get into one buffer again and again, so only what `reads` an open result is at fault.
    fn use_local(&self, call: &Frame, routine: Routine, bytes: &Range<usize>, reads: bool) {
        if let Some(result) = reads.then(|| self.sent.lock().open.result_over(bytes)).flatten() {
            blame_result(routine, result);
        }
        self.reader.check(routine, call.site(), self.pe.me(), bytes, Use::Plain);
    }

    fn quiet(&self, call: &Frame, context: ContextId, pes: Option<&[usize]>) {
        let completes = |done: &Operation| done.context == context && pes.is_none_or(|pes| pes.contains(&done.pe));
        let mut sent = self.sent.lock();
        // Nobody can count on a barrier's quiet before all members have arrived, which gives each its chance to err.
        if call.routine().is_some_and(|routine| routine.0.contains("barrier")) && !call.agreement.get().is_done() {
            sent.trials.end_in_barrier(completes);
        } else {
            Sent::linger(&mut sent, completes);
            sent.trials.end(completes);
        }
        sent.open.complete(context, pes);
        drop(sent);
        self.reader.forget_results(completes);
    }

    /// For a collective whose members have all arrived, and that none has left.
    pub fn all_have_arrived(&self) {
        self.sent.lock().trials.end_barrier();
    }

    /// For the end of a call.
    pub fn take_cue(&self, cue: Cue) {
        self.reader.take_cue(cue);
    }

    /// For a watchpoint's signal handler, with the address of the instruction after the access.
    pub fn on_access(&self, tag: u64, interrupted: usize) {
        self.reader.on_access(tag, interrupted);
    }

    pub fn clear(&self) {
        self.sent.lock().open = Open::default();
        self.reader.clear();
    }
}

impl Sent {
    /// Waits a little before some puts cease to be open, so that a reader that is to err has the time.
    fn linger(sent: &mut parking_lot::MutexGuard<Self>, is_ending: impl Fn(&Operation) -> bool) {
        if let Some(pause) = sent.trials.pause_for(is_ending) {
            parking_lot::MutexGuard::unlocked(sent, || std::thread::sleep(pause));
        }
    }

    fn retire_delivered(&mut self) {
        self.trials.end(|put| self.open.is_delivered(put));
    }
}

fn quiet_for(context: ContextId) -> &'static str {
    if context == ContextId::DEFAULT { "shmem_quiet" } else { "shmem_ctx_quiet on its context" }
}

fn blame_result(routine: Routine, Operation { routine: get, site, context, .. }: Operation) -> ! {
    let cure = quiet_for(context);
    fail(routine, format_args!("the result of {get} at {site} is used before it is complete: call {cure} first"))
}

/// Names a symmetric address of this PE.
fn name_of(pe: Inspector, address: usize) -> String {
    if let Some(variable) = symbols::variable_at(pe, address) {
        return format!("offset {} of {}", address - variable.addresses.start, variable.name);
    }
    match CHECKER
        .get()
        .and_then(|checker| checker.heap.own_around(address))
        .filter(|block| block.bytes.contains(&address))
    {
        Some(block) => {
            format!("offset {} of the block allocated at {}", address - block.bytes.start, block.allocated_at)
        }
        None => format!("address {address:#x}"),
    }
}
