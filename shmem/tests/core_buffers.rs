//! This crate checks lengths before it calls the core. The core stays sound under a front end that forgets to.
#![expect(unsafe_code)]

use shmem_core::{Dst, Element, Routine, Src, Team};

#[test]
fn the_core_lends_no_buffer_that_is_too_short() {
    const LEN: usize = 1 << 20;
    shmem::testing::Job::new(2).fails_with("; 0 bytes were overwritten past the end;", |world| {
        let (is_root, routine) = (world.me() == 0, Routine(&"a broadcast"));
        world.array::<u8>(LEN)?.exclusive(world, |bytes, _| {
            // SAFETY: this thread alone uses the world.
            let guard = unsafe { Team::world(routine).guard(routine) };
            if is_root {
                bytes.fill(7);
                return guard.broadcast(Element::of::<u8>(), Dst::EMPTY, Src::of(bytes), 0, false);
            }
            let (dest, rest) = bytes.split_at_mut(16);
            let rest = rest.as_ptr().expose_provenance()..rest.as_ptr_range().end.addr();
            std::panic::set_hook(Box::new(move |_| {
                // The root gets time to write, if it has been told where.
                std::thread::sleep(std::time::Duration::from_millis(200));
                // SAFETY: the array is still allocated.
                let is_changed = |&address: &usize| unsafe { (address as *const u8).read_volatile() } != 0;
                let changed = rest.clone().filter(is_changed).count();
                let _ = std::io::Write::write_all(
                    &mut std::io::stderr(),
                    format!("; {changed} bytes were overwritten past the end;\n").as_bytes(),
                );
            }));
            guard.broadcast(Element::of::<u8>(), Dst::of(dest), Src::of(&vec![0u8; LEN]), 0, false);
        });
        Ok(())
    });
}
