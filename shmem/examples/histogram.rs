//! Counts random numbers into bins that are spread over the PEs, by remote atomics and again through a channel.

#![forbid(unsafe_code)]

use shmem::op;

const BINS_PER_PE: usize = 1000;
const DRAWS_PER_PE: usize = 200_000;

/// A PE's draws, each as an owner and one of its bins.
fn draws(me: usize, pes: usize) -> impl Iterator<Item = (usize, usize)> {
    let mut state = me as u64;
    (0..DRAWS_PER_PE).map(move |_| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let bin = (state >> 33) as usize % (BINS_PER_PE * pes);
        (bin % pes, bin / pes)
    })
}

pub fn main() {
    shmem::run(|world| {
        let (me, pes) = (world.me(), world.size());

        let mut by_atomics = world.atomics::<u64>(BINS_PER_PE)?;
        for (owner, bin) in draws(me, pes) {
            by_atomics.at(owner).add(bin, 1);
        }

        let mut by_channel = vec![0; BINS_PER_PE];
        world.channel::<u32>()?.exchange(
            world,
            |_, bin| by_channel[bin as usize] += 1,
            |sender| draws(me, pes).for_each(|(owner, bin)| sender.send(owner, bin as u32)),
        );

        by_atomics.exclusive(world, |mine, _| assert_eq!(mine, by_channel));
        let total: u64 = world.reduce_value(by_channel.iter().sum(), op::sum);
        if me == 0 {
            println!("{total} draws in {} bins", BINS_PER_PE * pes);
        }
        Ok(())
    });
}
