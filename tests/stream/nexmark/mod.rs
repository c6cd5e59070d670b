//! The Nexmark queries q0 to q8 and q11, as workflow files.
//!
//! Nexmark is a benchmark for stream processors, whose events come from an auction site. Each workflow file in this
//! folder reads `events.jsonl` and writes `results.jsonl`. The module `generator` makes the events and describes their
//! fields, and the module `reference` computes the expected results without the library.

mod generator;
mod reference;

use pipeline::stream::Registry;
use serde_json::Value;

use crate::support::Folder;
use generator::Events;

/// Runs a workflow on several streams of events, and compares its results with the reference's, in any order.
async fn assert_matches(workflow: &str, reference: fn(&Events) -> Vec<Value>) {
    for seed in 0..3 {
        let events = Events::generate(seed);
        let folder = Folder::new(workflow, "");
        folder.write("events.jsonl", &events.json_lines);

        let summary = folder.run(&Registry::default()).await.unwrap();
        for (task, counts) in &summary.tasks {
            assert_eq!((counts.rejected, counts.late), (0, 0), "seed {seed}: `{task}` had rejected or late segments");
        }
        assert!(summary.warnings.is_empty(), "seed {seed}: {:?}", summary.warnings);

        let mut actual: Vec<Value> =
            folder.text("results.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let mut expected = reference(&events);
        assert!(expected.len() >= 20, "seed {seed}: the reference has only {} results", expected.len());
        actual.sort_by_cached_key(Value::to_string);
        expected.sort_by_cached_key(Value::to_string);
        for (actual, expected) in actual.iter().zip(&expected) {
            assert_eq!(actual, expected, "seed {seed}");
        }
        assert_eq!(actual.len(), expected.len(), "seed {seed}");
    }
}

#[tokio::test]
async fn q0_pass_through() {
    assert_matches(include_str!("q0.toml"), reference::q0).await;
}

#[tokio::test]
async fn q1_currency_conversion() {
    assert_matches(include_str!("q1.toml"), reference::q1).await;
}

#[tokio::test]
async fn q2_selection() {
    assert_matches(include_str!("q2.toml"), reference::q2).await;
}

#[tokio::test]
async fn q3_local_item_suggestion() {
    assert_matches(include_str!("q3.toml"), reference::q3).await;
}

#[tokio::test]
async fn q4_average_price_for_a_category() {
    assert_matches(include_str!("q4.toml"), reference::q4).await;
}

#[tokio::test]
async fn q5_hot_items() {
    assert_matches(include_str!("q5.toml"), reference::q5).await;
}

#[tokio::test]
async fn q6_average_selling_price_by_seller() {
    assert_matches(include_str!("q6.toml"), reference::q6).await;
}

#[tokio::test]
async fn q7_highest_bid() {
    assert_matches(include_str!("q7.toml"), reference::q7).await;
}

#[tokio::test]
async fn q8_monitor_new_users() {
    assert_matches(include_str!("q8.toml"), reference::q8).await;
}

#[tokio::test]
async fn q11_user_sessions() {
    assert_matches(include_str!("q11.toml"), reference::q11).await;
}

/// A workflow that mishandled one of these cases would pass its test if the events lacked the case.
#[test]
fn the_events_have_the_hard_cases() {
    let events = Events::generate(0);
    let has_tie = |rows: Vec<Value>, period: fn(&Value) -> Option<u64>| {
        rows.windows(2).any(|pair| period(&pair[0]) == period(&pair[1]))
    };
    assert!(has_tie(reference::q5(&events), |row| row["start"].as_u64()));
    assert!(has_tie(reference::q7(&events), |row| row["time"].as_u64().map(|time| time / 10_000)));

    let averages = reference::q6(&events);
    let sales_of = |seller: u64| averages.iter().filter(|row| row["seller"] == seller).count();
    assert!(events.people.iter().any(|person| sales_of(person.id) > 10));

    let (mut early_bid, mut last_moment_bid, mut expired_bid, mut early_auction) = (false, false, false, false);
    for auction in &events.auctions {
        for bid in events.bids.iter().filter(|bid| bid.auction == auction.id) {
            early_bid |= bid.time < auction.time;
            last_moment_bid |= bid.time == auction.expires;
            expired_bid |= bid.time > auction.expires;
        }
        early_auction |= events.people.iter().any(|person| person.id == auction.seller && person.time > auction.time);
    }
    assert_eq!((early_bid, last_moment_bid, expired_bid, early_auction), (true, true, true, true));
}
