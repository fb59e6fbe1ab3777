//! Teams, and arrays that belong to them.

use shmem::testing::Job;
use shmem::{Error, op};

use crate::everywhere;

#[test]
fn splits_give_the_members_that_they_name() {
    Job::on_hosts(&[2, 3]).run(|world| {
        let me = world.me();
        let (mut row, mut column) = world.split_2d(2)?;
        assert_eq!(row.all_gather_value(me), [&[0, 1][..], &[2, 3], &[4]][me / 2]);
        assert_eq!(column.all_gather_value(me), [&[0, 2, 4][..], &[1, 3]][me % 2]);
        assert_eq!(world.split_by_host().all_gather_value(me), [&[0, 1][..], &[2, 3, 4]][usize::from(me > 1)]);
        if let Some(mut chosen) = world.select([4, 0, 3])? {
            assert_eq!(chosen.all_gather_value(me), [4, 0, 3]);
            assert_eq!([0, 1, 9].map(|pe| world.translate(pe, &chosen)), [Some(1), None, None]);
        }
        Ok(())
    });
}

#[test]
fn a_bad_description_is_an_error() {
    shmem::testing::run(2, |world| {
        for pe in [2, usize::MAX, 1 << 32] {
            assert_eq!(world.select([0, pe]).unwrap_err(), Error::NoSuchMember { pe, size: 2 });
            assert_eq!(world.sync_with(&[pe]).unwrap_err(), Error::NoSuchMember { pe, size: 2 });
        }
        assert_eq!(world.select([]).unwrap_err(), Error::BadTeam);
        assert_eq!(world.select([1, 1]).unwrap_err(), Error::RepeatedMember { pe: 1 });
        assert_eq!(world.select(0..).unwrap_err(), Error::NoSuchMember { pe: 2, size: 2 });
        assert_eq!(world.split_2d(0).unwrap_err(), Error::BadTeam);
        Ok(())
    });
}

#[test]
fn threads_run_collectives_on_their_own_teams() {
    everywhere(|world| {
        let teams = [world.duplicate(), world.duplicate()];
        std::thread::scope(|threads| {
            for (thread, mut team) in teams.into_iter().enumerate() {
                threads.spawn(move || {
                    (0..50).for_each(|i| assert_eq!(team.reduce_value(i + thread, op::sum), (i + thread) * team.size()))
                });
            }
        });
        Ok(())
    });
}

#[derive(Clone, Copy, shmem::Pod, shmem::Zeroable)]
#[repr(C, align(128))]
struct Aligned([usize; 16]);

#[test]
fn a_teams_arrays_use_its_numbers_and_spare_other_arrays() {
    everywhere(|world| {
        let (me, pes) = (world.me(), world.size());
        let mut uneven = world.uneven_array::<Aligned>(3 * me)?;
        if let Some(mut even) = world.select((0..pes).step_by(2).rev())? {
            for _ in 0..2 {
                let (mut array, (next, previous)) = (even.array::<Aligned>(2)?, crate::neighbours(&even));
                array.at(next).put(1, Aligned([me + 1; 16]));
                array.exclusive(&mut even, |mine, even| {
                    assert!(mine.as_ptr().is_aligned() && mine[0].0 == [0; 16]);
                    assert_eq!(mine[1].0, [even.world_pe(previous) + 1; 16]);
                    mine.fill(Aligned([9; 16]));
                });
                array.free(&mut even);
            }
        }
        (me + 1..pes).for_each(|pe| uneven.at(pe).put(me, Aligned([1; 16])));
        uneven.frozen(world, |all, _| {
            assert!(all.mine().as_ptr().is_aligned());
            assert!(all.mine().iter().map(|value| value.0[0]).eq((0..3 * me).map(|i| usize::from(i < me))));
        });
        uneven.free(world);
        assert_eq!(world.uneven_atomics::<u32>(usize::MAX * me.min(1)).is_err(), pes > 1);
        assert!(world.duplicate().array::<Aligned>(usize::MAX).is_err());
        Ok(())
    });
}

#[test]
fn an_array_outlives_the_handle_of_its_team() {
    everywhere(|world| {
        let counts = world.duplicate().atomics::<usize>(1)?;
        let _reuse = world.select((0..world.size()).rev())?;
        counts.at(0).add(0, 1);
        let (next, previous) = crate::neighbours(world);
        world.sync_with(&Vec::from_iter(std::collections::BTreeSet::from([next, previous])))?;
        world.barrier();
        assert_eq!(counts.at(0).load(0), world.size());
        Ok(())
    });
}

#[test]
fn teams_follow_keys_and_hosts() {
    Job::on_hosts(&[2, 1, 3]).run(|world| {
        let me = world.me();
        assert_eq!(Vec::from_iter((0..6).map(|pe| world.host_of(pe))), [0, 0, 1, 2, 2, 2]);
        let mut backwards = world.split_by_key(0, 9 - me / 2);
        assert_eq!(backwards.all_gather_value(me), [4, 5, 2, 3, 0, 1]);
        let leaders = backwards.select_leaders().map(|mut leaders| leaders.all_gather_value(me));
        assert_eq!(leaders, me.is_multiple_of(2).then(|| vec![4, 2, 0]));
        Ok(())
    });
}

#[test]
fn teams_of_any_size_and_order_form_while_others_do_not_wait() {
    Job::on_hosts(&[3, 1, 3]).run(|world| {
        let me = world.me();
        let lists = (1..=7).flat_map(|len| [1, 3].map(|step| Vec::from_iter((0..len).map(|i| (len + i * step) % 7))));
        let teams = lists.map(|list| Ok((world.select(list.clone())?, list))).collect::<Result<Vec<_>, Error>>()?;
        for (team, list) in teams {
            assert_eq!(team.map(|mut team| team.all_gather_value(me)), list.contains(&me).then_some(list));
        }
        Ok(())
    });
}

#[test]
fn a_list_that_is_bad_on_one_member_does_not_leave_the_other_waiting() {
    crate::pair_fails_with("each waits for the other", |world| {
        let list = if world.me() == 0 { vec![0, 1, 1] } else { vec![0, 1] };
        assert_eq!(world.select(list).is_err(), world.me() == 0);
        world.barrier();
        Ok(())
    });
}
