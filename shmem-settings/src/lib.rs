//! The environment variables: one table gives their names, their parsers and their help.
//!
//! It is apart from `shmem-core` because `oshrun` reads it too, and linking the core moves a program's variables.

#![forbid(unsafe_code)]

use std::ffi::OsString;
use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

/// Offsets have 48 bits, and so have most address spaces.
pub const LARGEST_HEAP: usize = 1 << 45;
pub const DEFAULT_NETWORK_TIMEOUT: Duration = Duration::from_secs(30);
pub const DEFAULT_EXIT_TIMEOUT: Duration = Duration::from_secs(20);
/// The variable through which `oshrun` names a PE's socket for hang reports, as its descriptor, a colon and its inode.
pub const SOCKET_VARIABLE: &str = "FERRITE_STATUS_SOCKET";

/// Other names for settings: the standard's old ones, Sandia OpenSHMEM's and Open MPI's.
const ALIASES: [(&str, &str); 6] = [
    ("SMA_SYMMETRIC_SIZE", "SHMEM_SYMMETRIC_SIZE"),
    ("SMA_VERSION", "SHMEM_VERSION"),
    ("SMA_INFO", "SHMEM_INFO"),
    ("SMA_DEBUG", "SHMEM_DEBUG"),
    ("SMA_OFI_PROVIDER", "SHMEM_OFI_PROVIDER"),
    ("SHMEM_SYMMETRIC_HEAP_SIZE", "SHMEM_SYMMETRIC_SIZE"),
];

/// Where huge pages come from, if not from wherever the kernel gives them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HugePages {
    Advise,
    Hugetlbfs,
}

/// One row of the table.
pub struct Setting {
    pub name: &'static str,
    pub meaning: &'static str,
}

/// This process's environment, under some variables that it will set for others. The last of a name counts.
#[derive(Clone, Copy, Default)]
pub struct Environment<'a>(pub &'a [(OsString, OsString)]);

impl Environment<'_> {
    /// The name under which a setting is set, and its text.
    fn lookup(self, setting: &'static str) -> Option<(&'static str, String)> {
        let aliases = ALIASES.iter().filter(|(_, name)| *name == setting).map(|(alias, _)| *alias);
        std::iter::once(setting).chain(aliases).find_map(|name| {
            let added = self.0.iter().rfind(|(added, _)| added == name).map(|(_, text)| text.clone());
            Some((name, added.or_else(|| std::env::var_os(name))?.to_string_lossy().into_owned()))
        })
    }

    fn read<T>(self, setting: &'static str, parse: fn(&str) -> Parsed<T>) -> Result<Option<T>, String> {
        let Some((name, text)) = self.lookup(setting) else { return Ok(None) };
        parse(text.trim()).map_err(|expected| format!("cannot read {name}={text:?}: give {expected}"))
    }
}

macro_rules! settings {
    ($($field:ident: $type:ty = $name:literal, $parse:ident, $meaning:literal;)*) => {
        /// What the user has set.
        #[derive(Debug)]
        pub struct Settings {
            $(#[doc = $meaning] pub $field: Option<$type>,)*
        }

        /// Every setting.
        pub const SETTINGS: &[Setting] = &[$(Setting { name: $name, meaning: $meaning }),*];

        impl Environment<'_> {
            $(pub fn $field(self) -> Result<Option<$type>, String> {
                self.read($name, $parse)
            })*
        }

        impl Settings {
            /// Reads the environment. The error names the variable, its value and the form expected.
            pub fn read() -> Result<Self, String> {
                Ok(Self { $($field: Environment::default().$field()?),* })
            }
        }
    };
}

