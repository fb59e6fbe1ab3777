//! A PE's counts, in one block of fixed size that holds no pointer.
//!
//! Under `oshrun` the block is shared with the agent, which reads it when the PE has ended, in whatever way. So the
//! reader trusts none of it: a PE may have stopped between any two stores, or have overwritten it by mistake.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use memmap2::{MmapOptions, MmapRaw};
use rustix::time::{ClockId, clock_gettime};

use super::{Collectives, Counts, Event, MAX_CELLS, Origin, SIZE_CLASSES, SiteCounts, ThreadTime};
use crate::Frame;

/// The variable through which `oshrun` names the file that it lends a PE, as it does the hang reports' socket.
pub const VARIABLE: &str = "FERRITE_LEDGER";
/// Shows that the block is filled in, and by this version of the library.
pub const MARK: u64 = u32::from_le_bytes(*b"Fe26") as u64 | (size_of::<Ledger>() as u64) << 32;
pub const MAX_EVENTS: usize = 500_000;
/// How many frames beyond its own tell a call site from others.
pub const MAX_CALLERS: usize = 3;
const LONGEST_TEXT: usize = 1024;
const MAX_SUMS: usize = 1024;

/// Nanoseconds on a clock that the processes of a host share.
#[inline]
pub fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Relaxed throughout: a count that is still changing may be missed.
#[repr(transparent)]
pub struct Word(AtomicU64);

impl Word {
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    /// For a word that one thread writes.
    #[inline]
    pub fn add(&self, value: u64) {
        self.set(self.get().wrapping_add(value));
    }

    /// For a word that several threads write if it `is_shared`.
    #[inline(always)]
    pub fn add_as(&self, is_shared: bool, value: u64) {
        if is_shared { _ = self.0.fetch_add(value, Relaxed) } else { self.add(value) }
    }

    /// For a sum of estimates, some of which are negative.
    #[inline]
    pub fn add_signed(&self, is_shared: bool, value: f64) {
        self.add_as(is_shared, value as i64 as u64);
    }

    /// Such a sum, or 0 if it is negative.
    fn positive(&self) -> u64 {
        (self.get() as i64).max(0) as u64
    }
}

/// Items that any thread may take, in order.
#[repr(C)]
pub struct Pool<T, const N: usize> {
    taken: Word,
    pub items: [T; N],
}

impl<T, const N: usize> Pool<T, N> {
    /// The index of the first of `count` more items, which may lie beyond the end.
    pub fn take(&self, count: usize) -> usize {
        self.taken.0.fetch_add(count as u64, Relaxed) as usize
    }

    pub fn has_room(&self) -> bool {
        self.taken().len() < N
    }

    pub fn taken(&self) -> &[T] {
        &self.items[..N.min(self.taken.get() as usize)]
    }
}

/// A text is a word that holds its place in the pool of texts, and its length.
#[repr(C)]
pub struct Ledger {
    pub mark: Word,
    pub started: Word,
    /// Zero during a session.
    pub finished: Word,
    /// When the present pause began, or 0, and the length of the earlier ones.
    paused_at: Word,
    paused_for: Word,
    pub peak_heap: Word,
    pub host_name: Word,
    pub program: Word,
    pub hosts: Word,
    pub own_cell: Word,
    pub max_events: Word,
    /// The first PE of each cell, and its host.
    pub cells: Pool<[Word; 2], MAX_CELLS>,
    pub teams: Pool<Series, 64>,
    pub texts: Pool<AtomicU8, { 1 << 20 }>,
    pub slots: Pool<Slot, { 1 << 15 }>,
    pub sheets: Pool<Sheet, 1024>,
    pub events: Pool<Span, MAX_EVENTS>,
}

/// One thread's counts of one routine at one call site.
#[repr(C, align(64))]
pub struct Slot {
    pub routine: Word,
    pub sheet: Word,
    pub calls: Word,
    pub bytes: Word,
    pub time: Word,
    /// How many calls pass before the next one is timed, and how many that one then stands for.
    pub untimed: Word,
    pub weight: Word,
    /// The site and its callers. Each is the path of an executable or library and an offset in it, or with offset 0 a
    /// file and line of the source.
    pub places: [[Word; 2]; 1 + MAX_CALLERS],
}

/// One thread's other counts. Threads that do not live at the same time may share one.
#[repr(C, align(64))]
pub struct Sheet {
    /// The timed call in progress: when it started, or 0, its slot, and its team's identity, or 0.
    pub current: [Word; 3],
    /// How many threads have it now, and the sum of their ends less the sum of their starts.
    threads: Word,
    lived: Word,
    /// The part of their lives that the profiler has taken.
    pub overhead: Word,
    pub sizes: [Word; SIZE_CLASSES],
    /// By cell: calls, bytes, and time in the queues of locks.
    pub peers: [[Word; 3]; MAX_CELLS],
}

