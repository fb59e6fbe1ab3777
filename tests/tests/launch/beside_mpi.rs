//! MPI in the same program: both see one job, in any order of their starts and ends, or the job ends with a line.

use ferrite_tests::{Cluster, Job, Outcome, compile, compile_with, tool};

use crate::launchers::{HYDRA, MPIRUN, check_mpi, compile_with_mpi, mpirun, with_mpi};
use crate::support::{Site, greets_from, have};

/// The order of MPI's and OpenSHMEM's starts, and then of their ends.
const ORDERS: [&str; 5] = [
    "mpi-shmem-shmem-mpi",
    "mpi-shmem-mpi-shmem",
    "shmem-mpi-mpi-shmem",
    "shmem-mpi-shmem-mpi",
    "mpi-callbacks-shmem-mpi",
];

/// Steps of `launch_steps` in which both libraries start. With `sleep`, the program never calls either again.
const BOTH: [&str; 5] = [
    "mpi shmem end-shmem end-mpi",
    "shmem mpi end-shmem end-mpi",
    "shmem mpi end-mpi end-shmem",
    "shmem end-shmem mpi end-mpi",
    "shmem mpi sleep",
];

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

#[track_caller]
fn sees_another_job(outcome: &Outcome, cure: &str) {
    outcome.fails().complains(&["MPI sees a job of size 1", "one of size 2", cure]);
}

#[test]
fn open_mpi_under_another_launcher_ends_the_job() {
    if !have(&[HYDRA, "mpicc.openmpi"]) {
        return;
    }
    let (site, program) = (Site::new(), compile_with_mpi("launch_steps", "openmpi"));
    // Without this, each rank that runs alone starts a daemon, which outlives a rank that is killed.
    let run = |job: Job, steps: &str| {
        job.env("OMPI_MCA_ess_singleton_isolated", "1").arg(&program).args(steps.split(' ')).timeout(60).run()
    };
    for steps in BOTH {
        sees_another_job(&run(site.oshrun("-n 2"), steps), "Open MPI's mpirun");
    }
    sees_another_job(&run(site.oshrun("-n 2").env("SHMEM_SPLIT_HOSTS", "1,1"), BOTH[2]), "Open MPI's mpirun");
    sees_another_job(&run(site.job(HYDRA).args(["-n", "2"]), BOTH[2]), "Open MPI's mpirun");
    run(site.oshrun("-n 2"), "shmem end-shmem").exits_with(0);
    run(site.oshrun("-n 1"), BOTH[2]).exits_with(0);
}

#[test]
fn mpich_under_open_mpis_launcher_ends_the_job() {
    if !have(&[MPIRUN, "mpicc.mpich"]) {
        return;
    }
    let (site, program) = (Site::new(), compile_with_mpi("launch_steps", "mpich"));
    let run = |steps: &str| mpirun(&site, "2").arg(&program).args(steps.split(' ')).timeout(60).run();
    for steps in BOTH {
        sees_another_job(&run(steps), "own mpiexec");
    }
    run("shmem end-shmem").exits_with(0);
}

#[test]
fn callbacks_may_start_a_job_on_part_of_mpis() {
    if have(&[HYDRA, "mpicc.mpich"]) {
        let site = Site::new();
        let job = site.job(HYDRA).args(["-n", "3"]).arg(compile_with_mpi("launch_steps", "mpich"));
        let outcome = job.args(["mpi", "halves", "end-shmem", "end-mpi"]).run();
        outcome.exits_with(0).prints("PE 1 of 2").prints("PE 0 of 1");
    }
}

#[test]
fn mpich_shares_slurms_socket_in_any_order() {
    if !have(&["root", "munged", "slurmctld", "slurmd", "srun", "mpicc.mpich"]) {
        return;
    }
    let cluster = Cluster::start();
    for order in ORDERS {
        check_mpi(&cluster.job("srun --mpi=pmi2 -N 1 -n 2").arg(with_mpi("mpich")).arg(order).run());
    }
    let program = compile_with_mpi("launch_steps", "mpich");
    let run = |srun: &str, steps: &str| cluster.job(srun).arg(&program).args(steps.split(' ')).run();
    run("srun --mpi=pmi2 -N 1 -n 2", BOTH[3]).exits_with(0);
    run("srun --mpi=pmi2 -N 2 -n 3", "shmem end-shmem end-thread").exits_with(0).prints("PE 2 of 3");
    sees_another_job(&run("srun --mpi=pmix -N 1 -n 2", BOTH[2]), "srun --mpi=pmi2");
    let late = run("srun --mpi=pmi2 -N 1 -n 2", "mpi end-mpi shmem");
    late.fails().complains(&["call shmem_init before"]);
}

#[test]
fn libpmi2_starts_jobs_and_is_shared() {
    if !have(&["root", "munged", "slurmctld", "slurmd", "srun"]) {
        return;
    }
    let cluster = Cluster::start();
    let srun = || cluster.job("srun --mpi=pmi2 -N 2 -n 3 -m block");
    let program = compile_with("launch_pmi2", &["-rdynamic", "-lpmi2"]);
    for order in &ORDERS[..4] {
        let outcome = srun().arg(&program).args(order.split('-')).run();
        outcome.exits_with(0).prints("rank 0 is PE 0").prints("rank 2 is PE 2");
    }
    let outcome = srun().arg(&program).args(["shmem", "pmi1"]).run();
    outcome.fails().complains(&["speaks PMI-1", "call MPI_Init before shmem_init"]);

    // An MPI whose symbols are hidden, as in a static link, has been first.
    let greeter = r#"echo cmd=init pmi_version=1 pmi_subversion=1 >&$PMI_FD; read -r <&$PMI_FD; exec "$0""#;
    greets_from(&srun().args(["bash", "-c", greeter]).arg(compile("launch_hello")).run(), &[2, 1]);

    // Cray's launchers pass no socket, and only the site's library knows how to reach them.
    let site = Site::new();
    let library = compile_with("launch_pmi2_site", &["-shared", "-fPIC"]);
    let wrapper = site.write_script(
        "pals",
        r#"export SITE_FD=$PMI_FD PALS_RANKID=$PMI_RANK LD_PRELOAD="$PRELOAD"; unset PMI_FD PMI_SIZE; exec "$@""#,
    );
    let on_cray = || srun().arg(&wrapper).env("PRELOAD", &library);
    greets_from(&on_cray().arg(compile("launch_hello")).run(), &[2, 1]);
    on_cray().arg(compile("launch_ending")).args(["global-exit", "7"]).run().exits_with(7).prints("PE 2 buffered");
    let outcome = on_cray().arg(compile("launch_hello")).env("SHMEM_SYMMETRIC_SIZE", "much").run();
    outcome.fails().complains(&["SHMEM_SYMMETRIC_SIZE"]);
    let outcome = srun().arg(&wrapper).arg(compile("launch_hello")).run();
    assert_eq!(outcome.fails().complains(&["PALS_RANKID", "cray-pmi"]).stdout, "");
}
