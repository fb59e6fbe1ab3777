//! A build from a clone of what is committed. It is the suite's only second build, so it is also the portable one.

use std::path::Path;

use ferrite_tests::{Job, Layout, compile, have, suite};

use crate::glibc;
use crate::support::User;

#[test]
fn a_clone_installs_packs_and_passes_on_the_portable_path() {
    if !have(&["./.git"]) {
        return;
    }
    let user = User::new();
    let (tree, profile) = (user.path("my home/ferrite"), std::env::var("PROFILE").unwrap_or_else(|_| "release".into()));
    // Cargo reuses the other crates. It builds ours again, since their files are newer than the copy's. Optimising
    // them would take minutes.
    let build = r#"
        mkdir .cargo
        for name in $(sed -n 's/^name = "\(.*\)"/\1/p' "$REPOSITORY"/{.,armci,coarray,osh*,shmem*}/Cargo.toml | sort -u); do
            grep -qx "name = \"$name\"" "$REPOSITORY/Cargo.lock" || continue
            printf '[profile.%s.package.%s]\nopt-level = 0\n' "$PROFILE" "$name"
        done >.cargo/config.toml
        git clone --quiet "file://$REPOSITORY" 'a clone'
        cd 'a clone'; mkdir target; cp -a "$REPOSITORY/target/$PROFILE" target
        export CARGO_HOME=${CARGO_HOME:-~/.cargo} RUSTUP_HOME=${RUSTUP_HOME:-~/.rustup} FEATURES=portable
        # A macro that is defined twice stands for a warning that only the user's compiler knows.
        unset FERRITE_WERROR; export CFLAGS='-DTWICE=1 -DTWICE=2'
        HOME=${1%/*}
        make install PREFIX="$HOME/ferrite"
        export PATH="$HOME/ferrite/bin:$PATH"
        make dist
        test "$(command -v oshrun)" = "$1/bin/oshrun"
        git status --porcelain >../changes; test ! -s ../changes
        ls dist/*.deb
        diff <(tar -tzf dist/*.tar.gz | grep -v '/$' | cut -d/ -f2- | sort) <(find "$1" ! -type d -printf '%P\n' | sort)"#;
    user.shell(build).arg(&tree).env("PROFILE", &profile).timeout(900).run().exits_with(0);

    user.builds_projects_with(&tree);
    passes_without_x86_64_code(&user, &tree);

    let Some(sysroot) = glibc::oldest_sysroot() else { return };
    let library = format!("target/{profile}/libshmem.so.0");
    let relink = r#"ln -s "$1" old; cd 'a clone'; rm "$2"; make "$2" GLIBC=../old"#;
    user.shell(relink).arg(sysroot).arg(&library).env("PROFILE", &profile).run().succeeds();
    assert!(glibc::needed_by(&user, &user.path("a clone").join(library)) <= 28);
}

fn passes_without_x86_64_code(user: &User, tree: &Path) {
    let count = r#"objdump --disassemble --no-show-raw-insn "$1/lib/libshmem.so" | grep -cE 'prefetchw|zmm'"#;
    assert_eq!(user.shell(count).arg(tree).run().stdout, "0\n");

    let typed = (compile("typed"), ["rma", "atomics", "waits", "movement", "reductions"]);
    let cases = (suite(), ["transfers", "ordering", "contention", "waiting", "collectives"]);
    for layout in [Layout::OneHost(2), Layout::Split(3, "2,1")] {
        for (program, files) in [&typed, &cases] {
            Job::new(program, layout)
                .args(files)
                .env("LD_LIBRARY_PATH", tree.join("lib"))
                .scale(1 << 20, 30)
                .run()
                .passes();
        }
    }
}
