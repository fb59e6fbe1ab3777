//! Which program each PE runs. Global variables and constants are symmetric only between PEs that run the same one.

use std::fmt::{self, Display};
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::os::loader::{self, Object};

/// The end of a path tells programs apart, and every host sends its own to all others.
const LONGEST_NAME: usize = 48;

#[derive(Clone, Serialize, Deserialize)]
pub struct Program {
    /// A hash of the executable's content, so its name and place do not matter.
    identity: u64,
    /// For messages.
    name: String,
}

impl Program {
    pub fn of_this_process() -> Self {
        let path = rustix::param::linux_execfn().to_bytes();
        let tail = &path[path.len().saturating_sub(LONGEST_NAME)..];
        let dots = if tail.len() < path.len() { "..." } else { "" };
        let name = format!("{dots}{}", String::from_utf8_lossy(tail).escape_debug());
        let paths = [Path::new("/proc/self/exe"), Path::new(std::ffi::OsStr::from_bytes(path))];
        Self { identity: loader::find_map(|executable| Some(identify(&executable, &paths))).unwrap_or(0), name }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // Two builds of a program often have one name.
        write!(f, "{} (content {:08x})", self.name, self.identity >> 32)
    }
}

fn identify(executable: &Object, paths: &[&Path]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for segment in executable.segments() {
        (segment.p_vaddr, segment.p_memsz).hash(&mut hasher);
    }
    // A shorter id is no hash, but a label that someone chose.
    if let Some(id) = executable.build_id().filter(|id| id.len() >= 8) {
        hasher.write(id);
    } else if let Some(hash) = paths.iter().find_map(|path| hash_file(executable, path)) {
        hasher.write_u64(hash);
    } else {
        // A debugger's breakpoints change these bytes, which errs on the safe side.
        executable.read_only_segments().for_each(|bytes| hasher.write(bytes));
    }
    hasher.finish()
}

/// A hash of what the loader maps from the file, if that is readable and is the executable. Where the loader itself was
/// started as a command, the kernel's link leads to the loader.
fn hash_file(executable: &Object, path: &Path) -> Option<u64> {
    /// The file's header describes its sections, which `strip` changes.
    const FILE_HEADER: u64 = size_of::<libc::Elf64_Ehdr>() as u64;
    let file = File::open(path).ok()?;
    let (mut start, mut headers) = ([0; 8], vec![0; size_of_val(executable.headers)]);
    file.read_exact_at(&mut start, std::mem::offset_of!(libc::Elf64_Ehdr, e_phoff) as u64).ok()?;
    file.read_exact_at(&mut headers, u64::from_ne_bytes(start)).ok()?;
    if headers != executable.header_bytes() {
        return None;
    }
    let (mut hasher, mut buffer) = (DefaultHasher::new(), vec![0; 64 << 10]);
    for segment in executable.segments() {
        let end = segment.p_offset + segment.p_filesz;
        for position in (segment.p_offset.max(FILE_HEADER)..end).step_by(buffer.len()) {
            let len = buffer.len().min((end - position) as usize);
            file.read_exact_at(&mut buffer[..len], position).ok()?;
            hasher.write(&buffer[..len]);
        }
    }
    Some(hasher.finish())
}

/// The programs of a job.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Programs {
    distinct: Vec<Program>,
    /// For each run of PEs with one program: its first PE, and the program's index. Empty if the job has one program.
    runs: Vec<(usize, usize)>,
}

impl Programs {
    /// From each PE's program, in order.
    pub fn new<'a>(of_each_pe: impl Iterator<Item = &'a Program>) -> Self {
        let Self { mut distinct, mut runs } = Self::default();
        for (pe, program) in of_each_pe.enumerate() {
            let known = distinct.iter().position(|known| known.is_same_as(program));
            let index = known.unwrap_or(distinct.len());
            if known.is_none() {
                distinct.push(program.clone());
            }
            if runs.last().is_none_or(|&(_, last)| last != index) {
                runs.push((pe, index));
            }
        }
        if distinct.len() > 1 { Self { distinct, runs } } else { Self::default() }
    }

    /// Whether all PEs run the same program.
    #[inline]
    pub fn is_one(&self) -> bool {
        self.runs.is_empty()
    }

    #[inline]
    pub fn are_same(&self, pe: usize, other: usize) -> bool {
        self.is_one() || self.index_of(pe) == self.index_of(other)
    }

    /// The first PE that runs another program than `pe`.
    pub fn first_unlike(&self, pe: usize) -> Option<usize> {
        self.runs.iter().map(|&(first, _)| first).find(|&first| !self.are_same(pe, first))
    }

    /// For a job of several programs.
    pub fn of(&self, pe: usize) -> &Program {
        &self.distinct[self.index_of(pe)]
    }

    fn index_of(&self, pe: usize) -> usize {
        self.runs[self.runs.partition_point(|&(first, _)| first <= pe) - 1].1
    }
}
