//! The double carries correct traffic, takes the liberties that it claims, and catches each broken rule.

#![expect(unsafe_code)]

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous};
use shmem_ofi::*;

const MEMORY: usize = 1 << 20;
/// The upper half of the memory is where operations land.
const HALF: usize = MEMORY / 2;

/// An endpoint that talks to itself. Its memory and contexts are leaked, so they outlive every operation.
struct Rig {
    endpoint: Endpoint,
    me: Address,
    memory: *mut u8,
    region: Region,
}

fn context() -> *mut OpContext {
    Box::into_raw(Box::default())
}

fn until(mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !done() {
        assert!(Instant::now() < deadline, "timed out");
    }
}

fn map(at: *mut u8, flags: MapFlags) -> *mut u8 {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the range is new, or is a rig's own.
    unsafe { mmap_anonymous(at.cast(), MEMORY, access, MapFlags::PRIVATE | flags) }.unwrap().cast()
}

impl Rig {
    fn new(atomics: bool) -> Rig {
        let library = std::env::current_exe().unwrap().with_file_name("libstrict_fabric.so");
        let offers = offers(&Query { library: Some(&library), provider: None, atomics }).unwrap();
        let mut endpoint = Endpoint::open(&offers[0], 1).unwrap();
        let me = endpoint.insert(&endpoint.name().unwrap()).unwrap();
        let memory = map(null_mut(), MapFlags::empty());
        // SAFETY: the memory is never unmapped.
        let region = unsafe { endpoint.register(memory, MEMORY, Access::Remote) }.unwrap();
        Rig { endpoint, me, memory, region }
    }

    fn another_region(&mut self, len: usize, access: Access) -> Region {
        // SAFETY: the memory is never unmapped.
        unsafe { self.endpoint.register(self.memory, len, access) }.unwrap()
    }

    fn local(&self, offset: usize, len: usize) -> Local {
        Local { ptr: self.memory.wrapping_add(offset), len, descriptor: self.region.descriptor() }
    }

    fn remote(&self, offset: usize) -> RmaAddress {
        RmaAddress { address: self.region.remote().address + offset as u64, ..self.region.remote() }
    }

    fn word(&self, offset: usize) -> u64 {
        // SAFETY: it is in the memory.
        unsafe { self.memory.add(offset).cast::<u64>().read_volatile() }
    }

    fn set_word(&self, offset: usize, value: u64) {
        // SAFETY: it is in the memory.
        unsafe { self.memory.add(offset).cast::<u64>().write_volatile(value) }
    }

    /// Gives the number of refusals.
    fn insist(&mut self, post: impl Fn(&mut Endpoint, Address) -> Result<bool, Error>) -> usize {
        let mut refusals = 0;
        until(|| {
            let is_posted = post(&mut self.endpoint, self.me).unwrap();
            refusals += usize::from(!is_posted);
            is_posted
        });
        refusals
    }

    fn send(&mut self, buffer: Local, context: *mut OpContext) -> usize {
        // SAFETY: see `Rig`.
        self.insist(|endpoint, me| unsafe { endpoint.send(me, buffer, context) })
    }

    fn receive(&mut self, buffer: Local) {
        // SAFETY: see `Rig`.
        self.insist(|endpoint, _| unsafe { endpoint.receive(buffer, context()) });
    }

    fn write(&mut self, from: Local, dest: RmaAddress, delivered: bool) {
        // SAFETY: see `Rig`.
        self.insist(|endpoint, me| unsafe { endpoint.write(me, from, dest, delivered, context()) });
    }

    fn read(&mut self, into: Local, source: RmaAddress) {
        // SAFETY: see `Rig`.
        self.insist(|endpoint, me| unsafe { endpoint.read(me, into, source, context()) });
    }

    fn atomic(&mut self, op: AtomicOp, width: usize, target: RmaAddress) {
        let words = self.local(0, 24);
        // SAFETY: see `Rig`.
        self.insist(|endpoint, me| unsafe { endpoint.atomic(me, op, width, words, target, context()) });
    }

    fn finish(&mut self, count: usize) {
        let mut completions = Vec::new();
        until(|| {
            self.endpoint.poll(&mut completions).unwrap();
            completions.len() >= count
        });
        assert!(completions.len() == count && completions.iter().all(|done| done.error.is_none()), "{completions:?}");
    }
}

