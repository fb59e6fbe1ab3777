//! The time that a cache line takes between the two PEs' cores, as `cases/hop.h` measures it: with no library.

use std::fs::File;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use memmap2::MmapRaw;
use shmem::Team;

const BATCHES: usize = 4;
const TRIPS: usize = 50;
/// The two may share a core.
const PATIENCE: Duration = Duration::from_millis(2);

/// Nanoseconds on PE 0. It needs 2 PEs, and a `HOP_FILE` in the environment that both can map.
#[allow(unsafe_code, reason = "it goes round the library on purpose")]
pub fn measure(world: &mut Team) -> Option<f64> {
    let path = std::env::var_os("HOP_FILE").filter(|_| world.size() == 2)?;
    let map = File::options().read(true).write(true).open(path).and_then(|file| MmapRaw::map_raw(&file));
    let map = map.ok().filter(|map| map.len() >= size_of::<usize>()).expect("HOP_FILE holds a word");
    // SAFETY: the mapping holds an aligned word, which both PEs use as an atomic. Relaxed: it guards nothing.
    let (ball, me) = (unsafe { AtomicUsize::from_ptr(map.as_mut_ptr().cast()) }, world.me());
    if me == 0 {
        ball.store(0, Relaxed);
    }
    world.barrier();
    let batch = |_| {
        let began = Instant::now();
        for _ in 0..TRIPS {
            for spins in (1u32..).take_while(|_| ball.load(Relaxed) % 2 != me) {
                if spins % 100_000 == 0 && began.elapsed() > PATIENCE {
                    return None;
                }
            }
            ball.store(ball.load(Relaxed) + 1, Relaxed);
        }
        Some(began.elapsed().as_nanos() as f64 / (2 * TRIPS) as f64)
    };
    // The first waits for the other PE to come.
    (0..BATCHES).map(batch).collect::<Option<Vec<_>>>()?.into_iter().skip(1).reduce(f64::min)
}
