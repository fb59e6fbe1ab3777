//! Generates the entry points and compiles the C shim.

use std::path::PathBuf;
use std::{env, fs};

use shmem_generator::Interface;

fn main() {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-changed=../shmem-core/src/data/long_double.h");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let interface = Interface::read("src".as_ref());
    for (name, text) in [("exports.rs", interface.exports()), ("by_value.h", interface.by_value())] {
        fs::write(out.join(name), text).expect("OUT_DIR is writable");
    }
    cc::Build::new()
        .file("src/shim.c")
        .includes([out, "../shmem-core/src/data".into()])
        .warnings_into_errors(env::var_os("FERRITE_WERROR").is_some())
        .compile("shim");
}
