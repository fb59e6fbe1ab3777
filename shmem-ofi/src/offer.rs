//! Asking libfabric what this host has.

use std::cmp::Reverse;
use std::ffi::CString;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use libfabric_sys::*;

use super::interface::{self, Interface};
use super::provider::{self, Class};
use super::{Error, check, variables};

/// What the user asked for.
#[derive(Clone, Copy, Default)]
pub struct Query<'a> {
    /// The libfabric to load in place of the system's.
    pub library: Option<&'a Path>,
    /// A full name such as `tcp;ofi_rxm`, its first part, or a fabric such as `efa-direct`.
    pub provider: Option<&'a str>,
    /// Whether the provider must have atomics.
    pub atomics: bool,
}

/// An interface on which an endpoint can be opened.
#[derive(Clone)]
pub struct Offer {
    pub interface: Interface,
    pub(super) info: Arc<Info>,
    pub(super) atomics: bool,
}

impl Offer {
    /// libfabric's, with the major number in the upper 16 bits.
    pub fn release(&self) -> u32 {
        self.info.library.version
    }
}

/// An owned `fi_info`, or a list of them.
pub(super) struct Info {
    pub library: Library,
    pub raw: NonNull<fi_info>,
}

// SAFETY: it is plain heap memory with one owner.
unsafe impl Send for Info {}
// SAFETY: a shared one is only read. An endpoint changes a copy of its own.
unsafe impl Sync for Info {}

impl Info {
    /// Copies one entry, or makes an empty one from null.
    ///
    /// # Safety
    /// `original` is null or from this library.
    pub unsafe fn copy(library: Library, original: *const fi_info) -> Result<Info, Error> {
        // SAFETY: the caller's promise.
        let raw = NonNull::new(unsafe { (library.fi_dupinfo)(original) });
        Ok(Info { library, raw: raw.ok_or_else(|| Error::of_call(&library, "fi_dupinfo", FI_ENOMEM))? })
    }

    pub fn caps(&self) -> u64 {
        // SAFETY: we own it.
        unsafe { self.raw.as_ref() }.caps
    }

    /// The orders that it claims, with those for RMA set where wider ones imply them.
    pub fn orders(&self) -> u64 {
        // SAFETY: we own it, and every `fi_info` has these attributes.
        let bits = unsafe { *self.raw.as_ref().tx_attr }.msg_order;
        let implied = |wide, narrow| if bits & wide != 0 { narrow } else { 0 };
        bits | implied(FI_ORDER_WAW, FI_ORDER_RMA_WAW) | implied(FI_ORDER_RAW, FI_ORDER_RMA_RAW)
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: the library made it, and this is its only owner.
        unsafe { (self.library.fi_freeinfo)(self.raw.as_ptr()) }
    }
}

/// As `offers`, for a job of this many PEs. It first gives libfabric's variables their defaults.
pub fn offers_for_job(query: &Query, pes: usize) -> Result<Vec<Offer>, Error> {
    let defaults = variables::set_defaults(pes);
    let found = offers(query);
    let is_offered = |core| found.iter().flatten().any(|offer| provider::core(&offer.interface.provider) == core);
    let suspects: Vec<_> = defaults.iter().filter(|set| set.variable.may_hide && !is_offered(set.provider)).collect();
    if suspects.is_empty() {
        return found;
    }
    suspects.into_iter().for_each(variables::Setting::take_back);
    offers(query)
}

/// Loads libfabric and lists what suits `query`, best first. The list is never empty.
pub fn offers(query: &Query) -> Result<Vec<Offer>, Error> {
    // SAFETY: the library is the system's, or one that the user vouches for.
    let library = unsafe { Library::load(query.library) }.map_err(|error| Error(error.to_string()))?;
    let (chosen, others): (Vec<_>, Vec<_>) =
        usable(library, query.atomics)?.into_iter().partition(|offer| match query.provider {
            Some(name) => offer.interface.is_named(name),
            None => offer.interface.class() != Class::Datagram,
        });
    if chosen.is_empty() { Err(nothing_suits(query, &others)) } else { Ok(chosen) }
}

fn nothing_suits(query: &Query, others: &[Offer]) -> Error {
    let mut names: Vec<&str> = others.iter().map(|offer| offer.interface.provider.as_str()).collect();
    names.dedup();
    let name = query.provider.map(|name| format!(" {name:?}")).unwrap_or_default();
    let atomics = if query.atomics { " with atomics" } else { "" };
    let mut line = format!("libfabric has no usable provider{name}{atomics} on this host");
    if !names.is_empty() {
        line += &format!("; these can be chosen: {}", names.join(", "));
    }
    if let Ok(filter) = std::env::var("FI_PROVIDER") {
        line += &format!(" (FI_PROVIDER={filter:?} hides the rest)");
    }
    Error(line)
}

