//! Choosing an interface on each host so that all reach each other.

use std::collections::BTreeSet;
use std::net::IpAddr;

use rustc_hash::FxHashMap;

use super::Interface;

/// For hosts with no subnet in common: which of its interfaces the first host tries, and which the others try.
const ROUTED_CHOICES: [(usize, usize); 5] = [(0, 0), (1, 1), (0, 1), (1, 0), (2, 2)];
/// Trying a plan that fails takes time, so a job with no way through should hear of it before long.
const MAX_HARDWARE_PLANS: usize = 4;
const MAX_SOFTWARE_PLANS: usize = 8;

type Plan = Vec<usize>;

/// Ways to connect the hosts, likeliest first: `plan[h]` indexes `hosts[h]`, which is in the order of `offers`.
///
/// `one_network` says that all the "hosts" share a network namespace, so that no port need face the outside.
/// Equal arguments give equal plans. There are none if the hosts have no provider or usable address in common.
pub fn plans<'a>(hosts: &'a [Vec<Interface>], one_network: bool) -> Vec<Plan> {
    let candidates = if one_network { inward(hosts) } else { outward(hosts) };
    let Some(first_host) = candidates.first() else { return Vec::new() };

    let mut all = Vec::new();
    for (hardware, most) in [(true, MAX_HARDWARE_PLANS), (false, MAX_SOFTWARE_PLANS)] {
        let ours = || first_host.iter().map(|(_, ours)| *ours).filter(|ours| ours.class().is_hardware() == hardware);
        let on_one_subnet = ours().filter_map(|ours| on_subnet_of(ours, &candidates));
        let routed = ours().flat_map(|ours| ROUTED_CHOICES.map(|choice| routed(ours, choice, &candidates))).flatten();

        // Where one provider cannot get through, another on the same addresses will not either. And a plan is tried
        // on all the adapters that are like its own.
        let addresses = |plan: &Plan| -> Vec<BTreeSet<_>> {
            let address = |of: &'a Interface| (of.ip, &of.domain, of.ip.is_none().then(|| of.row()));
            let of_host = |(&chosen, host): (&usize, &'a Vec<Interface>)| {
                adapters(host, chosen).into_iter().map(|index| address(&host[index])).collect()
            };
            plan.iter().zip(hosts).map(of_host).collect()
        };
        let mut tried = Vec::new();
        let fresh = on_one_subnet.chain(routed.filter(|_| !one_network)).filter(|plan| {
            let addresses = addresses(plan);
            let is_new = !tried.contains(&addresses);
            if is_new {
                tried.push(addresses);
            }
            is_new
        });
        all.extend(fresh.take(most));
    }
    all
}

/// The chosen interface of a host, and then one on each of its other adapters that is of the same kind and speed.
pub fn adapters(host: &[Interface], chosen: usize) -> Vec<usize> {
    let mut found = vec![chosen];
    if host[chosen].traits().lists_adapters {
        let mut alike: Vec<usize> = (0..host.len()).filter(|&index| host[index].is_like(&host[chosen])).collect();
        // An adapter with several addresses takes one on the same subnet.
        alike.sort_by_key(|&index| !host[index].shares_subnet(&host[chosen]));
        for index in alike {
            if found.iter().all(|&known| host[known].domain != host[index].domain) {
                found.push(index);
            }
        }
    }
    found
}

/// For each host, the interfaces that it may use, with their indexes.
type Candidates<'a> = Vec<Vec<(usize, &'a Interface)>>;

fn select(hosts: &[Vec<Interface>], keep: impl Fn(&Interface) -> bool) -> Candidates<'_> {
    hosts.iter().map(|host| host.iter().enumerate().filter(|(_, interface)| keep(interface)).collect()).collect()
}

/// Loopback, unless the user's settings hide it. RDMA devices have none, and loop back by themselves.
fn inward(hosts: &[Vec<Interface>]) -> Candidates<'_> {
    let has_loopback = hosts.iter().flatten().any(Interface::is_loopback);
    select(hosts, |interface| interface.is_loopback() || interface.class().is_hardware() || !has_loopback)
}

/// Addresses that only one host has. Any other, such as a container bridge's, would lead a host back to itself.
fn outward(hosts: &[Vec<Interface>]) -> Candidates<'_> {
    let mut sole_owner: FxHashMap<IpAddr, Option<usize>> = FxHashMap::default();
    for (host, interfaces) in hosts.iter().enumerate() {
        for ip in interfaces.iter().filter_map(|interface| interface.ip) {
            sole_owner.entry(ip).or_insert(Some(host)).take_if(|owner| *owner != host);
        }
    }
    select(hosts, |interface| interface.ip.is_none_or(|ip| !ip.is_loopback() && sole_owner[&ip].is_some()))
}

