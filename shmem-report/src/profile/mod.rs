//! A job's profile: what each PE counts, and the summary, page and timeline that are made of it.

pub mod ledger;
mod merge;
mod summary;
mod timeline;
mod waits;

use std::fs;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use self::merge::Profile;
use crate::{Frame, Sites};

/// The most rows and columns of a heat map. In a larger job, neighbouring PEs share one.
pub const MAX_CELLS: usize = 256;
/// Class 0 is for empty messages, and class `n` for those of 2^(n-1) bytes to just under twice that.
pub const SIZE_CLASSES: usize = 65;

const PAGE: &str = "report.html";
const TABLES: &str = "report.json";
const TIMELINE: &str = "timeline.json";

/// What one PE has counted. Times are in nanoseconds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    pub host_name: String,
    pub program: String,
    /// Of the whole job: the number of hosts, and for each cell its first PE and that one's host.
    pub hosts: usize,
    pub cells: Vec<[usize; 2]>,
    pub own_cell: usize,
    /// Whether the PE has passed the last barrier.
    pub has_finished: bool,
    pub elapsed: u64,
    pub peak_heap: u64,
    pub sites: Vec<SiteCounts>,
    /// In the order of their first calls.
    pub threads: Vec<ThreadTime>,
    /// For the PEs of each cell: this PE's calls and bytes, and its time behind them in the queues of locks.
    pub peers: Vec<[u64; 3]>,
    /// Calls in each size class.
    pub sizes: Vec<u64>,
    pub collectives: Vec<Collectives>,
    pub events: Vec<Event>,
    /// Calls that the timeline had no room for.
    pub events_dropped: u64,
}

/// Of a thread and those that took its place when it had ended.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ThreadTime {
    /// Without pauses and the `overhead`, which is what the profiler has taken.
    pub time: u64,
    pub library_time: u64,
    pub overhead: u64,
}

/// A PE's collectives on one team.
#[derive(Debug, Serialize, Deserialize)]
pub struct Collectives {
    pub team: u64,
    pub calls: u64,
    /// Their times in order, summed in runs of 2 to the power of `halvings`.
    pub sums: Vec<u64>,
    pub halvings: u32,
    /// The time of a further call that never returned.
    pub unfinished: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Origin {
    /// The site, and its callers.
    Code(Vec<Frame>),
    /// A path, a colon and a number.
    Line(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SiteCounts {
    pub routine: String,
    pub origin: Origin,
    pub calls: u64,
    pub bytes: u64,
    pub time: u64,
}

/// One call on the timeline.
#[derive(Debug, Serialize, Deserialize)]
pub struct Event {
    /// An index into the PE's `sites`.
    pub site: usize,
    pub thread: u32,
    pub start: u64,
    pub time: u64,
}

/// The cell of each PE, from the index of its host. Cells go host by host.
pub fn cells(hosts: &[usize]) -> Vec<u8> {
    let mut order: Vec<usize> = (0..hosts.len()).collect();
    order.sort_by_key(|&pe| hosts[pe]);
    let mut cells = vec![0; hosts.len()];
    for (position, pe) in order.into_iter().enumerate() {
        cells[pe] = (position * hosts.len().min(MAX_CELLS) / hosts.len()) as u8;
    }
    cells
}

pub fn make_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)
        .map_err(|error| io::Error::other(format!("cannot make the folder {folder:?} for the profile: {error}")))
}

/// Removes an earlier job's files, which would be mistaken for this one's.
pub fn remove(folder: &Path) {
    for name in [PAGE, TABLES, TIMELINE] {
        let _ = fs::remove_file(folder.join(name));
    }
}

/// Writes the page, its tables, and a timeline if there are events, into `folder`. There is an entry for each PE of the
/// job. Returns the summary, unless no PE has counts.
pub fn write(folder: &Path, pes: &[Option<Counts>], lines: &mut Sites) -> io::Result<Option<String>> {
    let Some((profile, sites)) = Profile::merge(pes, lines) else { return Ok(None) };
    make_folder(folder)?;
    let summary = write_files(folder, pes, &profile, &sites);
    summary.map(Some).map_err(|error| io::Error::other(format!("cannot write the profile in {folder:?}: {error}")))
}

fn write_files(folder: &Path, pes: &[Option<Counts>], profile: &Profile, sites: &[Vec<String>]) -> io::Result<String> {
    // JSON has this character only inside strings, where it could end the script element.
    let data = serde_json::to_string(profile)?.replace('<', "\\u003c");
    let page = include_str!("page.html").replacen("@SCRIPT@", include_str!("page.js"), 1).replacen("@DATA@", &data, 1);
    fs::write(folder.join(PAGE), page)?;
    fs::write(folder.join(TABLES), data)?;
    let mut summary = profile.summary();
    summary += &format!("  report: {}", folder.join(PAGE).display());
    if pes.iter().flatten().any(|pe| !pe.events.is_empty()) {
        let path = folder.join(TIMELINE);
        timeline::write(&path, pes, sites)?;
        summary += &format!("\n  timeline, for Perfetto: {}", path.display());
        let dropped: u64 = pes.iter().flatten().map(|pe| pe.events_dropped).sum();
        if dropped > 0 {
            summary += &format!(" (it filled up, and lacks the last {dropped} calls)");
        }
    }
    Ok(summary)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_go_host_by_host_and_are_bounded() {
        assert_eq!(cells(&[0, 1, 0, 1, 0]), [0, 3, 1, 4, 2]);
        let many = cells(&[0; 1000]);
        assert!(many.is_sorted() && many[0] == 0 && usize::from(many[999]) == MAX_CELLS - 1);
    }
}
