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

const TWO_STREAMS: &str = "echo o$PMI_RANK; printf e$PMI_RANK >&2";

#[test]
fn each_pe_can_have_files_of_its_own() {
    let site = Site::new();
    let read = |name: &str| std::fs::read_to_string(site.path().join(name)).expect(name);
    let run = |options: &str| site.shell(&format!("$OSHRUN {options} sh -c '{TWO_STREAMS}' 2>&1")).run();

    assert_eq!(sorted_lines(&run("-n 2 --output-filename logs").succeeds().stdout), ["e0", "e1", "o0", "o1"]);
    assert_eq!([read("logs/1/rank.0/stdout"), read("logs/1/rank.1/stderr")], ["o0\n", "e1"]);
    assert_eq!(run("-n 10 --output-filename flat:nojobid,nocopy --merge-stderr-to-stdout").succeeds().stdout, "");
    assert_eq!(read("flat/rank.03/stdout"), "o3\ne3");
    assert_eq!(run("-n 2 --output tag,file=job:nocopy").succeeds().stdout, "");
    assert_eq!([read("job.1.out"), read("job.0.err")], ["[1] o1\n", "[0] e0"]);

    site.write("out.1", "from an earlier job");
    assert_eq!(sorted_lines(&run("-n 2 -outfile-pattern out.%r").succeeds().stdout), ["e0", "e1"]);
    assert_eq!(read("out.1"), "o1\n");
    assert_eq!(run("-n 2 -outfile-pattern all -errfile-pattern all").succeeds().stdout, "");
    assert_eq!(sorted_lines(&read("all")), ["e0", "e1", "o0", "o1"]);
}

#[test]
fn more_files_than_stay_open_lose_nothing() {
    let site = Site::new();
    site.oshrun("-n 40 --output dir=logs:nocopy sh -c").arg(format!("{TWO_STREAMS}; {TWO_STREAMS}")).run().succeeds();
    for pe in 0..40 {
        let read = |name| std::fs::read_to_string(site.path().join(format!("logs/1/rank.{pe:02}/{name}"))).unwrap();
        assert_eq!([read("stdout"), read("stderr")], [format!("o{pe}\no{pe}\n"), format!("e{pe}e{pe}")]);
    }
}

#[test]
fn lines_can_start_with_the_time_or_a_pattern() {
    let site = Site::new();
    let script = "date '+%F %T'; $OSHRUN -n 1 --timestamp-output --tag-output echo a; date '+%F %T'";
    let outcome = site.shell(script).env("TZ", "XYZ-9").run();
    let lines: Vec<&str> = outcome.succeeds().stdout.lines().collect();
    let (stamp, rest) = lines[1].split_once('.').unwrap();
    assert!((lines[0]..=lines[2]).contains(&stamp) && &rest[3..] == " [0] a", "{outcome}");

    let job = site.oshrun("-H near,far -prepend-pattern %h/%r%%: --rsh").arg(site.pretend_shell());
    assert_eq!(sorted_lines(&job.args(["echo", "a"]).run().succeeds().stdout), ["far/1%:a", "near/0%:a"]);
}
