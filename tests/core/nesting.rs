//! A pipeline as a step, and as the recovery of another.

use std::sync::Arc;

use pipeline::prelude::*;
use pipeline::{Builder, TakeError};

use crate::support::*;

#[step]
fn double(#[latest] score: &Score) -> Score {
    Score(score.0 * 2)
}

fn inner<I: Send + Sync + 'static>(log: &Log) -> Builder<I> {
    let closed = log.clone();
    Pipeline::builder("inner").state(log.clone()).on_close(async move || {
        closed.push("inner closed");
        Ok(())
    })
}

#[tokio::test]
async fn an_inner_pipeline_shares_input_context_and_results() {
    #[step(name = "sum")]
    fn sum(#[input] input: &u32, #[context("k")] k: &u32, #[latest] score: &Score) -> Score {
        Score(input + k + score.0)
    }
    #[step]
    fn after(#[current(name = "sum")] sum: &Score) -> Score {
        Score(sum.0 + 1)
    }
    let inner = inner::<u32>(&Log::default()).step(sum).step(double.evaluate(|_| Strategy::Exit)).build().unwrap();
    let pipeline = builder::<u32>().step(score(300)).step(inner).step(after).build().unwrap();
    let mut output = pipeline.run_with(1, Context::new().with("k", 20_u32)).await.unwrap();

    assert_eq!(scores(&output), [300, 321, 642, 322]);
    assert_eq!(output.results().entries().nth(1).unwrap().tag().pipeline_tag().pipeline(), "inner");
    let taken = [(); 5].map(|()| output.try_take::<Score>().map(|score| score.0).ok());
    assert_eq!(taken, [Some(322), Some(642), Some(321), Some(300), None]);
}

#[tokio::test(start_paused = true)]
async fn an_inner_pipeline_is_fed_by_a_result_wrapped_and_named_in_errors() {
    let log = Log::default();
    let echo = inner::<Score>(&log).step(step_fn("echo", |call| Ok(call.input::<Score>()?.0.to_string())));
    let failing = inner::<()>(&log).step(mark).step(fail).build().unwrap().with_id("outer id").wrap(Retry::attempts(2));
    let builder = builder().step(score(4)).step(echo.build().unwrap().fed_by_result()).step(failing);
    let error = builder.build().unwrap().run(()).await.unwrap_err();

    assert_eq!(
        error.to_string(),
        "step `outer id` of pipeline `test` failed: step `fail` of pipeline `inner` failed: boom 1"
    );
    assert_eq!((error.downcast_ref(), log.lines().len()), (Some(&Boom(1)), 2));
    assert_eq!(error.output().results().current::<String>().unwrap(), "4");
}

#[tokio::test(start_paused = true)]
async fn the_outer_pipeline_covers_inner_background_sinks_and_closes_what_only_it_holds() {
    let log = Log::default();
    let shared = inner(&log).sink(failing_sink.background()).build().unwrap();
    let own = inner(&log).sink(slow_note.background()).build().unwrap();
    let pipeline = builder().step(score(1)).step(shared.clone()).step(own).build().unwrap();
    let mut output = pipeline.run(()).await.unwrap();
    assert_eq!(output.try_take::<Score>(), Err(TakeError::Shared));

    assert!(pipeline.close().await.unwrap_err().to_string().contains("sink `failing_sink` of `inner`"));
    assert_eq!(log.lines(), ["slow_note starts", "slow_note ends", "inner closed"]);
    assert_eq!((output.background().await.len(), output.try_take()), (2, Ok(Score(1))));
    assert!(!shared.is_closed());
}

