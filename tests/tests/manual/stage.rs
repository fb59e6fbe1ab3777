//! Where a page's commands run: in a folder of their own on the first of two test hosts, which `ssh` and Slurm reach.

use std::fmt::Write;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{env, fs};

use ferrite_tests::{Cluster, Job, prefix, repository};
use tempfile::TempDir;

use crate::script::{Action, Script};

const FROM_THE_CHECKOUT: [&str; 4] = ["examples", "bench", "tests", "target"];
const WARNINGS: &str = "-Wall -Wextra -Werror";

pub struct Stage {
    cluster: Cluster,
    /// Holds `app`, and the commands that stand in for `ssh` and `sudo`.
    props: TempDir,
}

impl Stage {
    pub fn new() -> Stage {
        let stage = Stage { cluster: Cluster::start(), props: TempDir::new().unwrap() };
        let set_up = r#"printf '#!/bin/sh\nexec "%s" "$@"\n' "$1" >ssh
                        printf '#!/bin/sh\nexec env "$@"\n' >sudo
                        chmod +x ssh sudo; oshcc "$FERRITE/tests/c/launch_hello.c" -o app"#;
        stage.shell(stage.props.path(), set_up).arg(stage.cluster.hosts.remote_shell()).run().succeeds();
        stage
    }

    fn shell(&self, folder: &Path, script: &str) -> Job {
        let path = env::var_os("PATH").unwrap();
        let folders = [prefix().join("bin"), self.props.path().into()].into_iter().chain(env::split_paths(&path));
        let job =
            self.cluster.job("-u MAKEFLAGS -u MAKELEVEL -u LD_LIBRARY_PATH -u CARGO_TARGET_DIR -u RUST_BACKTRACE -C");
        job.arg(folder)
            // Status 124 then shows which block hung.
            .args(["timeout", "200", "bash", "-eo", "pipefail", "-c", script, "bash"])
            .env("PATH", env::join_paths(folders).unwrap())
            .env("FERRITE", repository())
            .env("SHMEM_CC", format!("cc {WARNINGS}"))
            .env("SHMEM_CXX", format!("c++ {WARNINGS}"))
            .env("OMPI_ALLOW_RUN_AS_ROOT", "1")
            .env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
            // Test hosts reach no registry. With the workspace's profile, its builds of other crates serve.
            .env("CARGO_NET_OFFLINE", "true")
            .env("CARGO_BUILD_BUILD_DIR", repository().join("target"))
            .env("CARGO_PROFILE_DEV_DEBUG", "line-tables-only")
            .timeout(220)
    }

    /// Takes the steps in one shell, and returns what went otherwise than the page says.
    pub fn run(&self, script: &Script) -> Vec<String> {
        let [folder, records] = [(); 2].map(|()| TempDir::new().unwrap());
        FROM_THE_CHECKOUT.iter().for_each(|name| symlink(repository().join(name), folder.path().join(name)).unwrap());
        fs::copy(repository().join("tests/c/launch_hello.c"), folder.path().join("app.c")).unwrap();
        let mut commands = String::from("cp \"$2/app\" .\n");
        for (index, step) in script.0.iter().enumerate() {
            let record = format!("\"$1/{index}\"");
            match &step.action {
                Action::Save { name, text } => {
                    fs::write(records.path().join(format!("{index}.text")), text).unwrap();
                    writeln!(commands, "install -D -m 644 {record}.text '{name}' &>{record}")
                }
                Action::Run(block) => writeln!(commands, "{{ {block}\n}} &>{record}"),
                Action::Show { command, .. } => writeln!(commands, "set +e; {{ {command}\n}} &>{record}"),
            }
            .and_then(|()| writeln!(commands, "echo $? >{record}.status; set -e"))
            .unwrap();
        }
        let outcome = self.shell(folder.path(), &commands).args([records.path(), self.props.path()]).run();

        let mut faults = Vec::new();
        for (index, step) in script.0.iter().enumerate() {
            let record = |end| fs::read(records.path().join(format!("{index}{end}"))).ok();
            let (place, output) = (&step.place, String::from_utf8_lossy(&record("").unwrap_or_default()).into_owned());
            let Some(status) = record(".status").and_then(|status| String::from_utf8(status).ok()) else {
                faults.push(format!("{place}: this block ended with {}:\n{output}{}", outcome.status, outcome.stderr));
                break;
            };
            if let (Action::Show { command, expected }, status) = (&step.action, status.trim())
                && (status != expected.status || !expected.matches(&output))
            {
                faults.push(format!("{place}: the page shows otherwise:\n$ {command}\n{output}$ echo $?\n{status}"));
            }
        }
        faults
    }
}
