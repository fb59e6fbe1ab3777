//! Calls that are wrong whatever the other PEs do.

use shmem::testing::Job;
use shmem::{Block, Face, JobResult, Lock, Pool, Section, Signal, Strides, Sym, Team};

#[track_caller]
fn refused(text: &str, call: impl FnOnce(&mut Team, &Sym<u64>) -> JobResult) {
    Job::new(2).fails_with(text, |world| {
        let array = world.array(4)?;
        call(world, &array)
    });
}

#[track_caller]
fn refused_on_array(text: &str, call: impl FnOnce(&Sym<u64>)) {
    refused(text, |_, array| {
        call(array);
        Ok(())
    });
}

#[test]
fn indexes_and_pes_are_checked() {
    refused_on_array("index 4 lies outside a part of 4 elements", |array| array.at(1).put(4, 0));
    refused_on_array("index 1 lies outside a part of 1 elements", |array| _ = array.at(1).slice(1..2).get(1));
    refused_on_array("2 elements from index 3", |array| array.at(1).write(3, &[0; 2]));
    refused_on_array("2 elements from index 1844", |array| array.at(1).read(usize::MAX, &mut [0; 2]));
    refused_on_array("the range 0..1844", |array| _ = array.at(1).slice(..=usize::MAX));
    refused_on_array("PE 2 is out of range for a team of 2", |array| _ = array.at(2));
    refused_on_array("PE 4294967296 is out of range", |array| _ = array.at(1 << 32));
    refused_on_array("4 elements from index 0", |a| shmem::scope(|s| s.copy(a.at(0), a.mine().slice(1..))));
    refused("index 1 lies outside", |world, _| {
        Err(world.atomics::<u32>(1)?.wait_until(1, |_| true).to_string().into())
    });
}

#[test]
fn strides_are_checked() {
    refused_on_array("5 elements from index 0", |array| array.at(1).write_strided(0, &[0; 2], Strides::new(2, 4)));
    refused_on_array("lie outside", |array| array.at(1).write_strided(0, &[0; 3], Strides::new(3, 1 << 63)));
    refused_on_array("lie outside", |array| array.at(1).write_strided(1, &[0; 2], Strides::new(2, usize::MAX)));
    refused_on_array("outside a slice of 1", |array| array.at(1).read_strided(0, &mut [0], Strides::new(2, 1)));
    refused_on_array("overlap", |array| array.at(1).read_strided(0, &mut [0; 4], Strides::blocks(2, 2, 1)));
}

#[test]
fn slices_of_collectives_are_checked() {
    let refused = |text, call: fn(&mut Team)| {
        refused(text, |world, _| {
            call(world);
            Ok(())
        })
    };
    refused("does not fill a slice of 1", |world| world.all_gather(&[0], &mut [0]));
    refused("are not 2 equal blocks", |world| world.all_to_all(&[0; 3], &mut [0; 3]));
    refused("are not 2 equal blocks", |world| world.all_to_all(&[0; 4], &mut [0; 2]));
    refused("a stride of 2 reach outside a slice of 2", |world| {
        world.all_to_all_strided(&[0; 2], 2, &mut [0; 2], 1, 1)
    });
    refused("outside a slice of 2", |world| world.all_to_all_strided(&[0; 2], 1, &mut [0; 2], 1, 1 << 63));
    refused("a stride cannot be 0", |world| world.all_to_all_strided(&[0; 2], 1, &mut [0; 2], 0, 1));
    refused("do not make rows of 0", |world| _ = world.exact_sums(&[0.0], 0));
    refused("2 elements do not fill a slice of 1", |world| world.reduce(&[0; 2], &mut [0], i32::max));
    refused("PE 4294967296 is out of range", |world| world.broadcast(1 << 32, &mut [0]));
    refused("PE 2 is out of range", |world| world.channel().unwrap().exchange(world, |_, _| (), |s| s.send(2, 0)));
}

#[test]
fn a_phase_or_a_free_needs_the_arrays_team() {
    let text = "needs the team that allocated the array";
    refused(text, |world, _| world.array::<u8>(1)?.exclusive(&mut world.split(world.me()), |_, _| Ok(())));
    refused(text, |world, _| {
        world.array::<u8>(1)?.free(&mut world.split(world.me()));
        Ok(())
    });
    refused("needs the team that shmem::run gave", |world, _| Ok(Lock::new(&mut world.duplicate()).map(|_| ())?));
}

