//! What one context's RMA has left open with each PE. It only keeps the books: `rma/remote/completion.rs` has the rules.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use rustc_hash::FxHashMap;
use shmem_ofi::RmaAddress;

use super::keys::Window;
use super::pacing::QuietGuess;
use super::producer_lock::{ProducerLock, Sharing};
use super::{Counter, Lane, Net, Receipt};

pub struct Ledger {
    accounts: ProducerLock<Accounts>,
    /// Every account's counters are parts of it.
    pub all: Counter,
    /// Whether accesses to the same bytes take effect in the order of their calls, with no fence.
    pub keeps_order: bool,
    is_shared: bool,
    /// Whether RMA has started that no quiet has seen complete. `close` releases and `is_open` acquires, for a quiet
    /// that another thread completed.
    is_open: AtomicBool,
    /// Whether the engine has a solo put of this context, which is in no account. It changes under the engine's lock, and
    /// is ordered as `is_open` is. A put that is handed over sets that before it clears this.
    has_solo: AtomicBool,
    /// Whether the context's operations may go solo. Relaxed: the engine's lock orders the shortcuts.
    has_shortcuts: AtomicBool,
    /// Whether some RMA is a write that a message could overtake, and whether a message may have to wait for some
    /// of it. Relaxed: a thread's own operations and fences are the ones that bind it.
    has_loose_writes: AtomicBool,
    holds_messages: AtomicBool,
    /// Relaxed: it only tells one burst from the next.
    quiets: AtomicU64,
}

#[derive(Default)]
struct Accounts {
    by_pe: FxHashMap<usize, Account>,
    /// The PEs whose accounts may lack a proof.
    unproved: Vec<usize>,
    /// It is chosen at the first operation, which tells what thread uses the context.
    lane: Option<Option<&'static Lane>>,
}

/// What must still show that completed writes are in place.
#[derive(Default)]
pub enum Proof {
    #[default]
    None,
    /// Nothing, as they have asked for their delivery on a guess. A quiet bears the guess out.
    Guessed,
    /// A read behind them.
    Read,
    /// The confirmation of the request with this number, which nobody has asked for yet.
    Request(u64),
    Asked(Receipt),
}

/// A context's RMA on one PE.
#[derive(Default)]
pub struct Account {
    /// `None` is the endpoint that also carries the messages.
    pub lane: Option<&'static Lane>,
    pub writes: Counter,
    pub reads: Counter,
    /// For a read that its caller waits for, and that so concerns no quiet.
    pub awaited: Counter,
    pub proof: Proof,
    is_listed: bool,
    /// Whether some writes that are under way took a rail or are atomics, and so keep no order.
    pub is_loose: bool,
    /// The context's count of fences at the oldest write that may not be in place.
    pub oldest_write: u64,
    /// The count when the messages to the PE were last known to have been carried out.
    pub messages_clear_at: u64,
    /// The offset of the last write on the account's lane.
    pub last_write: usize,
    /// Offsets that cover all that is being written, and read.
    pub written: Range<usize>,
    pub read: Range<usize>,
    pub burst: Burst,
    pub quiet_guess: QuietGuess,
    /// The last key that was used, and the count of revocations then.
    window: (Window, u64),
}

/// The short operations for one PE since the program last waited.
#[derive(Default)]
pub struct Burst {
    pub number: u64,
    /// The count of fences at its first operation, while the one after a fence may still go by RMA.
    pub opened_at: Option<u64>,
    pub is_batched: bool,
}

impl Account {
    #[inline]
    fn lacks_proof(&self) -> bool {
        match &self.proof {
            Proof::None | Proof::Guessed => false,
            Proof::Read | Proof::Request(_) => true,
            Proof::Asked(receipt) => !receipt.is_settled(),
        }
    }

    /// Whether a write may not be in place yet.
    #[inline]
    pub fn has_writes(&self) -> bool {
        !self.writes.is_zero() || self.lacks_proof()
    }

    /// That of the last `address`.
    pub fn window(&self) -> &Window {
        &self.window.0
    }

    /// Where RMA reaches `len` bytes of the PE, if one known key covers them. It seldom takes a lock.
    #[inline]
    pub fn address(&mut self, net: &Net, pe: usize, offset: usize, len: usize) -> Option<RmaAddress> {
        let revocations = net.keys.revocations();
        if self.window.1 != revocations || !self.window.0.offsets.contains(&offset) {
            self.window = (net.keys.known(pe, 0, offset)?, revocations);
        }
        (offset + len <= self.window.0.offsets.end).then(|| self.window.0.address(offset))
    }
}

