//! Chooses the layout of the job's segments from the limits of all its PEs, and remembers which limit decided.

use std::fmt::{self, Display};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::image::Image;
use super::limits::{self, Limit, Size, Source};
use super::space::Layout;
use super::{HUGE_PAGE, globals};
use crate::settings::{HugePages, LARGEST_HEAP, Settings};

/// What a PE, or the most demanding of several, needs of its segment, and what limits it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Needs {
    memory: Limit,
    address_space: usize,
    file_size: usize,
    wanted_heap: Option<usize>,
    wants_pool: bool,
    globals: usize,
    globals_shared: bool,
    /// The constants that get a copy in scratch space.
    relocated: usize,
}

impl Needs {
    pub fn of_this_process(settings: &Settings) -> Self {
        let image = Image::of_executable();
        Self {
            memory: limits::tightest_on_memory(),
            address_space: limits::address_space(),
            file_size: limits::file_size(),
            wanted_heap: settings.symmetric_size,
            wants_pool: settings.huge_pages == Some(HugePages::Hugetlbfs),
            globals: image.on_segment().len(),
            globals_shared: globals::segment().is_some(),
            relocated: image.relocated.iter().map(|range| range.len()).sum(),
        }
    }

    pub fn combine(self, other: Self) -> Self {
        Self {
            memory: self.memory.min(other.memory),
            address_space: self.address_space.min(other.address_space),
            file_size: self.file_size.min(other.file_size),
            wanted_heap: self.wanted_heap.max(other.wanted_heap),
            wants_pool: self.wants_pool || other.wants_pool,
            globals: self.globals.max(other.globals),
            globals_shared: self.globals_shared && other.globals_shared,
            relocated: self.relocated.max(other.relocated),
        }
    }
}

/// The margin is for alignment and the padding of large blocks, so that blocks of the size that was asked for fit.
fn heap_for(wanted: usize) -> usize {
    (wanted / 16 * 17 + 17).next_multiple_of(HUGE_PAGE)
}

fn least_scratch(relocated: usize) -> usize {
    (relocated + HUGE_PAGE / 2).next_multiple_of(HUGE_PAGE)
}

/// Where `ulimit -v` lets a PE map the heaps of only so many others, a machine's PEs form several hosts.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Grouping {
    /// Up to so many PEs stay one host, as the network is far slower than shared memory.
    whole: usize,
    /// More form hosts of at most so many, which leaves half of the addresses to the program and the provider.
    part: usize,
}

impl Grouping {
    /// `None` if a job of `pes` needs none, or none would help.
    pub fn of_this_process(settings: &Settings, pes: usize) -> Option<Self> {
        let heap = heap_for(settings.symmetric_size.filter(|_| limits::address_space() != usize::MAX)?);
        let Needs { address_space, globals, relocated, .. } = Needs::of_this_process(settings);
        let segment = globals.next_multiple_of(HUGE_PAGE) + least_scratch(relocated) + heap;
        let [whole, part] = [address_space / 8 * 7, address_space / 2].map(|room| (room / segment).max(1));
        (segment < address_space && whole < pes).then_some(Self { whole, part })
    }

    /// The number of a PE's host among those of its machine, which has so many `slots`.
    pub fn host_of(self, slot: usize, slots: usize) -> usize {
        if slots <= self.whole { 0 } else { slot * slots.div_ceil(self.part) / slots }
    }
}

/// The limit that decided a size, and the PEs of the host where it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cause {
    limit: Limit,
    pes: usize,
}

impl Cause {
    pub fn cure(self) -> &'static str {
        match self.limit.source {
            Source::Setting => "raise SHMEM_SYMMETRIC_SIZE, or unset it",
            Source::Ram => "use fewer PEs on each host, or set SHMEM_SYMMETRIC_SIZE",
            Source::Cgroup => "ask for more memory, use fewer PEs on each host, or set SHMEM_SYMMETRIC_SIZE",
            Source::Commit => "use fewer PEs on each host, or have vm.overcommit_ratio raised",
            Source::Valgrind => "set SHMEM_SYMMETRIC_SIZE",
            Source::AddressSpace if self.pes == 1 => "raise ulimit -v",
            Source::AddressSpace | Source::Mapping => "raise ulimit -v, or use fewer PEs on each host",
            Source::FileSize => "raise ulimit -f",
        }
    }
}

impl Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let size = Size(self.limit.bytes);
        let pes = if self.pes == 1 { "1 PE".to_owned() } else { format!("{} PEs", self.pes) };
        match self.limit.source {
            Source::Setting => write!(f, "SHMEM_SYMMETRIC_SIZE ({size}, and a margin)"),
            Source::Ram => write!(f, "a host's RAM ({size}) over its {pes}"),
            Source::Cgroup => write!(f, "a cgroup's memory limit ({size}) over its host's {pes}"),
            Source::Commit => write!(f, "a host's commit limit ({size}, with vm.overcommit_memory=2) over its {pes}"),
            Source::Valgrind => write!(f, "the default under valgrind ({size}) over a host's {pes}"),
            Source::AddressSpace if self.pes == 1 => write!(f, "ulimit -v ({size})"),
            Source::AddressSpace => write!(f, "ulimit -v ({size}), as each PE maps the memory of its host's {pes}"),
            Source::FileSize => write!(f, "ulimit -f ({size}), which also limits shared memory"),
            Source::Mapping => write!(f, "the addresses that were free for mapping the memory of a host's {pes}"),
        }
    }
}

/// What decided the sizes of the heap and of scratch space.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Causes {
    pub heap: Cause,
    pub scratch: Cause,
}

