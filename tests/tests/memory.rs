//! Memory: a heap with no size to guess, globals however the program was built, and a light idle PE.

use ferrite_tests::{Job, Layout, compile_with, prefix, suite};

const LAYOUTS: [Layout; 2] = [Layout::OneHost(2), Layout::Split(3, "2,1")];

#[test]
fn a_big_heap_needs_no_setting() {
    for layout in LAYOUTS {
        Job::new(suite(), layout).arg("a_big_heap_needs_no_setting").run().passes();
    }
}

#[test]
fn freed_memory_goes_back() {
    for layout in LAYOUTS {
        Job::new(suite(), layout).arg("freed_memory_goes_back").run().passes();
        Job::new(suite(), layout).arg("memory_that_a_loop_reuses_goes_back_after_it").run().passes();
    }
}

#[test]
fn one_host_needs_little_memory_no_port_and_no_libfabric() {
    Job::new(suite(), Layout::OneHost(4))
        .arg("one_host_is_light")
        .env("SHMEM_OFI_LIBRARY", "/nonexistent")
        .run()
        .passes();
}

#[test]
fn a_leader_needs_no_room_for_all_the_blocks_of_its_host() {
    Job::new(suite(), Layout::Split(18, "17,1")).arg("alltoall_on_a_host_with_little_memory").run().passes();
}

fn globals_work(flags: &[&str], layouts: &[Layout]) {
    let program = compile_with("globals", flags);
    for &layout in layouts {
        for cases in ["variables", "forks", "threads_run_before_init"] {
            Job::new(&program, layout).arg(cases).run().passes();
        }
    }
}

#[test]
fn globals_of_a_pie() {
    globals_work(&["-fPIE", "-pie"], &LAYOUTS);
}

#[test]
fn globals_at_a_fixed_address() {
    globals_work(&["-fno-PIE", "-no-pie"], &LAYOUTS);
}

#[test]
fn globals_with_the_static_library() {
    globals_work(&["-static-libshmem"], &LAYOUTS);
}

/// The C library's own variables then move too. Such a program cannot load libfabric.
#[test]
fn globals_of_a_fully_static_program() {
    globals_work(&["-static"], &[Layout::OneHost(2)]);
}

/// Large arrays then have a segment of their own, and nothing is made read-only after relocation.
#[test]
fn globals_in_unusual_segments() {
    let model = if cfg!(target_arch = "x86_64") { "-mcmodel=medium" } else { "-mcmodel=small" };
    globals_work(&[model, "-Wl,-z,norelro,-z,noseparate-code"], &[Layout::OneHost(2)]);
}

/// The loader then writes addresses into constants that lie beside the code.
#[test]
fn globals_of_a_program_with_text_relocations() {
    globals_work(&["-DTEXT_RELOCATIONS", "-fPIE", "-pie", "-Wl,-z,notext"], &LAYOUTS[..1]);
}

/// Without oshcc's wrapper of `fork` the variables stay where they are, so a child cannot write to its parent's C library.
#[test]
fn a_fully_static_program_that_was_linked_by_hand_can_fork() {
    let program = compile_with("globals", &["-static-libshmem", "--static"]);
    Job::new(program, Layout::OneHost(2)).arg("forks").run().passes();
}

#[test]
fn a_descriptor_that_the_program_has_taken_is_not_used() {
    let program = compile_with("globals", &["-fPIE", "-pie"]);
    for layout in [Layout::Alone, LAYOUTS[0], LAYOUTS[1]] {
        for way in ["closed", "replaced", "threads"] {
            Job::new(&program, layout).args(["the_program_takes_our_descriptors", way]).run().passes();
        }
    }
}

#[test]
fn globals_of_a_program_that_loads_the_library_late() {
    let program = compile_with("late_load", &["-Wl,--as-needed", "-ldl"]);
    for layout in [Layout::Alone, Layout::OneHost(3), Layout::Split(3, "2,1")] {
        Job::new(&program, layout).arg(prefix().join("lib/libshmem.so")).run().passes();
    }
}

#[test]
fn a_setting_keeps_the_globals_private() {
    let program = compile_with("limits", &["-rdynamic"]);
    let job = Job::new(program, Layout::OneHost(2)).arg("variables_are_private");
    job.env("SHMEM_SHARE_GLOBALS", "0").run().passes();
}

#[test]
fn a_late_load_moves_the_globals_only_if_no_thread_would_notice() {
    let program = compile_with("idle_threads", &["-Wl,--as-needed", "-ldl"]);
    for thread in ["idle", "asleep"] {
        Job::new(&program, Layout::OneHost(2)).arg(prefix().join("lib/libshmem.so")).arg(thread).run().passes();
    }
}

#[test]
fn globals_stay_mapped_when_a_library_starts_threads_first() {
    let library = compile_with("early_threads", &["-shared", "-fPIC", "-Wl,--as-needed"]);
    let library = library.to_str().unwrap();
    // Libraries start from the end of the link line, and before a program that holds its own copy of ours.
    for flags in [["-DPROGRAM", "-lshmem", library], ["-DPROGRAM", "-static-libshmem", library]] {
        let program = compile_with("early_threads", &flags);
        for _ in 0..5 {
            Job::new(&program, Layout::OneHost(3)).timeout(30).run().passes();
        }
    }
}
