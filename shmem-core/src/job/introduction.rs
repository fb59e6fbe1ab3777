//! What a starting PE prints, and its log.

use std::io;

use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::prelude::*;

use crate::os::stdio::print_line;
use crate::settings::{self, Settings};

/// Does what `SHMEM_VERSION`, `SHMEM_INFO` and `SHMEM_DEBUG` ask for, and points out misspelt settings.
pub fn introduce(settings: &Settings, rank: usize) {
    if rank == 0 && (settings.version.is_some() || settings.info.is_some()) {
        println!("{} {}, OpenSHMEM 1.6", crate::VENDOR, env!("CARGO_PKG_VERSION"));
    }
    if rank == 0 && settings.info.is_some() {
        print!("{}", settings::describe());
    }
    if rank == 0 {
        settings::misspellings().for_each(|line| print_line(&format!("ferrite: {line}")));
    }
    if settings.debug.is_some() {
        let writer = move || LogLine(rank);
        let logs = tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).with_writer(writer).without_time();
        // A Rust program may have its own subscriber.
        let _ = logs.finish().with(dynamic_filter_fn(|_, _| has_thread_locals())).try_init();
    }
}

/// `exit` destroys its thread's locals before it runs the handlers, and the log's formatter panics without its own.
fn has_thread_locals() -> bool {
    thread_local!(static WITNESS: String = const { String::new() });
    WITNESS.try_with(|_| ()).is_ok()
}

/// Tags each log line with the PE.
struct LogLine(usize);

impl io::Write for LogLine {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        print_line(&format!("ferrite: PE {}: {}", self.0, String::from_utf8_lossy(line).trim()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
