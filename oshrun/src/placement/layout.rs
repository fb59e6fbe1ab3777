//! Works out each PE's host, program and binding from the options and the allocation.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::deal::{self, Seats, WHOLE_HOST};
use super::lists::{Lists, ProgramLists};
use super::pool::{self, Base, Offer, Pool};
use super::survey::{Question, Survey};
use super::wishes::Wishes;
use super::{MAX_PES_PER_HOST, Placement};
use crate::agent::binding::{Request, Unit};
use crate::hosts::rank_file::Place;
use crate::hosts::{Dialect, MAX_PES};
use crate::options::Options;
use crate::options::policy::{MapBy, Ranking};
use crate::remote_shell::Launcher;
use crate::scheduler::Scheduler;

pub struct Layout {
    pub placement: Placement,
    pub launcher: Launcher,
    /// The number of PEs of each program. A program's PEs follow those of the one before.
    pub sizes: Vec<usize>,
    /// For each of the placement's hosts.
    pub bindings: Vec<Request>,
}

struct Planner<'a> {
    options: &'a Options,
    wishes: &'a Wishes,
    lists: &'a Lists,
    launcher: Launcher,
    pool: Pool,
    /// The allocation, or else the default hostfile.
    base: Vec<Offer>,
    /// What to say of a host outside the allocation, if that cannot be reached.
    bounds: Option<String>,
    /// For each PE so far, its host in the pool.
    host_of: Vec<usize>,
    /// How far MPICH's order has walked down each list.
    walked: HashMap<Vec<Offer>, usize>,
    /// How many of a unit each surveyed host has.
    counts: HashMap<(usize, Unit), usize>,
}

impl Layout {
    pub fn new(options: &Options) -> Result<Layout> {
        let wishes = Wishes::new(options)?;
        let scheduler = Scheduler::detect(options.reaching.rmk.as_deref());
        let launcher = Launcher::choose(&options.reaching, scheduler.or(Scheduler::detect(None)))?;
        let lists = Lists::read(options, &wishes, scheduler)?;
        let mut pool = Pool::new(lists.names()?);
        let nothing = Base { offers: &[], bounds: None };
        let base = match (&lists.allocation[..], &lists.default[..]) {
            ([], []) => Vec::new(),
            ([], default) => pool.choose(default, nothing, lists.bare_means_all(default))?,
            (allocation, _) => pool.choose(allocation, nothing, false)?,
        };
        let bounded = scheduler.filter(|_| launcher.reaches_only_the_allocation() && !lists.allocation.is_empty());
        let bounds = bounded.map(|name| format!("the {name} allocation: leave it out, or add --launcher ssh"));
        let (host_of, walked, counts) = Default::default();
        let mut planner =
            Planner { options, wishes: &wishes, lists: &lists, launcher, pool, base, bounds, host_of, walked, counts };
        let sizes = match &lists.places {
            Some(places) => planner.follow(places)?,
            None => planner.place_programs()?,
        };
        planner.finish(sizes)
    }
}

