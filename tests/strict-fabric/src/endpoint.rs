//! An endpoint: what it is bound to, and the rules for a post.

use std::collections::HashMap;

use crate::abi::*;
use crate::info::Info;
use crate::memory::Domain;
use crate::operation::{Flags, Operation, Work};
use crate::personality::{By, Setup};
use crate::receive::Receives;
use crate::settings::{SETTINGS, personality};
use crate::transmit::{Link, Pace, Transmit};
use crate::wire::{Frame, Name, Wires};
use crate::world::Shared;

/// A user that polls this often while `FI_MORE` holds an operation back is waiting for it.
const POLLS_UNDER_MORE: u32 = 100_000;

pub struct Endpoint {
    pub name: Name,
    pub domain: Domain,
    capabilities: u64,
    default_flags: u64,
    inject: usize,
    depth: usize,
    pub order: u64,
    pub vector: Option<usize>,
    pub transmit_queue: Option<usize>,
    pub receive_queue: Option<usize>,
    pub is_selective: bool,
    /// Each counter, with the directions that it counts.
    pub counters: Vec<(usize, u64)>,
    pub wires: Wires,
    pub links: HashMap<Name, Link>,
    /// The peers whose links have something under way.
    pub active: Vec<Name>,
    /// The transmit operations that are not yet complete.
    pub outstanding: usize,
    pub last_number: u64,
    /// Operations with higher numbers wait for a post without `FI_MORE`.
    pub doorbell: u64,
    polls_under_more: u32,
    pub receives: Receives,
    /// Closing a region under an operation is forgiven only on the way to closing the endpoint.
    pub lost_a_region: bool,
}

impl Endpoint {
    pub fn new(index: usize, domain: Domain, info: &Info, shared: &Shared) -> Endpoint {
        let own = personality();
        let name = Name {
            nonce: fastrand::u64(..),
            table: shared.memory.table_address(),
            process: std::process::id(),
            adapter: domain.adapter as u32,
            domain: domain.index as u32,
            endpoint: index as u32,
        };
        Endpoint {
            name,
            domain,
            capabilities: info.info.caps,
            default_flags: info.transmit.op_flags,
            inject: info.transmit.inject_size,
            depth: info.transmit.size,
            order: own.order & if own.orders_on_request { info.transmit.msg_order } else { u64::MAX },
            vector: None,
            transmit_queue: None,
            receive_queue: None,
            is_selective: false,
            counters: Vec::new(),
            wires: Wires::new(&name),
            links: HashMap::new(),
            active: Vec::new(),
            outstanding: 0,
            last_number: 0,
            doorbell: 0,
            polls_under_more: 0,
            receives: Receives::new(info.receive.size),
            lost_a_region: false,
        }
    }

    pub fn uses(&self, queue: usize) -> bool {
        [self.transmit_queue, self.receive_queue].contains(&Some(queue))
    }

    /// Whether something is on its way out.
    pub fn is_busy(&self) -> bool {
        self.wires.has_backlog() || self.active.iter().any(|peer| self.links[peer].has_departures())
    }

    /// Whether the user may sleep, as far as this endpoint goes.
    pub fn is_idle(&self, shared: &Shared) -> bool {
        let needs_polls = !personality().moves_alone || shared.counts.is_counting();
        !(self.receives.can_match() || (needs_polls && self.is_busy()))
    }

    /// Gives the call's result.
    pub fn post(&mut self, shared: &mut Shared, operation: Operation, flags: Flags) -> isize {
        let is_receive = matches!(operation.work, Work::Receive);
        let (flags, may_report) = match flags {
            Flags::Default => (if is_receive { 0 } else { self.default_flags }, true),
            Flags::Given(flags) => (flags, true),
            Flags::Inject => (FI_INJECT, false),
        };
        let reports = may_report && (is_receive || !self.is_selective || flags & FI_COMPLETION != 0);
        self.require_lawful(shared, &operation, flags);
        if reports {
            shared.contexts.require_free(operation.context);
        }

        let outcome = self.admit(shared, &operation, flags);
        if outcome.is_ok() {
            if reports {
                shared.contexts.take(operation.context);
            }
            if is_receive {
                self.receives.post(shared, operation, flags);
            } else {
                self.enqueue(shared, operation, flags, reports);
            }
        }
        // fi_msg(3): a post that fails also sends what FI_MORE has held back.
        if !is_receive && (outcome.is_err() || flags & FI_MORE == 0 || !personality().defers_more) {
            (self.doorbell, self.polls_under_more) = (self.last_number, 0);
        }
        // A sleeper must poll for the operation to move, or learn that a retry may succeed.
        if outcome.is_err() || !self.is_idle(shared) {
            for queue in [self.transmit_queue, self.receive_queue].into_iter().flatten() {
                shared.queue(queue).wake();
            }
        }
        outcome.map_or_else(|code| -code as isize, |()| 0)
    }

