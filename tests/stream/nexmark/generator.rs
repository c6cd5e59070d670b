//! Generates a stream of people, auctions and bids.
//!
//! Each event is a line of JSON with the fields of its struct, and with a `kind` of `person`, `auction` or `bid`. Times
//! are epoch milliseconds. The workflow files rely on two limits: an event arrives at most 2 seconds after its time,
//! and an auction lasts at most 20 seconds.

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde::Serialize;

const EVENTS: usize = 6_000;
const START: u64 = 1_700_000_000_000;
const MAX_DELAY: u64 = 2_000;
const MAX_AUCTION_LENGTH: u64 = 20_000;

/// Every time is a multiple of this step, so that times often tie or fall on the bound of a window.
const TIME_STEP: u64 = 100;

const PLACES: [(&str, &str); 6] =
    [("Portland", "OR"), ("Boise", "ID"), ("Fresno", "CA"), ("Seattle", "WA"), ("Phoenix", "AZ"), ("Casper", "WY")];

#[derive(Serialize)]
#[serde(tag = "kind", rename = "person")]
pub struct Person {
    pub id: u64,
    pub name: String,
    pub city: &'static str,
    pub state: &'static str,
    pub time: u64,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename = "auction")]
pub struct Auction {
    pub id: u64,
    pub seller: u64,
    pub category: u64,
    pub time: u64,
    pub expires: u64,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename = "bid")]
pub struct Bid {
    pub auction: u64,
    pub bidder: u64,
    pub price: u64,
    pub time: u64,
}

/// One stream of events. Each list is in time order.
#[derive(Default)]
pub struct Events {
    pub people: Vec<Person>,
    pub auctions: Vec<Auction>,
    pub bids: Vec<Bid>,
    /// All events, in the order of their arrival.
    pub json_lines: String,
}

impl Events {
    pub fn generate(seed: u8) -> Self {
        let mut random = Random(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]));
        let mut events = Self::default();
        let mut arrivals = Vec::new();
        let mut time = START;
        for _ in 0..EVENTS {
            time += random.millis_up_to(2 * TIME_STEP);
            let line = match random.below(20) {
                0..2 => add(events.new_person(time, &mut random), &mut events.people),
                2..5 => add(events.new_auction(time, &mut random), &mut events.auctions),
                _ => add(events.new_bid(time, &mut random), &mut events.bids),
            };
            arrivals.push((time + random.millis_up_to(MAX_DELAY), line));
        }
        arrivals.sort_by_key(|(arrival, _)| *arrival);
        events.json_lines = arrivals.into_iter().map(|(_, line)| line + "\n").collect();
        events
    }

    fn new_person(&self, time: u64, random: &mut Random) -> Person {
        let id = self.people.len() as u64;
        let (city, state) = PLACES[random.below(PLACES.len() as u64) as usize];
        Person { id, name: format!("Person {id}"), city, state, time }
    }

    fn new_auction(&self, time: u64, random: &mut Random) -> Auction {
        // Nexmark does not say which of two auctions closes first if they expire together, so no two auctions do.
        let expires = loop {
            let expires = time + random.millis_up_to(MAX_AUCTION_LENGTH);
            if self.auctions.iter().all(|auction| auction.expires != expires) {
                break expires;
            }
        };
        let seller = random.id(self.people.len(), 4);
        Auction { id: self.auctions.len() as u64, seller, category: 10 + random.below(5), time, expires }
    }

    fn new_bid(&self, time: u64, random: &mut Random) -> Bid {
        let auction = random.id(self.auctions.len(), 12);
        let bidder = random.id(self.people.len(), 4);
        Bid { auction, bidder, price: 100 + 7 * random.below(100), time }
    }
}

/// Adds an event to its list, and returns the event's JSON.
fn add<T: Serialize>(event: T, list: &mut Vec<T>) -> String {
    let json = serde_json::to_string(&event).unwrap();
    list.push(event);
    json
}

struct Random(TestRng);

impl Random {
    fn below(&mut self, bound: u64) -> u64 {
        self.0.next_u64() % bound
    }

    fn millis_up_to(&mut self, most: u64) -> u64 {
        TIME_STEP * self.below(most / TIME_STEP + 1)
    }

    /// Picks one of the last 20 ids or one of the next 3, whose events are still to come. Once in `hot_one_in` calls,
    /// the pick is instead the hot id, which is the newest multiple of 41.
    fn id(&mut self, ids_so_far: usize, hot_one_in: u64) -> u64 {
        let next = ids_so_far as u64;
        if self.below(hot_one_in) == 0 { next - next % 41 } else { (next + 2).saturating_sub(self.below(23)) }
    }
}
