//! A job's profile: what each PE counts, and the summary, page and timeline that are made of it.

mod merge;
mod summary;
mod timeline;

use std::fs;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use self::merge::Profile;
use crate::Frame;

/// The most rows and columns of a heat map. In a larger job, neighbouring PEs share one.
pub const MOST_CELLS: usize = 256;
/// Class 0 is for empty messages, and class `n` for those of 2^(n-1) bytes to just under twice that.
pub const SIZE_CLASSES: usize = 65;

/// What one PE has counted. Times are in nanoseconds.
#[derive(Default, Serialize, Deserialize)]
pub struct Counts {
    pub host: String,
    pub program: String,
    pub elapsed: u64,
    pub peak_heap: u64,
    pub sites: Vec<SiteCounts>,
    /// What this PE put into or got from the PEs of each cell, as calls and bytes.
    pub traffic: Vec<[u64; 2]>,
    /// Calls in each size class.
    pub sizes: Vec<u64>,
    /// The time of this PE's collectives on each team, in order. Every member sums the same calls into one entry.
    pub collectives: Vec<(u64, Vec<u64>)>,
    /// Time in the queues of locks, behind the PEs of each cell.
    pub lock_waits: Vec<u64>,
    pub events: Vec<Event>,
    /// Calls that the timeline had no room for.
    pub events_dropped: u64,
}

#[derive(Serialize, Deserialize)]
pub struct SiteCounts {
    pub routine: String,
    pub frame: Frame,
    pub calls: u64,
    pub bytes: u64,
    pub time: u64,
}

/// One call on the timeline.
#[derive(Serialize, Deserialize)]
pub struct Event {
    /// An index into the PE's `sites`.
    pub site: usize,
    pub thread: u32,
    pub start: u64,
    pub time: u64,
}

/// The cell of each PE, from the index of its host. Cells go host by host.
pub fn cells(hosts: &[usize]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..hosts.len()).collect();
    order.sort_by_key(|&pe| hosts[pe]);
    let mut cells = vec![0; hosts.len()];
    for (position, pe) in order.into_iter().enumerate() {
        cells[pe] = position * hosts.len().min(MOST_CELLS) / hosts.len();
    }
    cells
}

/// Writes `report.html`, and `timeline.json` if there are events, into `folder`. Returns the summary.
pub fn write(folder: &Path, pes: &[Counts], hosts: &[usize]) -> io::Result<String> {
    let (profile, sites) = Profile::merge(pes, hosts);
    // JSON has this character only inside strings, where it could end the script element.
    let data = serde_json::to_string(&profile)?.replace('<', "\\u003c");
    let page = include_str!("page.html").replacen("@SCRIPT@", include_str!("page.js"), 1).replacen("@DATA@", &data, 1);
    fs::write(folder.join("report.html"), page)?;
    let mut summary = profile.summary();
    summary += &format!("  report: {}", folder.join("report.html").display());
    if pes.iter().any(|pe| !pe.events.is_empty()) {
        let path = folder.join("timeline.json");
        timeline::write(&path, pes, &sites)?;
        summary += &format!("\n  timeline, for Perfetto: {}", path.display());
        let dropped: u64 = pes.iter().map(|pe| pe.events_dropped).sum();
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
        assert!(many.is_sorted() && many[0] == 0 && many[999] == MOST_CELLS - 1);
    }
}