    fn require_lawful(&self, shared: &Shared, operation: &Operation, flags: u64) {
        let (own, len) = (personality(), operation.len());
        require!(!self.lost_a_region, "a region was closed under an operation");
        match operation.work {
            Work::Receive => {}
            Work::Send => {
                require!(len <= own.max_message, "a send of {len} bytes exceeds the limit of {}", own.max_message)
            }
            Work::Write(_) | Work::Read(_) => {
                require!(len <= own.max_rma, "a transfer of {len} bytes exceeds the limit of {}", own.max_rma)
            }
            Work::Atomic { .. } => {
                require!(self.capabilities & FI_ATOMIC != 0, "an atomic, though FI_ATOMIC was not asked for")
            }
        }
        let is_lost = own.reads_need_flag && matches!(operation.work, Work::Read(_)) && flags & FI_COMPLETION == 0;
        require!(!is_lost, "a read's flags ask for no completion");
        let lacking = flags & (FI_FENCE | FI_MULTI_RECV) & !self.capabilities;
        require!(lacking == 0, "the flag {lacking:#x} needs a capability that was not asked for");
        let is_injected = flags & FI_INJECT != 0;
        require!(!is_injected || len <= self.inject, "an inject of {len} bytes exceeds the limit of {}", self.inject);
        for (buffer, right) in operation.buffers() {
            if !(is_injected && buffer.descriptor == 0 && right & (FI_SEND | FI_WRITE) != 0) {
                shared.memory.require_local(self.domain, buffer, right);
            }
        }
    }

    fn peer(&self, shared: &Shared, address: fi_addr_t) -> Name {
        let peer = self.vector.and_then(|vector| shared.vectors[vector].get(address as usize));
        *peer.unwrap_or_else(|| crate::broken(format_args!("{address} is no peer's address")))
    }

    /// Decides whether the provider takes an operation. The error is a positive number.
    fn admit(&mut self, shared: &mut Shared, operation: &Operation, flags: u64) -> Result<(), i32> {
        let own = personality();
        let is_full = match operation.work {
            Work::Receive => self.receives.is_full(),
            _ => {
                let peer = self.peer(shared, operation.peer);
                if !self.reach(shared, peer) && own.setup == Setup::Connection {
                    // As `rxm_get_conn` does, each retry looks for the peer's answer.
                    shared.counts.note_poll();
                    self.listen(shared);
                    return Err(FI_EAGAIN);
                }
                self.outstanding >= self.depth
            }
        };
        // A refusal can change the user's route, and so its counts.
        if is_full || (!shared.counts.is_counting() && shared.random.u8(..own.refusal_odds) == 0) {
            return Err(FI_EAGAIN);
        }
        for (buffer, right) in operation.buffers().filter(|_| flags & FI_INJECT == 0) {
            shared.memory.pin_implicitly(self.domain, buffer, right, &mut shared.counts.tally)?;
        }
        Ok(())
    }

    fn enqueue(&mut self, shared: &mut Shared, operation: Operation, flags: u64, reports: bool) {
        let peer = self.peer(shared, operation.peer);
        let tally = &mut shared.counts.tally;
        tally.posts += 1;
        tally.sends += usize::from(matches!(operation.work, Work::Send));
        tally.target_cpu += usize::from(operation.work.by() == By::Processor);
        tally.endpoints.insert(self.name.endpoint as usize);
        tally.bytes.resize(SETTINGS.adapters, 0);
        tally.bytes[self.domain.adapter] += operation.len();

        self.outstanding += 1;
        self.last_number += 1;
        let transmit = Transmit::new(operation, flags, reports, self.last_number, &mut shared.counts);
        self.activate(peer).waiting.push_back(transmit);
    }

    pub fn poll(&mut self, shared: &mut Shared) {
        require!(!self.lost_a_region, "a region was closed under an operation");
        self.polls_under_more += u32::from(self.doorbell < self.last_number);
        require!(self.polls_under_more < POLLS_UNDER_MORE, "no post followed one with FI_MORE");
        self.transmit(shared, Pace::Polled);
        self.listen(shared);
        if let Some(queue) = self.receive_queue {
            self.receives.match_messages(shared, self.domain, queue);
        }
    }

    /// Does what needs this process's CPU.
    fn listen(&mut self, shared: &mut Shared) {
        for (wire, stamp, frame) in self.wires.receive() {
            match frame {
                Frame::Hello(peer) => {
                    self.wires.send(wire, &Frame::Welcome(self.name), stamp);
                    self.note_connected(shared, peer);
                }
                Frame::Welcome(peer) => {
                    shared.counts.observe(stamp);
                    self.note_connected(shared, peer);
                }
                Frame::Message(bytes) => self.receives.arrived.push_back((stamp, bytes)),
                Frame::Request(number, access) => {
                    let answer = shared.processes.as_processor(&self.name, &shared.memory, &access, &mut shared.random);
                    self.wires.send(wire, &Frame::Answer(number, answer), stamp);
                }
                Frame::Answer(number, bytes) => self.note_answer(shared, wire, number, &bytes, stamp),
            }
        }
        self.fail_the_unanswerable(shared);
    }

    /// The operations whose buffers the provider may still touch.
    pub fn operations(&self) -> impl Iterator<Item = &Operation> {
        self.links.values().flat_map(Link::operations).chain(self.receives.operations())
    }

    pub fn close(mut self, shared: &mut Shared) {
        self.transmit(shared, Pace::Closing);
        self.operations().for_each(|operation| shared.contexts.forget(operation.context));
        shared.counts.receives -= self.receives.operations().count();
        shared.counts.connecting -= self.links.values().filter(|link| link.is_connecting()).count();
    }
}
