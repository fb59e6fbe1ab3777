//! Which names mean the same host. No name is looked up, since a name server that is slow would delay every start.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use crate::scheduler::variable;

pub struct Names {
    /// This host, as the scheduler or else the user calls it.
    pub here: String,
    /// The other names of this host, in lower case.
    aliases: HashSet<String>,
}

impl Names {
    pub fn new(allocated: &[&str], named: &[&str]) -> Result<Names> {
        let own = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        let mut aliases: HashSet<String> = ["localhost", "127.0.0.1", "::1"].map(String::from).into();
        let mut own_names = vec![own.clone(), short(&own).into()];
        own_names.extend(variable("SLURMD_NODENAME"));
        // A job script runs on a host of its allocation, so one longer name there is this host's.
        own_names.extend(ShortNames::new(allocated.iter().copied()).find(&own).map(|place| allocated[place].into()));
        if !own.contains('.') {
            let longer = |name: &&&str| name.contains('.') && short(without_user(name)).eq_ignore_ascii_case(&own);
            if named.iter().any(|name| longer(&name)) {
                let read = |path| std::fs::read_to_string(path).unwrap_or_default();
                own_names.extend(full_names(&own, &read("/etc/hosts"), &read("/etc/resolv.conf")));
            }
        }
        let own_names: HashSet<String> = own_names.iter().map(|name| name.to_ascii_lowercase()).collect();
        let used = allocated.iter().chain(named).find(|name| own_names.contains(&name.to_ascii_lowercase()));
        let here = used.map_or(own, |&name| name.into());
        aliases.extend(own_names);
        Ok(Names { here, aliases })
    }

    /// All names of this host become one, so that one agent shares out its cores.
    pub fn usual<'a>(&'a self, name: &'a str) -> &'a str {
        let is_us = |user: &str| variable("USER").is_some_and(|own| own == user);
        let host = name.rsplit_once('@').filter(|(user, _)| is_us(user)).map_or(name, |(_, host)| host);
        if self.aliases.contains(&host.to_ascii_lowercase()) { &self.here } else { name }
    }
}

/// The names with a domain that this host's own files give it.
fn full_names(own: &str, hosts: &str, resolver: &str) -> Vec<String> {
    let lines = |text| str::lines(text).map(|line| line.split('#').next().unwrap_or_default().split_whitespace());
    let is_own = |name: &str| name.eq_ignore_ascii_case(own);
    let ours = lines(hosts).filter(|words| words.clone().any(is_own)).flatten().filter(|name| is_own(short(name)));
    let mut domains = lines(resolver).filter_map(|mut words| match words.next() {
        Some("domain" | "search") => words.next(),
        _ => None,
    });
    ours.map(String::from).chain(domains.next_back().map(|domain| format!("{own}.{domain}"))).collect()
}

fn without_user(name: &str) -> &str {
    name.rsplit_once('@').map_or(name, |(_, host)| host)
}

/// The name without its domain. An address has no shorter form.
fn short(name: &str) -> &str {
    if name.parse::<std::net::IpAddr>().is_ok() { name } else { name.split('.').next().unwrap_or(name) }
}

/// Finds a host of a list by its name, with or without the domain.
pub struct ShortNames(HashMap<String, Vec<(String, usize)>>);

impl ShortNames {
    pub fn new<'a>(names: impl Iterator<Item = &'a str>) -> ShortNames {
        let mut table: HashMap<String, Vec<(String, usize)>> = HashMap::new();
        let mut seen = HashSet::new();
        for (place, name) in names.enumerate() {
            let name = without_user(name).to_ascii_lowercase();
            if seen.insert(name.clone()) {
                table.entry(short(&name).into()).or_default().push((name, place));
            }
        }
        ShortNames(table)
    }

    /// Two domains never match, and neither does a short name that fits several hosts.
    pub fn find(&self, name: &str) -> Option<usize> {
        let name = without_user(name).to_ascii_lowercase();
        let alike = self.0.get(short(&name))?;
        match (alike.iter().find(|(known, _)| *known == name), &alike[..]) {
            (Some((_, place)), _) => Some(*place),
            (None, [(known, place)]) if known == short(known) || name == short(&name) => Some(*place),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_finds_only_a_host_that_it_alone_can_mean() {
        let names = ShortNames::new(["a.one", "a.two", "me@b.one", "c", "10.0.0.1"].into_iter());
        let found = ["A.two", "a", "b", "b.two", "c.one", "10", "10.0.0.2"].map(|name| names.find(name));
        assert_eq!(found, [Some(1), None, Some(2), None, Some(3), None, None]);
    }

    #[test]
    fn the_hosts_own_files_give_its_domain() {
        let hosts = "10.0.0.1 n1.one n1 other.one # n1.three\n10.0.0.2 n1.two\n";
        assert_eq!(full_names("n1", hosts, "search four five\n"), ["n1.one", "n1", "n1.four"]);
    }
}