/// Times are on the [`Ledger::clock`].
impl Sheet {
    pub fn join(&self, start: u64) {
        self.lived.add_as(true, start.wrapping_neg());
        self.threads.add_as(true, 1);
    }

    pub fn leave(&self, end: u64) {
        self.threads.add_as(true, 1u64.wrapping_neg());
        self.lived.add_as(true, end);
    }

    /// Scales down the times of its `sites` if they exceed the thread's, as samples and calls from callbacks can.
    fn fit(&self, clock: u64, sites: &mut [&mut SiteCounts]) -> ThreadTime {
        let lived = (self.lived.get().wrapping_add(self.threads.get().wrapping_mul(clock)) as i64).max(0) as u64;
        let claimed = sites.iter().map(|site| site.time).fold(0, u64::saturating_add);
        let time = lived.saturating_sub(self.overhead.positive()).max(claimed).min(lived);
        for site in sites.iter_mut().filter(|_| claimed > time) {
            site.time = (u128::from(site.time) * u128::from(time) / u128::from(claimed)) as u64;
        }
        ThreadTime { time, library_time: sites.iter().map(|site| site.time).sum(), overhead: lived - time }
    }
}

/// A call on the timeline.
#[repr(C)]
pub struct Span {
    /// The slot, with the sheet in the upper half.
    pub owner: Word,
    pub time: Word,
    /// Zero until the others are written.
    pub start: Word,
}

/// The times of a team's collectives, in order. When the list is full, neighbours are summed.
#[repr(C)]
pub struct Series {
    pub team: Word,
    calls: Word,
    halvings: Word,
    sums: [Word; MAX_SUMS],
}

impl Series {
    /// A team runs one collective at a time.
    pub fn push(&self, time: u64) {
        let calls = self.calls.get();
        if calls >> self.halvings.get() == MAX_SUMS as u64 {
            for (index, sum) in self.sums.iter().enumerate() {
                sum.set(self.sums.iter().skip(2 * index).take(2).map(Word::get).sum());
            }
            self.halvings.add(1);
        }
        self.sums[(calls >> self.halvings.get()) as usize].add(time);
        self.calls.add(1);
    }

    fn read(&self, unfinished: u64) -> Collectives {
        let (calls, halvings) = (self.calls.get(), self.halvings.get() as u32 % u64::BITS);
        let sums = self.sums.iter().take(calls.div_ceil(1 << halvings) as usize).map(Word::get).collect();
        Collectives { team: self.team.get(), calls, halvings, sums, unfinished }
    }
}

/// A mapped ledger. Its pages cost nothing until they are used.
pub struct Mapping(MmapRaw);

impl Mapping {
    pub fn private() -> io::Result<Self> {
        Ok(Self(MmapOptions::new().len(size_of::<Ledger>()).no_reserve_swap().map_anon()?.into()))
    }

    pub fn shared(file: BorrowedFd) -> io::Result<Self> {
        if rustix::fs::fstat(file)?.st_size as usize != size_of::<Ledger>() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Self(MmapOptions::new().len(size_of::<Ledger>()).map_raw(&file)?))
    }

    #[expect(unsafe_code)]
    pub fn ledger(&self) -> &Ledger {
        // SAFETY: the mapping is aligned and long enough, and a ledger holds only atomics.
        unsafe { &*self.0.as_ptr().cast() }
    }
}

impl Ledger {
    /// The time since the start, which stands still during a pause and after the finish.
    pub fn clock(&self) -> u64 {
        let stopped = [&self.paused_at, &self.finished].map(Word::get).into_iter().filter(|&time| time != 0).min();
        stopped.unwrap_or_else(now).saturating_sub(self.started.get()).saturating_sub(self.paused_for.get())
    }

    /// For one thread at a time.
    pub fn set_paused(&self, is_paused: bool) {
        match (self.paused_at.get(), is_paused) {
            _ if self.finished.get() != 0 => {}
            (0, true) => self.paused_at.set(now()),
            (since @ 1.., false) => {
                self.paused_for.add(now() - since);
                self.paused_at.set(0);
            }
            _ => {}
        }
    }

    /// The word for a text. When there is no more room, it is empty.
    pub fn store_text(&self, text: &str) -> u64 {
        let bytes = &text.as_bytes()[..text.len().min(LONGEST_TEXT)];
        let start = self.texts.take(bytes.len());
        self.texts.items.iter().skip(start).zip(bytes).for_each(|(to, &byte)| to.store(byte, Relaxed));
        (start * (LONGEST_TEXT + 1) + bytes.len()) as u64
    }

