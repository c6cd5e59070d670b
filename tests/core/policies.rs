//! Policies with keys, errors that ask for a wait, and the callback of `Retry`.

use std::sync::Arc;

use anyhow::Context as _;
use futures_util::future::join_all;
use pipeline::prelude::*;
use pipeline::{Builder, CircuitState, Error};

use crate::support::*;

/// This step takes 100 ms, and fails for odd inputs.
#[step]
async fn remote(#[input] number: &u32) -> Result<Score, Boom> {
    pause(100).await;
    if number.is_multiple_of(2) { Ok(Score(*number)) } else { Err(Boom(*number)) }
}

#[derive(Debug, thiserror::Error)]
#[error("too many requests")]
struct Throttled(#[source] RetryAfter);

fn throttled(millis: u64) -> Throttled {
    Throttled(RetryAfter(ms(millis)))
}

fn scoring(builder: Builder<u32>) -> Pipeline<u32, Score> {
    builder.returning().build().unwrap()
}

/// Returns how many milliseconds each of these concurrent runs takes.
async fn durations(pipeline: &Pipeline<u32, Score>, inputs: &[u32]) -> Vec<u128> {
    let runs = join_all(inputs.iter().map(|&input| timed(pipeline.invoke(input)))).await;
    runs.into_iter().map(|(_, elapsed)| elapsed.as_millis()).collect()
}

#[tokio::test(start_paused = true)]
async fn each_key_has_a_limit_of_its_own() {
    let rate = scoring(builder().step(echo.wrap(RateLimit::per_second(2).by(|number: &u32| *number))));
    assert_eq!(durations(&rate, &[1, 1, 1, 2, 2, 3]).await, [0, 0, 1000, 0, 0, 0]);
    let concurrency = scoring(builder().step(remote.wrap(ConcurrencyLimit::new(1).by(|number: &u32| *number))));
    assert_eq!(durations(&concurrency, &[2, 2, 4, 2]).await, [100, 200, 100, 300]);
}

#[tokio::test(start_paused = true)]
async fn a_key_can_take_two_or_three_values() {
    struct Chunk(u32);

    #[step]
    async fn embed(#[object] _chunk: &Chunk) {
        pause(100).await;
    }
    let limited = |limit: ConcurrencyLimit| {
        let chunks = builder().index_with(|_: &u32| vec![Chunk(1), Chunk(2), Chunk(1)]);
        scoring(chunks.step(score(7)).step(embed.side_by_side(3).wrap(limit)))
    };
    let by_two = limited(ConcurrencyLimit::new(1).by(|number: &u32, chunk: &Chunk| (*number, chunk.0)));
    assert_eq!(durations(&by_two, &[1, 2, 1]).await, [200, 200, 400]);

    let key = |number: &u32, score: &Score, chunk: &Chunk| (number % score.0, chunk.0);
    assert_eq!(durations(&limited(ConcurrencyLimit::new(1).by(key)), &[1, 2, 8]).await, [200, 200, 400]);
}

#[tokio::test(start_paused = true)]
async fn clones_share_their_keys_and_max_wait_refuses_only_the_busy_key() {
    let limit = RateLimit::per_second(1).by(|number: &u32| *number).max_wait(ms(0));
    let [first, second] = [limit.clone(), limit].map(|limit| scoring(builder().step(echo.wrap(limit))));
    first.invoke(1).await.unwrap();
    assert_eq!(summary(invoke_all(&second, [1, 2]).await), "the rate limit is reached, 2");
}

#[tokio::test(start_paused = true)]
async fn each_key_has_a_breaker_of_its_own() {
    let breaker = CircuitBreaker::new().by(|number: &u32| *number).min_calls(2).probes(1).open_for(ms(5000));
    let pipeline = scoring(builder().step(remote.wrap(breaker.clone())));
    assert_eq!(summary(invoke_all(&pipeline, [1, 1, 3]).await), "boom 1, boom 1, boom 3");
    assert_eq!(summary(invoke_all(&pipeline, [1, 2]).await), "the circuit breaker is open, 2");
    assert_eq!(breaker.state(), CircuitState::Open);
    pause(5000).await;
    assert_eq!(summary(invoke_all(&pipeline, [1]).await), "boom 1");
}

#[tokio::test(start_paused = true)]
async fn idle_keys_are_dropped() {
    /// Each key holds this `Arc`, so its count tells how many keys are alive.
    type Token = Arc<()>;
    #[step]
    fn single(#[input] _input: &(u32, Token)) {}
    #[step]
    fn batched(#[input] _inputs: Batch<'_, (u32, Token)>) {}

    let key = |input: &(u32, Token)| input.clone();
    for (name, builder) in [
        ("rate", builder::<(u32, Token)>().step(single.wrap(RateLimit::per_second(1).by(key)))),
        ("concurrency", builder().step(single.wrap(ConcurrencyLimit::new(1).by(key)))),
        ("breaker", builder().step(single.wrap(CircuitBreaker::new().by(key)))),
        ("batch", builder().step(batched.batch_by(key))),
    ] {
        let (pipeline, token) = (builder.build().unwrap(), Token::default());
        for number in 0..500 {
            pipeline.run((number, token.clone())).await.unwrap();
        }
        pause(11 * 60_000).await;
        pipeline.run((0, Token::default())).await.unwrap();
        assert_eq!(Arc::strong_count(&token), 1, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_key_is_kept_however_many_others_come_and_go() {
    let limit = RateLimit::new(1, ms(60_000)).by(|number: &u32| *number).max_wait(ms(0));
    let limited = scoring(builder().step(echo.wrap(limit)));
    let guarded = scoring(builder().step(remote.wrap(CircuitBreaker::new().min_calls(1).by(|number: &u32| *number))));
    for (pipeline, refusal) in [(limited, Fault::RateLimited), (guarded, Fault::CircuitOpen)] {
        invoke_all(&pipeline, [1]).await;
        pause(2000).await;
        invoke_all(&pipeline, 2..500).await;
        assert_eq!(pipeline.invoke(1).await.unwrap_err().fault(), Some(&refusal));
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_is_the_object_or_else_the_newest_result_or_else_the_input() {
    #[step]
    fn visit(#[object] _number: &u32) {}

    let seen = Log::default();
    let spy = || {
        let seen = seen.clone();
        ConcurrencyLimit::new(1).by(move |number: &u32| seen.push(number))
    };
    let number = |value: u32| step_fn(format!("number{value}"), move |_| Ok(value));
    let plain = builder::<u32>().step(score(1).wrap(spy())).step(number(2)).step(number(3)).step(score(2).wrap(spy()));
    plain.build().unwrap().run(1).await.unwrap();
    let objects = builder::<u32>().index_with(|_: &u32| vec![4_u32, 5]).step(number(2)).step(visit.wrap(spy()));
    objects.build().unwrap().run(1).await.unwrap();
    assert_eq!(seen.lines(), ["1", "3", "4", "5"]);
}

#[tokio::test(start_paused = true)]
async fn a_key_waits_for_its_result_in_a_group_and_fails_the_call_if_there_is_none() {
    let by_score = || ConcurrencyLimit::new(1).by(|score: &Score| score.0);
    let grouped = logged().0.concurrently(|group| group.step(remote).step(mark.wrap(by_score())));
    assert_eq!(scoring(grouped).invoke(2).await.unwrap(), Score(2));

    let skipped = logged::<u32>().0.step(echo.when(|_| false)).step(mark.wrap(by_score())).build().unwrap();
    assert_eq!(
        skipped.run(1).await.unwrap_err().error().to_string(),
        "`mark` needs `key: &Score`, but this run has no such `Score`"
    );
}

#[test]
fn keys_that_the_run_cannot_give() {
    let keyed = || mark.wrap(RateLimit::per_second(1).by(|score: &Score| score.0));
    let start = || logged::<u32>().0;
    let because = |reason: &str| [format!("mark: has a key that takes `&Score`, but {reason}")];
    assert_eq!(
        mistakes(start().step(keyed())),
        because("the input is `u32`, and no indexer or earlier step makes that")
    );
    assert_eq!(
        mistakes(start().step(step_fn("many", |_| Ok(Many(vec![Score(1)]))).flatten()).step(keyed())),
        because("`many` makes many; to look at each, add `.for_each::<Score>()` before it")
    );
    assert_eq!(
        mistakes(start().index_with(|_: &u32| vec![Score(1)]).step(keyed())),
        because("that belongs to each `Score`, for which the component does not run")
    );
    assert_eq!(
        mistakes(start().switch(|switch| switch.case(|_: &u32| true, |arm| arm.step(echo))).step(keyed())),
        because("`switch` (HERE) has no `otherwise`, so nothing makes that if no case matches")
    );
}

/// Returns how many milliseconds two attempts take, if each fails at once with that error.
async fn wait_after(error: fn() -> Error, retry: Retry) -> u128 {
    let step = step_fn("call", move |_| Err::<(), _>(error())).wrap(retry.backoff(Backoff::fixed(ms(10))));
    timed(builder().step(step).build().unwrap().run(())).await.1.as_millis()
}

#[tokio::test(start_paused = true)]
async fn retry_waits_as_long_as_the_error_asks_however_it_is_wrapped() {
    let errors: [fn() -> Error; 6] = [
        || Error::retry_after(Boom(1), ms(3000)),
        || RetryAfter(ms(3000)).into(),
        || throttled(3000).into(),
        || Err::<(), _>(throttled(3000)).context("embedding").unwrap_err().into(),
        || anyhow::anyhow!("busy").context(RetryAfter(ms(3000))).into(),
        || anyhow::Error::from(Error::retry_after("busy", ms(3000))).context("embedding").into(),
    ];
    for (case, error) in errors.into_iter().enumerate() {
        assert_eq!(wait_after(error, Retry::attempts(2)).await, 3000, "case {case}");

        let inner = builder::<()>().step(step_fn("call", move |_| Err::<(), _>(error()))).build().unwrap();
        let outer = builder().step(inner.wrap(Retry::attempts(2))).build().unwrap();
        assert_eq!(timed(outer.run(())).await.1, ms(3000), "nested case {case}");
    }
    assert_eq!(Error::retry_after(Boom(1), ms(1)).downcast_ref(), Some(&Boom(1)));
}

#[tokio::test(start_paused = true)]
async fn the_wait_is_at_least_the_backoff_and_at_most_the_cap() {
    let retry = || Retry::attempts(2);
    assert_eq!(wait_after(|| throttled(1).into(), retry()).await, 10);
    assert_eq!(wait_after(|| Error::retry_after("busy", std::time::Duration::MAX), retry()).await, 60_000);
    assert_eq!(wait_after(|| throttled(3000).into(), retry().max_retry_after(ms(500))).await, 500);
    assert_eq!(wait_after(|| Error::permanent(throttled(3000)), retry()).await, 0);
    assert_eq!(wait_after(|| Error::retry_after(Error::permanent("bad"), ms(3000)), retry()).await, 0);
}

#[tokio::test(start_paused = true)]
async fn the_callback_hears_of_each_failure_and_of_no_success() {
    let heard = Log::default();
    let retry = || {
        let heard = heard.clone();
        Retry::attempts(3).backoff(Backoff::fixed(ms(10))).on_failure(move |failed| {
            heard.push(format!("{} {} {} {:?}", failed.tag.id(), failed.attempt, failed.error, failed.wait));
        })
    };
    invoke_all(&scoring(builder().step(remote.wrap(retry()))), [1, 2]).await;
    invoke_all(&scoring(builder().step(fail.wrap(retry().only_if(|_| false)))), [1]).await;
    assert_eq!(
        heard.lines(),
        ["remote 1 boom 1 Some(10ms)", "remote 2 boom 1 Some(10ms)", "remote 3 boom 1 None", "fail 1 boom 1 None"]
    );
}
