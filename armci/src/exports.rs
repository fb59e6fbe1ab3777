//! The entry points that `libarmci` jumps to. Each has its routine's name behind `ferrite_`, and the same parameters, but
//! for a [`Group`] in place of an `ARMCI_Group`.

#![allow(non_snake_case)]

use std::ffi::{c_char, c_int, c_long, c_void};

use shmem_core::{Routine, event};
use shmem_tools::{Call, Operand, Operands, ReturnSlot};

use crate::arguments::Operation;
use crate::collective::{self, SCOPE_ALL};
use crate::completion::{self, Handle};
use crate::group::{self, Group, WORLD};
use crate::mutex::{self, Mutexes};
use crate::session::{self, Mpi};
use crate::strided::{self, Side, section};
use crate::transfer::Return::{Blocking, Early};
use crate::transfer::{self, contiguous};
use crate::vector::{Segments, vector};
use crate::{memory, node};

type Int = c_int;
type Ints = *const c_int;
type Data = *mut c_void;
type Text = *const c_char;

const PUT: Operation = Operation::PUT;
const GET: Operation = Operation::GET;

/// An argument as the tools show it.
trait Shown {
    fn shown(self) -> Operand;
}

macro_rules! shown {
    ($($(<$generic:ident>)? [$type:ty] $value:ident => $operand:expr;)*) => {$(
        impl$(<$generic>)? Shown for $type {
            fn shown(self) -> Operand {
                let $value = self;
                $operand
            }
        }
    )*};
}

shown! {
    [i32] value => Operand::Signed(value.into());
    [i64] value => Operand::Signed(value);
    [usize] value => Operand::Unsigned(value as u64);
    [f32] value => Operand::Single(value);
    [f64] value => Operand::Double(value);
    <T> [*const T] pointer => Operand::Address(pointer.addr());
    <T> [*mut T] pointer => Operand::Address(pointer.addr());
}

/// Exports routines, whose bodies find their own name in `$r`. While a tool is on, each takes a detour that shows it the call.
macro_rules! routines {
    ($r:ident; $($name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(export_name = concat!("ferrite_", stringify!($name)))]
        unsafe extern "C" fn $name($($parameter: $type),*) $(-> $result)? {
            const ROUTINE: Routine = Routine(&stringify!($name));

            #[inline(always)]
            unsafe fn body($r: Routine, $($parameter: $type),*) $(-> $result)? $body

            #[cold]
            #[inline(never)]
            unsafe extern "C" fn detour($($parameter: $type),*) $(-> $result)? {
                static SLOT: ReturnSlot = ReturnSlot::new();
                let operands = Operands { names: concat!($(stringify!($parameter), " "),*), values: &[$($parameter.shown()),*] };
                Call::run(ROUTINE, SLOT.read($name as *const (), &operands), &operands, || body(ROUTINE, $($parameter),*))
            }

            if event::is_on() { detour($($parameter),*) } else { body(ROUTINE, $($parameter),*) }
        }
    )*};
}

/// Exports routines that communicate nothing, or that start or end the tools, which so do not see them.
macro_rules! unobserved {
    ($r:ident; $($name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(export_name = concat!("ferrite_", stringify!($name)))]
        unsafe extern "C" fn $name($($parameter: $type),*) $(-> $result)? {
            let $r = Routine(&stringify!($name));
            $body
        }
    )*};
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ferrite_armci_refuse(routine: Text, cause: Text) -> ! {
    session::refuse(routine, cause)
}

