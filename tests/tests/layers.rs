//! The shape of the core: its folders are layers, and few of its files have `unsafe`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// From the bottom up. Folders in one row do not know each other.
const LAYERS: &[&[&str]] = &[
    &["os"],
    &["data"],
    &["event"],
    &["topology"],
    &["memory"],
    &["net"],
    &["rma"],
    &["team"],
    &["heap", "sync", "grid", "channel"],
    &["job"],
];
const LOOSE_FILES: [&str; 4] = ["error.rs", "lib.rs", "runtime.rs", "tuning.rs"];

fn core() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../shmem-core/src")
}

fn layer(folder: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.contains(&folder))
}

/// Each file's path below the core's `src`, and its text without comments.
fn sources() -> BTreeMap<PathBuf, String> {
    let (mut folders, mut files) = (vec![core()], BTreeMap::new());
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let text = fs::read_to_string(&path).unwrap();
                let code = Vec::from_iter(text.lines().filter_map(|line| line.split("//").next())).join("\n");
                files.insert(path.strip_prefix(core()).unwrap().to_owned(), code);
            }
        }
    }
    files
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The folder that each name in the `use` lines of a loose file comes from.
fn origins(code: &str) -> BTreeMap<&str, &str> {
    let mut origins = BTreeMap::new();
    for import in code.split("use ").skip(1).filter_map(|rest| rest.split(';').next()) {
        let mut names = words(import).skip_while(|&word| word == "crate");
        if let Some(folder) = names.next().filter(|folder| layer(folder).is_some()) {
            origins.extend(names.map(|name| (name, folder)));
        }
    }
    origins
}

/// What follows each `prefix`: one name, or all those in braces.
fn names_after<'a>(code: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    code.split(prefix).skip(1).flat_map(|rest| {
        words(rest.split(';').next().unwrap()).take(if rest.starts_with('{') { usize::MAX } else { 1 })
    })
}

/// Finds the uses of a higher layer: by a path, by a name that `lib.rs` exports, or through a field of the `Runtime`.
fn upward_uses(sources: &BTreeMap<PathBuf, String>, path: &Path, code: &str) -> Vec<String> {
    let (exports, runtime) = (origins(&sources[Path::new("lib.rs")]), &sources[Path::new("runtime.rs")]);
    let to_root = "super::".repeat(path.iter().count() - usize::from(path.ends_with("mod.rs")));
    let names = names_after(code, "crate::").chain(names_after(code, &to_root));
    let mut uses = Vec::from_iter(names.map(|name| (name, exports.get(name).copied().unwrap_or(name))));
    let imports = origins(runtime);
    for field in names_after(code, "runtime.") {
        let types = runtime.lines().filter_map(|line| line.split_once(&format!(" {field}: ")));
        uses.extend(types.flat_map(|(_, of)| words(of)).filter_map(|name| Some((field, *imports.get(name)?))));
    }
    let own = path.iter().next().unwrap().to_str().unwrap();
    uses.retain(|&(_, folder)| folder != own && layer(own).is_some() && layer(folder) >= layer(own));
    Vec::from_iter(uses.iter().map(|(name, folder)| format!("{} uses {name}, of {folder}/", path.display())))
}

#[test]
fn every_file_is_in_a_layer() {
    for path in sources().keys() {
        let first = path.iter().next().unwrap().to_str().unwrap();
        assert!(layer(first).is_some() || LOOSE_FILES.contains(&first), "{} is in no layer", path.display());
    }
}

#[test]
fn a_layer_uses_only_those_below_it() {
    let sources = sources();
    let upward = Vec::from_iter(sources.iter().flat_map(|(path, code)| upward_uses(&sources, path, code)));
    assert!(upward.is_empty(), "{}", upward.join("\n"));
}

#[test]
fn each_way_upwards_is_noticed() {
    let sources = sources();
    for code in ["crate::team::id", "use crate::{Routine, Team};", "use super::super::job::x;", "runtime.teams.live()"]
    {
        assert_eq!(upward_uses(&sources, Path::new("rma/upward.rs"), code).len(), 1, "{code}");
    }
}

#[test]
fn at_most_a_third_of_the_files_have_unsafe_code() {
    let sources = sources();
    let with_unsafe = Vec::from_iter(sources.keys().filter(|path| words(&sources[*path]).any(|word| word == "unsafe")));
    assert!(3 * with_unsafe.len() <= sources.len(), "{} of {}: {with_unsafe:#?}", with_unsafe.len(), sources.len());
}
