//! The `sync` statements, events, locks and `critical`.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

use shmem_core::atomic::Atomic;
use shmem_core::lock::{self, PlacedLock};
use shmem_core::{BadList, Routine, job, wait};

use crate::coarray::{self, Coarray, Contents};
use crate::image::image;
use crate::status::{LOCKED, LOCKED_OTHER_IMAGE, MISUSE, Result, STOPPED_IMAGE, Status, UNLOCKED, error, stopped};
use crate::team;

/// How often an image that waits for an event asks whether anyone is left to post it.
const LOOK_FOR_STOPPED: Duration = Duration::from_millis(250);
/// Lists of images up to this length need no allocation.
const SHORT_LIST: usize = 32;

#[inline(always)]
unsafe fn all(r: Routine, status: Status) {
    let team = team::current();
    // The `allocate` has reported the stopped image through its own `stat=`, which the compiler does not pass again.
    if !(coarray::ends_allocation() && team.has_stopped_image()) {
        status.report(r, team.barrier(r));
    }
}

entry! {
    "sync all" as r: fn sync_all(stat: *mut i32, errmsg: *mut u8, len: usize) {
        all(r, Status::new(stat, errmsg, len));
    }
}

entry! {
    "sync all" as r: fn sync_all_before_16(stat: *mut i32, errmsg: *const *mut u8, len: usize) {
        all(r, Status::indirect(stat, errmsg, len));
    }
}

/// A negative `count` stands for all images.
#[inline(always)]
unsafe fn images(r: Routine, count: i32, indices: *const i32) -> Result {
    let (team, mut short, mut long) = (team::current(), [0; SHORT_LIST], Vec::new());
    let len = usize::try_from(count).unwrap_or(team.pes.len());
    if len > SHORT_LIST {
        long.resize(len, 0);
    }
    let ranks = short.get_mut(..len).unwrap_or(&mut long);
    for (place, rank) in ranks.iter_mut().enumerate() {
        *rank = if count < 0 { place as i32 } else { indices.add(place).read().wrapping_sub(1) };
    }
    image().end_segment(r);
    let mut departed = None;
    match team.core().sync_with(r, ranks, |partner| departed = Some(partner.pe)) {
        Ok(()) => departed.map_or(Ok(()), stopped),
        Err(BadList::Unknown { pe, .. }) => team.pe(pe.wrapping_add(1)).map(drop),
        Err(BadList::Repeated(pe)) => error(MISUSE, format_args!("image {} is repeated: name each image once", pe + 1)),
        Err(other) => error(MISUSE, other),
    }
}

entry! {
    "sync images" as r: fn sync_images(count: i32, indices: *const i32, stat: *mut i32, errmsg: *mut u8, len: usize) {
        Status::new(stat, errmsg, len).report(r, images(r, count, indices));
    }
}

entry! {
    "sync images" as r: fn sync_images_before_16(
        count: i32, indices: *const i32, stat: *mut i32, errmsg: *const *mut u8, len: usize,
    ) {
        Status::indirect(stat, errmsg, len).report(r, images(r, count, indices));
    }
}

entry! {
    /// It cannot fail, so the form of `errmsg=` does not matter.
    "sync memory" as r: fn sync_memory(stat: *mut i32) {
        image().end_segment(r);
        // Pairs with the same fence on an image that does the converse.
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        Status::of(stat).report(r, Ok(()));
    }
}

/// The word of an event or a lock.
#[inline(always)]
unsafe fn word<T>(r: Routine, token: *const Coarray, element: usize) -> *mut T {
    coarray::of(r, token).address(r, element.wrapping_mul(size_of::<T>()), size_of::<T>()).cast()
}

entry! {
    "event post" as r: fn event_post(
        token: *const Coarray, element: usize, index: i32, stat: *mut i32, errmsg: *mut u8, len: usize,
    ) {
        let Some(pe) = Status::new(stat, errmsg, len).report(r, team::current().pe_or_own(index)) else { return };
        let image = image();
        image.end_segment_towards(r, pe);
        image.ctx().atomic(r, Atomic::Add(1i64), word(r, token, element), pe);
        image.ctx().flush(r);
    }
}

entry! {
    "event wait" as r: fn event_wait(
        token: *const Coarray, element: usize, until_count: i32, stat: *mut i32, errmsg: *mut u8, len: usize,
    ) {
        let (image, event, wanted) = (image(), word(r, token, element), i64::from(until_count.max(1)));
        image.begin_segment();
        let result = await_posts(r, AtomicI64::from_ptr(event), wanted);
        if Status::new(stat, errmsg, len).report(r, result).is_some() {
            image.ctx().fetch_atomic(r, Atomic::Add(-wanted), event, image.pe);
        }
    }
}

