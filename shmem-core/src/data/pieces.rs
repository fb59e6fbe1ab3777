//! Cutting a length into pieces.

/// The starts and lengths of the pieces of `total`, each at most `most`.
pub fn pieces(total: usize, most: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..total).step_by(most).map(move |start| (start, most.min(total - start)))
}

/// As `pieces`, but nothing is one empty piece.
pub fn pieces_or_nothing(total: usize, most: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..total.max(1)).step_by(most).map(move |start| (start, most.min(total - start)))
}
