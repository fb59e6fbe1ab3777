//! Latencies, rates and bandwidths.

use std::hint::black_box;
use std::time::{Duration, Instant};

use shmem::{JobResult, Signal, Sym, SymAtomic, Team, op};

use crate::{Job, say};

const WORD: usize = size_of::<u64>();
/// The words of each PE's block: 4 MiB.
const BLOCK: usize = 512 << 10;
/// How many operations a stream has between quiets.
const STREAM: usize = 1000;
/// The first operations for a PE also make its connection and fetch its keys.
const WARM_UP: usize = 4;

struct Bench<'a, 'job> {
    world: &'a mut Team<'job>,
    least: Duration,
}

#[derive(Clone, Copy)]
enum Unit {
    Microseconds,
    /// Each run of the work has so many operations.
    Rate(usize),
    /// Each run of the work moves so many bytes.
    Bandwidth(usize),
}

impl Unit {
    fn show(self, seconds: f64) -> String {
        match self {
            Unit::Microseconds => format!("{:10.2} µs", seconds * 1e6),
            Unit::Rate(operations) => format!("{:10.2} million/s", operations as f64 / seconds / 1e6),
            Unit::Bandwidth(bytes) => format!("{:10.2} GB/s", bytes as f64 / seconds / 1e9),
        }
    }
}

impl Bench<'_, '_> {
    /// The seconds that this PE takes for each of the runs that `work` is asked for. Collective.
    fn time(&mut self, mut work: impl FnMut(&mut Team, usize)) -> f64 {
        work(self.world, WARM_UP);
        let mut runs = 1;
        loop {
            self.world.barrier();
            let started = Instant::now();
            work(self.world, runs);
            let seconds = started.elapsed().as_secs_f64();
            // All PEs follow PE 0's clock and its options.
            if self.world.broadcast_value(0, u8::from(seconds >= self.least.as_secs_f64())) != 0 {
                return seconds / runs as f64;
            }
            runs *= 2;
        }
    }

    fn print(&self, name: &str, unit: Unit, seconds: f64) {
        say(self.world, format_args!("  {name:<40} {}", unit.show(seconds)));
    }

    /// Times `step` on PE 0, while the others wait in the library.
    fn alone(&mut self, name: &str, unit: Unit, mut step: impl FnMut()) {
        let seconds = self.time(|world, runs| (0..if world.me() == 0 { runs } else { 0 }).for_each(|_| step()));
        self.print(name, unit, seconds);
    }

    /// Times `step` on all PEs at once, and takes the slowest.
    fn together(&mut self, name: &str, unit: Unit, mut step: impl FnMut(&mut Team)) {
        let seconds = self.time(|world, runs| (0..runs).for_each(|_| step(world)));
        let slowest = self.world.reduce_value(seconds, f64::max);
        self.print(name, unit, slowest);
    }

    /// Times `step` on PE 0, while `far` makes no call that could serve it.
    fn while_computing(&mut self, name: &str, far: usize, mut step: impl FnMut()) -> JobResult {
        let (done, mut turn) = (self.world.array::<u64>(1)?, 0);
        let seconds = self.time(|world, runs| {
            turn += 1;
            if world.me() == 0 {
                (0..runs).for_each(|_| step());
                done.at(far).put(0, turn);
            }
            while world.me() == far && black_box(done.mine()).get(0) < turn {
                std::hint::spin_loop();
            }
        });
        self.print(name, Unit::Microseconds, seconds);
        done.free(self.world);
        Ok(())
    }
}

pub fn run(world: &mut Team, job: &Job, least: Duration) -> JobResult {
    let (block, words) = (world.array::<u64>(BLOCK)?, world.atomics::<u64>(BLOCK / 8)?);
    let mut bench = Bench { world, least };
    between_two(&mut bench, job, &block, &words)?;
    among_all(&mut bench, job, &block, &words);
    if job.hosts.len() > 1 {
        between_hosts(&mut bench, job, &block);
    }
    Ok(())
}