#[test]
fn a_phase_cannot_end_on_a_team_that_was_swapped_in() {
    refused("needs the team that allocated the array", |world, _| {
        let mut alone = world.split(world.me());
        world.array::<u8>(1)?.exclusive(world, |_, world| std::mem::swap(world, &mut alone));
        Ok(())
    });
}

#[test]
fn a_signal_cannot_borrow_another_route() {
    refused("needs the PE and the context of its data", |world, array| {
        let flags = world.atomics(1)?;
        world.context().scope(|scope| scope.route(array.at(1)).write_signal(0, &[1], flags.at(1), 0, Signal::Set(1)));
        Ok(())
    });
    refused("needs the PE and the context of its data", |world, array| {
        array.at(0).write_signal(0, &[1], world.atomics(1)?.at(1), 0, Signal::Set(1));
        Ok(())
    });
    refused_on_array("must start or end on this PE", |array| shmem::scope(|s| s.copy(array.at(0), array.at(0))));
}

#[test]
fn sections_and_indexes_are_checked() {
    let line = |first, count, stride| Section { first, counts: [count], strides: [stride] };
    let reads = |text, from, to| refused_on_array(text, |array| array.at(1).read_section(&from, &mut [0; 3], &to));
    reads("reaches outside 4 elements", line(0, 3, 2), line(0, 3, 1));
    reads("reaches outside 4 elements", line(1, 3, -1), line(0, 3, 1));
    reads("reaches outside 4 elements", line(0, 3, isize::MIN), line(0, 3, 1));
    reads("reaches outside 3 elements", line(0, 4, 1), line(0, 4, 1));
    reads("elements differ", line(0, 2, 1), line(0, 3, 1));
    reads("larger than memory", line(0, usize::MAX, 0), line(0, usize::MAX, 0));
    refused_on_array("index 4 lies outside", |array| array.at(1).scatter(&[0, 4], &[0; 2]));
    refused_on_array("2 indexes do not match 1", |array| array.at(1).gather(&[0, 1], &mut [0]));
    refused("reaches outside 5 elements", |w, _| {
        Ok(w.grid([0], [true])?.halo(vec![0; 5], &Face::sides([6], 1)).map(drop)?)
    });
}

#[test]
fn parts_are_checked_against_their_own_members() {
    refused("index 1 lies outside a part of 1", |w, _| {
        Ok(w.uneven_array(1 + 9 * w.me()).map(|array| array.at(0).put(1, 0))?)
    });
    refused("PE 1 is out of range for a team of 1", |w, _| {
        Ok(w.split(w.me()).array(1).map(|array| array.at(1).put(0, 0))?)
    });
}

#[test]
fn a_grid_needs_its_own_team() {
    refused("was swapped for another", |world, _| {
        let mut grid = world.grid([0], [true])?;
        drop(std::mem::replace(grid.team(), world.duplicate()));
        assert_eq!(grid.coords(), [world.me()]);
        grid.split([1])?;
        Ok(())
    });
}

#[test]
fn blocks_and_placed_locks_are_checked() {
    let on_pool = |text, call: fn(&Pool<u64>, Block)| {
        refused(text, |world, _| {
            let pool = Pool::new(world.array(4)?);
            call(&pool, pool.allocate(2)?);
            Ok(())
        })
    };
    on_pool("lies outside a part of 4", |pool, block| _ = pool.at(Block { first: usize::MAX, ..block }));
    on_pool("PE 2 is out of range", |pool, block| _ = pool.at(Block { pe: 2, ..block }));
    on_pool("free each block once", |pool, block| (0..2).for_each(|_| pool.free(block)));
    on_pool("where it was allocated", |pool, block| pool.free(Block { pe: 1 - block.pe, ..block }));
    refused("index 1 lies outside", |world, _| Ok(world.locks(1).map(|locks| drop(locks.lock(0, 1)))?));
    refused("holds the lock", |world, _| Ok(world.locks(1).map(|locks| drop([0; 2].map(|pe| locks.lock(pe, 0))))?));
}
