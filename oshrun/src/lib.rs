//! Ferrite's launcher and compiler wrappers.
