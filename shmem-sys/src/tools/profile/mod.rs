//! `--profile`: counts every call, times those that may be long, and samples the time of the rest.

mod table;

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Instant;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shmem_core::diagnostics::{self, stack};
use shmem_core::{Routine, fail, job};
use shmem_report::profile::{self, Counts, Event, MOST_CELLS, SIZE_CLASSES, SiteCounts};

use self::table::{Slot, Table};
use super::call::View;
use super::plan::Kind;

/// Reading the clock costs more than a small put. So after a site's first calls, as long as they are shorter than
/// `SHORT` nanoseconds and smaller than `LARGE` bytes, one in `SAMPLE` is timed. That is prime, to miss loops' periods.
const FIRST_CALLS: u64 = 16;
const SHORT: u64 = 2000;
const LARGE: u64 = 16 << 10;
const SAMPLE: u64 = 61;
/// A longer call among short ones has probably lost its core, and says little about them.
const LONGEST_SAMPLE: u64 = 100_000;

const MOST_TEAMS: usize = 64;
const MOST_SUMS: usize = 1024;
const MOST_EVENTS_IN_JOB: usize = 500_000;

thread_local!(static QUEUED_BEHIND: Cell<Option<usize>> = const { Cell::new(None) });

pub fn queued(behind: usize) {
    QUEUED_BEHIND.set(Some(behind));
}

pub struct Timer {
    started: Instant,
    slot: &'static Slot,
    /// How many calls this one stands for.
    weight: u64,
    team: Option<u64>,
}

/// The times of a team's collectives, in order. When the list is full, neighbours are summed.
#[derive(Default)]
struct Series {
    sums: Vec<u64>,
    calls: u64,
    halvings: u32,
}

impl Series {
    fn push(&mut self, time: u64) {
        if self.calls >> self.halvings == MOST_SUMS as u64 {
            self.sums = self.sums.chunks(2).map(|pair| pair.iter().sum()).collect();
            self.halvings += 1;
        }
        let index = (self.calls >> self.halvings) as usize;
        self.sums.resize(index + 1, 0);
        self.sums[index] += time;
        self.calls += 1;
    }
}

/// What is recorded seldom enough to be behind a lock.
#[derive(Default)]
struct Log {
    teams: FxHashMap<u64, Series>,
    /// Until the report, an event's `site` is the address of its slot.
    events: Vec<Event>,
    events_dropped: u64,
    leaving_since: Option<Instant>,
}

pub struct Profiler {
    folder: PathBuf,
    started: Instant,
    /// What an empty interval measures.
    clock_cost: u64,
    hosts: Vec<usize>,
    cells: Vec<usize>,
    /// Zero without a timeline.
    most_events: usize,
    log: Mutex<Log>,
}

fn nanoseconds_since(start: Instant) -> u64 {
    start.elapsed().as_nanos() as u64
}

impl Profiler {
    pub fn new(r: Routine, folder: PathBuf, timeline: bool) -> Self {
        // The program may change its working folder, and a bad folder should not cost a whole run.
        let folder = std::path::absolute(&folder).unwrap_or(folder);
        if job::my_pe(r) == 0
            && let Err(error) = std::fs::create_dir_all(&folder)
        {
            fail(r, format_args!("cannot make the folder {folder:?} for the profile: {error}"));
        }
        let hosts: Vec<usize> = (0..job::n_pes(r)).filter_map(|pe| Some(job::host_of(r, pe)? as usize)).collect();
        Self {
            folder,
            clock_cost: (0..16).map(|_| nanoseconds_since(Instant::now())).min().unwrap_or(0),
            cells: profile::cells(&hosts),
            most_events: if timeline { MOST_EVENTS_IN_JOB.div_ceil(hosts.len()) } else { 0 },
            hosts,
            log: Mutex::default(),
            started: Instant::now(),
        }
    }

    #[inline(always)]
    pub fn enter(&self, call: View) -> Option<Timer> {
        let (table, plan) = (Table::own(), call.plan);
        let slot = table.slot(plan, call.site);
        slot.calls.add(1);
        let mut bytes = 0;
        if plan.has_size {
            bytes = call.bytes() as u64;
            slot.bytes.add(bytes);
            table.sizes[(u64::BITS - bytes.leading_zeros()) as usize].add(1);
            if let Some(target) = call.target() {
                let [calls, sum] = &table.traffic[self.cells[target]];
                calls.add(1);
                sum.add(bytes);
            }
        }
        let weight = match slot.untimed.get() {
            _ if bytes >= LARGE => 1,
            0 => slot.weight.get().max(1),
            untimed => {
                slot.untimed.set(untimed - 1);
                return None;
            }
        };
        let team = call.team().map(diagnostics::team_id);
        Some(Timer { slot, weight, team, started: Instant::now() })
    }

