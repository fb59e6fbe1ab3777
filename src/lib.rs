//! The static library from which the Makefile links `libshmem.so` and `libshmem.a`.

extern crate armci;
extern crate ferrite_coarray;
extern crate shmem_sys;
