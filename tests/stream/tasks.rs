//! Functions, peers, batches, joins and back-pressure.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use pipeline::prelude::*;
use pipeline::stream::aggregation::{count, sum};
use pipeline::stream::plugin::{discard, from_iter, to_channel};
use pipeline::stream::{Delivery, Trigger, Window, Workflow};
use tokio::time::{Instant, sleep};

use crate::support::*;

#[step]
fn divisors(#[input] number: &u32, #[state] most: &usize) -> Many<u32> {
    (2..*number).filter(|divisor| number.is_multiple_of(*divisor)).take(*most).collect()
}

#[step]
fn doubled(#[input] number: &u32) -> u32 {
    number * 2
}

#[step]
fn plus_one(#[current] number: &u32) -> Option<u32> {
    Some(number + 1).filter(|&sum| sum != 7)
}

#[sink(background)]
async fn note(#[input] number: &u32, #[state] log: &Log<u32>) {
    sleep(ms(5)).await;
    log.push(*number);
}

#[tokio::test(start_paused = true)]
async fn steps_pipelines_and_sinks_are_the_cores_own() {
    let log = Log::<u32>::default();
    let flow = Workflow::new("core").state(2usize).state(log.clone());
    let pipeline = Pipeline::builder("both").step(doubled).step(plus_one).build().unwrap();
    flow.input("in", from_iter([12u32, 7, 25]))
        .step(divisors.wrap(Retry::attempts(2)))
        .pipeline::<u32>(pipeline)
        .sink(note);
    let summary = flow.run().await.unwrap();
    assert_eq!(log.all(), [5, 11]);
    assert_eq!(
        summary.to_string(),
        "in        3 read, 3 emitted\ndivisors  3 received, 1 filtered, 3 emitted\nboth      3 received, 1 filtered, 2 emitted\nnote      2 received, 2 written"
    );
}

#[tokio::test(start_paused = true)]
async fn peers_work_side_by_side_keep_the_order_and_keep_their_groups() {
    let (flow, seen, start) = (Workflow::new("peers"), Log::default(), Instant::now());
    let slow = step_fn_async("slow", |call| {
        let number = *call.input::<u64>().unwrap();
        async move {
            sleep(ms(100 + number % 3)).await;
            Ok(number)
        }
    });
    let peers = seen.clone();
    let pinned = step_fn("pinned", move |call| {
        peers.push((call.input::<u64>()? % 16, *call.context().get::<usize>("peer").unwrap()));
        call.input::<u64>().copied()
    });
    let out = collect(
        "out",
        &flow.input("in", from_iter(0..800u64)).step(slow).peers(8).step(pinned).group_by(|n| n % 16).peers(4),
    );
    flow.run().await.unwrap();
    assert_eq!(out.all(), Vec::from_iter(0..800));
    assert!(start.elapsed() < ms(11_000), "{:?}", start.elapsed());
    let pins = std::collections::BTreeSet::from_iter(seen.all());
    assert!(pins.len() == 16 && pins.iter().any(|pin| pin.1 != pins.first().unwrap().1), "{pins:?}");
}

#[sink]
fn note_batch(#[input] batch: &[u32], #[state] log: &Log<Vec<u32>>) {
    log.push(batch.to_vec());
}

