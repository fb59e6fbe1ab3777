//! Defines libfabric's symbol versions. rustc passes a version script too, and only lld, which comes with the
//! toolchain, accepts both.

use std::env::var;
use std::process::Command;

fn main() {
    let sysroot = Command::new(var("RUSTC").unwrap()).args(["--print", "sysroot"]).output().unwrap().stdout;
    let sysroot = String::from_utf8(sysroot).unwrap();
    println!("cargo::rustc-cdylib-link-arg=-B{}/lib/rustlib/{}/bin/gcc-ld", sysroot.trim(), var("HOST").unwrap());
    println!("cargo::rustc-cdylib-link-arg=-fuse-ld=lld");
    println!("cargo::rustc-cdylib-link-arg=-Wl,--version-script={}/versions.map", var("CARGO_MANIFEST_DIR").unwrap());
    println!("cargo::rerun-if-changed=versions.map");
}
