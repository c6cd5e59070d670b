//! Breakers, limits and deadlines, on a paused clock.

use std::time::Duration;

use futures_util::future::join_all;
use pipeline::CircuitState::{Closed, HalfOpen, Open};
use pipeline::prelude::*;
use proptest::prelude::{any, prop, prop_assert, prop_assert_eq, proptest};
use tokio::time::Instant;

use crate::support::*;

#[derive(Clone, Copy, Debug)]
struct Reply {
    after: u64,
    fails: bool,
}

const GOOD: Reply = Reply { after: 0, fails: false };
const BAD: Reply = Reply { after: 0, fails: true };
const SLOW: Reply = Reply { after: 200, fails: false };

/// Returns when it started.
#[step]
async fn service(#[input] reply: &Reply) -> Result<Instant, Boom> {
    let started = Instant::now();
    pause(reply.after).await;
    if reply.fails { Err(Boom(0)) } else { Ok(started) }
}

fn guarded(wrapper: impl Wrapper) -> Pipeline<Reply> {
    builder().step(service.wrap(wrapper)).build().unwrap()
}

async fn fault(pipeline: &Pipeline<Reply>, reply: Reply) -> Option<Fault> {
    pipeline.run(reply).await.err()?.fault().cloned()
}

async fn send(pipeline: &Pipeline<Reply>, replies: &[Reply]) {
    for &reply in replies {
        assert_eq!(fault(pipeline, reply).await, None);
    }
}

fn breaker() -> CircuitBreaker {
    CircuitBreaker::new().window(4).min_calls(4).open_for(ms(1000)).probes(2)
}

#[tokio::test(start_paused = true)]
async fn a_breaker_opens_on_the_failure_rate_of_its_window_and_is_shared_by_clones() {
    let breaker = breaker();
    let (pipeline, other) = (guarded(breaker.clone()), guarded(breaker.clone()));
    send(&pipeline, &[BAD, GOOD, GOOD, GOOD, BAD, GOOD]).await;
    assert_eq!(breaker.state(), Closed);
    send(&other, &[BAD]).await;
    assert_eq!(fault(&pipeline, GOOD).await, Some(Fault::CircuitOpen));
    pause(999).await;
    assert_eq!(breaker.state(), Open);
    pause(1).await;
    assert_eq!(breaker.state(), HalfOpen);
}

#[tokio::test(start_paused = true)]
async fn a_breaker_opens_on_slow_calls_even_if_they_are_cancelled() {
    let breaker = breaker().slow_calls(ms(100), 0.75);
    let pipeline = guarded(breaker.clone());
    send(&pipeline, &[SLOW, GOOD, SLOW]).await;
    hang_up_after(50, pipeline.run(SLOW)).await;
    assert_eq!(breaker.state(), Closed);
    hang_up_after(150, pipeline.run(SLOW)).await;
    assert_eq!(breaker.state(), Open);
}

#[tokio::test(start_paused = true)]
async fn a_half_open_breaker_lets_only_its_probes_through() {
    let breaker = breaker();
    let pipeline = guarded(breaker.clone());
    send(&pipeline, &[BAD; 4]).await;
    pause(1000).await;
    send(&pipeline, &[GOOD, BAD]).await;
    assert_eq!(breaker.state(), Open);

    pause(1000).await;
    hang_up_after(10, pipeline.run(SLOW)).await;
    let faults = join_all([SLOW; 3].map(|reply| fault(&pipeline, reply))).await;
    assert_eq!((faults, breaker.state()), (vec![None, None, Some(Fault::CircuitOpen)], Closed));
}

#[tokio::test(start_paused = true)]
async fn a_breaker_outlives_probes_that_hang_and_ignores_their_late_answers() {
    let breaker = breaker().probes(1).slow_calls(ms(500), 1.0);
    let pipeline = guarded(breaker.clone());
    send(&pipeline, &[BAD; 4]).await;
    pause(1000).await;
    tokio::join!(send(&pipeline, &[Reply { after: 60_000, fails: true }]), async {
        pause(501).await;
        assert_eq!(breaker.state(), Open);
        pause(1000).await;
        send(&pipeline, &[GOOD, BAD, GOOD, GOOD]).await;
    });
    assert_eq!(breaker.state(), Closed);
}

#[tokio::test(start_paused = true)]
async fn a_breaker_counts_only_the_errors_that_it_is_told_to() {
    let breaker = breaker().only_if(|error| !error.is::<Boom>());
    send(&guarded(breaker.clone()), &[BAD; 8]).await;
    assert_eq!(breaker.state(), Closed);
}

