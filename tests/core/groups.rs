//! `concurrently`.

use pipeline::prelude::*;
use pipeline::{Builder, Group};
use proptest::prelude::{Strategy as Generator, any, prop, prop_assert_eq, proptest};

use crate::support::*;

struct User;
struct Stock;
struct Quote;

async fn work(millis: u64, log: &Log, me: &ComponentTag) {
    pause(millis).await;
    log.push(me.id());
}

#[step]
async fn user(#[state] log: &Log, me: &ComponentTag) -> User {
    work(100, log, me).await;
    User
}

#[step]
async fn stock(#[state] log: &Log, me: &ComponentTag) -> Stock {
    work(30, log, me).await;
    Stock
}

#[step]
async fn quote(#[current] _stock: &Stock, #[state] log: &Log, me: &ComponentTag) -> Quote {
    work(30, log, me).await;
    Quote
}

/// The order in which the steps ended, the time that it took, and the result.
async fn schedule(steps: impl FnOnce(Group<()>) -> Group<()>) -> (Vec<String>, u128, Result<Output, RunError>) {
    let (builder, log) = logged();
    let (result, elapsed) = timed(builder.concurrently(steps).build().unwrap().run(())).await;
    (log.lines(), elapsed.as_millis(), result)
}

#[tokio::test(start_paused = true)]
async fn steps_overlap_as_far_as_their_signatures_allow() {
    let (ended, millis, output) = schedule(|group| group.step(user).step(stock).step(quote)).await;
    assert_eq!((ended.join(" "), millis), ("stock quote user".into(), 100));
    assert_eq!(
        Vec::from_iter(output.unwrap().results().entries().map(|entry| entry.tag().id())),
        ["user", "stock", "quote"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_step_waits_for_evaluators_and_one_that_reads_all_results_for_everything() {
    #[step]
    fn count(results: &Results) -> Score {
        Score(results.entries().len() as u32)
    }
    assert_eq!(schedule(|group| group.step(user.evaluate(|_| Strategy::Continue)).step(stock)).await.1, 130);
    assert_eq!(schedule(|group| group.step(user).step(stock.evaluate(|_| Strategy::Stop))).await.1, 100);
    let (_, millis, output) = schedule(|group| group.step(user).step(count).step(stock)).await;
    assert_eq!((millis, scores(&output.unwrap())), (100, vec![1]));
}

#[tokio::test(start_paused = true)]
async fn an_error_cancels_later_steps_and_waits_for_earlier_ones() {
    let (ended, millis, result) = schedule(|group| group.step(stock).step(fail).step(user)).await;
    assert_eq!((ended.join(" "), millis), ("stock".into(), 30));
    assert_eq!(result.unwrap_err().output().status("stock"), Some(Status::Done));

    let late = user.wrap(Timeout::after(ms(50)));
    let (ended, _, result) = schedule(|group| group.step(late).step(stock).step(quote)).await;
    let output = result.unwrap_err().into_output();
    assert_eq!((ended.join(" "), output.results().entries().len()), ("stock".into(), 0));
    assert_eq!([output.status("stock"), output.status("quote")], [Some(Status::Cancelled); 2]);
}

#[tokio::test(start_paused = true)]
async fn a_handler_or_wrapper_that_looks_at_results_sees_all_earlier_ones() {
    struct Peek;
    impl Wrapper for Peek {
        async fn around(&self, next: Next<'_>) -> Result<Outcome, pipeline::Error> {
            Ok(Outcome::new(Score(next.results()?.entries().len() as u32)))
        }

        fn reads_results(&self) -> bool {
            true
        }
    }
    let handled = fail.on_error_with(|_, call| call.current::<User>().map(|_| Score(9)));
    let (_, _, output) = schedule(|group| group.step(user).step(fail.wrap(Peek)).step(handled)).await;
    assert_eq!(scores(&output.unwrap()), [1, 9]);
}

/// A made-up step. Its value mixes all that it read, so that any difference in what it saw shows.
#[derive(Debug, Clone)]
struct Script {
    reads: Reads,
    writes: &'static str,
    seed: u32,
    millis: u64,
    fails: bool,
    handler: Option<bool>,
    strategy: Option<Strategy>,
    pinned: bool,
}

#[derive(Debug, Clone, Copy)]
enum Reads {
    Nothing,
    NewestA,
    NewestB,
    AllA,
    Object,
    Everything,
}

impl Script {
    async fn play(&self, read: impl IntoIterator<Item = u32>) -> Result<Option<Score>, Boom> {
        let value = read.into_iter().fold(self.seed, |mixed, value| mixed.wrapping_mul(31).wrapping_add(value) % 9973);
        pause((self.millis + u64::from(value)) % 20).await;
        if self.fails && value % 2 == 0 { Err(Boom(value)) } else { Ok((value % 5 != 0).then_some(Score(value))) }
    }
}

macro_rules! players {
    ($($reads:ident($($parameter:tt)*) => $read:expr;)*) => {
        $(
            struct $reads(Script);

            #[step]
            impl $reads {
                async fn play(&self, $($parameter)*) -> Result<Option<Score>, Boom> {
                    self.0.play(Vec::from_iter($read)).await
                }
            }
        )*

        fn add(group: Group<()>, script: &Script) -> Group<()> {
            match script.reads {
                $(Reads::$reads => {
                    let mut step = $reads(script.clone()).named(script.writes);
                    step = match script.handler {
                        Some(true) => step.on_error_with(|_, call| Ok(Some(Score(call.results().entries().len() as u32)))),
                        Some(false) => step.on_error(|_| Ok(None)),
                        None => step,
                    };
                    if let Some(strategy) = script.strategy {
                        step = step.evaluate(move |score| if score.0 % 3 == 0 { strategy } else { Strategy::Continue });
                    }
                    group.step(if script.pinned { step.pinned() } else { step })
                })*
            }
        }
    };
}

players! {
    Nothing() => [];
    NewestA(#[current(name = "a")] score: Option<&Score>) => score.map(|score| score.0);
    NewestB(#[latest(name = "b")] score: Option<&Score>) => score.map(|score| score.0);
    AllA(#[current(name = "a")] scores: All<'_, Score>) => scores.map(|score| score.0);
    Object(#[object] number: &u32) => [*number];
    Everything(results: &Results) => results.all::<Score>().map(|score| score.0);
}

fn scripts() -> impl Generator<Value = Script> {
    use Strategy::{Abort, Discard, Exit, Skip, Stop};
    let reads = [Reads::Nothing, Reads::NewestA, Reads::NewestB, Reads::AllA, Reads::Object, Reads::Everything];
    let rarely = || prop::bool::weighted(0.2);
    let flow =
        (prop::sample::select(reads.to_vec()), prop::sample::select(vec!["a", "b", "c"]), 0..1000_u32, 0..20_u64);
    let strategies =
        prop::option::weighted(0.25, prop::sample::select(vec![Skip, Discard, Discard, Stop, Abort, Exit]));
    (flow, rarely(), prop::option::of(any::<bool>()), strategies, rarely()).prop_map(
        |((reads, writes, seed, millis), fails, handler, strategy, pinned)| Script {
            reads,
            writes,
            seed,
            millis,
            fails,
            handler,
            strategy,
            pinned,
        },
    )
}

/// All that a caller can see of a run, but for whether a call that does not count had started.
fn observed(builder: Builder<()>) -> String {
    let pipeline = builder.index_with(|(): &()| vec![1_u32, 2, 3, 4]).build().unwrap();
    let result = paused_runtime().block_on(pipeline.run(()));
    let error = result.as_ref().err().map(ToString::to_string);
    let output = result.unwrap_or_else(RunError::into_output);
    let results =
        output.results().entries().map(|entry| (entry.tag().id(), entry.object::<u32>(), entry.get::<Score>()));
    let calls =
        output.calls().map(|call| if call.status() == Status::Cancelled { Status::NotRun } else { call.status() });
    let discarded = output.objects::<u32>().map(|object| object.is_discarded);
    format!("{:?}", (error, output.ending(), Vec::from_iter(results), Vec::from_iter(calls), Vec::from_iter(discarded)))
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn random_graphs_end_as_in_written_order(scripts in prop::collection::vec(scripts(), 1..10), limit in 1..5_usize) {
        let one_by_one = scripts.iter().fold(builder(), |builder, script| builder.concurrently(|group| add(group, script)));
        let overlapped = builder().concurrently(|group| scripts.iter().fold(group, add)).side_by_side(limit);
        prop_assert_eq!(observed(overlapped), observed(one_by_one));
    }
}

#[tokio::test(start_paused = true)]
async fn a_deadline_keeps_only_what_written_order_would_have_made() {
    let pipeline = logged().0.concurrently(|group| group.step(user).step(stock)).deadline(ms(50)).build().unwrap();
    assert_eq!(pipeline.run(()).await.unwrap_err().output().results().entries().len(), 0);
}
