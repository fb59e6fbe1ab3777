//! A mistake ends the job with status 1 and a line that names the PE, the routine and the bad value.

use ferrite_tests::{Job, Layout, Outcome, compile_with, suite};

/// A mistake in `tests/c/suite/misuse.c`, its routine, and a word of the message. `stack` and `private` stand for the
/// addresses that the program prints.
type Mistake = (&'static str, &'static str, &'static str);

const BAD_PES: &[Mistake] = &[
    ("pe_too_high", "shmem_long_p", "77"),
    ("pe_just_too_high", "shmem_long_g", "PE 2"),
    ("pe_negative", "shmem_getmem", "-5"),
    ("pe_of_atomic", "shmem_long_atomic_fetch_add", "77"),
    ("pe_of_strided", "shmem_long_iput", "77"),
    ("pe_of_signal", "shmem_signal_add", "77"),
    ("pe_outside_team", "shmem_ctx_long_p", "team"),
];

const BAD_ADDRESSES: &[Mistake] = &[
    ("put_to_stack", "shmem_long_put", "stack"),
    ("get_from_private", "shmem_long_get", "private"),
    ("atomic_on_stack", "shmem_long_atomic_inc", "stack"),
    ("signal_on_stack", "shmem_putmem_signal", "stack"),
    ("wait_on_stack", "shmem_long_wait_until", "stack"),
    ("lock_on_stack", "shmem_set_lock", "stack"),
    ("reduce_to_stack", "shmem_long_sum_reduce", "stack"),
    ("put_to_null", "shmem_long_p", "0x0"),
    ("put_to_constant", "shmem_char_p", "0x"),
    ("past_the_globals", "shmem_getmem", "1073741824"),
    ("past_the_heap", "shmem_putmem", "1125899906842624"),
    ("length_overflows", "shmem_long_put", "length"),
    ("stride_leaves_the_heap", "shmem_long_iput", "symmetric"),
    ("stride_overflows", "shmem_long_iget", "symmetric"),
];

const BAD_ARGUMENTS: &[Mistake] = &[
    ("unknown_comparison", "shmem_long_wait_until", "77"),
    ("unknown_signal_operator", "shmem_putmem_signal", "77"),
    ("invalid_context", "shmem_ctx_long_p", "SHMEM_CTX_INVALID"),
    ("invalid_team", "shmem_long_sum_reduce", "SHMEM_TEAM_INVALID"),
];

const OUTSIDE_THE_JOB: &[Mistake] = &[
    ("put_before_init", "shmem_long_p", "shmem_init"),
    ("malloc_before_init", "shmem_malloc", "shmem_init"),
    ("barrier_before_init", "shmem_barrier_all", "shmem_init"),
    ("my_pe_before_init", "shmem_my_pe", "shmem_init"),
    ("put_after_finalize", "shmem_long_p", "shmem_finalize"),
];

const BAD_COLLECTIVES: &[Mistake] = &[
    ("double_free", "shmem_free", "freed already"),
    ("free_inside_a_block", "shmem_free", "bytes into the block at 0x"),
    ("free_of_a_global", "shmem_free", "0x"),
    ("realloc_after_free", "shmem_realloc", "0x"),
    ("sizes_differ", "shmem_malloc", "4321"),
    ("blocks_differ", "shmem_free", "block"),
    ("root_out_of_range", "shmem_long_broadcast", "77"),
    ("active_set_too_large", "shmem_barrier", "77"),
];

/// No more than a line for each PE that errs: no backtrace, and no complaints from bystanders.
#[track_caller]
fn is_reported(outcome: &Outcome, most_lines: usize, words: &[&str]) {
    outcome.exits_with(1).complains(words);
    assert!(outcome.stderr.lines().count() <= most_lines, "too many lines: {outcome}");
}

fn one_pe_errs(layout: Layout, mistakes: &[Mistake]) {
    for (mistake, routine, word) in mistakes {
        let outcome = Job::new(suite(), layout).args(["one_pe_errs", mistake]).timeout(20).run();
        let address = outcome.stdout.split_whitespace().find_map(|pair| pair.strip_prefix(word)?.strip_prefix('='));
        is_reported(&outcome, 1, &["ferrite: PE 1 on ", &format!(" {routine}: "), address.unwrap_or(word)]);
    }
}

fn all_pes_err(layout: Layout, mistakes: &[Mistake]) {
    for (mistake, routine, word) in mistakes {
        let outcome = Job::new(suite(), layout).args(["all_pes_err", mistake]).timeout(20).run();
        // Before init the launcher adds a line, as it has not been told of the cause.
        is_reported(&outcome, 3, &["ferrite: PE ", &format!(" {routine}: "), word]);
    }
}

#[test]
fn a_pe_out_of_range() {
    one_pe_errs(Layout::OneHost(2), BAD_PES);
}

#[test]
fn an_address_that_is_not_symmetric() {
    one_pe_errs(Layout::OneHost(2), BAD_ADDRESSES);
}

/// The PE that errs must be the one to say so, not its target.
#[test]
fn an_address_that_is_not_symmetric_between_hosts() {
    let chosen = ["put_to_stack", "put_to_constant", "past_the_globals", "stride_leaves_the_heap"];
    let mistakes: Vec<_> = BAD_ADDRESSES.iter().copied().filter(|mistake| chosen.contains(&mistake.0)).collect();
    one_pe_errs(Layout::PAIR, &mistakes);
}

#[test]
fn a_variable_of_a_shared_library_names_the_library() {
    let library = compile_with("library_variable", &["-DLIBRARY", "-shared", "-fPIC"]);
    let outcome = Job::new(compile_with("library_variable", &["-ldl"]), Layout::OneHost(2)).arg(&library).run();
    is_reported(&outcome, 1, &["shmem_long_atomic_inc", "shared library", library.to_str().unwrap()]);
}

#[test]
fn a_bad_constant_or_handle() {
    one_pe_errs(Layout::OneHost(2), BAD_ARGUMENTS);
}

#[test]
fn a_call_before_init_or_after_finalize() {
    all_pes_err(Layout::OneHost(2), OUTSIDE_THE_JOB);
}

#[test]
fn a_bad_free_or_collective() {
    all_pes_err(Layout::OneHost(2), BAD_COLLECTIVES);
}

#[test]
fn sizes_that_differ_name_both() {
    for layout in [Layout::OneHost(5), Layout::UNEVEN] {
        let outcome = Job::new(suite(), layout).args(["all_pes_err", "sizes_differ"]).run();
        is_reported(&outcome, 6, &["shmem_malloc", "1234", "4321"]);
    }
}

#[test]
fn an_unreadable_setting() {
    let settings = [
        ("SHMEM_SYMMETRIC_SIZE", "lots"),
        ("SHMEM_SYMMETRIC_SIZE", "-1m"),
        ("SHMEM_SYMMETRIC_SIZE", "12q"),
        ("SHMEM_SYMMETRIC_SIZE", "99999999999t"),
        ("SMA_SYMMETRIC_SIZE", "lots"),
        ("SHMEM_SPLIT_HOSTS", "2,x"),
        ("SHMEM_SPLIT_HOSTS", "0"),
        ("SHMEM_NETWORK_TIMEOUT", "soon"),
        ("SHMEM_OFI_DIRECT", "perhaps"),
        ("SHMEM_OFI_ATOMICS", "perhaps"),
    ];
    for (name, value) in settings {
        let outcome = Job::new(suite(), Layout::Alone).arg("placement").env(name, value).run();
        is_reported(&outcome, 1, &["ferrite: ", name, value]);
    }
}
