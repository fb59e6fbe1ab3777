//! Sets of PEs, which are short to send and to read when they are regular.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

const MAX_RUNS_SHOWN: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeSet(Vec<Run>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Run {
    first: usize,
    step: usize,
    len: usize,
}

impl PeSet {
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|run| (0..run.len).map(|index| run.first + index * run.step))
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|run| run.len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<usize> for PeSet {
    fn from_iter<I: IntoIterator<Item = usize>>(pes: I) -> Self {
        let mut pes: Vec<usize> = pes.into_iter().collect();
        pes.sort_unstable();
        pes.dedup();
        let (mut runs, mut rest) = (Vec::new(), &pes[..]);
        while let Some(&first) = rest.first() {
            let step = rest.get(1).map_or(1, |second| second - first);
            let len = 1 + rest.windows(2).take_while(|pair| pair[1] - pair[0] == step).count();
            let len = if step == 1 || len > 3 { len } else { 1 };
            runs.push(Run { first, step, len });
            rest = &rest[len..];
        }
        Self(runs)
    }
}

/// Such as `PE 3` or `PEs 0-2,8,10,...,254`.
impl Display for PeSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.len() == 1 { "PE" } else { "PEs" })?;
        for (index, &Run { first, step, len }) in self.0.iter().take(MAX_RUNS_SHOWN).enumerate() {
            let last = first + (len - 1) * step;
            write!(f, "{}{first}", if index == 0 { ' ' } else { ',' })?;
            match (len, step) {
                (1, _) => {}
                (_, 1) => write!(f, "-{last}")?,
                _ => write!(f, ",{},...,{last}", first + step)?,
            }
        }
        match self.0.iter().skip(MAX_RUNS_SHOWN).map(|run| run.len).sum() {
            0usize => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_keep_their_members_and_read_briefly() {
        let cases: [(Vec<usize>, &str); 4] = [
            (vec![3], "PE 3"),
            (vec![0, 2, 3, 4, 9], "PEs 0,2-4,9"),
            ((1..256).step_by(2).collect(), "PEs 1,3,...,255"),
            ((2..14).map(|n| n * n).collect(), "PEs 4,9,16,25,36,49,64,81 and 4 more"),
        ];
        for (pes, text) in cases {
            let set: PeSet = pes.iter().rev().copied().collect();
            assert_eq!((set.iter().collect::<Vec<_>>(), set.to_string()), (pes, text.into()));
        }
    }
}
