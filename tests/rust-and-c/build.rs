fn main() {
    println!("cargo::rerun-if-changed=src/library.c");
    cc::Build::new().file("src/library.c").include("../../include").warnings_into_errors(true).compile("library");
}
