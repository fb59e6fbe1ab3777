//! Operations that the target carries out: their encoding, and the two ways they travel.
//!
//! Nothing here blocks. What cannot be done now is refused, and the caller waits and tries again.

pub mod inbox;
pub mod mailbox;
pub mod net;
pub mod record;
pub mod target;
