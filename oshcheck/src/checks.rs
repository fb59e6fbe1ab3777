//! Checks of what the library assumes of a network. Each is collective, and says whether this PE saw the right results.

use shmem::{JobResult, Signal, Team, op};

use crate::{Job, say};

/// In words. They lie on both sides of the lengths at which routes change.
const LENGTHS: [usize; 8] = [1, 3, 24, 129, 1025, 8 << 10, (64 << 10) + 1, 512 << 10];
const LONGEST: usize = LENGTHS[LENGTHS.len() - 1];
/// The first transfers to a PE go by another route than the later ones, which have its keys and further adapters.
const REPEATS: u64 = 4;
/// A wrong assumption about order shows only now and then.
const ORDER_ROUNDS: u64 = 200;

type Check = fn(&mut Team, &Job) -> JobResult<bool>;

const CHECKS: [(&str, Check); 6] = [
    ("puts and gets of 8 B to 4 MiB", transfers),
    ("a put from each PE to each", all_pairs),
    ("data is in place after a quiet", quiet_completes),
    ("a fence or a signal keeps data ahead", fence_orders),
    ("atomics lose no update", atomics),
    ("broadcasts, sums and all-to-alls", collectives),
];

/// Returns whether all passed on every PE.
pub fn run(world: &mut Team, job: &Job) -> JobResult<bool> {
    say(world, "\nChecks");
    let mut all_passed = true;
    for (name, check) in CHECKS {
        let has_failed = !check(world, job)?;
        let verdicts = world.all_gather_value(u8::from(has_failed));
        let verdict = match verdicts.iter().position(|&has_failed| has_failed != 0) {
            None => "ok".into(),
            Some(pe) => format!("FAILED, first seen by {}", job.describe(world, pe)),
        };
        all_passed &= !verdicts.contains(&1);
        say(world, format_args!("  {name:<40} {verdict}"));
    }
    Ok(all_passed)
}

/// Words that differ for each PE, round and position.
fn pattern(pe: usize, round: u64, len: usize) -> Vec<u64> {
    let start = ((pe as u64) << 32 | round).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (1..=len as u64).map(|place| start.wrapping_add(place)).collect()
}

/// The PE whose puts this one receives, and the one to which it puts. Where hosts are uneven, a PE may be the partner
/// of several, and only the last of them puts. Collective.
fn pairing(world: &mut Team, job: &Job) -> (Option<usize>, Option<usize>) {
    let partners = world.all_gather_value(job.partner);
    let sender_to = |pe| partners.iter().rposition(|&partner| partner == pe);
    (sender_to(world.me()), Some(job.partner).filter(|&partner| sender_to(partner) == Some(world.me())))
}

fn transfers(world: &mut Team, job: &Job) -> JobResult<bool> {
    let (block, (sender, receiver)) = (world.array::<u64>(LONGEST)?, pairing(world, job));
    let mut is_right = true;
    for (round, len) in (0..).zip(LENGTHS.into_iter().flat_map(|len| [len; REPEATS as usize])) {
        let (sent, mut seen) = (pattern(world.me(), round, len), vec![0; len]);
        if let Some(receiver) = receiver {
            block.at(receiver).write(0, &sent);
        }
        world.barrier();
        if let Some(sender) = sender {
            block.mine().read(0, &mut seen);
            is_right &= seen == pattern(sender, round, len);
        }
        if let Some(receiver) = receiver {
            block.at(receiver).read(0, &mut seen);
            is_right &= seen == sent;
        }
        world.barrier();
    }
    block.free(world);
    Ok(is_right)
}

fn all_pairs(world: &mut Team, _: &Job) -> JobResult<bool> {
    let (me, pes) = (world.me(), world.size());
    let words = world.array::<usize>(pes)?;
    for pe in (me..pes).chain(0..me) {
        words.at(pe).put(me, me * pes + pe + 1);
    }
    world.barrier();
    let is_right = (0..pes).all(|pe| words.mine().get(pe) == pe * pes + me + 1);
    words.free(world);
    Ok(is_right)
}

/// Has `send` put a round's data and then set the flag to the round, and looks at the data as soon as the flag shows.
fn data_precedes_flag(
    world: &mut Team,
    job: &Job,
    send: impl Fn(shmem::Part<u64>, &[u64], shmem::Part<u64, shmem::mode::Atomic>, u64),
) -> JobResult<bool> {
    let lengths = &LENGTHS[..6];
    let (block, flag) = (world.array::<u64>(lengths[5])?, world.atomics::<u64>(1)?);
    let ((sender, receiver), mut is_right) = (pairing(world, job), true);
    for (round, &len) in (1..=ORDER_ROUNDS).zip(lengths.iter().cycle()) {
        if let Some(receiver) = receiver {
            send(block.at(receiver), &pattern(world.me(), round, len), flag.at(receiver), round);
        }
        if let Some(sender) = sender {
            let expected = pattern(sender, round, len);
            flag.wait_until(0, |flag| flag == round);
            is_right &= block.mine().slice(..len).to_vec() == expected;
        }
        world.barrier();
    }
    block.free(world);
    flag.free(world);
    Ok(is_right)
}

fn quiet_completes(world: &mut Team, job: &Job) -> JobResult<bool> {
    data_precedes_flag(world, job, |block, data, flag, round| {
        block.write(0, data);
        shmem::quiet();
        flag.store(0, round);
    })
}

fn fence_orders(world: &mut Team, job: &Job) -> JobResult<bool> {
    data_precedes_flag(world, job, |block, data, flag, round| {
        // Four is no factor of the number of lengths, so each length meets both ways.
        if round % 4 < 2 {
            block.write_signal(0, data, flag, 0, Signal::Set(round));
        } else {
            block.write(0, data);
            shmem::fence();
            flag.store(0, round);
        }
    })
}

fn atomics(world: &mut Team, _: &Job) -> JobResult<bool> {
    const EACH: u64 = 20;
    let (counters, total) = (world.atomics::<u64>(2)?, EACH * world.size() as u64);
    let mut tickets = 0;
    for _ in 0..EACH {
        tickets += counters.at(0).fetch_add(0, 1);
        counters.at(0).add(1, 1);
    }
    world.barrier();
    let is_counted = (counters.at(0).load(0), counters.at(0).load(1)) == (total, total);
    let are_distinct = world.reduce_value(tickets, op::sum) == total * (total - 1) / 2;
    counters.free(world);
    Ok(is_counted && are_distinct)
}

fn collectives(world: &mut Team, _: &Job) -> JobResult<bool> {
    let (me, pes) = (world.me(), world.size());
    let mut is_right = true;
    for (round, len) in (0..).zip(LENGTHS) {
        let (root, mut words) = (round as usize % pes, pattern(me, round, len));
        world.broadcast(root, &mut words);
        is_right &= words == pattern(root, round, len);

        let mut terms: Vec<usize> = (me..me + len).collect();
        world.reduce_in_place(&mut terms, op::sum);
        is_right &= terms.iter().enumerate().all(|(place, &sum)| sum == place * pes + pes * (pes - 1) / 2);
    }
    let (sent, mut received) = (Vec::from_iter(me * pes..(me + 1) * pes), vec![0; pes]);
    world.all_to_all(&sent, &mut received);
    Ok(is_right && received.into_iter().eq((0..pes).map(|pe| pe * pes + me)))
}
