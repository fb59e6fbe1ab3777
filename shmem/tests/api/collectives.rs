//! Collectives, on private and on symmetric slices.

use shmem::{Team, op};

use crate::everywhere;

/// Checks every collective on `len` elements for each member. The slices have room for that.
fn check_all(team: &mut Team, len: usize, source: &mut [u32], dest: &mut [u32]) {
    let (me, pes) = (team.me(), team.size());
    let value = |pe: usize, i: usize| (pe * 1_000_003 + i) as u32;
    let holds =
        |slice: &[u32], expected: &dyn Fn(usize) -> u32| slice.iter().enumerate().all(|(i, &v)| v == expected(i));
    let sum_below = |end: usize, i| (0..end).map(|pe| value(pe, i)).sum::<u32>();
    source.iter_mut().enumerate().for_each(|(i, slot)| *slot = value(me, i));

    team.all_to_all(source, dest);
    assert!(holds(dest, &|i| value(i / len, me * len + i % len)));
    let source = &source[..len];
    team.all_gather(source, dest);
    assert!(holds(dest, &|i| value(i / len, i % len)));
    let dest = &mut dest[..len];
    for root in [0, pes - 1] {
        if me == root {
            team.broadcast_send(source)
        } else {
            team.broadcast(root, dest)
        }
        assert!(me == root || holds(dest, &|i| value(root, i)));
    }
    team.reduce(source, dest, op::sum);
    assert!(holds(dest, &|i| sum_below(pes, i)));
    dest.copy_from_slice(source);
    team.reduce_in_place(dest, u32::max);
    assert!(holds(dest, &|i| value(pes - 1, i)));
    team.scan(source, dest, op::min);
    assert!(holds(dest, &|i| value(0, i)));
    team.exclusive_sum(source, dest);
    assert!(holds(dest, &|i| sum_below(me, i)));
    let uneven = |pe: usize| (0..len * pe / pes).map(move |i| value(pe, i));
    assert!(team.concat(&source[..len * me / pes]).into_iter().eq((0..pes).flat_map(uneven)));
}

#[test]
fn collectives_work_on_any_slices() {
    everywhere(|world| {
        for len in [0, 1, 700, 40_000] {
            let room = len * world.size();
            check_all(world, len, &mut vec![0; room], &mut vec![0; room]);
            let mut array = world.array::<u32>(2 * room)?;
            array.exclusive(world, |mine, world| {
                let (source, dest) = mine.split_at_mut(room);
                check_all(world, len, source, dest);
            });
        }
        Ok(())
    });
}

#[test]
fn operators_take_elements_of_any_size() {
    everywhere(|world| {
        let (me, pes) = (world.me() as u8, world.size() as u8);
        let mut odd = vec![[me, 1, 1 << me]; 5000];
        world.reduce_in_place(&mut odd, |a, b| [op::max(a[0], b[0]), op::product(a[1], b[1]), op::xor(a[2], b[2])]);
        assert_eq!(odd, vec![[pes - 1, 1, (1 << pes) - 1]; 5000]);
        let largest =
            world.reduce_value([!(1 << me); 8192], |a: [u8; 8192], b| std::array::from_fn(|i| op::and(a[i], b[i])));
        assert_eq!(largest, [0xff << pes; 8192]);
        Ok(())
    });
}

#[test]
fn a_team_uses_more_element_types_than_its_word_can_number() {
    macro_rules! broadcasts {
        ($team:ident: $($len:literal)*) => {$(
            assert_eq!($team.broadcast_value(1, [$team.me() as u8; $len]), [1; $len]);
            assert_eq!($team.broadcast_value(1, [$team.me() as i8; $len]), [1; $len]);
            assert_eq!($team.broadcast_value(1, [$team.me() as u16; $len]), [1; $len]);
            assert_eq!($team.broadcast_value(1, [$team.me() as i16; $len]), [1; $len]);
        )*};
    }
    shmem::testing::run(2, |world| {
        for _ in 0..2 {
            broadcasts!(world: 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17);
        }
        Ok(())
    });
}

#[test]
fn uneven_blocks_roots_and_orders_are_kept() {
    everywhere(|world| {
        let (me, pes) = (world.me(), world.size());
        let block = |from: usize, to: usize| vec![[from as u8, to as u8, 7]; from * to * 1000];
        let blocks = Vec::from_iter((0..pes).map(|to| block(me, to)));
        assert_eq!(world.all_to_all_uneven(&blocks), Vec::from_iter((0..pes).map(|from| block(from, me))));
        assert_eq!(world.reduce_to(pes - 1, &[1; 3000], op::sum), (me == pes - 1).then(|| vec![pes; 3000]));
        let mut ends = [[0; 2]; 3000];
        world.reduce_in_order(&[[me; 2]; 3000], &mut ends, |a, b| [a[0], b[1]]);
        assert_eq!(ends, [[0, pes - 1]; 3000]);
        Ok(())
    });
}

#[test]
fn a_strided_all_to_all_takes_each_members_own_strides() {
    everywhere(|world| {
        let (me, pes) = (world.me(), world.size());
        for count in [0, 1, 3000] {
            let (from, to) = (1 + me % 3, 1 + me % 2);
            let source = Vec::from_iter((0..count * pes * from).map(|i| (i / from * pes + me) as u32));
            let mut dest = vec![u32::MAX; count * pes * to];
            world.all_to_all_strided(&source, from, &mut dest, to, count);
            let sent = |i: usize| ((me * count + i % count) * pes + i / count) as u32;
            assert!(
                dest.iter().enumerate().all(|(i, &value)| value == if i % to == 0 { sent(i / to) } else { u32::MAX })
            );
        }
        Ok(())
    });
}

#[test]
fn exact_columns_and_products_are_rounded_once() {
    everywhere(|world| {
        let pes = world.size() as f64;
        assert_eq!(world.exact_sums(&[1e100, 1.0, 0.5, 2.0, -1e100, 3.0], 2), [0.5 * pes, 6.0 * pes]);
        let near_one = 1.0 + f64::EPSILON;
        let error = world.exact_dot(&[near_one, -1.0], &[near_one, 1.0 + 2.0 * f64::EPSILON]);
        assert_eq!(error, f64::EPSILON * f64::EPSILON * pes);
        Ok(())
    });
}
