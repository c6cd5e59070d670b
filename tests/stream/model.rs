//! Random windows against a model that looks at every extent after every segment.

use std::collections::BTreeMap;

use pipeline::stream::aggregation::fold;
use pipeline::stream::{Firing, PeerConfig, Trigger, Window, Workflow, plugin};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::*;

#[derive(Debug, Clone, Copy)]
enum Kind {
    Grid { range: i64, slide: i64, origin: i64 },
    Global,
    Session(i64),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum On {
    Segment(u64),
    /// When the segment's number and the extent's lower bound add up to a multiple of this.
    Punctuation(i64),
    Watermark,
    Quarters(i64),
}

#[derive(Debug, Clone, Copy)]
struct Rule {
    on: On,
    delay: i64,
    discards: bool,
    fires_all: bool,
}

#[derive(Debug, Clone)]
struct Setup {
    kind: Kind,
    rules: Vec<Rule>,
    lateness: Option<i64>,
}

/// Its number, group and key.
type Event = (i64, u8, i64);
type Firings = Log<Firing<u8, Vec<i64>>>;
/// By trigger and group: the bounds, the events' numbers, and whether it is late.
type Fired = BTreeMap<(usize, u8), Vec<(Option<(i64, i64)>, Vec<i64>, bool)>>;

#[derive(Clone)]
struct Extent {
    lower: i64,
    upper: i64,
    numbers: Vec<i64>,
    is_dirty: Vec<bool>,
    was_entered: bool,
}

impl Setup {
    fn closing(&self, upper: i64) -> Option<i64> {
        match self.kind {
            Kind::Grid { .. } => Some(upper),
            Kind::Global => None,
            Kind::Session(gap) => Some(upper + gap + 1),
        }
    }

    fn is_freed(&self, upper: i64, greatest: i64) -> bool {
        let delay = self.rules.iter().map(|rule| rule.delay).max().unwrap();
        self.closing(upper).zip(self.lateness).is_some_and(|(closing, lateness)| greatest >= closing + delay + lateness)
    }

    /// False if it is rejected.
    fn enter(&self, extents: &mut Vec<Extent>, (number, _, key): Event, greatest: i64) -> bool {
        let mut bounds: Vec<(i64, i64)> = match self.kind {
            Kind::Grid { range, slide, origin } => (1..200)
                .map(|n| (origin.max(origin + n * slide - range), origin + n * slide))
                .filter(|&(lower, upper)| lower <= key && key < upper)
                .collect(),
            Kind::Global => vec![(0, 0)],
            Kind::Session(gap) => {
                let near = extents.iter().filter(|extent| extent.lower - gap <= key && key <= extent.upper + gap);
                vec![near.fold((key, key), |(lower, upper), extent| (lower.min(extent.lower), upper.max(extent.upper)))]
            }
        };
        bounds.retain(|&(_, upper)| !self.is_freed(upper, greatest));
        for &(lower, upper) in &bounds {
            let is_part = |extent: &mut Extent| {
                if let Kind::Session(_) = self.kind {
                    lower <= extent.lower && extent.upper <= upper
                } else {
                    extent.upper == upper
                }
            };
            let numbers = extents.extract_if(.., is_part).flat_map(|extent| extent.numbers).chain([number]).collect();
            extents.push(Extent { lower, upper, numbers, is_dirty: vec![true; self.rules.len()], was_entered: true });
            extents.sort_by_key(|extent| (extent.lower, extent.upper));
        }
        !bounds.is_empty()
    }

