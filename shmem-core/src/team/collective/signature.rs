//! What a collective call is, as its members must agree on it. They compare it at every step, packed into one word, so
//! that calls that do not match end the job instead of pairing up.

use std::fmt::{self, Display};

use crate::Element;
use crate::data::operator::{Operator, OperatorName};
use crate::error::words;

/// A word has 56 bits: a layout, a kind, and this many that the layout divides.
const PAYLOAD_BITS: u32 = 48;
const KIND_BITS: u32 = 6;
const OPERATOR_BITS: u32 = 4;
/// What an element and an operator leave for an argument and a detail.
const SHARED_BITS: u32 = PAYLOAD_BITS - Element::BITS - OPERATOR_BITS;

/// The layouts. The whole payload of the first and the last is the detail.
const PLAIN: u64 = 0;
const SHORT_ARGUMENT: u64 = 1;
const LONG_ARGUMENT: u64 = 2;
const DETAIL_ALONE: u64 = 3;

const fn argument_bits(layout: u64) -> u32 {
    if layout == SHORT_ARGUMENT { 12 } else { 20 }
}

const fn ones(bits: u32) -> u64 {
    (1 << bits) - 1
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Signature {
    kind: Kind,
    element: Element,
    operator: OperatorName,
    /// A root, or else what tells variants of the call apart. It is below 2^20, as the number of a PE is.
    argument: u32,
    /// Mostly a length in bytes.
    detail: usize,
}

macro_rules! kinds {
    ($($kind:ident $name:ident $text:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        enum Kind { $($kind),* }

        const KINDS: &[(Kind, &str)] = &[$((Kind::$kind, $text)),*];

        impl Signature {
            $(#[inline(always)]
            pub const fn $name(detail: usize) -> Self {
                Self { kind: Kind::$kind, element: Element::NONE, operator: OperatorName::None, argument: 0, detail }
            })*
        }
    };
}

// The detail takes the place of `#`. A finalize has the name that the front end gives it.
kinds! {
    Barrier barrier "a barrier",
    Finalize finalize "",
    Allocate allocate "an allocation of # bytes",
    Reallocate reallocate "a reallocation to # bytes",
    Free free "a free of the block at heap offset #",
    Broadcast broadcast "a broadcast of # bytes",
    Fcollect fcollect "an fcollect of # bytes",
    Collect collect "a collect",
    Alltoall alltoall "an alltoall of # bytes",
    AlltoallStrided alltoall_strided "a strided alltoall of # bytes",
    Alltoallv alltoallv "an alltoallv",
    Reduce reduce "a reduction of # bytes",
    ReduceInOrder reduce_in_order "an ordered reduction of # bytes",
    ReduceTo reduce_to "a reduction of # bytes",
    Scan scan "an inclusive scan of # bytes",
    ExclusiveScan exclusive_scan "an exclusive scan of # bytes",
    ExactSums exact_sums "# exact sums",
    ExactDot exact_dot "an exact dot product",
    Gather gather "a gather of # bytes",
    Scatter scatter "a scatter of # bytes",
    StartBarrier start_barrier "a non-blocking barrier",
    StartBroadcast start_broadcast "a non-blocking broadcast of # bytes",
    StartReduce start_reduce "a non-blocking reduction of # bytes",
    GroupAllocate group_allocate "an allocation for a group",
    GroupFree group_free "a free of a group's blocks",
    TeamAllocate team_allocate "an allocation of # bytes for a team",
    TeamFree team_free "a free of the team's block at heap offset #",
    SplitStrided split_strided "a strided split",
    Split2d split_2d "a split into rows and columns",
    SplitColor split_color "a split by color",
    SplitLeaders split_leaders "a split into leaders",
    CreateTeam create_team "the creation of a team from a list",
    ActiveSet active_set "a first collective with this active set and pSync",
    Unknown unknown "another collective call",
    Checked checked "another collective call",
    Agreement agreement "a comparison of arguments",
    EnterExclusive enter_exclusive "the start of an exclusive phase of the block at address #",
    LeaveExclusive leave_exclusive "the end of an exclusive phase of the block at address #",
    EnterFrozen enter_frozen "the start of a frozen phase of the block at address #",
    LeaveFrozen leave_frozen "the end of a frozen phase of the block at address #",
    CreateChannel create_channel "the creation of a channel",
    EnterExchange enter_exchange "the start of an exchange on channel #",
    SendOnChannel send_on_channel "a send on channel #",
    FinishChannel finish_channel "the finish of channel #",
    DestroyChannel destroy_channel "the destruction of channel #",
    CreateGrid create_grid "the creation of a grid",
    CreateHalo create_halo "the creation of a halo",
    ExchangeHalo exchange_halo "a halo exchange",
    DestroyHalo destroy_halo "the destruction of a halo",
    SyncWith sync_with "a sync with chosen PEs",
}

const _: () = assert!(KINDS.len() <= 1 << KIND_BITS && OperatorName::ALL.len() <= 1 << OPERATOR_BITS);

impl Signature {
    /// The bits of a word. A message may carry flags in the others.
    pub(crate) const WORD: u64 = ones(2 + KIND_BITS + PAYLOAD_BITS);
    pub(crate) const BARRIER: Self = Self::barrier(0);
    pub(crate) const FINALIZE: Self = Self::finalize(0);
    /// The finalize of a PE that exits without one. It pairs with the explicit one.
    pub(crate) const EXIT: Self = Self::finalize(1);

    #[inline(always)]
    pub const fn of(self, element: Element) -> Self {
        Self { element, ..self }
    }

    #[inline(always)]
    pub(crate) fn by(self, operator: Operator) -> Self {
        Self { operator: operator.name, element: operator.element, ..self }
    }

    /// `argument` is a root, or else a number below 2^20 that tells variants of the call apart.
    #[inline(always)]
    pub const fn with(self, argument: usize) -> Self {
        Self { argument: argument as u32 & ones(argument_bits(LONG_ARGUMENT)) as u32, ..self }
    }

    /// The word, and whether it holds the whole detail. If it does not, it differs from every word that does.
    #[inline(always)]
    pub(crate) fn pack(self) -> (u64, bool) {
        if self.element == Element::NONE && self.operator == OperatorName::None && self.argument == 0 {
            return (self.pack_detail(PLAIN), true);
        }
        let layout = if self.argument >> argument_bits(SHORT_ARGUMENT) == 0 { SHORT_ARGUMENT } else { LONG_ARGUMENT };
        let detail_bits = SHARED_BITS - argument_bits(layout);
        let detail = (self.detail as u64).min(ones(detail_bits));
        let named = u64::from(self.element.0) << OPERATOR_BITS | self.operator as u64;
        let payload = named << SHARED_BITS | u64::from(self.argument) << detail_bits | detail;
        (self.heading(layout) | payload, detail < ones(detail_bits))
    }

    /// The word that members compare first where `pack` lacks room for the detail.
    pub(crate) fn pack_detail_alone(self) -> u64 {
        self.pack_detail(DETAIL_ALONE)
    }

    /// No memory is so large that a detail which is cut short here could be in use.
    #[inline(always)]
    fn pack_detail(self, layout: u64) -> u64 {
        self.heading(layout) | (self.detail as u64).min(ones(PAYLOAD_BITS))
    }

    #[inline(always)]
    fn heading(self, layout: u64) -> u64 {
        (layout << KIND_BITS | self.kind as u64) << PAYLOAD_BITS
    }

    /// The signature of a word that a member sent.
    pub(crate) fn unpack(word: u64) -> Self {
        let field = |below: u32, bits: u32| word >> below & ones(bits);
        let kind = KINDS.get(field(PAYLOAD_BITS, KIND_BITS) as usize).map_or(Kind::Unknown, |&(kind, _)| kind);
        let layout = field(PAYLOAD_BITS + KIND_BITS, 2);
        if matches!(layout, PLAIN | DETAIL_ALONE) {
            return Self { kind, ..Self::barrier(field(0, PAYLOAD_BITS) as usize) };
        }
        let detail_bits = SHARED_BITS - argument_bits(layout);
        let operator = OperatorName::ALL.get(field(SHARED_BITS, OPERATOR_BITS) as usize);
        Self {
            kind,
            element: Element(field(SHARED_BITS + OPERATOR_BITS, Element::BITS) as u8),
            operator: operator.copied().unwrap_or(OperatorName::None),
            argument: field(detail_bits, argument_bits(layout)) as u32,
            detail: field(0, detail_bits) as usize,
        }
    }

    /// The bytes that it takes from a member, if it says so.
    pub fn bytes(self) -> Option<usize> {
        use Kind::*;
        let moves = matches!(self.kind, Broadcast | Fcollect | Alltoall | AlltoallStrided | Gather | Scatter);
        let combines = matches!(self.kind, Reduce | ReduceInOrder | ReduceTo | Scan | ExclusiveScan);
        (moves || combines).then_some(self.detail)
    }

    /// Whether it is a call between pairs of PEs or on a channel, which has no place in the order of any team's calls.
    pub(crate) fn is_pairwise(self) -> bool {
        matches!(self.kind, Kind::ExchangeHalo | Kind::DestroyHalo | Kind::SyncWith)
            || matches!(self.kind, Kind::SendOnChannel | Kind::FinishChannel | Kind::DestroyChannel)
    }

    pub(crate) fn is_agreement(self) -> bool {
        self.kind == Kind::Agreement
    }

    /// Whether a member can finish it without having heard from every other.
    pub(crate) fn is_one_way(self) -> bool {
        use Kind::*;
        matches!(self.kind, Broadcast | StartBroadcast | Gather | Scatter | ReduceTo | Scan | ExclusiveScan)
    }

    /// Such as `a reduction of 8 bytes to root 3 (sum of double)`. `numbered` has the names of the team's own elements.
    pub(crate) fn describe(self, numbered: &[String]) -> String {
        let more = if self.pack().1 { "" } else { " or more" };
        let mut text = KINDS[self.kind as usize].1.replace('#', &format!("{}{more}", self.detail));
        match self.kind {
            Kind::Finalize => text += words().finalizing,
            _ if self.element == Element::NONE && self.argument == 0 => {}
            Kind::Broadcast | Kind::StartBroadcast | Kind::Scatter => text += &format!(" from root {}", self.argument),
            Kind::ReduceTo | Kind::Gather => text += &format!(" to root {}", self.argument),
            _ if self.argument != 0 => text += &format!(", variant {}", self.argument),
            _ => {}
        }
        match (self.operator.text(), self.element.name(numbered)) {
            (Some(operator), Some(element)) => format!("{text} ({operator} of {element})"),
            (None, Some(element)) => format!("{text} ({element})"),
            (_, None) => text,
        }
    }
}

impl Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.describe(&[]))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn a_word_is_exact_or_says_that_it_is_not() {
        let mut seen = HashMap::new();
        let details = [0, 1, 8, (1 << 17) - 2, (1 << 17) - 1, 1 << 17, (1 << 25) - 2, (1 << 25) - 1, 1 << 25, 1 << 47];
        let elements = [Element::NONE, Element::of::<i8>(), Element::numbered(63), Element::sized(1 << 20)];
        for kind in [Signature::barrier, Signature::broadcast, Signature::create_halo] {
            for (detail, argument) in details.into_iter().flat_map(|d| [0, 1, 4095, 4096, 1048575].map(|a| (d, a))) {
                for (element, operator) in elements.into_iter().flat_map(|e| OperatorName::ALL.map(|o| (e, o))) {
                    let signature = Signature { operator, ..kind(detail).of(element).with(argument) };
                    let (word, is_exact) = signature.pack();
                    assert!(word >> 56 == 0 && (!is_exact || Signature::unpack(word) == signature));
                    let words = (word, (!is_exact).then(|| signature.pack_detail_alone()));
                    assert_eq!(seen.insert(words, signature), None, "{signature:?}");
                }
            }
        }
    }

    #[test]
    fn a_description_names_the_root_the_operator_and_the_type() {
        let sum = Signature::reduce_to(8).with(3).by(Operator::sum::<f64>());
        assert_eq!(sum.to_string(), "a reduction of 8 bytes to root 3 (sum of double)");
        let long = Signature::unpack(Signature::broadcast(1 << 30).of(Element::numbered(0)).pack().0);
        assert_eq!(long.describe(&["u8".into()]), "a broadcast of 33554431 or more bytes from root 0 (u8)");
    }
}
