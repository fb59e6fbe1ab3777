//! Checks of the blocks that are run somewhere else, or in a shorter form.

use std::fs;
use std::path::Path;
use std::process::Command;

use ferrite_tests::repository;

/// Words before a program, and commands that only set the scene.
const PREFIXES: [&str; 2] = ["sudo", "env"];
const SCENERY: [&str; 2] = ["cd", "export"];

/// The words of each command, from its program on.
fn commands(text: &str) -> Vec<Vec<String>> {
    let text = text.replace("\\\n", " ");
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default());
    let words = |command: &str| -> Vec<String> {
        let is_prefix = |word: &&str| PREFIXES.contains(word) || word.contains('=');
        command.split_whitespace().skip_while(is_prefix).map(String::from).collect()
    };
    let all = lines.flat_map(|line| line.split(['&', '|', ';'])).map(words);
    all.filter(|words| words.first().is_some_and(|program| !SCENERY.contains(&program.as_str()))).collect()
}

fn read(path: &str) -> Result<String, String> {
    fs::read_to_string(repository().join(path)).map_err(|error| format!("cannot read {path}: {error}"))
}

fn is_among_tests(path: &str) -> bool {
    Path::new(path).iter().any(|folder| folder == "tests")
}

pub fn same_programs(text: &str, shortened: &str) -> Result<(), String> {
    let shortened = commands(shortened);
    match commands(text).iter().find(|words| shortened.iter().all(|short| short[0] != words[0])) {
        Some(words) => Err(format!("the shortened form runs another program than {}", words[0])),
        None => Ok(()),
    }
}

/// `runner` is run by CI, and has each line as it stands, perhaps with further arguments.
pub fn run_by(text: &str, runner: &str) -> Result<(), String> {
    let source = read(runner)?;
    let source = match runner {
        "Makefile" => source.split("\n\n").find(|rule| rule.starts_with("test:")).unwrap_or_default(),
        _ if runner == ".ci/run" || is_among_tests(runner) => &source,
        _ => return Err(format!("{runner} is no test, so it does not show that anything runs this block")),
    };
    let has =
        |command: &str| source.lines().any(|line| format!("{} ", line.trim()).starts_with(&format!("{command} ")));
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    match lines.filter(|command| !command.is_empty()).find(|command| !has(command)) {
        Some(command) => Err(format!("{runner} has no line `{command}`")),
        None => Ok(()),
    }
}

/// The lines stand in `path` in their order, and a test runs that file.
pub fn excerpt_of(text: &str, path: &str) -> Result<(), String> {
    let source = read(path)?;
    let mut rest = source.lines().map(str::trim);
    let mut shown = text.lines().map(str::trim).filter(|line| *line != "...");
    if let Some(missing) = shown.find(|line| !rest.any(|found| found == *line)) {
        return Err(format!("{path} does not go on with `{missing}`"));
    }
    let stem = Path::new(path).file_stem().unwrap_or_default();
    let mut search = Command::new("grep");
    search.current_dir(repository()).args(["-rqwF", "--include=*.rs", "--exclude-dir=manual", "-e"]).arg(stem);
    let is_run = is_among_tests(path) || search.args(["tests", "shmem/tests"]).status().unwrap().success();
    if is_run { Ok(()) } else { Err(format!("no test names {path}")) }
}
