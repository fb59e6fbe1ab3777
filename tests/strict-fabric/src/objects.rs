//! Opening, binding and closing libfabric's objects.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

use parking_lot::{Mutex, MutexGuard};

use crate::abi::*;
use crate::calls::{self, Pointer};
use crate::completions::{Counter, Queue};
use crate::endpoint::Endpoint;
use crate::info::Info;
use crate::memory::Domain;
use crate::personality::{By, Descriptor};
use crate::settings::personality;
use crate::wire::Name;
use crate::world::{self, World};
use crate::{atomics, wire};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Fabric,
    Domain,
    AddressVector,
    CompletionQueue,
    Counter,
    Endpoint,
    Region,
}

/// What an object's `fid.context` points to. It is never freed, so that use after closing is caught. Its cells change
/// only under the world's lock.
struct Object {
    kind: Kind,
    /// Its place in the world's list of its kind. For a region, its descriptor.
    index: usize,
    /// Held during a call, in a domain whose calls `FI_THREAD_DOMAIN` forbids to overlap.
    turn: Option<&'static Mutex<()>>,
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
        unsafe { &*(*object.cast::<fid>()).context.cast::<Object>() }
    }

    fn depend_on(&self, other: &'static Object) {
        require!(other.open.get(), "a call on a closed {:?}", other.kind);
        other.dependents.update(|count| count + 1);
        self.needs.set([self.needs.take(), vec![other]].concat());
    }

    fn call(&'static self) -> Call {
        let overlap = || crate::broken(format_args!("concurrent calls on a domain"));
        let turn = self.turn.map(|turn| turn.try_lock().unwrap_or_else(overlap));
        let world = world::lock();
        require!(self.open.get(), "a call on a closed {:?}", self.kind);
        Call { world, index: self.index, object: self, _turn: turn }
    }
}

/// One of the user's calls on an open object.
pub struct Call {
    pub world: MutexGuard<'static, World>,
    pub index: usize,
    object: &'static Object,
    _turn: Option<MutexGuard<'static, ()>>,
}

/// # Safety
/// `object` was made here.
pub unsafe fn enter<T>(object: *mut T) -> Call {
    // SAFETY: the caller's promise.
    let call = unsafe { Object::of(object) }.call();
    require!(call.object.kind != Kind::Endpoint || call.object.enabled.get(), "the endpoint is not enabled");
    call
}

/// Publishes `public`, which starts with a `fid`, as a new object.
///
/// # Safety
/// `result` is writable.
unsafe fn create<T>(
    kind: Kind,
    index: usize,
    turn: Option<&'static Mutex<()>>,
    public: T,
    result: *mut *mut T,
) -> &'static Object {
    let (open, enabled, needs, dependents) = (Cell::new(true), Cell::new(false), Cell::default(), Cell::new(0));
    let object = &*Box::leak(Box::new(Object { kind, index, turn, open, enabled, needs, dependents }));
    let ops = table!(fi_ops: close = close, bind = bind, control = control);
    // SAFETY: the caller's promise.
    unsafe {
        *result = Box::into_raw(Box::new(public));
        *(*result).cast() = fid { fclass: 0, context: std::ptr::from_ref(object).cast_mut().cast(), ops };
    }
    object
}

impl Call {
    /// Creates an object of the domain that is being called, and gives the code of success.
    ///
    /// # Safety
    /// As for `create`.
    unsafe fn create<T>(&self, kind: Kind, index: usize, public: T, result: *mut *mut T) -> c_int {
        // SAFETY: the caller's promise.
        unsafe { create(kind, index, self.object.turn, public, result) }.depend_on(self.object);
        0
    }
}

/// Gives the new item's index.
fn append<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}

pub unsafe extern "C" fn open_fabric(
    attributes: *mut fi_fabric_attr,
    result: *mut *mut fid_fabric,
    _: Pointer,
) -> c_int {
    let ops = table!(fi_ops_fabric: domain = open_domain, trywait = calls::try_wait);
    // SAFETY: libfabric's contract, as in every function below.
    unsafe {
        if CStr::from_ptr((*attributes).prov_name) != personality().provider {
            return -FI_EACCES;
        }
        create(Kind::Fabric, 0, None, fid_fabric { ops, ..Default::default() }, result);
    }
    0
}

