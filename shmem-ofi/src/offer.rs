//! Asking libfabric what this host has.

use std::path::Path;
use std::ptr::{self, NonNull};

use libfabric_sys::*;

use super::interface::{self, Interface};
use super::provider::{self, Class};
use super::{Error, check};

/// What the user asked for.
#[derive(Clone, Copy, Default)]
pub struct Query<'a> {
    /// The libfabric to load in place of the system's.
    pub library: Option<&'a Path>,
    /// A full name such as `tcp;ofi_rxm`, or its first part.
    pub provider: Option<&'a str>,
    /// Whether the provider must have atomics.
    pub atomics: bool,
}

/// An interface on which an endpoint can be opened.
pub struct Offer {
    pub interface: Interface,
    pub(super) info: Info,
    pub(super) atomics: bool,
}

/// An owned `fi_info`, or a list of them.
pub(super) struct Info {
    pub library: Library,
    pub raw: NonNull<fi_info>,
}

// SAFETY: it is plain heap memory with one owner.
unsafe impl Send for Info {}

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
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: the library made it, and this is its only owner.
        unsafe { (self.library.fi_freeinfo)(self.raw.as_ptr()) }
    }
}

/// Loads libfabric and lists what suits `query`, best first. The list is never empty.
pub fn offers(query: &Query) -> Result<Vec<Offer>, Error> {
    // SAFETY: the library is the system's, or one that the user vouches for.
    let library = unsafe { Library::load(query.library) }.map_err(|error| Error(error.to_string()))?;
    let (chosen, others): (Vec<_>, Vec<_>) =
        usable(library, query.atomics)?.into_iter().partition(|offer| match query.provider {
            Some(name) => [&offer.interface.provider, provider::core(&offer.interface.provider)]
                .iter()
                .any(|known| known.eq_ignore_ascii_case(name)),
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
    let hints = hints(library, atomics)?;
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
            offers.push(Offer { interface, info: unsafe { Info::copy(library, info) }?, atomics });
        }
    }
    // The sort is stable, and so keeps libfabric's order of links, which is by speed.
    offers.sort_by_key(|Offer { interface, .. }| {
        let is_ipv6 = interface.ip.is_some_and(|ip| ip.is_ipv6());
        (provider::rank(&interface.provider, &interface.fabric), interface.is_loopback(), is_ipv6)
    });
    Ok(offers)
}

/// What we need, and every duty that we can take on. No ordering is asked for.
fn hints(library: Library, atomics: bool) -> Result<Info, Error> {
    // SAFETY: an empty `fi_info` comes with all its attribute structures. `fi_freeinfo` frees its strings.
    unsafe {
        let owner = Info::copy(library, ptr::null())?;
        let hints = &mut *owner.raw.as_ptr();
        hints.caps = FI_MSG | FI_RMA | if atomics { FI_ATOMIC } else { 0 };
        hints.mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV;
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
