//! The files that the PEs' output goes to, and the text that starts its lines.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use crate::options::output::{Field, Pattern, Style};
use crate::placement::Placement;
use crate::protocol::Stream;

/// A job may have more files than a process may keep open.
const MAX_OPEN_FILES: usize = 64;

#[derive(Clone, Default)]
pub struct Destinations {
    paths: Vec<PathBuf>,
    /// For each `Stream` and each PE, an index into `paths`. Empty for a stream that has no files.
    file_of: [Vec<usize>; 2],
}

impl Destinations {
    /// Creates the files, empty, and their folders.
    pub fn create(style: &Style, placement: &Placement) -> Result<Destinations> {
        let mut destinations = Destinations::default();
        let mut places = HashMap::new();
        for (pattern, file_of) in style.files.iter().zip(&mut destinations.file_of) {
            let Some(pattern) = pattern else { continue };
            for rank in 0..placement.size() {
                let path = std::path::absolute(fill_in(pattern, placement, rank, Duration::ZERO));
                let path = path.context("cannot name a file for the PEs' output")?;
                let place = *places.entry(path.clone()).or_insert(destinations.paths.len());
                if place == destinations.paths.len() {
                    let created = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(&path));
                    created.with_context(|| format!("cannot create {} for the PEs' output", path.display()))?;
                    destinations.paths.push(path);
                }
                file_of.push(place);
            }
        }
        Ok(destinations)
    }

    pub(super) fn file(&self, rank: usize, stream: Stream) -> Option<usize> {
        self.file_of[stream as usize].get(rank).copied()
    }

    pub(super) fn files(&self) -> Files {
        Files { paths: self.paths.clone(), open: HashMap::new() }
    }
}

pub(super) struct Files {
    paths: Vec<PathBuf>,
    open: HashMap<usize, File>,
}

impl Files {
    pub fn get(&mut self, place: usize) -> io::Result<&File> {
        if !self.open.contains_key(&place) {
            if self.open.len() == MAX_OPEN_FILES {
                self.open.clear();
            }
            self.open.insert(place, File::options().append(true).create(true).open(&self.paths[place])?);
        }
        Ok(&self.open[&place])
    }
}

pub(super) fn fill_in(pattern: &Pattern, placement: &Placement, rank: usize, elapsed: Duration) -> String {
    let text = |field: &Field| match field {
        Field::Text(text) => text.clone(),
        Field::Rank => rank.to_string(),
        Field::PaddedRank => format!("{rank:0width$}", width = placement.size().to_string().len()),
        Field::Host => placement.hosts[placement.host_of[rank]].clone(),
        Field::HostNumber => placement.host_of[rank].to_string(),
        Field::Seconds => format!("{:.6}", elapsed.as_secs_f64()),
        Field::Date => local_time(),
    };
    pattern.0.iter().map(text).collect()
}

/// "2025-03-01 14:05:09.123".
#[expect(unsafe_code)]
fn local_time() -> String {
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    // SAFETY: zero bytes are a valid `tm`, both pointers are to live values, and no thread changes the environment.
    let libc::tm { tm_year, tm_mon, tm_mday, tm_hour, tm_min, tm_sec, .. } = unsafe {
        let mut parts = std::mem::zeroed();
        libc::localtime_r(&now.as_secs().cast_signed(), &mut parts);
        parts
    };
    let (year, month, milliseconds) = (tm_year + 1900, tm_mon + 1, now.subsec_millis());
    format!("{year}-{month:02}-{tm_mday:02} {tm_hour:02}:{tm_min:02}:{tm_sec:02}.{milliseconds:03}")
}
