//! Standard input, output and error.

use rustix::process::Signal;

use crate::support::{Site, eventually, send, sorted_lines};

#[test]
fn lines_of_different_pes_never_mix() {
    let site = Site::new();
    // Short lines written a word at a time, then one far longer than a pipe, then one with no end.
    let script = r#"r=$PMI_RANK; for i in $(seq 200); do printf $r; printf $r; echo $r; done
                    head -c 300000 /dev/zero | tr '\0' $r; echo; printf $r"#;
    let outcome = site.oshrun("-H localhost:2,far:2 --rsh").arg(site.pretend_shell()).args(["sh", "-c", script]).run();
    let lines_of = |pe: usize| [1].into_iter().chain([3; 200]).chain([300_000]).map(move |n| pe.to_string().repeat(n));
    let expected: Vec<String> = (0..4).flat_map(lines_of).collect();
    assert!(sorted_lines(&outcome.succeeds().stdout) == expected, "lines were mixed or lost");
}

#[test]
fn tags_name_the_pe_on_both_streams() {
    let outcome = Site::new().oshrun("-n 2 --tag-output sh -c").arg("printf 'a\\nb\\n'; echo c >&2").run();
    assert_eq!(sorted_lines(&outcome.exits_with(0).stdout), ["[0] a", "[0] b", "[1] a", "[1] b"]);
    assert_eq!(sorted_lines(&outcome.stderr), ["[0] c", "[1] c"]);
}

#[test]
fn streams_that_share_a_file_keep_their_order() {
    let outcome = Site::new().shell("$OSHRUN -n 1 sh -c 'for i in 1 2 3; do echo o$i; echo e$i >&2; done' 2>&1").run();
    assert_eq!(outcome.succeeds().stdout, "o1\ne1\no2\ne2\no3\ne3\n");
}

#[test]
fn input_goes_to_pe_0_alone_and_any_bytes_pass_both_ways() {
    let site = Site::new();
    site.pretend_shell();
    let script = "head -c 9000000 /dev/urandom >in; $OSHRUN -H far,localhost:2 --rsh ./rsh cat <in | cmp - in";
    site.shell(script).run().succeeds();
    assert_eq!(site.shell("echo kept | { $OSHRUN -n 2 --stdin none cat; tr k K; }").run().succeeds().stdout, "Kept\n");
    site.shell("yes | $OSHRUN -n 2 true").run().succeeds();
}

#[test]
fn a_closed_pipe_ends_the_job_quietly() {
    let site = Site::new();
    let outcome = site.shell("$OSHRUN -n 3 yes | head -1; echo ${PIPESTATUS[0]}").run();
    assert_eq!(outcome.succeeds().stdout, "y\n141\n");
    site.assert_nothing_left();
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    Site::new().shell("$OSHRUN -n 2 echo result >/dev/full").run().exits_with(1).complains(&["output", "No space"]);
}

#[test]
fn a_slow_reader_loses_nothing() {
    let outcome = Site::new().shell("$OSHRUN -n 2 sh -c 'yes | head -c 20000000' | { sleep 0.3; wc -c; }").run();
    assert_eq!(outcome.succeeds().stdout, "40000000\n");
}

#[test]
fn a_reader_that_never_reads_does_not_shield_the_job_from_signals() {
    let site = Site::new();
    let script = "mkfifo stalled; exec 3<>stalled
                  exec $OSHRUN -n 1 sh -c 'yes | head -c 1000000; touch full; exec yes' >stalled";
    let job = site.shell(script).start();
    eventually("the pipe to fill", || site.path().join("full").exists());
    send(job.id(), Signal::TERM);
    job.wait().exits_with(143);
}
