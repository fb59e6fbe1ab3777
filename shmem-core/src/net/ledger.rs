//! What one context's RMA owes each PE.

#[derive(Default)]
pub struct Ledger {
    /// Whether accesses to the same bytes take effect in the order of their calls, with no fence.
    pub keeps_order: bool,
}
