//! Two endpoints on loopback, on each software provider of the system's libfabric or of `SHMEM_OFI_LIBRARY`.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use super::*;

const MEMORY: usize = 1 << 20;

struct Side {
    endpoint: Endpoint,
    region: Region,
    memory: Vec<u8>,
    context: Box<OpContext>,
    completions: Vec<Completion>,
}

impl Side {
    fn open(offer: &Offer) -> Side {
        let mut endpoint = Endpoint::open(offer, 2).unwrap();
        let mut memory = vec![0; MEMORY];
        // SAFETY: the endpoint is dropped before the memory.
        let region = unsafe { endpoint.register(memory.as_mut_ptr(), MEMORY, Access::Remote) }.unwrap();
        Side { endpoint, region, memory, context: Box::default(), completions: Vec::new() }
    }

    fn poll(&mut self) {
        self.endpoint.poll(&mut self.completions).unwrap();
    }

    /// Tries to post an operation on the first `len` bytes of this side's memory.
    fn post(&mut self, len: usize, post: impl Post) -> bool {
        let buffer = Local { ptr: self.memory.as_mut_ptr(), len, descriptor: self.region.descriptor() };
        post(&mut self.endpoint, buffer, &raw mut *self.context).unwrap()
    }

    fn port(&self) -> u16 {
        let name = self.endpoint.name().unwrap();
        u16::from_be_bytes([name[2], name[3]])
    }

    fn is_readable(&self) -> bool {
        // SAFETY: the endpoint keeps it open.
        let fd = unsafe { BorrowedFd::borrow_raw(self.endpoint.wait_fd().unwrap()) };
        rustix::event::poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&Timespec::default())).unwrap() == 1
    }
}

trait Post: Fn(&mut Endpoint, Local, *mut OpContext) -> Result<bool, Error> + Copy {}
impl<F: Fn(&mut Endpoint, Local, *mut OpContext) -> Result<bool, Error> + Copy> Post for F {}

struct Pair {
    a: Side,
    b: Side,
    to_b: Address,
}

impl Pair {
    fn open(offer: &Offer) -> Pair {
        println!("{}", offer.interface);
        let (mut a, b) = (Side::open(offer), Side::open(offer));
        let to_b = a.endpoint.insert(&b.endpoint.name().unwrap()).unwrap();
        Pair { a, b, to_b }
    }

    fn until(&mut self, mut done: impl FnMut(&mut Pair) -> bool) {
        until(|| {
            self.a.poll();
            self.b.poll();
            done(self)
        });
    }

    /// Runs one operation of `a` to its end.
    fn run(&mut self, len: usize, post: impl Post) {
        self.until(|pair| pair.a.post(len, post));
        self.until(|pair| !pair.a.completions.is_empty());
        let completion = self.a.completions.pop().unwrap();
        assert_eq!(completion.context, &raw mut *self.a.context);
        assert!(completion.error.is_none() && self.a.completions.is_empty(), "{completion:?}");
    }

    fn send(&mut self, len: usize) {
        let to = self.to_b;
        self.a.memory[..len].fill(len as u8);
        // SAFETY: both operations end before their buffers are used again.
        unsafe {
            self.until(|pair| pair.b.post(MEMORY, |endpoint, buffer, context| endpoint.receive(buffer, context)));
            self.run(len, |endpoint, buffer, context| endpoint.send(to, buffer, context));
        }
        self.until(|pair| !pair.b.completions.is_empty());
        assert_eq!(self.b.completions.pop().unwrap().len, len);
        assert!(self.a.memory[..len] == self.b.memory[..len]);
    }
}

fn until(mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !done() {
        assert!(Instant::now() < deadline, "timed out");
    }
}

/// One offer for each provider, best first.
pub fn loopback(atomics: bool) -> Vec<Offer> {
    let library = std::env::var_os("SHMEM_OFI_LIBRARY");
    let mut found = offers(&Query { library: library.as_deref().map(Path::new), provider: None, atomics }).unwrap();
    found.retain(|offer| {
        offer.interface.ip == Some(Ipv4Addr::LOCALHOST.into()) && !offer.interface.class().is_hardware()
    });
    assert!(!found.is_empty());
    found
}

#[test]
fn messages_writes_and_reads_arrive() {
    for offer in loopback(false) {
        let mut pair = Pair::open(&offer);
        for len in [1, 48, 9001, 70_000] {
            pair.send(len);
        }
        let (to, mut remote, len) = (pair.to_b, pair.b.region.remote(), MEMORY - 3);
        remote.address += 3;
        pair.a.memory.iter_mut().enumerate().for_each(|(index, byte)| *byte = (index % 251) as u8);
        // SAFETY: `run` waits for the completion.
        pair.run(len, |endpoint, buffer, context| unsafe { endpoint.write(to, buffer, remote, true, context) });
        assert!(pair.a.memory[..len] == pair.b.memory[3..]);
        pair.a.memory.fill(0);
        // SAFETY: `run` waits for the completion.
        pair.run(len, |endpoint, buffer, context| unsafe { endpoint.read(to, buffer, remote, context) });
        assert!(pair.a.memory[..len] == pair.b.memory[3..]);
    }
}

#[test]
fn atomics_fetch_and_update() {
    for offer in loopback(true) {
        let mut pair = Pair::open(&offer);
        let (to, target) = (pair.to_b, pair.b.region.remote());
        for width in [4, 8] {
            for (op, expected) in AtomicOp::STANDARD.into_iter().zip([12, 10, 22, 8, 14, 6, 10]) {
                (pair.a.memory[0], pair.a.memory[8], pair.a.memory[16], pair.b.memory[0]) = (10, 12, 0, 12);
                // SAFETY: `run` waits for the completion.
                pair.run(24, |endpoint, words, context| unsafe {
                    endpoint.atomic(to, op, width, words, target, context)
                });
                assert_eq!((pair.a.memory[16], pair.b.memory[0]), (12, expected), "{op:?}");
            }
        }
    }
}

