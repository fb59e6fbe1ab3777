//! `--profile`. Each thread counts its calls into a ledger, a block of fixed size with no pointer in it.
//!
//! `oshrun` lends each PE the memory for that, and writes the report however the job ends. Under other launchers PE 0
//! writes it after the last barrier, and a PE that ends the job early writes what it knows.

#[expect(unsafe_code)]
mod callers;
#[expect(unsafe_code)]
mod overhead;
mod recorder;

use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shmem_core::job::inspect::{self, Inspector};
use shmem_core::os::stdio::print_line;
use shmem_core::{Routine, fail};
use shmem_report::profile::ledger::{self, Ledger, MARK, MAX_EVENTS, Mapping, Series, Slot, now};
use shmem_report::profile::{self as report, Counts, MAX_CELLS};
use shmem_report::{Frame, Sites};

pub use self::callers::Origin;
use self::overhead::Costs;
pub use self::recorder::{Counting, Recorder, enter, enter_quickly, leave, observe, observe_quickly};
use crate::{CHECKER, REORDERER, Site, call, lent, site};

struct Profile {
    pe: Inspector,
    ledger: &'static Ledger,
    /// Where the PEs write the report, unless `oshrun` does.
    folder: Option<PathBuf>,
    /// The cell of each PE.
    cells: Vec<u8>,
    /// As they were measured at the start.
    costs: OnceLock<Costs>,
    /// Zero without a timeline.
    max_events: usize,
    texts: Mutex<FxHashMap<String, u64>>,
}

static PROFILE: OnceLock<Profile> = OnceLock::new();
/// Relaxed: a call of another thread's that races with a pause may count or not.
static IS_PAUSED: AtomicBool = AtomicBool::new(false);

/// Stops or resumes the profile of this PE, for all its threads.
pub fn set_profiling(is_on: bool) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _guard = ONE_AT_A_TIME.lock();
    IS_PAUSED.store(!is_on, Relaxed);
    if let Some(profile) = PROFILE.get() {
        profile.ledger.set_paused(!is_on);
    }
}

#[inline(always)]
fn is_paused() -> bool {
    IS_PAUSED.load(Relaxed)
}

/// For the end of a session's init.
pub fn open_session(routine: Routine, pe: Inspector) {
    let Some(folder) = &pe.settings().profile else { return };
    let profile = PROFILE.get_or_init(|| Profile::new(routine, pe, folder));
    profile.ledger.finished.set(0);
    profile.costs.get_or_init(|| {
        let (was_paused, is_alone) =
            (IS_PAUSED.swap(false, Relaxed), CHECKER.get().is_none() && REORDERER.get().is_none());
        let costs = call::with_thread(|thread| recorder::start(thread, is_alone));
        set_profiling(!was_paused);
        costs.unwrap_or_else(Costs::of_clock)
    });
    // So that a PE which never comes to a collective is known to be missing from it.
    profile.series(pe.world_id(routine));
}

impl Profile {
    fn new(routine: Routine, pe: Inspector, folder: &Path) -> Self {
        let lent = lent::file(ledger::VARIABLE);
        // The program may change its working folder, and a bad folder should not cost a whole run.
        let folder = lent.is_none().then(|| std::path::absolute(folder).unwrap_or(folder.into()));
        if let Some(folder) = folder.as_deref().filter(|_| pe.me() == 0) {
            report::make_folder(folder).unwrap_or_else(|error| fail(routine, error));
            report::remove(folder);
        }
        let mapping = lent.map_or_else(Mapping::private, map_lent);
        let mapping = mapping.unwrap_or_else(|error| {
            let len = size_of::<Ledger>();
            fail(routine, format_args!("cannot map {len} bytes for the profile: {error}: raise ulimit -f or ulimit -v"))
        });
        let ledger = Box::leak(Box::new(mapping)).ledger();

        let hosts: Vec<usize> = (0..pe.pes()).map(|other| pe.host_of(other)).collect();
        let cells = report::cells(&hosts);
        ledger.cells.take(hosts.len().min(MAX_CELLS));
        for (other, &cell) in cells.iter().enumerate().rev() {
            let [first, host] = &ledger.cells.items[usize::from(cell)];
            first.set(other as u64);
            host.set(hosts[other] as u64);
        }
        let max_events = if pe.settings().timeline == Some(true) { MAX_EVENTS.div_ceil(hosts.len()) } else { 0 };
        ledger.own_cell.set(cells[pe.me()].into());
        ledger.hosts.set(pe.hosts() as u64);
        ledger.max_events.set(max_events as u64);
        ledger.host_name.set(ledger.store_text(&inspect::host_name()));
        ledger.program.set(ledger.store_text(&std::env::args_os().next().unwrap_or_default().to_string_lossy()));

        let profile = Self { pe, ledger, folder, cells, costs: OnceLock::new(), max_events, texts: Mutex::default() };
        profile.new_slot(0, "other calls", Site::UNKNOWN, &[]);
        ledger.started.set(now());
        ledger.mark.set(MARK);
        profile
    }

