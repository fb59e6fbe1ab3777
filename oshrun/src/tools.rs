//! The flags of the diagnostic tools. Most only set the library's variables.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;

#[derive(Debug, Args)]
#[command(next_help_heading = "Finding faults")]
pub struct Tools {
    /// Stops at the first misuse of a routine, and shows the call
    #[arg(long)]
    check: bool,

    /// Delays and reorders operations, to expose a missing fence or quiet
    #[arg(long, value_name = "SEED")]
    reorder: Option<u64>,

    /// Prints what every PE is doing after this time, and ends the job. SIGQUIT (Ctrl-\) prints it at once
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, allow_negative_numbers = true)]
    timeout: Option<Duration>,

    /// Prints where the time went, and writes FOLDER/report.html
    #[arg(long, value_name = "FOLDER")]
    profile: Option<PathBuf>,

    /// Also writes FOLDER/timeline.json, for Perfetto
    #[arg(long, requires = "profile")]
    timeline: bool,
}

fn parse_seconds(text: &str) -> Result<Duration> {
    shmem_settings::parse_seconds(text).context("expected 0 or more seconds")
}

impl Tools {
    /// Zero means none, as for `SHMEM_TIMEOUT`.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout.filter(|limit| !limit.is_zero())
    }

    pub fn profile_folder(&self) -> Result<Option<PathBuf>> {
        self.profile.as_ref().map(std::path::absolute).transpose().context("cannot read --profile")
    }

    pub fn variables(&self) -> Result<Vec<(OsString, OsString)>> {
        let values = [
            ("SHMEM_CHECK", self.check.then(|| "1".into())),
            ("SHMEM_REORDER", self.reorder.map(|seed| seed.to_string().into())),
            ("SHMEM_PROFILE", self.profile_folder()?.map(OsString::from)),
            ("SHMEM_TIMELINE", self.timeline.then(|| "1".into())),
        ];
        Ok(values.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect())
    }
}
