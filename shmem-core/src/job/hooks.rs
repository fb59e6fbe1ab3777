//! What the loader and the C library call for us as a process starts, forks and ends, in the order in which they do.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::thread::Builder;
use std::time::Duration;

use super::ending::{self, EXIT};
use super::life::{self, Change};
use super::{exit, launcher};
use crate::memory::{fork, numa, peer_map};
use crate::os::{dormancy, loader, stdio, threads};
use crate::runtime::Runtime;
use crate::team::Signature;
use crate::{Routine, fail};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn __cxa_thread_atexit_impl(run: extern "C" fn(*mut c_void), data: *mut c_void, object: *const u8) -> c_int;
}

/// Runs before the program's constructors, and before the one with which a front end moves the variables.
#[used]
#[unsafe(link_section = ".init_array.00100")]
static CONSTRUCTOR: extern "C" fn() = before_main;

/// Runs after the program's exit handlers and destructors, which may still call the library, and before the destructor
/// of libfabric, which was loaded after us.
#[used]
#[unsafe(link_section = ".fini_array.00101")]
static DESTRUCTOR: extern "C" fn() = destructor;

/// Two copies of the runtime share no symbol, so each leaves an ELF note in the object that holds it.
#[used]
#[unsafe(link_section = ".note.ferrite")]
static NOTE: Note = Note { name_len: 8, description_len: 0, kind: 0x4665, name: *b"Ferrite\0" };

#[repr(C, align(4))]
struct Note {
    name_len: u32,
    description_len: u32,
    kind: u32,
    name: [u8; 8],
}

extern "C" fn before_main() {
    refuse_second_copy();
    pmi::note_inheritance();
    numa::note_cpus();
    if pmi::rank_hint().is_some() {
        // A launcher's pipe would make it fully buffered, and a PE that crashed would lose what it had printed.
        stdio::buffer_output_by_line();
    }
    fork::register_handlers();
}

/// Each copy would take the program's variables from the other, and both would speak to the launcher.
fn refuse_second_copy() {
    let mut holders = Vec::new();
    loader::find_map(|object| {
        let name = if object.path.is_empty() { "the program".into() } else { object.path.to_string_lossy() };
        holders.extend(object.notes(&NOTE.name, NOTE.kind).map(|_| name.to_string()));
        None::<()>
    });
    if let [first, second, ..] = &holders[..] {
        fail(
            Routine(&"start-up"),
            format_args!(
                "{first} and {second} each hold a copy of Ferrite, and a process can have only one: link libshmem once, \
                 and beside the shmem crate use its `c-abi` feature instead"
            ),
        );
    }
}

/// Registers the other hooks. The first init calls this once the runtime exists.
pub fn install() {
    // A static link keeps these only if something refers to them.
    std::hint::black_box((&CONSTRUCTOR, &DESTRUCTOR, &NOTE));
    // SAFETY: the handlers are plain functions of a library that is never unloaded, and ignore their arguments.
    unsafe {
        if rustix::thread::gettid() == rustix::process::getpid() {
            enter_gate_on_exit();
            let mut key = 0;
            if libc::pthread_key_create(&raw mut key, Some(main_thread_ends)) == 0 {
                libc::pthread_setspecific(key, std::ptr::dangling());
            }
        }
        on_exit(exit_handler, null_mut());
        libc::pthread_atfork(None, None, Some(in_forked_child));
    }
}

extern "C" fn in_forked_child() {
    Runtime::set_active(None);
    // SAFETY: the child has one thread.
    unsafe { peer_map::close() };
}

/// Runs when the main thread calls `pthread_exit`. POSIX then ends the process with the program's last thread, but the C
/// library would wait for our threads and the launcher's too.
extern "C" fn main_thread_ends(_: *mut c_void) {
    let Some(runtime) = life::runtime().filter(|_| !life::is_forked_child()) else { return };
    let _ = threads::try_spawn(Builder::new().name("ferrite/last".into()).stack_size(exit::STACK_SIZE), || {
        // One look could miss a thread whose creator ends while the list is read.
        while dormancy::has_program_threads() || dormancy::has_program_threads() {
            std::thread::sleep(Duration::from_millis(50));
        }
        runtime.exit.restore_signal_mask();
        // SAFETY: this is what the C library does for the last thread, and none of the program's runs.
        unsafe { libc::exit(0) }
    });
}

/// `exit` runs its caller's thread-local destructors before any handler. The main thread's run at no other time.
pub fn enter_gate_on_exit() {
    extern "C" fn thread_destructor(_: *mut c_void) {
        enter_gate();
    }
    // SAFETY: the destructor is a plain function, and the last argument is an address in the object that holds it.
    unsafe { __cxa_thread_atexit_impl(thread_destructor, null_mut(), (&raw const DESTRUCTOR).cast()) };
}

/// Two threads inside `exit` would share the handlers out, and the first to finish would end the process under the
/// other. So during a global exit only the first thread passes.
fn enter_gate() {
    life::note_exiting_thread();
    if life::is_ordered() && !life::this_thread_exits() && !life::is_forked_child() {
        threads::park_forever();
    }
}

/// Calls `exit` with the status of the global exit. Inside an exit handler, glibc goes on with the handlers that remain.
pub fn exit_as_ordered() -> ! {
    // SAFETY: the program asked for this exit, and the gate lets one thread run the handlers.
    unsafe { libc::exit(life::now().ordered_status().expect("there is an order")) }
}

extern "C" fn exit_handler(status: c_int, _: *mut c_void) {
    enter_gate();
    life::apply(Change::Exit(status));
}

extern "C" fn destructor() {
    // An MPI may start after the last finalize, and the program may leave because of what it finds.
    if !life::has_ended() {
        launcher::check_mpi(EXIT);
    }
    let Some(runtime) = life::runtime().filter(|_| !life::is_forked_child()) else { return };
    // Others may still use this PE's memory, so a PE that ends well without a finalize stays until all have left.
    if life::now().exits_with_zero && ending::is_needed() {
        if let Some(refusal) = life::exit_refusal() {
            fail(EXIT, refusal);
        }
        stdio::flush_standard_streams();
        // SAFETY: a C program may not exit while it is in a collective, and a Rust one is refused above.
        if unsafe { super::leave(EXIT, Signature::EXIT) } {
            life::apply(Change::LeftAtExit);
        }
    }
    ending::disconnect(runtime);
    // SAFETY: as in `install`.
    unsafe { on_exit(after_destructors, null_mut()) };
}

/// A handler that a destructor registers runs after all destructors, some of which flush output.
extern "C" fn after_destructors(status: c_int, _: *mut c_void) {
    if let Some(runtime) = life::runtime() {
        ending::finish_exit(runtime, status);
    }
}

/// This test program links the runtime without the C routines, as a safe Rust program does. Moving its variables would
/// let the forked child of a static one write to its parent's C library.
#[cfg(all(test, not(loom)))]
#[test]
fn a_program_without_the_c_routines_keeps_its_variables() {
    std::hint::black_box(&CONSTRUCTOR);
    assert!(crate::memory::globals::segment().is_none());
}
