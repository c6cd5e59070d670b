//! `close` and the on-close handlers.

use pipeline::prelude::*;
use pipeline::{Builder, CloseError};

use crate::support::*;

fn telling(builder: Builder<()>, log: &Log, line: &'static str) -> Builder<()> {
    let log = log.clone();
    builder.on_close(async move || {
        pause(10).await;
        log.push(line);
        Ok(())
    })
}

#[tokio::test(start_paused = true)]
async fn close_refuses_runs_waits_for_runs_and_sinks_and_then_calls_its_handlers_once() {
    let (builder, log) = logged();
    let builder = builder.sink(slow_note.with_id("fore")).sink(slow_note.with_id("back").background());
    let pipeline = telling(telling(builder, &log, "first"), &log, "second").build().unwrap();
    let (early, closed, also_closed, late) =
        tokio::join!(pipeline.run(()), pipeline.close(), pipeline.close(), pipeline.run(()));
    assert!(early.is_ok() && closed.is_ok() && also_closed.is_ok() && pipeline.is_closed());
    assert_eq!(late.unwrap_err().fault(), Some(&Fault::Closed));
    assert_eq!(log.lines(), ["fore starts", "fore ends", "back starts", "back ends", "first", "second"]);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_says_what_is_unfinished_and_close_can_be_called_again() {
    let (builder, log) = logged();
    let builder = builder.sink(slow_note.with_id("back").background()).sink(slow_note.with_id("fore"));
    let pipeline = telling(builder, &log, "closed").close_timeout(ms(35)).build().unwrap();
    let (_, errors) = tokio::join!(pipeline.run(()), async {
        [pipeline.close().await, pipeline.close().await, pipeline.close().await]
            .map(|closed| closed.unwrap_err().to_string())
    });
    assert_eq!(
        errors[0],
        "closing timed out after 35ms; unfinished: 1 run(s), 1 call(s) of `back`, 1 call(s) of `fore`"
    );
    assert_eq!(errors[2], "closing timed out after 35ms; unfinished: an on-close handler");
    assert!(!log.lines().contains(&"closed".to_owned()));
    pipeline.close().await.unwrap();
    assert_eq!(log.lines().last().unwrap(), "closed");
}

#[tokio::test(start_paused = true)]
async fn the_default_timeout_is_15_seconds() {
    let pipeline = builder().sink(sink_fn_async("never", |_| std::future::pending()).background()).build().unwrap();
    pipeline.run(()).await.unwrap();
    let (closed, elapsed) = timed(pipeline.close()).await;
    assert!(matches!(closed, Err(CloseError::TimedOut { .. })));
    assert_eq!(elapsed, ms(15_000));
}

#[tokio::test(start_paused = true)]
async fn close_reports_unhandled_sinks_and_failed_handlers_and_calls_every_handler() {
    let (builder, log) = logged();
    let builder = builder.sink(failing_sink.background()).sink(failing_sink.background().on_error(|_| Ok(())));
    let builder = builder.on_close(async || Err(Boom(3).into())).on_close(async || panic_quietly("oops"));
    let pipeline = telling(builder, &log, "last").build().unwrap();
    for _ in 0..3 {
        pipeline.run(()).await.unwrap();
    }
    assert_eq!(
        pipeline.close().await.unwrap_err().to_string(),
        "the pipeline closed with failures:\n  \
         sink `failing_sink` of `test` failed 3 time(s), first with: boom 2\n  \
         an on-close handler failed: boom 3\n  \
         an on-close handler failed: panicked: oops"
    );
    assert_eq!(log.lines(), ["last"]);
}

#[tokio::test]
async fn a_timeout_names_a_sync_sink_that_hangs_on_another_thread() {
    #[sink]
    fn hang(#[state] gate: &Gate) {
        gate.pass();
    }
    for builder in [builder::<()>().observer(Log::default()), builder().sink(slow_note)] {
        let gate = Gate::default();
        let builder = builder.state(Log::default()).state(gate.clone()).sink(hang);
        let pipeline = builder.close_timeout(ms(10)).build().unwrap();
        let runner = pipeline.clone();
        let thread = std::thread::spawn(move || paused_runtime().block_on(runner.run(())).is_ok());
        gate.reached().await;
        let error = pipeline.close().await.unwrap_err();
        gate.open();
        assert!(thread.join().unwrap());
        assert_eq!(error.to_string(), "closing timed out after 10ms; unfinished: 1 run(s), 1 call(s) of `hang`");
    }
}
