//! The static library from which the Makefile links `libshmem.so` and `libshmem.a`.

extern crate shmem_sys;
