//! The message layer's broadcasts, reductions and selections. All work in place, on any memory.

use std::ffi::{CStr, c_char, c_int, c_void};

use shmem_core::operator::{Arithmetic, Located};
use shmem_core::{Dst, Element, Operator, Routine, fail};

use crate::arguments::{length, require, unknown_constant};
use crate::group::{self, Group, WORLD};
use crate::node::spans_ranks;

pub const SCOPE_ALL: c_int = 0;

#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    Sum,
    Product,
    Max,
    Min,
    AbsoluteMax,
    AbsoluteMin,
    LogicalAnd,
    LogicalOr,
    And,
    Or,
}

/// A name counts by its start, because Fortran pads it. So `&&` must come before `&`.
const NAMES: [(&str, Reduction); 15] = {
    use Reduction::*;
    [
        ("+", Sum),
        ("*", Product),
        ("max", Max),
        ("min", Min),
        ("absmax", AbsoluteMax),
        ("absmin", AbsoluteMin),
        ("or", Or),
        ("&&", LogicalAnd),
        ("||", LogicalOr),
        ("&", And),
        ("|", Or),
        ("land", LogicalAnd),
        ("lor", LogicalOr),
        ("band", And),
        ("bor", Or),
    ]
};

impl Reduction {
    unsafe fn named(r: Routine, op: *const c_char) -> Self {
        require(r, "op", op);
        // It reads no further than the first difference, since Fortran's strings have no terminator.
        let is_named = |name: &str| name.bytes().enumerate().all(|(index, byte)| *op.add(index) as u8 == byte);
        let Some(&(_, reduction)) = NAMES.iter().find(|(name, _)| is_named(name)) else {
            let names = NAMES.map(|(name, _)| name).join(" ");
            fail(r, format_args!("op is {:.20?}: use one of {names}", CStr::from_ptr(op).to_string_lossy()))
        };
        reduction
    }
}

/// The types of `ARMCI_INT` to `ARMCI_DOUBLE`.
pub trait Number: Arithmetic + PartialOrd + From<bool> + Default {
    /// No value loses to these in a search for the least, and for the greatest.
    const LOSERS: [Self; 2];
    fn magnitude(self) -> Self;
    /// The operators "and" and "or", if the type has them.
    fn bitwise() -> Option<[Operator<'static>; 2]>;
}

macro_rules! numbers {
    ($($type:ty: $losers:expr, $magnitude:ident, $bitwise:expr;)*) => {$(
        impl Number for $type {
            const LOSERS: [Self; 2] = $losers;

            fn magnitude(self) -> Self {
                self.$magnitude()
            }

            fn bitwise() -> Option<[Operator<'static>; 2]> {
                $bitwise
            }
        }
    )*};
}

numbers! {
    i32: [Self::MAX, Self::MIN], wrapping_abs, Some([Operator::and::<Self>(), Operator::or::<Self>()]);
    i64: [Self::MAX, Self::MIN], wrapping_abs, Some([Operator::and::<Self>(), Operator::or::<Self>()]);
    f32: [Self::NAN; 2], abs, None;
    f64: [Self::NAN; 2], abs, None;
}

/// Calls the generic `$function` for the type that the constant `$code` names.
macro_rules! for_type {
    ($r:expr, $code:expr, $function:ident $arguments:tt) => {
        match $code {
            0 => $function::<i32> $arguments,
            1 | 2 => $function::<i64> $arguments,
            3 => $function::<f32> $arguments,
            4 => $function::<f64> $arguments,
            code => unknown_constant($r, "type", code, "ARMCI_INT to ARMCI_DOUBLE"),
        }
    };
}

unsafe fn buffer<'a>(r: Routine, first: *mut c_void, len: usize) -> Dst<'a> {
    if len != 0 {
        require(r, "the buffer", first);
    }
    Dst::new(first, len)
}

/// It completes no operation. Global Arrays fences first where it needs that.
pub unsafe fn barrier(r: Routine, group: Group) {
    group::together(r, group, |team| team.sync());
}

/// `root` is a rank of the world.
pub unsafe fn broadcast(r: Routine, scope: c_int, data: *mut c_void, len: c_int, root: c_int, group: Group) {
    let data = buffer(r, data, length(r, "len", len));
    if spans_ranks(r, scope) {
        group::together(r, group, |team| {
            team.broadcast(Element::NONE, data, data.src(), group::rank_in(r, &team, root), false)
        });
    }
}

pub unsafe fn reduce<T: Number>(
    r: Routine,
    scope: c_int,
    values: *mut c_void,
    count: c_int,
    op: *const c_char,
    group: Group,
) {
    use Reduction::*;
    let (reduction, data) = (Reduction::named(r, op), buffer(r, values, length(r, "n", count) * size_of::<T>()));
    let bitwise =
        || T::bitwise().unwrap_or_else(|| fail(r, "op is logical or bitwise, but the type is not an integer's"));
    let operator = match reduction {
        Sum => Operator::sum::<T>(),
        Product => Operator::prod::<T>(),
        Max | AbsoluteMax => Operator::max::<T>(),
        Min | AbsoluteMin => Operator::min::<T>(),
        And | LogicalAnd => bitwise()[0],
        Or | LogicalOr => bitwise()[1],
    };
    match reduction {
        AbsoluteMax | AbsoluteMin => data.combine(data.src(), data.src(), |value: T, _| value.magnitude()),
        LogicalAnd | LogicalOr => data.combine(data.src(), data.src(), |value: T, _| T::from(value != T::default())),
        _ => {}
    }
    if spans_ranks(r, scope) {
        group::together(r, group, |team| team.reduce(data, data.src(), operator));
    }
}

pub unsafe fn reduce_as(
    r: Routine,
    scope: c_int,
    values: *mut c_void,
    count: c_int,
    op: *const c_char,
    code: c_int,
    group: Group,
) {
    for_type!(r, code, reduce(r, scope, values, count, op, group))
}

/// Gives all ranks the record of `len` bytes whose first field is least or greatest among those of the ranks that
/// contribute. Among equals the lowest rank wins. If none contributes, each keeps its own.
pub unsafe fn select(
    r: Routine,
    scope: c_int,
    record: *mut c_void,
    len: c_int,
    op: *const c_char,
    code: c_int,
    contributes: bool,
) {
    let (record, reduction) = (buffer(r, record, length(r, "n", len)), Reduction::named(r, op));
    if ![Reduction::Min, Reduction::Max].contains(&reduction) {
        fail(r, "op is neither min nor max: a selection takes one of those");
    }
    if spans_ranks(r, scope) {
        for_type!(r, code, select_by(r, record, reduction == Reduction::Max, contributes))
    }
}

unsafe fn select_by<T: Number>(r: Routine, record: Dst, wants_greatest: bool, contributes: bool) {
    const NOBODY: i64 = i64::MAX;
    if record.len() < size_of::<T>() {
        fail(r, format_args!("n is {}, but the first field has {} bytes: count bytes", record.len(), size_of::<T>()));
    }
    group::together(r, WORLD, |world| {
        let mut best = if contributes {
            Located { value: record.src().read::<T>(), location: world.my_pe().into() }
        } else {
            Located { value: T::LOSERS[usize::from(wants_greatest)], location: NOBODY }
        };
        let in_place = Dst::new(&raw mut best, size_of::<Located<T>>());
        world.reduce(
            in_place,
            in_place.src(),
            if wants_greatest { Operator::maxloc::<T>() } else { Operator::minloc::<T>() },
        );
        if best.location != NOBODY {
            world.broadcast(Element::NONE, record, record.src(), best.location as i32, false);
        }
    });
}
