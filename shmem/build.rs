//! Tells the build scripts of dependents where the C headers are, as `DEP_SHMEM_INCLUDE`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=include={}/../include", std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets it"));
}
