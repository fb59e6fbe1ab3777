//! Ferrite's runtime: memory, transports, synchronisation, teams and collectives.
