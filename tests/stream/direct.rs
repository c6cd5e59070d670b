//! Steps without options, which a task with one peer calls on one record after another.

use std::future::{pending, poll_fn};
use std::pin::pin;

use pipeline::prelude::*;
use pipeline::stream::plugin::from_iter;
use pipeline::stream::{Counts, Delivery, Segments, Task, Workflow};
use serde::Serialize;

use crate::support::*;

/// The number of the record whose call has the trouble. It is in the middle of the only batch.
const TROUBLED: u32 = 2;

#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    None,
    FailsOnce,
    FailsAlways,
    PanicsOnce,
    HangsOnce,
}

/// A record that notes its calls and its clones, so that a step needs no state for that.
#[derive(Serialize)]
struct Record {
    number: u32,
    #[serde(skip)]
    trouble: Trouble,
    #[serde(skip)]
    calls: Log<u32>,
    #[serde(skip)]
    clones: Log<u32>,
}

impl Clone for Record {
    fn clone(&self) -> Self {
        self.clones.push(self.number);
        Self { calls: self.calls.clone(), clones: self.clones.clone(), ..*self }
    }
}

impl Record {
    fn times(&self, factor: u32) -> Result<u32, &'static str> {
        let is_first_call = self.calls.count(self.number) == 1;
        match self.trouble {
            Trouble::FailsAlways => Err("down"),
            Trouble::FailsOnce if is_first_call => Err("down"),
            Trouble::PanicsOnce if is_first_call => panic!("broken"),
            _ => Ok(self.number * factor),
        }
    }
}

struct Factor(u32);

#[step]
fn tenfold(#[input] record: &Record) -> Result<u32, &'static str> {
    record.times(10)
}

#[step]
fn times_state(#[state] factor: &Factor, #[input] record: &Record) -> Result<u32, &'static str> {
    record.times(factor.0)
}

struct Multiplier(u32);

#[step]
impl Multiplier {
    fn multiply(&self, #[input] record: &Record) -> Result<u32, &'static str> {
        record.times(self.0)
    }
}

#[step]
async fn tenfold_later(#[input] record: &Record) -> Result<u32, &'static str> {
    tokio::task::yield_now().await;
    if record.trouble == Trouble::HangsOnce && !record.calls.all().contains(&record.number) {
        record.calls.push(record.number);
        pending::<()>().await;
    }
    record.times(10)
}

type AddStep = fn(&Segments<Record>) -> Task<Record, u32>;

const STEPS: [(&str, AddStep); 4] = [
    ("plain", |input| input.step(tenfold)),
    ("with state", |input| input.step(times_state)),
    ("method", |input| input.step(Multiplier(10))),
    ("async", |input| input.step(tenfold_later)),
];

/// What a workflow has done with its five records.
struct Observed {
    outputs: Vec<u32>,
    calls: Vec<u32>,
    clones: Vec<u32>,
    dead_letters: Vec<String>,
    counts: Counts,
}

async fn run(trouble: Trouble, add_task: impl FnOnce(&Segments<Record>) -> Task<Record, u32>) -> Observed {
    let calls = Log::default();
    let clones = Log::default();
    let record = |number| {
        let trouble = if number == TROUBLED { trouble } else { Trouble::None };
        Record { number, trouble, calls: calls.clone(), clones: clones.clone() }
    };
    let flow = Workflow::new("direct").state(Factor(10));
    let delivery = Delivery { pending_timeout: ms(1000), ..Delivery::default() };
    let input = flow.input("in", from_iter([0, 1, 2, 3, 4].map(record))).delivery(delivery);
    let out = collect("out", &add_task(&input).named("task").batch_size(5));
    let dead = collect("dead", &flow.dead_letters().map("text", |dead| format!("{dead} in {}", dead.segment)));
    let counts = flow.run().await.unwrap()["task"].clone();
    Observed { outputs: out.all(), calls: calls.all(), clones: clones.all(), dead_letters: dead.all(), counts }
}

