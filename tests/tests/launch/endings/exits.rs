//! What `shmem_global_exit` does for every PE's output and exit handlers.

use std::fs;
use std::path::PathBuf;

use ferrite_tests::{Cluster, Job, Outcome, prefix, repository, tool};

use crate::support::{Site, have};

const PES: usize = 3;
/// Values of `SHMEM_SPLIT_HOSTS`: one host, and uneven hosts.
const LAYOUTS: [&str; 2] = ["3", "2,1"];

/// A program of `tests/c/endings`, in a folder in which its jobs run.
struct Program {
    site: Site,
    path: PathBuf,
}

impl Program {
    fn build(compiler: impl Into<PathBuf>, source: &str, flags: &[String]) -> Program {
        let site = Site::new();
        let (path, source) = (site.path().join("program"), repository().join("tests/c/endings").join(source));
        let compiler = site.job(compiler.into()).args(["-O1", "-Wall", "-Wextra", "-Werror", "-pthread", "-o"]);
        compiler.args([&path, &source]).args(flags).run().succeeds();
        Program { site, path }
    }

    fn streams() -> Program {
        Program::build(tool("oshc++"), "streams.cc", &[])
    }

    fn units() -> Program {
        let folder = prefix().join("lib").display().to_string();
        Program::build(
            "gfortran",
            "units.f90",
            &[format!("-L{folder}"), format!("-Wl,-rpath,{folder}"), "-lshmem".into()],
        )
    }

    fn oshrun(&self, layout: &str) -> Job {
        self.site.oshrun(&format!("-n {PES}")).env("SHMEM_SPLIT_HOSTS", layout)
    }

    fn run(&self, launcher: Job, case: &str, status: i32) -> Outcome {
        launcher.arg(&self.path).args([case, &status.to_string()]).run()
    }

    /// Removes a PE's file, so that the next job must write it again, and returns its lines. Those that are numbers
    /// must count up from 0, and are left out. The last may be unfinished.
    #[track_caller]
    fn take_lines(&self, name: &str, pe: usize) -> Vec<String> {
        let path = self.site.path().join(format!("{name}.{pe}"));
        let text = fs::read_to_string(&path).unwrap();
        fs::remove_file(path).unwrap();
        let (numbers, words): (Vec<_>, Vec<_>) = text.lines().partition(|line| line.parse::<u64>().is_ok());
        let first_wrong = numbers.iter().enumerate().find(|(count, line)| count.to_string() != **line);
        assert_eq!(first_wrong, None, "{name}.{pe}");
        words
            .iter()
            .map(|line| line.trim_start_matches(char::is_numeric).into())
            .filter(|line: &String| !line.is_empty())
            .collect()
    }

    /// Checks the output of `streams`, on PEs whose handler has or has not run to its end.
    #[track_caller]
    fn has_written(&self, outcome: &Outcome, pes: impl IntoIterator<Item = usize>, is_handled: bool) {
        for pe in pes {
            outcome.prints(&format!("[PE {pe}]"));
            assert_eq!(self.take_lines("cpp", pe), ["begun", "handled"][..1 + usize::from(is_handled)], "{outcome}");
            assert_eq!(self.take_lines("c", pe), ["begun"], "{outcome}");
        }
        assert!(!outcome.stdout.contains("went on"), "{outcome}");
    }

    #[track_caller]
    fn has_written_units(&self, outcome: &Outcome) {
        for pe in 0..PES {
            outcome.exits_with(7).prints(&format!("[PE {pe}]"));
            assert_eq!(self.take_lines("unit", pe), ["begun"], "{outcome}");
        }
    }
}

#[test]
fn output_arrives_whatever_a_pe_is_doing() {
    let program = Program::streams();
    for layout in LAYOUTS {
        for case in "wait poll compute sleep read write allocate threads return finalize all".split(' ') {
            let outcome = program.run(program.oshrun(layout), case, 0);
            program.has_written(outcome.succeeds(), 0..PES, true);
        }
    }
}

