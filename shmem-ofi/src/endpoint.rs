//! A reliable endpoint: its limits, its peers, and sleeping on it.

use std::os::fd::RawFd;
use std::ptr::{self, null_mut};

use libfabric_sys::*;

use super::objects::Objects;
use super::provider::{Provider, RmaBy};
use super::{AtomicOp, Error, Offer, check, variables};

/// libfabric sets no bound on names. This is several times the longest in use.
const MAX_NAME_LEN: usize = 256;

/// What a provider can do and what it demands.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most bytes in a send.
    pub max_message: usize,
    /// The most bytes in a write or a read.
    pub max_rma: usize,
    /// The most bytes in a write whose data the provider takes within the call.
    pub max_inject: usize,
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
    /// Registering memory a second time is cheap.
    pub caches_registrations: bool,
    /// Operations cost less if they are posted as a burst.
    pub takes_bursts: bool,
    /// The network is made for HPC, so that a message costs little.
    pub hardware: bool,
    /// Writes and reads do not involve the target's CPU.
    pub hardware_rma: bool,
    /// Reads may be posted. Otherwise gets go in batches.
    pub reads: bool,
    /// When the target can be known to have a write's data.
    pub delivery: Delivery,
    pub order: Order,
}

/// What cannot overtake the data of an earlier write, of any length, from the same endpoint to the same peer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Order {
    pub write_after_write: bool,
    /// So a read's completion proves that the writes before it are in place.
    pub read_after_write: bool,
    pub send_after_write: bool,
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
    pub(super) limits: Limits,
    /// Those that every send, write and read has.
    pub(super) flags: u64,
    pub(super) stray_error: Option<Error>,
}

impl Endpoint {
    /// `peers` is how many addresses are likely to be inserted.
    pub fn open(offer: &Offer, peers: usize) -> Result<Endpoint, Error> {
        Self::open_with(offer, peers, true)
    }

    /// An endpoint on which no receive will be posted. Like any, it has a domain of its own, so it shares no lock,
    /// region or descriptor with another.
    pub fn open_for_rma(offer: &Offer, peers: usize) -> Result<Endpoint, Error> {
        Self::open_with(offer, peers, false)
    }

    fn open_with(offer: &Offer, peers: usize, receives: bool) -> Result<Endpoint, Error> {
        let objects =
            Objects::open(offer, peers, receives).map_err(|error| Error(format!("{}: {error}", offer.interface)))?;
        if offer.atomics {
            require_atomics(&objects, offer)?;
        }
        let limits = limits(&objects, offer);
        Ok(Endpoint { objects, limits, flags: FI_COMPLETION, stray_error: None })
    }

    #[inline]
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Whether receives are to take many messages each, none of which is longer than `message_len`.
    pub(super) fn share_receives(&mut self, message_len: usize) -> bool {
        let (value, len) = (ptr::from_ref(&message_len).cast(), size_of::<usize>());
        self.objects.may_share_receives
            // SAFETY: the option is a `size_t`.
            && unsafe { fi_setopt(self.objects.ep, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, value, len) } == 0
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
    let (traits, order) = (offer.interface.traits(), order(info, offer));
    // SAFETY: as above.
    let inject_size = || option(objects, FI_OPT_INJECT_RMA_SIZE).unwrap_or(unsafe { *info.tx_attr }.inject_size);
    Limits {
        max_message: size_option(FI_OPT_MAX_MSG_SIZE),
        max_rma: size_option(FI_OPT_MAX_RMA_SIZE),
        max_inject: if traits.injects { inject_size() } else { 0 },
        transmit_depth: objects.transmit_depth().min(traits.most_posts),
        receive_depth: objects.receive_depth(),
        pins: objects.demands(FI_MR_ALLOCATED),
        local_regions: objects.demands(FI_MR_LOCAL),
        takes_descriptors: objects.demands(FI_MR_LOCAL) || traits.is_better_without_mr_local,
        caches_registrations: traits.caches_registrations && !variables::forbid_caches(),
        takes_bursts: traits.takes_bursts,
        hardware: traits.class.is_hardware(),
        hardware_rma: match traits.rma_by {
            RmaBy::Adapter => true,
            RmaBy::Processor => false,
            RmaBy::AdapterUnless(names) => {
                names.iter().filter_map(|&name| option::<u8>(objects, name)).max() == Some(0)
            }
        },
        reads: traits.reads_safely,
        delivery: delivery(order, &traits),
        order,
    }
}

/// The orders that both the table and the endpoint claim. None is promised for atomics, so a job that leaves those to
/// the provider has none.
fn order(info: &fi_info, offer: &Offer) -> Order {
    // SAFETY: every `fi_info` has these attributes.
    let endpoint = unsafe { &*info.ep_attr };
    let bits = if offer.atomics { 0 } else { offer.interface.traits().orders & offer.info.orders() };
    Order {
        write_after_write: bits & FI_ORDER_RMA_WAW != 0 && endpoint.max_order_waw_size >= endpoint.max_msg_size,
        read_after_write: bits & FI_ORDER_RMA_RAW != 0 && endpoint.max_order_raw_size >= endpoint.max_msg_size,
        send_after_write: bits & FI_ORDER_SAW != 0,
    }
}

fn delivery(order: Order, traits: &Provider) -> Delivery {
    match (traits.confirms_delivery, order.send_after_write) {
        (true, true) if order.write_after_write => Delivery::Ordered,
        (true, _) => Delivery::Confirmed,
        (false, true) => Delivery::Posted,
        (false, false) => Delivery::PostedUnordered,
    }
}

/// The FI_ATOMIC capability promises no particular operation.
fn require_atomics(objects: &Objects, offer: &Offer) -> Result<(), Error> {
    for (op, datatype) in AtomicOp::STANDARD.into_iter().flat_map(|op| [(op, FI_UINT32), (op, FI_UINT64)]) {
        let kind = if op == AtomicOp::CompareSwap { FI_COMPARE_ATOMIC } else { FI_FETCH_ATOMIC };
        // SAFETY: the domain is open.
        let code = unsafe { fi_query_atomic(objects.domain, datatype, op.code(), &mut Default::default(), kind) };
        check(objects.library(), &format!("{}: fi_query_atomic of {op:?}", offer.interface), code)?;
    }
    Ok(())
}
