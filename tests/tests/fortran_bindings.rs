//! OpenSHMEM's own Fortran bindings, built with `oshfort`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ferrite_tests::{Job, Layout, have, repository, tool};
use tempfile::TempDir;

fn build(source: &Path, folder: &TempDir) -> PathBuf {
    let mut oshfort = Command::new(tool("oshfort"));
    oshfort
        .args("-g -O1 -Wall -Wextra -Wno-unused-parameter -Werror -o program".split(' '))
        .arg(source)
        .current_dir(folder);
    Job::command(oshfort).run().succeeds();
    folder.path().join("program")
}

#[test]
fn every_family_works_and_the_tools_know_fortran_lines() {
    if !have(&["gfortran"]) {
        return;
    }
    let folder = TempDir::new().unwrap();
    let program = build(&repository().join("tests/fortran/bindings.f90"), &folder);
    for layout in [Layout::Alone, Layout::OneHost(3), Layout::UNEVEN] {
        Job::new(&program, layout).run().succeeds().prints("all is well\n");
    }
    let checked = || Job::new(&program, Layout::OneHost(2)).env("SHMEM_CHECK", "1");
    checked().run().succeeds().prints("all is well\n");
    checked().arg("pe").run().fails().complains(&["shmem_integer_put", "pe=2", "bindings.f90:16"]);
}

#[test]
fn a_fixed_form_program_may_pass_one_routine_several_types() {
    if !have(&["gfortran"]) {
        return;
    }
    let folder = TempDir::new().unwrap();
    let source = "
      PROGRAM OLD
      INCLUDE 'mpp/shmem.fh'
      INTEGER NUM_PES, MY_PE
      COMMON /DATA/ X, I
      CALL START_PES(0)
      CALL SHMEM_PUT4(X, 1.5, 1, 0)
      CALL SHMEM_PUT4(I, NUM_PES(), 1, 0)
      CALL SHMEM_BARRIER_ALL
      IF (MY_PE() .EQ. 0) PRINT '(F3.1, I2)', X, I
      END
";
    fs::write(folder.path().join("old.f"), source).unwrap();
    let mut oshfort = Command::new(tool("oshfort"));
    oshfort.args(["-w", "old.f"]).current_dir(&folder);
    Job::command(oshfort).run().succeeds();
    Job::new(folder.path().join("a.out"), Layout::PAIR).run().succeeds().prints("1.5 2\n");
}
