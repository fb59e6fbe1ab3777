//! Other launchers' options that have no field of their own here, and which launcher a command line was written for.

use crate::hosts::Dialect;

pub(super) enum Fate {
    /// It stands for this option of ours, perhaps with a value.
    Means(&'static str, Option<&'static str>),
    /// It takes so many values, and changes nothing that a PE could see.
    Ignored(usize),
    /// Open MPI's `--mca NAME VALUE`.
    Setting,
    /// Why it is refused, and what to do.
    Refused(&'static str),
}

pub(super) fn fate(name: &str) -> Option<Fate> {
    use Fate::{Ignored, Means, Refused, Setting};
    Some(match name {
        "bynode" => Means("map-by", Some("node")),
        "byslot" => Means("map-by", Some("slot")),
        "bycore" => Means("map-by", Some("core")),
        "bysocket" => Means("map-by", Some("socket")),
        "rr" => Means("ppn", Some("1")),
        "pernode" => Means("npernode", Some("1")),
        "bind-to-core" => Means("bind-to", Some("core")),
        "bind-to-socket" => Means("bind-to", Some("socket")),
        "bind-to-none" => Means("bind-to", Some("none")),
        "display-devel-allocation" | "display-diffable-map" | "print-rank-map" => Means("show-placement", None),
        "mca" | "gmca" | "omca" | "gomca" | "prtemca" | "pmixmca" | "gpmixmca" => Setting,

        // What we do anyway.
        "oversubscribe"
        | "allow-run-as-root"
        | "genvall"
        | "envall"
        | "q"
        | "quiet"
        | "noprefix"
        | "disable-x"
        | "enable-auto-cleanup"
        | "disable-recovery"
        | "do-not-resolve"
        | "novm"
        | "leave-session-attached"
        | "report-state-on-timeout"
        | "get-stack-traces" => Ignored(0),
        // The other launchers' own workings, and their reports on them.
        "v"
        | "verbose"
        | "d"
        | "debug-devel"
        | "debug-daemons"
        | "debug-daemons-file"
        | "show-progress"
        | "use-regexp"
        | "fwd-mpirun-port"
        | "no-aggregate-help"
        | "print-all-exitcodes"
        | "forward-environment"
        | "disable-hostname-propagation"
        | "enable-hostname-propagation"
        | "report-child-jobs-separately" => Ignored(0),
        "prefix" | "demux" | "topolib" | "iface" | "localhost" | "usize" | "personality" => Ignored(1),

        "genvnone" | "envnone" => Refused("PEs get the whole environment: start oshrun under `env -i` to empty it"),
        "membind" => Refused("memory follows the PE's CPUs: for another policy, put `numactl` before the program"),
        "gpus-per-proc" | "g" => Refused("choose each PE's GPU in a script, by OMPI_COMM_WORLD_LOCAL_RANK"),
        "order-nodes" => Refused("list the hosts in the order that you want"),
        "ppr" => Refused("write --map-by ppr:N:UNIT"),
        "slot-list" => Refused("write --cpu-set LIST"),
        "max-vm-size" | "add-host" | "add-hostfile" => Refused("name the job's hosts with --hosts or --hostfile"),
        "am" | "amca" | "tune" => Refused("files of settings are not read: give each setting with --mca or -x"),
        "xterm" | "enable-x" => Refused("run `xterm -e PROGRAM` as the program, on hosts that can reach the display"),
        "debug" | "debugger" | "tv" | "stop-on-exec" | "stop-in-init" | "stop-in-app" | "output-proctable" => {
            Refused("put the debugger before the program, as in `-n 1 gdb ./app : -n 3 ./app`")
        }
        "xml" | "xml-file" => Refused("there is no XML output: --tag-output and --output-filename tell the PEs apart"),
        "output-from" => Refused("give each PE a file with --outfile-pattern, or filter the lines of --tag-output"),
        "s" | "preload-binary" | "preload-files" => Refused("files are not copied: put them where every host has them"),
        "set-cwd-to-session-dir" | "tmpdir" => Refused("a job has no folder of its own: name one with --wdir"),
        "do-not-launch" => Refused("to see the placement alone, run `true` with --show-placement"),
        "launch-agent" => Refused("agents start by oshrun's own path: wrap the remote shell with --rsh instead"),
        "enable-recovery" | "max-restarts" | "continuous" | "with-ft" | "disable-auto-cleanup" | "dac" => {
            Refused("a job ends when a PE fails, as OpenSHMEM cannot go on without it: drop the option")
        }
        "dvm" | "hnp" | "ompi-server" | "nameserver" | "report-uri" | "report-events" | "pmi-port" => {
            Refused("oshrun opens no port and joins no other job: drop the option")
        }
        "report-pid" => Refused("the shell has oshrun's process number in `$!`"),
        "index-argv-by-rank" => Refused("a PE finds its number in OMPI_COMM_WORLD_RANK"),
        "runtime-options" | "rtos" => Refused("drop it. A time limit is --timeout"),
        "ntasks" | "nodes" | "ntasks-per-node" | "cpus-per-task" | "cpu-bind" | "mpi" => {
            Refused("it is srun's: here -n counts PEs, --ppn those of a host, and --cpus-per-proc the cores of each")
        }
        _ => return None,
    })
}

/// The options of a command line, as they were typed.
#[derive(Debug, Default)]
pub struct Spellings(pub(super) std::collections::BTreeSet<String>);

const ONLY_MPICH: &str = "f hosts hostlist machine machines machinelist ppn perhost grr rr genv genvlist genvall env \
    envlist envall l prepend-rank prepend-pattern outfile-pattern errfile-pattern outfile errfile configfile \
    launcher launcher-exec bootstrap bootstrap-exec rmk binding iface disable-x skip-launch-node print-all-exitcodes";
const ONLY_OPEN_MPI: &str = "H N x c mca gmca prtemca npernode pernode npersocket bynode byslot bycore oversubscribe \
    nooversubscribe nolocal allow-run-as-root rank-by report-bindings display-map cpus-per-proc cpus-per-rank cpu-set \
    cpu-list use-hwthread-cpus rankfile rf app wd prefix output-filename timestamp-output mapby rankby bindto";

impl Spellings {
    fn has(&self, flags: &[&str]) -> bool {
        flags.iter().any(|&flag| self.0.contains(flag))
    }

