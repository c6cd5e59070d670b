//! Durable sinks.

use pipeline::jobs::{Backoff, Durable, DurableOptions, Job, Listing, State};
use pipeline::prelude::*;
use pipeline::{Builder, Error};
use serde::{Deserialize, Serialize};

use crate::pipelines::capture_warnings;
use crate::support::*;

on_every_store! {
    every_kind_of_argument_is_stored_and_a_later_build_makes_the_call,
    a_call_is_retried_through_its_wrappers_and_its_handler_comes_last,
    a_call_survives_the_death_of_its_process,
    close_waits_for_running_calls_and_leaves_the_rest,
    stored_calls_for_a_sink_that_is_gone_are_a_warning,
}

#[derive(Debug, Serialize, Deserialize)]
struct Price(f64);

fn orders(log: &Log) -> Builder<String> {
    Pipeline::builder("orders").state(log.clone())
}

async fn every_kind_of_argument_is_stored_and_a_later_build_makes_the_call(store: &Store) {
    #[initializer]
    fn load() -> Vec<char> {
        vec!['a', 'b', 'c']
    }
    #[sink]
    fn webhook(
        #[input] order: &str,
        #[payload] payload: &Vec<char>,
        #[object] object: &char,
        #[current(name = "net")] net: &Price,
        #[latest] all: All<'_, Price>,
        #[current] none: Option<&u8>,
        #[context("lang")] lang: &str,
        #[context("none")] absent: Option<&u8>,
        #[state] log: &Log,
        me: &ComponentTag,
        job: &Job,
    ) {
        let (all, run) = (Vec::from_iter(all), me.pipeline_tag());
        log.push(format!("{order} {payload:?} {object} {net:?} {all:?} {none:?} {lang} {absent:?} {}", job.attempt()));
        log.push(format!("{} {} {} {} {}", run.pipeline(), run.author(), run.uid(), me.id(), me.uid()));
    }
    let queue = store.open().await;
    let build = |log: &Log, options| {
        let builder = orders(log).author(|_, _| "ops".into()).initializer(load).index(|letters: &Vec<char>| letters);
        let builder = builder
            .step(step_fn("net", |_| Ok(Price(0.1 + 0.2))).named("net"))
            .step(step_fn("tax", |_| Ok(Price(2.0))));
        builder.sink(webhook.durable_with(&queue, options).when_object(|letter: &char| *letter == 'b')).build().unwrap()
    };
    let (here, there) = (Log::default(), Log::default());
    let front = build(&here, DurableOptions::new().enqueue_only());
    let output = front.run_with("tea".into(), Context::new().with("lang", "en")).await.unwrap();
    front.close().await.unwrap();
    let stored = queue.list(Listing::all()).await.unwrap();
    assert_eq!((stored.len(), stored[0].job_type.as_str(), stored[0].max_attempts), (1, "orders/webhook", 20));

    let _back = build(&there, DurableOptions::new());
    let call = output.calls().find(|call| call.id() == "webhook" && call.status() == Status::Done).unwrap();
    let net = "Price(0.30000000000000004)";
    assert_eq!(
        there.reaches(2).await,
        [
            format!("tea ['a', 'b', 'c'] b {net} [{net}, Price(2.0)] None en None 1"),
            format!("orders ops {} webhook {}", output.tag().uid(), call.tag().uid())
        ]
    );
    assert!(here.lines().is_empty());
}

async fn a_call_is_retried_through_its_wrappers_and_its_handler_comes_last(store: &Store) {
    #[sink]
    async fn webhook(#[input] order: &str, #[state] log: &Log, me: &ComponentTag) -> Result<(), Error> {
        log.push(me.uid());
        Err(if order == "hopeless" { Error::permanent("gone") } else { "down".into() })
    }
    let queue = store.open().await;
    for (id, order, calls, state) in [(1, "tea", 6, State::Complete), (2, "hopeless", 1, State::Failed)] {
        let log = Log::default();
        let options = DurableOptions::new().attempts(3).backoff(Backoff::fixed(ms(5)));
        let sink = webhook.durable_with(&queue, options).wrap(Retry::attempts(2).backoff(Backoff::none()));
        let sink = sink.on_error_with(|error, call| {
            call.state::<Log>()?.push(&error);
            if error.is_permanent() { Err("given up".into()) } else { Ok(()) }
        });
        let pipeline = orders(&log).sink(sink).build().unwrap();
        pipeline.run(order.into()).await.unwrap();
        when(&queue.find(id).await.unwrap(), state).await;
        pipeline.close().await.unwrap();
        let lines = log.lines();
        assert!(lines.len() == calls + 1 && lines[..calls].iter().all(|uid| *uid == lines[0]), "{lines:?}");
        let errors = queue.log(id).await.unwrap();
        let expected = if order == "tea" { ["down"; 3].as_slice() } else { &["gone", "given up"] };
        assert_eq!(errors.len(), expected.len(), "{errors:?}");
        for (line, message) in errors.iter().zip(expected) {
            assert!(line.starts_with("error | ") && line.ends_with(message), "{errors:?}");
        }
    }
}

