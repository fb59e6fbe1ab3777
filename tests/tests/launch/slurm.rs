//! Jobs under a real Slurm.

use ferrite_tests::{Cluster, compile, tool};

use crate::launchers::{check_mpi, with_mpi};
use crate::support::{greets_from, have};

#[test]
fn slurm_starts_jobs_in_every_way() {
    if !have(&["root", "munged", "slurmctld", "slurmd", "srun", "mpicc.mpich"]) {
        return;
    }
    let cluster = Cluster::start();
    let hello = compile("launch_hello");
    for interface in ["pmi2", "pmix"] {
        let srun = format!("srun --mpi={interface} -N 2 -n 4 --ntasks-per-node=2");
        greets_from(&cluster.job(&srun).arg(&hello).run(), &[2, 2]);
        let outcome = cluster.job(&srun).arg(compile("launch_ending")).args(["global-exit", "7"]).run();
        outcome.exits_with(7).prints("PE 0 buffered").prints("PE 3 buffered");
    }

    let deaf = cluster.job("srun --mpi=none -n 2").arg(&hello).run();
    assert_eq!(deaf.fails().complains(&["srun --mpi=pmi2"]).stdout, "");

    let salloc = || cluster.job("salloc -N 2 --ntasks-per-node=2 --cpus-per-task=2");
    greets_from(&salloc().arg(tool("oshrun")).arg(&hello).run(), &[2, 2]);
    greets_from(&salloc().arg(&hello).run(), &[1]);
    let batch = r#"sbatch -Q -N 2 -n 4 --ntasks-per-node=2 -o part --wrap "'$0' '$1'; mv part whole"
                   until [ -e whole ]; do sleep 0.02; done; grep ^PE whole"#;
    greets_from(&cluster.job("sh -c").arg(batch).args([&tool("oshrun"), &hello]).run(), &[2, 2]);
    let bytes = "head -c 300000 /dev/urandom >in; \"$0\" -H host2 cat <in | cmp - in";
    salloc().args(["sh", "-c", bytes]).arg(tool("oshrun")).run().exits_with(0);
    let outcome = salloc().arg(tool("oshrun")).arg(compile("launch_ending")).args(["return", "5"]).run();
    outcome.exits_with(5).complains(&["PE 2", "host2"]);

    // Slurm's PMI-1 answers only the first `init`, so MPI has to come first.
    for order in ["mpi-shmem-shmem-mpi", "mpi-callbacks-shmem-mpi"] {
        check_mpi(&cluster.job("srun --mpi=pmi2 -N 1 -n 2").arg(with_mpi("mpich")).arg(order).run());
    }
}
