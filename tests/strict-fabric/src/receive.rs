//! Posted receives, and the messages that wait for them.

use std::collections::VecDeque;

use crate::abi::*;
use crate::completions::Completion;
use crate::counts::Stamp;
use crate::memory::{Buffer, Domain};
use crate::operation::Operation;
use crate::settings::personality;
use crate::world::Shared;

/// How much of a posted buffer is overwritten at once, to show a user who still reads it.
const SCRIBBLE: usize = 8 << 10;

struct Receive {
    operation: Operation,
    is_multiple: bool,
    used: usize,
}

pub struct Receives {
    posted: VecDeque<Receive>,
    depth: usize,
    pub arrived: VecDeque<(Stamp, Vec<u8>)>,
    /// `FI_OPT_MIN_MULTI_RECV`.
    pub least_room: usize,
}

impl Receives {
    pub fn new(depth: usize) -> Receives {
        // The least room is `CXIP_EP_MIN_MULTI_RECV`.
        Receives { posted: VecDeque::new(), depth, arrived: VecDeque::new(), least_room: 64 }
    }

    pub fn is_full(&self) -> bool {
        self.posted.len() >= self.depth
    }

    pub fn can_match(&self) -> bool {
        !self.posted.is_empty() && !self.arrived.is_empty()
    }

    pub fn operations(&self) -> impl Iterator<Item = &Operation> {
        self.posted.iter().map(|receive| &receive.operation)
    }

    pub fn post(&mut self, shared: &mut Shared, operation: Operation, flags: u64) {
        shared.counts.receives += 1;
        let budget = personality().list_entries;
        require!(shared.counts.receives <= budget, "posted receives exceed this PE's {budget} list entries");
        operation.dest.store(&vec![0xa5; operation.dest.len.min(SCRIBBLE)]);
        self.posted.push_back(Receive { operation, is_multiple: flags & FI_MULTI_RECV != 0, used: 0 });
    }

    /// Messages that share a buffer are packed, with no alignment.
    pub fn match_messages(&mut self, shared: &mut Shared, domain: Domain, queue: usize) {
        while let Some(receive) = self.posted.front_mut()
            && let Some((stamp, message)) = self.arrived.pop_front()
        {
            let (whole, context) = (receive.operation.dest, receive.operation.context);
            let (len, room) = (message.len(), whole.len - receive.used);
            require!(len <= room, "a message of {len} bytes met a receive of {room}");
            let place = Buffer { start: whole.start + receive.used, len, ..whole };
            shared.memory.require_local(domain, place, FI_RECV);
            place.store(&message);
            receive.used += len;

            // The address of the data is given only for a shared buffer.
            let buffer = if receive.is_multiple { place.start } else { 0 };
            let entry = DataEntry { context, flags: FI_MSG | FI_RECV, len, buffer, data: 0 };
            let mut completion = Completion { entry, error: 0, stamp, ends: None };
            if !receive.is_multiple || room - len < self.least_room {
                if receive.is_multiple {
                    // fi_cq(3): the release of the buffer may be a completion of its own.
                    if shared.random.bool() {
                        let entry = DataEntry { context, flags: 0, len: 0, buffer: 0, data: 0 };
                        let release = Completion { entry, error: 0, stamp, ends: None };
                        shared.queue(queue).push(std::mem::replace(&mut completion, release));
                    }
                    completion.entry.flags |= FI_MULTI_RECV;
                }
                completion.ends = self.posted.pop_front().map(|receive| receive.operation);
                shared.counts.receives -= 1;
            }
            shared.queue(queue).push(completion);
        }
    }
}
