//! All that a PE knows about teams. It owns those of a session, so that the last finalize can release them.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::active_set::ActiveSets;
use super::audit::{self, Logs};
use super::board::Board;
use super::collective::exchange::RunAhead;
use super::draft::{Draft, Holder, NoRoomForTeam};
use super::nonblocking::Workers;
use super::{Team, id};
use crate::runtime::Runtime;
use crate::topology::hosts::Hosts;
use crate::topology::members::Members;
use crate::topology::placement::Placement;
use crate::tuning::REMEMBERED_LISTS;
use crate::{Routine, fail};

#[derive(Default)]
pub struct Teams {
    /// The world and the team of this host. They last as long as the process, and go on from one session to the next.
    predefined: OnceLock<[Team; 2]>,
    /// Every other team, by its address.
    created: Mutex<FxHashMap<usize, Arc<Team>>>,
    /// Those of them whose boards this PE holds, so that the audit need not go through all.
    holding: Mutex<FxHashMap<usize, Arc<Team>>>,
    /// The lists that were used last, by their descriptions. The newest comes first.
    lists: Mutex<VecDeque<(Vec<u32>, Hosts)>>,
    /// Destroyed teams whose boards this PE holds for other members.
    retired: Mutex<Vec<Arc<Team>>>,
    pub(crate) active_sets: ActiveSets,
    pub(super) logs: Mutex<Logs>,
    pub(crate) workers: Workers,
    pub(super) run_ahead: RunAhead,
    // These are relaxed, as they guard nothing.
    /// How many numbers for teams this PE has drawn.
    pub(super) drawn: AtomicU64,
    /// The length of all boards that this PE holds.
    pub(super) board_bytes: AtomicUsize,
    /// The greatest label that this PE has shown while it was stalled.
    pub(super) greatest_label: AtomicU64,
}

impl Teams {
    /// The first call makes the predefined teams, and is collective.
    pub fn open_session(&self, routine: Routine, runtime: &'static Runtime) {
        let everyone = || (0..runtime.placement.pes() as u32).collect();
        let neighbours = || runtime.placement.neighbours.iter().map(|&pe| pe as u32).collect();
        let make = |pes, id| {
            let mut draft = Draft::new(runtime, Members::new(pes));
            if !draft.reserve_board(Holder { index: 0, is_needed: true }) {
                fail(routine, NoRoomForTeam);
            }
            draft.finish(routine, id)
        };
        self.predefined.get_or_init(|| [make(everyone(), id::WORLD), make(neighbours(), id::shared(runtime))]);
    }

    /// Destroys every team but the predefined ones, and frees every context.
    pub fn close_session(&self) {
        self.active_sets.forget_all();
        self.predefined().iter().for_each(|team| team.contexts.clear());
        let created = std::mem::take(&mut *self.created.lock());
        created.into_values().for_each(|team| self.retire(team));
    }

    #[inline(always)]
    pub(super) fn predefined(&self) -> &[Team; 2] {
        self.predefined.get().expect("a session has been opened")
    }

    /// Tables take some bytes for each member, so many teams of the same members share them.
    pub(super) fn hosts_of(&self, members: &Members, placement: &Placement) -> Hosts {
        let (lists, description) = (&mut *self.lists.lock(), members.description());
        let known = lists.iter().position(|(list, _)| *list == description).and_then(|index| lists.remove(index));
        lists.truncate(REMEMBERED_LISTS - 1);
        lists.push_front(known.unwrap_or_else(|| (description, Hosts::new(members, placement))));
        lists[0].1.clone()
    }

    pub(super) fn insert(&self, team: Team) -> Arc<Team> {
        let team = Arc::new(team);
        self.created.lock().insert(Arc::as_ptr(&team).addr(), team.clone());
        if team.board.as_ref().is_some_and(Board::is_held_here) {
            self.holding.lock().insert(Arc::as_ptr(&team).addr(), team.clone());
        }
        team
    }

    /// Completes and frees the contexts of the team at this address, and lets go of it. It waits for no other member.
    pub fn destroy(&self, routine: Routine, team: *const Team) {
        let Some(team) = self.created.lock().remove(&team.addr()) else {
            fail(routine, format_args!("team {team:p} does not exist: destroy each team that you created once"))
        };
        team.require_complete_queue(routine);
        team.contexts.quiet(routine);
        self.retire(team);
    }

    fn retire(&self, team: Arc<Team>) {
        team.contexts.clear();
        audit::note_destruction(&team);
        match &team.board {
            Some(board) if board.is_held_here() => {
                self.holding.lock().remove(&Arc::as_ptr(&team).addr());
                self.retired.lock().push(team);
            }
            Some(board) => board.leave(),
            None => {}
        }
    }

    /// Completes the operations of every context of every team. A collective that is still under way ends the job.
    pub fn prepare_to_leave(&self, routine: Routine) {
        for team in self.live().iter().map(|team| &**team).chain(self.predefined()) {
            team.require_complete_queue(routine);
            team.contexts.quiet(routine);
        }
    }

    /// The created teams that have not been destroyed.
    fn live(&self) -> Vec<Arc<Team>> {
        self.created.lock().values().cloned().collect()
    }

    /// Visits the predefined teams, and all whose boards this PE holds. It keeps others from making or destroying those.
    pub(super) fn for_each_held(&self, mut visit: impl FnMut(&Team)) {
        self.predefined.get().into_iter().flatten().for_each(&mut visit);
        self.holding.lock().values().for_each(|team| visit(team));
        self.retired.lock().iter().for_each(|team| visit(team));
    }

    /// Checks and frees the retired boards that all members have left.
    pub(super) fn reclaim_boards(&self) {
        // The lock is held until the memory is free, so that whoever comes next finds the room.
        let is_left = |team: &mut Arc<Team>| team.board.as_ref().is_some_and(|board| board.have_all_left());
        self.retired.lock().extract_if(.., is_left).for_each(|team| audit::check_last_posts(&team));
    }
}
