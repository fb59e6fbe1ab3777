//! Compiles the conversions of the reals that Rust lacks.

fn main() {
    println!("cargo::rerun-if-changed=src/wide.c");
    let is_strict = std::env::var_os("FERRITE_WERROR").is_some();
    cc::Build::new().file("src/wide.c").warnings_into_errors(is_strict).compile("wide");
}
