//! Batched steps and sinks.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::join_all;
use pipeline::prelude::*;
use pipeline::{Builder, Error};

use crate::support::*;

fn tenfold_of(numbers: &[&u32]) -> Vec<Score> {
    numbers.iter().map(|number| Score(**number * 10)).collect()
}

#[step]
fn tenfold(#[input] numbers: Batch<'_, u32>, #[state] log: &Log) -> Vec<Score> {
    log.push(format!("{numbers:?}"));
    tenfold_of(&numbers)
}

/// This step takes 100 ms, and fails the whole batch if a member is 0.
#[step]
async fn slow(#[input] numbers: Batch<'_, u32>, #[state] log: &Log) -> Result<Vec<Score>, Boom> {
    log.push(format!("{numbers:?}"));
    pause(100).await;
    if numbers.contains(&&0) { Err(Boom(0)) } else { Ok(tenfold_of(&numbers)) }
}

/// This step fails each odd member.
#[step]
fn only_even(#[input] numbers: Batch<'_, u32>, #[state] log: &Log) -> Vec<Result<Score, Boom>> {
    log.push(format!("{numbers:?}"));
    numbers
        .into_iter()
        .map(|&number| if number.is_multiple_of(2) { Ok(Score(number)) } else { Err(Boom(number)) })
        .collect()
}

/// This sink takes as many milliseconds as its first member says.
#[sink]
async fn store(#[current] scores: Batch<'_, Score>, #[state] log: &Log) {
    pause(scores[0].0.into()).await;
    log.push(format!("stored {:?}", Vec::from_iter(scores.iter().map(|score| score.0))));
}

#[step]
fn of_objects(#[object] numbers: Batch<'_, u32>, #[state] log: &Log) -> Vec<Result<Score, Boom>> {
    log.push(format!("{numbers:?}"));
    numbers.into_iter().map(|&number| if number == 0 { Err(Boom(0)) } else { Ok(Score(number * 10)) }).collect()
}

fn scoring(builder: Builder<u32>) -> Pipeline<u32, Score> {
    builder.returning().build().unwrap()
}

fn sorted(log: &Log) -> Vec<String> {
    let mut lines = log.lines();
    lines.sort();
    lines
}

