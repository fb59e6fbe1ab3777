//! Measures a launcher, for the simulation of start-up in `shmem-core`. Run it with 32 ranks on one host for the cost of
//! a request, and with one rank on each of two hosts for that of a fence between hosts.

use std::time::{Duration, Instant};

use pmi::{Error, Gather, Launcher, Speakers};

const REPEATS: usize = 41;

fn median(launcher: &mut dyn Launcher, gather: &Gather) -> Result<Duration, Error> {
    let mut times = Vec::new();
    for round in 0..REPEATS {
        let started = Instant::now();
        launcher.all_gather(&Gather { round, ..gather.clone() })?;
        times.push(started.elapsed());
    }
    times.sort();
    Ok(times[REPEATS / 2])
}

fn main() -> Result<(), Error> {
    let mut launcher = pmi::connect(|error| panic!("{error}"))?;
    let (is_first, size) = (launcher.rank() == 0, launcher.size());
    let mine = is_first.then_some(&[0; 64][..]);
    // Each rank makes two requests: a fence and a get.
    let time = median(launcher.as_mut(), &Gather { round: 0, speakers: Speakers::Known(&[0]), mine, listens: true })?;
    if is_first {
        println!(
            "{size} ranks: {time:.0?} for a fence that carries a value, {:.0?} for a request",
            time / (2 * size as u32)
        );
    }
    launcher.finalize();
    Ok(())
}
