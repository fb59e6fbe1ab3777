//! Files that `oshrun` lends to a PE.

use std::os::fd::BorrowedFd;

use rustix::io::FdFlags;

/// The file that `oshrun` has left open for this PE, and named in `variable` as a descriptor, a colon and an inode. A
/// process that a PE started inherits the variable without the file, which the inode shows.
pub fn file(variable: &str) -> Option<BorrowedFd<'static>> {
    let value = std::env::var(variable).ok()?;
    let (descriptor, inode) = value.split_once(':')?;
    // SAFETY: the number is not negative, and is used only while it is seen to name the launcher's file.
    let file = unsafe { BorrowedFd::borrow_raw(descriptor.parse().ok().filter(|&number| number >= 0)?) };
    if rustix::fs::fstat(file).ok()?.st_ino.to_string() != inode {
        return None;
    }
    let _ = rustix::io::fcntl_setfd(file, FdFlags::CLOEXEC);
    Some(file)
}
