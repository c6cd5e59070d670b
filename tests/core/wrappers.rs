//! The `Wrapper` trait, `Retry`, `Timeout` and blocking calls.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use pipeline::Error;
use pipeline::prelude::*;
use proptest::prelude::{any, prop_assert, proptest};

use crate::support::*;

struct Trace(&'static str, Log);

impl Wrapper for Trace {
    async fn around(&self, next: Next<'_>) -> Result<Outcome, Error> {
        self.1.push(format!("{} before {}", self.0, next.tag().id()));
        let result = next.run().await;
        self.1.push(format!("{} after", self.0));
        result
    }
}

/// Fails as often as the input says, and logs each attempt.
#[step]
fn flaky(#[input] failures: &u32, #[state] log: &Log, me: &ComponentTag) -> Result<Score, Boom> {
    log.push(me.uid());
    let attempt = log.lines().len() as u32;
    if attempt <= *failures { Err(Boom(attempt)) } else { Ok(Score(attempt)) }
}

#[tokio::test]
async fn the_last_wrapper_is_outermost_for_steps_and_sinks_alike() {
    let (builder, log) = logged();
    let trace = |name| Trace(name, log.clone());
    let builder = builder.step(mark.wrap(trace("inner")).wrap(trace("outer"))).sink(note.wrap(trace("only")));
    builder.build().unwrap().run(()).await.unwrap();
    assert_eq!(
        log.lines(),
        [
            "outer before mark",
            "inner before mark",
            "mark",
            "inner after",
            "outer after",
            "only before note",
            "note",
            "only after"
        ]
    );
}

#[tokio::test]
async fn a_wrapper_can_change_or_replace_the_outcome() {
    struct AddInput;
    impl Wrapper for AddInput {
        async fn around(&self, next: Next<'_>) -> Result<Outcome, Error> {
            let mut outcome = next.run().await.unwrap_or_else(|_| Outcome::new(Score(100)));
            if let Some(score) = outcome.get_mut::<Score>() {
                score.0 += next.input::<u32>()?;
            }
            Ok(outcome)
        }
    }
    let pipeline = builder::<u32>().step(score(1).wrap(AddInput)).step(fail.wrap(AddInput)).build().unwrap();
    assert_eq!(scores(&pipeline.run(5).await.unwrap()), [6, 105]);

    let text = step_fn("text", |_| Err::<String, _>(Boom(0).into()));
    let error = builder::<u32>().step(text.wrap(AddInput)).build().unwrap().run(5).await.unwrap_err();
    assert!(matches!(error.fault(), Some(Fault::WrongOutcomeType { .. })), "{error}");
}

#[tokio::test(start_paused = true)]
async fn attempts_count_calls_and_the_handler_stands_outside() {
    let retry = Retry::attempts(4).backoff(Backoff::exponential(ms(100)));
    let (builder, log) = logged::<u32>();
    let (output, elapsed) = timed(builder.step(flaky.wrap(retry.clone())).build().unwrap().run(3)).await;
    assert_eq!((scores(&output.unwrap()), elapsed), (vec![4], ms(50 + 150 + 350)));
    assert!(log.lines().iter().all(|uid| *uid == log.lines()[0]));

    let step = flaky.on_error(|error| Ok(Score(error.downcast_ref::<Boom>().unwrap().0 * 10))).wrap(retry);
    assert_eq!(scores(&logged::<u32>().0.step(step).build().unwrap().run(9).await.unwrap()), [40]);
}

#[tokio::test(start_paused = true)]
async fn what_is_not_retried() {
    #[step]
    fn needy(#[latest] _score: &Score) {}

    let log = Log::default();
    let (retry, trace) = (|| Retry::attempts(5), || Trace("try", log.clone()));
    let filtered = retry().only_if(|error| error.downcast_ref() != Some(&Boom(1)));
    for builder in [
        builder().step(fail.wrap(trace()).wrap(filtered)),
        builder().step(needy.wrap(trace()).wrap(retry())),
        builder().step(step_fn("panics", |_| -> Result<(), _> { panic_quietly("oops") }).wrap(trace()).wrap(retry())),
        builder().step(step_fn("permanent", |_| Err::<(), _>(Error::permanent(Boom(1)))).wrap(trace()).wrap(retry())),
    ] {
        builder.build().unwrap().run(()).await.unwrap_err();
    }
    assert_eq!(log.lines().iter().filter(|line| *line == "try after").count(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_covers_each_attempt_or_all_as_it_is_placed() {
    let (timeout, retry) = (Timeout::after(ms(30)), Retry::attempts(3).backoff(Backoff::none()));
    for (sink, attempts) in [(slow_note.wrap(timeout).wrap(retry.clone()), 3), (slow_note.wrap(retry).wrap(timeout), 1)]
    {
        let (builder, log) = logged();
        let (result, elapsed) = timed(builder.sink(sink).build().unwrap().run(())).await;
        assert_eq!(result.unwrap_err().fault(), Some(&Fault::TimedOut { after: ms(30) }));
        assert_eq!((log.lines().len(), elapsed), (attempts, ms(30) * attempts as u32));
    }
}

/// Its first call blocks until it is released.
struct Stuck {
    calls: AtomicU32,
    release: Mutex<mpsc::Receiver<()>>,
    log: Log,
}

#[step(blocking)]
impl Stuck {
    fn work(&self) -> Score {
        let call = self.calls.fetch_add(1, SeqCst) + 1;
        self.log.push(format!("start {call}"));
        if call == 1 {
            self.release.lock().unwrap().recv().unwrap();
        }
        self.log.push(format!("end {call}"));
        Score(call)
    }
}

fn stuck() -> (Stuck, mpsc::Sender<()>, Log) {
    let ((release, released), log) = (mpsc::channel(), Log::default());
    (Stuck { calls: 0.into(), release: released.into(), log: log.clone() }, release, log)
}

/// A paused clock stands still while a blocking call runs, so this moves it by hand.
async fn advance_past_start(log: &Log, millis: u64) {
    while log.lines().is_empty() {
        tokio::task::yield_now().await;
    }
    for _ in 0..millis / 10 {
        tokio::time::advance(ms(10)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_timed_out_blocking_call_ends_before_its_retry_starts() {
    let (step, release, log) = stuck();
    let step = step.wrap(Timeout::after(ms(20))).wrap(Retry::attempts(2).backoff(Backoff::none()));
    let pipeline = builder().step(step).build().unwrap();
    let (output, ()) = tokio::join!(pipeline.run(()), async {
        advance_past_start(&log, 200).await;
        release.send(()).unwrap();
    });
    assert_eq!(scores(&output.unwrap()), [2]);
    assert_eq!(log.lines(), ["start 1", "end 1", "start 2", "end 2"]);
}

#[tokio::test(start_paused = true)]
async fn a_timed_out_blocking_call_keeps_its_place_and_close_waits_for_it() {
    let (step, release, log) = stuck();
    let step = step.wrap(Timeout::after(ms(20))).wrap(ConcurrencyLimit::new(1).max_wait(Duration::ZERO));
    let pipeline = builder().step(step).build().unwrap();
    let (first, ()) = tokio::join!(pipeline.run(()), advance_past_start(&log, 50));
    assert!(matches!(first.as_ref().unwrap_err().fault(), Some(Fault::TimedOut { .. })));
    assert_eq!(pipeline.run(()).await.unwrap_err().fault(), Some(&Fault::Overloaded));

    release.send(()).unwrap();
    pipeline.close().await.unwrap();
    assert_eq!(log.lines(), ["start 1", "end 1"]);
    assert!(scores(first.unwrap_err().output()).is_empty());
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn a_backoff_never_shrinks_or_passes_its_cap(nanos in any::<u64>(), cap in any::<u64>(), failures in 1..200_u32) {
        let plain = Backoff::exponential(Duration::from_nanos(nanos >> (failures % 64)));
        prop_assert!(plain.delay_after(failures) <= plain.delay_after(u32::MAX));
        prop_assert!(plain.jittered().delay_after(failures) >= plain.delay_after(failures));
        prop_assert!(plain.jittered().delay_after(failures) <= plain.delay_after(failures + 1));
        prop_assert!(plain.jittered().capped(ms(cap)).delay_after(failures) <= ms(cap));
    }
}

#[test]
fn jitter_spreads_the_waits() {
    let waits =
        std::collections::BTreeSet::from_iter((0..100).map(|_| Backoff::fixed(ms(100)).jittered().delay_after(1)));
    assert!(waits.len() > 50 && waits.iter().all(|wait| (ms(100)..ms(150)).contains(wait)));
}

#[test]
fn jitter_spreads_the_waits_at_the_cap_too() {
    let backoff = Backoff::exponential(ms(100)).jittered().capped(ms(900));
    for failures in [4, 5, 50, u32::MAX] {
        let waits = std::collections::BTreeSet::from_iter((0..100).map(|_| backoff.delay_after(failures)));
        assert!(waits.len() > 50 && waits.iter().all(|wait| (ms(600)..=ms(900)).contains(wait)), "{waits:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_while_a_timeout_drops_a_step_is_the_steps_error() {
    struct PanicOnDrop;
    impl Drop for PanicOnDrop {
        fn drop(&mut self) {
            panic_quietly("dropped")
        }
    }
    #[step]
    async fn guarded() {
        let _guard = PanicOnDrop;
        pause(100).await;
    }
    let timed_step = || guarded.wrap(Timeout::after(ms(10)));
    for step in [timed_step(), timed_step().wrap(Retry::attempts(2)), timed_step().wrap(ConcurrencyLimit::new(1))] {
        let error = builder().step(step).build().unwrap().run(()).await.unwrap_err();
        assert_eq!(error.to_string(), "step `guarded` of pipeline `test` failed: panicked: dropped");
    }
}
