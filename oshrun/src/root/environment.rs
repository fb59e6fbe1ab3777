//! What the PEs inherit from the user's shell.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

/// Variables that describe this host or this login, and would be wrong on another.
const LOCAL_NAMES: [&str; 14] = [
    "HOST",
    "HOSTNAME",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TMPDIR",
    "DISPLAY",
    "XAUTHORITY",
    "KRB5CCNAME",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
];
const LOCAL_PREFIXES: [&str; 5] = ["SSH_", "XDG_", "DBUS_", "SLURM_", "SLURMD_"];

const TIMEOUT_VARIABLE: &str = "SHMEM_NETWORK_TIMEOUT";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// The variables that go to other hosts unasked.
pub fn portable_variables() -> Vec<(OsString, OsString)> {
    let is_local = |name: &OsString| {
        LOCAL_NAMES.iter().any(|local| name == local)
            || LOCAL_PREFIXES.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
    };
    env::vars_os().filter(|(name, _)| !is_local(name)).collect()
}

/// The PEs' working folder. The shell's name for ours is preferred, as other hosts may mount it elsewhere.
pub fn working_folder(requested: Option<&Path>) -> Result<PathBuf> {
    if let Some(folder) = requested.filter(|folder| folder.is_absolute()) {
        return Ok(folder.into());
    }
    let real = env::current_dir().context("cannot find the working folder")?;
    let named = env::var_os("PWD").map(PathBuf::from);
    let named = named.filter(|named| named.is_absolute() && named.canonicalize().is_ok_and(|path| path == real));
    let mut folder = named.unwrap_or(real);
    folder.extend(requested);
    Ok(folder)
}

/// How long a host may be silent: the library's own setting, as the PEs will see it. None means for ever.
pub fn network_timeout(exports: &[(OsString, OsString)]) -> Result<Option<Duration>> {
    let exported = exports.iter().rfind(|(name, _)| name == TIMEOUT_VARIABLE).map(|(_, value)| value.clone());
    let Some(text) = exported.or_else(|| env::var_os(TIMEOUT_VARIABLE)).filter(|text| !text.is_empty()) else {
        return Ok(Some(DEFAULT_TIMEOUT));
    };
    let limit = text.to_str().and_then(|text| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok());
    let limit = limit.with_context(|| format!("{TIMEOUT_VARIABLE}={text:?} is not a number of seconds"))?;
    Ok(Some(limit).filter(|limit| !limit.is_zero()))
}
