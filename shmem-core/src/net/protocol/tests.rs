//! Two ends driven by hand, over a wire that delays, reorders and loses what the test says.

use fastrand::Rng;

use super::*;

const TICK: Duration = Duration::from_millis(250);
const TIMEOUT: Duration = Duration::from_secs(2);

/// A request's body is a word, and its reply is that word's complement.
struct End {
    connection: Connection<u64>,
    /// What it has sent and the other end has not been given.
    wire: Vec<Vec<u64>>,
    /// How many requests with a body it has sent. Each has the count so far as its word.
    words: u64,
    executed: Vec<u64>,
    replies: Vec<u64>,
}

impl End {
    fn send(&mut self, header: Header, body: &[u64]) {
        self.wire.push([&header.words(), body].concat());
    }

    fn request(&mut self, fetches: bool, confirm: bool) {
        self.words += 1;
        let header = self.connection.request(fetches.then_some((8, self.words)), confirm);
        self.send(header, &[self.words]);
    }

    fn transmit(&mut self) {
        if let Some(header) = self.connection.poll_transmit() {
            self.send(header, &[]);
        }
    }

    fn has_room(&mut self, scarce: bool) -> bool {
        let has_room = self.connection.has_room(scarce);
        self.transmit();
        has_room
    }

    fn receive(&mut self, message: Vec<u64>) {
        let (header, body) = Header::split(&message).unwrap();
        let mut next = match self.connection.receive(header, &message) {
            Arrival::Request => Some(message),
            Arrival::Reply(word) => {
                assert_eq!(body, [!word]);
                return self.replies.push(word);
            }
            Arrival::Nothing => None,
        };
        while let Some(message) = next {
            let (header, body) = Header::split(&message).unwrap();
            self.executed.extend(body);
            let response = self.connection.carried_out();
            if header.wants_response() {
                let reply: Vec<u64> = body.iter().map(|word| !word).take(header.reply_len(64).unwrap() / 8).collect();
                self.send(response, &reply);
            }
            next = self.connection.take_early();
        }
    }

    fn is_broken(&mut self, now: Duration) -> bool {
        let deadline = self.connection.watch(now, TIMEOUT);
        self.transmit();
        deadline.is_some_and(|deadline| deadline <= now)
    }
}

struct Pair([End; 2]);

impl Pair {
    fn new() -> Self {
        Self([0, 1].map(|me| End {
            connection: Connection::new(7, me),
            wire: Vec::new(),
            words: 0,
            executed: Vec::new(),
            replies: Vec::new(),
        }))
    }

    fn deliver(&mut self, from: usize, index: usize) {
        let message = self.0[from].wire.remove(index);
        self.0[1 - from].receive(message);
    }

    /// Delivers everything in order, and returns how many messages that was.
    fn drain(&mut self) -> usize {
        let mut count = 0;
        while let Some(from) = (0..2).find(|&from| !self.0[from].wire.is_empty()) {
            self.deliver(from, 0);
            count += 1;
        }
        count
    }

    /// Both ends send what they may, and messages arrive in any order. Returns how many requests fetched.
    fn jumble(&mut self, rng: &mut Rng, steps: usize) -> usize {
        let mut fetches = 0;
        for _ in 0..steps {
            let side = rng.usize(..2);
            let end = &mut self.0[side];
            if rng.bool() && !end.wire.is_empty() {
                let index = rng.usize(..end.wire.len());
                self.deliver(side, index);
            } else if end.has_room(rng.u8(..8) == 0) {
                assert!(end.connection.sent() - end.connection.settled() < WINDOW);
                let is_fetch = rng.u8(..4) == 0;
                end.request(is_fetch, rng.u8(..8) == 0);
                fetches += usize::from(is_fetch);
            }
            assert!(self.0[side].connection.settled() <= self.0[1 - side].connection.received, "settled too soon");
        }
        fetches
    }

    /// The time at which an end first finds the connection broken, if `traffic` runs between the looks.
    fn time_of_break(&mut self, mut traffic: impl FnMut(&mut Self)) -> Option<Duration> {
        (0..100).map(|tick| tick * TICK).find(|&now| {
            traffic(self);
            self.0[0].is_broken(now) | self.0[1].is_broken(now)
        })
    }
}

#[test]
fn requests_are_carried_out_once_and_in_order_however_they_overtake() {
    for seed in 0..200 {
        let mut pair = Pair::new();
        let fetches = pair.jumble(&mut Rng::with_seed(seed), 500);
        assert_eq!(pair.time_of_break(|pair| _ = pair.drain()), None, "seed {seed}");
        let [a, b] = &pair.0;
        for (sender, receiver) in [(a, b), (b, a)] {
            assert!(sender.words > 10 && receiver.executed.iter().copied().eq(1..=sender.words), "seed {seed}");
            assert_eq!((sender.connection.settled(), receiver.connection.early_count()), (sender.connection.sent(), 0));
        }
        assert_eq!(a.replies.len() + b.replies.len(), fetches, "seed {seed}");
    }
}

