//! Seeded random programs, against a serial model and a bound on memory. They are in `tests/c/random`.
//!
//! `TEST_SEEDS=7` runs the programs of seed 7, and `TEST_SEEDS=1-100` those of a hundred seeds. `TEST_LARGEST` gives all of
//! them another longest buffer, of up to 16 MiB.

use std::ops::RangeInclusive;

use ferrite_tests::{Job, Layout, compile_with};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

fn seeds() -> RangeInclusive<u64> {
    let text = std::env::var("TEST_SEEDS").unwrap_or("1".into());
    let (first, last) = text.split_once('-').unwrap_or((&text, &text));
    let [first, last] = [first, last].map(|seed| seed.parse().expect("TEST_SEEDS is a number, or FIRST-LAST"));
    assert!(first <= last, "TEST_SEEDS names no seed");
    first..=last
}

fn run(case: &str, layout: Layout, largest: usize, percent: u32, adapt: fn(Job) -> Job) {
    // The model's integers wrap around, as the library's do.
    let program = compile_with("random", &["-O1", "-fwrapv"]);
    let largest =
        std::env::var("TEST_LARGEST").map_or(largest, |bytes| bytes.parse().expect("TEST_LARGEST is a number"));
    for seed in seeds() {
        let job = Job::new(&program, layout).arg(case).env("TEST_SEED", seed.to_string());
        adapt(job).scale(largest, percent).timeout(200).run().passes();
    }
}

/// A module for the case, with a test for each layout: its longest buffer, and its share of the usual rounds.
macro_rules! layouts {
    ($case:ident { $($name:ident: $layout:expr, $largest:expr, $percent:expr;)* }) => {
        mod $case {
            use super::*;
            $(
                #[test]
                fn $name() {
                    run(stringify!($case), $layout, $largest, $percent, |job| job);
                }
            )*
        }
    };
}

layouts!(random_steps {
    two_pes: Layout::OneHost(2), 2 * MIB, 40;
    one_host: Layout::OneHost(5), 2 * MIB, 40;
    crowded: Layout::Crowded, MIB, 20;
    uneven_hosts: Layout::UNEVEN, 2 * MIB, 30;
    round_robin: Layout::ROUND_ROBIN, MIB, 25;
    pair: Layout::PAIR, 2 * MIB, 40;
});

layouts!(every_threshold {
    two_pes: Layout::OneHost(2), MIB, 100;
    one_host: Layout::OneHost(3), 2 * MIB, 100;
    crowded: Layout::Crowded, 64 * KIB, 25;
    uneven_hosts: Layout::Split(4, "2,1,1"), MIB, 25;
    round_robin: Layout::ROUND_ROBIN, 64 * KIB, 25;
    pair: Layout::PAIR, 8 * MIB, 25;
});

layouts!(short_lived_teams {
    one_host: Layout::OneHost(3), 64 * KIB, 25;
    crowded: Layout::Crowded, 64 * KIB, 5;
    uneven_hosts: Layout::Split(4, "2,1,1"), 64 * KIB, 50;
    pair: Layout::PAIR, 64 * KIB, 100;
});

/// TCP keeps a sender's order by itself, so only a provider that does not can show a fence to be missing.
#[test]
fn random_steps_on_a_provider_that_keeps_no_order() {
    run("random_steps", Layout::Split(3, "2,1"), 256 * KIB, 25, |job| {
        // It pins whole chunks of 16 MiB: three of the variables, and one each of the heap and the working space.
        job.on_double("strict").env("TEST_PINNED", (5 * 16 * MIB).to_string())
    });
}

/// Pretended NUMA nodes and caches put every team with four PEs on a host in levels, and the large payloads of three.
mod in_levels {
    use super::*;

    #[test]
    fn uneven_caches_and_nodes() {
        let levels = |job: Job| job.env("SHMEM_SPLIT_NODES", "2,1/1,2");
        run("random_steps", Layout::OneHost(6), 2 * MIB, 20, levels);
        run("every_threshold", Layout::OneHost(4), MIB, 25, levels);
        run("short_lived_teams", Layout::OneHost(5), 64 * KIB, 5, levels);
    }

    /// The levels then have another order than the ranks, which an operator that does not commute would show.
    #[test]
    fn pes_that_are_dealt_to_nodes() {
        run("random_steps", Layout::OneHost(5), MIB, 25, |job| job.env("SHMEM_SPLIT_NODES", "1/1"));
    }

    #[test]
    fn large_payloads_on_a_flat_board() {
        run("random_steps", Layout::OneHost(3), 2 * MIB, 20, |job| job.env("SHMEM_SPLIT_NODES", "2/1"));
        run("random_steps", Layout::Split(4, "3,1"), 2 * MIB, 20, |job| job.env("SHMEM_SPLIT_NODES", "1/1"));
    }

    #[test]
    fn beside_flat_hosts() {
        let levels = |job: Job| job.env("SHMEM_SPLIT_NODES", "1/2");
        run("random_steps", Layout::Split(7, "4,2,1"), 2 * MIB, 20, levels);
        run("every_threshold", Layout::Split(6, "2,1"), MIB, 10, levels);
    }
}
