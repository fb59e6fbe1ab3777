//! One context's traffic to other hosts.

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shmem_ofi::Delivery;

use super::aggregation::Lane;
use super::engine::Engine;
use super::pacing::{Pacer, Verdict};
use super::{Counter, Net, Receipt};
use crate::net::ActiveMessage;

pub struct Stream {
    /// Taken by the producer, if several threads may be it.
    busy: Option<AtomicBool>,
    producer: UnsafeCell<Producer>,
    /// Lanes with records that may be unconfirmed. Locked only under the engine's lock.
    listed: Mutex<Vec<Arc<Lane>>>,
    /// Whether there are any. Stores release and `is_quiet` acquires, for a quiet that another thread completed.
    any_listed: AtomicBool,
    /// Relaxed: a thread's own fences are the ones that bind it.
    fences: AtomicU64,
    /// RMA operations that a fence waits for, and those that it does not.
    pub writes: Counter,
    pub reads: Counter,
}

// SAFETY: `busy`, or the user's promise for a private or serialized context, admits one producer at a time.
unsafe impl Sync for Stream {}

struct Producer {
    lanes: FxHashMap<usize, Arc<Lane>>,
    /// Made at the first operation.
    pacer: Option<Pacer>,
}

impl Producer {
    fn lane(&mut self, net: &Net, pe: usize) -> &Arc<Lane> {
        self.lanes.entry(pe).or_insert_with(|| Arc::new(Lane::new(pe, net.batch_len)))
    }

    fn pacer(&mut self, net: &Net) -> &mut Pacer {
        self.pacer.get_or_insert_with(|| Pacer::new(net.limits.hardware_rma))
    }
}

impl Stream {
    pub fn new(shared: bool) -> Self {
        let producer = Producer { lanes: FxHashMap::default(), pacer: None };
        Self {
            busy: shared.then(AtomicBool::default),
            producer: producer.into(),
            listed: Mutex::default(),
            any_listed: false.into(),
            fences: 0.into(),
            writes: Counter::default(),
            reads: Counter::default(),
        }
    }

    #[inline(always)]
    fn produce<R>(&self, work: impl FnOnce(&mut Producer) -> R) -> R {
        // Acquire pairs with the previous producer's release below. Nobody waits for a peer while holding it.
        while self.busy.as_ref().is_some_and(|busy| busy.swap(true, Acquire)) {
            std::hint::cold_path();
            std::thread::yield_now();
        }
        // SAFETY: this thread is the producer.
        let result = work(unsafe { &mut *self.producer.get() });
        self.busy.as_ref().inspect(|busy| busy.store(false, Release));
        result
    }

    /// Adds a record of at most `Net::most_data` to the batch for `pe`. Refuses if the batch and the link are full.
    /// The record leaves at once, or within a short time. With `more`, the caller pushes another straight away, and the
    /// two leave together.
    ///
    /// # Safety
    /// The record's data is readable, and its destination stays valid until it is settled.
    #[inline(always)]
    pub unsafe fn try_push(&self, net: &Net, pe: usize, record: &ActiveMessage, more: bool) -> bool {
        self.produce(
            #[inline(always)]
            |producer| {
                match producer.lanes.get(&pe).and_then(
                    #[inline(always)]
                    // SAFETY: we are the producer, and the caller vouches for the record.
                    |lane| unsafe { lane.push(record) },
                ) {
                    Some(armed) => armed || more || self.announce(net, producer, pe),
                    // SAFETY: as above.
                    None => unsafe { self.push_after_making_room(net, producer, pe, *record, more) },
                }
            },
        )
    }

    #[cold]
    unsafe fn push_after_making_room(
        &self,
        net: &Net,
        producer: &mut Producer,
        pe: usize,
        record: ActiveMessage,
        more: bool,
    ) -> bool {
        // SAFETY: the caller's promise.
        let Some(armed) = (unsafe { Self::push_making_room(net, producer, pe, &record) }) else { return false };
        armed || more || self.announce(net, producer, pe)
    }

