//! What the PEs inherit from the user's shell.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use shmem_settings::{DEFAULT_NETWORK_TIMEOUT, Environment};

/// Variables that describe this host or this login, and would be wrong on another.
const LOCAL_NAMES: [&str; 20] = [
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
    "PBS_NODENUM",
    "PBS_TASKNUM",
    "PBS_VNODENUM",
    "SGE_BINDING",
    "SGE_JOB_SPOOL_DIR",
    "TMP",
];
const LOCAL_PREFIXES: [&str; 10] =
    ["SSH_", "XDG_", "DBUS_", "SLURM_", "SLURMD_", "SLINGSHOT_", "FLUX_", "PALS_", "LSF_PM_", "LSB_BIND_"];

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
    let limit = Environment(exports).network_timeout().map_err(anyhow::Error::msg)?;
    Ok(Some(limit.unwrap_or(DEFAULT_NETWORK_TIMEOUT)).filter(|limit| !limit.is_zero()))
}
