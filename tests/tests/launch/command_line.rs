//! Where `oshrun` puts the PEs, and what it gives them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use ferrite_tests::{Job, Outcome};

use crate::support::{Site, sorted_lines};

fn with_pretend_hosts(site: &Site, options: &str) -> Job {
    site.oshrun("--rsh").arg(site.pretend_shell()).args(options.split_whitespace())
}

/// The hosts of PE 0, 1 and so on, joined.
fn layout(job: Job) -> String {
    let outcome = job.args(["sh", "-c", "echo $PMI_RANK $AT"]).run();
    sorted_lines(&outcome.succeeds().stdout).iter().map(|line| &line[2..]).collect()
}

#[test]
fn every_spelling_gives_the_layout_that_it_names() {
    let site = Site::new();
    site.write("open-mpi", "\u{feff}# two hosts\r\na\tslots=2 max_slots=8\r\n\r\nb slots = 1 # small\r\n");
    site.write("mpich", "a:2\nb:1 ifhn=b-fast");
    site.write("pbs", "a\na\nb\n");
    for (options, expected) in [
        ("--hosts a:2,b:1", "aab"),
        ("-n 4 --hosts a,b", "aabb"),
        ("-np 3 -H a,b,a", "aab"),
        ("-n2 --host=a:4,b:4", "aa"),
        ("-hosts a,b -ppn 2", "aabb"),
        ("-host a -host b -npernode 2 -np 3", "aab"),
        ("-H a:4,b:4 --map-by ppr:1:node", "ab"),
        ("-H a:2,b:2 --map-by node --oversubscribe --allow-run-as-root", "abab"),
        ("-H a:2,b:2 -map-by core:OVERSUBSCRIBE -bind-to core --mca btl ^openib -genvall --", "aabb"),
        ("-H a:2,b:2 -bynode --bind-to-core -q --prefix /opt/openmpi --noprefix", "abab"),
        ("--hostfile open-mpi", "aab"),
        ("-f mpich", "aab"),
        ("-machinefile pbs", "aab"),
    ] {
        assert_eq!(layout(with_pretend_hosts(&site, options)), expected, "{options}");
    }
    assert_eq!(layout(with_pretend_hosts(&site, "").env("PBS_NODEFILE", "pbs")), "aab");
}

#[test]
fn mistakes_are_named() {
    let site = Site::new();
    site.write("hosts", "a:2\n\nb slots=many\n");
    site.write("data", "");
    for (options, status, words) in [
        ("-f hosts true", 1, &["hosts", "line 3", "many"][..]),
        ("-f absent true", 1, &["absent", "No such file"]),
        ("-f /dev/zero true", 1, &["limit"]),
        ("--hosts=a,-oProxyCommand true", 1, &["not a host name"]),
        ("-n 0 true", 2, &["--np", "from 1"]),
        ("-n 1000000 true", 1, &["limit of 4096"]),
        ("--map-by ppr:2:socket true", 2, &["--map-by", "node"]),
        ("--nonsense true", 2, &["--nonsense"]),
        ("-n 2 -x =1 true", 1, &["name of a variable"]),
        ("-n 2 ./absent", 127, &["./absent", "No such file"]),
        ("-H far:2 ./data", 126, &["far", "./data", "Permission denied"]),
        ("-H far --wdir /absent true", 1, &["far", "/absent"]),
        ("-H far --rsh false true", 1, &["far", "status 1"]),
        ("-H far --rsh absent-shell true", 1, &["far", "absent-shell"]),
    ] {
        with_pretend_hosts(&site, options).run().exits_with(status).complains(words);
    }
}

