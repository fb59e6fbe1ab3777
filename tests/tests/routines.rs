//! The routines of the specification, in every layout. `tests/c/cases.h` says how to run one case by hand.

use ferrite_tests::{Job, Layout, compile, suite};

/// A module for each layout, with a test for each file of cases.
macro_rules! layouts {
    ($($name:ident: $layout:expr, $largest:expr, $percent:expr;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn every_type() {
                let files = ["rma", "atomics", "waits", "movement", "reductions"];
                Job::new(compile("typed"), $layout).args(files).run().passes();
            }

            files!($layout, $largest, $percent;
                transfers ordering contention waiting progress threads teams collectives heap);
        }
    )*};
}

macro_rules! files {
    ($layout:expr, $largest:expr, $percent:expr; $($file:ident)*) => {$(
        #[test]
        fn $file() {
            Job::new(suite(), $layout).arg(stringify!($file)).scale($largest, $percent).run().passes();
        }
    )*};
}

const MIB: usize = 1 << 20;

layouts! {
    alone: Layout::Alone, MIB, 30;
    two_pes: Layout::OneHost(2), 4 * MIB + 40, 100;
    five_pes: Layout::OneHost(5), 4 * MIB + 40, 100;
    crowded: Layout::Crowded, MIB, 50;
    uneven_hosts: Layout::UNEVEN, 4 * MIB + 40, 100;
    round_robin: Layout::ROUND_ROBIN, MIB, 50;
}

/// The layouts above are what they claim to be.
#[test]
fn pretend_hosts_follow_their_pattern() {
    let layouts =
        [(Layout::OneHost(3), "0 0 0\n"), (Layout::UNEVEN, "0 0 2 3 3 3\n"), (Layout::ROUND_ROBIN, "0 1 0 1 0\n")];
    for (layout, first_pes) in layouts {
        Job::new(suite(), layout).arg("placement").run().passes().prints(first_pes);
    }
}

#[test]
fn the_debugging_log_names_algorithms_and_not_every_call() {
    let job = Job::new(suite(), Layout::Split(3, "2,1")).arg("collectives_of_all_sizes").scale(1 << 18, 5);
    let outcome = job.env("SHMEM_DEBUG", "1").run();
    outcome.exits_with(0).complains(&["uses recursive doubling between hosts"]).complains(&["uses a binomial tree"]);
    assert!(outcome.stderr.lines().count() < 1000, "{outcome}");
}
