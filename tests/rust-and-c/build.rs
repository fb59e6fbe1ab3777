fn main() {
    println!("cargo::rerun-if-changed=src/library.c");
    let headers = std::env::var("DEP_SHMEM_INCLUDE").expect("the shmem crate sets it");
    cc::Build::new().file("src/library.c").include(headers).warnings_into_errors(true).compile("library");
}
