//! The first round of start-up: each PE's card, and the roster that PE 0 makes of them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;

use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::memory::program::{Program, Programs};
use crate::memory::sizing::{Needs, Plan};
use crate::placement::HostMap;
use crate::settings::Settings;

/// The version, and a hash of the runtime's sources. PEs read each other's memory and messages with no translation, so
/// any change to the sources may break a job that mixes builds.
static BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("FERRITE_SOURCES"));

/// The first value that a PE publishes. Every build can read this much of it, so its form must never change.
#[derive(Serialize, Deserialize)]
pub struct Stamped {
    build: String,
    contents: Vec<u8>,
}

impl Stamped {
    pub fn new(contents: &impl Serialize) -> Self {
        Self { build: own_build().to_owned(), contents: postcard::to_stdvec(contents).expect("it can be encoded") }
    }

    /// The contents that `pe` published. The error is a line for the user.
    pub fn open<T: DeserializeOwned>(&self, pe: usize) -> Result<T, String> {
        let contents = (self.build == own_build()).then(|| postcard::from_bytes(&self.contents).ok()).flatten();
        contents.ok_or_else(|| {
            let (theirs, ours) = (shmem_report::printable(&self.build), own_build());
            format!("PE {pe} runs build {theirs} of Ferrite, and this PE build {ours}: use one build on all hosts, and link static programs again")
        })
    }
}

/// The text stays whole in the library, where `strings` finds it.
fn own_build() -> &'static str {
    std::hint::black_box(BUILD)
}

#[derive(Serialize, Deserialize)]
pub struct Card {
    /// Hashes of the boot id; of that and the network namespace; and of those and the host's name.
    machine: u64,
    network: u64,
    host: u64,
    /// The name of the PE's rendezvous socket.
    pub socket: u128,
    pub cores: [u64; 16],
    needs: Needs,
    program: Program,
    debugged: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Roster {
    pub hosts: HostMap,
    pub secret: u64,
    pub plan: Plan,
    pub programs: Programs,
    pub crowded: bool,
    /// Whether all PEs share a network namespace, and so loopback.
    pub one_network: bool,
    pub debugged: bool,
    /// PE 0's setting, as the whole job must take one route.
    pub provider_atomics: bool,
}

fn random<T: bytemuck::Pod>() -> T {
    let mut value = T::zeroed();
    getrandom::fill(bytemuck::bytes_of_mut(&mut value)).expect("the kernel gives random bytes");
    value
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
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

impl Card {
    pub fn new(settings: &Settings, rank: usize) -> Self {
        let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        let machine = hash(read("/proc/sys/kernel/random/boot_id"));
        let network = hash((machine, std::fs::metadata("/proc/self/ns/net").map(|file| file.ino()).ok()));
        let pretend = settings.split_hosts.as_ref().map(|counts| pretend_host(counts, rank));
        let (allowed, mut cores) = (rustix::thread::sched_getaffinity(None).unwrap_or_default(), [0; 16]);
        (0..64 * cores.len())
            .filter(|&core| allowed.is_set(core))
            .for_each(|core| cores[core / 64] |= 1 << (core % 64));
        let traced = |line: &str| line.strip_prefix("TracerPid:").is_some_and(|pid| pid.trim() != "0");
        Self {
            machine,
            network,
            host: hash((network, crate::failure::host_name(), pretend)),
            socket: random(),
            cores,
            needs: Needs::of_this_process(settings),
            program: Program::of_this_process(),
            debugged: read("/proc/self/status").lines().any(traced),
        }
    }
}

impl Roster {
    /// The error is a line for the user.
    pub fn new(cards: &[Card], settings: &Settings) -> Result<Self, String> {
        // The index and number of PEs of each host, and the cores and number of PEs of each machine.
        let mut hosts = FxHashMap::<u64, (u32, usize)>::default();
        let mut machines = FxHashMap::<u64, ([u64; 16], usize)>::default();
        for card in cards {
            let next = hosts.len() as u32;
            hosts.entry(card.host).or_insert((next, 0)).1 += 1;
            let (cores, pes) = machines.entry(card.machine).or_default();
            cores.iter_mut().zip(card.cores).for_each(|(all, own)| *all |= own);
            *pes += 1;
        }
        let needs: Vec<_> = cards.iter().map(|card| (&card.needs, hosts[&card.host].1)).collect();
        let count = |cores: &[u64; 16]| cores.iter().map(|word| word.count_ones() as usize).sum::<usize>();
        Ok(Self {
            hosts: HostMap::new(&cards.iter().map(|card| hosts[&card.host].0).collect::<Vec<_>>()),
            secret: random(),
            plan: Plan::new(&needs)?,
            programs: Programs::new(cards.iter().map(|card| &card.program)),
            crowded: machines.values().any(|(cores, pes)| *pes > count(cores)),
            one_network: cards.iter().all(|card| card.network == cards[0].network),
            debugged: cards.iter().any(|card| card.debugged),
            provider_atomics: settings.provider_atomics == Some(true) && hosts.len() > 1,
        })
    }
}