    fn text(&self, word: &Word) -> String {
        let (start, len) = (word.get() as usize / (LONGEST_TEXT + 1), word.get() as usize % (LONGEST_TEXT + 1));
        let bytes = self.texts.items.iter().skip(start).take(len).map(|byte| byte.load(Relaxed));
        String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
    }

    /// The counts so far, in which calls in progress end now.
    pub fn counts(&self) -> Option<Counts> {
        let (cells, sheets, started) = (self.cells.taken(), self.sheets.taken(), self.started.get());
        if self.mark.get() != MARK || self.own_cell.get() >= cells.len() as u64 {
            return None;
        }
        let finished = Some(self.finished.get()).filter(|&time| time != 0);
        let end = finished.unwrap_or_else(now);
        let mut sites: Vec<SiteCounts> = self.slots.taken().iter().map(|slot| self.site(slot)).collect();
        let mut events = self.events(sites.len());
        let mut unfinished = Vec::new();
        for (thread, sheet) in sheets.iter().enumerate() {
            let [start, slot, team] = sheet.current.each_ref().map(Word::get);
            let Some(site) = sites.get_mut(slot as usize).filter(|_| (started..=end).contains(&start)) else {
                continue;
            };
            site.time = site.time.saturating_add(end - start);
            unfinished.push((team, end - start));
            if self.max_events.get() != 0 {
                events.push(Event {
                    site: slot as usize,
                    thread: thread as u32,
                    start: start - started,
                    time: end - start,
                });
            }
        }
        let mut by_sheet = Vec::from_iter(sheets.iter().map(|_| Vec::new()));
        for (slot, site) in self.slots.taken().iter().zip(&mut sites) {
            if let Some(own) = by_sheet.get_mut(slot.sheet.get() as usize) {
                own.push(site);
            }
        }
        let clock = self.clock();
        let threads = sheets.iter().zip(&mut by_sheet).map(|(sheet, sites)| sheet.fit(clock, sites)).collect();
        let unfinished_on = |team| unfinished.iter().find(|call| call.0 == team).map_or(0, |call| call.1);
        let sum =
            |word: &dyn Fn(&Sheet) -> &Word| sheets.iter().map(|sheet| word(sheet).get()).fold(0, u64::wrapping_add);
        Some(Counts {
            host_name: self.text(&self.host_name),
            program: self.text(&self.program),
            hosts: self.hosts.get() as usize,
            cells: cells.iter().map(|cell| cell.each_ref().map(|word| word.get() as usize)).collect(),
            own_cell: self.own_cell.get() as usize,
            has_finished: finished.is_some(),
            elapsed: end.saturating_sub(started),
            peak_heap: self.peak_heap.get(),
            sites,
            threads,
            peers: (0..cells.len()).map(|cell| [0, 1, 2].map(|i| sum(&|sheet| &sheet.peers[cell][i]))).collect(),
            sizes: (0..SIZE_CLASSES).map(|class| sum(&|sheet| &sheet.sizes[class])).collect(),
            collectives: self
                .teams
                .taken()
                .iter()
                .map(|series| series.read(unfinished_on(series.team.get())))
                .collect(),
            events,
            events_dropped: self.events.taken.get().saturating_sub(self.max_events.get()),
        })
    }

    fn site(&self, slot: &Slot) -> SiteCounts {
        let frame = |[origin, offset]: &[Word; 2]| Frame { object: self.text(origin), offset: offset.get() as usize };
        let origin = match frame(&slot.places[0]) {
            Frame { object: line, offset: 0 } => Origin::Line(line),
            _ => Origin::Code(slot.places.iter().map(frame).take_while(|frame| frame.offset != 0).collect()),
        };
        let (calls, bytes, time) = (slot.calls.get(), slot.bytes.get(), slot.time.positive());
        SiteCounts { routine: self.text(&slot.routine), origin, calls, bytes, time }
    }

    fn events(&self, sites: usize) -> Vec<Event> {
        let event = |span: &Span| {
            let (owner, start) = (span.owner.get(), span.start.get().checked_sub(self.started.get())?);
            let site = Some(owner as u32 as usize).filter(|&site| site < sites)?;
            Some(Event { site, thread: (owner >> 32) as u32, start, time: span.time.get() })
        };
        self.events.taken().iter().take(self.max_events.get() as usize).filter_map(event).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_series_keeps_its_sum_and_its_order() {
        let mapping = Mapping::private().unwrap();
        let series = &mapping.ledger().teams.items[0];
        (0..5000).for_each(|call| series.push(call));
        let Collectives { sums, halvings, .. } = series.read(0);
        assert_eq!((sums.len(), halvings, sums[1]), (625, 3, (8..16).sum()));
        assert_eq!(sums.iter().sum::<u64>(), (0..5000).sum::<u64>());
    }
}
