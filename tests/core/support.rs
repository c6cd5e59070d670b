//! Components and helpers that many tests share.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use pipeline::prelude::*;
use pipeline::types::{family, shape};
use pipeline::{Builder, Component};
use proptest::test_runner::{Config, RngSeed};

/// What happened, in order. Clones share it.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn push(&self, line: impl ToString) {
        self.0.lock().unwrap().push(line.to_string());
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

/// Holds the threads of sync functions until the test opens it. Clones share it.
#[derive(Clone, Default)]
pub struct Gate(Arc<GateState>);

#[derive(Default)]
struct GateState {
    is_open: Mutex<bool>,
    opened: Condvar,
    reached: tokio::sync::Notify,
}

impl Gate {
    /// Blocks until the gate is open. It gives up after ten seconds, so that a test that fails does not hang.
    pub fn pass(&self) {
        self.0.reached.notify_one();
        drop(self.0.opened.wait_timeout_while(self.0.is_open.lock().unwrap(), ms(10_000), |is_open| !*is_open));
    }

    /// Waits until a thread has come to the gate.
    pub async fn reached(&self) {
        self.0.reached.notified().await;
    }

    pub fn open(&self) {
        *self.0.is_open.lock().unwrap() = true;
        self.0.opened.notify_all();
    }
}

/// A builder that has a [`Log`] as state.
#[track_caller]
pub fn logged<I: Send + Sync + 'static>() -> (Builder<I>, Log) {
    let log = Log::default();
    (Pipeline::builder("test").state(log.clone()), log)
}

#[track_caller]
pub fn builder<I: Send + Sync + 'static>() -> Builder<I> {
    Pipeline::builder("test")
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Score(pub u32);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("boom {0}")]
pub struct Boom(pub u32);

/// A step that makes that score.
pub fn score(value: u32) -> Component<family::Step, shape::One<Score>, ()> {
    step_fn(format!("score{value}"), move |_| Ok(Score(value)))
}

#[step]
pub fn fail() -> Result<Score, Boom> {
    Err(Boom(1))
}

#[step]
pub fn mark(#[state] log: &Log, me: &ComponentTag) {
    log.push(me.id());
}

#[sink]
pub fn note(#[state] log: &Log, me: &ComponentTag) {
    log.push(me.id());
}

#[sink]
pub async fn slow_note(#[state] log: &Log, me: &ComponentTag) {
    log.push(format!("{} starts", me.id()));
    pause(100).await;
    log.push(format!("{} ends", me.id()));
}

#[sink]
pub async fn failing_sink() -> Result<(), Boom> {
    pause(10).await;
    Err(Boom(2))
}

pub fn scores(output: &Output) -> Vec<u32> {
    output.results().all::<Score>().map(|score| score.0).collect()
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub async fn pause(millis: u64) {
    tokio::time::sleep(ms(millis)).await;
}

/// The output of a future, and how long it took on tokio's clock.
pub async fn timed<T>(future: impl Future<Output = T>) -> (T, Duration) {
    let started = tokio::time::Instant::now();
    (future.await, started.elapsed())
}

/// Polls a future for that long and then drops it, as a client that hangs up does.
pub async fn hang_up_after(millis: u64, future: impl Future) {
    assert!(tokio::time::timeout(ms(millis), future).await.is_err(), "it ended before the caller left");
}

pub fn paused_runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Panics without the panic hook, which would print.
pub fn panic_quietly(message: &'static str) -> ! {
    std::panic::resume_unwind(Box::new(message))
}

/// Returns each of the builder's mistakes as `component: message`, with `HERE` in place of each file and line.
pub fn mistakes<I: Send + Sync + 'static, R>(builder: Builder<I, R>) -> Vec<String> {
    let error = builder.build().unwrap_err();
    let line = |mistake: &pipeline::Mistake| {
        let message = without_locations(&mistake.problem.to_string());
        format!("{}: {message}", mistake.component.as_deref().unwrap_or("-"))
    };
    error.mistakes().iter().map(line).collect()
}

fn without_locations(message: &str) -> String {
    let mut pieces = message.split(file!().trim_end_matches("support.rs"));
    let mut text = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let (_, after_file) = piece.split_once(".rs:").unwrap();
        text += "HERE";
        text += after_file.trim_start_matches(|c: char| c.is_ascii_digit());
    }
    text
}

/// Starts a run for each input at the same moment, and returns what each run gave.
pub async fn invoke_all<I: Send + Sync + 'static, R: Clone + Send + Sync + 'static>(
    pipeline: &Pipeline<I, R>,
    inputs: impl IntoIterator<Item = I>,
) -> Vec<Result<R, RunError>> {
    futures_util::future::join_all(inputs.into_iter().map(|input| pipeline.invoke(input))).await
}

/// Returns the score of each run that succeeded, and the message of each that failed, with commas between them.
pub fn summary(results: Vec<Result<Score, RunError>>) -> String {
    let word = |result: Result<Score, RunError>| match result {
        Ok(score) => score.0.to_string(),
        Err(error) => error.error().to_string(),
    };
    Vec::from_iter(results.into_iter().map(word)).join(", ")
}

/// This step makes a score of the input.
#[step]
pub fn echo(#[input] number: &u32) -> Score {
    Score(*number)
}

/// This step takes that many milliseconds, and makes nothing.
pub fn wait(millis: u64) -> Component<family::Step, shape::One<()>, ()> {
    step_fn_async(format!("wait{millis}"), move |_| async move {
        pause(millis).await;
        Ok(())
    })
}
