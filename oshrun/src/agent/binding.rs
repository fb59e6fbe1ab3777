//! Which CPUs each PE of a host may run on.

use anyhow::{Context, Result};
use hwlocality::Topology;
use hwlocality::cpu::binding::CpuBindingFlags;
use hwlocality::object::types::ObjectType;
use hwlocality::topology::builder::TypeFilter;

use crate::options::Binding;

/// The kernel's numbers for some hardware threads.
pub type Cpus = Vec<usize>;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Request(pub Binding);

/// The CPUs of each PE, all within this process's own, or None to leave the PEs unbound.
/// Changes the environment, so the process must have one thread.
pub fn assign(&Request(binding): &Request, pes: usize) -> Result<Option<Vec<Cpus>>> {
    if binding == Binding::None || (binding == Binding::Share && pes == 1) {
        return Ok(None);
    }
    let topology = load_topology().context("hwloc cannot read the topology (--bind-to none does without it)")?;
    let allowed = topology.cpu_binding(CpuBindingFlags::THREAD)?;
    let units = |kind| -> Vec<Cpus> {
        let sets = topology.objects_with_type(kind).filter_map(|object| object.cpuset());
        let mut units: Vec<Cpus> = sets.map(|set| (&*set & &allowed).iter_set().map(usize::from).collect()).collect();
        // A package's second kind of memory is a NUMA node with the same CPUs.
        units.dedup();
        units.retain(|unit| !unit.is_empty());
        units
    };
    Ok(match binding {
        Binding::Share => shares(&units(ObjectType::Core), pes).or_else(|| shares(&units(ObjectType::PU), pes)),
        Binding::Core => one_each(&units(ObjectType::Core), pes),
        Binding::Hwthread => one_each(&units(ObjectType::PU), pes),
        Binding::Numa => one_each(&units(ObjectType::NUMANode), pes),
        Binding::Package => one_each(&units(ObjectType::Package), pes),
        Binding::None => None,
    })
}

#[expect(unsafe_code)]
fn load_topology() -> Result<Topology> {
    // The plugins find GPUs and PCI devices, and loading them takes longer than a whole small job.
    // SAFETY: the agent has one thread.
    unsafe { std::env::set_var("HWLOC_PLUGINS_PATH", "") };
    let mut builder = Topology::builder();
    // This component visits every CPU to learn what Linux has already said. hwloc refuses its name on other processors.
    if cfg!(target_arch = "x86_64") {
        builder = builder.without_component("x86")?;
    }
    Ok(builder.with_cpu_cache_type_filter(TypeFilter::KeepNone)?.build()?)
}

/// Equal runs of units, spread over the machine, if there are enough.
fn shares(units: &[Cpus], pes: usize) -> Option<Vec<Cpus>> {
    let each = units.len() / pes;
    (each > 0).then(|| (0..pes).map(|pe| units[pe * units.len() / pes..][..each].concat()).collect())
}

/// One unit each, spread over the machine. Neighbours share one if there are too few.
fn one_each(units: &[Cpus], pes: usize) -> Option<Vec<Cpus>> {
    (0..pes).map(|pe| units.get(pe * units.len() / pes).cloned()).collect()
}

/// The mask that `sched_setaffinity` takes.
pub fn mask(cpus: &Cpus) -> Vec<libc::c_ulong> {
    let bits = libc::c_ulong::BITS as usize;
    let mut mask = vec![0; cpus.iter().max().map_or(0, |last| last / bits + 1)];
    cpus.iter().for_each(|cpu| mask[cpu / bits] |= 1 << (cpu % bits));
    mask
}

/// "0-3,8".
pub fn describe(cpus: &Cpus) -> String {
    let mut sorted = cpus.clone();
    sorted.sort_unstable();
    let runs = sorted.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(assignment: Option<Vec<Cpus>>) -> Vec<String> {
        assignment.unwrap().iter().map(describe).collect()
    }

    #[test]
    fn shares_are_equal_and_keep_a_cores_threads_together() {
        let cores: Vec<Cpus> = (0..8).map(|core| vec![core, core + 8]).collect();
        assert_eq!(described(shares(&cores, 2)), ["0-3,8-11", "4-7,12-15"]);
        assert_eq!(described(shares(&cores, 3)), ["0-1,8-9", "2-3,10-11", "5-6,13-14"]);
        assert_eq!(shares(&cores, 9), None);
    }

    #[test]
    fn neighbours_share_a_unit_when_there_are_too_few() {
        assert_eq!(described(one_each(&[vec![0, 1], vec![2, 3]], 4)), ["0-1", "0-1", "2-3", "2-3"]);
    }

    #[test]
    fn masks_reach_past_one_word() {
        assert_eq!(mask(&vec![1, 64, 130]), [2, 1, 4]);
    }
}
