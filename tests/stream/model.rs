//! Random windows against a model that looks at every extent after every segment.

use std::collections::BTreeMap;

use pipeline::Error;
use pipeline::records::{Period, Time};
use pipeline::stream::{
    Aggregation, Distance, Firing, PeerConfig, Point, Segments, Trigger, Window, Windowed, Workflow, plugin,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::crashing::run_through_crashes;
use crate::support::*;

const HOUR: i64 = 3_600_000;
/// The time of the key 0 in a window of days. Berlin's clocks went forward 49 hours later.
const MARCH_29: i64 = 1_711_670_400_000;

#[derive(Debug, Clone, Copy)]
enum Kind {
    Grid {
        range: i64,
        slide: i64,
        origin: i64,
    },
    /// This many days in Berlin, sliding by one. The keys count hours.
    Days(i64),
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
    /// Whether the aggregation lets sliding extents share panes.
    is_unordered: bool,
}

/// Collects the events' numbers.
struct Numbers {
    is_unordered: bool,
}

impl Aggregation<Event> for Numbers {
    type State = Vec<i64>;
    type Output = Vec<i64>;

    fn name(&self) -> String {
        "numbers".into()
    }

    fn start(&self) -> Vec<i64> {
        Vec::new()
    }

    fn add(&self, numbers: &mut Vec<i64>, event: &Event) -> Result<(), Error> {
        numbers.push(event.0);
        Ok(())
    }

    fn can_merge(&self) -> bool {
        true
    }

    fn merge(&self, earlier: &mut Vec<i64>, later: Vec<i64>) -> Result<(), Error> {
        earlier.extend(later);
        Ok(())
    }

    fn copy_state(&self, numbers: &Vec<i64>) -> Option<Vec<i64>> {
        self.is_unordered.then(|| numbers.clone())
    }

    fn output(&self, numbers: &Vec<i64>) -> Vec<i64> {
        let mut numbers = numbers.clone();
        if self.is_unordered {
            numbers.sort_unstable();
        }
        numbers
    }
}

impl Kind {
    fn point(self, key: i64) -> i64 {
        if let Self::Days(_) = self { MARCH_29 + key * HOUR } else { key }
    }

    fn key(self, point: Point) -> i64 {
        let millis = point.time().millis();
        if let Self::Days(_) = self { (millis - MARCH_29) / HOUR } else { millis }
    }

    fn distance(self, length: i64) -> Distance {
        if let Self::Days(_) = self { ms((length * HOUR) as u64).into() } else { length.into() }
    }
}

/// Returns the key of Berlin's midnight, so many days after 29 March.
fn midnight(day: i64) -> i64 {
    24 * day - if day <= 2 { 1 } else { 2 }
}

/// Its number, group and key.
type Event = (i64, u8, i64);
type NumberFiring = Firing<u8, Vec<i64>>;
type NumberWindow = Windowed<Event, u8, Numbers>;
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
            Kind::Grid { .. } | Kind::Days(_) => Some(upper),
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
            Kind::Grid { range, slide, origin } => (1..300)
                .map(|n| (origin.max(origin + n * slide - range), origin + n * slide))
                .filter(|&(lower, upper)| lower <= key && key < upper)
                .collect(),
            Kind::Days(days) => (-2..15)
                .map(|day| (midnight(day - days), midnight(day)))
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

    /// Adds the window after the input, and returns it with the firings of each rule. The events reach the window by two
    /// paths, which have to be merged in order again.
    fn add_window(
        &self,
        input: &Segments<Event>,
        batch_size: usize,
        peers: usize,
    ) -> (NumberWindow, Vec<Segments<NumberFiring>>) {
        let kind = self.kind;
        let odd = input.filter("odd", |event| event.0 % 2 == 1).peers(peers);
        let even = input.filter("even", |event| event.0 % 2 == 0).batch_size(batch_size);
        let task =
            odd.merge(&even).map("task", |event| event).group_by(|event| event.1).peers(peers).batch_size(batch_size);
        let key = |event: &Event| event.2;
        let mut window = match kind {
            Kind::Grid { range, slide, origin } => Window::sliding("w", key, range, slide).min_key(origin),
            Kind::Days(days) => {
                let time = move |event: &Event| Time::from_millis(kind.point(event.2));
                Window::sliding("w", time, Period::Days(days as u32), Period::Days(1)).time_zone("Europe/Berlin")
            }
            Kind::Global => Window::global("w"),
            Kind::Session(gap) => Window::session("w", key, gap),
        };
        if let Some(lateness) = self.lateness {
            window = window.allowed_lateness(kind.distance(lateness));
        }
        let window = task.window(window, Numbers { is_unordered: self.is_unordered });
        let firings = self.rules.iter().map(|rule| {
            let trigger = match rule.on {
                On::Segment(threshold) => Trigger::segment(threshold),
                On::Punctuation(modulus) => Trigger::<Event>::punctuation(move |at| {
                    (at.segment.0 + at.lower.map_or(0, |lower| kind.key(lower))) % modulus == 0
                }),
                On::Watermark => Trigger::watermark(),
                On::Quarters(quarters) => Trigger::percentile_watermark(quarters as f64 / 4.0),
            };
            let trigger = if rule.discards { trigger.discarding() } else { trigger };
            let trigger = if rule.fires_all { trigger.fire_all_extents() } else { trigger };
            window.trigger(trigger.delay(kind.distance(rule.delay)))
        });
        let firings = firings.collect();
        (window, firings)
    }

    /// Builds a workflow that collects the firings of each rule, and the numbers of the rejected events.
    fn workflow(
        &self,
        flow: &Workflow,
        events: &[Event],
        batch_size: usize,
        peers: usize,
    ) -> (NumberWindow, Vec<Log<NumberFiring>>, Log<i64>) {
        let (window, firings) =
            self.add_window(&flow.input("in", plugin::from_iter(events.to_vec())), batch_size, peers);
        let logs = firings.iter().enumerate().map(|(index, firings)| collect(&format!("out{index}"), firings));
        (window, logs.collect(), collect("dead", &rejected_numbers(flow)))
    }

    /// Files the firings of each rule under that rule and their group.
    fn sort_out(&self, firings: impl IntoIterator<Item = Vec<NumberFiring>>, fired: &mut Fired) {
        for (index, firings) in firings.into_iter().enumerate() {
            for Firing { group, lower, upper, value, late, .. } in firings {
                let bounds = lower.zip(upper).map(|(lower, upper)| (self.kind.key(lower), self.kind.key(upper)));
                fired.entry((index, group)).or_default().push((bounds, value, late));
            }
        }
    }
}

