//! Links hwloc's archive, where the system has one, so that `oshrun` also starts on hosts that lack hwloc.

use std::path::Path;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = pkg_config::get_variable("hwloc", "libdir").expect("hwloc's development files are installed");
    if Path::new(&folder).join("libhwloc.a").exists() {
        println!("cargo::rustc-link-search=native={folder}");
        println!("cargo::rustc-link-lib=static=hwloc");
    }
}