impl Ledger {
    pub fn new(sharing: Sharing) -> Self {
        Self {
            accounts: ProducerLock::new(Accounts::default(), sharing),
            all: Counter::default(),
            keeps_order: false,
            is_shared: sharing.is_shared(),
            is_open: false.into(),
            has_solo: false.into(),
            has_shortcuts: false.into(),
            has_loose_writes: false.into(),
            holds_messages: false.into(),
            // An account's first burst is number 0, which is so over already.
            quiets: 1.into(),
        }
    }

    /// Runs `work`, which must not wait for a peer, on the PE's account.
    #[inline(always)]
    pub fn with<R>(&self, net: &Net, pe: usize, work: impl FnOnce(&mut Account) -> R) -> R {
        self.accounts.with(
            #[inline(always)]
            |Accounts { by_pe, unproved, lane }| {
                let account = match by_pe.get_mut(&pe) {
                    Some(account) => account,
                    None => self.open_account(net, by_pe, lane, pe),
                };
                let result = work(account);
                if !matches!(account.proof, Proof::None) && !std::mem::replace(&mut account.is_listed, true) {
                    unproved.push(pe);
                }
                result
            },
        )
    }

    #[cold]
    fn open_account<'a>(
        &self,
        net: &Net,
        by_pe: &'a mut FxHashMap<usize, Account>,
        lane: &mut Option<Option<&'static Lane>>,
        pe: usize,
    ) -> &'a mut Account {
        let lane = *lane.get_or_insert_with(|| if self.is_shared { None } else { net.lanes.for_this_thread() });
        let (writes, reads) = (self.all.part(), self.all.part());
        by_pe.entry(pe).or_insert(Account { lane, writes, reads, ..Account::default() })
    }

    /// As `with`, for a PE that has an account.
    pub fn with_existing<R>(&self, pe: usize, work: impl FnOnce(&mut Account) -> R) -> Option<R> {
        self.accounts.with(|accounts| accounts.by_pe.get_mut(&pe).map(work))
    }

    /// Visits the accounts that may lack a proof, and returns the context's lane.
    #[inline]
    pub fn each_unproved(&self, mut visit: impl FnMut(usize, &mut Account)) -> Option<&'static Lane> {
        self.accounts.with(|Accounts { by_pe, unproved, lane }| {
            unproved.retain(|pe| {
                let account = by_pe.get_mut(pe).expect("accounts stay");
                visit(*pe, account);
                account.is_listed = !matches!(account.proof, Proof::None);
                account.is_listed
            });
            lane.flatten()
        })
    }

    /// Notes RMA that a quiet must wait for. Call it within `with`.
    #[inline]
    pub fn open(&self, is_loose_write: bool) {
        self.is_open.store(true, Relaxed);
        if is_loose_write {
            self.has_loose_writes.store(true, Relaxed);
        }
        if self.keeps_order {
            self.holds_messages.store(true, Relaxed);
        }
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.has_solo() | self.is_open.load(Acquire)
    }

    #[inline(always)]
    pub fn has_solo(&self) -> bool {
        self.has_solo.load(Acquire)
    }

    #[inline(always)]
    pub(super) fn set_solo(&self, has_solo: bool) {
        self.has_solo.store(has_solo, Release);
    }

    #[inline(always)]
    pub fn has_shortcuts(&self) -> bool {
        self.has_shortcuts.load(Relaxed)
    }

    pub fn note_shortcut(&self) {
        self.has_shortcuts.store(true, Relaxed);
    }

    /// A write may have been booked as one that messages follow just before another thread sent them `by_host`.
    #[inline]
    pub fn note_fence(&self, by_host: bool) {
        if self.has_loose_writes.load(Relaxed) || by_host && self.is_open() {
            self.holds_messages.store(true, Relaxed);
        }
    }

    /// Whether a message may have to wait for RMA.
    #[inline(always)]
    pub fn holds_messages(&self) -> bool {
        self.holds_messages.load(Relaxed)
    }

    /// It changes with each quiet, and with each wait of the program.
    #[inline]
    pub fn burst_number(&self, net: &Net) -> u64 {
        self.quiets.load(Relaxed).wrapping_add(net.waits.count())
    }

    /// Ends a quiet. If nothing is left open, the next one is free. It takes a step for each account that it forgets.
    #[inline]
    pub fn close(&self) {
        self.accounts.with(|Accounts { by_pe, unproved, .. }| {
            self.quiets.store(self.quiets.load(Relaxed) + 1, Relaxed);
            while let Some(pe) = unproved.last() {
                let account = by_pe.get_mut(pe).expect("accounts stay");
                if account.lacks_proof() {
                    return;
                }
                (account.proof, account.is_listed) = (Proof::None, false);
                unproved.pop();
            }
            if self.all.is_zero() {
                self.has_loose_writes.store(false, Relaxed);
                self.holds_messages.store(false, Relaxed);
                self.is_open.store(false, Release);
            }
        })
    }
}
