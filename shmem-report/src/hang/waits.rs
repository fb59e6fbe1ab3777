//! What only the answers of all PEs together can tell: who waits for whom, and whether the job can still move.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::{Activity, Answer, Pace, State};
use crate::PeSet;

pub struct Waits<'a> {
    /// Those of threads, each with its PE.
    threads: Vec<(usize, &'a Activity)>,
    missing: HashMap<u64, PeSet>,
    /// The PE that holds each lock that is awaited, and its thread if that is known.
    holders: HashMap<&'a str, (usize, Option<i32>)>,
}

impl<'a> Waits<'a> {
    pub fn new(answers: &'a [Answer]) -> Self {
        let all = answers.iter().enumerate().flat_map(|(pe, answer)| answer.iter().flatten().map(move |one| (pe, one)));
        let (held, threads): (Vec<_>, Vec<_>) = all.partition(|(_, one)| matches!(one.state, State::Holds(_)));
        let mut teams = HashMap::<u64, (&PeSet, HashSet<usize>)>::new();
        let (mut queued, mut awaited) = (HashSet::new(), HashSet::new());
        for &(pe, activity) in &threads {
            match &activity.state {
                State::InCollective { team, members } => {
                    teams.entry(*team).or_insert((members, HashSet::new())).1.insert(pe);
                }
                State::AwaitsLock { name, behind: Some(_) } => _ = queued.insert((name.as_str(), pe)),
                _ => {}
            }
            awaited.extend(activity.state.awaited_lock());
        }
        // The holder is the PE that others queue behind, and that is in no queue itself.
        let before = threads.iter().filter_map(|&(pe, activity)| match &activity.state {
            State::AwaitsLock { name, behind } => Some((name.as_str(), behind.unwrap_or(pe))),
            _ => None,
        });
        let mut holders: HashMap<_, _> =
            before.filter(|place| !queued.contains(place)).map(|(name, pe)| (name, (pe, None))).collect();
        for (pe, activity) in held {
            if let State::Holds(name) = &activity.state
                && awaited.contains(name.as_str())
                && holders.get(name.as_str()).is_none_or(|holder| holder.0 == pe)
            {
                holders.insert(name, (pe, Some(activity.thread)));
            }
        }
        let absent =
            |(members, present): (&PeSet, HashSet<usize>)| members.iter().filter(|pe| !present.contains(pe)).collect();
        Self { threads, missing: teams.into_iter().map(|(team, pes)| (team, absent(pes))).collect(), holders }
    }

    /// Whether the PE holds the lock while another thread waits for it.
    pub fn is_awaited(&self, pe: usize, lock: &str) -> bool {
        self.holders.get(lock).is_some_and(|holder| holder.0 == pe)
    }

    pub fn detail(&self, pe: usize, activity: &Activity) -> String {
        let held_by = |name: &str| match *self.holders.get(name)? {
            holder if holder == (pe, Some(activity.thread)) => Some(", which this thread holds already".into()),
            (holder, _) if holder == pe => Some(", which this PE holds already".into()),
            (holder, _) => Some(format!(", which PE {holder} holds")),
        };
        match &activity.state {
            State::Running | State::InSystemCall | State::AwaitsThread | State::Waiting => String::new(),
            State::Polling => "called again and again".into(),
            State::Watching(clause) => clause.clone(),
            State::AwaitsPe(pe) => format!("waits for PE {pe}"),
            State::AwaitsReply(pe) if activity.pace.is_still() => format!("waits for a reply from PE {pe}"),
            State::AwaitsReply(pe) => format!("gets replies from PE {pe}"),
            State::InCollective { .. } if !activity.pace.is_still() => "returns and is called again".into(),
            State::InCollective { team, members } => match &self.missing[team] {
                missing if missing.is_empty() => format!("all {} members have arrived", members.len()),
                missing => format!("waits for {missing} ({} of {} members missing)", missing.len(), members.len()),
            },
            State::AwaitsLock { name, behind } => {
                let place = || behind.map_or(", behind another thread".into(), |pe| format!(", behind PE {pe}"));
                format!("waits for {name}{}", held_by(name).unwrap_or_else(place))
            }
            State::TriesLock(name) => format!("tries again and again for {name}{}", held_by(name).unwrap_or_default()),
            State::Holds(name) => format!("has taken {name} here, and still holds it"),
        }
    }

