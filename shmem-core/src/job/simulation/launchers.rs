//! Launchers in memory, which count what each PE asks of them. The code above their requests is the real one.

use std::collections::HashMap;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use pmi::pool::{self, Pool};
use pmi::store::{self, PMIX_FAN_IN, Store};
use pmi::text::TextStore;
use pmi::{Error, Gather, Launcher};
use rustix::time::{ClockId, clock_gettime};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Oshrun,
    /// PMI-1 and PMI-2.
    Pmi,
    Pmix,
}

/// What a PE has done from one fence to the next, that one included.
#[derive(Clone, Copy, Default)]
pub struct Phase {
    pub requests: usize,
    pub bytes_put: usize,
    pub bytes_got: usize,
    pub cpu: Duration,
}

pub struct Server {
    protocol: Protocol,
    size: usize,
    fence: Barrier,
    /// Values wait here for the fence.
    unpublished: Mutex<Vec<(String, Vec<u8>)>>,
    table: RwLock<HashMap<String, Vec<u8>>>,
    /// The values of the last fence alone.
    pool: RwLock<Vec<u8>>,
    /// Each PE's, once it has dropped its client.
    pub phases: Mutex<Vec<Vec<Phase>>>,
}

impl Server {
    pub fn new(protocol: Protocol, size: usize) -> Arc<Self> {
        let (fence, phases) = (Barrier::new(size), Mutex::new(vec![Vec::new(); size]));
        let (unpublished, table, pool) = Default::default();
        Arc::new(Self { protocol, size, fence, unpublished, table, pool, phases })
    }

    /// For the PE's own thread, whose CPU time it reads.
    pub fn client(self: &Arc<Self>, rank: usize) -> Box<dyn Launcher> {
        Box::new(Client { server: Arc::clone(self), rank, past: Vec::new(), now: Phase::default(), since: cpu_time() })
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

struct Client {
    server: Arc<Server>,
    rank: usize,
    past: Vec<Phase>,
    now: Phase,
    since: Duration,
}

impl Client {
    fn publish(&mut self, key: &str, value: &[u8]) -> Result<(), Error> {
        self.now.requests += 1;
        self.now.bytes_put += key.len() + value.len();
        self.server.unpublished.lock().push((key.into(), value.into()));
        Ok(())
    }

    fn deliver(&mut self, value: Vec<u8>) -> Vec<u8> {
        self.now.requests += 1;
        self.now.bytes_got += value.len();
        value
    }

    fn look_up(&mut self, key: &str) -> Vec<u8> {
        let value = self.server.table.read()[key].clone();
        self.deliver(value)
    }

    fn end_phase(&mut self) {
        self.past.push(Phase { cpu: cpu_time() - self.since, ..std::mem::take(&mut self.now) });
    }

    fn wait(&mut self) -> Result<(), Error> {
        self.now.requests += 1;
        self.end_phase();
        if self.server.fence.wait().is_leader() {
            let values = std::mem::take(&mut *self.server.unpublished.lock());
            *self.server.pool.write() = values.iter().flat_map(|(_, word)| word.iter().chain(b"\n")).copied().collect();
            self.server.table.write().extend(values);
        }
        self.server.fence.wait();
        self.since = cpu_time();
        Ok(())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.end_phase();
        self.server.phases.lock()[self.rank] = std::mem::take(&mut self.past);
    }
}

impl Pool for Client {
    fn share(&mut self, word: &str) -> Result<(), Error> {
        self.publish("", word.as_bytes())
    }

    fn fence(&mut self) -> Result<(), Error> {
        self.wait()
    }

    fn collect(&mut self) -> Result<Vec<u8>, Error> {
        let pool = self.server.pool.read().clone();
        Ok(self.deliver(pool))
    }
}

impl TextStore for Client {
    fn put(&mut self, key: &str, value: &str) -> Result<(), Error> {
        self.publish(key, value.as_bytes())
    }

    fn fence(&mut self) -> Result<(), Error> {
        self.wait()
    }

    fn get(&mut self, key: &str) -> Result<Option<String>, Error> {
        Ok(String::from_utf8(self.look_up(key)).ok())
    }
}

struct Pmix<'a>(&'a mut Client);

impl Store for Pmix<'_> {
    const FAN_IN: usize = PMIX_FAN_IN;

    fn put(&mut self, rank: usize, key: &str, value: &[u8]) -> Result<(), Error> {
        self.0.publish(&format!("{rank}-{key}"), value)
    }

    fn fence(&mut self) -> Result<(), Error> {
        self.0.wait()
    }

    fn get(&mut self, rank: usize, key: &str) -> Result<Vec<u8>, Error> {
        Ok(self.0.look_up(&format!("{rank}-{key}")))
    }
}

impl Launcher for Client {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.server.size
    }

    fn all_gather(&mut self, gather: &Gather) -> Result<Vec<Vec<u8>>, Error> {
        let (rank, size) = (self.rank, self.server.size);
        match self.server.protocol {
            Protocol::Oshrun => pool::all_gather(self, rank, gather),
            Protocol::Pmi => store::all_gather(self, rank, size, gather),
            Protocol::Pmix => store::all_gather(&mut Pmix(self), rank, size, gather),
        }
    }

    fn abort(&mut self, status: i32) {
        panic!("PE {} aborted with {status}", self.rank);
    }
}
