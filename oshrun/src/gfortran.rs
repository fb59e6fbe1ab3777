//! What `oshcaf` knows of gfortran, whose versions call the coarray runtime in three different ways.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::compiler::{cannot_run, command};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection, ObjectSymbol};

/// The first version that calls the runtime as this one does.
fn entry_set(version: u32) -> Option<u32> {
    match version {
        12..=14 => Some(12),
        15 | 16 => Some(version),
        _ => None,
    }
}

/// The flags that link the entries for `compiler`, and that must come before libshmem. An object file or an archive among
/// the `arguments` that was compiled for other entries is refused.
pub fn link_flags(compiler: &[OsString], variable: &str, arguments: &[OsString]) -> Result<Vec<OsString>> {
    let output = command(compiler).arg("-dumpversion").output().with_context(|| cannot_run(compiler, variable))?;
    let said = String::from_utf8_lossy(&output.stdout);
    let Some((version, entries)) = major(&said).and_then(|version| Some((version, entry_set(version)?))) else {
        bail!("{:?} has the version {:?}: set {variable} to a gfortran from 12 to 16", compiler[0], said.trim());
    };
    for path in arguments.iter().map(Path::new) {
        if path.extension().is_some_and(|extension| extension == "o" || extension == "a") {
            // What cannot be read is left to the linker.
            for other in versions_in(&std::fs::read(path).unwrap_or_default()) {
                ensure!(
                    entry_set(other) == Some(entries),
                    "{path:?} holds coarray code of gfortran {other}, which does not go with that of gfortran {version}: \
                     compile it again"
                );
            }
        }
    }
    // The compiler gives the components of coarrays to `free` and `realloc`, though they lie in the symmetric heap.
    Ok(vec![
        "-Wl,--wrap=free,--wrap=realloc,--undefined=__wrap_free".into(),
        format!("-lshmem_gfortran{entries}").into(),
    ])
}

/// In a program that has threads, libgfortran calls these. Its references are weak, so a static link would leave them null.
pub fn static_flags() -> impl Iterator<Item = OsString> {
    let routines = "cond_broadcast cond_destroy cond_init cond_wait create getspecific join key_create key_delete \
        mutex_destroy mutex_init mutex_lock mutex_trylock mutex_unlock rwlock_destroy rwlock_init rwlock_rdlock \
        rwlock_tryrdlock rwlock_trywrlock rwlock_unlock rwlock_wrlock self setspecific";
    routines.split(' ').map(|name| format!("-Wl,--undefined=pthread_{name}").into())
}

fn major(version: &str) -> Option<u32> {
    version.trim().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// The versions of the compilers that made those objects in a file that call the coarray runtime.
fn versions_in(file: &[u8]) -> Vec<u32> {
    match ArchiveFile::parse(file) {
        Ok(archive) => archive.members().filter_map(|member| version_of(member.ok()?.data(file).ok()?)).collect(),
        Err(_) => version_of(file).into_iter().collect(),
    }
}

/// GCC signs an object with a comment such as `GCC: (Debian 12.2.0-14) 12.2.0`.
fn version_of(object: &[u8]) -> Option<u32> {
    let object = object::File::parse(object).ok()?;
    let mut calls = object.symbols().filter(ObjectSymbol::is_undefined);
    calls.find(|symbol| symbol.name().is_ok_and(|name| name.starts_with("_gfortran_caf_")))?;
    let comments = String::from_utf8_lossy(object.section_by_name(".comment")?.data().ok()?);
    let mut signatures = comments.split('\0').filter_map(|comment| comment.strip_prefix("GCC: "));
    // Several come from a partial link, and do not say whose the calls are.
    let signature = signatures.next().filter(|_| signatures.next().is_none())?;
    major(signature.split_once(") ")?.1)
}