unsafe extern "C" fn open_domain(
    fabric: *mut fid_fabric,
    info: *mut fi_info,
    result: *mut *mut fid_domain,
    _: Pointer,
) -> c_int {
    let ops = table!(fi_ops_domain: av_open = open_av, cq_open = open_cq, cntr_open = open_counter,
        endpoint = open_endpoint, query_atomic = atomics::query);
    let public = fid_domain { ops, mr: table!(fi_ops_mr: reg = register), ..Default::default() };
    // SAFETY: libfabric's contract.
    let (mut call, info) = unsafe { (enter(fabric), Info::read(info)) };
    let opens_shm = personality().opens_shm
        && info.info.caps & (FI_LOCAL_COMM | FI_REMOTE_COMM) != FI_REMOTE_COMM
        && !std::env::var("FI_EFA_ENABLE_SHM_TRANSFER").is_ok_and(|value| value == "0");
    require!(!opens_shm, "FI_LOCAL_COMM makes efa open shm, which takes its descriptor and leaves a file in /dev/shm");

    let index = call.world.domains.len();
    let mr_mode = info.domain.mr_mode | personality().mr_mode;
    call.world.domains.push(Domain { index, adapter: info.adapter(), mr_mode });
    let turn = (info.domain.threading == FI_THREAD_DOMAIN).then(|| &*Box::leak(Box::default()));
    // SAFETY: libfabric's contract.
    unsafe { create(Kind::Domain, index, turn, public, result) }.depend_on(call.object);
    0
}

unsafe extern "C" fn open_av(
    domain: *mut fid_domain,
    _: *mut fi_av_attr,
    result: *mut *mut fid_av,
    _: Pointer,
) -> c_int {
    let public = fid_av { ops: table!(fi_ops_av: insert = insert), ..Default::default() };
    // SAFETY: libfabric's contract.
    unsafe {
        let mut call = enter(domain);
        let index = append(&mut call.world.shared.vectors, Vec::new());
        call.create(Kind::AddressVector, index, public, result)
    }
}

unsafe extern "C" fn open_cq(
    domain: *mut fid_domain,
    attributes: *mut fi_cq_attr,
    result: *mut *mut fid_cq,
    _: Pointer,
) -> c_int {
    // SAFETY: libfabric's contract.
    let (mut call, fi_cq_attr { size, format, .. }) = unsafe { (enter(domain), *attributes) };
    require!(size <= 1 << 20, "a completion queue of {size} entries");
    let entry_size = match format {
        FI_CQ_FORMAT_UNSPEC | FI_CQ_FORMAT_CONTEXT => size_of::<usize>(),
        FI_CQ_FORMAT_MSG => size_of::<fi_cq_msg_entry>(),
        FI_CQ_FORMAT_DATA => size_of::<DataEntry>(),
        _ => return -FI_ENOSYS,
    };
    let index = append(&mut call.world.shared.queues, Some(Queue::new(entry_size)));
    // SAFETY: libfabric's contract.
    unsafe {
        call.create(Kind::CompletionQueue, index, fid_cq { ops: calls::completions(), ..Default::default() }, result)
    }
}

unsafe extern "C" fn open_counter(
    domain: *mut fid_domain,
    _: *mut fi_cntr_attr,
    result: *mut *mut fid_cntr,
    _: Pointer,
) -> c_int {
    // SAFETY: libfabric's contract.
    unsafe {
        let mut call = enter(domain);
        let index = append(&mut call.world.shared.counters, Counter::default());
        call.create(
            Kind::Counter,
            index,
            PublicCounter { fid: fid::default(), calls: calls::counters() },
            result.cast(),
        )
    }
}

