//! The values that travel in PMI's lines: in pieces through a launcher's table, or in `oshrun`'s pool.

use pmi::text::{self, TextStore};
use pmi::wire::{MAX_LINE, Request};
use pmi::{Error, Gather, Speakers, pool, store};

use crate::check_message;

/// The best that deflate can do.
const MAX_COMPRESSION: usize = 1032;
/// Slurm's limit on a value.
const LONGEST_PIECE: usize = 1023;

/// Takes the input for a value to send, and then for what a launcher answers. Returns how many readings accept it.
pub fn check(input: &[u8]) -> usize {
    check_round_trips(input);
    let text = String::from_utf8_lossy(input);
    let lines: Vec<_> = text.lines().map(str::to_owned).collect();
    let joined = text::join(|index| lines.get(index).cloned().ok_or_else(Error::unreadable));
    // Text seldom decodes by chance, so the table also gets the input's parts as well-formed pieces.
    let parts = input.split(|&byte| byte == 0xff).take(40).flat_map(text::pieces).collect();
    [
        is_accepted(pool::parse(input), input.len()),
        is_accepted(joined.map(|value| vec![value]), MAX_COMPRESSION * input.len()),
        is_accepted(gather_from(lines), MAX_COMPRESSION * input.len()),
        is_accepted(gather_from(parts), input.len()),
    ]
    .into_iter()
    .filter(|&is_accepted| is_accepted)
    .count()
}

fn is_accepted(outcome: Result<Vec<Vec<u8>>, Error>, most_bytes: usize) -> bool {
    match &outcome {
        Ok(values) => assert!(values.len() <= most_bytes && values.iter().map(Vec::len).sum::<usize>() <= most_bytes),
        Err(error) => check_message(&error.0),
    }
    outcome.is_ok()
}

fn check_round_trips(value: &[u8]) {
    let pieces = text::pieces(value);
    for piece in &pieces {
        assert!(piece.len() <= LONGEST_PIECE && piece.bytes().all(|c| c.is_ascii_graphic() && !b"=;".contains(&c)));
    }
    assert_eq!(text::join(|index| Ok(pieces[index].clone())).as_deref(), Ok(value));

    let gather = Gather { round: 0, speakers: Speakers::Known(&[7]), mine: Some(value), listens: true };
    assert_eq!(pool::all_gather(&mut Echo(Vec::new()), 7, &gather), Ok(vec![value.to_vec()]));
}

/// A pool that gives back what it was sent, in reverse order.
struct Echo(Vec<String>);

impl pool::Pool for Echo {
    fn share(&mut self, word: &str) -> Result<(), Error> {
        let line = Request::Share { value: word }.to_string();
        assert!(line.len() <= MAX_LINE);
        assert_eq!(Request::parse(&line), Ok(Request::Share { value: word }));
        self.0.insert(0, format!("{word}\n"));
        Ok(())
    }

    fn fence(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn collect(&mut self) -> Result<Vec<u8>, Error> {
        Ok(self.0.concat().into_bytes())
    }
}

/// The all-gather of a rank that reads at two levels of the tree.
fn gather_from(answers: Vec<String>) -> Result<Vec<Vec<u8>>, Error> {
    let gather = Gather { round: 0, speakers: Speakers::Unknown { run: 0..1 }, mine: None, listens: true };
    store::all_gather(&mut Script(answers.into_iter()), 0, 40, &gather)
}

/// A table that gives these answers in turn, whatever the keys.
struct Script(std::vec::IntoIter<String>);

impl TextStore for Script {
    fn put(&mut self, _key: &str, value: &str) -> Result<(), Error> {
        assert!(value.len() <= LONGEST_PIECE);
        Ok(())
    }

    fn fence(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn get(&mut self, _key: &str) -> Result<Option<String>, Error> {
        Ok(self.0.next())
    }
}

#[test]
fn any_answer_is_a_value_of_bounded_size_or_a_short_error() {
    let accepted: usize = crate::inputs_from(include_str!("../words/pmi"), 5000).map(|input| check(&input)).sum();
    assert!(accepted > 100, "only {accepted} answers were accepted");
}

#[test]
fn long_values_survive_both_routes() {
    let mut random = fastrand::Rng::with_seed(1);
    for len in [511, 512, 671, 672, 673, MAX_LINE / 2, MAX_LINE / 2 + 1, 3 * MAX_LINE] {
        check_round_trips(&vec![0; len]);
        check_round_trips(&(0..len).map(|_| random.u8(..)).collect::<Vec<_>>());
    }
}
