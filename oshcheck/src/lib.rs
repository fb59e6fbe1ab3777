//! The command line of `oshcheck`, from which its manual page is made too.

use std::time::Duration;

use clap::Parser;

/// Checks and times the network between a job's hosts, and prints a report. Start it as a job: oshrun -n 4 oshcheck
#[derive(Parser)]
#[command(name = "oshcheck", version)]
pub struct Options {
    /// The least time to spend on each figure
    #[arg(long, default_value = "0.2", value_parser = parse_seconds, allow_negative_numbers = true)]
    pub seconds: Duration,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    shmem_settings::parse_seconds(text).ok_or("expected 0 or more seconds")
}
