//! `--profile`: collects the counts that the agents read from PEs that have ended, and writes the report.

use std::io;
use std::path::{Path, PathBuf};

use shmem_report::Sites;
use shmem_report::profile::{self, Counts};

pub struct Profile {
    folder: PathBuf,
    pes: Vec<Option<Counts>>,
    sites: Sites,
    summary: Option<io::Result<String>>,
}

impl Profile {
    /// A bad folder should not cost a whole run.
    pub fn new(folder: PathBuf, pes: usize) -> io::Result<Profile> {
        profile::make_folder(&folder)?;
        Ok(Profile { folder, pes: (0..pes).map(|_| None).collect(), sites: Sites::default(), summary: None })
    }

    /// Does what it can while the agents start.
    pub fn prepare(&mut self, program: &Path) {
        profile::remove(&self.folder);
        self.sites.read_ahead(program);
    }

    /// With the last PE's counts it writes the report, while the agents end.
    pub fn hear(&mut self, rank: usize, counts: Counts, is_last: bool) {
        self.pes[rank] = Some(counts);
        self.summary = is_last.then(|| self.write());
    }

    /// Returns the summary.
    pub fn finish(mut self) -> io::Result<String> {
        self.summary.take().unwrap_or_else(|| self.write())
    }

    fn write(&mut self) -> io::Result<String> {
        let summary = profile::write(&self.folder, &self.pes, &mut self.sites)?;
        Ok(summary.unwrap_or("there is no profile, as no PE got through shmem_init".into()))
    }
}
