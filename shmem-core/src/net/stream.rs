//! One context's traffic to other hosts: its aggregation buffers, and the ledger of its RMA.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use shmem_ofi::tracing;

use super::aggregation::{AggregationBuffer, Consumer, Producer};
use super::engine::Engine;
use super::pacing::{Pacer, Verdict};
use super::producer_lock::{ProducerLock, Sharing, ThreadName};
use super::routes::Routes;
use super::{Ledger, Net, Outgoing, Receipt};

pub struct Stream {
    producers: ProducerLock<Producers>,
    /// The buffers whose messages may be unconfirmed. It is locked only under the engine's lock.
    listed: Mutex<Vec<Arc<AggregationBuffer>>>,
    /// Whether there are any. Stores release and `is_quiet` acquires, for a quiet that another thread completed.
    any_listed: AtomicBool,
    /// Relaxed: a thread's own fences are the ones that bind it.
    fences: AtomicU64,
    /// Whether batches go by host, or are about to. It changes under the producers' lock, before the quiet that lets them
    /// start to and after the one that ends it. Relaxed: the locks that a quiet takes order it with RMA.
    is_by_host: AtomicBool,
    pub rma: Ledger,
}

#[derive(Default)]
struct Producers {
    routes: Routes,
    /// It is made at the first operation.
    pacer: Option<Pacer>,
}

impl Producers {
    fn get(&mut self, net: &Net, pe: usize) -> &mut Producer {
        self.routes.producer(&net.map, pe).expect("a message for the PE has been pushed")
    }

    fn pacer(&mut self, net: &Net) -> &mut Pacer {
        self.pacer.get_or_insert_with(|| Pacer::new(net.limits.hardware))
    }

    fn judge(&mut self, net: &Net, pe: usize, fences: u64) -> Verdict {
        let verdict = self.pacer(net).judge(pe, net.waits.moment(fences));
        if matches!(verdict, Verdict::Lone | Verdict::Held) {
            net.waits.note_burst();
        }
        verdict
    }

    /// As `Producer::push`, but first makes the route, and sends a full buffer if the window has room.
    fn push_making_room(&mut self, net: &Net, pe: usize, message: &Outgoing) -> Option<bool> {
        let ((producer, label), caller) = (self.routes.open(&net.map, pe, message)?, ThreadName::current());
        producer.push(message, label, caller).or_else(|| {
            let is_emptied = net.with_engine(|engine| {
                if !producer.buffer().consumer().is_empty() {
                    // A sender that streams never waits, so this is where it takes in confirmations and requests.
                    engine.poll();
                    net.note_poll_between_batches();
                }
                producer.consume(|consumer, _| {
                    let may_send = consumer.is_empty() || engine.has_room(consumer.pe());
                    if may_send {
                        engine.send_batch(consumer, false);
                    }
                    may_send
                })
            });
            is_emptied.then(|| producer.push(message, label, caller).expect("a message fits in an empty buffer"))
        })
    }
}

impl Stream {
    pub fn new(sharing: Sharing) -> Self {
        Self {
            producers: ProducerLock::new(Producers::default(), sharing),
            listed: Mutex::default(),
            any_listed: false.into(),
            fences: 0.into(),
            is_by_host: false.into(),
            rma: Ledger::new(sharing),
        }
    }

    /// Adds a message with at most `Net::max_data` to the batch for `pe`, unless the batch and the window are full or
    /// a change is due. The message leaves at once, or within a short time. With `more`, the caller pushes another
    /// straight away, and the two leave together.
    #[inline(always)]
    pub fn try_push(&self, net: &Net, pe: usize, message: &Outgoing, more: bool) -> bool {
        self.producers.with_as(
            #[inline(always)]
            |producers, caller| {
                if let Some((producer, label)) = producers.routes.find(pe, message)
                    && let Some(armed) = producer.push(message, label, caller)
                {
                    return armed || more || self.send_or_arm(net, producers, pe);
                }
                self.push_slowly(net, producers, pe, message.for_call(), more)
            },
        )
    }

