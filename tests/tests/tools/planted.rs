//! Twenty typical bugs in one threaded, irregular program, and the tool that leads to each one's line.

use ferrite_tests::{Job, Layout, compile_with, repository};

fn planted(bug: usize, flags: &[&str], layout: Layout) -> Job {
    Job::new(compile_with("planted", &[&["-g"], flags].concat()), layout).arg(bug.to_string())
}

/// The place that lies `offset` lines after the bug's mark.
fn place(bug: usize, offset: isize) -> String {
    let source = std::fs::read_to_string(repository().join("tests/c/planted.c")).unwrap();
    let index = source.lines().position(|line| line.contains(&format!("/* BUG {bug} */"))).unwrap();
    format!("planted.c:{} ", (index + 1).strict_add_signed(offset))
}

#[test]
fn no_tool_complains_of_the_correct_program() {
    for layout in [Layout::OneHost(4), Layout::Split(4, "2,2")] {
        planted(0, &[], layout).env("SHMEM_CHECK", "1").run().succeeds().prints("correct");
        for sanitizer in ["-fsanitize=address", "-fsanitize=thread"] {
            planted(0, &[sanitizer], layout).run().succeeds().prints("correct");
        }
    }
}

/// Missing fences are caught only if the reader comes in time, so `races.rs` tests them with programs that see to it.
#[test]
fn check_leads_to_the_line_of_a_wrong_call() {
    for bug in [5, 8, 13, 14, 17, 18, 19, 20] {
        planted(bug, &[], Layout::OneHost(4)).env("SHMEM_CHECK", "1").run().complains(&[&place(bug, 0)]);
    }
    planted(4, &[], Layout::OneHost(4)).env("SHMEM_CHECK", "1").run().fails().complains(&[&place(4, 5)]);
    planted(10, &["-fsanitize=address"], Layout::OneHost(4)).run().fails().complains(&[&place(10, 0)]);
}
