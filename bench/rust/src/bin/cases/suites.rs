//! The cases of each suite, under their names in C.

use crate::Case::{self, Halves, Plain, Private, Symmetric};
use crate::arrays::{self, ACC, GET, PUT};
use crate::{KIB, MIB, atomics, collective, one_sided, threads};

/// A name, and the case with its argument. In a sweep, the argument is the size over that number.
pub type Suite = &'static [(&'static str, Case, usize)];

pub const SUITES: [(&str, Suite); 5] =
    [("yardstick", YARDSTICK), ("features", FEATURES), ("private", PRIVATE), ("threads", THREADS), ("halo", HALO)];

/// Where C has a symmetric static variable, Rust has a small array, so that is what the `-static` cases time.
const YARDSTICK: Suite = &[
    ("p", Plain(one_sided::element_put::<usize>), 0),
    ("p-static", Plain(one_sided::element_put::<usize>), 0),
    ("g", Plain(one_sided::element_get::<usize>), 0),
    ("g-static", Plain(one_sided::element_get::<usize>), 0),
    ("fetch-add", Plain(atomics::fetch_add), 0),
    ("fetch-add-static", Plain(atomics::fetch_add), 0),
    ("ping-pong", Plain(atomics::ping_pong), 0),
    ("put-nbi-64", Plain(one_sided::put_stream::<256, { usize::MAX }>), 8),
    ("get-nbi-64", Plain(one_sided::get_stream::<256, { usize::MAX }>), 8),
    ("put-4k", Plain(one_sided::put_block::<0, false>), 4 * KIB),
    ("put-1m", Plain(one_sided::put_block::<0, false>), MIB),
    ("put-64m", Plain(one_sided::put_block::<0, false>), 64 * MIB),
    ("get-1m", Plain(one_sided::get_block::<0, false>), MIB),
    ("iput-1k", Plain(one_sided::strided_put::<1, 3>), 1024),
    ("iget-1k", Plain(one_sided::strided_get::<1, 3>), 1024),
    ("random-update", Plain(atomics::random_update), 0),
    ("random-read", Plain(one_sided::random_read), 0),
    ("barrier", Plain(collective::barrier), 0),
    ("broadcast-8", Symmetric(collective::broadcast), 1),
    ("broadcast-1m", Symmetric(collective::broadcast), MIB / 8),
    ("sum-8", Symmetric(collective::sum), 1),
    ("sum-32k", Symmetric(collective::sum), 32 * KIB / 8),
    ("sum-4m", Symmetric(collective::sum), 4 * MIB / 8),
    ("fcollect-8", Symmetric(collective::all_gather), 1),
    ("fcollect-256k", Symmetric(collective::all_gather), 256 * KIB / 8),
    ("alltoall-8", Symmetric(collective::all_to_all), 1),
    ("alltoall-256k", Symmetric(collective::all_to_all), 256 * KIB / 8),
    ("lock", Plain(atomics::locked_increment), 0),
    ("malloc-free", Plain(collective::allocate), 4 * KIB / 8),
];

