//! How jobs start and end: under `oshrun` and under other launchers.

mod beside_mpi;
mod command_line;
mod conditions;
mod endings;
mod faults;
mod launchers;
mod output;
mod slurm;
mod ssh;
mod start;
mod support;
mod tree;
mod wrappers;
