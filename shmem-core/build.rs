//! Names this build by its sources, and compiles the arithmetic of `long double`, which only the C interface needs.

use std::fs;
use std::path::Path;

fn main() {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-env=FERRITE_SOURCES={:016x}", digest(Path::new("src"), 0xcbf2_9ce4_8422_2325));
    #[cfg(feature = "long-double")]
    cc::Build::new()
        .file("src/data/long_double.c")
        .warnings_into_errors(std::env::var_os("FERRITE_WERROR").is_some())
        .compile("long_double");
}

/// Adds the Rust files under `path` to an FNV-1a hash. The standard hasher would differ between compilers.
fn digest(path: &Path, hash: u64) -> u64 {
    if let Ok(entries) = fs::read_dir(path) {
        let mut paths: Vec<_> = entries.map(|entry| entry.expect("the sources are readable").path()).collect();
        paths.sort();
        return paths.iter().fold(hash, |hash, path| digest(path, hash));
    }
    if path.extension().is_none_or(|extension| extension != "rs") {
        return hash;
    }
    let bytes = fs::read(path).expect("the sources are readable");
    bytes.iter().fold(hash, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
