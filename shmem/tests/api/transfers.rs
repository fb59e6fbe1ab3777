//! Puts, gets, atomics, scopes, phases, locks and threads.

use shmem::{Error, Lock, Pod, Signal, Strides, Update, Zeroable, op};

use crate::{everywhere, neighbours};

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(256))]
struct Aligned([u64; 32]);

#[test]
fn puts_and_gets_deliver_every_size() {
    everywhere(|world| {
        let (me, (next, previous)) = (world.me(), neighbours(world));
        for len in [0, 1, 5, 3000, 100_000] {
            let pattern = |pe: usize| (0..len).map(|i| [pe as u8, i as u8, (i >> 8) as u8]).collect::<Vec<_>>();
            let mut array = world.array::<[u8; 3]>(len + 2)?;
            array.at(next).write(1, &pattern(me));
            array
                .exclusive(world, |mine, _| assert_eq!(mine, [vec![[0; 3]], pattern(previous), vec![[0; 3]]].concat()));
            assert_eq!(array.at(next).slice(1..=len).to_vec(), pattern(me));
            array.free(world);
        }
        let mut value = world.value(Aligned::zeroed())?;
        value.put(next, Aligned([me as u64; 32]));
        value.exclusive(world, |mine, _| assert!(std::ptr::from_mut(mine).is_aligned()));
        assert_eq!(value.get(me), Aligned([previous as u64; 32]));
        Ok(())
    });
}

#[test]
fn strides_touch_their_blocks_alone() {
    everywhere(|world| {
        let next = neighbours(world).0;
        let array = world.array::<u32>(10)?;
        let strides = Strides { count: 2, block: 2, remote: 7, local: 3 };
        array.at(next).write_strided(1, &[1, 2, 9, 3, 4], strides);
        array.at(next).write_strided(4, &[5], Strides::new(1, usize::MAX));
        array.at(next).write_strided(10, &[], Strides::new(0, 3));
        world.barrier();
        assert_eq!(array.mine().to_vec(), [0, 1, 2, 0, 5, 0, 0, 0, 3, 4]);
        let mut back = [8; 5];
        array.at(next).read_strided(1, &mut back, strides);
        assert_eq!(back, [1, 2, 8, 3, 4]);
        Ok(())
    });
}

#[test]
fn a_scope_completes_its_operations() {
    everywhere(|world| {
        let (me, (next, previous)) = (world.me(), neighbours(world));
        let (source, dest) = (world.array_from_fn(50_000, |i| i + me)?, world.array::<usize>(6)?);
        let counts = world.atomics::<u32>(1)?;
        let (mut large, mut tickets, mine) = (vec![0; 50_000], [9; 3], [me; 2]);
        world.context().scope(|scope| {
            scope.read(source.at(next), 0, &mut large);
            scope.write(dest.at(next), 0, &mine);
            scope.copy(source.at(next).slice(10..12), dest.mine().slice(2..));
            scope.copy(source.mine().slice(20..22), dest.at(next).slice(4..));
            tickets.iter_mut().for_each(|ticket| scope.fetch(counts.at(next), 0, Update::Add(2), ticket));
        });
        assert!(large.iter().copied().eq(next..next + 50_000));
        tickets.sort();
        assert_eq!(tickets, [0, 2, 4]);
        world.sync();
        assert_eq!(dest.mine().to_vec(), [previous, previous, next + 10, next + 11, previous + 20, previous + 21]);
        Ok(())
    });
}

#[test]
fn a_scope_completes_its_operations_when_it_unwinds() {
    everywhere(|world| {
        let (array, mut dest) = (world.array_from_fn(200_000, |i| i)?, vec![0; 200_000]);
        let part = array.at(neighbours(world).0);
        let unwound = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            shmem::scope(|scope| {
                scope.read(part, 0, &mut dest);
                std::panic::resume_unwind(Box::new("past the hook"))
            })
        }));
        assert!(unwound.is_err() && dest.into_iter().rev().eq((0..200_000).rev()));
        Ok(())
    });
}

#[test]
fn atomics_return_what_they_replace() {
    everywhere(|world| {
        let next = neighbours(world).0;
        let (words, floats) = (world.atomics::<i32>(2)?, world.atomics::<f64>(1)?);
        let part = words.at(next);
        let old =
            [part.swap(1, 6), part.fetch_add(1, 6), part.fetch_and(1, 10), part.fetch_or(1, 9), part.fetch_xor(1, 3)];
        assert_eq!(old, [0, 6, 12, 8, 9]);
        assert_eq!([part.compare_exchange(1, 0, 1), part.compare_exchange(1, 10, -1)], [Err(10), Ok(10)]);
        let updates = [shmem::Part::store, shmem::Part::add, shmem::Part::and, shmem::Part::or, shmem::Part::xor];
        for (update, (value, expected)) in updates.into_iter().zip([(6, 6), (6, 12), (10, 8), (9, 9), (3, 10)]) {
            update(part, 0, value);
            shmem::quiet();
            assert_eq!([part.load(0), part.load(1)], [expected, -1]);
        }
        floats.at(next).swap(0, f64::NAN);
        assert!(floats.at(next).compare_exchange(0, f64::NAN, 1.5).is_ok());
        assert_eq!(floats.at(next).load(0), 1.5);
        Ok(())
    });
}

