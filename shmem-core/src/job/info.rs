//! The round in which the job learns its shape. Each leader sums up its PEs' `PeInfo`, and makes the `JobInfo` from all
//! hosts' summaries.

use std::cell::Cell;
use std::hash::Hash;
use std::os::unix::fs::MetadataExt;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use shmem_ofi::Interface;

use super::rounds::Rounds;
use super::terms::hash;
use crate::memory::program::{Program, Programs};
use crate::memory::sizing::{Needs, Plan};
use crate::settings::{Environment, Settings};
use crate::topology::placement::{HostMap, Placement};
use crate::topology::sites::{Cores, Sites};

#[derive(Clone, Serialize, Deserialize)]
pub struct PeInfo {
    cores: Cores,
    needs: Needs,
    program: Program,
    debugged: bool,
    sanitized: bool,
}

/// What a leader knows of its host without asking the other PEs.
#[derive(Serialize, Deserialize)]
pub struct Surroundings {
    /// Hashes of the boot id, and of that and the network namespace.
    pub machine: u64,
    pub network: u64,
    /// Empty in a job of one host.
    pub interfaces: Vec<Interface>,
}

/// Its length does not grow with the host's PEs, if they are numbered evenly.
#[derive(Serialize, Deserialize)]
struct Summary {
    surroundings: Surroundings,
    /// The steps from 0 to the first PE and from each to the next, each with the times that it repeats.
    steps: Vec<(usize, usize)>,
    /// The PEs' programs, each with the times that it repeats.
    programs: Vec<(Program, usize)>,
    cores: Cores,
    needs: Needs,
    debugged: bool,
    sanitized: bool,
}

#[derive(Serialize, Deserialize)]
pub struct JobInfo {
    hosts: HostMap,
    pub plan: Plan,
    pub programs: Programs,
    pub crowded: bool,
    pub debugged: bool,
    /// Whether any PE has a sanitizer. All then watch calls, as they must lay out their heaps alike.
    pub sanitized: bool,
    /// The cores of all this host's PEs.
    pub cores: Cores,
    pub interfaces: Choices,
}

/// The ways to connect the job, in the order in which they are tried.
#[derive(Default, Serialize, Deserialize)]
pub struct Choices {
    pub all: Vec<Choice>,
    /// Why none is RDMA, if some host has an adapter.
    pub lack: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Choice {
    /// This host's adapters, as indexes into its leader's interfaces.
    pub adapters: Vec<usize>,
    /// Whether any host has several.
    pub needs_survey: bool,
}

/// What tells a PE's host from the others in its network namespace.
pub fn own_host(settings: &Settings, rank: usize) -> impl Hash {
    (crate::error::host_name(), settings.split_hosts.as_ref().map(|counts| pretend_host(counts, rank)))
}

/// The pretend host of a PE. The counts repeat.
fn pretend_host(counts: &[usize], rank: usize) -> usize {
    let (position, mut end) = (rank % counts.iter().sum::<usize>(), 0);
    let reaches = |count: &usize| {
        end += count;
        position < end
    };
    counts.iter().position(reaches).expect("the position is below the sum")
}

fn read(path: &str) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

fn add_cores(all: &mut Cores, more: &Cores) {
    all.iter_mut().zip(more).for_each(|(all, more)| *all |= more);
}

impl PeInfo {
    pub fn new(settings: &Settings) -> Self {
        let (allowed, mut cores) = (rustix::thread::sched_getaffinity(None).unwrap_or_default(), [0; 16]);
        (0..64 * cores.len())
            .filter(|&core| allowed.is_set(core))
            .for_each(|core| cores[core / 64] |= 1 << (core % 64));
        let traced = |line: &str| line.strip_prefix("TracerPid:").is_some_and(|pid| pid.trim() != "0");
        Self {
            cores,
            needs: Needs::of_this_process(settings),
            program: Program::of_this_process(),
            debugged: read("/proc/self/status").lines().any(traced),
            sanitized: crate::os::sanitizers::is_any_present(),
        }
    }
}

impl Surroundings {
    pub fn new(interfaces: Vec<Interface>) -> Self {
        let machine = hash(read("/proc/sys/kernel/random/boot_id"));
        let network = hash((machine, std::fs::metadata("/proc/self/ns/net").map(|file| file.ino()).ok()));
        Self { machine, network, interfaces }
    }
}

impl Summary {
    fn new(surroundings: Surroundings, pes: &[usize], members: &[PeInfo]) -> Self {
        let steps: Vec<usize> = pes.iter().zip([0].iter().chain(pes)).map(|(pe, before)| pe - before).collect();
        let programs = members.chunk_by(|a, b| a.program.is_same_as(&b.program));
        let mut cores = Cores::default();
        members.iter().for_each(|pe| add_cores(&mut cores, &pe.cores));
        Self {
            surroundings,
            steps: steps.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect(),
            programs: programs.map(|run| (run[0].program.clone(), run.len())).collect(),
            cores,
            needs: members.iter().map(|pe| pe.needs).reduce(Needs::combine).expect("a host has a PE"),
            debugged: members.iter().any(|pe| pe.debugged),
            sanitized: members.iter().any(|pe| pe.sanitized),
        }
    }

