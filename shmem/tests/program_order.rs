//! What the core promises the front ends for ARMCI and coarrays: contexts that keep program order, a quiet for one PE,
//! and a put with a 4-byte flag. Each test runs on TCP, and on every provider that the strict double passes for.
#![expect(unsafe_code)]

use std::sync::atomic::{AtomicU32, Ordering};

use shmem::testing::Job;
use shmem_core::array::{Accumulable, Action, Completion, Shape, Transfer};
use shmem_core::atomic::Atomic;
use shmem_core::rma::Return;
use shmem_core::{Ctx, Routine, Sharing, Team};

const TEST: Routine = Routine(&"a test");
/// More than any threshold between the routes.
const WORDS: usize = 48 << 10;

fn on_double(job: Job, provider: &str) -> Job {
    // Cargo builds it beside this test, as a dependency.
    let double = std::env::current_exe().unwrap().with_file_name("libstrict_fabric.so");
    job.env("SHMEM_OFI_LIBRARY", double.to_str().unwrap()).env("STRICT_FABRIC_NAME", provider)
}

fn jobs() -> Vec<Job> {
    let job = Job::on_hosts(&[1, 2]);
    let on = |provider| on_double(job.clone(), provider);
    vec![
        job.clone(),
        job.clone().env("SHMEM_OFI_DIRECT", "1"),
        job.clone().env("SHMEM_OFI_BY_HOST", "1"),
        job.clone().env("SHMEM_REORDER", "1"),
        on("strict"),
        on("strict").env("SHMEM_OFI_ATOMICS", "1"),
        on("verbs").env("STRICT_FABRIC_ADAPTERS", "2"),
        on("verbs").env("SHMEM_OFI_BY_HOST", "1"),
        on("verbs").env("SHMEM_OFI_ATOMICS", "1"),
        on("cxi").env("STRICT_FABRIC_ADAPTERS", "2"),
        on("efa"),
    ]
}

/// Zeroed words at the same address on all PEs, until the job ends.
fn symmetric(words: usize) -> *mut u64 {
    // SAFETY: this thread alone uses the world, and the block is as long.
    unsafe {
        let block = Team::world(TEST).guard(TEST).allocate(8 * words).unwrap().cast::<u64>();
        block.write_bytes(0, words);
        block
    }
}

/// Random accesses to overlapping words of one PE, with no fence, beside a copy that shows what each must find.
fn access_in_order(ctx: Ctx, remote: *mut u64, pe: i32, seed: u64) {
    let (mut random, mut model) = (fastrand::Rng::with_seed(seed), vec![0u64; 2 * WORDS]);
    // A buffer lasts until the next quiet, beside what it must hold by then.
    let mut lent: Vec<(Vec<u64>, Vec<u64>)> = Vec::new();
    for step in 0..160 {
        let most = [1, 1, 64, 1500, 10_000, WORDS][random.usize(..6)];
        let (count, at) =
            (random.usize(most.div_ceil(2)..=most), if random.u8(..8) == 0 { WORDS } else { random.usize(..3) });
        let (span, remote) = (&mut model[at..at + count], remote.wrapping_add(at));
        let mut buffer = Vec::from_iter((0..count).map(|index| (step << 32) + index as u64));
        let (mut expected, local, kind) = (buffer.clone(), buffer.as_mut_ptr(), random.u8(..9));
        // SAFETY: both sides hold `count` words, and the buffer is kept until the next quiet.
        unsafe {
            match kind {
                0 => ctx.put(TEST, remote, local, count, pe),
                1 => ctx.put_nbi(TEST, remote, local, count, pe),
                2 => ctx.get(TEST, local, remote, count, pe),
                3 => ctx.get_nbi(TEST, local, remote, count, pe),
                4 => ctx.atomic(TEST, Atomic::Add(7), remote.add(count - 1), pe),
                5 => assert_eq!(ctx.fetch_atomic(TEST, Atomic::Add(7), remote, pe), span[0], "step {step}"),
                _ => {}
            }
        }
        match kind {
            0 | 1 => span.copy_from_slice(&buffer),
            2 | 3 => expected.copy_from_slice(span),
            4 => span[count - 1] += 7,
            5 => span[0] += 7,
            _ => {
                // Two rows with a gap between them, or single words with gaps.
                let (run, stride) = if random.bool() { (count.div_ceil(3), count / 2) } else { (1, 2) };
                let rows = if stride < run { 1 } else { (count - run) / stride + 1 };
                let strides = [stride as isize, 1];
                let shape = Shape::new(8, &[rows, run], &strides, &strides).unwrap();
                let action = [Action::Put, Action::Get, Action::Accumulate(1u64.scale())][usize::from(kind - 6)];
                for index in (0..rows).flat_map(|row| row * stride..row * stride + run) {
                    match action {
                        Action::Put => span[index] = expected[index],
                        Action::Get => expected[index] = span[index],
                        Action::Accumulate(_) => span[index] += expected[index],
                    }
                }
                let transfer =
                    Transfer { action, remote: remote.cast(), local: local.cast(), pattern: shape.pattern(), pe };
                let when = [Completion::OnReturn, Completion::ByQuiet, Completion::ByRequest][random.usize(..3)];
                // SAFETY: as above.
                unsafe { ctx.transfer(TEST, &transfer, when) };
            }
        }
        lent.push((buffer, expected));
        if step % 16 == 15 {
            if random.bool() {
                ctx.quiet(TEST)
            } else {
                ctx.quiet_pes(TEST, &[pe])
            }
            assert_eq!(lent.drain(..).position(|(buffer, expected)| buffer != expected), None, "up to step {step}");
        }
    }
    let mut last = vec![0; model.len()];
    // SAFETY: both sides are as long.
    unsafe { ctx.get(TEST, last.as_mut_ptr(), remote, last.len(), pe) };
    assert!(last == model);
}

