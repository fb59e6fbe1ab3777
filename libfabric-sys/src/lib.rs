//! Bindings to libfabric, which is loaded at run time.
