//! Which PE takes this one's batches for a whole host.
//!
//! Every PE maps its neighbours' segments. So in a large job one of them, the *gateway*, can carry out a batch for all.
//! Batches then fill, and connections and buffers number hosts and not PEs. Each PE of a host has another gateway on the
//! next, so the work is spread over all.

use super::segments::slot_shift;
use crate::memory::space::Layout;
use crate::topology::placement::Placement;
use crate::tuning::MAX_DIRECT_TARGETS;

pub struct Gateways {
    placement: &'static Placement,
    /// Each PE's slot on its host.
    slots: Vec<u32>,
    /// Each host's gateway.
    by_host: Vec<u32>,
    /// Offsets below this one are variables that only their own PE can reach.
    pub first_shared: usize,
    pub slot_shift: u32,
    /// Whether a context keeps to gateways however few its targets are.
    pub are_forced: bool,
}

impl Gateways {
    /// `None` means that batches go straight to their targets. `wish` is the user's setting.
    pub fn new(placement: &'static Placement, layout: &Layout, wish: Option<bool>) -> Option<Self> {
        let mut sizes = vec![0; placement.leaders.len()];
        let mut next_slot = |pe| {
            let size = &mut sizes[placement.host_of(pe)];
            *size += 1;
            *size - 1
        };
        let slots: Vec<u32> = (0..placement.pes()).map(&mut next_slot).collect();
        let (smallest, largest) = (*sizes.iter().min()? as usize, *sizes.iter().max()? as usize);
        let slot_shift = slot_shift(layout);
        let is_possible = largest > 1 && largest < 1 << 48u32.saturating_sub(slot_shift);
        if !is_possible || !wish.unwrap_or(placement.pes() - smallest > MAX_DIRECT_TARGETS) {
            return None;
        }
        // Between hosts of one size the choice is mutual, so one connection serves both ways.
        let my_host = placement.host_of(placement.me);
        let position = sizes[..my_host].iter().sum::<u32>() + slots[placement.me];
        let mut by_host = vec![0; sizes.len()];
        for (pe, &slot) in slots.iter().enumerate() {
            let host = placement.host_of(pe);
            if slot == if sizes[host] == sizes[my_host] { slots[placement.me] } else { position % sizes[host] } {
                by_host[host] = pe as u32;
            }
        }
        let first_shared = if layout.globals_shared { 0 } else { layout.globals };
        Some(Self { placement, slots, by_host, first_shared, slot_shift, are_forced: wish == Some(true) })
    }

    /// How many aggregation buffers a context may come to have.
    pub fn most_buffers(&self) -> usize {
        if self.first_shared == 0 { self.by_host.len().max(MAX_DIRECT_TARGETS) } else { self.slots.len() }
    }

    /// The gateway of the PE's host.
    pub fn gateway(&self, pe: usize) -> usize {
        self.by_host[self.placement.host_of(pe)] as usize
    }

    /// How a message to the gateway names the PE: 0 if it is the gateway, else one more than its slot.
    pub fn label(&self, pe: usize) -> u32 {
        if self.gateway(pe) == pe { 0 } else { self.slots[pe] + 1 }
    }
}

#[cfg(all(test, not(loom)))]
pub(super) mod tests {
    use super::*;
    use crate::topology::placement::HostMap;

    pub const LAYOUT: Layout = Layout { globals: 1 << 21, scratch: 1 << 21, heap: 1 << 30, globals_shared: false };

    pub fn gateways(host_of: &[u32], me: usize, wish: Option<bool>) -> Option<Gateways> {
        Gateways::new(
            Box::leak(Box::new(Placement::new(&HostMap::new(host_of), Default::default(), me, host_of.len()))),
            &LAYOUT,
            wish,
        )
    }

    pub fn blocks(sizes: &[usize]) -> Vec<u32> {
        sizes.iter().zip(0..).flat_map(|(&size, host)| vec![host; size]).collect()
    }

    #[test]
    fn only_large_jobs_with_neighbours_have_gateways() {
        let has = |sizes: &[usize], wish| gateways(&blocks(sizes), 0, wish).is_some();
        assert!(has(&[33, 33], None) && has(&[64, 1], None) && has(&[2; 18], None) && has(&[1, 2], Some(true)));
        assert!(!has(&[32, 32], None) && !has(&[1; 100], Some(true)) && !has(&[64, 64], Some(false)));
    }

    #[test]
    fn the_work_is_spread_and_equal_hosts_choose_each_other() {
        let dealt = Vec::from_iter((0..48).map(|pe| pe % 6));
        for (host_of, are_equal) in [(blocks(&[8; 6]), true), (dealt, true), (blocks(&[7, 1, 1, 1, 12, 3, 20]), false)]
        {
            let all = Vec::from_iter((0..host_of.len()).map(|me| gateways(&host_of, me, Some(true)).unwrap()));
            for pe in 0..host_of.len() {
                let senders = Vec::from_iter((0..host_of.len()).filter(|&other| host_of[other] != host_of[pe]));
                let served = senders.iter().filter(|&&sender| all[sender].gateway(pe) == pe).count();
                assert!(served.abs_diff(senders.len() / (host_of.len() - senders.len())) <= 1, "{pe} of {host_of:?}");
                for sender in senders {
                    let gateway = all[sender].gateway(pe);
                    assert_eq!(host_of[gateway], host_of[pe]);
                    assert!(!are_equal || all[gateway].gateway(sender) == sender);
                }
            }
        }
    }
}
