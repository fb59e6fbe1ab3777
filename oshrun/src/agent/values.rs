//! An agent's copies of PMI values. They live at the root, and an agent fetches each at most once per fence.

use std::collections::HashMap;

use crate::link::Link;
use crate::protocol::ToRoot;

#[derive(Default)]
pub struct Values {
    known: HashMap<String, String>,
    /// What the agent's own PEs have put since the last fence.
    fresh: HashMap<String, String>,
    /// The keys that are being fetched, each with those who wait for it.
    wanted: HashMap<String, Vec<usize>>,
}

impl Values {
    pub fn note_put(&mut self, key: &str, value: &str) {
        self.fresh.insert(key.into(), value.into());
    }

    /// The value, if it is here. If not, `arrived` will name the asker.
    pub fn look_up(&mut self, key: &str, asker: usize, parent: &mut Link) -> Option<&str> {
        if let Some(value) = self.fresh.get(key).or_else(|| self.known.get(key)) {
            return Some(value);
        }
        let askers = self.wanted.entry(key.into()).or_default();
        if askers.is_empty() {
            parent.send(&ToRoot::Get { key: key.into() });
        }
        askers.push(asker);
        None
    }

    /// Returns those who wait for the value.
    pub fn arrived(&mut self, key: String, value: Option<&str>) -> Vec<usize> {
        let askers = self.wanted.remove(&key).unwrap_or_default();
        if let Some(value) = value {
            self.known.insert(key, value.into());
        }
        askers
    }

    /// Forgets the older values, because a script may run a second program, which writes the same keys again.
    pub fn fence_done(&mut self) {
        self.known = std::mem::take(&mut self.fresh);
    }
}
