//! How a finish knows that every message has been handled, after Mattern ("Algorithms for distributed termination
//! detection", 1987).
//!
//! In a *wave* the members sum the batches that they have sent, less those that they have handled. Each adds its count while
//! its outboxes are empty and no handler runs. A batch that was sent after its sender's addition counts as handled only in
//! the next wave. So a sum of 0 means that no batch was under way across the wave, and none can be sent after it.

use crate::topology::hosts::Hosts;

#[derive(Default)]
pub struct Tally {
    /// To how many waves this member has added its count.
    pub wave: u32,
    /// Sent less handled. It wraps around.
    balance: u64,
    /// Handled batches that belong to the next wave.
    early: u64,
}

impl Tally {
    pub fn note_sent(&mut self) {
        self.balance = self.balance.wrapping_add(1);
    }

    /// `wave` is the sender's when it sent the batch, and so at most one ahead.
    pub fn note_handled(&mut self, wave: u32) {
        if wave == self.wave.wrapping_add(1) {
            self.early += 1;
        } else {
            self.balance = self.balance.wrapping_sub(1);
        }
    }

    /// This member's count for the next wave.
    pub fn cut(&mut self) -> u64 {
        let count = self.balance;
        *self = Self { wave: self.wave.wrapping_add(1), balance: count.wrapping_sub(self.early), early: 0 };
        count
    }
}

/// What a member does with its partial sum and another member. A team's own reduction would not do, as handlers must run
/// while it waits.
#[derive(Clone, Copy)]
pub enum Step {
    Send(usize),
    Add(usize),
    /// The other member sends the whole sum.
    Take(usize),
}

/// A binomial tree up to each host's leader, recursive doubling between the leaders, and the tree down again.
pub fn steps(hosts: &Hosts) -> Vec<Step> {
    let (me, local) = (hosts.me, |index: usize| hosts.locals[index].rank);
    let distances = (0..usize::BITS).map(|bit| 1 << bit);
    let is_child = |&distance: &usize| me & distance == 0 && me + distance < hosts.locals.len();
    let children = Vec::from_iter(distances.clone().take_while(is_child).map(|distance| local(me + distance)));
    let mut steps = Vec::from_iter(children.iter().copied().map(Step::Add));
    let (mine, paired) = (hosts.mine, 1 << hosts.count().ilog2());
    let above =
        if me > 0 { Some(local(me & (me - 1))) } else { mine.checked_sub(paired).map(|host| hosts.leader(host)) };
    if let Some(above) = above {
        steps.extend([Step::Send(above), Step::Take(above)]);
    } else {
        let extra = (mine + paired < hosts.count()).then(|| hosts.leader(mine + paired));
        steps.extend(extra.map(Step::Add));
        let partners =
            distances.take_while(|&distance| distance < paired).map(|distance| hosts.leader(mine ^ distance));
        steps.extend(partners.flat_map(|partner| [Step::Send(partner), Step::Add(partner)]));
        steps.extend(extra.map(Step::Send));
    }
    steps.extend(children.into_iter().rev().map(Step::Send));
    steps
}

#[cfg(all(test, not(loom)))]
#[test]
fn a_batch_from_after_the_wave_cannot_stand_in_for_one_that_is_under_way() {
    let [mut a, mut b, mut c] = [(); 3].map(|()| Tally::default());
    let first = a.cut();
    b.note_sent();
    a.note_handled(b.wave);
    // A's handler sends two batches, of which only one arrives in time.
    (0..2).for_each(|_| a.note_sent());
    c.note_handled(a.wave);
    assert_eq!(first.wrapping_add(b.cut()).wrapping_add(c.cut()), 1);
    c.note_handled(1);
    assert_eq!([a.cut(), b.cut(), c.cut()].into_iter().fold(0, u64::wrapping_add), 0);
}