    /// As `Lane::push`, but first sends a full lane if the link has room.
    unsafe fn push_making_room(net: &Net, producer: &mut Producer, pe: usize, record: &ActiveMessage) -> Option<bool> {
        let lane = producer.lane(net, pe);
        // SAFETY: the caller is the producer, and vouches for the record.
        let push = || unsafe { lane.push(record) };
        push().or_else(|| {
            let emptied = net.with_engine(|engine| {
                if !lane.is_empty() {
                    // A sender that streams never waits, so this is where it takes in confirmations and requests.
                    engine.poll();
                    engine.has_room(pe).then(|| engine.send_lane(lane, false))?;
                }
                lane.rewind();
                Some(())
            });
            emptied.map(|()| push().expect("a record fits in an empty lane"))
        })
    }

    /// Tells the engine of a record in an unarmed lane.
    #[cold]
    fn announce(&self, net: &Net, producer: &mut Producer, pe: usize) -> bool {
        let fences = self.fences.load(Relaxed);
        let at_once = matches!(Self::judge(net, producer, pe, fences), Verdict::Lone | Verdict::Flag);
        let lane = &producer.lanes[&pe];
        net.with_engine(|engine| {
            self.list(lane);
            if at_once && engine.has_room(pe) {
                let confirm = engine.link(pe).guess_quiet();
                engine.send_lane(lane, confirm);
                rewind_if_empty(lane);
            } else {
                engine.arm(lane);
            }
        });
        producer.pacer(net).mark(net.moment(fences));
        true
    }

    fn judge(net: &Net, producer: &mut Producer, pe: usize, fences: u64) -> Verdict {
        let verdict = producer.pacer(net).judge(pe, net.moment(fences));
        if matches!(verdict, Verdict::Lone | Verdict::Held) {
            net.first_wait.store(0, Relaxed);
        }
        verdict
    }

    /// Needs the engine's lock.
    fn list(&self, lane: &Arc<Lane>) {
        if !lane.listed.swap(true, Relaxed) {
            self.listed.lock().push(lane.clone());
            self.any_listed.store(true, Release);
        }
    }

    /// Sends a record at once, behind the others for `pe`, for a caller that then waits for the receipt.
    ///
    /// # Safety
    /// As for `try_push`.
    pub unsafe fn try_call(&self, net: &Net, pe: usize, record: &ActiveMessage) -> Option<Receipt> {
        net.note_wait();
        self.produce(|producer| {
            // SAFETY: we are the producer, and the caller vouches for the record.
            unsafe { Self::push_making_room(net, producer, pe, record) }?;
            let lane = &producer.lanes[&pe];
            net.with_engine(|engine| {
                let receipt = lane_receipt(engine, lane);
                rewind_if_empty(lane);
                Some(receipt)
            })
        })
    }

    /// Whether an operation for `pe` is alone, and so may go by RMA.
    pub fn is_alone(&self, net: &Net, pe: usize) -> bool {
        let fences = self.fences.load(Relaxed);
        self.produce(|producer| {
            let alone = !producer.lanes.get(&pe).is_some_and(|lane| lane.is_armed())
                && Self::judge(net, producer, pe, fences) != Verdict::Batched;
            if alone {
                producer.pacer(net).mark(net.moment(fences));
            }
            alone
        })
    }

    /// Notes a fence. Records for one target stay in order by themselves; RMA asks `before_rma`.
    #[inline]
    pub fn fence(&self) {
        self.fences.fetch_add(1, Relaxed);
    }

    /// Has `settle` wait for any records that a fence puts before an RMA operation to `pe`.
    pub fn before_rma(&self, net: &Net, pe: usize, settle: impl FnOnce(Receipt)) {
        let fences = self.fences.load(Relaxed);
        let lane = self.produce(|producer| producer.lanes.get(&pe).cloned());
        if let Some(lane) = lane.filter(|lane| lane.clear_at_fence.load(Acquire) != fences) {
            settle(net.with_engine(|engine| {
                engine.send_lane(&lane, true);
                let ordered = net.limits.delivery == Delivery::Ordered;
                engine.receipt(pe, if ordered { lane.last_message.load(Relaxed) } else { lane.last_due() })
            }));
            // Release pairs with the load above, in another thread of a shared context.
            lane.clear_at_fence.store(fences, Release);
        }
    }

