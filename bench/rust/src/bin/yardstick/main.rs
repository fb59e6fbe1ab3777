//! The cases of `yardstick.c` through the safe API, with the arguments, settings and output of `cases/measure.h`.
//!
//! Where C has a symmetric static variable, Rust has a small array, so that is what the `-static` cases time.

#![forbid(unsafe_code)]

mod collective;
mod one_sided;

use std::time::Instant;

use shmem::{Lock, Sym, SymAtomic, Team};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// Words touched by the single-word cases.
const WINDOW: usize = 1024;
const TABLE: usize = 64 * MIB / 8;
const SAMPLES: usize = 5;

struct Arrays<'job> {
    words: Sym<'job, usize>,
    source: Sym<'job, usize>,
    dest: Sym<'job, usize>,
    atomics: SymAtomic<'job, usize>,
    lock: Lock<'job>,
}

/// Runs `n` operations on so many words, checks them, and returns the nanoseconds that they took.
type Case = fn(&mut Team, &mut Arrays, usize, usize) -> f64;

const CASES: &[(&str, Case, usize)] = &[
    ("p", one_sided::word_put, 0),
    ("p-static", one_sided::word_put, 0),
    ("g", one_sided::word_get, 0),
    ("g-static", one_sided::word_get, 0),
    ("fetch-add", one_sided::fetch_add, 0),
    ("fetch-add-static", one_sided::fetch_add, 0),
    ("ping-pong", one_sided::ping_pong, 0),
    ("put-nbi-64", one_sided::put_stream, 8),
    ("get-nbi-64", one_sided::get_stream, 8),
    ("put-4k", one_sided::put_block, 4 * KIB / 8),
    ("put-1m", one_sided::put_block, MIB / 8),
    ("put-64m", one_sided::put_block, TABLE),
    ("get-1m", one_sided::get_block, MIB / 8),
    ("iput-1k", one_sided::strided_put, 1024),
    ("iget-1k", one_sided::strided_get, 1024),
    ("random-update", one_sided::random_update, 0),
    ("random-read", one_sided::random_read, 0),
    ("barrier", collective::barrier, 0),
    ("broadcast-8", collective::broadcast, 1),
    ("broadcast-1m", collective::broadcast, MIB / 8),
    ("sum-8", collective::sum, 1),
    ("sum-32k", collective::sum, 32 * KIB / 8),
    ("sum-4m", collective::sum, 4 * MIB / 8),
    ("fcollect-8", collective::all_gather, 1),
    ("fcollect-256k", collective::all_gather, 256 * KIB / 8),
    ("alltoall-8", collective::all_to_all, 1),
    ("alltoall-256k", collective::all_to_all, 256 * KIB / 8),
    ("lock", collective::locked_increment, 0),
    ("malloc-free", collective::allocate, 4 * KIB / 8),
];

fn pattern(pe: usize, i: usize) -> usize {
    i * 31 + pe + 1
}

fn holds_pattern(words: &[usize], pe: usize, first: usize) -> bool {
    words.iter().enumerate().all(|(i, &word)| word == pattern(pe, first + i))
}

impl Arrays<'_> {
    fn prepare(&mut self, world: &mut Team, count: usize) {
        let me = world.me();
        self.source.exclusive(world, |source, _| (0..count).for_each(|i| source[i] = pattern(me, i)));
        self.dest.exclusive(world, |dest, _| dest[..count].fill(0));
    }
}

/// Times `work` between two barriers, remote completion included.
fn timed(world: &mut Team, work: impl FnOnce(&mut Team)) -> f64 {
    world.barrier();
    let started = Instant::now();
    work(world);
    shmem::quiet();
    let took = started.elapsed();
    world.barrier();
    took.as_nanos() as f64
}

/// Times `step` on PE 0, while the others wait in the closing barrier.
fn timed_on_zero(world: &mut Team, n: usize, step: impl FnMut(usize)) -> f64 {
    timed(world, |world| (0..if world.me() == 0 { n } else { 0 }).for_each(step))
}

/// Times `step` until the slowest PE is done.
fn timed_together(world: &mut Team, n: usize, mut step: impl FnMut(&mut Team, usize)) -> f64 {
    world.barrier();
    let started = Instant::now();
    (0..n).for_each(|i| step(world, i));
    world.barrier();
    started.elapsed().as_nanos() as f64
}

fn measure(world: &mut Team, sample_ns: f64, mut run: impl FnMut(&mut Team, usize) -> f64) -> f64 {
    let mut n = 1;
    run(world, n);
    loop {
        let mine = run(world, n);
        let took = world.broadcast_value(0, mine);
        if took >= sample_ns / 4.0 {
            n = (n as f64 * sample_ns / took) as usize + 1;
            break;
        }
        n *= if took < sample_ns / 256.0 { 32 } else { 4 };
    }
    let mut samples = [(); SAMPLES].map(|()| run(world, n) / n as f64);
    samples.sort_by(f64::total_cmp);
    samples[SAMPLES / 2]
}

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    shmem::run(|world| {
        let sample_ns = 1e6 * std::env::var("SAMPLE_MS").map_or(Ok(30.0), |text| text.parse())?;
        assert!(world.size() >= 2, "it needs two PEs or more");
        let mut arrays = Arrays {
            words: world.array(WINDOW)?,
            source: world.array_uncleared(TABLE)?,
            dest: world.array_uncleared(TABLE)?,
            atomics: world.atomics(TABLE)?,
            lock: Lock::new(world)?,
        };
        for &(name, case, count) in CASES.iter().filter(|case| wanted.is_empty() || wanted.iter().any(|w| w == case.0))
        {
            if world.me() == 0 {
                println!("started");
            }
            let ns = measure(world, sample_ns, |world, n| case(world, &mut arrays, n, count));
            if world.me() == 0 {
                println!("{name}\t{ns:.2}");
            }
        }
        Ok(())
    });
}
