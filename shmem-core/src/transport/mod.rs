//! Operations that the target carries out: their encoding, and the two ways they travel.
//!
//! Nothing here blocks. What cannot be done now is refused, and the caller waits and tries again.

#[cfg(any(fuzzing, all(test, not(loom))))]
pub mod fuzzing;
pub mod inbox;
#[expect(unsafe_code)]
pub mod mailbox;
pub mod net;
#[expect(unsafe_code)]
pub mod record;
#[expect(unsafe_code)]
pub mod target;
