//! A link that hears any series of headers.

use std::collections::BTreeSet;

use shmem_ofi::Address;

use crate::net::link::{Header, Link, MOST_EARLY, RESPONSE};

const LONGEST_MESSAGE: usize = 4096;

/// Returns how many requests the link let through. The word in the secret's place says what the link sends beforehand.
pub fn check_headers(input: &[u8]) -> usize {
    let mut link = Link::new(1, Address::default());
    let (mut arrived, mut unanswered, mut confirmed) = (BTreeSet::new(), BTreeSet::new(), 0);
    for message in super::words(input).chunks(size_of::<Header>() / 8) {
        let Some((header, _)) = Header::split(message) else { break };
        link.sent += header.secret & 1;
        if header.secret & 3 == 3 {
            link.fetching.push_back((link.sent, vec![link.sent]));
            unanswered.insert(link.sent);
        }

        let mut answered = None;
        link.hear(header, |records| {
            answered = Some(records[0]);
            Some(())
        });
        let is_awaited = header.kind == RESPONSE && unanswered.remove(&header.number);
        assert_eq!(answered, is_awaited.then_some(header.number));
        confirmed = header.confirms.clamp(confirmed, link.sent);
        let settled = unanswered.first().map_or(confirmed, |first| confirmed.min(first - 1));
        assert!(link.receipt(settled).is_settled() && !link.receipt(settled + 1).is_settled());
        assert_eq!(link.unsettled(), link.sent - settled);

        if header.kind != RESPONSE && header.number > link.received && header.number - link.received <= MOST_EARLY {
            arrived.insert(header.number);
        }
        let mut next = link.admit(header, message).then(|| message.to_vec());
        while let Some(request) = next {
            let (header, _) = Header::split(&request).unwrap();
            assert_eq!((header.number, arrived.pop_first()), (link.received + 1, Some(header.number)));
            assert!(header.reply_len(LONGEST_MESSAGE).is_none_or(|len| size_of::<Header>() + len <= LONGEST_MESSAGE));
            link.received = header.number;
            next = link.take_early();
        }
        assert!(!arrived.contains(&(link.received + 1)), "a request is stuck");
        assert_eq!(link.early.len(), arrived.len());
    }
    link.received as usize
}