#[tokio::test(start_paused = true)]
async fn a_recovery_pipeline_gets_the_error_and_the_partial_results() {
    #[sink(background)]
    async fn apologise(#[input] error: &RunError, #[context("k")] k: &str, #[state] log: &Log) {
        pause(10).await;
        log.push(format!("{k}: {} on {:?}", error.component().unwrap().id(), error.output().input::<u8>()));
    }
    let log = Log::default();
    let recovery = inner(&log).step(double).sink(apologise).build().unwrap();
    let pipeline = builder::<u8>().step(score(4)).step(fail).recover_with(recovery).build().unwrap();
    let output = pipeline.run_with(9, Context::new().with("k", "sorry")).await.unwrap();

    assert_eq!((scores(&output), output.ending()), (vec![4, 8], Ending::Recovered));
    assert!(output.error().unwrap().is::<Boom>());
    pipeline.close().await.unwrap();
    assert_eq!(log.lines(), ["sorry: fail on Some(9)", "inner closed"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_recovery_tells_of_both_failures() {
    let recovery = inner(&Log::default()).sink(failing_sink).build().unwrap();
    let error = builder().step(fail).recover_with(recovery).build().unwrap().run(()).await.unwrap_err();
    assert_eq!(
        (error.downcast_ref(), error.recovery_error().unwrap().downcast_ref()),
        (Some(&Boom(1)), Some(&Boom(2)))
    );
    assert_eq!(
        error.to_string(),
        "step `fail` of pipeline `test` failed: boom 1; and then sink `failing_sink` of pipeline `inner` failed: boom 2"
    );
}

#[tokio::test(start_paused = true)]
async fn sinks_that_outlast_a_deadline_are_neither_retried_nor_made_up_for() {
    let log = Log::default();
    let charge = || inner::<()>(&log).sink(slow_note);
    let recovery = inner(&log).sink(note).build().unwrap();
    let hasty = charge().deadline(ms(10)).recover_with(recovery).build().unwrap();
    assert!(hasty.run(()).await.unwrap_err().sinks_go_on());
    let error = builder().step(hasty.clone().wrap(Retry::attempts(3))).build().unwrap().run(()).await.unwrap_err();
    error.output().background().await;
    assert_eq!(log.lines(), ["slow_note starts", "slow_note starts", "slow_note ends", "slow_note ends"]);

    for inner in [charge(), inner(&log).step(mark)] {
        let error = builder::<()>().step(inner.build().unwrap().wrap(Timeout::after(ms(10)))).build().unwrap_err();
        assert!(error.to_string().ends_with("give it a `.deadline(..)`"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_outer_deadline_is_not_for_a_nested_steps_handler() {
    let never = inner::<()>(&Log::default()).step(step_fn_async("never", |_| std::future::pending::<Result<(), _>>()));
    let step = never.build().unwrap().on_error(|_| unreachable!());
    let error = builder().step(step).deadline(ms(10)).build().unwrap().run(()).await.unwrap_err();
    assert_eq!(error.fault(), Some(&Fault::DeadlineExceeded));
}

#[tokio::test]
async fn an_inner_pipeline_is_closed_with_the_last_that_holds_it() {
    let log = Log::default();
    let step = inner::<()>(&log).build().unwrap().pinned();
    let twice = builder::<()>().step(step.clone()).step(step.clone()).build().unwrap();
    let once = builder::<()>().step(step).build().unwrap();
    twice.close().await.unwrap();
    once.run(()).await.unwrap();
    assert!(log.lines().is_empty());
    once.close().await.unwrap();
    assert_eq!(log.lines(), ["inner closed"]);
}

#[tokio::test]
async fn runs_that_point_at_each_other_are_freed() {
    #[sink]
    async fn relay(output: &Output) -> anyhow::Result<()> {
        builder().step(fail).build()?.run_with((), Context::new().inherit(output)).await?;
        Ok(())
    }
    let (alive, log) = (Arc::new(()), Log::default());
    let failing = || inner::<Arc<()>>(&log).step(score(1)).step(fail);
    let recovered = failing().recover_with(inner(&log).step(double).build().unwrap()).build().unwrap();
    let unrecovered = failing().recover_with(inner(&log).step(fail).build().unwrap()).build().unwrap();
    let builder = builder::<Arc<()>>().step(recovered).step(unrecovered.on_error(|_| Ok(())));
    let pipeline = builder.sink(relay.background()).sink(relay).build().unwrap();

    let output = pipeline.run(alive.clone()).await.unwrap_err().into_output();
    assert_eq!((scores(&output), output.background().await.len()), (vec![2], 1));
    drop((output, pipeline));
    assert_eq!(Arc::strong_count(&alive), 1);
}
