//! How jobs start and end: under `oshrun` and under other launchers.

mod command_line;
mod conditions;
mod endings;
mod faults;
mod launchers;
mod output;
mod slurm;
mod ssh;
mod support;
mod wrappers;
