//! How a process learns about its job: PMI-1, PMIx or callbacks.
