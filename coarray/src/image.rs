//! This image: its start, the ends of its segments, and its stop.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64};

use shmem_core::job::inspect::Inspector;
use shmem_core::rma::requests::Requests;
use shmem_core::{Context, Ctx, Dst, Element, Routine, Sharing, Words, event, job};

use crate::descriptor::{self, Descriptor, Full, INTEGER};
use crate::status::or_fail;
use crate::team::{self, Team};

/// In `Image::written`, in place of a PE.
const NOBODY: i32 = -1;
const SEVERAL: i32 = -2;

/// The atomics are relaxed: the program orders its threads' statements.
pub struct Image {
    pub pe: i32,
    pub heap: Range<usize>,
    pub requests: &'static Requests,
    /// An image sees its own earlier puts with no synchronisation, so this keeps program order.
    context: Context,
    /// Whether a put may be incomplete when it returns: between hosts, or because a tool has taken it.
    defers: bool,
    /// The PE to which such puts have gone in this segment.
    written: AtomicI32,
    /// Counts Fortran's segments, which are the spans between statements that order the images.
    segment: AtomicU64,
    /// The same on all images, and different in each job.
    seed: AtomicU64,
}

static IMAGE: OnceLock<Image> = OnceLock::new();

/// This image, which joins the job if need be: static coarrays are registered before `init`.
#[inline(always)]
pub fn image() -> &'static Image {
    IMAGE.get().unwrap_or_else(start)
}

pub fn started() -> Option<&'static Image> {
    IMAGE.get()
}

#[cold]
fn start() -> &'static Image {
    let r = Routine(&"start-up");
    shmem_core::speak_of_images(Words {
        allocator: "a coarray",
        finalizing: "stopping",
        finalized: "has stopped",
        sessions: "start and stop",
        global_exit: "error stop",
        too_early: "called before the main program: compile that with oshcaf too",
        too_late: "called after this image has stopped, or in a forked child",
        free: ["shmem_free", "deallocate", "shmemx_group_free", "deallocate"],
    });
    // SAFETY: the launcher is the process's own, and no coarray exists yet for another thread to name.
    unsafe { job::init(r, None, shmem_tools::OBSERVER) };
    let image = IMAGE.get_or_init(|| Image {
        pe: job::my_pe(r),
        heap: Inspector::get(r).heap(),
        requests: Requests::start(r, crate::wire::serve),
        context: shmem_core::Team::world(r).new_context(Sharing::THREADS).in_program_order(),
        defers: job::n_hosts(r) > 1 || event::is_on(),
        written: NOBODY.into(),
        segment: 0.into(),
        seed: 0.into(),
    });
    Team::start(r);
    image
}

impl Image {
    #[inline(always)]
    pub fn ctx(&self) -> Ctx<'_> {
        Ctx::from(&self.context)
    }

    /// As `ctx`, for an operation that changes `pe`'s memory.
    #[inline(always)]
    pub fn ctx_to_write(&self, pe: i32) -> Ctx<'_> {
        if self.defers && ![pe, SEVERAL].contains(&self.written.load(Relaxed)) {
            self.written.update(Relaxed, Relaxed, |written| if written == NOBODY { pe } else { SEVERAL });
        }
        self.ctx()
    }

    /// Completes what has gone through the context, which a request would otherwise overtake.
    #[inline(always)]
    pub fn complete_puts(&self, r: Routine) {
        if self.defers && self.written.swap(NOBODY, Relaxed) != NOBODY {
            self.ctx().quiet(r);
        }
    }

    /// Completes all that this image has done to others. What follows orders the processor's stores.
    #[inline(always)]
    pub fn end_segment(&self, r: Routine) {
        if self.defers {
            self.requests.complete(r);
            self.written.store(NOBODY, Relaxed);
            self.ctx().quiet(r);
        }
        self.begin_segment();
    }

    /// As `end_segment`, before an atomic on `pe`. If only that PE has been written to, a fence saves a round trip.
    #[inline(always)]
    pub fn end_segment_towards(&self, r: Routine, pe: i32) {
        if [pe, NOBODY].contains(&self.written.load(Relaxed)) {
            self.requests.complete(r);
            self.begin_segment();
        } else {
            self.end_segment(r);
        }
        self.ctx().fence(r);
    }

    /// From here on, other images' components may have changed.
    #[inline(always)]
    pub fn begin_segment(&self) {
        self.segment.store(self.segment() + 1, Relaxed);
    }

    #[inline(always)]
    pub fn segment(&self) -> u64 {
        self.segment.load(Relaxed)
    }
}