    /// The PEs with a thread that waits for a lock, whose holder waits for a lock or a collective, and so on for ever.
    pub fn deadlocked(&self) -> PeSet {
        // All that could be are taken to be, and those that wait for one that can move are struck off.
        let could_be = |one: &Activity| {
            matches!(one.state, State::AwaitsLock { .. } | State::InCollective { .. }) && one.pace.is_still()
        };
        let mut stuck: Vec<_> = self.threads.iter().copied().filter(|(_, one)| could_be(one)).collect();
        loop {
            let threads: HashSet<_> = stuck.iter().map(|(pe, one)| (*pe, one.thread)).collect();
            let mut pes: HashSet<_> = stuck.iter().map(|(pe, _)| *pe).collect();
            for (pe, one) in &self.threads {
                if !threads.contains(&(*pe, one.thread)) && !matches!(one.state, State::AwaitsThread) {
                    pes.remove(pe);
                }
            }
            let is_held_up =
                |(team, missing): (&u64, &PeSet)| missing.iter().any(|pe| pes.contains(&pe)).then_some(*team);
            let teams: HashSet<_> = self.missing.iter().filter_map(is_held_up).collect();
            stuck.retain(|(_, one)| match &one.state {
                State::InCollective { team, .. } => teams.contains(team),
                state => state.awaited_lock().and_then(|name| self.holders.get(name)).is_some_and(|&(pe, thread)| {
                    pes.contains(&pe) || thread.is_some_and(|thread| threads.contains(&(pe, thread)))
                }),
            });
            if stuck.len() >= threads.len() {
                return stuck.iter().filter(|(_, one)| one.state.awaited_lock().is_some()).map(|(pe, _)| *pe).collect();
            }
        }
    }

    fn pes_where(&self, holds: impl Fn(&Activity) -> bool) -> PeSet {
        self.threads.iter().filter(|(_, one)| holds(one)).map(|(pe, _)| *pe).collect()
    }

    /// Whether every thread that has answered waits for another.
    pub fn all_wait(&self) -> bool {
        !self.threads.is_empty()
            && self
                .pes_where(|one| !one.pace.is_still() || matches!(one.state, State::Running | State::InSystemCall))
                .is_empty()
    }

    /// The report's last line.
    pub fn verdict(&self) -> Option<String> {
        let (deadlocked, moving) = (self.deadlocked(), self.pes_where(|one| matches!(one.pace, Pace::Moving)));
        let busy =
            self.pes_where(|one| !one.pace.is_still() || matches!(one.state, State::Running | State::InSystemCall));
        let times = self.threads.iter().filter_map(|(_, one)| match one.pace {
            Pace::Still(time) if time > Duration::ZERO => Some(time),
            _ => None,
        });
        let shortest = times.min().map(|time| format!("{:.1} s", time.as_secs_f64()));
        Some(if !deadlocked.is_empty() {
            format!("deadlock: no holder can release the locks awaited on {deadlocked}")
        } else if !moving.is_empty() {
            format!("slow, not stuck: waits ended or awaited values changed on {moving} during this report")
        } else if self.all_wait() {
            format!(
                "stuck: every thread waits{}",
                shortest.map_or(String::new(), |time| format!(", and has for {time} or more"))
            )
        } else if !busy.is_empty() {
            let others = shortest.map_or(String::new(), |time| format!("; the others have waited for {time} or more"));
            format!("slow or looping, not blocked in the library: {busy}{others}")
        } else {
            return None;
        })
    }
}
