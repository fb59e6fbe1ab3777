//! Scattered elements and halos.

use shmem::{Face, Team, quiet};

use crate::timing::{timed, timed_on_zero};
use crate::{Arrays, me_and_far};

pub const PUT: u8 = 0;
pub const GET: u8 = 1;
pub const ACC: u8 = 2;

type Shared<'a> = (shmem::Part<'a, f64>, shmem::Part<'a, f64, shmem::mode::Summed>);

/// Times `step` between PE 0's private array and the last PE's, and checks the `touched` elements of both.
fn on_doubles(
    world: &mut Team,
    action: u8,
    [n, len]: [usize; 2],
    touched: &[(usize, usize)],
    step: impl Fn(Shared, &mut [f64]),
) -> f64 {
    let (me, far) = me_and_far(world);
    let shared = world.array_from_fn(len, |_| if action == GET { 1.0 } else { 0.0 }).expect("it fits");
    let (mut sums, mut private) = (world.sums(len).expect("it fits"), vec![if action == GET { 2.0 } else { 1.0 }; len]);
    let took = timed_on_zero(world, n, |_| {
        step((shared.at(far), sums.at(far)), &mut private);
        (action != GET).then(quiet);
    });

    sums.exclusive(world, |sums, _| {
        assert!(touched.iter().all(|&(local, remote)| match action {
            GET => me != 0 || private[local] == 1.0,
            PUT => me != far || shared.mine().get(remote) == 1.0,
            _ => me != far || sums[remote] == 2.0 * n as f64,
        }))
    });
    shared.free(world);
    sums.free(world);
    took
}

pub fn indexed<const ACTION: u8>(world: &mut Team, _: &mut Arrays, n: usize, count: usize) -> f64 {
    const LEN: usize = 1 << 16;
    let indexes = Vec::from_iter((0..count).map(|i| i * 40503 % LEN));
    let touched = Vec::from_iter(indexes.iter().copied().enumerate());
    on_doubles(world, ACTION, [n, LEN], &touched, |(shared, sums), private| match ACTION {
        PUT => shared.scatter(&indexes, &private[..count]),
        GET => shared.gather(&indexes, &mut private[..count]),
        _ => sums.accumulate_at(&indexes, 2.0, &private[..count]),
    })
}

/// Each PE has `side` sites along each of `N` dimensions, and each site has `WIDTH` doubles.
pub fn halo<const N: usize, const WIDTH: usize>(world: &mut Team, _: &mut Arrays, n: usize, side: usize) -> f64
where
    [f64; WIDTH]: shmem::Pod,
{
    let (mut grid, faces) = (world.grid([0; N], [true; N]).expect("it fits"), Face::sides([side + 2; N], 1));
    let sites = (0..(side + 2).pow(N as u32)).map(|site| [site as f64; WIDTH]).collect();
    let mut field = grid.halo(sites, &faces).expect("the faces fit");
    field.exchange();
    let took = timed(world, |_| (0..n).for_each(|_| field.exchange()));
    assert!(faces.iter().all(|face| field[face.dest.first] == [face.source.first as f64; WIDTH]));
    field.free();
    took
}
