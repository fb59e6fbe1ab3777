//! How the messages of [`crate::protocol`] lie in a stream of bytes.
//!
//! An agent starts with one line of text, its greeting. Whatever precedes that comes from the login scripts of the remote
//! shell. After it, each message is a length of four bytes and a body.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::protocol::Greeting;

const MAX_MESSAGE: usize = 32 << 20;
const HEADER: usize = size_of::<u32>();

/// The start of a greeting. No login script prints a zero byte.
const MARK: &str = concat!("\0ferrite agent ", env!("CARGO_PKG_VERSION"), " ");
const MAX_LOGIN_LINE: usize = 64 << 10;

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = postcard2::to_extend(message, vec![0; HEADER]).expect("messages hold only plain data");
    let length = (frame.len() - HEADER) as u32;
    frame[..HEADER].copy_from_slice(&length.to_le_bytes());
    frame
}

/// The first message and the number of bytes that it takes, once they are all there.
pub fn decode<M: DeserializeOwned>(bytes: &[u8]) -> Result<Option<(M, usize)>> {
    let Some((&header, rest)) = bytes.split_first_chunk::<HEADER>() else { return Ok(None) };
    let length = u32::from_le_bytes(header) as usize;
    ensure!(length <= MAX_MESSAGE, "a message of {length} bytes is over the limit");
    let Some(body) = rest.get(..length) else { return Ok(None) };
    Ok(Some((postcard2::from_bytes(body)?, HEADER + length)))
}

pub fn encode_greeting(greeting: &Greeting) -> String {
    format!("{MARK}{}\n", hex::encode(postcard2::to_vec(greeting).expect("a greeting holds only plain data")))
}

/// A line that arrives while agents start.
#[derive(Debug, PartialEq, Eq)]
pub struct LoginLine<'a> {
    /// What a login script printed, without a newline.
    pub noise: &'a [u8],
    pub greeting: Option<Greeting>,
    /// The number of bytes that the line takes.
    pub length: usize,
}

/// The first line, once it is whole.
pub fn decode_login_line(bytes: &[u8]) -> Result<Option<LoginLine<'_>>> {
    let Some(end) = bytes.iter().position(|&byte| byte == b'\n') else {
        ensure!(bytes.len() <= MAX_LOGIN_LINE, "the login printed an endless line");
        return Ok(None);
    };
    let (noise, rest) = bytes[..end].split_at(bytes[..end].iter().position(|&byte| byte == 0).unwrap_or(end));
    let parse = || postcard2::from_bytes(&hex::decode(rest.strip_prefix(MARK.as_bytes())?).ok()?).ok();
    let greeting = match rest {
        [] => None,
        _ => Some(parse().context("it is another version of oshrun, or the remote shell changes its bytes")?),
    };
    Ok(Some(LoginLine { noise, greeting, length: end + 1 }))
}
