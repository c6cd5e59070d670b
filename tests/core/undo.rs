//! Undo in a run: which steps `undo_with` undoes after a failure, and how.

use std::sync::{Arc, Mutex, mpsc};

use pipeline::prelude::*;
use pipeline::types::{family, shape};
use pipeline::{Builder, Component};
use tokio::sync::Notify;

use crate::support::*;

#[sink]
fn refund(#[current] score: &Score, #[state] log: &Log) {
    log.push(format!("refund {}", score.0));
}

#[sink]
fn refund_each(#[current] scores: All<'_, Score>, #[state] log: &Log) {
    for score in scores {
        log.push(format!("refund {}", score.0));
    }
}

#[sink]
async fn slow_refund(#[current] score: &Score, #[state] log: &Log) {
    pause(100).await;
    log.push(format!("refund {}", score.0));
}

/// This step fails for the object 0.
#[step]
fn charge_each(#[object] number: &u32) -> Result<Score, Boom> {
    if *number == 0 { Err(Boom(0)) } else { Ok(Score(*number)) }
}

/// Returns a step that makes its score after as many milliseconds.
fn slow_score(value: u32) -> Component<family::Step, shape::One<Score>, ()> {
    step_fn_async(format!("slow{value}"), move |_| async move {
        pause(value.into()).await;
        Ok(Score(value))
    })
}

/// Returns a builder whose first step makes `Score(1)` and can be undone.
fn charged() -> (Builder<()>, Log) {
    let (builder, log) = logged();
    (builder.step(score(1).undo_with(refund)), log)
}

/// Returns a builder for a nested pipeline that writes to the same log.
fn inner(log: &Log) -> Builder<()> {
    Pipeline::builder("inner").state(log.clone())
}

async fn failure(builder: Builder<()>) -> RunError {
    builder.build().unwrap().run(()).await.unwrap_err()
}

