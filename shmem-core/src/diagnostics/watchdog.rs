//! The thread that asks for hang reports: for `oshrun`, and for `SHMEM_TIMEOUT`, which needs no launcher.

use std::os::fd::BorrowedFd;
use std::sync::OnceLock;
use std::thread::Builder;
use std::time::{Duration, Instant};

use rustix::net::{RecvFlags, SendFlags};
use shmem_report::hang::{self, Answer, Question, SOCKET_VARIABLE, TIMEOUT_STATUS};
use shmem_report::profile::Counts;

use super::inquiry::inquire;
use super::{lent, profile};
use crate::Routine;
use crate::error;
use crate::os::stdio;
use crate::os::threads;
use crate::rma::remote::Remote;
use crate::runtime::Runtime;
use crate::settings::Environment;
use crate::team::id::TIMEOUT_CHANNEL;

/// How often the thread looks for a question. It cannot block on the socket, where the last finalize could not wake it.
const PERIOD: Duration = Duration::from_millis(250);
/// How long PE 0 waits for the others' answers.
const PATIENCE: Duration = Duration::from_secs(3);
/// Start-up has a time-out of its own, which is `SHMEM_TIMEOUT` or this, whichever is longer.
const SHORTEST_START: Duration = Duration::from_secs(5);

type LastWords = (Answer, Option<Counts>);

struct Timer {
    routine: Routine,
    runtime: &'static Runtime,
    started: Instant,
    limit: Duration,
    end_job: fn(i32) -> !,
}

static TIMER: OnceLock<Timer> = OnceLock::new();

/// Answers `oshrun`'s questions and keeps `SHMEM_TIMEOUT`, from the start of an init to the end of its session.
pub fn serve_launcher(routine: Routine) {
    // Start-up reports a setting that cannot be read.
    let limit = Environment::default().timeout().ok().flatten().filter(|limit| !limit.is_zero());
    let socket = lent::file(SOCKET_VARIABLE).and_then(|socket| Some((socket, inode(socket)?)));
    if socket.is_none() && limit.is_none() {
        return;
    }
    let started = Instant::now();
    threads::start_servant(routine, "ferrite-status", move || {
        while !threads::is_dismissed() {
            if let Some((socket, identity)) = socket {
                answer_launcher(socket, identity);
            }
            let left = match (TIMER.get(), limit) {
                (Some(timer), _) => timer.limit.checked_sub(timer.started.elapsed()).unwrap_or_else(|| timer.ring()),
                (None, Some(limit)) if started.elapsed() > limit.max(SHORTEST_START) => give_up_start(routine, started),
                (None, _) => PERIOD,
            };
            std::thread::park_timeout(left.min(PERIOD));
        }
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
        && let Ok(question) = postcard::from_bytes(&buffer[..len])
    {
        let answer = postcard::to_stdvec(&inquire(question)).expect("it can be encoded");
        if is_still_ours() {
            let _ = rustix::net::send(socket, &answer, SendFlags::NOSIGNAL | SendFlags::DONTWAIT);
        }
    }
}

/// The PEs cannot reach each other yet, and the launcher's connection is in use, so each speaks and ends for itself.
fn give_up_start(routine: Routine, started: Instant) -> ! {
    let seconds = started.elapsed().as_secs();
    error::report(
        routine,
        format_args!("SHMEM_TIMEOUT ends the job after {seconds} s of start-up: check that every PE gets to this call"),
    );
    stdio::flush_standard_streams();
    crate::os::process::exit_at_once(TIMEOUT_STATUS.into())
}

/// Starts counting `SHMEM_TIMEOUT`, at about the same time on all PEs.
pub fn start_timer(routine: Routine, runtime: &'static Runtime, limit: Duration, end_job: fn(i32) -> !) {
    TIMER.get_or_init(|| Timer { routine, runtime, started: Instant::now(), limit, end_job });
}

impl Timer {
    /// Every PE mails its answer and its profile to PE 0, which makes the reports and ends the job.
    fn ring(&self) -> ! {
        let Self { routine, runtime, limit, .. } = *self;
        let last_words: LastWords = (Ok(inquire(Question { is_last: true })), profile::own_counts());
        let (me, own) = (runtime.placement.me, postcard::to_stdvec(&last_words).expect("it can be encoded"));
        let mut received = vec![(Vec::new(), u64::MAX); runtime.placement.pes()];
        received[me] = (own.clone(), 0);
        if me == 0 {
            receive(runtime, &mut received);
        } else {
            let first = Remote { routine, runtime, stream: &runtime.stream, pe: 0 };
            let send = move || first.send_tagged(TIMEOUT_CHANNEL, own.len() as u64, &own);
            // If PE 0 is stopped, sending never ends, and this PE has to speak for itself.
            let _ = threads::try_spawn(Builder::new().name("ferrite-answer".into()), send);
            std::thread::sleep(3 * PATIENCE);
        }
        let decode = |(bytes, _): &(Vec<u8>, u64)| {
            postcard::from_bytes::<LastWords>(bytes).unwrap_or((Err("no answer".into()), None))
        };
        let (answers, counts): (Vec<_>, Vec<_>) = received.iter().map(decode).unzip();
        let lines = hang::report(&answers).join("\n");
        stdio::print_line(&format!("ferrite: the job has run for SHMEM_TIMEOUT={limit:?}, and is ended\n{lines}"));
        profile::write_last(&counts);
        (self.end_job)(TIMEOUT_STATUS.into())
    }
}

/// Adds to each PE's bytes until it has as many as its letters announce, or time runs out.
fn receive(runtime: &Runtime, received: &mut [(Vec<u8>, u64)]) {
    let started = Instant::now();
    while started.elapsed() < PATIENCE && received.iter().any(|(bytes, len)| (bytes.len() as u64) < *len) {
        std::thread::sleep(Duration::from_millis(10));
        runtime.mailbox.serve();
        for (pe, (bytes, len)) in received.iter_mut().enumerate() {
            while let Some(letter) = runtime.inbox.take(pe, TIMEOUT_CHANNEL) {
                bytes.extend(letter.data);
                *len = letter.word;
            }
        }
    }
}