    /// Whether a quiet is likely to follow the next write to `pe`, as one followed the last.
    pub fn guess_quiet(&self, net: &Net, pe: usize) -> bool {
        self.produce(|producer| {
            let lane = producer.lane(net, pe);
            net.with_engine(|engine| {
                self.list(lane);
                engine.link(pe).guess_quiet()
            })
        })
    }

    /// Makes the next quiet hear from `pe`, after writes whose completion does not confirm them.
    pub fn confirm_later(&self, net: &Net, pe: usize) {
        self.await_at_quiet(net, pe, |engine| engine.link(pe).sent + 1);
    }

    /// As `confirm_later`, and sends the message that a `Direction::WriteAhead` needs behind it.
    pub fn follow_now(&self, net: &Net, pe: usize) {
        self.await_at_quiet(net, pe, |engine| engine.send_empty(pe, false));
    }

    fn await_at_quiet(&self, net: &Net, pe: usize, message: impl FnOnce(&mut Engine) -> u64) {
        self.produce(|producer| {
            let lane = producer.lane(net, pe);
            net.with_engine(|engine| {
                self.list(lane);
                lane.after_writes.store(message(engine), Relaxed);
            });
        });
    }

    /// Makes the next operation leave at once, unless it joins a batch.
    pub fn hurry(&self, net: &Net) {
        self.produce(|producer| producer.pacer(net).hurry());
    }

    #[inline]
    pub fn is_quiet(&self) -> bool {
        !self.any_listed.load(Acquire) && self.writes.is_zero() && self.reads.is_zero()
    }

    /// Sends the records for all targets, and returns their receipts.
    pub fn receipts(&self, net: &Net) -> Vec<Receipt> {
        net.note_wait();
        net.with_engine(|engine| {
            let listed = self.listed.lock();
            listed.iter().map(|lane| awaited_receipt(engine, lane)).collect()
        })
    }

    /// As `receipts` for one target, in a time that does not grow with the number of others.
    pub fn receipt(&self, net: &Net, pe: usize) -> Option<Receipt> {
        net.note_wait();
        let lane = self.produce(|producer| producer.lanes.get(&pe).cloned())?;
        net.with_engine(|engine| lane.listed.load(Relaxed).then(|| awaited_receipt(engine, &lane)))
    }

    /// How many targets may have unconfirmed records.
    pub fn open_lanes(&self, net: &Net) -> usize {
        net.with_engine(|_| self.listed.lock().len())
    }

    /// Forgets the lanes that have nothing unconfirmed, so that the next quiet is free.
    pub fn tidy(&self, net: &Net) {
        net.with_engine(|engine| {
            engine.flush_lanes();
            let mut listed = self.listed.lock();
            listed.retain(|lane| {
                let open = lane.is_armed() || engine.link(lane.pe).settled() < lane.last_due();
                lane.listed.store(open, Relaxed);
                open
            });
            self.any_listed.store(!listed.is_empty(), Release);
        });
    }
}

/// The receipt for a quiet, which also teaches the link whether to expect one after the next lone operation.
fn awaited_receipt(engine: &mut Engine, lane: &Lane) -> Receipt {
    let link = engine.link(lane.pe);
    (link.expects_quiet, link.guessed) = (lane.is_empty(), false);
    lane_receipt(engine, lane)
}

fn lane_receipt(engine: &mut Engine, lane: &Lane) -> Receipt {
    engine.send_lane(lane, true);
    engine.receipt(lane.pe, lane.last_due())
}

/// Keeps a lane that sends little within a few cache lines. For the producer, under the engine's lock.
fn rewind_if_empty(lane: &Lane) {
    if lane.is_empty() {
        lane.rewind();
    }
}
