//! The calls that post messages and RMA, and those that read completions. Each trusts libfabric's contract.

use std::ffi::{c_char, c_int, c_void};

use crate::abi::*;
use crate::memory::Buffer;
use crate::objects::enter;
use crate::operation::{Flags, Operation, Target, Work};
use crate::personality::Descriptor;
use crate::settings::personality;

pub type Pointer = *mut c_void;

pub fn messages() -> *mut fi_ops_msg {
    table!(fi_ops_msg: recv = receive, recvmsg = receive_message, send = send, sendmsg = send_message, inject = inject)
}

pub fn rma() -> *mut fi_ops_rma {
    table!(fi_ops_rma: read = read, readmsg = read_message, write = write, writemsg = write_message, inject = inject_write)
}

pub fn completions() -> *mut fi_ops_cq {
    table!(fi_ops_cq: read = read_completions, readerr = read_failure, strerror = describe_failure)
}

pub fn counters() -> *mut CounterCalls {
    table!(CounterCalls: read = read_counter, read_errors = read_counter_errors)
}

pub fn buffer(start: *const c_void, len: usize, descriptor: Pointer) -> Buffer {
    Buffer { start: start as usize, len, descriptor: descriptor as usize }
}

/// A list of one, and what it holds now.
fn list<T>(entry: *const T) -> (Buffer, Vec<u8>) {
    let list = buffer(entry.cast(), if entry.is_null() { 0 } else { size_of::<T>() }, Pointer::default());
    (list, list.load())
}

/// # Safety
/// The arguments follow libfabric's contract, as in every function below.
pub unsafe fn post(endpoint: *mut fid_ep, mut operation: Operation, flags: Flags) -> isize {
    if personality().mode & FI_ASYNC_IOV == 0 {
        operation.lists.clear();
    }
    // SAFETY: the caller's promise.
    let mut call = unsafe { enter(endpoint) };
    let (endpoint, shared) = call.world.endpoint(call.index);
    let code = endpoint.post(shared, operation, flags);
    call.world.hand_over();
    code
}

unsafe fn from_message(work: Work, message: &fi_msg) -> Operation {
    require!(message.iov_count == 1, "{} buffers exceed the limit of 1", message.iov_count);
    // SAFETY: libfabric's contract.
    let (local, descriptor) = unsafe { (*message.msg_iov, message.desc.as_ref().copied().unwrap_or_default()) };
    let local = buffer(local.iov_base, local.iov_len, descriptor);
    let lists = vec![list(message.msg_iov), list(message.desc)];
    Operation { lists, ..Operation::new(work, message.addr, local, message.context as usize) }
}

unsafe fn from_rma_message(work: fn(Target) -> Work, message: &fi_msg_rma) -> Operation {
    let fi_msg_rma { msg_iov, desc, iov_count, addr, rma_iov, rma_iov_count, context, data } = *message;
    require!(rma_iov_count == 1, "{rma_iov_count} targets exceed the limit of 1");
    // SAFETY: libfabric's contract.
    unsafe {
        let work = work(Target { key: (*rma_iov).key, address: (*rma_iov).addr });
        let mut operation = from_message(work, &fi_msg { msg_iov, desc, iov_count, addr, context, data });
        require!((*rma_iov).len == operation.len(), "a transfer's source and destination differ in length");
        operation.lists.push(list(rma_iov));
        operation
    }
}

/// Defines calls that post the operation given, with the flags given.
macro_rules! posts {
    ($($name:ident($($argument:ident: $type:ty),*) = $operation:expr, $flags:expr;)*) => {$(
        unsafe extern "C" fn $name(endpoint: *mut fid_ep, $($argument: $type),*) -> isize {
            // SAFETY: libfabric's contract.
            unsafe { post(endpoint, $operation, $flags) }
        }
    )*};
}
pub(crate) use posts;

