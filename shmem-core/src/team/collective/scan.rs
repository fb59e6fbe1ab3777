//! Prefix sums in rank order. A *run* is a stretch of consecutive ranks on one host: runs are scanned in shared
//! memory, and then their last members work out what precedes each run.

use super::Operation;
use super::call::{Call, place};
use super::exchange::Message;
use super::reduce::{Aligned, BLOCK, REDUNDANT, blocks_of_share, fold};
use crate::data::copy;
use crate::data::pieces::pieces_or_nothing;
use crate::team::BODY;
use crate::{Operator, Routine, Team};

impl Team {
    /// `dest` may be `source`. The operator's identity must be all zero bytes, and an element is at most 8 KiB.
    pub unsafe fn scan(
        &self,
        routine: Routine,
        dest: *mut u8,
        source: *const u8,
        count: usize,
        op: Operator,
        inclusive: bool,
    ) {
        let kind = if inclusive { Operation::scan } else { Operation::exclusive_scan };
        let (call, len) = (Call::new(self, routine, op.in_call(kind, count)), count * op.size);
        // SAFETY: the caller's promise; each piece lies in the buffers.
        unsafe {
            if self.hosts.count() == 1 && len <= BODY && len * self.members.len() <= REDUNDANT {
                let offer = call.offer(source, len, len);
                return match self.rank + usize::from(inclusive) {
                    0 => dest.write_bytes(0, len),
                    terms => fold(dest, call.all_offered(&offer).take(terms), count, op),
                };
            }
            assert!(op.size <= BLOCK, "an element fits a block");
            for (start, count) in pieces_or_nothing(count, call.piece_len() / op.size) {
                let (dest, source) = (dest.wrapping_add(start * op.size), source.wrapping_add(start * op.size));
                if self.hosts.count() == 1 {
                    call.scan_runs(dest, source, count, op, inclusive);
                } else {
                    call.scan_between_hosts(dest, source, count, op, inclusive);
                }
            }
        }
    }
}

impl Call<'_> {
    unsafe fn scan_between_hosts(&self, dest: *mut u8, source: *const u8, count: usize, op: Operator, inclusive: bool) {
        let (team, len) = (self.team, count * op.size);
        let host = |rank: usize| team.members.get(rank as i32).map(|pe| team.runtime.placement.host_of(pe));
        let tails: Vec<usize> = (0..team.members.len()).filter(|&rank| host(rank) != host(rank + 1)).collect();
        let run = tails.partition_point(|&tail| tail < team.rank);
        let spare = (tails[run] == team.rank).then(|| [(); 3].map(|()| self.spare(len)));
        // SAFETY: the caller's promise; the spare buffers are `len` long.
        unsafe {
            if let Some([total, ..]) = &spare {
                copy::bytes(total.ptr, source, len);
            }
            self.scan_runs(dest, source, count, op, inclusive);
            if let Some([total, before, received]) = &spare {
                if inclusive {
                    copy::bytes(total.ptr, dest, len)
                } else {
                    (op.combine)(total.ptr, dest, total.ptr, count)
                }
                self.scan_between_runs(&tails, run, [total.ptr, before.ptr, received.ptr], count, op);
            }
            let (before, offered) = spare.as_ref().map_or((dest, 0), |[_, before, _]| (before.ptr, len));
            let offer = self.offer(before, offered, len);
            if run > 0 {
                (op.combine)(dest, self.offered(&offer, team.hosts.local_index(tails[run])), dest, count);
            }
            self.withdraw(offer);
        }
    }

    /// Each member takes a share of the elements through all members of the host.
    unsafe fn scan_runs(&self, dest: *mut u8, source: *const u8, count: usize, op: Operator, inclusive: bool) {
        let (locals, len) = (&self.hosts().locals, count * op.size);
        let mut sums = [Aligned::<BLOCK>::new(), Aligned::new()];
        let [mut before, mut through] = sums.each_mut().map(Aligned::ptr);
        // SAFETY: all buffers are `len` long and stay until the closing sync; only we touch our share of them.
        unsafe {
            let (source, dest) = (self.input(source, len), self.output(dest, len));
            let buffers = self.buffers_of_all([&source, &dest]);
            for block in blocks_of_share(count, op.size, self.hosts().me, locals.len()) {
                for (member, buffers) in buffers.iter().enumerate() {
                    let [source, dest] = buffers.map(|buffer| buffer.add(block.start));
                    if member == 0 || locals[member - 1].rank + 1 != locals[member].rank {
                        before.write_bytes(0, block.len());
                        copy::bytes(through, source, block.len());
                    } else {
                        (op.combine)(through, before, source, block.len() / op.size);
                    }
                    copy::bytes(dest, if inclusive { through } else { before }, block.len());
                    std::mem::swap(&mut before, &mut through);
                }
            }
            self.sync_host();
        }
    }

    /// Leaves in `before` the sum of the `total`s of the earlier runs, in a logarithmic number of steps.
    unsafe fn scan_between_runs(
        &self,
        tails: &[usize],
        run: usize,
        [total, before, received]: [*mut u8; 3],
        count: usize,
        op: Operator,
    ) {
        let len = count * op.size;
        let message = |run: usize, data| tails.get(run).map(|&tail| Message::new(tail, data, 0..len));
        for distance in (0..tails.len().next_power_of_two().ilog2()).map(|round| 1 << round) {
            let incoming = message(run.wrapping_sub(distance), received);
            // SAFETY: all three buffers are `len` long.
            unsafe {
                self.pass_on(message(run + distance, total).as_slice(), incoming.as_slice());
                if incoming.is_some() {
                    if distance == 1 {
                        place(before, received, len)
                    } else {
                        (op.combine)(before, received, before, count)
                    }
                    (op.combine)(total, received, total, count);
                }
            }
        }
    }
}
