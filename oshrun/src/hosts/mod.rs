//! Host lists and hostfiles, as Open MPI, MPICH and the schedulers write them.

pub mod ranges;
pub mod rank_file;
pub(crate) mod text;

use std::net::Ipv6Addr;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use crate::agent::binding::CpuList;
use crate::options::policy::Binding;
use text::{lines, read_bytes};

pub const MAX_PES: usize = 1 << 20;
pub const MAX_HOSTFILE_BYTES: usize = 32 << 20;
const MAX_ENTRY_BYTES: usize = 1024;

/// One host of a line or of a list. A host may have several entries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// As the remote shell takes it, perhaps with `user@`. Empty where `kind` picks the host by its place.
    pub name: String,
    pub kind: Kind,
    pub slots: Slots,
    /// The most PEs that the host may get, however many the job has.
    pub limit: Option<usize>,
    pub port: Option<u16>,
    /// MPICH's binding for this host alone.
    pub binding: Option<Rc<Binding>>,
    /// The cores that Grid Engine has granted.
    pub cores: Option<Rc<CpuList>>,
    /// The launcher whose syntax the entry has, if only one of them takes it.
    pub dialect: Option<Dialect>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Named,
    /// `^name`
    Excluded,
    /// `+n2`: the third host of the allocation.
    Nth(usize),
    /// `+e` or `+e:2`: all hosts that have no PE yet, or so many of them.
    Unused(Option<usize>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Slots {
    #[default]
    Unstated,
    /// `name:*`
    All,
    Count(usize),
}

/// Open MPI adds up a host's slots and gives it consecutive PEs. MPICH walks down the list, and then starts again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    OpenMpi,
    Mpich,
}

impl Entry {
    pub fn new(name: &str, slots: usize) -> Entry {
        Entry { name: name.into(), slots: Slots::Count(slots), ..Entry::default() }
    }
}

pub fn parse_count(text: &str) -> Result<usize> {
    parse_number(text, 1)
}

pub(crate) fn parse_number(text: &str, least: usize) -> Result<usize> {
    let number = text.parse().ok().filter(|number| (least..=MAX_PES).contains(number));
    number.with_context(|| format!("{text:?} is not a number from {least} to {MAX_PES}"))
}

/// Reads `a:4,b:4`. A list that starts with `!^` or `^` names the hosts to leave out.
pub fn parse_list(list: &str) -> Result<Vec<Entry>> {
    let excluded = list.strip_prefix("!^").or(list.strip_prefix('^'));
    let mut entries = Entries::default();
    for item in ranges::split_list(excluded.unwrap_or(list)) {
        // A scattered allocation has brackets that are longer than any entry may be.
        if item.len() > MAX_ENTRY_BYTES {
            ranges::expand(item)?.iter().try_for_each(|name| entries.add(name))?;
        } else {
            entries.add(item)?;
        }
    }
    ensure!(!entries.list.is_empty(), "it names no host");
    for entry in &mut entries.list {
        // Both launchers take `name:4` in a list.
        entry.dialect = None;
        if excluded.is_some() {
            ensure!(!entry.name.is_empty(), "hosts to leave out must be given by name");
            entry.kind = Kind::Excluded;
        }
    }
    Ok(entries.list)
}

pub fn read_hostfile(path: &Path) -> Result<Vec<Entry>> {
    read_bytes(path).and_then(|bytes| parse_hostfile(&bytes)).with_context(|| format!("hostfile {}", path.display()))
}

pub fn parse_hostfile(bytes: &[u8]) -> Result<Vec<Entry>> {
    let mut entries = Entries::default();
    lines(bytes, |line| entries.add(line))?;
    ensure!(!entries.list.is_empty(), "it names no host");
    Ok(entries.list)
}

#[derive(Default)]
struct Entries {
    list: Vec<Entry>,
    /// The size of the text with its ranges written out.
    bytes: usize,
}

impl Entries {
    fn add(&mut self, text: &str) -> Result<()> {
        let (text, cores) = without_queue(text);
        check_length(text)?;
        let entry = Entry { cores: cores.map(Rc::new), ..parse_entry(text)? };
        let names = if entry.name.is_empty() { vec![String::new()] } else { ranges::expand(&entry.name)? };
        // A binding takes far more memory than its text.
        self.bytes += text.len() * (names.len() + if entry.binding.is_some() { 8 } else { 0 });
        ensure!(self.list.len() + names.len() <= MAX_PES, "more than the limit of {MAX_PES} entries");
        ensure!(
            self.bytes <= MAX_HOSTFILE_BYTES,
            "written out, it passes the limit of {} MiB",
            MAX_HOSTFILE_BYTES >> 20
        );
        for name in names {
            if matches!(entry.kind, Kind::Named | Kind::Excluded) {
                check_name(&name)?;
            }
            self.list.push(Entry { name, ..entry.clone() });
        }
        Ok(())
    }
}

fn check_length(entry: &str) -> Result<()> {
    ensure!(entry.len() <= MAX_ENTRY_BYTES, "longer than the limit of {MAX_ENTRY_BYTES} bytes");
    Ok(())
}

