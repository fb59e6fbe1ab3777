//! Which CPUs each PE gets, on a machine that is only described to hwloc.

use ferrite_tests::{Job, tool};

use crate::command_line::by_rank;
use crate::support::Site;

/// Two sockets, each a NUMA node with two L3 caches of two cores. Core N has the hardware threads 2N and 2N+1.
pub const MACHINE: &str = "pack:2 numa:1 l3:2 l2:2 l1:1 core:1 pu:2";

/// The CPUs of PE 0, 1 and so on, between spaces.
#[track_caller]
pub fn bindings(job: Job) -> String {
    let outcome = job.args(["--show-placement", "true"]).env("HWLOC_SYNTHETIC", MACHINE).run();
    let line = |line: &str| {
        let (rank, rest) = line.strip_prefix("oshrun: PE ")?.split_once(' ')?;
        Some(format!("{rank} {}\n", rest.split_once(": CPUs ").map_or("unbound", |(_, cpus)| cpus)))
    };
    by_rank(&outcome.exits_with(0).stderr.lines().filter_map(line).collect::<String>()).join(" ")
}

#[test]
fn every_form_gives_the_cpus_that_it_names() {
    let site = Site::new();
    site.write("ranks", "rank 0=localhost slot=1:0-2\nrank 1=localhost slot=0:0,1;1:3\nrank 2=localhost slot=1-2\n");
    site.write("all", "rank 0=localhost slot=1:*\nrank 1=localhost\n");
    site.write("own", "localhost:2 binding=user:3,1\n");
    site.write("granted", "localhost 2 all.q@localhost 0,1:1,0\n");
    for (options, expected) in [
        ("-n 2", "0-7 8-15"),
        ("-n 3", "0-3 4-7 10-13"),
        ("-n 2 --bind-to none", "unbound unbound"),
        ("-n 2 --bind-to core", "0-1 8-9"),
        ("-n 4 --bind-to socket", "0-7 0-7 8-15 8-15"),
        ("-n 4 --bind-to L3", "0-3 4-7 8-11 12-15"),
        ("-n 2 --bind-to l4cache:if-supported", "unbound unbound"),
        ("-n 2 --map-by socket --bind-to share", "0-7 8-15"),
        ("--map-by socket:PE=2", "0-3 8-11 4-7 12-15"),
        ("--map-by socket:PE=2 --rank-by fill", "0-3 4-7 8-11 12-15"),
        ("--map-by core:pe=3", "0-5 6-11"),
        ("-n 2 --map-by slot:PE=3:HWTCPUS", "0-2 3-5"),
        ("-n 3 --map-by slot:PE=3 --bind-to core:overload-allowed", "0-5 6-11 0-1,12-15"),
        ("--map-by ppr:1:l3cache:pe=1", "0-1 4-5 8-9 12-13"),
        ("--map-by ppr:1:package", "0-7 8-15"),
        ("-n 2 --ppn 2 --cpus-per-proc 4", "0-7 8-15"),
        ("--cpu-set 1,2,5", "2-3 4-5 10-11"),
        ("-n 1 --cpu-set 1-2", "2-5"),
        ("-n 2 --cpu-set 4-7 --map-by slot:PE=2", "8-11 12-15"),
        ("-n 2 --cpu-list 1,5", "2-3,10-11 2-3,10-11"),
        ("--cpu-list 5,1 --bind-to cpu-list:ordered", "10-11 2-3"),
        ("--map-by pe-list=5,1:ordered:hwtcpus", "5 1"),
        ("--rankfile ranks", "8-13 0-3,14-15 2-5"),
        ("--rankfile all", "8-15 0-15"),
        ("--rankfile all --bind-to none", "unbound unbound"),
        ("-n 3 --bind-to core:2", "0-3 4-7 8-11"),
        ("-n 3 -bind-to user:0+2,4-6", "0,2 4-6 0-15"),
        ("-f own", "3 1"),
        ("-f granted", "2-3 8-9"),
        ("-n 9 --map-by hwthread", "0 1 2 3 4 5 6 7 8"),
        ("-n 3 --map-by hwthread:PE=2", "0-1 2-3 4-5"),
        ("-n 2 --bind-to hwthread --cpu-set 3,6", "3 6"),
        ("-n 2 --mapby socket --prtemca bindto core", "0-1 8-9"),
        ("-n 2 --bind-to socket --mca hwloc_base_binding_policy none", "0-7 8-15"),
        ("-n 2 --mca hwloc_base_binding_policy hwthread", "0 8"),
    ] {
        assert_eq!(bindings(site.oshrun(options)), expected, "{options}");
    }
    assert_eq!(bindings(site.oshrun("-n 2").env("HYDRA_BINDING", "core")), "0-1 2-3");
    assert_eq!(bindings(site.oshrun("-launcher fork -H a,b --map-by ppr:1:numa:PE=1")), "0-1 8-9 0-1 8-9");

    site.write("physical", "rank 0=localhost slot=5\n");
    assert_eq!(bindings(site.oshrun("-rf physical --mca rmaps_rank_file_physical 1")), "4-5");
    site.write("affinity", "localhost 3,4 0 2\nlocalhost 9 1 2\n");
    let lsf = site.oshrun("").env("LSB_MCPU_HOSTS", "localhost 2").env("LSB_AFFINITY_HOSTFILE", "affinity");
    assert_eq!(bindings(lsf), "3-4 9");
}

