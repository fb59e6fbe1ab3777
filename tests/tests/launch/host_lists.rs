//! Which host each PE gets, from host lists, hostfiles and rank files.

use ferrite_tests::{Job, tool};

use crate::command_line::{by_rank, with_pretend_hosts};
use crate::support::{Site, have};

/// The hosts of PE 0, 1 and so on, joined. This host is a dot.
#[track_caller]
pub fn layout(job: Job) -> String {
    let outcome = job.args(["sh", "-c", "echo $PMI_RANK ${AT-.}"]).run();
    by_rank(&outcome.succeeds().stdout).concat()
}

fn site_with_files() -> Site {
    let site = Site::new();
    site.write("open-mpi", "\u{feff}# two hosts\r\na\tslots=2 max_slots=8\r\n\r\nb slots = 1 # small\r\n");
    site.write("mpich", "a:2\nb:1 ifhn=b-fast");
    site.write("pbs", "a\na\nb\n");
    site.write("mixed", "a\nb\na\nc\n");
    site.write("limits", "a slots=2 max_slots=2\nb max_slots=1\nz slots=0\nc slots=1\n");
    site.write("full", "a max_slots=1\nb max_slots=1\n");
    site.write("without", "a slots=1\nb slots=1\nc slots=1\n^b\n");
    site.write("ranks", "rank 1=a slot=0\nrank 0=b slot=0\nrank 2=b slot=0\n");
    site.write("relative", "rank 0=+n1 slot=0\nrank 1=+n0 slot=0\n");
    site
}

#[test]
fn every_spelling_gives_the_layout_that_it_names() {
    let site = site_with_files();
    for (options, expected) in [
        ("--hosts a:2,b:1", "aab"),
        ("-n 4 --hosts a,b", "aabb"),
        ("-n 4 -hosts a,b", "abab"),
        ("-n 4 -host a,b", "aabb"),
        ("-n 4 -host a,b -genv A 1", "abab"),
        ("-np 3 -H a,b,a", "aab"),
        ("-n2 --host=a:4,b:4", "aa"),
        ("-H n[1-2]:2,b:0", "n1n1n2n2"),
        ("-hosts a,b -ppn 2", "aabb"),
        ("-host a -host b -npernode 2 -np 3", "aab"),
        ("-H a:4,b:4 --map-by ppr:1:node", "ab"),
        ("-H a,b -N 2 --map-by node", "abab"),
        ("-H a:2,b:2 --rank-by node", "abab"),
        ("-H a:2,b:2 --map-by node --oversubscribe --allow-run-as-root --debug-daemons", "abab"),
        ("-H a:2,b:2 -map-by core:OVERSUBSCRIBE -bind-to core --mca btl ^openib -genvall --", "aabb"),
        ("-H a:2,b:2 -bynode --bind-to-core -q --prefix /opt/openmpi --noprefix", "abab"),
        ("-H a:2,b:2 --map-by node --map-by :OVERSUBSCRIBE", "abab"),
        ("-H a:2,b:2 --map-by ppr:1:node --prtemca rmaps_default_mapping_policy :oversubscribe", "ab"),
        ("-H a:2,b:2 --map-by node --mca rmaps_base_mapping_policy slot", "abab"),
        ("-hosts a:2,b:2 -rr -n 3", "aba"),
        ("-H localhost,a --nolocal", "a"),
        ("-hosts a,b -launcher fork", ".."),
        ("--hostfile open-mpi", "aab"),
        ("-f mpich", "aab"),
        ("-machinefile pbs", "aab"),
        ("-f mixed -n 6", "abacab"),
        ("-f mixed --map-by node", "abca"),
        ("--hostfile mixed --map-by seq", "abac"),
        ("--map-by seq:file=mixed -n 3", "aba"),
        ("-f limits -n 6", "aabccc"),
        ("--hostfile limits --ppn 2", "aabcc"),
        ("--hostfile without", "ac"),
        ("--hostfile open-mpi -H a", "aa"),
        ("--hostfile open-mpi -H b,a:1", "ba"),
        ("--hostfile without -H !^a", "c"),
        ("--hostfile without -H +n1,+e:1", "ca"),
        ("--mca orte_default_hostfile open-mpi", "aab"),
        ("--default-hostfile open-mpi -H b:*,c", "bc"),
        ("--rankfile ranks", "bab"),
        ("--map-by rankfile:file=ranks -n 2", "ba"),
        ("-rf relative -H c,d", "dc"),
    ] {
        let job = if options.contains("fork") { site.oshrun(options) } else { with_pretend_hosts(&site, options) };
        assert_eq!(layout(job), expected, "{options}");
    }
}

