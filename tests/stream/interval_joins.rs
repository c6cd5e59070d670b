//! Interval joins: their times, their watermark, and how much they hold.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use pipeline::records::Time;
use pipeline::stream::aggregation::count;
use pipeline::stream::plugin::{discard, from_iter};
use pipeline::stream::{IntervalJoin, Registry, Segments, StreamError, Summary, Task, Trigger, Window, Workflow};

use crate::joins::run_until_read;
use crate::support::*;

/// A key, and a time.
type Event = (u64, u64);
/// The times of a pair.
type Pair = (u64, u64);

fn within(span: u64) -> IntervalJoin<Event, Event, u64, Pair> {
    let side = (|event: &Event| Some(event.0), |event: &Event| event.1);
    IntervalJoin::new(side, side, span, |first, second| (first.1, second.1))
}

/// Joins `in.jsonl` with `payments.csv`, given the further keys of the join and of both inputs.
fn shop(join: &str, inputs: &str) -> String {
    let sides = r#"by = "id", with = "payments", with-by = "order""#;
    format!(
        r#"
        workflow = [["orders", "paid"], ["payments", "paid"], ["paid", "out"]]
        dead-letter = "dead"
        catalog = [
            {{ name = "orders", type = "input", plugin = "file", path = "in.jsonl" {inputs} }},
            {{ name = "payments", type = "input", plugin = "file", path = "payments.csv" {inputs} }},
            {{ name = "paid", type = "function", join = {{ {sides}, {join} }} }},
            {{ name = "out", type = "output", plugin = "file", path = "out.jsonl" }},
            {{ name = "dead", type = "output", plugin = "file", path = "dead.jsonl" }},
        ]"#
    )
}

