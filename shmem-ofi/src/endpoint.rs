//! A reliable endpoint: its limits, its peers, and sleeping on it.

use std::os::fd::RawFd;
use std::ptr::{self, null_mut};

use libfabric_sys::*;

use super::objects::Objects;
use super::provider::{Class, RmaBy};
use super::{AtomicOp, Error, Offer, check};

/// libfabric sets no bound on names. This is several times the longest in use.
const MAX_NAME_LEN: usize = 256;

/// What a provider can do and what it demands.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most bytes in a send.
    pub max_message: usize,
    /// The most bytes in a write or a read.
    pub max_rma: usize,
    /// How many sends, writes, reads and atomics may be outstanding.
    pub transmit_depth: usize,
    /// How many receives may be posted.
    pub receive_depth: usize,
    /// Registering pins the pages, which must then be neither released nor replaced.
    pub pins: bool,
    /// Every local buffer needs the descriptor of a region that holds it.
    pub local_regions: bool,
    /// A descriptor spares the provider work, even if it does not demand one.
    pub takes_descriptors: bool,
    /// The network is made for HPC, so that a message costs little.
    pub hardware: bool,
    /// Writes and reads do not involve the target's CPU.
    pub hardware_rma: bool,
    /// When the target can be known to have a write's data.
    pub delivery: Delivery,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delivery {
    /// At the write's completion.
    Confirmed,
    /// Then, and also before the target sees any later operation.
    Ordered,
    /// Before the target sees a later send. The completion says only that its adapter has the data.
    Posted,
    /// Before the target sees a send that follows the write's completion.
    PostedUnordered,
}

/// A peer, as one endpoint knows it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Address(pub(super) u64);

/// An endpoint with one completion queue. It makes progress only while it is polled.
pub struct Endpoint {
    pub(super) objects: Objects,
    limits: Limits,
}

impl Endpoint {
    /// `peers` is how many addresses are likely to be inserted.
    pub fn open(offer: &Offer, peers: usize) -> Result<Endpoint, Error> {
        let objects = Objects::open(offer, peers).map_err(|error| Error(format!("{}: {error}", offer.interface)))?;
        if offer.atomics {
            require_atomics(&objects, offer)?;
        }
        let limits = limits(&objects, offer);
        Ok(Endpoint { objects, limits })
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// What a peer passes to `insert`.
    pub fn name(&self) -> Result<Vec<u8>, Error> {
        let mut name = vec![0u8; MAX_NAME_LEN];
        let mut len = name.len();
        // SAFETY: the buffer holds `len` bytes.
        self.check("fi_getname", unsafe { fi_getname(self.objects.ep, name.as_mut_ptr().cast(), &mut len) })?;
        name.truncate(len);
        Ok(name)
    }

    /// Makes a peer known. The connection is made on first use, during which posting asks for a retry.
    pub fn insert(&mut self, name: &[u8]) -> Result<Address, Error> {
        let refusal = || Error(format!("fi_av_insert: {name:02x?} is not an address of this provider"));
        // The provider reads as much as it expects, and as an aligned structure.
        let mut padded = [0u64; MAX_NAME_LEN / 8];
        bytemuck::bytes_of_mut(&mut padded).get_mut(..name.len()).ok_or_else(refusal)?.copy_from_slice(name);
        let mut address = 0;
        // SAFETY: `padded` is as long as any name.
        let count = unsafe { fi_av_insert(self.objects.av, padded.as_ptr().cast(), 1, &mut address, 0, null_mut()) };
        self.check("fi_av_insert", count)?;
        if count != 1 {
            return Err(refusal());
        }
        Ok(Address(address))
    }

    /// Becomes readable when there is work for `poll`, provided that `may_sleep` was the last call and gave true.
    /// A write by RDMA hardware makes no such work.
    pub fn wait_fd(&self) -> Option<RawFd> {
        self.objects.wait_fd
    }

    /// False if `poll` should be called first. With no `wait_fd`, true: the caller can only sleep for a time.
    pub fn may_sleep(&mut self) -> bool {
        self.objects.wait_fd.is_none() || self.objects.arm()
    }

    pub(super) fn check(&self, call: &str, code: i32) -> Result<(), Error> {
        check(self.objects.library(), call, code)
    }
}

/// An endpoint's option, if the provider has it.
fn option<T: bytemuck::Pod>(objects: &Objects, name: u32) -> Option<T> {
    let (mut value, mut len) = (T::zeroed(), size_of::<T>());
    // SAFETY: the provider writes at most `len` bytes.
    let code = unsafe { fi_getopt(objects.ep, FI_OPT_ENDPOINT, name, ptr::from_mut(&mut value).cast(), &mut len) };
    (code == 0).then_some(value)
}

fn limits(objects: &Objects, offer: &Offer) -> Limits {
    let info = objects.info();
    // SAFETY: every `fi_info` has these attributes.
    let largest = unsafe { *info.ep_attr }.max_msg_size;
    let size_option = |name| option(objects, name).filter(|&size| size > 0).unwrap_or(largest);
    let traits = offer.interface.traits();
    Limits {
        max_message: size_option(FI_OPT_MAX_MSG_SIZE),
        max_rma: size_option(FI_OPT_MAX_RMA_SIZE),
        transmit_depth: objects.transmit_depth(),
        receive_depth: objects.receive_depth(),
        pins: objects.demands(FI_MR_ALLOCATED),
        local_regions: objects.demands(FI_MR_LOCAL),
        takes_descriptors: objects.demands(FI_MR_LOCAL) || traits.is_better_without_mr_local,
        hardware: traits.class.is_hardware(),
        hardware_rma: match traits.rma_by {
            RmaBy::Adapter => true,
            RmaBy::Processor => false,
            RmaBy::AdapterUnless(name) => option::<u8>(objects, name) == Some(0),
        },
        delivery: delivery(info, offer),
    }
}

fn delivery(info: &fi_info, offer: &Offer) -> Delivery {
    // SAFETY: every `fi_info` has these attributes.
    let (order, endpoint) = unsafe { ((*info.tx_attr).msg_order, &*info.ep_attr) };
    // The bits order only headers. Data follows suit where one thread reads all from one stream. They promise
    // nothing for atomics.
    if !offer.atomics
        && matches!(offer.interface.class(), Class::Stream | Class::LayeredStream)
        && order & FI_ORDER_SAW != 0
        && order & (FI_ORDER_WAW | FI_ORDER_RMA_WAW) != 0
        && endpoint.max_order_waw_size >= endpoint.max_msg_size
    {
        Delivery::Ordered
    } else if !offer.interface.traits().confirms_delivery {
        if order & FI_ORDER_SAW != 0 { Delivery::Posted } else { Delivery::PostedUnordered }
    } else {
        Delivery::Confirmed
    }
}

/// The FI_ATOMIC capability promises no particular operation.
fn require_atomics(objects: &Objects, offer: &Offer) -> Result<(), Error> {
    for (op, datatype) in AtomicOp::ALL.into_iter().flat_map(|op| [(op, FI_UINT32), (op, FI_UINT64)]) {
        let kind = if op == AtomicOp::CompareSwap { FI_COMPARE_ATOMIC } else { FI_FETCH_ATOMIC };
        // SAFETY: the domain is open.
        let code = unsafe { fi_query_atomic(objects.domain, datatype, op.code(), &mut Default::default(), kind) };
        check(objects.library(), &format!("{}: fi_query_atomic of {op:?}", offer.interface), code)?;
    }
    Ok(())
}