#[test]
fn a_request_is_not_settled_before_an_earlier_reply_has_come() {
    let mut pair = Pair::new();
    pair.0[0].request(true, false);
    pair.0[0].request(false, true);
    pair.deliver(0, 1);
    assert!(pair.0[1].executed.is_empty() && pair.0[1].wire.is_empty());
    pair.deliver(0, 0);
    pair.deliver(1, 1);
    assert_eq!(pair.0[0].connection.settled(), 0);
    pair.deliver(1, 0);
    assert_eq!((pair.0[0].connection.settled(), &pair.0[0].replies[..]), (2, &[1][..]));
}

#[test]
fn a_repeated_request_is_not_carried_out_again() {
    let mut pair = Pair::new();
    pair.0[0].request(false, false);
    pair.0[0].wire.extend_from_within(..);
    assert_eq!((pair.drain(), &pair.0[1].executed[..]), (2, &[1][..]));
}

#[test]
fn a_sender_stops_at_the_window_and_is_always_let_go_again() {
    for (scarce, window) in [(false, WINDOW), (true, 1)] {
        let mut pair = Pair::new();
        for round in 1..=20 {
            while pair.0[0].has_room(scarce) {
                pair.0[0].request(false, false);
            }
            assert_eq!(pair.0[0].words, round * window);
            let on_the_wire = pair.0[0].wire.len();
            assert!(!pair.0[0].has_room(scarce) && pair.0[0].wire.len() == on_the_wire, "asking again sends nothing");
            pair.drain();
        }
    }
}

#[test]
fn a_stream_costs_one_response_in_half_a_window_and_taking_turns_costs_none() {
    for (senders, messages) in [(1, 80 + 80 / (WINDOW as usize / 2)), (2, 80)] {
        let mut pair = Pair::new();
        let mut turn = |turn: usize| {
            pair.0[turn % senders].request(false, false);
            pair.drain()
        };
        assert_eq!((0..80).map(&mut turn).sum::<usize>(), messages);
    }
}

#[test]
fn a_lost_request_or_reply_breaks_the_connection_however_much_else_arrives() {
    let mut losses = 0;
    for seed in 0..200 {
        let (mut pair, mut rng) = (Pair::new(), Rng::with_seed(seed));
        pair.jumble(&mut rng, 100);
        let wire = &mut pair.0[rng.usize(..2)].wire;
        // A response with no reply may be lost unnoticed, as any later message says as much.
        let matters = |message: &Vec<u64>| message.len() > Header::WORDS;
        let Some(lost) = rng.choice((0..wire.len()).filter(|&index| matters(&wire[index])).collect::<Vec<_>>()) else {
            continue;
        };
        wire.remove(lost);
        losses += 1;
        let broken_at = pair.time_of_break(|pair| {
            pair.0.iter_mut().for_each(|end| end.request(false, true));
            pair.drain();
        });
        assert_eq!(broken_at, Some(TIMEOUT), "seed {seed}");
        for end in &pair.0 {
            assert!(end.executed.iter().copied().eq(1..=end.executed.len() as u64), "seed {seed}");
        }
    }
    assert!(losses > 100);
}

#[test]
fn a_silent_peer_times_out_only_if_it_owes_an_answer() {
    let mut pair = Pair::new();
    assert_eq!(pair.0[0].connection.watch(TICK, TIMEOUT), None);
    assert_eq!(pair.time_of_break(|_| {}), None);
    pair.0[0].request(false, false);
    assert_eq!(pair.time_of_break(|_| {}), Some(TIMEOUT));
}

#[test]
fn a_slow_peer_that_shows_life_does_not_time_out() {
    let mut pair = Pair::new();
    pair.0[0].request(true, false);
    pair.0[0].connection.transfer_started();
    for tick in 0..100 {
        pair.0[1].connection.count_unseen(MAX_RMA_LEN / 4);
        pair.0[1].transmit();
        if !pair.0[1].wire.is_empty() {
            pair.deliver(1, 0);
        }
        assert!(!pair.0[0].is_broken(tick * TICK));
    }
}

#[test]
fn a_lost_completion_of_rma_times_out_although_the_peer_talks() {
    for (is_lost, broken_at) in [(true, Some(TICK + TIMEOUT)), (false, None)] {
        let mut pair = Pair::new();
        pair.0[0].connection.transfer_started();
        let traffic = |pair: &mut Pair| {
            if !is_lost {
                pair.0[0].connection.transfer_started();
                pair.0[0].connection.transfer_finished();
            }
            pair.0[1].request(true, false);
            pair.drain();
        };
        assert_eq!(pair.time_of_break(traffic), broken_at);
    }
}
