//! The macros of `tracing` that this crate and the core use. Without the feature `log` they do nothing.

#[cfg(feature = "log")]
pub use ::tracing::{Level, debug, enabled, warn};

#[cfg(not(feature = "log"))]
pub use crate::{ignore_event as debug, ignore_event as warn, never_enabled as enabled};

/// Evaluates nothing, but names the fields, so that a variable that is only logged still counts as used.
#[cfg(not(feature = "log"))]
#[doc(hidden)]
#[macro_export]
macro_rules! ignore_event {
    ($message:literal $(, $argument:expr)*) => { if false { _ = format_args!($message $(, $argument)*) } };
    ($name:ident = $($rest:tt)*) => { $crate::ignore_event!($($rest)*) };
    (% $($rest:tt)*) => { $crate::ignore_event!($($rest)*) };
    (? $($rest:tt)*) => { $crate::ignore_event!($($rest)*) };
    ($value:expr, $($rest:tt)*) => { if false { _ = &$value; $crate::ignore_event!($($rest)*) } };
}

#[cfg(not(feature = "log"))]
#[doc(hidden)]
#[macro_export]
macro_rules! never_enabled {
    ($level:expr) => {{
        _ = $level;
        false
    }};
}

#[cfg(not(feature = "log"))]
pub struct Level;

#[cfg(not(feature = "log"))]
impl Level {
    pub const DEBUG: Self = Self;
}
