//! Open MPI's `--mca` settings, and the variables of both launchers, as the options that they stand for.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail};

use super::line::Given;
use super::split_at_equals;
use crate::scheduler::{Scheduler, variable};

/// Settings of Open MPI 4 and 5 whose value is that of an option.
const VALUES: [(&str, &[&str]); 15] = [
    ("default-hostfile", &["orte_default_hostfile", "prte_default_hostfile"]),
    ("hosts", &["orte_default_dash_host", "prte_default_dash_host"]),
    ("rankfile", &["orte_rankfile", "rmaps_rank_file_path"]),
    ("map-by", &["rmaps_base_mapping_policy", "rmaps_default_mapping_policy", "mapby", "map_by"]),
    ("rank-by", &["rmaps_base_ranking_policy", "rmaps_default_ranking_policy", "rankby", "rank_by"]),
    ("bind-to", &["hwloc_base_binding_policy", "hwloc_default_binding_policy", "bindto", "bind_to"]),
    ("cpu-set", &["hwloc_base_cpu_set", "hwloc_default_cpu_list"]),
    ("cpu-list", &["hwloc_base_cpu_list", "hwloc_base_slot_list"]),
    ("cpus-per-proc", &["rmaps_base_cpus_per_proc", "rmaps_base_cpus_per_rank"]),
    ("npernode", &["rmaps_base_n_pernode", "rmaps_ppr_n_pernode"]),
    ("npersocket", &["rmaps_base_n_persocket", "rmaps_ppr_n_persocket"]),
    ("rsh", &["plm_rsh_agent", "plm_ssh_agent", "orte_rsh_agent", "pls_rsh_agent"]),
    ("rsh-args", &["plm_rsh_args", "plm_ssh_args"]),
    ("output-filename", &["orte_output_filename"]),
    ("timeout", &["orte_timeout"]),
];

/// Settings that, when true, stand for an option and perhaps its value.
const SWITCHES: [(&str, Option<&str>, &[&str]); 16] = [
    ("map-by", Some("node"), &["rmaps_base_bynode"]),
    ("map-by", Some("slot"), &["rmaps_base_byslot"]),
    ("map-by", Some("core"), &["rmaps_base_bycore"]),
    ("npernode", Some("1"), &["rmaps_base_pernode", "rmaps_ppr_pernode"]),
    ("bind-to", Some("core"), &["hwloc_base_bind_to_core", "mpi_paffinity_alone", "opal_paffinity_alone"]),
    ("bind-to", Some("socket"), &["hwloc_base_bind_to_socket"]),
    ("launcher", Some("ssh"), &["plm_rsh_disable_qrsh", "plm_ssh_disable_qrsh"]),
    ("nolocal", None, &["rmaps_base_no_schedule_local"]),
    ("nooversubscribe", None, &["rmaps_base_no_oversubscribe"]),
    ("use-hwthread-cpus", None, &["hwloc_base_use_hwthreads_as_cpus", "hwloc_use_hwthreads_as_cpus"]),
    ("physical-rankfile", None, &["rmaps_rank_file_physical"]),
    ("no-tree-spawn", None, &["plm_rsh_no_tree_spawn", "plm_ssh_no_tree_spawn"]),
    ("show-placement", None, &["hwloc_base_report_bindings", "rmaps_base_display_map"]),
    ("show-placement", None, &["orte_display_alloc", "ras_base_display_alloc"]),
    ("tag-output", None, &["orte_tag_output"]),
    ("timestamp-output", None, &["orte_timestamp_output"]),
];

/// Settings that start so move PEs or their memory, unless they hold one of the harmless words.
const PLACING: [&str; 7] = [
    "rmaps_",
    "ras_",
    "hwloc_base_",
    "hwloc_default_",
    "orte_set_default_slots",
    "prte_set_default_slots",
    "orte_fork_",
];
const HARMLESS: [&str; 8] =
    ["verbose", "debug", "display", "priority", "oversubscribe", "inherit", "failure_action", "launch_orted_on_hn"];