#[test]
fn it_passes_for_demanding_hardware() {
    let limits = Rig::new(false).endpoint.limits();
    assert!(limits.pins && limits.local_regions && limits.hardware_rma && limits.delivery == Delivery::Confirmed);
    assert_eq!((limits.max_message, limits.max_rma, limits.transmit_depth), (8 << 10, 64 << 10, 16));
}

#[test]
fn transfers_and_atomics_work_and_sources_are_read_late() {
    let mut rig = Rig::new(true);
    rig.write(rig.local(0, 64 << 10), rig.remote(HALF), true);
    rig.set_word(0, u64::from(u32::MAX));
    rig.finish(1);
    rig.read(rig.local(64, 8), rig.remote(HALF));
    rig.finish(1);
    assert_eq!(rig.word(64), u64::from(u32::MAX));

    rig.set_word(0, 2);
    rig.atomic(AtomicOp::Add, 4, rig.remote(HALF));
    rig.finish(1);
    assert_eq!((rig.word(16), rig.word(HALF)), (u64::from(u32::MAX), 1));
    for (compare, expected) in [(7, 1), (1, 2)] {
        rig.set_word(8, compare);
        rig.atomic(AtomicOp::CompareSwap, 8, rig.remote(HALF));
        rig.finish(1);
        assert_eq!((rig.word(16), rig.word(HALF)), (1, expected));
    }
}

#[test]
fn sends_are_refused_and_reordered_but_never_lost() {
    let mut rig = Rig::new(false);
    let (mut refusals, mut reordered) = (0, false);
    for _ in 0..8 {
        for index in 0..16 {
            rig.set_word(8 * index, index as u64);
            refusals += rig.send(rig.local(8 * index, 8), context());
            rig.receive(rig.local(HALF + 8 * index, 8));
        }
        rig.finish(32);
        let mut arrived: Vec<u64> = (0..16).map(|index| rig.word(HALF + 8 * index)).collect();
        reordered |= !arrived.is_sorted();
        arrived.sort();
        assert!(arrived.into_iter().eq(0..16));
    }
    assert!(refusals > 0 && reordered);
}

#[test]
fn a_write_may_land_after_its_completion_and_end_first() {
    let mut rig = Rig::new(false);
    let last = 4088;
    let (mut round, mut late, mut end_first) = (0, false, false);
    until(|| {
        round += 1;
        rig.set_word(0, round);
        rig.set_word(last, round);
        rig.write(rig.local(0, last + 8), rig.remote(HALF), false);
        rig.finish(1);
        late |= rig.word(HALF + last) != round;
        until(|| rig.word(HALF + last) == round);
        end_first |= rig.word(HALF) != round;
        until(|| rig.word(HALF) == round);
        late && end_first
    });
}

/// A process has one personality, so a test of several runs itself again for each. Gives that process's outcome.
fn again(test: &str, variable: &str, value: &str) -> Output {
    Command::new(std::env::current_exe().unwrap()).args([test, "--nocapture"]).env(variable, value).output().unwrap()
}

#[test]
fn writes_overtake_each_other_only_where_the_provider_lets_them() {
    if std::env::var_os("STRICT_FABRIC_NAME").is_some() {
        let (mut rig, mut overtaken) = (Rig::new(false), false);
        rig.set_word(56, 7);
        for _ in 0..40 {
            rig.write(rig.local(0, 8), rig.remote(HALF), true);
            rig.write(rig.local(56, 8), rig.remote(HALF), true);
            rig.finish(2);
            rig.read(rig.local(64, 8), rig.remote(HALF));
            rig.finish(1);
            overtaken |= rig.word(64) != 7;
        }
        return println!("overtaken: {overtaken}");
    }
    for (name, overtaken) in [("verbs", false), ("psm3", false), ("efa", true), ("opx", true), ("strict", true)] {
        let output = again("writes_overtake_each_other", "STRICT_FABRIC_NAME", name);
        assert!(
            String::from_utf8_lossy(&output.stdout).contains(&format!("overtaken: {overtaken}")),
            "{name}: {output:?}"
        );
    }
}

#[test]
fn cxi_runs_out_of_list_entries() {
    if std::env::var_os("STRICT_FABRIC_NAME").is_some() {
        forbid_core_files();
        let mut rig = Rig::new(false);
        return (0..129).for_each(|index| rig.receive(rig.local(8 * index, 8)));
    }
    let output = again("cxi_runs_out_of_list_entries", "STRICT_FABRIC_NAME", "cxi");
    assert!(String::from_utf8_lossy(&output.stderr).contains("exceed this PE's 128 list entries"), "{output:?}");
}

