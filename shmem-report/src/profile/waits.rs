//! Who waits for whom in collectives, worked out with no common clock.

use std::collections::BTreeMap;

use super::{Collectives, Counts};

/// A member's cell, and its calls on the team.
type Member<'a> = (usize, &'a Collectives);

/// Calls `blame` with the waiter's cell, the latecomer's, and the time.
pub fn in_collectives<'a>(pes: impl Iterator<Item = &'a Counts>, mut blame: impl FnMut(usize, usize, u64)) {
    let mut teams = BTreeMap::<u64, Vec<Member>>::new();
    for counts in pes {
        counts.collectives.iter().for_each(|calls| teams.entry(calls.team).or_default().push((counts.own_cell, calls)));
    }
    for members in teams.values() {
        in_finished_calls(members, &mut blame);
        in_the_last_call(members, &mut blame);
    }
}

/// Members leave a collective together, so the one that spent the least in it came last, and the others' excess is
/// their wait for that one.
fn in_finished_calls(members: &[Member], blame: &mut impl FnMut(usize, usize, u64)) {
    let all = || members.iter().map(|(_, own)| own);
    let halvings = all().map(|own| own.halvings).max().unwrap_or(0);
    let fewest = all().map(|own| own.calls).min().unwrap_or(0);
    // In a job that was cut short, the last run may hold different calls on different members.
    let runs = if all().all(|own| own.calls == fewest) { fewest.div_ceil(1 << halvings) } else { fewest >> halvings };
    let mut sums: Vec<_> = all().map(|own| own.sums.chunks(1 << (halvings - own.halvings))).collect();
    for _ in 0..runs {
        let times = sums.iter_mut().zip(members).map(|(sums, &(cell, _))| Some((sums.next()?.iter().sum(), cell)));
        let Some(times) = times.collect::<Option<Vec<(u64, usize)>>>() else { return };
        let (least, latest) = times.iter().copied().min().unwrap_or_default();
        times.into_iter().for_each(|(time, cell)| blame(cell, latest, time - least));
    }
}

/// The members that never came to a call share the blame for it.
fn in_the_last_call(members: &[Member], blame: &mut impl FnMut(usize, usize, u64)) {
    let mut absent = BTreeMap::<usize, u64>::new();
    members.iter().filter(|(_, own)| own.unfinished == 0).for_each(|&(cell, _)| *absent.entry(cell).or_default() += 1);
    let all_absent: u64 = absent.values().sum();
    for &(waiter, own) in members.iter().filter(|(_, own)| own.unfinished > 0) {
        absent.iter().for_each(|(&cell, count)| blame(waiter, cell, own.unfinished / all_absent * count));
    }
}
