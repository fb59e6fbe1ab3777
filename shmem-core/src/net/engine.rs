//! The endpoint and everything posted on it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use shmem_ofi::{Address, Completion, Endpoint, Limits, OpContext};

use super::Config;
use super::aggregation::Lane;
use super::buffers::{Buffer, Pool};
use super::link::Link;
use super::regions::Regions;
use super::transfer::Transfer;
use crate::{Routine, fail};

pub const NETWORK: Routine = Routine(&"network");
/// A peer's death shows here first as a broken connection. The launcher gets this long to tell the true cause.
const GRACE: Duration = Duration::from_millis(1500);

/// Something posted, or about to be. Boxed, because the provider keeps its address.
#[repr(C)]
pub struct Operation {
    context: OpContext,
    pe: usize,
    work: Work,
}

pub enum Work {
    Receive(Buffer),
    Send(Buffer, usize),
    Transfer(Transfer),
}

pub struct Engine {
    /// `None` once stopped.
    endpoint: Option<Endpoint>,
    pub limits: Limits,
    pub config: Config,
    pub pool: Pool,
    pub regions: Regions,
    /// In order of first use.
    pub links: Vec<Link>,
    /// For each PE, 0 or one more than its link's index.
    link_numbers: Vec<u32>,
    /// Peers whose links have a backlog.
    stalled: VecDeque<usize>,
    /// Receives to post. They stay boxed between uses.
    #[allow(clippy::vec_box)]
    spare_receives: Vec<Box<Operation>>,
    transmits: usize,
    pub transfers: usize,
    completions: Vec<Completion>,
    /// The armed lanes, but for those that their links hold.
    pub armed: VecDeque<Arc<Lane>>,
    /// How many lanes the links hold.
    pub held_lanes: usize,
    /// How often `has_room` was asked. It grows with the work done, and not with the lanes that wait.
    pub room_checks: u64,
    /// The debugging log shows that count each time that it has doubled.
    logged_checks: u64,
    pub pump_dozes: bool,
    /// Polls since the pump's alarm was last looked at, with more weight for busy ones.
    pub polls_since_look: u64,
    pub patience: Option<Duration>,
    /// Whether every request asks for a response.
    pub confirms_all: bool,
    trouble: Option<(Instant, String)>,
}

// SAFETY: its pointers are to buffers that it owns or that callers keep valid, and are used under one lock.
unsafe impl Send for Engine {}

impl Engine {
    pub fn new(mut endpoint: Endpoint, config: Config, message_len: usize) -> Result<Self, shmem_ofi::Error> {
        let (limits, mut pool) = (endpoint.limits(), Pool::new(message_len));
        let receives = (0..((1 << 20) / message_len).min(limits.receive_depth)).map(|_| {
            let work = Work::Receive(pool.take(&mut endpoint, message_len)?);
            Ok(Box::new(Operation { context: OpContext::default(), pe: config.me, work }))
        });
        let spare_receives = receives.collect::<Result<_, _>>()?;
        let mut engine = Self {
            endpoint: Some(endpoint),
            limits,
            regions: Regions::new(config.target.space, limits.pins),
            links: Vec::new(),
            link_numbers: vec![0; config.pes],
            config,
            pool,
            stalled: VecDeque::new(),
            spare_receives,
            transmits: 0,
            transfers: 0,
            completions: Vec::new(),
            armed: VecDeque::new(),
            held_lanes: 0,
            room_checks: 0,
            logged_checks: 0,
            pump_dozes: false,
            polls_since_look: 0,
            patience: None,
            confirms_all: false,
            trouble: None,
        };
        engine.post_receives();
        Ok(engine)
    }

