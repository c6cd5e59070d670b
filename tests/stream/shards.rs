//! Windows whose groups are divided among threads. The model tests have too few groups for that.

use std::collections::HashMap;
use std::fmt::Write;
use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use pipeline::stream::aggregation::{average, count, count_distinct, max, median, sum};
use pipeline::stream::plugin::from_iter;
use pipeline::stream::{Registry, Trigger, Window, Workflow};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestRng};
use serde::{Deserialize, Serialize};

use crate::support::*;

const RECORDS: u64 = 16_000;
/// The threads of each run over one input.
const THREADS: &[&[usize]] = &[&[3], &[5], &[3, 1, 2]];

const WINDOWS: &[&str] = &[
    r#"type = "global""#,
    r#"type = "fixed", window-key = "t", range = 5000"#,
    r#"type = "fixed", window-key = "t", range = 5000, allowed-lateness = 1000"#,
    r#"type = "fixed", window-key = "t", range = 1500"#,
    r#"type = "sliding", window-key = "t", range = 8000, slide = 4000"#,
];
const AGGREGATIONS: &[&str] = &[
    r#""count""#,
    r#"["sum", "x"]"#,
    r#"["average", "x"]"#,
    r#"["max", "x"]"#,
    r#"["median", "x"]"#,
    r#"["count-distinct", "x"]"#,
    r#"{ low = ["min", "x"], total = ["sum", "y"] }"#,
];
const TRIGGERS: &[&str] = &[
    r#"on = "watermark", refinement = "discarding""#,
    r#"on = "watermark", refinement = "accumulating", delay = 700"#,
    r#"on = "watermark", refinement = "discarding", delay = 50000"#,
    r#"on = "percentile-watermark", watermark-percentage = 0.5, refinement = "accumulating""#,
];
/// The values that a shard cannot add, or that the window rejects.
const ODD_VALUES: &[&str] =
    &[r#""$5""#, r#""€7""#, "9007199254740993000", "1e-200", r#""2024-05-01T12:00:00Z""#, r#""text""#];

/// Returns records of 400 users, with times that are up to `disorder` behind. One in `odd_every` has an odd value.
fn records(seed: [u8; 32], disorder: u64, odd_every: u64) -> String {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed);
    let mut below = |bound: u64| random.next_u64() % bound;
    let mut text = String::new();
    for index in 0..RECORDS {
        // Odd values come from two users, so that those meet in one extent.
        let is_odd = below(odd_every) == 0;
        let user = below(if is_odd { 2 } else { 400 });
        let x = match below(20) {
            _ if is_odd => ODD_VALUES[below(ODD_VALUES.len() as u64) as usize].to_owned(),
            0 => "null".to_owned(),
            1..5 => format!("{}.25", below(100)),
            _ => below(1000).to_string(),
        };
        let y = if below(10) == 0 { "null".to_owned() } else { below(50).to_string() };
        let time = 100_000 + index - below(disorder);
        writeln!(text, r#"{{"id":{},"t":{time},"user":{user},"x":{x},"y":{y}}}"#, index - index % 50 / 49).unwrap();
    }
    text
}

/// Runs the workflow once for each number of threads, and stops all but the last run early. Returns the firings and the
/// dead letters.
async fn run_in_parts(flow: &str, records: &str, threads: &[usize]) -> (String, String) {
    let folder = Folder::new(flow, "");
    folder.write("in.jsonl", records);
    let parts = threads.len() as u64;
    for (part, &threads) in (1..).zip(threads) {
        let flow = Workflow::load(folder.path("flow.toml"), &Registry::default()).unwrap();
        let monitor = flow.monitor();
        let stop = until(|| part < parts && monitor.summary()["in"].read > RECORDS * part / (parts + 1));
        flow.threads(threads).checkpoints(folder.path("state.db")).run_until(stop).await.unwrap();
    }
    (folder.text("out.jsonl"), folder.text("dead.jsonl").replace(folder.path("").to_str().unwrap(), ""))
}

proptest! {
    #![proptest_config(Config {
        cases: 48, rng_seed: RngSeed::Fixed(19), failure_persistence: None, max_shrink_iters: 0, ..Config::default()
    })]

    #[test]
    fn shards_change_no_firing_and_no_rejection(
        window in select(WINDOWS),
        aggregation in select(AGGREGATIONS),
        trigger in select(TRIGGERS),
        skips_duplicates in prop::bool::weighted(0.25),
        disorder in select(&[1, 600, 3000][..]),
        odd_every in select(&[u64::MAX, 1500][..]),
        threads in select(THREADS),
        seed: [u8; 32],
    ) {
        let trigger = if window.contains("global") { r#"on = "timer", period = "1h", refinement = "accumulating""# } else { trigger };
        let unique = if skips_duplicates { "uniqueness-key = \"id\"" } else { "" };
        let flow = format!(
            r#"workflow = []
            dead-letter = "dead"
            windows = [{{ id = "w", task = "in", {window}, aggregation = {aggregation} }}]
            triggers = [{{ window-id = "w", {trigger}, sync = "out" }}]
            {}{DEAD}"#,
            IN_AND_OUT.replace("\"in.jsonl\"", &format!("\"in.jsonl\"\ngroup-by-key = \"user\"\n{unique}")),
        );
        let records = records(seed, disorder, odd_every);
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let expected = runtime.block_on(run_in_parts(&flow, &records, &[1]));
        prop_assert!(expected.0.lines().count() >= 400);
        prop_assert!(runtime.block_on(run_in_parts(&flow, &records, threads)) == expected);
    }
}

