//! Puts and gets. Unless all PEs are active, PE 0 aims them at the last.

use shmem::{Pod, Strides, Team, quiet, scope};

use crate::timing::{timed, timed_on_zero, timed_together};
use crate::{Arrays, TABLE, WINDOW, holds_pattern, me_and_far, pattern};

/// With an offset in the local buffer, the remote one gets this.
const REMOTE_OFFSET: usize = 35;

pub fn element_put<T: Pod + PartialEq + From<u8>>(world: &mut Team, _: &mut Arrays, n: usize, _: usize) -> f64 {
    let (elements, value) = (world.array(WINDOW).expect("it fits"), |i: usize| T::from(i as u8 % 64 + 1));
    let target = elements.at(me_and_far(world).1);
    let took = timed_on_zero(world, n, move |i| target.put(i % WINDOW, value(i)));
    assert!(target.get((n - 1) % WINDOW) == value(n - 1));
    elements.free(world);
    took
}

pub fn element_get<T: Pod + PartialEq + From<u8>>(world: &mut Team, _: &mut Arrays, n: usize, _: usize) -> f64 {
    let ((me, far), mut right) = (me_and_far(world), 0);
    let elements = world.array_from_fn(WINDOW, |_| T::from(me as u8)).expect("it fits");
    let (target, expected, calls) = (elements.at(far), T::from(far as u8), if me == 0 { n } else { 0 });
    let took = timed(world, |_| right = (0..calls).filter(move |i| target.get(i % WINDOW) == expected).count());
    assert_eq!(right, calls);
    elements.free(world);
    took
}

/// The slots that one scope uses, of `n` operations in all.
fn in_scopes<const SLOTS: usize, const PER_SCOPE: usize>(n: usize, round: usize) -> impl Iterator<Item = usize> {
    (0..PER_SCOPE.min(n - round * PER_SCOPE)).map(|i| i % SLOTS)
}

pub fn put_stream<const SLOTS: usize, const PER_SCOPE: usize>(
    world: &mut Team,
    arrays: &mut Arrays,
    n: usize,
    count: usize,
) -> f64 {
    let (me, far) = me_and_far(world);
    arrays.prepare(world, count * SLOTS);
    let target = arrays.dest.at(far);
    let took = arrays.source.frozen(world, |source, world| {
        let source = source.mine();
        timed_on_zero(world, n.div_ceil(PER_SCOPE), |round| {
            let starts = in_scopes::<SLOTS, PER_SCOPE>(n, round).map(move |slot| slot * count);
            scope(|scope| starts.for_each(move |at| scope.write(target, at, &source[at..][..count])))
        })
    });
    assert!(me != 0 || holds_pattern(&target.slice(..count * n.min(SLOTS)).to_vec(), 0, 0));
    took
}

pub fn get_stream<const SLOTS: usize, const PER_SCOPE: usize>(
    world: &mut Team,
    arrays: &mut Arrays,
    n: usize,
    count: usize,
) -> f64 {
    let (me, far) = me_and_far(world);
    arrays.prepare(world, count * SLOTS);
    let (source, dest) = (arrays.source.at(far), arrays.dest.mine());
    let took = timed_on_zero(world, n.div_ceil(PER_SCOPE), |round| {
        let starts = in_scopes::<SLOTS, PER_SCOPE>(n, round).map(move |slot| slot * count);
        scope(|scope| starts.for_each(move |at| scope.copy(source.slice(at..at + count), dest.slice(at..))))
    });
    assert!(me != 0 || holds_pattern(&dest.slice(..count * n.min(SLOTS)).to_vec(), far, 0));
    took
}