    /// The endpoint, with the parts that register memory on it. After `stop` the process is ending, so a thread
    /// that still wants it waits for that.
    pub fn parts(&mut self) -> (&mut Endpoint, &mut Pool, &mut Regions) {
        match &mut self.endpoint {
            Some(endpoint) => (endpoint, &mut self.pool, &mut self.regions),
            None => crate::os::threads::park_forever(),
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.endpoint.is_none()
    }

    pub fn stop(&mut self) {
        self.regions.close();
        self.pool.regions.drain(..).for_each(std::mem::forget);
        // Operations may be under way, and some providers hang or crash if closed under them.
        std::mem::forget(self.endpoint.take());
    }

    #[inline]
    pub fn link(&mut self, pe: usize) -> &mut Link {
        if self.link_numbers[pe] == 0 {
            self.add_link(pe);
        }
        &mut self.links[self.link_numbers[pe] as usize - 1]
    }

    #[cold]
    fn add_link(&mut self, pe: usize) {
        let name = self.config.directory.endpoint(pe);
        let address = self.parts().0.insert(&name).unwrap_or_else(|error| fail(NETWORK, error));
        self.links.push(Link::new(pe, address));
        self.link_numbers[pe] = self.links.len() as u32;
    }

    pub fn buffer(&mut self, len: usize) -> Buffer {
        let (endpoint, pool, _) = self.parts();
        pool.take(endpoint, len).unwrap_or_else(|error| fail(NETWORK, error))
    }

    pub fn has_unsent(&self) -> bool {
        !self.armed.is_empty() || self.held_lanes > 0 || !self.stalled.is_empty()
    }

    /// Posts the work now, or after what already waits for this peer.
    pub fn submit(&mut self, pe: usize, work: Work) {
        let backlog = &mut self.link(pe).backlog;
        backlog.push_back(Box::new(Operation { context: OpContext::default(), pe, work }));
        if backlog.len() == 1 && !self.post_backlog(pe) {
            self.stalled.push_back(pe);
        }
    }

    /// Returns whether all of it was accepted.
    fn post_backlog(&mut self, pe: usize) -> bool {
        let address = self.link(pe).address;
        while let Some(operation) = self.link(pe).backlog.pop_front() {
            let refused = if self.transmits < self.limits.transmit_depth {
                self.post(address, operation)
            } else {
                Some(operation)
            };
            if let Some(operation) = refused {
                self.link(pe).backlog.push_front(operation);
                return false;
            }
            self.transmits += 1;
        }
        true
    }

    fn post_receives(&mut self) {
        while let Some(operation) = self.spare_receives.pop() {
            if let Some(refused) = self.post(Address::default(), operation) {
                return self.spare_receives.push(refused);
            }
        }
    }

    /// Hands the operation to the provider, or returns it to be tried again.
    fn post(&mut self, to: Address, operation: Box<Operation>) -> Option<Box<Operation>> {
        let (pe, operation) = (operation.pe, Box::into_raw(operation));
        let (endpoint, pool, _) = self.parts();
        // SAFETY: the operation and its buffers stay in place until `complete`, and start with their context.
        let accepted = unsafe {
            match &(*operation).work {
                Work::Receive(buffer) => endpoint.receive(buffer.local(pool.large_len), operation.cast()),
                Work::Send(buffer, len) => endpoint.send(to, buffer.local(*len), operation.cast()),
                Work::Transfer(transfer) => transfer.post(endpoint, to, operation.cast()),
            }
        };
        let accepted = accepted.map_err(|error| self.report(pe, error)) == Ok(true);
        // SAFETY: the provider did not take it.
        (!accepted).then(|| unsafe { Box::from_raw(operation) })
    }

    /// Handles completions, and retries what was held up. Returns whether anything completed.
    pub fn poll(&mut self) -> bool {
        let Some(endpoint) = &mut self.endpoint else { return false };
        let mut completions = std::mem::take(&mut self.completions);
        if let Err(error) = endpoint.poll(&mut completions) {
            self.report(self.config.me, error);
        }
        let busy = !completions.is_empty();
        completions.drain(..).for_each(|completion| self.complete(completion));
        self.completions = completions;
        self.post_receives();
        self.retry_stalled();
        busy
    }

    /// Stops once the transmit queue is full, so that a poll does not cost a step for every peer that waits for it.
    fn retry_stalled(&mut self) {
        for _ in 0..self.stalled.len() {
            if self.transmits >= self.limits.transmit_depth {
                break;
            }
            let pe = self.stalled.pop_front().expect("the loop has a round for each");
            if !self.post_backlog(pe) {
                self.stalled.push_back(pe);
            }
        }
    }

    fn complete(&mut self, Completion { context, len, error }: Completion) {
        if context.is_null() {
            return;
        }
        // SAFETY: every context that we post starts a leaked operation, which completes once.
        let operation = unsafe { Box::from_raw(context.cast::<Operation>()) };
        if let Work::Receive(buffer) = &operation.work {
            // A receive that fails was not ours, or is reported at its sender.
            if error.is_none() {
                // SAFETY: the provider has filled `len` bytes of the aligned buffer.
                self.receive(unsafe { std::slice::from_raw_parts(buffer.ptr.cast(), len / 8) });
            }
            return self.spare_receives.push(operation);
        }
        self.transmits -= 1;
        match (error, operation.work) {
            (Some(error), work) => {
                // The provider may not have let go of it.
                std::mem::forget(work);
                self.report(operation.pe, error);
            }
            (None, Work::Transfer(transfer)) => self.finish_transfer(operation.pe, transfer),
            (None, Work::Send(buffer, _) | Work::Receive(buffer)) => self.pool.give_back(buffer),
        }
    }

    fn report(&mut self, pe: usize, cause: impl std::fmt::Display) {
        if self.trouble.is_none() && self.patience.is_some() {
            let (peer, us) = (self.config.directory.describe(pe), self.config.directory.describe(self.config.me));
            let line = crate::os::descriptors::explain_failure(self.config.pes, &us, &peer, &cause)
                .unwrap_or_else(|| format!("the link from {us} to {peer} is down: {cause}"));
            self.trouble = Some((Instant::now(), line));
        }
    }

    /// Called about every `period`: has all requests confirmed, and returns the cause if a link is down.
    pub fn watch(&mut self, period: Duration) -> Option<String> {
        let patience = self.patience?;
        if self.room_checks > 2 * self.logged_checks {
            self.logged_checks = self.room_checks;
            tracing::debug!(links = self.links.len(), room_checks = self.room_checks, "the network's work so far");
        }
        self.receipts();
        let mut silent = None;
        for link in &mut self.links {
            silent = silent.or((link.age(period) > patience).then_some(link.pe));
        }
        if let Some(pe) = silent {
            self.report(pe, format_args!("no answer for {} s (SHMEM_NETWORK_TIMEOUT)", patience.as_secs_f64()));
        }
        self.trouble
            .as_ref()
            .filter(|(since, _)| silent.is_some() || since.elapsed() > GRACE)
            .map(|(_, cause)| cause.clone())
    }
}