#[test]
fn exit_handlers_take_their_time_and_may_call_the_library() {
    let program = Program::streams();
    for layout in LAYOUTS {
        for case in ["slow", "tidy", "lock", "readers"] {
            let outcome = program.run(program.oshrun(layout), case, 0);
            program.has_written(outcome.succeeds(), 0..PES, true);
        }
        program.has_written(program.run(program.oshrun(layout), "again", 7).exits_with(7), 0..PES, false);
    }
}

#[test]
fn what_is_cut_short_is_named_and_spoils_the_status() {
    let program = Program::streams();
    for layout in LAYOUTS {
        let stuck = program.run(program.oshrun(layout).env("SHMEM_EXIT_TIMEOUT", "2"), "stuck", 0);
        program.has_written(stuck.exits_with(1).complains(&["PE 0", "cut short", "SHMEM_EXIT_TIMEOUT"]), 1..PES, true);
        assert_eq!(program.take_lines("c", 0), ["begun"]);

        let reduce = program.run(program.oshrun(layout), "reduce", 0);
        program.has_written(reduce.exits_with(1).complains(&["PE 0", "handler is skipped"]), [0], false);
        program.has_written(&reduce, 1..PES, true);

        let crash = program.run(program.oshrun(layout), "crash", 0);
        program.has_written(crash.exits_with(137).complains(&["PE 0", "SIGKILL", "lost output"]), 1..PES, true);
    }
}

/// The handlers print more than `oshrun` keeps, and its reader starts later than their limit and its own.
#[test]
fn a_slow_reader_loses_nothing() {
    let program = Program::streams();
    let script = "set -o pipefail; $OSHRUN -n 3 ./program flood 0 | (sleep 11; grep -c '[0-9]\\{60\\}')";
    let outcome = program.site.shell(script).env("SHMEM_EXIT_TIMEOUT", "5").run();
    assert_eq!(outcome.succeeds().stdout, "600000\n");
}

#[test]
fn fortran_units_are_flushed() {
    if have(&["gfortran"]) {
        let program = Program::units();
        for layout in LAYOUTS {
            program.has_written_units(&program.run(program.oshrun(layout), "", 7));
        }
    }
}

/// Other launchers kill a job when a PE exits with a status other than 0, so the quick PEs must wait for the slow one.
fn no_pe_is_killed_early(launchers: &[&str], start: impl Fn(&Site, &str) -> Job) {
    let (streams, units) = (Program::streams(), Program::units());
    for launcher in launchers {
        for layout in LAYOUTS {
            let job = |program: &Program| start(&program.site, launcher).env("SHMEM_SPLIT_HOSTS", layout);
            streams.has_written(streams.run(job(&streams), "slow", 7).exits_with(7), 0..PES, true);
            units.has_written_units(&units.run(job(&units), "", 7));
        }
        let job = start(&streams.site, launcher).env("SHMEM_EXIT_TIMEOUT", "2");
        streams.run(job, "stuck", 0).fails().complains(&["PE 0", "cut short"]);
    }
}

#[test]
fn hydra_and_mpirun_get_all_output() {
    if have(&["mpiexec.hydra", "mpirun.openmpi", "gfortran"]) {
        let launchers = ["mpiexec.hydra -n 3", "mpirun.openmpi --allow-run-as-root --oversubscribe -n 3"];
        no_pe_is_killed_early(&launchers, |site, launcher| site.job("env").args(launcher.split(' ')));
    }
}

#[test]
fn srun_gets_all_output() {
    if have(&["root", "munged", "slurmctld", "slurmd", "srun", "gfortran"]) {
        let cluster = Cluster::start();
        no_pe_is_killed_early(&["pmi2", "pmix"], |site, interface| {
            cluster.job(&format!("srun --mpi={interface} -K -O -N 1 -n 3 --chdir")).arg(site.path())
        });
    }
}