    #[inline(never)]
    pub fn leave(&self, call: View, &Timer { started, slot, weight, team }: &Timer) {
        let time = nanoseconds_since(started).saturating_sub(self.clock_cost);
        slot.time.add(time + (weight - 1) * time.min(LONGEST_SAMPLE));
        let may_wait = match call.plan.kind {
            Kind::Wait => call.plan.function.contains("wait"),
            Kind::Other => call.pe().is_none() && !call.plan.function.contains("test"),
            kind => matches!(kind, Kind::Barrier | Kind::Collective | Kind::Heap | Kind::Lock),
        };
        let is_sampled = time < SHORT && slot.calls.get() >= FIRST_CALLS && !may_wait && self.most_events == 0;
        slot.weight.set(if is_sampled { SAMPLE } else { 1 });
        slot.untimed.set(slot.weight.get() - 1);

        let table = Table::own();
        QUEUED_BEHIND.take().and_then(|pe| self.cells.get(pe)).inspect(|&&cell| table.lock_waits[cell].add(time));
        team.inspect(|&team| self.log.lock().add_collective(team, time));
        if self.most_events > 0 {
            let (start, mut log) = ((started - self.started).as_nanos() as u64, self.log.lock());
            if log.events.len() < self.most_events {
                log.events.push(Event {
                    site: (&raw const *slot).addr(),
                    thread: table.thread.get() as u32,
                    start,
                    time,
                });
            } else {
                log.events_dropped += 1;
            }
        }
    }

    pub fn leaving(&self) {
        self.log.lock().leaving_since = Some(Instant::now());
    }

    /// A collective, after the last barrier: PE 0 writes the report and prints the summary.
    pub fn report(&self, r: Routine) {
        let all = diagnostics::gather(r, &postcard::to_stdvec(&self.counts(r)).expect("it can be encoded"));
        if all.is_empty() {
            return;
        }
        let all: Vec<Counts> = all.iter().map(|bytes| postcard::from_bytes(bytes).expect("a PE encoded it")).collect();
        match profile::write(&self.folder, &all, &self.hosts) {
            Ok(summary) => diagnostics::print_line(&summary),
            Err(error) => fail(r, format_args!("cannot write the profile in {:?}: {error}", self.folder)),
        }
    }

    fn counts(&self, r: Routine) -> Counts {
        let (mut log, tables) = (self.log.lock(), Table::all());
        let (elapsed, time) = (nanoseconds_since(self.started), log.leaving_since.map_or(0, nanoseconds_since));
        log.add_collective(diagnostics::team_id(shmem_core::Team::world(r)), time);

        let mut sites =
            vec![SiteCounts { routine: r.to_string(), frame: Default::default(), calls: 1, bytes: 0, time }];
        let mut indexes = FxHashMap::default();
        for (slot, plan) in tables.iter().flat_map(|table| &table.slots).filter_map(|slot| Some((slot, slot.plan()?))) {
            indexes.insert((&raw const *slot).addr(), sites.len());
            let [calls, bytes, time] = [&slot.calls, &slot.bytes, &slot.time].map(table::Counter::get);
            sites.push(SiteCounts {
                routine: plan.name.into(),
                frame: stack::frame(slot.site.get() as usize),
                calls,
                bytes,
                time,
            });
        }
        let sum = |count: &dyn Fn(&Table) -> u64| tables.iter().map(|table| count(table)).sum();
        let cells = 0..self.hosts.len().min(MOST_CELLS);
        Counts {
            host: diagnostics::host_name(),
            program: std::env::args_os().next().unwrap_or_default().to_string_lossy().into_owned(),
            elapsed,
            peak_heap: diagnostics::peak_heap(r) as u64,
            sites,
            traffic: cells.clone().map(|cell| [0, 1].map(|i| sum(&|table| table.traffic[cell][i].get()))).collect(),
            lock_waits: cells.map(|cell| sum(&|table| table.lock_waits[cell].get())).collect(),
            sizes: (0..SIZE_CLASSES).map(|class| sum(&|table| table.sizes[class].get())).collect(),
            collectives: log.teams.iter().map(|(&team, series)| (team, series.sums.clone())).collect(),
            events: log.events.iter().map(|event| Event { site: indexes[&event.site], ..*event }).collect(),
            events_dropped: log.events_dropped,
        }
    }
}

impl Log {
    fn add_collective(&mut self, team: u64, time: u64) {
        if self.teams.len() < MOST_TEAMS || self.teams.contains_key(&team) {
            self.teams.entry(team).or_default().push(time);
        }
    }
}
