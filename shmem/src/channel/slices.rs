//! Channels whose messages have any length.

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;
use shmem_core::Routine;
use shmem_core::channel::Group;

use super::{Handled, Link, Sender, Shape, exchange};
use crate::{Error, Team};

/// A [`Channel`](crate::Channel) whose messages are slices of any length, and whose handler may send on it.
///
/// ```
/// shmem::testing::run(3, |world| {
///     let (me, mut words) = (world.me(), Vec::new());
///     world.slice_channel::<u8>()?.exchange(
///         world,
///         |_from, word, _sender| words.push(word.to_vec()),
///         |sender| ["a", "an", "ant"].iter().for_each(|word| sender.send_slice(word.len() % 3, word.as_bytes())),
///     );
///     assert_eq!(words, [["ant", "a", "an"][me].as_bytes(); 3]);
///     Ok(())
/// });
/// ```
pub struct SliceChannel<'job, T>(Link, PhantomData<(&'job (), T)>);

impl<'job> Team<'job> {
    /// Makes a channel for slices between the members. Collective.
    #[track_caller]
    pub fn slice_channel<T: Pod>(&mut self) -> Result<SliceChannel<'job, T>, Error> {
        Ok(SliceChannel(Link::new::<T>(self, Routine(&"Team::slice_channel"), Shape::Slices), PhantomData))
    }
}

impl<T: Pod> SliceChannel<'_, T> {
    /// As [`Channel::exchange_recursively`](crate::Channel::exchange_recursively).
    #[track_caller]
    pub fn exchange<R>(
        &mut self,
        team: &mut Team,
        mut handler: impl FnMut(usize, &[T], &mut Sender<[T]>),
        send: impl FnOnce(&mut Sender<[T]>) -> R,
    ) -> R {
        let (core, mut aligned) = (self.0.core(), Vec::new());
        let receiver = Handled::new(core, |group, from, run| {
            let mut sender = Sender::new(core, group);
            run.for_each(|bytes| {
                // Batches align their messages to 16 bytes at most.
                let message = bytemuck::try_cast_slice(bytes).unwrap_or_else(|_| {
                    aligned.resize(bytes.len() / size_of::<T>(), T::zeroed());
                    bytemuck::cast_slice_mut(&mut aligned).copy_from_slice(bytes);
                    &aligned
                });
                handler(from, message, &mut sender)
            })
        });
        exchange(team, Routine(&"SliceChannel::exchange"), Group(&[&receiver]), send)
    }
}

impl<T> fmt::Debug for SliceChannel<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("SliceChannel").finish_non_exhaustive()
    }
}
