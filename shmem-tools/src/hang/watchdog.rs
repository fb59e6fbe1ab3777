//! The thread that asks for hang reports: for `oshrun`, and for `SHMEM_TIMEOUT`, which needs no launcher.

use std::os::fd::BorrowedFd;
use std::sync::OnceLock;
use std::thread::Builder;
use std::time::{Duration, Instant};

use rustix::net::{RecvFlags, SendFlags};
use shmem_core::Routine;
use shmem_core::job::inspect::{self, Inspector};
use shmem_core::os::{stdio, threads};
use shmem_core::settings::{Environment, SOCKET_VARIABLE};
use shmem_report::hang::{self, Activity, Answer, Question, TIMEOUT_STATUS};
use shmem_report::profile::Counts;

use super::inquire;
use crate::{CHECKER, crash, lent, profile};

/// How often the thread looks for a question. It cannot block on the socket, where the last finalize could not wake it.
const PERIOD: Duration = Duration::from_millis(250);
/// How long PE 0 waits for the others' answers.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
/// Start-up has a time-out of its own, which is `SHMEM_TIMEOUT` or this, whichever is longer.
const SHORTEST_START: Duration = Duration::from_secs(5);
/// Between the looks that a PE takes at its own long waits. Each pause is twice the last.
const FIRST_PAUSE: Duration = Duration::from_secs(4);
const LONGEST_PAUSE: Duration = Duration::from_secs(256);

type LastWords = (Answer, Option<Counts>);

struct Timer {
    routine: Routine,
    pe: Inspector,
    started: Instant,
    limit: Duration,
}

static TIMER: OnceLock<Timer> = OnceLock::new();

/// Answers `oshrun`'s questions, reports crashes and keeps `SHMEM_TIMEOUT`, from the start of an init to the end of its session.
pub fn start(routine: Routine) {
    // Start-up reports a setting that cannot be read.
    let limit = Environment::default().timeout().ok().flatten().filter(|limit| !limit.is_zero());
    let socket = lent::file(SOCKET_VARIABLE).and_then(|socket| Some((socket, inode(socket)?)));
    crash::install();
    let started = Instant::now();
    threads::start_for_session(routine, "ferrite/status", move || {
        crash::set_reporting(true);
        let (mut next_look, mut pause) = (Duration::ZERO, FIRST_PAUSE);
        while !threads::must_stop() {
            crash::report();
            if let Some((socket, identity)) = socket {
                answer_launcher(socket, identity);
                if shmem_core::event::hang::take_long_wait() && started.elapsed() >= next_look {
                    next_look = started.elapsed() + pause;
                    pause = (2 * pause).min(LONGEST_PAUSE);
                    raise_suspicion(socket, identity);
                }
            }
            let left = match (TIMER.get(), limit) {
                (Some(timer), _) => timer.limit.checked_sub(timer.started.elapsed()).unwrap_or_else(|| timer.ring()),
                (None, Some(limit)) if started.elapsed() > limit.max(SHORTEST_START) => give_up_start(routine, started),
                (None, _) => PERIOD,
            };
            if socket.is_none() && limit.is_none() {
                std::thread::park()
            } else {
                std::thread::park_timeout(left.min(PERIOD))
            }
        }
        crash::set_reporting(false);
        crash::report();
    });
}

fn inode(file: BorrowedFd) -> Option<u64> {
    rustix::fs::fstat(file).ok().map(|stat| stat.st_ino)
}

fn answer_launcher(socket: BorrowedFd, identity: u64) {
    // The program may have closed the descriptor, and reused its number.
    let is_still_ours = || inode(socket) == Some(identity);
    let mut buffer = [0; 16];
    while is_still_ours()
        && let Ok((len, _)) = rustix::net::recv(socket, &mut buffer, RecvFlags::DONTWAIT)
        && let Ok(question) = postcard2::from_bytes(&buffer[..len])
    {
        send(socket, identity, &inquire(question));
    }
}

/// An answer to no question makes `oshrun` ask all PEs, and report if the job is stuck. Long waits in collectives and on
/// variables are usual, so they count only under `--check`.
fn raise_suspicion(socket: BorrowedFd, identity: u64) {
    let activities = inquire(Question::Unasked);
    if CHECKER.get().is_some() || activities.iter().any(|activity| activity.state.awaited_lock().is_some()) {
        send(socket, identity, &activities);
    }
}

fn send(socket: BorrowedFd, identity: u64, activities: &[Activity]) {
    let answer = postcard2::to_vec(activities).expect("it can be encoded");
    if inode(socket) == Some(identity) {
        let _ = rustix::net::send(socket, &answer, SendFlags::NOSIGNAL | SendFlags::DONTWAIT);
    }
}

/// The PEs cannot reach each other yet, and the launcher's connection is in use, so each speaks and ends for itself.
fn give_up_start(routine: Routine, started: Instant) -> ! {
    let seconds = started.elapsed().as_secs();
    shmem_core::report(
        routine,
        format_args!("SHMEM_TIMEOUT ends the job after {seconds} s of start-up: check that every PE gets to this call"),
    );
    stdio::flush_standard_streams();
    inspect::exit_at_once(TIMEOUT_STATUS.into())
}

/// Starts counting `SHMEM_TIMEOUT`, at about the same time on all PEs.
pub fn start_timer(routine: Routine, pe: Inspector) {
    if let Some(limit) = pe.settings().timeout.filter(|limit| !limit.is_zero()) {
        TIMER.get_or_init(|| Timer { routine, pe, started: Instant::now(), limit });
    }
}

impl Timer {
    /// Every PE sends its answer and its profile to PE 0, which makes the reports and ends the job.
    fn ring(&self) -> ! {
        let Self { routine, pe, limit, .. } = *self;
        let last_words: LastWords = (Ok(inquire(Question::Last)), profile::own_counts());
        let own = postcard2::to_vec(&last_words).expect("it can be encoded");
        let mut received = vec![Vec::new(); pe.pes()];
        if pe.me() == 0 {
            received = pe.receive_last_words(ANSWER_TIMEOUT);
        } else {
            let own = own.clone();
            let send = move || pe.send_last_words(routine, &own);
            // If PE 0 is stopped, sending never ends, and this PE has to speak for itself.
            let _ = threads::try_spawn(Builder::new().name("ferrite/answer".into()), send);
            std::thread::sleep(3 * ANSWER_TIMEOUT);
        }
        received[pe.me()] = own;
        let decode =
            |bytes: &Vec<u8>| postcard2::from_bytes::<LastWords>(bytes).unwrap_or((Err("no answer".into()), None));
        let (answers, counts): (Vec<_>, Vec<_>) = received.iter().map(decode).unzip();
        let lines = hang::report(&answers).join("\n");
        stdio::print_line(&format!("ferrite: the job has run for SHMEM_TIMEOUT={limit:?}, and is ended\n{lines}"));
        profile::write_last(&counts);
        inspect::abort(TIMEOUT_STATUS.into())
    }
}
