//! Compares what a command prints with what a page shows.

use regex_lite::Regex;

/// A number, with any unit of time or size.
const FIGURE: &str = r"\b(0x[0-9a-f]+|[0-9]+([.,][0-9]+)*)( ?([nuµm]?s|[KMGT]iB|B)\b)?";
/// `srun` says this when Slurm is still clearing up after the command before.
const QUEUED: &str = r"(?m)^srun: job [0-9]+ (queued and waiting for|has been allocated) resources$";

pub struct Expected {
    pub output: String,
    pub status: String,
    pub figures_vary: bool,
}

impl Expected {
    /// PEs print in any order, so lines match in any order. `...` stands for any text, and alone for further lines.
    pub fn matches(&self, output: &str) -> bool {
        let output = Regex::new(QUEUED).unwrap().replace_all(output, "");
        let (mut wanted, mut printed) = (self.lines(&self.output), self.lines(&output));
        let is_open = wanted.iter().any(|line| line == "...");
        wanted.retain(|line| line != "...");
        // The most exact lines choose first.
        wanted.sort_by_key(|line| (line.contains("..."), std::cmp::Reverse(line.len())));
        let all_found = wanted.iter().all(|line| {
            let parts: Vec<_> = line.split("...").map(regex_lite::escape).collect();
            let pattern = Regex::new(&format!("^{}$", parts.join(".*"))).unwrap();
            printed.iter().position(|line| pattern.is_match(line)).map(|index| printed.remove(index)).is_some()
        });
        all_found && (is_open || printed.is_empty())
    }

    /// Without the spaces that line up columns.
    fn lines(&self, text: &str) -> Vec<String> {
        let text = if self.figures_vary { Regex::new(FIGURE).unwrap().replace_all(text, "#") } else { text.into() };
        let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
        lines.filter(|line| !line.is_empty()).collect()
    }
}

#[test]
fn output_matches_only_as_far_as_the_page_allows() {
    let matches = |shown: &str, figures_vary, printed| {
        Expected { output: shown.into(), status: "0".into(), figures_vary }.matches(printed)
    };
    assert!(matches("PE ...\nPE 0", false, "PE  0\nPE 1") && matches("a\n...", false, "b\na"));
    assert!(matches("took 1.5 ms at 0x1f", true, "took 900 µs at 0xa0"));
    assert!(matches("a", false, "srun: job 3 queued and waiting for resources\na"));
    for (shown, printed) in [("a", "a\na"), ("a\na", "a"), ("a\n...", "b"), ("1 ms", "2 ms"), ("a.c", "abc"), ("", "a")]
    {
        assert!(!matches(shown, false, printed), "{shown:?} matched {printed:?}");
    }
}
