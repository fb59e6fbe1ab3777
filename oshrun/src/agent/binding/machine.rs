//! This host's topology, cut down to the CPUs that the job may use.

use anyhow::{Context, Result, ensure};
use hwlocality::Topology;
use hwlocality::cpu::binding::CpuBindingFlags;
use hwlocality::cpu::cpuset::CpuSet;
use hwlocality::object::types::ObjectType;
use hwlocality::topology::builder::TypeFilter;

use super::request::{CpuList, Numbering, Unit};

pub struct Machine {
    topology: Topology,
    pub allowed: CpuSet,
}

impl Machine {
    /// Changes the environment for a moment, so the process must have one thread.
    pub fn load(with_caches: bool, within: Option<&CpuList>) -> Result<Machine> {
        let topology = load_topology(with_caches);
        let topology = topology.context("hwloc cannot read the topology (--bind-to none does without it)")?;
        let mut machine = Machine { allowed: topology.cpu_binding(CpuBindingFlags::THREAD)?, topology };
        if let Some(list) = within {
            machine.allowed = union(&machine.listed(list)?);
        }
        Ok(machine)
    }

    /// False where `HWLOC_SYNTHETIC` or `HWLOC_XMLFILE` describes the topology.
    pub fn is_real(&self) -> bool {
        self.topology.is_this_system()
    }

    /// The allowed CPUs of each unit that has some.
    pub fn units(&self, unit: Unit) -> Vec<CpuSet> {
        let sets = self.whole_units(unit).into_iter().map(|set| set & &self.allowed);
        sets.filter(|set| !set.is_empty()).collect()
    }

    /// The same, for a unit that the user has asked for.
    pub fn required_units(&self, unit: Unit) -> Result<Vec<CpuSet>> {
        let units = self.units(unit);
        ensure!(!units.is_empty(), "hwloc finds no {unit} here: choose a unit that `lstopo` shows");
        Ok(units)
    }

    fn whole_units(&self, unit: Unit) -> Vec<CpuSet> {
        let kind = match unit {
            Unit::Hwthread => ObjectType::PU,
            Unit::Core => ObjectType::Core,
            Unit::L1 => ObjectType::L1Cache,
            Unit::L2 => ObjectType::L2Cache,
            Unit::L3 => ObjectType::L3Cache,
            Unit::L4 => ObjectType::L4Cache,
            Unit::L5 => ObjectType::L5Cache,
            Unit::Numa => ObjectType::NUMANode,
            Unit::Package => ObjectType::Package,
            Unit::Host => ObjectType::Machine,
        };
        let sets = self.topology.objects_with_type(kind).filter_map(|object| object.cpuset());
        let mut units: Vec<CpuSet> = sets.map(|set| set.clone_target()).collect();
        // A package's second kind of memory is a NUMA node with the same CPUs.
        units.dedup();
        if units.is_empty() && unit == Unit::Core { self.whole_units(Unit::Hwthread) } else { units }
    }

    /// Each CPU of a list, in its order. The user has named them, so they may lie outside this process's own binding.
    pub fn listed(&self, list: &CpuList) -> Result<Vec<CpuSet>> {
        let unit = match list.numbering {
            Numbering::Cores | Numbering::KernelCores => Unit::Core,
            Numbering::Hwthreads | Numbering::Kernel => Unit::Hwthread,
        };
        let (all, sockets) = (self.whole_units(unit), self.whole_units(Unit::Package));
        let mut chosen = Vec::new();
        for part in &list.parts {
            let mut choices: Vec<&CpuSet> = all.iter().collect();
            if let Some(number) = part.socket {
                let absent = || format!("there is no socket {number} here: they count from 0, as `lstopo` shows");
                let socket = sockets.get(number as usize).with_context(absent)?;
                choices.retain(|set| set.intersects(socket));
            }
            let Some((first, last)) = part.numbers else {
                chosen.extend(choices);
                continue;
            };
            for number in first as usize..=last as usize {
                chosen.push(if matches!(list.numbering, Numbering::Kernel | Numbering::KernelCores) {
                    let found = choices.iter().find(|set| set.iter_set().any(|cpu| usize::from(cpu) == number));
                    found.with_context(|| format!("the job has no CPU {number} here: `lstopo` shows them as P#"))?
                } else {
                    let place = part.socket.map_or("here".into(), |socket| format!("in socket {socket}"));
                    let count = choices.len();
                    let absent = || format!("there is no {unit} {number} {place}: the job has {count}, counted from 0");
                    choices.get(number).with_context(absent)?
                });
            }
        }
        Ok(chosen.into_iter().cloned().collect())
    }
}

pub fn union<'a>(sets: impl IntoIterator<Item = &'a CpuSet>) -> CpuSet {
    sets.into_iter().fold(CpuSet::new(), |all, set| all | set)
}

#[expect(unsafe_code)]
fn load_topology(with_caches: bool) -> Result<Topology> {
    // The plugins find GPUs and PCI devices, and loading them takes longer than a whole small job.
    const PLUGINS: &str = "HWLOC_PLUGINS_PATH";
    let users_plugins = std::env::var_os(PLUGINS);
    // SAFETY: the process has one thread.
    unsafe { std::env::set_var(PLUGINS, "") };
    let mut builder = Topology::builder();
    // SAFETY: as above. The builder has read the variable, and the PEs must inherit the user's value.
    unsafe {
        match users_plugins {
            Some(folders) => std::env::set_var(PLUGINS, folders),
            None => std::env::remove_var(PLUGINS),
        }
    }
    // This component visits every CPU to learn what Linux has already said. hwloc refuses its name on other processors.
    if cfg!(target_arch = "x86_64") {
        builder = builder.without_component("x86")?;
    }
    if !with_caches {
        builder = builder.with_cpu_cache_type_filter(TypeFilter::KeepNone)?;
    }
    Ok(builder.build()?)
}
