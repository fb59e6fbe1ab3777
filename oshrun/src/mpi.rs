//! Programs that use MPI: which builds have failed for want of it, and which programs `oshrun` cannot start.
//!
//! Open MPI's wrappers always find and link MPI, and makefiles count on that. Its flags would change the search paths and
//! the libraries of every program, so ours turn to MPI's wrapper only when a command has failed without it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use nix::unistd::{AccessFlags, access};
use object::{Object, ObjectSection, ObjectSymbol, ReadCache};

const FILES: [&str; 4] = ["mpi.h", "mpif.h", "mpi.mod", "mpi_f08.mod"];
/// How the names begin of the routines that start MPI, and Ferrite.
const MPI_STARTS: [&str; 2] = ["MPI_Init", "mpi_init"];
const OUR_STARTS: [&str; 4] = ["shmem_init", "shmemx_init", "start_pes", "ferrite_"];

type Elf<'a> = object::File<'a, &'a ReadCache<File>>;

/// The MPI wrapper through which a failed command may be run again: the first of `names` that is on `PATH`.
pub fn wrapper(names: &[&str], compiler: &[OsString], arguments: &[OsString]) -> Option<PathBuf> {
    let is_wrapper = |word| Path::new(word).file_name().is_some_and(|name| name.as_bytes().starts_with(b"mpi"));
    let runs_once = arguments.iter().any(|word| is_stream(word) || is_cmakes_probe(word));
    if runs_once || compiler.iter().any(is_wrapper) || chooses_an_mpi(arguments) {
        return None;
    }
    names.iter().find_map(|name| on_path(name.as_ref()))
}

fn on_path(name: &OsStr) -> Option<PathBuf> {
    let is_program = |file: &PathBuf| file.is_file() && access(file, AccessFlags::X_OK).is_ok();
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(is_program)
}

/// One MPI's header with another's library may link, and then crash. `-lmpi` could be anybody's.
fn chooses_an_mpi(arguments: &[OsString]) -> bool {
    let mut folders = ["-I", "-isystem", "-idirafter"].into_iter().flat_map(|flag| values(flag, arguments));
    folders.any(|folder| folder.join("mpi.h").exists()) || values("-l", arguments).any(|name| name == "mpich")
}

/// What follows `flag`, in the same word or as the next.
fn values<'a>(flag: &'a str, arguments: &'a [OsString]) -> impl Iterator<Item = &'a Path> {
    arguments.iter().enumerate().filter_map(move |(index, word)| {
        match word.as_bytes().strip_prefix(flag.as_bytes())? {
            [] => arguments.get(index + 1).map(Path::new),
            rest => Some(Path::new(OsStr::from_bytes(rest))),
        }
    })
}

/// A second run would find such an input empty.
fn is_stream(argument: &OsStr) -> bool {
    let is_pipe = Path::new(argument).metadata().is_ok_and(|file| file.file_type().is_fifo());
    argument == "-" || argument == "/dev/stdin" || is_pipe
}

/// If its probe compiled, FindMPI would take MPI for built in, and pass over the one that the user has named.
fn is_cmakes_probe(argument: &OsStr) -> bool {
    argument.to_string_lossy().contains("cmTC_")
}

/// Whether a compiler's or a linker's complaints, in whichever language, name a file or a symbol of MPI.
pub fn is_missed_in(complaints: &[u8]) -> bool {
    let complaints = String::from_utf8_lossy(complaints);
    words(&complaints).any(|word| FILES.contains(&word) || !word.contains(['.', '/']) && is_symbol(word))
}

/// Names of symbols, and paths.
fn words(complaints: &str) -> impl Iterator<Item = &str> {
    complaints.split(|c: char| !c.is_ascii_alphanumeric() && !"_./".contains(c))
}