    /// The launcher that alone would take the whole line. MPICH's manual writes every option with one dash.
    pub(super) fn launcher(&self) -> Option<Dialect> {
        let is_among = |names: &str, name: &str| names.split_whitespace().any(|known| known == name);
        if self.0.iter().any(|flag| is_among(ONLY_OPEN_MPI, flag.trim_start_matches('-'))) {
            return Some(Dialect::OpenMpi);
        }
        self.0.iter().any(|flag| is_among(ONLY_MPICH, &flag[1..])).then_some(Dialect::Mpich)
    }

    /// Whose order the PEs get. `file` is the launcher whose syntax the hostfile has, if that tells.
    pub fn order(&self, file: Option<Dialect>) -> Dialect {
        if file == Some(Dialect::OpenMpi) || self.has(&["-H", "--host", "--hosts", "--hostfile"]) {
            Dialect::OpenMpi
        } else if self.has(&["-f", "-hosts", "-hostlist"]) {
            Dialect::Mpich
        } else {
            let usual = if self.has(&["-machinefile"]) { Dialect::Mpich } else { Dialect::OpenMpi };
            self.launcher().or(file).unwrap_or(usual)
        }
    }

    /// Whether a unit to bind to is meant as MPICH means it.
    pub fn binds_as_mpich(&self) -> bool {
        self.has(&["-bind-to", "-binding"]) && self.launcher() != Some(Dialect::OpenMpi)
    }
}
