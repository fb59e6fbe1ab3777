//! Ranges of numbers, alone as in `0-3,8` and in names as in `node[01-04,07]`.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};

const MAX_NAMES: usize = 1 << 16;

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
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('[') {
        let (inside, after) = after.split_once(']').with_context(|| format!("{pattern:?} has no closing bracket"))?;
        let mut endings = Vec::new();
        for item in inside.split(',') {
            let range = parse_range(item).with_context(|| format!("the brackets of {pattern:?}"))?;
            let count = (endings.len() + range.clone().count()).saturating_mul(names.len());
            ensure!(count <= MAX_NAMES, "{pattern:?} stands for more than the limit of {MAX_NAMES} hosts");
            let width = item.find('-').unwrap_or(item.len());
            endings.extend(range.map(|number| format!("{before}{number:0width$}")));
        }
        names = names.iter().flat_map(|name| endings.iter().map(move |ending| format!("{name}{ending}"))).collect();
        rest = after;
    }
    names.iter_mut().for_each(|name| name.push_str(rest));
    Ok(names)
}
