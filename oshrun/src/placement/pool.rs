//! The hosts that a job knows of, and the lists that choose among them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use super::names::{Names, ShortNames};
use crate::agent::binding::CpuList;
use crate::hosts::{Entry, Kind, Slots};
use crate::options::policy::Binding;

#[derive(Default)]
pub struct Host {
    pub name: String,
    pub limit: Option<usize>,
    port: Option<u16>,
    pub binding: Option<Rc<Binding>>,
    pub cores: Option<Rc<CpuList>>,
    /// The PEs that it has so far.
    pub used: usize,
}

/// Slots on a host of the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Offer {
    pub host: usize,
    /// None means one for each core.
    pub slots: Option<usize>,
}

/// The list from which another one chooses.
#[derive(Clone, Copy)]
pub struct Base<'a> {
    pub offers: &'a [Offer],
    /// What the list is and what to do, if a host outside it is refused.
    pub bounds: Option<&'a str>,
}

pub struct Pool {
    pub names: Names,
    pub hosts: Vec<Host>,
    places: HashMap<String, usize>,
}

impl Pool {
    pub fn new(names: Names) -> Pool {
        Pool { names, hosts: Vec::new(), places: HashMap::new() }
    }

    /// The host's place in `hosts`, where it is added if it is new.
    pub fn place(&mut self, name: &str) -> usize {
        let name = self.names.usual(name);
        *self.places.entry(name.to_ascii_lowercase()).or_insert_with(|| {
            self.hosts.push(Host { name: name.into(), ..Host::default() });
            self.hosts.len() - 1
        })
    }

    pub fn is_here(&self, host: usize) -> bool {
        self.hosts[host].name == self.names.here
    }

    pub fn ports(&self) -> BTreeMap<String, u16> {
        self.hosts.iter().filter_map(|host| Some((host.name.clone(), host.port?))).collect()
    }

    /// The offers of a list, in its order. With `bare_means_all`, a host that is named once and with no count has all
    /// its slots. Otherwise each such entry is one slot.
    pub fn choose(&mut self, entries: &[Entry], base: Base, bare_means_all: bool) -> Result<Vec<Offer>> {
        let known = add_up(base.offers);
        let by_name = ShortNames::new(known.iter().map(|offer| self.hosts[offer.host].name.as_str()));
        let (mut chosen, mut excluded) = (Vec::new(), HashSet::new());
        let mut mentions: HashMap<usize, usize> = HashMap::new();
        let mut limits: HashMap<usize, Option<usize>> = HashMap::new();
        for entry in entries {
            let name = &entry.name;
            let found = by_name.find(self.names.usual(name)).map(|place| known[place]);
            let offers = match entry.kind {
                Kind::Excluded => {
                    excluded.insert(found.map_or_else(|| self.place(name), |offer| offer.host));
                    continue;
                }
                Kind::Named => match (found, base.bounds) {
                    // A login name needs an entry of its own in the pool.
                    (Some(offer), _) if name.contains('@') => vec![Offer { host: self.place(name), ..offer }],
                    (Some(offer), _) => vec![offer],
                    (None, Some(bounds)) if self.names.usual(name) != self.names.here => {
                        bail!("{name} is not in {bounds}")
                    }
                    (None, _) => vec![Offer { host: self.place(name), slots: None }],
                },
                Kind::Nth(place) => {
                    let absent =
                        || format!("there is no host +n{place}: the allocation or hostfile has {}", known.len());
                    vec![*known.get(place).with_context(absent)?]
                }
                Kind::Unused(wanted) => {
                    let is_unused =
                        |offer: &&Offer| self.hosts[offer.host].used == 0 && !mentions.contains_key(&offer.host);
                    let unused: Vec<_> =
                        known.iter().filter(is_unused).take(wanted.unwrap_or(usize::MAX)).copied().collect();
                    let (wanted, found) = (wanted.unwrap_or(1), unused.len());
                    ensure!(found >= wanted, "+e asks for {wanted} unused hosts, and the allocation has {found}");
                    unused
                }
            };
            for offer in offers {
                *mentions.entry(offer.host).or_default() += 1;
                let limit = limits.entry(offer.host).or_insert(Some(0));
                *limit = limit.zip(entry.limit).map(|(earlier, more)| earlier + more);
                self.describe(offer.host, entry)?;
                chosen.push((offer, entry));
            }
        }

        let mut offers: Vec<Offer> = Vec::new();
        for (offer, entry) in chosen {
            let takes_all = matches!(entry.kind, Kind::Unused(_)) || (bare_means_all && mentions[&offer.host] == 1);
            let slots = match entry.slots {
                Slots::Count(slots) => Some(slots),
                Slots::Unstated if !takes_all => Some(1),
                Slots::Unstated | Slots::All => offer.slots,
            };
            // The limits of a host's entries add up as their slots do, if every entry has one.
            let host = &mut self.hosts[offer.host];
            host.limit = limits[&offer.host].or(host.limit).or(entry.limit);
            offers.push(Offer { slots, ..offer });
        }
        if mentions.is_empty() {
            offers = base.offers.to_vec();
        }
        offers.retain(|offer| !excluded.contains(&offer.host));
        ensure!(!offers.is_empty(), "no host is left once those with `^` are left out");
        Ok(offers)
    }

    fn describe(&mut self, host: usize, entry: &Entry) -> Result<()> {
        let Host { name, port, binding, cores, .. } = &mut self.hosts[host];
        if let Some(wanted) = entry.port {
            let is_same = *port.get_or_insert(wanted) == wanted;
            ensure!(is_same, "{name} has two ports: give each a name of its own in ssh's configuration");
        }
        if let Some(wanted) = &entry.binding {
            ensure!(binding.get_or_insert_with(|| wanted.clone()) == wanted, "{name} has two bindings: keep one");
        }
        if let Some(granted) = &entry.cores {
            cores.get_or_insert_with(|| granted.clone());
        }
        Ok(())
    }
}

/// One offer for each host, in the order of first appearance.
pub fn add_up(offers: &[Offer]) -> Vec<Offer> {
    merge(offers, |a, b| a + b)
}

/// The same, with the slots of a host's offers joined by `join`.
pub fn merge(offers: &[Offer], join: impl Fn(usize, usize) -> usize) -> Vec<Offer> {
    let mut merged: Vec<Offer> = Vec::new();
    let mut places = HashMap::new();
    for offer in offers {
        let place = *places.entry(offer.host).or_insert(merged.len());
        match merged.get_mut(place) {
            Some(earlier) => earlier.slots = earlier.slots.zip(offer.slots).map(|(a, b)| join(a, b)),
            None => merged.push(*offer),
        }
    }
    merged
}