unobserved! { r;
    ARMCI_Init(mpi: *const Mpi) { session::open(r, *mpi) }
    ARMCI_Finalize() { session::close(r) }
    ARMCI_Error(message: Text, code: Int) { session::abort(r, message, code) }
    armci_msg_abort(code: Int) { session::abort(r, std::ptr::null(), code) }
    ARMCI_INIT_HANDLE(handle: *mut Handle) { completion::clear(r, handle) }

    armci_msg_me() -> Int { node::place(r).rank }
    armci_msg_nproc() -> Int { node::place(r).ranks }
    armci_domain_my_id(_domain: Int) -> Int { node::place(r).rank }
    armci_domain_count(_domain: Int) -> Int { node::place(r).ranks }
    armci_domain_nprocs(_domain: Int, _id: Int) -> Int { node::place(r); 1 }
    armci_domain_id(_domain: Int, proc: Int) -> Int { node::same_number(r, proc) }
    armci_domain_glob_proc_id(_domain: Int, id: Int, index: Int) -> Int { node::rank_on(r, id, index) }
    armci_domain_same_id(_domain: Int, proc: Int) -> Int { (node::place(r).rank == proc).into() }
    ARMCI_Same_node(proc: Int) -> Int { (node::place(r).rank == proc).into() }
    armci_msg_bintree(scope: Int, root: *mut Int, up: *mut Int, left: *mut Int, right: *mut Int) {
        node::binary_tree(r, scope, [root, up, left, right])
    }
    ARMCI_Absolute_id(group: Group, rank: Int) -> Int { group::world_rank(r, group, rank) }
    armci_group_members(group: Group, ranks: *mut Int) -> Int { group::members(r, group, ranks) }
    armci_flush() { completion::flush(r) }

    armci_write_strided(ptr: Data, levels: Int, stride: Ints, count: Ints, buf: *mut u8) {
        strided::pack(r, GET, Side(ptr, stride), count, levels, buf)
    }
    armci_read_strided(ptr: Data, levels: Int, stride: Ints, count: Ints, buf: *mut u8) {
        strided::pack(r, PUT, Side(ptr, stride), count, levels, buf)
    }
}

// Memory and groups.
routines! { r;
    ARMCI_Malloc(ptrs: *mut Data, bytes: c_long) -> Int { memory::allocate(r, ptrs, bytes, WORLD) }
    ARMCI_Malloc_group(ptrs: *mut Data, bytes: c_long, group: Group) -> Int { memory::allocate(r, ptrs, bytes, group) }
    ARMCI_Malloc_local(bytes: c_long) -> Data { memory::allocate_local(r, bytes) }
    ARMCI_Free(ptr: Data) -> Int { memory::free(r, ptr, WORLD) }
    ARMCI_Free_group(ptr: Data, group: Group) -> Int { memory::free(r, ptr, group) }
    ARMCI_Free_local(ptr: Data) -> Int { memory::free_local(r, ptr) }

    ARMCI_Group_create(size: Int, ranks: Ints, parent: Group) -> Group { group::create(r, size, ranks, parent) }
    ARMCIX_Group_split(parent: Group, color: Int, key: Int) -> Group { group::split(r, parent, color, key) }
    ARMCI_Group_free(group: Group) { group::free(r, group) }
}

// Contiguous transfers, values and atomics.
routines! { r;
    ARMCI_Put(src: Data, dst: Data, bytes: Int, proc: Int) -> Int { contiguous(r, PUT, src, dst, bytes, proc, Blocking) }
    ARMCI_Get(src: Data, dst: Data, bytes: Int, proc: Int) -> Int { contiguous(r, GET, src, dst, bytes, proc, Blocking) }
    ARMCI_Acc(datatype: Int, scale: Data, src: Data, dst: Data, bytes: Int, proc: Int) -> Int {
        contiguous(r, Operation::accumulate(r, datatype, scale), src, dst, bytes, proc, Blocking)
    }
    ARMCI_NbPut(src: Data, dst: Data, bytes: Int, proc: Int, handle: *mut Handle) -> Int {
        contiguous(r, PUT, src, dst, bytes, proc, Early(handle))
    }
    ARMCI_NbGet(src: Data, dst: Data, bytes: Int, proc: Int, handle: *mut Handle) -> Int {
        contiguous(r, GET, src, dst, bytes, proc, Early(handle))
    }
    ARMCI_NbAcc(datatype: Int, scale: Data, src: Data, dst: Data, bytes: Int, proc: Int, handle: *mut Handle) -> Int {
        contiguous(r, Operation::accumulate(r, datatype, scale), src, dst, bytes, proc, Early(handle))
    }
    ARMCI_Put_flag(src: Data, dst: Data, bytes: Int, flag: *mut Int, value: Int, proc: Int) -> Int {
        contiguous(r, PUT, src, dst, bytes, proc, Blocking);
        transfer::raise_flag(r, flag, value, proc)
    }
    ARMCI_Rmw(op: Int, ploc: Data, prem: Data, value: Int, proc: Int) -> Int {
        transfer::read_modify_write(r, op, ploc, prem, value, proc)
    }
}

macro_rules! values {
    ($($type:ty: $put:ident $early_put:ident $get:ident;)*) => {$(
        routines! { r;
            $put(src: $type, dst: Data, proc: Int) -> Int { transfer::put_value(r, src, dst, proc) }
            $early_put(src: $type, dst: Data, proc: Int) -> Int { transfer::put_value(r, src, dst, proc) }
            $get(src: Data, proc: Int) -> $type { transfer::get_value(r, src, proc) }
        }
    )*};
}

