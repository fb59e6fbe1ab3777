//! The wrappers find MPI for the programs that use it, and leave all others as they are.

use std::os::unix::fs::symlink;

use ferrite_tests::{Job, prefix, repository};

use crate::launchers::{MPIRUN, check_mpi, mpirun};
use crate::support::{Site, find_program, have};

const MPI_ALONE: &str = r#"#include <mpi.h>
#include <stdio.h>
int main(void) {
    int size;
    MPI_Init(NULL, NULL);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("%d ranks\n", size);
    return MPI_Finalize();
}
"#;

/// A folder with `alone.c`, and with one MPI's wrappers under their plain names.
fn site_with(flavour: &str) -> Site {
    let site = Site::new();
    for name in ["mpicc", "mpicxx", "mpifort"] {
        symlink(find_program(&format!("{name}.{flavour}")).unwrap(), site.path().join(name)).unwrap();
    }
    site.write("alone.c", MPI_ALONE);
    site
}

/// A script with the folder and our commands first on `PATH`, and the C tests in `$C`.
fn script(site: &Site, script: &str) -> Job {
    let script = format!("set -e; PATH=$PWD:$0/bin:$PATH; {script}");
    site.shell(&script).arg(prefix()).env("C", repository().join("tests/c")).timeout(120)
}

/// Open MPI's folder also has a `shmem.h`, which lacks what `launch_mpi.c` needs.
fn builds_in_every_way(site: &Site) {
    site.write("alone.f90", "use mpi\ncall mpi_init(i)\ncall mpi_finalize(i)\nend\n");
    let builds = r#"oshcc -Wall -Wextra -Werror -c "$C/launch_mpi.c"; oshcc launch_mpi.o -o both
        OSHMEM_CXX=g++ oshc++ -x c++ alone.c -o alone
        oshfort alone.f90 -o fortran
        test "$(oshcc -E alone.c | grep -c '^# 1 "alone.c"')" = 1
        oshcc -fPIC -c alone.c; oshcc -shared alone.o -o module.so; readelf -d module.so | grep -q libmpi"#;
    assert_eq!(script(site, builds).run().succeeds().stderr, "");
}

#[test]
fn mpich_is_found_and_its_programs_run() {
    if have(&["mpicc.mpich", "gfortran"]) {
        let site = site_with("mpich");
        builds_in_every_way(&site);
        check_mpi(&site.oshrun("-n 2 ./both mpi-shmem-shmem-mpi").run());
        site.oshrun("-n 2 ./alone").run().succeeds().prints("2 ranks");
    }
}

#[test]
fn open_mpi_is_found_and_its_programs_get_their_launcher_named() {
    if have(&[MPIRUN, "mpicc.openmpi", "gfortran"]) {
        let site = site_with("openmpi");
        builds_in_every_way(&site);
        check_mpi(&mpirun(&site, "2").args(["./both", "mpi-shmem-shmem-mpi"]).run());
        for program in ["-n 2 ./alone", "-n 2 alone", "-n 2 ./fortran", "-n 1 true : -n 1 ./alone"] {
            let outcome = site.oshrun(program).run();
            assert_eq!(outcome.fails().complains(&["Open MPI's mpirun"]).stderr.lines().count(), 1, "{outcome}");
        }
        site.oshrun("-n 1 ./alone").env("OMPI_MCA_ess_singleton_isolated", "1").run().succeeds().prints("1 ranks");
    }
}

#[test]
fn mpis_wrapper_is_not_run_for_other_commands() {
    let site = Site::new();
    site.write_script("mpicc", "touch ran; exit 1");
    site.write("mpi_less.c", "#warning once\nint main(void) { return absent; }\n");
    site.write("own.c", "#include <mpi.h>\nint main(void) { return MPI_Finalize(); }\n");
    let builds = r#"oshcc "$C/launch_hello.c"; oshcc -shared -fPIC "$C/launch_hello.c"; oshcc --showme own.c
        oshcc -E "$C/launch_hello.c" | head -n 1
        fails() { if "$@" 2>/dev/null; then exit 1; fi; }
        fails oshcc -c -x c - < own.c
        fails oshcc -c -x c <(cat own.c)
        fails oshcc own.c -lmpich
        mkdir other; echo 'int MPI_Finalize(void);' > other/mpi.h; fails oshcc -I other own.c"#;
    script(&site, builds).run().succeeds();
    let outcome = script(&site, "oshcc mpi_less.c").run();
    assert_eq!(outcome.exits_with(1).complains(&["absent"]).stderr.matches("[-W").count(), 1, "{outcome}");
    script(&site, "SHMEM_CC='sh -c \"exit 7\"' oshcc own.c").run().exits_with(7);
    assert!(!site.path().join("ran").exists());
    script(&site, "oshcc own.c").run().fails().complains(&["need MPI", "mpicc", "SHMEM_CC"]);
}

