//! From addresses in a program to its source lines.

use std::collections::HashMap;
use std::mem::replace;
use std::path::Path;

use addr2line::Loader;
use serde::{Deserialize, Serialize};

use crate::printable;

/// Code that is not the user's, by the starts of function names and by parts of source paths.
const OTHERS_FUNCTIONS: [&str; 8] =
    ["shmem_core::", "shmem_tools::", "shmem_sys::", "shmem::", "pshmem", "core::", "std::", "_Unwind"];
const OTHERS_SOURCES: [&str; 9] = [
    "/shmem.h:",
    "/shmemx.h:",
    "shmem-core/src/",
    "shmem-tools/src/",
    "shmem-sys/src/",
    "/out/exports.rs",
    "/shmem/src/",
    "/rustc/",
    "/.cargo/registry/",
];

/// More would not fit on a screen.
const MAX_CALLERS: usize = 8;

/// An address in a form that is the same in every process.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The path of the executable or shared library.
    pub object: String,
    pub offset: usize,
}

struct Place {
    function: Option<String>,
    /// A path, a colon and a number.
    line: Option<String>,
}

/// The symbols and lines of the executables and libraries that have been asked about, by path.
#[derive(Default)]
pub struct Sites(HashMap<String, Option<Loader>>);

impl Sites {
    /// Reads a program now, so that it costs no time later and may be rebuilt meanwhile.
    pub fn read_ahead(&mut self, program: &Path) {
        if let Ok(path) = program.canonicalize()
            && let Some(loader) = self.loader(&path.to_string_lossy())
        {
            // The tables are read when they are first needed.
            places(loader, loader.get_section_range(b".text").map_or(0, |text| text.begin));
        }
    }

    fn loader(&mut self, object: &str) -> Option<&Loader> {
        self.0.entry(object.into()).or_insert_with(|| Loader::new(object).ok()).as_ref()
    }

    /// The innermost place on a stack that is the user's own, such as `solve.c:12 (main)`.
    pub fn caller(&mut self, stack: &[Frame]) -> Option<String> {
        stack.iter().find_map(|frame| self.users_places(frame).into_iter().next()).map(|(name, _)| name)
    }

    /// Whether a stack passes through a line of the user's.
    pub fn has_line(&mut self, stack: &[Frame]) -> bool {
        stack.iter().any(|frame| self.users_places(frame).iter().any(|(_, has_line)| *has_line))
    }

    /// What leads to the `caller`, inlined functions too, such as `, called from main.c:7 (main)`. Real programs reach the
    /// library through wrappers. Code without lines, such as OpenMP's runtime, is passed over.
    pub fn outer_callers(&mut self, stack: &[Frame]) -> String {
        let places = stack.iter().flat_map(|frame| self.users_places(frame));
        let mut is_past_main = false;
        let places = places.take_while(|(name, _)| !replace(&mut is_past_main, name.ends_with("(main)")));
        places
            .skip(1)
            .filter(|(_, has_line)| *has_line)
            .take(MAX_CALLERS)
            .map(|(name, _)| format!(", called from {name}"))
            .collect()
    }

    /// The names of an address's places, innermost first, and whether each has a line.
    fn users_places(&mut self, frame: &Frame) -> Vec<(String, bool)> {
        if frame.is_in_system() {
            return Vec::new();
        }
        let address = || format!("{}+{:#x}", file_name(&frame.object), frame.offset);
        let Some(loader) = self.loader(&frame.object) else { return vec![(printable(&address()), false)] };
        let name = |Place { function, line }| {
            let (has_line, line) = (line.is_some(), line.map_or_else(address, |line| file_name(&line).to_owned()));
            (printable(&function.map_or(line.clone(), |function| format!("{line} ({function})"))), has_line)
        };
        places(loader, frame.offset as u64).into_iter().filter(Place::is_users).map(name).collect()
    }

    /// The path of the function whose code holds an address, unless the program is stripped.
    pub fn function(&mut self, frame: &Frame) -> Option<String> {
        symbol(self.loader(&frame.object)?, frame.offset as u64)
    }

    /// As `caller`, for a path and a line number that the compiler has supplied.
    pub fn of_line(line: &str) -> Option<String> {
        Place { function: None, line: Some(line.into()) }.is_users().then(|| printable(file_name(line)))
    }
}

impl Frame {
    /// Whether it is in a shared library that is of no interest, and slow to look up.
    pub fn is_in_system(&self) -> bool {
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

fn symbol(loader: &Loader, offset: u64) -> Option<String> {
    loader.find_symbol(offset).map(|name| addr2line::demangle_auto(name.into(), None).into_owned())
}

/// An address has several places where functions were inlined, the innermost first.
fn places(loader: &Loader, offset: u64) -> Vec<Place> {
    let symbol = || symbol(loader, offset);
    let mut places = Vec::new();
    let mut frames = loader.find_frames(offset).ok();
    while let Some(Ok(Some(frame))) = frames.as_mut().map(|frames| frames.next()) {
        let function = frame.function.and_then(|name| Some(name.demangle().ok()?.into_owned()));
        let line = frame.location.and_then(|at| Some(format!("{}:{}", at.file?, at.line?)));
        places.push(Place { function: function.or_else(symbol), line });
    }
    if places.is_empty() {
        places.push(Place { function: symbol(), line: None });
    }
    places
}