values! {
    i32: ARMCI_PutValueInt ARMCI_NbPutValueInt ARMCI_GetValueInt;
    i64: ARMCI_PutValueLong ARMCI_NbPutValueLong ARMCI_GetValueLong;
    f32: ARMCI_PutValueFloat ARMCI_NbPutValueFloat ARMCI_GetValueFloat;
    f64: ARMCI_PutValueDouble ARMCI_NbPutValueDouble ARMCI_GetValueDouble;
}

// Strided and vector transfers.
routines! { r;
    ARMCI_PutS(src: Data, src_stride: Ints, dst: Data, dst_stride: Ints, count: Ints, levels: Int, proc: Int) -> Int {
        section(r, PUT, Side(src, src_stride), Side(dst, dst_stride), count, levels, proc, Blocking)
    }
    ARMCI_GetS(src: Data, src_stride: Ints, dst: Data, dst_stride: Ints, count: Ints, levels: Int, proc: Int) -> Int {
        section(r, GET, Side(src, src_stride), Side(dst, dst_stride), count, levels, proc, Blocking)
    }
    ARMCI_AccS(
        datatype: Int, scale: Data, src: Data, src_stride: Ints, dst: Data, dst_stride: Ints, count: Ints, levels: Int,
        proc: Int
    ) -> Int {
        let op = Operation::accumulate(r, datatype, scale);
        section(r, op, Side(src, src_stride), Side(dst, dst_stride), count, levels, proc, Blocking)
    }
    ARMCI_NbPutS(
        src: Data, src_stride: Ints, dst: Data, dst_stride: Ints, count: Ints, levels: Int, proc: Int, handle: *mut Handle
    ) -> Int {
        section(r, PUT, Side(src, src_stride), Side(dst, dst_stride), count, levels, proc, Early(handle))
    }
    ARMCI_NbGetS(
        src: Data, src_stride: Ints, dst: Data, dst_stride: Ints, count: Ints, levels: Int, proc: Int, handle: *mut Handle
    ) -> Int {
        section(r, GET, Side(src, src_stride), Side(dst, dst_stride), count, levels, proc, Early(handle))
    }
    ARMCI_NbAccS(
        datatype: Int, scale: Data, src: Data, src_stride: Ints, dst: Data, dst_stride: Ints, count: Ints, levels: Int,
        proc: Int, handle: *mut Handle
    ) -> Int {
        let op = Operation::accumulate(r, datatype, scale);
        section(r, op, Side(src, src_stride), Side(dst, dst_stride), count, levels, proc, Early(handle))
    }
    ARMCI_PutS_flag(
        src: Data, src_stride: Ints, dst: Data, dst_stride: Ints, count: Ints, levels: Int, flag: *mut Int, value: Int,
        proc: Int
    ) -> Int {
        section(r, PUT, Side(src, src_stride), Side(dst, dst_stride), count, levels, proc, Blocking);
        transfer::raise_flag(r, flag, value, proc)
    }

    ARMCI_PutV(iov: *const Segments, len: Int, proc: Int) -> Int { vector(r, PUT, iov, len, proc, Blocking) }
    ARMCI_GetV(iov: *const Segments, len: Int, proc: Int) -> Int { vector(r, GET, iov, len, proc, Blocking) }
    ARMCI_AccV(datatype: Int, scale: Data, iov: *const Segments, len: Int, proc: Int) -> Int {
        vector(r, Operation::accumulate(r, datatype, scale), iov, len, proc, Blocking)
    }
    ARMCI_NbPutV(iov: *const Segments, len: Int, proc: Int, handle: *mut Handle) -> Int {
        vector(r, PUT, iov, len, proc, Early(handle))
    }
    ARMCI_NbGetV(iov: *const Segments, len: Int, proc: Int, handle: *mut Handle) -> Int {
        vector(r, GET, iov, len, proc, Early(handle))
    }
    ARMCI_NbAccV(datatype: Int, scale: Data, iov: *const Segments, len: Int, proc: Int, handle: *mut Handle) -> Int {
        vector(r, Operation::accumulate(r, datatype, scale), iov, len, proc, Early(handle))
    }
}

