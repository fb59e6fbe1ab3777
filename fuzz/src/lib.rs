//! What must hold for any input to Ferrite's parsers. Each module's `check` panics if it does not.
//!
//! The programs in `targets/` let libFuzzer choose the input, and each module's tests choose it from a seed. The checks of
//! batches need the runtime's private parts, and so lie in `shmem-core/src/net/fuzzing`.

pub mod agent;
pub mod hostfiles;
pub mod pmi_lines;
pub mod pmi_values;

/// An error is one line that quotes a bounded part of the input, and cannot steer the user's terminal.
fn check_message(message: &str) {
    assert!(!message.is_empty() && message.len() < 16 << 10, "a message of {} bytes: {message:?}", message.len());
    assert!(!message.contains(char::is_control), "a control character in {message:?}");
}

/// Runs `work`, which must never hold more than `most` bytes of the heap.
#[track_caller]
fn within_memory<R>(most: usize, work: impl FnOnce() -> R) -> R {
    let mut result = None;
    let peak = allocation_counter::measure(|| result = Some(work())).bytes_max;
    assert!(peak <= most as u64, "it took {peak} bytes, and {most} are allowed");
    result.expect("the work has run")
}

/// Inputs that join the entries of a libFuzzer dictionary at random, with a stray byte here and there.
#[cfg(test)]
fn inputs_from(dictionary: &str, count: usize) -> impl Iterator<Item = Vec<u8>> {
    let words: Vec<_> = dictionary.lines().map(|line| line.trim_matches('"').replace("\\x0a", "\n")).collect();
    let mut random = fastrand::Rng::with_seed(1);
    (0..count).map(move |_| {
        let mut input = Vec::new();
        for _ in 0..random.usize(..12) {
            match random.u8(..16) {
                0 => input.push(random.u8(..)),
                _ => input.extend(words[random.usize(..words.len())].as_bytes()),
            }
        }
        input
    })
}
