//! Ferrite's runtime: memory, transports, synchronisation, teams and collectives.

pub mod fabric;
