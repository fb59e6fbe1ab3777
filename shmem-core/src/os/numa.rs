//! The kernel's NUMA policies. A container may refuse these calls, and then no policy can be set either.

use std::ffi::{c_int, c_ulong};
use std::ops::Range;

// From <linux/mempolicy.h>.
const MODE_FLAGS: c_int = 7 << 13;
const AT_ADDRESS: c_ulong = 2;
const MEMS_ALLOWED: c_ulong = 4;

/// One bit for each node, of as many as any kernel has.
type Nodes = [u64; 16];
/// The kernel drops the last bit of the count that it is given.
const NODE_BITS: usize = 8 * size_of::<Nodes>() + 1;

/// Where new pages go.
#[derive(Clone, Copy, Default)]
pub struct Policy {
    mode: c_int,
    nodes: Nodes,
}

impl Policy {
    pub fn of_this_thread() -> Self {
        Self::ask(0, 0)
    }

    /// The policy that has been applied to an address, if any.
    pub fn at(address: usize) -> Self {
        Self::ask(AT_ADDRESS, address)
    }

    fn ask(flags: c_ulong, address: usize) -> Self {
        let mut policy = Self::default();
        let (mode, nodes) = (&raw mut policy.mode, &raw mut policy.nodes);
        // SAFETY: the kernel writes a mode and so many bits, or nothing.
        unsafe { libc::syscall(libc::SYS_get_mempolicy, mode, nodes, NODE_BITS, address, flags) };
        policy
    }

    /// How many nodes it names. With none, a page goes to the node of the CPU that touches it.
    pub fn node_count(&self) -> usize {
        self.nodes.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Whether it deals pages to its nodes in turn.
    pub fn interleaves(&self) -> bool {
        self.mode & !MODE_FLAGS == libc::MPOL_INTERLEAVE
    }

    /// Makes it the policy of these addresses. On shared memory it then holds for every process that touches them.
    pub fn apply_to(&self, addresses: Range<usize>) {
        // SAFETY: it moves no page and changes no byte.
        unsafe {
            libc::syscall(libc::SYS_mbind, addresses.start, addresses.len(), self.mode, &self.nodes, NODE_BITS, 0usize)
        };
    }
}

/// How many nodes this process may take memory from, or 0 if the kernel does not say.
pub fn allowed_node_count() -> usize {
    Policy::ask(MEMS_ALLOWED, 0).node_count()
}

/// The node of the page at each address, where there is a page and the kernel says. With a `target`, they are first moved
/// there, unless another process maps them.
pub fn nodes_of<const N: usize>(addresses: [usize; N], target: Option<c_int>) -> impl Iterator<Item = c_int> {
    let (mut nodes, targets) = ([-1; N], target.map(|node| [node; N]));
    let targets = targets.as_ref().map_or(std::ptr::null(), |targets| targets.as_ptr());
    // SAFETY: the kernel writes one status for each address, and a page that moves keeps its bytes.
    unsafe { libc::syscall(libc::SYS_move_pages, 0, N, &addresses, targets, &raw mut nodes, 0) };
    nodes.into_iter().filter(|&node| node >= 0)
}
