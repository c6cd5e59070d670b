//! Typed streams beside timely: drop a tenth of the events, map them, and sum per user and minute. It needs Linux and two
//! cores.

mod theirs;

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pipeline::stream::aggregation::sum;
use pipeline::stream::plugin::{About, OutputPlugin, from_iter};
use pipeline::stream::{Firing, Task, Trigger, Window, Workflow};
use pipeline::{Error, step};
use rustix::thread::{CpuSet, sched_setaffinity};

const EVENTS: u64 = 20_000_000;
const MINUTE: u64 = 60_000;
const ROUNDS: usize = 7;

#[derive(Clone, Copy, serde::Serialize)]
struct Event {
    user: u32,
    time_ms: u64,
    amount: u32,
}

fn mixed(mut z: u64) -> u64 {
    z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

fn event(index: u64) -> Event {
    let random = mixed(index.wrapping_mul(0x9E37_79B9_7F4A_7C15));
    Event { user: (random % 10_000) as u32, time_ms: index * 3 / 10, amount: ((random >> 32) % 1000) as u32 }
}

fn is_kept(event: &Event) -> bool {
    !event.amount.is_multiple_of(10)
}

fn priced(event: Event) -> Event {
    Event { amount: event.amount * 3, ..event }
}

#[step]
fn keep(#[input] event: &Event) -> Option<Event> {
    is_kept(event).then_some(*event)
}

#[step]
fn price(#[input] event: &Event) -> Event {
    priced(*event)
}

/// About a microsecond of work.
fn priced_slowly(event: Event) -> Event {
    std::hint::black_box((0..300).fold(event.time_ms, |z, _| mixed(z)));
    priced(event)
}

/// The same for the same firings in any order.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Digest(u64, u64);

impl Digest {
    fn with(self, user: u32, lower: u64, total: u64) -> Self {
        Self(self.0 + 1, self.1.wrapping_add(mixed(u64::from(user) ^ lower << 20).wrapping_mul(total)))
    }
}

struct Digesting(Arc<Mutex<Digest>>);

impl OutputPlugin<Firing<u32, u64>> for Digesting {
    fn about(&self) -> About {
        About::new("a digest")
    }

    async fn write(&mut self, firings: &[Firing<u32, u64>]) -> Result<(), Error> {
        let mut digest = self.0.lock().unwrap();
        let lower = |firing: &Firing<u32, u64>| firing.lower.and_then(|lower| lower.number().as_i64()).unwrap() as u64;
        *digest = firings.iter().fold(*digest, |digest, firing| digest.with(firing.group, lower(firing), firing.value));
        Ok(())
    }
}

fn on_cores(cores: usize) {
    let mut set = CpuSet::new();
    (0..cores).for_each(|core| set.set(core));
    sched_setaffinity(None, &set).unwrap();
}

/// Runs the workload with closures as its filter and its map.
fn ours(events: u64, map: impl Fn(Event) -> Event + Send + Sync + 'static, peers: usize, cores: usize) -> Digest {
    run(events, |input| input.filter("kept", is_kept).map("priced", map).peers(peers), cores, None)
}

/// Runs the workload with annotated steps as its filter and its map.
fn ours_annotated(events: u64, cores: usize, state: Option<&Path>) -> Digest {
    run(events, |input| input.step(keep).step(price), cores, state)
}

/// Runs the workload with a million users, who all fall into one extent.
fn ours_with_many_groups(events: u64, cores: usize) -> Digest {
    let spread = |event: Event| {
        let user = mixed(event.time_ms << 32 | u64::from(event.user)) % 1_000_000;
        Event { user: user as u32, time_ms: 1, ..event }
    };
    run(events, |input| input.step(keep).map("spread", spread), cores, None)
}

fn run(events: u64, add_tasks: impl FnOnce(Task<Event>) -> Task<Event>, cores: usize, state: Option<&Path>) -> Digest {
    on_cores(cores);
    let (flow, digest) = (state.into_iter().fold(Workflow::new("totals"), Workflow::checkpoints), Arc::default());
    add_tasks(flow.input("events", from_iter((0..events).map(event))))
        .group_by(|event: &Event| event.user)
        .window(
            Window::fixed("minute", |event: &Event| event.time_ms, Duration::from_secs(60)),
            sum(|event: &Event| event.amount),
        )
        .trigger(Trigger::watermark().discarding())
        .output("totals", Digesting(Arc::clone(&digest)));
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores)
        .enable_time()
        .build()
        .unwrap()
        .block_on(flow.run())
        .unwrap();
    *digest.lock().unwrap()
}

type Round = [(Digest, f64)];
type Contender<'a> = (&'a str, &'a dyn Fn() -> Digest);

/// Prints each one's median rate, and its median ratio to the first one's.
fn compare(events: u64, contenders: &[Contender<'_>]) {
    let timed = |(_, run): &Contender<'_>| {
        let start = Instant::now();
        (run(), events as f64 / start.elapsed().as_secs_f64() / 1e6)
    };
    let rounds = Vec::from_iter((0..ROUNDS).map(|_| Vec::from_iter(contenders.iter().map(timed))));
    assert!(rounds.iter().flatten().all(|(digest, _)| *digest == rounds[0][0].0), "the answers differ");
    let median = |figure: &dyn Fn(&Round) -> f64| {
        let mut figures = Vec::from_iter(rounds.iter().map(|round| figure(round)));
        figures.sort_by(f64::total_cmp);
        figures[ROUNDS / 2]
    };
    for (index, (name, _)) in contenders.iter().enumerate() {
        let (rate, ratio) = (median(&|round| round[index].1), median(&|round| round[index].1 / round[0].1));
        println!("{name:<44}{rate:>8.2} M/s{ratio:>7.2} x");
    }
}

fn main() {
    for events in [EVENTS, EVENTS / 10] {
        let timely = || {
            on_cores(1);
            theirs::run(events)
        };
        println!("{events} events");
        compare(
            events,
            &[
                ("timely, one core", &timely),
                ("annotated steps, one core", &|| ours_annotated(events, 1, None)),
                ("closures, one core", &|| ours(events, priced, 1, 1)),
            ],
        );
        compare(
            events,
            &[
                ("annotated steps, one core", &|| ours_annotated(events, 1, None)),
                ("annotated steps, two cores", &|| ours_annotated(events, 2, None)),
            ],
        );
    }
    compare(
        EVENTS,
        &[
            ("a million groups, one core", &|| ours_with_many_groups(EVENTS, 1)),
            ("a million groups, two cores", &|| ours_with_many_groups(EVENTS, 2)),
        ],
    );
    compare(
        EVENTS / 20,
        &[
            ("a slower map: one peer, two cores", &|| ours(EVENTS / 20, priced_slowly, 1, 2)),
            ("a slower map: two peers, two cores", &|| ours(EVENTS / 20, priced_slowly, 2, 2)),
        ],
    );
    // Beside the program, because the system's temporary folder may be in memory.
    let folder = || tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
    compare(
        5 * EVENTS,
        &[
            ("five times the events, one core", &|| ours_annotated(5 * EVENTS, 1, None)),
            ("the same with checkpoints", &|| ours_annotated(5 * EVENTS, 1, Some(&folder().path().join("state.db")))),
        ],
    );
}
