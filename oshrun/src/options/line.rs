//! Takes a command line apart, in any launcher's spelling, and writes it again as clap reads it.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::iter::Peekable;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, CommandFactory};

use super::foreign::{self, Fate, Spellings};
use super::{Options, ProgramOptions, settings, shell_words, split_at_equals};
use crate::hosts::text::{decode, read_bytes};

const MAX_PROGRAMS: usize = 4096;
const POLICIES: [&str; 3] = ["map-by", "rank-by", "bind-to"];

/// An option of ours, under its first name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Given {
    pub name: String,
    pub values: Vec<OsString>,
}

impl Given {
    pub fn new(name: &str, value: Option<impl AsRef<OsStr>>) -> Given {
        Given { name: name.into(), values: value.iter().map(Into::into).collect() }
    }

    /// Whether it only allows more PEs than slots, as we do anyway. It must not displace a real `--map-by`.
    pub fn is_idle(&self) -> bool {
        self.name == "map-by" && matches!(&self.values[..], [value] if value.eq_ignore_ascii_case(":oversubscribe"))
    }

    pub fn words(&self) -> Vec<OsString> {
        let mut flag = OsString::from(format!("{}{}", if self.name.len() == 1 { "-" } else { "--" }, self.name));
        match &self.values[..] {
            // Joined, a value may start with a dash.
            [value] if known(&self.name).is_some_and(|known| known.values < 2) => {
                flag.extend([OsStr::new("="), value]);
                vec![flag]
            }
            values => [&[flag], values].concat(),
        }
    }
}

struct Known {
    name: String,
    values: usize,
    /// Whether each program of `a : b` has its own.
    is_per_program: bool,
}

/// Our options, under every spelling.
static KNOWN: LazyLock<HashMap<String, Known>> = LazyLock::new(|| {
    let (mut all, per_program) = (Options::command(), ProgramOptions::command());
    all.build();
    let spellings = |option: &Arg| -> Vec<String> {
        let longs = option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default());
        let shorts = option.get_short().into_iter().chain(option.get_all_short_aliases().unwrap_or_default());
        longs.map(str::to_owned).chain(shorts.map(String::from)).collect()
    };
    let mut known = HashMap::new();
    for option in all.get_arguments() {
        let values = option.get_num_args().map_or(0, |range| range.min_values());
        let is_per_program = per_program.get_arguments().any(|own| own.get_id() == option.get_id());
        let names = spellings(option);
        for spelling in &names {
            known.insert(spelling.clone(), Known { name: names[0].clone(), values, is_per_program });
        }
    }
    known
});

fn known(spelling: &str) -> Option<&'static Known> {
    KNOWN.get(spelling)
}

fn is_per_program(option: &Given) -> bool {
    known(&option.name).is_some_and(|known| known.is_per_program)
}

/// What lies between two colons.
#[derive(Default)]
struct Part {
    options: Vec<Given>,
    command: Vec<OsString>,
}

#[derive(Default)]
pub(super) struct Line {
    /// The options that hold for the whole job, wherever they stood.
    shared: Vec<Given>,
    /// The `POLICIES` that `--mca` has set. They come first, and of two options the later counts.
    policy_settings: Vec<Given>,
    parts: Vec<Part>,
    pub spellings: Spellings,
}

impl Line {
    pub fn read(arguments: Vec<OsString>) -> Result<Line> {
        let mut line = Line::default();
        line.add_parts(arguments)?;
        let lacks_program = line.parts.len() > 1 && line.parts.iter().any(|part| part.command.is_empty());
        ensure!(!lacks_program, "a program must stand on each side of `:`. As an argument, a colon is written '\\:'");
        Ok(line)
    }

    fn add_parts(&mut self, words: Vec<OsString>) -> Result<()> {
        let mut words = words.into_iter().peekable();
        loop {
            ensure!(self.parts.len() < MAX_PROGRAMS, "more than the limit of {MAX_PROGRAMS} programs");
            let mut options = Vec::new();
            while let Some(word) = words.next_if(|word| word.as_bytes().starts_with(b"-") && word != "--") {
                options.extend(self.read_option(&word, &mut words)?);
            }
            options.retain(|option| !option.is_idle());
            words.next_if(|word| word == "--");
            let command = std::iter::from_fn(|| words.next_if(|word| word != ":"));
            let command = command.map(|word| if word == "\\:" { ":".into() } else { word }).collect();

            let (options, shared): (Vec<_>, Vec<_>) = options.into_iter().partition(is_per_program);
            refuse_doubles(&options)?;
            self.share(shared)?;
            self.parts.push(Part { options, command });
            if words.next().is_none() {
                return Ok(());
            }
        }
    }