    fn len(&self) -> usize {
        self.steps.iter().map(|(_, times)| times).sum()
    }

    /// Each PE with its program.
    fn pes(&self) -> impl Iterator<Item = (usize, &Program)> {
        let steps = self.steps.iter().flat_map(|&(step, times)| std::iter::repeat_n(step, times));
        let pes = steps.scan(0, |pe, step| {
            *pe += step;
            Some(*pe)
        });
        pes.zip(self.programs.iter().flat_map(|(program, times)| std::iter::repeat_n(program, *times)))
    }
}

impl JobInfo {
    /// Only a leader is asked for its `surroundings`.
    pub fn agree(
        rounds: &mut Rounds,
        pe_info: PeInfo,
        surroundings: impl FnOnce() -> Surroundings,
    ) -> (Self, Placement) {
        let (me, size, neighbours) = (rounds.rank, rounds.size, rounds.neighbours.pes.clone());
        // Other hosts have no use for the sites, so they are no part of the summary.
        let sites = Cell::new(Sites::default());
        let sum_up = |members: Vec<PeInfo>| {
            let pretended = Environment::default().split_nodes().ok().flatten();
            sites.set(Sites::find(&Vec::from_iter(members.iter().map(|pe| pe.cores)), pretended.as_deref()));
            Summary::new(surroundings(), &neighbours, &members)
        };
        let (info, sites) = rounds.consult(pe_info, sum_up, |hosts| (Self::new(&hosts, me, size), sites.take()));
        let info = info.unwrap_or_else(|line| rounds.fail_together(line));
        let placement = Placement::new(&info.hosts, sites, me, size);
        rounds.know_leaders(&placement.leaders);
        (info, placement)
    }

    /// All leaders come to the same, but for `cores` and `interfaces`. The error is a line for the user.
    fn new(hosts: &[Summary], me: usize, size: usize) -> Result<Self, String> {
        let mut places = vec![None; size];
        // The cores and the number of PEs of each machine.
        let mut machines = FxHashMap::<u64, (Cores, usize)>::default();
        for (index, host) in hosts.iter().enumerate() {
            for (pe, program) in host.pes().filter(|&(pe, _)| pe < size) {
                places[pe] = Some((index as u32, program));
            }
            let (cores, pes) = machines.entry(host.surroundings.machine).or_default();
            add_cores(cores, &host.cores);
            *pes += host.len();
        }
        let places: Option<Vec<_>> = places.into_iter().collect();
        let places = places.filter(|_| hosts.iter().map(Summary::len).sum::<usize>() == size);
        let places = places.ok_or("the launcher has not given each PE a number of its own")?;
        let host_of: Vec<u32> = places.iter().map(|&(host, _)| host).collect();
        let own_host = host_of[me] as usize;
        let count = |cores: &Cores| cores.iter().map(|word| word.count_ones() as usize).sum::<usize>();
        Ok(Self {
            hosts: HostMap::new(&host_of),
            plan: Plan::new(&hosts.iter().map(|host| (&host.needs, host.len())).collect::<Vec<_>>())?,
            programs: Programs::new(places.iter().map(|&(_, program)| program)),
            crowded: machines.values().any(|(cores, pes)| *pes > count(cores)),
            debugged: hosts.iter().any(|host| host.debugged),
            sanitized: hosts.iter().any(|host| host.sanitized),
            cores: hosts[own_host].cores,
            interfaces: if hosts.len() > 1 { choose_interfaces(hosts, own_host)? } else { Choices::default() },
        })
    }
}

fn choose_interfaces(hosts: &[Summary], own_host: usize) -> Result<Choices, String> {
    let leaders: Vec<usize> = hosts.iter().map(|host| host.steps[0].0).collect();
    let one_network = hosts.iter().all(|host| host.surroundings.network == hosts[0].surroundings.network);
    let hosts: Vec<Vec<Interface>> = hosts.iter().map(|host| host.surroundings.interfaces.clone()).collect();
    let plans = shmem_ofi::plans(&hosts, one_network);
    if plans.is_empty() {
        let (first, other) = (&hosts[0], hosts.iter().rfind(|other| **other != hosts[0]).unwrap_or(&hosts[0]));
        return Err(format!("the hosts have no network in common: one has {}, and another {}", first[0], other[0]));
    }
    let choice = |plan: &Vec<usize>| Choice {
        adapters: shmem_ofi::adapters(&hosts[own_host], plan[own_host]),
        needs_survey: hosts.iter().zip(plan).any(|(host, &chosen)| shmem_ofi::adapters(host, chosen).len() > 1),
    };
    let lack = if hosts[0][plans[0][0]].is_hardware() { None } else { explain_lack(&hosts, &leaders) };
    Ok(Choices { all: plans.iter().map(choice).collect(), lack })
}

fn explain_lack(hosts: &[Vec<Interface>], leaders: &[usize]) -> Option<String> {
    let best = hosts.iter().map(|host| &host[0]).find(|best| best.is_hardware())?;
    Some(match hosts.iter().position(|host| host.iter().all(|theirs| theirs.provider != best.provider)) {
        Some(host) => format!("the host of PE {} has no {}: run oshinfo there", leaders[host], best.provider),
        None => format!("the hosts have no addresses for {} that lead to each other", best.provider),
    })
}
