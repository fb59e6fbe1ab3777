//! Opening, binding and closing libfabric's objects.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

use libfabric_sys::*;
use parking_lot::MutexGuard;

use crate::adapter::{self, Link};
use crate::node::Node;
use crate::queues::Queues;
use crate::{MAX_MESSAGE, MAX_RMA, calls, exports, memory};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Fabric,
    Domain,
    AddressVector,
    CompletionQueue,
    Endpoint,
    Region(u64),
}

/// What an object's `fid.context` points to. It is never freed, so that use after closing is caught.
struct Object {
    node: &'static Node,
    kind: Kind,
    open: Cell<bool>,
    enabled: Cell<bool>,
    /// The objects that must outlive this one.
    needs: Cell<Vec<&'static Object>>,
    dependents: Cell<usize>,
}

impl Object {
    /// # Safety
    /// `object` was made by `create`.
    unsafe fn of<T>(object: *mut T) -> &'static Object {
        // SAFETY: the caller's promise.
        let object = unsafe { &*(*object.cast::<fid>()).context.cast::<Object>() };
        require!(object.open.get(), "a call on a closed {:?}", object.kind);
        object
    }

    fn depend_on(&self, other: &'static Object) {
        other.dependents.update(|count| count + 1);
        self.needs.set([self.needs.take(), vec![other]].concat());
    }
}

/// Starts a call on an open object.
///
/// # Safety
/// `object` was made here.
pub unsafe fn enter<T>(object: *mut T) -> (&'static Node, MutexGuard<'static, Queues>) {
    // SAFETY: the caller's promise.
    let object = unsafe { Object::of(object) };
    require!(object.kind != Kind::Endpoint || object.enabled.get(), "the endpoint is not enabled");
    (object.node, object.node.enter())
}

/// Makes a table of calls, with the slots named and the rest empty.
macro_rules! table {
    ($type:ident: $($slot:ident = $function:path),*) => {
        Box::into_raw(Box::new($type { size: size_of::<$type>(), $($slot: Some($function),)* ..Default::default() }))
    };
}

/// Publishes `public`, which starts with a `fid`, as a new object. With no parent it is a new fabric.
///
/// # Safety
/// `parent` is null or was made here, and `result` is writable.
unsafe fn create<P, T>(parent: *mut P, kind: Kind, public: T, result: *mut *mut T) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        let parent = (!parent.is_null()).then(|| Object::of(parent));
        let object = Box::leak(Box::new(Object {
            node: parent.map_or_else(Node::new, |parent| parent.node),
            kind,
            open: Cell::new(true),
            enabled: Cell::new(false),
            needs: Cell::default(),
            dependents: Cell::new(0),
        }));
        parent.inspect(|parent| object.depend_on(parent));
        *result = Box::into_raw(Box::new(public));
        let ops = table!(fi_ops: close = close, bind = bind, control = control);
        *(*result).cast() = fid { fclass: 0, context: std::ptr::from_mut(object).cast(), ops };
    }
    0
}

pub unsafe extern "C" fn open_fabric(
    attributes: *mut fi_fabric_attr,
    result: *mut *mut fid_fabric,
    _: *mut c_void,
) -> c_int {
    // SAFETY: they are from `get_info`.
    if unsafe { CStr::from_ptr((*attributes).prov_name) } != exports::NAME.as_c_str() {
        return -FI_EACCES;
    }
    let ops = table!(fi_ops_fabric: domain = open_domain, trywait = calls::try_wait);
    // SAFETY: libfabric's contract, as in every function below.
    unsafe { create(null_mut::<fid>(), Kind::Fabric, fid_fabric { ops, ..Default::default() }, result) }
}

unsafe extern "C" fn open_domain(
    fabric: *mut fid_fabric,
    info: *mut fi_info,
    result: *mut *mut fid_domain,
    _: *mut c_void,
) -> c_int {
    let ops = table!(fi_ops_domain: av_open = open_av, cq_open = open_cq, endpoint = open_endpoint,
        query_atomic = calls::query_atomic);
    let mr = table!(fi_ops_mr: reg = register);
    // SAFETY: libfabric's contract.
    unsafe {
        if exports::passes_for(&[c"efa"]) {
            require!((*info).caps & FI_LOCAL_COMM == 0, "FI_LOCAL_COMM makes efa leave a file in /dev/shm");
            require!((*(*info).domain_attr).mr_mode & FI_MR_LOCAL == 0, "FI_MR_LOCAL makes efa cache no registrations");
        }
        // Before release 2.1, opx would complete no read.
        require!((*(*info).tx_attr).op_flags & FI_COMPLETION != 0, "the default flags ask for no completions");
        enter(fabric).1.has_atomics = (*info).caps & FI_ATOMIC != 0;
        create(fabric, Kind::Domain, fid_domain { ops, mr, ..Default::default() }, result)
    }
}

unsafe extern "C" fn open_av(
    domain: *mut fid_domain,
    _: *mut fi_av_attr,
    result: *mut *mut fid_av,
    _: *mut c_void,
) -> c_int {
    let av = fid_av { ops: table!(fi_ops_av: insert = insert), ..Default::default() };
    // SAFETY: libfabric's contract.
    unsafe { create(domain, Kind::AddressVector, av, result) }
}

unsafe extern "C" fn open_cq(
    domain: *mut fid_domain,
    attributes: *mut fi_cq_attr,
    result: *mut *mut fid_cq,
    _: *mut c_void,
) -> c_int {
    let ops = table!(fi_ops_cq: read = calls::read_completions, readerr = calls::read_failure,
        strerror = calls::describe_failure);
    // SAFETY: libfabric's contract.
    unsafe {
        if (*attributes).format != FI_CQ_FORMAT_MSG {
            return -FI_ENOSYS;
        }
        require!((*attributes).size <= 1 << 20, "a completion queue of {} entries", (*attributes).size);
        create(domain, Kind::CompletionQueue, fid_cq { ops, ..Default::default() }, result)
    }
}

