//! Gives one command line to `oshrun` and to the launcher that it was written for, and compares where the PEs land.
//!
//! The other launchers look names up and open sockets, so they run on test hosts.

use ferrite_tests::{Hosts, Job, tool};

use crate::binding::{MACHINE, bindings};
use crate::command_line::by_rank;
use crate::support::{Site, have};

const MPIRUN: &str = "mpirun.openmpi";
const HYDRA: &str = "mpiexec.hydra";

/// `WHERE` in a line is a program that prints its PE's number, host and arguments.
fn compare_hosts(launcher: &str, shell_options: &[&str], lines: &[&str]) {
    let (site, hosts) = (Site::new(), Hosts::new(4));
    site.write("slots", "host2 slots=2\nhost3 slots=1\nhost4 slots=3\n");
    site.write("bare", "host2\nhost3\n");
    site.write("lines", "host2\nhost3\nhost2\nhost4\n");
    site.write("counts", "host3:2\nhost3\nhost2:2\n");
    site.write("ranks", "rank 0=host3 slot=0\nrank 1=host2 slot=0\nrank 2=host3 slot=0\n");
    site.write("programs", "-n 1 ./where a\n-n 3 ./where b\n");
    site.write_script("where", "echo ${OMPI_COMM_WORLD_RANK-$PMI_RANK} $(hostname) $* $OWN");
    let mut differences = Vec::new();
    for line in lines {
        let run = |job: Job| {
            let job = job.args(shell_options).arg(hosts.remote_shell());
            let outcome = job.args(line.replace("WHERE", "./where").split(' ')).run();
            by_rank(&outcome.exits_with(0).stdout).join(", ")
        };
        let (theirs, ours) = (run(site.job_on(&hosts, 0, launcher)), run(site.job_on(&hosts, 0, tool("oshrun"))));
        if theirs != ours {
            differences.push(format!("{line}\n  theirs: {theirs}\n    ours: {ours}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn pes_get_the_hosts_that_open_mpi_gives_them() {
    if !have(&["root", MPIRUN]) {
        return;
    }
    let options = ["--allow-run-as-root", "--mca", "plm_rsh_no_tree_spawn", "1", "--mca", "plm_rsh_agent"];
    let lines = [
        "-H host3,host2,host3 WHERE",
        "--hostfile slots -n 4 WHERE",
        "--hostfile slots -n 10 --oversubscribe WHERE",
        "--hostfile slots --map-by node WHERE",
        "--hostfile slots --map-by node -n 8 --oversubscribe WHERE",
        "--hostfile slots --rank-by node -n 5 WHERE",
        "--hostfile slots -npernode 1 WHERE",
        "--hostfile slots --map-by ppr:1:socket -n 2 --oversubscribe WHERE",
        "--hostfile slots -H host4:2,host2:1 WHERE",
        "--hostfile slots -H host4,host2 -n 2 WHERE",
        "--hostfile slots --map-by core --rank-by core:span -n 6 WHERE",
        "--hostfile bare WHERE",
        "--hostfile lines WHERE",
        "--hostfile lines --mca rmaps seq -n 4 WHERE",
        "--mca orte_default_hostfile slots -n 3 WHERE",
        "-H host1,host2 --nolocal -n 1 WHERE",
        "-H host2,host3:2 --rankfile ranks WHERE",
        "--hostfile slots -n 1 -x OWN=1 WHERE a : -n 3 WHERE b",
        "--hostfile slots --map-by node -n 1 WHERE a : -n 3 WHERE b",
        "-H host3 -n 1 WHERE a : -H host2,host4 -n 2 WHERE b",
        "--default-hostfile slots --app programs",
    ];
    compare_hosts(MPIRUN, &options, &lines);
}

#[test]
fn pes_get_the_hosts_that_mpich_gives_them() {
    if !have(&["root", HYDRA]) {
        return;
    }
    let lines = [
        "-f lines WHERE",
        "-f bare -n 5 WHERE",
        "-f counts -n 7 WHERE",
        "-machinefile counts -ppn 2 -n 5 WHERE",
        "-hostfile lines -n 4 WHERE",
        "-hosts host3,host2:2 -n 5 WHERE",
        "-host host3,host2 -n 4 WHERE",
        "-hosts host1,host2 -skip-launch-node -n 2 WHERE",
        "-f counts -n 2 -env OWN 1 WHERE a : -n 4 WHERE b",
        "-f bare -genv OWN 1 WHERE a : WHERE b",
        "-f lines -configfile programs",
    ];
    compare_hosts(HYDRA, &["-launcher", "ssh", "-launcher-exec"], &lines);
}

/// "0-3,8", from a mark for each hardware thread.
fn list_of(marks: impl Iterator<Item = bool>) -> String {
    let cpus: Vec<usize> = marks.enumerate().filter(|&(_, is_set)| is_set).map(|(cpu, _)| cpu).collect();
    let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

/// `read` turns a line of the launcher's report into the PE's number and its CPUs.
fn compare_bindings(launcher: &[&str], read: impl Fn(&str) -> Option<String>, lines: &[&str]) {
    let (site, hosts) = (Site::new(), Hosts::unconnected(1));
    let mut differences = Vec::new();
    for line in lines {
        let job = site.job_on(&hosts, 0, launcher[0]).args(&launcher[1..]).args(line.split(' '));
        let outcome = job.arg("true").env("HWLOC_SYNTHETIC", MACHINE).run();
        let report: Vec<String> = outcome.stdout.lines().filter_map(&read).collect();
        assert!(!report.is_empty(), "{line}: {outcome}");
        let (theirs, ours) = (by_rank(&report.join("\n")).join(" "), bindings(site.oshrun(line)));
        if theirs != ours {
            differences.push(format!("{line}\n  theirs: {theirs}\n    ours: {ours}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn pes_get_the_cpus_that_open_mpi_gives_them() {
    if !have(&["root", MPIRUN]) {
        return;
    }
    // A line ends as in "Process rank: 1 Bound: socket 0[core 1[hwt 0-1]]:[../BB][../..]".
    let read = |line: &str| {
        let (rank, rest) = line.split_once("Process rank: ")?.1.split_once(' ')?;
        let marks = rest.rsplit_once(':')?.1.chars().filter(|mark| "B.".contains(*mark));
        Some(format!("{rank} {}", list_of(marks.map(|mark| mark == 'B'))))
    };
    let lines = [
        "-n 4 --map-by socket",
        "-n 4 --map-by core",
        "-n 12 --map-by hwthread",
        "-n 3 --map-by l3cache",
        "-n 5 --map-by numa --bind-to core",
        "-n 4 --map-by socket --rank-by core --bind-to core",
        "-n 4 --map-by socket --bind-to hwthread",
        "-n 3 --map-by core --bind-to hwthread",
        "-n 4 --map-by socket --bind-to l3cache",
        "-n 3 --map-by l3cache --bind-to socket",
        "-n 3 --map-by slot --bind-to socket",
        "-n 3 --map-by node --bind-to core",
        "-n 8 --map-by core --rank-by socket --bind-to core",
        "-n 4 --map-by socket:PE=2",
        "-n 2 --map-by slot:PE=3",
        "-n 2 --map-by slot:PE=2 --bind-to hwthread",
        "-n 3 --cpus-per-proc 2",
        "-n 3 --map-by ppr:2:socket",
        "--map-by ppr:2:socket:PE=2",
        "--map-by ppr:2:socket --rank-by socket --bind-to core",
        "-n 4 --map-by ppr:1:l3cache --bind-to core",
        "-n 2 --map-by ppr:2:node:PE=3",
        "-npersocket 2",
    ];
    let launcher = [MPIRUN, "--allow-run-as-root", "--do-not-launch", "--display-map", "-H", "localhost:16"];
    compare_bindings(&launcher, read, &lines);
}

#[test]
fn pes_get_the_cpus_that_mpich_gives_them() {
    if !have(&["root", HYDRA]) {
        return;
    }
    // A line reads "process 1 binding: 0011".
    let read = |line: &str| {
        let (rank, marks) = line.strip_prefix("process ")?.split_once(" binding: ")?;
        Some(format!("{rank} {}", list_of(marks.chars().map(|mark| mark == '1'))))
    };
    let lines = [
        "-n 3 -bind-to core",
        "-n 3 -bind-to socket",
        "-n 3 -bind-to hwthread",
        "-n 4 -bind-to core:3",
        "-n 3 -bind-to l3cache",
        "-n 3 -bind-to rr",
        "-n 3 -bind-to user:0+2,4-6x2",
        "-n 5 -bind-to core:2 -map-by socket",
        "-n 5 -bind-to core -map-by core:2",
        "-n 5 -bind-to hwthread -map-by l3cache",
        "-n 5 -bind-to socket -map-by core",
        "-n 4 -bind-to core:3 -map-by socket",
    ];
    compare_bindings(&["env", "HYDRA_TOPO_DEBUG=1", HYDRA], read, &lines);
}