    fn model(&self, events: &[Event]) -> (Fired, Vec<i64>) {
        let (mut groups, mut fired, mut rejected) =
            (BTreeMap::<u8, (u64, Vec<Extent>)>::new(), Fired::new(), Vec::new());
        let mut greatest = i64::MIN / 2;
        for event in events.iter().copied().map(Some).chain([None]) {
            let before = greatest;
            if let Some(event @ (number, group, key)) = event {
                let (count, extents) = groups.entry(group).or_default();
                *count = if extents.is_empty() { 0 } else { *count };
                if !self.enter(extents, event, greatest) {
                    rejected.push(number);
                    continue;
                }
                (*count, greatest) = (*count + 1, greatest.max(key));
            }
            for (&group, (count, extents)) in &mut groups {
                let own = event.filter(|event| event.1 == group);
                let is_ending = |extent: &Extent| event.is_none() || self.is_freed(extent.upper, greatest);
                let mut is_gone = Vec::from_iter(extents.iter().map(is_ending));
                for (index, rule) in self.rules.iter().enumerate() {
                    let has_passed = |extent: &Extent, key: i64| {
                        self.closing(extent.upper).is_some_and(|closing| key - rule.delay >= closing)
                    };
                    let is_met = |extent: &Extent| match rule.on {
                        _ if event.is_none() => false,
                        On::Segment(threshold) => extent.was_entered && count.is_multiple_of(threshold),
                        On::Punctuation(modulus) => {
                            own.is_some_and(|(number, ..)| (number + extent.lower) % modulus == 0)
                        }
                        On::Watermark => extent.is_dirty[index] && has_passed(extent, greatest),
                        On::Quarters(quarters) => {
                            extent.is_dirty[index]
                                && 4 * (greatest - rule.delay - extent.lower)
                                    >= quarters * (extent.upper - extent.lower)
                        }
                    };
                    let all = rule.fires_all && extents.iter().any(is_met);
                    for (extent, is_gone) in extents.iter_mut().zip(&mut is_gone) {
                        if all || is_met(extent) || is_ending(extent) && extent.is_dirty[index] {
                            let is_late = matches!(rule.on, On::Watermark | On::Quarters(_))
                                && extent.was_entered
                                && has_passed(extent, before);
                            let bounds = self.closing(0).map(|_| (extent.lower, extent.upper));
                            fired.entry((index, group)).or_default().push((bounds, extent.numbers.clone(), is_late));
                            (extent.is_dirty[index], *is_gone) = (false, *is_gone || rule.discards);
                        }
                    }
                }
                *extents = extents
                    .drain(..)
                    .zip(is_gone)
                    .filter(|(_, is_gone)| !is_gone)
                    .map(|(extent, _)| Extent { was_entered: false, ..extent })
                    .collect();
            }
        }
        (fired, rejected)
    }

