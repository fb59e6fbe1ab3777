//! Host lists and hostfiles.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::net::Ipv6Addr;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

pub const MAX_PES: usize = 1 << 20;
pub const MAX_HOSTFILE_BYTES: usize = 32 << 20;
const MAX_ENTRY_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// As the remote shell takes it, perhaps with `user@`.
    pub name: String,
    pub slots: usize,
}

pub fn parse_count(text: &str) -> Result<usize> {
    let count = text.parse().ok().filter(|count| (1..=MAX_PES).contains(count));
    count.with_context(|| format!("{text:?} is not a number from 1 to {MAX_PES}"))
}

/// Reads `a:4,b:4`.
pub fn parse_list(list: &str) -> Result<Vec<Host>> {
    let entries = list.split(|c: char| c == ',' || c.is_whitespace()).filter(|entry| !entry.is_empty());
    let hosts = entries.map(parse_entry).collect::<Result<Vec<_>>>().context("cannot read --hosts")?;
    ensure!(!hosts.is_empty(), "--hosts names no host");
    Ok(merge(hosts))
}

pub fn read_hostfile(path: &Path) -> Result<Vec<Host>> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_HOSTFILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        parse_hostfile(&bytes)
    };
    read().with_context(|| format!("hostfile {}", path.display()))
}

pub fn parse_hostfile(bytes: &[u8]) -> Result<Vec<Host>> {
    ensure!(bytes.len() <= MAX_HOSTFILE_BYTES, "larger than the limit of {} MiB", MAX_HOSTFILE_BYTES >> 20);
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let mut hosts = Vec::new();
    for (index, line) in text.lines().flat_map(|line| line.split('\r')).enumerate() {
        let entry = line.split('#').next().unwrap_or_default().trim();
        if !entry.is_empty() {
            ensure!(hosts.len() < MAX_PES, "more than the limit of {MAX_PES} entries");
            hosts.push(parse_entry(entry).with_context(|| format!("line {}", index + 1))?);
        }
    }
    ensure!(!hosts.is_empty(), "it names no host");
    Ok(merge(hosts))
}

/// Reads `name`, `name:4`, `name 4` or `name slots=4`, with the further `key=value` words of Open MPI and MPICH.
fn parse_entry(entry: &str) -> Result<Host> {
    ensure!(entry.len() <= MAX_ENTRY_BYTES, "longer than the limit of {MAX_ENTRY_BYTES} bytes");
    let entry = entry.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let mut words = entry.split_whitespace();
    let (name, mut count) = split_count(words.next().unwrap_or_default());
    let mut name = name.to_owned();
    let mut most = None;
    for word in words {
        let (key, value) = word.split_once('=').unwrap_or(("slots", word.trim_start_matches(':')));
        match key.to_ascii_lowercase().as_str() {
            // The colon of `name : 4` or `name: 4`.
            "slots" if word == ":" => {}
            "slots" if count == Some("") => count = Some(value),
            "slots" | "cpu" | "count" => {
                ensure!(count.replace(value).is_none(), "{entry:?} is not one host with one count of slots");
            }
            "max_slots" | "max-slots" => most = Some(parse_count(value)?),
            "user" | "username" => name = format!("{value}@{name}"),
            // MPICH's choices of interface and binding, which we make by other means.
            "ifhn" | "binding" => {}
            _ => bail!("unknown setting {word:?}: write `name slots=N` or `name:N`"),
        }
    }
    // The name becomes an argument of the remote shell, so it must not look like an option or hold shell syntax.
    let valid = name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_' || c == ':')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._@:".contains(c))
        && !name.ends_with('@')
        && (!name.contains(':') || name.rsplit('@').next().is_some_and(|host| host.parse::<Ipv6Addr>().is_ok()));
    ensure!(valid, "{name:?} is not a host name");
    let slots = count.map(parse_count).transpose().with_context(|| format!("the slots of {name}"))?;
    Ok(Host { name, slots: slots.or(most).unwrap_or(1) })
}

/// Splits `name:4` and `[::1]:4`, but not a bare IPv6 address.
fn split_count(word: &str) -> (&str, Option<&str>) {
    match word.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, "")) => (address, None),
        Some((address, rest)) if rest.starts_with(':') => (address, Some(&rest[1..])),
        _ => match word.split_once(':') {
            Some((name, count)) if !count.contains(':') => (name, Some(count)),
            _ => (word, None),
        },
    }
}

/// Adds up the slots of repeated names, keeping the order of first appearance.
pub fn merge(hosts: impl IntoIterator<Item = Host>) -> Vec<Host> {
    let mut merged: Vec<Host> = Vec::new();
    let mut positions = HashMap::new();
    for host in hosts {
        let position = *positions.entry(host.name.to_ascii_lowercase()).or_insert(merged.len());
        match merged.get_mut(position) {
            Some(earlier) => earlier.slots += host.slots,
            None => merged.push(host),
        }
    }
    merged
}
