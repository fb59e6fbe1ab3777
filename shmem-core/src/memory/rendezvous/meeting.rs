//! How the PEs of a host find each other without asking the launcher about any other PE.
//!
//! All know a socket name that only their host's PEs of this job can work out. The first to arrive takes it and is the
//! *usher*; the others connect to it. After a fence the usher has them all, and hands them to the lowest, the leader.
//! Both ends check that the other is the same user.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::{Neighbours, is_hang_up};
use crate::Routine;
use crate::os::{process, threads};

/// How long a stray connection that says nothing may delay the job, and a name may be taken with nobody listening.
const TIMEOUT: Duration = Duration::from_secs(10);

/// What a PE says first: the job's secret and its number.
type Greeting = [u64; 2];

/// The usher's ends of the connections, each with its PE.
type Guests = Vec<(usize, Connection)>;

/// A PE that has come to the meeting, and has yet to learn who else has.
pub struct Arrival {
    address: SocketAddr,
    greeting: Greeting,
    role: Role,
}

enum Role {
    Guest(Connection),
    Usher(JoinHandle<io::Result<Guests>>),
}

impl Arrival {
    pub fn new(routine: Routine, name: [u64; 2], secret: u64, me: usize) -> io::Result<Self> {
        let address = SocketAddr::from_abstract_name(format!("ferrite-{:016x}{:016x}", name[0], name[1]))?;
        let (greeting, started) = ([secret, me as u64], Instant::now());
        let role = loop {
            match UnixListener::bind_addr(&address) {
                Ok(listener) => {
                    // The queue of a socket may hold fewer than the host's PEs, so it is served during the fence.
                    break Role::Usher(threads::start(routine, "ferrite/usher", move || admit(listener, greeting)));
                }
                Err(error) if error.kind() != io::ErrorKind::AddrInUse => return Err(error),
                Err(_) => match greet(&address, greeting) {
                    // The usher has taken the name, but does not listen yet.
                    Err(error) if error.kind() == io::ErrorKind::ConnectionRefused && started.elapsed() < TIMEOUT => {
                        std::thread::sleep(Duration::from_micros(100));
                    }
                    connection => break Role::Guest(connection?),
                },
            }
        };
        Ok(Self { address, greeting, role })
    }

    /// For after a fence that every PE has entered with its `Arrival` made.
    pub fn meet(self) -> io::Result<Neighbours> {
        let me = self.greeting[1] as usize;
        let own = match self.role {
            Role::Guest(connection) => connection,
            Role::Usher(admitted) => {
                // The usher's own connection is the last in the queue, and so ends its thread.
                let own = match greet(&self.address, self.greeting) {
                    // The thread has failed, and knows why.
                    Err(error) if is_hang_up(&error) => Err(error),
                    own => Ok(own?),
                };
                let mut guests = admitted.join().expect("the thread does not panic")?;
                guests.sort_by_key(|&(pe, _)| pe);
                let (pes, mut connections): (Vec<_>, Vec<_>) = guests.into_iter().unzip();
                let first = connections.remove(0);
                if pes[0] == me {
                    return lead(pes, connections);
                }
                first.send(bytemuck::cast_slice(&pes))?;
                first.send_descriptors(&connections.iter().map(|other| other.0.as_fd()).collect::<Vec<_>>())?;
                own?
            }
        };
        let pes: Vec<usize> = own.receive()?.as_chunks().0.iter().map(|&bytes| usize::from_ne_bytes(bytes)).collect();
        let my_slot = pes.partition_point(|&pe| pe < me);
        if my_slot == 0 {
            let connections = own.receive_descriptors(pes.len() - 1)?;
            return lead(pes, connections.into_iter().map(|fd| Connection(fd.into())).collect());
        }
        Ok(Neighbours { pes, my_slot, connections: vec![own] })
    }
}

fn lead(pes: Vec<usize>, connections: Vec<Connection>) -> io::Result<Neighbours> {
    let neighbours = Neighbours { pes, my_slot: 0, connections };
    neighbours.tell_others(bytemuck::cast_slice(&neighbours.pes))?;
    Ok(neighbours)
}

fn greet(address: &SocketAddr, greeting: Greeting) -> io::Result<Connection> {
    let stream = loop {
        match UnixStream::connect_addr(address) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => break result?,
        }
    };
    check_user(&stream)?;
    rustix::io::retry_on_intr(|| {
        rustix::net::send(&stream, bytemuck::bytes_of(&greeting), rustix::net::SendFlags::NOSIGNAL)
    })?;
    Ok(Connection(stream))
}

/// Accepts the job's PEs, up to and including the usher, which greets with `own`.
fn admit(listener: UnixListener, own: Greeting) -> io::Result<Guests> {
    let mut guests = Vec::new();
    loop {
        let (mut stream, _) = listener.accept()?;
        let mut greeting: Greeting = [0; 2];
        stream.set_read_timeout(Some(TIMEOUT))?;
        let greeted = check_user(&stream).and_then(|()| stream.read_exact(bytemuck::bytes_of_mut(&mut greeting)));
        if greeted.is_ok() && greeting[0] == own[0] {
            stream.set_read_timeout(None)?;
            guests.push((greeting[1] as usize, Connection(stream)));
            if greeting == own {
                return Ok(guests);
            }
        }
    }
}

fn check_user(stream: &UnixStream) -> io::Result<()> {
    let same = process::peer_user(stream)? == rustix::process::geteuid().as_raw();
    if same { Ok(()) } else { Err(io::Error::other("they belong to different users")) }
}
