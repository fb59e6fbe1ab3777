//! The commands, options and settings that stand in sentences and tables, which are seldom whole enough to run.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use ferrite_tests::{Job, Outcome, prefix, repository};

use crate::page::Page;

/// Programs that can be tried only by running them.
const FOR_BLOCKS: [&str; 9] = ["apt", "cmake", "git", "mpiexec", "mpirun", "pip", "python", "srun", "sudo"];
/// Values for the placeholders that cannot stand for themselves.
const SAMPLES: [(&str, &str); 5] = [("N", "2"), ("SEED", "1"), ("SECONDS", "9"), ("UNIT", "core"), ("FLAG", "--check")];

/// A line for each piece of inline code that is not taken though the page offers it, or the reverse.
pub fn faults(page: &Page) -> Vec<String> {
    let is_run = |span: &str| {
        let start = format!("{span} ");
        page.blocks
            .iter()
            .any(|block| block.language == "sh" && block.text.lines().any(|line| line.starts_with(&start)))
    };
    let spans: BTreeSet<_> = page.spans.iter().filter(|span| !is_run(span)).chain(&page.not_taken).collect();
    let fault = |span: &String| match (check(span), page.not_taken.contains(span)) {
        (Err(cause), false) => Some(format!("{}: `{span}`: {cause}", page.name)),
        (Ok(()), true) => Some(format!("{}: `{span}` is marked as not taken, but nothing refuses it", page.name)),
        _ => None,
    };
    spans.into_iter().filter_map(fault).collect()
}

fn check(span: &str) -> Result<(), String> {
    let words: Vec<String> = span.split_whitespace().map(with_samples).collect();
    match words.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
        [setting, rest @ ..] if is_setting(setting) => setting_is_read(setting).and_then(|()| check(&rest.join(" "))),
        options @ [first, ..] if first.starts_with('-') => {
            let other_takes = || oshcc_takes(options).is_ok() || bench_takes(options).is_ok();
            oshrun_takes(options).or_else(|cause| if other_takes() { Ok(()) } else { Err(cause) })
        }
        [] | [_] => Ok(()),
        ["oshrun", options @ ..] => oshrun_takes(options),
        ["oshcc" | "oshc++" | "oshfort", options @ ..] => oshcc_takes(options),
        ["bench/run", options @ ..] => bench_takes(options),
        ["make", words @ ..] => makefile_has(words),
        command @ ["cargo" | "oshinfo", ..] => succeeds(r#""$@" --help"#, command),
        [program, ..] if FOR_BLOCKS.contains(program) => a_test_has(span),
        [program, ..] if program.starts_with("tests/") => succeeds(r#"test -x "$1""#, &[program]),
        _ => Ok(()),
    }
}

fn with_samples(word: &str) -> String {
    let parts = word.split(':').map(|part| SAMPLES.iter().find(|row| row.0 == part).map_or(part, |row| row.1));
    parts.collect::<Vec<_>>().join(":")
}

fn shell(script: &str, words: &[&str]) -> Outcome {
    let mut bash = Command::new("bash");
    bash.args(["-c", &format!("PATH=$TREE/bin:$PATH; {script}"), "bash"]).args(words).current_dir(repository());
    Job::command(bash).env("TREE", prefix()).run()
}

fn succeeds(script: &str, words: &[&str]) -> Result<(), String> {
    let outcome = shell(script, words);
    if outcome.status.success() { Ok(()) } else { Err(outcome.stderr) }
}

fn is_setting(word: &str) -> bool {
    let name = word.split('=').next().unwrap_or_default();
    let is_ours = ["SHMEM_", "OSHMEM_", "SMA_"].iter().any(|start| name.starts_with(start));
    is_ours && name.chars().all(|c| c.is_ascii_uppercase() || c == '_') && !name.ends_with('_')
}

/// A command shows the value, or complains of it. Constants are spelled like settings, and the headers have those.
fn setting_is_read(word: &str) -> Result<(), String> {
    let script = r#"
        name=${1%%=*}
        export SHMEM_OFI_LIBRARY=none "$name=zebra"
        grep -rqw "$name" "$TREE/include" || { oshinfo; oshcc -show; oshc++ -show; oshfort -show; } 2>&1 | grep -q zebra"#;
    succeeds(script, &[word]).map_err(|_| "no setting or constant has this name".into())
}

/// All that may be missing is the program, or an option's value.
fn oshrun_takes(options: &[&str]) -> Result<(), String> {
    let complaint = shell(r#"oshrun --rsh false "$@""#, options).stderr;
    if complaint.lines().next().is_some_and(|line| line.contains("required")) { Ok(()) } else { Err(complaint) }
}

fn oshcc_takes(options: &[&str]) -> Result<(), String> {
    succeeds(r#"oshcc "$@" -fsyntax-only -x c /dev/null"#, options)
}

/// The help names each option, and each suite or layout that follows one.
fn bench_takes(options: &[&str]) -> Result<(), String> {
    let help = shell("bench/run --help", &[]).stdout;
    let named: Vec<_> = help.split(|c: char| !c.is_alphanumeric() && c != '-').collect();
    let is_name = |word: &&str| word.starts_with('-') || word.chars().all(|c| c.is_ascii_lowercase());
    match options.iter().flat_map(|word| word.split(',')).filter(is_name).find(|word| !named.contains(word)) {
        Some(word) => Err(format!("bench/run has no `{word}`")),
        None => Ok(()),
    }
}

fn a_test_has(command: &str) -> Result<(), String> {
    succeeds(r#"grep -rqF --exclude-dir=manual "$1" tests/tests"#, &[command])
        .map_err(|_| "no test runs this command: put it in a block".into())
}

fn makefile_has(words: &[&str]) -> Result<(), String> {
    let makefile = fs::read_to_string(repository().join("Makefile")).unwrap();
    let trace = |word: &str| word.split_once('=').map_or(format!("\n{word}:"), |(name, _)| format!("$({name})"));
    match words.iter().find(|word| !makefile.contains(&trace(word))) {
        Some(word) => Err(format!("the Makefile has no `{word}`")),
        None => Ok(()),
    }
}

#[test]
fn inline_code_that_the_product_does_not_take_is_refused() {
    for text in [
        "`make coffee`",
        "`make stage COLOUR=red`",
        "`oshrun -n 2 --colour`",
        "| a |\n|---|\n| `--map-by colour` |",
        "`SHMEM_COLOUR=1`",
        "`SHMEM_INFO=1 oshcc --colour`",
        "`bench/run -s colour`",
        "`cargo build --colour`",
        "`pip install colour`",
        "<!-- not taken: `-np` -->",
    ] {
        assert_eq!(faults(&Page::parse("page.md", text)).len(), 1, "{text}");
    }
}
