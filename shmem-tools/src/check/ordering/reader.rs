//! Catches this PE using bytes that an open operation writes.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use shmem_core::job::inspect::Inspector;
use shmem_core::{Routine, fail, job};
use shmem_report::Sites;

use super::notices::{Board, Cue, Notice, SLOTS};
use super::open::Operation;
use super::{Counts, Use, WORD, blame_result, name_of};
use crate::check::watchpoint::{REGISTERS, Watchpoint};
use crate::{Site, call, site};

const MAX_CUES: usize = 16;
/// A look at the board of another host takes a round trip, so only a site's first calls all get one.
const FIRST_LOOKS: u64 = 256;
const FIRST_RESULTS: u64 = 16;
/// A cue that does not single out one flag takes no register from a watch that is younger.
const TENURE: Duration = Duration::from_millis(5);
const PLAIN_ACCESS: Routine = Routine(&"a load or store");

#[derive(Clone, Copy)]
enum Subject {
    Put(Notice),
    Result(Operation),
}

struct Watch {
    subject: Subject,
    address: usize,
    tag: u64,
    since: Instant,
    _watchpoint: Watchpoint,
}

#[derive(Default)]
struct State {
    /// Newest first.
    cues: VecDeque<Cue>,
    /// Oldest first.
    watches: VecDeque<Watch>,
    tags: u64,
    /// For each slot of this PE's board, the id of the last notice that got a watch.
    watched: [u64; SLOTS],
    counts: Counts,
}

pub struct Reader {
    pe: Inspector,
    board: Board,
    state: Mutex<State>,
}

impl Reader {
    pub fn new(pe: Inspector) -> Self {
        Self { pe, board: Board::of(pe, pe.me()), state: Mutex::default() }
    }

    /// For a call that uses some bytes of PE `owner`.
    pub fn check(&self, routine: Routine, site: Site, owner: usize, bytes: &Range<usize>, how: Use) {
        let Some(start) = self.pe.offset_of(bytes.start).filter(|_| !bytes.is_empty()) else { return };
        if how == Use::Poll && owner == self.pe.me() {
            self.awaits(bytes);
        }
        if !self.pe.is_neighbour(owner) && self.state.lock().counts.sample(site, 0, FIRST_LOOKS).is_none() {
            return;
        }
        let board = Board::of(self.pe, owner);
        for notice in board.notices() {
            let first = notice.start.max(start);
            if first < notice.end.min(start.saturating_add(bytes.len()))
                && notice.sender() != self.pe.me()
                && how.conflicts_with(notice.is_atomic, notice.end - notice.start)
                && self.state.lock().cues.iter().any(|cue| cue.matches(notice.cue))
                && !board.is_awaited(first)
                && let Some(story) = board.tell(&notice)
            {
                let place = name_of(self.pe, bytes.start + (first - start));
                fail(routine, format_args!("uses {place} on PE {owner}, but {story}"));
            }
        }
    }

    /// For bytes that the program waits for, and so knows to have arrived or not.
    pub fn awaits(&self, bytes: &Range<usize>) {
        if let Some(start) = self.pe.offset_of(bytes.start) {
            self.board.mark_awaited(start..start.saturating_add(bytes.len()));
            self.state.lock().watches.retain(|watch| !bytes.contains(&watch.address));
        }
    }

    /// Watches the puts that were open when the cue was given.
    pub fn take_cue(&self, cue: Cue) {
        let state = &mut *self.state.lock();
        let older = state.cues.iter().position(|&older| older == cue);
        state.cues.remove(older.unwrap_or(MAX_CUES - 1));
        state.cues.push_front(cue);
        state.watches.retain(|watch| !matches!(watch.subject, Subject::Put(notice) if !self.board.is_up(&notice)));
        let mut notices = self.board.notices();
        notices.retain(|notice| cue.matches(notice.cue) && state.watched[notice.slot] != notice.id);
        // A PE's first choices have its lowest ids. The second look rules out a garbled notice.
        notices.sort_by_key(|notice| notice.id);
        for notice in notices.into_iter().filter(|notice| self.board.is_up(notice)).take(REGISTERS) {
            let is_full = state.watches.len() == REGISTERS;
            if is_full && !cue.is_word() && state.watches[0].since.elapsed() < TENURE {
                break;
            }
            state.watched[notice.slot] = notice.id;
            // Most programs read the first word, and the other tries are for those that do not.
            let words = (notice.end - notice.start).div_ceil(WORD);
            let turn = state.counts.sample(Site::UNKNOWN, words as u64, u64::MAX).unwrap_or(0) as usize;
            let offset = notice.start + if turn.is_multiple_of(2) { 0 } else { (words - 1 - turn / 2 % words) * WORD };
            if !self.board.is_awaited(offset) {
                state.watch(Subject::Put(notice), self.pe.address_of(offset));
            }
        }
    }

