//! Persistent exchanges of faces. All the faces for one neighbour travel as one message.

use std::collections::BTreeMap;

use super::link::{CLOSED, Link};
use super::{BadGrid, Grid, agree, one_each};
use crate::pattern::{BadShape, Shape};
use crate::runtime::Runtime;
use crate::team::id;
use crate::{Routine, fail, wait};

/// A section that every PE sends to its neighbour at `shift`, and so receives from the one opposite. Both buffers may
/// be any memory. Strides count elements of `size` bytes.
#[derive(Clone, Copy)]
pub struct Face<'a> {
    pub shift: &'a [isize],
    pub dest: *mut u8,
    pub source: *const u8,
    pub size: usize,
    pub counts: &'a [usize],
    pub dest_strides: &'a [isize],
    pub source_strides: &'a [isize],
}

/// The faces of one message.
#[derive(Default)]
struct Message {
    len: usize,
    parts: Vec<Part>,
}

struct Part {
    face: usize,
    /// The face's counts, and then its size.
    form: Vec<usize>,
    start: usize,
    buffer: *mut u8,
    /// Its remote side is the message.
    shape: Shape,
}

impl Message {
    fn add(&mut self, index: usize, face: &Face, buffer: *mut u8, strides: &[isize]) -> Result<(), BadShape> {
        /// Keeps the arithmetic on slots from overflowing. No host has this much memory.
        const MOST_LEN: usize = 1 << 48;
        let step =
            |inner: &mut isize, &count: &usize| Some(std::mem::replace(inner, inner.wrapping_mul(count as isize)));
        // Both ends must pack in one order. Going by the counts alone, the best guess is the order of a C array.
        let mut packed: Vec<isize> = face.counts.iter().rev().scan(1, step).collect();
        packed.reverse();
        let (shape, start) = (Shape::new(face.size, face.counts, &packed, strides)?, self.len);
        self.len = Some(start + shape.pattern().bytes()).filter(|&len| len < MOST_LEN).ok_or(BadShape::TooLarge)?;
        self.parts.push(Part { face: index, form: [face.counts, &[face.size]].concat(), start, buffer, shape });
        Ok(())
    }
}

/// A face whose neighbour is this PE, and perhaps the opposite one.
struct Wrap {
    shape: Shape,
    ends: (*mut u8, *const u8),
    /// If the faces' runs are short, one's source lies beside the other's destination.
    opposite: Option<(*mut u8, *const u8)>,
}

impl Wrap {
    /// # Safety
    /// The faces' buffers are valid.
    unsafe fn copy(&self) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.opposite {
                Some(opposite) => self.shape.pattern().put_pair([self.ends, opposite]),
                None => self.shape.pattern().put(self.ends.0, self.ends.1),
            }
        }
    }
}

struct Neighbour {
    link: Link,
    outgoing: Message,
    incoming: Message,
    /// The last round that it was heard in.
    heard: u64,
    unannounced: bool,
}

/// Dropping it without `destroy` leaks its buffers.
pub struct Halo {
    neighbours: Vec<Neighbour>,
    wraps: Vec<Wrap>,
    round: u64,
    started: bool,
}

/// The outgoing and incoming message for each rank, and the faces that stay here.
type Plan = (BTreeMap<usize, [Message; 2]>, Vec<Wrap>);

fn plan(grid: &Grid, faces: &[Face]) -> Result<Plan, BadGrid> {
    let (me, (mut messages, mut wraps)) = (grid.team().rank, Plan::default());
    for (index, face) in faces.iter().enumerate() {
        one_each(face.shift.len(), grid.dims.len())?;
        let bad = |cause| BadGrid::Face(index, cause);
        let shape = Shape::new(face.size, face.counts, face.dest_strides, face.source_strides).map_err(bad)?;
        let [to, from] = [1, -1].map(|sign| grid.pe_from(me, face.shift, sign).map(|rank| rank as usize));
        if !shape.pattern().is_empty()
            && (to.is_some() && face.source.is_null() || from.is_some() && face.dest.is_null())
        {
            return Err(BadGrid::NoBuffer(index));
        }
        if to == Some(me) {
            let ends = (face.dest, face.source);
            match wraps.last_mut().filter(|wrap| wrap.opposite.is_none() && wrap.shape == shape) {
                Some(wrap) => wrap.opposite = Some(ends),
                None => wraps.push(Wrap { shape, ends, opposite: None }),
            }
            continue;
        }
        let sides = [(to, face.source.cast_mut(), face.source_strides), (from, face.dest, face.dest_strides)];
        for (side, (rank, buffer, strides)) in sides.into_iter().enumerate() {
            if let Some(rank) = rank {
                messages.entry(rank).or_default()[side].add(index, face, buffer, strides).map_err(bad)?;
            }
        }
    }
    Ok((messages, wraps))
}

