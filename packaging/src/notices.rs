//! The licences of other people's code in the libraries and commands, which must go wherever those go.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::File;

const OPENING: &str = "Ferrite's libraries and commands hold the code named below, and Rust's standard library \
                       (MIT OR Apache-2.0).\n";

pub fn of_what_is_linked() -> Result<File> {
    let tree = cargo("tree --locked -p ferrite -p oshrun -p oshcheck --edges normal,no-proc-macro --prefix none")?;
    // Our own crates' lines go on with a path, and so match nothing below.
    let linked: BTreeSet<&str> = tree.lines().collect();
    let metadata: Value =
        serde_json::from_str(&cargo("metadata --locked --format-version 1 --filter-platform host-tuple")?)?;

    // Most crates have the same texts, so each text appears once.
    let mut users = BTreeMap::from([(include_str!("../hwloc-licence").to_owned(), vec!["hwloc".to_owned()])]);
    for package in metadata["packages"].as_array().context("cargo lists no packages")? {
        let field = |name| package[name].as_str().unwrap_or_default();
        let name = format!("{} v{}", field("name"), field("version"));
        if linked.contains(name.as_str()) {
            let mut texts = licences_beside(field("manifest_path").as_ref())?;
            if texts.is_empty() {
                texts.push(format!("Under {}, with no text of its own: see {}", field("license"), field("repository")));
            }
            texts.into_iter().for_each(|text| users.entry(text).or_default().push(name.clone()));
        }
    }
    let sections = users.iter().map(|(text, names)| format!("\n==== {}\n\n{text}\n", names.join(", ")));
    Ok(("doc/ferrite/LICENSE-THIRD-PARTY".into(), (OPENING.to_owned() + &sections.collect::<String>()).into()))
}

fn licences_beside(manifest: &Path) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(manifest.parent().context("a manifest lies in a folder")?)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
        if path.is_file() && ["LICEN", "COPYING", "COPYRIGHT", "NOTICE"].iter().any(|start| name.starts_with(start)) {
            texts.push(String::from_utf8_lossy(&fs::read(path)?).trim().to_owned());
        }
    }
    Ok(texts)
}

fn cargo(arguments: &str) -> Result<String> {
    let output = Command::new("cargo").args(arguments.split(' ')).stderr(Stdio::inherit()).output();
    let output = output.context("cannot run cargo")?;
    ensure!(output.status.success(), "cargo {arguments} failed");
    Ok(String::from_utf8(output.stdout)?)
}
