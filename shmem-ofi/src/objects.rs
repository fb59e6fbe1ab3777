//! The libfabric objects behind an endpoint, opened in order and closed in reverse.

use std::ffi::c_int;
use std::os::fd::RawFd;
use std::ptr::{self, null_mut};

use libfabric_sys::*;
use rustc_hash::FxHashSet;

use super::leaks;
use super::offer::{Info, Offer};
use super::{Error, check};

/// opx, psm2 and psm3 give `SIZE_MAX` as the depth of their queues.
const MAX_QUEUE_DEPTH: usize = 1 << 16;
/// The receive queue of an endpoint that takes no messages. efa keeps a packet buffer for each entry, and needs some.
const UNUSED_RECEIVE_DEPTH: usize = 256;

/// What is not open is null.
pub struct Objects {
    info: Info,
    fabric: *mut fid_fabric,
    wait_set: *mut fid_wait,
    pub domain: *mut fid_domain,
    pub av: *mut fid_av,
    pub cq: *mut fid_cq,
    pub ep: *mut fid_ep,
    pub wait_fd: Option<RawFd>,
    /// Whether one receive should take many messages. Completions then say where each lies.
    pub may_share_receives: bool,
    must_be_closed: bool,
    pub regions: FxHashSet<*mut fid_mr>,
}

// SAFETY: libfabric's objects belong to no thread.
unsafe impl Send for Objects {}

impl Objects {
    pub fn open(offer: &Offer, peers: usize, receives: bool) -> Result<Objects, Error> {
        let (library, traits) = (offer.info.library, offer.interface.traits());
        let mut this = Objects {
            // SAFETY: it is from this library.
            info: unsafe { Info::copy(library, offer.info.raw.as_ptr()) }?,
            fabric: null_mut(),
            wait_set: null_mut(),
            domain: null_mut(),
            av: null_mut(),
            cq: null_mut(),
            ep: null_mut(),
            wait_fd: None,
            may_share_receives: receives && traits.has_scarce_receives && offer.info.caps() & FI_MULTI_RECV != 0,
            must_be_closed: traits.must_be_closed,
            regions: FxHashSet::default(),
        };
        let info = this.info.raw.as_ptr();
        let check = |call, code| check(&library, call, code);
        // SAFETY: each call gets objects that earlier ones opened.
        unsafe {
            // The hint only chose providers that can confirm delivery; each operation says whether it must. Before
            // release 2.1, opx gives a read a completion only if these flags ask for one.
            (*(*info).tx_attr).op_flags = FI_COMPLETION;
            if !receives {
                (*(*info).rx_attr).size = this.receive_depth().min(UNUSED_RECEIVE_DEPTH);
            }
            if traits.is_better_without_mr_local {
                (*(*info).domain_attr).mr_mode &= !FI_MR_LOCAL;
            }
            if traits.opens_shm {
                (*info).caps = (*info).caps & !FI_LOCAL_COMM | FI_REMOTE_COMM;
            }
            check("fi_fabric", (library.fi_fabric)((*info).fabric_attr, &mut this.fabric, null_mut()))?;
            check("fi_domain", fi_domain(this.fabric, info, &mut this.domain, null_mut()))?;

            if library.version < traits.needs_wait_set_before {
                let mut attributes = fi_wait_attr { wait_obj: FI_WAIT_FD, flags: 0 };
                check("fi_wait_open", fi_wait_open(this.fabric, &mut attributes, &mut this.wait_set))?;
            }
            check("fi_cq_open", this.open_queue(traits.signals_arrivals))?;

            let mut attributes =
                fi_av_attr { type_: (*(*info).domain_attr).av_type, count: peers.max(1), ..Default::default() };
            check("fi_av_open", fi_av_open(this.domain, &mut attributes, &mut this.av, null_mut()))?;
            check("fi_endpoint", leaks::excused(|| fi_endpoint(this.domain, info, &mut this.ep, null_mut())))?;
            check("fi_ep_bind", fi_ep_bind(this.ep, this.av.cast(), 0))?;
            check("fi_ep_bind", fi_ep_bind(this.ep, this.cq.cast(), FI_SEND | FI_RECV))?;
            check("fi_enable", fi_control(this.ep.cast(), FI_ENABLE, null_mut()))?;
        }
        Ok(this)
    }

    /// Opens the completion queue, with a descriptor to sleep on if the provider has one that works.
    fn open_queue(&mut self, signals_arrivals: bool) -> c_int {
        // SAFETY: the domain is open, and the queue is used only once it is too.
        unsafe {
            let size = self.transmit_depth() + self.receive_depth();
            let format = if self.may_share_receives { FI_CQ_FORMAT_DATA } else { FI_CQ_FORMAT_MSG };
            let mut open = |wait_obj| {
                let wait_set = self.wait_set;
                let mut attributes = fi_cq_attr { size, format, wait_obj, wait_set, ..Default::default() };
                fi_cq_open(self.domain, &mut attributes, &mut self.cq, null_mut())
            };
            if !signals_arrivals || open(if self.wait_set.is_null() { FI_WAIT_FD } else { FI_WAIT_SET }) != 0 {
                return open(FI_WAIT_NONE);
            }
            let mut fd: RawFd = -1;
            let found = fi_control(self.cq.cast(), FI_GETWAIT, ptr::from_mut(&mut fd).cast()) == 0;
            self.wait_fd = (found && fd >= 0).then_some(fd);
        }
        0
    }

    /// Whether `wait_fd` is armed: nothing is pending, and what comes next will make it readable.
    pub fn arm(&mut self) -> bool {
        // SAFETY: the objects are open.
        leaks::excused(|| unsafe {
            if self.wait_set.is_null() {
                fi_trywait(self.fabric, &mut self.cq.cast(), 1) == 0
            } else {
                fi_wait(self.wait_set, 0) == -FI_ETIMEDOUT
            }
        })
    }

    /// Closes no more than would otherwise outlive the process.
    pub fn abandon(self) {
        let this = std::mem::ManuallyDrop::new(self);
        if this.must_be_closed {
            // SAFETY: it is open, and never used again.
            unsafe { fi_close(this.ep.cast()) };
        }
    }

    pub fn library(&self) -> &Library {
        &self.info.library
    }

    pub fn info(&self) -> &fi_info {
        // SAFETY: `self.info` owns it.
        unsafe { self.info.raw.as_ref() }
    }

    pub fn transmit_depth(&self) -> usize {
        // SAFETY: every `fi_info` has these attributes.
        unsafe { *self.info().tx_attr }.size.min(MAX_QUEUE_DEPTH)
    }

    pub fn receive_depth(&self) -> usize {
        // SAFETY: as above.
        unsafe { *self.info().rx_attr }.size.min(MAX_QUEUE_DEPTH)
    }

    pub fn domain_attributes(&self) -> &fi_domain_attr {
        // SAFETY: every `fi_info` has them.
        unsafe { &*self.info().domain_attr }
    }

    /// Whether the provider imposes this rule of memory registration.
    pub fn demands(&self, mr_mode: c_int) -> bool {
        self.domain_attributes().mr_mode & mr_mode != 0
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        let objects: [*mut fid; 6] = [
            self.ep.cast(),
            self.av.cast(),
            self.cq.cast(),
            self.wait_set.cast(),
            self.domain.cast(),
            self.fabric.cast(),
        ];
        let regions = self.regions.iter().map(|region| region.cast());
        for object in regions.chain(objects).filter(|object| !object.is_null()) {
            // SAFETY: it is open, and what depends on it has been closed.
            unsafe { fi_close(object) };
        }
    }
}
