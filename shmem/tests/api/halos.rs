//! A halo gives the same results on any number of PEs.

use shmem::{Face, Section};

use crate::{everywhere, pair_fails_with};

fn face(shift: isize, source: usize, dest: usize) -> Face<1> {
    let one = |first| Section { first, counts: [1], strides: [1] };
    Face { shift: [shift], source: one(source), dest: one(dest) }
}

#[test]
fn sources_are_read_before_any_destination_is_written() {
    everywhere(|world| {
        let mut halo = world.grid([0], [true])?.halo(vec![1, 2, 3], &[face(1, 0, 1), face(-1, 1, 0), face(0, 0, 2)])?;
        halo.exchange();
        assert_eq!(*halo, [2, 1, 1]);
        Ok(())
    });
}

#[test]
fn ghosts_keep_their_values_between_start_and_wait() {
    everywhere(|world| {
        let mut line = world.grid([0], [true])?.halo(vec![0, 7, 8, 0], &Face::sides([4], 1))?;
        line.start();
        world.barrier();
        assert_eq!(*line, [0, 7, 8, 0]);
        line.fill(5);
        line.wait();
        assert_eq!(*line, [8, 5, 5, 7]);
        line.fill(6);
        line.wait();
        assert!(line.test() && *line == [6; 4]);
        Ok(())
    });
}

#[test]
fn the_last_face_wins_where_destinations_overlap() {
    everywhere(|world| {
        for shifts in [[0, 1, -1], [1, -1, 0], [-1, 0, 1], [2, -1, 1]] {
            let faces = Vec::from_iter((1..).zip(shifts).map(|(source, shift)| face(shift, source, 0)));
            let mut halo = world.grid([0], [true])?.halo(vec![0, 1, 2, 3], &faces)?;
            halo.exchange();
            assert_eq!(halo[0], 3);
        }
        Ok(())
    });
}

#[test]
fn an_exchange_with_a_dropped_halo_ends_the_job() {
    pair_fails_with("started the halo a different number of times", |world| {
        let mut halo = world.grid([0], [true])?.halo(vec![0; 2], &[face(1, 0, 1)])?;
        (0..=world.me()).for_each(|_| halo.exchange());
        drop(halo);
        world.barrier();
        Ok(())
    });
}

#[test]
fn a_skipped_exchange_ends_the_job() {
    pair_fails_with("calls a halo exchange", |world| {
        let mut halo = world.grid([0], [true])?.halo(vec![0; 2], &[face(1, 0, 1)])?;
        (0..=world.me()).for_each(|_| halo.exchange());
        world.barrier();
        unreachable!()
    });
}
