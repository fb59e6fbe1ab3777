//! Sections, accumulates, grids and halos.

use shmem::testing::Job;
use shmem::{Error, Face, Section};

use crate::{everywhere, neighbours};

#[test]
fn sections_move_their_elements_alone() {
    everywhere(|world| {
        let next = neighbours(world).0;
        let array = world.array::<u16>(3 * 4 * 5)?;
        let (block, source) = (Section::of([3, 4, 5], [1..3, 0..2, 3..5]), [1, 2, 3, 4, 5, 6, 7, 8]);
        let reversed = Section { first: 7, counts: [2; 3], strides: [-4, -2, -1] };
        array.at(next).write_section(&block, &source, &reversed);
        shmem::scope(|scope| {
            let row = Section::of([12, 5], [0..1, 0..2]);
            scope.write_section(array.at(next), &row, &source, &row.packed())
        });
        array.at(next).scatter(&[59, 10], &[20, 30]);
        let nothing = Section { first: usize::MAX, counts: [0, usize::MAX], strides: [isize::MIN; 2] };
        array.at(next).write_section(&nothing, &[], &nothing);
        world.barrier();

        let mut expected = [0; 60];
        let places = [44 + 5, 43 + 5, 44, 43, 29, 28, 24, 23, 0, 1, 59, 10];
        places.into_iter().zip(source.into_iter().chain([1, 2, 20, 30])).for_each(|(i, value)| expected[i] = value);
        assert_eq!(array.mine().to_vec(), expected);
        let (mut waited, mut started, mut listed) = ([0; 8], [0; 8], [0; 3]);
        array.at(next).read_section(&block, &mut waited, &reversed);
        shmem::scope(|scope| scope.read_section(array.at(next), &block, &mut started, &reversed));
        array.at(next).gather(&[10, 59, 10], &mut listed);
        assert_eq!((waited, started, listed), (source, source, [30, 20, 30]));
        Ok(())
    });
}

#[test]
fn accumulates_lose_nothing() {
    everywhere(|world| {
        let mut sums = world.uneven_sums::<i64>(if world.me() == 0 { 10_001 } else { 0 })?;
        for _ in 0..10 {
            sums.at(0).accumulate(1, -2, &[1; 10_000]);
            sums.at(0).accumulate_at(&[0, 0], 3, &[1, 2]);
        }
        let (all, pes) = (sums.frozen(world, |sums, _| sums.at(0).to_vec()), world.size() as i64);
        assert!(all[0] == 90 * pes && all[1..] == [-20 * pes; 10_000]);
        Ok(())
    });
}

#[test]
fn a_halo_gets_its_neighbours_edges_and_corners() {
    for job in [Job::new(1), Job::on_hosts(&[4, 2])] {
        job.run(|world| {
            let mut grid = world.grid([0, 0], [true, false])?;
            let ([rows, columns], [row, column]) = (grid.dims(), grid.coords());
            assert_eq!(grid.split([1, columns])?.team().all_gather_value(column), Vec::from_iter(0..columns));
            assert_eq!(grid.pe_at([row as isize - rows as isize, column as isize]), Some(grid.team().me()));
            // Tiles of 2 by 3 with one layer around them. A cell holds the round and its place in the whole.
            let cell = |round, i: usize| [round, (2 * (rows + row) + i / 5 - 1) % (2 * rows), 3 * column + i % 5];
            let mut tile = grid.halo(vec![[0; 3]; 20], &Face::with_corners([4, 5], 1))?;
            for round in 1..4 {
                [6, 7, 8, 11, 12, 13].into_iter().for_each(|i| tile[i] = cell(round, i));
                tile.start();
                while !tile.test() {}
                let on_grid = |i| (1..=3 * columns).contains(&cell(round, i)[2]);
                (0..20).for_each(|i| assert_eq!(tile[i], if on_grid(i) { cell(round, i) } else { [0; 3] }));
            }
            tile.free();
            Ok(())
        });
    }
}

#[test]
fn grids_and_faces_that_do_not_match_are_errors() {
    shmem::testing::run(2, |world| {
        let me = world.me();
        assert!(matches!(world.grid([3], [true]), Err(Error::BadGrid(text)) if text.contains("does not fit 2 PEs")));
        assert!(world.grid([2], [me == 0]).is_err());
        let mut ring = world.grid([2], [true])?;
        assert!(ring.halo(vec![0u8; 6], &Face::sides([6], 1 + me)).is_err());
        assert!(ring.halo(vec![0u8; 6], &Face::sides([6], 1)[me..]).is_err());
        Ok(())
    });
}

#[test]
fn a_halo_that_is_dropped_in_an_exchange_takes_no_more_data() {
    everywhere(|world| {
        let len = 60_000;
        let mut halo = world.grid([0], [true])?.halo(vec![7u64; len], &Face::sides([len], len / 3))?;
        if world.me() == 0 {
            halo.start();
            drop(halo);
            let reused = vec![0u64; len];
            world.barrier();
            assert!(std::hint::black_box(reused).iter().all(|&value| value == 0));
        } else {
            halo.start();
            world.barrier();
        }
        Ok(())
    });
}
