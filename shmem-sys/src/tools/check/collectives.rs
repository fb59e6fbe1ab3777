//! Checks that a team's members make the same call, with buffers that are large enough and a clean `pSync`.

use std::ffi::c_long;
use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;
use shmem_core::diagnostics::{self, symbols};
use shmem_core::{Element, Team, fail};

use super::bounds;
use super::heap::Heap;
use crate::constants::{SHMEM_SYNC_SIZE, SHMEM_SYNC_VALUE};
use crate::tools::buffers::Buffer;
use crate::tools::meaning::{Function as F, Kind, Parameter as P};
use crate::tools::view::View;

/// The operands that must be the same on all members.
const COMMON: [P; 15] = [
    P::Nsums,
    P::Bytes,
    P::Nelems,
    P::Nreduce,
    P::PeRoot,
    P::Dst,
    P::Sst,
    P::Start,
    P::Stride,
    P::Size,
    P::Count,
    P::Xrange,
    P::Alignment,
    P::Hints,
    P::Ptr,
];
/// The functions to which each member gives its own count.
const UNEVEN: [F; 5] = [
    F::CollectiveCollect,
    F::ActiveSetCollect,
    F::PrivateMovementCollect,
    F::PrivateReductionExactDot,
    F::GroupGroupMalloc,
];
const MOST_DESCRIPTION: usize = 1024;

pub unsafe fn check(call: View, team: &Team, heap: &Heap) {
    call.named(P::Psync).inspect(|&psync| check_psync(call, psync, heap));
    let signature = signature(call);
    if team.guard(call.routine()).agree(&signature.to_string()).is_err() {
        report_difference(call, team, signature);
    }
    if call.plan.kind == Kind::Collective {
        call.collective_buffers(team, |buffer| bounds::check(heap, call, buffer));
    }
}

fn signature(call: View) -> u64 {
    let mut hasher = FxHasher::default();
    call.plan.name.hash(&mut hasher);
    for ((name, _), operand) in call.plan.parameters.iter().zip(call.operands) {
        if COMMON.contains(name) && !UNEVEN.contains(&call.plan.function) {
            operand.hash(&mut hasher);
        }
    }
    hasher.finish()
}

/// All members come here. The first that differs from member 0 describes its call, and member 0 ends the job.
unsafe fn report_difference(call: View, team: &Team, signature: u64) -> ! {
    let (r, mut text) = (call.routine(), Vec::new());
    let all = team.guard(r).gather(signature);
    let other = all.iter().position(|&word| word != all[0]).unwrap_or(0) as i32;
    if team.my_pe() == other {
        text = call.describe().into_bytes();
    }
    text.resize(MOST_DESCRIPTION, b' ');
    let buffer = shmem_core::Dst::of(&mut text);
    team.guard(r).broadcast(Element::of::<u8>(), buffer, buffer.src(), other, false);
    if team.my_pe() != 0 {
        diagnostics::park_forever();
    }
    let (pe, theirs) = (team.world_pe(other).unwrap_or(other), String::from_utf8_lossy(&text));
    fail(
        r,
        format_args!(
            "PE {pe} makes a different collective call, {}: all members must give the same routine, root, count and type",
            theirs.trim_end()
        ),
    )
}

/// This library never touches the array, but others keep their state in it.
unsafe fn check_psync(call: View, psync: usize, heap: &Heap) {
    let (r, len) = (call.routine(), SHMEM_SYNC_SIZE * size_of::<c_long>());
    bounds::check(heap, call, Buffer { name: P::Psync, bytes: psync..psync.saturating_add(len), is_remote: false });
    if !diagnostics::is_symmetric(r, psync, len) {
        return;
    }
    for address in (psync..psync + len).step_by(size_of::<c_long>()) {
        let value = (address as *const c_long).read_unaligned();
        if value != SHMEM_SYNC_VALUE {
            let name = symbols::name_of(address, size_of::<c_long>());
            fail(r, format_args!("pSync is dirty, as {name} is {value}: set every element to SHMEM_SYNC_VALUE first"));
        }
    }
}
