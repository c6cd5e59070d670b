//! Time, streams, sinks and users' own operators.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use pipeline::prelude::*;
use pipeline::query::{Aggregate, Message, Moment, Operator, Operators, Query, Unfit, limits};
use pipeline::records::{Time, Value};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

fn query(text: &str) -> Query {
    text.parse().unwrap()
}

#[test]
fn advancing_releases_held_messages_fires_timers_and_makes_older_ones_late() {
    let mut evaluation = query(".sum(1s)").start();
    evaluation.push(Message::new(2).at(1500));
    evaluation.push(Message::new(1).at(500));
    assert_eq!(evaluation.answers().count(), 0);
    evaluation.advance(2000);
    let answers = evaluation.answers().map(Result::unwrap).map(|answer| (answer.time.millis(), answer.value));
    assert_eq!(Vec::from_iter(answers), [(0, 1.into()), (1000, 2.into())]);
    assert_eq!(evaluation.due(), Some(Time::from_millis(3000)));
    evaluation.push(Message::new(4).at(1999).numbered(77));
    evaluation.push(Message::new(8));
    assert_eq!(
        Vec::from_iter(evaluation.finish().map(|answer| answer.map(|a| a.value).map_err(|i| i.number))),
        [Err(Some(77)), Ok(8.into())]
    );
}

#[test]
fn an_endless_gap_is_worked_out_only_as_far_as_it_is_taken() {
    let mut evaluation = query(".rate(1ms)").start();
    evaluation.advance(0);
    evaluation.advance(i64::MAX);
    assert_eq!(evaluation.answers().nth(50_000).unwrap().unwrap().time.millis(), 50_000);
}

#[tokio::test]
async fn a_stream_is_answered_by_its_own_times() {
    let messages = stream::iter(values(r#"{"t":2500} {"t":0} {"t":900}"#)).map(message);
    let answers: Vec<_> = query(".rate(1s)").over(messages).map(|answer| answer.unwrap().value).collect().await;
    assert_eq!(answers, [json!(2), json!(0), json!(1)]);
}

#[tokio::test(start_paused = true)]
async fn a_live_stream_has_timers_without_input() {
    let start = Instant::now();
    let messages = stream::iter([10, 1, 60])
        .then(async |seconds| sleep(Duration::from_secs(seconds)).map(|()| json!(seconds)).await);
    let mut answers = query(".after(5s)").live(messages);
    assert_eq!((answers.next().await.unwrap().unwrap().value, start.elapsed().as_secs()), (json!([10, 1]).into(), 15));
    assert_eq!((answers.next().await.unwrap().unwrap().value, start.elapsed().as_secs()), (json!([60]).into(), 71));
    assert!(answers.next().await.is_none());
}

#[derive(serde::Serialize)]
struct Sale {
    amount: usize,
}

#[step]
fn sell(#[input] amount: &usize) -> Many<Sale> {
    [*amount, 1].map(|amount| Sale { amount }).into_iter().collect()
}

#[tokio::test(start_paused = true)]
async fn a_pipelines_results_feed_a_query_until_it_closes() {
    let (sink, mut answers) = query("shop.amount.after(1m).map(_)").sink::<Sale>("watch");
    let pipeline = Pipeline::<usize>::builder("shop").step(sell).sink(sink).build().unwrap();
    pipeline.run(5).await.unwrap();
    assert_eq!(answers.next().await.unwrap().unwrap().value, json!([5, 1]));
    pipeline.run(7).await.unwrap();
    pipeline.close().await.unwrap();
    assert_eq!(answers.next().now_or_never().unwrap().unwrap().unwrap().value, json!([7, 1]));
    assert!(answers.next().await.is_none());
}

#[tokio::test]
async fn the_sink_waits_for_answers_to_be_taken_but_not_once_they_are_dropped() {
    let (sink, mut answers) = query(".amount").sink::<Sale>("watch");
    let pipeline = Pipeline::<usize>::builder("shop").step(sell).sink(sink).build().unwrap();
    for amount in 0..limits::WAITING_ANSWERS / 2 {
        pipeline.run(amount).await.unwrap();
    }
    let mut waiting = Box::pin(pipeline.run(0));
    assert!((&mut waiting).now_or_never().is_none());
    answers.next().await.unwrap().unwrap();
    waiting.await.unwrap();
    drop(answers);
    pipeline.run(0).await.unwrap();
}

/// Counts how often it is closed, and by its `Arc` how many of it there are.
#[derive(Clone)]
struct Probe(Arc<AtomicUsize>, bool);

impl Aggregate for Probe {
    fn add(&mut self, _: Value) -> Result<(), Unfit> {
        Ok(())
    }

    fn close(&mut self, _: Option<Duration>) -> Result<Option<Value>, Unfit> {
        Ok(Some(self.0.fetch_add(1, Relaxed).into()))
    }

    fn remembers(&self) -> bool {
        self.1
    }
}

#[test]
fn idle_groups_are_not_visited_and_blank_ones_are_freed() {
    for (remembers, kept) in [(true, 1000), (false, 0)] {
        let closes = Arc::new(AtomicUsize::new(0));
        let probe = Probe(closes.clone(), remembers);
        let operators = Operators::default().periodic("probe", move |_| Ok(probe.clone()));
        let mut evaluation = Query::parse_with(".group-by(_).probe(1s)", &operators).unwrap().start();
        let before = Arc::strong_count(&closes);
        (0..1000).for_each(|key| evaluation.push(Message::new(key).at(0)));
        evaluation.advance(1_000_000_000_000i64);
        assert_eq!(evaluation.answers().count(), 1);
        assert_eq!((closes.load(Relaxed), Arc::strong_count(&closes) - before, evaluation.due()), (1000, kept, None));
    }
}

/// Emits a message once no other has come for a while.
#[derive(Clone)]
struct Settle(Duration, Option<(Time, Value)>);

impl Operator for Settle {
    const HAS_TIMERS: bool = true;

    fn message(&mut self, message: Value, now: &Moment<'_>, _: &mut Vec<Value>) -> Result<(), Unfit> {
        self.1 = Some((now.time + self.0, message));
        Ok(())
    }

    fn due(&self) -> Option<Time> {
        self.1.as_ref().map(|(due, _)| *due)
    }

    fn timer(&mut self, _: &Moment<'_>, results: &mut Vec<Value>) {
        results.extend(self.1.take().map(|(_, message)| message));
    }
}

#[test]
fn users_operators_work_like_the_built_in_ones() {
    let operators = Operators::default()
        .stream("settle", |arguments| Ok(Settle(arguments.required("quiet")?, None)))
        .value("length", |_| {
            Ok(|value: &Value, _: &Moment| {
                Ok(value.as_str().ok_or_else(|| Unfit::expected("a string", value))?.len().into())
            })
        });
    let parse = |text| Query::parse_with(text, &operators);
    let input = values(r#"{"t":9,"k":"a"} {"t":0,"k":"a"} {"t":5,"k":"bb"} {"t":30,"k":7}"#);
    assert_eq!(answers(&parse(".group-by(k.length()).t.settle(10ms)").unwrap(), input.clone()), r#"{"2":5} {"1":9}"#);
    assert_eq!(
        answers(&parse(".k.length()").unwrap(), input),
        "1 1 2 <message 4: `length` needs a string, not the number 7>"
    );
    assert_has(&parse(".setle(1s)").unwrap_err().to_string(), &["did you mean `settle`"]);
    assert_has(&parse(".settle()").unwrap_err().to_string(), &["`quiet` of `settle`"]);
}
