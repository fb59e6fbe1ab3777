//! Crash reports, and the callers in a report.

use ferrite_tests::{Job, Layout};

use crate::{places, program};

#[test]
fn a_crash_gives_the_signal_the_address_and_the_lines_and_keeps_its_status() {
    let run = |case: &str| Job::new(program(), Layout::OneHost(2)).arg(case).run();
    let line = "SIGSEGV: crashed on address 0x18 at crashes.c:11 (store), called from crashes.c:20 (";
    run("bad_store").exits_with(128 + 11).complains(&["PE 1 on", line]).complains(&["killed by SIGSEGV"]);
    run("failed_assertion").exits_with(128 + 6).complains(&["SIGABRT: crashed at crashes.c:26"]);
    run("stack_overflow").exits_with(128 + 11).complains(&["(descend), called from crashes.c:14 (descend)"]);
    assert!(!run("own_handler").exits_with(61).stderr.contains("crashed"));
}

#[test]
fn a_crash_is_reported_where_the_stack_or_the_handler_is_not_as_it_was() {
    let run = |case: &str| Job::new(program(), Layout::OneHost(2)).arg(case).run();
    for (case, signal) in [("null_call", 11), ("handler_put_back", 11), ("broken_stack", 6)] {
        let outcome = run(case);
        outcome.exits_with(128 + signal).complains(&["crashed", &places(&outcome)[0][2..]]);
    }
    Job::new(program(), Layout::OneHost(1)).arg("fault_that_would_not_recur").run().exits_with(128 + 11);
    run("crash_after_finalize").exits_with(128 + 11).complains(&["PE 1: SIGSEGV: crashed on address 0x18"]);
}

#[test]
fn a_checked_call_is_shown_with_its_callers_inlined_or_not() {
    let outcome = Job::new(program(), Layout::Alone).env("SHMEM_CHECK", "1").arg("wrapped_put").run();
    outcome
        .fails()
        .complains(&["crashes.c:43 (inlined_put), called from crashes.c:45 (outer_put), called from crashes.c:50"]);
}
