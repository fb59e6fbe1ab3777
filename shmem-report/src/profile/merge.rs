//! Joins the counts of all PEs into what the page and the summary show.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::{Counts, Origin, SIZE_CLASSES, SiteCounts, ThreadTime, waits};
use crate::{PeSet, Sites, printable};

#[derive(Serialize)]
pub struct Profile {
    pub program: String,
    /// What is amiss with a job that did not run to its end.
    pub notes: Vec<String>,
    pub pes: usize,
    pub hosts: usize,
    /// Of the slowest PE. Times are in nanoseconds.
    pub elapsed: u64,
    /// Sums over all threads of all PEs.
    pub total_time: u64,
    pub library_time: u64,
    pub overhead: u64,
    /// Sums over each PE's first thread, its second, and so on.
    pub threads: Vec<ThreadTime>,
    pub peak_heap: u64,
    /// Longest first.
    pub routines: Vec<Row>,
    pub sites: Vec<Row>,
    pub cells: Vec<Cell>,
    pub sizes: Vec<u64>,
}

#[derive(Default, Serialize)]
pub struct Row {
    pub routine: String,
    pub site: String,
    pub calls: u64,
    pub bytes: u64,
    pub time: u64,
    /// The PE that spent the longest here, and how long.
    pub worst_pe: usize,
    pub worst_time: u64,
}

/// One row of the heat maps: a PE, or a few neighbours.
#[derive(Serialize)]
pub struct Cell {
    pub label: String,
    pub host: usize,
    pub host_name: String,
    pub total_time: u64,
    pub library_time: u64,
    /// With an entry for each cell.
    pub calls: Vec<u64>,
    pub bytes: Vec<u64>,
    pub waits: Vec<u64>,
}

/// The PEs that have counts.
pub fn known(pes: &[Option<Counts>]) -> impl Iterator<Item = (usize, &Counts)> + Clone {
    pes.iter().enumerate().filter_map(|(pe, counts)| Some((pe, counts.as_ref()?)))
}

impl Profile {
    /// Also returns the text of each PE's call sites.
    pub fn merge(pes: &[Option<Counts>], lines: &mut Sites) -> Option<(Profile, Vec<Vec<String>>)> {
        let all = || pes.iter().flatten();
        let (first, sites) = (all().next()?, site_names(pes, lines));
        let profile = Profile {
            program: printable(&first.program),
            notes: notes(pes),
            pes: pes.len(),
            hosts: first.hosts,
            elapsed: all().map(|pe| pe.elapsed).max()?,
            total_time: all().map(total_time).sum(),
            library_time: all().map(library_time).sum(),
            overhead: all().flat_map(|pe| &pe.threads).map(|thread| thread.overhead).sum(),
            threads: threads(pes),
            peak_heap: all().map(|pe| pe.peak_heap).max()?,
            routines: rows(pes, |_, _| ""),
            sites: rows(pes, |pe, index| &sites[pe][index]),
            cells: heat_maps(pes, &first.cells),
            sizes: (0..SIZE_CLASSES).map(|class| all().map(|pe| pe.sizes[class]).sum()).collect(),
        };
        Some((profile, sites))
    }
}

fn site_names(pes: &[Option<Counts>], lines: &mut Sites) -> Vec<Vec<String>> {
    // Most sites are on every PE.
    let mut known = BTreeMap::new();
    let mut name = |site: &SiteCounts| match &site.origin {
        Origin::Code(stack) => {
            let look_up = || lines.caller(stack).unwrap_or_default() + &lines.outer_callers(stack);
            known.entry(stack.clone()).or_insert_with(look_up).clone()
        }
        Origin::Line(line) => Sites::of_line(line).unwrap_or_default(),
    };
    pes.iter().map(|pe| pe.iter().flat_map(|pe| &pe.sites).map(&mut name).collect()).collect()
}