#[inline(always)]
fn await_posts(r: Routine, event: &AtomicI64, wanted: i64) -> Result {
    // Acquire pairs with the fence before a post.
    let has_enough = || event.load(Acquire) >= wanted;
    let (mut polls, mut last_look, mut running) = (0u32, None, 0);
    let pes = job::n_pes(r);
    wait::until(r, || {
        if has_enough() {
            return true;
        }
        // Reading the clock takes longer than a poll.
        polls = polls.wrapping_add(1);
        if polls.is_multiple_of(16) && last_look.get_or_insert_with(Instant::now).elapsed() > LOOK_FOR_STOPPED {
            running = (running..pes).find(|&pe| pe != image().pe && !job::has_left(r, pe)).unwrap_or(pes);
            last_look = None;
        }
        running == pes
    });
    // An image completes its posts before it stops.
    if has_enough() {
        Ok(())
    } else {
        error(STOPPED_IMAGE, "no other image is running: post the event before they stop")
    }
}

entry! {
    "event_query" as r: fn event_query(token: *const Coarray, element: usize, index: i32, count: *mut i32, stat: *mut i32) {
        let Some(pe) = Status::of(stat).report(r, team::current().pe_or_own(index)) else { return count.write(-1) };
        let posts: i64 = image().ctx().fetch_atomic(r, Atomic::Fetch, word(r, token, element), pe);
        count.write(posts.min(i32::MAX.into()) as i32);
        if posts == 0 {
            wait::idle(r);
        }
    }
}

/// The word of a lock, and its PE. A `critical` construct has one lock for the images of all teams.
#[inline(always)]
unsafe fn find_lock(r: Routine, token: *const Coarray, element: usize, index: i32) -> Result<(*mut u64, i32)> {
    let is_critical = coarray::of(r, token).place.contents == Contents::Critical;
    Ok((word(r, token, element), if is_critical { 0 } else { team::current().pe_or_own(index)? }))
}

#[cold]
fn lock_error<T>(cause: lock::Error) -> Result<T> {
    match cause {
        lock::Error::Departed(departed) => stopped(departed.pe),
        lock::Error::TooMany(limit) => {
            error(MISUSE, format_args!("this image holds {limit} locks, the limit: unlock some"))
        }
        lock::Error::HeldAlready { .. } => error(LOCKED, "this image holds the lock already: unlock it first"),
        lock::Error::NotHeld { .. } => error(UNLOCKED, "the lock is not locked: lock it first"),
    }
}

#[inline(always)]
unsafe fn acquire(r: Routine, (word, pe): (*mut u64, i32), waits: bool) -> Result<bool> {
    let lock = PlacedLock::new(r, word, pe);
    // The core would let another thread of this image wait for it.
    if lock.is_held() {
        return lock_error(lock::Error::HeldAlready(word.addr(), pe));
    }
    image().begin_segment();
    let result = if waits { lock.set().map(|()| true) } else { lock.try_set() };
    if let Err(lock::Error::Departed(_)) = result {
        // The images behind this one would otherwise wait for it for ever.
        lock.clear().or_else(lock_error)?;
    }
    result.or_else(lock_error)
}

entry! {
    "lock" as r: fn lock(
        token: *const Coarray, element: usize, index: i32, acquired: *mut i32, stat: *mut i32, errmsg: *mut u8, len: usize,
    ) {
        let result = find_lock(r, token, element, index).and_then(|lock| acquire(r, lock, acquired.is_null()));
        let is_taken = Status::new(stat, errmsg, len).report(r, result);
        if !acquired.is_null() {
            acquired.write(is_taken.unwrap_or(false).into());
        }
    }
}

#[inline(always)]
unsafe fn release(r: Routine, (word, pe): (*mut u64, i32)) -> Result {
    let lock = PlacedLock::new(r, word, pe);
    if lock.is_held() {
        image().end_segment(r);
        lock.clear().or_else(lock_error)
    } else if image().ctx().fetch_atomic(r, Atomic::Fetch, word.cast::<u32>(), pe) == 0 {
        lock_error(lock::Error::NotHeld(word.addr(), Some(pe)))
    } else {
        error(LOCKED_OTHER_IMAGE, "another image holds the lock: unlock it on that image")
    }
}

entry! {
    "unlock" as r: fn unlock(token: *const Coarray, element: usize, index: i32, stat: *mut i32, errmsg: *mut u8, len: usize) {
        Status::new(stat, errmsg, len).report(r, find_lock(r, token, element, index).and_then(|lock| release(r, lock)));
    }
}
