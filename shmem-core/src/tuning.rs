//! Every threshold at which the runtime changes its way of doing something, with the reason for it.

use std::time::Duration;

// Transfers and waits

/// An accumulate adds at most this many bytes in one hold of its target's lock, which is some microseconds of work.
pub const ACCUMULATED_AT_ONCE: usize = 64 << 10;
/// Accumulates into different stripes of this length run side by side. One atomic operation locks 64 in a row.
pub const ACCUMULATOR_STRIPE: usize = 4 << 10;
/// A put of a column asks for its cache lines so many elements early: about as many misses as a core keeps in flight.
pub const STORES_AHEAD: usize = 16;
/// A shorter column is done before a neighbour's put can take its lines, so reading it first gains nothing.
pub const GATHERED_COLUMN: usize = 256;
/// So much of a column is read at a time: half a first-level cache, and little of a thread's stack.
pub const COLUMN_ROOM: usize = 16 << 10;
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
/// How often a wait drives MPI. A poll of that may be a system call, which would delay the requests that the waiter serves.
pub const DRIVE_PERIOD: Duration = Duration::from_micros(50);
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
/// A member that holds many boards in levels gives further ones so little room, which still takes a split's vote.
pub const NARROW_BODY: usize = 256;
/// When the usual holder has many boards, so many other members are asked to hold a new one before it is refused.
pub const HOLDERS_ASKED: u64 = 8;
/// Up to so many members on a host read each other's posts. Their misses overlap, which beats the misses in series of levels.
pub const FLAT_MEMBERS: usize = 16;
/// The same under `SHMEM_SPLIT_NODES`. A small job then has boards in levels, and flat ones whose large payloads use levels.
pub const PRETENDED_FLAT_MEMBERS: usize = 3;
/// The most parts in a group of a host's levels. They take turns at one cache line, and one member then reads a line of each.
pub const FAN_IN: usize = 8;
/// From this length on, copying takes longer than the further steps in which members share it, or cross between nodes once.
pub const LARGE_PAYLOAD: usize = 32 << 10;
/// A broadcast passes through a stage of this length in each NUMA node, which stays in the last-level cache.
pub const NODE_STAGE: usize = 1 << 20;
/// Where PEs share cores, one member combines a whole group's vectors of up to this length sooner than all take a step.
pub const CROWDED_FOLD: usize = 64 << 10;
/// Teams with the same members share their tables, if they are among so many lists that a PE has used last.
pub const REMEMBERED_LISTS: usize = 8;
/// From this length on, members write blocks to each other, as a step to find that they cannot then costs little.
pub const WRITTEN_BLOCK: usize = 8 << 10;
/// Among more members a collect's parts are read, since readers under one cache then share each miss.
pub const WRITTEN_COLLECT_MEMBERS: usize = 4;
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
/// Handing a non-blocking collective to a worker costs about this much, so it pays only if the program computes for longer.
pub const WORTH_A_WORKER: Duration = Duration::from_micros(20);
/// How often a worker looks for operations that it was not woken for. A look costs a few microseconds.
pub const WORKERS_LOOK: Duration = Duration::from_micros(500);
/// It keeps looking for this long after a team's last start, so that a loop of starts need not wake it.
pub const WORKERS_LINGER: Duration = Duration::from_millis(5);
/// How often a worker polls the network before it sleeps. Each poll takes the core from the program.
pub const WORKERS_POLLS: u32 = 16;
/// How many peers a member exchanges with at a time: enough to hide their latency, and few enough to bound its buffers.
pub const PEERS_AT_ONCE: usize = 16;
/// How far a sender may run ahead of one receiver. It bounds the receiver's memory, at the cost of a rare round trip.
pub const RUN_AHEAD: usize = 2 << 20;
/// What a queued message counts for beyond its data, so that short ones are bounded too.
pub const EAGER_MESSAGE_COST: usize = 1024;
/// How many exact sums are reduced at a time, which bounds their memory.
pub const EXACT_SUMS_AT_ONCE: usize = 256;

// Channels