fn notes(pes: &[Option<Counts>]) -> Vec<String> {
    let unfinished: PeSet = known(pes).filter(|(_, counts)| !counts.has_finished).map(|(pe, _)| pe).collect();
    let unknown: PeSet = (0..pes.len()).filter(|&pe| pes[pe].is_none()).collect();
    let notes = [
        (!unfinished.is_empty())
            .then(|| format!("cut short on {unfinished}: calls that never returned count to the end")),
        (!unknown.is_empty()).then(|| format!("no counts from {unknown}")),
    ];
    notes.into_iter().flatten().collect()
}

fn total_time(pe: &Counts) -> u64 {
    pe.threads.iter().map(|thread| thread.time).sum()
}

fn library_time(pe: &Counts) -> u64 {
    pe.threads.iter().map(|thread| thread.library_time).sum()
}

fn threads(pes: &[Option<Counts>]) -> Vec<ThreadTime> {
    let mut sums = vec![ThreadTime::default(); known(pes).map(|(_, counts)| counts.threads.len()).max().unwrap_or(0)];
    for (number, thread) in known(pes).flat_map(|(_, counts)| counts.threads.iter().enumerate()) {
        sums[number].time += thread.time;
        sums[number].library_time += thread.library_time;
        sums[number].overhead += thread.overhead;
    }
    sums
}

/// A row for each routine and name that `site` gives to a PE's entry.
fn rows<'a>(pes: &[Option<Counts>], site: impl Fn(usize, usize) -> &'a str) -> Vec<Row> {
    let mut rows = BTreeMap::<(&str, &str), Row>::new();
    for (pe, counts) in known(pes) {
        let mut own_times = BTreeMap::new();
        for (index, entry) in counts.sites.iter().enumerate().filter(|(_, entry)| entry.calls > 0) {
            let key = (entry.routine.as_str(), site(pe, index));
            let (row, own_time) = (rows.entry(key).or_default(), own_times.entry(key).or_insert(0));
            row.calls += entry.calls;
            row.bytes += entry.bytes;
            row.time += entry.time;
            *own_time += entry.time;
            if *own_time >= row.worst_time {
                (row.worst_pe, row.worst_time) = (pe, *own_time);
            }
        }
    }
    let named =
        |((routine, site), row): ((&str, &str), Row)| Row { routine: printable(routine), site: site.into(), ..row };
    let mut rows: Vec<Row> = rows.into_iter().map(named).collect();
    rows.sort_by_key(|row| Reverse(row.time));
    rows
}

/// `cells` has the first PE of each cell, and its host.
fn heat_maps(pes: &[Option<Counts>], cells: &[[usize; 2]]) -> Vec<Cell> {
    // A PE that has overwritten its counts may disagree.
    let pes = known(pes).filter(|(_, counts)| counts.cells.len() == cells.len());
    let row = |(cell, &[first, host]): (usize, &[usize; 2])| {
        let members: Vec<(usize, &Counts)> = pes.clone().filter(|(_, counts)| counts.own_cell == cell).collect();
        let sum = |of: &dyn Fn(&Counts) -> u64| members.iter().map(|(_, counts)| of(counts)).sum();
        let to_each = |measure: usize| (0..cells.len()).map(|to| sum(&|pe| pe.peers[to][measure])).collect();
        Cell {
            label: PeSet::from_iter(members.iter().map(|&(pe, _)| pe).chain([first])).to_string(),
            host,
            host_name: members.first().map_or(String::new(), |(_, counts)| printable(&counts.host_name)),
            total_time: sum(&total_time),
            library_time: sum(&library_time),
            calls: to_each(0),
            bytes: to_each(1),
            waits: to_each(2),
        }
    };
    let mut rows: Vec<Cell> = cells.iter().enumerate().map(row).collect();
    waits::in_collectives(pes.map(|(_, counts)| counts), |waiter, awaited, time| rows[waiter].waits[awaited] += time);
    rows
}