#[tokio::test(start_paused = true)]
async fn finished_steps_are_undone_newest_first_each_with_its_own_result() {
    let (builder, log) = charged();
    let builder = builder.step(score(2).undo_with(slow_refund.background())).step(score(3));
    let error = failure(builder.step(fail.undo_with(note)).step(score(4).undo_with(refund)).sink(note)).await;
    assert_eq!(error.to_string(), "step `fail` of pipeline `test` failed: boom 1");
    assert_eq!(log.lines(), ["refund 2", "refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_undone_in_a_run_that_does_not_fail() {
    for strategy in [Strategy::Continue, Strategy::Stop, Strategy::Abort, Strategy::Exit] {
        let (builder, log) = charged();
        let pipeline = builder.step(score(2).evaluate(move |_| strategy)).build().unwrap();
        pipeline.run(()).await.unwrap();
        pipeline.close().await.unwrap();
        assert!(log.lines().is_empty(), "{strategy:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_step_an_evaluator_or_a_hook_is_undone() {
    let endings: [fn(Builder<()>) -> Builder<()>; 3] = [
        |builder| builder.step(step_fn("panic", |_| -> Result<(), _> { panic_quietly("oops") })),
        |builder| builder.step(score(2).evaluate(|_| panic_quietly("oops"))),
        |builder| builder.on_output(|_| panic_quietly("oops")),
    ];
    for ending in endings {
        let (builder, log) = charged();
        failure(ending(builder)).await;
        assert_eq!(log.lines(), ["refund 1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_undo_takes_the_input_and_the_context_and_never_sees_later_results() {
    #[sink]
    fn release(
        #[input] text: &str,
        #[context("user")] user: &u8,
        #[current] scores: All<'_, Score>,
        #[state] log: &Log,
    ) {
        log.push(format!("{text} {user} {}", scores.len()));
    }
    #[step]
    fn reserve(#[input] text: &String) -> Score {
        Score(text.len() as u32)
    }
    let (builder, log) = logged::<String>();
    let pipeline = builder.step(reserve.undo_with(release)).step(score(2)).step(fail).build().unwrap();
    pipeline.run_with("doc".into(), Context::new().with("user", 7_u8)).await.unwrap_err();
    assert_eq!(log.lines(), ["doc 7 1"]);
}

#[tokio::test(start_paused = true)]
async fn an_undo_has_its_own_wrappers_and_handlers_and_not_those_of_its_step() {
    let retry = || Retry::attempts(3).backoff(Backoff::none());
    let of_step = logged().0.step(score(1).undo_with(failing_sink).wrap(retry())).step(fail);
    assert_eq!(timed(failure(of_step)).await.1, ms(10));
    let own = logged().0.step(score(1).undo_with(failing_sink.wrap(retry()))).step(fail);
    assert_eq!(timed(failure(own)).await.1, ms(30));

    let handled = logged().0.step(score(1).undo_with(failing_sink.on_error(|_| Ok(())))).step(fail);
    assert!(failure(handled).await.failed_undos().is_empty());
    let by_default = logged().0.step(score(1).undo_with(failing_sink)).step(fail).on_sink_error(|_, _| Ok(()));
    assert_eq!(failure(by_default).await.failed_undos().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_undo_that_fails_or_panics_does_not_stop_the_others_and_is_in_the_error() {
    let (builder, log) = charged();
    let builder = builder.step(score(2).undo_with(failing_sink));
    let error = failure(builder.step(score(3).undo_with(sink_fn("wild", |_| panic_quietly("oops")))).step(fail)).await;
    assert_eq!(
        error.to_string(),
        "step `fail` of pipeline `test` failed: boom 1; and undo `wild` failed: panicked: oops; and undo \
         `failing_sink` failed: boom 2"
    );
    assert_eq!((error.downcast_ref(), error.failed_undos()[1].error.downcast_ref()), (Some(&Boom(1)), Some(&Boom(2))));
    assert_eq!(log.lines(), ["refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_leaves_before_the_sinks_has_the_run_undone_and_close_waits_for_that() {
    let (builder, log) = charged();
    let builder = builder.step(score(2).undo_with(slow_refund)).step(slow_score(50).undo_with(refund));
    let pipeline = builder.sink(note).build().unwrap();
    hang_up_after(10, pipeline.run(())).await;
    let (closed, elapsed) = timed(pipeline.close()).await;
    closed.unwrap();
    assert_eq!(elapsed, ms(100));
    assert_eq!(log.lines(), ["refund 2", "refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_before_the_sinks_undoes_the_run_and_does_not_cut_the_undo_short() {
    let (builder, log) = logged();
    let builder = builder.step(score(1).undo_with(slow_refund)).step(wait(500)).sink(note).deadline(ms(20));
    let (error, elapsed) = timed(failure(builder)).await;
    assert_eq!((error.fault(), elapsed), (Some(&Fault::DeadlineExceeded), ms(120)));
    assert_eq!(log.lines(), ["refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn once_a_sink_has_started_only_a_failing_foreground_sink_undoes_the_run() {
    for has_deadline in [false, true] {
        for (then_fails, undone) in [(false, &[][..]), (true, &["refund 1"])] {
            let (builder, log) = charged();
            let builder = builder.sink(slow_note).sink(failing_sink.when(move |_| then_fails));
            let pipeline = builder.deadline(ms(if has_deadline { 20 } else { 9000 })).build().unwrap();
            if has_deadline {
                assert!(pipeline.run(()).await.unwrap_err().sinks_go_on());
            } else {
                hang_up_after(20, pipeline.run(())).await;
            }
            assert_eq!(pipeline.close().await.is_err(), then_fails);
            assert_eq!(log.lines()[1], "slow_note ends");
            assert_eq!(log.lines()[2..], *undone);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_sink_undoes_the_run_unless_it_is_in_the_background_or_recovers() {
    for (sink, undone) in
        [(failing_sink.foreground(), 1), (failing_sink.background(), 0), (failing_sink.on_error(|_| Ok(())), 0)]
    {
        let (builder, log) = charged();
        let pipeline = builder.sink(sink).build().unwrap();
        assert_eq!(pipeline.run(()).await.is_err(), undone == 1);
        pause(100).await;
        assert_eq!(log.lines().len(), undone);
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_left_while_it_waits_for_background_capacity_is_undone() {
    let (builder, log) = charged();
    let pipeline = builder.sink(slow_note.background()).background_capacity(1).build().unwrap();
    pipeline.run(()).await.unwrap();
    hang_up_after(10, pipeline.run(())).await;
    pipeline.close().await.unwrap();
    let mut lines = log.lines();
    lines.sort();
    assert_eq!(lines, ["refund 1", "slow_note ends", "slow_note starts"]);
}

#[tokio::test(start_paused = true)]
async fn an_undo_goes_on_exactly_once_if_the_caller_leaves_during_it_and_close_reports_its_failure() {
    let (builder, log) = charged();
    let builder = builder.step(score(2).undo_with(failing_sink)).step(score(3).undo_with(slow_note));
    let pipeline = builder.step(fail).build().unwrap();
    hang_up_after(50, pipeline.run(())).await;
    assert_eq!(
        pipeline.close().await.unwrap_err().to_string(),
        "the pipeline closed with failures:\n  sink `failing_sink` of `test` failed 1 time(s), first with: boom 2"
    );
    assert_eq!(log.lines(), ["slow_note starts", "slow_note ends", "refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_step_of_a_group_that_finished_beside_the_failure_is_undone_with_its_result() {
    #[step]
    async fn failing_late() -> Result<(), Boom> {
        pause(50).await;
        Err(Boom(1))
    }
    #[step]
    async fn endless() {
        pause(9000).await;
    }
    let (builder, log) = logged::<u32>();
    let builder = builder
        .concurrently(|group| group.step(failing_late).step(echo.undo_with(refund)).step(endless.undo_with(note)));
    assert!(builder.build().unwrap().run(5).await.unwrap_err().failed_undos().is_empty());
    assert_eq!(log.lines(), ["refund 5"]);
}

#[tokio::test(start_paused = true)]
async fn each_object_that_was_served_is_undone_even_if_it_was_discarded() {
    let (builder, log) = logged::<Vec<u32>>();
    let step = charge_each.evaluate(|score| if score.0 == 2 { Strategy::Discard } else { Strategy::Continue });
    let pipeline = builder.index(|numbers: &Vec<u32>| &numbers[..]).step(step.undo_with(refund)).build().unwrap();
    pipeline.run(vec![1, 2, 3, 0, 4]).await.unwrap_err();
    assert_eq!(log.lines(), ["refund 3", "refund 2", "refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn the_error_has_every_objects_failed_undo_and_prints_the_first_five() {
    let builder = builder::<Vec<u32>>().index(|numbers: &Vec<u32>| &numbers[..]);
    let pipeline = builder.step(charge_each.undo_with(failing_sink)).step(fail).build().unwrap();
    let error = pipeline.run(vec![1; 7]).await.unwrap_err();
    let objects = error.failed_undos().iter().map(|undo| undo.object_index.unwrap());
    assert_eq!(Vec::from_iter(objects), [6, 5, 4, 3, 2, 1, 0]);
    assert!(error.to_string().ends_with("failed: boom 2; and 2 more undo(s) failed"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn steps_that_were_skipped_recovered_or_not_chosen_are_not_undone() {
    let (builder, log) = charged();
    let builder = builder
        .step(score(2).when(|_| false).undo_with(refund))
        .step(fail.on_error(|_| Ok(Score(3))).undo_with(refund))
        .switch(|switch| {
            switch
                .case(|(): &()| false, |arm| arm.step(score(4).undo_with(refund)))
                .otherwise(|arm| arm.step(score(5).undo_with(refund)))
        });
    failure(builder.step(fail)).await;
    assert_eq!(log.lines(), ["refund 5", "refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn after_none_only_an_undo_that_needs_no_result_runs() {
    #[step]
    fn nothing() -> Option<Score> {
        None
    }
    #[sink]
    fn tolerant(#[current] score: Option<&Score>, #[state] log: &Log) {
        log.push(format!("{score:?}"));
    }
    let (builder, log) = charged();
    let error = failure(builder.step(nothing.undo_with(refund)).step(nothing.undo_with(tolerant)).step(fail)).await;
    assert!(error.failed_undos().is_empty());
    assert_eq!(log.lines(), ["None", "refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_step_whose_result_was_skipped_has_finished_and_is_undone() {
    let (builder, log) = charged();
    let error = failure(builder.step(score(2).evaluate(|_| Strategy::Skip).undo_with(refund)).step(fail)).await;
    assert_eq!(log.lines(), ["refund 2", "refund 1"], "{error}");
}

#[tokio::test(start_paused = true)]
async fn the_undo_of_a_nested_pipeline_without_a_result_does_not_get_an_earlier_steps() {
    let (builder, log) = charged();
    let nested = inner(&log).step(score(2).when(|_| false)).build().unwrap();
    failure(builder.step(nested.undo_with(refund)).step(fail)).await;
    assert_eq!(log.lines(), ["refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn only_the_undo_sees_skipped_results_and_gets_them_in_their_order() {
    let (builder, log) = logged();
    let many = step_fn("many", |_| Ok((1..=5).map(Score).collect::<Many<_>>())).flatten();
    let many = many.evaluate(|score| if score.0 % 3 == 0 { Strategy::Continue } else { Strategy::Skip });
    let spread = step_fn("spread", |_| Ok(Spread((Score(6), 'a')))).flatten().evaluate(|_| Strategy::Skip);
    let maybe = step_fn("maybe", |_| Ok(Some(Score(7)))).flatten().evaluate(|_| Strategy::Skip);
    let builder =
        builder.step(many.undo_with(refund_each)).step(spread.undo_with(refund)).step(maybe.undo_with(refund));
    // This step makes no score, so its undo sees what any later step sees.
    let error = failure(builder.step(wait(1).undo_with(refund_each)).step(fail)).await;
    assert_eq!(scores(error.output()), [3]);
    assert_eq!(log.lines(), [3, 7, 6, 1, 2, 3, 4, 5].map(|score| format!("refund {score}")));
}

#[tokio::test(start_paused = true)]
async fn a_skipped_nested_pipeline_is_undone_inside_and_out() {
    let (builder, log) = charged();
    let nested = inner(&log).step(score(2).undo_with(refund)).step(score(3)).build().unwrap();
    let error = failure(builder.step(nested.evaluate(|()| Strategy::Skip).undo_with(refund)).step(fail)).await;
    assert_eq!(scores(error.output()), [1]);
    assert_eq!(log.lines(), ["refund 3", "refund 2", "refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_step_whose_evaluator_panics_is_undone_with_its_result() {
    let (builder, log) = charged();
    let error = failure(builder.step(score(2).evaluate(|_| panic_quietly("oops")).undo_with(refund))).await;
    assert_eq!(scores(error.output()), [1]);
    assert_eq!(log.lines(), ["refund 2", "refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn an_undo_gets_what_the_wrappers_return_and_fails_if_they_drop_the_result() {
    struct Replace(Option<Score>);

    impl Wrapper for Replace {
        async fn around(&self, next: Next<'_>) -> Result<Outcome, pipeline::Error> {
            next.run().await?;
            Ok(self.0.map_or_else(Outcome::empty, Outcome::new))
        }
    }
    let (builder, log) = charged();
    let builder = builder.step(score(2).wrap(Replace(None)).undo_with(refund));
    let error = failure(builder.step(score(3).wrap(Replace(Some(Score(4)))).undo_with(refund)).step(fail)).await;
    assert_eq!(log.lines(), ["refund 4", "refund 1"]);
    assert_eq!(
        error.failed_undos()[0].error.to_string(),
        "`refund-2` needs `#[current] score: &Score`, but this run has no such `Score`"
    );
}

#[tokio::test(start_paused = true)]
async fn a_closure_or_a_condition_of_an_undo_sees_only_its_own_steps_result() {
    let report = || {
        sink_fn("report", |call| {
            let (current, latest) = (call.current::<Score>().ok(), call.latest::<Score>().ok());
            call.state::<Log>()?.push(format!("{current:?} {latest:?} {}", call.all_current::<Score>().len()));
            Ok(())
        })
    };
    let nothing = || step_fn("nothing", |_| Ok(None::<Score>)).flatten();
    let (builder, log) = charged();
    let builder = builder
        .step(nothing().undo_with(report()))
        .step(nothing().with_id("again").undo_with(note.when_result(|_: &Score| true)))
        .step(score(2).evaluate(|_| Strategy::Skip).undo_with(report().with_id("second")));
    failure(builder.step(fail)).await;
    assert_eq!(log.lines(), ["Some(Score(2)) Some(Score(2)) 1", "None None 0", "refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn the_undo_of_a_nested_pipeline_gets_all_of_its_results_and_no_others() {
    let (builder, log) = charged();
    let nested = inner(&log).step(score(2)).step(score(3)).build().unwrap();
    failure(builder.step(nested.undo_with(refund_each)).step(fail)).await;
    assert_eq!(log.lines(), ["refund 2", "refund 3", "refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn the_undo_of_many_results_does_not_get_an_earlier_steps_too() {
    let (builder, log) = charged();
    let many = step_fn("many", |_| Ok(Many(vec![Score(2), Score(3)]))).flatten();
    failure(builder.step(many.undo_with(refund_each)).step(fail)).await;
    assert_eq!(log.lines(), ["refund 2", "refund 3", "refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn the_objects_that_share_a_batch_with_a_failed_one_are_undone() {
    #[step]
    fn charge_all(#[object] numbers: Batch<'_, u32>, #[state] log: &Log) -> Vec<Result<Score, Boom>> {
        log.push(format!("charge {numbers:?}"));
        numbers.into_iter().map(|number| charge_each().call(number)).collect()
    }
    let (builder, log) = logged::<Vec<u32>>();
    let builder = builder.index(|numbers: &Vec<u32>| &numbers[..]).step(charge_all.batch_size(3).undo_with(refund));
    builder.build().unwrap().run(vec![1, 0, 3, 4]).await.unwrap_err();
    // The last object's batch was still open when the run failed.
    assert_eq!(log.lines(), ["charge [1, 0, 3]", "refund 3", "refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_nested_pipeline_that_has_recovered_has_only_its_recovery_left_to_undo() {
    let (builder, log) = charged();
    let fallback = Pipeline::<RunError>::builder("fallback").state(log.clone()).step(score(3).undo_with(refund));
    let nested = inner(&log).step(score(2).undo_with(refund)).step(fail).recover_with(fallback.build().unwrap());
    failure(builder.step(nested.build().unwrap()).step(fail)).await;
    assert_eq!(log.lines(), ["refund 2", "refund 3", "refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn the_outer_deadline_undoes_a_nested_pipeline_in_full_whether_or_not_it_has_finished() {
    for waits_inside in [true, false] {
        let (builder, log) = charged();
        let nested = inner(&log).step(score(2).undo_with(slow_refund)).step(wait(500).when(move |_| waits_inside));
        let pipeline = builder.step(nested.build().unwrap()).step(wait(500)).deadline(ms(20)).build().unwrap();
        assert_eq!(pipeline.run(()).await.unwrap_err().fault(), Some(&Fault::DeadlineExceeded));
        pipeline.close().await.unwrap();
        assert_eq!(log.lines(), ["refund 2", "refund 1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_nested_pipeline_that_times_out_is_undone_even_if_the_outer_run_goes_on() {
    let (builder, log) = charged();
    let nested = inner(&log).step(score(2).undo_with(refund)).step(wait(500)).build().unwrap();
    let pipeline = builder.step(nested.wrap(Timeout::after(ms(20))).on_error(|_| Ok(()))).build().unwrap();
    pipeline.run(()).await.unwrap();
    pipeline.close().await.unwrap();
    assert_eq!(log.lines(), ["refund 2"]);
}

#[tokio::test(start_paused = true)]
async fn the_undo_of_a_nested_pipeline_or_a_spread_gets_that_steps_own_result() {
    #[step]
    fn both() -> Spread<(Score, char)> {
        Spread((Score(3), 'a'))
    }
    let (builder, log) = charged();
    let nested = inner(&log).step(score(2)).build().unwrap();
    failure(builder.step(nested.undo_with(refund)).step(both.undo_with(refund)).step(score(9)).step(fail)).await;
    assert_eq!(log.lines(), ["refund 3", "refund 2", "refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_nested_pipeline_is_undone_once_whether_it_or_a_later_step_fails() {
    for fails_inside in [true, false] {
        let (builder, log) = charged();
        let nested = inner(&log).step(score(2).undo_with(refund)).step(score(3).undo_with(failing_sink));
        let nested = nested.step(fail.when(move |_| fails_inside)).build().unwrap();
        let error = failure(builder.step(nested).step(score(4).undo_with(refund)).step(fail)).await;
        assert_eq!(log.lines(), ["refund 4", "refund 2", "refund 1"][usize::from(fails_inside)..]);
        assert_eq!((error.failed_undos().len(), error.to_string().matches("and undo").count()), (1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_nested_pipeline_that_is_left_is_undone_before_the_outer_steps() {
    for is_in_its_sinks in [false, true] {
        let (builder, log) = charged();
        let nested = inner(&log).step(score(2).undo_with(slow_refund)).step(wait(50).when(move |_| !is_in_its_sinks));
        let pipeline = builder.step(nested.sink(slow_note).build().unwrap()).build().unwrap();
        hang_up_after(10, pipeline.run(())).await;
        pipeline.close().await.unwrap();
        assert_eq!(log.lines()[if is_in_its_sinks { 2 } else { 0 }..], ["refund 2", "refund 1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn each_failed_attempt_of_a_retried_nested_pipeline_is_undone() {
    let (builder, log) = charged();
    let nested = inner(&log).step(score(2).undo_with(refund)).step(fail).build().unwrap();
    failure(builder.step(nested.wrap(Retry::attempts(2)))).await;
    assert_eq!(log.lines(), ["refund 2", "refund 2", "refund 1"]);
}

#[tokio::test]
async fn a_blocking_step_that_finishes_after_its_caller_has_left_is_undone() {
    let started = Arc::new(Notify::new());
    let (release, released) = mpsc::channel();
    let (notify, released) = (started.clone(), Mutex::new(released));
    let held = step_fn("held", move |_| {
        notify.notify_one();
        Ok(Score(released.lock().unwrap().recv()?))
    });
    let (builder, log) = charged();
    let pipeline = builder.step(held.blocking().undo_with(refund)).build().unwrap();
    tokio::select! {
        _ = pipeline.run(()) => unreachable!("the step is held"),
        () = started.notified() => {}
    }
    release.send(2).unwrap();
    pipeline.close().await.unwrap();
    assert_eq!(log.lines(), ["refund 2", "refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_member_whose_batch_finishes_after_it_has_left_is_undone_and_undos_can_be_batched() {
    #[step]
    async fn charge_all(#[input] numbers: Batch<'_, u32>) -> Vec<Score> {
        pause(100).await;
        numbers.into_iter().copied().map(Score).collect()
    }
    #[sink]
    fn refund_all(#[current] scores: Batch<'_, Score>, #[state] log: &Log) {
        log.push(format!("{scores:?}"));
    }
    let (builder, log) = logged::<u32>();
    let pipeline = builder.step(charge_all.undo_with(refund_all)).returning::<Score>().build().unwrap();
    let ((), stayed) = tokio::join!(hang_up_after(50, invoke_all(&pipeline, [1, 2])), pipeline.invoke(3));
    assert_eq!(stayed.unwrap(), Score(3));
    pause(10).await;
    assert_eq!(log.lines(), ["[Score(1), Score(2)]"]);
}

#[tokio::test(start_paused = true)]
async fn the_undo_comes_before_a_recovery_and_close_reports_what_the_recovery_hid() {
    let (builder, log) = charged();
    let fallback = Pipeline::<RunError>::builder("fallback").state(log.clone()).step(mark).build().unwrap();
    let pipeline = builder.step(score(2).undo_with(failing_sink)).step(fail).recover_with(fallback).build().unwrap();
    assert_eq!(pipeline.run(()).await.unwrap().ending(), Ending::Recovered);
    assert_eq!(log.lines(), ["refund 1", "mark"]);
    assert!(pipeline.close().await.unwrap_err().to_string().contains("sink `failing_sink` of `test` failed 1 time(s)"));
}

#[tokio::test(start_paused = true)]
async fn a_replacement_keeps_the_undo_and_an_undo_can_be_replaced() {
    let (builder, log) = charged();
    failure(builder.step(fail).replace("score1", score(7))).await;
    assert_eq!(log.lines(), ["refund 7"]);
    let (builder, log) = charged();
    failure(builder.step(fail).replace("refund", note)).await;
    assert_eq!(log.lines(), ["refund"]);
}

#[test]
fn undos_that_cannot_work() {
    #[sink]
    fn per_letter(#[object] _letter: &char) {}

    let letters = builder::<()>().index_with(|(): &()| vec!['a']);
    assert_eq!(
        mistakes(letters.step(score(1).undo_with(per_letter))),
        ["per_letter: would run for each `char`, but it undoes `score1`, which runs once"]
    );
    assert_eq!(
        mistakes(logged::<()>().0.step(mark.undo_with(refund)).step(score(1))),
        ["refund: needs `#[current] score: &Score`, but no earlier step makes that; `score1` does, but comes \
          later (HERE)"]
    );
    assert_eq!(
        mistakes(charged().0.replace("score1", score(2).undo_with(note))),
        ["-: a replacement keeps the undo of its original; to swap the undo, replace it by its own id"]
    );
}

#[test]
fn the_drawing_leads_from_a_step_to_its_undo() {
    let drawing = charged().0.build().unwrap().describe().to_mermaid();
    assert!(drawing.contains("c1[(\"refund\")]") && drawing.contains("c0 -.->|\"undo\"| c1"), "{drawing}");
}
