//! `returning` and `invoke`.

use pipeline::prelude::*;
use pipeline::{Builder, Type};

use crate::support::*;

/// This result counts how many clones lie between it and the original.
#[derive(Debug, PartialEq)]
struct Generation(u32);

impl Clone for Generation {
    fn clone(&self) -> Self {
        Self(self.0 + 1)
    }
}

#[step]
fn original() -> Generation {
    Generation(0)
}

#[step]
fn maybe() -> Option<Score> {
    None
}

#[step]
fn many() -> Many<Score> {
    Many(vec![Score(1)])
}

/// Returns why the builder's only mistake says that there may be no `Score` to return.
fn reason(builder: Builder<u32>) -> String {
    let [mistake] = &mistakes(builder.returning::<Score>())[..] else { panic!("there must be one mistake") };
    mistake.strip_prefix("-: the pipeline is to return `Score`, but ").unwrap().to_owned()
}

#[tokio::test]
async fn invoke_gives_the_newest_result_and_run_still_gives_the_output() {
    let pipeline: Pipeline<u32, Score> =
        builder().step(score(1)).step(echo).step(maybe).step(original).returning().build().unwrap();
    assert_eq!(pipeline.invoke(5).await.unwrap(), Score(5));
    assert_eq!(scores(&pipeline.run(5).await.unwrap()), [1, 5]);
    assert_eq!(tokio::spawn(async move { pipeline.invoke(6).await }).await.unwrap().unwrap(), Score(6));
}

#[test]
fn returning_can_come_before_the_steps_and_invoke_works_without_a_runtime() {
    let pipeline = builder::<u32>().returning::<Score>().step(echo).build().unwrap();
    assert_eq!(pipeline.invoke_blocking(5).unwrap(), Score(5));
    builder::<u32>().step(echo).returning::<()>().build().unwrap().invoke_blocking(5).unwrap();
}

#[tokio::test]
async fn invoke_passes_the_context_in_and_errors_out() {
    #[step]
    fn from_context(#[context("n")] number: &u32) -> Score {
        Score(*number)
    }
    let pipeline = builder::<()>().step(from_context).returning::<Score>().build().unwrap();
    assert_eq!(pipeline.invoke_with((), Context::new().with("n", 3_u32)).await.unwrap(), Score(3));
    assert!(matches!(pipeline.invoke(()).await.unwrap_err().fault(), Some(Fault::MissingArgument { .. })));
}

#[tokio::test]
async fn only_invoke_needs_a_result_that_can_be_cloned() {
    struct Unique(u32);
    let pipeline = builder::<()>().step(step_fn("unique", |_| Ok(Unique(1)))).returning::<Unique>().build().unwrap();
    assert_eq!(pipeline.run(()).await.unwrap().results().current::<Unique>().unwrap().0, 1);
}

#[tokio::test(start_paused = true)]
async fn invoke_moves_a_result_that_nothing_else_can_read() {
    #[step]
    async fn batched(#[input] members: Batch<'_, ()>) -> Vec<Generation> {
        members.iter().map(|()| Generation(0)).collect()
    }
    #[step]
    fn spread() -> Spread<(Generation, Score)> {
        Spread((Generation(0), Score(1)))
    }
    let start = || logged::<()>().0;
    for (case, builder) in [
        ("plain", start().step(original)),
        ("foreground sink", start().step(original).sink(slow_note)),
        ("blocking", start().step(original.blocking())),
        ("batched", start().step(batched)),
        ("spread", start().step(spread)),
        ("undo", start().step(original.undo_with(note))),
        ("nested", start().step(start().step(original).build().unwrap())),
        ("switch", start().switch(|s| s.case(|(): &()| true, |a| a.step(original)).otherwise(|a| a.step(original)))),
    ] {
        let pipeline = builder.returning::<Generation>().build().unwrap();
        assert_eq!(pipeline.invoke(()).await.unwrap(), Generation(0), "{case}");
    }
}

#[tokio::test(start_paused = true)]
async fn invoke_clones_for_a_background_sink_rather_than_wait_for_it() {
    #[sink(background)]
    async fn store(#[current] generation: &Generation, #[state] log: &Log) {
        pause(100).await;
        log.push(generation.0);
    }
    let (builder, log) = logged::<()>();
    let pipeline = builder.step(original).sink(store).returning::<Generation>().build().unwrap();
    let (result, elapsed) = timed(pipeline.invoke(())).await;
    assert_eq!((result.unwrap(), elapsed), (Generation(1), ms(0)));
    pipeline.close().await.unwrap();
    assert_eq!(log.lines(), ["0"]);
}

#[tokio::test]
async fn a_run_that_a_strategy_ends_without_the_result_is_an_error() {
    for (strategy, ending) in
        [(Strategy::Stop, Ending::Stopped), (Strategy::Abort, Ending::Aborted), (Strategy::Exit, Ending::Exited)]
    {
        let guarded = builder::<u32>().step(original.evaluate(move |_| strategy)).step(echo);
        let error = guarded.returning::<Score>().build().unwrap().invoke(1).await.unwrap_err();
        assert_eq!(error.fault(), Some(&Fault::NoResult { expected: Type::of::<Score>(), ending }));
        assert_eq!(
            error.to_string(),
            format!(
                "pipeline `test` failed: the run was ended by `Strategy::{strategy:?}` and has no `Score` to return"
            )
        );
        assert_eq!(error.output().results().current(), Some(&Generation(0)));

        let late = builder::<u32>().step(echo.evaluate(move |_| strategy)).step(score(9));
        assert_eq!(late.returning::<Score>().build().unwrap().invoke(1).await.unwrap(), Score(1));
    }
}

