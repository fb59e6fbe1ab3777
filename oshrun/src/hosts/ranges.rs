//! Ranges of numbers, alone as in `0-3,8` and in names as in `node[01-04,07]`.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};

use super::MAX_ENTRY_BYTES;

const MAX_NAMES: usize = 1 << 16;
const MAX_BRACKETS: usize = 8;
const MAX_RANGE_BYTES: usize = 32;

/// The items between commas and spaces that are outside brackets.
pub fn split_list(list: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    let is_gap = move |c: char| {
        is_inside = c == '[' || (is_inside && c != ']');
        !is_inside && (c == ',' || c.is_whitespace())
    };
    list.split(is_gap).filter(|item| !item.is_empty())
}

/// Reads `7` or `0-3`.
pub fn parse_range(text: &str) -> Result<RangeInclusive<usize>> {
    let number = |digits: &str| digits.parse::<u32>().ok().filter(|_| !digits.starts_with('+'));
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = number(first).zip(number(last)).filter(|(first, last)| first <= last);
    let (first, last) = range.with_context(|| format!("{text:?} is not a number or a rising range, such as 0-3"))?;
    Ok(first as usize..=last as usize)
}

/// Writes out `rack[1-2]n[01-04]`. The last brackets vary fastest, and a range keeps the width of its first number.
pub fn expand(pattern: &str) -> Result<Vec<String>> {
    let parts: Vec<(&str, &str)> = pattern
        .split('[')
        .skip(1)
        .map(|part| part.split_once(']'))
        .collect::<Option<_>>()
        .context("a bracket is not closed")?;
    ensure!(parts.len() <= MAX_BRACKETS, "a name has more than the limit of {MAX_BRACKETS} pairs of brackets");
    let stem = pattern.split('[').next().unwrap_or_default();
    let items = || parts.iter().flat_map(|(inside, _)| inside.split(','));
    let length = stem.len() + parts.iter().map(|(_, after)| after.len()).sum::<usize>();
    ensure!(length <= MAX_ENTRY_BYTES, "longer than the limit of {MAX_ENTRY_BYTES} bytes");
    ensure!(items().all(|item| item.len() <= MAX_RANGE_BYTES), "brackets hold numbers and ranges, such as [01-04,07]");
    let mut names = vec![stem.to_owned()];
    for (inside, after) in &parts {
        let mut endings = Vec::new();
        for item in inside.split(',') {
            let range = parse_range(item).with_context(|| format!("the brackets after {stem:?}"))?;
            let count = (endings.len() + range.clone().count()).saturating_mul(names.len());
            ensure!(count <= MAX_NAMES, "the brackets after {stem:?} name more than the limit of {MAX_NAMES} hosts");
            let width = item.find('-').unwrap_or(item.len());
            endings.extend(range.map(|number| format!("{number:0width$}{after}")));
        }
        names = names.iter().flat_map(|name| endings.iter().map(move |ending| format!("{name}{ending}"))).collect();
    }
    Ok(names)
}
