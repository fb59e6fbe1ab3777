//! What the compiler refuses. Each example is a test, and runs inside `shmem::run(|world| ...)`.
//!
//! # Arrays
//! There is no reference to elements that other PEs may write.
//! ```compile_fail,E0608
//! # shmem::run(|world| {
//! let array = world.array::<u64>(1)?;
//! let _ = &array[0];
//! # Ok(()) });
//! ```
//!
//! Elements cannot have invalid bit patterns, padding or pointers.
//! ```compile_fail,E0277
//! # shmem::run(|world| {
//! world.array::<bool>(1)?;
//! # Ok(()) });
//! ```
//!
//! An array has one handle.
//! ```compile_fail,E0599
//! # shmem::run(|world| {
//! let array = world.array::<u64>(1)?;
//! let _ = array.clone();
//! # Ok(()) });
//! ```
//!
//! Nothing reaches an array that has been freed.
//! ```compile_fail,E0505
//! # shmem::run(|world| {
//! let array = world.array::<u64>(1)?;
//! let part = array.at(0);
//! array.free(world);
//! part.put(0, 1);
//! # Ok(()) });
//! ```
//!
//! Atomics take no puts.
//! ```compile_fail,E0599
//! # shmem::run(|world| {
//! world.atomics::<u64>(1)?.at(0).put(0, 1);
//! # Ok(()) });
//! ```
//!
//! Plain arrays take no atomics.
//! ```compile_fail,E0599
//! # shmem::run(|world| {
//! world.array::<u64>(1)?.at(0).fetch_add(0, 1);
//! # Ok(()) });
//! ```
//!
//! Elements have a size.
//! ```compile_fail,E0080
//! # shmem::run(|world| {
//! world.array::<()>(1)?;
//! # Ok(()) });
//! ```
//!
//! # The job
//! Nothing outlives the job.
//! ```compile_fail,E0521
//! # shmem::run(|world| {
//! let array = world.array::<u64>(1)?;
//! std::thread::spawn(move || array.at(0).put(0, 1));
//! # Ok(()) });
//! ```
//!
//! Nor can it be returned from it.
//! ```compile_fail
//! let _ = shmem::run(|world| Ok(world.context()));
//! ```
//!
//! Two threads cannot run collectives on one team.
//! ```compile_fail,E0499
//! # shmem::run(|world| {
//! std::thread::scope(|threads| {
//!     threads.spawn(|| world.barrier());
//!     world.barrier();
//! });
//! # Ok(()) });
//! ```
//!
//! An operator cannot enter its own team's collectives.
//! ```compile_fail,E0502
//! # shmem::run(|world| {
//! world.reduce_value(1, |a, b| a + b + world.size());
//! # Ok(()) });
//! ```
//!
//! # Phases
//! A slice ends with its phase.
//! ```compile_fail
//! # shmem::run(|world| {
//! let mut array = world.array::<u64>(1)?;
//! let _ = array.exclusive(world, |mine, _| mine);
//! # Ok(()) });
//! ```
//!
//! So does a frozen view.
//! ```compile_fail
//! # shmem::run(|world| {
//! let mut array = world.array::<u64>(1)?;
//! let _ = array.frozen(world, |all, _| all.at(0));
//! # Ok(()) });
//! ```
//!
//! An array takes no puts during its phase.
//! ```compile_fail,E0502
//! # shmem::run(|world| {
//! let mut array = world.array::<u64>(1)?;
//! array.exclusive(world, |_, _| array.at(0).put(0, 1));
//! # Ok(()) });
//! ```
//!
//! A frozen view takes none either.
//! ```compile_fail,E0599
//! # shmem::run(|world| {
//! let mut array = world.array::<u64>(1)?;
//! array.frozen(world, |all, _| all.at(0).put(0, 1));
//! # Ok(()) });
//! ```
//!
//! # Scopes and contexts
//! A destination cannot be read while it is being filled.
//! ```compile_fail,E0502
//! # shmem::run(|world| {
//! let (array, mut dest) = (world.array::<u64>(1)?, [0]);
//! shmem::scope(|scope| {
//!     scope.read(array.at(0), 0, &mut dest);
//!     println!("{dest:?}");
//! });
//! # Ok(()) });
//! ```
//!
//! A buffer outlives the scope.
//! ```compile_fail,E0597
//! # shmem::run(|world| {
//! let array = world.array::<u64>(1)?;
//! shmem::scope(|scope| {
//!     let source = [1];
//!     scope.write(array.at(0), 0, &source);
//! });
//! # Ok(()) });
//! ```
//!
//! An array that a scope has used cannot enter a phase in it.
//! ```compile_fail,E0502
//! # shmem::run(|world| {
//! let (mut array, mut context) = (world.array::<u64>(1)?, world.context());
//! context.scope(|scope| {
//!     scope.route(array.at(0)).put(0, 1);
//!     array.exclusive(world, |_, _| ());
//! });
//! # Ok(()) });
//! ```
//!
//! Nor can one with a get on its way.
//! ```compile_fail,E0502
//! # shmem::run(|world| {
//! let mut array = world.array::<u64>(1)?;
//! let pending = array.at(0).start_read();
//! array.exclusive(world, |_, _| ());
//! # Ok(()) });
//! ```
//!
//! A routed part ends with its scope.
//! ```compile_fail
//! # shmem::run(|world| {
//! let (array, mut context) = (world.array::<u64>(1)?, world.context());
//! let _ = context.scope(|scope| scope.route(array.at(0)));
//! # Ok(()) });
//! ```
//!
//! It stays on its thread.
//! ```compile_fail,E0277
//! # shmem::run(|world| {
//! let (array, mut context) = (world.array::<u64>(1)?, world.context());
//! context.scope(|scope| {
//!     let part = scope.route(array.at(0));
//!     std::thread::scope(|threads| _ = threads.spawn(move || part.put(0, 1)));
//! });
//! # Ok(()) });
//! ```
//!
//! So does the scope.
//! ```compile_fail,E0277
//! # shmem::run(|world| {
//! shmem::scope(|scope| std::thread::scope(|threads| _ = threads.spawn(|| scope.fence())));
//! # Ok(()) });
//! ```
//!
//! A private context has one scope at a time.
//! ```compile_fail,E0499
//! # shmem::run(|world| {
//! let mut context = world.context();
//! context.scope(|_| context.scope(|_| ()));
//! # Ok(()) });
//! ```
//!
//! # Locks and channels
//! A lock that is held cannot be freed.
//! ```compile_fail,E0505
//! # shmem::run(|world| {
//! let lock = shmem::Lock::new(world)?;
//! let _guard = lock.lock();
//! lock.free(world);
//! # Ok(()) });
//! ```
//!
//! A placed lock is released by the thread that took it.
//! ```compile_fail,E0277
//! # shmem::run(|world| {
//! let locks = world.locks(1)?;
//! let guard = locks.lock(0, 0);
//! std::thread::scope(|threads| _ = threads.spawn(move || drop(guard)));
//! # Ok(()) });
//! ```
//!
//! A handler cannot enter its team's collectives.
//! ```compile_fail,E0501
//! # shmem::run(|world| {
//! world.channel::<u8>()?.exchange(world, |_, _| world.barrier(), |_| ());
//! # Ok(()) });
//! ```
//!
//! Nor its own channel.
//! ```compile_fail,E0499
//! # shmem::run(|world| {
//! let (mut channel, mut other) = (world.channel::<u8>()?, world.duplicate());
//! channel.exchange(world, |_, _| channel.exchange(&mut other, |_, _| (), |_| ()), |_| ());
//! # Ok(()) });
//! ```
//!
//! # Sums and halos
//! Sums take no puts, which could race with an accumulate.
//! ```compile_fail,E0599
//! # shmem::run(|world| {
//! world.sums::<f64>(1)?.at(0).put(0, 1.0);
//! # Ok(()) });
//! ```
//!
//! A halo's elements are not borrowed while its faces are stored.
//! ```compile_fail,E0502
//! # shmem::run(|world| {
//! let mut halo = world.grid([0], [true])?.halo(vec![0u8; 3], &shmem::Face::sides([3], 1))?;
//! let edge = &halo[0];
//! halo.exchange();
//! println!("{edge}");
//! # Ok(()) });
//! ```
