//! Hostfiles, host lists and rank files.

use std::fmt::Write;

use anyhow::Result;
use oshrun::hosts::{Entry, Kind, MAX_PES, Slots, parse_hostfile, parse_list, rank_file};

use crate::{check_message, within_memory};

/// Ranges let a short text name the most hosts that a job may have.
const MAX_MEMORY: usize = 512 << 20;
/// Longer lists are read just once, which keeps the search quick.
const MAX_ENTRIES_REREAD: usize = 200;

/// Takes the input for each of the three, and returns how many of them accept it.
pub fn check(input: &[u8]) -> usize {
    let text = String::from_utf8_lossy(input);
    let list = accepted(|| parse_list(&text));
    let file = accepted(|| parse_hostfile(input));
    let places = accepted(|| rank_file::parse(input));
    for entries in [&list, &file].into_iter().flatten() {
        assert!((1..=MAX_PES).contains(&entries.len()));
        entries.iter().for_each(check_entry);
        entries.iter().take(4).for_each(check_round_trip);
    }
    if let Some(entries) = &file
        && entries.len() <= MAX_ENTRIES_REREAD
        && str::from_utf8(input).is_ok()
    {
        check_other_spellings(text.strip_prefix('\u{feff}').unwrap_or(&text), entries);
    }
    if let Some(places) = &places {
        places.iter().for_each(|place| check_entry(&place.host));
        // A rank file is a hostfile too, with an entry for each PE.
        assert_eq!(file.as_ref().map(Vec::len), Some(places.len()));
    }
    usize::from(list.is_some()) + usize::from(file.is_some()) + usize::from(places.is_some())
}

fn accepted<T>(parse: impl FnOnce() -> Result<T>) -> Option<T> {
    within_memory(MAX_MEMORY, parse).map_err(|error| check_message(&format!("{error:#}"))).ok()
}

fn check_entry(entry: &Entry) {
    // The name goes to a remote shell, which must take it for neither an option nor syntax.
    assert!(entry.name.chars().all(|c| c.is_ascii_alphanumeric() || "-._@:".contains(c)), "{entry:?}");
    assert!(!entry.name.starts_with('-') && !entry.name.rsplit('@').next().unwrap().starts_with('-'), "{entry:?}");
    assert_eq!(entry.name.is_empty(), matches!(entry.kind, Kind::Nth(_) | Kind::Unused(_)), "{entry:?}");
    assert!(entry.limit.is_none_or(|limit| limit <= MAX_PES) && entry.port != Some(0), "{entry:?}");
    if let Slots::Count(slots) = entry.slots {
        assert!(slots <= entry.limit.unwrap_or(MAX_PES), "{entry:?}");
    }
}

/// An entry that is written out in Open MPI's syntax is read as the same.
fn check_round_trip(entry: &Entry) {
    let mut line = match entry.kind {
        Kind::Named => entry.name.clone(),
        Kind::Excluded => format!("^{}", entry.name),
        Kind::Nth(place) => format!("+n{place}"),
        Kind::Unused(None) => "+e".into(),
        Kind::Unused(Some(hosts)) => format!("+e{hosts}"),
    };
    let slots = match entry.slots {
        Slots::Unstated => None,
        Slots::All => Some("auto".into()),
        Slots::Count(slots) => Some(slots.to_string()),
    };
    let limit = entry.limit.filter(|_| slots.is_some());
    let numbers = [limit, entry.port.map(usize::from)].map(|number| number.map(|number| number.to_string()));
    for (key, value) in ["slots", "max_slots", "port"].into_iter().zip([slots].into_iter().chain(numbers)) {
        if let Some(value) = value {
            write!(line, " {key}={value}").unwrap();
        }
    }
    // The longest names leave no room on a line for the longer spelling.
    if entry.name.len() < 900 {
        let expected = Entry { limit, binding: None, cores: None, dialect: None, ..entry.clone() };
        let [again] = &parse_hostfile(line.as_bytes()).expect(&line)[..] else { panic!("{line:?} is not one host") };
        assert_eq!(Entry { dialect: None, ..again.clone() }, expected, "{line:?}");
    }
}

/// The ends of lines, comments and the encoding change nothing, and each line stands by itself.
fn check_other_spellings(text: &str, entries: &[Entry]) {
    let read = |bytes: &[u8]| parse_hostfile(bytes).unwrap_or_else(|error| panic!("{text:?}: {error:#}"));
    assert_eq!(read(text.replace('\n', "\r\n").as_bytes()), entries);
    assert_eq!(read(format!("/* a\nb */ # c\n{text}\n\n// d\n{text}").as_bytes()), [entries, entries].concat());
    let wide: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(&wide), entries);
}

#[test]
fn any_text_names_safe_hosts_or_gets_a_short_error() {
    let inputs = crate::inputs_from(include_str!("../words/hostfiles"), 5000);
    let accepted: usize = inputs.map(|input| check(&input)).sum();
    assert!(accepted > 300, "only {accepted} texts were accepted");
}

#[test]
fn a_name_cannot_steer_the_terminal_through_an_error() {
    for text in ["\x1b[2J slots=x", "\0 slots=2 max_slots=1"] {
        assert_eq!(check(text.as_bytes()), 0);
    }
}

/// A list's item may be longer than an entry, which is more than a search with short inputs reaches.
#[test]
fn long_items_are_read_or_refused_in_bounded_memory() {
    let (long, numbers) = ("a".repeat(100_000), (0..2000).map(|number| number.to_string()).collect::<Vec<_>>());
    assert_eq!(check(format!("a[{}]:2", numbers.join(",")).as_bytes()), 1);
    for text in [format!("{long}[1-65536]"), format!("a[1-65536]{long}"), format!("{long}[")] {
        assert_eq!(check(text.as_bytes()), 0);
    }
}
