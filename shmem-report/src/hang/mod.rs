//! What every PE is doing, on one screen.

mod waits;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::waits::Waits;
use crate::{Frame, PeSet, Sites, printable};

/// The exit status of a job that ran out of time, as with `timeout`.
pub const TIMEOUT_STATUS: u8 = 124;

/// PEs at one call site may all have different operands. Only so many of those are shown.
const MAX_VARIANTS: usize = 4;

/// A request for a PE's [`Activity`]s.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Question {
    /// A PE has waited long. The job may be sound, so no thread gets a signal.
    Unasked,
    Passing,
    /// The job ends afterwards, so it does no harm to interrupt a system call.
    Last,
}

/// What one thread is doing, or a lock that it has taken.
#[derive(Debug, Serialize, Deserialize)]
pub struct Activity {
    pub thread: i32,
    pub routine: Option<String>,
    pub state: State,
    pub pace: Pace,
    pub stack: Vec<Frame>,
}

/// What has become of a thread's waits while the question was open.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Pace {
    /// Nothing. It has slept in its wait for so long.
    Still(Duration),
    /// Its calls return, but they may be the tests of a loop that waits.
    Repeating,
    /// Another PE's program has done something that it waited for.
    Moving,
}

impl Pace {
    fn is_still(self) -> bool {
        matches!(self, Self::Still(_))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum State {
    Running,
    /// Waits with no time-out on a futex, as for a mutex, a condition or a thread's end.
    AwaitsThread,
    InSystemCall,
    /// Waits for the network, or for something else that only the routine knows.
    Waiting,
    Polling,
    /// A whole clause, with the variable's name, its value and the value awaited.
    Watching(String),
    AwaitsPe(usize),
    AwaitsReply(usize),
    InCollective {
        team: u64,
        members: PeSet,
    },
    /// `behind` is the PE before this one in the lock's queue.
    AwaitsLock {
        name: String,
        behind: Option<usize>,
    },
    TriesLock(String),
    /// The stack is that of the call that took this lock.
    Holds(String),
}

impl State {
    pub fn awaited_lock(&self) -> Option<&str> {
        if let Self::AwaitsLock { name, .. } | Self::TriesLock(name) = self { Some(name) } else { None }
    }
}

/// A PE's activities, or the reason why they are not known.
pub type Answer = Result<Vec<Activity>, String>;

/// Whether the answers are worth a report that nobody has asked for.
pub fn is_stuck(answers: &[Answer]) -> bool {
    let waits = Waits::new(answers);
    !waits.deadlocked().is_empty() || waits.all_wait() && answers.iter().all(Result::is_ok)
}

/// The lines of the report. There is an answer for each PE of the job.
pub fn report(answers: &[Answer]) -> Vec<String> {
    let (mut sites, waits) = (Sites::default(), Waits::new(answers));
    let mut activities = Vec::new();
    for (pe, all) in answers.iter().enumerate().filter_map(|(pe, answer)| Some((pe, answer.as_ref().ok()?))) {
        activities.extend(worth_showing(pe, all, &waits, &mut sites).into_iter().map(|one| (pe, one)));
    }

    let mut calls = BTreeMap::<Call, BTreeMap<String, Vec<usize>>>::new();
    for &(pe, activity) in &activities {
        let site = sites.caller(&activity.stack).map_or(String::new(), |site| format!(" at {site}"));
        let call = match (&activity.routine, &activity.state) {
            (Some(routine), State::Running) => format!("running in {routine}{site}"),
            (Some(routine), _) => format!("{routine}{site}"),
            (None, State::Running) => format!("running{site}"),
            (None, State::InSystemCall) => format!("outside the library, blocked in a system call{site}"),
            (None, State::AwaitsThread) => format!("outside the library, waiting for another thread{site}"),
            (None, _) => format!("waiting in the library{site}"),
        };
        let call = (call, sites.outer_callers(&activity.stack));
        calls.entry(call).or_default().entry(waits.detail(pe, activity)).or_default().push(pe);
    }
    for (pe, answer) in answers.iter().enumerate() {
        if let Err(reason) = answer {
            calls.entry((reason.clone(), String::new())).or_default().entry(String::new()).or_default().push(pe);
        }
    }

    let mut groups: Vec<_> = calls.into_iter().map(|(call, variants)| (call, by_first_pe(variants))).collect();
    groups.sort_by_key(|(_, variants)| variants[0].1[0]);
    let verdict = waits.verdict().map(|verdict| format!("  {verdict}"));
    groups.into_iter().flat_map(|(call, variants)| lines(&call, variants)).chain(verdict).collect()
}

/// Leaves out locks that nobody waits for, and idle threads that are in no code of the user's, unless all are.
fn worth_showing<'a>(pe: usize, all: &'a [Activity], waits: &Waits, sites: &mut Sites) -> Vec<&'a Activity> {
    let is_telling = |one: &&Activity| match &one.state {
        State::Holds(name) => waits.is_awaited(pe, name),
        State::InSystemCall | State::AwaitsThread => one.routine.is_some() || sites.has_line(&one.stack),
        _ => true,
    };
    let mut shown: Vec<_> = all.iter().filter(is_telling).collect();
    if shown.iter().all(|one| matches!(one.state, State::Holds(_))) {
        shown.extend(all.iter().find(|one| !matches!(one.state, State::Holds(_))));
    }
    shown
}

/// A routine at its site, and the callers of that.
type Call = (String, String);
type Variant = (String, Vec<usize>);

fn by_first_pe(variants: BTreeMap<String, Vec<usize>>) -> Vec<Variant> {
    let mut variants = Vec::from_iter(variants);
    variants.sort_by_key(|(_, pes)| pes[0]);
    variants
}

fn lines((call, callers): &Call, mut variants: Vec<Variant>) -> Vec<String> {
    if variants.len() > MAX_VARIANTS {
        let rest = variants.drain(MAX_VARIANTS - 1..).flat_map(|(_, pes)| pes).collect();
        variants.push(("likewise, with other operands".into(), rest));
    }
    let line = |(detail, pes): Variant| {
        let colon = if detail.is_empty() { "" } else { ": " };
        printable(&format!("  {}: {call}{colon}{detail}{callers}", PeSet::from_iter(pes)))
    };
    variants.into_iter().map(line).collect()
}