/// How much of the heap's end neighbours map too, for the blocks of teams, groups and single PEs.
fn near_top(near: usize) -> usize {
    (near / 4).next_multiple_of(HUGE_PAGE)
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Plan {
    pub layout: Layout,
    pub causes: Causes,
    /// Whether the heap comes from hugetlbfs.
    pub uses_pool: bool,
    /// How much of the heap's start neighbours map, where `ulimit -v` does not let them map it all.
    near: Option<usize>,
    least_scratch: usize,
}

impl Plan {
    /// From each host's needs, with its number of PEs. The error is a line for the user.
    pub fn new(all: &[(&Needs, usize)]) -> Result<Self, String> {
        let most = |need: fn(&Needs) -> usize| all.iter().map(|(needs, _)| need(needs)).max().unwrap_or(0);
        let globals = most(|needs| needs.globals).next_multiple_of(HUGE_PAGE);
        let least_scratch = least_scratch(most(|needs| needs.relocated));
        // A PE maps the segments of its whole host, in at most half of its address space. Scratch takes a third.
        let shares_of = |&(needs, pes): &(&Needs, usize)| {
            let heap_in = |segment: usize| segment.saturating_sub(globals) / 3 * 2;
            let cause = |bytes, source| Cause { limit: Limit { bytes, source }, pes };
            [
                (needs.memory.bytes / pes, Cause { limit: needs.memory, pes }),
                (heap_in(needs.address_space / 2 / pes), cause(needs.address_space, Source::AddressSpace)),
                (heap_in(needs.file_size), cause(needs.file_size, Source::FileSize)),
            ]
        };
        let (share, cause) = all.iter().flat_map(shares_of).min().unwrap_or_default();
        let share = share.clamp(2 * HUGE_PAGE, LARGEST_HEAP);
        let (heap, heap_cause) = match all.iter().filter_map(|(needs, _)| needs.wanted_heap).max() {
            Some(bytes) => (heap_for(bytes), Cause { limit: Limit { bytes, source: Source::Setting }, ..cause }),
            None => (share / HUGE_PAGE * HUGE_PAGE, cause),
        };
        let scratch = (share / 2 / HUGE_PAGE * HUGE_PAGE).max(least_scratch);
        let globals_shared = all.iter().all(|(needs, _)| needs.globals_shared);
        let layout = Layout { globals, scratch, heap, globals_shared };
        let (causes, uses_pool) =
            (Causes { heap: heap_cause, scratch: cause }, all.iter().any(|host| host.0.wants_pool));
        let mut plan = Self { layout, causes, uses_pool, near: None, least_scratch };
        if heap_cause.limit.source == Source::AddressSpace {
            // The rest of the heap takes addresses only in its owner, and only while it is in use. A block that is too
            // long for the near part lies wholly behind it.
            let limits_of = |host: &(&Needs, usize)| {
                let ([memory, (_, addresses), file], behind_near) =
                    (shares_of(host), |(bytes, cause)| (heap + bytes, cause));
                [behind_near(memory), (addresses.limit.bytes, Cause { pes: 1, ..addresses }), file]
            };
            let (whole, cause) = all.iter().flat_map(limits_of).min().unwrap_or_default();
            let whole = whole.min(LARGEST_HEAP) / HUGE_PAGE * HUGE_PAGE;
            if whole > heap + near_top(heap) {
                (plan.layout.heap, plan.causes.heap, plan.near) = (whole, cause, Some(heap));
            }
        }

        let file_size = all.iter().map(|(needs, _)| needs.file_size).min().unwrap_or(usize::MAX);
        let by_file_size = Cause { limit: Limit { bytes: file_size, source: Source::FileSize }, ..cause };
        while plan.layout.len() > file_size {
            plan = plan.halved(by_file_size).ok_or_else(|| {
                let (needed, cure) = (Size(plan.layout.len()), plan.cure("raise ulimit -f"));
                format!("each PE needs {needed} of shared memory, which is more than {by_file_size}: {cure}")
            })?;
        }
        Ok(plan)
    }

    /// The offsets in the heap that neighbours do not map.
    pub fn far(&self) -> Range<usize> {
        self.near.map_or(0..0, |near| near..self.layout.heap - near_top(near))
    }

    /// The plan to try after `pe`, on a host of `pes`, could not map this one. The error is a line for the user.
    pub fn after_failure(self, pe: usize, pes: usize, error: &str) -> Result<Self, String> {
        let by_mapping = Cause { limit: Limit { bytes: 0, source: Source::Mapping }, pes };
        let cause =
            if self.causes.scratch.limit.source == Source::AddressSpace { self.causes.scratch } else { by_mapping };
        self.halved(cause).ok_or_else(|| {
            let (heap, cure) = (self.layout.heap, self.cure(cause.cure()));
            format!("PE {pe} cannot map a heap of {heap} bytes for each of its host's {pes} PEs ({error}): {cure}")
        })
    }

    /// A smaller plan, if there is one. A heap whose size the user chose does not shrink.
    fn halved(mut self, cause: Cause) -> Option<Self> {
        let (before, halve) = (self.layout.len(), |len: usize| (len / 2).next_multiple_of(HUGE_PAGE));
        (self.layout.scratch, self.causes.scratch) = (halve(self.layout.scratch).max(self.least_scratch), cause);
        if !self.heap_is_chosen() {
            (self.layout.heap, self.causes.heap) = (halve(self.layout.heap), cause);
            self.near = self.near.map(halve).filter(|&near| near + near_top(near) < self.layout.heap);
        }
        (self.layout.len() < before).then_some(self)
    }

    fn heap_is_chosen(&self) -> bool {
        self.causes.heap.limit.source == Source::Setting
    }

    fn cure(&self, cure: &str) -> String {
        if self.heap_is_chosen() { format!("lower SHMEM_SYMMETRIC_SIZE, or {cure}") } else { cure.to_owned() }
    }
}