entry! {
    "start-up" as r: fn init() {
        let image = image();
        let mut seed = [RandomState::new().hash_one(0)];
        let buffer = Dst::of(&mut seed);
        or_fail(r, team::current().guard(r, false)).broadcast(Element::of::<u64>(), buffer, buffer.src(), 0, false);
        image.seed.store(seed[0], Relaxed);
        // The constructors have given the static coarrays their first values.
        or_fail(r, team::current().barrier(r));
    }
}

/// Waits until all images have stopped, and meanwhile serves them.
unsafe fn leave(r: Routine) {
    if job::is_initialized() && !job::is_exiting() {
        image().end_segment(r);
        job::finalize(r);
    }
}

#[unsafe(export_name = "ferrite_caf_finalize")]
unsafe extern "C" fn finalize() {
    leave(Routine(&"end program"));
}

fn announce(statement: &str, code: &[u8], is_quiet: bool) {
    if !is_quiet {
        let separator = if code.is_empty() { "" } else { " " };
        _ = std::io::stderr().write_all(&[statement.as_bytes(), separator.as_bytes(), code, b"\n"].concat());
    }
}

unsafe fn text<'a>(code: *const u8, len: usize) -> &'a [u8] {
    if code.is_null() { &[] } else { std::slice::from_raw_parts(code, len) }
}

/// `exit` has libgfortran flush this image's files.
unsafe fn stop(status: i32) -> ! {
    leave(Routine(&"stop"));
    libc::exit(status)
}

/// Every image calls `exit`, and so flushes its files.
unsafe fn end_all_images(r: Routine, status: i32) -> ! {
    if job::is_initialized() { job::global_exit(r, status) } else { libc::exit(status) }
}

#[unsafe(export_name = "ferrite_caf_stop_numeric")]
unsafe extern "C" fn stop_numeric(code: i32, is_quiet: bool) -> ! {
    announce("STOP", code.to_string().as_bytes(), is_quiet);
    stop(code)
}

#[unsafe(export_name = "ferrite_caf_stop_str")]
unsafe extern "C" fn stop_str(code: *const u8, len: usize, is_quiet: bool) -> ! {
    announce("STOP", text(code, len), is_quiet || code.is_null());
    stop(0)
}

#[unsafe(export_name = "ferrite_caf_error_stop")]
unsafe extern "C" fn error_stop(code: i32, is_quiet: bool) -> ! {
    announce("ERROR STOP", code.to_string().as_bytes(), is_quiet);
    end_all_images(Routine(&"error stop"), code)
}

#[unsafe(export_name = "ferrite_caf_error_stop_str")]
unsafe extern "C" fn error_stop_str(code: *const u8, len: usize, is_quiet: bool) -> ! {
    announce("ERROR STOP", text(code, len), is_quiet);
    end_all_images(Routine(&"error stop"), 1)
}

#[unsafe(export_name = "ferrite_caf_fail_image")]
unsafe extern "C" fn fail_image() -> ! {
    let r = Routine(&"fail image");
    shmem_core::report(r, "the job ends, as it cannot go on without a failed image: use stop to end one image alone");
    end_all_images(r, 1)
}

/// libgfortran's `random_seed(size, put, get)`.
type RandomSeed = unsafe extern "C" fn(*mut i32, *mut Descriptor, *mut Descriptor);

/// It is not collective: images that make their nth unrepeatable call get the same seed from the job's.
#[unsafe(export_name = "ferrite_caf_random_init")]
unsafe extern "C" fn random_init(is_repeatable: bool, is_distinct: bool, random_seed: RandomSeed) {
    static CALLS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
    let (image, none) = (image(), std::ptr::null_mut());
    let mut state = if is_distinct { mix(image.pe as u64 + 1) } else { 0 };
    if !is_repeatable {
        // Relaxed: it only makes the calls differ.
        state ^= mix(image.seed.load(Relaxed).wrapping_add(CALLS[usize::from(is_distinct)].fetch_add(1, Relaxed)));
    }
    let mut count = 0;
    random_seed(&mut count, none, none);
    let mut words = Vec::from_iter((1..=count as u64).map(|index| mix(state.wrapping_add(index)) as u32));
    let mut put = Full {
        head: Descriptor { element_len: 4, rank: 1, class: INTEGER, ..Default::default() },
        ..Default::default()
    };
    descriptor::describe(put.as_mut_ptr(), words.as_mut_ptr().cast(), 1, std::iter::once(words.len()));
    random_seed(std::ptr::null_mut(), put.as_mut_ptr(), none);
}

/// Steele, Lea and Flood's SplitMix64, for a counter.
fn mix(counter: u64) -> u64 {
    let mut bits = counter.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