// Completion and mutexes.
routines! { r;
    ARMCI_Wait(handle: *mut Handle) -> Int { completion::wait(r, handle) }
    ARMCI_Test(handle: *mut Handle) -> Int { completion::test(r, handle) }
    ARMCI_WaitProc(proc: Int) -> Int { completion::fence(r, proc); 0 }
    ARMCI_WaitAll() -> Int { completion::fence_all(r); 0 }
    ARMCI_Fence(proc: Int) { completion::fence(r, proc) }
    ARMCI_AllFence() { completion::fence_all(r) }
    ARMCI_Barrier() { completion::barrier(r) }
    ARMCIX_Progress() { session::progress(r) }

    ARMCI_Create_mutexes(count: Int) -> Int { mutex::create_for_world(r, count) }
    ARMCI_Destroy_mutexes() -> Int { mutex::destroy_for_world(r) }
    ARMCI_Lock(mutex: Int, proc: Int) { mutex::of_world(r).lock(r, mutex, proc) }
    ARMCI_Unlock(mutex: Int, proc: Int) { mutex::of_world(r).unlock(r, mutex, proc) }
    ARMCIX_Create_mutexes_hdl(count: Int, group: Group) -> *mut Mutexes { Box::into_raw(Box::new(Mutexes::create(r, count, group))) }
    ARMCIX_Destroy_mutexes_hdl(set: *mut Mutexes) -> Int {
        mutex::of_handle(r, set).destroy(r);
        drop(Box::from_raw(set));
        0
    }
    ARMCIX_Lock_hdl(set: *mut Mutexes, mutex: Int, proc: Int) { mutex::of_handle(r, set).lock(r, mutex, proc) }
    ARMCIX_Trylock_hdl(set: *mut Mutexes, mutex: Int, proc: Int) -> Int { mutex::of_handle(r, set).try_lock(r, mutex, proc) }
    ARMCIX_Unlock_hdl(set: *mut Mutexes, mutex: Int, proc: Int) { mutex::of_handle(r, set).unlock(r, mutex, proc) }
}

// Collectives. A reduction gives its result to all ranks, even where only rank 0 is promised it.
routines! { r;
    armci_msg_barrier() { collective::barrier(r, WORLD) }
    armci_msg_group_barrier(group: Group) { collective::barrier(r, group) }
    armci_msg_bcast(buffer: Data, len: Int, root: Int) { collective::broadcast(r, SCOPE_ALL, buffer, len, root, WORLD) }
    armci_msg_brdcst(buffer: Data, len: Int, root: Int) { collective::broadcast(r, SCOPE_ALL, buffer, len, root, WORLD) }
    armci_msg_bcast_scope(scope: Int, buffer: Data, len: Int, root: Int) { collective::broadcast(r, scope, buffer, len, root, WORLD) }
    armci_msg_group_bcast_scope(scope: Int, buffer: Data, len: Int, root: Int, group: Group) {
        collective::broadcast(r, scope, buffer, len, root, group)
    }
    armci_msg_reduce(x: Data, n: Int, op: Text, datatype: Int) { collective::reduce_as(r, SCOPE_ALL, x, n, op, datatype, WORLD) }
    armci_msg_reduce_scope(scope: Int, x: Data, n: Int, op: Text, datatype: Int) {
        collective::reduce_as(r, scope, x, n, op, datatype, WORLD)
    }
    armci_msg_gop_scope(scope: Int, x: Data, n: Int, op: Text, datatype: Int) {
        collective::reduce_as(r, scope, x, n, op, datatype, WORLD)
    }
    armci_msg_group_gop_scope(scope: Int, x: Data, n: Int, op: Text, datatype: Int, group: Group) {
        collective::reduce_as(r, scope, x, n, op, datatype, group)
    }
    armci_msg_sel(x: Data, n: Int, op: Text, datatype: Int, contribute: Int) {
        collective::select(r, SCOPE_ALL, x, n, op, datatype, contribute != 0)
    }
    armci_msg_sel_scope(scope: Int, x: Data, n: Int, op: Text, datatype: Int, contribute: Int) {
        collective::select(r, scope, x, n, op, datatype, contribute != 0)
    }
}

macro_rules! reductions {
    ($($type:ty: $on_world:ident $on_group:ident;)*) => {$(
        routines! { r;
            $on_world(x: Data, n: Int, op: Text) { collective::reduce::<$type>(r, SCOPE_ALL, x, n, op, WORLD) }
            $on_group(x: Data, n: Int, op: Text, group: Group) { collective::reduce::<$type>(r, SCOPE_ALL, x, n, op, group) }
        }
    )*};
}

reductions! {
    i32: armci_msg_igop armci_msg_group_igop;
    i64: armci_msg_lgop armci_msg_group_lgop;
    i64: armci_msg_llgop armci_msg_group_llgop;
    f32: armci_msg_fgop armci_msg_group_fgop;
    f64: armci_msg_dgop armci_msg_group_dgop;
}
