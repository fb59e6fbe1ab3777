//! Prints the version, the settings, this host's networks, and the limits that matter.

use std::fmt::{self, Write as _};
use std::io::Write as _;
use std::process::ExitCode;

use clap::Parser;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use oshrun::options::InfoOptions;
use shmem_core::{VENDOR, job};
use shmem_ofi::{Interface, Locality, Query};
use shmem_settings::{self as settings, Settings};

const MIB: u64 = 1 << 20;

fn main() -> ExitCode {
    let options = InfoOptions::parse();
    let (settings, mut page) = (Settings::read(), String::new());
    match &settings {
        Ok(settings) if !options.adapters_for.is_empty() => adapters_for(&mut page, settings, &options.adapters_for),
        _ => describe(&mut page, settings.as_ref().ok()),
    }
    .expect("a string takes any text");
    // A reader such as `head` may leave early.
    let _ = std::io::stdout().write_all(page.as_bytes());
    settings::misspellings().chain(settings.as_ref().err().cloned()).for_each(|line| eprintln!("oshinfo: {line}"));
    ExitCode::from(u8::from(settings.is_err()))
}

fn describe(page: &mut String, settings: Option<&Settings>) -> fmt::Result {
    writeln!(page, "{VENDOR} {}, OpenSHMEM 1.6\n\nSettings", env!("CARGO_PKG_VERSION"))?;
    settings::describe().lines().try_for_each(|line| writeln!(page, "  {line}"))?;
    let chosen = settings.map(|settings| networks(page, settings)).transpose()?.flatten();
    writeln!(page, "\nHuge pages")?;
    shmem_core::describe_huge_pages().lines().try_for_each(|line| writeln!(page, "  {line}"))?;
    limits(page, chosen.is_some_and(|chosen| chosen.is_hardware()))
}

fn interfaces(settings: &Settings) -> Result<Vec<Interface>, shmem_ofi::Error> {
    let (library, provider) = (settings.library.as_deref(), settings.provider.as_deref());
    let offers = shmem_ofi::offers(&Query { library, provider, atomics: settings.provider_atomics == Some(true) })?;
    Ok(offers.into_iter().map(|offer| offer.interface).collect())
}

/// The adapters that a job would try first: those that its PEs would share out, and those on other subnets.
fn chosen(interfaces: &Vec<Interface>) -> Option<(Vec<&Interface>, Vec<&Interface>)> {
    let first = shmem_ofi::plans(std::slice::from_ref(interfaces), false).first()?[0];
    let adapters = shmem_ofi::adapters(interfaces, first).into_iter().map(|index| &interfaces[index]);
    Some(adapters.partition(|adapter| adapter.shares_subnet(&interfaces[first])))
}

/// A line for each PE, or none without RDMA.
fn adapters_for(page: &mut String, settings: &Settings, pes: &[String]) -> fmt::Result {
    let interfaces = interfaces(settings).unwrap_or_default();
    let Some((adapters, _)) = chosen(&interfaces).filter(|(adapters, _)| adapters[0].is_hardware()) else {
        return Ok(());
    };
    let pes: Vec<Vec<usize>> =
        pes.iter().map(|cpus| cpus.split(',').filter_map(|cpu| cpu.parse().ok()).collect()).collect();
    let nodes: Vec<_> = adapters.iter().map(|adapter| adapter.node).collect();
    let ranked = Locality::of_this_host().rank_adapters(&nodes, &pes);
    ranked.iter().try_for_each(|ranked| writeln!(page, "{}", adapters[ranked[0]].domain))
}

fn with_place(adapter: &Interface) -> String {
    let speed = if adapter.speed > 0 { format!(", {} Gbit/s", adapter.speed) } else { String::new() };
    let node = adapter.node.map(|node| format!(", NUMA node {node}")).unwrap_or_default();
    format!("{adapter}{speed}{node}")
}

