//! What the user asks of a host's binding. The root does not know the hosts' topologies, so each agent works it out.

use std::fmt;
use std::str::FromStr;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::hosts::parse_number;
use crate::hosts::ranges::parse_range;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    Rule(Rule),
    /// MPICH's: PEs go round the groups of `map`, and each gets a group of `bind` there.
    Cycle {
        bind: Group,
        map: Group,
    },
    /// One hardware thread each, in the kernel's order.
    KernelOrder,
    /// The CPUs of each PE. Those that have none, or come after the list, may use all.
    Listed(Vec<Option<CpuList>>),
}

/// Open MPI's three steps: PEs are mapped to parts of the host, bound within them, and numbered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    /// The only CPUs that the job may use.
    pub within: Option<CpuList>,
    pub map: Map,
    pub target: Target,
    pub order: Order,
    /// Whether a CPU is a hardware thread. Otherwise it is a core.
    pub counts_hwthreads: bool,
    /// Whether PEs that ask for CPUs of their own may share them when there are too few.
    pub may_overload: bool,
    /// Whether a host that lacks the unit leaves its PEs unbound.
    pub is_optional: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Map {
    /// Evenly over the host, with neighbours together.
    #[default]
    Spread,
    /// So many PEs to each unit in turn.
    Deal { unit: Unit, each: usize },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    #[default]
    Share,
    Unit(Unit),
    /// The unit that the PE is mapped to, unless the host has more PEs than CPUs.
    Home,
    /// So many CPUs of its own.
    Cpus(usize),
    /// The next CPU of `within`, in the order of that list.
    NextListed,
    Nothing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    #[default]
    AsMapped,
    /// All PEs of a mapped unit, then those of the next.
    Fill,
    /// One PE from each of these units in turn.
    Round(Unit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Unit {
    Hwthread,
    Core,
    L1,
    L2,
    L3,
    L4,
    L5,
    Numa,
    Package,
    Host,
}

impl Unit {
    pub fn is_cache(self) -> bool {
        matches!(self, Unit::L1 | Unit::L2 | Unit::L3 | Unit::L4 | Unit::L5)
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Unit::Hwthread => "hardware thread",
            Unit::Core => "core",
            Unit::L1 => "L1 cache",
            Unit::L2 => "L2 cache",
            Unit::L3 => "L3 cache",
            Unit::L4 => "L4 cache",
            Unit::L5 => "L5 cache",
            Unit::Numa => "NUMA node",
            Unit::Package => "socket",
            Unit::Host => "host",
        })
    }
}

/// So many neighbouring units, as in MPICH's `core:4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub unit: Unit,
    pub count: usize,
}

/// CPUs that the user names by number.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CpuList {
    pub(super) numbering: Numbering,
    pub(super) parts: Box<[Part]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Numbering {
    /// hwloc's logical numbers, which `lstopo` shows as L#.
    Cores,
    Hwthreads,
    /// The kernel's numbers for hardware threads.
    Kernel,
    /// The same, each standing for its whole core.
    KernelCores,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Part {
    /// The socket within which the numbers count, if not the host.
    pub socket: Option<u32>,
    /// The first and the last. None means all.
    pub numbers: Option<(u32, u32)>,
}

fn ends(range: &str) -> Result<(u32, u32)> {
    let (first, last) = parse_range(range)?.into_inner();
    Ok((first.try_into()?, last.try_into()?))
}

impl CpuList {
    pub fn numbered(self, numbering: Numbering) -> CpuList {
        CpuList { numbering, ..self }
    }

    /// Reads `0,1:1,0`, which are pairs of a socket and a core. Grid Engine has other words for "none".
    pub fn from_grid_engine(text: &str) -> Option<CpuList> {
        let part = |pair: &str| {
            let (socket, core) = pair.split_once(',')?;
            Some(Part { socket: Some(socket.parse().ok()?), numbers: Some(ends(core).ok()?) })
        };
        Some(CpuList { numbering: Numbering::Cores, parts: text.split(':').map(part).collect::<Option<_>>()? })
    }
}

/// Reads Open MPI's `0-3,8`, `1:0-2` for cores of socket 1, `1:*`, and several of these between semicolons.
impl FromStr for CpuList {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<CpuList> {
        let mut parts = Vec::new();
        for group in text.split(';') {
            let mut socket = None;
            for mut item in group.split(',') {
                if let Some((number, cores)) = item.split_once(':') {
                    socket = Some(parse_number(number.trim_start_matches(['S', 's']), 0)? as u32);
                    item = cores.trim_start_matches(['C', 'c']);
                }
                parts.push(Part { socket, numbers: (item != "*").then(|| ends(item)).transpose()? });
            }
        }
        Ok(CpuList { numbering: Numbering::Cores, parts: parts.into() })
    }
}