#[test]
fn arguments_and_variables_arrive_unchanged() {
    let site = Site::new();
    let awkward = OsStr::from_bytes(b"a b 'c' \"d\" $e `f` \\ \n*\xff");
    let script = site.write_script("show", r#"printf '<%s>' "$@" "$X" "$INHERITED" "$A" "$B" "${SSH_TTY-unset}""#);
    let job = with_pretend_hosts(&site, "-H far -genv A 1 -genv B=2=3 -x")
        .arg([OsStr::new("X="), awkward].join(OsStr::new("")));
    let job = job.arg(script).args([awkward, "".as_ref(), "-n".as_ref(), "--".as_ref()]);
    let outcome = job.env("INHERITED", awkward).env("SSH_TTY", "/dev/pts/0").run();
    let shown = awkward.to_string_lossy();
    assert_eq!(outcome.succeeds().stdout, format!("<{shown}><><-n><--><{shown}><{shown}><1><2=3><unset>"));
}

#[test]
fn the_psm_libraries_are_told_to_leave_signals_alone() {
    let outcome = Site::new().oshrun("-n 1 printenv IPATH_NO_BACKTRACE HFI_NO_BACKTRACE").run();
    assert_eq!(outcome.succeeds().stdout, "1\n1\n");
}

#[test]
fn the_remote_command_line_holds_nothing_of_the_job() {
    let site = Site::new();
    let shell = site.write_script("spy", r#"echo "$*" >seen; echo 'Welcome!'; shift; exec sh -c "$*""#);
    let outcome = site.oshrun("-H far -x TOKEN=hidden --rsh").arg(shell).args(["echo", "hidden"]).run();
    assert_eq!((outcome.exits_with(0).stdout.as_str(), outcome.stderr.as_str()), ("hidden\n", "Welcome!\n"));
    let seen = std::fs::read_to_string(site.path().join("seen")).unwrap();
    assert!(seen.starts_with("far ") && !seen.contains("hidden"), "{seen}");
}

#[test]
fn agents_start_in_parallel() {
    let site = Site::new();
    let body = r#"touch "$1"; until [ -e a ] && [ -e b ] && [ -e c ]; do sleep 0.01; done; shift; exec sh -c "$*""#;
    site.oshrun("-H a,b,c --rsh").arg(site.write_script("wait-for-all", body)).arg("true").run().succeeds();
}

#[test]
fn a_bare_name_is_found_in_the_working_folder() {
    let site = Site::new();
    site.write_script("a.out", "echo ran");
    site.oshrun("-n 1 a.out").run().succeeds().prints("ran");
}

fn cpus(outcome: &Outcome) -> Vec<Vec<usize>> {
    let parse = |list: &str| -> Vec<usize> {
        let runs = list.split(',').map(|run| run.split_once('-').unwrap_or((run, run)));
        runs.flat_map(|(first, last)| first.parse().unwrap()..=last.parse().unwrap()).collect()
    };
    outcome.exits_with(0).stdout.lines().map(|line| parse(line.split_whitespace().last().unwrap())).collect()
}

#[test]
fn binding_stays_within_the_allowed_cpus() {
    let site = Site::new();
    let show = "grep Cpus_allowed_list /proc/self/status";
    let allowed = cpus(&site.shell(show).run()).remove(0);
    assert_eq!(cpus(&site.oshrun(&format!("-n 2 --bind-to none {show}")).run()), [allowed.clone(), allowed.clone()]);

    let last = allowed[allowed.len() - 1];
    for unit in ["share", "core", "hwthread", "numa", "socket"] {
        let confined = site.shell(&format!("taskset -c {last} $OSHRUN -n 2 --bind-to {unit} {show}")).run();
        assert_eq!(cpus(&confined), [[last], [last]], "{unit}");
    }

    if allowed.len() > 1 {
        let outcome = site.oshrun(&format!("-n 2 --show-placement {show}")).run();
        let shares = cpus(outcome.complains(&["PE 0 on", "CPUs"]).complains(&["PE 1 on", "CPUs"]));
        assert!(shares[0].iter().all(|cpu| !shares[1].contains(cpu)), "{outcome}");
    }
}

#[test]
fn a_low_limit_on_open_files_does_not_limit_the_job() {
    let outcome = Site::new().shell("ulimit -Sn 40; $OSHRUN -n 30 sh -c 'ulimit -Sn'").run();
    assert_eq!(outcome.succeeds().stdout, "40\n".repeat(30));
}

#[test]
fn a_pe_that_breaks_the_pmi_protocol_is_named() {
    let site = Site::new();
    for (sent, problem) in [("echo cmd=spawn", "unsupported command"), ("head -c 70000 /dev/zero", "limit")] {
        let script = format!("[ $PMI_RANK = 1 ] && {sent} >&$PMI_FD; exec sleep 100");
        site.oshrun("-n 2 bash -c").arg(script).run().exits_with(1).complains(&["PE 1 on", problem]);
    }
}

#[test]
fn a_value_given_to_a_switch_is_not_taken_for_the_program() {
    Site::new().oshrun("--check=1 true").run().exits_with(2).complains(&["unexpected value '1' for '--check'"]);
}