/// Returns the interface that would be tried first.
fn networks(page: &mut String, settings: &Settings) -> Result<Option<Interface>, fmt::Error> {
    writeln!(page, "\nProviders and interfaces, best first (a job on one host uses shared memory, and none of these)")?;
    let interfaces = match interfaces(settings) {
        Ok(interfaces) => interfaces,
        Err(error) => return writeln!(page, "  warning: jobs cannot span hosts: {error}").map(|()| None),
    };
    let is_named = settings.provider.is_some();
    interfaces.iter().try_for_each(|interface| writeln!(page, "  {}", with_place(interface)))?;
    if !is_named
        && !interfaces[0].is_hardware()
        && let Some(adapter) = shmem_ofi::active_adapter()
    {
        writeln!(
            page,
            "  warning: this host has the RDMA adapter {adapter}, but libfabric has no usable provider for it"
        )?;
        writeln!(page, "    it needs that provider built in, access to the device, and no FI_PROVIDER that hides it")?;
    }
    if interfaces[0].uses_tcp() {
        congestion_control(page)?;
    }
    let Some((shared, apart)) = chosen(&interfaces) else {
        writeln!(page, "  Chosen: none, because this host has only loopback, which no other host can reach")?;
        return Ok(None);
    };
    let chosen = shared[0];
    let reason = if is_named { "SHMEM_OFI_PROVIDER names it" } else { &format!("it offers {}", chosen.merit()) };
    writeln!(page, "  Chosen: {chosen}, because {reason}")?;
    let names =
        |adapters: &[&Interface]| Vec::from_iter(adapters.iter().map(|adapter| adapter.domain.as_str())).join(", ");
    if shared.len() > 1 {
        writeln!(page, "  Each PE takes the nearest of {}, and by turns among equals", names(&shared))?;
    }
    if !apart.is_empty() {
        writeln!(page, "  Long transfers also use those on other subnets: {}", names(&apart))?;
    }
    writeln!(page, "  A job takes another if its hosts do not all have this one, or cannot reach each other on it")?;
    Ok(Some(chosen.clone()))
}

/// libfabric has no option for its sockets' congestion control, so they get the system's default.
fn congestion_control(page: &mut String) -> fmt::Result {
    let default = std::fs::read_to_string("/proc/sys/net/ipv4/tcp_congestion_control").unwrap_or_default();
    if default.starts_with("bbr") {
        writeln!(page, "  warning: TCP's congestion control is BBR, whose pacing slows long transfers between hosts")?;
        writeln!(page, "    root can choose another: sysctl -w net.ipv4.tcp_congestion_control=reno")?;
    }
    Ok(())
}

fn limits(page: &mut String, pins_memory: bool) -> fmt::Result {
    let memory = job::inspect::memory_limit() as u64;
    writeln!(page, "\nLimits\n  {:<27} {} MiB, shared among the heaps of this host's PEs", "memory", memory / MIB)?;
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    writeln!(page, "  {:<27} {cores}; more PEs than this wait by yielding, which is slower", "cores")?;
    let locked = if pins_memory { memory } else { 0 };
    // Each hurts below the given value.
    let table = [
        (
            "locked memory (ulimit -l)",
            Resource::RLIMIT_MEMLOCK,
            locked,
            "RDMA pins memory, and what it cannot pin is copied",
        ),
        (
            "address space (ulimit -v)",
            Resource::RLIMIT_AS,
            3 * memory,
            "neighbours map only part of each other's heaps, and reach the rest slowly",
        ),
        ("file size (ulimit -f)", Resource::RLIMIT_FSIZE, 2 * memory, "it also limits each PE's heap and variables"),
        (
            "open files (ulimit -n)",
            Resource::RLIMIT_NOFILE,
            4096,
            "over TCP, a PE needs one for each PE that it reaches",
        ),
        ("processes (ulimit -u)", Resource::RLIMIT_NPROC, 8 * cores, "each PE has up to four threads"),
    ];
    for (name, resource, least, harm) in table {
        let limit = getrlimit(resource).map_or(RLIM_INFINITY, |(soft, _)| soft);
        match resource {
            _ if limit == RLIM_INFINITY => writeln!(page, "  {name:<27} unlimited"),
            Resource::RLIMIT_NOFILE | Resource::RLIMIT_NPROC => writeln!(page, "  {name:<27} {limit}"),
            _ => writeln!(page, "  {name:<27} {} KiB", limit >> 10),
        }?;
        if limit < least {
            writeln!(page, "    warning: raise it: {harm}")?;
        } else if resource == Resource::RLIMIT_MEMLOCK && limit < memory {
            writeln!(page, "    raise it on hosts with RDMA hardware: {harm}")?;
        }
    }
    Ok(())
}
