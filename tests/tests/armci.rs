//! ARMCI under each MPI's own launcher, by itself and beneath the system's prebuilt Global Arrays.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use ferrite_tests::{Hosts, Job, Outcome, compile_with, have, prefix, repository};
use tempfile::TempDir;

#[derive(Clone, Copy, PartialEq)]
struct Mpi(&'static str);

const OPEN_MPI: Mpi = Mpi("openmpi");
const MPICH: Mpi = Mpi("mpich");

fn shell(script: &str) -> Job {
    Job::command(Command::new("bash")).args(["-euo", "pipefail", "-c", script, "bash"])
}

impl Mpi {
    fn is_installed(self) -> bool {
        have(&[&format!("mpicc.{}", self.0), "/usr/include/ga.h"])
    }

    fn folder(self) -> PathBuf {
        prefix().join(format!("lib/armci-{}", self.0))
    }

    /// The scenarios of `tests/c/armci`.
    fn program(self) -> PathBuf {
        let (name, folder) = (self.0, self.folder());
        let shown = shell(&format!("mpicc.{name} -show")).run().stdout;
        let of_mpi =
            shown.split_whitespace().filter(|flag| ["-I", "-L", "-l"].iter().any(|kind| flag.starts_with(kind)));
        let paths = ["include", "lib/libarmci.so"].map(|path| folder.join(path).display().to_string());
        let (arrays, scalapack) = (format!("-lga-{name}"), format!("-lscalapack-{name}"));
        let ours = ["-O1", "-I", &paths[0], &arrays, &paths[1], &scalapack, "-llapack", "-lblas", "-lgfortran", "-lm"];
        compile_with("armci", &Vec::from_iter(ours.into_iter().chain(of_mpi)))
    }

    fn launcher(self, command: impl Fn(&str) -> Command) -> Job {
        match self {
            OPEN_MPI => Job::command(command("mpirun.openmpi")).args(["--allow-run-as-root", "--oversubscribe"]),
            _ => Job::command(command("mpiexec.hydra")),
        }
    }

    fn on_this_host(self, ranks: usize) -> Job {
        self.launcher(|name| Command::new(name)).args(["-n", &ranks.to_string()])
    }

    /// Two ranks on the first test host, and one on the second.
    fn on_uneven(self, hosts: &Hosts) -> Job {
        let job = self.launcher(|name| hosts.command(0, name));
        let flags = match self {
            OPEN_MPI => "-n 3 --host host1:2,host2:1 --bind-to none --mca mpi_yield_when_idle 1 --mca plm_rsh_agent",
            // Left alone, UCX would see one machine, and use shared memory between the test hosts.
            _ => "-n 3 -hosts host1:2,host2:1 -genv UCX_TLS tcp,self -launcher ssh -launcher-exec",
        };
        job.args(flags.split(' ')).arg(hosts.remote_shell())
    }

    fn scenario(self, ranks: usize, arguments: &[&str]) -> Job {
        self.on_this_host(ranks).arg(self.program()).args(arguments)
    }
}

/// An MPI may warn of this machine on standard error.
#[track_caller]
fn passes(outcome: &Outcome) {
    assert!(!outcome.exits_with(0).prints("passed\n").stderr.contains("ferrite"), "{outcome}");
}

fn models_hold_on_uneven_hosts(mpi: Mpi) {
    if mpi.is_installed() && have(&["root"]) {
        let hosts = Hosts::new(2);
        for scenario in ["arrays", "transfers", "collectives", "beside_mpi"] {
            passes(&mpi.on_uneven(&hosts).arg(mpi.program()).arg(scenario).run());
        }
    }
}

#[test]
fn models_hold_on_uneven_hosts_with_open_mpi() {
    models_hold_on_uneven_hosts(OPEN_MPI);
}

#[test]
fn models_hold_on_uneven_hosts_with_mpich() {
    models_hold_on_uneven_hosts(MPICH);
}

#[test]
fn models_hold_on_one_host_and_on_ranks_dealt_in_turn() {
    if OPEN_MPI.is_installed() {
        for scenario in ["arrays", "transfers", "collectives"] {
            passes(&OPEN_MPI.scenario(4, &[scenario]).env("TEST_SEED", "2").run());
            passes(&OPEN_MPI.scenario(5, &[scenario]).env("TEST_SEED", "3").env("SHMEM_SPLIT_HOSTS", "1,1").run());
        }
    }
}

/// Two ranks on the strict double, which lets RMA and messages overtake each other as adapters do.
fn on_rdma(provider: &str, scenario: &str) -> Outcome {
    // Cargo builds it beside this test, as a dependency.
    let double = std::env::current_exe().unwrap().with_file_name("libstrict_fabric.so");
    let job = MPICH.scenario(2, &[scenario]).env("SHMEM_SPLIT_HOSTS", "1,1");
    job.env("SHMEM_OFI_LIBRARY", double).env("STRICT_FABRIC_NAME", provider).run()
}

#[test]
fn calls_keep_their_order_on_rdma() {
    if MPICH.is_installed() {
        for provider in ["verbs", "cxi", "efa", "opx"] {
            passes(&on_rdma(provider, "transfers"));
        }
    }
}

#[test]
fn non_blocking_and_vector_calls_travel_in_batches() {
    if MPICH.is_installed() {
        passes(&on_rdma("verbs", "batches"));
    }
}

#[test]
fn a_fence_and_a_wait_need_their_own_rank_alone() {
    if MPICH.is_installed() {
        passes(&MPICH.scenario(3, &["one_rank_alone"]).env("SHMEM_SPLIT_HOSTS", "1,1,1").run());
    }
}

/// Over TCP a long message moves only while its sender is inside MPI.
#[test]
fn waits_within_a_host_drive_mpi_on_one_thread_at_a_time() {
    if OPEN_MPI.is_installed() {
        let job = OPEN_MPI.scenario(3, &["beside_mpi"]).env("OMPI_MCA_pml", "ob1").env("OMPI_MCA_btl", "tcp,self");
        passes(&job.env("OMPI_MCA_btl_tcp_if_include", "lo").run());
        passes(&OPEN_MPI.scenario(2, &["serialized_threads"]).run());
    }
}

#[test]
fn jobs_start_on_any_communicator_again_and_beside_openshmem() {
    for mpi in [OPEN_MPI, MPICH].into_iter().filter(|mpi| mpi.is_installed()) {
        passes(&mpi.scenario(4, &["sub_communicators"]).env("SHMEM_SPLIT_HOSTS", "1,1").run());
        passes(&mpi.scenario(2, &["sessions"]).env("SHMEM_SPLIT_HOSTS", "1,1").run());
        for then in ["finalize", "exit"] {
            passes(&mpi.scenario(2, &["mpi_ends_first", then]).env("SHMEM_SPLIT_HOSTS", "1,1").run());
        }
        for first in ["armci", "shmem"] {
            passes(&mpi.scenario(2, &["with_openshmem", first]).env("SHMEM_SPLIT_HOSTS", "1,1").run());
        }
    }
}

#[test]
fn misuse_ends_the_job_in_armcis_words() {
    if !MPICH.is_installed() {
        return;
    }
    for (mistake, words) in [
        ("early", ["ARMCI_Put", "called before ARMCI_Init"]),
        ("rank", ["ARMCI_Put", "rank 2 is out of range"]),
        ("swapped", ["ARMCI_Get", "is in no block of rank 1"]),
        ("negative", ["ARMCI_PutS", "a count is -2"]),
        ("elements", ["ARMCI_Acc", "count bytes, not elements"]),
        ("datatype", ["ARMCI_Acc", "datatype is 38"]),
        ("operator", ["armci_msg_lgop", "op is \"xor\""]),
        ("mutex", ["ARMCI_Lock", "rank 1 has no mutex 1"]),
        ("unlock", ["ARMCI_Unlock", "does not hold mutex 0 of rank 1"]),
        ("freed", ["armci_msg_group_barrier", "the group was freed"]),
        ("family", ["ARMCI_Free_local", "free it with ARMCI_Free or"]),
        ("leave", ["ferrite: ", "ARMCI_Finalize"]),
        ("world", ["ARMCI_Init_mpi_comm", "running on other ranks"]),
        ("mismatch", ["ferrite: ", "a barrier"]),
    ] {
        let outcome = MPICH.scenario(2, &["mistake", mistake]).run();
        assert!(!outcome.fails().complains(&words).stderr.contains("shmem_"), "{outcome}");
    }
    for mpi in [OPEN_MPI, MPICH].into_iter().filter(|mpi| mpi.is_installed()) {
        let outcome = mpi.scenario(2, &["mistake", "error"]).run();
        outcome.exits_with(7).complains(&["ARMCI_Error: the basis set is missing (code 7)"]);
    }
}

#[test]
fn the_tools_name_armcis_routines() {
    if !MPICH.is_installed() {
        return;
    }
    let outcome = MPICH.scenario(2, &["mistake", "overrun"]).env("SHMEM_CHECK", "1").run();
    outcome.fails().complains(&["ARMCI_PutS", "runs past the end", "case_mistake"]);
    let outcome = MPICH.scenario(2, &["mistake", "hang"]).env("SHMEM_TIMEOUT", "1").run();
    outcome.fails().complains(&["PE 1: ARMCI_Barrier at", "waits for PE 0"]);

    let folder = TempDir::new().unwrap();
    let with = |scenario, tool, value| {
        MPICH.scenario(2, &[scenario]).env(tool, value).env("SHMEM_SPLIT_HOSTS", "1,1").env("TEST_PERCENT", "20").run()
    };
    with("arrays", "SHMEM_PROFILE", folder.path().to_str().unwrap()).exits_with(0).prints("passed");
    shell(r#"grep -rq ARMCI_NbGetS "$1" && grep -rq armci_msg_barrier "$1""#).arg(folder.path()).run().succeeds();
    for scenario in ["arrays", "transfers", "collectives"] {
        passes(&with(scenario, "SHMEM_CHECK", "1"));
    }
    passes(&with("transfers", "SHMEM_REORDER", "1"));
}

#[test]
fn the_libraries_define_what_the_headers_declare_and_what_global_arrays_needs() {
    for mpi in [OPEN_MPI, MPICH].into_iter().filter(|mpi| mpi.is_installed()) {
        let names = |script: &str| -> BTreeSet<String> {
            let outcome = shell(&format!("cd \"$1\"; {script}")).arg(mpi.folder()).arg(mpi.0).run();
            outcome.succeeds().stdout.lines().map(String::from).collect()
        };
        let declared = names(r"grep -hoP '^\w+ \*?\K(ARMCIX?|armci)_\w+(?=\()' include/*.h");
        let needed =
            names(r#"nm -u "$(cc -print-file-name=libga-$2.a)" 2>&1 | grep -oP ' U \K(ARMCI|armci)_(?!tcgmsg)\w+'"#);
        assert!(needed.len() > 70 && needed.is_subset(&declared), "{:?}", needed.difference(&declared));
        let twins = declared.iter().map(|name| format!("{}{name}", if name.starts_with('A') { 'P' } else { 'p' }));
        let twins = BTreeSet::from_iter(twins);
        for listing in ["nm -D lib/libarmci.so", "nm lib/libarmci.a"] {
            assert_eq!(names(&format!(r"{listing} | grep -oP ' W \K(ARMCIX?|armci)_\w+'")), declared);
            assert_eq!(names(&format!(r"{listing} | grep -oP ' T \K(PARMCIX?|parmci)_\w+'")), twins);
        }
    }
}

/// The archive is all that a program links, and a profiler's own `ARMCI_Put` takes the place of ours.
#[test]
fn a_profiler_links_with_either_library() {
    if !MPICH.is_installed() {
        return;
    }
    let folder = TempDir::new().unwrap();
    for library in ["libarmci.a", "libarmci.so"] {
        let (program, script) = (
            folder.path().join(library),
            r#"mpicc.mpich -Wall -Wextra -Werror -I"$1/include" "${@:2}" -lm -Wl,-rpath,"$1/lib""#,
        );
        let sources = [repository().join("tests/c/armci_profiler.c"), MPICH.folder().join("lib").join(library)];
        shell(script).arg(MPICH.folder()).args(sources).arg("-o").arg(&program).run().succeeds();
        passes(&MPICH.on_this_host(2).arg(&program).run());
    }
}

/// The build runs among links to the staged files, with compilers that have no `mpi.h` in place of the system's.
#[test]
fn armci_is_built_for_the_mpi_that_is_named_and_for_none_if_there_is_none() {
    if !MPICH.is_installed() {
        return;
    }
    let script = r#"
        cd "$1"; mkdir -p bin build; ln -sf "$2/armci" .; ln -sf "$3/lib/libshmem.so.0" build
        ar p "$3/lib/libshmem.a" >build/shmem.o
        MPICC=${4:+$(command -v "$4")}
        for name in mpicc mpicc.openmpi mpicc.mpich; do ln -sf "$(type -P false)" bin/$name; done
        MPICC=$MPICC PATH=$PWD/bin:$PATH "$2/scripts/build-armci" build libshmem.so.0"#;
    let folder = TempDir::new().unwrap();
    let build = |mpicc| shell(script).args([folder.path(), repository(), &prefix()]).arg(mpicc).run();
    let built =
        || fs::read_dir(folder.path().join("build")).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_dir());
    build("").succeeds();
    assert_eq!(built().count(), 0);
    build("cc").fails().complains(&["MPICC=", "mpi.h"]);
    for mpicc in ["mpicc.mpich", ""] {
        build(mpicc).succeeds();
        assert!(built().count() == 1 && folder.path().join("build/armci-mpich/libarmci.a").exists());
    }
}