#[test]
fn a_command_that_could_go_wrong_is_not_run_again() {
    if have(&["mpicc.mpich", "mpicc.openmpi"]) {
        let site = site_with("openmpi");
        site.write_script("a cc", r#"exec cc "$@""#);
        site.write("mine.c", "#include <mympi.h>\n");
        script(&site, "mpicc.mpich -c alone.c; oshcc alone.o")
            .run()
            .fails()
            .complains(&["not compiled for the Open MPI"]);
        script(&site, r#"SHMEM_CC="'./a cc'" oshcc alone.c"#)
            .run()
            .fails()
            .complains(&["cannot be given this compiler"]);
        assert!(!script(&site, "oshcc mine.c").run().fails().stderr.contains("need MPI"));
    }
}

#[test]
fn the_compiler_ends_with_the_wrapper_and_is_heard_whatever_the_signals() {
    let site = Site::new();
    site.write_script("mpicc", "exit 1");
    site.write_script("slow", "echo $$ > pid.new; mv pid.new pid; exec sleep 60");
    let kill = r#"SHMEM_CC=slow oshcc a.c & until test -e pid; do sleep 0.01; done; kill $!
        while grep -qs '^State:.[RS]' "/proc/$(cat pid)/status"; do sleep 0.01; done"#;
    script(&site, kill).timeout(20).run().exits_with(0);
    script(&site, r#"env --ignore-signal=CHLD oshcc -c "$C/launch_hello.c""#).run().succeeds();
}

#[test]
fn wrappers_that_run_each_other_come_to_an_end() {
    let site = Site::new();
    site.write("alone.c", MPI_ALONE);
    site.write_script("mpicc", r#"exec oshcc "$@""#);
    script(&site, "oshcc alone.c").run().fails().complains(&["mpi.h"]);
    if have(&["mpicc.openmpi"]) {
        let site = site_with("openmpi");
        site.write_script("site-cc", r#"exec mpicc "$@""#);
        site.write("typo.c", "int MPI_Typo(void);\nint main(void) { return MPI_Typo(); }\n");
        script(&site, "SHMEM_CC=site-cc oshcc typo.c").run().fails().complains(&["MPI_Typo"]);
        script(&site, "OMPI_CC=oshcc mpicc alone.c").run().succeeds();
    }
}

#[test]
fn cmake_keeps_the_mpi_that_the_user_names() {
    if have(&["cmake", "mpicc.mpich", "mpicc.openmpi"]) {
        let site = site_with("openmpi");
        let project = "cmake_minimum_required(VERSION 3.16)\nproject(alone C)\nfind_package(MPI REQUIRED)\n\
                       add_executable(alone alone.c)\ntarget_link_libraries(alone MPI::MPI_C)\n";
        site.write("CMakeLists.txt", project);
        let build = "CC=oshcc cmake -B build -DMPI_EXECUTABLE_SUFFIX=.mpich; cmake --build build
                     readelf -d build/alone";
        script(&site, build).run().succeeds().prints("libmpich.so");
    }
}

#[test]
fn the_compiler_still_sees_a_terminal() {
    if have(&["script"]) {
        let site = Site::new();
        site.write_script("mpicc", "exit 1");
        site.write_script("probe", "if test -t 2; then echo terminal; else echo none; fi >&2");
        script(&site, "SHMEM_CC=probe script -qec 'oshcc a.c' /dev/null").run().succeeds().prints("terminal\r\n");
        script(&site, "SHMEM_CC=probe oshcc a.c").run().exits_with(0).complains(&["none"]);
    }
}