#[tokio::test(start_paused = true)]
async fn records_are_not_cloned() {
    for (kind, add_step) in STEPS {
        let observed = run(Trouble::None, add_step).await;
        assert_eq!(observed.outputs, [0, 10, 20, 30, 40], "{kind}");
        assert_eq!(observed.calls, [0, 1, 2, 3, 4], "{kind}");
        assert!(observed.clones.is_empty(), "{kind}: {:?}", observed.clones);
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_that_fails_is_requeued_alone_and_keeps_its_place() {
    for (kind, add_step) in STEPS {
        let observed = run(Trouble::FailsOnce, |input| add_step(input).requeue(1)).await;
        assert_eq!(observed.outputs, [0, 10, 20, 30, 40], "{kind}");
        assert_eq!(observed.calls, [0, 1, 2, 3, 4, 2], "{kind}");
        assert_eq!((observed.counts.requeued, observed.counts.rejected), (1, 0), "{kind}");
    }
}

/// A run would have to clone its input to give a failed record back, so this also shows that the calls are direct.
#[tokio::test(start_paused = true)]
async fn neither_a_record_that_fails_nor_those_after_it_are_cloned() {
    for (kind, add_step) in STEPS {
        let observed = run(Trouble::FailsOnce, |input| add_step(input).requeue(1)).await;
        assert_eq!(observed.outputs, [0, 10, 20, 30, 40], "{kind}");
        assert!(observed.clones.is_empty(), "{kind}: {:?}", observed.clones);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pipeline_clones_only_the_record_that_fails() {
    let pipeline = Pipeline::builder("task").step(tenfold).returning::<u32>().build().unwrap();
    let observed = run(Trouble::FailsOnce, |input| input.pipeline(pipeline).requeue(1)).await;
    assert_eq!(observed.outputs, [0, 10, 20, 30, 40]);
    assert_eq!(observed.clones, [TROUBLED]);
}

/// Sleeps, and notes each poll that finds it still asleep.
#[step]
async fn count_polls(#[input] record: &Record) -> u32 {
    let mut sleep = pin!(tokio::time::sleep(ms(10)));
    poll_fn(|context| {
        let poll = sleep.as_mut().poll(context);
        if poll.is_pending() {
            record.calls.push(record.number);
        }
        poll
    })
    .await;
    record.number
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_is_polled_once_without_its_timer_and_once_with_it() {
    let observed = run(Trouble::None, |input| input.step(count_polls)).await;
    assert_eq!(observed.outputs, [0, 1, 2, 3, 4]);
    // A call on the workflow's own tokio task is also polled when something else wakes that task.
    let fewest = (0..5).map(|number| observed.calls.iter().filter(|&&call| call == number).count()).min();
    assert_eq!(fewest, Some(2), "{:?}", observed.calls);
}

#[tokio::test(start_paused = true)]
async fn a_record_that_fails_or_panics_is_rejected_alone() {
    for (kind, add_step) in STEPS {
        for (trouble, reason) in [(Trouble::FailsAlways, "down"), (Trouble::PanicsOnce, "panicked: broken")] {
            let observed = run(trouble, |input| add_step(input).reject_failures()).await;
            assert_eq!(observed.outputs, [0, 10, 30, 40], "{kind}");
            assert_eq!(observed.calls, [0, 1, 2, 3, 4], "{kind}");
            assert_eq!(observed.dead_letters.len(), 1, "{kind}");
            assert_has(&observed.dead_letters[0], &["segment 3 of in", reason, r#"{"number":2}"#]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_restarted_peer_goes_on_from_the_record_that_failed_or_panicked() {
    for (kind, add_step) in STEPS {
        for trouble in [Trouble::FailsOnce, Trouble::PanicsOnce] {
            let observed = run(trouble, |input| add_step(input).restart_if(|_| true)).await;
            assert_eq!(observed.outputs, [0, 10, 20, 30, 40], "{kind}");
            assert_eq!(observed.calls, [0, 1, 2, 2, 3, 4], "{kind}");
            assert_eq!(observed.counts.replayed, 1, "{kind}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_whose_call_times_out_is_replayed_alone_and_keeps_its_place() {
    let observed = run(Trouble::HangsOnce, |input| input.step(tenfold_later)).await;
    assert_eq!(observed.outputs, [0, 10, 20, 30, 40]);
    assert_eq!(observed.calls, [0, 1, 2, 3, 4, 2]);
    assert_eq!((observed.counts.replayed, observed.counts.rejected), (1, 0));
}
