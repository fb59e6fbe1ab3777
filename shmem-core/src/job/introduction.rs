//! What a starting PE prints.

use crate::event;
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
        #[cfg(feature = "diagnostics")]
        settings::misspellings().for_each(|line| print_line(&format!("ferrite: {line}")));
    }
    match event::observer() {
        Some(tools) if settings.debug.is_some() => tools.start_log(rank),
        None if rank == 0 && (settings.watches_calls() || settings.timeout.is_some() || settings.debug.is_some()) => {
            print_line(
                "ferrite: a check, profile, time-out or log that was asked for is off: it needs shmem's feature `tools`",
            )
        }
        _ => {}
    }
}
