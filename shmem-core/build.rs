//! Compiles the arithmetic of `long double`, which only the C interface needs.

fn main() {
    println!("cargo::rerun-if-changed=src/long_double.c");
    println!("cargo::rerun-if-changed=src/long_double.h");
    #[cfg(feature = "long-double")]
    cc::Build::new().file("src/long_double.c").warnings_into_errors(true).compile("long_double");
}