    /// When the ledger is full, the first slot takes what remains.
    fn new_slot(&self, sheet: usize, routine: &str, site: Site, callers: &[usize]) -> &'static Slot {
        let slots = &self.ledger.slots;
        let Some(slot) = slots.items.get(slots.take(1)) else { return &slots.items[0] };
        let mut texts = self.texts.lock();
        let mut store = |text: String| *texts.entry(text).or_insert_with_key(|text| self.ledger.store_text(text));
        slot.routine.set(store(routine.into()));
        let sites = [site].into_iter().chain(callers.iter().map(|&address| Site::Code(address)));
        for ([origin, offset], site) in slot.places.iter().zip(sites) {
            let frame = match site {
                Site::Source(line) => Frame { object: format!("{}:{}", line.file(), line.line()), offset: 0 },
                Site::Code(address) => site::frame(address),
            };
            origin.set(store(frame.object));
            offset.set(frame.offset as u64);
        }
        slot.sheet.set(sheet as u64);
        slot.weight.set(1);
        slot
    }

    /// Nothing for a team beyond those that the ledger has room for.
    fn series(&self, team: u64) -> Option<&'static Series> {
        let teams = &self.ledger.teams;
        teams.taken().iter().find(|series| series.team.get() == team).or_else(|| {
            let series = teams.items.get(teams.take(1))?;
            series.team.set(team);
            Some(series)
        })
    }

    fn index_of(&self, slot: &Slot) -> u64 {
        self.ledger.slots.items.element_offset(slot).expect("the slot is the ledger's") as u64
    }
}

fn map_lent(file: BorrowedFd) -> io::Result<Mapping> {
    // Going past the limit would raise a signal.
    if size_of::<Ledger>() > inspect::file_size_limit() {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    // A script may run several programs as one PE.
    rustix::fs::ftruncate(file, 0)?;
    rustix::fs::ftruncate(file, size_of::<Ledger>() as u64)?;
    Mapping::shared(file)
}

/// For the stage `Closed` alone.
#[expect(unsafe_code)]
pub fn close_session(routine: Routine) {
    let Some(Profile { pe, ledger, folder, .. }) = PROFILE.get() else { return };
    ledger.peak_heap.set(pe.peak_heap() as u64);
    ledger.finished.set(now());
    if folder.is_some() {
        let own = postcard2::to_vec(&own_counts()).expect("it can be encoded");
        // SAFETY: it is that stage, and all PEs have the same settings.
        let all = unsafe { pe.gather_profiles(routine, &own) };
        let all: Vec<_> = all.iter().map(|bytes| postcard2::from_bytes(bytes).expect("a PE encoded it")).collect();
        write(&all).unwrap_or_else(|error| fail(routine, error));
    }
}

/// This PE's counts, if it is for the PEs to write a report.
pub fn own_counts() -> Option<Counts> {
    PROFILE.get().filter(|profile| profile.folder.is_some())?.ledger.counts()
}

/// For a PE that is about to end the job, and cannot wait for the others' counts.
pub fn write_own() {
    let Some((counts, profile)) = own_counts().filter(|counts| !counts.has_finished).zip(PROFILE.get()) else { return };
    let mut all = Vec::from_iter((0..profile.pe.pes()).map(|_| None));
    all[profile.pe.me()] = Some(counts);
    write_last(&all);
}

/// As `write`, when the job is ending for another cause already.
pub fn write_last(all: &[Option<Counts>]) {
    write(all).unwrap_or_else(|error| print_line(&format!("ferrite: {error}")));
}

/// Writes the report and prints its summary, if there are counts.
fn write(all: &[Option<Counts>]) -> io::Result<()> {
    if let Some(folder) = PROFILE.get().and_then(|profile| profile.folder.as_deref())
        && let Some(summary) = report::write(folder, all, &mut Sites::default())?
    {
        print_line(&format!("ferrite: {summary}"));
    }
    Ok(())
}
