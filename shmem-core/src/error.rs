//! Fatal errors: one line on standard error, then the end of the job.

use std::fmt::{self, Display};
use std::sync::OnceLock;

use crate::os::process::exit_at_once;
use crate::os::stdio::{flush_standard_streams, print_line};

/// The routine that the user called, for messages. A thin pointer, so that fast paths pass it in one register.
#[derive(Clone, Copy, Debug)]
pub struct Routine(pub &'static &'static str);

impl Display for Routine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// What the program's front end calls the things that the core's messages name.
pub struct Words {
    /// Follows "use" or "memory from".
    pub allocator: &'static str,
    /// Follows "left without" or "before".
    pub finalizing: &'static str,
    /// Follows "PE 3".
    pub finalized: &'static str,
    /// Follows "every PE must", and comes before "as often".
    pub sessions: &'static str,
    pub global_exit: &'static str,
    /// The whole message for a call before the first init, and for one after the last finalize.
    pub too_early: &'static str,
    pub too_late: &'static str,
    /// Each follows "free it with", for a block of all PEs, of a team, of a group and of one PE.
    pub free: [&'static str; 4],
}

/// A static, because a message may come before the runtime exists.
static WORDS: OnceLock<Words> = OnceLock::new();

/// Gives the words for this process. The first front end to do so decides, and without any they name no routine.
pub fn use_words(words: Words) {
    _ = WORDS.set(words);
}

static SPEAKS_OF_IMAGES: OnceLock<()> = OnceLock::new();

/// As [`replace_words`], and from now on messages say "image 1" for "PE 0", as Fortran does.
pub fn speak_of_images(words: Words) {
    replace_words(words);
    _ = SPEAKS_OF_IMAGES.set(());
}

fn in_images(line: &str) -> String {
    let (mut rest, mut result) = (line, String::new());
    while let Some((before, after)) = rest.split_once(" PE") {
        let number = after.strip_prefix(' ').and_then(|text| text.split(|c: char| !c.is_ascii_digit()).next());
        result += before;
        rest = after;
        if let Some((digits, pe)) = number.and_then(|digits| Some((digits, digits.parse::<u64>().ok()?))) {
            result += &format!(" image {}", pe + 1);
            rest = &after[1 + digits.len()..];
        } else if after.starts_with(|c: char| c.is_ascii_uppercase()) {
            result += " PE";
        } else {
            result += if before.ends_with(" a") { "n image" } else { " image" };
        }
    }
    result + rest
}

pub(crate) fn words() -> &'static Words {
    REPLACED_WORDS.get().or(WORDS.get()).unwrap_or(&Words {
        allocator: "the symmetric heap",
        finalizing: "finishing",
        finalized: "has finished",
        sessions: "join and leave the job",
        global_exit: "a global exit",
        too_early: "called before this process has joined the job",
        too_late: "called after this PE has finished, or in a forked child",
        free: ["all PEs", "its team", "its group", "the routine for local blocks"],
    })
}

static REPLACED_WORDS: OnceLock<Words> = OnceLock::new();

/// For a front end that starts the job, and whose program may know nothing of the one that gave its words first.
pub fn replace_words(words: Words) {
    _ = REPLACED_WORDS.set(words);
}

/// How a process that has joined a job reports a failure.
pub(crate) struct Reporter {
    pub pe: usize,
    /// Prints the line and ends the job. It returns in a process that is no PE, such as a forked child.
    pub end_job: fn(&str),
}

/// The job registers here, because any layer may fail, and only the job knows how to end.
pub(crate) static REPORTER: OnceLock<Reporter> = OnceLock::new();

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Ends the job with status 1 and a line that names this PE, `routine` and the cause.
#[cold]
#[inline(never)]
pub fn fail(routine: Routine, message: impl Display) -> ! {
    fail_with(routine, &message)
}

/// Prints the same line as [`fail`], for an error that the caller returns.
#[cold]
pub fn report(routine: Routine, message: impl Display) {
    print_line(&error_line(routine, &message));
}

pub(crate) fn error_line(routine: Routine, message: &dyn Display) -> String {
    let pe = REPORTER.get().map(|reporter| reporter.pe).or_else(pmi::rank_hint).unwrap_or(0);
    let line = format!("ferrite: PE {pe} on {}: {routine}: {message}", host_name());
    if SPEAKS_OF_IMAGES.get().is_some() { in_images(&line) } else { line }
}

fn fail_with(routine: Routine, message: &dyn Display) -> ! {
    let call = crate::event::observer().and_then(|observer| observer.describe_call()).unwrap_or_default();
    let line = error_line(routine, message) + &call;
    flush_standard_streams();
    if let Some(reporter) = REPORTER.get() {
        (reporter.end_job)(&line);
    }
    print_line(&line);
    exit_at_once(1)
}

/// Makes a panic end the job where it cannot unwind, as in the C library.
pub(crate) fn report_panics() {
    if cfg!(panic = "abort") {
        std::panic::set_hook(Box::new(|panic| fail(Routine(&"panic"), panic.to_string().replace('\n', " "))));
    }
}

#[cfg(all(test, not(loom)))]
#[test]
fn images_count_from_one() {
    assert_eq!(
        in_images("x: PE 9 on h: PE 0, a PE and all PEs wait for this PE in PERFORM"),
        "x: image 10 on h: image 1, an image and all images wait for this image in PERFORM"
    );
}