#[tokio::test(start_paused = true)]
async fn concurrent_runs_share_one_call_of_any_kind_of_function() {
    struct Multiplier(u32);
    #[step]
    impl Multiplier {
        async fn multiply(&self, #[input] numbers: Batch<'_, u32>, #[state] log: &Log) -> Vec<Score> {
            log.push(format!("{numbers:?}"));
            numbers.iter().map(|number| Score(**number * self.0)).collect()
        }
    }
    #[step]
    fn generic<T: Copy + Into<u32> + std::fmt::Debug + Send + Sync + 'static>(
        #[input] numbers: Batch<'_, T>,
        #[state] log: &Log,
    ) -> Vec<Score> {
        log.push(format!("{numbers:?}"));
        numbers.into_iter().map(|&number| Score(number.into() * 10)).collect()
    }
    let kinds: [fn(Builder<u32>) -> Builder<u32>; 5] = [
        |builder| builder.step(tenfold),
        |builder| builder.step(slow),
        |builder| builder.step(tenfold.blocking()),
        |builder| builder.step(Multiplier(10)),
        |builder| builder.step(generic::<u32>),
    ];
    for add_step in kinds {
        let (builder, log) = logged();
        assert_eq!(summary(invoke_all(&scoring(add_step(builder)), [3, 1, 2]).await), "30, 10, 20");
        assert_eq!(log.lines(), ["[3, 1, 2]"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_batches_of_every_source_line_up() {
    #[initializer]
    fn load(#[input] text: &str) -> usize {
        text.len()
    }
    #[step]
    fn shout(#[input] text: &str) -> String {
        text.to_uppercase()
    }
    #[step]
    fn line(
        #[input] texts: Batch<'_, str>,
        #[payload] lengths: Batch<'_, usize>,
        #[object] letters: Batch<'_, char>,
        #[current(name = "loud")] shouts: Batch<'_, String>,
        #[latest] scores: Batch<'_, Score>,
        #[context("user")] users: Batch<'_, str>,
        tags: Batch<'_, ComponentTag>,
    ) -> Vec<(String, String)> {
        let line = |at: usize| {
            let (text, length, letter, shout) = (texts[at], lengths[at], letters[at], shouts[at]);
            format!("{text} {length} {letter} {shout} {} {} of {}", scores[at].0, users[at], texts.len())
        };
        (0..texts.len()).map(|at| (line(at), tags[at].uid().to_owned())).collect()
    }
    let builder = builder::<String>().initializer(load).index_with(|text: &String| Vec::from_iter(text.chars()));
    let pipeline = builder.step(shout.named("loud")).step(score(7)).step(line).build().unwrap();
    let run = |text: &str, user: &str| pipeline.run_with(text.into(), Context::new().with("user", user.to_owned()));
    let mut lines = Vec::new();
    for output in join_all([run("ab", "ann"), run("c", "bob")]).await {
        let output = output.unwrap();
        let calls = output.calls().filter(|call| call.id() == "line");
        for ((text, uid), call) in output.results().all::<(String, String)>().zip(calls) {
            assert_eq!(uid, call.tag().uid());
            lines.push(text.clone());
        }
    }
    assert_eq!(lines, ["ab 2 a AB 7 ann of 3", "ab 2 b AB 7 ann of 3", "c 1 c C 7 bob of 3"]);
}

#[tokio::test(start_paused = true)]
async fn an_answer_can_be_an_option_many_or_nothing() {
    #[step]
    fn optional(#[input] numbers: Batch<'_, u32>) -> Vec<Option<Score>> {
        numbers.into_iter().map(|&number| (number > 0).then_some(Score(number * 100))).collect()
    }
    #[step]
    fn several(#[input] numbers: Batch<'_, u32>) -> Result<Vec<Result<Many<Score>, Boom>>, Boom> {
        Ok(numbers.into_iter().map(|&number| Ok((0..number).map(Score).collect())).collect())
    }
    #[step]
    fn nothing(#[input] _numbers: Batch<'_, u32>) {}

    let pipeline = builder::<u32>().step(optional).step(several).step(nothing).build().unwrap();
    let outputs = join_all([pipeline.run(0), pipeline.run(2)]).await;
    assert_eq!(Vec::from_iter(outputs.into_iter().map(|output| scores(&output.unwrap()))), [vec![], vec![200, 0, 1]]);
}

#[tokio::test(start_paused = true)]
async fn members_fail_singly_or_all_together() {
    let singly = scoring(logged().0.step(only_even));
    assert_eq!(summary(invoke_all(&singly, [1, 2, 3]).await), "boom 1, 2, boom 3");
    for result in invoke_all(&scoring(logged().0.step(slow)), [1, 0]).await {
        let error = result.unwrap_err();
        assert_eq!((error.downcast_ref(), error.component().unwrap().id()), (Some(&Boom(0)), "slow"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_wrong_count_or_a_panic_fails_that_batch_alone() {
    #[step]
    fn pair(#[input] numbers: Batch<'_, u32>) -> Vec<Score> {
        if *numbers[0] == 0 { panic_quietly("oops") } else { vec![Score(1), Score(2)] }
    }
    let pipeline = scoring(builder().step(pair));
    for members in [1, 3] {
        let message =
            format!("`pair` returned 2 answer(s) for a batch of {members}; return one for each member, in order");
        assert_eq!(summary(invoke_all(&pipeline, vec![1; members]).await), vec![message; members].join(", "));
    }
    assert_eq!(summary(invoke_all(&pipeline, [0, 1]).await), "panicked: oops, panicked: oops");
    assert_eq!(summary(invoke_all(&pipeline, [1, 1]).await), "1, 2");
}

#[tokio::test(start_paused = true)]
async fn a_missing_argument_or_a_key_that_panics_fails_its_member_alone() {
    #[step]
    fn from_context(#[context("n")] numbers: Batch<'_, u32>) -> Vec<Score> {
        tenfold_of(&numbers)
    }
    let pipeline = scoring(builder().step(from_context));
    let (without, with) = tokio::join!(pipeline.invoke(0), pipeline.invoke_with(0, Context::new().with("n", 2_u32)));
    assert!(matches!(without.unwrap_err().fault(), Some(Fault::MissingArgument { .. })));
    assert_eq!(with.unwrap(), Score(20));

    let keyed = tenfold.batch_by(|number: &u32| if *number == 2 { panic_quietly("oops") } else { 0 });
    assert_eq!(summary(invoke_all(&scoring(logged().0.step(keyed)), [1, 2, 3]).await), "10, panicked: oops, 30");
}

#[tokio::test(start_paused = true)]
async fn handlers_evaluators_and_conditions_stay_with_each_member() {
    let (builder, log) = logged::<u32>();
    let step = only_even
        .when_input(|number: &u32| *number != 9)
        .on_error_with(|_, call| Ok(Score(call.input::<u32>()? + 100)))
        .evaluate(|score| if score.0 == 4 { Strategy::Stop } else { Strategy::Continue });
    let pipeline = builder.step(step).step(score(0)).build().unwrap();
    let outputs = join_all([1, 2, 9, 4].map(|number| pipeline.run(number))).await.into_iter().map(Result::unwrap);
    assert_eq!(
        Vec::from_iter(outputs.map(|output| (scores(&output), output.status("only_even").unwrap()))),
        [
            (vec![101, 0], Status::Recovered),
            (vec![2, 0], Status::Done),
            (vec![0], Status::Skipped),
            (vec![4], Status::Done)
        ]
    );
    assert_eq!(log.lines(), ["[1, 2, 4]"]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_repeats_the_batch_but_not_for_a_single_failure() {
    let (builder, log) = logged();
    let pipeline = scoring(builder.step(slow.wrap(Retry::attempts(3))));
    assert_eq!(summary(invoke_all(&pipeline, [1, 0]).await), "boom 0, boom 0");
    assert_eq!(log.lines(), ["[1, 0]"; 3]);

    let (builder, log) = logged();
    let pipeline = scoring(builder.step(only_even.wrap(Retry::attempts(3))));
    assert_eq!(summary(invoke_all(&pipeline, [1, 2]).await), "boom 1, 2");
    assert_eq!(log.lines(), ["[1, 2]"]);
}

#[tokio::test(start_paused = true)]
async fn limits_count_batches_and_a_timeout_starts_with_the_call() {
    let limited = scoring(logged().0.step(tenfold.batch_size(10).wrap(RateLimit::per_second(2))));
    assert_eq!(timed(invoke_all(&limited, 1..=20)).await.1, ms(0));
    assert_eq!(timed(invoke_all(&limited, 1..=10)).await.1, ms(1000));

    let narrow = scoring(logged().0.step(slow.batch_size(10).wrap(ConcurrencyLimit::new(2))));
    assert_eq!(timed(invoke_all(&narrow, 1..=40)).await.1, ms(200));

    for (limit, expected, millis) in [(150, "10", 600), (50, "timed out after 50ms", 550)] {
        let pipeline = scoring(logged().0.step(slow.batch_timeout(ms(500)).wrap(Timeout::after(ms(limit)))));
        let (results, elapsed) = timed(invoke_all(&pipeline, [1])).await;
        assert_eq!((&*summary(results), elapsed), (expected, ms(millis)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_users_wrapper_sees_the_batch_and_no_members_data() {
    struct Spy(Log);
    impl Wrapper for Spy {
        async fn around(&self, next: Next<'_>) -> Result<Outcome, Error> {
            self.0.push(format!("{:?} {}", next.batch_size(), next.context().contains("secret")));
            self.0.push(next.input::<u32>().unwrap_err());
            let mut outcome = next.run().await?;
            outcome.get_mut::<Vec<Score>>().unwrap()[0].0 += 1;
            Ok(outcome)
        }
    }
    let seen = Log::default();
    let pipeline = scoring(logged().0.step(tenfold.wrap(Spy(seen.clone()))));
    let runs = [1, 2].map(|number| pipeline.invoke_with(number, Context::new().with("secret", number)));
    assert_eq!(summary(join_all(runs).await), "11, 20");
    assert_eq!(
        seen.lines(),
        [
            "Some(2) false",
            "a wrapper of `tenfold` asks for the input, but it stands around a batch, which serves many runs"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_key_or_a_keyed_wrapper_splits_batches() {
    let parity = |number: &u32| number % 2;
    for step in [
        tenfold.batch_by(parity),
        tenfold.wrap(RateLimit::per_second(1).by(parity)),
        tenfold.wrap(ConcurrencyLimit::new(1).by(parity)),
        tenfold.wrap(Arc::new(CircuitBreaker::new().by(parity))).wrap(Retry::attempts(2)),
    ] {
        let (builder, log) = logged();
        let (results, elapsed) = timed(invoke_all(&scoring(builder.step(step)), 1..=4)).await;
        assert_eq!((&*summary(results), elapsed), ("10, 20, 30, 40", ms(1)));
        assert_eq!(sorted(&log), ["[1, 3]", "[2, 4]"]);
    }
    let (builder, log) = logged();
    let two_keys = tenfold.batch_by(parity).wrap(ConcurrencyLimit::new(9).by(|number: &u32| *number > 3));
    invoke_all(&scoring(builder.step(two_keys)), 1..=6).await;
    assert_eq!(sorted(&log), ["[1, 3]", "[2]", "[4, 6]", "[5]"]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_closes_at_its_size_or_at_the_timeout_of_its_first_member() {
    let (builder, log) = logged();
    let pipeline = &scoring(builder.step(tenfold.batch_size(3).batch_timeout(ms(50))));
    let after = |number, millis| async move {
        pause(millis).await;
        timed(pipeline.invoke(number)).await.1.as_millis()
    };
    let waits = join_all([after(1, 0), after(2, 5), after(3, 10), after(4, 20), after(5, 60), after(6, 80)]).await;
    assert_eq!(waits, [10, 5, 0, 50, 10, 50]);
    assert_eq!(log.lines(), ["[1, 2, 3]", "[4, 5]", "[6]"]);
}

#[tokio::test(start_paused = true)]
async fn by_default_a_lone_caller_waits_a_millisecond_and_a_batch_has_a_hundred_members() {
    #[step]
    fn size(#[input] numbers: Batch<'_, u32>) -> Vec<Score> {
        vec![Score(numbers.len() as u32); numbers.len()]
    }
    let pipeline = scoring(builder().step(size));
    assert_eq!(timed(pipeline.invoke(1)).await.1, ms(1));
    let sizes = Vec::from_iter(invoke_all(&pipeline, 0..101).await.into_iter().map(|size| size.unwrap().0));
    assert_eq!(sizes.iter().filter(|&&size| size == 100).count(), 100);

    let eager = scoring(builder().step(size.batch_timeout(ms(0))));
    let (results, elapsed) = timed(invoke_all(&eager, [1, 2])).await;
    assert_eq!((&*summary(results), elapsed), ("2, 2", ms(0)));
}

#[tokio::test(start_paused = true)]
async fn the_attribute_sets_the_size_and_the_timeout_and_the_builder_overrides_them() {
    #[step(batch_size = 2, batch_timeout = ms(30))]
    fn size(#[input] numbers: Batch<'_, u32>) -> Vec<Score> {
        vec![Score(numbers.len() as u32); numbers.len()]
    }
    for (builder, expected) in [(builder().step(size), "2, 2, 1"), (builder().step(size.batch_size(9)), "3, 3, 3")] {
        let (results, elapsed) = timed(invoke_all(&scoring(builder), 0..3)).await;
        assert_eq!((&*summary(results), elapsed), (expected, ms(30)));
    }
}

#[tokio::test(start_paused = true)]
async fn closing_the_pipeline_closes_open_batches_and_those_that_open_later() {
    let never = std::time::Duration::MAX;
    let (builder, log) = logged();
    let builder = builder.step(tenfold.batch_timeout(never)).step(tenfold.batch_timeout(never).batch_by(|_: &u32| 0));
    let pipeline = scoring(builder.sink(store.batch_timeout(never).background()));
    let closing = async {
        pause(5).await;
        pipeline.close().await
    };
    let ((results, closed), elapsed) = timed(async { tokio::join!(invoke_all(&pipeline, [1]), closing) }).await;
    closed.unwrap();
    assert_eq!((&*summary(results), elapsed), ("10", ms(15)));
    assert_eq!(log.lines(), ["[1]", "[1]", "stored [10]"]);
}

#[tokio::test(start_paused = true)]
async fn nested_runs_share_batches_and_closing_the_outer_pipeline_closes_them() {
    let (inner, log) = logged::<u32>();
    let inner = inner.step(tenfold.batch_timeout(ms(60_000))).build().unwrap();
    let outer = scoring(builder().step(inner.clone()));
    let closing = async {
        pause(5).await;
        outer.close().await
    };
    let ((results, closed), elapsed) = timed(async { tokio::join!(invoke_all(&outer, [1, 2]), closing) }).await;
    closed.unwrap();
    assert_eq!((&*summary(results), elapsed), ("10, 20", ms(5)));
    assert_eq!(log.lines(), ["[1, 2]"]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_leaves_does_not_disturb_the_others() {
    for (leaves_after, batch) in [(5, "[2]"), (50, "[1, 2]")] {
        let (builder, log) = logged();
        let pipeline = scoring(builder.step(slow.batch_timeout(ms(10))));
        let ((), (stayed, elapsed)) =
            tokio::join!(biased; hang_up_after(leaves_after, pipeline.invoke(1)), timed(pipeline.invoke(2)));
        assert_eq!((stayed.unwrap(), elapsed), (Score(20), ms(110)));
        assert_eq!(log.lines(), [batch]);
    }
}

#[tokio::test(start_paused = true)]
async fn one_members_deadline_does_not_end_the_batch() {
    let pipeline = scoring(logged().0.step(slow));
    let hurried = Context::new().with_deadline(tokio::time::Instant::now() + ms(30));
    let runs = [pipeline.invoke_with(1, hurried), pipeline.invoke_with(2, Context::new())];
    assert_eq!(summary(join_all(runs).await), "the run's deadline passed, 20");
}

#[tokio::test(start_paused = true)]
async fn a_retry_leaves_out_a_member_whose_run_has_failed_during_the_backoff() {
    #[step]
    async fn check(#[input] number: &u32) -> Result<(), Boom> {
        pause(50).await;
        if *number == 0 { Err(Boom(0)) } else { Ok(()) }
    }
    #[step]
    fn flaky(#[current] scores: Batch<'_, Score>, #[state] log: &Log) -> Result<Vec<String>, Boom> {
        log.push(format!("{scores:?}"));
        if log.lines().len() == 1 { Err(Boom(9)) } else { Ok(scores.iter().map(|score| score.0.to_string()).collect()) }
    }
    // The limit's key is a result, which the run that fails takes back.
    for has_keyed_limit in [false, true] {
        for (first, deadline, error) in [(0, 1000, "boom 0"), (1, 30, "the run's deadline passed")] {
            let (builder, log) = logged::<u32>();
            let limit = ConcurrencyLimit::new(1);
            let limit = if has_keyed_limit { limit.by(|score: &Score| score.0 / 10) } else { limit };
            let step = flaky.wrap(limit).wrap(Retry::attempts(2).backoff(Backoff::fixed(ms(100))));
            let builder = builder.concurrently(|group| group.step(check).step(echo).step(step));
            let pipeline = builder.returning::<String>().build().unwrap();
            let context = Context::new().with_deadline(tokio::time::Instant::now() + ms(deadline));
            let (failed, served) = tokio::join!(biased; pipeline.invoke_with(first, context), pipeline.invoke(2));
            assert_eq!((&*failed.unwrap_err().error().to_string(), &*served.unwrap()), (error, "2"));
            assert_eq!(log.lines(), [format!("[Score({first}), Score(2)]"), "[Score(2)]".to_owned()]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_stays_open_while_an_earlier_one_waits_for_a_limit() {
    let (builder, log) = logged();
    let pipeline = scoring(builder.step(tenfold.wrap(RateLimit::per_second(5))));
    let mut runs = Vec::new();
    for number in 0..600 {
        let pipeline = pipeline.clone();
        runs.push(tokio::spawn(async move { timed(pipeline.invoke(number)).await }));
        pause(100).await;
    }
    for (number, run) in (0..).zip(runs) {
        let (result, wait) = run.await.unwrap();
        assert_eq!(result.unwrap(), Score(number * 10));
        assert!(wait <= ms(1000), "member {number} waited {wait:?}");
    }
    assert!(log.lines().len() <= 310);
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_stays_open_still_closes_at_its_size_and_with_the_pipeline() {
    #[step]
    async fn arrive(#[input] number: &u32) {
        pause(u64::from(*number) * 5).await;
    }
    let (builder, log) = logged();
    let pipeline = scoring(builder.step(arrive).step(slow.batch_size(3).wrap(ConcurrencyLimit::new(1))));
    let (results, closed) = tokio::join!(invoke_all(&pipeline, [1, 2, 3, 4, 5, 6, 7, 12]), async {
        pause(50).await;
        pipeline.close().await
    });
    closed.unwrap();
    assert_eq!(summary(results), "10, 20, 30, 40, 50, 60, 70, 120");
    assert_eq!(log.lines(), ["[1]", "[2]", "[3, 4, 5]", "[6, 7]", "[12]"]);
}

#[tokio::test(start_paused = true)]
async fn a_sink_in_order_keeps_its_order_with_more_members_than_a_lane_usually_holds() {
    #[sink]
    async fn append(#[input] numbers: Batch<'_, u32>, #[state] log: &Log) {
        pause(10).await;
        numbers.into_iter().for_each(|number| log.push(number));
    }
    let (builder, log) = logged::<u32>();
    let pipeline = builder.sink(append.in_order()).background_capacity(20_000).build().unwrap();
    for number in 0..10_000 {
        pipeline.run(number).await.unwrap();
    }
    assert!(log.lines().is_empty());
    pipeline.close().await.unwrap();
    assert!(log.lines().into_iter().eq((0..10_000).map(|number| number.to_string())));
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_all_callers_have_left_is_cancelled_or_never_called() {
    for (leaves_after, calls) in [(5, 0), (50, 1)] {
        let (builder, log) = logged();
        let pipeline = scoring(builder.step(slow.batch_timeout(ms(10))));
        hang_up_after(leaves_after, invoke_all(&pipeline, [1, 2])).await;
        let (closed, elapsed) = timed(pipeline.close()).await;
        closed.unwrap();
        assert_eq!((log.lines().len(), elapsed), (calls, ms(0)));
    }
}

#[tokio::test(start_paused = true)]
async fn the_members_that_wait_for_an_answer_are_bounded() {
    #[step]
    async fn count(#[input] numbers: Batch<'_, u32>, #[state] admitted: &Arc<AtomicUsize>) -> Vec<Score> {
        admitted.fetch_add(numbers.len(), SeqCst);
        pause(100).await;
        tenfold_of(&numbers)
    }
    let admitted = Arc::new(AtomicUsize::new(0));
    let pipeline = scoring(builder().step(count).state(admitted.clone()));
    let spawn = |number| {
        let pipeline = pipeline.clone();
        tokio::spawn(async move { pipeline.invoke(number).await })
    };
    let runs = Vec::from_iter((0..5000).map(spawn));
    pause(50).await;
    assert_eq!(admitted.load(SeqCst), 4096);
    for (number, run) in (0..).zip(runs) {
        assert_eq!(run.await.unwrap().unwrap(), Score(number * 10));
    }
}

#[tokio::test(start_paused = true)]
async fn the_objects_of_one_run_fill_batches_with_no_further_setting() {
    let (builder, log) = logged::<Vec<u32>>();
    let builder = builder.index(|numbers: &Vec<u32>| &numbers[..]).step(of_objects.batch_size(2).discard_on_error());
    let pipeline = builder.sink(store).build().unwrap();
    assert_eq!(scores(&pipeline.run(vec![1, 0, 3, 4, 5]).await.unwrap()), [10, 30, 40, 50]);
    assert_eq!(log.lines(), ["[1, 0]", "[3, 4]", "[5]", "stored [10, 30, 40, 50]"]);
    assert!(scores(&pipeline.run(Vec::new()).await.unwrap()).is_empty());
    assert_eq!(log.lines().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_run_can_have_more_objects_than_may_wait_and_a_failure_names_its_object() {
    let builder = logged::<Vec<u32>>().0.index(|numbers: &Vec<u32>| &numbers[..]);
    let pipeline = builder.step(of_objects).sink(store.background()).build().unwrap();
    let output = pipeline.run(Vec::from_iter(1..=5000)).await.unwrap();
    assert_eq!(scores(&output), Vec::from_iter((1..=5000).map(|number| number * 10)));
    assert_eq!(pipeline.run(vec![1, 2, 0, 3]).await.unwrap_err().object_index(), Some(2));
}

#[tokio::test(start_paused = true)]
async fn a_foreground_sink_holds_its_callers_and_a_background_one_does_not() {
    for (sink, millis) in [(store.foreground(), 31), (store.background(), 0)] {
        let (builder, log) = logged();
        let pipeline = scoring(builder.step(echo).sink(sink));
        assert_eq!(timed(invoke_all(&pipeline, [30, 2])).await.1, ms(millis));
        pause(50).await;
        assert_eq!(log.lines(), ["stored [30, 2]"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_batched_sink_goes_on_when_its_caller_leaves() {
    let (builder, log) = logged();
    let pipeline = scoring(builder.step(echo).sink(store.batch_timeout(ms(10))));
    hang_up_after(5, pipeline.invoke(30)).await;
    pipeline.close().await.unwrap();
    assert_eq!(log.lines(), ["stored [30]"]);
}

#[tokio::test(start_paused = true)]
async fn a_sink_in_order_takes_whole_batches_one_after_another() {
    let (builder, log) = logged();
    let pipeline = scoring(builder.step(echo).sink(store.batch_size(2).in_order()));
    for number in [50, 40, 30, 20, 10] {
        pipeline.invoke(number).await.unwrap();
    }
    pause(200).await;
    assert_eq!(log.lines(), ["stored [50, 40]", "stored [30, 20]", "stored [10]"]);
}

#[tokio::test(start_paused = true)]
async fn a_sink_fails_members_singly_in_the_foreground_and_in_the_background() {
    #[sink]
    fn refuse_odd(#[input] numbers: Batch<'_, u32>) -> Vec<Result<(), Boom>> {
        numbers.into_iter().map(|&number| if number.is_multiple_of(2) { Ok(()) } else { Err(Boom(number)) }).collect()
    }
    let pipeline = scoring(builder().step(echo).sink(refuse_odd));
    assert_eq!(summary(invoke_all(&pipeline, 1..=3).await), "boom 1, 2, boom 3");

    let pipeline = scoring(builder().step(echo).sink(refuse_odd.background()));
    assert_eq!(summary(invoke_all(&pipeline, 1..=3).await), "1, 2, 3");
    assert_eq!(
        pipeline.close().await.unwrap_err().to_string(),
        "the pipeline closed with failures:\n  sink `refuse_odd` of `test` failed 2 time(s), first with: boom 1"
    );
}

#[tokio::test(start_paused = true)]
async fn a_background_batch_can_be_larger_than_the_default_background_capacity() {
    let (builder, log) = logged();
    let pipeline = scoring(builder.step(echo).sink(store.background().batch_size(1500).batch_timeout(ms(60_000))));
    assert_eq!(timed(invoke_all(&pipeline, vec![1; 1500])).await.1, ms(0));
    pause(10).await;
    assert_eq!(log.lines().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn batching_multiplies_the_throughput_of_a_limited_call() {
    #[step]
    async fn each(#[input] number: &u32) -> Score {
        pause(1).await;
        Score(*number)
    }
    #[step]
    async fn together(#[input] numbers: Batch<'_, u32>) -> Vec<Score> {
        pause(1).await;
        tenfold_of(&numbers)
    }
    let unbatched = scoring(builder().step(each.wrap(ConcurrencyLimit::new(4))));
    let batched = scoring(builder().step(together.wrap(ConcurrencyLimit::new(4))));
    assert_eq!(timed(invoke_all(&unbatched, 0..1000)).await.1, ms(250));
    assert_eq!(timed(invoke_all(&batched, 0..1000)).await.1, ms(3));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn callers_on_several_threads_each_get_their_own_answer() {
    let (builder, log) = logged();
    let step = tenfold.batch_size(7).batch_by(|number: &u32| number % 3);
    let pipeline = scoring(builder.step(step));
    let caller = |first: u32| {
        let pipeline = pipeline.clone();
        tokio::spawn(async move {
            for number in first * 20..(first + 1) * 20 {
                assert_eq!(pipeline.invoke(number).await.unwrap(), Score(number * 10));
            }
        })
    };
    for ended in join_all((0..100).map(caller)).await {
        ended.unwrap();
    }
    pipeline.close().await.unwrap();
    let batches = log.lines().into_iter().map(|line| serde_json::from_str::<Vec<u32>>(&line).unwrap());
    let mut members = Vec::new();
    for batch in batches {
        assert!(batch.len() <= 7 && batch.iter().all(|number| number % 3 == batch[0] % 3), "{batch:?}");
        members.extend(batch);
    }
    members.sort_unstable();
    assert_eq!(members, Vec::from_iter(0..2000));
}

#[test]
fn a_batch_whose_runtime_has_stopped_does_not_swallow_later_callers() {
    let pipeline = scoring(logged().0.step(tenfold.batch_timeout(ms(50))));
    paused_runtime().block_on(hang_up_after(5, pipeline.invoke(1)));
    assert_eq!(paused_runtime().block_on(pipeline.invoke(2)).unwrap(), Score(20));
    assert_eq!(pipeline.invoke_blocking(3).unwrap(), Score(30));
}

#[tokio::test(start_paused = true)]
async fn a_test_can_call_try_or_replace_a_batched_step() {
    assert_eq!(tenfold().call(Batch::from(&[1, 2]), &Log::default()), [Score(10), Score(20)]);
    assert_eq!(scores(&pipeline::Trial::new(3_u32).state(Log::default()).step(tenfold).await.unwrap()), [30]);
    let faked = scoring(builder().step(slow.batch_size(5)).replace("slow", echo));
    assert_eq!(faked.invoke(3).await.unwrap(), Score(3));
}

#[test]
fn options_that_do_not_fit_a_batch() {
    struct Reader;
    impl Wrapper for Reader {
        async fn around(&self, next: Next<'_>) -> Result<Outcome, Error> {
            next.run().await
        }

        fn reads_results(&self) -> bool {
            true
        }
    }
    let wrong = logged::<u32>()
        .0
        .step(echo.batch_size(2))
        .step(echo.batch_timeout(ms(1)))
        .step(echo.batch_by(|number: &u32| *number))
        .step(tenfold.batch_size(0))
        .step(slow.wrap(Reader))
        .step(only_even.batch_by(|text: &String| text.len()));
    let advice = "but is not batched; take its arguments as `Batch<'_, T>`, and return a `Vec` of answers";
    assert_eq!(
        mistakes(wrong),
        [
            &*format!("echo: has `batch_size`, {advice}"),
            &*format!("echo-2: has `batch_timeout`, {advice}"),
            &*format!("echo-3: has `batch_by`, {advice}"),
            "tenfold: `batch_size` must be at least 1",
            "slow: has a wrong `Reader`: it reads results, but it stands around a batch, which serves many runs",
            "only_even: has a key that takes `&String`, but the input is `u32`, and no indexer or earlier step makes \
             that",
        ]
    );
    assert_eq!(
        mistakes(logged::<u32>().0.sink(store)),
        ["store: needs `#[current] scores: Batch<Score>`, but no earlier step makes that"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_result_can_be_taken_from_a_run_that_its_deadline_has_ended_inside_a_batch() {
    struct Token(u32);
    #[step]
    fn issue(#[input] number: &u32) -> Token {
        Token(*number)
    }
    #[step]
    async fn hang(#[current] _tokens: Batch<'_, Token>) {
        std::future::pending::<()>().await;
    }
    let builder = Pipeline::<u32>::builder("late").deadline(std::time::Duration::from_secs(1));
    let mut output = builder.step(issue).step(hang).build().unwrap().run(7).await.unwrap_err().into_output();
    assert_eq!(output.take::<Token>().await.unwrap().0, 7);
}
