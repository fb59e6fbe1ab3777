use std::fs;
use std::path::Path;
use std::process::Command;

use ferrite_tests::{Job, Layout, compile, is_root};
use serde_json::{Value, json};

use crate::{hydra, oshrun, places};

/// The data that the page is drawn from.
fn data(folder: &Path) -> Value {
    serde_json::from_str(&fs::read_to_string(folder.join("report.json")).unwrap()).unwrap()
}

fn site<'a>(data: &'a Value, routine: &str) -> &'a Value {
    data["sites"].as_array().unwrap().iter().find(|row| row["routine"] == routine).unwrap()
}

/// The page after its script has run.
fn render(folder: &Path) -> String {
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
        --disable-component-update --disable-sync --dump-dom";
    let browser =
        Job::command(Command::new("chromium")).args(flags.split(' ')).args(is_root().then_some("--no-sandbox"));
    let browser = browser.arg(format!("--user-data-dir={}", folder.join("browser").display()));
    browser.arg(format!("file://{}", folder.join("report.html").display())).run().exits_with(0).stdout.clone()
}

#[test]
fn counts_are_exact_and_the_latecomer_is_blamed() {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--timeline", "--profile", folder.path().to_str().unwrap()];
    let outcome = oshrun(&flags, 4, "ring").env("SHMEM_SPLIT_HOSTS", "1,1").run();
    outcome.exits_with(0).complains(&["on 4 PEs", "peak heap 3.0 MiB"]).complains(&["most waited for: PE 3"]);

    let data = data(folder.path());
    let put = site(&data, "shmem_putmem");
    assert!(format!("at {}", put["site"].as_str().unwrap()).starts_with(&places(&outcome)[0]), "{put}");
    assert_eq!([&put["calls"], &put["bytes"], &data["sizes"][11]], [400, 409_600, 400]);
    assert_eq!(site(&data, "shmem_long_atomic_add")["calls"], 40_000);
    let cells = data["cells"].as_array().unwrap();
    assert_eq!(cells.iter().map(|cell| &cell["label"]).collect::<Vec<_>>(), ["PE 0", "PE 2", "PE 1", "PE 3"]);
    assert_eq!(cells[1]["bytes"], json!([80_000, 0, 0, 102_400]));

    let timeline: Value = serde_json::from_slice(&fs::read(folder.path().join("timeline.json")).unwrap()).unwrap();
    let is_put = |event: &&Value| event["name"] == "shmem_putmem" && event["ph"] == "X" && event["dur"].is_number();
    assert_eq!(timeline["traceEvents"].as_array().unwrap().iter().filter(is_put).count(), 400);
}

#[test]
fn the_page_works_in_a_browser_and_names_stay_text() {
    let folder = tempfile::tempdir().unwrap();
    hydra(3, "ring").arg("without finalize").env("SHMEM_PROFILE", folder.path()).run().exits_with(0);
    let page = render(folder.path());
    let texts = ["<title>Profile of ", ">shmem_putmem</td>", ">30,000</td>", "&lt;img src=x onerror", "for PE 2: "];
    for text in texts {
        assert!(page.contains(text), "no {text:?} in {page}");
    }
    assert!(!page.contains("<img") && !page.contains("http:") && !page.contains("https:"), "{page}");
}

#[test]
fn memory_stays_bounded() {
    let folder = tempfile::tempdir().unwrap();
    oshrun(&["--profile", folder.path().to_str().unwrap()], 1, "long_run").run().exits_with(0).prints("passed");
    assert_eq!(site(&data(folder.path()), "shmem_barrier_all")["calls"], 400_000);
}

#[test]
fn a_bad_folder_is_refused_at_the_start() {
    let outcome = oshrun(&["--profile", "/dev/null/profile"], 2, "crowd").run();
    outcome.exits_with(1).complains(&["cannot make the folder \"/dev/null/profile\""]);
}

#[test]
fn a_job_that_ends_badly_leaves_every_pes_counts() {
    for (ending, status) in [("kill", 137), ("exit", 7), ("misuse", 1), ("hang", 124)] {
        let folder = tempfile::tempdir().unwrap();
        let limit = if ending == "hang" { "2" } else { "0" };
        let job = oshrun(&["--timeout", limit, "--profile", folder.path().to_str().unwrap()], 3, "cut_short");
        let outcome = job.arg(ending).run();
        outcome.exits_with(status).complains(&["cut short on PEs 0-2"]).complains(&["most waited for: PE 0"]);
        let data = data(folder.path());
        assert_eq!(data["cells"][0]["calls"], json!([0, 1000, 0]), "{ending}");
        let barrier = site(&data, "shmem_barrier_all");
        assert!(format!("at {}", barrier["site"].as_str().unwrap()).starts_with(&places(&outcome)[0]), "{barrier}");
        assert!(barrier["calls"] == 2 && barrier["time"].as_u64() > Some(0), "{barrier}");
    }
}

