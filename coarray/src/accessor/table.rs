//! The accessors that the program has registered. Every image registers them in the same order, which numbers them.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shmem_core::{Routine, fail};

use crate::status::compiler_fault;

const R: Routine = Routine(&"coindexed reference");
/// The table costs memory only where it is used.
const MAX_ACCESSORS: usize = 1 << 17;

/// Whether an accessor follows a component, and so must run on the image that holds the coarray.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Reach {
    Unknown,
    CoarrayAlone,
    MayFollowComponents,
}

impl Reach {
    pub fn from_number(number: usize) -> Self {
        [Self::Unknown, Self::CoarrayAlone, Self::MayFollowComponents][number]
    }
}

/// Release and acquire publish a function to the thread that serves requests.
static FUNCTIONS: [AtomicPtr<()>; MAX_ACCESSORS] = [const { AtomicPtr::new(std::ptr::null_mut()) }; MAX_ACCESSORS];
/// Relaxed: any value that has been stored is true.
static REACHES: [AtomicU8; MAX_ACCESSORS] = [const { AtomicU8::new(0) }; MAX_ACCESSORS];

#[derive(Default)]
struct Numbers {
    count: usize,
    /// `None` for a hash that two accessors have.
    by_hash: FxHashMap<i32, Option<usize>>,
}

static NUMBERS: Mutex<Option<Numbers>> = Mutex::new(None);

#[inline(always)]
pub fn function(number: usize) -> *mut () {
    let function = FUNCTIONS.get(number).map(|function| function.load(Acquire)).filter(|function| !function.is_null());
    function.unwrap_or_else(|| fail(R, "another image has code that this one lacks: load the same libraries on all"))
}

#[inline(always)]
pub fn reach(number: usize) -> Reach {
    Reach::from_number(REACHES[number].load(Relaxed).into())
}

pub fn set_reach(number: usize, reach: Reach) {
    REACHES[number].store(reach as u8, Relaxed);
}

#[unsafe(export_name = "ferrite_caf_register_accessor")]
extern "C" fn register_accessor(hash: i32, accessor: *mut ()) {
    let mut numbers = NUMBERS.lock();
    let Numbers { count, by_hash } = numbers.get_or_insert_default();
    if by_hash.get(&hash).is_some_and(|known| known.is_some_and(|number| function(number) == accessor)) {
        return;
    } else if *count == MAX_ACCESSORS {
        fail(R, format_args!("the program has more than {MAX_ACCESSORS} of them: put some into shared procedures"));
    }
    FUNCTIONS[*count].store(accessor, Release);
    by_hash.entry(hash).and_modify(|known| *known = None).or_insert(Some(*count));
    *count += 1;
}

/// An accessor can be used as soon as it is registered, so the end of a file's accessors needs no work.
#[unsafe(export_name = "ferrite_caf_register_accessors_finish")]
extern "C" fn register_accessors_finish() {}

#[unsafe(export_name = "ferrite_caf_get_remote_function_index")]
extern "C" fn get_remote_function_index(hash: i32) -> i32 {
    match NUMBERS.lock().get_or_insert_default().by_hash.get(&hash) {
        Some(&Some(number)) => number as i32,
        Some(None) => compiler_fault(R, "15 and 16 gave two references one hash", "rename the coarray in one file"),
        None => compiler_fault(R, "15 and 16 did not register this reference", "move it into a module's procedure"),
    }
}