#[test]
fn variables_name_hosts_unless_the_command_line_does() {
    let site = site_with_files();
    for (name, value, options, expected) in [
        ("OMPI_MCA_orte_default_hostfile", "open-mpi", "", "aab"),
        ("PRTE_MCA_prte_default_hostfile", "open-mpi", "-H c", "c"),
        ("HYDRA_HOST_FILE", "mixed", "-n 5", "abaca"),
        ("HYDRA_HOST_FILE", "absent", "-hosts c", "c"),
        ("OMPI_MCA_rmaps_base_mapping_policy", "node", "-H a:2,b:2", "abab"),
        ("PRTE_MCA_rmaps_default_mapping_policy", "node", "-H a:2,b:2 --map-by slot", "aabb"),
        ("OMPI_MCA_rmaps_base_mapping_policy", "node", "-H a,b -N 2", "abab"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1", "-H a -n 2", "aa"),
        ("OMPI_MCA_orte_rankfile", "ranks", "", "bab"),
        ("OMPI_MCA_orte_rankfile", "ranks", "--bind-to core", "bab"),
        ("PRTE_MCA_mapby", "node", "-H a:2,b:2", "abab"),
        ("PRTE_MCA_rank_by", "node", "-H a:2,b:2", "abab"),
        ("I_MPI_PERHOST", "2", "-host a,b -n 5", "aabba"),
        ("I_MPI_PERHOST", "2", "-hosts a,b -ppn 1", "ab"),
    ] {
        assert_eq!(layout(with_pretend_hosts(&site, options).env(name, value)), expected, "{name} {options}");
    }
    for name in
        ["OMPI_MCA_rmaps_base_mapping_policy", "HYDRA_BINDING", "OMPI_MCA_rmaps_base_pattern", "HYDRA_CONFIG_FILE"]
    {
        site.oshrun("true").env(name, "shelf").run().exits_with(2).complains(&[name]);
    }
}

#[test]
fn a_job_that_does_not_fit_its_lists_is_refused() {
    let site = site_with_files();
    for (options, words) in [
        ("--hostfile full -n 3", &["3 PEs", "max_slots"][..]),
        ("-H a,b -n 3 --nooversubscribe", &["3 PEs", "--nooversubscribe"]),
        ("-H a,b -n 3 --map-by slot:NOOVERSUBSCRIBE", &["3 PEs"]),
        ("-H a,b -n 5 -N 2", &["5 PEs", "2 PEs for each host"]),
        ("--hostfile open-mpi -H c", &["c is not in the hostfile"]),
        ("-H a:0", &["no host has a slot"]),
        ("-H +n0", &["+n0"]),
        ("--nolocal", &["--nolocal"]),
        ("--hostfile pbs --map-by seq -n 4", &["a line for each PE"]),
        ("--rankfile ranks -n 4", &["4 PEs", "only 3"]),
        ("--rankfile ranks -H a", &["b is not in"]),
        ("--rankfile ranks --map-by socket", &["rank file places every PE"]),
    ] {
        with_pretend_hosts(&site, options).arg("true").run().exits_with(1).complains(words);
    }
}

#[test]
fn each_host_is_asked_for_its_own_cores_and_sockets() {
    let site = Site::new();
    site.write("bare", "a\nb\n");
    // The other hosts get the root's variables, so the root must not have this one.
    let body = r#"case $1 in a) s='pack:1 core:2 pu:2' ;; b) s='pack:3 core:1 pu:1' ;; *) exit 9 ;; esac
                  export AT="$1" HWLOC_SYNTHETIC="$s"; shift; exec sh -c "$*""#;
    let shell = site.write_script("uneven", body);
    let job = |options: &str| site.oshrun("--rsh").arg(&shell).args(options.split(' '));
    for (options, expected) in [
        ("--hostfile bare", "aabbb"),
        ("-f bare", "ab"),
        ("-H a:*,b", "aab"),
        ("--hostfile bare --use-hwthread-cpus", "aaaabbb"),
        ("--hostfile bare --map-by hwthread", "aaaabbb"),
        ("--hostfile bare --bind-to hwthread", "aaaabbb"),
        ("--hostfile bare --map-by slot:PE=2", "ab"),
        ("-H a,b --map-by ppr:1:socket", "abbb"),
        ("-H a,b --map-by ppr:2:socket --rank-by socket:span", "abbbabbb"),
        ("-H a:8,b:8 --map-by socket:span -n 5", "aabbb"),
    ] {
        assert_eq!(layout(job(options)), expected, "{options}");
    }
    job("-H a,c --npersocket 1 true").run().exits_with(1).complains(&["sockets", " c", "status 9"]);
}

#[test]
fn ports_logins_and_arguments_reach_the_remote_shell() {
    let site = Site::new();
    site.write("hosts", "a slots=1 port=2222 username=me\n");
    site.write_script("ssh", r#"echo "$*" >seen; until [ "$1" = me@a ]; do shift; done; shift; exec sh -c "$*""#);
    let path = format!("{}:{}", site.path().display(), std::env::var("PATH").unwrap());
    let seen = |job: Job| {
        job.env("PATH", &path).args(["-f", "hosts", "true"]).run().succeeds();
        std::fs::read_to_string(site.path().join("seen")).unwrap()
    };
    for job in [
        site.oshrun("--mca plm_rsh_args").arg("-i 'my key'"),
        site.oshrun("--mca plm_rsh_agent").arg("absent : ssh -i 'my key'"),
        site.oshrun("--mca plm rsh").env("OMPI_MCA_plm_rsh_agent", "ssh -i 'my key'"),
        site.oshrun("").env("PRTE_MCA_plm_ssh_args", "-i 'my key'"),
        site.oshrun("").env("HYDRA_LAUNCHER_EXTRA_ARGS", "-i 'my key'"),
    ] {
        let seen = seen(job);
        assert!(seen.starts_with("-i my key ") && seen.contains(" -p 2222 me@a "), "{seen}");
    }
    let from_slurm = site.oshrun("").env("HYDRA_BOOTSTRAP", "slurm").env("HYDRA_LAUNCHER_EXTRA_ARGS", "--external");
    assert!(!seen(from_slurm).contains("--external"));
}

#[test]
fn hosts_that_differ_in_their_domain_are_different() {
    if !have(&["root"]) {
        return;
    }
    let site = Site::new();
    site.write("nodes", "aa.one\nbb.one\n");
    let named = |own: &str, options: &str| {
        let job = site.job("unshare").args(["--uts", "sh", "-c", r#"hostname "$0" && exec "$@""#, own]);
        job.arg(tool("oshrun")).arg("--rsh").arg(site.pretend_shell()).args(options.split_whitespace())
    };
    assert_eq!(layout(named("aa", "-H aa.one,aa.two")), "aa.oneaa.two");
    assert_eq!(layout(named("aa", "-H aa,aa.two")), ".aa.two");
    assert_eq!(layout(named("aa.one", "-H aa,aa.one,aa.two")), "..aa.two");
    assert_eq!(layout(named("aa", "").env("PBS_NODEFILE", "nodes")), ".bb.one");
    assert_eq!(layout(named("aa", "-H bb,aa").env("PBS_NODEFILE", "nodes")), "bb.one.");
}