fn between_two(bench: &mut Bench, job: &Job, block: &Sym<u64>, words: &SymAtomic<u64>) -> JobResult {
    let far = bench.world.broadcast_value(0, job.partner);
    say(bench.world, format_args!("\nFrom {} to {}", job.describe(bench.world, 0), job.describe(bench.world, far)));
    let put = || {
        block.at(far).put(0, 1);
        shmem::quiet();
    };
    let get = || _ = black_box(block.at(far).get(0));
    let fetch_add = || _ = black_box(words.at(far).fetch_add(1, 1));
    bench.alone("put and quiet, 8 B", Unit::Microseconds, put);
    bench.alone("get, 8 B", Unit::Microseconds, get);
    bench.alone("fetch and add", Unit::Microseconds, fetch_add);
    bench.alone("put, fence, put and quiet", Unit::Microseconds, || {
        block.at(far).put(1, 1);
        shmem::fence();
        put();
    });

    let mut turn = 0;
    let seconds = bench.time(|world, runs| {
        let signal = |pe: usize, turn| block.at(pe).write_signal(0, &[turn], words.at(pe), 0, Signal::Set(turn));
        for _ in 0..runs {
            turn += 1;
            if world.me() == 0 {
                signal(far, turn);
                words.wait_until(0, |flag| flag == turn);
            } else if world.me() == far {
                words.wait_until(0, |flag| flag == turn);
                signal(0, turn);
            }
        }
    });
    bench.print("put with a signal, one way", Unit::Microseconds, seconds / 2.0);
    bench.while_computing("put and quiet, while it computes", far, put)?;
    bench.while_computing("get, while it computes", far, get)?;
    bench.while_computing("fetch and add, while it computes", far, fetch_add)?;

    bench.alone("stream of puts, 8 B", Unit::Rate(STREAM), || {
        (0..STREAM).for_each(|index| block.at(far).put(2 * index, 1));
        shmem::quiet();
    });
    let mut private = vec![1; BLOCK];
    for (name, len) in [("64 KiB", BLOCK / 64), ("4 MiB", BLOCK)] {
        bench.alone(&format!("put and quiet, {name}"), Unit::Bandwidth(len * WORD), || {
            block.at(far).write(0, &private[..len]);
            shmem::quiet();
        });
        bench
            .alone(&format!("get, {name}"), Unit::Bandwidth(len * WORD), || block.at(far).read(0, &mut private[..len]));
    }
    Ok(())
}

fn among_all(bench: &mut Bench, job: &Job, block: &Sym<u64>, words: &SymAtomic<u64>) {
    say(bench.world, "\nAll PEs at once");
    let (pes, mut private) = (bench.world.size(), vec![0u64; BLOCK]);
    bench.together("barrier", Unit::Microseconds, |world| world.barrier());
    bench.together("sum, 8 B", Unit::Microseconds, |world| _ = world.reduce_value(1u64, op::sum));
    bench.together("sum, 1 MiB", Unit::Microseconds, |world| world.reduce_in_place(&mut private[..BLOCK / 4], op::sum));

    let mut random = bench.world.me() as u64;
    bench.together("random updates, in total", Unit::Rate(pes * 10 * STREAM), |_| {
        for _ in 0..10 * STREAM {
            // Knuth's generator, whose high bits are the good ones.
            random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let place = (random >> 24) as usize;
            words.at(place / words.len() % pes).xor(place % words.len(), random);
        }
        shmem::quiet();
    });
    bench.together("puts of 4 MiB, for each host", Unit::Bandwidth(pes * BLOCK * WORD / job.hosts.len()), |_| {
        block.at(job.partner).write(0, &private);
        shmem::quiet();
    });
}

/// A bad cable or adapter shows as one slow link.
fn between_hosts(bench: &mut Bench, job: &Job, block: &Sym<u64>) {
    say(bench.world, "\nFrom each host to the next, at once");
    let is_first = job.hosts.iter().any(|(first, _)| *first == bench.world.me());
    let mut private = vec![0; BLOCK];
    for (name, len, unit) in [("get, 8 B", 1, Unit::Microseconds), ("get, 4 MiB", BLOCK, Unit::Bandwidth(BLOCK * WORD))]
    {
        let seconds = bench.time(|_, runs| {
            (0..if is_first { runs } else { 0 }).for_each(|_| block.at(job.partner).read(0, &mut private[..len]));
        });
        let seconds = bench.world.all_gather_value(seconds);
        let mut hosts: Vec<usize> = (0..job.hosts.len()).collect();
        hosts.sort_by(|&a, &b| seconds[job.hosts[a].0].total_cmp(&seconds[job.hosts[b].0]));
        for (which, host) in [("best", hosts[0]), ("worst", hosts[hosts.len() - 1])] {
            let ((first, from), (_, to)) = (&job.hosts[host], &job.hosts[(host + 1) % hosts.len()]);
            let (name, figure) = (format!("{name}, {which}"), unit.show(seconds[*first]));
            say(bench.world, format_args!("  {name:<40} {figure} ({from} to {to})"));
        }
    }
}
