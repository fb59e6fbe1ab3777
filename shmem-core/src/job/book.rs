//! The address book: the name of every PE's endpoint, in one copy for each host.

use std::sync::OnceLock;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::rounds::Rounds;
use crate::memory::space::Space;
use crate::net::Directory;
use crate::topology::placement::Placement;

/// How to reach every PE. Only leaders get its pages from the launcher; it then lies in their scratch space for the host.
#[derive(Serialize, Deserialize)]
pub struct Book<'a> {
    /// Each PE's entry, padded to `name_len`.
    names: &'a [u8],
    name_len: usize,
    /// A line for each host, with its name and interface.
    hosts: &'a str,
}

impl Book<'_> {
    pub fn endpoint(&self, pe: usize) -> &[u8] {
        &self.names[pe * self.name_len..][..self.name_len]
    }
}

/// The name of a PE's endpoint, or why it has none.
pub type Entry = Result<Vec<u8>, String>;

/// A host's line, and the names of its PEs' endpoints; or the first failure to open one.
type Page = Result<(String, Vec<Vec<u8>>), String>;

pub struct SharedBook {
    /// Set once the leader has stored it.
    pub book: &'static OnceLock<Book<'static>>,
    pub placement: &'static Placement,
}

/// What a PE puts in the book: the names of its rails' endpoints.
pub fn entry_of_rails(names: &[Vec<u8>]) -> Vec<u8> {
    postcard2::to_vec(names).expect("they can be encoded")
}

impl Directory for SharedBook {
    fn endpoint(&self, pe: usize) -> Vec<u8> {
        self.rail(pe, 0).expect("every PE has an endpoint")
    }

    fn rail(&self, pe: usize, rail: usize) -> Option<Vec<u8>> {
        let names: Vec<&[u8]> = postcard2::from_bytes(self.book.wait().endpoint(pe)).expect("the PE encoded them");
        names.get(rail).map(|name| name.to_vec())
    }

    fn describe(&self, pe: usize) -> String {
        format!("PE {pe} on {}", self.book.wait().hosts.lines().nth(self.placement.host_of(pe)).unwrap_or_default())
    }
}

/// The encoded book, whose pages are in the order of the hosts.
fn bind(pages: Vec<Page>, placement: &Placement) -> Result<Vec<u8>, String> {
    let (lines, pages): (Vec<_>, Vec<_>) = pages.into_iter().collect::<Result<_, _>>()?;
    let name_len = pages.iter().flatten().map(Vec::len).max().unwrap_or(0);
    let mut pages: Vec<_> = pages.into_iter().map(Vec::into_iter).collect();
    let mut names = Vec::with_capacity(placement.pes() * name_len);
    for pe in 0..placement.pes() {
        names.extend(pages[placement.host_of(pe)].next().expect("a page names all its host's PEs"));
        names.resize((pe + 1) * name_len, 0);
    }
    Ok(postcard2::to_vec(&Book { names: &names, name_len, hosts: &lines.join("\n") }).expect("it can be encoded"))
}

/// Gathers the endpoints' names, or the first failure to open one. Each leader gives the encoded book to `keep`, and
/// all PEs of its host get the result.
pub fn gather<K: Serialize + DeserializeOwned>(
    rounds: &Rounds,
    entry: Entry,
    host_line: &str,
    placement: &Placement,
    keep: impl FnOnce(&[u8]) -> K,
) -> Result<K, String> {
    let write_page =
        |entries: Vec<Entry>| -> Page { Ok((host_line.into(), entries.into_iter().collect::<Result<_, _>>()?)) };
    rounds.consult(entry, write_page, |pages| Ok(keep(&bind(pages, placement)?)))
}

/// Gives each host one copy of the book.
pub fn share(
    rounds: &Rounds,
    entry: Entry,
    host_line: &str,
    placement: &Placement,
    space: &'static Space,
) -> Result<Book<'static>, String> {
    let (offset, len) = gather(rounds, entry, host_line, placement, |book| {
        let block = space.scratch(rounds.routine, book.len());
        // SAFETY: the block is new, and as long as the book.
        unsafe { block.ptr().copy_from_nonoverlapping(book.as_ptr(), book.len()) };
        (block.leak(), book.len())
    })?;
    // SAFETY: the leader wrote the book before it told us where, and never frees or changes it.
    Ok(postcard2::from_bytes(unsafe { std::slice::from_raw_parts(space.address(0, offset), len) })
        .expect("the leader encoded it"))
}
