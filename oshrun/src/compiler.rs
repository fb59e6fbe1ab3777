//! `oshcc`, `oshc++`, `oshfort` and `oshcaf`: the system's compiler, with the flags that find this installation.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgAction, ValueEnum, ValueHint};

use crate::attempt::Attempt;
use crate::children::standing_in;
use crate::mpi;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Cxx,
    /// With OpenSHMEM's routines.
    Fortran,
    Coarrays,
}

/// Keeps a forked child from writing to its parent's copy of the C library's variables.
const WRAP_FORK: &str = "-Wl,--wrap=_Fork,--undefined=_Fork";
const STOPS_BEFORE_LINKING: [&str; 6] = ["-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"];
/// Other libraries' wrappers link these, so programs take them for granted.
const CUSTOMARY_LIBRARIES: [&str; 2] = ["-pthread", "-lm"];
/// Set for what a wrapper runs. An MPI's wrapper may run ours in turn, which must not then go back to it.
const NESTED: &str = "FERRITE_IN_WRAPPER";

/// The wrapper's own flags. All others go to the compiler.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Flag {
    /// Links libshmem.a, as -static also does
    StaticLibshmem,
    /// Prints the command and does not run it
    #[value(alias = "show")]
    Showme,
    /// Prints the flags that are added to compile
    #[value(name = "showme:compile")]
    ShowCompileFlags,
    /// Prints the flags that are added to link
    #[value(name = "showme:link", alias = "showlibs")]
    ShowLinkFlags,
    /// Prints the compiler's command
    #[value(name = "showme:command")]
    ShowCompiler,
    /// Prints the folders of the headers
    #[value(name = "showme:incdirs")]
    ShowIncludeFolders,
    /// Prints the folders of the libraries
    #[value(name = "showme:libdirs")]
    ShowLibraryFolders,
    /// Prints the names of the libraries
    #[value(name = "showme:libs")]
    ShowLibraries,
    /// Prints Ferrite's version. So does --version, after the compiler's
    #[value(name = "showme:version")]
    ShowVersion,
    /// Prints this help. So does --help
    #[value(name = "showme:help")]
    ShowHelp,
}

impl Flag {
    fn from_argument(argument: &OsStr) -> Option<Flag> {
        Flag::from_str(argument.to_str()?.strip_prefix('-')?.trim_start_matches('-'), false).ok()
    }
}

impl Language {
    /// The wrapper, the variable that chooses its compiler, and the default compiler.
    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Language::C => ("oshcc", "SHMEM_CC", "cc"),
            Language::Cxx => ("oshc++", "SHMEM_CXX", "c++"),
            Language::Fortran => ("oshfort", "SHMEM_FC", "gfortran"),
            Language::Coarrays => ("oshcaf", "SHMEM_FC", "gfortran"),
        }
    }

    /// The names of MPI's wrapper, and the variables that choose its compiler in Open MPI, MPICH and Intel MPI.
    fn mpi_names(self) -> (&'static [&'static str], [&'static str; 3]) {
        match self {
            Language::C => (&["mpicc"], ["OMPI_CC", "MPICH_CC", "I_MPI_CC"]),
            Language::Cxx => (&["mpicxx"], ["OMPI_CXX", "MPICH_CXX", "I_MPI_CXX"]),
            Language::Fortran | Language::Coarrays => (&["mpifort", "mpif90"], ["OMPI_FC", "MPICH_FC", "I_MPI_F90"]),
        }
    }

    fn flags_variable(self) -> &'static str {
        match self {
            Language::C => "OSHMEM_CFLAGS",
            Language::Cxx => "OSHMEM_CXXFLAGS",
            Language::Fortran | Language::Coarrays => "OSHMEM_FCFLAGS",
        }
    }

    /// The flags for compiling that come before the user's, and those that come after them and so override them.
    fn compile_flags(self, compiler: &[OsString]) -> [&'static [&'static str]; 2] {
        let name = |word| Path::new(word).file_name().unwrap_or_default().to_string_lossy();
        match self {
            Language::C | Language::Cxx => [&["-fno-plt", "-pthread"], &[]],
            // shpalloc takes a Cray pointer, and programs give one routine arrays of several types.
            Language::Fortran if compiler.iter().any(|word| name(word).contains("gfortran")) => {
                [&["-fno-plt", "-fcray-pointer", "-fallow-argument-mismatch"], &[]]
            }
            Language::Fortran => [&[], &[]],
            // Build systems add -fcoarray=single for any gfortran.
            Language::Coarrays => [&["-fno-plt"], &["-fcoarray=lib"]],
        }
    }

    /// The command line, for the manual page and the completions. clap cannot parse it: most of it is the compiler's.
    pub fn command(self) -> clap::Command {
        let (name, variable, default) = self.names();
        let flags = Flag::value_variants().iter().filter_map(Flag::to_possible_value).map(|flag| {
            let long = flag.get_name().to_owned();
            Arg::new(&long).long(&long).action(ArgAction::SetTrue).help(flag.get_help().cloned().unwrap_or_default())
        });
        let rest = Arg::new("ARGUMENTS").num_args(0..).value_hint(ValueHint::AnyPath).help("Passed to the compiler");
        clap::Command::new(name)
            .about(match self {
                Language::Coarrays => "Compiles and links a Fortran program that uses coarrays",
                _ => "Compiles and links an OpenSHMEM program",
            })
            .long_about(format!(
                "Runs {default}, or the compiler that {variable} or O{variable} names, with the flags that find the \
                 Ferrite in whose bin folder this command lies. It adds the flags in OSHMEM_CPPFLAGS, {}, \
                 OSHMEM_LDFLAGS and OSHMEM_LIBS. A command that fails for want of MPI is run again through the {} on \
                 PATH. Its own options take one dash or two.",
                self.flags_variable(),
                self.mpi_names().0[0]
            ))
            .disable_help_flag(true)
            .args(flags)
            .arg(rest)
    }
}