posts! {
    receive(start: Pointer, len: usize, desc: Pointer, peer: fi_addr_t, context: Pointer)
        = Operation::new(Work::Receive, peer, buffer(start, len, desc), context as usize), Flags::Default;
    receive_message(message: *const fi_msg, flags: u64) = from_message(Work::Receive, &*message), Flags::Given(flags);

    send(start: *const c_void, len: usize, desc: Pointer, peer: fi_addr_t, context: Pointer)
        = Operation::new(Work::Send, peer, buffer(start, len, desc), context as usize), Flags::Default;
    send_message(message: *const fi_msg, flags: u64) = from_message(Work::Send, &*message), Flags::Given(flags);
    inject(start: *const c_void, len: usize, peer: fi_addr_t)
        = Operation::new(Work::Send, peer, buffer(start, len, Pointer::default()), 0), Flags::Inject;

    read(start: Pointer, len: usize, desc: Pointer, peer: fi_addr_t, address: u64, key: u64, context: Pointer)
        = Operation::new(Work::Read(Target { key, address }), peer, buffer(start, len, desc), context as usize),
        Flags::Default;
    read_message(message: *const fi_msg_rma, flags: u64) = from_rma_message(Work::Read, &*message), Flags::Given(flags);

    write(start: *const c_void, len: usize, desc: Pointer, peer: fi_addr_t, address: u64, key: u64, context: Pointer)
        = Operation::new(Work::Write(Target { key, address }), peer, buffer(start, len, desc), context as usize),
        Flags::Default;
    write_message(message: *const fi_msg_rma, flags: u64) = from_rma_message(Work::Write, &*message), Flags::Given(flags);
    inject_write(start: *const c_void, len: usize, peer: fi_addr_t, address: u64, key: u64)
        = Operation::new(Work::Write(Target { key, address }), peer, buffer(start, len, Pointer::default()), 0),
        Flags::Inject;
}

unsafe extern "C" fn read_completions(cq: *mut fid_cq, entries: Pointer, room: usize) -> isize {
    // SAFETY: libfabric's contract.
    let mut call = unsafe { enter(cq) };
    let (world, queue) = (&mut *call.world, call.index);
    world.poll(|endpoint| endpoint.uses(queue));
    let (size, mut count) = (world.shared.queue(queue).entry_size, 0);
    while count < room
        && let Some(completion) = world.complete(queue, false)
    {
        // SAFETY: there is room for it, and every format is a start of this one.
        unsafe { entries.byte_add(count * size).copy_from((&raw const completion.entry).cast(), size) };
        count += 1;
    }
    match world.shared.queue(queue).completions.front() {
        _ if count > 0 => count as isize,
        Some(first) if first.error != 0 => -(FI_EAVAIL as isize),
        Some(_) => 0,
        None => TRY_AGAIN,
    }
}

unsafe extern "C" fn read_failure(cq: *mut fid_cq, entry: *mut fi_cq_err_entry, _flags: u64) -> isize {
    // SAFETY: libfabric's contract.
    let mut call = unsafe { enter(cq) };
    let Some(failure) = call.world.complete(call.index, true) else { return TRY_AGAIN };
    let (op_context, flags) = (failure.entry.context as Pointer, failure.entry.flags);
    // SAFETY: libfabric's contract.
    unsafe { *entry = fi_cq_err_entry { op_context, flags, err: failure.error, ..Default::default() } };
    1
}

extern "C" fn describe_failure(_: *mut fid_cq, _: c_int, _: *const c_void, _: *mut c_char, _: usize) -> *const c_char {
    c"the peer's endpoint is gone".as_ptr()
}

unsafe extern "C" fn read_counter(counter: *mut fid) -> u64 {
    // SAFETY: libfabric's contract.
    let mut call = unsafe { enter(counter) };
    let (world, index) = (&mut *call.world, call.index);
    world.poll(|endpoint| endpoint.counters.iter().any(|(counter, _)| *counter == index));
    world.shared.counts.observe(world.shared.counters[index].stamp);
    world.shared.counters[index].done
}

unsafe extern "C" fn read_counter_errors(counter: *mut fid) -> u64 {
    // SAFETY: libfabric's contract.
    let call = unsafe { enter(counter) };
    call.world.shared.counters[call.index].failed
}

pub unsafe extern "C" fn try_wait(_: *mut fid_fabric, queues: *mut *mut fid, count: c_int) -> c_int {
    require!(personality().descriptor == Descriptor::Works, "a sleep on a descriptor that no arrival signals");
    for place in 0..count as usize {
        // SAFETY: libfabric's contract.
        let mut call = unsafe { enter(*queues.add(place)) };
        let (world, queue) = (&mut *call.world, call.index);
        let mut endpoints = world.endpoints.iter().flatten().filter(|endpoint| endpoint.uses(queue));
        let are_idle = endpoints.all(|endpoint| endpoint.is_idle(&world.shared));
        if !world.shared.queue(queue).arm(are_idle) {
            return -FI_EAGAIN;
        }
    }
    0
}
