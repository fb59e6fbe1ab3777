//! The threads that ask for a hang report: one for `oshrun`, and one for `SHMEM_TIMEOUT`, which needs no launcher.

use std::time::{Duration, Instant};

use rustix::net::{RecvFlags, SendFlags};
use shmem_report::hang::{self, Answer, Question, SOCKET_VARIABLE, TIMEOUT_STATUS};
use shmem_report::profile::Counts;

use super::inquiry::inquire;
use super::{lent, profile};
use crate::remote::Remote;
use crate::runtime::Runtime;
use crate::team::id::TIMEOUT_CHANNEL;
use crate::threads::spawn_without_signals;
use crate::{Routine, stdio};

/// How long PE 0 waits for the others' answers.
const PATIENCE: Duration = Duration::from_secs(3);

type LastWords = (Answer, Option<Counts>);

/// Answers `oshrun`'s questions for the rest of the process's life, if it is the launcher.
pub fn serve_launcher(routine: Routine) {
    let Some(socket) = lent::file(SOCKET_VARIABLE) else { return };
    let identity = move || rustix::fs::fstat(socket).map(|stat| stat.st_ino);
    let first_identity = identity();
    spawn_without_signals(routine, "ferrite-status", move || {
        let mut buffer = [0; 16];
        while let Ok((len, _)) =
            rustix::io::retry_on_intr(|| rustix::net::recv(socket, &mut buffer, RecvFlags::empty()))
        {
            let Ok(question) = postcard::from_bytes(&buffer[..len]) else { return };
            let answer = postcard::to_stdvec(&inquire(question)).expect("it can be encoded");
            // The program may have closed the descriptor, and reused its number.
            if identity() != first_identity {
                return;
            }
            let _ = rustix::net::send(socket, &answer, SendFlags::NOSIGNAL);
        }
    });
}

/// After `limit`, every PE mails its answer and its profile to PE 0, which makes the reports and ends the job.
pub fn start_timer(routine: Routine, runtime: &'static Runtime, limit: Duration, end_job: fn(i32) -> !) {
    spawn_without_signals(routine, "ferrite-timer", move || {
        std::thread::sleep(limit);
        let last_words: LastWords = (Ok(inquire(Question { is_last: true })), profile::own_counts());
        let (me, own) = (runtime.placement.me, postcard::to_stdvec(&last_words).expect("it can be encoded"));
        let mut received = vec![(Vec::new(), u64::MAX); runtime.placement.pes()];
        received[me] = (own.clone(), 0);
        if me == 0 {
            receive(runtime, &mut received);
        } else {
            let first = Remote { routine, runtime, stream: &runtime.stream, pe: 0 };
            let send = move || first.mail_bytes(TIMEOUT_CHANNEL, own.len() as u64, &own);
            // If PE 0 is stopped, sending never ends, and this PE has to speak for itself.
            spawn_without_signals(routine, "ferrite-answer", send);
            std::thread::sleep(3 * PATIENCE);
        }
        let decode = |(bytes, _): &(Vec<u8>, u64)| {
            postcard::from_bytes::<LastWords>(bytes).unwrap_or((Err("no answer".into()), None))
        };
        let (answers, counts): (Vec<_>, Vec<_>) = received.iter().map(decode).unzip();
        let lines = hang::report(&answers).join("\n");
        stdio::print_line(&format!("ferrite: the job has run for SHMEM_TIMEOUT={limit:?}, and is ended\n{lines}"));
        profile::write_last(&counts);
        end_job(TIMEOUT_STATUS.into());
    });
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
