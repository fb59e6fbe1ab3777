//! Channels.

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
