//! Ferrite as a user gets it: from the tarball, from the Debian package, from a clone, by cargo, and under Python.

mod archives;
mod cargo;
mod clone;
mod commands;
mod glibc;
mod make;
mod python;
mod support;