impl Planner<'_> {
    /// The offers of the hosts that a program names itself. Its host list chooses among those of its hostfile.
    fn own_offers(&mut self, ProgramLists { file, list, pes }: &ProgramLists) -> Result<Option<Vec<Offer>>> {
        let base = Base { offers: &self.base, bounds: self.bounds.as_deref() };
        let is_by_line = self.wishes.mapping.by == MapBy::Lines;
        let mut offers = None;
        if !file.is_empty() {
            offers = Some(self.pool.choose(file, base, self.lists.bare_means_all(file) && !is_by_line)?);
        }
        if !list.is_empty() {
            let in_file = offers.as_deref().map(|offers| Base { offers, bounds: Some("the hostfile: add it there") });
            // Open MPI's manual gives such a name the file's slots. Its program gives it one, and scripts count on that.
            let takes_files_slots = in_file.is_some() && pes.is_none_or(|pes| pes > list.len());
            offers = Some(self.pool.choose(list, in_file.unwrap_or(base), takes_files_slots)?);
        }
        Ok(offers)
    }

    /// The offers for a program that names no hosts: the allocation's, or else those that the other programs name.
    fn common_offers(&mut self) -> Result<Vec<Offer>> {
        let mut lists: Vec<Vec<Offer>> = Vec::new();
        if self.base.is_empty() || self.lists.dialect == Dialect::Mpich {
            for program in &self.lists.programs {
                lists.extend(self.own_offers(program)?.filter(|offers| !lists.contains(offers)));
            }
        }
        Ok(match &lists[..] {
            [] if self.base.is_empty() => {
                let host = self.pool.place("localhost");
                let counts_cores = self.wishes.mapping.width.is_some()
                    || self.wishes.within.is_some()
                    || self.wishes.mapped_unit().is_some_and(|unit| unit != Unit::Hwthread);
                let slots = if counts_cores { None } else { Some(std::thread::available_parallelism()?.get()) };
                vec![Offer { host, slots }]
            }
            [] => self.base.clone(),
            [only] => only.clone(),
            _ => pool::merge(&lists.iter().flat_map(|offers| pool::add_up(offers)).collect::<Vec<_>>(), usize::max),
        })
    }

    /// Places the PEs as a rank file says, and returns the sizes of the programs.
    fn follow(&mut self, places: &[Place]) -> Result<Vec<usize>> {
        let wanted: Vec<Option<usize>> = self.lists.programs.iter().map(|program| program.pes).collect();
        let sizes: Vec<usize> = match wanted[..] {
            [None] => vec![places.len()],
            _ => wanted.into_iter().collect::<Option<_>>().context("with several programs, give each its own -n")?,
        };
        let (pes, lines) = (sizes.iter().sum(), places.len());
        ensure!(pes <= lines, "the job has {pes} PEs, but its file of ranks has only {lines}: add lines, or lower -n");

        let named = self.own_offers(&self.lists.programs[0])?;
        let base = match &named {
            Some(offers) => Base { offers, bounds: Some("the list of hosts, but the rank file names it") },
            None => Base { offers: &self.base, bounds: self.bounds.as_deref() },
        };
        let entries: Vec<_> = places[..pes].iter().map(|place| place.host.clone()).collect();
        for offer in self.pool.choose(&entries, base, false)? {
            self.host_of.push(offer.host);
            self.pool.hosts[offer.host].used += 1;
        }
        Ok(sizes)
    }

    /// Places each program in turn, and returns their sizes.
    fn place_programs(&mut self) -> Result<Vec<usize>> {
        let lacks_hosts = |program: &ProgramLists| program.file.is_empty() && program.list.is_empty();
        let common = if self.lists.programs.iter().any(lacks_hosts) { self.common_offers()? } else { Vec::new() };
        let is_by_line = self.wishes.mapping.by == MapBy::Lines;
        let walks = is_by_line || (self.lists.dialect == Dialect::Mpich && !self.wishes.are_open_mpis());
        let mut sizes = Vec::new();
        for program in &self.lists.programs {
            let has_size = program.pes.is_some() || !lacks_hosts(program) || self.lists.programs.len() == 1;
            ensure!(has_size || self.lists.dialect == Dialect::Mpich, "with several programs, give each its own -n");
            let mut offers = self.own_offers(program)?.unwrap_or_else(|| common.clone());
            if self.wishes.mapping.skips_this_host {
                offers.retain(|offer| !self.pool.is_here(offer.host));
                ensure!(!offers.is_empty(), "no host is left without this one: name others, or drop --nolocal");
            }
            offers.retain(|offer| offer.slots != Some(0));
            ensure!(!offers.is_empty(), "no host has a slot");
            let hosts = if walks { self.walk(offers, program.pes)? } else { self.fill(&offers, program.pes)? };
            hosts.iter().for_each(|&host| self.pool.hosts[host].used += 1);
            sizes.push(hosts.len());
            self.host_of.extend(hosts);
        }
        Ok(sizes)
    }

    /// MPICH's order, and that of Open MPI's `seq`.
    fn walk(&mut self, mut offers: Vec<Offer>, pes: Option<usize>) -> Result<Vec<usize>> {
        let is_by_line = self.wishes.mapping.by == MapBy::Lines;
        if self.wishes.slots_per_host.is_some() {
            offers.dedup_by_key(|offer| offer.host);
        }
        let slots = if is_by_line { vec![1; offers.len()] } else { self.slots(&offers)? };
        let pes = self.checked_size(pes.unwrap_or(slots.iter().sum()))?;
        let walked = self.walked.entry(offers.clone()).or_default();
        let taken = std::mem::replace(walked, *walked + pes);
        let lines = offers.len();
        ensure!(!is_by_line || taken + pes <= lines, "--map-by seq needs a line for each PE, and there are {lines}");
        Ok(deal::by_lines(&slots, taken, pes).into_iter().map(|line| offers[line].host).collect())
    }

    /// Open MPI's order.
    fn fill(&mut self, offers: &[Offer], pes: Option<usize>) -> Result<Vec<usize>> {
        let offers = pool::add_up(offers);
        let mapping = &self.wishes.mapping;
        let is_capped = mapping.keeps_to_slots || matches!(mapping.by, MapBy::PerUnit(..));
        // One host takes all PEs, whatever its slots.
        let slots = match pes {
            Some(pes) if offers.len() == 1 && !is_capped => vec![pes],
            _ => self.slots(&offers)?,
        };
        let spanned = self.wishes.mapped_unit().filter(|_| mapping.spans_hosts);
        let map_turns = match (mapping.by, spanned) {
            (MapBy::Units(_), Some(unit)) => self.count(&offers, unit)?,
            (MapBy::Node, _) => vec![1; offers.len()],
            (MapBy::Units(_) | MapBy::Slot | MapBy::Unstated, None) if mapping.spans_hosts => vec![1; offers.len()],
            _ => vec![WHOLE_HOST; offers.len()],
        };
        let rank_turns = match self.wishes.ranking {
            Some(Ranking::Node) => vec![1; offers.len()],
            Some(Ranking::Span(unit)) => {
                self.count(&offers, unit.or(self.wishes.mapped_unit()).unwrap_or(Unit::Host))?
            }
            _ => vec![WHOLE_HOST; offers.len()],
        };
        let seats = |place: usize| {
            let host = &self.pool.hosts[offers[place].host];
            let own_slots = offers[place].slots.filter(|_| mapping.keeps_to_slots);
            let most = [host.limit, is_capped.then_some(slots[place]), own_slots].into_iter().flatten().min();
            let room = most.map_or(usize::MAX, |most| most.saturating_sub(host.used));
            let free = slots[place].saturating_sub(host.used).min(room);
            Seats { free, room, map_turn: map_turns[place], rank_turn: rank_turns[place] }
        };
        let seats: Vec<Seats> = (0..offers.len()).map(seats).collect();
        let pes = self.checked_size(pes.unwrap_or(seats.iter().map(|host| host.free).sum()))?;
        let cure = match mapping.by {
            MapBy::PerUnit(each, unit) => format!("with {each} PEs for each {unit}, add hosts or lower -n"),
            _ if mapping.keeps_to_slots => "add slots, lower -n or drop --nooversubscribe".into(),
            _ => "add hosts, lower -n or raise max_slots".into(),
        };
        let dealt = deal::by_slots(&seats, pes).map_err(|error| anyhow::anyhow!("{error}; {cure}"))?;
        Ok(dealt.into_iter().map(|place| offers[place].host).collect())
    }

    fn checked_size(&self, pes: usize) -> Result<usize> {
        ensure!(pes > 0, "no slot is left for a program: give it -n");
        let all = self.host_of.len() + pes;
        ensure!(all <= MAX_PES, "{all} PEs are more than the limit of {MAX_PES}");
        Ok(pes)
    }

    fn slots(&mut self, offers: &[Offer]) -> Result<Vec<usize>> {
        if let MapBy::PerUnit(each, unit) = self.wishes.mapping.by {
            return Ok(self.count(offers, unit)?.into_iter().map(|units| units * each).collect());
        }
        if let Some(slots) = self.wishes.slots_per_host {
            return Ok(vec![slots; offers.len()]);
        }
        let unknown: Vec<Offer> = offers.iter().filter(|offer| offer.slots.is_none()).copied().collect();
        let width = self.wishes.mapping.width.unwrap_or(1);
        let mut found = self.count(&unknown, self.wishes.cpu_unit())?.into_iter().map(|cpus| (cpus / width).max(1));
        Ok(offers.iter().filter_map(|offer| offer.slots.or_else(|| found.next())).collect())
    }

    /// How many of a unit each host has. The hosts are asked the first time.
    fn count(&mut self, offers: &[Offer], unit: Unit) -> Result<Vec<usize>> {
        if unit == Unit::Host {
            return Ok(vec![1; offers.len()]);
        }
        let hosts = pool::add_up(offers).into_iter().map(|offer| offer.host);
        let unknown: Vec<usize> = hosts.filter(|&host| !self.counts.contains_key(&(host, unit))).collect();
        if !unknown.is_empty() {
            let survey = Survey {
                question: Question { unit, within: self.wishes.within.clone() },
                here: self.pool.names.here.clone(),
                hosts: unknown.iter().map(|&host| self.pool.hosts[host].name.clone()).collect(),
                launcher: self.launcher.clone().with_ports(self.pool.ports()),
                timeout: self.options.tools.timeout(),
            };
            let answers = survey.run().with_context(|| format!("cannot count each host's {unit}s"))?;
            self.counts.extend(unknown.into_iter().map(|host| (host, unit)).zip(answers));
        }
        Ok(offers.iter().map(|offer| self.counts[&(offer.host, unit)]).collect())
    }

    fn finish(self, sizes: Vec<usize>) -> Result<Layout> {
        // The placement has only the hosts with PEs, in the order of their first ones.
        let (mut used, mut places) = (Vec::new(), HashMap::new());
        let mut place_of = |&host: &usize| {
            *places.entry(host).or_insert_with(|| {
                used.push(&self.pool.hosts[host]);
                used.len() - 1
            })
        };
        let host_of = self.host_of.iter().map(&mut place_of).collect();
        let hosts = used.iter().map(|host| host.name.clone()).collect();
        let placement = Placement { here: self.pool.names.here.clone(), hosts, host_of };

        let mut bindings = Vec::new();
        for (host, ranks) in used.into_iter().zip(placement.ranks_by_host()) {
            let (name, count) = (&host.name, ranks.len());
            ensure!(count <= MAX_PES_PER_HOST, "{count} PEs on {name} are more than the limit of {MAX_PES_PER_HOST}");
            if let Some(limit) = host.limit {
                ensure!(count <= limit, "{count} PEs on {name} are more than its max_slots={limit}: raise that");
            }
            bindings.push(match &self.lists.places {
                Some(places) => Request::Listed(ranks.iter().map(|&rank| places[rank].cpus.clone()).collect()),
                None => self.wishes.request(count, host.binding.as_deref(), host.cores.as_deref())?,
            });
        }
        Ok(Layout { placement, launcher: self.launcher.with_ports(self.pool.ports()), sizes, bindings })
    }
}
