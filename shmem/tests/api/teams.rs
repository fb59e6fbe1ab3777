//! Teams, and arrays that belong to them.

use shmem::{Error, op};

use crate::everywhere;

#[test]
fn splits_give_the_members_that_they_name() {
    shmem::testing::Job::on_hosts(&[2, 3]).run(|world| {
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
        for members in [&[][..], &[0, 0], &[2], &[usize::MAX], &[1 << 32]] {
            assert_eq!(world.select(members.iter().copied()).unwrap_err(), Error::BadTeam);
        }
        assert_eq!(world.select(0..).unwrap_err(), Error::BadTeam);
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