    /// The events reach the window by two paths, which have to be merged in order again.
    fn workflow(&self, flow: &Workflow, events: &[Event], batch_size: usize, peers: usize) -> (Vec<Firings>, Log<i64>) {
        let input = flow.input("in", plugin::from_iter(events.to_vec()));
        let odd = input.filter("odd", |event| event.0 % 2 == 1).peers(peers);
        let even = input.filter("even", |event| event.0 % 2 == 0).batch_size(batch_size);
        let task =
            odd.merge(&even).map("task", |event| event).group_by(|event| event.1).peers(peers).batch_size(batch_size);
        let key = |event: &Event| event.2;
        let window = match self.kind {
            Kind::Grid { range, slide, origin } => Window::sliding("w", key, range, slide).min_key(origin),
            Kind::Global => Window::global("w"),
            Kind::Session(gap) => Window::session("w", key, gap),
        };
        let numbers = fold(Vec::new(), |all: &mut Vec<i64>, event: &Event| all.push(event.0))
            .merging(|all, more| all.extend(more));
        let window = task.window(self.lateness.into_iter().fold(window, Window::allowed_lateness), numbers);
        let firings = self.rules.iter().enumerate().map(|(index, rule)| {
            let trigger = match rule.on {
                On::Segment(threshold) => Trigger::segment(threshold),
                On::Punctuation(modulus) => Trigger::<Event>::punctuation(move |at| {
                    (at.segment.0 + at.lower.unwrap_or_default().time().millis()) % modulus == 0
                }),
                On::Watermark => Trigger::watermark(),
                On::Quarters(quarters) => Trigger::percentile_watermark(quarters as f64 / 4.0),
            };
            let trigger = if rule.discards { trigger.discarding() } else { trigger };
            let trigger = if rule.fires_all { trigger.fire_all_extents() } else { trigger };
            collect(&format!("out{index}"), &window.trigger(trigger.delay(rule.delay)))
        });
        (firings.collect(), collect("dead", &flow.dead_letters().map("number", |dead| dead.segment[0].to().unwrap())))
    }
}

fn setups() -> impl Strategy<Value = Setup> {
    let grid = (1..12i64, 0..14i64, -25..-10i64).prop_map(|(slide, more, origin)| Kind::Grid {
        range: slide + more.max(4) - 4,
        slide,
        origin,
    });
    let on = prop_oneof![
        (1..4u64).prop_map(On::Segment),
        (2..7i64).prop_map(On::Punctuation),
        Just(On::Watermark),
        Just(On::Watermark),
        (1..4i64).prop_map(On::Quarters)
    ];
    let rule = (on, 0..8i64, any::<bool>(), proptest::bool::weighted(0.25))
        .prop_map(|(on, delay, discards, fires_all)| Rule { on, delay, discards, fires_all });
    let kind = prop_oneof![4 => grid, 1 => Just(Kind::Global), 3 => (1..8i64).prop_map(Kind::Session)];
    (kind, vec(rule, 1..4), proptest::option::of(0..10i64)).prop_map(|(kind, mut rules, lateness)| {
        let unfit =
            rules.iter_mut().filter(|rule| matches!(rule.on, On::Quarters(_)) && !matches!(kind, Kind::Grid { .. }));
        unfit.for_each(|rule| rule.on = On::Watermark);
        Setup { kind, rules, lateness }
    })
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    vec((0..3u8, 0..25i64), 0..60)
        .prop_map(|events| (0..).zip(events).map(|(number, (group, lag))| (number, group, 2 * number - lag)).collect())
}

fn sorted_out(logs: &[Firings], fired: &mut Fired) {
    for (index, firing) in
        logs.iter().enumerate().flat_map(|(index, log)| log.all().into_iter().map(move |firing| (index, firing)))
    {
        let bounds =
            firing.lower.zip(firing.upper).map(|(lower, upper)| (lower.time().millis(), upper.time().millis()));
        fired.entry((index, firing.group)).or_default().push((bounds, firing.value, firing.late));
    }
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build().unwrap()
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn firings_are_the_models_for_any_batches_and_peers(setup in setups(), events in events(), batch_size in 1..9usize, peers in 1..4usize, capacity in 1..20usize) {
        let flow = Workflow::new("model").peer_config(PeerConfig { inbox_capacity: capacity, outbox_capacity: 1, ..PeerConfig::default() });
        let (logs, rejected) = setup.workflow(&flow, &events, batch_size, peers);
        runtime().block_on(flow.run()).unwrap();
        let mut fired = Fired::new();
        sorted_out(&logs, &mut fired);
        prop_assert_eq!((fired, rejected.all()), setup.model(&events));
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn they_are_also_across_stops_and_resumptions(setup in setups(), events in events(), steps in vec(1..20u64, 1..4)) {
        let (folder, mut fired, mut rejected, mut read) = (tempfile::tempdir().unwrap(), Fired::new(), Vec::new(), 0);
        for step in steps.into_iter().chain([u64::MAX / 2]) {
            let config = PeerConfig { inbox_capacity: 1, outbox_capacity: 1, ..PeerConfig::default() };
            let flow = Workflow::new("model").peer_config(config).checkpoints(folder.path().join("state.db"));
            let ((logs, dead), monitor) = (setup.workflow(&flow, &events, 1, 1), flow.monitor());
            let stop = async {
                while monitor.summary()["in"].read < read + step {
                    tokio::task::yield_now().await;
                }
            };
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
            read = runtime.block_on(flow.run_until(stop)).unwrap()["in"].read;
            sorted_out(&logs, &mut fired);
            rejected.extend(dead.all());
        }
        prop_assert_eq!((fired, rejected), setup.model(&events));
    }
}
