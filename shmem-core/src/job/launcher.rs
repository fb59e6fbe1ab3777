//! The process's one connection to its launcher, and the exchange that start-up is built on.

use std::time::Duration;

use parking_lot::Mutex;
use pmi::Launcher;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Routine, fail};

static LAUNCHER: Mutex<Option<Box<dyn Launcher>>> = Mutex::new(None);

pub fn install(launcher: Box<dyn Launcher>) {
    *LAUNCHER.lock() = Some(launcher);
}

/// Uses the launcher, unless another thread is stuck in it: an ending must not wait for that.
pub fn with<R>(work: impl FnOnce(&mut dyn Launcher) -> R) -> Option<R> {
    Some(work(LAUNCHER.try_lock_for(Duration::from_millis(200))?.as_mut()?.as_mut()))
}

/// Rounds in which PE 0 hears from every PE and tells all its decision, so that traffic is linear in PEs.
pub struct Rounds {
    pub routine: Routine,
    pub rank: usize,
    pub size: usize,
    count: usize,
}

impl Rounds {
    pub fn new(routine: Routine, rank: usize, size: usize) -> Self {
        Self { routine, rank, size, count: 0 }
    }

    fn call<R>(&self, work: impl FnOnce(&mut dyn Launcher) -> Result<R, pmi::Error>) -> R {
        let result = work(LAUNCHER.lock().as_mut().expect("the launcher is installed").as_mut());
        result.unwrap_or_else(|error| fail(self.routine, error))
    }

    fn put(&self, key: &str, value: &impl Serialize) {
        self.call(|launcher| launcher.put(key, &postcard::to_stdvec(value).expect("it can be encoded")));
    }

    fn get<T: DeserializeOwned>(&self, rank: usize, key: &str) -> T {
        postcard::from_bytes(&self.call(|launcher| launcher.get(rank, key))).unwrap_or_else(|_| {
            fail(
                self.routine,
                format_args!("cannot read what PE {rank} published: run the same version of the library on all PEs"),
            )
        })
    }

    /// What a PE said in the last round.
    pub fn said<T: DeserializeOwned>(&self, rank: usize) -> T {
        self.get(rank, &format!("say{}", self.count))
    }

    /// One round. `decide` runs on PE 0, and only PEs that are `interested` fetch its result.
    pub fn consult<T, U>(&mut self, mine: T, interested: bool, decide: impl FnOnce(Vec<T>) -> U) -> Option<U>
    where
        T: Serialize + DeserializeOwned,
        U: Serialize + DeserializeOwned,
    {
        if self.size == 1 {
            return Some(decide(vec![mine]));
        }
        self.count += 1;
        let key = format!("decide{}", self.count);
        self.put(&format!("say{}", self.count), &mine);
        self.call(|launcher| launcher.fence());
        let decision = (self.rank == 0)
            .then(|| decide([mine].into_iter().chain((1..self.size).map(|rank| self.said(rank))).collect()));
        decision.as_ref().inspect(|decision| self.put(&key, decision));
        self.call(|launcher| launcher.fence());
        decision.or_else(|| interested.then(|| self.get(0, &key)))
    }

    /// A round whose result every PE gets.
    pub fn agree<T, U>(&mut self, mine: T, decide: impl FnOnce(Vec<T>) -> U) -> U
    where
        T: Serialize + DeserializeOwned,
        U: Serialize + DeserializeOwned,
    {
        self.consult(mine, true, decide).expect("every PE is interested")
    }
}
