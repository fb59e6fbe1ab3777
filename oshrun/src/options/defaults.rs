//! Adds what other launchers' variables ask for, where the command line is silent.

use anyhow::{Result, bail};
use clap::Parser;

use super::line::{Given, Line};
use super::{Options, intel, settings};
use crate::scheduler::Scheduler;

/// Options that decide one matter. One of them on the command line overrides all of them in the environment.
const MATTERS: [&[&str]; 5] = [
    &["hosts", "hostfile"],
    &["map-by", "rankfile"],
    &["ppn", "npernode", "npersocket", "rankfile"],
    &["bind-to", "binding", "rankfile"],
    &["cpu-set", "cpu-list", "rankfile"],
];

pub(super) fn add(mut line: Line) -> Result<Line> {
    let mut found = settings::of_environment()?;
    found.extend(intel::options(&line)?);
    found.retain(|(default, _)| !default.is_idle() && !line.options().any(|typed| overrides(typed, default)));
    let mut defaults = Vec::new();
    for (default, variable) in found {
        // Tried alone, a bad value can be traced to its variable.
        let words = [vec!["oshrun".into()], default.words(), vec!["program".into()]].concat();
        if let Err(error) = Options::try_parse_from(words) {
            let text = error.to_string();
            let cause = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
            bail!("cannot follow {variable}: {cause}");
        }
        defaults.push(default);
    }
    // A site's choice of remote shell does not keep Open MPI or MPICH from using srun.
    let names_launcher = line.options().chain(&defaults).any(|option| option.name == "launcher");
    if Scheduler::detect(None) == Some(Scheduler::Slurm) && !names_launcher {
        defaults.retain(|default| default.name != "rsh");
    }
    for (name, mpichs_spelling) in [("hostfile", "-f"), ("binding", "-binding"), ("perhost", "-perhost")] {
        if defaults.iter().any(|default| default.name == name) {
            line.spellings.0.insert(mpichs_spelling.into());
        }
    }
    line.add_defaults(defaults);
    Ok(line)
}

/// Whether an option of the command line takes the place of one that a variable stands for.
fn overrides(typed: &Given, default: &Given) -> bool {
    match (typed.name.as_str(), default.name.as_str()) {
        (_, "genv" | "genvlist") => false,
        ("rsh", "launcher") => true,
        // These two kinds still need a program, which the variable names.
        ("launcher", "rsh") => typed.values != ["ssh"] && typed.values != ["rsh"],
        // A rank file also chooses the hosts, of which a binding or a count says nothing.
        (typed, "rankfile") => ["rankfile", "map-by"].contains(&typed),
        (a, b) => a == b || MATTERS.iter().any(|names| names.contains(&a) && names.contains(&b)),
    }
}