/// Of several devices on the subnet, each host takes the one with the same name, as rails are cabled alike.
fn on_subnet_of(ours: &Interface, candidates: &Candidates) -> Option<Plan> {
    let choose = |host: &Vec<(usize, &Interface)>| {
        let neighbours = host.iter().filter(|(_, theirs)| ours.shares_subnet(theirs));
        neighbours.min_by_key(|(_, theirs)| theirs.domain != ours.domain).map(|(index, _)| *index)
    };
    candidates.iter().map(choose).collect()
}

/// A host with too few interfaces for the choice takes its last.
fn routed(like: &Interface, (first, others): (usize, usize), candidates: &Candidates) -> Option<Plan> {
    let choose = |(host, interfaces): (usize, &Vec<(usize, &Interface)>)| {
        let alike = interfaces.iter().filter(|(_, theirs)| like.understands(theirs));
        alike.take(1 + if host == 0 { first } else { others }).last().map(|(index, _)| *index)
    };
    candidates.iter().enumerate().map(choose).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each host is a list of `provider,domain,address/prefix`, or of `provider,domain`.
    fn plan(hosts: &[&str], one_network: bool) -> Vec<Plan> {
        let parse = |text: &str| {
            let fields: Vec<&str> = text.split([',', '/']).collect();
            Interface {
                provider: fields[0].into(),
                domain: fields[1].into(),
                ip: fields.get(2).map(|ip| ip.parse().unwrap()),
                prefix: fields.get(3).map_or(0, |prefix| prefix.parse().unwrap()),
                ..Interface::default()
            }
        };
        plans(&hosts.iter().map(|host| host.split(' ').map(parse).collect()).collect::<Vec<_>>(), one_network)
    }

    #[test]
    fn a_shared_subnet_comes_before_routed_choices() {
        let found = plan(&["tcp,a,10.1.0.1/24 tcp,b,10.0.0.1/24", "tcp,b,10.0.0.2/24 tcp,c,10.2.0.2/24"], false);
        assert_eq!(found, [[1, 0], [0, 0], [1, 1], [0, 1]]);
    }

    #[test]
    fn real_hosts_get_neither_loopback_nor_an_address_that_two_have() {
        let common = "tcp,docker0,172.17.0.1/16 tcp,lo,127.0.0.1/8";
        let (a, b) = (format!("{common} tcp,eth0,10.1.0.1/24"), format!("{common} tcp,eth0,10.2.0.1/24"));
        assert_eq!(plan(&[&a, &b], false), [[2, 2]]);
        assert!(plan(&[common, common], false).is_empty());
    }

    #[test]
    fn one_network_stays_on_loopback() {
        let host = "net,eth0,10.0.0.1/24 net,lo,127.0.0.1/8 sockets,eth0,10.0.0.1/24 sockets,lo,127.0.0.1/8";
        assert_eq!(plan(&[host, host, host], true), [[1, 1, 1]]);
    }

    #[test]
    fn hardware_comes_first_if_every_host_has_it() {
        let (a, b) = ("cxi,cxi0 tcp,eth0,10.0.0.1/24", "cxi,cxi0 tcp,eth0,10.0.0.2/24");
        assert_eq!(plan(&[a, b], false), [[0, 0], [1, 1]]);
        assert_eq!(plan(&[a, b, "tcp,eth0,10.0.0.3/24"], false), [[1, 1, 0]]);
    }

    #[test]
    fn the_adapters_of_one_kind_make_one_plan() {
        let host = |last| format!("cxi,cxi0 cxi,cxi1 cxi,cxi2 cxi,cxi3 tcp,eth0,10.0.0.{last}/24");
        assert_eq!(plan(&[&host(1), &host(2)], false), [[0, 0], [4, 4]]);
    }

    #[test]
    fn a_slower_adapter_or_another_fabric_has_a_plan_of_its_own() {
        let efa = |domain: &str, fabric: &str, speed| Interface {
            provider: "efa".into(),
            domain: domain.into(),
            fabric: fabric.into(),
            speed,
            ..Default::default()
        };
        let host = vec![efa("a", "efa", 100), efa("b", "efa", 100), efa("c", "efa", 25), efa("a", "efa-direct", 100)];
        assert_eq!(adapters(&host, 1), [1, 0]);
        assert_eq!(plans(&[host.clone(), host], false), [[0, 0], [2, 2], [3, 3]]);
    }

    #[test]
    fn hosts_agree_on_provider_and_address_family() {
        let old = "net,eth0,10.0.0.1/24 tcp;ofi_rxm,eth0,10.0.0.1/24";
        assert_eq!(plan(&[old, "tcp,eth0,10.0.0.2/24 tcp;ofi_rxm,eth0,10.0.0.2/24"], false), [[1, 1]]);
        assert_eq!(plan(&["tcp,a,10.0.0.1/24 tcp,a,fd00::1/64", "tcp,a,fd00::2/64"], false), [[1, 0]]);
        assert!(plan(&["tcp,a,10.0.0.1/24", "tcp,a,fd00::2/64"], false).is_empty());
    }
}
