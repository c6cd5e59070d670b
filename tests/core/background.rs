//! Background sinks, their executors, and callers who leave.

use std::future::Future;
use std::sync::Arc;
use std::task::{self, Poll, Wake};
use std::thread;

use pipeline::prelude::*;
use pipeline::{CloseError, SinkExecutor, SinkTask};

use crate::support::*;

#[sink(background)]
fn thread_name(#[state] log: &Log) {
    log.push(thread::current().name().unwrap_or_default());
}

#[sink(background)]
async fn wait(#[input] millis: &u64, #[state] log: &Log) {
    pause(*millis).await;
    log.push(millis);
}

#[tokio::test(start_paused = true)]
async fn run_does_not_wait_but_a_caller_can() {
    let (builder, log) = logged();
    let pipeline = builder.sink(wait).sink(failing_sink.background()).sink(note).build().unwrap();
    let (output, elapsed) = timed(pipeline.run(100_u64)).await;
    let output = output.unwrap();
    assert_eq!((elapsed, output.status("wait")), (ms(0), Some(Status::Running)));

    let outcomes = output.background().await;
    let outcomes = Vec::from_iter(outcomes.iter().map(|outcome| (outcome.tag.id(), outcome.result.is_ok())));
    assert_eq!(outcomes, [("failing_sink", false), ("wait", true)]);
    assert_eq!((output.status("wait"), output.status("failing_sink")), (Some(Status::Done), Some(Status::Failed)));
    assert_eq!(log.lines(), ["note", "100"]);
}

#[tokio::test]
async fn a_sync_sink_runs_on_a_blocking_thread_of_the_callers_runtime() {
    let (builder, log) = logged();
    builder.sink(thread_name).build().unwrap().run(()).await.unwrap().background().await;
    assert!(log.lines()[0].starts_with("tokio-"), "{:?}", log.lines());
}

#[tokio::test(start_paused = true)]
async fn run_waits_beyond_the_capacity() {
    let pipeline = logged().0.sink(wait).background_capacity(2).build().unwrap();
    let mut waits = Vec::new();
    for millis in [100_u64, 300, 50, 0] {
        waits.push(timed(pipeline.run(millis)).await.1);
    }
    assert_eq!(waits, [0, 0, 100, 50].map(ms));
}