/// The options that a setting stands for. Most settings tune Open MPI's own library, and stand for none.
pub(super) fn of_setting(name: &str, value: &OsStr) -> Result<Vec<Given>> {
    let text = value.to_string_lossy().to_ascii_lowercase();
    if let Some((option, _)) = VALUES.iter().find(|(_, names)| names.contains(&name)) {
        let is_unset = text.is_empty() || (*option == "default-hostfile" && text == "none");
        return Ok(if is_unset { Vec::new() } else { vec![Given::new(option, Some(value))] });
    }
    if let Some((option, meaning, _)) = SWITCHES.iter().find(|(.., names)| names.contains(&name)) {
        let is_on = match text.as_str() {
            "t" | "true" | "y" | "yes" | "enabled" => true,
            "" | "f" | "false" | "n" | "no" | "disabled" => false,
            number => number.parse::<i64>().ok().with_context(|| format!("{name} is 0 or 1, not {value:?}"))? != 0,
        };
        return Ok(if is_on { vec![Given::new(option, *meaning)] } else { Vec::new() });
    }
    // A value that starts with `^` lists the components to do without.
    let drops_scheduler = text.strip_prefix('^').is_some_and(|names| {
        let running = Scheduler::detect(None);
        running.is_some_and(|scheduler| names.split(',').any(|name| name == scheduler.component()))
    });
    Ok(match (name, text.as_str()) {
        ("mca_base_env_list", _) => {
            let exports = value.as_bytes().split(|&byte| byte == b';').filter(|export| !export.is_empty());
            let given = |export| match split_at_equals(OsStr::from_bytes(export)) {
                Some((name, value)) => Given { name: "genv".into(), values: vec![name, value] },
                None => Given::new("genvlist", Some(OsStr::from_bytes(export))),
            };
            exports.map(given).collect()
        }
        ("rmaps", "seq") => vec![Given::new("map-by", Some("seq"))],
        ("rmaps", "mindist" | "resilient") => bail!("the mapper {text} is not supported: use --map-by or --rankfile"),
        ("ras", "simulator") => bail!("simulated hosts are not supported: drop the setting ras"),
        ("plm", "rsh" | "ssh") => vec![Given::new("launcher", Some("ssh"))],
        ("plm", _) if drops_scheduler => vec![Given::new("launcher", Some("ssh"))],
        ("ras", _) if drops_scheduler => vec![Given::new("rmk", Some("user"))],
        (_, "" | "none") => Vec::new(),
        _ if PLACING.iter().any(|start| name.starts_with(start))
            && !HARMLESS.iter().any(|word| name.contains(word)) =>
        {
            bail!("the setting {name} is not supported: drop it, and place the PEs with --map-by and --bind-to")
        }
        _ => Vec::new(),
    })
}

/// The variables of MPICH that stand for an option. Of several, the first that is set counts.
const VARIABLES: [(&str, &[&str]); 8] = [
    ("hostfile", &["HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"]),
    ("launcher", &["HYDRA_LAUNCHER", "HYDRA_BOOTSTRAP"]),
    ("rsh", &["HYDRA_LAUNCHER_EXEC", "HYDRA_BOOTSTRAP_EXEC"]),
    ("rsh-args", &["HYDRA_LAUNCHER_EXTRA_ARGS"]),
    ("rmk", &["HYDRA_RMK"]),
    ("binding", &["HYDRA_BINDING"]),
    ("map-by", &["HYDRA_MAPPING"]),
    ("timeout", &["MPIEXEC_TIMEOUT"]),
];

/// The options that the environment stands for, each with its variable. The command line may override them.
pub(super) fn of_environment() -> Result<Vec<(Given, String)>> {
    if variable("HYDRA_MEMBIND").is_some_and(|policy| policy != "none" && policy != "firsttouch") {
        bail!("HYDRA_MEMBIND is not supported: unset it, and put `numactl` before the program");
    }
    if variable("HYDRA_CONFIG_FILE").is_some() {
        bail!("HYDRA_CONFIG_FILE is not supported: unset it, and put the file's options on the command line");
    }
    let mut options = Vec::new();
    let is_setting =
        |name: &OsString| [b"OMPI_MCA_", b"PRTE_MCA_"].iter().any(|start| name.as_bytes().starts_with(*start));
    let settings: BTreeMap<_, _> = std::env::vars_os().filter(|(name, _)| is_setting(name)).collect();
    for (name, value) in settings {
        let name = name.to_string_lossy();
        let given = of_setting(&name["OMPI_MCA_".len()..], &value).with_context(|| format!("cannot follow {name}"))?;
        options.extend(given.into_iter().map(|option| (option, name.to_string())));
    }
    let mut names_srun = false;
    for (option, names) in VARIABLES {
        let Some((name, value)) = names.iter().find_map(|&name| Some((name, variable(name)?))) else { continue };
        match (option, value.as_str()) {
            // Slurm sets this one, and the next two are then meant for srun.
            ("launcher", "slurm") => names_srun = true,
            ("rsh" | "rsh-args", _) if names_srun => {}
            ("timeout", "-1") => {}
            _ => options.push((Given::new(option, Some(value)), name.into())),
        }
    }
    Ok(options)
}
