//! The lines of PMI-1.

use pmi::wire::{Request, field};

use crate::check_message;

/// Reads the input as the agent does, and returns how many of its lines are requests.
pub fn check(input: &[u8]) -> usize {
    let lines = input.split_inclusive(|&byte| byte == b'\n').map(String::from_utf8_lossy);
    lines.filter(|line| check_line(line)).count()
}

fn check_line(line: &str) -> bool {
    let pairs: Vec<_> = line.split([' ', '\t', '\n', '\x0c', '\r']).filter_map(|word| word.split_once('=')).collect();
    for key in pairs.iter().take(8).map(|pair| pair.0).chain(["cmd", "rc", "value"]) {
        assert_eq!(field(line, key), pairs.iter().find(|pair| pair.0 == key).map(|pair| pair.1));
    }
    match Request::parse(line) {
        Ok(request) => {
            let written = request.to_string();
            assert_eq!(Request::parse(&written), Ok(request));
            assert_eq!(field(&written, "cmd"), field(line, "cmd"));
            assert_eq!(written.find('\n'), Some(written.len() - 1), "a request is one line");
            assert!(written.len() <= line.len() + 64);
            true
        }
        Err(error) => {
            check_message(&error.0);
            false
        }
    }
}

#[test]
fn any_line_is_a_request_that_survives_the_wire_or_a_short_error() {
    let requests: usize = crate::inputs_from(include_str!("../words/pmi"), 20_000).map(|input| check(&input)).sum();
    assert!(requests > 500, "only {requests} lines were requests");
}
