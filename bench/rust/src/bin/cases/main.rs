//! The C suites' cases through the safe API, with the settings and output of `cases/measure.h`.
//!
//! `cases SUITE CASE...` times them, and `cases SUITE --list` names the suite's families.

#![forbid(unsafe_code)]

mod arrays;
mod atomics;
mod collective;
mod one_sided;
mod suites;
mod threads;
mod timing;

use shmem::{Lock, Sym, SymAtomic, Team};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// Words touched by the single-word cases.
const WINDOW: usize = 1024;
const TABLE: usize = 64 * MIB / 8;

struct Arrays<'job> {
    source: Sym<'job, usize>,
    dest: Sym<'job, usize>,
    atomics: SymAtomic<'job, usize>,
    lock: Lock<'job>,
}

/// A collective from a source that holds this PE's pattern.
type OnSlices = fn(&mut Team, &mut [usize], &mut [usize], usize, usize) -> f64;

/// Runs `n` operations with an argument, checks them, and returns the nanoseconds that they took.
#[derive(Clone, Copy)]
enum Case {
    Plain(for<'job> fn(&mut Team<'job>, &mut Arrays<'job>, usize, usize) -> f64),
    Symmetric(OnSlices),
    /// On the even PEs and the odd ones at once.
    Halves(OnSlices),
    Private(OnSlices),
}

impl Case {
    fn run<'job>(self, world: &mut Team<'job>, arrays: &mut Arrays<'job>, n: usize, count: usize) -> f64 {
        let total = count * world.size();
        match self {
            Self::Plain(case) => case(world, arrays, n, count),
            Self::Symmetric(case) => {
                arrays.lend(world, total, |world, source, dest| case(world, source, dest, n, count))
            }
            Self::Halves(case) => arrays.lend(world, total, |world, source, dest| {
                let half = &mut world.split(world.me() % 2);
                (0..total).for_each(|i| source[i] = pattern(half.me(), i));
                case(half, source, dest, n, count)
            }),
            Self::Private(case) => {
                let mut source = Vec::from_iter((0..total).map(|i| pattern(world.me(), i)));
                case(world, &mut source, &mut vec![1; total], n, count)
            }
        }
    }
}

fn pattern(pe: usize, i: usize) -> usize {
    i * 31 + pe + 1
}

fn holds_pattern(words: &[usize], pe: usize, first: usize) -> bool {
    words.iter().enumerate().all(|(i, &word)| word == pattern(pe, first + i))
}

fn me_and_far(world: &Team) -> (usize, usize) {
    (world.me(), world.size() - 1)
}

impl Arrays<'_> {
    fn prepare(&mut self, world: &mut Team, count: usize) {
        let me = world.me();
        self.source.exclusive(world, |source, _| (0..count).for_each(|i| source[i] = pattern(me, i)));
        self.dest.exclusive(world, |dest, _| dest[..count].fill(0));
    }

    /// Lends `work` the source, of which `count` words hold this PE's pattern, and the destination.
    fn lend(
        &mut self,
        world: &mut Team,
        count: usize,
        work: impl FnOnce(&mut Team, &mut [usize], &mut [usize]) -> f64,
    ) -> f64 {
        self.prepare(world, count);
        self.source
            .exclusive(world, |source, world| self.dest.exclusive(world, |dest, world| work(world, source, dest)))
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (suite, wanted) = arguments.split_first().expect("the first argument names a suite");
    let (_, cases) = suites::SUITES.into_iter().find(|(name, _)| name == suite).expect("there is such a suite");
    if wanted == ["--list"] {
        return cases.iter().for_each(|(name, ..)| println!("{name}"));
    }
    shmem::run(|world| {
        let sample_ns = 1e6 * std::env::var("SAMPLE_MS").map_or(Ok(30.0), |text| text.parse())?;
        assert!(world.size() >= 2, "it needs two PEs or more");
        let mut arrays = Arrays {
            source: world.array_uncleared(TABLE)?,
            dest: world.array_uncleared(TABLE)?,
            atomics: world.atomics(TABLE)?,
            lock: Lock::new(world)?,
        };
        for name in wanted {
            let (family, size) = name.split_once('/').map_or((&name[..], None), |(family, size)| (family, Some(size)));
            let &(_, case, number) = cases.iter().find(|case| case.0 == family).ok_or("there is no such case")?;
            let argument = size.map_or(Ok(number), |size| size.parse().map(|size: usize| size / number))?;
            if world.me() == 0 {
                println!("started");
            }
            let ns = timing::measure(world, sample_ns, |world, n| case.run(world, &mut arrays, n, argument));
            if world.me() == 0 {
                println!("{name}\t{ns:.2}");
            }
        }
        Ok(())
    });
}