#[tokio::test]
async fn a_skipped_result_is_not_replaced_by_an_inherited_one() {
    let earlier = builder::<()>().step(score(7)).build().unwrap().run(()).await.unwrap();
    let pipeline = builder::<u32>().step(echo.evaluate(|_| Strategy::Skip)).returning::<Score>().build().unwrap();
    let error = pipeline.invoke_with(1, Context::new().inherit(&earlier)).await.unwrap_err();
    assert_eq!(error.error().to_string(), "the run completed and has no `Score` to return");
}

#[tokio::test]
async fn a_built_pipeline_gets_its_result_type_without_a_proof() {
    let untyped: Pipeline<u32> = builder().step(echo.when_input(|number: &u32| *number > 0)).build().unwrap();
    let typed: Pipeline<u32, Score> = untyped.clone().returning::<Score>();
    assert_eq!(summary(invoke_all(&typed, [3, 0]).await), "3, the run completed and has no `Score` to return");
    untyped.close().await.unwrap();
    assert_eq!(typed.invoke(3).await.unwrap_err().fault(), Some(&Fault::Closed));
}

#[tokio::test]
async fn a_handler_or_a_recovery_pipeline_can_make_the_result() {
    let handled = builder::<()>().step(fail.on_error(|_| Ok(Score(4)))).on_step_error(|_, _| Ok(()));
    assert_eq!(handled.returning::<Score>().build().unwrap().invoke(()).await.unwrap(), Score(4));

    let fallback = builder::<RunError>().step(score(8)).build().unwrap();
    let recovered = builder::<()>().step(score(1)).step(fail).recover_with(fallback);
    assert_eq!(recovered.returning::<Score>().build().unwrap().invoke(()).await.unwrap(), Score(8));
}

#[test]
fn the_proof_fails_if_no_step_makes_a_single_result() {
    assert_eq!(reason(builder()), "no step makes one");
    assert_eq!(reason(builder().step(original)), "no step makes one; the steps make `Generation`");
    assert_eq!(
        reason(builder().step(step_fn("list", |_| Ok(vec![Score(1)])))),
        "no step makes one; the `Vec<Score>` that `list` makes is one result, unlike a `Many<Score>`"
    );
    let advice = "makes many; add a step that takes `All<'_, Score>` and makes the result";
    assert_eq!(reason(builder().step(echo).step(many)), format!("`many` {advice}"));
    let per_object = builder().index_with(|_: &u32| vec!['a']).step(echo.when_object(|_: &char| true));
    assert_eq!(reason(per_object), format!("`echo` {advice}"));
    builder::<u32>().step(many).step(echo).returning::<Score>().build().unwrap();
}

#[test]
fn the_proof_fails_if_a_step_may_leave_the_result_out() {
    assert_eq!(reason(builder().step(maybe)), "`maybe` returns an `Option<Score>`");
    assert_eq!(
        reason(builder().step(echo.when(|_| true))),
        "`echo` has a condition; use a `switch` whose `otherwise` makes one too"
    );
    assert_eq!(
        reason(builder().step(echo).on_step_error(|_, _| Ok(()))),
        "`echo` has no result if `on_step_error` recovers; give it an `on_error` of its own"
    );
}

#[test]
fn the_proof_follows_every_arm() {
    let small = |number: &u32| *number < 5;
    assert_eq!(
        reason(builder().switch(|switch| switch.case(small, |arm| arm.step(echo)))),
        "`switch` (HERE) has no `otherwise`, so nothing makes that if no case matches"
    );
    assert_eq!(
        reason(builder().switch(|switch| switch.case(small, |arm| arm.step(original)).otherwise(|arm| arm.step(echo)))),
        "`case 1` (HERE) of `switch` does not make that"
    );
    assert_eq!(
        reason(builder().switch(|switch| switch.case(small, |arm| arm.step(echo)).otherwise(|arm| arm.step(maybe)))),
        "`maybe` returns an `Option<Score>`"
    );
    let with_default = builder::<u32>().step(score(0)).switch(|switch| switch.case(small, |arm| arm.step(echo)));
    with_default.returning::<Score>().build().unwrap();
}

#[test]
fn the_proof_looks_into_nested_pipelines_and_recoveries() {
    let doubtful = builder::<u32>().step(maybe).build().unwrap();
    assert_eq!(reason(builder().step(doubtful)), "`test` is a pipeline in which `maybe` returns an `Option<Score>`");
    let certain = builder::<u32>().step(echo).build().unwrap();
    assert_eq!(reason(builder().step(certain.on_error(|_| Ok(())))), "`test` has no results if its handler recovers");
    assert_eq!(
        reason(builder().step(echo).on_error(|_| Ok(()))),
        "the pipeline's `on_error` can recover a run that has none; use `recover_with` and a pipeline that makes one"
    );
    let empty = Pipeline::<RunError>::builder("fallback").build().unwrap();
    assert_eq!(
        reason(builder().step(echo).recover_with(empty)),
        "in the recovery pipeline `fallback`, no step makes one"
    );
}