const FEATURES: Suite = &[
    ("p-char", Plain(one_sided::element_put::<u8>), 0),
    ("g-char", Plain(one_sided::element_get::<u8>), 0),
    ("p-short", Plain(one_sided::element_put::<i16>), 0),
    ("g-short", Plain(one_sided::element_get::<i16>), 0),
    ("p-int", Plain(one_sided::element_put::<i32>), 0),
    ("g-int", Plain(one_sided::element_get::<i32>), 0),
    ("p-long", Plain(one_sided::element_put::<i64>), 0),
    ("g-long", Plain(one_sided::element_get::<i64>), 0),
    ("p-double", Plain(one_sided::element_put::<f64>), 0),
    ("g-double", Plain(one_sided::element_get::<f64>), 0),
    ("put", Plain(one_sided::put_block::<0, false>), 1),
    ("put-misaligned", Plain(one_sided::put_block::<1, false>), 1),
    ("put-private", Plain(one_sided::put_block::<0, true>), 1),
    ("put-nbi", Plain(one_sided::put_stream::<64, 64>), 8),
    ("iput64", Plain(one_sided::strided_put::<1, 3>), 1),
    ("ibput", Plain(one_sided::strided_put::<12, 24>), 1),
    ("get", Plain(one_sided::get_block::<0, false>), 1),
    ("get-misaligned", Plain(one_sided::get_block::<1, false>), 1),
    ("get-private", Plain(one_sided::get_block::<0, true>), 1),
    ("get-nbi", Plain(one_sided::get_stream::<64, 64>), 8),
    ("iget64", Plain(one_sided::strided_get::<1, 3>), 1),
    ("ibget", Plain(one_sided::strided_get::<12, 24>), 1),
    ("set-ulong", Plain(atomics::store), 0),
    ("fetch-ulong", Plain(atomics::load), 0),
    ("add-ulong", Plain(atomics::add), 0),
    ("fetch-add-ulong", Plain(atomics::fetch_add), 0),
    ("swap-ulong", Plain(atomics::swap), 0),
    ("compare-swap-ulong", Plain(atomics::compare_exchange), 0),
    ("xor-ulong", Plain(atomics::xor), 0),
    ("put-signal", Plain(atomics::write_signal), 8),
    ("ring-wait", Plain(atomics::ping_pong), 0),
    ("wait-any", Plain(atomics::wait_any), 1),
    ("lock-alone", Plain(atomics::lock_alone), 0),
    ("sync", Plain(collective::sync), 0),
    ("malloc", Plain(collective::allocate), 8),
    ("broadcast", Symmetric(collective::broadcast), 8),
    ("broadcast-odd", Symmetric(collective::broadcast), 8),
    ("broadcast-half", Halves(collective::broadcast), 8),
    ("fcollect", Symmetric(collective::all_gather), 8),
    ("fcollect-odd", Symmetric(collective::all_gather), 8),
    ("fcollect-half", Halves(collective::all_gather), 8),
    ("alltoall", Symmetric(collective::all_to_all), 8),
    ("alltoall-odd", Symmetric(collective::all_to_all), 8),
    ("alltoall-half", Halves(collective::all_to_all), 8),
    ("sum", Symmetric(collective::sum), 8),
    ("sum-odd", Symmetric(collective::sum), 8),
    ("sum-half", Halves(collective::sum), 8),
    ("collect", Symmetric(collective::concat), 8),
    ("scan", Symmetric(collective::scan), 8),
];

const PRIVATE: Suite = &[
    ("broadcast", Private(collective::broadcast), 8),
    ("fcollect", Private(collective::all_gather), 8),
    ("alltoall", Private(collective::all_to_all), 8),
    ("alltoallv", Private(collective::all_to_all_uneven), 8),
    ("sum", Private(collective::sum), 8),
    ("sum-to-root", Private(collective::sum_to_root), 8),
    ("sum-by-user", Private(collective::sum_in_order), 8),
    ("scatter", Private(collective::scatter), 8),
    ("barrier-nb", Plain(collective::barrier_at_once), 0),
    ("sum-nb", Private(collective::sum_at_once), 8),
    ("exact-sum", Private(collective::exact_sum), 8),
    ("split-by-color", Plain(collective::split), 0),
    ("lock-at", Plain(atomics::placed_lock), 0),
    ("put-indexed", Plain(arrays::indexed::<PUT>), 1),
    ("get-indexed", Plain(arrays::indexed::<GET>), 1),
    ("acc-indexed", Plain(arrays::indexed::<ACC>), 1),
];

const THREADS: Suite = &[
    ("p-shared", Plain(threads::in_threads::<{ threads::PUT }, false>), 1),
    ("p-own", Plain(threads::in_threads::<{ threads::PUT }, true>), 1),
    ("g-shared", Plain(threads::in_threads::<{ threads::GET }, false>), 1),
    ("g-own", Plain(threads::in_threads::<{ threads::GET }, true>), 1),
    ("fetch-add-shared", Plain(threads::in_threads::<{ threads::FETCH_ADD }, false>), 1),
    ("fetch-add-own", Plain(threads::in_threads::<{ threads::FETCH_ADD }, true>), 1),
    ("p-quiet-shared", Plain(threads::in_threads::<{ threads::PUT_QUIET }, false>), 1),
    ("p-quiet-own", Plain(threads::in_threads::<{ threads::PUT_QUIET }, true>), 1),
    ("context-create", Plain(threads::short_lived_context), 0),
];

const HALO: Suite = &[
    ("halo-64^2", Plain(arrays::halo::<2, 1>), 64),
    ("halo-1024^2", Plain(arrays::halo::<2, 1>), 1024),
    ("halo-8^3", Plain(arrays::halo::<3, 1>), 8),
    ("halo-32^3", Plain(arrays::halo::<3, 1>), 32),
    ("halo-128^3", Plain(arrays::halo::<3, 1>), 128),
    ("halo-4^4x12", Plain(arrays::halo::<4, 12>), 4),
    ("halo-8^4x12", Plain(arrays::halo::<4, 12>), 8),
];