    /// Watches where a non-blocking get or atomic is to leave its result.
    pub fn watch_result(&self, get: Operation) {
        let mut state = self.state.lock();
        if state.counts.sample(get.site, 1, FIRST_RESULTS).is_some() {
            // A loop of gets leaves the other registers to other sites.
            let same_site =
                |watch: &&Watch| matches!(watch.subject, Subject::Result(its) if its.site.key() == get.site.key());
            if state.watches.iter().filter(same_site).count() < 2 {
                state.watch(Subject::Result(get), get.start);
            }
        }
    }

    pub fn forget_results(&self, is_complete: impl Fn(&Operation) -> bool) {
        self.state.lock().watches.retain(|watch| match watch.subject {
            Subject::Put(notice) => self.board.is_up(&notice),
            Subject::Result(get) => !is_complete(&get),
        });
    }

    /// Runs in a signal handler, right after an access to a watched byte.
    pub fn on_access(&self, tag: u64, interrupted: usize) {
        // The library's own accesses deliver the data, or are seen as events. Only there can this thread hold our locks.
        let is_in_library =
            call::with_thread(|thread| thread.current().routine().is_some() || thread.current().is_in_tool());
        if is_in_library || job::is_exiting() {
            return;
        }
        let watch = call::as_tool(|| {
            let watches = &mut self.state.lock().watches;
            let watch = watches.remove(watches.iter().position(|watch| watch.tag == tag)?)?;
            Some((watch.subject, watch.address))
        });
        match watch {
            Some((Subject::Put(notice), address)) => {
                if let Some(story) = self.board.tell(&notice).filter(|_| is_programs_access(interrupted)) {
                    fail(PLAIN_ACCESS, format_args!("uses {}, but {story}", name_of(self.pe, address)));
                }
            }
            Some((Subject::Result(get), _)) if is_programs_access(interrupted) => blame_result(PLAIN_ACCESS, get),
            _ => {}
        }
    }

    pub fn clear(&self) {
        *self.state.lock() = State::default();
    }
}

impl State {
    fn watch(&mut self, subject: Subject, address: usize) {
        if self.watches.len() == REGISTERS {
            self.watches.pop_front();
        }
        self.tags += 1;
        let (tag, since) = (self.tags, Instant::now());
        let watchpoint = Watchpoint::new(address, tag, matches!(subject, Subject::Put(_)));
        self.watches.extend(watchpoint.map(|_watchpoint| Watch { subject, address, tag, since, _watchpoint }));
    }
}

/// Whether the signal has interrupted the program. The library also works outside any call that the tools are shown,
/// as in `shmem_finalize` or for a channel of the Rust crate.
fn is_programs_access(interrupted: usize) -> bool {
    let (stack, mut sites) = (site::capture_stack(), Sites::default());
    let start = stack.iter().position(|frame| *frame == site::frame(interrupted)).unwrap_or(stack.len());
    for frame in &stack[start..] {
        let is_named_ours = |name: String| ["shmem_core::", "shmem_ofi::"].iter().any(|start| name.contains(start));
        if frame.object.contains("/libshmem.so") || frame.object.contains("/libfabric") {
            return false;
        } else if sites.caller(std::slice::from_ref(frame)).is_some() {
            return true;
        } else if sites.function(frame).is_some_and(is_named_ours) {
            return false;
        }
    }
    false
}
