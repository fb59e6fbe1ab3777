//! `--profile`. The C and Rust interfaces [`count`] their calls into a ledger.
//!
//! `oshrun` lends each PE the memory for that, and writes the report however the job ends. Under other launchers PE 0
//! writes it after the last barrier, and a PE that ends the job early writes what it knows.

mod recorder;

use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shmem_report::Sites;
use shmem_report::profile::ledger::{self, Ledger, MARK, MOST_EVENTS, Mapping, now};
use shmem_report::profile::{self as report, Counts, MOST_CELLS};

pub use self::recorder::{Due, Site, Timer, Waits, count, count_quickly};
use crate::error::host_name;
use crate::memory::limits;
use crate::os::stdio::print_line;
use crate::runtime::Runtime;
use crate::team::Operation;
use crate::team::id::PROFILE_CHANNEL;
use crate::{Routine, Team, fail};

struct Profile {
    runtime: &'static Runtime,
    ledger: &'static Ledger,
    /// Where the PEs write the report, unless `oshrun` does.
    folder: Option<PathBuf>,
    /// The cell of each PE.
    cells: Vec<u8>,
    /// What an empty interval measures.
    clock_cost: u64,
    /// Zero without a timeline.
    most_events: usize,
    texts: Mutex<FxHashMap<String, u64>>,
}

static PROFILE: OnceLock<Profile> = OnceLock::new();

/// For the end of a session's init.
pub(crate) fn open_session(routine: Routine, runtime: &'static Runtime) {
    let Some(folder) = &runtime.settings.profile else { return };
    let profile = PROFILE.get_or_init(|| Profile::new(routine, runtime, folder));
    profile.ledger.finished.set(0);
    // So that a PE which never comes to a collective is known to be missing from it.
    profile.series(Team::world(routine));
}

impl Profile {
    fn new(routine: Routine, runtime: &'static Runtime, folder: &Path) -> Self {
        let (placement, lent) = (runtime.placement, super::lent::file(ledger::VARIABLE));
        // The program may change its working folder, and a bad folder should not cost a whole run.
        let folder = lent.is_none().then(|| std::path::absolute(folder).unwrap_or(folder.into()));
        if let Some(folder) = folder.as_deref().filter(|_| placement.me == 0) {
            report::make_folder(folder).unwrap_or_else(|error| fail(routine, error));
            report::remove(folder);
        }
        let mapping = lent.map_or_else(Mapping::private, map_lent);
        let mapping = mapping.unwrap_or_else(|error| {
            let len = size_of::<Ledger>();
            fail(routine, format_args!("cannot map {len} bytes for the profile: {error}: raise ulimit -f or ulimit -v"))
        });
        let ledger = Box::leak(Box::new(mapping)).ledger();

        let hosts: Vec<usize> = (0..placement.pes()).map(|pe| placement.host_of(pe)).collect();
        let cells = report::cells(&hosts);
        ledger.cells.take(hosts.len().min(MOST_CELLS));
        for (pe, &cell) in cells.iter().enumerate().rev() {
            let [first, host] = &ledger.cells.items[usize::from(cell)];
            first.set(pe as u64);
            host.set(hosts[pe] as u64);
        }
        let most_events = if runtime.settings.timeline == Some(true) { MOST_EVENTS.div_ceil(hosts.len()) } else { 0 };
        ledger.own_cell.set(cells[placement.me].into());
        ledger.hosts.set(placement.leaders.len() as u64);
        ledger.most_events.set(most_events as u64);
        ledger.host_name.set(ledger.store_text(&host_name()));
        ledger.program.set(ledger.store_text(&std::env::args_os().next().unwrap_or_default().to_string_lossy()));

        let clock_cost = (0..16).map(|_| now()).map(|before| now() - before).min().unwrap_or(0);
        let profile = Self { runtime, ledger, folder, cells, clock_cost, most_events, texts: Mutex::default() };
        profile.new_slot("other calls", Site::Code(0));
        ledger.started.set(now());
        ledger.mark.set(MARK);
        profile
    }
}

fn map_lent(file: BorrowedFd) -> io::Result<Mapping> {
    // Going past the limit would raise a signal.
    if size_of::<Ledger>() > limits::file_size() {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    // A script may run several programs as one PE.
    rustix::fs::ftruncate(file, 0)?;
    rustix::fs::ftruncate(file, size_of::<Ledger>() as u64)?;
    Mapping::shared(file)
}

/// Times the end of a session, up to [`close_session`].
pub(crate) fn leaving(routine: Routine) -> Option<Timer> {
    Some(count(routine, Site::Code(0), None, None)?.start(Waits::ForTeam(Team::world(routine))))
}

/// A collective, after the last barrier.
pub(crate) fn close_session(world: crate::CollectiveGuard, leaving: Option<Timer>) {
    let routine = world.routine();
    let Some(profile) = PROFILE.get() else { return };
    leaving.inspect(Timer::stop);
    profile.ledger.peak_heap.set(profile.runtime.space.heap.lock().peak as u64);
    profile.ledger.finished.set(now());
    if profile.folder.is_some() {
        let all = gather(world, &postcard::to_stdvec(&own_counts()).expect("it can be encoded"));
        let all: Vec<_> = all.iter().map(|bytes| postcard::from_bytes(bytes).expect("a PE encoded it")).collect();
        write(&all).unwrap_or_else(|error| fail(routine, error));
    }
}

/// This PE's counts, if it is for the PEs to write a report.
pub(crate) fn own_counts() -> Option<Counts> {
    PROFILE.get().filter(|profile| profile.folder.is_some())?.ledger.counts()
}

/// For a PE that is about to end the job, and cannot wait for the others' counts.
pub(crate) fn write_own() {
    let Some((counts, runtime)) = own_counts().filter(|counts| !counts.has_finished).zip(Runtime::active()) else {
        return;
    };
    let mut all = Vec::from_iter((0..runtime.placement.pes()).map(|_| None));
    all[runtime.placement.me] = Some(counts);
    write_last(&all);
}

/// As `write`, when the job is ending for another cause already.
pub(crate) fn write_last(all: &[Option<Counts>]) {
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

/// A collective on the world that gives PE 0 the bytes of all PEs, and the others nothing.
fn gather(world: crate::CollectiveGuard, bytes: &[u8]) -> Vec<Vec<u8>> {
    let routine = world.routine();
    let receive = |rank| {
        let mut whole = Vec::new();
        loop {
            let letter = world.next_letter(routine, rank, PROFILE_CHANNEL);
            whole.extend(letter.data);
            if whole.len() as u64 >= letter.word {
                return whole;
            }
        }
    };
    let mut all = Vec::new();
    if world.rank == 0 {
        all.push(bytes.to_vec());
        all.extend((1..world.members.len()).map(receive));
    } else {
        world.peer(routine, 0).send_tagged(PROFILE_CHANNEL, bytes.len() as u64, bytes);
    }
    world.barrier_as(Operation::FINALIZE);
    all
}
