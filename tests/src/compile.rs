//! Builds the programs in `tests/c`, once for all test processes.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{prefix, repository, tool};

/// Builds `tests/c/NAME.c` with the installed `oshcc`, and returns the program.
pub fn compile(name: &str) -> PathBuf {
    compile_with(name, &[])
}

/// Like [`compile`], with more arguments for the compiler, which follow the source.
pub fn compile_with(name: &str, flags: &[&str]) -> PathBuf {
    let sources = repository().join("tests/c");
    let source = sources.join(format!("{name}.c"));

    let mut inputs = DefaultHasher::new();
    (prefix(), flags, read(&source)).hash(&mut inputs);
    for folder in [&sources, &prefix().join("include")] {
        headers(folder).iter().for_each(|header| read(header).hash(&mut inputs));
    }
    // A flag may name an archive, whose code the program then holds.
    flags.iter().filter_map(|flag| fs::metadata(flag).ok()?.modified().ok()).for_each(|time| time.hash(&mut inputs));

    let folder = repository().join(format!("target/test-programs/{:016x}", inputs.finish()));
    fs::create_dir_all(&folder).unwrap();
    let lock = File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();

    let program = folder.join(source.file_stem().unwrap());
    if !program.exists() {
        // A compiler that is interrupted must not leave half a program under the final name.
        let partial = folder.join("partial");
        let output = Command::new(tool("oshcc"))
            .args(["-Wall", "-Wextra", "-Werror", "-pthread", "-o"])
            .args([&partial, &source])
            .args(flags)
            .output()
            .unwrap();
        assert!(output.status.success(), "oshcc failed on {name}.c:\n{}", String::from_utf8_lossy(&output.stderr));
        fs::rename(partial, &program).unwrap();
    }
    program
}

fn read(path: &Path) -> Vec<u8> {
    fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn headers(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut headers: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    headers.retain(|path| path.extension().is_some_and(|extension| extension == "h"));
    headers.sort();
    headers
}