#[test]
fn the_descriptor_is_quiet_when_idle_and_wakes_for_a_write() {
    let mut pair = Pair::open(&loopback(false)[0]);
    pair.send(48);
    pair.until(|pair| pair.b.endpoint.may_sleep() && !pair.b.is_readable());
    let (to, dest) = (pair.to_b, pair.b.region.remote());
    // SAFETY: the buffer outlives the endpoint.
    assert!(pair.a.post(8, |endpoint, buffer, context| unsafe { endpoint.write(to, buffer, dest, false, context) }));
    until(|| pair.b.is_readable());
}

#[test]
fn a_stray_connection_stops_nothing_and_is_closed() {
    let mut pair = Pair::open(&loopback(false)[0]);
    let address = (Ipv4Addr::LOCALHOST, pair.b.port());
    let _silent = TcpStream::connect(address).unwrap();
    for garbage in
        [&b""[..], b"x", b"GET / HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n", &[0; 4096], &[0xff; 4096]]
    {
        let mut stray = TcpStream::connect(address).unwrap();
        stray.write_all(garbage).unwrap();
        stray.shutdown(Shutdown::Write).unwrap();
        stray.set_nonblocking(true).unwrap();
        pair.until(|_| !stray.read(&mut [0; 64]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock));
        pair.send(48);
        pair.until(|pair| pair.b.endpoint.may_sleep() && !pair.b.is_readable());
    }
}

#[test]
fn posting_to_a_closed_port_never_succeeds_or_blocks() {
    let Pair { mut a, b, to_b } = Pair::open(&loopback(false)[0]);
    drop(b);
    for _ in 0..20 {
        // SAFETY: the buffer outlives the endpoint.
        assert!(!a.post(8, |endpoint, buffer, context| unsafe { endpoint.send(to_b, buffer, context) }));
        a.poll();
    }
    assert!(a.completions.is_empty());
}

#[test]
fn a_write_to_a_peer_that_leaves_fails() {
    let mut pair = Pair::open(&loopback(false)[0]);
    pair.send(48);
    let Pair { mut a, b, to_b } = pair;
    let dest = b.region.remote();
    // SAFETY: the buffer outlives the endpoint.
    assert!(a.post(8, |endpoint, buffer, context| unsafe { endpoint.write(to_b, buffer, dest, true, context) }));
    drop(b);
    until(|| {
        a.poll();
        !a.completions.is_empty()
    });
    assert!(a.completions[0].error.as_ref().unwrap().to_string().starts_with("a network write failed"));
}

#[test]
fn bad_settings_are_explained() {
    let refusal = |query| offers(&query).err().unwrap().to_string();
    let line = refusal(Query { provider: Some("shm"), ..Query::default() });
    assert!(line.contains("\"shm\"") && line.contains("tcp;ofi_rxm") && line.contains("sockets"), "{line}");
    let line = refusal(Query { library: Some(Path::new("/no/libfabric.so")), ..Query::default() });
    assert!(line.contains("cannot load libfabric: /no/libfabric.so"), "{line}");
    let line = refusal(Query { library: Some(Path::new("libc.so.6")), ..Query::default() });
    assert!(line.contains("libc.so.6 is not libfabric"), "{line}");
}

#[test]
fn loading_leaves_signals_alone() {
    loopback(false);
    // SAFETY: all zeros is a valid `sigaction`, and the call only reads.
    let handler = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGTERM, std::ptr::null(), &mut action);
        action.sa_sigaction
    };
    assert_eq!(handler, libc::SIG_DFL);
}

/// A provider in its fork-safe mode gives the advice that this test gives.
#[test]
fn a_forked_child_keeps_pinned_symmetric_memory() {
    let mut endpoint = Endpoint::open(&loopback(false)[0], 1).unwrap();
    let mut memory = memmap2::MmapMut::map_anon(MEMORY).unwrap();
    memory.advise(memmap2::Advice::DontFork).unwrap();
    let start = memory.as_mut_ptr();
    let is_withheld = || {
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let holds_start = |line: &str| {
            let bounds = line.split(['-', ' ']).map_while(|word| usize::from_str_radix(word, 16).ok());
            matches!(bounds.collect::<Vec<_>>()[..], [low, high] if (low..high).contains(&start.addr()))
        };
        let flags = maps.lines().skip_while(|line| !holds_start(line)).find(|line| line.starts_with("VmFlags"));
        flags.unwrap().contains(" dc")
    };
    assert!(is_withheld());
    // SAFETY: the endpoint owns these attributes, and the region is closed before the memory is unmapped.
    unsafe {
        (*endpoint.objects.info().domain_attr).mr_mode |= libfabric_sys::FI_MR_ALLOCATED;
        let region = endpoint.register(start, MEMORY, Access::Remote).unwrap();
        assert!(!is_withheld());
        endpoint.deregister(region);
    }
}

#[test]
fn efa_direct_is_named_by_its_fabric() {
    let on = |provider: &str, fabric: &str| Interface {
        provider: provider.into(),
        fabric: fabric.into(),
        ..Default::default()
    };
    assert!(on("efa", "efa-direct").is_named("efa-direct") && on("efa", "efa-direct").is_named("efa"));
    assert!(!on("efa", "efa").is_named("efa-direct") && !on("psm3", "TCP-10.0.0.0/8").is_named("tcp"));
}