#[tokio::test(start_paused = true)]
async fn a_batch_closes_when_it_is_full_or_its_time_is_up() {
    let batches = Log::<Vec<u32>>::default();
    let flow = Workflow::new("bulk").state(batches.clone());
    let (sender, input) = live::<u32>(&flow, "in");
    let out = collect("out", &input.bulk(note_batch).batch_size(3).batch_timeout(ms(500)));
    let running = tokio::spawn(flow.run());
    (0..7).for_each(|number| sender.try_send(number).unwrap());
    sleep(ms(400)).await;
    assert_eq!(batches.all(), [[0, 1, 2], [3, 4, 5]]);
    sleep(ms(2000)).await;
    assert_eq!(batches.all()[2..], [[6]]);
    drop(sender);
    running.await.unwrap().unwrap();
    assert_eq!(out.all(), Vec::from_iter(0..7));
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_the_pending_limit_keeps_from_filling_does_not_wait() {
    let (flow, start) = (Workflow::new("sparse").state(Log::<Vec<u32>>::default()), Instant::now());
    let input = flow.input("in", from_iter(0..5000u32)).delivery(Delivery { max_pending: 100, ..Delivery::default() });
    input.filter("few", |number| number % 30 == 0).bulk(note_batch).batch_size(50);
    assert_eq!(flow.run().await.unwrap()["note_batch"].received, 167);
    assert_eq!(start.elapsed(), ms(0));
}

#[tokio::test(start_paused = true)]
async fn a_slow_consumer_holds_the_input_back_and_causes_no_replay() {
    static READ: AtomicUsize = AtomicUsize::new(0);
    let (flow, (sender, mut receiver)) = (Workflow::new("slow"), tokio::sync::mpsc::channel(1));
    let numbers = (0..100_000).inspect(|_| _ = READ.fetch_add(1, SeqCst));
    let delivery = Delivery { max_pending: 500, pending_timeout: ms(10), ..Delivery::default() };
    flow.input("in", from_iter(numbers))
        .delivery(delivery)
        .map("same", |number: u32| number)
        .output("out", to_channel(sender));
    let running = tokio::spawn(flow.run());
    for expected in 0..100_000 {
        assert_eq!(receiver.recv().await, Some(expected));
        if expected == 20_000 {
            sleep(ms(600_000)).await;
            assert!(READ.load(SeqCst) <= 20_502);
        }
    }
    assert_eq!(running.await.unwrap().unwrap()["same"].replayed, 0);
}

type Half = (Option<u8>, char);

#[tokio::test]
async fn a_join_pairs_by_key_and_rejects_what_stays_alone() {
    let flow = Workflow::new("join");
    let (left, right) = (
        flow.input("left", from_iter([(Some(1), 'a'), (Some(2), 'b'), (None, 'c')])),
        flow.input("right", from_iter([(Some(1), 'd'), (Some(1), 'e')])),
    );
    let pairs = left.merge(&right).join("join", |half: &Half| half.0, |first, second| (Some(first.1 as u8), second.1));
    let (out, dead) =
        (collect("out", &pairs), collect("dead", &flow.dead_letters().map("text", |dead| dead.to_string())));
    flow.run().await.unwrap();
    assert_eq!(out.all(), [(Some(b'a'), 'd')]);
    assert_has(
        dead.all().join("\n"),
        &["segment 3 of left: it has no key", "[2,\"b\"]: the input ended", "[1,\"e\"]: the input ended"],
    );
}

#[tokio::test]
async fn held_segments_and_ids_expire_by_the_wall_clock() {
    let flow = Workflow::new("ttl");
    let (sender, input) = live::<Half>(&flow, "in");
    input.join("join", |half| half.0, |first, _| first).join_ttl(ms(30)).output("out", discard());
    let unique = input.task("unique").unique_by(|half| half.0).uniqueness_ttl(ms(30));
    let (counts, dead) = (
        collect("counts", &unique.window(Window::global("w"), count()).trigger(Trigger::watermark())),
        collect("dead", &flow.dead_letters()),
    );
    let running = tokio::spawn(flow.run());
    sender.send((Some(1), 'a')).await.unwrap();
    until(|| !dead.all().is_empty()).await;
    assert_has(&dead.all()[0].reason, &["in time"]);
    sleep(ms(40)).await;
    sender.send((Some(1), 'b')).await.unwrap();
    drop(sender);
    assert_eq!(running.await.unwrap().unwrap()["unique"].ids, 1);
    assert_eq!(lowers(&counts), [(0, 2)]);
}

#[tokio::test]
async fn a_segment_that_one_window_rejects_changes_no_state_and_goes_no_further() {
    type Row = (u8, i64, Option<i64>);
    let flow = Workflow::new("reject");
    let task = flow
        .input("in", from_iter([(1, -1, Some(5)), (1, 1, Some(7)), (2, 2, None), (1, 3, Some(9))]))
        .unique_by(|row: &Row| Some(row.0));
    let all = collect("counted", &task.window(Window::global("all"), count()).trigger(Trigger::watermark()));
    let sums = collect(
        "sums",
        &task
            .window(Window::fixed("sums", |row: &Row| row.1, 10), sum(|row: &Row| row.2))
            .trigger(Trigger::watermark()),
    );
    let (out, dead) = (collect("out", &task), collect("dead", &flow.dead_letters()));
    let counts = flow.run().await.unwrap()["in"].clone();
    assert_eq!((lowers(&all), lowers(&sums), out.all().len()), (vec![(0, 2)], vec![(0, 7)], 3));
    assert_has(&dead.all()[0].reason, &["window `sums`", "below"]);
    assert_eq!((counts.rejected, counts.nulls, counts.duplicates, counts.ids), (1, 1, 1, 2));
}

#[tokio::test]
async fn without_dead_letters_a_rejection_fails_the_run_as_an_overflow_does() {
    for (numbers, expected) in [
        ([1, -1], "rejected segment 2 of in"),
        ([i64::MAX - 1, i64::MAX - 1], "failed on segment 2 of in: window `w`: the sum overflows"),
    ] {
        let flow = Workflow::new("fail");
        flow.input("in", from_iter(numbers))
            .window(Window::fixed("w", |n: &i64| *n, 10), sum(|n: &i64| *n))
            .trigger(Trigger::watermark())
            .output("out", discard());
        assert_has(flow.run().await.unwrap_err().to_string(), &[expected]);
    }
}

#[tokio::test]
async fn firings_feed_another_window_without_being_late() {
    let flow = Workflow::new("cascade");
    let users = flow.input("in", from_iter(0..30_000i64)).group_by(|time| time % 3000);
    let per_user = users
        .window(Window::fixed("user", |time: &i64| *time, 5000), count())
        .trigger(Trigger::watermark().delay(12_000).discarding());
    let by_lower = Window::fixed("all", |firing: &pipeline::stream::Firing<i64, u64>| firing.lower, 5000);
    let totals =
        per_user.task("total").window(by_lower, sum(|firing: &pipeline::stream::Firing<i64, u64>| firing.value));
    let out = collect("out", &totals.trigger(Trigger::watermark().discarding()));
    flow.run().await.unwrap();
    assert_eq!(lowers(&out), Vec::from_iter((0..6).map(|index| (index * 5000, 5000))));
}
