//! The ways to start runs, and what they return.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use pipeline::TakeError;
use pipeline::prelude::*;

use crate::support::*;

#[step]
async fn wait(#[input] millis: &u32) -> Result<Score, Boom> {
    pause((*millis).into()).await;
    if *millis == 0 { Err(Boom(0)) } else { Ok(Score(*millis)) }
}

#[tokio::test]
async fn a_pipeline_without_components_is_valid() {
    let output = builder().concurrently(|group| group).build().unwrap().run(5_u8).await.unwrap();
    assert_eq!((output.input(), output.ending(), output.calls().count()), (Some(&5_u8), Ending::Completed, 0));
}

#[tokio::test]
async fn a_run_keeps_nothing_of_the_run_before() {
    #[step]
    fn keep(#[input] input: &Option<Arc<()>>, me: &ComponentTag) -> Option<(Arc<()>, ComponentTag)> {
        Some((input.clone()?, me.clone()))
    }
    let alive = Arc::new(());
    let pipeline = builder::<Option<Arc<()>>>().step(keep.evaluate(|_| Strategy::Stop)).step(score(1)).build().unwrap();
    let first_tag = pipeline.run(Some(alive.clone())).await.unwrap().calls().next().unwrap().tag().clone();
    assert_eq!(Arc::strong_count(&alive), 1);

    let second = pipeline.run(None).await.unwrap();
    assert_eq!((second.results().entries().len(), second.ending()), (1, Ending::Completed));
    assert_ne!(second.calls().next().unwrap().tag().uid(), first_tag.uid());
    assert_ne!(second.tag(), first_tag.pipeline_tag());
}

#[tokio::test]
async fn an_output_keeps_no_component_or_state_alive() {
    let alive = Arc::new(());
    let output = builder().state(alive.clone()).step(score(1)).build().unwrap().run(()).await.unwrap();
    assert_eq!((Arc::strong_count(&alive), scores(&output)), (1, vec![1]));
}

#[tokio::test(start_paused = true)]
async fn a_caller_takes_owned_results_once_nothing_shares_them() {
    struct NotClone(u8);
    let builder = logged().0.step(step_fn("two", |_| Ok(Many(vec![NotClone(1), NotClone(2)]))).flatten());
    let mut output = builder.sink(slow_note.background()).build().unwrap().run(()).await.unwrap();
    assert_eq!(output.try_take::<NotClone>().err(), Some(TakeError::Shared));
    assert_eq!(output.take::<NotClone>().await.unwrap().0, 2);

    let heir = Context::new().inherit(&output);
    assert_eq!(output.take::<NotClone>().await.err(), Some(TakeError::Shared));
    drop(heir);
    assert_eq!(output.try_take::<NotClone>().unwrap().0, 1);
    assert!(matches!(output.try_take::<NotClone>(), Err(TakeError::Missing(_))));
}

#[tokio::test]
async fn an_output_hook_shapes_what_sinks_and_the_caller_see() {
    #[sink]
    fn read(#[context("summary")] summary: &str, #[current] score: &Score, #[state] log: &Log) {
        log.push(format!("{summary} {}", score.0));
    }
    let (builder, log) = logged();
    let builder = builder.step(score(1)).step(score(2)).sink(read).on_output(|output| {
        let summary = format!("{:?}", output.try_take::<Score>().unwrap());
        output.context_mut().insert("summary", summary);
    });
    let output = builder.build().unwrap().run(()).await.unwrap();
    assert_eq!((scores(&output), output.context().get("summary")), (vec![1], Some("Score(2)")));
    assert_eq!(log.lines(), ["Score(2) 1"]);
}

#[tokio::test(start_paused = true)]
async fn an_iterator_of_inputs_runs_in_order_with_bounded_concurrency() {
    let pipeline = builder::<u32>().step(wait).build().unwrap();
    for (limit, millis) in [(0, 90), (2, 60), (9, 30)] {
        let runs = pipeline.run_all([30, 0, 30, 30], limit).map(|result| result.ok().map(|output| scores(&output)[0]));
        assert_eq!(timed(runs.collect::<Vec<_>>()).await, (vec![Some(30), None, Some(30), Some(30)], ms(millis)));
    }
}

#[tokio::test(start_paused = true)]
async fn an_endless_stream_is_read_no_further_than_the_limit() {
    let (pipeline, log) = (builder::<u32>().step(wait).build().unwrap(), Log::default());
    let mut runs = pipeline.run_stream(stream::iter(1..).inspect(|input| log.push(input)), 3);
    assert_eq!(scores(&runs.next().await.unwrap().unwrap()), [1]);
    assert_eq!(log.lines(), ["1", "2", "3"]);
}

#[test]
fn code_without_a_runtime_runs_timers_and_background_sinks() {
    let (sender, receiver) = std::sync::mpsc::channel();
    let send = sink_fn("send", move |call| Ok(sender.send(*call.current::<Score>()?)?)).background();
    let pipeline = builder::<u32>().step(wait.wrap(Timeout::after(ms(60_000)))).sink(send).build().unwrap();
    assert_eq!(scores(&pipeline.run_blocking(2).unwrap()), [2]);
    assert_eq!(receiver.recv(), Ok(Score(2)));
    pipeline.close_blocking().unwrap();
}

#[tokio::test(start_paused = true)]
async fn runs_go_on_while_the_caller_waits_for_something_else() {
    let limit = ConcurrencyLimit::new(2);
    let pipeline =
        logged::<u32>().0.step(wait.wrap(limit.clone())).sink(slow_note.background().wrap(limit)).build().unwrap();
    let (mut runs, mut taken) = (pipeline.run_all(1..=8, 4), Vec::new());
    while let Some(output) = runs.next().await {
        taken.push(output.unwrap().take::<Score>().await.unwrap().0);
    }
    assert_eq!(taken, Vec::from_iter(1..=8));
}
