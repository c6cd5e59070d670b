//! Sliding windows whose extents share panes. The model tests check their firings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use pipeline::Error;
use pipeline::records::Value;
use pipeline::stream::aggregation::{AggregationExt, bottom, conj, first, fold, last, last_of, max_by};
use pipeline::stream::plugin::{from_iter, to_file};
use pipeline::stream::{Aggregation, Registry, Trigger, Window, Workflow};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::crashing::run_through_crashes;
use crate::support::*;

/// Counts segments, and also its own calls of `add` and `merge`.
struct CountingCalls(Arc<AtomicU64>);

impl Aggregation<u64> for CountingCalls {
    type State = u64;
    type Output = u64;

    fn name(&self) -> String {
        "count".into()
    }

    fn start(&self) -> u64 {
        0
    }

    fn add(&self, count: &mut u64, _: &u64) -> Result<(), Error> {
        self.merge(count, 1)
    }

    fn can_merge(&self) -> bool {
        true
    }

    fn merge(&self, count: &mut u64, more: u64) -> Result<(), Error> {
        self.0.fetch_add(1, Ordering::Relaxed);
        *count += more;
        Ok(())
    }

    fn copy_state(&self, count: &u64) -> Option<u64> {
        Some(*count)
    }

    fn output(&self, count: &u64) -> u64 {
        *count
    }
}

#[tokio::test]
async fn the_work_for_a_segment_hardly_grows_with_the_number_of_slides() {
    const KEYS: u64 = 10_000;
    const RANGE: u64 = 3600;
    let calls = Arc::new(AtomicU64::new(0));
    let flow = Workflow::new("panes");
    let window = Window::sliding("w", |key: &u64| *key, RANGE, 1);
    let window = flow.input("in", from_iter(0..KEYS)).window(window, CountingCalls(calls.clone()));
    let firings = collect("out", &window.trigger(Trigger::watermark().discarding()));
    flow.run().await.unwrap();

    let counts = (1..KEYS + RANGE).map(|upper| upper.min(KEYS) - upper.saturating_sub(RANGE));
    assert!(firings.all().iter().map(|firing| firing.value).eq(counts));
    assert!(calls.load(Ordering::Relaxed) < 30 * KEYS, "{calls:?}");
}

#[tokio::test]
async fn a_currency_is_rejected_if_another_pane_of_its_extents_has_a_different_one() {
    let flow = format!(
        r#"workflow = []
        dead-letter = "dead"
        windows = [{{ id = "w", task = "in", type = "sliding", window-key = "t", range = 20, slide = 10, aggregation = ["sum", "n"] }}]
        triggers = [{{ window-id = "w", on = "watermark", refinement = "discarding", delay = 100, sync = "out" }}]
        {IN_AND_OUT}{DEAD}"#
    );
    let input = r#"{"t":1,"n":"$1"} {"t":11,"n":2} {"t":12,"n":"€4"} {"t":21,"n":"€8"} {"t":13,"n":"$16"}"#;
    let folder = Folder::new(&flow, input);
    folder.run(&Registry::default()).await.unwrap();
    let field = |file, read: fn(&Value) -> String| Vec::from_iter(values(&folder.text(file)).iter().map(read));
    assert_eq!(field("out.jsonl", |firing| firing["value"].to_string()), ["1", "3", "10", "8"]);
    assert_eq!(field("dead.jsonl", |dead| dead["segment"]["t"].to_string()), ["12", "13"]);
}

