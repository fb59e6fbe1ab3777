//! Shortens long values. The names of a host's endpoints, and the interfaces of a cluster's hosts, are mostly alike.

use crate::Error;

const PLAIN: u8 = 0;
const DEFLATED: u8 = 1;

/// The result is never empty.
pub fn pack(value: &[u8]) -> Vec<u8> {
    #[cfg(feature = "compression")]
    {
        /// Shorter values would gain nothing worth the compressor's start.
        const SHORTEST_DEFLATED: usize = 512;
        const LEVEL: u8 = 3;
        if value.len() >= SHORTEST_DEFLATED {
            return [vec![DEFLATED], miniz_oxide::deflate::compress_to_vec(value, LEVEL)].concat();
        }
    }
    [&[PLAIN], value].concat()
}

pub fn unpack(packed: &[u8]) -> Result<Vec<u8>, Error> {
    match packed {
        [PLAIN, value @ ..] => Ok(value.to_vec()),
        #[cfg(feature = "compression")]
        [DEFLATED, value @ ..] => {
            /// Several times the address book of the largest job.
            const LONGEST: usize = 256 << 20;
            miniz_oxide::inflate::decompress_to_vec_with_limit(value, LONGEST).map_err(|_| Error::unreadable())
        }
        #[cfg(not(feature = "compression"))]
        [DEFLATED, ..] => {
            Err(Error::new("another PE deflates what it publishes: build with the feature `compression`"))
        }
        _ => Err(Error::unreadable()),
    }
}
