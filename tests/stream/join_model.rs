//! Random lookup joins and interval joins against models that compare every segment with every other.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::thread::sleep;

use pipeline::stream::plugin::{from_iter, to_file};
use pipeline::stream::{IntervalJoin, LookupJoin, PeerConfig, Segments, Workflow};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Event {
    number: usize,
    is_second: bool,
    key: Option<u8>,
    time: i64,
}

/// The numbers of the two events of a pair. An event that is passed on without a match has no partner.
type Joined = (Option<usize>, Option<usize>);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Choice {
    Reject,
    Drop,
    Pass,
}

#[derive(Debug, Clone, Copy)]
enum Kind {
    Lookup,
    Interval { before: i64, after: i64, delay: i64 },
}

#[derive(Debug, Clone, Copy)]
struct Setup {
    kind: Kind,
    unmatched: Choice,
    /// With one input, filters make the sides. Otherwise the second side has one input, and the first has the rest.
    inputs: usize,
}

/// The settings that must not change any result.
#[derive(Debug, Clone, Copy)]
struct Tuning {
    batch_size: usize,
    peers: usize,
    capacity: usize,
}

/// How a run is cut short, once it has read so many more events.
#[derive(Debug, Clone, Copy)]
enum Break {
    Stop(u64),
    Kill(u64),
}

/// What a workflow has written, and the numbers of the events that it has rejected.
#[derive(Debug, Default, PartialEq)]
struct Outcome {
    joined: Vec<Joined>,
    rejected: Vec<usize>,
}

impl Outcome {
    fn sorted(mut self) -> Self {
        self.joined.sort();
        self.rejected.sort();
        self
    }

    fn add_unmatched(&mut self, event: &Event, choice: Choice) {
        match choice {
            Choice::Reject => self.rejected.push(event.number),
            Choice::Drop => {}
            Choice::Pass if event.is_second => self.joined.push((None, Some(event.number))),
            Choice::Pass => self.joined.push((Some(event.number), None)),
        }
    }
}

impl Setup {
    fn model(&self, events: &[Event]) -> Outcome {
        match self.kind {
            Kind::Lookup => self.lookup_model(events),
            Kind::Interval { before, after, delay } => self.interval_model(events, -before..=after, delay),
        }
        .sorted()
    }

    fn lookup_model(&self, events: &[Event]) -> Outcome {
        let mut outcome = Outcome::default();
        for event in events {
            let known = if self.inputs == 1 { &events[..event.number] } else { events };
            let newest =
                known.iter().rfind(|record| record.is_second && record.key.is_some() && record.key == event.key);
            match newest {
                _ if event.is_second => outcome.rejected.extend(event.key.is_none().then_some(event.number)),
                Some(record) => outcome.joined.push((Some(event.number), Some(record.number))),
                None => outcome.add_unmatched(event, self.unmatched),
            }
        }
        outcome
    }

    /// With several inputs, this is right only if the delay covers the disorder.
    fn interval_model(&self, events: &[Event], span: std::ops::RangeInclusive<i64>, delay: i64) -> Outcome {
        let mut outcome = Outcome::default();
        let mut admitted: Vec<Event> = Vec::new();
        for event in events {
            let is_late = admitted.iter().any(|earlier| earlier.time > event.time + delay);
            if is_late || (event.key.is_none() && self.unmatched == Choice::Reject) {
                outcome.rejected.push(event.number);
            } else {
                admitted.push(*event);
            }
        }
        let is_pair = |first: &Event, second: &Event| {
            let has_same_key = first.key.is_some() && first.key == second.key;
            !first.is_second && second.is_second && has_same_key && span.contains(&(second.time - first.time))
        };
        for event in &admitted {
            let partners = admitted.iter().filter(|other| is_pair(event, other));
            outcome.joined.extend(partners.map(|other| (Some(event.number), Some(other.number))));
            if !admitted.iter().any(|other| is_pair(event, other) || is_pair(other, event)) {
                outcome.add_unmatched(event, self.unmatched);
            }
        }
        outcome
    }

    /// Adds the inputs, and returns the two sides.
    fn sides(&self, flow: &Workflow, events: &[Event]) -> [Segments<Event>; 2] {
        let input = |name: &str, takes: &dyn Fn(&Event) -> bool| {
            let own: Vec<_> = events.iter().copied().filter(|event| takes(event)).collect();
            Segments::clone(&flow.input(name, from_iter(own)))
        };
        if self.inputs == 1 {
            let all = input("in", &|_| true);
            return [all.clone(), all];
        }
        let parts = self.inputs - 1;
        let first = (0..parts)
            .map(|part| input(&format!("part {part}"), &|event| !event.is_second && event.number % parts == part));
        let first = first.reduce(|all, more| all.merge(&more)).unwrap();
        [first, input("second", &|event| event.is_second)]
    }