#[sink]
async fn deliver(#[input] order: &str, #[state] log: &Log, me: &ComponentTag) {
    pause(200).await;
    log.push(format!("{order} {}", me.uid()));
}

async fn a_call_survives_the_death_of_its_process(store: &Store) {
    let interrupted = rig(store, "deliver").lines.reaches(1).await;
    let log = Log::default();
    let _pipeline = orders(&log).sink(deliver.durable(&store.open().await)).build().unwrap();
    assert_eq!(log.reaches(1).await, interrupted);
}

async fn close_waits_for_running_calls_and_leaves_the_rest(store: &Store) {
    let (queue, log) = (store.open().await, Log::default());
    let sink = deliver.durable_with(&queue, DurableOptions::new().concurrency(1));
    let pipeline = orders(&log).sink(sink).build().unwrap();
    for _ in 0..50 {
        pipeline.run("tea".into()).await.unwrap();
    }
    until(async || queue.counts().await.unwrap().active == 1).await;
    pipeline.close().await.unwrap();
    let counts = queue.counts().await.unwrap();
    assert_eq!((counts.active, counts.complete, counts.complete + counts.inactive), (0, log.lines().len() as u64, 50));
    assert!(counts.complete > 0 && counts.inactive > 0);
}

async fn stored_calls_for_a_sink_that_is_gone_are_a_warning(store: &Store) {
    let (queue, log) = (store.open().await, Log::default());
    let stored = |id| deliver.with_id(id).durable_with(&queue, DurableOptions::new().enqueue_only());
    let old = orders(&log).sink(stored("kept")).sink(stored("old")).build().unwrap();
    old.run("tea".into()).await.unwrap();
    // These job types only look like those of its sinks, and are searched before `orders/old`.
    let namesake = Pipeline::<String>::builder("orders/eu").state(log.clone()).sink(stored("mail")).build().unwrap();
    namesake.run("tea".into()).await.unwrap();
    queue.job("orders/export", &()).save().await.unwrap();

    let (warnings, _subscriber) = capture_warnings();
    let _renamed = orders(&log).sink(stored("kept")).sink(stored("new")).build().unwrap();
    let lines = warnings.reaches(1).await;
    tests::assert_has(&lines[0], &["WARN", "`orders` has no durable sink `old`", "1 stored call", "`orders/old`"]);

    let _without_any = queue.process("order", 1, orders(&log).build().unwrap()).await.unwrap();
    let lines = warnings.reaches(3).await;
    assert!(lines.len() == 3 && lines[1].contains("`orders/kept`") && lines[2].contains("`orders/old`"), "{lines:?}");
}

#[tokio::test]
async fn what_cannot_be_stored_fails_the_run_past_the_sinks_handler() {
    #[sink]
    fn webhook(#[current] _price: &Price) {}

    let store = Store::sqlite();
    let queue = store.open().await;
    let builder = orders(&Log::default()).step(step_fn("price", |_| Ok(Price(f64::NAN))));
    let error = builder
        .sink(webhook.durable(&queue).on_error(|_| Ok(())))
        .build()
        .unwrap()
        .run("tea".into())
        .await
        .unwrap_err();
    assert!(error.to_string().contains("the argument `price` has no JSON form: NaN"), "{error}");
    assert!(recount(&queue).await.is_empty());
}

#[test]
fn what_build_refuses() {
    let (store, runtime) = (Store::sqlite(), tokio::runtime::Runtime::new().unwrap());
    let (queue, log) = (runtime.block_on(store.open()), Log::default());
    let refusal = |builder: Builder<String>| builder.build().unwrap_err().to_string();
    assert!(refusal(orders(&log).sink(deliver.durable(&queue))).contains("runtime is not running"));
    let _entered = runtime.enter();
    assert!(refusal(orders(&log).sink(deliver).sink(deliver.durable(&queue))).contains("`deliver-2`"));
    assert!(refusal(orders(&log).sink(deliver.durable(&queue).in_order())).contains("cannot be `in_order`"));
    assert!(
        refusal(orders(&log).sink(sink_fn("closure", |_| Ok(())).durable(&queue))).contains("what a closure reads")
    );
    assert!(
        refusal(orders(&log).sink(deliver.durable_with(&queue, DurableOptions::new().attempts(0))))
            .contains("at least 1 attempt")
    );
}
