//! A job whose PEs are threads. They meet over real sockets and run the real rounds, but map no memory and open no
//! endpoint.

use std::ffi::c_void;
use std::sync::Arc;

use rustix::thread::UnshareFlags;
use shmem_ofi::Interface;

use super::launchers::{Phase, Protocol, Server};
use crate::Routine;
use crate::job::book::{self, Book};
use crate::job::info::{JobInfo, PeInfo, Surroundings};
use crate::job::launcher::Slot;
use crate::job::rounds::Rounds;
use crate::job::terms::hash;
use crate::os::descriptors::Allowance;
use crate::settings::Settings;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub hosts: usize,
    pub pes_each: usize,
    /// Whether the PEs are dealt to the hosts in turn, and not in blocks.
    pub is_dealt: bool,
}

impl Shape {
    pub fn size(self) -> usize {
        self.hosts * self.pes_each
    }

    pub fn pes_of(self, host: usize) -> impl Iterator<Item = usize> {
        (0..self.pes_each)
            .map(move |slot| if self.is_dealt { slot * self.hosts + host } else { host * self.pes_each + slot })
    }
}

/// An InfiniBand adapter and an Ethernet card, as libfabric offers them.
fn interfaces(host: usize) -> Vec<Interface> {
    let interface = |(provider, domain, network): (&str, &str, u8)| Interface {
        provider: provider.into(),
        domain: domain.into(),
        ip: Some([10, network, (host >> 8) as u8, host as u8].into()),
        prefix: 16,
        fabric: format!("10.{network}.0.0/16"),
        ..Interface::default()
    };
    let tcp = ["tcp", "tcp;ofi_rxm", "sockets"].into_iter().flat_map(|name| [(name, "ib0", 1), (name, "eth0", 2)]);
    [("verbs;ofi_rxm", "mlx5_0", 1)].into_iter().chain(tcp).map(interface).collect()
}

/// A socket's address, with a port at random.
fn endpoint(host: usize, pe: usize) -> Vec<u8> {
    let port = hash(pe) as u16 | 0x8000;
    [&[2, 0][..], &port.to_be_bytes(), &[10, 1, (host >> 8) as u8, host as u8], &[0; 8]].concat()
}

/// The rounds of `start`, in its order. `tests/launch/start.rs` expects the same counts of real PEs.
fn start(server: &Arc<Server>, settings: &Settings, pe_info: PeInfo, shape: Shape, host: usize, pe: usize) {
    let launcher = Slot::new(Some(server.client(pe)));
    let (mut rounds, _) = Rounds::open(Routine(&"simulation"), &launcher, settings, host);
    let surroundings = || Surroundings { machine: hash(host), network: hash((host, 0)), interfaces: interfaces(host) };
    let (_, placement) = JobInfo::agree(&mut rounds, pe_info, surroundings);
    assert!(placement.neighbours.iter().copied().eq(shape.pes_of(host)));
    assert_eq!(rounds.first_objection(None::<String>), None);
    if shape.hosts > 1 {
        let check = |book: &[u8]| {
            let (book, next) = (postcard2::from_bytes::<Book>(book).unwrap(), (host + 1) % shape.hosts);
            assert!(shape.pes_of(next).all(|pe| book.endpoint(pe) == endpoint(next, pe)));
        };
        let line = format!("node{host:05} ({})", interfaces(host)[0]);
        book::gather(&rounds, Ok(endpoint(host, pe)), &line, &placement, check).unwrap();
        assert_eq!(rounds.first_objection(None::<String>), None);
    }
}

/// Runs each body on a thread of its own. The standard library's threads have four mappings each, and 16,384 of them
/// would pass the kernel's limit.
fn run_together(bodies: &mut [Box<dyn FnMut() + Send + '_>]) {
    extern "C" fn enter(body: *mut c_void) -> *mut c_void {
        // SAFETY: it is one of `bodies`, which outlive their threads.
        unsafe { (*body.cast::<Box<dyn FnMut()>>())() };
        std::ptr::null_mut()
    }
    let mut threads = vec![0; bodies.len()];
    // SAFETY: each thread gets a body of its own, and all are joined.
    unsafe {
        let mut attributes = std::mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, 1 << 20);
        for (thread, body) in threads.iter_mut().zip(bodies) {
            if libc::pthread_create(thread, &attributes, enter, std::ptr::from_mut(body).cast()) != 0 {
                crate::fail(Routine(&"simulation"), "cannot start a thread for each PE: raise ulimit -u");
            }
        }
        threads.into_iter().for_each(|thread| _ = libc::pthread_join(thread, std::ptr::null_mut()));
    }
}

/// Returns the phases of each PE.
pub fn run(protocol: Protocol, shape: Shape) -> Vec<Vec<Phase>> {
    let (server, settings) = (&Server::new(protocol, shape.size()), &Settings::read().unwrap());
    let pe_info = &PeInfo::new(settings);
    Allowance::for_job(shape.pes_each);
    std::thread::scope(|scope| {
        for host in 0..shape.hosts {
            scope.spawn(move || {
                // SAFETY: a host's descriptors never leave its threads. They get a table of their own, as the whole
                // job's would pass the limit of one.
                unsafe { rustix::thread::unshare_unsafe(UnshareFlags::FILES) }.unwrap();
                let body = |pe| Box::new(move || start(server, settings, pe_info.clone(), shape, host, pe)) as _;
                run_together(&mut shape.pes_of(host).map(body).collect::<Vec<_>>());
            });
        }
    });
    server.phases.lock().clone()
}
