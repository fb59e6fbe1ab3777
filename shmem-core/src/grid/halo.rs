//! Persistent exchanges of faces. All the faces for one neighbour travel as one message.
//!
//! The result does not depend on the number of PEs: `start` reads every source and writes no destination, even of a face
//! that wraps round to its sender, and the faces are stored in the order of their list.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::buffers::Buffers;
use super::link::Link;
use super::{BadGrid, Grid, agree, one_each};
use crate::data::pattern::{BadShape, Shape};
use crate::event::{self, Event};
use crate::rma::wait;
use crate::runtime::Runtime;
use crate::team::{await_partner, id};
use crate::{CollectiveGuard, Routine, Signature, fail};

/// What a session keeps of its halos.
#[derive(Default)]
pub struct Halos {
    pub(super) buffers: Buffers,
    /// The links of dropped halos, whose buffers are in use until the neighbours have finished with them too.
    closing: Mutex<Vec<Link>>,
}

impl Halos {
    fn free_finished_links(&self) {
        for link in self.closing.lock().extract_if(.., Link::is_finished) {
            // SAFETY: the link is finished, and the list holds only links of this session.
            unsafe { link.free() };
        }
    }

    /// Frees the buffers of every halo, once all PEs have left the session.
    pub(crate) fn close_session(&self) {
        self.free_finished_links();
        self.closing.lock().clear();
        self.buffers.free_all();
    }
}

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
        /// Keeps the arithmetic on cells from overflowing. No host has this much memory.
        const MAX_LEN: usize = 1 << 48;
        let step =
            |inner: &mut isize, &count: &usize| Some(std::mem::replace(inner, inner.wrapping_mul(count as isize)));
        // Both ends must pack in one order. Going by the counts alone, the best guess is the order of a C array.
        let mut packed: Vec<isize> = face.counts.iter().rev().scan(1, step).collect();
        packed.reverse();
        let (shape, start) = (Shape::new(face.size, face.counts, &packed, strides)?, self.len);
        self.len = Some(start + shape.pattern().bytes()).filter(|&len| len < MAX_LEN).ok_or(BadShape::TooLarge)?;
        self.parts.push(Part { face: index, form: [face.counts, &[face.size]].concat(), start, buffer, shape });
        Ok(())
    }

    /// # Safety
    /// The faces' buffers are valid, and `message` has room for `len` bytes.
    #[inline]
    unsafe fn pack(&self, message: *mut u8) {
        let ends = |part: &Part| (message.wrapping_add(part.start), part.buffer.cast_const());
        for parts in self.parts.chunks(2) {
            // SAFETY: the caller's promise, and each part lies in the message.
            unsafe {
                match parts {
                    // The short runs of opposite faces lie side by side, so one pass serves both.
                    [a, b] if a.shape == b.shape => a.shape.pattern().put_pair([ends(a), ends(b)]),
                    _ => parts.iter().for_each(|part| part.shape.pattern().put(ends(part).0, part.buffer)),
                }
            }
        }
    }
}

struct Neighbour {
    link: Link,
    outgoing: Message,
    unannounced: bool,
}

/// A face that this PE receives.
struct Arrival {
    /// An index into the neighbours, or `None` if the face wraps round to its sender.
    from: Option<usize>,
    part: Part,
}

/// Dropping it waits for nobody. Its buffers are freed when a later halo is created, once the neighbours have dropped or
/// destroyed it too, or else by the last finalize.
pub struct Halo {
    neighbours: Vec<Neighbour>,
    /// The faces that this PE sends to itself, and where they wait between `start` and the end of the exchange.
    wrapping: Message,
    wrapped: Vec<u8>,
    /// In the order of the faces.
    arrivals: Vec<Arrival>,
    /// How many of those are stored in this round.
    stored: usize,
    round: u64,
    started: bool,
    session: u64,
}

/// The outgoing and incoming message for each rank, which may be this PE's.
type Plan = BTreeMap<usize, [Message; 2]>;

fn plan(routine: Routine, grid: &Grid, faces: &[Face]) -> Result<Plan, BadGrid> {
    let (me, mut messages) = (grid.team().rank, Plan::new());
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
        let sides = [
            (to, face.source.cast_mut(), face.source_strides, shape.local_span()),
            (from, face.dest, face.dest_strides, shape.remote_span()),
        ];
        for (side, (rank, buffer, strides, span)) in sides.into_iter().enumerate() {
            if let Some(rank) = rank {
                event::buffer(routine, "faces", buffer.addr().saturating_add_signed(span.start), span.len());
                messages.entry(rank).or_default()[side].add(index, face, buffer, strides).map_err(bad)?;
            }
        }
    }
    Ok(messages)
}

