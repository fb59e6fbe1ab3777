//! A connection that hears any series of headers.

use std::collections::BTreeSet;

use crate::net::protocol::{Arrival, Connection, Header, MAX_LEAD, RESPONSE};

const MAX_MESSAGE: usize = 4096;

/// Returns how many requests the connection let through. The word in the secret's place says what it sends beforehand.
pub fn check_headers(input: &[u8]) -> usize {
    let mut connection = Connection::new(0, 0);
    let (mut arrived, mut unanswered, mut confirmed, mut received) = (BTreeSet::new(), BTreeSet::new(), 0, 0);
    for message in super::words(input).chunks(Header::WORDS) {
        let Some((header, _)) = Header::split(message) else { break };
        if header.secret & 1 == 1 {
            let fetch = (header.secret & 2 == 2).then_some(connection.sent() + 1);
            connection.request(fetch.map(|number| (8, number)), false);
            unanswered.extend(fetch);
        }

        let arrival = connection.receive(header, message);
        let answered = if let Arrival::Reply(number) = arrival { Some(number) } else { None };
        let is_awaited = header.kind == RESPONSE && unanswered.remove(&header.number);
        assert_eq!(answered, is_awaited.then_some(header.number));
        confirmed = header.confirms.clamp(confirmed, connection.sent());
        assert_eq!(connection.settled(), unanswered.first().map_or(confirmed, |first| confirmed.min(first - 1)));

        if header.kind != RESPONSE && header.number > received && header.number - received <= MAX_LEAD {
            arrived.insert(header.number);
        }
        let mut next = matches!(arrival, Arrival::Request).then(|| message.to_vec());
        while let Some(request) = next {
            let (header, _) = Header::split(&request).unwrap();
            received += 1;
            assert_eq!((header.number, arrived.pop_first()), (received, Some(received)));
            assert!(header.reply_len(MAX_MESSAGE).is_none_or(|len| Header::LEN + len <= MAX_MESSAGE));
            assert_eq!(connection.carried_out().confirms, received);
            next = connection.take_early();
        }
        assert!(!arrived.contains(&(received + 1)), "a request is stuck");
        assert_eq!(connection.early_count(), arrived.len());
    }
    received as usize
}
