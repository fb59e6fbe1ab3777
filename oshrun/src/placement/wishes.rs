//! What the placing options ask for when taken together. Those that contradict each other are refused here.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use crate::agent::binding::{CpuList, Group, Map, Numbering, Order, Request, Rule, Target, Unit};
use crate::options::Options;
use crate::options::policy::{BindTo, Binding, MapBy, Mapping, Ranking};

pub struct Wishes {
    /// With the options that are older spellings of its parts folded in.
    pub mapping: Mapping,
    /// Slots for every host, in place of its own.
    pub slots_per_host: Option<usize>,
    pub ranking: Option<Ranking>,
    pub rank_file: Option<PathBuf>,
    pub rank_file_numbering: Numbering,
    /// The only CPUs that the job may use on each host.
    pub within: Option<CpuList>,
    binding: Option<Binding>,
    binds_as_mpich: bool,
}

impl Wishes {
    pub fn new(options: &Options) -> Result<Wishes> {
        let given = &options.placing;
        let mut mapping = given.map_by.clone().unwrap_or_default();
        let (mut binding, mut ranking) = (given.bind_to.clone(), given.rank_by);
        let to = |to| Binding { to, may_overload: false, is_optional: false };

        let is_ppr = matches!(mapping.by, MapBy::PerUnit(..));
        let counts = [given.ppn.is_some(), given.npernode.is_some(), given.npersocket.is_some(), is_ppr];
        let agree = given.ppn.or(given.npernode).is_some_and(|each| mapping.by == MapBy::PerUnit(each, Unit::Host));
        ensure!(
            counts.iter().filter(|&&given| given).count() <= 1 + usize::from(agree),
            "the PEs of a host are counted twice: keep one of --ppn, -N, --npersocket and --map-by ppr"
        );
        if mapping.by == MapBy::Node {
            ranking = ranking.or(Some(Ranking::Node));
        }
        if let Some(each) = given.npersocket {
            mapping.by = MapBy::PerUnit(each, Unit::Package);
        }
        if let Some(width) = given.cpus_per_proc {
            ensure!(*mapping.width.get_or_insert(width) == width, "--cpus-per-proc and PE=N differ: keep one");
        }
        mapping.keeps_to_slots |= given.nooversubscribe;
        mapping.skips_this_host |= given.nolocal;
        let binds_to_hwthreads = binding.as_ref().and_then(group_of).is_some_and(|group| group.unit == Unit::Hwthread);
        let maps_to_hwthreads =
            matches!(mapping.by, MapBy::Units(Group { unit: Unit::Hwthread, .. }) | MapBy::PerUnit(_, Unit::Hwthread));
        // For Open MPI, to name hardware threads at all makes them the CPUs that slots and lists count.
        mapping.counts_hwthreads |= given.use_hwthread_cpus || binds_to_hwthreads || maps_to_hwthreads;

        let lists = [&given.cpu_set, &given.cpu_list, &mapping.cpu_list];
        ensure!(
            lists.iter().flat_map(|list| list.iter()).count() <= 1,
            "keep one of --cpu-set, --cpu-list and pe-list"
        );
        let numbering = if mapping.counts_hwthreads { Numbering::Hwthreads } else { Numbering::Cores };
        let within = lists.into_iter().flatten().next().map(|list| list.clone().numbered(numbering));
        if mapping.is_ordered {
            binding =
                Some(Binding { to: BindTo::CpuList { is_ordered: true }, ..binding.unwrap_or(to(BindTo::Share)) });
        } else if within.is_some() && given.cpu_set.is_none() && mapping.width.is_none() {
            binding = binding.or(Some(to(BindTo::CpuList { is_ordered: false })));
        }

        let rank_file = match mapping.by {
            MapBy::RankFile => mapping.file.clone().or(given.rankfile.clone()),
            _ => given.rankfile.clone(),
        };
        ensure!(mapping.by != MapBy::RankFile || rank_file.is_some(), "write --map-by rankfile:file=FILE");
        if rank_file.is_some() {
            let is_alone = matches!(mapping.by, MapBy::Unstated | MapBy::RankFile | MapBy::Slot)
                && !counts.contains(&true)
                && matches!(ranking, None | Some(Ranking::Slot))
                && (mapping.width, &within, mapping.skips_this_host) == (None, &None, false);
            ensure!(is_alone, "a rank file places every PE: drop the other options that map, number or count PEs");
        }
        let is_by_line = mapping.by == MapBy::Lines;
        ensure!(!is_by_line || !counts.contains(&true), "--map-by seq gives each line one PE: drop the count per host");
        ensure!(!is_by_line || ranking.is_none(), "--map-by seq numbers the PEs by line: drop --rank-by");
        let rank_file_numbering = match (given.physical_rankfile, mapping.counts_hwthreads) {
            (true, true) => Numbering::Kernel,
            (true, false) => Numbering::KernelCores,
            (false, _) => numbering,
        };
        if let (Some(each), MapBy::Unstated | MapBy::Slot | MapBy::Node) = (given.npernode, mapping.by) {
            mapping.by = MapBy::PerUnit(each, Unit::Host);
        }
        let wishes = Wishes {
            mapping,
            slots_per_host: given.ppn.or(given.npernode),
            ranking,
            rank_file,
            rank_file_numbering,
            within,
            binding,
            binds_as_mpich: options.spellings.binds_as_mpich(),
        };
        wishes.request(0, None, None)?;
        Ok(wishes)
    }