/// Zeroed room for the faces that a PE sends to itself.
fn room_for(message: &Message) -> Result<Vec<u8>, BadGrid> {
    let mut room = Vec::new();
    room.try_reserve_exact(message.len).map_err(|_| BadGrid::Face(message.parts[0].face, BadShape::TooLarge))?;
    room.resize(message.len, 0);
    Ok(room)
}

impl Halo {
    /// Every PE of the grid lists faces with the same shifts, in the same order.
    pub fn create(team: CollectiveGuard, grid: &Grid, faces: &[Face]) -> Result<Self, BadGrid> {
        assert!(std::ptr::eq(&*team, grid.team()), "the guard is of the grid's team");
        let routine = team.routine();
        let shifts: Vec<_> = faces.iter().map(|face| face.shift).collect();
        let planned = plan(routine, grid, faces).and_then(|mut messages| {
            let own = messages.remove(&team.rank).unwrap_or_default();
            Ok((room_for(&own[0])?, own, messages))
        });
        let (wrapped, [wrapping, unwrapping], messages) =
            agree(team, planned, "lists of shifts", &format!("{shifts:?}"))?;
        let ([tag], _) = team.vote_and_compare(Signature::create_halo(0), [id::draw(team.runtime)], "");
        team.runtime.halos.free_finished_links();
        let mut links = Vec::new();
        for (rank, [outgoing, incoming]) in messages {
            let link = Link::new(team.peer(routine, rank), tag, outgoing.len, incoming.len);
            // A form is short enough for one message.
            outgoing.parts.iter().for_each(|part| link.peer.send_tagged(tag, 0, bytemuck::cast_slice(&part.form)));
            link.peer.send_tagged(tag, link.cells_offset() as u64, &[]);
            links.push((rank, Neighbour { link, outgoing, unannounced: false }, incoming));
        }
        // The network's messages take longest, so they leave first.
        links.sort_by_key(|(_, neighbour, _)| neighbour.link.is_mapped());
        let mut arrivals = Vec::from_iter(unwrapping.parts.into_iter().map(|part| Arrival { from: None, part }));
        let (mut matched, mut neighbours) = (Ok(()), Vec::new());
        for (rank, mut neighbour, incoming) in links {
            for part in incoming.parts {
                if team.next_message(routine, rank, tag).data != bytemuck::cast_slice::<_, u8>(&part.form) {
                    matched = matched.and(Err(BadGrid::ShapesDisagree { face: part.face, pe: neighbour.link.peer.pe }));
                }
                arrivals.push(Arrival { from: Some(neighbours.len()), part });
            }
            neighbour.link.set_peer_cells(team.next_message(routine, rank, tag).word as usize);
            neighbours.push(neighbour);
        }
        if let Err(error) = agree(team, matched, "faces", "") {
            // SAFETY: after a failure nobody sends.
            neighbours.into_iter().for_each(|neighbour| unsafe { neighbour.link.free() });
            return Err(error);
        }
        arrivals.sort_by_key(|arrival| arrival.part.face);
        let (stored, session) = (arrivals.len(), team.runtime.session.load(Relaxed));
        Ok(Self { neighbours, wrapping, wrapped, arrivals, stored, round: 0, started: false, session })
    }

    fn is_of_this_session(&self) -> bool {
        Runtime::active().is_some_and(|runtime| runtime.session.load(Relaxed) == self.session)
    }

