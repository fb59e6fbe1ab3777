//! Collectives, teams and allocation. As in C, results alternate between the halves of a symmetric buffer.

use shmem::bytemuck::cast_slice_mut;
use shmem::{Team, op};

use crate::timing::{timed, timed_together};
use crate::{Arrays, TABLE, holds_pattern, pattern};

fn half<T>(dest: &mut [T], round: usize, count: usize) -> &mut [T] {
    let start = if dest.len() == TABLE { round % 2 * TABLE / 2 } else { 0 };
    &mut dest[start..][..count]
}

pub fn barrier(world: &mut Team, _: &mut Arrays, n: usize, _: usize) -> f64 {
    timed(world, |world| (0..n).for_each(|_| world.barrier()))
}

pub fn sync(world: &mut Team, _: &mut Arrays, n: usize, _: usize) -> f64 {
    timed_together(world, n, |world, _| world.sync())
}

pub fn broadcast(team: &mut Team, source: &mut [usize], dest: &mut [usize], n: usize, count: usize) -> f64 {
    let (me, pes) = (team.me(), team.size());
    let took = timed_together(team, n, |team, i| {
        if i % pes == me {
            team.broadcast_send(&source[..count])
        } else {
            team.broadcast(i % pes, half(dest, i, count))
        }
        if pes > 2 {
            team.sync();
        }
    });
    assert!(me == (n - 1) % pes || holds_pattern(half(dest, n - 1, count), (n - 1) % pes, 0));
    took
}

pub fn all_gather(team: &mut Team, source: &mut [usize], dest: &mut [usize], n: usize, count: usize) -> f64 {
    let total = count * team.size();
    let took = timed_together(team, n, |team, i| team.all_gather(&source[..count], half(dest, i, total)));
    assert!(half(dest, n - 1, total).chunks(count).enumerate().all(|(pe, part)| holds_pattern(part, pe, 0)));
    took
}

/// Odd members give twice as much.
pub fn concat(team: &mut Team, source: &mut [usize], _: &mut [usize], n: usize, count: usize) -> f64 {
    let (mine, mut joined) = (&source[..count << (team.me() % 2)], Vec::new());
    let took = timed_together(team, n, |team, _| joined = team.concat(mine));
    assert!((0..team.size()).all(|pe| holds_pattern(&joined[(pe + pe / 2) * count..][..count << (pe % 2)], pe, 0)));
    took
}

pub fn all_to_all(team: &mut Team, source: &mut [usize], dest: &mut [usize], n: usize, count: usize) -> f64 {
    let (first, total) = (count * team.me(), count * team.size());
    let took = timed_together(team, n, |team, i| team.all_to_all(&source[..total], half(dest, i, total)));
    assert!(half(dest, n - 1, total).chunks(count).enumerate().all(|(pe, part)| holds_pattern(part, pe, first)));
    took
}

pub fn all_to_all_uneven(team: &mut Team, source: &mut [usize], _: &mut [usize], n: usize, count: usize) -> f64 {
    let (blocks, mut came) = (Vec::from_iter(source.chunks(count).take(team.size())), Vec::new());
    let took = timed_together(team, n, |team, _| came = team.all_to_all_uneven(&blocks));
    assert!((0..team.size()).all(|pe| came[pe].len() == count && holds_pattern(&came[pe], pe, count * team.me())));
    took
}

/// Times `add`, which gives this member the sums over the first `members`.
fn sums(
    team: &mut Team,
    buffers: [&mut [usize]; 2],
    [n, count, members]: [usize; 3],
    mut add: impl FnMut(&mut Team, &[f64], &mut [f64], bool),
) -> f64 {
    let [terms, sums] = buffers.map(cast_slice_mut::<usize, f64>);
    (0..count).for_each(|i| terms[i] = (i + team.me()) as f64);
    let took = timed_together(team, n, |team, i| add(team, &terms[..count], half(sums, i, count), i == n - 1));
    let expected = |i: usize| (0..members).map(|pe| i + pe).sum::<usize>() as f64;
    assert!(members == 0 || (0..count).all(|i| half(sums, n - 1, count)[i] == expected(i)));
    took
}

pub fn sum(team: &mut Team, source: &mut [usize], dest: &mut [usize], n: usize, count: usize) -> f64 {
    sums(team, [source, dest], [n, count, team.size()], |team, terms, sums, _| team.reduce(terms, sums, op::sum))
}

pub fn sum_in_order(team: &mut Team, source: &mut [usize], dest: &mut [usize], n: usize, count: usize) -> f64 {
    sums(team, [source, dest], [n, count, team.size()], |team, terms, sums, _| {
        team.reduce_in_order(terms, sums, op::sum)
    })
}

pub fn sum_to_root(team: &mut Team, source: &mut [usize], dest: &mut [usize], n: usize, count: usize) -> f64 {
    let members = if team.me() == 0 { team.size() } else { 0 };
    sums(team, [source, dest], [n, count, members], |team, terms, sums, is_last| {
        team.reduce_to(0, terms, op::sum).filter(|_| is_last).inspect(|result| sums.copy_from_slice(result));
    })
}

pub fn barrier_at_once(world: &mut Team, _: &mut Arrays, n: usize, _: usize) -> f64 {
    timed_together(world, n, |world, _| world.start_barrier().wait())
}

/// The reduction is in place, so each round first copies the terms.
pub fn sum_at_once(team: &mut Team, source: &mut [usize], dest: &mut [usize], n: usize, count: usize) -> f64 {
    let mut buffer = vec![0.0; count];
    sums(team, [source, dest], [n, count, team.size()], |team, terms, sums, is_last| {
        buffer.copy_from_slice(terms);
        buffer = team.start_reduce(std::mem::take(&mut buffer), op::sum).wait();
        if is_last {
            sums.copy_from_slice(&buffer);
        }
    })
}

pub fn scatter(team: &mut Team, source: &mut [usize], dest: &mut [usize], n: usize, count: usize) -> f64 {
    let (pes, dest) = (team.size(), &mut dest[..count]);
    let took = timed_together(team, n, |team, i| team.scatter(i % pes, source, dest));
    assert!(holds_pattern(dest, (n - 1) % pes, count * team.me()));
    took
}

pub fn scan(team: &mut Team, source: &mut [usize], dest: &mut [usize], n: usize, count: usize) -> f64 {
    let took = timed_together(team, n, |team, i| team.scan(&source[..count], half(dest, i, count), op::sum));
    assert!((0..count).all(|i| half(dest, n - 1, count)[i] == (0..=team.me()).map(|pe| pattern(pe, i)).sum::<usize>()));
    took
}

pub fn exact_sum(team: &mut Team, source: &mut [usize], _: &mut [usize], n: usize, count: usize) -> f64 {
    let (terms, mut sum) = (&mut cast_slice_mut::<usize, f64>(source)[..count], 0.0);
    (0..count).for_each(|i| terms[i] = 0.5 + (i % 2) as f64);
    let took = timed_together(team, n, |team, _| sum = team.exact_sum(terms));
    assert_eq!(sum, team.size() as f64 * terms.iter().sum::<f64>());
    took
}

pub fn split(world: &mut Team, _: &mut Arrays, n: usize, _: usize) -> f64 {
    let rank = world.size() - 1 - world.me();
    timed_together(world, n, |world, _| assert_eq!(world.split_by_key(0, rank).me(), rank))
}

pub fn allocate(world: &mut Team, _: &mut Arrays, n: usize, count: usize) -> f64 {
    timed(world, |world| (0..n).for_each(|_| world.array_uncleared::<usize>(count).expect("it fits").free(world)))
}
