//! The text of the files that users give the launcher: their size, encoding, line ends and comments.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::MAX_HOSTFILE_BYTES;

/// Reads at most one byte more than [`decode`] takes, so that an endless file is refused quickly.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_HOSTFILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn decode(bytes: &[u8]) -> Result<String> {
    ensure!(bytes.len() <= MAX_HOSTFILE_BYTES, "larger than the limit of {} MiB", MAX_HOSTFILE_BYTES >> 20);
    Ok(encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Calls `read` with each line that holds more than comments, which are `#`, `//` and `/* */`.
pub fn lines(bytes: &[u8], mut read: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let mut open_comment = None;
    for (mut rest, number) in decode(bytes)?.lines().zip(1..) {
        let mut line = String::new();
        loop {
            if open_comment.is_some() {
                let Some((_, after)) = rest.split_once("*/") else { break };
                (rest, open_comment) = (after, None);
            }
            let mut marks = rest.match_indices(['#', '/']).map(|(at, _)| at);
            let mark = marks.find(|&at| ["#", "//", "/*"].iter().any(|mark| rest[at..].starts_with(mark)));
            let (kept, comment) = rest.split_at(mark.unwrap_or(rest.len()));
            line.extend([kept, " "]);
            let Some(inside) = comment.strip_prefix("/*") else { break };
            (rest, open_comment) = (inside, Some(number));
        }
        if !line.trim().is_empty() {
            read(line.trim()).with_context(|| format!("line {number}"))?;
        }
    }
    match open_comment {
        Some(number) => bail!("line {number}: the comment has no `*/`"),
        None => Ok(()),
    }
}
