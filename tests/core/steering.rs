//! Conditions, evaluators and pinned steps.

use pipeline::prelude::*;

use crate::support::*;

#[tokio::test]
async fn the_six_strategies() {
    for (strategy, kept, ran, ending) in [
        (Strategy::Continue, &[1][..], &["later", "pinned", "note"][..], Ending::Completed),
        (Strategy::Skip, &[], &["later", "pinned", "note"], Ending::Completed),
        (Strategy::Discard, &[1], &["pinned", "note"], Ending::Stopped),
        (Strategy::Stop, &[1], &["pinned", "note"], Ending::Stopped),
        (Strategy::Abort, &[1], &["note"], Ending::Aborted),
        (Strategy::Exit, &[1], &[], Ending::Exited),
    ] {
        let (builder, log) = logged();
        let builder = builder.step(score(1).evaluate(move |_| strategy)).step(mark.with_id("later"));
        let output = builder.step(mark.with_id("pinned").pinned()).sink(note).build().unwrap().run(()).await.unwrap();
        assert_eq!((&scores(&output)[..], output.ending()), (kept, ending), "{strategy:?}");
        assert_eq!(log.lines(), ran, "{strategy:?}");
        assert_eq!(output.status("later") == Some(Status::NotRun), !ran.contains(&"later"));
    }
}

#[tokio::test]
async fn none_is_not_evaluated_and_a_guard_is() {
    #[step]
    fn nothing() -> Option<Score> {
        None
    }
    let (builder, log) = logged();
    let builder = builder.step(nothing.evaluate(|_| Strategy::Exit)).step(mark.evaluate(|()| Strategy::Abort));
    assert_eq!(builder.step(mark).build().unwrap().run(()).await.unwrap().ending(), Ending::Aborted);
    assert_eq!(log.lines(), ["mark"]);
}

#[tokio::test]
async fn each_of_many_is_evaluated_and_the_gravest_strategy_wins() {
    #[step]
    fn many() -> Many<Score> {
        (1..=4).map(Score).collect()
    }
    let evaluator =
        |score: &Score| [Strategy::Skip, Strategy::Stop, Strategy::Skip, Strategy::Continue][score.0 as usize - 1];
    let output = builder().step(many.evaluate(evaluator)).step(score(9)).build().unwrap().run(()).await.unwrap();
    assert_eq!((scores(&output), output.ending()), (vec![2, 4], Ending::Stopped));
}

#[tokio::test]
async fn conditions_on_the_context_and_on_a_result() {
    let (builder, log) = logged::<u32>();
    let is_high = |score: &Score| score.0 > 5;
    let pipeline = builder
        .step(step_fn("score", |call| Ok(call.input::<u32>()?.checked_sub(1).map(Score))).flatten())
        .step(mark.with_id("both").when_result(is_high).when(|context| context.contains("on")))
        .sink(note.with_id("high").when_result(is_high))
        .build()
        .unwrap();
    let on = || Context::new().with("on", true);
    assert_eq!(pipeline.run_with(0, on()).await.unwrap().status("high"), Some(Status::Skipped));
    pipeline.run_with(3, on()).await.unwrap();
    assert!(log.lines().is_empty());
    pipeline.run(9).await.unwrap();
    pipeline.run_with(9, on()).await.unwrap();
    assert_eq!(log.lines(), ["high", "both", "high"]);
}

#[tokio::test]
async fn the_pipelines_evaluator_serves_steps_of_its_type_that_have_none() {
    let own =
        score(3).evaluate_with(
            |score, call| if call.input().ok() == Some(&score.0) { Strategy::Continue } else { Strategy::Exit },
        );
    let builder = builder::<u32>().step(score(1)).step(score(2)).step(own);
    let builder = builder.step(step_fn("maybe", |_| Ok(Some(Score(5)))).flatten());
    let builder = builder.step(step_fn("many", |_| Ok(Many(vec![Score(7), Score(8)]))).flatten());
    let pipeline = builder
        .evaluate(|score: &Score| if score.0 % 2 == 1 { Strategy::Skip } else { Strategy::Continue })
        .build()
        .unwrap();
    assert_eq!(scores(&pipeline.run(3).await.unwrap()), [2, 3, 8]);
    assert_eq!(pipeline.run(0).await.unwrap().ending(), Ending::Exited);
}

#[tokio::test]
async fn a_closure_can_be_a_guard() {
    let guard = step_fn("guard", |_| Ok(())).evaluate(|()| Strategy::Stop);
    assert_eq!(builder().step(guard).build().unwrap().run(()).await.unwrap().ending(), Ending::Stopped);
}
