//! Many callers, bad sinks, and callers who leave: every sink call is accounted for.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::task::Poll;

use pipeline::CloseError;
use pipeline::prelude::*;
use tokio::task::yield_now;
use tracing::instrument::WithSubscriber;

use crate::support::*;

const RUNS: usize = 100_000;
const TASKS: usize = 64;
const CAPACITY: usize = 128;
const SINKS: usize = 5;

#[derive(Default)]
struct Gauge {
    now: AtomicUsize,
    peak: AtomicUsize,
}

impl Gauge {
    fn rise(&self) {
        self.peak.fetch_max(self.now.fetch_add(1, SeqCst) + 1, SeqCst);
    }

    fn fall(&self) {
        self.now.fetch_sub(1, SeqCst);
    }
}

struct Counters {
    /// By run and sink.
    calls: Vec<[AtomicU8; SINKS]>,
    handled: AtomicUsize,
    live_runs: Gauge,
    slow_calls: Gauge,
}

/// A run's input, which lives as long as anything of the run does.
struct Job {
    number: usize,
    counters: Arc<Counters>,
}

impl Job {
    fn called(&self, sink: usize) {
        self.counters.calls[self.number][sink].fetch_add(1, SeqCst);
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.counters.live_runs.fall();
    }
}

#[step]
async fn prepare() {
    yield_now().await;
}

#[sink]
async fn first(#[input] job: &Job) {
    yield_now().await;
    job.called(0);
}

#[sink(background)]
async fn failing(#[input] job: &Job) -> Result<(), Boom> {
    job.called(1);
    if job.number.is_multiple_of(7) { Err(Boom(0)) } else { Ok(()) }
}

#[sink(background)]
fn panicking(#[input] job: &Job) {
    job.called(2);
    if job.number.is_multiple_of(11) {
        panic_quietly("oops");
    }
}

#[sink(background)]
async fn slow(#[input] job: &Job) -> Result<(), Boom> {
    job.counters.slow_calls.rise();
    if job.number.is_multiple_of(13) {
        pause(5).await;
    }
    job.counters.slow_calls.fall();
    job.called(3);
    if job.number.is_multiple_of(17) { Err(Boom(0)) } else { Ok(()) }
}

#[sink]
async fn last(#[input] job: &Job) {
    yield_now().await;
    job.called(4);
}

/// Whether the run ended within so many polls.
async fn ends_within(mut polls: usize, run: impl Future<Output = Result<Output, RunError>>) -> bool {
    let mut run = pin!(run);
    poll_fn(|context| {
        polls -= 1;
        match run.as_mut().poll(context) {
            Poll::Ready(result) => Poll::Ready(result.map(|_| true).unwrap()),
            Poll::Pending if polls == 0 => Poll::Ready(false),
            Poll::Pending => Poll::Pending,
        }
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn every_sink_call_is_accounted_for_exactly_once_in_bounded_memory() {
    let calls = (0..RUNS).map(|_| Default::default()).collect();
    let counters =
        Arc::new(Counters { calls, handled: 0.into(), live_runs: Gauge::default(), slow_calls: Gauge::default() });
    let handler = |_, call: &Call<'_>| call.input::<Job>().map(|job| _ = job.counters.handled.fetch_add(1, SeqCst));
    let builder =
        builder::<Job>().step(prepare).sink(first).sink(failing).sink(panicking).sink(slow.on_error_with(handler));
    let pipeline = builder.sink(last).background_capacity(CAPACITY).build().unwrap();

    let callers = Vec::from_iter((0..TASKS).map(|task| {
        let (pipeline, counters) = (pipeline.clone(), counters.clone());
        let caller = async move {
            let mut ended = Vec::new();
            for number in (task..RUNS).step_by(TASKS) {
                counters.live_runs.rise();
                let polls = [1, 2, 3, usize::MAX, usize::MAX][number % 5];
                if ends_within(polls, pipeline.run(Job { number, counters: counters.clone() })).await {
                    ended.push(number);
                }
            }
            ended
        };
        // It takes the log lines, which would otherwise go to stderr.
        tokio::spawn(caller.with_subscriber(tracing_subscriber::fmt().with_max_level(None::<tracing::Level>).finish()))
    }));
    let mut ended = Vec::new();
    for caller in callers {
        ended.extend(caller.await.unwrap());
    }
    let Err(CloseError::Failed { sinks, .. }) = pipeline.close().await else { panic!("the failures went unreported") };

    let calls_of = |number: usize| counters.calls[number].each_ref().map(|calls| calls.load(SeqCst));
    let (sunk, cancelled): (Vec<_>, Vec<_>) = (0..RUNS).partition(|&number| calls_of(number)[0] > 0);
    assert!(sunk.iter().all(|&number| calls_of(number) == [1; SINKS]));
    assert!(cancelled.iter().all(|&number| calls_of(number) == [0; SINKS]));
    assert!(ended.iter().all(|&number| calls_of(number) == [1; SINKS]));
    assert!(cancelled.len() >= RUNS / 5 && ended.len() >= 2 * RUNS / 5 && sunk.len() > ended.len());

    let multiples_of = |divisor| sunk.iter().filter(|number| number.is_multiple_of(divisor)).count();
    let reported = |id| sinks.iter().find(|sink| sink.id == id).map(|sink| sink.failures as usize);
    assert_eq!(
        (reported("failing"), reported("panicking"), sinks.len()),
        (Some(multiples_of(7)), Some(multiples_of(11)), 2)
    );
    assert_eq!(counters.handled.load(SeqCst), multiples_of(17));

    assert!(counters.slow_calls.peak.load(SeqCst) <= CAPACITY);
    let peak = counters.live_runs.peak.load(SeqCst);
    assert!(peak <= 2 * (CAPACITY + TASKS), "{peak} runs were alive at once");
    assert_eq!(counters.live_runs.now.load(SeqCst), 0);
}