/// A channel's outboxes take about this much in all, so that the lines being filled and read stay in the caches.
pub const CHANNEL_BATCHES: usize = 1 << 20;
/// Within a host a batch of this length hides the cost of passing it on. Between hosts it may fill a whole message.
pub const CHANNEL_BATCH_ON_ONE_HOST: usize = 32 << 10;
/// Batches shrink no further than this, or too few messages would share that cost.
pub const SMALLEST_CHANNEL_BATCH: usize = 2 << 10;
/// How many batches one member may have sent another before that takes one up. It lets both work through a scheduler's hiccup.
pub const CHANNEL_WINDOW: usize = 8;
/// Batches for neighbours wait in working space, which must hold the full windows of so many channels.
pub const CHANNELS_IN_SCRATCH: usize = 8;
/// A channel keeps so many used batches for the next ones, which is a window each way.
pub const SPARE_CHANNEL_BATCHES: usize = 2 * CHANNEL_WINDOW;
/// So many PEs in a row can slow each other's handlers. A cycle takes as many messages to be told from a chain.
pub const LONGEST_HELD_CHAIN: u8 = 6;
/// Any thread's wait takes in the batches of a channel that has not been used for so long. Before that, its own thread is
/// likely to come back, and the senders are slowed instead.
pub const CHANNEL_ABANDONED_AFTER: Duration = Duration::from_millis(100);
/// A handler gets at most so many messages between two looks at whether its own have piled up. It starts each batch
/// with one, in case its own are long.
pub const MESSAGES_BETWEEN_LOOKS: usize = 256;

// The network: messages or RMA.

/// The lengths from which RMA beats the copies of active messages.
#[derive(Clone, Copy)]
pub struct RmaFrom {
    /// Where the adapter moves the data.
    pub hardware: usize,
    /// Where the target's CPU does in any case, as over TCP.
    pub software: usize,
}

/// For a put, a get, or a run of a section.
pub const TRANSFER_RMA_FROM: RmaFrom = RmaFrom { hardware: 4 << 10, software: 64 << 10 };
/// For a collective's message, where RMA first needs a round trip to learn the destination.
pub const EXCHANGE_RMA_FROM: RmaFrom = RmaFrom { hardware: 16 << 10, software: 128 << 10 };
/// The same for data that goes one way, where the receiver's copies overlap the sending.
pub const ONE_WAY_RMA_FROM: RmaFrom = RmaFrom { hardware: 16 << 10, software: 384 << 10 };
/// For a halo's message, where RMA needs a second message to announce it. One that overflows a batch always takes RMA.
pub const HALO_RMA_FROM: RmaFrom = RmaFrom { hardware: 16 << 10, software: usize::MAX };
/// Where local buffers must be registered, copying one of up to this length costs less than registering it.
pub const MAX_BOUNCED_LEN: usize = 8 << 10;
/// From this length a transfer is striped over the adapters. One of 200 Gbit/s takes 10 µs for it, beside which the
/// round trip that may be needed to order the stripes is short.
pub const STRIPES_FROM: usize = 256 << 10;
/// Stripes are multiples of this, so that no word and few pages are split between two adapters.
pub const STRIPE_UNIT: usize = 4 << 10;
/// A rail with nothing under way is polled at every so many polls of the network, as a peer may be connecting to it.
pub const IDLE_RAIL_POLLS: usize = 16;
/// At most so many endpoints serve the private contexts of a PE's threads. Each takes queues of the adapter, and on
/// some networks a connection to every peer that it reaches.
pub const MAX_THREAD_LANES: usize = 16;
/// A thread polls its own endpoint, or for a solo operation, so often before it joins the common wait. That is several
/// round trips.
pub const LANE_POLLS: u32 = 1024;

// The network: sizes and flow control.

/// With its headers, a message of this length is one packet to the kernel at any usual MTU. 64 KiB would take two.
pub const MAX_MESSAGE_LEN: usize = 61 << 10;
/// In a large job messages shrink, so that one context's aggregation buffers take about this much in all.
pub const AGGREGATION_BYTES: usize = 32 << 20;
/// They shrink no further than this, or too few operations would share the cost of a send.
pub const MIN_MESSAGE_LEN: usize = 4 << 10;
/// The most data in one active message to a PE on this host, which takes that much of the sender's scratch space.
pub const MAX_MAILBOX_DATA: usize = 256 << 10;
/// How long a request waits for a neighbour to look, before a thread there is woken. It is about what the waking costs.
pub const REQUEST_PATIENCE: Duration = Duration::from_micros(20);
/// Posted requests leave once they fill about half a message.
pub const POSTED_BYTES: usize = 32 << 10;
/// A PE that has posted this much to another waits for it, which bounds the memory of a target that serves slowly.
pub const UNCONFIRMED_BYTES: usize = 2 << 20;
/// How many requests to one peer may be unsettled. It bounds what the peer must buffer for each sender.
pub const WINDOW: u64 = 16;
/// While this many bytes of send and receive buffers are in use, only idle connections may send.
pub const MAX_BYTES_IN_FLIGHT: usize = 8 << 20;
/// How many RMA operations may be under way. Each may hold a buffer or a registration.
pub const MAX_TRANSFERS: usize = 256;
/// On a slow link, a longer RMA operation could take so long that its peer seemed dead.
pub const MAX_RMA_LEN: usize = 4 << 20;
/// The segment is registered in chunks, each of whose keys costs a peer a round trip.
pub const CHUNK_LEN: usize = 1 << 30;
/// Chunks that the provider pins cost memory, so those are small.
pub const PINNED_CHUNK_LEN: usize = 16 << 20;
/// A block of this length is registered whole when it is allocated. The keys of a shorter one take at most two requests.
pub const WHOLE_BLOCK_FROM: usize = PINNED_CHUNK_LEN;