    /// As `try_push`, but only if the caller is the streamer of the buffer for `pe`, which may be any number.
    #[inline(always)]
    pub fn try_append(&self, net: &Net, pe: usize, message: &Outgoing) -> bool {
        self.producers.try_as_favoured(
            #[inline(always)]
            |producers, caller| {
                if let Some((producer, label)) = producers.routes.find(pe, message)
                    && producer.buffer().is_streamed_by(caller)
                    && let Some(armed) = producer.push(message, label, caller)
                {
                    return armed || self.send_or_arm(net, producers, pe);
                }
                false
            },
        )
    }

    #[cold]
    fn push_slowly(&self, net: &Net, producers: &mut Producers, pe: usize, message: Outgoing, more: bool) -> bool {
        let Some(armed) = producers.push_making_room(net, pe, &message) else { return false };
        armed || more || self.send_or_arm(net, producers, pe)
    }

    /// Tells the engine of a message in an unarmed buffer. It returns true, so that `try_push` can end with it.
    #[cold]
    fn send_or_arm(&self, net: &Net, producers: &mut Producers, pe: usize) -> bool {
        let fences = self.fences.load(Relaxed);
        let at_once = matches!(producers.judge(net, pe, fences), Verdict::Lone | Verdict::Flag);
        self.with_listed(net, producers.get(net, pe), |engine, consumer, buffer| {
            if at_once && engine.has_room(buffer.pe) {
                let confirm = engine.quiet_guess(buffer.pe).guess();
                engine.send_batch(consumer, confirm);
            } else {
                engine.arm(buffer);
            }
        });
        producers.pacer(net).mark(net.waits.moment(fences));
        producers.routes.count_send(&net.map);
        true
    }

    /// Whether a message for a PE may travel on another connection than RMA does.
    #[inline]
    pub fn is_by_host(&self) -> bool {
        self.is_by_host.load(Relaxed)
    }

    /// The number of the change of way that keeps the stream from taking messages, if one does. The caller then
    /// completes the stream, and calls `finish_change`. Several threads may.
    pub fn begin_change(&self, net: &Net) -> Option<u64> {
        self.producers.with(|producers| {
            let change = producers.routes.due_change()?;
            self.is_by_host.store(true, Relaxed);
            // A message that was pushed with `more` is not yet among those that a quiet completes.
            for producer in producers.routes.producers() {
                self.with_listed(net, producer, |_, _, _| {});
            }
            Some(change)
        })
    }

    pub fn finish_change(&self, net: &Net, change: u64) {
        self.producers.with(|producers| {
            if producers.routes.due_change() == Some(change) {
                let by_host = producers.routes.change(net.map.gateways.as_ref().expect("there is another way"));
                self.is_by_host.store(by_host, Relaxed);
                tracing::debug!(by_host, "a context's batches change their way");
            }
        })
    }

    /// Puts the producer's buffer among those that a quiet looks at, and runs `work` on it.
    fn with_listed<R>(
        &self,
        net: &Net,
        producer: &mut Producer,
        work: impl FnOnce(&mut Engine, &mut Consumer, &Arc<AggregationBuffer>) -> R,
    ) -> R {
        net.with_engine(|engine| {
            producer.consume(|consumer, buffer| {
                if !std::mem::replace(&mut consumer.debts().is_listed, true) {
                    self.listed.lock().push(buffer.clone());
                    self.any_listed.store(true, Release);
                }
                work(engine, consumer, buffer)
            })
        })
    }

    fn buffer(&self, net: &Net, pe: usize) -> Option<Arc<AggregationBuffer>> {
        self.producers.with(|producers| Some(producers.routes.producer(&net.map, pe)?.buffer().clone()))
    }

    /// Whether `pe` may not have carried out all the messages for it. It sends nothing.
    pub fn has_unsettled(&self, net: &Net, pe: usize) -> bool {
        self.has_messages()
            && self.buffer(net, pe).is_some_and(|buffer| {
                net.with_engine(|engine| {
                    let mut consumer = buffer.consumer();
                    !consumer.is_empty() || !engine.is_settled(buffer.pe, consumer.debts().last_request)
                })
            })
    }

