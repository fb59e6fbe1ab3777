//! What every PE is doing, on one screen.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::{Frame, PeSet, Sites, printable};

/// The exit status of a job that ran out of time, as with `timeout`.
pub const TIMEOUT_STATUS: u8 = 124;

/// PEs at one call site may all have different operands. Only so many of those are shown.
const MAX_VARIANTS: usize = 4;

/// A request for a PE's [`Activity`]s.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Question {
    /// Whether the job ends afterwards, so that it does no harm to interrupt a system call.
    pub is_last: bool,
}

/// What one thread is doing.
#[derive(Debug, Serialize, Deserialize)]
pub struct Activity {
    pub routine: Option<String>,
    pub state: State,
    pub stack: Vec<Frame>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum State {
    Running,
    InSystemCall,
    /// Waits for the network, or for something else that only the routine knows.
    Waiting,
    Polling,
    /// A whole clause, with the variable's name, its value and the value awaited.
    Watching(String),
    AwaitsPe(usize),
    InCollective {
        team: u64,
        members: PeSet,
    },
    /// `behind` is the PE before this one in the lock's queue.
    AwaitsLock {
        name: String,
        behind: Option<usize>,
    },
}

/// A PE's activities, or the reason why they are not known.
pub type Answer = Result<Vec<Activity>, String>;

/// The lines of the report. There is an answer for each PE of the job.
pub fn report(answers: &[Answer]) -> Vec<String> {
    let activities: Vec<(usize, &Activity)> =
        answers.iter().enumerate().flat_map(|(pe, answer)| answer.iter().flatten().map(move |one| (pe, one))).collect();
    let (mut sites, waits) = (Sites::default(), Waits::new(&activities));

    let mut calls = BTreeMap::<Call, BTreeMap<String, Vec<usize>>>::new();
    for &(pe, activity) in &activities {
        let site = sites.caller(&activity.stack).map_or(String::new(), |site| format!(" at {site}"));
        let call = match (&activity.routine, &activity.state) {
            (Some(routine), _) => format!("{routine}{site}"),
            (None, State::Running) => format!("running{site}"),
            (None, State::InSystemCall) => format!("outside the library, blocked in a system call{site}"),
            (None, _) => format!("waiting in the library{site}"),
        };
        let call = (call, sites.outer_callers(&activity.stack));
        calls.entry(call).or_default().entry(waits.detail(&activity.state)).or_default().push(pe);
    }
    for (pe, answer) in answers.iter().enumerate() {
        if let Err(reason) = answer {
            calls.entry((reason.clone(), String::new())).or_default().entry(String::new()).or_default().push(pe);
        }
    }

    let mut groups: Vec<_> = calls.into_iter().map(|(call, variants)| (call, by_first_pe(variants))).collect();
    groups.sort_by_key(|(_, variants)| variants[0].1[0]);
    groups.into_iter().flat_map(|(call, variants)| lines(&call, variants)).collect()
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

/// What only the answers of all PEs together can tell.
struct Waits<'a> {
    missing: HashMap<u64, PeSet>,
    /// For each lock, the PE that others queue behind and that does not wait itself.
    holders: HashMap<&'a str, usize>,
}

impl<'a> Waits<'a> {
    fn new(activities: &[(usize, &'a Activity)]) -> Self {
        let mut teams = HashMap::<u64, (&PeSet, HashSet<usize>)>::new();
        let mut queued = HashMap::new();
        for &(pe, activity) in activities {
            match &activity.state {
                State::InCollective { team, members } => {
                    teams.entry(*team).or_insert((members, HashSet::new())).1.insert(pe);
                }
                State::AwaitsLock { name, behind: Some(behind) } => _ = queued.insert((name.as_str(), pe), *behind),
                _ => {}
            }
        }
        let absent =
            |(members, present): (&PeSet, HashSet<usize>)| members.iter().filter(|pe| !present.contains(pe)).collect();
        let heads = queued.iter().map(|(&(name, _), &behind)| (name, behind)).filter(|head| !queued.contains_key(head));
        Self { missing: teams.into_iter().map(|(team, pes)| (team, absent(pes))).collect(), holders: heads.collect() }
    }

    fn detail(&self, state: &State) -> String {
        match state {
            State::Running | State::InSystemCall | State::Waiting => String::new(),
            State::Polling => "called again and again".into(),
            State::Watching(clause) => clause.clone(),
            State::AwaitsPe(pe) => format!("waits for PE {pe}"),
            State::InCollective { team, members } => match &self.missing[team] {
                missing if missing.is_empty() => format!("all {} members have arrived", members.len()),
                missing => format!("waits for {missing} ({} of {} members missing)", missing.len(), members.len()),
            },
            State::AwaitsLock { name, behind } => match (self.holders.get(name.as_str()), behind) {
                (_, None) => format!("waits for {name}, which this PE holds or waits for already"),
                (Some(holder), _) => format!("waits for {name}, which PE {holder} holds"),
                (None, Some(behind)) => format!("waits for {name}, behind PE {behind}"),
            },
        }
    }
}
