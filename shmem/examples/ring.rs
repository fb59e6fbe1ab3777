//! Each PE puts its number to the next.

#![forbid(unsafe_code)]

pub fn main() {
    shmem::run(|world| {
        let me = world.me();
        let ring = world.value(usize::MAX)?;
        ring.put((me + 1) % world.size(), me);
        world.barrier();
        println!("PE {me} got {}", ring.get(me));
        Ok(())
    });
}
