//! `oshcc` and `oshc++`: the system's compiler, with the flags that find this installation.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

#[derive(Clone, Copy)]
pub enum Language {
    C,
    Cxx,
}

const STATIC_LIBRARY_FLAG: &str = "-static-libshmem";
/// Keeps a forked child from writing to its parent's copy of the C library's variables.
const WRAP_FORK: &str = "-Wl,--wrap=_Fork,--undefined=_Fork";
const STOPS_BEFORE_LINKING: [&str; 6] = ["-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"];
/// What libshmem.a needs of the system.
const SYSTEM_LIBRARIES: [&str; 3] = ["-lpthread", "-ldl", "-lm"];

/// The part of the command that a build system asks to see.
#[derive(Clone, Copy)]
enum Show {
    Command,
    CompileFlags,
    LinkFlags,
}

impl Show {
    fn from_flag(flag: &OsStr) -> Option<Show> {
        match flag.to_str()?.strip_prefix('-')?.trim_start_matches('-') {
            "show" | "showme" => Some(Show::Command),
            "showme:compile" => Some(Show::CompileFlags),
            "showme:link" => Some(Show::LinkFlags),
            _ => None,
        }
    }
}

pub fn run(language: Language) -> ExitCode {
    let (name, variable, default) = match language {
        Language::C => ("oshcc", "SHMEM_CC", "cc"),
        Language::Cxx => ("oshc++", "SHMEM_CXX", "c++"),
    };
    match compile(variable, default) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{name}: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn compile(variable: &str, default: &str) -> Result<()> {
    let executable = env::current_exe().context("cannot find this program's own path")?;
    let prefix = executable.ancestors().nth(2).context("this program is not in a bin folder")?;
    let compiler = env::var_os(variable).filter(|value| !value.is_empty()).unwrap_or_else(|| default.into());
    let compiler = crate::options::command_words(&compiler).with_context(|| format!("cannot read {variable}"))?;

    let mut arguments: Vec<OsString> = env::args_os().skip(1).collect();
    let show = arguments.iter().find_map(|argument| Show::from_flag(argument));
    let has = |flags: &[&str]| arguments.iter().any(|argument| flags.iter().any(|flag| argument == flag));
    // With nothing to link, as in `oshcc -v`, a library on the command line would start the linker.
    let has_input = arguments.iter().any(|argument| is_input(argument));
    let link = if !has(&STOPS_BEFORE_LINKING) && (has_input || show.is_some()) {
        let fully_static = has(&["-static", "-static-pie"]);
        let mut flags = link_flags(prefix, fully_static || has(&[STATIC_LIBRARY_FLAG]));
        flags.extend(fully_static.then(|| WRAP_FORK.into()));
        flags
    } else {
        Vec::new()
    };
    arguments.retain(|argument| argument != STATIC_LIBRARY_FLAG && Show::from_flag(argument).is_none());

    let compile = vec![joined("-I", &prefix.join("include")), "-fno-plt".into()];
    let words = match show {
        Some(Show::CompileFlags) => compile,
        Some(Show::LinkFlags) => link,
        Some(Show::Command) | None => [compiler, compile, arguments, link].concat(),
    };
    if show.is_some() {
        return print_words(&words);
    }
    let error = Command::new(&words[0]).args(&words[1..]).exec();
    Err(error).with_context(|| format!("cannot run the compiler {:?} (set {variable} to choose another)", words[0]))
}

fn is_input(argument: &OsStr) -> bool {
    let bytes = argument.as_bytes();
    !bytes.starts_with(b"-") || bytes == b"-" || bytes.starts_with(b"-l") || bytes.starts_with(b"-Wl,")
}

fn link_flags(prefix: &Path, statically: bool) -> Vec<OsString> {
    let folder = prefix.join("lib");
    let mut flags = vec![joined("-L", &folder)];
    if statically {
        // By name and not by path, which an earlier `-x c` would take for source code.
        flags.push("-l:libshmem.a".into());
        flags.extend(SYSTEM_LIBRARIES.map(OsString::from));
    } else if folder.as_os_str().as_bytes().contains(&b',') {
        // -Wl would split the path at the comma.
        flags.extend(["-Xlinker".into(), joined("-rpath=", &folder), "-lshmem".into()]);
    } else {
        flags.extend([joined("-Wl,-rpath,", &folder), "-lshmem".into()]);
    }
    flags
}

fn joined(flag: &str, path: &Path) -> OsString {
    OsString::from_vec([flag.as_bytes(), path.as_os_str().as_bytes()].concat())
}

fn print_words(words: &[OsString]) -> Result<()> {
    let mut shown = Vec::new();
    for word in words.iter().map(|word| word.as_bytes()) {
        // Build systems split this output without a shell, so quote only where a shell would go wrong.
        let plain = word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+,-./:=@_".contains(byte));
        shown.push(if plain && !word.is_empty() { word.into() } else { shlex::bytes::try_quote(word)? });
    }
    let mut line = shown.join(&b' ');
    line.push(b'\n');
    Ok(std::io::stdout().write_all(&line)?)
}
