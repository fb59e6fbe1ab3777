//! Other launchers than `oshrun`, and the descriptor that a launcher passes.

use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use ferrite_tests::{Hosts, Job, Outcome, compile, compile_with, tool};

use crate::support::{Site, greets, greets_from, have, sorted_lines};

pub const MPIRUN: &str = "mpirun.openmpi";
pub const HYDRA: &str = "mpiexec.hydra";

pub fn mpirun(site: &Site, pes: &str) -> Job {
    site.job(MPIRUN).args(["--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader", "-n", pes])
}

pub fn with_mpi(flavour: &str) -> PathBuf {
    compile_with_mpi("launch_mpi", flavour)
}

/// Builds a program with the flags of `mpicc.mpich` or `mpicc.openmpi`.
pub fn compile_with_mpi(name: &str, flavour: &str) -> PathBuf {
    let shown = Site::new().job(format!("mpicc.{flavour}")).arg("-show").run().stdout;
    let flags = shown.split_whitespace().filter(|flag| ["-I", "-L", "-l"].iter().any(|kind| flag.starts_with(kind)));
    compile_with(name, &flags.collect::<Vec<_>>())
}

#[track_caller]
pub fn check_mpi(outcome: &Outcome) {
    assert_eq!(sorted_lines(&outcome.exits_with(0).stdout), ["rank 0 is PE 0", "rank 1 is PE 1"], "{outcome}");
}

/// What any launcher must deliver.
fn starts_and_ends_jobs(launcher: impl Fn() -> Job) {
    greets(&launcher().arg(compile("launch_hello")).run(), 4);
    let end = |how: &str, value: &str| launcher().arg(compile("launch_ending")).args([how, value]).run();
    end("all-return", "0").exits_with(0);
    end("return", "5").fails();
    for status in [0, 7] {
        let outcome = end("global-exit", &status.to_string());
        for pe in 0..4 {
            outcome.exits_with(status).prints(&format!("PE {pe} buffered"));
        }
    }
}

#[test]
fn hydra_starts_and_ends_jobs() {
    if have(&[HYDRA]) {
        let site = Site::new();
        starts_and_ends_jobs(|| site.job(HYDRA).args(["-n", "4"]));
    }
}

#[test]
fn hydra_starts_a_job_across_hosts() {
    if have(&["root", HYDRA]) {
        let (site, hosts) = (Site::new(), Hosts::new(2));
        let job =
            site.job_on(&hosts, 0, HYDRA).args(["-hosts", "host1:2,host2:1", "-launcher", "ssh", "-launcher-exec"]);
        greets_from(&job.arg(hosts.remote_shell()).arg(compile("launch_hello")).run(), &[2, 1]);
    }
}

#[test]
fn mpirun_starts_and_ends_jobs() {
    if have(&[MPIRUN]) {
        let site = Site::new();
        starts_and_ends_jobs(|| mpirun(&site, "4"));
    }
}

#[test]
fn a_launcher_that_we_cannot_talk_to_is_refused() {
    let (site, hello) = (Site::new(), compile("launch_hello"));
    for variables in [
        "SLURM_STEP_NUM_TASKS=2",
        "PMI_RANK=0 PMI_SIZE=2",
        "OMPI_COMM_WORLD_SIZE=2",
        "PALS_RANKID=0",
        "PMI_PORT=localhost:1 PMI_ID=0",
    ] {
        let outcome = site.job("env").args(variables.split(' ')).arg(&hello).run();
        assert_eq!(outcome.exits_with(1).complains(&["start the program with oshrun"]).stdout, "");
    }
    let flux = site.job("env").args(["FLUX_JOB_ID=f1", "FLUX_JOB_SIZE=2", "FLUX_TASK_RANK=0"]).arg(&hello).run();
    assert_eq!(flux.exits_with(1).complains(&["Flux", "-o pmi=simple"]).stdout, "");
    let closed = site.job("env").args(["PMI_FD=999", "PMI_RANK=0", "PMI_SIZE=2"]).arg(&hello).run();
    closed.exits_with(1).complains(&["PMI_FD"]);
    // A batch script has these, and no launcher.
    greets(&site.job("env").args(["SLURM_NTASKS=4", "SLURM_PROCID=0"]).arg(&hello).run(), 1);
}

/// Two PEs, under each launcher that passes a descriptor.
fn on_a_socket(site: &Site) -> [Job; 3] {
    [site.oshrun("-n 2"), site.oshrun("-n 2").env("SHMEM_SPLIT_HOSTS", "1,1"), site.job(HYDRA).args(["-n", "2"])]
}

#[test]
fn a_descriptor_that_the_program_has_taken_over_is_left_alone() {
    if !have(&[HYDRA]) {
        return;
    }
    let (site, program) = (Site::new(), compile("launch_descriptors"));
    let trap = UnixListener::bind(site.path().join("trap")).unwrap();
    trap.set_nonblocking(true).unwrap();
    for when in ["before", "after"] {
        for job in on_a_socket(&site).into_iter().step_by(2) {
            let outcome = job.arg(&program).args(["replace", when]).timeout(30).run();
            let mut connections = 0;
            while let Ok((connection, _)) = trap.accept() {
                assert_eq!(std::io::read_to_string(connection).unwrap(), "", "{outcome}");
                connections += 1;
            }
            assert!(connections > 0, "{outcome}");
            if when == "before" {
                outcome.fails().complains(&["PMI_FD", "leave that descriptor open"]);
                assert!(!outcome.stderr.contains("MPI_Finalize"), "{outcome}");
            }
        }
    }
}

#[test]
fn a_program_that_a_pe_runs_is_a_job_of_its_own() {
    if !have(&[HYDRA, MPIRUN]) {
        return;
    }
    let (site, program, hello) = (Site::new(), compile("launch_descriptors"), compile("launch_hello"));
    for job in on_a_socket(&site).into_iter().chain([mpirun(&site, "2")]) {
        let outcome = job.arg(&program).arg("run").arg(&hello).timeout(30).run();
        assert_eq!(outcome.exits_with(0).stdout.matches("PE 0 of 1 ").count(), 2, "{outcome}");
    }
    let launch = format!("{} -n 2 {}", tool("oshrun").display(), hello.display());
    let outcome = site.oshrun("-n 2").arg(&program).args(["run", &launch]).timeout(30).run();
    assert_eq!(outcome.exits_with(0).stdout.matches(" of 2 ").count(), 4, "{outcome}");
}
