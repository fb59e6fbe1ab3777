//! Which CPUs each PE of a host may run on.

mod machine;
mod request;
mod rule;

use anyhow::Result;
use hwlocality::cpu::cpuset::CpuSet;

use machine::{Machine, union};
pub use request::{CpuList, Group, Map, Numbering, Order, Request, Rule, Target, Unit};

/// Some hardware threads.
#[derive(Clone, Debug)]
pub struct Cpus {
    /// The kernel's numbers, in ascending order.
    numbers: Vec<usize>,
    is_real: bool,
}

/// The CPUs of each PE, or None to leave the PEs unbound. The process must have one thread.
pub fn assign(request: &Request, pes: usize) -> Result<Option<Vec<Cpus>>> {
    let (with_caches, within) = match request {
        Request::Rule(rule) if rule::binds_nothing(rule, pes) => return Ok(None),
        Request::Listed(lists) if lists.iter().all(Option::is_none) => return Ok(None),
        Request::Rule(rule) => (rule::units(rule).any(Unit::is_cache), rule.within.as_ref()),
        Request::Cycle { bind, map } => (bind.unit.is_cache() || map.unit.is_cache(), None),
        Request::KernelOrder | Request::Listed(_) => (false, None),
    };
    let machine = Machine::load(with_caches, within)?;
    let sets = match request {
        Request::Rule(rule) => rule::follow(rule, &machine, pes)?,
        Request::Cycle { bind, map } => Some(cycle(&machine, *bind, *map, pes)?),
        Request::KernelOrder => Some(machine.allowed.iter_set().cycle().take(pes).map(CpuSet::from).collect()),
        Request::Listed(lists) => {
            let cpus = |pe: usize| match lists.get(pe) {
                Some(Some(list)) => machine.listed(list).map(|sets| union(&sets)),
                _ => Ok(machine.allowed.clone()),
            };
            Some((0..pes).map(cpus).collect::<Result<_>>()?)
        }
    };
    let sets = sets.or_else(|| within.map(|_| vec![machine.allowed.clone(); pes]));
    let cpus = |set: &CpuSet| Cpus { numbers: set.iter_set().map(usize::from).collect(), is_real: machine.is_real() };
    Ok(sets.map(|sets| sets.iter().map(cpus).collect()))
}

/// How many of a unit the job may use on this host. The process must have one thread.
pub fn count(unit: Unit, within: Option<&CpuList>) -> Result<usize> {
    Ok(Machine::load(unit.is_cache(), within)?.required_units(unit)?.len())
}

/// MPICH's order. PEs that come back to a group of `map` take its next units, if it holds more than one PE's.
fn cycle(machine: &Machine, bind: Group, map: Group, pes: usize) -> Result<Vec<CpuSet>> {
    let (targets, homes) = (machine.required_units(bind.unit)?, machine.required_units(map.unit)?);
    for (group, units) in [(bind, targets.len()), (map, homes.len())] {
        let Group { unit, count } = group;
        anyhow::ensure!(count <= units, "a group of {count} {unit}s is more than the job's {units}: lower the count");
    }
    let groups = (1..=homes.len()).find(|groups| (groups * map.count).is_multiple_of(homes.len()));
    let groups = groups.unwrap_or(homes.len());
    let cpus = |pe: usize| {
        let first = pe % groups * map.count % homes.len();
        let home = union(homes.iter().cycle().skip(first).take(map.count));
        let start = targets.iter().position(|target| target.intersects(&homes[first])).unwrap_or(0);
        let onward = || targets.iter().cycle().skip(start).take(targets.len());
        let inside: Vec<&CpuSet> = onward().filter(|target| target.intersects(&home)).collect();
        if inside.len() > bind.count {
            union(inside.iter().copied().cycle().skip(pe / groups * bind.count % inside.len()).take(bind.count))
        } else {
            union(onward().take(bind.count))
        }
    };
    Ok((0..pes).map(cpus).collect())
}

/// The mask that `sched_setaffinity` takes. CPUs that were only described to hwloc leave the binding as it is, unless
/// this process has them all.
pub fn mask(cpus: &Cpus) -> Vec<libc::c_ulong> {
    let mut numbers = cpus.numbers.clone();
    if !cpus.is_real
        && let Ok(own) = nix::sched::sched_getaffinity(nix::unistd::Pid::this())
        && !numbers.iter().all(|&cpu| own.is_set(cpu) == Ok(true))
    {
        numbers = (0..nix::sched::CpuSet::count()).filter(|&cpu| own.is_set(cpu) == Ok(true)).collect();
    }
    let bits = libc::c_ulong::BITS as usize;
    let mut mask = vec![0; numbers.last().map_or(0, |last| last / bits + 1)];
    numbers.iter().for_each(|cpu| mask[cpu / bits] |= 1 << (cpu % bits));
    mask
}

/// "0,1,2,3,8".
pub fn list(cpus: &Cpus) -> String {
    Vec::from_iter(cpus.numbers.iter().map(usize::to_string)).join(",")
}

/// "0-3,8".
pub fn describe(cpus: &Cpus) -> String {
    let runs = cpus.numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_reach_past_one_word() {
        assert_eq!(mask(&Cpus { numbers: vec![1, 64, 130], is_real: true }), [2, 1, 4]);
    }
}