pub fn run(language: Language) -> ExitCode {
    let (name, ..) = language.names();
    match compile(language) {
        Ok(status) => ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8),
        Err(error) => {
            eprintln!("{name}: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn compile(language: Language) -> Result<ExitStatus> {
    let (name, variable, default) = language.names();
    let executable = env::current_exe().context("cannot find this program's own path")?;
    let prefix = executable.ancestors().nth(2).context("this program is not in a bin folder")?;
    // Open MPI's name for the variable has an O in front.
    let mut values = [variable.into(), format!("O{variable}")].into_iter().filter_map(env::var_os);
    let compiler = values.find(|value| !value.is_empty()).unwrap_or_else(|| default.into());
    let compiler = crate::options::command_words(&compiler).with_context(|| format!("cannot read {variable}"))?;

    let mut arguments: Vec<OsString> = env::args_os().skip(1).collect();
    let ours: Vec<Flag> = arguments.iter().filter_map(|argument| Flag::from_argument(argument)).collect();
    arguments.retain(|argument| Flag::from_argument(argument).is_none());
    let show = ours.iter().find(|&&flag| flag != Flag::StaticLibshmem);
    // CMake has MPICH's wrapper run ours, asks it this, and would take our answer for that of an Open MPI.
    let is_passed_on =
        show == Some(&Flag::ShowCompileFlags) && arguments.iter().any(|word| word.as_bytes().starts_with(b"-lmpi"));
    ensure!(!is_passed_on, "--showme:compile gives Ferrite's flags, not MPI's: ask MPI's wrapper with -show");
    let version = format!("{name}: Ferrite {}, OpenSHMEM 1.6", env!("CARGO_PKG_VERSION"));
    if show == Some(&Flag::ShowHelp) || arguments == ["--help"] {
        language.command().print_long_help()?;
        return Ok(ExitStatus::default());
    } else if show == Some(&Flag::ShowVersion) {
        return print_line(version.as_bytes());
    } else if arguments == ["--version"] {
        // Build systems learn from the first lines which compiler this is.
        ensure!(
            command(&compiler).arg("--version").status().with_context(|| cannot_run(&compiler, variable))?.success(),
            "the compiler has no --version"
        );
        return print_line(version.as_bytes());
    }
    let has = |flags: &[&str]| arguments.iter().any(|argument| flags.iter().any(|flag| argument == flag));
    // With nothing to link, as in `oshcc -v`, a library on the command line would start the linker.
    let has_input = arguments.iter().any(|argument| is_input(argument));
    let link = if !has(&STOPS_BEFORE_LINKING) && (has_input || show.is_some()) {
        let fully_static = has(&["-static", "-static-pie"]);
        let mut flags = link_flags(prefix, fully_static || ours.contains(&Flag::StaticLibshmem));
        flags.extend(fully_static.then(|| WRAP_FORK.into()));
        if fully_static && matches!(language, Language::Fortran | Language::Coarrays) {
            flags.extend(crate::gfortran::static_flags());
        }
        if language == Language::Coarrays {
            flags.splice(..0, crate::gfortran::link_flags(&compiler, variable, &arguments)?);
        }
        [flags_in("OSHMEM_LDFLAGS")?, flags, flags_in("OSHMEM_LIBS")?].concat()
    } else {
        Vec::new()
    };

    let [first, last] = language.compile_flags(&compiler).map(|flags| Vec::from_iter(flags.iter().map(OsString::from)));
    let compile = [
        vec![joined("-I", &prefix.join("include"))],
        first,
        flags_in("OSHMEM_CPPFLAGS")?,
        flags_in(language.flags_variable())?,
    ]
    .concat();
    let compiler_words = compiler.len();
    let words = match show {
        Some(Flag::ShowCompileFlags) => [compile, last].concat(),
        Some(Flag::ShowLinkFlags) => link,
        Some(Flag::ShowCompiler) => compiler,
        Some(Flag::ShowIncludeFolders) => values_of("-I", &compile),
        Some(Flag::ShowLibraryFolders) => values_of("-L", &link),
        Some(Flag::ShowLibraries) => values_of("-l", &link),
        _ => [compiler, compile, arguments, last, link].concat(),
    };
    if show.is_some() {
        return print_words(&words);
    }
    let (compiler, arguments) = words.split_at(compiler_words);
    match mpi::wrapper(language.mpi_names().0, compiler, arguments).filter(|_| env::var_os(NESTED).is_none()) {
        Some(wrapper) => run_with_mpi_if_needed(language, &words, compiler_words, &wrapper),
        None => Err(command(&words).exec()).with_context(|| cannot_run(&words, variable)),
    }
}

fn run_with_mpi_if_needed(
    language: Language,
    words: &[OsString],
    compiler_words: usize,
    wrapper: &Path,
) -> Result<ExitStatus> {
    let (name, variable, _) = language.names();
    let (compiler, arguments) = words.split_at(compiler_words);
    let plain = Attempt::run(standing_in(command(words))).with_context(|| cannot_run(words, variable))?;
    let needs_mpi = if plain.status.success() {
        mpi::is_missed_by_library(arguments)
    } else {
        mpi::is_missed_in(&plain.complaints)
    };
    if !needs_mpi {
        return Ok(plain.print()?);
    }

    if let Some(obstacle) = mpi::obstacle(wrapper, compiler, &plain.complaints) {
        let status = plain.print()?;
        eprintln!("{name}: this seems to need MPI, but {obstacle}: set {variable} to the wrapper of your MPI");
        return Ok(status);
    }

    // The compiler does not get the variables that name it, as it could be a script that runs MPI's wrapper.
    let (_, variables) = language.mpi_names();
    let mut chosen = OsString::from(format!("env -u {} ", variables.join(" -u ")));
    chosen.push(compiler.join(" ".as_ref()));
    let mut again = standing_in(command(&[&[wrapper.into()], arguments].concat()));
    match again.envs(variables.map(|variable| (variable, &chosen))).status() {
        Ok(status) if status.success() => Ok(status),
        Ok(status) => {
            eprintln!(
                "{name}: this seemed to need MPI, so it was run through {wrapper:?} (set {variable} to choose another)"
            );
            Ok(status)
        }
        Err(error) => {
            plain.print()?;
            Err(error).with_context(|| format!("this seems to need MPI, but cannot run {wrapper:?}"))
        }
    }
}

/// The variables may name a wrapper, or something that runs one. Without them that takes its default, and not itself again.
pub(crate) fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    for language in [Language::C, Language::Cxx, Language::Fortran] {
        let (_, variable, _) = language.names();
        command.env_remove(variable).env_remove(format!("O{variable}"));
    }
    command.env(NESTED, "1").args(&words[1..]);
    command
}

pub(crate) fn cannot_run(words: &[OsString], variable: &str) -> String {
    format!("cannot run the compiler {:?} (set {variable} to choose another)", words[0])
}

fn flags_in(variable: &str) -> Result<Vec<OsString>> {
    let words = shlex::bytes::split(env::var_os(variable).unwrap_or_default().as_bytes());
    Ok(words
        .with_context(|| format!("{variable} has a quote that is not closed"))?
        .into_iter()
        .map(OsString::from_vec)
        .collect())
}

fn values_of(flag: &str, words: &[OsString]) -> Vec<OsString> {
    words
        .iter()
        .filter_map(|word| Some(OsStr::from_bytes(word.as_bytes().strip_prefix(flag.as_bytes())?).into()))
        .collect()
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
        flags.extend(["-l:libshmem.a", "-ldl"].map(OsString::from));
    } else if folder.as_os_str().as_bytes().contains(&b',') {
        // -Wl would split the path at the comma.
        flags.extend(["-Xlinker".into(), joined("-rpath=", &folder), "-lshmem".into()]);
    } else {
        flags.extend([joined("-Wl,-rpath,", &folder), "-lshmem".into()]);
    }
    flags.extend(CUSTOMARY_LIBRARIES.map(OsString::from));
    flags
}

fn joined(flag: &str, path: &Path) -> OsString {
    OsString::from_vec([flag.as_bytes(), path.as_os_str().as_bytes()].concat())
}

fn print_words(words: &[OsString]) -> Result<ExitStatus> {
    let mut shown = Vec::new();
    for word in words.iter().map(|word| word.as_bytes()) {
        // Build systems split this output without a shell, so quote only where a shell would go wrong.
        let plain = word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+,-./:=@_".contains(byte));
        shown.push(if plain && !word.is_empty() { word.into() } else { shlex::bytes::try_quote(word)? });
    }
    print_line(&shown.join(&b' '))
}

fn print_line(line: &[u8]) -> Result<ExitStatus> {
    std::io::stdout().write_all(&[line, b"\n"].concat())?;
    Ok(ExitStatus::default())
}
