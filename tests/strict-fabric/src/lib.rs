//! A stand-in for libfabric, loaded with `SHMEM_OFI_LIBRARY`, for what TCP forgives and RDMA providers do not.
//!
//! Its one provider joins the processes of one network namespace, and has one of the personalities in `personality`.
//! It takes every liberty that the personality allows, and counts what is asked of it. A broken rule aborts the process
//! with a line that starts `strict-fabric:`. `settings` lists its variables.
//!
//! The source of an operation does an adapter's work itself, in the target's memory, so that work goes on while the
//! target is stopped. All else travels on sockets, which the target reads only when it polls.

#![expect(unsafe_code)]

/// Aborts unless the rule holds.
macro_rules! require {
    ($rule:expr, $($broken:tt)*) => {
        if !$rule {
            $crate::broken(format_args!($($broken)*))
        }
    };
}

/// Makes a table of calls, with the slots named and the rest empty.
macro_rules! table {
    ($type:ident: $($slot:ident = $function:path),*) => {
        Box::into_raw(Box::new($type { size: size_of::<$type>(), $($slot: Some($function),)* ..Default::default() }))
    };
}

mod abi;
mod atomics;
mod calls;
mod completions;
mod counts;
mod endpoint;
mod exports;
mod info;
mod memory;
mod objects;
mod operation;
mod personality;
mod receive;
mod settings;
mod target;
mod transmit;
mod wire;
mod world;

fn broken(rule: std::fmt::Arguments) -> ! {
    let line = format!("strict-fabric: {rule}\n");
    eprint!("{line}");
    std::process::abort()
}
