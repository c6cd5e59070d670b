//! Sliding windows whose extents share panes. The model tests check their firings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use pipeline::Error;
use pipeline::stream::plugin::from_iter;
use pipeline::stream::{Aggregation, Registry, Trigger, Window, Workflow};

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
    let field = |file, read: fn(&pipeline::records::Value) -> String| {
        Vec::from_iter(values(&folder.text(file)).iter().map(read))
    };
    assert_eq!(field("out.jsonl", |firing| firing["value"].to_string()), ["1", "3", "10", "8"]);
    assert_eq!(field("dead.jsonl", |dead| dead["segment"]["t"].to_string()), ["12", "13"]);
}

/// The extents of `last` cannot share panes. Some records have a currency, and some come out of order.
#[tokio::test]
async fn a_record_enters_all_of_its_separate_extents_or_none() {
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
        aggregation = {{ total = ["sum", "n"], last = ["last", "id"] }}"#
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
    folder.run(&Registry::default()).await.unwrap();

    let fired = values(&folder.text("out.jsonl"));
    let expected = extents.values().map(|(_, total, last)| format!(r#"{{"total":{total},"last":{last}}}"#));
    assert_eq!(Vec::from_iter(fired.iter().map(|firing| firing["value"].to_string())), Vec::from_iter(expected));
    let dead = values(&folder.text("dead.jsonl"));
    assert_eq!(Vec::from_iter(dead.iter().map(|dead| dead["segment"]["id"].to::<u64>().unwrap())), rejected);
    assert!(!rejected.is_empty());
}
