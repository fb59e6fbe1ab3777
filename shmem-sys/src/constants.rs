//! The constants of `shmem.h`. Each value is a literal, another constant or a handle made from a literal.

use std::ffi::{c_int, c_long};

use crate::{shmem_ctx_t, shmem_team_t};

/// The library.
pub const SHMEM_MAJOR_VERSION: c_int = 1;
pub const SHMEM_MINOR_VERSION: c_int = 6;
pub const SHMEM_MAX_NAME_LEN: usize = 256;
pub const SHMEM_VENDOR_STRING: &str = "Ferrite";

/// Levels of thread support.
pub const SHMEM_THREAD_SINGLE: c_int = 0;
pub const SHMEM_THREAD_FUNNELED: c_int = 1;
pub const SHMEM_THREAD_SERIALIZED: c_int = 2;
pub const SHMEM_THREAD_MULTIPLE: c_int = 3;

/// Hints for allocation.
pub const SHMEM_MALLOC_ATOMICS_REMOTE: c_long = 1;
pub const SHMEM_MALLOC_SIGNAL_REMOTE: c_long = 2;

/// Open MPI's hints, which change nothing either.
pub const SHMEM_HINT_NONE: c_long = 0;
pub const SHMEM_HINT_LOW_LAT_MEM: c_long = 4;
pub const SHMEM_HINT_HIGH_BW_MEM: c_long = 8;
pub const SHMEM_HINT_NEAR_NIC_MEM: c_long = 16;
pub const SHMEM_HINT_PSYNC: c_long = 32;
pub const SHMEM_HINT_PWORK: c_long = 64;
pub const SHMEM_HINT_ATOMICS: c_long = SHMEM_MALLOC_ATOMICS_REMOTE;

/// Teams.
pub const SHMEM_TEAM_INVALID: shmem_team_t = shmem_team_t(0);
pub const SHMEM_TEAM_WORLD: shmem_team_t = shmem_team_t(1);
pub const SHMEM_TEAM_SHARED: shmem_team_t = shmem_team_t(2);
pub const SHMEM_TEAM_NUM_CONTEXTS: c_long = 1;

/// Contexts.
pub const SHMEM_CTX_INVALID: shmem_ctx_t = shmem_ctx_t(0);
pub const SHMEM_CTX_DEFAULT: shmem_ctx_t = shmem_ctx_t(1);
pub const SHMEM_CTX_SERIALIZED: c_long = 1;
pub const SHMEM_CTX_PRIVATE: c_long = 2;
pub const SHMEM_CTX_NOSTORE: c_long = 4;
pub const SHMEM_CTX_SESSION_BATCH: c_long = 1;
pub const SHMEM_CTX_SESSION_TOTAL_OPS: c_long = 1;

/// Signal operators.
pub const SHMEM_SIGNAL_SET: c_int = 0;
pub const SHMEM_SIGNAL_ADD: c_int = 1;

/// Comparisons.
pub const SHMEM_CMP_EQ: c_int = 1;
pub const SHMEM_CMP_NE: c_int = 2;
pub const SHMEM_CMP_GT: c_int = 3;
pub const SHMEM_CMP_GE: c_int = 4;
pub const SHMEM_CMP_LT: c_int = 5;
pub const SHMEM_CMP_LE: c_int = 6;

/// Work arrays of the deprecated collectives. The library never reads or writes them. The sizes are equal, and
/// generous, because old programs use one for another and index arrays that these have sized.
pub const SHMEM_SYNC_VALUE: c_long = 0;
pub const SHMEM_SYNC_SIZE: usize = 64;
pub const SHMEM_BARRIER_SYNC_SIZE: usize = SHMEM_SYNC_SIZE;
pub const SHMEM_BCAST_SYNC_SIZE: usize = SHMEM_SYNC_SIZE;
pub const SHMEM_COLLECT_SYNC_SIZE: usize = SHMEM_SYNC_SIZE;
pub const SHMEM_REDUCE_SYNC_SIZE: usize = SHMEM_SYNC_SIZE;
pub const SHMEM_ALLTOALL_SYNC_SIZE: usize = SHMEM_SYNC_SIZE;
pub const SHMEM_ALLTOALLS_SYNC_SIZE: usize = SHMEM_SYNC_SIZE;
pub const SHMEM_REDUCE_MIN_WRKDATA_SIZE: usize = 16;

/// Deprecated spellings.
pub const _SHMEM_MAJOR_VERSION: c_int = SHMEM_MAJOR_VERSION;
pub const _SHMEM_MINOR_VERSION: c_int = SHMEM_MINOR_VERSION;
pub const _SHMEM_MAX_NAME_LEN: usize = SHMEM_MAX_NAME_LEN;
pub const _SHMEM_VENDOR_STRING: &str = SHMEM_VENDOR_STRING;
pub const _SHMEM_CMP_EQ: c_int = SHMEM_CMP_EQ;
pub const _SHMEM_CMP_NE: c_int = SHMEM_CMP_NE;
pub const _SHMEM_CMP_GT: c_int = SHMEM_CMP_GT;
pub const _SHMEM_CMP_GE: c_int = SHMEM_CMP_GE;
pub const _SHMEM_CMP_LT: c_int = SHMEM_CMP_LT;
pub const _SHMEM_CMP_LE: c_int = SHMEM_CMP_LE;
pub const _SHMEM_SYNC_VALUE: c_long = SHMEM_SYNC_VALUE;
pub const _SHMEM_BARRIER_SYNC_SIZE: usize = SHMEM_BARRIER_SYNC_SIZE;
pub const _SHMEM_BCAST_SYNC_SIZE: usize = SHMEM_BCAST_SYNC_SIZE;
pub const _SHMEM_COLLECT_SYNC_SIZE: usize = SHMEM_COLLECT_SYNC_SIZE;
pub const _SHMEM_REDUCE_SYNC_SIZE: usize = SHMEM_REDUCE_SYNC_SIZE;
pub const _SHMEM_ALLTOALL_SYNC_SIZE: usize = SHMEM_ALLTOALL_SYNC_SIZE;
pub const _SHMEM_ALLTOALLS_SYNC_SIZE: usize = SHMEM_ALLTOALLS_SYNC_SIZE;
pub const _SHMEM_REDUCE_MIN_WRKDATA_SIZE: usize = SHMEM_REDUCE_MIN_WRKDATA_SIZE;

/// As the root of a reduction: every member.
pub const SHMEMX_ALL_PES: c_int = -1;
