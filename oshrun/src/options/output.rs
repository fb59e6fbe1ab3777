//! Where the PEs' output goes, and what starts its lines.

use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use clap::{ArgAction, Args};

use super::policy::choose_name;

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub struct OutputOptions {
    /// Starts each line with its PE's number
    #[arg(long, short_alias = 'l', alias = "prepend-rank")]
    tag_output: bool,

    /// Starts each line with the date and time
    #[arg(long)]
    timestamp_output: bool,

    /// Starts each line with this text, in which %r is the PE, %h its host and %t the seconds since the start
    #[arg(long, value_name = "PATTERN")]
    prepend_pattern: Option<Pattern>,

    /// Also writes FOLDER/1/rank.PE/stdout and stderr. With :nocopy, writes only those
    #[arg(long, alias = "output-directory", value_name = "FOLDER")]
    output_filename: Option<String>,

    /// Writes standard output to these files instead, such as out.%r
    #[arg(long, alias = "outfile", value_name = "PATTERN")]
    outfile_pattern: Option<Pattern>,

    /// The same for standard error
    #[arg(long, alias = "errfile", value_name = "PATTERN")]
    errfile_pattern: Option<Pattern>,

    /// Sends standard error wherever standard output goes
    #[arg(long)]
    merge_stderr_to_stdout: bool,

    /// Open MPI 5's spelling of the above, such as `tag,dir=logs:nocopy`.
    #[arg(long, hide = true, value_delimiter = ',', action = ArgAction::Append)]
    output: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Style {
    pub prefix: Pattern,
    /// The files for standard output and for standard error.
    pub files: [Option<Pattern>; 2],
    /// Whether what goes to a file goes to our own stream too.
    pub copies: bool,
    pub merges: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pattern(pub Vec<Field>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field {
    Text(String),
    Rank,
    /// With as many digits as the number of PEs.
    PaddedRank,
    Host,
    /// The host's place among the job's hosts.
    HostNumber,
    Seconds,
    Date,
}

fn text(text: &str) -> Field {
    Field::Text(text.into())
}

impl FromStr for Pattern {
    type Err = anyhow::Error;

    fn from_str(mut rest: &str) -> Result<Pattern> {
        let mut fields = Vec::new();
        while let Some((before, after)) = rest.split_once('%') {
            let mut letters = after.chars();
            let field = match letters.next() {
                Some('r') => Field::Rank,
                Some('h') => Field::Host,
                Some('p') => Field::HostNumber,
                Some('t') => Field::Seconds,
                // MPICH's process group. Only a job that spawns has a second.
                Some('g') => text("0"),
                Some('%') => text("%"),
                _ => bail!("after % comes r (the PE), h (its host), p (the host's number), t (seconds) or %"),
            };
            fields.extend([text(before), field]);
            rest = letters.as_str();
        }
        fields.push(text(rest));
        Ok(Pattern(fields))
    }
}

impl OutputOptions {
    pub fn style(&self) -> Result<Style> {
        let mut style = Style { merges: self.merge_stderr_to_stdout, copies: true, ..Style::default() };
        let (mut tags, mut dates) = (self.tag_output, self.timestamp_output);
        let folder = self.output_filename.iter().map(|folder| format!("directory={folder}"));
        for whole in folder.chain(self.output.iter().cloned()) {
            let (mut directive, mut job) = (whole.as_str(), "/1");
            // A colon that no qualifier follows belongs to the path.
            loop {
                let (rest, word) = directive.rsplit_once([':', ',']).unwrap_or(("", directive));
                match word.to_ascii_lowercase().as_str() {
                    "nocopy" => style.copies = false,
                    "nojobid" => job = "",
                    "copy" | "raw" => {}
                    _ => break,
                }
                directive = rest;
            }
            let (key, path) = directive.split_once('=').unwrap_or((directive, ""));
            let names = ["tag", "tag-detailed", "tag-fullname", "rank", "timestamp", "merge-stderr-to-stdout"];
            let files = |stem: String, endings: [&str; 2]| {
                endings.map(|ending| Some(Pattern(vec![text(&stem), Field::PaddedRank, text(ending)])))
            };
            match choose_name(key, &[&names[..], &["directory", "filename"]].concat()) {
                Some("directory" | "filename") if path.is_empty() => bail!("the path for the PEs' output is empty"),
                Some("directory") => style.files = files(format!("{path}{job}/rank."), ["/stdout", "/stderr"]),
                Some("filename") => style.files = files(format!("{path}."), [".out", ".err"]),
                Some("timestamp") => dates = true,
                Some("merge-stderr-to-stdout") => style.merges = true,
                Some(_) => tags = true,
                None if directive.is_empty() => {}
                None => bail!("--output takes tag, timestamp, merge, dir=FOLDER or file=NAME, not {whole:?}"),
            }
        }
        let patterns = [self.outfile_pattern.clone(), self.errfile_pattern.clone()];
        if patterns.iter().any(Option::is_some) {
            ensure!(style.files == [None, None], "give either a folder or patterns for the PEs' output");
            let has_time = patterns.iter().flatten().any(|pattern| pattern.0.contains(&Field::Seconds));
            ensure!(!has_time, "%t can start a line, but cannot name a file");
            (style.files, style.copies) = (patterns, false);
        }
        if style.merges {
            style.files[1] = style.files[0].clone();
        }
        if dates {
            style.prefix.0.extend([Field::Date, text(" ")]);
        }
        match &self.prepend_pattern {
            Some(pattern) => style.prefix.0.extend(pattern.0.iter().cloned()),
            None if tags => style.prefix.0.extend([text("["), Field::Rank, text("] ")]),
            None => {}
        }
        Ok(style)
    }
}