/// Why a command that has missed MPI must not be run again through `wrapper`, if there is a reason.
pub fn obstacle(wrapper: &Path, compiler: &[OsString], complaints: &[u8]) -> Option<&'static str> {
    // Wrappers split their compiler's command at spaces, and MPICH's expands patterns in it.
    let is_awkward = |word: &OsString| word.as_bytes().iter().any(|byte| b" \t\n*?[".contains(byte));
    if compiler.iter().any(is_awkward) || compiler[0].as_bytes().contains(&b'=') {
        return Some("MPI's wrapper cannot be given this compiler");
    }
    // Open MPI's header makes a symbol of each communicator. Objects without one would link, and then crash.
    let complaints = String::from_utf8_lossy(complaints);
    let names = |start| words(&complaints).any(|word| word.starts_with(start));
    let is_open_mpi = wrapper.canonicalize().is_ok_and(|program| program.ends_with("opal_wrapper"));
    let is_foreign = is_open_mpi && names("MPI_Comm_") && !names("ompi_") && !names("mpi.h");
    is_foreign.then_some("its objects were not compiled for the Open MPI on PATH")
}

/// Fortran's names end in an underscore, unlike those of libraries for multi-precision integers.
fn is_symbol(name: &str) -> bool {
    starts_with_any(name, &["MPI_", "PMPI_", "MPIX_", "ompi_"]) || name.starts_with("mpi_") && name.ends_with('_')
}

/// A shared library links without the MPI that it calls, and would fail only when it is loaded.
pub fn is_missed_by_library(arguments: &[OsString]) -> bool {
    let misses = |library: &Elf| {
        let mut imports = library.dynamic_symbols().filter(|symbol| symbol.is_undefined() && !symbol.is_weak());
        imports.any(|symbol| symbol.name().is_ok_and(is_symbol))
            && !needs_library(library, |name| name.starts_with("libmpi"))
    };
    arguments.iter().any(|word| word == "-shared")
        && values("-o", arguments).last().is_some_and(|path| is(path, misses))
}

/// Open MPI does not speak PMI-1, so under `oshrun` each of its ranks runs alone, in silence. Where a program also starts
/// Ferrite, the library sees that happen. This is for one that does not. Its name is looked up as the agent will.
pub fn check_program(folder: &Path, name: &OsStr) -> Result<()> {
    let is_stranded = |program: &Elf| {
        let has = |starts: &[&str]| program.dynamic_symbols().any(|symbol| is_named(&symbol, starts));
        has(&MPI_STARTS)
            && (has(&["ompi_"])
                || needs_library(program, |name| name.starts_with("libmpi") && name.ends_with(".so.40")))
            && !program.dynamic_symbols().chain(program.symbols()).any(|symbol| is_named(&symbol, &OUR_STARTS))
    };
    let found = if name.as_bytes().contains(&b'/') { None } else { on_path(name) };
    ensure!(
        !is(&folder.join(found.as_deref().unwrap_or(name.as_ref())), is_stranded),
        "{name:?} uses Open MPI, whose ranks would each run alone here: start it with Open MPI's mpirun or `srun --mpi=pmix`"
    );
    Ok(())
}

/// False for a file that is no program or library, or cannot be read.
fn is(path: &Path, test: impl Fn(&Elf) -> bool) -> bool {
    let Some(Ok(file)) = path.is_file().then(|| File::open(path)) else { return false };
    Elf::parse(&ReadCache::new(file)).is_ok_and(|file| test(&file))
}

fn needs_library(file: &Elf, test: impl Fn(&str) -> bool) -> bool {
    let strings = file.section_by_name(".dynstr").and_then(|section| section.data().ok()).unwrap_or_default();
    String::from_utf8_lossy(strings)
        .split('\0')
        .any(|name| name.starts_with("lib") && name.contains(".so") && test(name))
}

fn is_named<'a>(symbol: &impl ObjectSymbol<'a>, starts: &[&str]) -> bool {
    symbol.name().is_ok_and(|name| starts_with_any(name, starts))
}

fn starts_with_any(name: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| name.starts_with(start))
}
