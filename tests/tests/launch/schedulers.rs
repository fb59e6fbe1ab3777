//! Jobs under schedulers that cannot be installed here. Their variables and commands are imitated from their manuals.

use ferrite_tests::{Job, prefix, repository};

use crate::command_line::by_rank;
use crate::host_lists::layout;
use crate::support::Site;

/// Ends a stand-in whose arguments are now a host and words for a shell.
const AS_RSH: &str = r#"export AT="$1"; shift; exec sh -c "$*""#;

/// The site's stand-ins come first on the search path. `ssh` is one too, so no test reaches the real one.
fn in_job(site: &Site, job: Job, variables: &[(&str, &str)]) -> Job {
    if !site.path().join("ssh").exists() {
        site.write_script("ssh", &format!(r#"shift 6; host=$1; shift; set -- "ssh-$host" "$@"; {AS_RSH}"#));
    }
    let path = format!("{}:{}/bin:{}", site.path().display(), prefix().display(), std::env::var("PATH").unwrap());
    variables.iter().fold(job.env("PATH", path), |job, (name, value)| job.env(name, value))
}

fn oshrun(site: &Site, options: &str, variables: &[(&str, &str)]) -> Job {
    in_job(site, site.oshrun(options), variables)
}

/// The hosts that the PEs of one of the manual's job scripts get.
fn script_layout(site: &Site, script: &str, variables: &[(&str, &str)]) -> String {
    site.write_script("app", "echo $PMI_RANK $AT");
    let job = site.job("sh").arg(repository().join("tests/jobs").join(script));
    by_rank(&in_job(site, job, variables).run().succeeds().stdout).concat()
}

#[test]
fn lsf_starts_agents_by_blaunch() {
    let site = Site::new();
    site.write_script("blaunch", &format!("case $1 in -*) exit 9 ;; esac; {AS_RSH}"));
    site.write("hosts", "a\na\nb\n");
    for hosts in [("LSB_MCPU_HOSTS", "a 2 b 1 "), ("LSB_DJOB_HOSTFILE", "hosts"), ("LSB_HOSTS", "a a b")] {
        assert_eq!(script_layout(&site, "lsf.sh", &[hosts]), "aab");
    }
    let job = [("LSB_JOBID", "7"), ("LSB_MCPU_HOSTS", "a 2 b 1")];
    for (options, expected) in [
        ("-ppn 1 -n 3", "aba"),
        ("-H b,a:*", "baa"),
        ("-H +n1", "b"),
        ("-H ^a", "b"),
        ("-n 1 --launcher ssh", "ssh-a"),
        ("-H c --mca plm ^lsf", "ssh-c"),
        ("-n 1 -rmk user", "."),
    ] {
        assert_eq!(layout(oshrun(&site, options, &job)), expected, "{options}");
    }
    oshrun(&site, "-H c true", &job).run().exits_with(1).complains(&["c is not in the LSF allocation"]);
    oshrun(&site, "true", &[("LSB_MCPU_HOSTS", "a 2 b")]).run().exits_with(1).complains(&["LSB_MCPU_HOSTS", "b"]);
}

#[test]
fn grid_engine_starts_agents_by_qrsh() {
    let site = Site::new();
    std::fs::create_dir_all(site.path().join("bin/lx-amd64")).unwrap();
    site.write_script("bin/lx-amd64/qrsh", &format!(r#"[ "$1 $2" = "-inherit -V" ] || exit 9; shift 2; {AS_RSH}"#));
    site.write("hosts", "a.x 1 all.q@a.x UNDEFINED\nb.x 1 all.q@b.x <NULL>\na.x 1 long.q@a.x UNDEFINED\n");
    let job = [("PE_HOSTFILE", "hosts"), ("SGE_ROOT", site.path().to_str().unwrap()), ("ARC", "lx-amd64")];
    assert_eq!(script_layout(&site, "grid-engine.sh", &job), "a.xa.xb.x");
    assert_eq!(layout(oshrun(&site, "-H b", &job)), "b.x");
}

#[test]
fn flux_starts_agents_as_jobs_of_the_instance() {
    let site = Site::new();
    let flux = r#"case "$1 $2" in
        "getattr hostlist") echo 'n[1-3]' ;;
        "resource list") echo 'rank[0,2]/core[0-1],gpu0 rank1/core5' ;;
        run*) case "$*" in *--unbuffered*) ;; *) exit 9 ;; esac
              shift
              while [ "${1#-}" != "$1" ]; do case $1 in --requires=host:*) export AT="${1#*:}" ;; esac; shift; done
              exec "$@" ;;
        *) exit 9 ;;
    esac"#;
    site.write_script("flux", flux);
    // The instance may itself be a job of Slurm's.
    let job = [("FLUX_URI", "local:///absent"), ("SLURM_JOB_ID", "1"), ("SLURM_JOB_NODELIST", "other")];
    assert_eq!(script_layout(&site, "flux.sh", &job), "n1n1n2n3n3");
    let task = [job[0], ("FLUX_JOB_ID", "f1"), ("FLUX_JOB_NNODES", "2")];
    oshrun(&site, "true", &task).run().exits_with(1).complains(&["flux batch"]);
}

#[test]
fn pbs_gets_the_agents_that_ssh_starts() {
    let site = Site::new();
    site.write("hosts", "a\nb\na\n");
    let job = [("PBS_NODEFILE", "hosts"), ("PBS_JOBID", "12[3].server"), ("PBS_O_WORKDIR", ".")];
    assert_eq!(layout(oshrun(&site, "", &job)), "ssh-assh-assh-b");
    site.write_script("pbs_attach", r#"[ "$1 $2" = "-j 12[3].server" ] || exit 9; shift 2; AT="${AT#ssh-}" exec "$@""#);
    assert_eq!(script_layout(&site, "pbs.sh", &job), "aab");
    assert_eq!(layout(oshrun(&site, "--hostfile hosts", &job)), "aab");
    assert_eq!(layout(oshrun(&site, "-machinefile hosts", &job)), "aba");
}

#[test]
fn slurms_ranges_and_counts_are_read() {
    let site = Site::new();
    let job = [("SLURM_JOB_ID", "1"), ("SLURM_JOB_NODELIST", "n[09-10],m"), ("SLURM_TASKS_PER_NODE", "1(x2),2")];
    assert_eq!(layout(oshrun(&site, "--rsh", &job).arg(site.pretend_shell())), "n09n10mm");
}

#[test]
fn other_schedulers_files_of_hosts_are_read() {
    let site = Site::new();
    site.write("hosts", "a\nb\n");
    for name in ["COBALT_NODEFILE", "LOADL_HOSTFILE"] {
        assert_eq!(layout(oshrun(&site, "", &[(name, "hosts")])), "ssh-assh-b");
    }
}
