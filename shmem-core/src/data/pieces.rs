//! Cutting a length into pieces.

/// The starts and lengths of the pieces of `total`, each at most `max_len`.
pub fn pieces(total: usize, max_len: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..total).step_by(max_len).map(move |start| (start, max_len.min(total - start)))
}

/// As `pieces`, but nothing is one empty piece.
pub fn pieces_or_nothing(total: usize, max_len: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..total.max(1)).step_by(max_len).map(move |start| (start, max_len.min(total - start)))
}
