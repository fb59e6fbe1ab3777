//! What the root and the agents say to each other, and what comes before it from a remote login.

use oshrun::framing::{decode, decode_login_line, encode, encode_greeting};
use oshrun::protocol::{Greeting, ToAgent, ToRoot};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{check_message, within_memory};

/// Serde believes a list's stated length up to 1 MiB, and lists nest. After that, an element of one byte may take this
/// many in memory.
const MEMORY_AHEAD: usize = 4 << 20;
const MEMORY_FOR_A_BYTE: usize = 256;
/// An error may hold a backtrace.
const MEMORY_FOR_AN_ERROR: usize = 64 << 10;

/// Takes the input for a stream of messages in each direction, for the body of one, and for a login's output. Returns
/// how many messages and greetings it holds.
pub fn check(input: &[u8]) -> usize {
    let framed = [&(input.len() as u32).to_le_bytes(), input].concat();
    let messages = [input, &framed].map(|stream| check_stream::<ToAgent>(stream) + check_stream::<ToRoot>(stream));

    let plain = encode_greeting(&Greeting::Plain);
    let mark = &plain[..=plain.rfind(' ').expect("a space ends the mark")];
    let marked = format!("{mark}{}\n", hex::encode(input));
    messages.iter().sum::<usize>() + check_login(input) + check_login(marked.as_bytes())
}

fn check_stream<M: Serialize + DeserializeOwned>(mut stream: &[u8]) -> usize {
    let mut count = 0;
    loop {
        match within_memory(MEMORY_AHEAD + MEMORY_FOR_A_BYTE * stream.len(), || decode::<M>(stream)) {
            Ok(Some((message, length))) => {
                assert!(matches!(decode::<M>(&stream[..length - 1]), Ok(None)), "part of a message was taken for one");
                let encoded = encode(&message);
                assert!(encoded.len() <= length);
                let (again, taken) = decode::<M>(&encoded).unwrap().expect("our own message is whole");
                assert!(taken == encoded.len() && encode(&again) == encoded);
                stream = &stream[length..];
                count += 1;
            }
            Ok(None) => return count,
            Err(error) => {
                check_message(&format!("{error:#}"));
                return count;
            }
        }
    }
}

fn check_login(mut output: &[u8]) -> usize {
    let mut count = 0;
    loop {
        match within_memory(MEMORY_FOR_AN_ERROR + 4 * output.len(), || decode_login_line(output)) {
            Ok(Some(line)) => {
                let (bytes, rest) = output.split_at(line.length);
                assert_eq!(bytes.iter().position(|&byte| byte == b'\n'), Some(line.length - 1));
                assert!(bytes.starts_with(line.noise) && !line.noise.contains(&0));
                assert_eq!(line.greeting.is_none(), line.noise.len() == line.length - 1);
                if let Some(greeting) = &line.greeting {
                    let again = [line.noise, encode_greeting(greeting).as_bytes()].concat();
                    let again = decode_login_line(&again).unwrap().expect("our own line is whole");
                    assert_eq!((again.noise, again.greeting.as_ref()), (line.noise, Some(greeting)));
                    count += 1;
                }
                output = rest;
            }
            Ok(None) => {
                assert!(!output.contains(&b'\n'));
                return count;
            }
            Err(error) => {
                check_message(&format!("{error:#}"));
                return count;
            }
        }
    }
}

#[test]
fn any_bytes_are_messages_that_survive_the_wire_or_a_short_error() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..5000 {
        // Past the first byte, which names the kind of message, small numbers make valid lengths and options.
        let bound = |i| if i == 0 { 17 } else { [1, 2, 2, 3, 11, 255][i % 6] };
        let input: Vec<_> = (0..random.usize(..60)).map(|i| random.u8(..bound(i))).collect();
        accepted += check(&input);
    }
    assert!(accepted > 2000, "only {accepted} messages were accepted");
}

#[test]
fn a_list_that_claims_more_than_its_message_holds_takes_little_memory() {
    for kind in 0..17 {
        for fields in 0..8 {
            check(&[&[kind], &[0; 8][..fields], &[0xff; 8], &[0x7f]].concat());
        }
    }
}