#[tokio::test(start_paused = true)]
async fn the_default_capacity_is_1024() {
    let pipeline = logged().0.sink(wait).build().unwrap();
    for call in 1..=1025 {
        assert_eq!(timed(pipeline.run(100_u64)).await.1, ms(if call > 1024 { 100 } else { 0 }));
    }
    pipeline.close().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_sink_can_ask_for_its_calls_one_at_a_time_in_order() {
    for (sink, order, total) in [(wait.background(), ["10", "20", "30"], 30), (wait.in_order(), ["30", "10", "20"], 60)]
    {
        let (builder, log) = logged();
        let pipeline = builder.sink(sink).build().unwrap();
        for millis in [30_u64, 10, 20] {
            pipeline.run(millis).await.unwrap();
        }
        assert_eq!(timed(pipeline.close()).await.1, ms(total));
        assert_eq!(log.lines(), order);
    }
}

#[tokio::test]
async fn another_runtime_can_be_the_executor() {
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_name("mine").enable_all().build().unwrap();
    let (builder, log) = logged();
    let pipeline = builder.sink(thread_name).sink_executor(runtime.handle().clone()).build().unwrap();
    pipeline.run(()).await.unwrap();
    pipeline.close().await.unwrap();
    assert_eq!(log.lines(), ["mine"]);
    runtime.shutdown_background();
}

/// An executor that knows nothing of tokio.
struct Threads;

struct Unpark(thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl SinkExecutor for Threads {
    fn spawn(&self, mut task: SinkTask) {
        self.spawn_blocking(Box::new(move || {
            let waker = Arc::new(Unpark(thread::current())).into();
            while task.as_mut().poll(&mut task::Context::from_waker(&waker)) == Poll::Pending {
                thread::park();
            }
        }));
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        thread::Builder::new().name("plain".into()).spawn(job).unwrap();
    }
}

#[tokio::test]
async fn a_provider_is_called_once_when_needed_and_its_executor_need_not_be_tokio() {
    let (builder, log) = logged();
    let provided = log.clone();
    let provider = move || {
        provided.push("provided");
        Threads
    };
    let pipeline =
        builder.sink(thread_name.wrap(Timeout::after(ms(60_000)))).sink_executor_with(provider).build().unwrap();
    assert!(log.lines().is_empty());
    pipeline.run(()).await.unwrap();
    pipeline.run(()).await.unwrap();
    pipeline.close().await.unwrap();
    assert_eq!(log.lines(), ["provided", "plain", "plain"]);
}

#[tokio::test(start_paused = true)]
async fn work_that_the_executor_drops_is_a_failure() {
    struct Dropping;
    impl SinkExecutor for Dropping {
        fn spawn(&self, _: SinkTask) {}
        fn spawn_blocking(&self, _: Box<dyn FnOnce() + Send>) {}
    }
    let pipeline = logged().0.sink(note.background()).sink(slow_note).sink_executor(Dropping).build().unwrap();
    hang_up_after(10, pipeline.run(())).await;
    let Err(CloseError::Failed { sinks, .. }) = pipeline.close().await else { panic!("it closed cleanly") };
    assert_eq!(Vec::from_iter(sinks.iter().map(|sink| &sink.id)), ["note", "slow_note"]);
    assert!(sinks.iter().all(|sink| sink.first.fault() == Some(&Fault::Abandoned)));
}

#[tokio::test(start_paused = true)]
async fn leaving_during_the_steps_cancels_the_run() {
    let (builder, log) = logged();
    let slow = step_fn_async("slow", |_| async {
        pause(100).await;
        Ok(())
    });
    let pipeline = builder.step(slow).step(mark.pinned()).sink(note).build().unwrap();
    hang_up_after(50, pipeline.run(())).await;
    pipeline.close().await.unwrap();
    assert!(log.lines().is_empty());
}

#[tokio::test(start_paused = true)]
async fn leaving_during_the_sinks_lets_all_of_them_end() {
    let (builder, log) = logged();
    let pipeline = builder.sink(slow_note).sink(wait).sink(note).background_capacity(1).build().unwrap();
    hang_up_after(50, pipeline.run(7_u64)).await;
    pipeline.close().await.unwrap();
    assert_eq!(log.lines(), ["slow_note starts", "slow_note ends", "note", "7"]);
}

#[tokio::test(start_paused = true)]
async fn leaving_while_the_first_sink_waits_for_room_starts_none() {
    let (builder, log) = logged();
    let pipeline = builder.sink(wait).sink(note).background_capacity(1).build().unwrap();
    pipeline.run(100_u64).await.unwrap();
    hang_up_after(50, pipeline.run(1)).await;
    pipeline.close().await.unwrap();
    assert_eq!(log.lines(), ["note", "100"]);
}

#[tokio::test(start_paused = true)]
async fn sinks_without_a_caller_count_against_the_capacity_and_report_as_background_ones() {
    let (builder, log) = logged();
    let pipeline = builder.sink(slow_note).sink(failing_sink).sink(note).background_capacity(2).build().unwrap();
    for _ in 0..5 {
        hang_up_after(10, pipeline.run(())).await;
    }
    let error = pipeline.close().await.unwrap_err();
    assert_eq!(log.lines(), ["slow_note starts", "slow_note starts", "slow_note ends", "slow_note ends"]);
    assert!(
        error.to_string().contains("sink `failing_sink` of `test` failed 2 time(s), first with: boom 2"),
        "{error}"
    );
}

#[test]
fn a_run_can_be_dropped_outside_the_runtime() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (builder, log) = logged();
    let pipeline = builder.sink(slow_note).sink(note).build().unwrap();
    let mut run = Box::pin(pipeline.run(()));
    let first_poll = runtime.block_on(std::future::poll_fn(|context| Poll::Ready(Future::poll(run.as_mut(), context))));
    assert!(first_poll.is_pending());
    drop(run);
    runtime.block_on(pipeline.close()).unwrap();
    assert_eq!(log.lines().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_sink_does_not_wait_for_itself() {
    #[sink]
    async fn curious(output: &Output) {
        assert!(output.background().await.is_empty());
    }
    logged().0.sink(wait).sink(curious).build().unwrap().run(1_u64).await.unwrap().background().await;
}
