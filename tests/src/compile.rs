//! Builds the programs in `tests/c`, once for all test processes.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{prefix, repository, tool};

/// Builds `tests/c/NAME.c`, or the cases in the folder `tests/c/NAME`, with the installed `oshcc`. Returns the program.
pub fn compile(name: &str) -> PathBuf {
    compile_with(name, &[])
}

/// The program that holds most cases.
pub fn suite() -> PathBuf {
    compile_with("suite", &["-O1"])
}

/// Like [`compile`], with more arguments for the compiler, which follow the source.
pub fn compile_with(name: &str, flags: &[&str]) -> PathBuf {
    let root = repository().join("tests/c");
    let own = root.join(name);
    let mut sources = files(&own, "c");
    sources.push(root.join(if sources.is_empty() { format!("{name}.c") } else { "cases.c".into() }));

    let mut inputs = DefaultHasher::new();
    (prefix(), flags).hash(&mut inputs);
    let headers = [&root, &own, &prefix().join("include")].map(|folder| files(folder, "h")).concat();
    sources.iter().chain(&headers).for_each(|file| read(file).hash(&mut inputs));
    // With these flags the program holds the library's code, and must follow its changes.
    if flags.iter().any(|flag| flag.starts_with("-static") || flag.ends_with("libshmem.a")) {
        fs::metadata(prefix().join("lib/libshmem.a")).unwrap().modified().unwrap().hash(&mut inputs);
    }

    let folder = repository().join(format!("target/test-programs/{:016x}", inputs.finish()));
    fs::create_dir_all(&folder).unwrap();
    let lock = File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();

    let program = folder.join(own.file_name().unwrap());
    if !program.exists() {
        // A compiler that is interrupted must not leave half a program under the final name.
        let partial = folder.join("partial");
        let output = Command::new(tool("oshcc"))
            .args(["-Wall", "-Wextra", "-Werror", "-pthread", "-o"])
            .arg(&partial)
            .args(&sources)
            .args(flags)
            .output()
            .unwrap();
        assert!(output.status.success(), "oshcc failed on {name}:\n{}", String::from_utf8_lossy(&output.stderr));
        fs::rename(partial, &program).unwrap();
    }
    program
}

fn read(path: &Path) -> Vec<u8> {
    fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The files in a folder that end in `extension`, in order; none if there is no such folder.
fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    files.retain(|path| path.extension().is_some_and(|found| found == extension));
    files.sort();
    files
}