#[test]
fn accesses_to_the_same_bytes_keep_their_order() {
    for (seed, job) in (0..).zip(jobs()) {
        job.run(|world| {
            let (remote, me) = (symmetric(2 * WORDS).expose_provenance(), world.me() as i32);
            world.barrier();
            let access = |sharing| {
                let context = Team::world(TEST).new_context(sharing).in_program_order();
                let remote = std::ptr::with_exposed_provenance_mut(remote);
                access_in_order(Ctx::from(&context), remote, (me + 1) % 3, 3 * seed + me as u64);
            };
            if me == 2 {
                // Where the adapter carries out RMA, this thread has an endpoint of its own.
                // SAFETY: one thread uses the context.
                std::thread::scope(|scope| drop(scope.spawn(|| access(unsafe { Sharing::none() }))));
            } else {
                access(Sharing::THREADS);
            }
            world.barrier();
            Ok(())
        });
    }
}

#[test]
fn a_short_flag_follows_its_data() {
    for job in jobs() {
        job.run(|world| {
            let (data, flags) = (symmetric(WORDS), symmetric(1).cast::<u32>());
            for (round, count) in (1..).zip([1, 100, 1000, 7000, WORDS].repeat(4)) {
                world.barrier();
                let source = vec![u64::from(round); count];
                let update = if round % 2 == 0 { Atomic::Swap(round) } else { Atomic::Add(1) };
                // SAFETY: the blocks are long enough, the source lasts until the barrier, and the flag is aligned.
                unsafe {
                    if world.me() == 0 {
                        let (dest, source, when) = (data.cast(), source.as_ptr().cast(), Return::Early);
                        Ctx::DEFAULT.put_flag(TEST, dest, source, 8 * count, flags, update, 2, when);
                    } else if world.me() == 2 {
                        // Acquire pairs with whatever has stored the flag.
                        while AtomicU32::from_ptr(flags).load(Ordering::Acquire) != round {
                            std::thread::yield_now();
                        }
                        assert!(std::slice::from_raw_parts(data, count) == source && flags.add(1).read() == 0);
                    }
                }
                world.barrier();
            }
            Ok(())
        });
    }
}

/// Over TCP, RMA on a stopped process cannot complete.
#[test]
fn a_quiet_for_one_pe_waits_for_no_other() {
    use rustix::process::{Pid, Signal, getpid, kill_process};
    Job::on_hosts(&[1, 1, 1]).timeout(std::time::Duration::from_secs(20)).run(|world| {
        let (data, pid, ctx) = (symmetric(WORDS), symmetric(1), Ctx::DEFAULT);
        // SAFETY: the blocks are long enough, and the buffers last until the quiets.
        unsafe {
            pid.write(getpid().as_raw_nonzero().get() as u64);
            world.barrier();
            if world.me() == 0 {
                let (source, mut dest) = (vec![5u64; WORDS], vec![1u64; WORDS]);
                [1, 2].into_iter().for_each(|pe| ctx.get(TEST, dest.as_mut_ptr(), data, WORDS, pe));
                let stopped = Pid::from_raw(ctx.get_value(TEST, pid, 1) as i32).unwrap();
                kill_process(stopped, Signal::STOP).unwrap();
                let status = format!("/proc/{}/stat", stopped.as_raw_nonzero());
                while !std::fs::read_to_string(&status).unwrap().contains(") T ") {
                    std::thread::yield_now();
                }
                ctx.get_nbi(TEST, dest.as_mut_ptr(), data, WORDS, 1);
                ctx.put_nbi(TEST, data, source.as_ptr(), WORDS, 2);
                ctx.quiet_pes(TEST, &[2]);
                assert_eq!(ctx.get_value(TEST, data.add(WORDS - 1), 2), 5);
                kill_process(stopped, Signal::CONT).unwrap();
                ctx.quiet(TEST);
            }
        }
        world.barrier();
        Ok(())
    });
}
