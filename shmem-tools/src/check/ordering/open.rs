//! The puts and the non-blocking gets that this PE has started and not completed.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use shmem_core::Routine;
use shmem_core::event::ContextId;

use crate::Site;

/// A context that gets more puts, or more results, forgets those that it has.
const MAX_OPERATIONS: usize = 4096;
const MAX_RECENT: usize = 32;

#[derive(Clone, Copy)]
pub struct Operation {
    pub context: ContextId,
    pub pe: usize,
    /// The addresses that it writes: on `pe` for a put, and here for a result.
    pub start: usize,
    pub end: usize,
    pub is_atomic: bool,
    /// How many fences its context had had.
    pub fences: u64,
    pub routine: Routine,
    pub site: Site,
}

/// A context since its last quiet.
#[derive(Default)]
struct Context {
    /// By target and start.
    puts: BTreeMap<(usize, usize), Operation>,
    /// The last put of some sites to some targets, newest first.
    recent: VecDeque<Operation>,
    /// By 0 and start.
    results: BTreeMap<(usize, usize), Operation>,
    fences: u64,
    /// For each target, how many fences had come before the last operation on it.
    followed: FxHashMap<usize, u64>,
}

#[derive(Default)]
pub struct Open {
    contexts: FxHashMap<ContextId, Context>,
    /// PEs that the program can reach with plain stores, which a fence orders too.
    stored_to: FxHashSet<usize>,
}

type Operations = BTreeMap<(usize, usize), Operation>;

fn insert(operations: &mut Operations, group: usize, operation: Operation) {
    if operations.len() >= MAX_OPERATIONS {
        operations.clear();
    }
    operations.insert((group, operation.start), operation);
}

fn overlapping(operations: &Operations, group: usize, bytes: &Range<usize>) -> Option<Operation> {
    let (_, last) = operations.range((group, 0)..(group, bytes.end)).next_back()?;
    (last.end > bytes.start && !bytes.is_empty()).then_some(*last)
}

impl Open {
    /// Fills in the fences of a put that starts now.
    pub fn stamp(&mut self, put: Operation) -> Operation {
        Operation { fences: self.contexts.entry(put.context).or_default().fences, ..put }
    }

    pub fn add_put(&mut self, put: Operation) {
        let put = self.stamp(put);
        let Context { puts, recent, .. } = self.contexts.entry(put.context).or_default();
        insert(puts, put.pe, put);
        let older = recent.iter().position(|older| older.site.key() == put.site.key() && older.pe == put.pe);
        recent.remove(older.unwrap_or(MAX_RECENT - 1));
        recent.push_front(put);
    }

    pub fn add_result(&mut self, get: Operation) {
        insert(&mut self.contexts.entry(get.context).or_default().results, 0, get);
    }

    pub fn put_over(&self, pe: usize, bytes: &Range<usize>) -> Option<Operation> {
        let mut puts = self.contexts.values().filter_map(|context| overlapping(&context.puts, pe, bytes));
        puts.find(|put| !self.is_delivered(put))
    }

    pub fn result_over(&self, bytes: &Range<usize>) -> Option<Operation> {
        self.contexts.values().find_map(|context| overlapping(&context.results, 0, bytes))
    }

    /// For results whose arrival the program waits for.
    pub fn forget_results(&mut self, bytes: &Range<usize>) {
        for Context { results, .. } in self.contexts.values_mut() {
            while let Some(result) = overlapping(results, 0, bytes) {
                results.remove(&(0, result.start));
            }
        }
    }

    pub fn recent(&self) -> impl Iterator<Item = &Operation> {
        self.contexts
            .values()
            .flat_map(|context| context.recent.iter().filter(|put| !self.is_delivered_in(context, put)))
    }

    pub fn fence(&mut self, context: ContextId) {
        self.contexts.entry(context).and_modify(|context| context.fences += 1);
    }

    pub fn note_pointer(&mut self, pe: usize) {
        self.stored_to.insert(pe);
    }

    /// Whether an operation on `pe` would be the first there since a fence.
    pub fn would_deliver(&self, context: ContextId, pe: usize) -> bool {
        self.contexts.get(&context).is_some_and(|context| context.followed.get(&pe).unwrap_or(&0) < &context.fences)
    }

    pub fn deliver(&mut self, context: ContextId, pe: usize) {
        self.contexts.entry(context).and_modify(|context| _ = context.followed.insert(pe, context.fences));
    }

    /// Whether a fence and then another operation on its target have followed a put. Whoever has seen that one arrive
    /// may use the put's data.
    pub fn is_delivered(&self, put: &Operation) -> bool {
        self.contexts.get(&put.context).is_some_and(|context| self.is_delivered_in(context, put))
    }

    fn is_delivered_in(&self, context: &Context, put: &Operation) -> bool {
        put.fences < context.fences
            && (context.followed.get(&put.pe).is_some_and(|&fences| put.fences < fences)
                || self.stored_to.contains(&put.pe))
    }

    pub fn complete(&mut self, context: ContextId, pes: Option<&[usize]>) {
        let Some(pes) = pes else { return drop(self.contexts.remove(&context)) };
        if let Some(Context { puts, recent, results, .. }) = self.contexts.get_mut(&context) {
            puts.retain(|_, put| !pes.contains(&put.pe));
            recent.retain(|put| !pes.contains(&put.pe));
            results.retain(|_, get| !pes.contains(&get.pe));
        }
    }
}