    fn workflow(&self, events: &[Event], Tuning { batch_size, peers, capacity }: Tuning, folder: &Path) -> Workflow {
        let config = PeerConfig { inbox_capacity: capacity, outbox_capacity: capacity, ..PeerConfig::default() };
        let flow = Workflow::new("model").peer_config(config);
        let [first, second] = self.sides(&flow, events);
        let first = first.filter("first side", |event| !event.is_second).peers(peers);
        let second = second.filter("second side", |event| event.is_second).batch_size(batch_size);
        let side = (|event: &Event| event.key, |event: &Event| event.time);
        let joined = match self.kind {
            Kind::Lookup => {
                let join = LookupJoin::new(side.0, side.0, |event, record| (Some(event.number), Some(record.number)));
                let join = match self.unmatched {
                    Choice::Reject => join,
                    Choice::Drop => join.drop_unmatched(),
                    Choice::Pass => join.pass_unmatched(|event| (Some(event.number), None)),
                };
                first.lookup_join("join", &second, join)
            }
            Kind::Interval { before, after, delay } => {
                let join = IntervalJoin::new(side, side, after, |a, b| (Some(a.number), Some(b.number)));
                let join = match self.unmatched {
                    Choice::Reject => join,
                    Choice::Drop => join.drop_unmatched(),
                    Choice::Pass => join
                        .pass_unmatched(|event| (Some(event.number), None))
                        .pass_unmatched_second(|event| (None, Some(event.number))),
                };
                first.interval_join("join", &second, join.before(before).delay(delay))
            }
        };
        joined.peers(peers).batch_size(batch_size).output("out", to_file(folder.join("out.jsonl")));
        let numbers = flow.dead_letters().map("number", |dead| dead.segment.to::<Event>().unwrap().number);
        numbers.output("dead", to_file(folder.join("dead.jsonl")));
        flow
    }

    /// Runs the workflow through the breaks to its end.
    fn run(&self, events: &[Event], tuning: Tuning, breaks: &[Break]) -> Outcome {
        let folder = Folder::new("", "");
        let mut saved = 0;
        for next in breaks.iter().copied().chain([Break::Stop(u64::MAX / 2)]) {
            let flow = self.workflow(events, tuning, &folder.path(""));
            let flow = if breaks.is_empty() { flow } else { flow.checkpoints(folder.path("state.db")) };
            let monitor = flow.monitor();
            let read = || monitor.summary().tasks.iter().map(|(_, counts)| counts.read).sum::<u64>();
            let has_read = async |more| {
                while read() < saved + more {
                    tokio::task::yield_now().await;
                }
            };
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
            match next {
                Break::Stop(more) => {
                    runtime.block_on(flow.run_until(has_read(more))).unwrap();
                    saved = read();
                }
                Break::Kill(more) => runtime.block_on(async {
                    tokio::select! {
                        result = flow.run() => drop(result.unwrap()),
                        () = has_read(more) => {}
                    }
                }),
            }
        }
        Outcome { joined: records(&folder, "out.jsonl"), rejected: records(&folder, "dead.jsonl") }
    }
}

