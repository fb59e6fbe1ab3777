//! Finds a call's slot from its site and its callers, without unwinding the stack for each call.
//!
//! A site that is reached with the same stack pointer has its function's return address in the same place. That address
//! in turn fixes the place of the next. So one unwinding makes a path of nodes, and later calls read a word for each.

use std::cell::{Cell, RefCell};
use std::num::NonZeroUsize;
use std::ops::Range;

use rustc_hash::FxHashMap;
use shmem_core::Routine;
use shmem_core::os::stack;
use shmem_report::profile::ledger::{MAX_CALLERS, Slot};

use super::Profile;
use crate::site::{self, Site};

/// A thread's further call sites are counted under their routine alone.
const MAX_SITES: usize = 4096;
/// Recursion makes new nodes at each depth. Calls that would need more are counted without their callers.
const MAX_NODES: usize = 1 << 15;
const RECENT_NODES: usize = 256;

/// A call that is being made.
#[derive(Clone, Copy)]
pub struct Origin {
    pub routine: Routine,
    pub site: Site,
    /// An address on the stack, at a distance from the program's frame that depends on the routine alone. Or 0.
    pub anchor: usize,
}

/// A site, an anchor and the address of a routine's name. Or a return address, the `id` of a fork and 0.
type Key = [usize; 3];
/// The address of a routine's name, a site and its callers.
type Path = (usize, usize, Vec<usize>);

#[derive(Clone, Copy)]
enum Node {
    /// The word at `place`, on this thread's stack, chooses the next node.
    Fork {
        id: usize,
        place: NonZeroUsize,
    },
    Leaf(&'static Slot),
}

/// One thread's slots.
pub struct Paths {
    recent: [Cell<(Key, Node)>; RECENT_NODES],
    nodes: RefCell<FxHashMap<Key, Node>>,
    slots: RefCell<FxHashMap<Path, &'static Slot>>,
    stack: RefCell<Range<usize>>,
    profile: &'static Profile,
    sheet: usize,
}

impl Paths {
    pub fn new(profile: &'static Profile, sheet: usize) -> Self {
        let recent = std::array::from_fn(|_| Cell::new(([0; 3], Node::Leaf(&profile.ledger.slots.items[0]))));
        Self { recent, nodes: RefCell::default(), slots: RefCell::default(), stack: RefCell::default(), profile, sheet }
    }

    /// For the thread that uses it from now on.
    pub fn adopt_stack(&self) {
        self.nodes.borrow_mut().clear();
        self.recent.iter().for_each(|recent| recent.update(|(_, node)| ([0; 3], node)));
        self.stack.replace(stack::bounds().unwrap_or_default());
    }

    /// The slot, if the whole path to it has been used lately.
    #[inline(always)]
    pub fn recall(&self, origin: Origin) -> Option<&'static Slot> {
        follow(origin, |key| {
            Some(self.recent(key).get()).filter(|(known, _)| is_same(*known, key)).map(|(_, node)| node)
        })
    }

    pub fn find(&self, origin: Origin) -> &'static Slot {
        self.recall(origin).unwrap_or_else(|| self.look_up(origin))
    }

    #[cold]
    fn look_up(&self, origin: Origin) -> &'static Slot {
        let known = follow(origin, |key| {
            let node = *self.nodes.borrow().get(&key)?;
            self.recent(key).set((key, node));
            Some(node)
        });
        known.unwrap_or_else(|| self.learn(origin))
    }

    fn learn(&self, origin: Origin) -> &'static Slot {
        let mut nodes = self.nodes.borrow_mut();
        if nodes.len() >= MAX_NODES {
            return self.slot(origin, Vec::new());
        }
        let (mut key, mut callers) = (root(origin), Vec::new());
        for (place, return_address) in self.unwind(origin) {
            let id = nodes.len() + 1;
            match *nodes.entry(key).or_insert(Node::Fork { id, place }) {
                Node::Fork { id, place: known } if known == place => key = [return_address, id, 0],
                // The frame's size varies, as with `alloca`, so the path ends here.
                _ => break,
            }
            callers.push(return_address);
        }
        let slot = self.slot(origin, callers);
        nodes.insert(key, Node::Leaf(slot));
        self.recent(key).set((key, Node::Leaf(slot)));
        slot
    }

    /// The places and values of the return addresses beyond the site's own.
    fn unwind(&self, Origin { site, anchor, .. }: Origin) -> Vec<(NonZeroUsize, usize)> {
        let (bounds, mut found, mut below) = (self.stack.borrow(), Vec::new(), None);
        // A coroutine's stack may be unmapped later.
        if bounds.contains(&anchor) && site.key() != 0 {
            stack::walk(&mut |caller| {
                let Some(start) = below else {
                    let is_site = caller.stack_pointer > anchor && caller.return_address == site.key();
                    below = is_site.then_some(caller.stack_pointer);
                    return true;
                };
                below = Some(caller.stack_pointer);
                if caller.stack_pointer > bounds.end || site::frame(caller.return_address).is_in_system() {
                    return false;
                }
                let mut frame = (start..caller.stack_pointer).step_by(size_of::<usize>()).rev();
                // SAFETY: the words lie between two frames of this thread's stack.
                let place = frame.find(|&place| unsafe { stack::word(place) } == caller.return_address);
                let Some(place) = place.and_then(NonZeroUsize::new) else { return false };
                found.push((place, caller.return_address));
                found.len() < MAX_CALLERS
            });
        }
        found
    }

    fn slot(&self, Origin { routine, site, .. }: Origin, callers: Vec<usize>) -> &'static Slot {
        let (mut slots, key) = (self.slots.borrow_mut(), (name(routine), site.key(), callers));
        let has_room = slots.len() < MAX_SITES || slots.contains_key(&key);
        let (site, key) = if has_room { (site, key) } else { (Site::UNKNOWN, (key.0, 0, Vec::new())) };
        slots.entry(key).or_insert_with_key(|key| self.profile.new_slot(self.sheet, routine.0, site, &key.2))
    }

    #[inline(always)]
    fn recent(&self, [address, context, _]: Key) -> &Cell<(Key, Node)> {
        &self.recent[(address ^ address >> RECENT_NODES.ilog2() ^ context) % RECENT_NODES]
    }
}

/// Word by word, since a wide load of words that were just stored one by one would stall.
#[inline(always)]
fn is_same([a, b, c]: Key, [x, y, z]: Key) -> bool {
    a == x && b == y && c == z
}

#[inline(always)]
fn follow(origin: Origin, node: impl Fn(Key) -> Option<Node>) -> Option<&'static Slot> {
    let mut key = root(origin);
    loop {
        match node(key)? {
            Node::Leaf(slot) => return Some(slot),
            // SAFETY: `unwind` has found the place on this thread's stack, which stays mapped while the thread runs.
            Node::Fork { id, place } => key = [unsafe { stack::word(place.get()) }, id, 0],
        }
    }
}

#[inline(always)]
fn root(Origin { routine, site, anchor }: Origin) -> Key {
    [site.key(), anchor, name(routine)]
}

#[inline(always)]
fn name(routine: Routine) -> usize {
    (&raw const *routine.0).addr()
}
