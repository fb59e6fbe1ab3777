//! Files that give each PE its host and its CPUs: Open MPI's rank files, and LSF's affinity files.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::text::{lines, read_bytes};
use super::{Entry, Kind, MAX_PES, check_length, check_name, parse_name, parse_number};
use crate::agent::binding::{CpuList, Numbering};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub host: Entry,
    /// None leaves the PE unbound.
    pub cpus: Option<CpuList>,
}

pub fn read(path: &Path) -> Result<Vec<Place>> {
    read_bytes(path).and_then(|bytes| parse(&bytes)).with_context(|| format!("rank file {}", path.display()))
}

/// The places of PE 0, 1 and so on. The lines may come in any order.
pub fn parse(bytes: &[u8]) -> Result<Vec<Place>> {
    let mut places = BTreeMap::new();
    lines(bytes, |line| {
        let (rank, place) = parse_line(line)?;
        ensure!(places.insert(rank, place).is_none(), "rank {rank} has a line already");
        Ok(())
    })?;
    if let Some(missing) = (0..places.len().max(1)).find(|rank| !places.contains_key(rank)) {
        bail!("rank {missing} has no line");
    }
    Ok(places.into_values().collect())
}

pub(super) fn is_rank_line(line: &str) -> bool {
    let tight = super::without_spaces_round('=', line);
    let mut words = tight.split_whitespace();
    words.next().is_some_and(|word| word.eq_ignore_ascii_case("rank"))
        && words.next().is_some_and(|word| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('='))
}

/// Reads `rank 0=name slot=1:0-2`.
pub(super) fn parse_line(line: &str) -> Result<(usize, Place)> {
    check_length(line)?;
    ensure!(is_rank_line(line), "{line:?} is not of the form `rank 0=name slot=1:0-2`");
    let tight = super::without_spaces_round(',', &super::without_spaces_round('=', line));
    let mut settings = tight.split_whitespace().skip(1).map(|word| word.split_once('=').unwrap_or((word, "")));
    let (rank, name) = settings.next().unwrap_or_default();
    let mut place = Place { host: parse_name(name)?, cpus: None };
    for (key, value) in settings {
        match key.to_ascii_lowercase().as_str() {
            "slot" | "slots" if place.cpus.is_none() => place.cpus = Some(value.parse()?),
            "username" | "user-name" | "user_name" => place.host.name = format!("{value}@{}", place.host.name),
            _ => bail!("{key:?} does not belong here: write `rank 0=name slot=1:0-2`"),
        }
    }
    match place.host.kind {
        Kind::Named => check_name(&place.host.name)?,
        Kind::Nth(_) if place.host.name.is_empty() => {}
        _ => bail!("{name:?} is not one host"),
    }
    Ok((parse_number(rank, 0)?, place))
}

/// Reads a line for each PE: its host, the kernel's numbers for its CPUs, and LSF's advice on memory.
pub fn read_lsf_affinity(path: &Path) -> Result<Vec<Place>> {
    let mut places = Vec::new();
    let read_line = |line: &str| {
        ensure!(places.len() < MAX_PES, "more than the limit of {MAX_PES} entries");
        check_length(line)?;
        let mut words = line.split_whitespace();
        let name = words.next().unwrap_or_default();
        check_name(name)?;
        let cpus = words.next().map(str::parse::<CpuList>).transpose()?;
        places.push(Place { host: Entry::new(name, 1), cpus: cpus.map(|cpus| cpus.numbered(Numbering::Kernel)) });
        Ok(())
    };
    let outcome = read_bytes(path).and_then(|bytes| lines(&bytes, read_line));
    outcome.with_context(|| format!("LSB_AFFINITY_HOSTFILE {}", path.display()))?;
    Ok(places)
}