fn rejected_numbers(flow: &Workflow) -> Segments<i64> {
    Segments::clone(&flow.dead_letters().map("number", |dead| dead.segment[0].to().unwrap()))
}

fn setups() -> impl Strategy<Value = Setup> {
    let grid = |slides, more| {
        (slides, more, -25..-10i64).prop_map(|(slide, more, origin): (i64, i64, i64)| Kind::Grid {
            range: slide + more.max(0),
            slide,
            origin,
        })
    };
    let kind = prop_oneof![
        4 => grid(1..12i64, -4..10i64),
        2 => grid(1..4, 10..90),
        1 => (1..4i64).prop_map(Kind::Days),
        1 => Just(Kind::Global),
        3 => (1..8i64).prop_map(Kind::Session),
    ];
    let on = prop_oneof![
        1 => (1..4u64).prop_map(On::Segment),
        1 => (2..7i64).prop_map(On::Punctuation),
        6 => Just(On::Watermark),
        2 => (1..4i64).prop_map(On::Quarters)
    ];
    let rule = (on, 0..8i64, any::<bool>(), proptest::bool::weighted(0.15))
        .prop_map(|(on, delay, discards, fires_all)| Rule { on, delay, discards, fires_all });
    let setups = (kind, vec(rule, 1..4), proptest::option::of(0..10i64), proptest::bool::weighted(0.7));
    setups.prop_map(|(kind, mut rules, lateness, is_unordered)| {
        let is_grid = matches!(kind, Kind::Grid { .. } | Kind::Days(_));
        for rule in rules.iter_mut().filter(|rule| matches!(rule.on, On::Quarters(_)) && !is_grid) {
            rule.on = On::Watermark;
        }
        Setup { kind, rules, lateness, is_unordered: is_unordered && is_grid }
    })
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    (1..12u8, 1..25i64)
        .prop_flat_map(|(groups, disorder)| vec((0..groups, 0..disorder), 0..60))
        .prop_map(|events| (0..).zip(events).map(|(number, (group, lag))| (number, group, 2 * number - lag)).collect())
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build().unwrap()
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn firings_are_the_models_for_any_batches_and_peers(setup in setups(), events in events(), batch_size in 1..9usize, peers in 1..4usize, capacity in 1..20usize) {
        let flow = Workflow::new("model").peer_config(PeerConfig { inbox_capacity: capacity, outbox_capacity: 1, ..PeerConfig::default() });
        let (_, logs, rejected) = setup.workflow(&flow, &events, batch_size, peers);
        runtime().block_on(flow.run()).unwrap();
        let mut fired = Fired::new();
        setup.sort_out(logs.iter().map(Log::all), &mut fired);
        prop_assert_eq!((fired, rejected.all()), setup.model(&events));
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    /// Each run but the first may have one more trigger, which can make the window store its extents in another way.
    #[test]
    fn they_are_also_across_stops_and_edits(setup in setups(), events in events(), steps in vec(1..20u64, 1..5)) {
        let (folder, mut fired, mut rejected, mut read) = (tempfile::tempdir().unwrap(), Fired::new(), Vec::new(), 0);
        for (run, step) in steps.into_iter().chain([u64::MAX / 2]).enumerate() {
            let config = PeerConfig { inbox_capacity: 1, outbox_capacity: 1, ..PeerConfig::default() };
            let flow = Workflow::new("model").peer_config(config).checkpoints(folder.path().join("state.db"));
            let ((window, logs, dead), monitor) = (setup.workflow(&flow, &events, 1, 1), flow.monitor());
            let added = match run {
                1 => Some(Trigger::punctuation(|_| false).discarding()),
                3 => Some(Trigger::timer(ms(HOUR as u64))),
                _ => None,
            };
            if let Some(added) = added {
                window.trigger(added).output("added", plugin::discard());
            }
            let stop = async {
                while monitor.summary()["in"].read < read + step {
                    tokio::task::yield_now().await;
                }
            };
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
            read = runtime.block_on(flow.run_until(stop)).unwrap()["in"].read;
            setup.sort_out(logs.iter().map(Log::all), &mut fired);
            rejected.extend(dead.all());
        }
        prop_assert_eq!((fired, rejected), setup.model(&events));
    }

    #[test]
    fn they_are_also_through_crashes(setup in setups(), events in events(), seed in any::<u64>()) {
        let run = |seed| {
            let folder = Folder::new("", "");
            run_through_crashes(&folder.path("state.db"), seed, |flow, crashes| {
                let (_, firings) = setup.add_window(&flow.input("in", crashes.input(events.clone())), 1, 1);
                for (index, firings) in firings.iter().enumerate() {
                    firings.output(&format!("out{index}"), plugin::to_file(folder.path(&index.to_string())));
                }
                rejected_numbers(flow).output("dead", plugin::to_file(folder.path("dead")));
            });
            (Vec::from_iter((0..setup.rules.len()).map(|index| folder.text(&index.to_string()))), folder.text("dead"))
        };
        let (firings, dead) = run(Some(seed));
        let mut fired = Fired::new();
        setup.sort_out(firings.iter().map(|text| values(text).iter().map(|firing| firing.to().unwrap()).collect()), &mut fired);
        let rejected = dead.lines().map(|number| number.parse().unwrap()).collect();
        prop_assert_eq!((fired, rejected), setup.model(&events));
        prop_assert_eq!((firings, dead), run(None), "simultaneous firings are in another order");
    }
}
