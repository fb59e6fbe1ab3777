//! Coarray programs, built with the system's gfortran and with versions 15 and 16.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use ferrite_tests::{Job, Layout, Outcome, have, prefix, repository, tool};
use tempfile::TempDir;

const SOURCES: [&str; 7] = ["checks", "transfers", "components", "control", "collectives", "endings", "main"];
const SYSTEM: &str = "gfortran";
const GFORTRAN_15: &str = "target/gfortran15/bin/gfortran";
const GFORTRAN_16: &str = "target/gfortran16/bin/gfortran";

/// `oshcaf` with this compiler, in a folder that takes its module files.
fn oshcaf(compiler: &str, folder: &Path) -> Job {
    let mut command = Command::new(tool("oshcaf"));
    command.current_dir(folder);
    let compiler = if compiler.contains('/') { repository().join(compiler) } else { compiler.into() };
    Job::command(command).env("SHMEM_FC", compiler).timeout(120)
}

/// The program of all cases, which is built once for all test processes.
fn program(compiler: &str) -> PathBuf {
    let sources = SOURCES.map(|name| repository().join(format!("tests/fortran/coarrays/{name}.F90")));
    let mut inputs = DefaultHasher::new();
    (prefix(), compiler).hash(&mut inputs);
    for file in sources.iter().chain([&repository().join("coarray/entries.c")]) {
        fs::read(file).unwrap().hash(&mut inputs);
    }
    let folder = repository().join(format!("target/test-programs/{:016x}", inputs.finish()));
    fs::create_dir_all(&folder).unwrap();
    let lock = File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    if !folder.join("coarrays").exists() {
        oshcaf(compiler, &folder).args(["-g", "-o", "partial"]).args(sources).run().exits_with(0);
        fs::rename(folder.join("partial"), folder.join("coarrays")).unwrap();
    }
    folder.join("coarrays")
}

/// Makes each test once for each compiler.
macro_rules! for_each_compiler {
    ($($test:ident),*) => {$(
        mod $test {
            for_each_compiler!(@one $test, system, SYSTEM);
            for_each_compiler!(@one $test, gfortran_15, GFORTRAN_15);
            for_each_compiler!(@one $test, gfortran_16, GFORTRAN_16);
        }
    )*};
    (@one $test:ident, $name:ident, $compiler:ident) => {
        #[test]
        fn $name() {
            if super::have(&[super::$compiler]) {
                super::$test(&super::program(super::$compiler));
            }
        }
    };
}

for_each_compiler!(
    all_statements_work,
    a_neighbours_components_need_no_request,
    images_survive_a_stopped_one,
    endings_flush_every_file,
    the_tools_see_statements
);

fn all_statements_work(program: &Path) {
    for layout in [Layout::Alone, Layout::OneHost(3), Layout::UNEVEN] {
        Job::new(program, layout).run().passes();
    }
    Job::new(program, Layout::OneHost(2)).arg("freed").env("SHMEM_SYMMETRIC_SIZE", "32M").run().passes();
}

fn a_neighbours_components_need_no_request(program: &Path) {
    Job::new(program, Layout::OneHost(2)).arg("held").run().passes();
}

fn images_survive_a_stopped_one(program: &Path) {
    // The first image of a host speaks for the others in a barrier. The jobs mostly sleep, so they run at once.
    let cases = [(Layout::OneHost(3), 1), (Layout::UNEVEN, 2), (Layout::UNEVEN, 4)];
    let jobs = cases.map(|(layout, leaver)| Job::new(program, layout).args(["survive", &leaver.to_string()]).start());
    let in_levels = Job::new(program, Layout::OneHost(4)).args(["survive", "4"]).env("SHMEM_SPLIT_NODES", "2/2");
    in_levels.run().passes();
    for job in jobs {
        job.wait().passes();
    }
}

fn endings_flush_every_file(program: &Path) {
    let endings = [
        ("stop", 5, &["STOP 5"][..]),
        ("error-stop", 7, &["ERROR STOP 7"]),
        ("error-stop-text", 1, &["ERROR STOP no luck"]),
        ("fail-image", 1, &["image 3 on", "fail image", "the job ends"]),
    ];
    for (ending, status, words) in endings {
        let folder = TempDir::new().unwrap();
        let outcome = Job::new(program, Layout::Split(3, "2,1")).arg(ending).arg(folder.path()).run();
        outcome.exits_with(status).complains(words);
        for image in 1..=3 {
            assert_eq!(fs::read_to_string(folder.path().join(image.to_string())).unwrap(), "written\n", "{outcome}");
        }
    }
}

fn misuse(program: &Path, what: &str) -> Job {
    Job::new(program, Layout::OneHost(2)).args(["misuse", what])
}

