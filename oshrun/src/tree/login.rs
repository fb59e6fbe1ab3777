//! What a parent waits for before it gives an agent its orders.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use crate::link::Link;
use crate::protocol::{Greeting, Host, Secret, Setup, ToAgent};

pub struct Orders {
    pub setup: Rc<Setup>,
    /// The agent's own host, and then those below it. For a Slurm step, the greetings decide which host is first.
    pub hosts: Vec<Host>,
}

impl Orders {
    pub fn send(self, link: &mut Link) {
        let mut hosts = self.hosts.into_iter();
        let own = hosts.next().expect("orders are for at least one host");
        hosts.for_each(|host| link.send(&ToAgent::Adopt(host.into())));
        link.send(&ToAgent::Start((Rc::unwrap_or_clone(self.setup), own).into()));
    }
}

/// The greetings that are still to come.
pub enum Awaited {
    Plain,
    Countersign(Secret),
    /// One from each of these Slurm nodes, which are given with their places in the orders.
    Tasks(HashMap<String, usize>),
}

pub struct Login {
    awaited: Awaited,
    /// None if they have been sent ahead, which is safe only if no other agent will be started in this one's place.
    orders: Option<Orders>,
    /// Later orders, which must not overtake the first.
    held: Vec<u8>,
}

impl Login {
    pub fn new(awaited: Awaited, orders: Orders) -> Login {
        Login { awaited, orders: Some(orders), held: Vec::new() }
    }

    pub fn send_orders(&mut self, link: &mut Link) {
        if let Some(orders) = self.orders.take() {
            orders.send(link);
            link.send_raw(&std::mem::take(&mut self.held));
        }
    }

    pub fn send(&mut self, frame: &[u8], link: &mut Link) {
        if self.orders.is_some() { self.held.extend(frame) } else { link.send_raw(frame) }
    }

    /// The name of the host that is to get the orders.
    pub fn first_host(&self) -> Option<&str> {
        self.orders.as_ref().map(|orders| orders.hosts[0].name.as_str())
    }

    /// A Slurm node that has yet to greet.
    pub fn missing_node(&self) -> Option<&str> {
        let Awaited::Tasks(nodes) = &self.awaited else { return None };
        nodes.iter().min_by_key(|&(_, place)| place).map(|(node, _)| node.as_str())
    }

    /// Returns whether this greeting was the last.
    pub fn greet(&mut self, greeting: Greeting) -> Result<bool> {
        match (&mut self.awaited, greeting, &mut self.orders) {
            (Awaited::Plain, Greeting::Plain, _) => Ok(true),
            (Awaited::Countersign(ours), Greeting::Admitted { countersign }, _) if *ours == countersign => Ok(true),
            (Awaited::Tasks(nodes), Greeting::Task { node, door }, Some(Orders { hosts, .. })) => {
                let place = nodes.remove(&node).with_context(|| format!("Slurm started one on {node:?} unasked"))?;
                hosts[place].door = door;
                if nodes.is_empty() {
                    hosts.sort_by_key(|host| host.door.is_some());
                    let readers = hosts.iter().take_while(|host| host.door.is_none()).count();
                    ensure!(readers == 1, "{readers} tasks of the step claim to be its first");
                }
                Ok(nodes.is_empty())
            }
            _ => bail!("it is not the agent that was expected"),
        }
    }
}
