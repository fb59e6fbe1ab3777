//! Sections, accumulates, grids and halos.

use shmem::testing::Job;
use shmem::{Complex, Error, Face, Section, Signal};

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
        // Lists of one length, which differ only near their ends.
        let mut faces = Face::sides([6], 1).repeat(500);
        faces[999].shift = [1 + 2 * me as isize];
        assert!(ring.halo(vec![0u8; 6], &faces).is_err());
        assert!(world.grid([2, 1], [true; 2])?.split([1 + me, 1]).is_err());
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

#[test]
fn a_halo_that_is_dropped_in_an_exchange_still_sends_its_own_faces() {
    Job::on_hosts(&[1, 1]).run(|world| {
        let (len, mut alone) = (3 << 20, world.split(world.me()));
        let faces = &Face::sides([len], len / 3)[..1];
        let mut halo = world.grid([2], [false])?.halo(vec![world.me() as u64; len], faces)?;
        halo.start();
        if world.me() == 1 {
            drop(halo);
            // This takes working space, which must not be where the faces still are.
            alone.all_to_all_strided(&vec![9u64; len], 2, &mut vec![0; len], 1, len / 2);
        } else {
            halo.wait();
            assert!(halo[len / 3 * 2..].iter().all(|&value| value == 1));
        }
        Ok(())
    });
}

#[test]
fn a_scope_gathers_scatters_accumulates_and_signals() {
    everywhere(|world| {
        let (next, one) = (neighbours(world).0, Section::of([1], [0; 1].map(|first| first..1)));
        let (array, flags) = (world.array_from_fn(6, |i| i)?, world.atomics(1)?);
        let (mut sums, mut got) = (world.sums::<Complex<f64>>(2)?, [0; 2]);
        let terms = [Complex::I];
        shmem::scope(|scope| {
            scope.gather(array.at(next), &Vec::from([1, 0]), &mut got);
            scope.scatter(array.at(next), &Vec::from([3, 2]), &[30, 20]);
            scope.write_signal(array.at(next), 4, &[40, 50], flags.at(next), 0, Signal::Add(1));
            scope.accumulate_section(sums.at(next), &one, Complex::I, &terms, &one);
            scope.accumulate_at(sums.at(next), &[1], Complex::from(2.0), &terms);
        });
        flags.wait_until(0, |flag| flag == 1);
        assert_eq!((got, array.mine().slice(4..).to_vec()), ([1, 0], vec![40, 50]));
        assert_eq!(sums.frozen(world, |sums, _| sums.mine().to_vec()), [Complex::from(-1.0), 2.0 * Complex::I]);
        assert_eq!(array.mine().to_vec(), [0, 1, 20, 30, 40, 50]);
        world.barrier();
        array.at(next).put(5, 51);
        array.at(next).quiet();
        world.sync();
        assert_eq!(array.mine().get(5), 51);
        Ok(())
    });
}

#[test]
fn pending_gets_arrive_whether_awaited_dropped_or_leaked() {
    everywhere(|world| {
        let (me, next, len) = (world.me(), neighbours(world).0, 100_000);
        let mut array = world.array_from_fn(len, |i| me + i)?;
        let whole = array.at(next).start_read();
        let tile = array.at(next).start_read_section(&Section::of([10, 10], [1..3, 4..6]));
        while !tile.test() {}
        assert_eq!(tile.wait(), [14, 15, 24, 25].map(|i| next + i));
        assert!(whole.wait().into_iter().eq(next..next + len));
        assert!(array.at(next).slice(..0).start_read().wait().is_empty());

        drop(array.at(next).start_read());
        let reused = vec![0usize; len];
        std::mem::forget(array.at(next).start_read());
        array.exclusive(world, |mine, _| mine.fill(0));
        assert!(std::hint::black_box(reused).iter().all(|&value| value == 0));
        Ok(())
    });
}

#[test]
fn a_grid_takes_its_shape_from_extents_and_blocks() {
    Job::new(4).run(|world| {
        assert_eq!(world.grid_dims_for([0, 0], [7, 64])?, [1, 4]);
        assert!(world.grid_dims_for([0], [7]).is_err() && world.grid_of_blocks([2, 2], [true; 2], [3, 1]).is_err());
        let grid = world.grid_of_blocks([2, 2], [true, false], [2, 1])?;
        assert_eq!((grid.coords(), grid.periodic()), ([world.me() % 2, world.me() / 2], [true, false]));
        Ok(())
    });
}

#[test]
fn a_dot_product_is_exact_beyond_the_range_of_doubles() {
    everywhere(|world| {
        let (me, pes) = (world.me(), world.size());
        let mut dot = |pairs: &[(f64, f64)]| {
            let (x, y): (Vec<f64>, Vec<f64>) = pairs.iter().copied().skip(me).step_by(pes).unzip();
            world.exact_dot(&x, &y)
        };
        assert_eq!(dot(&[(1e200, 1e200), (-1e200, 1e200), (1.0, 1.0)]), 1.0);
        assert_eq!(dot(&[(5e-324, 0.25); 8]), 1e-323);
        assert_eq!(dot(&[(1.0, 1.0), (f64::EPSILON, 0.5), (5e-324, 5e-324)]), 1.0 + f64::EPSILON);
        assert_eq!(dot(&[(f64::MAX, f64::MAX), (f64::NEG_INFINITY, 1.0)]), f64::NEG_INFINITY);
        Ok(())
    });
}
