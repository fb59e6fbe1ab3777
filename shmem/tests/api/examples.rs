//! The examples. The expected figures come from serial programs.

#[path = "../../examples/breadth_first.rs"]
mod breadth_first;
#[path = "../../examples/histogram.rs"]
mod histogram;
#[path = "../../examples/ring.rs"]
mod ring;
#[path = "../../examples/stencil.rs"]
mod stencil;

use shmem::testing::Job;

#[test]
fn the_ring_passes_numbers_on() {
    Job::new(1).prints("PE 0 got 0\n", ring::main);
    Job::new(4).prints("PE 1 got 0\n", ring::main);
}

#[test]
fn both_histograms_count_every_draw() {
    Job::on_hosts(&[2, 1]).prints("600000 draws in 3000 bins", histogram::main);
}

#[test]
fn the_search_finds_every_level() {
    Job::on_hosts(&[2, 1]).prints("reached 100003 vertices in 15 levels", breadth_first::main);
}

#[test]
fn the_stencil_keeps_its_heat() {
    for job in [Job::new(1), Job::on_hosts(&[2, 2])] {
        job.prints("heat 1000.000, hottest cell 12.735111", stencil::main);
    }
}
