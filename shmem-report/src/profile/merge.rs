//! Joins the counts of all PEs into what the page and the summary show.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::{Counts, MOST_CELLS, SIZE_CLASSES, cells};
use crate::{PeSet, Sites, printable};

#[derive(Serialize)]
pub struct Profile {
    pub program: String,
    pub pes: usize,
    pub hosts: usize,
    /// Of the slowest PE. Times are in nanoseconds.
    pub elapsed: u64,
    /// Sums over all PEs.
    pub total_time: u64,
    pub library_time: u64,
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

impl Profile {
    /// Also returns the text of each PE's call sites.
    pub fn merge(pes: &[Counts], hosts: &[usize]) -> (Profile, Vec<Vec<String>>) {
        let resolved = Sites::resolve(pes.iter().flat_map(|pe| &pe.sites).map(|site| &site.frame));
        let name = |frame| resolved.caller(std::slice::from_ref(frame)).unwrap_or_default();
        let sites: Vec<Vec<String>> =
            pes.iter().map(|pe| pe.sites.iter().map(|site| name(&site.frame)).collect()).collect();
        let profile = Profile {
            program: printable(&pes[0].program),
            pes: pes.len(),
            hosts: hosts.iter().max().map_or(0, |last| last + 1),
            elapsed: pes.iter().map(|pe| pe.elapsed).max().unwrap_or(0),
            total_time: pes.iter().map(|pe| pe.elapsed).sum(),
            library_time: pes.iter().map(library_time).sum(),
            peak_heap: pes.iter().map(|pe| pe.peak_heap).max().unwrap_or(0),
            routines: rows(pes, |_, _| ""),
            sites: rows(pes, |pe, index| &sites[pe][index]),
            cells: heat_maps(pes, hosts),
            sizes: (0..SIZE_CLASSES).map(|class| pes.iter().map(|pe| pe.sizes[class]).sum()).collect(),
        };
        (profile, sites)
    }
}

/// Threads and sampling can make the sum longer than the run.
fn library_time(pe: &Counts) -> u64 {
    pe.sites.iter().map(|site| site.time).sum::<u64>().min(pe.elapsed)
}

/// A row for each routine and name that `site` gives to a PE's entry.
fn rows<'a>(pes: &[Counts], site: impl Fn(usize, usize) -> &'a str) -> Vec<Row> {
    let mut rows = BTreeMap::<(&str, &str), Row>::new();
    for (pe, counts) in pes.iter().enumerate() {
        let mut own_times = BTreeMap::new();
        for (index, entry) in counts.sites.iter().enumerate() {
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
    let named = |((routine, site), row): ((&str, &str), Row)| Row { routine: routine.into(), site: site.into(), ..row };
    let mut rows: Vec<Row> = rows.into_iter().map(named).collect();
    rows.sort_by_key(|row| Reverse(row.time));
    rows
}

fn heat_maps(pes: &[Counts], hosts: &[usize]) -> Vec<Cell> {
    let (cell_of, count) = (cells(hosts), pes.len().min(MOST_CELLS));
    let row = |cell| {
        let members: Vec<usize> = (0..pes.len()).filter(|&pe| cell_of[pe] == cell).collect();
        let sum = |of: &dyn Fn(&Counts) -> u64| members.iter().map(|&pe| of(&pes[pe])).sum();
        Cell {
            label: PeSet::from_iter(members.iter().copied()).to_string(),
            host: hosts[members[0]],
            host_name: printable(&pes[members[0]].host),
            total_time: sum(&|pe| pe.elapsed),
            library_time: sum(&library_time),
            calls: (0..count).map(|to| sum(&|pe| pe.traffic[to][0])).collect(),
            bytes: (0..count).map(|to| sum(&|pe| pe.traffic[to][1])).collect(),
            waits: (0..count).map(|to| sum(&|pe| pe.lock_waits[to])).collect(),
        }
    };
    let mut rows: Vec<Cell> = (0..count).map(row).collect();
    for (waiter, latest, time) in collective_waits(pes) {
        rows[cell_of[waiter]].waits[cell_of[latest]] += time;
    }
    rows
}

/// Members leave a collective together, so the one that spent the least in it came last, and the others' excess is
/// their wait for that one. This needs no common clock. Each item is the waiter, the latecomer and the time.
fn collective_waits(pes: &[Counts]) -> impl Iterator<Item = (usize, usize, u64)> {
    let mut calls = BTreeMap::<(u64, usize), Vec<(u64, usize)>>::new();
    for (pe, counts) in pes.iter().enumerate() {
        for (team, times) in &counts.collectives {
            times
                .iter()
                .enumerate()
                .for_each(|(index, &time)| calls.entry((*team, index)).or_default().push((time, pe)));
        }
    }
    calls.into_values().flat_map(|members| {
        let (least, latest) = members.iter().copied().min().unwrap_or_default();
        members.into_iter().map(move |(time, pe)| (pe, latest, time - least))
    })
}
