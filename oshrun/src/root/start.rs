//! Starts the agents, and tells each what to run.

use std::io::{self, IsTerminal};
use std::rc::Rc;

use anyhow::{Context, Result, bail};

use super::environment;
use super::slurm::{self, Allocation};
use crate::children::FileLimit;
use crate::options::{Options, Reader};
use crate::plan::{Launcher, Plan};
use crate::protocol::{Host, Setup};
use crate::tree::{self, Contact, Orders, Tree};

/// How the agents that are not our own children are reached.
enum Means {
    /// There are none.
    Unneeded,
    Shell {
        allows_tree: bool,
    },
    Slurm(Allocation),
}

pub struct Starter {
    /// In the placement's order.
    hosts: Vec<Host>,
    /// This host's index, if it has PEs.
    own_host: Option<usize>,
    means: Means,
    /// For an agent that is our child, and for the others.
    local_setup: Rc<Setup>,
    remote_setup: Rc<Setup>,
    file_limit: FileLimit,
    has_tried_again: bool,
}

impl Starter {
    pub fn new(options: &Options, plan: &Plan) -> Result<Starter> {
        let placement = &plan.placement;
        let host = |(index, (name, tasks))| Host { index, name, tasks, door: None, legacy: None };
        let hosts: Vec<Host> = placement.hosts.iter().cloned().zip(plan.tasks()).enumerate().map(host).collect();
        let own_host = placement.hosts.iter().position(|host| *host == placement.here);
        let is_alone = own_host.is_some() && hosts.len() == 1;
        let local_setup = Setup {
            size: placement.size(),
            inherited: Vec::new(),
            job_variables: Vec::new(),
            show_placement: options.show_placement,
            profiles: options.tools.profile_folder()?.is_some(),
            forward_input: options.stdin == Reader::First,
            merge_streams: plan.merges_streams(),
            show_prompts: io::stdout().is_terminal() || placement.size() == 1,
            silence_limit: None,
            shell: None,
        };
        let mut remote_setup = local_setup.clone();
        let means = match &plan.launcher {
            Launcher::Slurm if !is_alone || slurm::suits_own_host() => {
                remote_setup.job_variables = slurm::job_variables();
                Means::Slurm(Allocation::read(&placement.here))
            }
            Launcher::Shell(shell) if !is_alone => {
                remote_setup.shell = Some((shell.clone(), environment::working_folder(None).unwrap_or_default()));
                Means::Shell { allows_tree: shell.allows_tree() }
            }
            _ => Means::Unneeded,
        };
        if !matches!(means, Means::Unneeded) {
            remote_setup.inherited = environment::portable_variables();
            remote_setup.silence_limit = environment::network_timeout(plan.exports())?;
        }
        let (local_setup, remote_setup, file_limit) = (local_setup.into(), remote_setup.into(), FileLimit::lift()?);
        Ok(Starter { hosts, own_host, means, local_setup, remote_setup, file_limit, has_tried_again: false })
    }

    /// Call it before starting any thread.
    pub fn start_agents(&self, here: &str) -> Result<Tree> {
        let is_in_step = matches!(&self.means, Means::Slurm(allocation) if allocation.own_node.is_some());
        let forked = self.own_host.filter(|_| !is_in_step);
        #[expect(unsafe_code)]
        // SAFETY: the root has one thread so far, and this contact is its first.
        let own =
            forked.map(|host| unsafe { Contact::forked(self.local_orders(host), self.file_limit) }).transpose()?;
        let mut tree = Tree::new(here)?;
        if let Some(contact) = own {
            tree.add(contact)?;
        }
        let others: Vec<usize> = (0..self.hosts.len()).filter(|&host| Some(host) != forked).collect();
        let branches = match self.means {
            _ if others.is_empty() => Vec::new(),
            Means::Slurm(_) => vec![others],
            Means::Shell { allows_tree: true } => tree::branches(others),
            _ => others.into_iter().map(|host| vec![host]).collect(),
        };
        for branch in branches {
            tree.add(self.reach(&branch)?)?;
        }
        Ok(tree)
    }

    /// Starts the agents of `hosts` in another way if there is one, and returns a line for the user the first time.
    pub fn try_again(
        &mut self,
        tree: &mut Tree,
        hosts: &[usize],
        cause: String,
        by_relay: bool,
    ) -> Result<Option<String>> {
        let remedy = if by_relay {
            // Where one host cannot reach another, the rest of the branch would fail in the same way.
            for &host in hosts {
                self.hosts.get(host).context("a relay names a host that the job does not have")?;
                tree.add(self.reach(&[host])?)?;
            }
            match self.means {
                Means::Slurm(_) => "such agents get steps of their own, which a Slingshot network keeps apart",
                _ => "such agents are started from here (--no-tree-spawn does so at once)",
            }
        } else if let Some(host) = self.own_host.filter(|_| self.hosts.len() == 1) {
            tree.add(Contact::local(self.local_orders(host), self.file_limit)?)?;
            "the PEs start without a step"
        } else {
            bail!(cause);
        };
        Ok((!std::mem::replace(&mut self.has_tried_again, true)).then(|| format!("{cause}; {remedy}")))
    }

    fn local_orders(&self, host: usize) -> Orders {
        Orders { setup: Rc::clone(&self.local_setup), hosts: vec![self.hosts[host].clone()] }
    }

    fn reach(&self, branch: &[usize]) -> Result<Contact> {
        let hosts = branch.iter().map(|&host| self.hosts[host].clone()).collect();
        let mut orders = Orders { setup: Rc::clone(&self.remote_setup), hosts };
        let Means::Slurm(allocation) = &self.means else { return Contact::remote(orders, self.file_limit) };
        let mut nodes = Vec::new();
        for host in &mut orders.hosts {
            let own_node = allocation.own_node.as_ref().filter(|_| self.own_host == Some(host.index));
            host.legacy = own_node.map(|_| slurm::legacy());
            nodes.push(own_node.unwrap_or(&host.name).clone());
        }
        Contact::step(allocation.srun(&nodes)?, nodes, orders, self.file_limit)
    }
}
