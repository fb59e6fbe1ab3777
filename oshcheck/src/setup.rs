//! The start of the report: the hosts, their networks and the settings.

use std::collections::BTreeMap;

use rustix::process::{Resource, getrlimit};
use shmem::Team;
use shmem_core::{VENDOR, job};

use crate::{Job, gather_text, say};

/// The variables of libfabric and its providers, beside our own.
const PROVIDERS_PREFIXES: [&str; 4] = ["FI_", "PSM2_", "PSM3_", "CXI_"];
/// The report is meant to be sent on, and a variable with one of these in its name may be what guards a job's traffic.
const SECRETS: [&str; 2] = ["KEY", "UUID"];

pub fn describe(world: &mut Team, job: &Job) {
    say(world, format_args!("{VENDOR} {} network check", env!("CARGO_PKG_VERSION")));
    say(world, format_args!("PEs: {}; hosts: {}", world.size(), job.hosts.len()));
    section(world, job, "Hosts", &[host()]);
    section(world, job, "Network", &network());
    section(world, job, "Settings", &settings());
}

/// Prints each line that some PE has, and how many have it unless all do.
fn section(world: &mut Team, job: &Job, title: &str, own: &[String]) {
    let all = gather_text(world, &own.join("\n"));
    let mut holders = BTreeMap::<(usize, &str), Vec<usize>>::new();
    for (pe, text) in all.iter().enumerate() {
        text.lines().enumerate().for_each(|line| holders.entry(line).or_default().push(pe));
    }
    say(world, format_args!("\n{title}"));
    for ((_, line), pes) in holders {
        if pes.len() == world.size() {
            say(world, format_args!("  {line}"));
        } else {
            say(world, format_args!("  {line} [{} of the PEs, such as {}]", pes.len(), job.describe(world, pes[0])));
        }
    }
}

fn host() -> String {
    let system = rustix::system::uname();
    let processors = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or(system.machine().to_string_lossy(), |(_, model)| model.into());
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get());
    let locked =
        getrlimit(Resource::Memlock).current.map_or("unlimited".into(), |bytes| format!("{} KiB", bytes >> 10));
    format!("Linux {}, {model}; cores for a PE: {cores}; ulimit -l: {locked}", system.release().to_string_lossy())
}

fn network() -> Vec<String> {
    let Some(network) = job::inspect::network() else {
        return vec!["none: the job has one host, so what follows is about shared memory".into()];
    };
    let adapters = network.adapters.iter().map(|adapter| {
        let speed = (adapter.speed > 0).then(|| format!("{} Gbit/s", adapter.speed));
        let node = adapter.node.map(|node| format!("NUMA node {node}"));
        [Some(adapter.domain.clone()), speed, node].into_iter().flatten().collect::<Vec<_>>().join(", ")
    });
    let (limits, main) = (network.limits, &network.adapters[0]);
    vec![
        format!("libfabric {}.{}, provider {}", network.release >> 16, network.release & 0xffff, main.provider),
        format!("adapters: {}", adapters.collect::<Vec<_>>().join("; ")),
        format!("RMA is carried out by the target's {}", if limits.hardware_rma { "adapter" } else { "CPU" }),
        format!("writes keep their order: {}", if limits.order.write_after_write { "yes" } else { "no" }),
        format!("fallback: {}", network.fallback.as_deref().unwrap_or("none")),
    ]
}

fn settings() -> Vec<String> {
    let mut lines = Vec::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        let is_ours = shmem_settings::SETTINGS.iter().any(|setting| setting.name == name);
        if is_ours || PROVIDERS_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            let is_secret = SECRETS.iter().any(|word| name.contains(word));
            lines.push(if is_secret { format!("{name} is set") } else { format!("{name}={value:?}") });
        }
    }
    lines.sort();
    if lines.is_empty() { vec!["none".into()] } else { lines }
}