impl Halo {
    /// Every PE of the grid lists faces with the same shifts, in the same order.
    ///
    /// # Safety
    /// As for a [`Turn`](crate::Turn) on the grid's team.
    pub unsafe fn create(routine: Routine, grid: &Grid, faces: &[Face]) -> Result<Self, BadGrid> {
        // SAFETY: the caller's promise.
        let team = unsafe { grid.team().turn() };
        let shifts: Vec<_> = faces.iter().map(|face| face.shift).collect();
        let (messages, wraps) = agree(routine, team, plan(grid, faces), "lists of shifts", &format!("{shifts:?}"))?;
        let mut channel = id::draw(team.runtime);
        team.greatest(routine, std::slice::from_mut(&mut channel));
        let (ranks, mut neighbours) = (messages.keys().copied().collect::<Vec<_>>(), Vec::new());
        for (rank, [outgoing, incoming]) in messages {
            let link = Link::new(team.peer(routine, rank), channel, outgoing.len, incoming.len);
            // A form is short enough for one letter.
            outgoing.parts.iter().for_each(|part| link.peer.mail_bytes(channel, 0, bytemuck::cast_slice(&part.form)));
            link.peer.mail_bytes(channel, link.slots_offset() as u64, &[]);
            neighbours.push(Neighbour { link, outgoing, incoming, heard: 0, unannounced: false });
        }
        let mut matched = Ok(());
        for (rank, Neighbour { link, incoming, .. }) in ranks.into_iter().zip(&mut neighbours) {
            for part in &incoming.parts {
                if team.next_letter(routine, rank, channel).data != bytemuck::cast_slice::<_, u8>(&part.form) {
                    matched = matched.and(Err(BadGrid::ShapesDisagree { face: part.face, pe: link.peer.pe }));
                }
            }
            link.peer_slots = team.next_letter(routine, rank, channel).word as usize;
        }
        if let Err(error) = agree(routine, team, matched, "faces", "") {
            // SAFETY: after a failure nobody sends.
            neighbours.into_iter().for_each(|neighbour| unsafe { neighbour.link.close() });
            return Err(error);
        }
        // The network's messages take longest, so they leave first.
        neighbours.sort_by_key(|neighbour| neighbour.link.is_mapped());
        Ok(Self { neighbours, wraps, round: 0, started: false })
    }

    /// Sends the faces, whose sources are free again on return. It waits for no neighbour to start.
    ///
    /// # Safety
    /// The sources are valid now, and the destinations until the exchange is complete.
    pub unsafe fn start(&mut self, routine: Routine) {
        Runtime::get(routine);
        if self.started {
            fail(routine, "the last exchange of this halo is not complete: wait for it first");
        }
        (self.round, self.started) = (self.round + 1, true);
        // SAFETY: the caller vouches for the buffers, and each part lies in its message.
        unsafe {
            for Neighbour { link, outgoing, unannounced, .. } in &mut self.neighbours {
                *unannounced = link.send(self.round, |message| {
                    outgoing
                        .parts
                        .iter()
                        .for_each(|part| part.shape.pattern().put(message.add(part.start), part.buffer));
                });
            }
            self.neighbours.iter().filter(|n| n.unannounced).for_each(|neighbour| neighbour.link.announce(self.round));
            self.wraps.iter().for_each(|wrap| wrap.copy());
        }
    }

    /// The bytes that each start sends to each other PE, by its number in the world.
    pub fn messages(&self) -> impl Iterator<Item = (usize, usize)> {
        self.neighbours.iter().map(|neighbour| (neighbour.outgoing.len, neighbour.link.peer.pe))
    }

    /// Stores the faces that have come, and returns whether the exchange is complete. True if none was started.
    pub fn test(&mut self, routine: Routine) -> bool {
        Runtime::get(routine);
        let mut advance = || self.neighbours.iter_mut().fold(true, |all, n| n.advance(routine, self.round) & all);
        self.started = self.started && !advance() && {
            wait::idle(routine);
            !advance()
        };
        !self.started
    }

    pub fn wait(&mut self, routine: Routine) {
        let (runtime, round) = (Runtime::get(routine), self.round);
        for first in 0..self.neighbours.len() {
            let awaited = &mut self.neighbours[first..];
            let pe = awaited[0].link.peer.pe;
            // Later neighbours' faces are stored while the first is awaited.
            let advance = || awaited.iter_mut().rev().fold(false, |_, neighbour| neighbour.advance(routine, round));
            runtime.wait_on(routine, || pe, advance);
        }
        self.started = false;
    }

    /// Completes any exchange, and frees the halo once its neighbours do so too.
    pub fn destroy(mut self, routine: Routine) {
        self.wait(routine);
        self.round = (self.round + 1) | CLOSED;
        for neighbour in &mut self.neighbours {
            neighbour.incoming.parts.clear();
            // SAFETY: the round before is complete.
            unsafe { neighbour.link.send(self.round, |_| {}) };
        }
        self.wait(routine);
        // SAFETY: every neighbour has sent its last word.
        self.neighbours.into_iter().for_each(|neighbour| unsafe { neighbour.link.close() });
    }
}

impl Neighbour {
    /// Returns whether the round is complete with this neighbour.
    #[inline]
    fn advance(&mut self, routine: Routine, round: u64) -> bool {
        if self.heard != round {
            // SAFETY: the caller of `start` vouched for the destinations, and each part lies in the message.
            let unpack = |message: *const u8| unsafe {
                self.incoming
                    .parts
                    .iter()
                    .for_each(|part| part.shape.pattern().get(message.add(part.start), part.buffer));
            };
            let Some(word) = self.link.receive(round, unpack) else { return false };
            if word != round {
                let pe = self.link.peer.pe;
                fail(
                    routine,
                    format_args!("PE {pe} started the halo a different number of times: start it equally often"),
                );
            }
            self.heard = round;
        }
        self.link.has_sent()
    }
}
