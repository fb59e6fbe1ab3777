//! Reductions to all on one host, for buffers that neighbours cannot reach. A long vector passes through a short stage,
//! which stays in the cache, instead of being copied whole.

use super::call::{Call, share};
use super::reduce::{blocks_of_share, fold};
use crate::Operator;
use crate::data::copy;
use crate::data::pieces::pieces;

const STAGE: usize = 256 << 10;

impl Call<'_> {
    /// Piece by piece, each member stages what the others combine, combines its own share, and fetches their results.
    #[inline(never)]
    pub(super) unsafe fn reduce_through_stage(&self, dest: *mut u8, source: *const u8, count: usize, op: Operator) {
        let (me, members) = (self.hosts().me, self.hosts().locals.len());
        let most = (STAGE / op.size).clamp(1, count);
        // Terms, and then results.
        let (stage, results) = (self.spare(2 * most * op.size), most * op.size);
        let mut stages = vec![stage.ptr; members];
        for (start, count) in pieces(count, most) {
            let bytes_of = |member: usize| {
                let elements = share(count, (64 / op.size).max(1), member, members);
                (elements.start * op.size, elements.len() * op.size)
            };
            // SAFETY: a share lies in the piece, and the piece in the buffers. Others read our terms between this
            // piece's two steps, and our results from then until they post again.
            unsafe {
                let (dest, source) = (dest.add(start * op.size), source.add(start * op.size));
                for (at, len) in self.locals_from_me().skip(1).map(bytes_of) {
                    copy::bytes(stage.ptr.add(at), source.add(at), len);
                }
                self.show([&stage]);
                self.locals_from_me().skip(1).for_each(|member| [stages[member]] = self.shown(member));
                let terms_of = |member: usize| if member == me { source } else { stages[member].cast_const() };
                for block in blocks_of_share(count, op.size, me, members) {
                    let (result, terms) = (stage.ptr.add(results + block.start), (0..members).map(terms_of));
                    fold(result, terms.map(|terms| terms.add(block.start)), block.len() / op.size, op);
                    copy::bytes(dest.add(block.start), result, block.len());
                }
                self.sync_host();
                for member in self.locals_from_me().skip(1) {
                    let (at, len) = bytes_of(member);
                    copy::bytes(dest.add(at), stages[member].add(results + at), len);
                }
            }
        }
        self.sync_host();
    }
}
