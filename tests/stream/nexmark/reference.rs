//! Computes the results of each query with plain loops over all events.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::generator::{Auction, Bid, Events};

/// The length of the windows of q5, q7 and q8, in milliseconds.
const PERIOD: u64 = 10_000;
const SLIDE: u64 = 2_000;
const SESSION_GAP: u64 = 10_000;

pub fn q0(events: &Events) -> Vec<Value> {
    events.bids.iter().map(bid_row).collect()
}

pub fn q1(events: &Events) -> Vec<Value> {
    let mut rows = Vec::new();
    for bid in &events.bids {
        let euros = divide(bid.price * 908, 1_000);
        rows.push(json!({"auction": bid.auction, "bidder": bid.bidder, "price": euros, "time": bid.time}));
    }
    rows
}

pub fn q2(events: &Events) -> Vec<Value> {
    let mut rows = Vec::new();
    for bid in &events.bids {
        if bid.auction.is_multiple_of(123) {
            rows.push(json!({"auction": bid.auction, "price": bid.price}));
        }
    }
    rows
}

pub fn q3(events: &Events) -> Vec<Value> {
    let mut rows = Vec::new();
    for auction in &events.auctions {
        for person in &events.people {
            if auction.seller == person.id && auction.category == 10 && ["OR", "ID", "CA"].contains(&person.state) {
                let (name, city, state) = (&person.name, person.city, person.state);
                rows.push(json!({"name": name, "city": city, "state": state, "auction": auction.id}));
            }
        }
    }
    rows
}

pub fn q4(events: &Events) -> Vec<Value> {
    let mut rows = Vec::new();
    let mut prices_by_category: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
    for (auction, price) in sales(events) {
        let prices = prices_by_category.entry(auction.category).or_default();
        prices.push(price);
        rows.push(json!({"category": auction.category, "average": average(prices)}));
    }
    rows
}

pub fn q5(events: &Events) -> Vec<Value> {
    let mut counts_by_start: BTreeMap<u64, BTreeMap<u64, u64>> = BTreeMap::new();
    for bid in &events.bids {
        let mut start = bid.time - bid.time % SLIDE;
        while bid.time < start + PERIOD {
            *counts_by_start.entry(start).or_default().entry(bid.auction).or_default() += 1;
            start -= SLIDE;
        }
    }
    let mut rows = Vec::new();
    for (start, counts) in &counts_by_start {
        let most = counts.values().max().unwrap();
        for (auction, count) in counts {
            if count == most {
                rows.push(json!({"auction": auction, "bids": count, "start": start}));
            }
        }
    }
    rows
}

pub fn q6(events: &Events) -> Vec<Value> {
    let mut rows = Vec::new();
    let mut prices_by_seller: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
    for (auction, price) in sales(events) {
        let prices = prices_by_seller.entry(auction.seller).or_default();
        prices.push(price);
        if prices.len() > 10 {
            prices.remove(0);
        }
        rows.push(json!({"seller": auction.seller, "average": average(prices)}));
    }
    rows
}

pub fn q7(events: &Events) -> Vec<Value> {
    let mut highest_by_start: BTreeMap<u64, u64> = BTreeMap::new();
    for bid in &events.bids {
        let highest = highest_by_start.entry(period_start(bid.time)).or_default();
        *highest = bid.price.max(*highest);
    }
    let mut rows = Vec::new();
    for bid in &events.bids {
        if bid.price == highest_by_start[&period_start(bid.time)] {
            rows.push(bid_row(bid));
        }
    }
    rows
}

pub fn q8(events: &Events) -> Vec<Value> {
    let mut rows = Vec::new();
    for person in &events.people {
        let start = period_start(person.time);
        if events.auctions.iter().any(|auction| auction.seller == person.id && period_start(auction.time) == start) {
            rows.push(json!({"id": person.id, "name": person.name, "start": start}));
        }
    }
    rows
}

pub fn q11(events: &Events) -> Vec<Value> {
    let mut times_by_bidder: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
    for bid in &events.bids {
        times_by_bidder.entry(bid.bidder).or_default().push(bid.time);
    }
    let mut rows = Vec::new();
    for (bidder, times) in &times_by_bidder {
        for session in times.chunk_by(|earlier, later| later - earlier <= SESSION_GAP) {
            let end = session[session.len() - 1] + SESSION_GAP;
            rows.push(json!({"bidder": bidder, "bids": session.len(), "start": session[0], "end": end}));
        }
    }
    rows
}

/// Returns each auction that had a valid bid, with its winning price, in the order in which the auctions closed.
fn sales(events: &Events) -> Vec<(&Auction, u64)> {
    let mut sales = Vec::new();
    for auction in &events.auctions {
        let is_valid =
            |bid: &&Bid| bid.auction == auction.id && auction.time <= bid.time && bid.time <= auction.expires;
        if let Some(price) = events.bids.iter().filter(is_valid).map(|bid| bid.price).max() {
            sales.push((auction, price));
        }
    }
    sales.sort_by_key(|(auction, _)| auction.expires);
    sales
}

fn bid_row(bid: &Bid) -> Value {
    json!({"auction": bid.auction, "bidder": bid.bidder, "price": bid.price, "time": bid.time})
}

fn period_start(time: u64) -> u64 {
    time - time % PERIOD
}

fn average(prices: &[u64]) -> Value {
    divide(prices.iter().sum(), prices.len() as u64)
}

/// Returns a whole quotient as an integer, because `serde_json` does not count `7` and `7.0` as equal.
fn divide(dividend: u64, divisor: u64) -> Value {
    if dividend.is_multiple_of(divisor) { json!(dividend / divisor) } else { json!(dividend as f64 / divisor as f64) }
}
