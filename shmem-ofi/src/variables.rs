//! Defaults for libfabric's own variables, which are the only way to set some of its behaviour.

use std::path::Path;

use super::provider::{self, Variable};
use crate::tracing;

/// A variable that has been given its default.
pub struct Setting {
    /// The core provider that it is for.
    pub provider: &'static str,
    pub variable: &'static Variable,
    pub value: String,
}

/// What a job of this many PEs would set.
fn wanted(pes: usize, exists: impl Fn(&str) -> bool, is_set: impl Fn(&str) -> bool) -> Vec<Setting> {
    let is_open = |variable: &Variable| !is_set(variable.name) && !variable.unless.iter().any(|name| is_set(name));
    provider::variables()
        .filter(|(_, file, variable)| is_open(variable) && exists(file))
        .filter_map(|(provider, _, variable)| Some(Setting { provider, variable, value: (variable.value)(pes)? }))
        .collect()
}

/// Sets the defaults. Providers read them when they load and again as endpoints open, so they stay.
pub fn set_defaults(pes: usize) -> Vec<Setting> {
    let defaults = wanted(pes, |file| Path::new(file).exists(), |name| std::env::var_os(name).is_some());
    for Setting { variable, value, .. } in &defaults {
        tracing::debug!("{}={value} by default", variable.name);
        // SAFETY: this races only with a thread of the program that reads the environment during start-up. Providers
        // and launchers' libraries set variables in the same span.
        unsafe { std::env::set_var(variable.name, value) };
    }
    defaults
}

impl Setting {
    pub fn take_back(&self) {
        // SAFETY: as in `set_defaults`.
        unsafe { std::env::remove_var(self.variable.name) };
    }
}

/// prov/util/src/util_mem_monitor.c: either of these turns every provider's cache of registrations off.
pub fn forbid_caches() -> bool {
    let is = |name, value| std::env::var_os(name).is_some_and(|found| found == value);
    is("FI_MR_CACHE_MAX_COUNT", "0") || is("FI_MR_CACHE_MONITOR", "disabled")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn defaults(pes: usize, files: &[&str], set: &[&str]) -> Vec<String> {
        let wanted = wanted(pes, |file| files.contains(&file), |name| set.contains(&name));
        wanted.iter().map(|default| format!("{}={}", default.variable.name, default.value)).collect()
    }

    #[test]
    fn a_host_without_adapters_gets_none() {
        assert!(defaults(4096, &[], &[]).is_empty());
    }

    #[test]
    fn only_a_large_job_shares_receives() {
        assert_eq!(defaults(2, &["/dev/infiniband"], &[]), ["FI_UNIVERSE_SIZE=16"]);
        assert_eq!(defaults(896, &["/dev/infiniband"], &[]), ["FI_OFI_RXM_USE_SRX=1", "FI_UNIVERSE_SIZE=896"]);
    }

    #[test]
    fn the_user_has_the_last_word() {
        assert_eq!(defaults(896, &["/dev/infiniband"], &["FI_OFI_RXM_USE_SRX"]), ["FI_UNIVERSE_SIZE=896"]);
        assert_eq!(defaults(2, &["/sys/module/efa"], &[]), ["FI_EFA_FORK_SAFE=1"]);
        assert!(defaults(2, &["/sys/module/efa"], &["FI_EFA_USE_HUGE_PAGE"]).is_empty());
    }
}
