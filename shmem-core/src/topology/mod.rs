//! Who is where: hosts, NUMA nodes and caches, the members of teams, trees and the layouts of grids.

pub(crate) mod grid;
pub(crate) mod hosts;
pub(crate) mod levels;
pub(crate) mod members;
pub(crate) mod placement;
pub(crate) mod sites;
pub(crate) mod tree;