#[test]
fn counts_are_exact_with_more_threads_than_sheets() {
    let folder = tempfile::tempdir().unwrap();
    let outcome = Job::new(compile("many_threads"), Layout::Alone).env("SHMEM_PROFILE", folder.path()).run();
    assert_eq!(outcome.exits_with(0).stdout, data(folder.path())["cells"][0]["calls"].to_string());
}

#[test]
fn under_another_launcher_the_pe_that_ends_the_job_writes_what_it_knows() {
    for (ending, limit, barriers) in [("exit", "0", 0), ("misuse", "0", 0), ("hang", "1", 2)] {
        let folder = tempfile::tempdir().unwrap();
        let job = hydra(3, "cut_short").arg(ending).env("SHMEM_PROFILE", folder.path());
        job.env("SHMEM_TIMEOUT", limit).run().fails();
        let data = data(folder.path());
        assert_eq!(data["cells"][0]["calls"], json!([0, 1000, 0]), "{ending}");
        match barriers {
            0 => assert_eq!(data["notes"][1], "no counts from PEs 1-2"),
            _ => assert_eq!(site(&data, "shmem_barrier_all")["calls"], barriers),
        }
    }
}

#[test]
fn extensions_are_counted() {
    let folder = tempfile::tempdir().unwrap();
    let outcome = oshrun(&["--check", "--profile", folder.path().to_str().unwrap()], 3, "extensions").run();
    outcome.exits_with(0).complains(&["most waited for: PE 1"]);
    let data = data(folder.path());
    let bytes =
        ["shmemx_putmem_nd", "shmemx_halo_start", "shmemx_long_sum_reduce_to"].map(|r| &site(&data, r)["bytes"]);
    assert_eq!(bytes, [3 * 48, 3 * 80, 3 * 24]);
    assert_eq!(data["cells"][0]["bytes"], json!([0, 48 + 80, 0]));
}

fn profile_of(scenario: &str) -> Value {
    let folder = tempfile::tempdir().unwrap();
    oshrun(&["--profile", folder.path().to_str().unwrap()], 1, scenario).run().exits_with(0);
    data(folder.path())
}

fn numbers<'a>(rows: &'a Value, column: &'a str) -> impl Iterator<Item = u64> {
    rows.as_array().unwrap().iter().map(move |row| row[column].as_u64().unwrap())
}

#[test]
fn calls_through_wrappers_that_are_not_inlined_are_counted_by_caller() {
    let data = profile_of("wrappers");
    let calls_through = |ending: &str| -> Vec<u64> {
        let rows = data["sites"].as_array().unwrap().iter();
        let rows = rows.filter(|row| row["site"].as_str().unwrap().contains(ending));
        rows.map(|row| row["calls"].as_u64().unwrap()).collect()
    };
    assert_eq!(calls_through("(outer_get), called from shares.c:27 "), [3000], "{data}");
    assert_eq!(calls_through("(outer_get), called from shares.c:28 "), [1000]);
    assert_eq!(calls_through("(inner_get), called from shares.c:29 "), [300]);
    assert_eq!(calls_through("(put_from_varying_frame), called from shares.c:30 "), [3000]);
}

#[test]
fn shares_add_up_in_each_thread_and_leave_out_the_profiler() {
    let data = profile_of("busy_threads");
    let column = |name| Vec::from_iter(numbers(&data["threads"], name));
    let (times, inside) = (column("time"), column("library_time"));
    assert!(times.len() == 4 && inside.iter().zip(&times).all(|(inside, time)| inside <= time), "{data}");
    assert_eq!(data["total_time"], times.iter().sum::<u64>());
    assert_eq!(data["library_time"], numbers(&data["sites"], "time").sum::<u64>());
    let gets = site(&data, "shmem_long_g");
    assert!(gets["calls"] == 1_000_000 && data["overhead"].as_u64() > Some(0), "{data}");
    // The calls with which the profiler measures itself are in no table.
    assert_eq!([&data["sizes"][4], &data["cells"][0]["calls"][0]], [1_000_001; 2]);
}

#[test]
fn pcontrol_pauses_the_counts_and_the_clock() {
    let data = profile_of("pauses");
    assert_eq!([&site(&data, "shmem_long_p")["calls"], &site(&data, "shmem_barrier_all")["calls"]], [2000, 2]);
    assert!(data["total_time"].as_u64().unwrap() + 500_000_000 <= data["elapsed"].as_u64().unwrap(), "{data}");
}