settings! {
    symmetric_size: usize = "SHMEM_SYMMETRIC_SIZE", size,
        "Limit of each PE's heap, such as 512M (default: the host's memory over its PEs)";
    huge_pages: HugePages = "SHMEM_HUGE_PAGES", huge_pages,
        "hugetlbfs takes the heap from that pool; advise gets only the huge pages of Linux before 6.1 (default: auto)";
    share_globals: bool = "SHMEM_SHARE_GLOBALS", switch,
        "Let the PEs of a host map each other's global variables; with 0 they reach them by slow requests (default: 1)";
    version: () = "SHMEM_VERSION", present, "Print the library's version at start-up";
    info: () = "SHMEM_INFO", present, "Print these settings at start-up";
    debug: () = "SHMEM_DEBUG", present, "Log what the library does, tagged by PE";
    provider: String = "SHMEM_OFI_PROVIDER", choice, "The libfabric provider (default: the fastest that all hosts have)";
    library: PathBuf = "SHMEM_OFI_LIBRARY", text, "The libfabric to load (default: libfabric.so.1)";
    provider_atomics: bool = "SHMEM_OFI_ATOMICS", switch,
        "Send all atomics of a job on several hosts through the provider (default: 0, the target's CPU)";
    direct: bool = "SHMEM_OFI_DIRECT", switch,
        "Send lone small puts and gets by RMA, not in batches (default: 1 on RDMA hardware)";
    by_host: bool = "SHMEM_OFI_BY_HOST", switch,
        "Send one batch for all PEs of a host (default: 1 while a context has more than 32 targets)";
    network_timeout: Duration = "SHMEM_NETWORK_TIMEOUT", seconds,
        "Seconds without an answer after which a link counts as down; 0 for never (default: 30, never under a debugger)";
    exit_timeout: Duration = "SHMEM_EXIT_TIMEOUT", seconds,
        "Seconds that a PE has for its exit handlers and output after shmem_global_exit; 0 for no limit (default: 20)";
    split_hosts: Vec<usize> = "SHMEM_SPLIT_HOSTS", counts,
        "Treat one machine as several hosts with this many PEs each, such as 2,1,3, to test the network path";
    split_nodes: Vec<Vec<usize>> = "SHMEM_SPLIT_NODES", nested_counts,
        "Pretend NUMA nodes with this many PEs under each of their caches, such as 2,1/3, to test collectives in levels";
    check: bool = "SHMEM_CHECK", switch, "Stop at the first misuse of a C routine, and show the call (oshrun --check)";
    reorder: u64 = "SHMEM_REORDER", seed,
        "With this seed, delay and reorder operations as far as the specification allows (oshrun --reorder)";
    timeout: Duration = "SHMEM_TIMEOUT", seconds,
        "Seconds after which to print what every PE is doing and end the job; 0 for never (oshrun --timeout)";
    profile: PathBuf = "SHMEM_PROFILE", text, "The folder in which to write a profile (oshrun --profile)";
    timeline: bool = "SHMEM_TIMELINE", switch, "Add a timeline for Perfetto to the profile (oshrun --timeline)";
}

impl Settings {
    /// Whether a tool is on that sees every call.
    pub fn watches_calls(&self) -> bool {
        self.check == Some(true) || self.reorder.is_some() || self.profile.is_some()
    }
}

/// Every setting with its value and meaning.
pub fn describe() -> String {
    let mut page = String::new();
    for setting in SETTINGS {
        let value =
            Environment::default().lookup(setting.name).map_or("(not set)".into(), |(_, text)| format!("{text:?}"));
        let _ = writeln!(page, "{:<22} {value}\n    {}", setting.name, setting.meaning);
    }
    page
}

/// A line for each variable in the environment that is nearly a setting. Other libraries' variables get none.
#[cfg(feature = "misspellings")]
pub fn misspellings() -> impl Iterator<Item = String> {
    std::env::vars_os().filter_map(|(name, _)| {
        let name = name.into_string().ok()?;
        nearest(&name).map(|meant| format!("{name:?} is not a setting, and is ignored: did you mean {meant}?"))
    })
}

#[cfg(feature = "misspellings")]
fn nearest(name: &str) -> Option<&'static str> {
    const PREFIX: &str = "SHMEM_";
    let mut known = SETTINGS.iter().map(|setting| setting.name).chain(ALIASES.map(|(alias, _)| alias));
    if !name.get(..PREFIX.len())?.eq_ignore_ascii_case(PREFIX) || known.any(|known| known == name) {
        return None;
    }
    let distances =
        SETTINGS.iter().map(|known| (strsim::osa_distance(&name.to_ascii_uppercase(), known.name), known.name));
    distances
        .filter(|(distance, known)| *distance <= (known.len() - PREFIX.len() + 1) / 3)
        .min()
        .map(|(_, known)| known)
}

type Parsed<T> = Result<Option<T>, &'static str>;

fn present(_: &str) -> Parsed<()> {
    Ok(Some(()))
}

/// An empty value, as `export NAME=` leaves, counts as not set.
fn unless_empty<T>(text: &str, expected: &'static str, parse: impl FnOnce() -> Option<T>) -> Parsed<T> {
    if text.is_empty() { Ok(None) } else { parse().map(Some).ok_or(expected) }
}

fn text<T: From<String>>(text: &str) -> Parsed<T> {
    unless_empty(text, "", || Some(text.to_owned().into()))
}

/// `auto` leaves the choice to us, as in Sandia OpenSHMEM.
fn choice(name: &str) -> Parsed<String> {
    text(if name == "auto" { "" } else { name })
}