    /// Whether the user has left the whole placement to us.
    pub fn are_none(&self) -> bool {
        self.mapping == Mapping::default()
            && (self.slots_per_host, self.ranking, &self.rank_file) == (None, None, &None)
            && (&self.within, &self.binding) == (&None, &None)
    }

    pub fn forbids_binding(&self) -> bool {
        self.binding.as_ref().is_some_and(|binding| binding.to == BindTo::Nothing)
    }

    /// Whether the hosts are chosen in a way that only Open MPI has.
    pub fn are_open_mpis(&self) -> bool {
        let Mapping { by, spans_hosts, keeps_to_slots, .. } = self.mapping;
        !matches!(by, MapBy::Unstated | MapBy::Units(_)) || spans_hosts || keeps_to_slots || self.ranking.is_some()
    }

    /// The part of a host to which PEs are mapped.
    pub fn mapped_unit(&self) -> Option<Unit> {
        match self.mapping.by {
            MapBy::Units(Group { unit, .. }) | MapBy::PerUnit(_, unit) if unit != Unit::Host => Some(unit),
            _ => None,
        }
    }

    pub fn cpu_unit(&self) -> Unit {
        if self.mapping.counts_hwthreads { Unit::Hwthread } else { Unit::Core }
    }

    /// The request for a host with so many PEs, which may have a binding and cores of its own.
    pub fn request(&self, pes: usize, own: Option<&Binding>, granted: Option<&CpuList>) -> Result<Request> {
        let binding = own.or(self.binding.as_ref());
        let Mapping { by, width, .. } = self.mapping;
        let map_group = if let MapBy::Units(group) = by { Some(group) } else { None };
        let bind_group = binding.and_then(group_of);
        let is_plain = width.is_none()
            && self.within.is_none()
            && self.mapped_unit() == map_group.map(|group| group.unit).filter(|&unit| unit != Unit::Host)
            && matches!(self.ranking, None | Some(Ranking::Slot | Ranking::Node));
        let has_groups = [map_group, bind_group].iter().flatten().any(|group| group.count > 1);
        let is_meant_so = (self.binds_as_mpich || own.is_some()) && is_plain && !self.are_open_mpis();

        let mpichs = match (binding.map(|binding| &binding.to), bind_group.or(map_group)) {
            (Some(BindTo::KernelOrder), _) => Some(Request::KernelOrder),
            (Some(BindTo::Listed(lists)), _) => {
                let each = lists.iter().flat_map(|(list, pes)| std::iter::repeat_n(list, *pes));
                Some(Request::Listed(each.take(pes).cloned().map(Some).collect()))
            }
            (Some(BindTo::Units(_)) | None, Some(bind)) if has_groups || is_meant_so => {
                Some(Request::Cycle { bind, map: map_group.unwrap_or(bind) })
            }
            _ => None,
        };
        match mpichs {
            Some(request) if is_plain => Ok(request),
            Some(_) => bail!("MPICH's forms of -bind-to and -map-by do not go with PE=N, ppr, --rank-by or a CPU set"),
            None => self.rule(binding, granted).map(Request::Rule),
        }
    }

