//! The wrapper `Cache`.

use std::sync::Arc;

use pipeline::Builder;
use pipeline::prelude::*;

use crate::support::*;

/// This step takes 100 ms, and fails for 0.
#[step]
async fn look_up(#[input] number: &u32, #[state] log: &Log) -> Result<Score, Boom> {
    log.push(number);
    pause(100).await;
    if *number == 0 { Err(Boom(0)) } else { Ok(Score(number * 10)) }
}

fn cache() -> Cache<Score> {
    Cache::by(|number: &u32| *number)
}

fn scoring(builder: Builder<u32>) -> Pipeline<u32, Score> {
    builder.returning().build().unwrap()
}

fn cached(cache: Cache<Score>) -> (Pipeline<u32, Score>, Log) {
    let (builder, log) = logged();
    (scoring(builder.step(look_up.wrap(cache))), log)
}

#[tokio::test(start_paused = true)]
async fn concurrent_misses_share_one_call_and_later_runs_make_none() {
    let (pipeline, log) = cached(cache());
    for millis in [100, 0] {
        let (results, elapsed) = timed(invoke_all(&pipeline, [1, 2, 1, 1])).await;
        assert_eq!((&*summary(results), elapsed), ("10, 20, 10, 10", ms(millis)));
    }
    assert_eq!(log.lines(), ["1", "2"]);
}

