//! An agent's link to the root, or to the relay above it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::events::Waits;
use crate::link::{Link, Pulse};
use crate::protocol::{ToAgent, ToRoot};

pub struct Parent {
    pub link: Link,
    /// None if the parent may be silent for ever.
    pulse: Option<Pulse>,
    /// The job has been stopped, the root with it.
    suspended: bool,
    is_done: bool,
}

impl Parent {
    pub fn new(link: Link) -> Parent {
        Parent { link, pulse: None, suspended: false, is_done: false }
    }

    pub fn limit_silence(&mut self, limit: Option<Duration>) {
        self.pulse = limit.map(Pulse::new);
    }

    pub fn watch<'a, T: Copy>(&'a self, waits: &mut Waits<'a, T>, token: T) {
        if let Some(input) = self.link.input() {
            waits.readable(input, token);
        }
        if let Some(output) = self.link.output().filter(|_| self.link.backlog() > 0) {
            waits.writable(output, token);
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.pulse.as_ref().map(|pulse| pulse.next_beat)
    }

    /// Reads what has arrived.
    pub fn listen(&mut self) {
        if self.link.fill() {
            self.pulse.iter_mut().for_each(Pulse::heard);
        }
    }

    pub fn next_order(&mut self) -> Result<Option<ToAgent>> {
        let order = self.link.receive().context("the agent cannot read its orders")?;
        if let Some(ToAgent::Signal(number)) = order {
            self.suspended = number == libc::SIGSTOP;
        }
        Ok(order)
    }

    /// Sends the last message. The parent stops reading there, and `srun` would complain of any more.
    pub fn say_done(&mut self) {
        self.link.send(&ToRoot::Done);
        self.is_done = true;
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// Sends heartbeats, and closes the link if the parent has been silent for too long.
    pub fn keep_pulse(&mut self) {
        let Some(pulse) = &mut self.pulse else { return };
        match pulse.beat() {
            Some(_) if self.suspended => pulse.heard(),
            Some(silence) if silence >= pulse.limit => self.link.close(),
            Some(_) if !self.is_done => self.link.send(&ToRoot::Heartbeat),
            _ => {}
        }
    }

    /// Shows signs of life without judging the parent, whose own are not being read.
    pub fn keep_pulse_while_busy(&mut self) {
        self.pulse.iter_mut().for_each(Pulse::heard);
        self.keep_pulse();
        self.link.flush();
    }
}
