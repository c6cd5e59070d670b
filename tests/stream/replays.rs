//! Nothing runs beside its own replay.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use pipeline::prelude::*;
use pipeline::stream::plugin::{discard, from_iter};
use pipeline::stream::{Counts, Delivery, Monitor, Segments, Workflow};
use pipeline::{Error, IntoComponent};
use tokio::time::sleep;

use crate::support::*;

/// Counts the calls of a component, and how many of them have overlapped.
#[derive(Default)]
struct Calls {
    started: AtomicUsize,
    running: AtomicUsize,
    overlaps: AtomicUsize,
    finished: AtomicUsize,
}

struct Running<'a>(&'a Calls);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}

impl Calls {
    fn enter(&self) -> Running<'_> {
        self.started.fetch_add(1, SeqCst);
        self.overlaps.fetch_add(self.running.fetch_add(1, SeqCst), SeqCst);
        Running(self)
    }

    /// Asserts that no calls have overlapped, and gives how many started and how many finished.
    fn totals(&self) -> (usize, usize) {
        assert_eq!((self.overlaps.load(SeqCst), self.running.load(SeqCst)), (0, 0));
        (self.started.load(SeqCst), self.finished.load(SeqCst))
    }
}

/// Its first calls, as many as the input says, take a second.
#[sink]
async fn slow(#[input] slow_calls: &usize, #[state] calls: &Arc<Calls>) {
    let _running = calls.enter();
    if calls.started.load(SeqCst) <= *slow_calls {
        sleep(ms(1000)).await;
    }
    calls.finished.fetch_add(1, SeqCst);
}

#[sink]
async fn slow_in_bulk(#[input] _batch: &[usize], #[state] calls: &Arc<Calls>) {
    let _running = calls.enter();
    sleep(ms(1000)).await;
    calls.finished.fetch_add(1, SeqCst);
}

/// Blocks until the workflow has warned that it waits for a call, or has started a second one.
fn block(calls: &Calls, monitor: &Monitor) -> Result<(), Error> {
    let _running = calls.enter();
    while monitor.summary().warnings.is_empty() && calls.started.load(SeqCst) < 2 {
        std::thread::sleep(ms(2));
    }
    calls.finished.fetch_add(1, SeqCst);
    Ok(())
}

/// Runs one segment through the task named `task`, with a pending timeout of 20 ms and two replays.
async fn run(segment: usize, build: impl FnOnce(&Segments<usize>, Arc<Calls>, Monitor)) -> ((usize, usize), Counts) {
    let calls = Arc::<Calls>::default();
    let flow = Workflow::new("replays").state(calls.clone());
    let delivery =
        Delivery { pending_timeout: ms(20), input_retry_timeout: ms(10), max_replays: 2, ..Delivery::default() };
    build(&flow.input("in", from_iter([segment])).delivery(delivery), calls.clone(), flow.monitor());
    flow.dead_letters().output("dead", discard());
    let summary = flow.run().await.unwrap();
    (calls.totals(), summary["task"].clone())
}

#[tokio::test(start_paused = true)]
async fn an_async_sink_is_cancelled_before_its_replay() {
    let (calls, counts) = run(1, |input, _, _| drop(input.sink(slow).named("task"))).await;
    assert_eq!((calls, counts.written, counts.replayed, counts.rejected), ((2, 1), 1, 1, 0));

    let (calls, counts) = run(9, |input, _, _| drop(input.sink(slow).named("task"))).await;
    assert_eq!((calls, counts.written, counts.rejected), ((3, 0), 0, 1));

    let (calls, counts) = run(0, |input, _, _| drop(input.bulk(slow_in_bulk).named("task"))).await;
    assert_eq!((calls, counts.emitted, counts.rejected), ((3, 0), 0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_background_sink_is_waited_for() {
    let (calls, counts) = run(9, |input, _, _| drop(input.sink(slow.background()).named("task"))).await;
    assert_eq!((calls, counts.written, counts.replayed), ((1, 1), 1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_pipeline_whose_sinks_have_begun_is_waited_for() {
    let first = Log::default();
    let noted = first.clone();
    let (calls, counts) = run(9, |input, calls, _| {
        let note = sink_fn("note", move |_| {
            noted.push(());
            Ok(())
        });
        input.pipeline::<()>(Pipeline::builder("task").state(calls).sink(note).sink(slow).build().unwrap());
    })
    .await;
    assert_eq!((first.all().len(), calls, counts.written, counts.replayed), (1, (1, 1), 1, 0));
}

#[tokio::test(start_paused = true)]
async fn the_sinks_of_an_inner_pipeline_are_waited_for() {
    let (calls, counts) = run(9, |input, calls, _| {
        let inner = Pipeline::builder("inner").state(calls).sink(slow).build().unwrap();
        input.pipeline::<()>(Pipeline::builder("task").step(inner).build().unwrap());
    })
    .await;
    assert_eq!((calls, counts.written, counts.replayed), ((1, 1), 1, 0));
}

#[tokio::test(start_paused = true)]
async fn sinks_that_outlast_their_pipelines_deadline_count_as_written() {
    let (calls, counts) = run(9, |input, calls, _| {
        let pipeline = Pipeline::builder("task").state(calls).deadline(ms(5)).sink(slow).build().unwrap();
        input.pipeline::<()>(pipeline).restart_if(|_| true);
    })
    .await;
    assert_eq!((calls, counts.written, counts.replayed), ((1, 1), 1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_requeue_waits_for_the_background_sinks_of_the_call_that_failed() {
    let (calls, counts) = run(9, |input, calls, _| {
        let fails = sink_fn("fails", |_| Err("down".into()));
        let pipeline = Pipeline::builder("task").state(calls).sink(slow.background()).sink(fails);
        input.pipeline::<()>(pipeline.build().unwrap()).requeue(2);
    })
    .await;
    assert_eq!((calls, counts.requeued, counts.rejected), ((3, 3), 2, 1));
}

#[tokio::test]
async fn blocking_components_are_waited_for() {
    let (calls, counts) = run(0, |input, calls, monitor| {
        input.sink(sink_fn("task", move |_| block(&calls, &monitor)).blocking());
    })
    .await;
    assert_eq!((calls, counts.written, counts.replayed), ((1, 1), 1, 0));

    let (calls, counts) = run(0, |input, calls, monitor| {
        let step = step_fn("task", move |_| block(&calls, &monitor).map(|()| 7));
        input.step(step.blocking()).output("out", discard());
    })
    .await;
    assert_eq!((calls, counts.emitted, counts.replayed), ((1, 1), 1, 0));
}
