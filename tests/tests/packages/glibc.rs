//! What the libraries and commands need of the system, as `docs/installing.md` states it.

use std::path::{Path, PathBuf};

use ferrite_tests::{have, prefix, repository};

use crate::support::User;

const BINARIES: [&str; 6] = ["lib/libshmem.so", "bin/oshrun", "bin/oshcc", "bin/oshc++", "bin/oshinfo", "bin/oshcheck"];

/// The files of glibc 2.28, if set-up could install them.
pub fn oldest_sysroot() -> Option<PathBuf> {
    have(&["target/sysroot"]).then(|| repository().join("target/sysroot"))
}

/// The N of the latest GLIBC_2.N that the loader demands for a file.
pub fn needed_by(user: &User, file: &Path) -> u32 {
    let script = r#"readelf --version-info "$1" | sed -n 's/.*Name: GLIBC_2\.\([0-9]*\).*/\1/p' | sort -n | tail -1"#;
    user.shell(script).arg(file).run().succeeds().stdout.trim().parse().unwrap()
}

#[test]
fn no_function_is_newer_than_glibc_2_28() {
    let Some(sysroot) = oldest_sysroot() else { return };
    // Weak references may stay unmet. Newer headers give the C23 forms of old functions other names.
    let script = r#"
        names() { nm --format=posix --quiet "$@" | awk -F'[@ ]' '{ print $1 }' | sort -u; }
        { names --dynamic --defined-only "$1"/lib64/lib{c,m,dl,pthread}.so.? "$1"/lib64/ld-linux*
          names --defined-only "$1"/usr/lib64/libc_nonshared.a; } | sort -u >old
        nm --dynamic --undefined-only "$2" | sed -n 's/^ *U \(.*\)@GLIBC_.*/\1/p' | grep -v ^__isoc23_ | sort -u >used
        comm -13 old used"#;
    let user = User::new();
    for binary in BINARIES {
        let newer = user.shell(script).arg(&sysroot).arg(prefix().join(binary)).run();
        assert_eq!(newer.succeeds().stdout, "", "{binary} uses these");
    }
}

#[test]
fn binaries_need_only_what_every_host_has() {
    let user = User::new();
    let built_on_debian_12 = user.shell("getconf GNU_LIBC_VERSION").run().stdout == "glibc 2.36\n";
    for binary in BINARIES.map(|binary| prefix().join(binary)) {
        let script = r#"readelf --dynamic "$1" | sed -n 's/.*(NEEDED).*\[\([^.]*\).*/\1/p'"#;
        let needed = user.shell(script).arg(&binary).run();
        let common = ["libc", "libm", "libdl", "libpthread", "libgcc_s", "libudev"];
        let is_common = |name| common.contains(&name) || name.starts_with("ld-linux");
        assert!(needed.succeeds().stdout.lines().all(is_common), "{needed}");
        // A symbol's version comes from the glibc that it was linked against.
        assert!(!built_on_debian_12 || needed_by(&user, &binary) <= 34, "{}", binary.display());
    }
}
