//! Pools, placed locks, and arrays that are aligned or resized.

use shmem::testing::Job;
use shmem::{Block, Error, Pool};

use crate::{everywhere, neighbours};

#[test]
fn a_list_of_blocks_spans_the_pes() {
    #[derive(Clone, Copy, shmem::Pod, shmem::Zeroable)]
    #[repr(C)]
    struct Node {
        value: usize,
        next: Block,
    }
    everywhere(|world| {
        let (pool, head, lock) = (Pool::new(world.array::<Node>(10)?), world.value(Block::default())?, world.locks(1)?);
        for value in 0..=world.me() {
            let (node, _guard) = (pool.allocate(1)?, lock.lock(0, 0));
            pool.at(node).put(0, Node { value, next: head.get(0) });
            head.put(0, node);
        }
        world.barrier();
        let node = |block: Block| (block != Block::default()).then(|| pool.at(block).get(0));
        let total: usize =
            std::iter::successors(node(head.get(0)), |last| node(last.next)).map(|node| node.value).sum();
        assert_eq!(total, (0..world.size()).flat_map(|pe| 0..=pe).sum::<usize>());
        Ok(())
    });
}

#[test]
fn a_pool_fills_exactly_and_reuses_what_is_freed() {
    Job::new(2).run(|world| {
        let mut pool = Pool::new(world.uneven_atomics::<u32>(10 + world.me())?);
        let blocks = [pool.allocate(3)?, pool.allocate(0)?, pool.allocate(6 + world.me())?];
        assert_eq!(blocks.map(|block| (block.pe, block.first)), [0, 3, 4].map(|first| (world.me(), first)));
        for len in [1, usize::MAX] {
            assert_eq!(pool.allocate(len), Err(Error::PoolFull { len }));
        }
        blocks[..2].iter().for_each(|&block| pool.free(block));
        assert_eq!(pool.allocate(4)?.first, 0);
        pool.array_mut().resize(world, 20)?;
        assert_eq!(pool.at(pool.allocate(9)?).fetch_add(8, 1), 0);
        pool.into_array().free(world);
        Ok(())
    });
}

#[test]
fn placed_locks_exclude_threads_and_members_of_any_team() {
    everywhere(|world| {
        let mut team = world.select((0..world.size()).rev())?.expect("all are members");
        let (counts, locks, pes) = (team.array::<usize>(2)?, team.locks(2)?, team.size());
        let count = |round: usize| {
            let (pe, index) = (round % pes, round / pes % 2);
            let _guard = locks.try_lock(pe, index).unwrap_or_else(|| locks.lock(pe, index));
            counts.at(pe).put(index, counts.at(pe).get(index) + 1);
        };
        std::thread::scope(|threads| (0..2).for_each(|_| _ = threads.spawn(|| (0..4 * pes).for_each(count))));
        team.barrier();
        assert_eq!(counts.mine().to_vec(), [4 * pes; 2]);
        let _held = locks.lock(team.me(), 0);
        team.barrier();
        assert!(locks.try_lock(neighbours(&team).0, 0).is_none() && locks.try_lock(team.me(), 1).is_some());
        team.barrier();
        Ok(())
    });
}

#[test]
fn a_leaked_guard_does_not_hold_the_next_lock_in_its_place() {
    Job::on_hosts(&[1, 1]).run(|world| {
        for _ in 0..2 {
            let locks = world.locks(1)?;
            std::mem::forget(locks.lock(1 - world.me(), 0));
            locks.free(world);
        }
        Ok(())
    });
}

#[test]
fn arrays_keep_their_alignment_and_elements() {
    everywhere(|world| {
        let (me, next) = (world.me(), neighbours(world).0);
        let mut other = world.duplicate();
        for team in [world, &mut other] {
            let odd = [team.array::<u8>(1)?, team.uneven_array(me)?, team.array(65)?];
            assert!(odd.iter().all(|array| array.as_ptr().addr() % 64 == 0));
            let mut array = team.array_aligned::<usize>(3, 1 << 16)?;
            assert_eq!(array.as_ptr().addr() % (1 << 16), 0);
            array.at(next).write(0, &[next, 1, 2]);
            array.resize(team, 5)?;
            assert_eq!(array.at(next).to_vec(), [next, 1, 2, 0, 0]);
            assert!(array.resize(team, usize::MAX).is_err());
            assert_eq!(team.array_aligned::<u8>(1, 1 << 63).err(), Some(Error::BadAlignment { align: 1 << 63 }));
            array.resize(team, 1)?;
            assert_eq!(array.mine().to_vec(), [me]);
        }
        Ok(())
    });
}

#[test]
fn a_resized_array_keeps_its_alignment() {
    everywhere(|world| {
        let mut other = world.duplicate();
        for team in [world, &mut other] {
            let mut array = team.array_aligned::<u8>(8, 1 << 16)?;
            for len in [16, 1000, 1] {
                array.resize(team, len)?;
                assert_eq!(array.as_ptr().addr() % (1 << 16), 0);
            }
        }
        Ok(())
    });
}

#[test]
fn a_pool_that_has_shrunk_gives_only_what_it_has() {
    everywhere(|world| {
        let mut pool = Pool::new(world.array::<u8>(100)?);
        let [first, second] = [pool.allocate(50)?, pool.allocate(50)?];
        pool.free(first);
        pool.array_mut().resize(world, 10)?;
        assert_eq!(pool.allocate(11), Err(Error::PoolFull { len: 11 }));
        assert_eq!(pool.allocate(10)?.first, 0);
        assert!(pool.allocate(0).is_err());
        pool.free(second);

        // The best fit lies beyond the end, and a looser one within.
        let mut pool = Pool::new(world.array::<u8>(100)?);
        let blocks = [30, 30, 5, 5].map(|len| pool.allocate(len).unwrap());
        [0, 2].into_iter().for_each(|index| pool.free(blocks[index]));
        pool.array_mut().resize(world, 40)?;
        assert_eq!(pool.allocate(5)?.first, 0);
        Ok(())
    });
}

#[test]
fn the_padding_of_an_aligned_array_takes_no_memory() {
    // A much smaller block gets huge pages at once.
    const ALIGN: usize = 1 << 30;
    shmem::testing::Job::new(1).env("SHMEM_SYMMETRIC_SIZE", "2g").run(|world| {
        let mut team = world.duplicate();
        let array = team.array_aligned::<u64>(8, ALIGN)?;
        assert!(array.as_ptr().addr().is_multiple_of(ALIGN) && array.at(0).to_vec() == [0; 8]);
        let status = std::fs::read_to_string("/proc/self/status")?;
        let shared = status.lines().find_map(|line| line.strip_prefix("RssShmem:")).ok_or("no figure")?;
        let kibibytes: usize = shared.trim_end_matches("kB").trim().parse()?;
        assert!(kibibytes << 10 < ALIGN / 2, "{kibibytes} KiB are in memory");
        Ok(())
    });
}
