//! `--profile`: collects the counts that the agents read from PEs that have ended, and writes the report.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use shmem_report::Place;
use shmem_report::profile::{self, Counts};

pub struct Profile {
    folder: PathBuf,
    pes: Vec<Option<Counts>>,
    program: Option<(PathBuf, Loader)>,
    summary: Option<io::Result<String>>,
}

impl Profile {
    /// A bad folder should not cost a whole run.
    pub fn new(folder: PathBuf, pes: usize) -> io::Result<Profile> {
        profile::make_folder(&folder)?;
        Ok(Profile { folder, pes: (0..pes).map(|_| None).collect(), program: None, summary: None })
    }

    /// Does what it can while the agents start. Reading the program now also means that it may be rebuilt meanwhile.
    pub fn prepare(&mut self, program: &Path) {
        profile::remove(&self.folder);
        self.program = fs::canonicalize(program).ok().and_then(|path| Some((path.clone(), Loader::new(path).ok()?)));
        // The tables of symbols and lines are read when they are first needed.
        if let Some((_, loader)) = &self.program {
            places(loader, loader.get_section_range(b".text").map_or(0, |text| text.begin));
        }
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

    fn write(&self) -> io::Result<String> {
        let summary = profile::write(&self.folder, &self.pes, &|object, offsets| self.look_up(object, offsets))?;
        Ok(summary.unwrap_or("there is no profile, as no PE got through shmem_init".into()))
    }

    /// Starting binutils' command would take longer than all the rest of a short job's profile.
    fn look_up(&self, object: &str, offsets: &[usize]) -> Vec<Vec<Place>> {
        let all_places = |loader: &Loader| offsets.iter().map(|&offset| places(loader, offset as u64)).collect();
        match &self.program {
            Some((path, loader)) if path == object => all_places(loader),
            _ => Loader::new(object).map_or(Vec::new(), |loader| all_places(&loader)),
        }
    }
}

fn places(loader: &Loader, offset: u64) -> Vec<Place> {
    let symbol = || loader.find_symbol(offset).map(|name| addr2line::demangle_auto(name.into(), None).into_owned());
    let mut places = Vec::new();
    let mut frames = loader.find_frames(offset).ok();
    while let Some(Ok(Some(frame))) = frames.as_mut().map(|frames| frames.next()) {
        let function = frame.function.and_then(|name| Some(name.demangle().ok()?.into_owned()));
        let line = frame.location.and_then(|at| Some(format!("{}:{}", at.file?, at.line?)));
        places.push(Place { function: function.or_else(symbol), line });
    }
    if places.is_empty() {
        places.push(Place { function: symbol(), line: None });
    }
    places
}