/// The extents of a registered `fold` cannot share panes, and those of `last` can.
#[tokio::test]
async fn a_record_enters_all_of_its_extents_or_none() {
    let registry = Registry::default()
        .aggregation("last-id", |_| Ok(fold(Value::Null, |id: &mut Value, record: &Value| *id = record["id"].clone())));
    check_mixed_currencies(&registry, r#""last-id""#).await;
    check_mixed_currencies(&registry, r#"["last", "id"]"#).await;
}

/// Sums records of which some have a currency and some come out of order. `last` has to keep the last record's id.
async fn check_mixed_currencies(registry: &Registry, last: &str) {
    let flow = format!(
        r#"workflow = []
        dead-letter = "dead"
        triggers = [{{ window-id = "w", on = "watermark", refinement = "discarding", delay = 100, sync = "out" }}]
        {IN_AND_OUT}{DEAD}
        [[windows]]
        id = "w"
        task = "in"
        type = "sliding"
        window-key = "t"
        range = 30
        slide = 10
        aggregation = {{ total = ["sum", "n"], last = {last} }}"#
    );
    let mut input = String::new();
    let mut extents = BTreeMap::<u64, (&str, u64, u64)>::new();
    let mut rejected = Vec::new();
    for id in 0..3000u64 {
        let time = id / 4 + if id % 97 == 0 { 25 } else { 0 };
        let currency = if id % 211 == 0 {
            "€"
        } else if id % 50 < 2 {
            "$"
        } else {
            ""
        };
        input += &format!(r#"{{"id":{id},"t":{time},"n":"{currency}1"}} "#);
        let uppers = [10, 20, 30].map(|after| time / 10 * 10 + after);
        let conflicts = |upper| extents.get(upper).is_some_and(|held| !held.0.is_empty() && held.0 != currency);
        if !currency.is_empty() && uppers.iter().any(conflicts) {
            rejected.push(id);
            continue;
        }
        for upper in uppers {
            let extent = extents.entry(upper).or_default();
            *extent = (extent.0.max(currency), extent.1 + 1, id);
        }
    }
    let folder = Folder::new(&flow, input.trim_end());
    folder.run(registry).await.unwrap();

    let fired = values(&folder.text("out.jsonl"));
    let expected = extents.values().map(|(_, total, last)| format!(r#"{{"total":{total},"last":{last}}}"#));
    assert_eq!(Vec::from_iter(fired.iter().map(|firing| firing["value"].to_string())), Vec::from_iter(expected));
    let dead = values(&folder.text("dead.jsonl"));
    assert_eq!(Vec::from_iter(dead.iter().map(|dead| dead["segment"]["id"].to::<u64>().unwrap())), rejected);
    assert!(!rejected.is_empty());
}

#[tokio::test]
async fn the_last_value_is_read_about_as_often_with_many_slides_as_with_one() {
    const KEYS: u64 = 5000;
    let reads = Arc::new(AtomicU64::new(0));
    let counted_reads = reads.clone();
    let value = move |key: &u64| {
        counted_reads.fetch_add(1, Ordering::Relaxed);
        Some(*key)
    };
    let flow = Workflow::new("panes");
    let window = Window::sliding("w", |key: &u64| *key, 100, 1);
    let window = flow.input("in", from_iter(0..KEYS)).window(window, last_of(value));
    let firings = collect("out", &window.trigger(Trigger::watermark().discarding()));
    flow.run().await.unwrap();

    let expected = (0..KEYS + 99).map(|key| Some(key.min(KEYS - 1)));
    assert!(firings.all().iter().map(|firing| firing.value).eq(expected));
    assert!(reads.load(Ordering::Relaxed) < 5 * KEYS, "{reads:?}");
}

#[tokio::test]
async fn groups_fire_in_the_order_of_their_first_pane() {
    let flow = Workflow::new("panes");
    let input = flow.input("in", from_iter([('b', 15), ('c', 6), ('a', 5)])).group_by(|event| event.0);
    let window = input.window(Window::sliding("w", |event: &(char, i64)| event.1, 20, 10), last());
    let firings = collect("out", &window.trigger(Trigger::watermark().delay(20).discarding()));
    flow.run().await.unwrap();
    assert_eq!(String::from_iter(firings.all().iter().map(|firing| firing.group)), "cacabb");
}

/// An event has a number, a window key and a score.
type Event = (i64, i64, i64);

fn score(event: &Event) -> i64 {
    event.2
}

/// Returns the firings of a sliding window over the events, which runs through crashes if there is a seed.
fn sliding_firings<A: Aggregation<Event>>(
    aggregation: impl Fn() -> A,
    events: &[Event],
    [range, delay]: [i64; 2],
    seed: Option<u64>,
) -> String {
    let folder = Folder::new("", "");
    run_through_crashes(&folder.path("state.db"), seed, |flow, crashes| {
        let window = Window::sliding("w", |event: &Event| event.1, range, 2).allowed_lateness(10);
        let window = flow.input("in", crashes.input(events.to_vec())).window(window, aggregation());
        window.trigger(Trigger::watermark().delay(delay)).output("out", to_file(folder.path("out.jsonl")));
    });
    folder.text("out.jsonl")
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    /// The reference keeps all events of each extent with `conj`, which uses no panes.
    #[test]
    fn panes_keep_the_order_of_arrival_through_crashes(
        lags_and_scores in vec((0..25i64, 0..3i64), 1..60),
        range in 3..70i64,
        delay in 0..20i64,
        seed in any::<u64>(),
    ) {
        let events = (0..).zip(lags_and_scores).map(|(number, (lag, score))| (number, 30 + number - lag, score));
        let events = Vec::from_iter(events);
        let ours = || (first(), last().named("newest"), max_by(score), bottom(12, score).optional());
        let reference = || {
            conj().map(|mut events: Vec<Event>| {
                let (first, last) = (events[0], events[events.len() - 1]);
                let greatest = *events.iter().min_by_key(|event| -score(event)).unwrap();
                events.sort_by_key(score);
                events.truncate(12);
                (first, last, greatest, events)
            })
        };
        prop_assert_eq!(
            sliding_firings(ours, &events, [range, delay], Some(seed)),
            sliding_firings(reference, &events, [range, delay], None)
        );
    }
}