/// Times `step` on the last PE's `len` bytes and a local buffer. One of them starts as zeros, and must end as the other.
fn block(
    world: &mut Team,
    [n, len, offset]: [usize; 3],
    [is_private, gets]: [bool; 2],
    step: impl Fn(shmem::Part<u8>, &mut [u8]),
) -> f64 {
    let ((me, far), remote_offset) = (me_and_far(world), offset * REMOTE_OFFSET);
    let [remote, mut own] = [(); 2].map(|()| world.array_uncleared(remote_offset + len).expect("it fits"));
    let (bytes, zeros) = (Vec::from_iter((0..len).map(|i| i as u8 | 1)), vec![0; len]);
    let [local_bytes, remote_bytes] = if gets { [&zeros, &bytes] } else { [&bytes, &zeros] };
    remote.mine().write(remote_offset, remote_bytes);
    let took = own.exclusive(world, |own, world| {
        let mut private = is_private.then(|| vec![0; len]);
        let (local, target) =
            (private.as_deref_mut().unwrap_or(&mut own[offset..][..len]), remote.at(far).slice(remote_offset..));
        local.copy_from_slice(local_bytes);
        // In C the buffers stay, and so are in the caches.
        timed_on_zero(world, 1, |_| step(target, local));
        let took = timed_on_zero(world, n, |_| step(target, local));
        assert!(me != 0 || *local == bytes);
        took
    });
    assert!(me != far || remote.mine().slice(remote_offset..).to_vec() == bytes);
    [remote, own].into_iter().for_each(|array| array.free(world));
    took
}

pub fn put_block<const OFFSET: usize, const PRIVATE: bool>(
    world: &mut Team,
    _: &mut Arrays,
    n: usize,
    len: usize,
) -> f64 {
    block(world, [n, len, OFFSET], [PRIVATE, false], |target, source| {
        target.write(0, source);
        quiet();
    })
}

pub fn get_block<const OFFSET: usize, const PRIVATE: bool>(
    world: &mut Team,
    _: &mut Arrays,
    n: usize,
    len: usize,
) -> f64 {
    block(world, [n, len, OFFSET], [PRIVATE, true], |source, dest| source.read(0, dest))
}

pub fn strided_put<const BLOCK: usize, const STRIDE: usize>(
    world: &mut Team,
    arrays: &mut Arrays,
    n: usize,
    count: usize,
) -> f64 {
    let (me, far) = me_and_far(world);
    arrays.prepare(world, STRIDE * count);
    let took = arrays.source.frozen(world, |source, world| {
        timed_on_zero(world, n, |_| {
            arrays.dest.at(far).write_strided(0, source.mine(), Strides::blocks(count, BLOCK, STRIDE));
            quiet();
        })
    });
    let is_delivered = |dest: &[usize]| (0..count).all(|i| holds_pattern(&dest[STRIDE * i..][..BLOCK], 0, BLOCK * i));
    arrays.dest.exclusive(world, |dest, _| assert!(me != far || is_delivered(dest)));
    took
}

pub fn strided_get<const BLOCK: usize, const STRIDE: usize>(
    world: &mut Team,
    arrays: &mut Arrays,
    n: usize,
    count: usize,
) -> f64 {
    let ((me, far), strides) = (me_and_far(world), Strides::blocks(count, BLOCK, STRIDE));
    arrays.prepare(world, STRIDE * count);
    arrays.dest.exclusive(world, |dest, world| {
        let took = timed_on_zero(world, n, |_| arrays.source.at(far).read_strided(0, dest, strides));
        assert!(me != 0 || (0..count).all(|i| holds_pattern(&dest[BLOCK * i..][..BLOCK], far, STRIDE * i)));
        took
    })
}

/// The PE opposite, and random indexes of its table.
pub fn draws(world: &Team) -> (usize, impl FnMut() -> usize + Copy + use<>) {
    let mut state = world.me() + 1;
    let draw = move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) % TABLE
    };
    ((world.me() + world.size() / 2) % world.size(), draw)
}

pub fn random_read(world: &mut Team, arrays: &mut Arrays, n: usize, _: usize) -> f64 {
    let ((next, mut draw), mut sum) = (draws(world), 0);
    arrays.prepare(world, TABLE);
    let (target, mut replay) = (arrays.source.at(next), draw);
    let took = timed_together(world, 1, |_, _| sum = (0..n).map(move |_| target.get(draw())).sum());
    assert_eq!((0..n).map(|_| pattern(next, replay())).sum::<usize>(), sum);
    took
}