fn forbid_core_files() {
    // SAFETY: it changes only a limit.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
}

/// What the double should say, and what provokes it.
type Offence = (&'static str, fn(&mut Rig));

const OFFENCES: &[Offence] = &[
    ("has no descriptor", |rig| {
        rig.send(Local { descriptor: null_mut(), ..rig.local(0, 8) }, context());
    }),
    ("the region of their descriptor", |rig| {
        let small = rig.another_region(8, Access::Local);
        rig.send(Local { descriptor: small.descriptor(), ..rig.local(0, 9) }, context());
    }),
    ("descriptor lacks access", |rig| {
        let source = rig.another_region(8, Access::Source);
        rig.receive(Local { descriptor: source.descriptor(), ..rig.local(0, 8) });
    }),
    ("key lacks access", |rig| {
        let private = rig.another_region(8, Access::Local);
        rig.write(rig.local(0, 8), private.remote(), true);
        rig.finish(1);
    }),
    ("not that of an open region", |rig| {
        let closed = rig.another_region(8, Access::Remote);
        let stale = closed.remote();
        // SAFETY: no operation uses it yet.
        unsafe { rig.endpoint.deregister(closed) };
        rig.read(rig.local(0, 8), stale);
        rig.finish(1);
    }),
    ("the region of their key", |rig| {
        rig.write(rig.local(0, 8), rig.remote(MEMORY - 7), true);
        rig.finish(1);
    }),
    ("reused before its completion", |rig| {
        let shared = context();
        rig.send(rig.local(0, 8), shared);
        rig.send(rig.local(0, 8), shared);
    }),
    ("moved or overwritten", |rig| {
        let context = context();
        rig.send(rig.local(0, 8), context);
        // SAFETY: the context is valid memory.
        unsafe { *context = OpContext::default() };
        rig.finish(1);
    }),
    ("a send of 8193 bytes exceeds", |rig| {
        rig.send(rig.local(0, 8193), context());
    }),
    ("a transfer of 65537 bytes exceeds", |rig| rig.read(rig.local(0, 65537), rig.remote(HALF))),
    ("met a receive of 7", |rig| {
        rig.receive(rig.local(HALF, 7));
        rig.send(rig.local(0, 8), context());
        rig.finish(2);
    }),
    ("FI_ATOMIC was not asked for", |rig| rig.atomic(AtomicOp::Add, 8, rig.remote(HALF))),
    ("closed under an operation", |rig| {
        let brief = rig.another_region(8, Access::Source);
        rig.send(Local { descriptor: brief.descriptor(), ..rig.local(0, 8) }, context());
        // SAFETY: none. The double aborts before harm is done.
        unsafe { rig.endpoint.deregister(brief) };
        rig.finish(1);
    }),
    ("released or replaced", |rig| {
        // SAFETY: the memory is the rig's own.
        unsafe { madvise(rig.memory.add(HALF).cast(), HALF, Advice::LinuxDontNeed) }.unwrap();
        rig.finish(1);
    }),
    ("released or replaced", |rig| {
        map(rig.memory, MapFlags::FIXED);
        rig.send(rig.local(0, 8), context());
    }),
    ("concurrent calls", |rig| {
        let endpoint = (&raw mut rig.endpoint).expose_provenance();
        // SAFETY: none, and that is the offence. Asking for the name changes nothing in the endpoint.
        let ask = move || _ = unsafe { &*std::ptr::with_exposed_provenance::<Endpoint>(endpoint) }.name();
        let ask_for_ever = move || {
            until(|| {
                ask();
                false
            })
        };
        std::thread::spawn(ask_for_ever);
        ask_for_ever();
    }),
];

/// Each offence aborts a process, so this test runs itself once for each.
#[test]
fn each_broken_rule_aborts() {
    if let Ok(index) = std::env::var("OFFENCE") {
        forbid_core_files();
        return OFFENCES[index.parse::<usize>().unwrap()].1(&mut Rig::new(false));
    }
    for (index, (expected, _)) in OFFENCES.iter().enumerate() {
        let output = again("each_broken_rule_aborts", "OFFENCE", &index.to_string());
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(stderr.starts_with("strict-fabric: ") && stderr.contains(expected), "wanted {expected:?}: {stderr}");
        assert_eq!(output.status.signal(), Some(libc::SIGABRT));
    }
}
