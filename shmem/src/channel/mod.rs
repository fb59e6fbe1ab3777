//! Channels: batched messages to handlers.

#![forbid(unsafe_code)]

mod sender;
mod slices;

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Mutex;

use bytemuck::Pod;
use shmem_core::channel::{self, Group, Receiver, Run};
use shmem_core::{Routine, Signature};

pub use self::sender::Sender;
pub use self::slices::SliceChannel;
use crate::job::without_unwinding;
use crate::tools::Call;
use crate::{Error, Team};

const HANDLER: Routine = Routine(&"a channel's handler");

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
pub struct Channel<'job, M>(Link, PhantomData<(&'job (), M)>);

impl<'job> Team<'job> {
    /// Makes a channel between the members. Collective.
    #[track_caller]
    pub fn channel<M: Pod>(&mut self) -> Result<Channel<'job, M>, Error> {
        Ok(Channel(Link::new::<M>(self, Routine(&"Team::channel"), Shape::Values), PhantomData))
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
    /// If `team` did not make the channel.
    #[track_caller]
    pub fn exchange<R>(
        &mut self,
        team: &mut Team,
        mut handler: impl FnMut(usize, M),
        send: impl FnOnce(&mut Sender<M>) -> R,
    ) -> R {
        let receiver = Handled::new(self.0.core(), |_, from, run| run.for_each_value(|message| handler(from, message)));
        exchange(team, Routine(&"Channel::exchange"), Group(&[&receiver]), send)
    }

    /// As [`exchange`](Self::exchange), but the handler may send on this channel. Its messages are handled in the same
    /// exchange, and so are those that they lead to.
    ///
    /// ```
    /// shmem::testing::run(3, |world| {
    ///     let (next, mut visits) = ((world.me() + 1) % 3, 0);
    ///     world.channel::<u32>()?.exchange_recursively(
    ///         world,
    ///         |_from, hops_left, sender| {
    ///             visits += 1;
    ///             if hops_left > 0 {
    ///                 sender.send(next, hops_left - 1);
    ///             }
    ///         },
    ///         |sender| sender.send(next, 99),
    ///     );
    ///     assert_eq!(visits, 100);
    ///     Ok(())
    /// });
    /// ```
    #[track_caller]
    pub fn exchange_recursively<R>(
        &mut self,
        team: &mut Team,
        mut handler: impl FnMut(usize, M, &mut Sender<M>),
        send: impl FnOnce(&mut Sender<M>) -> R,
    ) -> R {
        let core = self.0.core();
        let receiver = Handled::new(core, |group, from, run| {
            let mut sender = Sender::new(core, group);
            run.for_each_value(|message| handler(from, message, &mut sender))
        });
        exchange(team, Routine(&"Channel::exchange_recursively"), Group(&[&receiver]), send)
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
        mut on_request: impl FnMut(usize, M, &mut Sender<Reply>),
        mut on_reply: impl FnMut(usize, Reply),
        send: impl FnOnce(&mut Sender<M>) -> R,
    ) -> R {
        let replies = replies.0.core();
        let server = Handled::new(self.0.core(), |group, from, run| {
            let mut replies = Sender::new(replies, group);
            run.for_each_value(|request| on_request(from, request, &mut replies))
        });
        let client = Handled::new(replies, |_, from, run| run.for_each_value(|reply| on_reply(from, reply)));
        exchange(team, Routine(&"Channel::exchange_with_replies"), Group(&[&server, &client]), send)
    }

    /// Frees the channel, as dropping it does.
    ///
    /// # Panics
    /// If `team` did not make the channel.
    #[track_caller]
    pub fn free(mut self, team: &mut Team) {
        require_team(self.0.core(), team);
    }
}

impl<M> fmt::Debug for Channel<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Channel").finish_non_exhaustive()
    }
}

enum Shape {
    Values,
    Slices,
}

/// The lock is never taken. It makes a channel `Sync`, as every use needs `&mut`.
struct Link(Mutex<channel::Channel>);

impl Link {
    #[track_caller]
    fn new<M: Pod>(team: &mut Team, routine: Routine, shape: Shape) -> Self {
        let _call = Call::of_caller(routine);
        team.compare_type::<M>(routine, Signature::create_channel(0), shape as usize);
        let core = without_unwinding(routine, || channel::Channel::create(team.guard(routine), false));
        Self(core.expect("no member has refused").into())
    }

    fn core(&mut self) -> &channel::Channel {
        self.0.get_mut().expect("the lock is never taken")
    }
}

/// A channel during an exchange. `handle` is called for whole runs, so the program's handler is inlined into its loop.
struct Handled<'a, F> {
    channel: &'a channel::Channel,
    handle: RefCell<F>,
}

impl<'a, F: FnMut(Group, usize, Run)> Handled<'a, F> {
    fn new(channel: &'a channel::Channel, handle: F) -> Self {
        Self { channel, handle: handle.into() }
    }
}

impl<F: FnMut(Group, usize, Run)> Receiver for Handled<'_, F> {
    fn channel(&self) -> &channel::Channel {
        self.channel
    }

    fn handle(&self, group: Group, from: usize, run: Run) {
        // The rest of the batch would be lost.
        without_unwinding(HANDLER, || self.handle.borrow_mut()(group, from, run));
    }
}

#[track_caller]
fn require_team(channel: &channel::Channel, team: &Team) {
    assert!(channel.is_of(team.core()), "this call needs the team that made the channel");
}

/// `send` sends on the group's first channel.
#[inline]
#[track_caller]
fn exchange<M: ?Sized, R>(
    team: &mut Team,
    routine: Routine,
    group: Group,
    send: impl FnOnce(&mut Sender<M>) -> R,
) -> R {
    let channels = || group.0.iter().map(|receiver| receiver.channel());
    for channel in channels() {
        require_team(channel, team);
    }
    let first = group.0[0].channel();
    // Members with one first channel and different second ones differ in the argument.
    let second = channels().nth(1).map_or(0, |second| second.serial() + 1);
    team.barrier_as(routine, Signature::enter_exchange(first.serial()).with(second));
    let result = without_unwinding(routine, || send(&mut Sender::new(first, group)));
    let _call = Call::of_caller(routine);
    without_unwinding(routine, || group.finish(routine, first, Signature::finish_channel));
    result
}