/// Everything that can join hosts, best first.
fn usable(library: Library, atomics: bool) -> Result<Vec<Offer>, Error> {
    let mut offers = list(&hints(library, atomics)?, atomics)?;
    let mut wanting: Vec<Interface> =
        offers.iter().filter(|offer| has_wishes(offer)).map(|offer| offer.interface.clone()).collect();
    wanting.dedup_by(|a, b| a.provider == b.provider);
    for interface in wanting {
        // A provider that cannot grant the wishes serves without them.
        for better in list(&wishes(library, atomics, &interface)?, atomics).unwrap_or_default() {
            let is_same = |offer: &&mut Offer| offer.interface == better.interface;
            if let Some(offer) =
                offers.iter_mut().find(is_same).filter(|_| better.interface.provider == interface.provider)
            {
                *offer = better;
            }
        }
    }
    // The sort is stable, and so keeps libfabric's order of other links, which is by speed too.
    offers.sort_by_key(|Offer { interface, .. }| {
        let (rank, is_ipv6) =
            (provider::rank(&interface.provider, &interface.fabric), interface.ip.is_some_and(|ip| ip.is_ipv6()));
        (rank, Reverse(interface.speed), interface.is_loopback(), is_ipv6)
    });
    Ok(offers)
}

/// Whether the table wants something of an adapter that it gives only when asked. Asking all providers at once would
/// hide those that lack it.
fn has_wishes(offer: &Offer) -> bool {
    let traits = offer.interface.traits();
    let lacks_order = !offer.atomics && traits.orders & !offer.info.orders() != 0;
    traits.class.is_hardware() && (lacks_order || traits.has_scarce_receives && offer.info.caps() & FI_MULTI_RECV == 0)
}

/// The hints for one provider, with all that the table wants of it.
fn wishes(library: Library, atomics: bool, interface: &Interface) -> Result<Info, Error> {
    let (owner, traits) = (hints(library, atomics)?, interface.traits());
    let name = CString::new(interface.provider.as_str()).expect("it was a C string");
    // SAFETY: as in `hints`.
    unsafe {
        let hints = &mut *owner.raw.as_ptr();
        hints.caps |= if traits.has_scarce_receives { FI_MULTI_RECV } else { 0 };
        let orders = if atomics { 0 } else { traits.orders };
        ((*hints.tx_attr).msg_order, (*hints.rx_attr).msg_order) = (orders, orders);
        libc::free(std::mem::replace(&mut (*hints.fabric_attr).prov_name, libc::strdup(name.as_ptr())).cast());
    }
    Ok(owner)
}

/// What libfabric offers for these hints, in its own order.
fn list(hints: &Info, atomics: bool) -> Result<Vec<Offer>, Error> {
    let library = hints.library;
    // Below 1.18, efa leaves RDMA off on some devices.
    let api = library.version.min(version(1, 18));
    let mut list = ptr::null_mut();
    // SAFETY: the hints are whole.
    match unsafe { (library.fi_getinfo)(api, ptr::null(), ptr::null(), 0, hints.raw.as_ptr(), &mut list) } {
        code if code == -FI_ENODATA => return Ok(Vec::new()),
        code => check(&library, "fi_getinfo", code)?,
    }
    let _owner = NonNull::new(list).map(|raw| Info { library, raw });

    let prefixes = interface::prefixes();
    let mut offers: Vec<Offer> = Vec::new();
    // SAFETY: `_owner` keeps the list.
    for info in unsafe { std::iter::successors(list.as_ref(), |info| info.next.as_ref()) } {
        // SAFETY: it is from `fi_getinfo`.
        let interface = unsafe { Interface::describe(info, &prefixes) };
        let lacks_atomics = atomics && !interface.traits().has_atomics;
        let repeated = offers.iter().any(|offer| offer.interface == interface);
        if !(interface.class() == Class::Local || interface.is_scoped() || lacks_atomics || repeated) {
            // SAFETY: it is from this library.
            offers.push(Offer { interface, info: Arc::new(unsafe { Info::copy(library, info) }?), atomics });
        }
    }
    Ok(offers)
}

/// What we need, and every duty that we can take on. No ordering is asked for.
fn hints(library: Library, atomics: bool) -> Result<Info, Error> {
    // SAFETY: an empty `fi_info` comes with all its attribute structures. `fi_freeinfo` frees its strings.
    unsafe {
        let owner = Info::copy(library, ptr::null())?;
        let hints = &mut *owner.raw.as_ptr();
        hints.caps = FI_MSG | FI_RMA | if atomics { FI_ATOMIC } else { 0 };
        hints.mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV | FI_RX_CQ_DATA;
        (*hints.ep_attr).type_ = FI_EP_RDM;
        (*hints.tx_attr).op_flags = FI_DELIVERY_COMPLETE;
        let domain = &mut *hints.domain_attr;
        domain.threading = FI_THREAD_DOMAIN;
        domain.data_progress = FI_PROGRESS_MANUAL;
        domain.resource_mgmt = FI_RM_ENABLED;
        domain.mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
        // Asking verbs makes it read the kernel's whole symbol table, even on a host with no device for it.
        if !Path::new("/dev/infiniband").exists() {
            (*hints.fabric_attr).prov_name = libc::strdup(c"^verbs".as_ptr());
        }
        Ok(owner)
    }
}
