//! The values of `--map-by`, `--rank-by` and `--bind-to`, in the forms of Open MPI 4, Open MPI 5 and MPICH.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};

use crate::agent::binding::{CpuList, Group, Numbering, Unit};
use crate::hosts::parse_count;
use crate::placement::MAX_PES_PER_HOST;

const UNITS: [(&str, Unit); 25] = [
    ("hwthread", Unit::Hwthread),
    ("core", Unit::Core),
    ("l1cache", Unit::L1),
    ("l1dcache", Unit::L1),
    ("l1ucache", Unit::L1),
    ("l2cache", Unit::L2),
    ("l2dcache", Unit::L2),
    ("l2ucache", Unit::L2),
    ("l3cache", Unit::L3),
    ("l3dcache", Unit::L3),
    ("l3ucache", Unit::L3),
    ("l4cache", Unit::L4),
    ("l4dcache", Unit::L4),
    ("l4ucache", Unit::L4),
    ("l5cache", Unit::L5),
    ("l5dcache", Unit::L5),
    ("l5ucache", Unit::L5),
    ("numa", Unit::Numa),
    ("numanode", Unit::Numa),
    ("socket", Unit::Package),
    ("skt", Unit::Package),
    ("package", Unit::Package),
    ("board", Unit::Host),
    ("machine", Unit::Host),
    ("node", Unit::Host),
];
const UNIT_NAMES: &str = "hwthread, core, l1cache, l2cache, l3cache, numa, socket";

/// Finds a word in any case. As in Open MPI, its start is enough where nothing else starts so.
pub(super) fn choose<T: Clone + PartialEq>(word: &str, table: &[(&str, T)]) -> Option<T> {
    let word = word.to_ascii_lowercase();
    if let Some((_, value)) = table.iter().find(|(name, _)| *name == word) {
        return Some(value.clone());
    }
    let mut matches = table.iter().filter(|(name, _)| name.starts_with(&word)).map(|(_, value)| value);
    let first = matches.next().filter(|_| !word.is_empty())?;
    matches.all(|other| other == first).then(|| first.clone())
}

/// Finds a word among some others and the units.
fn choose_or_unit<T: Clone + PartialEq>(word: &str, others: &[(&str, T)], of_unit: impl Fn(Unit) -> T) -> Option<T> {
    let units = UNITS.iter().filter(|(name, _)| others.iter().all(|(other, _)| other != name));
    let table: Vec<_> = others.iter().cloned().chain(units.map(|&(name, unit)| (name, of_unit(unit)))).collect();
    choose(word, &table)
}