/// Returns sales of 1,000 users, each as a name and an amount.
fn sales(count: u64) -> impl Iterator<Item = (String, u64)> + Clone {
    (0..count).map(|index| (format!("user {}", index * 7919 % 1000), index * index % 23))
}

#[tokio::test(flavor = "multi_thread")]
async fn groups_fire_in_the_order_of_their_arrival_with_all_their_segments() {
    let amount = |sale: &(String, u64)| sale.1;
    let flow = Workflow::new("shards").threads(3);
    let window = flow.input("in", from_iter(sales(30_000))).group_by(|sale| sale.0.clone()).window(
        Window::global("w"),
        (count(), sum(amount), max(amount), average(amount), median(amount), count_distinct(amount)),
    );
    let firings = collect("out", &window.trigger(Trigger::timer(ms(3_600_000))));
    flow.run().await.unwrap();

    let mut amounts = HashMap::<_, Vec<_>>::new();
    for (user, amount) in sales(30_000) {
        amounts.entry(user).or_default().push(amount);
    }
    let expected = sales(1000).map(|(user, _)| {
        let mut amounts = amounts.remove(&user).unwrap();
        amounts.sort_unstable();
        let (total, middle, most) = (amounts.iter().sum::<u64>(), amounts[14], amounts[29]);
        amounts.dedup();
        (user, (30, total, Some(most), Some(total as f64 / 30.0), Some(middle), Some(amounts.len() as u64)))
    });
    let fired = firings.all().into_iter().map(|firing| (firing.group, firing.value));
    assert_eq!(Vec::from_iter(fired), Vec::from_iter(expected));
}

/// How many threads are hashing a [`Watched`], and whether two ever were at once.
static HASHING: AtomicUsize = AtomicUsize::new(0);
static HAS_OVERLAPPED: AtomicBool = AtomicBool::new(false);

/// A group that notes when it is hashed.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Watched(String);

impl Hash for Watched {
    fn hash<H: Hasher>(&self, state: &mut H) {
        if HASHING.fetch_add(1, SeqCst) > 0 {
            HAS_OVERLAPPED.store(true, SeqCst);
        }
        thread::yield_now();
        self.0.hash(state);
        HASHING.fetch_sub(1, SeqCst);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_window_works_on_two_threads_at_once() {
    let flow = Workflow::new("shards").threads(3);
    let input = flow.input("in", from_iter(sales(3_000_000).take_while(|_| !HAS_OVERLAPPED.load(SeqCst))));
    let window = input.group_by(|sale| Watched(sale.0.clone())).window(Window::global("w"), count());
    let firings = collect("out", &window.trigger(Trigger::timer(ms(3_600_000))));
    let summary = flow.run().await.unwrap();
    assert!(HAS_OVERLAPPED.load(SeqCst));
    assert_eq!(firings.all().iter().map(|firing| firing.value).sum::<u64>(), summary["in"].read);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_count_of_groups_is_right_once_the_input_falls_silent() {
    let flow = Workflow::new("shards").threads(3);
    let (sender, input) = live::<String>(&flow, "in");
    collect(
        "out",
        &input.group_by(String::clone).window(Window::global("w"), count()).trigger(Trigger::timer(ms(3_600_000))),
    );
    for user in 0..20_000 {
        sender.try_send(user.to_string()).unwrap();
    }
    let monitor = flow.monitor();
    flow.run_until(until(|| monitor.summary()["in"].groups == 20_000)).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_overflow_fails_the_run_at_the_same_segment_on_any_threads() {
    // One total is nearly full early on, and small amounts then fill it.
    let nearly_full = [("user 0".to_owned(), u64::MAX - 200)];
    let mut errors = Vec::new();
    for threads in [1, 3] {
        let flow = Workflow::new("shards").threads(threads);
        let input = flow.input("in", from_iter(sales(3000).chain(nearly_full.clone()).chain(sales(60_000))));
        let window = input.group_by(|sale| sale.0.clone()).window(Window::global("w"), sum(|sale: &(_, u64)| sale.1));
        collect("out", &window.trigger(Trigger::timer(ms(3_600_000))));
        errors.push(flow.run().await.unwrap_err().to_string());
    }
    assert_has(&errors[0], &["the sum overflows"]);
    assert_eq!(errors[0], errors[1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_amount_of_a_segment_without_a_key_is_never_read() {
    type Sale = (String, Option<u64>);
    let sales = (0..).zip(sales(10_000)).map(|(index, (user, _))| (user, (index != 9000).then_some(1)));
    static WAS_READ: AtomicBool = AtomicBool::new(false);
    let amount = |sale: &Sale| {
        WAS_READ.fetch_or(sale.1.is_none(), SeqCst);
        sale.1
    };
    let flow = Workflow::new("shards").threads(3);
    let window = flow
        .input("in", from_iter(sales))
        .group_by(|sale| sale.0.clone())
        .window(Window::fixed("w", |sale: &Sale| sale.1, 10), sum(amount));
    let firings = collect("out", &window.trigger(Trigger::watermark()));
    let rejected = collect("dead", &flow.dead_letters());
    flow.run().await.unwrap();
    assert_eq!((firings.all().iter().map(|firing| firing.value).sum::<u64>(), rejected.all().len()), (9999, 1));
    assert!(!WAS_READ.load(SeqCst));
}