unsafe extern "C" fn open_endpoint(
    domain: *mut fid_domain,
    info: *mut fi_info,
    result: *mut *mut fid_ep,
    _: Pointer,
) -> c_int {
    let public = fid_ep {
        ops: table!(fi_ops_ep: getopt = get_option, setopt = set_option),
        cm: table!(fi_ops_cm: getname = get_name),
        msg: calls::messages(),
        rma: calls::rma(),
        atomic: atomics::calls(),
        ..Default::default()
    };
    // SAFETY: libfabric's contract.
    unsafe {
        let mut call = enter(domain);
        let (world, index) = (&mut *call.world, call.index);
        let endpoint = Endpoint::new(world.endpoints.len(), world.domains[index], &Info::read(info), &world.shared);
        let index = append(&mut world.endpoints, Some(endpoint));
        call.create(Kind::Endpoint, index, public, result)
    }
}

unsafe extern "C" fn register(
    domain: *mut fid,
    start: *const c_void,
    len: usize,
    rights: u64,
    _offset: u64,
    key: u64,
    _flags: u64,
    result: *mut *mut fid_mr,
    _: Pointer,
) -> c_int {
    // SAFETY: libfabric's contract.
    let mut call = unsafe { enter(domain) };
    let domain = call.world.domains[call.index];
    let shared = &mut call.world.shared;
    let buffer = calls::buffer(start, len, null_mut());
    let descriptor = match shared.memory.register(domain, buffer, rights, key, &mut shared.counts.tally) {
        Ok(descriptor) => descriptor,
        Err(code) => return -code,
    };
    // A region that must be enabled has its key only then.
    let key = if domain.mr_mode & FI_MR_ENDPOINT == 0 { shared.memory.region(descriptor).key } else { u64::MAX };
    let public = fid_mr { key, mem_desc: descriptor as Pointer, ..Default::default() };
    // SAFETY: libfabric's contract.
    unsafe { call.create(Kind::Region, descriptor, public, result) }
}

unsafe extern "C" fn bind(object: *mut fid, to: *mut fid, flags: u64) -> c_int {
    // SAFETY: libfabric's contract.
    let (object, to) = unsafe { (Object::of(object), Object::of(to)) };
    let mut call = object.call();
    if (object.kind, to.kind) == (Kind::Region, Kind::Endpoint) {
        let domain = call.world.endpoint(to.index).0.domain.index;
        let region = call.world.shared.memory.region(object.index);
        require!(region.domain == domain, "a region was bound to another domain's endpoint");
        region.endpoint = to.index + 1;
    } else if object.kind == Kind::Endpoint {
        let (endpoint, shared) = call.world.endpoint(object.index);
        match to.kind {
            Kind::AddressVector => endpoint.vector = Some(to.index),
            Kind::Counter => endpoint.counters.push((to.index, flags)),
            Kind::CompletionQueue => {
                if !endpoint.uses(to.index) {
                    wire::watch(&shared.queue(to.index).wait_fd, &endpoint.wires.ready, 0);
                }
                if flags & FI_SEND != 0 {
                    endpoint.transmit_queue = Some(to.index);
                    endpoint.is_selective = flags & FI_SELECTIVE_COMPLETION != 0;
                }
                if flags & FI_RECV != 0 {
                    endpoint.receive_queue = Some(to.index);
                }
            }
            _ => return -libc::EINVAL,
        }
    } else {
        return -libc::EINVAL;
    }
    object.depend_on(to);
    0
}

unsafe extern "C" fn control(public: *mut fid, command: c_int, argument: Pointer) -> c_int {
    // SAFETY: libfabric's contract; a region's `fid` is the start of a `fid_mr`.
    unsafe {
        let mut call = Object::of(public).call();
        let (object, shared) = (call.object, &mut call.world.shared);
        match (command as u32, object.kind) {
            (FI_GETWAIT, Kind::CompletionQueue) if personality().descriptor != Descriptor::Absent => {
                *argument.cast() = shared.queue(object.index).wait_fd.as_raw_fd()
            }
            (FI_ENABLE, Kind::Endpoint) => object.enabled.set(true),
            (FI_ENABLE, Kind::Region) => {
                let region = shared.memory.region(object.index);
                require!(region.endpoint != 0, "a region was enabled before it was bound to the endpoint");
                region.enabled = 1;
                (*public.cast::<fid_mr>()).key = region.key;
            }
            _ => return -FI_ENOSYS,
        }
    }
    0
}

