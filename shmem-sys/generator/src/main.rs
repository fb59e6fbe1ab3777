//! `make headers`: writes `include/`.

use std::path::Path;
use std::{fs, io};

use shmem_generator::Interface;

fn main() -> io::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    fs::create_dir_all(root.join("include/mpp"))?;
    for (name, text) in Interface::read(&root.join("shmem-sys/src")).headers() {
        fs::write(root.join("include").join(name), text)?;
    }
    Ok(())
}
