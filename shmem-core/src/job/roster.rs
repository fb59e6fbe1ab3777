//! The first round of start-up: each PE's card, and the roster that PE 0 makes of them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::memory::space::Layout;
use crate::memory::{HUGE_PAGE, globals, image::Image, limits};
use crate::placement::HostMap;
use crate::settings::{LARGEST_HEAP, Settings};

#[derive(Serialize, Deserialize)]
pub struct Card {
    /// Hashes of the boot id; of that and the network namespace; and of those and the host's name.
    machine: u64,
    network: u64,
    host: u64,
    /// The name of the PE's rendezvous socket.
    pub socket: u128,
    pub cores: [u64; 16],
    memory: usize,
    address_space: usize,
    file_size: usize,
    wanted_heap: Option<usize>,
    globals: usize,
    globals_shared: bool,
    debugged: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Roster {
    pub hosts: HostMap,
    pub secret: u64,
    pub layout: Layout,
    /// Whether the user chose the heap's size, which then may not shrink.
    pub heap_is_chosen: bool,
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
            memory: limits::memory(),
            address_space: limits::address_space(),
            file_size: limits::file_size(),
            wanted_heap: settings.symmetric_size,
            globals: Image::of_executable().on_segment().len(),
            globals_shared: globals::segment().is_some(),
            debugged: read("/proc/self/status").lines().any(traced),
        }
    }
}

impl Roster {
    pub fn new(cards: &[Card], settings: &Settings) -> Self {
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
        let globals = cards.iter().map(|card| card.globals).max().unwrap_or(0).next_multiple_of(HUGE_PAGE);
        // A PE maps the segments of its whole host, in at most half of its address space. Scratch takes a third.
        let share_of = |card: &Card| {
            let pes = hosts[&card.host].1;
            let segment = (card.address_space / 2 / pes).min(card.file_size).saturating_sub(globals);
            (card.memory / pes).min(segment / 3 * 2)
        };
        let share = cards.iter().map(share_of).min().unwrap_or(0).clamp(2 * HUGE_PAGE, LARGEST_HEAP);
        // The margin is for alignment and the padding of large blocks, so that blocks of the size that was asked for
        // fit.
        let chosen = cards.iter().filter_map(|card| card.wanted_heap).max().map(|size| size / 16 * 17 + 17);
        let layout = Layout {
            globals,
            scratch: share / 2 / HUGE_PAGE * HUGE_PAGE,
            heap: chosen.map_or(share / HUGE_PAGE * HUGE_PAGE, |size| size.next_multiple_of(HUGE_PAGE)),
            globals_shared: cards.iter().all(|card| card.globals_shared),
        };
        let count = |cores: &[u64; 16]| cores.iter().map(|word| word.count_ones() as usize).sum::<usize>();
        Self {
            hosts: HostMap::new(&cards.iter().map(|card| hosts[&card.host].0).collect::<Vec<_>>()),
            secret: random(),
            layout,
            heap_is_chosen: chosen.is_some(),
            crowded: machines.values().any(|(cores, pes)| *pes > count(cores)),
            one_network: cards.iter().all(|card| card.network == cards[0].network),
            debugged: cards.iter().any(|card| card.debugged),
            provider_atomics: settings.provider_atomics == Some(true) && hosts.len() > 1,
        }
    }
}
