//! Maps a host's PEs to its parts, binds them there, and puts them in order.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use hwlocality::cpu::cpuset::CpuSet;

use super::machine::{Machine, union};
use super::request::{Map, Order, Rule, Target, Unit};

/// Whether the answer is known without the topology, which takes a while to read.
pub fn binds_nothing(rule: &Rule, pes: usize) -> bool {
    let has_whole_host = rule.target == Target::Share && rule.map == Map::Spread && pes == 1;
    rule.within.is_none() && (rule.target == Target::Nothing || has_whole_host)
}

/// The units that a rule names.
pub fn units(rule: &Rule) -> impl Iterator<Item = Unit> {
    let map = if let Map::Deal { unit, .. } = rule.map { Some(unit) } else { None };
    let target = if let Target::Unit(unit) = rule.target { Some(unit) } else { None };
    let order = if let Order::Round(unit) = rule.order { Some(unit) } else { None };
    [map, target, order].into_iter().flatten()
}

/// The CPUs of each PE, or None to give each of them all.
pub fn follow(rule: &Rule, machine: &Machine, pes: usize) -> Result<Option<Vec<CpuSet>>> {
    if rule.is_optional && units(rule).any(|unit| machine.units(unit).is_empty()) {
        return Ok(None);
    }
    let (unit, each) = match rule.map {
        Map::Spread => (Unit::Host, 1),
        Map::Deal { unit, each } => (unit, each),
    };
    let homes = machine.required_units(unit)?;
    let home_of: Vec<usize> = (0..pes).map(|pe| pe / each % homes.len()).collect();
    let mut counts = vec![0; homes.len()];
    home_of.iter().for_each(|&home| counts[home] += 1);

    let cpu = if rule.counts_hwthreads { Unit::Hwthread } else { Unit::Core };
    let cpus = machine.units(cpu);
    let choices = match (rule.target, &rule.within) {
        (Target::Home, _) if pes > cpus.len() => return Ok(None),
        (Target::Unit(unit), _) => machine.required_units(unit)?,
        (Target::NextListed, Some(list)) => machine.listed(list)?,
        _ => cpus,
    };
    let mut seats = Vec::new();
    for (home, &count) in homes.iter().zip(&counts) {
        let choices = touching(&choices, home);
        let bound = match rule.target {
            _ if count == 0 => Some(Vec::new()),
            Target::Nothing => None,
            Target::Home => Some(vec![home.clone(); count]),
            Target::Share => shares(&choices, count)
                .or_else(|| shares(&touching(&machine.units(Unit::Hwthread), home), count))
                .or_else(|| (homes.len() > 1).then(|| vec![home.clone(); count])),
            Target::Unit(_) if rule.map == Map::Spread => {
                Some((0..count).map(|pe| choices[pe * choices.len() / count].clone()).collect())
            }
            Target::Unit(_) => Some(runs(&choices, count, 1)),
            Target::Cpus(_) | Target::NextListed => {
                let width = if let Target::Cpus(width) = rule.target { width } else { 1 };
                let (needed, found) = (count * width, choices.len());
                let wider = if homes.len() > 1 { "use the whole host with --map-by slot:PE=N, " } else { "" };
                ensure!(
                    needed <= found || rule.may_overload,
                    "{count} PEs with {width} each need {needed} {cpu}s of a {unit}, where the job has {found}: \
                     {wider}start fewer PEs there, give each fewer, or let them share with --bind-to core:overload-allowed"
                );
                Some(runs(&choices, count, width))
            }
        };
        let Some(bound) = bound else { return Ok(None) };
        seats.push(VecDeque::from(bound));
    }

    Ok(Some(match rule.order {
        Order::AsMapped => home_of.iter().filter_map(|&home| seats[home].pop_front()).collect(),
        Order::Fill => seats.into_iter().flatten().collect(),
        Order::Round(unit) => go_round(&machine.required_units(unit)?, &homes, seats),
    }))
}

fn touching(units: &[CpuSet], home: &CpuSet) -> Vec<CpuSet> {
    units.iter().filter(|unit| unit.intersects(home)).cloned().collect()
}

/// Equal runs of units, spread over them all, if there are enough.
fn shares(units: &[CpuSet], pes: usize) -> Option<Vec<CpuSet>> {
    let each = units.len() / pes;
    (each > 0).then(|| (0..pes).map(|pe| union(&units[pe * units.len() / pes..][..each])).collect())
}

/// Runs of units from the first on, which start again when the units run out.
fn runs(units: &[CpuSet], pes: usize, width: usize) -> Vec<CpuSet> {
    let run = |pe| union(units.iter().cycle().skip(pe * width % units.len()).take(width.min(units.len())));
    (0..pes).map(run).collect()
}

/// Visits the units in turn, and takes from each the next PE that is mapped there.
fn go_round(units: &[CpuSet], homes: &[CpuSet], mut seats: Vec<VecDeque<CpuSet>>) -> Vec<CpuSet> {
    let homes_at = |unit: &CpuSet| (0..homes.len()).filter(|&home| homes[home].intersects(unit)).collect();
    let mut open: Vec<Vec<usize>> = units.iter().map(homes_at).collect();
    let mut ordered = Vec::new();
    while !open.is_empty() {
        open.retain(|homes| {
            let Some(cpus) = homes.iter().find_map(|&home| seats[home].pop_front()) else { return false };
            ordered.push(cpus);
            true
        });
    }
    ordered.extend(seats.into_iter().flatten());
    ordered
}
