//! What `oshrun` runs, what it gives the PEs, and what it refuses.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use ferrite_tests::{Job, Outcome, compile};

use crate::support::{Site, greets};

pub fn with_pretend_hosts(site: &Site, options: &str) -> Job {
    site.oshrun("--rsh").arg(site.pretend_shell()).args(options.split_whitespace())
}

/// The lines that start with a PE's number, in the PEs' order and without the numbers.
#[track_caller]
pub fn by_rank(text: &str) -> Vec<&str> {
    let numbered = text.lines().filter_map(|line| line.split_once(' '));
    let mut lines: Vec<(usize, &str)> = numbered.filter_map(|(rank, rest)| Some((rank.parse().ok()?, rest))).collect();
    lines.sort_unstable();
    assert!(!lines.is_empty() && lines.iter().map(|line| line.0).eq(0..lines.len()), "PEs are missing from {text:?}");
    lines.into_iter().map(|line| line.1).collect()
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
        ("--map-by ppr:2:shelf true", 2, &["--map-by", "socket"]),
        ("-n 1 -c 2 true", 2, &["twice", "--cpus-per-proc"]),
        ("-xml true", 2, &["'-xml' is not supported", "--tag-output"]),
        ("-fast true", 2, &["unknown option '-fast': --help"]),
        ("--hostflie hosts true", 2, &["did you mean '--hostfile'"]),
        ("--stdin-pattern x true", 2, &["unknown option '--stdin-pattern': --help"]),
        ("-membind interleave:0,1 true", 2, &["numactl"]),
        ("--mca rmaps_dist_device mlx5_0 true", 2, &["rmaps_dist_device", "--map-by"]),
        ("--ppn 2 --map-by ppr:2:socket true", 1, &["counted twice"]),
        ("--map-by slot:PE=2 --bind-to socket true", 1, &["PE=N", "--bind-to"]),
        ("-n 1 true :", 2, &["each side"]),
        ("-n 1 true : true", 1, &["each its own -n"]),
        ("--bind-to core -n 1 true : --bind-to none -n 1 true", 2, &["--bind-to", "all programs"]),
        ("-n 1 true : -n 1 ./absent", 127, &["./absent"]),
        ("--app hosts true", 2, &["either"]),
        ("--app data", 2, &["no program"]),
        ("-H far --rsh pbs_tmrsh true", 1, &["pbs_tmrsh", "pbs_attach"]),
        ("--output-filename data/logs true", 1, &["cannot create", "data/logs"]),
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

#[test]
fn each_program_has_its_own_pes_hosts_variables_and_folder() {
    let site = Site::new();
    std::fs::create_dir(site.path().join("inner")).unwrap();
    let show = site.write_script("show", r#"echo "$PMI_RANK $AT $* ${OWN-none} $ALL $(basename "$(pwd -P)")""#);
    let (show, top) = (show.display(), site.path().file_name().unwrap().display());
    let parts = [
        format!("-genv ALL 1 -n 1 -host a -x OWN=x {show} one"),
        format!("-n 2 -host b,a:2 -wdir inner {show} two -n 9"),
        format!("-np 1 -host b -env OWN e {show} three"),
    ];
    let expected = [
        format!("a one x 1 {top}"),
        "b two -n 9 none 1 inner".into(),
        "a two -n 9 none 1 inner".into(),
        format!("b three e 1 {top}"),
    ];
    site.write(
        "programs",
        format!("# three programs\r\n{} :\r\n\r\n{} \\\r\n  # none\r\n{}", parts[0], parts[1], parts[2]),
    );
    for options in [&parts.join(" : "), "--app programs", "-configfile programs"] {
        assert_eq!(by_rank(&with_pretend_hosts(&site, options).run().succeeds().stdout), expected, "{options}");
    }
    assert_eq!(site.oshrun(r"-n 1 echo a \: b:c").run().succeeds().stdout, "a : b:c\n");
}

#[test]
fn one_pe_may_run_under_a_wrapper() {
    let hello = compile("launch_hello");
    let site = Site::new();
    greets(&site.oshrun("-n 1 env").arg(&hello).args([":", "-n", "2"]).arg(&hello).run(), 3);
}

#[test]
fn pes_get_open_mpis_rank_variables() {
    let site = Site::new();
    let names =
        ["RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE", "NODE_RANK"].map(|name| format!("$OMPI_COMM_WORLD_{name}"));
    let job = with_pretend_hosts(&site, "-H a:2,b --map-by node sh -c").arg(format!("echo {}", names.join(" ")));
    let outcome = job.env("OMPI_COMM_WORLD_RANK", "7").run();
    assert_eq!(by_rank(&outcome.succeeds().stdout), ["3 0 2 0", "3 0 1 0", "3 1 2 1"]);
}
