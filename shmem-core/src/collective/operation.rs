//! The word that names a collective call. Members compare it at every step, so that calls that do not match end the
//! job instead of pairing up.

use std::fmt::{self, Display};

/// A kind in the top 8 of 56 bits, and a detail that is exact up to 48 bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operation(pub(super) u64);

pub(super) const DETAIL: u64 = (1 << 48) - 1;

macro_rules! operations {
    ($($kind:literal $name:ident $text:literal,)*) => {
        impl Operation {
            $(#[inline]
            pub const fn $name(detail: usize) -> Self {
                Self($kind << 48 | if detail as u64 > DETAIL { DETAIL } else { detail as u64 })
            })*
        }

        impl Display for Operation {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                if let Some(qualified) = self.qualifiers() {
                    return qualified.fmt(f);
                }
                let text = match self.0 >> 48 {
                    $($kind => $text,)*
                    _ => "another collective",
                };
                f.write_str(&text.replace('#', &(self.0 & DETAIL).to_string()))
            }
        }
    };
}

operations! {
    63 checked "another collective call",
    64 agreement "a comparison of arguments",
    65 enter_exclusive "the start of an exclusive phase of the block at address #",
    66 leave_exclusive "the end of an exclusive phase of the block at address #",
    67 enter_frozen "the start of a frozen phase of the block at address #",
    68 leave_frozen "the end of a frozen phase of the block at address #",
    69 enter_exchange "the start of an exchange on the channel at address #",
    70 leave_exchange "the end of an exchange on the channel at address #",
    71 create_grid "the creation of a grid",
    72 create_halo "the creation of a halo",
    1 barrier "a barrier",
    2 finalize "shmem_finalize",
    3 allocate "an allocation of # bytes",
    4 reallocate "a reallocation to # bytes",
    5 free "a free of the block at heap offset #",
    6 broadcast "a broadcast of # bytes",
    7 fcollect "an fcollect of # bytes",
    8 collect "a collect",
    9 alltoall "an alltoall of # bytes",
    10 reduce "a reduction of # bytes",
    11 scan "a scan of # bytes",
    12 reduce_to "a reduction of # bytes to one root",
    13 alltoallv "an alltoallv",
    14 group_allocate "an allocation for a group",
    15 group_free "a free of a group's blocks",
    16 team_allocate "an allocation of # bytes for a team",
    17 team_free "a free of the team's block at heap offset #",
    18 exact_sums "# exact sums",

}

impl Operation {
    pub(crate) const BARRIER: Self = Self::barrier(0);
    pub(crate) const FINALIZE: Self = Self::finalize(0);
    /// The finalize of a PE that exits without one. It pairs with the explicit one.
    pub(crate) const EXIT: Self = Self::finalize(1);

    /// The bytes that it takes from a member, if its word says so.
    pub fn bytes(self) -> Option<usize> {
        let (detail, kinds) = (
            (self.0 & DETAIL) as usize,
            [Self::broadcast, Self::fcollect, Self::alltoall, Self::reduce, Self::scan, Self::reduce_to],
        );
        kinds.iter().any(|kind| kind(detail) == self).then_some(detail)
    }

    pub(super) fn is_leaving(self) -> bool {
        self == Self::FINALIZE || self == Self::EXIT
    }
}
