//! The OpenSHMEM C ABI.
