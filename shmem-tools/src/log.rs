//! The log of `SHMEM_DEBUG`.

use std::io;

use shmem_core::os::stdio::print_line;
use tracing_subscriber::filter::{LevelFilter, dynamic_filter_fn};
use tracing_subscriber::prelude::*;

pub fn start(pe: usize) {
    let logs = tracing_subscriber::fmt().with_max_level(LevelFilter::DEBUG).with_writer(move || LogLine(pe));
    // A Rust program may have its own subscriber.
    let _ = logs.without_time().finish().with(dynamic_filter_fn(|_, _| has_thread_locals())).try_init();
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
