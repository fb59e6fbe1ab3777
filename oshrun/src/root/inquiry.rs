//! Hang reports: when to ask the PEs what they are doing, and how long to wait for their answers.

use std::time::{Duration, Instant};

use shmem_report::hang::{self, Answer, Question, TIMEOUT_STATUS};

use super::Root;
use super::ending::SOON;
use crate::protocol::ToAgent;

const PATIENCE: Duration = Duration::from_secs(2);

pub struct Inquiries {
    timeout: Option<(Duration, Instant)>,
    open: Option<Inquiry>,
}

struct Inquiry {
    /// The time-out that led to it, if one did.
    timeout: Option<Duration>,
    answers: Vec<Answer>,
    is_settled: Vec<bool>,
    closes_at: Instant,
}

impl Inquiries {
    pub fn new(timeout: Option<Duration>) -> Self {
        Self { timeout: timeout.and_then(|limit| Some((limit, Instant::now().checked_add(limit)?))), open: None }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.open.as_ref().map(|inquiry| inquiry.closes_at).or(self.timeout.map(|(_, at)| at))
    }

    /// An answer that is not settled is the agent's guess, for a PE that stays silent.
    pub fn hear(&mut self, rank: usize, answer: Answer, is_settled: bool) {
        if let Some(inquiry) = &mut self.open {
            (inquiry.answers[rank], inquiry.is_settled[rank]) = (answer, is_settled);
        }
    }
}

impl Root {
    pub(super) fn open_inquiry(&mut self, timeout: Option<Duration>) {
        if self.inquiries.open.is_none() && !self.ending.is_stopping() {
            let pes = self.placement.size();
            let answers = (0..pes).map(|_| Err("the host does not answer".into())).collect();
            let closes_at = Instant::now() + PATIENCE;
            self.inquiries.open = Some(Inquiry { timeout, answers, is_settled: vec![false; pes], closes_at });
            self.tree.broadcast(&ToAgent::Ask(Question { is_last: timeout.is_some() }));
        }
    }

    pub(super) fn advance_inquiry(&mut self) {
        let now = Instant::now();
        let is_over = |inquiry: &mut Inquiry| inquiry.closes_at <= now || !inquiry.is_settled.contains(&false);
        if let Some(Inquiry { timeout, answers, .. }) = self.inquiries.open.take_if(is_over) {
            self.output.say(&format!("what the PEs are doing:\n{}", hang::report(&answers).join("\n")));
            if let Some(limit) = timeout {
                self.ending.stop(
                    TIMEOUT_STATUS,
                    Some(format!("the job timed out after {limit:?}, and was ended")),
                    SOON,
                );
            }
        }
        if self.inquiries.open.is_none()
            && let Some((limit, _)) = self.inquiries.timeout.take_if(|(_, at)| *at <= now)
        {
            self.open_inquiry(Some(limit));
        }
    }
}