/// When each of so many simultaneous runs started its call, in milliseconds.
async fn starts(pipelines: &[&Pipeline<Reply>], reply: Reply) -> Vec<u128> {
    let now = Instant::now();
    let outputs = join_all(pipelines.iter().map(|pipeline| pipeline.run(reply))).await;
    outputs
        .into_iter()
        .map(|output| (*output.unwrap().results().current::<Instant>().unwrap() - now).as_millis())
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_shared_rate_limit_lines_calls_up() {
    let limit = RateLimit::new(2, ms(100));
    let (a, b) = (guarded(limit.clone()), guarded(limit));
    assert_eq!(starts(&[&a, &b, &a, &b, &a], GOOD).await, [0, 0, 100, 100, 200]);
}

#[tokio::test(start_paused = true)]
async fn callers_who_give_up_on_a_rate_limit_cost_no_turn() {
    let limit = RateLimit::per_second(1);
    let (patient, hasty, instant) =
        (guarded(limit.clone()), guarded(limit.clone().max_wait(ms(10))), guarded(limit.max_wait(Duration::ZERO)));
    send(&instant, &[GOOD]).await;
    for _ in 0..10 {
        assert_eq!(fault(&hasty, GOOD).await, Some(Fault::RateLimited));
        assert_eq!(fault(&instant, GOOD).await, Some(Fault::RateLimited));
    }
    assert_eq!(starts(&[&patient], GOOD).await, [900]);
}

#[tokio::test(start_paused = true)]
async fn a_shared_concurrency_limit_lines_calls_up_or_refuses_them() {
    let limit = ConcurrencyLimit::new(2);
    let (a, b, hasty) = (guarded(limit.clone()), guarded(limit.clone()), guarded(limit.max_wait(ms(50))));
    assert_eq!(starts(&[&a, &b, &a, &b, &a], SLOW).await, [0, 0, 200, 200, 400]);
    assert_eq!(join_all([SLOW; 3].map(|reply| fault(&hasty, reply))).await, [None, None, Some(Fault::Overloaded)]);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_cancels_the_steps_past_their_retries_and_handlers() {
    let step = service.wrap(Retry::attempts(9)).on_error(|_| Ok(Instant::now()));
    let pipeline = builder().step(score(1)).step(step).deadline(ms(500)).build().unwrap();
    let (result, elapsed) = timed(pipeline.run(Reply { after: 400, fails: true })).await;
    let error = result.unwrap_err();
    assert_eq!(
        (error.fault(), error.component().unwrap().id(), elapsed),
        (Some(&Fault::DeadlineExceeded), "service", ms(500))
    );
    assert_eq!((scores(error.output()), error.output().status("service")), (vec![1], Some(Status::Cancelled)));

    for (deadline, expected) in [(20, 20), (9000, 500)] {
        let context = Context::new().with_deadline(Instant::now() + ms(deadline));
        assert_eq!(timed(pipeline.run_with(Reply { after: 600, fails: false }, context)).await.1, ms(expected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_passed_deadline_starts_no_sync_step_and_cuts_no_sink_short() {
    let (builder, log) = logged();
    let pipeline = builder.step(mark).sink(slow_note).sink(note).build().unwrap();
    let within = |millis| Context::new().with_deadline(Instant::now() + ms(millis));
    pipeline.run_with((), within(0)).await.unwrap_err();
    assert!(log.lines().is_empty());

    let error = pipeline.run_with((), within(50)).await.unwrap_err();
    assert_eq!((error.fault(), error.component().unwrap().id()), (Some(&Fault::DeadlineExceeded), "slow_note"));
    error.output().background().await;
    assert_eq!(log.lines(), ["mark", "slow_note starts", "slow_note ends", "note"]);
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_breaker_follows_a_naive_model(
        window in 1..6_usize,
        probes in 1..4_usize,
        calls in prop::collection::vec((any::<bool>(), 0..40_u64), 0..60),
    ) {
        let breaker = CircuitBreaker::new().window(window).min_calls(2).probes(probes).open_for(ms(50));
        let pipeline = guarded(breaker);
        paused_runtime().block_on(async {
            let (mut seen, mut opened, mut is_probing, mut now) = (Vec::new(), None, false, 0);
            for (fails, gap) in calls {
                pause(gap).await;
                now += gap;
                if opened.is_some_and(|at| now >= at + 50) {
                    (opened, is_probing) = (None, true);
                }
                prop_assert_eq!(fault(&pipeline, Reply { after: 0, fails }).await.is_some(), opened.is_some());
                if opened.is_none() {
                    seen.push(fails);
                    let (needed, size) = if is_probing { (probes, probes) } else { (window.min(2), window) };
                    let recent = &seen[seen.len().saturating_sub(size)..];
                    let is_bad = recent.iter().filter(|&&failed| failed).count() * 2 >= recent.len();
                    if recent.len() >= needed && (is_bad || is_probing) {
                        (opened, is_probing, seen) = (is_bad.then_some(now), false, Vec::new());
                    }
                }
            }
            Ok(())
        })?;
    }

    #[test]
    fn no_period_has_more_starts_than_the_limit(limit in 1..5_usize, arrivals in prop::collection::vec(0..300_u64, 1..30)) {
        let pipeline = guarded(RateLimit::new(limit, ms(100)));
        let mut starts = paused_runtime().block_on(join_all(arrivals.iter().map(async |&arrival| {
            pause(arrival).await;
            *pipeline.run(GOOD).await.unwrap().results().current::<Instant>().unwrap()
        })));
        starts.sort();
        prop_assert!(starts.windows(limit + 1).all(|starts| starts[limit] - starts[0] >= ms(100)));
    }
}
