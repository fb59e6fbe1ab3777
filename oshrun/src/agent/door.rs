//! How a task of a Slurm step meets its parent.
//!
//! `srun` joins the root to the first task alone. Each other task opens a TCP port, and prints where that is and two
//! secrets. The root passes them down the tree. The task's parent presents the key, and the task answers with the
//! countersign, so neither end says anything to a stranger.

use std::collections::VecDeque;
use std::env;
use std::io::{self, ErrorKind, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::rand::{GetRandomFlags, getrandom};

use crate::events::Waits;
use crate::framing;
use crate::link::Link;
use crate::protocol::{Door, Greeting, Secret};

/// The end of the step ends the wait too. This limit is for a step whose `oshrun` was killed.
const PATIENCE: Duration = Duration::from_secs(600);
/// With more connections than this that have not shown a key, the oldest is dropped.
const MAX_CALLERS: usize = 64;

pub struct Porch {
    pub door: Door,
    listener: TcpListener,
}

struct Caller {
    socket: TcpStream,
    key: Vec<u8>,
}

impl Porch {
    pub fn open() -> io::Result<Porch> {
        let own = own_address();
        let listener = TcpListener::bind((own.unwrap_or(Ipv4Addr::UNSPECIFIED.into()), 0))?;
        listener.set_nonblocking(true)?;
        let address = match own {
            Some(address) => address.to_string(),
            None => nix::unistd::gethostname()?.to_string_lossy().into_owned(),
        };
        let door = Door { address, port: listener.local_addr()?.port(), key: secret()?, countersign: secret()? };
        Ok(Porch { door, listener })
    }

    /// Waits for the caller who has the key, and closes the port.
    pub fn admit_parent(self) -> io::Result<Option<Link>> {
        let deadline = Instant::now() + PATIENCE;
        let mut callers: VecDeque<Caller> = VecDeque::new();
        while Instant::now() < deadline {
            let mut waits = Waits::new();
            waits.readable(self.listener.as_fd(), ());
            callers.iter().for_each(|caller| waits.readable(caller.socket.as_fd(), ()));
            waits.wait(Some(deadline))?;
            // A connection that was reset before we took it is no concern of ours.
            if let Ok((socket, _)) = self.listener.accept() {
                socket.set_nonblocking(true)?;
                callers.push_back(Caller { socket, key: Vec::new() });
            }
            for mut caller in std::mem::take(&mut callers) {
                match caller.shows(&self.door.key) {
                    None => callers.push_back(caller),
                    Some(false) => {}
                    Some(true) => {
                        let mut link = Link::over_socket(caller.socket.into())?;
                        let greeting = Greeting::Admitted { countersign: self.door.countersign };
                        link.send_raw(framing::encode_greeting(&greeting).as_bytes());
                        return Ok(Some(link));
                    }
                }
            }
            if callers.len() > MAX_CALLERS {
                callers.pop_front();
            }
        }
        Ok(None)
    }
}

impl Caller {
    /// Whether the caller has the key, or None if it may yet send the rest.
    fn shows(&mut self, key: &Secret) -> Option<bool> {
        let missing = key.len() - self.key.len();
        match (&self.socket).take(missing as u64).read_to_end(&mut self.key) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            // One comparison of numbers takes the same time wherever the keys differ.
            _ => Some(self.key.as_slice().try_into().map(u128::from_ne_bytes).ok() == Some(u128::from_ne_bytes(*key))),
        }
    }
}

fn secret() -> io::Result<Secret> {
    let mut secret = Secret::default();
    // The kernel never cuts a request of up to 256 bytes short.
    getrandom(&mut secret, GetRandomFlags::empty())?;
    Ok(secret)
}

/// This host's address on the network over which Slurm reaches `srun`, unless that is loopback.
fn own_address() -> Option<IpAddr> {
    let srun: IpAddr = env::var("SLURM_LAUNCH_NODE_IPADDR").ok()?.parse().ok()?;
    let any: IpAddr = if srun.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    // Connecting a datagram socket chooses a route and sends nothing, so any port will do.
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect((srun, 9)).ok()?;
    Some(socket.local_addr().ok()?.ip()).filter(|address| !address.is_loopback())
}