fn the_tools_see_statements(program: &Path) {
    Job::new(program, Layout::Split(3, "2,1"))
        .env("SHMEM_CHECK", "1")
        .env("SHMEM_REORDER", "1")
        .run()
        .exits_with(0)
        .prints("passed");
    let source = fs::read_to_string(repository().join("tests/fortran/coarrays/endings.F90")).unwrap();
    let line = source.lines().position(|line| line.contains("'no-image'")).unwrap() + 1;
    let outcome = misuse(program, "no-image").env("SHMEM_CHECK", "1").run();
    outcome.exits_with(1).complains(&["coindexed put", &format!("endings.F90:{line}")]);
}

fn refuses(outcome: Outcome, words: &[&str]) {
    outcome.exits_with(1).complains(words);
    assert!(!outcome.stdout.contains("passed"), "{outcome}");
}

#[test]
fn errors_speak_of_images_and_statements() {
    if !have(&[SYSTEM]) {
        return;
    }
    let cases: [(&str, &[&str]); 7] = [
        ("no-image", &["image 1 on", "coindexed put", "image 3 does not exist", "1 to 2"]),
        ("no-memory", &["coindexed get", "no memory on image 2"]),
        ("unlock", &["unlock", "not locked"]),
        ("stopped", &["sync all", "image 2 has stopped", "stat="]),
        ("mismatch", &["co_sum", "image 2"]),
        ("wide-sum", &["co_sum", "gfortran describes real(10) and real(16) alike"]),
        ("component-sum", &["co_sum", "gfortran passes whole elements"]),
    ];
    for (what, words) in cases.into_iter().filter(|case| case.0 != "wide-sum" || cfg!(target_arch = "x86_64")) {
        refuses(misuse(&program(SYSTEM), what).run(), words);
    }
}

/// With an accessor the library sees no subscripts, and these statements are translated rightly.
#[test]
fn what_gfortran_12_gets_wrong_is_named() {
    if have(&["gfortran-12"]) {
        let program = program(if system_version() == "12" { SYSTEM } else { "gfortran-12" });
        refuses(misuse(&program, "bounds").run(), &["outside a coarray of 16 bytes"]);
        refuses(misuse(&program, "component-section").run(), &["gfortran 12 to 14 pass no offset"]);
        refuses(misuse(&program, "substring").run(), &["gfortran 12 to 14 pass no length"]);
    }
}

fn system_version() -> String {
    Job::command(Command::new(SYSTEM)).arg("-dumpversion").run().stdout.trim().into()
}

#[test]
fn objects_of_another_compiler_do_not_link() {
    if !have(&[GFORTRAN_15, GFORTRAN_16]) {
        return;
    }
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("app.f90"), "sync all\nprint *, num_images()\nend\n").unwrap();
    oshcaf(GFORTRAN_15, folder.path()).args(["-fcoarray=single", "-c", "app.f90"]).run().succeeds();
    let mixed = oshcaf(GFORTRAN_16, folder.path()).arg("app.o").run();
    mixed.fails().complains(&["app.o", "gfortran 15", "gfortran 16", "compile it again"]);
    oshcaf(GFORTRAN_15, folder.path()).arg("app.o").run().succeeds();
    Job::new(folder.path().join("a.out"), Layout::OneHost(2)).run().succeeds().prints(" 2\n");
}

#[test]
fn make_builds_a_static_program() {
    if !have(&[SYSTEM, "make"]) {
        return;
    }
    let folder = TempDir::new().unwrap();
    let app = ["integer x[*]", "x = this_image()", "sync all", "if (x == 1) print *, x[2]", "end"];
    fs::write(folder.path().join("app.f"), app.map(|line| format!("      {line}\n")).concat()).unwrap();
    let mut make = Command::new("make");
    make.current_dir(folder.path());
    Job::command(make).args(["app", "LDFLAGS=-static"]).env("FC", tool("oshcaf")).run().exits_with(0);
    Job::new(folder.path().join("app"), Layout::OneHost(2)).run().succeeds().prints(" 2\n");
}

#[test]
fn cmake_takes_oshcaf_as_its_compiler() {
    if !have(&[SYSTEM, "cmake"]) {
        return;
    }
    let folder = TempDir::new().unwrap();
    let project = "cmake_minimum_required(VERSION 3.13)\nproject(app Fortran)\n\
        add_library(part SHARED part.f90)\nadd_executable(app app.f90)\ntarget_link_libraries(app part)\n";
    let part = "module part\ninteger :: x[*]\ncontains\nsubroutine fill\nx = this_image()\nsync all\nend\nend\n";
    let app = "use part\ncall fill\nif (this_image() == 1) print *, x[2]\nend\n";
    for (name, text) in [("CMakeLists.txt", project), ("part.f90", part), ("app.f90", app)] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    for arguments in [&["."][..], &["--build", "."]] {
        let mut cmake = Command::new("cmake");
        cmake.current_dir(folder.path());
        Job::command(cmake).args(arguments).env("FC", tool("oshcaf")).run().exits_with(0);
    }
    Job::new(folder.path().join("app"), Layout::PAIR).run().succeeds().prints(" 2\n");
}
