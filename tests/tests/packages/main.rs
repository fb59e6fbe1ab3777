//! Ferrite as a user gets it: from the tarball, from the Debian package, and from a clone.

mod archives;
mod clone;
mod commands;
mod glibc;
mod support;
