//! Trees of nodes that are numbered from 0, the root.

/// A node's parent and children in a tree that is quickest for one message.
pub fn binomial_tree(node: usize, nodes: usize) -> (Option<usize>, Vec<usize>) {
    let levels = if node == 0 { nodes.next_power_of_two() } else { node }.trailing_zeros();
    let children = (0..levels).rev().map(|level| node + (1 << level)).filter(|&child| child < nodes);
    ((node > 0).then(|| node & (node - 1)), children.collect())
}

/// The same in a tree that is quickest for a pipeline.
pub fn binary_tree(node: usize, nodes: usize) -> (Option<usize>, Vec<usize>) {
    (node.checked_sub(1).map(|node| node / 2), (2 * node + 1..nodes.min(2 * node + 3)).collect())
}
