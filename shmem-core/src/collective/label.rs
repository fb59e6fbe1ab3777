//! Operation words that say more than a kind and a length, for callers that must stay sound when members disagree.

use std::fmt::{self, Display};

use super::Operation;
use super::operation::DETAIL;
use crate::Team;

/// Marks a word whose detail is, from the top, an element type, an argument and a length.
const QUALIFIED: u64 = 1 << 55;
const LEN_BITS: u32 = 22;
const ARGUMENT_BITS: u32 = 20;
const MOST_LEN: u64 = (1 << LEN_BITS) - 1;
const MOST_ARGUMENT: u64 = (1 << ARGUMENT_BITS) - 1;

impl Operation {
    /// How many element types `qualified` tells apart.
    pub const ELEMENT_TYPES: usize = 1 << (48 - LEN_BITS - ARGUMENT_BITS);

    /// This operation with an argument, such as a root, and the number of an element type. The second result says
    /// whether the word is exact; if it is not, it differs from every exact one.
    #[inline]
    pub fn qualified(self, argument: usize, element_type: usize) -> (Self, bool) {
        let (len, argument) = ((self.0 & DETAIL).min(MOST_LEN), (argument as u64).min(MOST_ARGUMENT));
        let detail = ((element_type as u64) << ARGUMENT_BITS | argument) << LEN_BITS | len;
        (Self(QUALIFIED | self.0 & !DETAIL | detail), len < MOST_LEN && argument < MOST_ARGUMENT)
    }

    pub(super) fn qualifiers(self) -> Option<impl Display> {
        let plain = Self(self.0 & !QUALIFIED & !DETAIL | self.0 & MOST_LEN);
        let (argument, element_type) =
            (self.0 >> LEN_BITS & MOST_ARGUMENT, (self.0 & DETAIL) >> (LEN_BITS + ARGUMENT_BITS));
        (self.0 & QUALIFIED != 0).then_some(fmt::from_fn(move |f| {
            write!(f, "{plain}{}", if self.0 & MOST_LEN == MOST_LEN { " or more" } else { "" })?;
            if plain.0 & !DETAIL == Self::broadcast(0).0 {
                write!(f, " from root {argument}")?;
            } else if argument != 0 {
                write!(f, " (variant {argument})")?;
            }
            write!(f, " with the team's element type number {element_type}")
        }))
    }
}

impl Team {
    /// Runs collectives of this team under the word `label` instead of their own.
    ///
    /// # Safety
    /// A team runs one collective at a time, and members with equal labels make equal calls.
    #[inline(always)]
    pub unsafe fn labelled<R>(&self, label: Operation, calls: impl FnOnce() -> R) -> R {
        self.label.set(Some(label));
        let result = calls();
        self.label.set(None);
        result
    }
}
