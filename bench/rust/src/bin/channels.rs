//! A histogram and an index-gather over a table that is dealt to the PEs, through channels and by plain operations.
//!
//! Each PE draws its indexes beforehand. Prints each case and its nanoseconds per index of one PE, the median of five
//! samples. The messages are whole words.

#![forbid(unsafe_code)]

use std::time::Instant;

use shmem::{Team, op};

const INDEXES: usize = 5_000_000;
const TABLE: usize = 10_000;
/// A drawn index holds its PE in these low bits, and its place there in the rest.
const PE_BITS: u32 = 20;

fn unpack(index: usize) -> (usize, usize) {
    (index & ((1 << PE_BITS) - 1), index >> PE_BITS)
}

const SAMPLES: usize = 5;

fn report(world: &mut Team, name: &str, mut work: impl FnMut(&mut Team)) {
    let mut samples = [(); SAMPLES].map(|()| {
        world.barrier();
        let started = Instant::now();
        work(world);
        world.barrier();
        started.elapsed()
    });
    samples.sort();
    if world.me() == 0 {
        println!("{name}\t{:.2}", samples[SAMPLES / 2].as_nanos() as f64 / INDEXES as f64);
    }
}

fn main() {
    shmem::run(|world| {
        let (me, pes, mut state) = (world.me(), world.size(), world.me());
        let draw = |_| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let entry = (state >> 33) % (TABLE * pes);
            ((entry / pes) << PE_BITS) | (entry % pes)
        };
        let indexes: Vec<usize> = (0..INDEXES).map(draw).collect();
        let draws = || indexes.iter().copied().map(unpack);

        let (mut channel, mut counts) = (world.channel::<usize>()?, vec![0usize; TABLE]);
        report(world, "histogram-channel", |world| {
            let counts = &mut counts[..];
            channel.exchange(world, |_, bin| counts[bin] += 1, |out| draws().for_each(|(pe, bin)| out.send(pe, bin)));
        });
        let mut atomics = world.atomics::<usize>(TABLE)?;
        report(world, "histogram-atomics", |_| draws().for_each(|(pe, bin)| atomics.at(pe).add(bin, 1)));
        atomics.exclusive(world, |mine, _| assert_eq!(mine, counts));
        assert_eq!(world.reduce_value(counts.iter().sum::<usize>(), op::sum), SAMPLES * INDEXES * pes);

        let table: Vec<usize> = (0..TABLE).map(|place| (place << PE_BITS) | me).collect();
        let (mut requests, mut replies) = (world.channel::<[usize; 2]>()?, world.channel::<[usize; 2]>()?);
        let mut gathered = vec![0; INDEXES];
        report(world, "gather-channel", |world| {
            requests.exchange_with_replies(
                &mut replies,
                world,
                |from, [slot, place], replies| replies.send(from, [slot, table[place]]),
                |_, [slot, value]| gathered[slot] = value,
                |out| draws().enumerate().for_each(|(slot, (pe, place))| out.send(pe, [slot, place])),
            );
        });
        assert!(gathered == indexes);
        Ok(())
    });
}
