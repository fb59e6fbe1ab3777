//! Ranks and nodes. Each rank is a node of its own, as in ARMCI-MPI.
//!
//! Global Arrays takes ranks of one node to share memory, and then follows a neighbour's pointer from `ARMCI_Malloc`. The
//! heap has one address on all ranks, so that would silently read the caller's own. Transfers within a host are plain
//! copies all the same.

use std::ffi::c_int;

use crossbeam_utils::atomic::AtomicCell;
use shmem_core::{Routine, fail};

use crate::arguments::{require, require_rank, unknown_constant};
use crate::session::not_initialized;

/// It is aligned so that the cell needs no lock.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct Place {
    pub rank: c_int,
    /// 0 before the first init.
    pub ranks: c_int,
}

/// It outlasts the session, since programs ask for their node while they clean up.
static PLACE: AtomicCell<Place> = AtomicCell::new(Place { rank: 0, ranks: 0 });

pub fn set_place(rank: c_int, ranks: c_int) {
    PLACE.store(Place { rank, ranks });
}

pub fn is_known() -> bool {
    PLACE.load().ranks != 0
}

#[inline]
pub fn place(r: Routine) -> Place {
    let place = PLACE.load();
    if place.ranks == 0 { not_initialized(r) } else { place }
}

/// The node of a rank, or the one rank of a node.
pub fn same_number(r: Routine, number: c_int) -> c_int {
    require_rank(r, number, place(r).ranks);
    number
}

pub fn rank_on(r: Routine, node: c_int, index: c_int) -> c_int {
    if index != 0 {
        fail(r, format_args!("node {node} has no rank {index}: each rank is a node of its own, so use 0"));
    }
    same_number(r, node)
}

/// Whether a scope holds more than the caller. Each rank is the master of its node.
#[inline]
pub fn spans_ranks(r: Routine, scope: c_int) -> bool {
    match scope {
        0 | 2 => true,
        1 => false,
        _ => unknown_constant(r, "scope", scope, "SCOPE_ALL, SCOPE_NODE or SCOPE_MASTERS"),
    }
}

/// Stores the root of a binary tree over the scope, and the caller's parent and children, with -1 for none.
pub unsafe fn binary_tree(r: Routine, scope: c_int, results: [*mut c_int; 4]) {
    let Place { rank, ranks } = place(r);
    let child =
        |which: i64| Some(2 * i64::from(rank) + which).filter(|&child| child < ranks.into()).unwrap_or(-1) as c_int;
    let tree = if spans_ranks(r, scope) { [0, (rank - 1) >> 1, child(1), child(2)] } else { [rank, -1, -1, -1] };
    for ((name, result), value) in ["root", "up", "left", "right"].into_iter().zip(results).zip(tree) {
        require(r, name, result);
        result.write(value);
    }
}
