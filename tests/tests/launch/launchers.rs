//! MPICH's and Open MPI's launchers, and MPI in the same program.

use std::path::PathBuf;

use ferrite_tests::{Hosts, Job, Outcome, compile, compile_with, tool};

use crate::support::{Site, greets, greets_from, have, sorted_lines};

const MPIRUN: &str = "mpirun.openmpi";
const HYDRA: &str = "mpiexec.hydra";

/// The order of MPI's and OpenSHMEM's starts, and then of their ends.
const ORDERS: [&str; 5] = [
    "mpi-shmem-shmem-mpi",
    "mpi-shmem-mpi-shmem",
    "shmem-mpi-mpi-shmem",
    "shmem-mpi-shmem-mpi",
    "mpi-callbacks-shmem-mpi",
];

fn mpirun(site: &Site, pes: &str) -> Job {
    site.job(MPIRUN).args(["--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader", "-n", pes])
}

/// `launch_mpi`, built with the flags of `mpicc.mpich` or `mpicc.openmpi`.
pub fn with_mpi(flavour: &str) -> PathBuf {
    let shown = Site::new().job(format!("mpicc.{flavour}")).arg("-show").run().stdout;
    let flags = shown.split_whitespace().filter(|flag| ["-I", "-L", "-l"].iter().any(|kind| flag.starts_with(kind)));
    compile_with("launch_mpi", &flags.collect::<Vec<_>>())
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
    let closed = site.job("env").args(["PMI_FD=999", "PMI_RANK=0", "PMI_SIZE=2"]).arg(&hello).run();
    closed.exits_with(1).complains(&["PMI_FD"]);
    // A batch script has these, and no launcher.
    greets(&site.job("env").args(["SLURM_NTASKS=4", "SLURM_PROCID=0"]).arg(&hello).run(), 1);
}

#[test]
fn mpich_shares_a_program_in_any_order() {
    if have(&[HYDRA, "mpicc.mpich"]) {
        let (site, program) = (Site::new(), with_mpi("mpich"));
        for order in ORDERS {
            check_mpi(&site.job(HYDRA).args(["-n", "2"]).arg(&program).arg(order).run());
            check_mpi(&site.oshrun("-n 2").arg(&program).arg(order).run());
        }
        for launcher in [HYDRA.into(), tool("oshrun")] {
            let run = |order| site.job(&launcher).args(["-n", "2"]).arg(&program).arg(order).run();
            run("mpi-shmem-shmem-none").fails();
            run("mpi-shmem-exit").exits_with(7);
        }
    }
}

#[test]
fn open_mpi_shares_a_program_in_any_order() {
    if have(&[MPIRUN, "mpicc.openmpi"]) {
        let (site, program) = (Site::new(), with_mpi("openmpi"));
        for order in ORDERS {
            check_mpi(&mpirun(&site, "2").arg(&program).arg(order).run());
        }
    }
}
