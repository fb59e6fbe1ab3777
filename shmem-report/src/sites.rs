//! From addresses in a program to its source lines.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use crate::printable;

const ADDRESSES_PER_COMMAND: usize = 4096;

/// Code that is not the user's, by the starts of function names and by parts of source paths.
const OTHERS_FUNCTIONS: [&str; 7] = ["shmem_core::", "shmem_sys::", "shmem::", "pshmem", "core::", "std::", "_Unwind"];
const OTHERS_SOURCES: [&str; 6] =
    ["shmem-core/src/", "shmem-sys/src/", "/out/exports.rs", "/shmem/src/", "/rustc/", "/.cargo/registry/"];

/// An address in a form that is the same in every process.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The path of the executable or shared library.
    pub object: String,
    pub offset: usize,
}

#[derive(Default)]
pub struct Place {
    pub function: Option<String>,
    /// A path, a colon and a number.
    pub line: Option<String>,
}

/// Finds the places of some offsets in an executable or library.
pub type Lookup<'a> = &'a dyn Fn(&str, &[usize]) -> Vec<Vec<Place>>;

/// The places of some frames. A frame has several where functions were inlined, the innermost first.
pub struct Sites(HashMap<Frame, Vec<Place>>);

impl Sites {
    pub fn resolve<'a>(frames: impl IntoIterator<Item = &'a Frame>, lookup: Lookup) -> Sites {
        let mut objects = BTreeMap::<&str, BTreeSet<usize>>::new();
        for frame in frames.into_iter().filter(|frame| !frame.is_in_system()) {
            objects.entry(&frame.object).or_default().insert(frame.offset);
        }
        let mut places = HashMap::new();
        for (object, offsets) in objects {
            let offsets = Vec::from_iter(offsets);
            let frames = offsets.iter().map(|&offset| Frame { object: object.into(), offset });
            places.extend(frames.zip(lookup(object, &offsets)));
        }
        Sites(places)
    }

    /// The innermost place on a stack that is the user's own, such as `solve.c:12 (main)`.
    pub fn caller(&self, stack: &[Frame]) -> Option<String> {
        let unknown = [Place::default()];
        stack.iter().filter(|frame| !frame.is_in_system()).find_map(|frame| {
            let places = self.0.get(frame).map_or(&unknown[..], Vec::as_slice);
            let place = places.iter().find(|place| place.is_users())?;
            let line = place.line.as_deref().map(|line| file_name(line).to_owned());
            let line = line.unwrap_or_else(|| format!("{}+{:#x}", file_name(&frame.object), frame.offset));
            Some(printable(&place.function.as_ref().map_or(line.clone(), |function| format!("{line} ({function})"))))
        })
    }

    /// Resolves one stack.
    pub fn caller_of(stack: &[Frame]) -> Option<String> {
        Self::resolve(stack, &ask_binutils).caller(stack)
    }

    /// As `caller`, for a path and a line number that the compiler has supplied.
    pub fn of_line(line: &str) -> Option<String> {
        Place { function: None, line: Some(line.into()) }.is_users().then(|| printable(file_name(line)))
    }
}

impl Frame {
    /// Whether it is in a shared library that is of no interest, and slow to look up.
    fn is_in_system(&self) -> bool {
        let libraries = ["libshmem.so", "libc.so", "libgcc_s.so", "libstdc++.so", "libfabric.so", "linux-vdso"];
        self.object.is_empty() || libraries.iter().any(|name| file_name(&self.object).starts_with(name))
    }
}

impl Place {
    fn is_users(&self) -> bool {
        let [function, line] = [&self.function, &self.line].map(|text| text.as_deref().unwrap_or_default());
        !OTHERS_FUNCTIONS.iter().any(|start| function.trim_start_matches('<').starts_with(start))
            && !line.starts_with("shmem/src/")
            && !OTHERS_SOURCES.iter().any(|part| line.contains(part))
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// A [`Lookup`] that takes some milliseconds, but keeps a reader of DWARF out of the library.
pub fn ask_binutils(object: &str, offsets: &[usize]) -> Vec<Vec<Place>> {
    offsets.chunks(ADDRESSES_PER_COMMAND).flat_map(|offsets| addr2line(object, offsets)).collect()
}

/// The places of each offset, or nothing if the command cannot run.
fn addr2line(object: &str, offsets: &[usize]) -> Vec<Vec<Place>> {
    let output = Command::new("addr2line")
        .args(["--addresses", "--functions", "--inlines", "--demangle", &format!("--exe={object}")])
        .args(offsets.iter().map(|offset| format!("{offset:#x}")))
        .env_remove("DEBUGINFOD_URLS")
        .env_remove("LD_PRELOAD")
        .stdin(Stdio::null())
        .output();
    parse(&String::from_utf8_lossy(&output.map(|output| output.stdout).unwrap_or_default()))
}

/// Each address is on a line of its own, and pairs of a function and a source line follow it.
fn parse(output: &str) -> Vec<Vec<Place>> {
    let is_address = |line: &&str| line.strip_prefix("0x").is_some_and(|hex| u64::from_str_radix(hex, 16).is_ok());
    let place = |pair: &[&str]| {
        let line =
            pair[1].split(" (discriminator ").next().filter(|line| !line.ends_with(":?") && !line.ends_with(":0"));
        Place { function: (pair[0] != "??").then(|| pair[0].into()), line: line.map(str::to_owned) }
    };
    let lines: Vec<&str> = output.lines().collect();
    lines.split(is_address).skip(1).map(|pairs| pairs.chunks_exact(2).map(place).collect()).collect()
}
