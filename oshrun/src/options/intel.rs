//! Intel MPI's variables for placement, as the options that they stand for.

use anyhow::{Context, Result, bail};

use super::line::{Given, Line};
use crate::hosts::ranges::parse_range;
use crate::hosts::{Dialect, parse_count};
use crate::placement::MAX_PES_PER_HOST;
use crate::scheduler::{Scheduler, variable};

/// With one of these, the command line has chosen the PEs' CPUs itself.
const PLACING: [&str; 3] = ["bind-to", "map-by", "rankfile"];
const CURE: &str = "unset it, or override it with --bind-to, --cpus-per-proc or --cpu-set";

/// Each option with its variable.
pub(super) fn options(line: &Line) -> Result<Vec<(Given, String)>> {
    // A site may set the variables for all, and Open MPI takes no notice of them.
    if line.spellings.launcher() == Some(Dialect::OpenMpi) {
        return Ok(Vec::new());
    }
    let variables = Variables(line);
    let mut options = Vec::new();
    let gives = |names: &[&str]| line.options().any(|option| names.contains(&option.name.as_str()));
    // By default, a scheduler's counts come first.
    let is_free = Scheduler::detect(None).is_none() || variables.is_off("I_MPI_JOB_RESPECT_PROCESS_PLACEMENT");
    if let Some(count) = variables.get("I_MPI_PERHOST").filter(|_| is_free && !gives(&["ppn", "map-by"])) {
        options.push((Given::new("perhost", Some(count)), "I_MPI_PERHOST".into()));
    }
    if !gives(&PLACING)
        && let Some((binding, name)) = variables.binding()?
    {
        options.push((Given::new("bind-to", Some(binding)), name.into()));
    }
    Ok(options)
}

struct Variables<'a>(&'a Line);

impl Variables<'_> {
    /// In lower case. Intel's launcher also heeds the values that its command line gives to the program.
    fn get(&self, name: &str) -> Option<String> {
        let exports = self.0.options().filter(|option| ["genv", "env"].contains(&option.name.as_str()));
        let values = exports.filter_map(|option| match &option.values[..] {
            [key, value] if key == name => Some(value.to_string_lossy().into_owned()),
            _ => None,
        });
        values.last().or_else(|| variable(name)).map(|value| value.to_ascii_lowercase())
    }

    fn is_off(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| ["0", "off", "no", "disable"].contains(&value.as_str()))
    }

    /// A value for `--bind-to`, and the variable that asks for it.
    fn binding(&self) -> Result<Option<(String, &'static str)>> {
        const DOMAIN: &str = "I_MPI_PIN_DOMAIN";
        const LIST: &str = "I_MPI_PIN_PROCESSOR_LIST";
        if self.is_off("I_MPI_PIN") {
            return Ok(Some(("none".into(), "I_MPI_PIN")));
        }
        let keeps_neighbours = |order: &String| ["compact", "bunch"].contains(&order.as_str());
        for name in ["I_MPI_PIN_ORDER", "I_MPI_PIN_PROCESSOR_EXCLUDE_LIST"] {
            if let Some(value) = self.get(name).filter(|value| !keeps_neighbours(value)) {
                bail!("{name}={value} is not supported: {CURE}");
            }
        }
        let (name, value, binding) = match (self.get(DOMAIN), self.get(LIST)) {
            (Some(domain), _) => (DOMAIN, domain.clone(), self.of_domain(&domain)),
            (None, Some(list)) => (LIST, list.clone(), of_list(&list)),
            (None, None) => return Ok(None),
        };
        Ok(Some((binding.with_context(|| format!("{name}={value} is not supported: {CURE}"))?, name)))
    }

    fn of_domain(&self, domain: &str) -> Option<String> {
        let cell = if self.get("I_MPI_PIN_CELL").is_some_and(|cell| cell == "core") { "core" } else { "hwthread" };
        let sized = |count: &str| parse_count(count).ok().map(|count| format!("{cell}:{count}"));
        match domain.strip_suffix(":compact").unwrap_or(domain) {
            "auto" => Some("share".into()),
            "sock" => Some("socket".into()),
            unit @ ("core" | "socket" | "numa" | "node") => Some(unit.into()),
            cache @ ("cache1" | "cache2" | "cache3") => Some(format!("l{}cache", &cache["cache".len()..])),
            // OpenMP's value may go on with counts for nested levels.
            "omp" => self.get("OMP_NUM_THREADS").map_or(Some("node".into()), |counts| sized(counts.split(',').next()?)),
            count => sized(count),
        }
    }
}

/// A host's PEs get one each of the kernel's CPUs in `0,4-7`.
fn of_list(list: &str) -> Option<String> {
    match list {
        "allcores" => Some("core".into()),
        "all" => Some("hwthread".into()),
        _ => {
            let ranges: Vec<_> = list.split(',').map(parse_range).collect::<Result<_>>().ok()?;
            let cpus: Vec<_> = ranges.into_iter().flatten().take(MAX_PES_PER_HOST).map(|cpu| cpu.to_string()).collect();
            Some(format!("user:{}", cpus.join(",")))
        }
    }
}