fn switch(text: &str) -> Parsed<bool> {
    unless_empty(text, "1 or 0", || match text.to_ascii_lowercase().as_str() {
        "1" | "yes" | "true" | "on" => Some(true),
        "0" | "no" | "false" | "off" => Some(false),
        _ => None,
    })
}

fn huge_pages(text: &str) -> Parsed<HugePages> {
    match text.to_ascii_lowercase().as_str() {
        "" | "auto" => Ok(None),
        "advise" => Ok(Some(HugePages::Advise)),
        "hugetlbfs" => Ok(Some(HugePages::Hugetlbfs)),
        _ => Err("auto, advise or hugetlbfs"),
    }
}

fn seconds(text: &str) -> Parsed<Duration> {
    unless_empty(text, "a number of seconds", || parse_seconds(text))
}

pub fn parse_seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}

fn seed(text: &str) -> Parsed<u64> {
    unless_empty(text, "a whole number", || text.parse().ok())
}

fn counts(text: &str) -> Parsed<Vec<usize>> {
    unless_empty(text, "PE counts such as 2,1,3", || {
        text.split(',').map(|count| count.trim().parse::<u32>().ok().filter(|&n| n > 0).map(|n| n as usize)).collect()
    })
}

fn nested_counts(text: &str) -> Parsed<Vec<Vec<usize>>> {
    unless_empty(text, "PE counts for each cache, with a slash between NUMA nodes, such as 2,1/3", || {
        text.split('/').map(|node| counts(node).ok().flatten()).collect()
    })
}

/// The standard's form: a decimal number, then optionally k, m, g or t, after which anything is ignored.
fn size(text: &str) -> Parsed<usize> {
    unless_empty(text, "a number with an optional k, m, g or t, such as 512M, up to 32T", || {
        let suffix_at = text.find(|c: char| "kmgt".contains(c.to_ascii_lowercase())).unwrap_or(text.len());
        let (number, suffix) = text.split_at(suffix_at);
        let power = suffix.chars().next().and_then(|c| "kmgt".find(c.to_ascii_lowercase())).map_or(0, |i| i + 1);
        let bytes = (number.trim_end().parse::<f64>().ok()? * 1024f64.powi(power as i32)).ceil();
        (0.0..=LARGEST_HEAP as f64).contains(&bytes).then_some(bytes as usize)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_follow_the_standard() {
        let cases =
            [("3.1M", 3_250_586), (".5m", 524_288), ("20kk", 20_480), ("0", 0), ("2 GB", 2 << 30), ("1t", 1 << 40)];
        for (text, bytes) in cases {
            assert_eq!(size(text), Ok(Some(bytes)), "{text}");
        }
        for text in ["lots", "-1", "M", "12x", "1,5G", "inf", "nan", "1..2k", "33t"] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    #[cfg(feature = "misspellings")]
    fn near_names_are_matched_and_others_left_alone() {
        for name in ["SHMEM_SYMETRIC_SIZE", "shmem_symmetric_size"] {
            assert_eq!(nearest(name), Some("SHMEM_SYMMETRIC_SIZE"), "{name}");
        }
        for name in ["SHMEM_CHECK", "SHMEM_CC", "SHMEM_HOME", "SHMEM_DIR", "SHMEM_BARRIER_ALGORITHM", "DEBUG"] {
            assert_eq!(nearest(name), None, "{name}");
        }
        for other_librarys in ["SYMMETRIC_HEAP_SIZE", "OFI_DOMAIN", "OFI_FABRIC", "OFI_STX_MAX", "TEAMS_MAX", "CFLAGS"]
        {
            assert_eq!(nearest(&format!("SHMEM_{other_librarys}")), None, "{other_librarys}");
        }
    }

    #[test]
    fn the_last_variable_that_is_added_counts() {
        let added = ["soon", " 1.5"].map(|text| ("SHMEM_NETWORK_TIMEOUT".into(), text.into()));
        assert_eq!(Environment(&added).network_timeout(), Ok(Some(Duration::from_millis(1500))));
        assert!(Environment(&added[..1]).network_timeout().unwrap_err().contains("SHMEM_NETWORK_TIMEOUT=\"soon\""));
    }

    #[test]
    fn host_counts_are_positive() {
        assert_eq!(counts("2, 1,3"), Ok(Some(vec![2, 1, 3])));
        assert_eq!(counts(""), Ok(None));
        assert!(counts("2,0").is_err() && counts("2,,1").is_err());
        assert_eq!(nested_counts("2,1/3"), Ok(Some(vec![vec![2, 1], vec![3]])));
        assert!(nested_counts("2/").is_err() && nested_counts("2/0").is_err());
    }
}