#[tokio::test(start_paused = true)]
async fn an_entry_lives_from_the_end_of_its_call_however_often_it_is_used() {
    for (cache, millis) in [(cache().time_to_live(ms(500)), 500), (cache(), 60_000)] {
        let (pipeline, log) = cached(cache);
        for (then_wait, calls) in [(millis - 1, 1), (1, 1), (0, 2)] {
            pipeline.invoke(1).await.unwrap();
            assert_eq!(log.lines().len(), calls);
            pause(then_wait).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_capacity_bounds_the_entries() {
    let (pipeline, log) = cached(cache().capacity(10));
    for number in 1..=100 {
        pipeline.invoke(number).await.unwrap();
    }
    invoke_all(&pipeline, 1..=100).await;
    assert!(log.lines().len() >= 190, "{}", log.lines().len());
}

#[tokio::test(start_paused = true)]
async fn a_cache_keeps_as_many_entries_as_its_capacity() {
    for capacity in [1, 2, 10] {
        let (pipeline, log) = cached(cache().capacity(capacity as usize));
        for number in (1..=capacity).chain(1..=capacity) {
            pipeline.invoke(number).await.unwrap();
        }
        assert_eq!(log.lines().len(), capacity as usize);
    }
}

#[tokio::test(start_paused = true)]
async fn concurrent_misses_share_a_call_even_if_more_keys_are_in_flight_than_the_capacity() {
    let (pipeline, log) = cached(cache().capacity(2));
    invoke_all(&pipeline, (1..=10).chain(1..=10)).await;
    assert_eq!(log.lines().len(), 10);
}

#[tokio::test(start_paused = true)]
async fn calls_that_fail_or_lose_all_their_callers_leave_nothing_behind_and_evict_nothing() {
    let token = Arc::new(());
    let in_keys = token.clone();
    let (pipeline, log) = cached(Cache::by(move |number: &u32| (*number, in_keys.clone())).capacity(1));
    pipeline.invoke(1).await.unwrap();
    let holders = Arc::strong_count(&token);

    hang_up_after(30, invoke_all(&pipeline, [2, 2, 3])).await;
    pipeline.invoke(0).await.unwrap_err();
    assert_eq!(Arc::strong_count(&token), holders);
    pipeline.invoke(1).await.unwrap();
    assert_eq!(log.lines(), ["1", "2", "3", "0"]);
}

#[tokio::test(start_paused = true)]
async fn an_error_is_shared_but_not_kept_and_neither_is_a_handlers_value() {
    let (pipeline, log) = cached(cache());
    for calls in [1, 2] {
        assert_eq!(summary(invoke_all(&pipeline, [0, 0]).await), "boom 0, boom 0");
        assert_eq!(log.lines().len(), calls);
    }
    let (builder, log) = logged();
    let handled = scoring(builder.step(look_up.wrap(cache()).on_error(|_| Ok(Score(7)))));
    assert_eq!((handled.invoke(0).await.unwrap(), handled.invoke(0).await.unwrap()), (Score(7), Score(7)));
    assert_eq!(log.lines().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_caller_makes_the_call_if_the_first_one_leaves() {
    let (pipeline, log) = cached(cache());
    let ((), (results, elapsed)) =
        tokio::join!(biased; hang_up_after(30, pipeline.invoke(1)), timed(invoke_all(&pipeline, [1, 1])));
    assert_eq!((&*summary(results), elapsed), ("10, 10", ms(130)));
    assert_eq!(log.lines(), ["1", "1"]);
}

#[tokio::test(start_paused = true)]
async fn only_the_misses_join_a_batch_wherever_the_cache_is_written() {
    #[step]
    fn batched(#[input] numbers: Batch<'_, u32>, #[state] log: &Log) -> Vec<Result<Score, Boom>> {
        log.push(format!("{numbers:?}"));
        numbers.into_iter().map(|&number| if number == 0 { Err(Boom(0)) } else { Ok(Score(number)) }).collect()
    }
    let retry = || Retry::attempts(2);
    for step in [batched.wrap(cache()).wrap(retry()), batched.wrap(retry()).wrap(cache())] {
        let (builder, log) = logged();
        let pipeline = scoring(builder.step(step));
        assert_eq!(summary(invoke_all(&pipeline, [1, 2, 1, 0]).await), "1, 2, 1, boom 0");
        assert_eq!(summary(invoke_all(&pipeline, [2, 3, 0]).await), "2, 3, boom 0");
        assert_eq!(log.lines(), ["[1, 2, 0]", "[3, 0]"]);
    }
}

#[tokio::test(start_paused = true)]
async fn clones_share_entries_between_pipelines_but_not_between_steps() {
    let shared = cache();
    cached(shared.clone()).0.invoke(1).await.unwrap();
    let (second, log) = cached(shared.clone());
    assert_eq!((second.invoke(1).await.unwrap(), log.lines().len()), (Score(10), 0));
    assert_eq!(scoring(builder().step(echo.wrap(shared))).invoke(1).await.unwrap(), Score(1));
}

#[tokio::test(start_paused = true)]
async fn none_and_many_are_kept_and_the_evaluator_sees_each_hit() {
    #[step]
    fn absent(#[state] log: &Log) -> Option<Score> {
        log.push("absent");
        None
    }
    #[step]
    fn several(#[state] log: &Log) -> Many<Score> {
        log.push("several");
        Many(vec![Score(1), Score(2)])
    }
    let (builder, log) = logged::<u32>();
    let odd = several.evaluate(|score| if score.0 == 2 { Strategy::Skip } else { Strategy::Continue });
    let builder = builder.step(absent.wrap(Cache::<Option<Score>>::by(|number: &u32| *number)));
    let pipeline = builder.step(odd.wrap(Cache::<Many<Score>>::by(|number: &u32| *number))).build().unwrap();
    for _ in 0..2 {
        assert_eq!(scores(&pipeline.run(1).await.unwrap()), [1]);
    }
    assert_eq!(log.lines(), ["absent", "several"]);
}

#[test]
fn caches_that_cannot_work() {
    let nested = builder::<u32>().step(echo).build().unwrap();
    let wrong = logged::<u32>()
        .0
        .step(echo.wrap(cache().capacity(0)))
        .step(look_up.wrap(Cache::<String>::by(|number: &u32| *number)))
        .step(fail.wrap(cache()).undo_with(note))
        .step(nested.wrap(cache()));
    let has = "has a wrong `Cache(10000 for 60s, by u32)`:";
    assert_eq!(
        mistakes(wrong),
        [
            "echo: has a wrong `Cache(0 for 60s, by u32)`: the capacity must be at least 1".to_owned(),
            format!("look_up: {has} it keeps `String`, but the component returns `Score`; write `Cache::<Score>`"),
            format!("fail: {has} the step has an undo, so the cache could answer with a result that has been undone"),
            format!("test: {has} a nested pipeline's results cannot be cloned; cache its steps"),
        ]
    );
}