unsafe extern "C" fn open_endpoint(
    domain: *mut fid_domain,
    _: *mut fi_info,
    result: *mut *mut fid_ep,
    _: *mut c_void,
) -> c_int {
    let endpoint = fid_ep {
        ops: table!(fi_ops_ep: getopt = get_option),
        cm: table!(fi_ops_cm: getname = get_name),
        msg: table!(fi_ops_msg: recv = calls::receive, sendmsg = calls::send),
        rma: table!(fi_ops_rma: read = calls::read, writemsg = calls::write),
        atomic: table!(fi_ops_atomic: readwrite = calls::fetch_atomic, compwrite = calls::compare_atomic),
        ..Default::default()
    };
    // SAFETY: libfabric's contract.
    unsafe { create(domain, Kind::Endpoint, endpoint, result) }
}

unsafe extern "C" fn register(
    domain: *mut fid,
    start: *const c_void,
    len: usize,
    rights: u64,
    _offset: u64,
    _requested_key: u64,
    _flags: u64,
    result: *mut *mut fid_mr,
    _: *mut c_void,
) -> c_int {
    // SAFETY: libfabric's contract.
    unsafe {
        let (node, _call) = enter(domain);
        match node.memory.lock().register(start as usize, len, rights) {
            // The key and the descriptor appear when the region is enabled.
            Ok(key) => create(domain, Kind::Region(key), fid_mr { key: u64::MAX, ..Default::default() }, result),
            Err(code) => -code,
        }
    }
}

unsafe extern "C" fn bind(object: *mut fid, to: *mut fid, _flags: u64) -> c_int {
    // SAFETY: libfabric's contract.
    let (object, to) = unsafe { (Object::of(object), Object::of(to)) };
    let _call = object.node.enter();
    match (object.kind, to.kind) {
        (Kind::Region(key), Kind::Endpoint) => object.node.memory.lock().region(key).bound = true,
        (Kind::Endpoint, Kind::AddressVector | Kind::CompletionQueue) => {}
        _ => return -libc::EINVAL,
    }
    object.depend_on(to);
    0
}

unsafe extern "C" fn control(public: *mut fid, command: c_int, argument: *mut c_void) -> c_int {
    // SAFETY: libfabric's contract; a region's `fid` is the start of a `fid_mr`.
    unsafe {
        let object = Object::of(public);
        let _call = object.node.enter();
        match (command as u32, object.kind) {
            (FI_GETWAIT, Kind::CompletionQueue) => *argument.cast() = object.node.wait_fd.as_raw_fd(),
            (FI_ENABLE, Kind::Endpoint) => {
                object.enabled.set(true);
                adapter::start(object.node);
            }
            (FI_ENABLE, Kind::Region(key)) => {
                let mut memory = object.node.memory.lock();
                require!(memory.region(key).bound, "a region was enabled before it was bound to the endpoint");
                memory.region(key).enabled = true;
                let public = &mut *public.cast::<fid_mr>();
                (public.key, public.mem_desc) = (key, memory::descriptor(key) as *mut c_void);
            }
            _ => return -FI_ENOSYS,
        }
    }
    0
}

unsafe extern "C" fn close(object: *mut fid) -> c_int {
    // SAFETY: libfabric's contract.
    let object = unsafe { Object::of(object) };
    let mut queues = object.node.enter();
    require!(object.dependents.get() == 0, "the {:?} was closed before what is bound to it", object.kind);
    object.open.set(false);
    object.needs.take().iter().for_each(|other| other.dependents.update(|count| count - 1));
    match object.kind {
        Kind::Region(key) => {
            queues.note_closed_region(key);
            object.node.memory.lock().close(key);
        }
        Kind::Endpoint => object.node.close_endpoint(),
        _ => {}
    }
    0
}

unsafe extern "C" fn insert(
    av: *mut fid_av,
    name: *const c_void,
    count: usize,
    address: *mut fi_addr_t,
    _flags: u64,
    _: *mut c_void,
) -> c_int {
    // SAFETY: libfabric's contract.
    unsafe {
        let peers = &mut enter(av).1.peers;
        for index in 0..count {
            *address.add(index) = peers.len() as fi_addr_t;
            peers.push(Link::to(name.cast::<u64>().add(index).read_unaligned()));
        }
    }
    count as c_int
}

unsafe extern "C" fn get_name(endpoint: *mut fid, name: *mut c_void, len: *mut usize) -> c_int {
    // SAFETY: libfabric's contract.
    unsafe {
        if len.replace(size_of::<u64>()) < size_of::<u64>() {
            return -(FI_ETOOSMALL as c_int);
        }
        name.cast::<u64>().write_unaligned(enter(endpoint).0.name);
    }
    0
}

unsafe extern "C" fn get_option(_: *mut fid, _level: c_int, option: c_int, value: *mut c_void, _: *mut usize) -> c_int {
    let size = match option as u32 {
        FI_OPT_MAX_MSG_SIZE => MAX_MESSAGE,
        FI_OPT_MAX_RMA_SIZE => MAX_RMA,
        FI_OPT_EFA_EMULATED_WRITE if exports::passes_for(&[c"efa"]) => {
            // SAFETY: libfabric's contract.
            unsafe { *value.cast() = false };
            return 0;
        }
        _ => return -FI_ENOPROTOOPT,
    };
    // SAFETY: libfabric's contract.
    unsafe { *value.cast() = size };
    0
}