unsafe extern "C" fn close(object: *mut fid) -> c_int {
    // SAFETY: libfabric's contract.
    let object = unsafe { Object::of(object) };
    let mut call = object.call();
    let World { shared, endpoints, .. } = &mut *call.world;
    require!(object.dependents.get() == 0, "the {:?} was closed before what is bound to it", object.kind);
    object.open.set(false);
    object.needs.take().iter().for_each(|other| other.dependents.update(|count| count - 1));
    match object.kind {
        Kind::Region => {
            for endpoint in endpoints.iter_mut().flatten() {
                let queues = shared.queues.iter().enumerate().filter(|(index, _)| endpoint.uses(*index));
                let unread = queues.flat_map(|(_, queue)| queue).flat_map(|queue| &queue.completions);
                let operations = endpoint.operations().chain(unread.filter_map(|unread| unread.ends.as_ref()));
                let is_used = operations.flat_map(|one| one.buffers()).any(|(one, _)| one.descriptor == object.index);
                endpoint.lost_a_region |= is_used;
            }
            shared.memory.close(object.index);
        }
        Kind::Endpoint => endpoints[object.index].take().expect("it was open").close(shared),
        Kind::CompletionQueue => {
            for unread in shared.queues[object.index].take().expect("it was open").completions {
                shared.contexts.forget(unread.entry.context);
            }
        }
        _ => {}
    }
    0
}

unsafe extern "C" fn insert(
    av: *mut fid_av,
    names: *const c_void,
    count: usize,
    addresses: *mut fi_addr_t,
    _flags: u64,
    _: Pointer,
) -> c_int {
    // SAFETY: libfabric's contract.
    unsafe {
        let mut call = enter(av);
        let peers = &mut call.world.shared.vectors[call.index];
        for place in 0..count {
            let address = append(peers, names.cast::<Name>().add(place).read_unaligned());
            if !addresses.is_null() {
                *addresses.add(place) = address as fi_addr_t;
            }
        }
    }
    count as c_int
}

unsafe extern "C" fn get_name(endpoint: *mut fid, name: Pointer, len: *mut usize) -> c_int {
    // SAFETY: libfabric's contract.
    unsafe {
        if len.replace(size_of::<Name>()) < size_of::<Name>() {
            return -(FI_ETOOSMALL as c_int);
        }
        let mut call = enter(endpoint);
        name.cast::<Name>().write_unaligned(call.world.endpoint(call.index).0.name);
    }
    0
}

unsafe extern "C" fn get_option(_: *mut fid, _level: c_int, option: c_int, value: Pointer, _: *mut usize) -> c_int {
    let own = personality();
    // SAFETY: libfabric's contract.
    unsafe {
        match option as u32 {
            FI_OPT_MAX_MSG_SIZE => *value.cast() = own.max_message,
            FI_OPT_MAX_RMA_SIZE => *value.cast() = own.max_rma,
            FI_OPT_EFA_EMULATED_WRITE | FI_OPT_EFA_EMULATED_READ if own.provider == c"efa" => {
                *value.cast() = own.rma == By::Processor
            }
            _ => return -FI_ENOPROTOOPT,
        }
    }
    0
}

unsafe extern "C" fn set_option(
    endpoint: *mut fid,
    _level: c_int,
    option: c_int,
    value: *const c_void,
    _: usize,
) -> c_int {
    if option as u32 != FI_OPT_MIN_MULTI_RECV {
        return -FI_ENOPROTOOPT;
    }
    // SAFETY: libfabric's contract.
    unsafe {
        let mut call = Object::of(endpoint).call();
        call.world.endpoint(call.index).0.receives.least_room = *value.cast();
    }
    0
}
