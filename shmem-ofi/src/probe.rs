//! Finds out which of this host's adapters reach which of another host's, by reading a word through each pair.

use serde::{Deserialize, Serialize};

use super::{Access, Buffer, Endpoint, Error, Interface, Offer, Port, Rma, RmaAddress};
use crate::tracing;

/// How another host calls one of our adapters.
#[derive(Clone, Serialize, Deserialize)]
pub struct Callee {
    interface: Interface,
    name: Vec<u8>,
    address: u64,
    key: u64,
}

struct Adapter {
    /// Its tokens are the buffers that the words land in.
    port: Port<Buffer>,
    callee: Callee,
    /// For each of the port's peers, the other host's adapter, until it has answered or failed.
    awaited: Vec<Option<usize>>,
}

/// An endpoint on each of a host's adapters.
pub struct Probe {
    /// `None` for one that could not be opened.
    adapters: Vec<Option<Adapter>>,
    links: Vec<(usize, usize)>,
}

impl Adapter {
    fn open(offer: &Offer) -> Result<Self, Error> {
        let endpoint = Endpoint::open_for_rma(offer, 1)?;
        let name = endpoint.name()?;
        let mut port = Port::for_rma(endpoint, 64)?;
        let word = port.buffer(8)?.local(8);
        // SAFETY: a port's buffers are never unmapped, and this one is never used again.
        let RmaAddress { address, key } = unsafe { port.register(word.ptr, word.len, Access::Remote) }?.remote();
        Ok(Self {
            port,
            callee: Callee { interface: offer.interface.clone(), name, address, key },
            awaited: Vec::new(),
        })
    }

    fn call(&mut self, index: usize, callee: &Callee) -> Result<(), Error> {
        let buffer = self.port.buffer(8)?;
        let peer = self.port.add_peer(&callee.name)?;
        self.awaited.push(Some(index));
        let remote = RmaAddress { address: callee.address, key: callee.key };
        // SAFETY: the buffer is the token.
        unsafe { self.port.start(peer, Rma::Read, buffer.local(8), remote, buffer) };
        Ok(())
    }
}

impl Probe {
    pub fn open<'a>(offers: impl IntoIterator<Item = &'a Offer>) -> Self {
        let open = |offer| match Adapter::open(offer) {
            Ok(adapter) => Some(adapter),
            Err(error) => {
                tracing::warn!(%error, "an adapter cannot be probed");
                None
            }
        };
        Self { adapters: offers.into_iter().map(open).collect(), links: Vec::new() }
    }

    /// What another host passes to `call`.
    pub fn callees(&self) -> Vec<Option<Callee>> {
        self.adapters.iter().map(|adapter| Some(adapter.as_ref()?.callee.clone())).collect()
    }

    /// Starts the reads. Subnets are kept apart, unless the two hosts have none in common and so must have a router.
    pub fn call(&mut self, callees: &[Option<Callee>]) {
        let theirs = || callees.iter().enumerate().filter_map(|(index, callee)| Some((index, callee.as_ref()?)));
        let are_near = |ours: &Callee, theirs: &Callee| ours.interface.shares_subnet(&theirs.interface);
        let has_neighbour = |ours: &Adapter| theirs().any(|(_, callee)| are_near(&ours.callee, callee));
        let is_routed = !self.adapters.iter().flatten().any(has_neighbour);
        for adapter in self.adapters.iter_mut().flatten() {
            for (index, callee) in theirs() {
                if (is_routed || are_near(&adapter.callee, callee))
                    && let Err(error) = adapter.call(index, callee)
                {
                    tracing::warn!(%error, "{} cannot be called", callee.interface);
                }
            }
        }
    }

    /// Makes progress, for the host that calls this one too. Returns whether all our calls are over.
    pub fn poll(&mut self) -> bool {
        for (ours, adapter) in self.adapters.iter_mut().enumerate() {
            let Some(Adapter { port, awaited, callee }) = adapter else { continue };
            while let Some((peer, _)) = port.next_completed() {
                self.links.extend(awaited[peer].take().map(|theirs| (ours, theirs)));
            }
            if let Some((Some(peer), error)) = port.take_failure()
                && awaited[peer].take().is_some()
            {
                tracing::warn!(%error, "a call from {} has failed", callee.interface);
            }
        }
        self.adapters.iter().flatten().all(|adapter| adapter.awaited.iter().all(Option::is_none))
    }

    /// The pairs of our adapter and the other host's that have answered.
    pub fn links(&self) -> &[(usize, usize)] {
        &self.links
    }

    /// For when no host calls any more.
    pub fn close(self) {
        for adapter in self.adapters.into_iter().flatten() {
            adapter.port.close();
        }
    }
}
