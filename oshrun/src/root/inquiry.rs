//! Hang reports: when to ask the PEs what they are doing, and how long to wait for their answers.

use std::time::{Duration, Instant};

use shmem_report::hang::{self, Answer, Question, TIMEOUT_STATUS};

use super::Root;
use super::ending::SOON;
use crate::protocol::ToAgent;

const PATIENCE: Duration = Duration::from_secs(2);
/// The least time between an inquiry and one that a PE's long wait sets off.
const PAUSE: Duration = Duration::from_secs(2);

pub struct Inquiries {
    timeout: Option<(Duration, Instant)>,
    open: Option<Inquiry>,
    /// From when a PE may set off an inquiry. Never, once one has been reported.
    heeds_from: Option<Instant>,
}

struct Inquiry {
    /// The time-out that led to it, if one did.
    timeout: Option<Duration>,
    question: Question,
    answers: Vec<Answer>,
    is_settled: Vec<bool>,
    closes_at: Instant,
}

impl Inquiries {
    pub fn new(timeout: Option<Duration>) -> Self {
        let timeout = timeout.and_then(|limit| Some((limit, Instant::now().checked_add(limit)?)));
        Self { timeout, open: None, heeds_from: Some(Instant::now()) }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.open.as_ref().map(|inquiry| inquiry.closes_at).or(self.timeout.map(|(_, at)| at))
    }
}

impl Root {
    /// An answer that is not settled is the agent's guess, for a PE that stays silent. One that comes with no question
    /// is from a PE that has waited long.
    pub(super) fn hear_answer(&mut self, rank: usize, answer: Answer, is_settled: bool) {
        if let Some(inquiry) = &mut self.inquiries.open {
            (inquiry.answers[rank], inquiry.is_settled[rank]) = (answer, is_settled);
        } else if answer.is_ok() && self.inquiries.heeds_from.is_some_and(|from| from <= Instant::now()) {
            self.ask(Question::Unasked, None);
        }
    }

    pub(super) fn open_inquiry(&mut self, timeout: Option<Duration>) {
        match &mut self.inquiries.open {
            // The answers that are on their way will do.
            Some(inquiry) if matches!(inquiry.question, Question::Unasked) => inquiry.question = Question::Passing,
            _ => self.ask(if timeout.is_some() { Question::Last } else { Question::Passing }, timeout),
        }
    }

    fn ask(&mut self, question: Question, timeout: Option<Duration>) {
        if self.inquiries.open.is_none() && !self.ending.is_stopping() {
            let pes = self.placement.size();
            let answers = (0..pes).map(|_| Err("the host does not answer".into())).collect();
            let closes_at = Instant::now() + PATIENCE;
            self.inquiries.open = Some(Inquiry { timeout, question, answers, is_settled: vec![false; pes], closes_at });
            self.tree.broadcast(&ToAgent::Ask(question));
        }
    }

    pub(super) fn advance_inquiry(&mut self) {
        let now = Instant::now();
        let is_over = |inquiry: &mut Inquiry| inquiry.closes_at <= now || !inquiry.is_settled.contains(&false);
        if let Some(Inquiry { timeout, question, answers, .. }) = self.inquiries.open.take_if(is_over) {
            self.inquiries.heeds_from = self.inquiries.heeds_from.map(|_| now + PAUSE);
            let lines = || hang::report(&answers).join("\n");
            if !matches!(question, Question::Unasked) {
                self.output.say(&format!("what the PEs are doing:\n{}", lines()));
            } else if hang::is_stuck(&answers) {
                self.inquiries.heeds_from = None;
                self.output.say(&format!("the job seems to be stuck, and is left running:\n{}", lines()));
            }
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