    fn share(&mut self, options: Vec<Given>) -> Result<()> {
        let adds_up = |option: &Given| ["genv", "genvlist", "rsh-args", "output"].contains(&option.name.as_str());
        for option in options.iter().filter(|option| !adds_up(option)) {
            let earlier = self.shared.iter().rfind(|earlier| earlier.name == option.name);
            let name = &option.name;
            ensure!(earlier.is_none_or(|earlier| earlier == option), "--{name} holds for all programs: give it once");
        }
        let is_new = |option: &Given| adds_up(option) || !self.shared.contains(option);
        let new: Vec<Given> = options.into_iter().filter(is_new).collect();
        self.shared.extend(new);
        Ok(())
    }

    fn read_option(&mut self, word: &OsStr, rest: &mut Peekable<impl Iterator<Item = OsString>>) -> Result<Vec<Given>> {
        let (flag, mut attached) = split_flag(word);
        let spelling = flag.strip_prefix("--").unwrap_or(&flag[1..]);
        self.spellings.0.insert(flag.clone());
        let mut take_values = |wanted: usize| {
            let first = attached.take().or_else(|| if wanted > 0 { rest.next() } else { None });
            match first.as_deref().and_then(split_at_equals).filter(|_| wanted == 2) {
                // MPICH's `-genv NAME=VALUE`.
                Some((name, value)) => vec![name, value],
                None => first.into_iter().chain(rest.by_ref().take(wanted.saturating_sub(1))).collect::<Vec<_>>(),
            }
        };
        if let Some(known) = known(spelling) {
            return Ok(vec![Given { name: known.name.clone(), values: take_values(known.values) }]);
        }
        let mut take_exactly = |wanted: usize| {
            let values = take_values(wanted);
            ensure!(values.len() >= wanted, "a value is required for '{flag}'");
            ensure!(values.len() == wanted, "'{flag}' takes no value");
            Ok(values)
        };
        match foreign::fate(spelling) {
            Some(Fate::Means(name, value)) => take_exactly(0).map(|_| vec![Given::new(name, value)]),
            Some(Fate::Ignored(wanted)) => take_exactly(wanted).map(|_| Vec::new()),
            Some(Fate::Setting) => {
                let pair = take_exactly(2)?;
                let given = settings::of_setting(&pair[0].to_string_lossy(), &pair[1])?;
                // An option overrides a setting wherever that stands.
                let (policies, others): (Vec<_>, Vec<_>) =
                    given.into_iter().partition(|option| POLICIES.contains(&option.name.as_str()));
                self.policy_settings.extend(policies.into_iter().filter(|option| !option.is_idle()));
                Ok(others)
            }
            Some(Fate::Refused(advice)) => bail!("'{flag}' is not supported: {advice}"),
            // Open MPI 5's `--display map,bindings`.
            None if spelling == "display" => take_exactly(1).map(|_| vec![Given::new("show-placement", None::<&str>)]),
            None => match KNOWN.keys().filter(|known| is_slip_for(spelling, known)).min() {
                Some(meant) => bail!("unknown option '{flag}': did you mean '--{meant}'?"),
                None => bail!("unknown option '{flag}': --help lists the options"),
            },
        }
    }

    /// Puts the programs of `--app FILE` in place of the command line's, whose options then hold for each of them.
    pub fn with_app_file(mut self) -> Result<Line> {
        let Some(place) = self.shared.iter().position(|option| option.name == "app" && option.values.len() == 1) else {
            return Ok(self);
        };
        let file = self.shared.remove(place).values.remove(0);
        ensure!(self.parts[0].command.is_empty(), "give the programs either in {file:?} or on the command line");
        self.add_file(Path::new(&file)).with_context(|| format!("file of programs {}", file.display()))?;
        let (common, programs): (Vec<_>, Vec<_>) = self.parts.drain(..).partition(|part| part.command.is_empty());
        ensure!(!programs.is_empty(), "{file:?} names no program");
        self.parts = programs;
        self.give_defaults(&common.into_iter().flat_map(|part| part.options).collect::<Vec<_>>());
        Ok(self)
    }

    fn add_file(&mut self, path: &Path) -> Result<()> {
        let text = decode(&read_bytes(path)?)?;
        let mut joined = String::new();
        for (line, number) in text.lines().chain([""]).zip(1..) {
            joined += line.strip_suffix('\\').unwrap_or(line);
            if line.ends_with('\\') {
                continue;
            }
            let words = shell_words(std::mem::take(&mut joined).as_ref());
            let added = words.and_then(|words| if words.is_empty() { Ok(()) } else { self.add_parts(words) });
            added.with_context(|| format!("line {number}"))?;
        }
        ensure!(self.shared.iter().all(|option| option.name != "app"), "it names another file of programs");
        Ok(())
    }