#[tokio::test]
async fn each_side_has_its_own_key_time_and_spelling() {
    let orders = r#"{"id":1,"at":"01.05.2024 10:00"} {"id":2,"at":"01.05.2024 10:30"} {"id":3,"at":"soon"}"#;
    let times =
        r#"time = "at", time-format = "%d.%m.%Y %H:%M", with-time = "paid", with-time-unit = "s", after = "1h""#;
    let paid = r#"{"id":1,"at":"01.05.2024 10:00","payment":{"id":70,"order":1,"paid":1714561200}}"#;
    let unpaid = r#"{"id":2,"at":"01.05.2024 10:30"}"#;
    let too_early = r#"{"payment":{"id":71,"order":2,"paid":1714557600}}"#;
    for (choice, written, rejected) in [
        ("", vec![paid], 3),
        (r#", unmatched = "drop""#, vec![paid], 1),
        (r#", unmatched = "pass""#, vec![paid, unpaid], 1),
        (r#", unmatched = "drop", with-unmatched = "pass""#, vec![too_early, paid], 1),
    ] {
        let folder = Folder::new(&shop(&format!(r#"{times}, into = "payment" {choice}"#), ""), orders);
        folder.write("payments.csv", "id,order,paid\n71,2,1714557600\n70,1,1714561200\n");
        let summary = folder.run(&Registry::default()).await.unwrap();
        assert_eq!((folder.lines("out.jsonl"), summary["paid"].rejected), (written.join(" "), rejected));
        assert_has(folder.text("dead.jsonl"), &[r#"field \"at\""#, "in.jsonl"]);
    }
}

#[tokio::test]
async fn a_late_segment_is_rejected_and_the_summary_names_the_delay() {
    let flow = Workflow::new("late");
    let events = flow.input("in", from_iter([(1, 100), (2, 101), (1, 70), (2, 60)]));
    let (odd, even) = (events.filter("odd", |event| event.0 == 1), events.filter("even", |event| event.0 == 2));
    odd.interval_join("join", &even, within(5).delay(35).drop_unmatched()).output("out", discard());
    let dead = collect("dead", &flow.dead_letters());
    let summary = flow.run().await.unwrap();
    assert_has(&dead.all()[0], &["it is late", "a `delay` of 41"]);
    assert_has(
        summary,
        &["3 without a match, 3 dropped, 1 rejected, 1 late", "`join` had late segments; a `delay` of 41"],
    );
}

/// Runs the join to its end, and returns its pairs and the most segments that it was seen to hold.
async fn pairs_and_peak(flow: Workflow, joined: Task<Pair>) -> (u64, u64) {
    let (peak, monitor) = (Arc::new(AtomicU64::new(0)), flow.monitor());
    let seen = peak.clone();
    let watch = move |_| seen.fetch_max(monitor.summary()["join"].unmatched, Relaxed);
    joined.map("watch", watch).output("out", discard());
    (flow.run().await.unwrap()["join"].joined, peak.load(Relaxed))
}

#[tokio::test]
async fn files_of_very_different_density_are_read_in_step() {
    let flow = Workflow::new("density");
    let dense = flow.input("dense", from_iter((0..120_000).map(|time| (time, time))));
    let sparse = flow.input("sparse", from_iter((0..120_000).step_by(15).map(|time| (time, time))));
    let joined = dense.task("batched").batch_size(5000).interval_join("join", &sparse, within(10).drop_unmatched());
    let (pairs, peak) = pairs_and_peak(flow, joined).await;
    assert_eq!(pairs, 8000);
    assert!((1..2200).contains(&peak), "it held {peak}");
}

#[tokio::test]
async fn a_silent_side_of_a_shared_input_holds_nothing_back() {
    let flow = Workflow::new("silent");
    let events = flow.input("in", from_iter((0..20_000).map(|time| (0, time))));
    let rare = events.filter("rare", |event| event.1 == 0 || event.1 == 19_999);
    let joined = events.interval_join("join", &rare, within(10).drop_unmatched());
    let (pairs, peak) = pairs_and_peak(flow, joined).await;
    assert_eq!(pairs, 22);
    assert!(peak < 20, "it held {peak}");
}

#[tokio::test]
async fn one_key_with_many_held_segments_costs_only_its_pairs() {
    let flow = Workflow::new("hot");
    let backwards = || from_iter((0..30_000).rev().map(|time| (0, time)));
    let join = within(0).delay(30_000);
    flow.input("a", backwards()).interval_join("join", &flow.input("b", backwards()), join).output("out", discard());
    assert_eq!(flow.run().await.unwrap()["out"].written, 30_000);
}

#[tokio::test]
async fn firings_are_joined_with_the_segments_that_they_came_of() {
    let flow = Workflow::new("firings");
    let events = flow.input("in", from_iter((0..3000).map(|time| (0, time))));
    let window = events.window(Window::fixed("w", |event: &Event| event.1, 100), count());
    let starts: Segments<Event> = Segments::clone(
        &window
            .trigger(Trigger::watermark().discarding())
            .map("starts", |firing| (0, firing.lower.unwrap().time().millis() as u64)),
    );
    let out = collect("out", &events.interval_join("join", &starts, within(0).before(99)));
    flow.run().await.unwrap();
    assert_eq!(out.all(), (0..3000).map(|time| (time, time / 100 * 100)).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_window_after_the_join_has_no_late_segments_by_default() {
    let flow = Workflow::new("window");
    let input = |name, step| flow.input(name, from_iter((0..9000).step_by(step).map(|time| (time % 3, time))));
    let joined = input("a", 1).merge(&input("b", 7)).interval_join("join", &input("c", 5), within(6).drop_unmatched());
    let window = joined.window(Window::fixed("w", |pair: &Pair| pair.0, 10), count());
    let firings = collect("firings", &window.trigger(Trigger::watermark().discarding()));
    let other_window = joined.window(Window::fixed("no delay", |pair: &Pair| pair.0, 10), count());
    let eager = collect("eager", &other_window.trigger(Trigger::watermark().delay(0)));
    let summary = flow.run().await.unwrap();
    assert_eq!(firings.all().len(), 900);
    assert!(firings.all().iter().all(|firing| !firing.late));
    assert!(eager.all().iter().any(|firing| firing.late));
    assert_eq!(firings.all().iter().map(|firing| firing.value).sum::<u64>(), summary["join"].joined);
}

#[tokio::test]
async fn a_live_pair_is_sent_at_once_and_an_idle_side_lets_segments_go() {
    let flow = Workflow::new("idle");
    let ((orders, first), (payments, second)) = (live::<Event>(&flow, "orders"), live::<Event>(&flow, "payments"));
    let join = within(10).delay(5).pass_unmatched(|order| (order.1, 0));
    let out =
        collect("out", &first.idle_timeout(Duration::MAX).interval_join("join", &second.idle_timeout(ms(50)), join));
    let script = async {
        orders.send((1, 100)).await.unwrap();
        payments.send((1, 104)).await.unwrap();
        until(|| out.all().len() == 1).await;
        orders.send((2, 105)).await.unwrap();
        orders.send((3, 200)).await.unwrap();
        until(|| out.all().len() == 2).await;
    };
    let summary = flow.run_until(script).await.unwrap();
    assert_eq!((out.all(), summary["join"].unmatched), (vec![(100, 104), (105, 0)], 1));
}

#[tokio::test]
async fn a_time_far_ahead_of_the_clock_makes_nothing_late() {
    let flow = Workflow::new("ahead");
    let (now, year) = (Time::now(), Duration::from_secs(365 * 86_400));
    let events = flow.input("in", from_iter([(1u8, now + year), (2, now)]));
    let side = (|event: &(u8, Time)| Some(event.0), |event: &(u8, Time)| event.1);
    let join = IntervalJoin::new(side, side, Duration::from_secs(1), |first, _| first.0);
    let out = collect("out", &events.interval_join("join", &events.task("copy"), join));
    let summary = flow.run().await.unwrap();
    assert_eq!((out.all(), summary["join"].ahead), (vec![2, 1], 2));
    assert_has(summary.warnings.concat(), &["raise the join's `max-ahead`"]);
}

/// Resumes the join of two followed files, until they have been read to their ends.
async fn resume(folder: &Folder, join: &str, discards: &[&str]) -> Result<Summary, StreamError> {
    folder.write("flow.toml", &shop(&format!(r#"time = "t", unmatched = "drop", {join}"#), ", follow = true"));
    let flow = Workflow::load(folder.path("flow.toml"), &Registry::default()).unwrap();
    let flow = discards.iter().fold(flow, |flow, &name| flow.discard_state(name));
    let records = folder.text("in.jsonl").lines().count() + folder.text("payments.csv").lines().count() - 1;
    run_until_read(flow.checkpoints(folder.path("state.db")), records as u64).await
}

#[tokio::test]
async fn the_delay_can_be_edited_and_the_span_needs_consent() {
    let folder = Folder::new("", r#"{"id":1,"t":10} {"id":2,"t":100}"#);
    let pay = |rows: &str| folder.write("payments.csv", &(folder.text("payments.csv") + rows));
    pay("order,t\n9,100\n");
    assert_eq!(resume(&folder, "within = 5", &[]).await.unwrap()["paid"].unmatched, 2);

    // The first order has been freed, so its payment is late even with the longer delay.
    pay("1,12\n2,103\n");
    let counts = &resume(&folder, "within = 5, delay = 500", &[]).await.unwrap()["paid"];
    assert_eq!((counts.late, counts.joined), (1, 1));

    assert_has(resume(&folder, "within = 6", &[]).await.unwrap_err(), &["with payments within 5) and is now"]);
    pay("2,1\n");
    let counts = &resume(&folder, "within = 6", &["paid"]).await.unwrap()["paid"];
    assert_eq!((counts.late, counts.unmatched), (1, 1));
}
