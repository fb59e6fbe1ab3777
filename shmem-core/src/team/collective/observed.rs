//! A team as the diagnostic tools see it during one of its collectives.

use super::call::Call;
use super::{Signature, agreement, collect};
use crate::data::buffer::{Dst, Src};
use crate::team::guard::OwnTeam;
use crate::{Routine, event};

/// It is made only by a holder of the team's guard, and lent only for the length of an event.
pub struct Observed<'a> {
    pub(in crate::team) team: OwnTeam<'a>,
    pub(in crate::team) routine: Routine,
}

impl Observed<'_> {
    /// Such a call pairs with none of the program's.
    fn call(&self, detail: usize) -> Call<'_> {
        Call::new(self.team, self.routine, Signature::checked(detail))
    }
}

impl event::Team for Observed<'_> {
    fn id(&self) -> u64 {
        self.team.id
    }

    fn pes(&self) -> Vec<usize> {
        (0..self.team.members.len()).map(|rank| self.team.members.pe(rank)).collect()
    }

    fn agree(&self, word: u64) -> bool {
        agreement::is_common(&self.call(0), word)
    }

    fn gather(&self, mine: &[u8]) -> Vec<u8> {
        let (mut all, len) = (mine.repeat(self.team.members.len()), mine.len());
        collect::concatenate(&self.call(len), Dst::of(&mut all), Src::of(mine), len, |rank| rank * len);
        all
    }
}
