//! Channels: batched messages to handlers. They are built on the safe API alone.

#![forbid(unsafe_code)]

mod intake;
mod link;
mod sender;

use bytemuck::Pod;
use shmem_core::wait::chores;
use shmem_core::{Routine, Signature};

use self::link::Link;
use self::sender::Receiver;
pub use self::sender::Sender;
use crate::{Error, Team};

const BARRIERS: [fn(usize) -> Signature; 2] = [Signature::enter_exchange, Signature::leave_exchange];

/// Carries many small messages to handlers on the PEs that own the data, in batches.
///
/// Each member gives its own handler, which runs on its own thread and only inside the [`Sender`]'s calls and at the end
/// of the exchange. So it may borrow ordinary variables. Messages from one member to another arrive in order.
///
/// ```
/// shmem::testing::run(4, |world| {
///     let mut channel = world.channel::<u32>()?;
///     let mut counts = [0; 10];
///     channel.exchange(
///         world,
///         |_from, bin| counts[bin as usize] += 1,
///         |sender| (0..40_000).for_each(|i| sender.send(i as usize % 4, i / 4 % 10)),
///     );
///     assert_eq!(counts, [4000; 10]);
///     Ok(())
/// });
/// ```
pub struct Channel<'job, M>(Link<'job, M>);

impl<'job> Team<'job> {
    /// Allocates a channel between the members. Collective.
    #[track_caller]
    pub fn channel<M: Pod>(&mut self) -> Result<Channel<'job, M>, Error> {
        Link::new(self).map(Channel)
    }
}

impl<'job, M: Pod> Channel<'job, M> {
    /// Runs `send`, and calls `handler` with the sender and the message for each one that comes to this PE. Collective:
    /// it returns when every member's `send` has returned and every message has been handled.
    ///
    /// Either closure may wait for other PEs, as for a lock or in another team's collective. Messages that come
    /// meanwhile are kept for the handler, so their senders go on. To wait for the handler's own work, call
    /// [`Sender::poll`] in a loop.
    ///
    /// # Panics
    /// If `team` did not allocate the channel.
    #[track_caller]
    pub fn exchange<R>(
        &mut self,
        team: &mut Team,
        handler: impl FnMut(usize, M),
        send: impl FnOnce(&mut Sender<M>) -> R,
    ) -> R {
        let intake = self.0.intake.clone();
        let chore = || {
            if !intake.is_sender_waiting() {
                intake.set_aside();
            }
        };
        intake.rings.name().between_barriers(team, Routine(&"Channel::exchange"), BARRIERS, |_| {
            chores::with(&chore, || send_and_finish(&mut self.0, &mut Handler(handler), send))
        })
    }

    /// As [`exchange`](Self::exchange), but `on_request` may send on a second channel, whose messages go to `on_reply`.
    ///
    /// ```
    /// shmem::testing::run(3, |world| {
    ///     let (mut requests, mut replies) = (world.channel::<usize>()?, world.channel::<usize>()?);
    ///     let (table, mut found) = ([world.me(), 10 * world.me()], [0; 3]);
    ///     requests.exchange_with_replies(
    ///         &mut replies,
    ///         world,
    ///         |from, index, replies| replies.send(from, table[index]),
    ///         |from, value| found[from] = value,
    ///         |requests| (0..3).for_each(|pe| requests.send(pe, 1)),
    ///     );
    ///     assert_eq!(found, [0, 10, 20]);
    ///     Ok(())
    /// });
    /// ```
    #[track_caller]
    pub fn exchange_with_replies<Reply: Pod, R>(
        &mut self,
        replies: &mut Channel<Reply>,
        team: &mut Team,
        on_request: impl FnMut(usize, M, &mut Sender<Reply>),
        on_reply: impl FnMut(usize, Reply),
        send: impl FnOnce(&mut Sender<M>) -> R,
    ) -> R {
        let routine = Routine(&"Channel::exchange_with_replies");
        let intakes = (self.0.intake.clone(), replies.0.intake.clone());
        let chore = || {
            if !intakes.0.is_sender_waiting() && !intakes.1.is_sender_waiting() {
                intakes.0.set_aside();
                intakes.1.set_aside();
            }
        };
        let exchange = || {
            let mut server = Server { on_request, replies: &mut replies.0, on_reply: Handler(on_reply) };
            let result = send_and_finish(&mut self.0, &mut server, send);
            send_and_finish(server.replies, &mut server.on_reply, |_| ());
            result
        };
        intakes.1.rings.name().between_barriers(team, routine, BARRIERS, |team| {
            intakes.0.rings.name().between_barriers(team, routine, BARRIERS, |_| chores::with(&chore, exchange))
        })
    }

    /// Reclaims the channel, as [`Sym::free`](crate::Sym::free) does. Collective.
    #[track_caller]
    pub fn free(self, team: &mut Team) {
        self.0.free(team);
    }
}

fn send_and_finish<M: Pod, R>(
    link: &mut Link<M>,
    receiver: &mut dyn Receiver<M>,
    send: impl FnOnce(&mut Sender<M>) -> R,
) -> R {
    let mut sender = Sender::new(link, receiver);
    let result = send(&mut sender);
    sender.finish();
    result
}

struct Handler<F>(F);

impl<M: Pod, F: FnMut(usize, M)> Receiver<M> for Handler<F> {
    fn drain(&mut self, link: &mut Link<M>) {
        link.drain(&mut self.0);
    }
}

/// Takes replies in every wait, even one inside a request's handler, so a full ring of replies always empties.
struct Server<'a, 'job, F, Reply, G> {
    on_request: F,
    replies: &'a mut Link<'job, Reply>,
    on_reply: Handler<G>,
}

impl<M: Pod, Reply: Pod, F, G> Receiver<M> for Server<'_, '_, F, Reply, G>
where
    F: FnMut(usize, M, &mut Sender<Reply>),
    G: FnMut(usize, Reply),
{
    fn drain(&mut self, link: &mut Link<M>) {
        let mut replies = Sender::new(self.replies, &mut self.on_reply);
        link.drain(|from, request| (self.on_request)(from, request, &mut replies));
        self.on_reply.drain(self.replies);
    }

    fn has_other_mail(&self) -> bool {
        self.replies.intake.has_mail()
    }
}
