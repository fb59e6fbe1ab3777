//! How the order reaches every PE, and how the PEs wait for each other at the end.
//!
//! Launchers other than `oshrun` may kill a job as soon as one PE exits with a status other than 0, or without
//! `MPI_Finalize`. So under them no PE exits before all have flushed their output.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::supervisor;
use crate::job::launcher::{self, Starter};
use crate::memory::control::Fate;
use crate::net::Outgoing;
use crate::os::stdio;
use crate::rma::wait;
use crate::runtime::Runtime;

/// How long other hosts have to confirm the order.
const ORDER_TIMEOUT: Duration = Duration::from_secs(10);
/// The same once an order has come from another host, which may have made their leaders exit already.
const ORDER_TIMEOUT_BESIDE_A_RIVAL: Duration = Duration::from_millis(500);
/// A thread that waits for input keeps its Fortran unit locked.
const FORTRAN_TIMEOUT: Duration = Duration::from_secs(1);

/// Sends the order to this host's other PEs and to the leaders of the other hosts, unless another PE is doing so.
pub fn spread(runtime: &Runtime, status: i32) {
    let (placement, has_rival) = (runtime.placement, || runtime.control().exit_order().is_some());
    // Relaxed: it only picks who acts.
    if has_rival() || runtime.space.control(0).host.exit_is_called.swap(1, Relaxed) != 0 {
        return;
    }
    for slot in (0..placement.neighbours.len()).filter(|&slot| slot != placement.my_slot) {
        runtime.space.control(slot).order_exit(status);
    }
    let Some(net) = &runtime.net else { return };
    let leaders = placement.leaders.iter().filter(|&&leader| placement.slot_of(leader).is_none());
    let (mut orders, started): (Vec<_>, _) = (leaders.map(|&leader| (leader, None)).collect(), Instant::now());
    wait::progress_for(runtime, ORDER_TIMEOUT, || {
        orders.retain_mut(|(leader, receipt)| {
            if receipt.is_none() {
                *receipt = net.try_send(*leader, &Outgoing::exit(status));
            }
            !receipt.as_ref().is_some_and(|receipt| receipt.is_settled())
        });
        orders.is_empty() || has_rival() && started.elapsed() > ORDER_TIMEOUT_BESIDE_A_RIVAL
    });
    runtime.exit.a_host_is_unreached.store(!orders.is_empty() && !has_rival(), Relaxed);
}

/// Our destructor calls this, at the last moment at which the launcher's library is known to work.
pub fn meet_other_hosts(runtime: &Runtime) {
    if runtime.net.is_none() || runtime.starter == Starter::Oshrun {
        return;
    }
    stdio::flush_all_streams();
    supervisor::wait_for_others(runtime, || {
        // gfortran's own destructor may come after ours.
        stdio::flush_within(FORTRAN_TIMEOUT, stdio::flush_fortran_units);
        if runtime.exit.a_host_is_unreached.load(Relaxed) {
            supervisor::cut_short("a host did not confirm the order, so its PEs are killed and may lose output");
        }
        // The program's callbacks may be used only during init.
        if runtime.starter != Starter::Callbacks {
            launcher::with(|launcher| _ = launcher.fence());
        }
    });
}

/// The last exit handler calls this.
pub fn meet_neighbours(runtime: &Runtime) {
    if runtime.starter == Starter::Oshrun {
        return;
    }
    supervisor::wait_for_others(runtime, || {
        for slot in 0..runtime.placement.neighbours.len() {
            while runtime.space.control(slot).liveness.fate() == Fate::InSession {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
    });
}