/// Cuts Grid Engine's `name 4 all.q@name 0,0:0,1` after the slots, and reads the cores that it may end with.
fn without_queue(text: &str) -> (&str, Option<CpuList>) {
    match text.split_whitespace().take(5).collect::<Vec<_>>()[..] {
        [name, slots, queue, ref cores @ ..]
            if slots.parse::<usize>().is_ok() && queue.contains('@') && cores.len() < 2 && !text.contains('=') =>
        {
            let after_slots = text[name.len()..].trim_start().len() - slots.len();
            (&text[..text.len() - after_slots], cores.first().and_then(|cores| CpuList::from_grid_engine(cores)))
        }
        _ => (text, None),
    }
}

/// Reads `name`, `name:4`, `name 4` or `name slots=4`, with the further words of Open MPI and MPICH.
fn parse_entry(text: &str) -> Result<Entry> {
    // Open MPI takes a rank file for a hostfile too.
    if rank_file::is_rank_line(text) {
        let host = rank_file::parse_line(text)?.1.host;
        return Ok(Entry { slots: Slots::Count(1), dialect: Some(Dialect::OpenMpi), ..host });
    }
    let tight = without_spaces_round('=', text);
    let words: Vec<&str> = tight.split_whitespace().collect();
    let (name, mut count) = split_count(words.first().context("it names no host")?);
    let mut entry = parse_name(name)?;
    let mut has_colon = count.is_some();
    for word in &words[1..] {
        has_colon |= word.starts_with(':');
        let (key, value) = word.split_once('=').unwrap_or(("", word.trim_start_matches(':')));
        let key = key.to_ascii_lowercase().replace('-', "_");
        match key.as_str() {
            // The colon of `name : 4` or `name: 4`.
            "" if *word == ":" && count.is_none() => count = Some(""),
            "" if count == Some("") => count = Some(value),
            "" | "slots" | "cpu" | "count" => {
                ensure!(count.replace(value).is_none(), "{text:?} is not one host with one count of slots");
            }
            "max_slots" | "slots_max" | "max_cpu" | "cpu_max" | "max_count" | "count_max" => {
                ensure!(entry.limit.replace(parse_number(value, 0)?).is_none(), "{text:?} has two limits");
            }
            "user" | "username" | "user_name" => {
                ensure!(entry.kind == Kind::Named && !entry.name.contains('@'), "{text:?} cannot take {word:?}");
                entry.name = format!("{value}@{}", entry.name);
            }
            "port" => {
                let port = value.parse().ok().filter(|&port| port > 0);
                entry.port = Some(port.with_context(|| format!("{value:?} is not a port from 1 to 65535"))?);
            }
            "binding" => entry.binding = Some(Rc::new(value.parse().context("cannot read its binding")?)),
            // The interface for MPICH's own sockets.
            "ifhn" => {}
            _ => bail!("unknown setting {word:?}: write `name slots=N` or `name:N`"),
        }
        if !["", "user", "binding", "ifhn"].contains(&key.as_str()) {
            entry.dialect = Some(Dialect::OpenMpi);
        }
    }
    entry.dialect = entry.dialect.or((has_colon || entry.binding.is_some()).then_some(Dialect::Mpich));
    entry.slots = match (count, &mut entry.kind) {
        (Some(count), Kind::Unused(hosts @ None)) if has_colon => {
            *hosts = Some(parse_count(count)?);
            Slots::Unstated
        }
        (Some("*" | "auto"), _) => Slots::All,
        (Some(count), _) => Slots::Count(parse_number(count, 0).with_context(|| format!("the slots of {name:?}"))?),
        (None, _) => entry.limit.map_or(Slots::Unstated, Slots::Count),
    };
    if let (Slots::Count(slots), Some(limit)) = (entry.slots, entry.limit) {
        ensure!(slots <= limit, "{name:?} has {slots} slots but max_slots={limit}: raise the limit or lower the slots");
    }
    Ok(entry)
}

fn without_spaces_round(mark: char, text: &str) -> String {
    text.split(mark).map(str::trim).collect::<Vec<_>>().join(&mark.to_string())
}

fn parse_name(word: &str) -> Result<Entry> {
    let (name, kind) = match word.split_at_checked(2) {
        Some(("+n" | "+N", place)) => ("", Kind::Nth(parse_number(place, 0)?)),
        Some(("+e" | "+E", "")) => ("", Kind::Unused(None)),
        Some(("+e" | "+E", hosts)) => ("", Kind::Unused(Some(parse_count(hosts)?))),
        _ => word.strip_prefix('^').map_or((word, Kind::Named), |name| (name, Kind::Excluded)),
    };
    Ok(Entry { name: name.into(), kind, ..Entry::default() })
}

/// The name becomes an argument of the remote shell, so it must not look like an option or hold shell syntax.
pub(crate) fn check_name(name: &str) -> Result<()> {
    let is_plain = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-._@".contains(c))
    };
    let (user, host) = name.rsplit_once('@').map_or((None, name), |(user, host)| (Some(user), host));
    let is_valid = user.is_none_or(is_plain) && (is_plain(host) || host.parse::<Ipv6Addr>().is_ok());
    ensure!(is_valid, "{name:?} is not a host name");
    Ok(())
}

/// Splits `name:4` and `[::1]:4`, but not a bare IPv6 address.
fn split_count(word: &str) -> (&str, Option<&str>) {
    match word.strip_prefix('[').and_then(|rest| rest.split_once(']')).filter(|(address, _)| address.contains(':')) {
        Some((address, "")) => (address, None),
        Some((address, rest)) if rest.starts_with(':') => (address, Some(&rest[1..])),
        _ => match word.split_once(':') {
            Some((name, count)) if !count.contains(':') => (name, Some(count)),
            _ => (word, None),
        },
    }
}