#[test]
fn waits_see_signals_and_their_data() {
    everywhere(|world| {
        let (me, pes) = (world.me(), world.size());
        let (data, flags) = (world.array::<usize>(20_000 * pes)?, world.atomics::<u64>(pes + 1)?);
        for pe in 0..pes {
            data.at(pe).write_signal(20_000 * me, &vec![me + 1; 20_000], flags.at(pe), me, Signal::Add(7));
        }
        let first = flags.wait_any(.., |_, flag| flag == 7).expect("the range is not empty");
        assert_eq!(data.mine().get(20_000 * first + 19_999), first + 1);
        while flags.poll(0) != 7 {}
        flags.wait_all(..pes, |_, flag| flag == 7);
        assert!(data.mine().to_vec().into_iter().eq((0..20_000 * pes).map(|i| i / 20_000 + 1)));
        assert_eq!(flags.wait_some(.., |_, flag| flag == 7), Vec::from_iter(0..pes));
        assert_eq!(flags.wait_any(1..1, |_, _| true), None);
        Ok(())
    });
}

#[test]
fn waits_on_a_range_count_from_the_start_of_the_array() {
    shmem::testing::run(1, |world| {
        let flags = world.atomics::<u32>(20)?;
        [1, 5, 9, 19].into_iter().for_each(|index| flags.mine().store(index, index as u32));
        let is_set = |index: usize, flag: u32| flag as usize == index;
        for _ in 0..20 {
            assert_eq!([flags.wait_any(2.., is_set), flags.wait_any(4..10, is_set)], [Some(5); 2]);
        }
        assert_eq!(flags.wait_some(2..19, is_set), [5, 9]);
        assert_eq!(flags.wait_some(20.., is_set), [0; 0]);
        assert_eq!(flags.wait_until(19, |flag| flag != 0), 19);
        Ok(())
    });
}

#[test]
fn a_hang_report_shows_the_awaited_element() {
    let job = shmem::testing::Job::new(1).env("SHMEM_TIMEOUT", "1");
    job.fails_with("is 41, awaits a value that the closure accepts", |world| {
        let flags = world.atomics::<u32>(2)?;
        flags.mine().store(1, 41);
        flags.wait_all(.., |_, flag| flag == 0);
        Ok(())
    });
}

#[test]
fn nothing_lands_during_a_phase() {
    everywhere(|world| {
        let next = neighbours(world).0;
        let mut array = world.array::<usize>(2000)?;
        for round in 1..=30 {
            (0..2000).for_each(|i| array.at(next).put(i, round));
            array.frozen(world, |all, _| {
                assert!(all.mine().iter().all(|&value| value == round) && all.at(next).get(1999) == round);
                assert!(all.mapped(next).is_none_or(|part| part == all.mine()));
            });
            array.exclusive(world, |mine, _| {
                mine.fill(0);
                std::thread::yield_now();
                assert!(std::hint::black_box(mine).iter().all(|&value| value == 0));
            });
        }
        let mapped = array.frozen(world, |all, world| (0..world.size()).filter_map(|pe| all.mapped(pe)).count());
        assert_eq!(mapped, world.split_by_host().size());
        Ok(())
    });
}

#[test]
fn threads_share_locks_and_contexts() {
    everywhere(|world| {
        let (lock, guarded, counts) = (Lock::new(world)?, world.value(0)?, world.atomics::<usize>(1)?);
        let shared = world.shared_context();
        std::thread::scope(|threads| {
            for _ in 0..2 {
                threads.spawn(|| {
                    let mut private = world.context();
                    for _ in 0..20 {
                        private.scope(|scope| scope.route(counts.at(0)).add(0, 1));
                        shared.scope(|scope| scope.route(counts.at(0)).add(0, 1));
                        let _guard = lock.try_lock().unwrap_or_else(|| lock.lock());
                        guarded.put(0, guarded.get(0) + 1);
                    }
                });
            }
        });
        world.barrier();
        assert_eq!([guarded.get(0), counts.at(0).load(0)], [40 * world.size(), 80 * world.size()]);
        let guard = lock.try_lock();
        assert_eq!(world.reduce_value(usize::from(guard.is_some()), op::sum), 1);
        drop(guard);
        lock.free(world);
        Ok(())
    });
}

#[test]
fn a_full_heap_is_an_error_and_freed_room_is_reused() {
    shmem::testing::Job::new(2).env("SHMEM_SYMMETRIC_SIZE", "8M").run(|world| {
        assert_eq!(world.array::<u8>(1 << 30).unwrap_err(), Error::OutOfMemory { bytes: 1 << 30 });
        // The length in bytes would wrap round to 8.
        assert_eq!(world.array::<u64>((1 << 61) + 1).unwrap_err(), Error::OutOfMemory { bytes: usize::MAX });
        let mut first_address = None;
        for _ in 0..3 {
            let mut array = world.array::<u8>(6 << 20)?;
            assert_eq!(*first_address.get_or_insert(array.as_ptr()), array.as_ptr());
            array.exclusive(world, |mine, _| assert_eq!(std::mem::replace(&mut mine[5 << 20], 1), 0));
            array.free(world);
        }
        Ok(())
    });
}

#[test]
fn an_array_that_one_pe_has_dropped_or_leaked_stays_its_own() {
    everywhere(|world| {
        let (dropped, leaked) = (world.array::<u64>(100)?, world.array::<u64>(100)?);
        let kept = if world.me() == 0 {
            std::mem::forget((leaked, world.context()));
            vec![]
        } else {
            vec![dropped, leaked]
        };
        world.array::<u64>(100)?.exclusive(world, |mine, world| {
            kept.iter().for_each(|array| array.at(0).write(0, &[1; 100]));
            world.barrier();
            assert_eq!(std::hint::black_box(mine), [0; 100]);
        });
        Ok(())
    });
}