/// A context with more targets than this sends its batches by host. A stencil in three dimensions has 26.
pub const MAX_DIRECT_TARGETS: usize = 32;
/// A context that sends by host counts its targets over so many sends, at first and at most. The first is enough to show
/// that they are many, and the second makes a change of way, with its quiet and its connections, a rare cost.
pub const WATCHED_SENDS: std::ops::Range<u32> = 64..4096;
/// A thread that has put this much into one batch has spent as long on fences as one heavy fence takes.
pub const STREAMING_FROM: usize = 16 << 10;
/// Up to this length the general route costs more than the copy, so a streamer's operations take a short cut.
pub const MAX_STREAMED_LEN: usize = 256;

// The network: when a batch leaves.

/// An operation that comes this long after the last starts a burst.
pub const BURST_PAUSE: Duration = Duration::from_micros(30);
/// A wait that comes this soon after a burst costs it no more than a send would.
pub const PROMPT_WAIT: Duration = Duration::from_micros(10);
/// A burst that was held back for this long cost more than holding saves in many rounds.
pub const LATE_WAIT: Duration = Duration::from_micros(100);
/// How many bursts make a habit, at first and at most. Each late wait multiplies it by the first.
pub const MIN_HABIT: u32 = 8;
pub const MAX_HABIT: u32 = 1 << 15;

// The network: the progress thread.

/// How often it sends the armed aggregation buffers, while it is not standing by for longer.
pub const FLUSH_PERIOD: Duration = Duration::from_micros(150);
/// A stand-by doubles from the first to the second while the program stays busy in the library. It bounds how long a
/// message waits in its buffer, and how long an arrival waits for a PE that has just stopped polling.
pub const MIN_STAND_BY: Duration = Duration::from_micros(30);
pub const MAX_STAND_BY: Duration = Duration::from_micros(800);
/// Not every provider signals every event, so listening ends after as long as all has been quiet, within these bounds.
pub const MIN_LISTEN: Duration = Duration::from_millis(10);
pub const MAX_LISTEN: Duration = Duration::from_millis(100);
/// How often in a row a provider may refuse to let it sleep and yet have nothing to show, before it stands by.
pub const MAX_IDLE_POLLS: u32 = 8;
/// How often it polls between two sleeps if there is no descriptor. Such providers do a step of their work in each poll
/// and show no completion for it, and psm3 looks at its sockets only in every 20th.
pub const BLIND_POLLS: u32 = 32;
/// How often it has requests confirmed and checks the time-outs.
pub const WATCH_PERIOD: Duration = Duration::from_millis(250);
/// A peer's death shows first as a broken connection. The launcher gets this long to tell the true cause.
pub const FAILURE_GRACE: Duration = Duration::from_millis(1500);

// Memory

/// With more neighbours than this, their control blocks get a second mapping, side by side. That costs a system call for
/// each, and saves a page table or two for each.
pub const FEW_NEIGHBOURS: usize = 8;
/// This much freed memory is kept for reuse, because faulting it in again costs more than most uses of it.
pub const KEPT_FREE_BYTES: usize = 32 << 20;
/// Working space and the blocks of teams, groups and single PEs tend to come back at once, so this much of them is kept
/// until the arena is idle.
pub const BRIEFLY_KEPT_FREE_BYTES: usize = 256 << 20;
/// Huge pages commit memory before it is used, so only this much of the heap gets them when it is allocated.
pub const MAX_HUGE_BYTES: usize = 512 << 20;
/// How often the service thread promotes and trims pages and checks on a neighbour: too seldom for an idle PE to cost CPU.
pub const UPKEEP_PERIOD: Duration = Duration::from_millis(200);
/// A search for pages to promote looks in vain at this many, and at one more for every few page faults since the last. So
/// it costs a small part of what the program's own touches do, however much memory is reserved or sparsely used.
pub const MIN_LOOKS: usize = 32;
pub const FAULTS_FOR_A_LOOK: usize = 4;
/// Each request for huge pages interrupts other cores, so one covers up to this many. Allocations wait for it meanwhile.
pub const PROMOTED_AT_ONCE: usize = 8;
/// Variables move back to private memory only while no more of them is in use, as the move forgets their NUMA nodes.
pub const MAX_UNSHARED_BYTES: usize = 16 << 20;
/// After so many rounds without a common gap, a team's allocation tries the place below all its members' blocks.
pub const ROUNDS_IN_GAPS: usize = 4;