fn records<T: serde::de::DeserializeOwned>(folder: &Folder, name: &str) -> Vec<T> {
    folder.text(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// No event is further out of order than this.
const DISORDER: i64 = 8;

fn setups() -> impl Strategy<Value = Setup> {
    let interval =
        (0..12i64, 0..12i64, 0..=DISORDER).prop_map(|(before, after, delay)| Kind::Interval { before, after, delay });
    let kind = prop_oneof![1 => Just(Kind::Lookup), 3 => interval];
    let unmatched = prop_oneof![Just(Choice::Reject), Just(Choice::Drop), Just(Choice::Pass)];
    (kind, unmatched, 1..4usize).prop_map(|(kind, unmatched, inputs)| Setup { kind, unmatched, inputs })
}

/// Gives a join of several inputs the delay that its model needs.
fn covering_disorder(mut setup: Setup) -> Setup {
    if let Kind::Interval { delay, .. } = &mut setup.kind
        && setup.inputs > 1
    {
        *delay = DISORDER;
    }
    setup
}

fn events(count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<Event>> {
    let event = (proptest::bool::weighted(0.3), proptest::option::weighted(0.9, 0..4u8), 0..=DISORDER);
    vec(event, count).prop_map(|events| {
        let event = |(number, (is_second, key, lag))| Event { number, is_second, key, time: number as i64 - lag };
        events.into_iter().enumerate().map(event).collect()
    })
}

fn tunings(largest: usize) -> impl Strategy<Value = Tuning> {
    (1..largest, 1..4usize, 1..largest).prop_map(|(batch_size, peers, capacity)| Tuning { batch_size, peers, capacity })
}

fn breaks(longest: u64) -> impl Strategy<Value = Vec<Break>> {
    vec(prop_oneof![2 => (1..longest).prop_map(Break::Stop), 1 => (1..longest).prop_map(Break::Kill)], 1..5)
}

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(19),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn results_are_the_models_for_any_batches_and_peers(
        setup in setups().prop_map(covering_disorder), events in events(0..70), tuning in tunings(9),
    ) {
        let outcome = setup.run(&events, tuning, &[]);
        if let Kind::Interval { before, after, delay } = setup.kind {
            // The manual promises a later window that this delay covers the times of either side.
            for side in [|pair: &Joined| pair.0, |pair: &Joined| pair.1] {
                let mut greatest = i64::MIN;
                for number in outcome.joined.iter().filter_map(side) {
                    greatest = greatest.max(events[number].time);
                    prop_assert!(greatest - events[number].time <= before + after + delay);
                }
            }
        }
        prop_assert_eq!(outcome.sorted(), setup.model(&events));
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn they_are_also_across_stops_and_kills(
        setup in setups().prop_map(covering_disorder), events in events(0..70), tuning in tunings(3),
        breaks in breaks(25),
    ) {
        prop_assert_eq!(setup.run(&events, tuning, &breaks).sorted(), setup.model(&events));
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    /// Here the inputs take several turns, and which events are late depends on the order of those turns.
    #[test]
    fn long_inputs_give_the_same_files_for_any_batches_and_breaks(
        setup in setups(), events in events(5000..7000), tuning in tunings(700), breaks in breaks(2500),
    ) {
        let plain = Tuning { batch_size: 1000, peers: 1, capacity: 1000 };
        prop_assert!(setup.run(&events, tuning, &breaks) == setup.run(&events, plain, &[]));
    }
}

/// Orders look up their customers, and are then joined with their payments. Slow steps lie before both joins.
const FLOW: &str = r#"
workflow = [
    ["customers", "slow customers"], ["slow customers", "named"], ["orders", "named"], ["named", "paid"],
    ["payments", "slow payments"], ["slow payments", "paid"], ["paid", "out"],
]
catalog = [
    { name = "orders", type = "input", plugin = "file", path = "orders.jsonl" },
    { name = "payments", type = "input", plugin = "file", path = "payments.jsonl" },
    { name = "customers", type = "input", plugin = "file", path = "customers.csv" },
    { name = "slow customers", type = "function", fn = "dawdle" },
    { name = "slow payments", type = "function", fn = "dawdle" },
    { name = "named", type = "function", join = { LOOKUP } },
    { name = "paid", type = "function", join = { INTERVAL } },
    { name = "out", type = "output", plugin = "file", path = "out.jsonl" },
]
"#;
const LOOKUP: &str = r#"by = "customer", lookup = "customers", lookup-by = "id", unmatched = "drop""#;
const INTERVAL: &str =
    r#"by = "customer", with = "payments", time = "t", after = 900, delay = 20, into = "payment", unmatched = "pass""#;

#[test]
fn a_process_that_is_killed_at_random_moments_writes_what_the_model_does() {
    let mut random = crate::resume::random(19);
    let customers: Vec<_> = (0..5000).map(|version| (random(900), version)).collect();
    let orders: Vec<_> = (0..12_000).map(|id| (id, random(1000), id + random(20))).collect();
    let payments: Vec<_> = (0..6000).map(|id| (id, random(1000), 2 * id + random(20))).collect();
    let folder = Folder::new(&FLOW.replace("LOOKUP", LOOKUP).replace("INTERVAL", INTERVAL), "");
    let rows: String = customers.iter().map(|(id, version)| format!("{id},{version}\n")).collect();
    folder.write("customers.csv", &format!("id,version\n{rows}"));
    for (name, records) in [("orders.jsonl", &orders), ("payments.jsonl", &payments)] {
        let line = |(id, customer, t): &(u64, u64, u64)| format!("{{\"id\":{id},\"customer\":{customer},\"t\":{t}}}\n");
        folder.write(name, &records.iter().map(line).collect::<String>());
    }

    let newest: HashMap<_, _> = customers.into_iter().collect();
    let mut by_customer = BTreeMap::<_, Vec<_>>::new();
    for &(id, customer, time) in &payments {
        by_customer.entry(customer).or_default().push((id, time));
    }
    let mut expected = Vec::new();
    for (id, customer, time) in orders {
        let Some(&version) = newest.get(&customer) else { continue };
        let own = by_customer.get(&customer).into_iter().flatten();
        let paid: Vec<_> = own.filter(|(_, at)| (time..=time + 900).contains(at)).map(|&(id, _)| Some(id)).collect();
        let paid = if paid.is_empty() { vec![None] } else { paid };
        expected.extend(paid.into_iter().map(|payment| (id, version, payment)));
    }

    let kills = (0..200).find(|kills| {
        let mut child = folder.command(&["run", "flow.toml", "--state", "state.db"]).spawn().unwrap();
        // The runs get longer, for a machine that is busy.
        sleep(ms(600 + random(1000 + 100 * kills)));
        child.kill().unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.code().is_none_or(|code| code == 0), "{output:?}");
        output.status.success()
    });
    assert!(kills.unwrap() >= 2, "it was killed {kills:?} times");
    let summarize = |pair: &pipeline::records::Value| {
        (pair["id"].to().unwrap(), pair["version"].to().unwrap(), pair["payment"]["id"].to().unwrap())
    };
    let mut found: Vec<(u64, u64, Option<u64>)> = values(&folder.text("out.jsonl")).iter().map(summarize).collect();
    found.sort();
    assert!(found == expected, "{} results instead of {}", found.len(), expected.len());
}