    fn rule(&self, binding: Option<&Binding>, granted: Option<&CpuList>) -> Result<Rule> {
        let Mapping { by, width, counts_hwthreads, .. } = self.mapping;
        let target = match (binding.map(|binding| &binding.to), width) {
            (Some(BindTo::Nothing), _) => Target::Nothing,
            (Some(BindTo::CpuList { .. }), _) if self.within.is_none() => bail!("name the CPUs with --cpu-list"),
            (Some(BindTo::CpuList { is_ordered: true }), None | Some(1)) => Target::NextListed,
            (Some(BindTo::CpuList { is_ordered: false }), None) => Target::Nothing,
            (Some(BindTo::Units(group)), None) => Target::Unit(group.unit),
            (None, None) if self.mapped_unit().is_some() => Target::Home,
            (_, None) => Target::Share,
            (None | Some(BindTo::Share), Some(width)) => Target::Cpus(width),
            (Some(BindTo::Units(Group { unit: Unit::Core | Unit::Hwthread, .. })), Some(width)) => Target::Cpus(width),
            (_, Some(_)) => bail!("PE=N binds each PE to N cores: drop --bind-to, or give it core or hwthread"),
        };
        let packed = Map::Deal { unit: Unit::Host, each: 1 };
        let map = match (by, self.mapped_unit()) {
            (_, _) if target == Target::NextListed => packed,
            // A core cannot hold a PE of several, so Open MPI 5 lays such PEs side by side.
            (MapBy::Units(_), Some(Unit::Core | Unit::Hwthread)) if width.is_some() => packed,
            (MapBy::PerUnit(each, _), Some(unit)) => Map::Deal { unit, each },
            (_, Some(unit)) => Map::Deal { unit, each: 1 },
            (MapBy::Unstated, _) if width.is_some() => Map::Deal { unit: Unit::Numa, each: 1 },
            (MapBy::Unstated, _) => Map::Spread,
            _ if target == Target::Share => Map::Spread,
            _ => packed,
        };
        let order = match self.ranking {
            None | Some(Ranking::Slot | Ranking::Node) => Order::AsMapped,
            Some(Ranking::Fill) => Order::Fill,
            Some(Ranking::Units(unit) | Ranking::Span(Some(unit))) => Order::Round(unit),
            Some(Ranking::Span(None)) => self.mapped_unit().map_or(Order::AsMapped, Order::Round),
        };
        // PEs that are spread have no units yet to be numbered by.
        let map = match (map, order) {
            (Map::Spread, Order::Round(unit)) if !matches!(unit, Unit::Core | Unit::Hwthread) => {
                Map::Deal { unit, each: 1 }
            }
            _ => map,
        };
        Ok(Rule {
            within: self.within.as_ref().or(granted).cloned(),
            map,
            target,
            order,
            counts_hwthreads,
            may_overload: binding.is_some_and(|binding| binding.may_overload),
            is_optional: binding.is_some_and(|binding| binding.is_optional),
        })
    }
}

fn group_of(binding: &Binding) -> Option<Group> {
    if let BindTo::Units(group) = binding.to { Some(group) } else { None }
}