#[test]
fn intel_mpis_variables_bind_or_are_refused() {
    let site = Site::new();
    for (variables, options, expected) in [
        ("I_MPI_PIN=off I_MPI_PIN_DOMAIN=core", "", "unbound unbound"),
        ("I_MPI_PIN_DOMAIN=auto:compact", "", "0-7 8-15"),
        ("I_MPI_PIN_DOMAIN=cache3 I_MPI_PIN_PROCESSOR_LIST=1,2", "", "0-3 8-11"),
        ("I_MPI_PIN_DOMAIN=omp OMP_NUM_THREADS=4,2", "", "0-3 4-7"),
        ("I_MPI_PIN_DOMAIN=3 I_MPI_PIN_CELL=core", "", "0-5 6-11"),
        ("I_MPI_PIN_DOMAIN=core", "-genv I_MPI_PIN_DOMAIN=omp -env OMP_NUM_THREADS 2", "0-1 2-3"),
        ("I_MPI_PIN_PROCESSOR_LIST=9,3-5", "", "9 3"),
        ("I_MPI_PIN_ORDER=scatter", "--bind-to core", "0-1 8-9"),
        ("I_MPI_PIN_DOMAIN=core", "-x A=1", "0-7 8-15"),
    ] {
        let job = site.job("env").args(variables.split(' ')).arg(tool("oshrun")).args(["-n", "2"]);
        assert_eq!(bindings(job.args(options.split_whitespace())), expected, "{variables} {options}");
    }
    for (name, value) in [
        ("I_MPI_PIN_DOMAIN", "[55,aa]"),
        ("I_MPI_PIN_DOMAIN", "4:scatter"),
        ("I_MPI_PIN_ORDER", "scatter"),
        ("I_MPI_PIN_PROCESSOR_LIST", "allcores:map=spread"),
        ("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", "0"),
    ] {
        site.oshrun("true").env(name, value).run().exits_with(2).complains(&[name, "--bind-to"]);
    }
}

#[test]
fn cpus_that_the_host_lacks_are_refused() {
    let site = Site::new();
    site.write("ranks", "rank 0=localhost slot=2:0\n");
    for (options, words) in [
        ("-n 3 --map-by socket:PE=3", &["6 cores of a socket", "has 4", "--map-by slot", "overload-allowed"][..]),
        ("-n 3 --cpu-list 0,1 --bind-to cpu-list:ordered", &["3 PEs", "has 2"]),
        ("-n 1 --cpu-set 6-4000000000", &["no core 8", "has 8"]),
        ("-n 1 --bind-to l4cache", &["no L4 cache"]),
        ("-n 1 -bind-to user:16", &["no CPU 16"]),
        ("-n 1 -bind-to socket:3", &["3 sockets"]),
        ("--rankfile ranks", &["no socket 2"]),
        ("-n 5 --map-by ppr:2:socket", &["5 PEs", "each socket"]),
    ] {
        site.oshrun(options).arg("true").env("HWLOC_SYNTHETIC", MACHINE).run().exits_with(1).complains(words);
    }
}

#[test]
fn listed_cpus_are_really_bound() {
    let site = Site::new();
    let script = r#"cpu=$(sed -n 's/^Cpus_allowed_list:.*[^0-9]//p' /proc/self/status); echo $cpu
                    $OSHRUN -n 1 -bind-to user:$cpu sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status"#;
    let outcome = site.shell(script).run();
    let lines: Vec<&str> = outcome.succeeds().stdout.lines().collect();
    assert!(lines.len() == 2 && lines[0] == lines[1], "{outcome}");
}
