//! Ends a process that holds two copies of the runtime, such as the `shmem` crate and `libshmem.so`. Each would take
//! the program's variables from the other, and both would speak to the launcher.
//!
//! The copies share no symbol, so each leaves an ELF note in the object that holds it.

use crate::os::loader;
use crate::{Routine, fail};

#[repr(C, align(4))]
struct Note {
    name_len: u32,
    description_len: u32,
    kind: u32,
    name: [u8; 8],
}

#[used]
#[unsafe(link_section = ".note.ferrite")]
static NOTE: Note = Note { name_len: 8, description_len: 0, kind: 0x4665, name: *b"Ferrite\0" };

/// Runs before the constructor that moves the variables.
#[used]
#[unsafe(link_section = ".init_array.00100")]
static CONSTRUCTOR: extern "C" fn() = refuse_second_copy;

/// A static link keeps the note and the constructor only if something refers to them.
pub fn keep_in_link() {
    std::hint::black_box((&NOTE, &CONSTRUCTOR));
}

extern "C" fn refuse_second_copy() {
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
