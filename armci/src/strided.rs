//! Strided sections. `count[0]` is the length of a run in bytes, and each level has a count of its own and a stride in bytes.

use std::ffi::{c_int, c_void};

use shmem_core::array::{Action, MAX_DIMS, Shape, Transfer};
use shmem_core::rma::{self, Strides};
use shmem_core::{Ctx, Routine, fail};

use crate::arguments::{Operation, array, length, require};
use crate::transfer::{self, Return};

/// One side of a transfer.
#[derive(Clone, Copy)]
pub struct Side(pub *mut c_void, pub *const c_int);

/// The length of a run, and the counts of the levels. Outer levels with a count of 1 are left out, as Global Arrays passes
/// a level for every dimension of the array, however small the patch.
#[inline(always)]
unsafe fn counts<'a>(r: Routine, op: Operation, count: *const c_int, levels: c_int) -> (usize, &'a [c_int]) {
    #[cold]
    fn bad_levels(r: Routine, levels: c_int) -> ! {
        fail(r, format_args!("stride_levels is {levels}: use 0 to {MAX_DIMS}"))
    }
    if levels as usize > MAX_DIMS {
        bad_levels(r, levels);
    }
    require(r, "count", count);
    let mut counts = std::slice::from_raw_parts(count.add(1), levels as usize);
    while let [inner @ .., 1] = counts {
        counts = inner;
    }
    (op.run(r, "count[0]", *count), counts)
}

/// Calls `work` with the section's shape.
#[inline(always)]
fn with_shape(
    r: Routine,
    run: usize,
    counts: &[c_int],
    stride: impl Fn(usize) -> (isize, isize),
    work: impl FnOnce(&Shape),
) {
    let (mut lengths, mut remote, mut local) = ([0; MAX_DIMS], [0; MAX_DIMS], [0; MAX_DIMS]);
    for (level, &count) in counts.iter().enumerate() {
        lengths[level] = length(r, "a count", count);
        (remote[level], local[level]) = stride(level);
    }
    match &Shape::of_runs(run, &lengths[..counts.len()], &remote[..counts.len()], &local[..counts.len()]) {
        Ok(shape) => work(shape),
        Err(cause) => fail(r, cause),
    }
}

#[inline(always)]
pub unsafe fn section(
    r: Routine,
    op: Operation,
    source: Side,
    dest: Side,
    count: *const c_int,
    levels: c_int,
    proc: c_int,
    when: Return,
) -> c_int {
    match counts(r, op, count, levels) {
        (run, []) => transfer::run(r, op, source.0, dest.0, run, proc, when),
        (run, counts) => several_runs(r, op, source, dest, run, counts, proc, when),
    }
    0
}

#[inline(never)]
unsafe fn several_runs(
    r: Routine,
    op: Operation,
    source: Side,
    dest: Side,
    run: usize,
    counts: &[c_int],
    pe: c_int,
    when: Return,
) {
    let strides =
        [("src_stride", source.1), ("dst_stride", dest.1)].map(|(name, first)| array(r, name, first, counts.len()));
    let ((remote, local), (far, near)) =
        (op.sides(source.0.cast::<u8>(), dest.0.cast()), op.sides(strides[0], strides[1]));
    let action = op.action;
    if let (&[count @ (0..)], Action::Put | Action::Get) = (counts, action)
        && rma::is_near(remote, pe)
        && !local.is_null()
    {
        let blocks = Strides { remote: far[0] as isize, local: near[0] as isize, block: run, count: count as usize };
        return Ctx::DEFAULT.strided(r, action, remote, local, blocks, pe);
    }
    with_shape(
        r,
        run,
        counts,
        |level| (far[level] as isize, near[level] as isize),
        |shape| transfer::start(r, &Transfer { action, remote, local, pattern: shape.pattern(), pe }, when),
    );
}

/// Copies between a section of the caller's and a packed buffer. A get fills the buffer, and a put empties it.
pub unsafe fn pack(
    r: Routine,
    op: Operation,
    Side(section, strides): Side,
    count: *const c_int,
    levels: c_int,
    buffer: *mut u8,
) {
    let (run, counts) = counts(r, op, count, levels);
    let strides = array(r, "stride", strides, counts.len());
    let packed =
        |level: usize| counts[..level].iter().fold(run as isize, |bytes, &count| bytes.saturating_mul(count as isize));
    with_shape(
        r,
        run,
        counts,
        |level| (strides[level] as isize, packed(level)),
        |shape| {
            let pattern = shape.pattern();
            if pattern.is_empty() {
                return;
            }
            require(r, "ptr", section);
            require(r, "buf", buffer);
            pattern.each_run(|in_section, in_buffer| {
                let (spread, packed) = (section.cast::<u8>().offset(in_section), buffer.offset(in_buffer));
                let (dest, source) = if op.is_get() { (packed, spread) } else { (spread, packed) };
                dest.copy_from(source, pattern.run());
            });
        },
    );
}
