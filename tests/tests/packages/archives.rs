//! The tarball and the Debian package.

use std::fs;

use ferrite_tests::have;

use crate::support::{User, projects_ran};

const PACK: &str = r#""$REPOSITORY/scripts/package" "$TREE" dist"#;

#[test]
fn the_tarball_serves_projects_wherever_it_lies() {
    let user = User::new();
    user.shell(&format!("{PACK}; tar -xzf dist/ferrite-*.tar.gz; mv ferrite-* first")).run().succeeds();
    user.builds_projects_with(&user.path("first"));

    let moved = user.path("another place");
    fs::rename(user.path("first"), &moved).unwrap();
    user.builds_projects_with(&moved);

    let listing = r#"cd "$1"; find . ! -type d | sort"#;
    let [unpacked, staged] = [moved, ferrite_tests::prefix()].map(|tree| user.shell(listing).arg(tree).run());
    assert_eq!(unpacked.succeeds().stdout, staged.stdout);
    for licence in ["MIT", "APACHE", "THIRD-PARTY"] {
        unpacked.prints(&format!("share/doc/ferrite/LICENSE-{licence}\n"));
    }
}

#[test]
fn a_fully_static_link_by_pkg_config_survives_a_fork() {
    let script = r#"
        eval "flags=($(PKG_CONFIG_PATH=$TREE/lib/pkgconfig pkg-config --static --cflags --libs shmem))"
        cc -static "$REPOSITORY"/tests/c/{globals/*.c,cases.c} "${flags[@]}" -o globals 2>warnings
        "$TREE/bin/oshrun" -n 2 ./globals forks"#;
    User::new().shell(script).run().passes();
}

#[test]
fn the_debian_package_installs_beside_open_mpi() {
    let user = User::new();
    user.shell(PACK).run().succeeds();
    if !have(&["root"]) {
        user.shell("dpkg-deb --extract dist/*.deb root").run().succeeds();
        return user.builds_projects_with(&user.path("root/usr/lib/ferrite"));
    }

    // Only this shell sees the overlays, so the machine itself stays as it is.
    let session = r#"
        mkdir layers; mount -t tmpfs layers layers
        for folder in usr etc var; do
            mkdir layers/$folder{,.work}
            mount -t overlay -o lowerdir=/$folder,upperdir=layers/$folder,workdir=layers/$folder.work overlay /$folder
        done
        sudo() { "$@" >apt.log 2>&1 </dev/null || { cat apt.log >&2; false; }; }
        sudo apt install ./dist/ferrite_*.deb -o DPkg::Options::=--no-triggers
        "$REPOSITORY/tests/projects/run" .ferrite
        /usr/bin/oshrun --version
        /usr/bin/oshcc --showme
        man -w oshrun.ferrite
        for shell in bash zsh fish; do
            echo "$shell:" $("$REPOSITORY/tests/projects/complete" $shell /usr/share 'oshrun.ferrite --hostf')
        done
        dpkg --no-triggers --purge ferrite
        echo "left: [$(find layers/usr -name '*ferrite*' -o -name '*shmem*')]""#;
    let outcome = user.shell(r#"unshare --mount bash -euo pipefail -c "$1""#).arg(session).run();
    projects_ran(&outcome, "/usr/lib/ferrite".as_ref());
    outcome.prints("www.open-mpi.org").prints("-loshmem").prints("/usr/share/man/man1/oshrun.ferrite.1.gz");
    outcome.prints("bash: --hostfile").prints("zsh: oshrun.ferrite --hostfile").prints("fish: --hostfile");
    outcome.prints("left: []");
}
