//! Channels.

use std::cell::RefCell;
use std::time::Duration;

use shmem::testing::Job;

use crate::everywhere;

#[test]
fn messages_arrive_once_and_in_order() {
    everywhere(|world| {
        let (me, pes) = (world.me(), world.size());
        let mut channel = world.channel::<[u32; 3]>()?;
        // The larger count fills a ring more than twice. PE 0 sends nothing, and flushes leave the rings unaligned.
        for (round, count) in [(0, 0), (1, 50_000), (2, 1), (3, 4000)] {
            let mut expected = vec![0; pes];
            channel.exchange(
                world,
                |from, message| {
                    assert_eq!(message, [round, from as u32, expected[from]]);
                    expected[from] += 1;
                },
                |sender| {
                    for i in (0..count).filter(|_| me != 0 || pes == 1) {
                        (0..pes).for_each(|pe| sender.send(pe, [round, me as u32, i]));
                        if i % 9001 == 7 {
                            sender.flush();
                        }
                    }
                },
            );
            assert!(expected.iter().enumerate().all(|(pe, &got)| got == if pe == 0 && pes > 1 { 0 } else { count }));
        }
        channel.free(world);
        Ok(())
    });
}

#[test]
fn replies_that_outgrow_their_requests_do_not_deadlock() {
    everywhere(|world| {
        let pes = world.size();
        let (mut requests, mut replies) = (world.channel::<[u64; 512]>()?, world.channel::<[u64; 8192]>()?);
        let mut total = 0;
        requests.exchange_with_replies(
            &mut replies,
            world,
            |from, request, replies| (0..2).for_each(|_| replies.send(from, [request[0]; 8192])),
            |_, reply| total += reply[8191],
            |requests| (0..80 * pes).for_each(|i| requests.send(i % pes, [3; 512])),
        );
        assert_eq!(total, 480 * pes as u64);
        Ok(())
    });
}

#[test]
fn a_flushed_message_is_handled_by_a_poll() {
    everywhere(|world| {
        let (next, arrived) = (crate::neighbours(world).0, std::cell::Cell::new(false));
        world.channel::<u8>()?.exchange(
            world,
            |_, _| arrived.set(true),
            |sender| {
                sender.send(next, 1);
                sender.flush();
                while !arrived.get() {
                    sender.poll();
                }
            },
        );
        Ok(())
    });
}

#[test]
fn a_closure_may_wait_for_a_member_that_sends_to_it() {
    /// Several times what a ring holds.
    const COUNT: u32 = 200;
    for job in [Job::new(2), Job::on_hosts(&[2, 1])] {
        job.timeout(Duration::from_secs(30)).run(|world| {
            let (me, last, mut other) = (world.me(), world.size() - 1, world.duplicate());
            let (mut channel, mut replies) = (world.channel::<[u32; 1024]>()?, world.channel::<[u32; 1024]>()?);
            let (flag, lock) = (world.atomics::<u32>(1)?, shmem::Lock::new(world)?);
            for (way, in_handler) in (1..=4).flat_map(|way| [(way, false), (way, true)]) {
                let (step, guard) = (2 * way + u32::from(in_handler), (me == 0).then(|| lock.lock()));
                let (other, mut requests, mut answers) = (RefCell::new(&mut other), 0, 0);
                let wait_for_the_sender = || match way {
                    1 => other.borrow_mut().barrier(),
                    2 => _ = flag.wait_until(0, |flag| flag == step),
                    3 => while flag.poll(0) != step {},
                    _ => drop(lock.lock()),
                };
                channel.exchange_with_replies(
                    &mut replies,
                    world,
                    |from, request, replies| {
                        if in_handler && requests == 0 {
                            wait_for_the_sender();
                        }
                        assert_eq!(request[1023], requests);
                        requests += 1;
                        replies.send(from, request);
                    },
                    |_, _| answers += 1,
                    |sender| {
                        if me == 0 {
                            (0..COUNT).for_each(|i| sender.send(last, [i; 1024]));
                            flag.at(last).store(0, step);
                            drop(guard);
                        }
                        if me == last && !in_handler || me != last && way == 1 {
                            wait_for_the_sender();
                        }
                    },
                );
                assert_eq!([requests, answers], [last, 0].map(|pe| if me == pe { COUNT } else { 0 }));
            }
            Ok(())
        });
    }
}

#[test]
fn slices_of_any_length_arrive_in_order_and_may_be_answered() {
    #[derive(Clone, Copy, Debug, PartialEq, shmem::Pod, shmem::Zeroable)]
    #[bytemuck(crate = "shmem::bytemuck")]
    #[repr(C, align(32))]
    struct Wide([usize; 4]);
    const LENGTHS: [usize; 6] = [1, 3, 3, 40_000, 2, 1020];
    everywhere(|world| {
        let (me, pes) = (world.me(), world.size());
        let (mut channel, mut counts, mut answers) = (world.slice_channel::<Wide>()?, vec![0; pes], 0);
        let message = |from: usize, len: usize| Vec::from_iter((0..len).map(|i| Wide([from, len, i, !i])));
        channel.exchange(
            world,
            |from, slice, sender| {
                if slice.is_empty() {
                    return answers += 1;
                }
                assert!(slice == message(from, LENGTHS[counts[from]]));
                counts[from] += 1;
                sender.send_slice(from, &[]);
            },
            |sender| LENGTHS.iter().for_each(|&len| (0..pes).for_each(|pe| sender.send_slice(pe, &message(me, len)))),
        );
        assert_eq!((counts, answers), (vec![LENGTHS.len(); pes], LENGTHS.len() * pes));
        Ok(())
    });
}

#[test]
fn a_handlers_messages_are_handled_in_the_same_exchange() {
    everywhere(|world| {
        let (pes, mut channel) = (world.size(), world.channel::<u32>()?);
        for leaves_from in [1, 1 << 17] {
            let mut visits = 0;
            channel.exchange_recursively(
                world,
                |_, node, sender| {
                    visits += 1;
                    for child in [2 * node, 2 * node + 1].into_iter().filter(|_| node < leaves_from) {
                        sender.send(child as usize % pes, child);
                    }
                },
                |sender| sender.send(0, 1),
            );
            assert_eq!(world.reduce_value(visits, shmem::op::sum), (2 * leaves_from - 1) * pes as u32);
        }
        Ok(())
    });
}
