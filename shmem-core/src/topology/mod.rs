//! Who is where: hosts, the members of teams, trees and the layouts of grids.

pub(crate) mod grid;
pub(crate) mod hosts;
pub(crate) mod members;
pub(crate) mod placement;
pub(crate) mod tree;
