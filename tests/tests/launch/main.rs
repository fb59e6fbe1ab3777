//! How jobs start and end: under `oshrun` and under other launchers.

mod beside_mpi;
mod binding;
mod command_line;
mod conditions;
mod endings;
mod faults;
mod host_lists;
mod launchers;
mod output;
mod peers;
mod schedulers;
mod slurm;
mod ssh;
mod start;
mod support;
mod tree;
mod wrappers;
mod wrappers_mpi;
