//! Every threshold at which the runtime changes its way of doing something, with the reason for it.

use std::time::Duration;

// Transfers and waits

/// An accumulate adds at most this many bytes in one hold of its target's lock, which is some microseconds of work.
pub const ACCUMULATED_AT_ONCE: usize = 64 << 10;
/// A wait polls so often before it first yields: a few microseconds on one host, and a few round trips between hosts.
pub const SPINS: u32 = 256;
/// A wait yields for this long before it sleeps, so that the cost of waking it is small beside the time waited.
pub const YIELD_FOR: Duration = Duration::from_millis(10);
/// A yield that takes this long has lost the core to something that computes.
pub const COSTLY_YIELD: Duration = Duration::from_millis(1);
/// This many cheap yields in a row show that nothing computes on this core any more.
pub const CHEAP_YIELDS: u32 = 8;
/// At most this many waits sleep in place of yielding. So many sleeps take about as long as ten costly yields.
pub const MAX_SKIPPED_YIELDS: u32 = 1024;
/// Among more PEs on a host, a yield is long just because all take their turn, and waking them all would cost more.
pub const MAX_PES_THAT_SKIP_YIELDS: usize = 16;
/// A sleep lasts the time waited so far divided by this, so a store that wakes nobody is seen at most 3% late.
pub const SLEEP_FRACTION: u32 = 32;
/// The bounds of a sleep. Linux's timer slack makes a shorter one pointless, and at the longest an idle PE costs no CPU.
pub const SLEEP: std::ops::Range<Duration> = Duration::from_micros(50)..Duration::from_millis(25);
/// A sleeper that is woken `QUICK_WAKES` times in a row, each within this time, meets steady traffic and polls again.
pub const QUICK_WAKE: Duration = Duration::from_micros(200);
pub const QUICK_WAKES: u32 = 8;
/// A wait starts its thread's chores after this long. A shorter one is likely to end by itself, and a chore may cost memory.
pub const CHORES_AFTER: Duration = Duration::from_millis(10);
/// How often a waiter asks whether the awaited PE has left. Between hosts each question is a round trip.
pub const LIVENESS_PERIOD: Duration = Duration::from_millis(250);
/// How long an exit handler may wait for other PEs once a global exit is ending them.
pub const EXIT_HANDLER_TIMEOUT: Duration = Duration::from_secs(1);
/// Looking at all of so few watched variables costs less than the mispredicted branches of a search that starts anywhere.
pub const FEW_VARIABLES: usize = 8;

// Collectives

/// Where PEs share cores, a step on a board takes a round of the scheduler. Copying data to the board is then quicker than
/// a second step to say that it has been read in place, so the board gets up to this much room.
pub const WIDE_BOARD: usize = 512 << 10;
/// The most room in one post of such a board.
pub const WIDE_BODY: usize = 32 << 10;
/// Work within a host goes in blocks of this length, which stay in the first-level cache.
pub const FOLDED_BLOCK: usize = 8 << 10;
/// Up to this many bytes over all members of a host, each member combines everything itself, which saves a step.
pub const REDUNDANT_FOLD: usize = 16 << 10;
/// Private buffers pass between neighbours through a stage of this length, which stays in the second-level cache.
pub const HOST_STAGE: usize = 256 << 10;
/// However many members share a stage, each gets a page of it, or the steps would cost more than the copies.
pub const SHORTEST_STAGED_ROW: usize = 4 << 10;
/// About so many cores share a last-level cache, as in a core complex of AMD's Zen 3 to 5.
pub const CORES_OF_A_CACHE: usize = 8;
/// Long payloads move between hosts in chunks of this length: long beside a rendezvous, and short enough that all levels
/// of a tree are soon busy.
pub const PIPELINE_CHUNK: usize = 512 << 10;
/// The bounds of how much of a buffer a collective copies to working space at a time. The upper fills a pipeline of
/// chunks, and the lower still takes a rendezvous.
pub const COLLECTIVE_PIECE: std::ops::Range<usize> = 256 << 10..8 << 20;
/// A call needs about nine pieces at most, which must fit in what the boards leave of the working space.
pub const PIECES_IN_SCRATCH: usize = 64;
/// Up to this length, leaders exchange whole vectors in a reduction: more bytes, in half the steps.
pub const WHOLE_VECTORS: usize = 16 << 10;
/// The same for two hosts, which send no more bytes that way.
pub const WHOLE_VECTORS_OF_TWO: usize = 120 << 10;
/// Up to this length of an alltoall's blocks, one message for each pair of hosts beats one for each pair of PEs.
pub const BUNDLED_BLOCK: usize = 4 << 10;
/// How many peers a member exchanges with at a time: enough to hide their latency, and few enough to bound its buffers.
pub const PEERS_AT_ONCE: usize = 16;
/// From this length on a rendezvous beats an eager message despite its handshake: on RDMA hardware, and in software.
pub const COLLECTIVE_RMA_FROM: [usize; 2] = [16 << 10, 128 << 10];
/// The same for data that goes one way. There the receiver's copies of eager messages overlap the sending.
pub const ONE_WAY_RMA_FROM: [usize; 2] = [16 << 10, 384 << 10];
/// How far a sender may run ahead of one receiver. It bounds the receiver's memory, at the cost of a rare round trip.
pub const RUN_AHEAD: usize = 2 << 20;
/// What a queued message counts for beyond its data, so that short ones are bounded too.
pub const EAGER_MESSAGE_COST: usize = 1024;
/// How many exact sums are reduced at a time, which bounds their memory.
pub const EXACT_SUMS_AT_ONCE: usize = 256;
