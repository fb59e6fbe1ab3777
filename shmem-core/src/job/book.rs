//! The address book: the name of every PE's endpoint, in one copy for each host.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::launcher::Rounds;
use crate::memory::space::Space;
use crate::placement::Placement;
use crate::transport::net::Directory;

/// How to reach every PE. Only leaders fetch it from the launcher; it then lies in their scratch space for the host.
#[derive(Serialize, Deserialize)]
pub struct Book<'a> {
    /// The endpoints' names, each `name_len` long.
    names: &'a [u8],
    name_len: usize,
    /// A line for each host, with its name and interface.
    hosts: &'a str,
}

/// A PE's endpoint and, from a leader, its host's line; or why it has none.
pub type Entry = Result<(Vec<u8>, Option<String>), String>;

pub struct SharedBook {
    /// Set once the leader has stored it.
    pub book: &'static OnceLock<Book<'static>>,
    pub placement: &'static Placement,
}

impl Directory for SharedBook {
    fn endpoint(&self, pe: usize) -> Vec<u8> {
        let book = self.book.wait();
        book.names[pe * book.name_len..][..book.name_len].to_vec()
    }

    fn describe(&self, pe: usize) -> String {
        format!("PE {pe} on {}", self.book.wait().hosts.lines().nth(self.placement.host_of(pe)).unwrap_or_default())
    }
}

/// Gathers the endpoints' names, or the first failure to open one, and gives each host one copy.
pub fn share(
    rounds: &mut Rounds,
    entry: Entry,
    placement: &Placement,
    space: &'static Space,
) -> Result<Book<'static>, String> {
    let compile = |entries: Vec<Entry>| -> Result<Vec<u8>, String> {
        let (names, labels): (Vec<_>, Vec<_>) = entries.into_iter().collect::<Result<_, _>>()?;
        let name_len = names.iter().map(Vec::len).max().unwrap_or(0);
        let names: Vec<u8> =
            names.into_iter().flat_map(|name| name.into_iter().chain(std::iter::repeat(0)).take(name_len)).collect();
        let hosts = labels.into_iter().flatten().collect::<Vec<_>>().join("\n");
        Ok(postcard::to_stdvec(&Book { names: &names, name_len, hosts: &hosts }).expect("it can be encoded"))
    };
    let stored =
        rounds.consult(entry, placement.my_slot == 0, compile).filter(|_| placement.my_slot == 0).map(|book| {
            let book = book?;
            let block = space.scratch(rounds.routine, book.len());
            // SAFETY: the block is new, and as long as the book.
            unsafe { block.ptr().copy_from_nonoverlapping(book.as_ptr(), book.len()) };
            Ok((block.leak(), book.len()))
        });
    type Stored = Option<Result<(usize, usize), String>>;
    rounds.agree(stored.clone(), |_: Vec<Stored>| ());
    let (offset, len) =
        stored.or_else(|| rounds.said::<Stored>(placement.neighbours[0])).expect("the leader has stored it")?;
    // SAFETY: the leader wrote the book before the last round, and never frees or changes it.
    Ok(postcard::from_bytes(unsafe { std::slice::from_raw_parts(space.address(0, offset), len) })
        .expect("the leader encoded it"))
}
