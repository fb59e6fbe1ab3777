//! A stand-in for libfabric, loaded with `SHMEM_OFI_LIBRARY`, for what TCP forgives and RDMA providers do not.
//!
//! Its one provider, `strict`, joins the processes of one network namespace. It demands every registration mode and
//! context mode, has small limits, refuses posts at random, reads buffers late and keeps no order. A broken rule
//! aborts the process with a line that starts `strict-fabric:`. `STRICT_FABRIC_SEED` varies the random choices.

#![expect(unsafe_code)]

/// Aborts unless the rule holds.
macro_rules! require {
    ($rule:expr, $($broken:tt)*) => {
        if !$rule {
            $crate::broken(format_args!($($broken)*))
        }
    };
}

mod adapter;
mod calls;
mod exports;
mod memory;
mod node;
mod objects;
mod queues;

const MAX_MESSAGE: usize = 8 << 10;
const MAX_RMA: usize = 64 << 10;
const QUEUE_DEPTH: usize = 16;

fn broken(rule: std::fmt::Arguments) -> ! {
    let line = format!("strict-fabric: {rule}\n");
    eprint!("{line}");
    std::process::abort()
}
