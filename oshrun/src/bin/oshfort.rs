use oshrun::compiler::{self, Language};

fn main() -> std::process::ExitCode {
    compiler::run(Language::Fortran)
}