    /// Gives each program these options, unless it has its own.
    fn give_defaults(&mut self, defaults: &[Given]) {
        let adds_up = |option: &Given| ["x", "env", "envlist"].contains(&option.name.as_str());
        for Part { options, .. } in &mut self.parts {
            let is_wanted = |default: &&Given| adds_up(default) || options.iter().all(|own| own.name != default.name);
            let wanted: Vec<Given> = defaults.iter().filter(is_wanted).cloned().collect();
            options.splice(..0, wanted);
        }
    }

    /// The options of all programs.
    pub fn options(&self) -> impl Iterator<Item = &Given> + Clone {
        self.policy_settings.iter().chain(&self.shared).chain(self.parts.iter().flat_map(|part| &part.options))
    }

    pub fn add_defaults(&mut self, defaults: Vec<Given>) {
        let (per_program, shared): (Vec<_>, Vec<_>) = defaults.into_iter().partition(is_per_program);
        self.shared.splice(..0, shared);
        self.give_defaults(&per_program);
    }

    /// The arguments of `Options`, and those of each further `ProgramOptions`.
    pub fn standard_words(&self) -> (Vec<OsString>, Vec<Vec<OsString>>) {
        let words = |shared: &[Given], part: &Part| -> Vec<OsString> {
            let mut options: Vec<&Given> = shared.iter().chain(&part.options).collect();
            // Only the last word can lack a value. It stays last, so that clap says so.
            options.sort_by_key(|option| known(&option.name).is_some_and(|known| option.values.len() < known.values));
            let mut words = vec![OsString::from("oshrun")];
            words.extend(options.into_iter().flat_map(Given::words));
            if !part.command.is_empty() {
                words.push("--".into());
                words.extend(part.command.iter().cloned());
            }
            words
        };
        let shared = [&self.policy_settings[..], &self.shared].concat();
        (words(&shared, &self.parts[0]), self.parts[1..].iter().map(|part| words(&[], part)).collect())
    }
}

/// Parts `--name=value`, `-n4`, `-Ha,b` and `-xNAME`. Any other word is one name, so that `-xml` is not `-x ml`.
fn split_flag(word: &OsStr) -> (String, Option<OsString>) {
    let bytes = word.as_bytes();
    let is_attached = match bytes {
        [b'-', b'n' | b'N' | b'c', next, ..] => next.is_ascii_digit(),
        [b'-', b'x', next, ..] => next.is_ascii_uppercase(),
        [b'-', b'H', next, ..] => *next != b'=',
        _ => false,
    };
    let (flag, value) = match split_at_equals(word) {
        _ if is_attached => (OsStr::from_bytes(&bytes[..2]).into(), Some(OsStr::from_bytes(&bytes[2..]).into())),
        Some((flag, value)) => (flag, Some(value)),
        None => (word.to_owned(), None),
    };
    (flag.to_string_lossy().into_owned(), value)
}

/// The launchers disagree on which of two counts or hostfiles wins.
fn refuse_doubles(options: &[Given]) -> Result<()> {
    let differ = |name: &str| {
        let mut given = options.iter().filter(|option| option.name == name);
        given.next().is_some_and(|first| given.any(|other| other != first))
    };
    ensure!(
        !differ("np"),
        "the number of PEs is given twice: -n, -np and -c all count PEs. For the cores of each, write --cpus-per-proc"
    );
    ensure!(!differ("hostfile"), "a program has two hostfiles: join them into one");
    Ok(())
}

/// Whether a long name differs from another only in case, dashes, and one letter or two that are swapped.
fn is_slip_for(typed: &str, known: &str) -> bool {
    let letters = |name: &str| -> Vec<char> {
        name.chars().filter(|c| !"-_".contains(*c)).map(|c| c.to_ascii_lowercase()).collect()
    };
    let (typed, known) = (letters(typed), letters(known));
    let start = typed.iter().zip(&known).take_while(|(a, b)| a == b).count();
    let end = typed[start..].iter().rev().zip(known[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let is_near = match (&typed[start..typed.len() - end], &known[start..known.len() - end]) {
        ([a, b], [c, d]) => a == d && b == c,
        (typed, known) => typed.len() <= 1 && known.len() <= 1,
    };
    known.len() >= 5 && is_near
}