    #[inline]
    pub fn fences(&self) -> u64 {
        self.fences.load(Relaxed)
    }

    /// Sends a message at once, behind the others for `pe`, for a caller that then waits for the receipt.
    pub fn try_call(&self, net: &Net, pe: usize, message: &Outgoing) -> Option<Receipt> {
        net.waits.note_wait();
        self.producers.with(|producers| {
            producers.push_making_room(net, pe, message)?;
            producers.routes.count_send(&net.map);
            let producer = producers.get(net, pe);
            Some(net.with_engine(|engine| producer.consume(|consumer, _| send_all(engine, consumer))))
        })
    }

    /// Counts a fence. Messages for one target stay in order by themselves, and RMA compares the count with its ledger.
    #[inline]
    pub fn count_fence(&self) {
        self.fences.fetch_add(1, Relaxed);
    }

    /// Makes the next operation leave at once, unless it joins a batch.
    pub fn hurry(&self, net: &Net) {
        self.producers.with(|producers| producers.pacer(net).hurry());
    }

    #[inline]
    pub fn is_quiet(&self) -> bool {
        !(self.has_messages() | self.rma.is_open())
    }

    /// Whether any messages may be unconfirmed.
    #[inline]
    pub fn has_messages(&self) -> bool {
        self.any_listed.load(Acquire)
    }

    /// Sends the messages for all targets, and returns their receipts.
    pub fn receipts(&self, net: &Net) -> Vec<Receipt> {
        net.waits.note_wait();
        net.with_engine(|engine| {
            engine.port().hold();
            let receipts =
                self.listed.lock().iter().map(|buffer| send_for_quiet(engine, &mut buffer.consumer())).collect();
            engine.port().release();
            receipts
        })
    }

    /// As `receipts` for one target, in a time that does not grow with the number of others.
    pub fn receipt(&self, net: &Net, pe: usize) -> Option<Receipt> {
        net.waits.note_wait();
        let buffer = self.buffer(net, pe)?;
        net.with_engine(|engine| {
            let mut consumer = buffer.consumer();
            consumer.debts().is_listed.then(|| send_for_quiet(engine, &mut consumer))
        })
    }

    /// Whether all that is open is messages in the buffer that one for `pe` would join, and none of them has a
    /// result that is still to be stored here.
    pub fn is_open_only_to(&self, net: &Net, pe: usize) -> bool {
        if !self.has_messages() || self.rma.is_open() {
            return false;
        }
        let Some(buffer) = self.buffer(net, pe) else { return false };
        net.with_engine(|engine| {
            let is_only = matches!(&self.listed.lock()[..], [only] if Arc::ptr_eq(only, &buffer));
            is_only && !buffer.consumer().fetches() && !engine.awaits_replies(buffer.pe)
        })
    }

    /// How many targets may have unconfirmed messages.
    pub fn open_targets(&self, net: &Net) -> usize {
        net.with_engine(|_| self.listed.lock().len())
    }

    /// Forgets the targets that have nothing unconfirmed, so that the next quiet is free.
    pub fn tidy(&self, net: &Net) {
        net.with_engine(|engine| {
            engine.flush();
            let mut listed = self.listed.lock();
            listed.retain(|buffer| {
                let mut consumer = buffer.consumer();
                let (has_messages, debts) = (!consumer.is_empty(), consumer.debts());
                debts.is_listed =
                    has_messages || buffer.is_armed() || !engine.is_settled(buffer.pe, debts.last_request);
                debts.is_listed
            });
            self.any_listed.store(!listed.is_empty(), Release);
        });
    }
}

fn send_for_quiet(engine: &mut Engine, consumer: &mut Consumer) -> Receipt {
    engine.quiet_guess(consumer.pe()).learn(consumer.is_empty());
    send_all(engine, consumer)
}

fn send_all(engine: &mut Engine, consumer: &mut Consumer) -> Receipt {
    engine.send_batch(consumer, true);
    engine.receipt(consumer.pe(), consumer.debts().last_request)
}