pub(super) fn choose_name(word: &str, names: &[&'static str]) -> Option<&'static str> {
    choose(word, &names.iter().map(|&name| (name, name)).collect::<Vec<_>>())
}

fn one(unit: Unit) -> Group {
    Group { unit, count: 1 }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    pub by: MapBy,
    /// `PE=N`: the CPUs of each PE.
    pub width: Option<usize>,
    /// Whether the units of all hosts are taken in turn, rather than one host being filled first.
    pub spans_hosts: bool,
    pub keeps_to_slots: bool,
    pub skips_this_host: bool,
    pub counts_hwthreads: bool,
    pub cpu_list: Option<CpuList>,
    pub is_ordered: bool,
    pub file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MapBy {
    #[default]
    Unstated,
    Slot,
    Node,
    Units(Group),
    /// `ppr:N:UNIT`
    PerUnit(usize, Unit),
    /// A PE for each line of the hostfile.
    Lines,
    RankFile,
}

impl FromStr for Mapping {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Mapping> {
        let mut mapping = Mapping::default();
        let mut words = text.split(':').peekable();
        let first = words.next_if(|word| !word.contains('=')).unwrap_or_default();
        if first.eq_ignore_ascii_case("ppr") {
            let count = parse_count(words.next().unwrap_or_default()).context("write ppr:N:UNIT")?;
            let unit = choose(words.next().unwrap_or_default(), &UNITS);
            mapping.by = MapBy::PerUnit(count, unit.with_context(|| format!("ppr counts per {UNIT_NAMES} or node"))?);
        } else if !first.is_empty() {
            let others = [
                ("slot", MapBy::Slot),
                ("node", MapBy::Node),
                ("sequential", MapBy::Lines),
                ("rankfile", MapBy::RankFile),
            ];
            let by = choose_or_unit(first, &others, |unit| MapBy::Units(one(unit)));
            mapping.by =
                by.with_context(|| format!("expected slot, node, {UNIT_NAMES}, ppr:N:UNIT, seq or rankfile"))?;
        }
        if let MapBy::Units(group) = &mut mapping.by
            && let Some(count) = words.next_if(|word| word.starts_with(|c: char| c.is_ascii_digit()))
        {
            group.count = parse_count(count)?;
        }
        for word in words {
            match word.split_once('=') {
                Some((key, list)) if key.eq_ignore_ascii_case("pe-list") => mapping.cpu_list = Some(list.parse()?),
                Some((key, path)) if key.eq_ignore_ascii_case("file") => mapping.file = Some(path.into()),
                _ => word.split(',').try_for_each(|word| mapping.qualify(word))?,
            }
        }
        let reads_file = matches!(mapping.by, MapBy::Lines | MapBy::RankFile);
        ensure!(reads_file || mapping.file.is_none(), "only seq and rankfile take a file");
        Ok(mapping)
    }
}

impl Mapping {
    fn qualify(&mut self, word: &str) -> Result<()> {
        if let Some(width) = word.to_ascii_lowercase().strip_prefix("pe=") {
            self.width = Some(parse_count(width)?);
            return Ok(());
        }
        const NAMES: [&str; 9] = [
            "span",
            "oversubscribe",
            "nooversubscribe",
            "nolocal",
            "hwtcpus",
            "corecpus",
            "ordered",
            "inherit",
            "noinherit",
        ];
        match choose_name(word, &NAMES) {
            Some("span") => self.spans_hosts = true,
            Some("nooversubscribe") => self.keeps_to_slots = true,
            Some("nolocal") => self.skips_this_host = true,
            Some("hwtcpus") => self.counts_hwthreads = true,
            Some("ordered") => self.is_ordered = true,
            // The rest are our defaults, or concern jobs that a job spawns.
            Some(_) => {}
            None => bail!("{word:?} is none of PE=N, {}", NAMES.join(", ")),
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranking {
    Slot,
    Node,
    Fill,
    /// Round the units of a host, before the next host.
    Units(Unit),
    /// Round the units of all hosts. None means the unit of the mapping.
    Span(Option<Unit>),
}

impl FromStr for Ranking {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Ranking> {
        let (first, qualifier) = text.split_once(':').map_or((text, None), |(first, rest)| (first, Some(rest)));
        let others =
            [("slot", Ranking::Slot), ("node", Ranking::Node), ("fill", Ranking::Fill), ("span", Ranking::Span(None))];
        let ranking = choose_or_unit(first, &others, Ranking::Units);
        let ranking = ranking.with_context(|| format!("expected slot, node, fill, span, {UNIT_NAMES}"))?;
        Ok(match (ranking, qualifier.map(|word| choose_name(word, &["span", "fill"]))) {
            (_, None) => ranking,
            (Ranking::Units(unit), Some(Some("span"))) => Ranking::Span(Some(unit)),
            (Ranking::Units(_), Some(Some(_))) => Ranking::Fill,
            _ => bail!("only a unit takes a qualifier, which is span or fill"),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    pub to: BindTo,
    pub may_overload: bool,
    pub is_optional: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BindTo {
    Share,
    Nothing,
    Units(Group),
    /// All of `--cpu-list`, or one CPU of it each.
    CpuList {
        is_ordered: bool,
    },
    /// MPICH's `rr`.
    KernelOrder,
    /// MPICH's `user:0+1,2+3x2`: each list, with the number of PEs that get it.
    Listed(Vec<(CpuList, usize)>),
}

impl FromStr for Binding {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Binding> {
        let (first, rest) = text.split_once(':').unwrap_or((text, ""));
        let mut binding = Binding { to: BindTo::Share, may_overload: false, is_optional: false };
        if first == "user" {
            return Ok(Binding { to: BindTo::Listed(parse_user_lists(rest)?), ..binding });
        }
        let others = [
            ("share", BindTo::Share),
            ("none", BindTo::Nothing),
            ("rr", BindTo::KernelOrder),
            ("cpu-list", BindTo::CpuList { is_ordered: false }),
            ("cpulist", BindTo::CpuList { is_ordered: false }),
        ];
        if !first.is_empty() || rest.is_empty() {
            binding.to = choose_or_unit(first, &others, |unit| BindTo::Units(one(unit))).with_context(|| {
                format!("expected share, none, {UNIT_NAMES}, cpu-list, rr or user:LIST. For a device, list its CPUs")
            })?;
        }
        for word in rest.split([':', ',']).filter(|_| text.contains(':')) {
            match (choose_name(word, &["overload-allowed", "if-supported", "ordered"]), &mut binding.to) {
                (Some("overload-allowed"), _) => binding.may_overload = true,
                (Some("if-supported"), _) => binding.is_optional = true,
                (Some("ordered"), BindTo::CpuList { is_ordered }) => *is_ordered = true,
                (None, BindTo::Units(group)) if word.starts_with(|c: char| c.is_ascii_digit()) => {
                    group.count = parse_count(word)?;
                }
                _ => bail!("{word:?} is none of overload-allowed, if-supported, a unit's count or a list's `ordered`"),
            }
        }
        Ok(binding)
    }
}

/// Reads `0+2,4-7x2`: commas part the PEs, `+` joins a PE's CPUs, and `x` repeats.
fn parse_user_lists(text: &str) -> Result<Vec<(CpuList, usize)>> {
    let (mut lists, mut pes) = (Vec::new(), 0);
    for item in text.split(',') {
        let (cpus, repeats) = item.split_once('x').unwrap_or((item, "1"));
        let (list, repeats) = (cpus.replace('+', ",").parse::<CpuList>()?, parse_count(repeats)?);
        pes += repeats;
        ensure!(pes <= MAX_PES_PER_HOST, "more than the limit of {MAX_PES_PER_HOST} PEs on a host");
        lists.push((list.numbered(Numbering::Kernel), repeats));
    }
    Ok(lists)
}