    #[inline]
    fn runtime(&self, routine: Routine) -> &'static Runtime {
        let runtime = Runtime::get(routine);
        if !self.is_of_this_session() {
            fail(routine, "the halo was released by an earlier shmem_finalize: create it again");
        }
        runtime
    }

    /// Sends the faces, whose sources are free again on return. It waits for no neighbour to start.
    ///
    /// # Safety
    /// The sources are valid now, and the destinations until the exchange is complete.
    pub unsafe fn start(&mut self, routine: Routine) {
        self.runtime(routine);
        if self.started {
            fail(routine, "the last exchange of this halo is not complete: wait for it first");
        }
        (self.round, self.stored, self.started) = (self.round + 1, 0, true);
        // SAFETY: the caller vouches for the buffers, and each message has the room that was made for it.
        unsafe {
            for Neighbour { link, outgoing, unannounced } in &mut self.neighbours {
                event::emit(routine, || Event::Message { pe: Some(link.peer.pe), bytes: outgoing.len });
                *unannounced = link.send(self.round, |message| outgoing.pack(message));
            }
            self.neighbours.iter().filter(|n| n.unannounced).for_each(|neighbour| neighbour.link.announce(self.round));
            self.wrapping.pack(self.wrapped.as_mut_ptr());
        }
    }

    /// Stores the faces whose turn has come, and returns whether the exchange is complete. True if none was started.
    pub fn test(&mut self, routine: Routine) -> bool {
        self.runtime(routine);
        self.started = self.started && self.advance(routine).is_some() && {
            wait::idle(routine);
            self.advance(routine).is_some()
        };
        !self.started
    }

    pub fn wait(&mut self, routine: Routine) {
        let runtime = self.runtime(routine);
        while let Some(pe) = self.advance(routine) {
            if self.has_sent() {
                let has_come = || self.advance(routine) != Some(pe);
                await_partner(runtime, routine, Signature::exchange_halo(0), pe, has_come)
                    .unwrap_or_else(|departed| departed.end_job(routine, None));
            } else {
                // A slow network must not be taken for a neighbour that has skipped the exchange.
                wait::progress_until(runtime, || self.advance(routine) != Some(pe) || self.has_sent());
            }
        }
        self.started = false;
    }

    fn has_sent(&self) -> bool {
        self.neighbours.iter().all(|neighbour| neighbour.link.has_sent())
    }

    /// Stores faces until one is missing. Returns a PE that the round waits for, unless it is complete.
    #[inline]
    fn advance(&mut self, routine: Routine) -> Option<usize> {
        for Arrival { from, part } in &self.arrivals[self.stored..] {
            let message = match from.map(|index| &mut self.neighbours[index].link) {
                None => self.wrapped.as_ptr(),
                Some(link) => {
                    if !has_heard(routine, link, self.round) {
                        return Some(link.peer.pe);
                    }
                    link.message()
                }
            };
            // SAFETY: the caller of `start` vouched for the destinations, and each part lies in its message.
            unsafe { part.shape.pattern().get(message.add(part.start), part.buffer) };
            self.stored += 1;
        }
        let mut links = self.neighbours.iter_mut().map(|neighbour| &mut neighbour.link);
        links.find_map(|link| (!has_heard(routine, link, self.round) || !link.has_sent()).then_some(link.peer.pe))
    }

    /// Completes any exchange, and frees the halo once its neighbours do so too.
    pub fn destroy(mut self, routine: Routine) {
        // An earlier finalize has left nothing to wait for.
        let runtime = Runtime::get(routine);
        if !self.is_of_this_session() {
            return;
        }
        self.wait(routine);
        for mut link in self.close() {
            let pe = link.peer.pe;
            await_partner(runtime, routine, Signature::destroy_halo(0), pe, || link.is_finished())
                .unwrap_or_else(|departed| departed.end_job(routine, None));
            if link.peer_rounds() != Some(self.round) {
                started_unequally(routine, pe);
            }
            // SAFETY: the link is finished.
            unsafe { link.free() };
        }
    }

    fn close(&mut self) -> Vec<Link> {
        let links = Vec::from_iter(self.neighbours.drain(..).map(|neighbour| neighbour.link));
        // SAFETY: `create` learnt where the peers' cells are, and the links leave the halo here.
        links.iter().for_each(|link| unsafe { link.close(self.round) });
        links
    }
}

impl Drop for Halo {
    fn drop(&mut self) {
        if let Some(runtime) = Runtime::active().filter(|_| self.is_of_this_session()) {
            let links = self.close();
            runtime.halos.closing.lock().extend(links);
        }
    }
}

/// Whether the round's message has come. Ends the job if it never will.
#[inline]
fn has_heard(routine: Routine, link: &mut Link, round: u64) -> bool {
    let has_come = link.receive(round);
    if link.peer_rounds().is_some_and(|rounds| rounds < round) {
        started_unequally(routine, link.peer.pe);
    }
    has_come
}

#[cold]
fn started_unequally(routine: Routine, pe: usize) -> ! {
    fail(routine, format_args!("PE {pe} started the halo a different number of times: start it equally often"))
}
