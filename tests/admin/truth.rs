//! What the dashboard says in a browser about jobs, pipelines and streams that are in trouble.

use std::time::Duration;

use pipeline::jobs::{Durable, DurableOptions, Job, Resumable, sleep};
use pipeline::prelude::*;
use pipeline::stream::aggregation::count;
use pipeline::stream::plugin::{discard, from_channel, from_iter};
use pipeline::stream::{Route, Trigger, Window, Workflow};

use crate::browser::Browser;
use crate::support::*;

pub const HOUR: Duration = Duration::from_secs(3600);

pub async fn refuse(order: u32, _: Job) -> Result<(), pipeline::Error> {
    Err(format!("order {order} was refused").into())
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn the_overview_flags_each_kind_of_trouble_with_jobs_but_no_cancel() {
    #[sink]
    async fn webhook() -> Result<(), &'static str> {
        Err("the partner is down")
    }
    let store = Store::sqlite();
    let (server, queue) = TestServer::with_queue(&store).await;
    queue.cancel(queue.job("unwanted", &0).save().await.unwrap().id()).await.unwrap();
    let browser = Browser::open(&server.url).await;
    browser.shows("Nothing is failing").await;

    let options = DurableOptions::new().backoff(Backoff::fixed(HOUR));
    let shop = Pipeline::<()>::builder("shop").sink(webhook.durable_with(&queue, options)).build().unwrap();
    shop.run(()).await.unwrap();
    browser.shows_row(&["shop/webhook", "1 failing, to be retried", "the partner is down"]).await;

    queue.job("orphan", &0).save().await.unwrap();
    browser.shows_row(&["orphan", "no worker", "1 job waiting"]).await;

    let _ledger = queue.process_fn("ledger", 1, refuse).await.unwrap();
    queue.job("ledger", &7).sequence("account").save().await.unwrap();
    browser.shows_row(&["ledger", "1 held sequence", "order 7 was refused"]).await;

    let hang_later = async |_: u8, job: Job| match job.attempt() {
        1 => Err::<(), _>("no backoff".into()),
        _ => std::future::pending().await,
    };
    let _eager = queue.process_fn("eager", 1, hang_later).await.unwrap();
    queue.job("eager", &0).attempts(2).save().await.unwrap();
    browser.shows_row(&["eager", "running again after a failure", "no backoff"]).await;

    let with_sleep = |id| Pipeline::<u8>::builder("trial").step(sleep(id, HOUR)).resumable().build().unwrap();
    let worker = queue.process("trial", 1, with_sleep("first")).await.unwrap();
    let job = queue.job("trial", &0).save().await.unwrap();
    until(async || job.record().await.unwrap().waiting.is_some()).await;
    worker.close().await.unwrap();
    let _worker = queue.process("trial", 1, with_sleep("renamed")).await.unwrap();
    queue.wake(job.id()).await.unwrap();
    browser.shows_row(&["trial", "1 stuck run", "`first`"]).await;

    browser.hides("unwanted").await;
    browser.assert_no_errors().await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn an_open_breaker_shows_its_cause_and_a_recovered_run_is_marked() {
    #[step]
    async fn slow() {
        tokio::time::sleep(HOUR).await;
    }
    let breaker = CircuitBreaker::new().window(1).open_for(HOUR);
    let guarded = slow.wrap(Timeout::after(ms(1))).wrap(breaker).wrap(Retry::attempts(2).backoff(Backoff::none()));
    let rates = Pipeline::<()>::builder("rates").step(guarded).build().unwrap();
    let lookup = step_fn("lookup", |_| Err::<u8, _>("the cache is cold".into())).on_error(|_| Ok(0));
    let prices = Pipeline::<()>::builder("prices").step(lookup).build().unwrap();
    let server = TestServer::listening(admin().pipeline(&rates).pipeline(&prices)).await;
    assert_has(rates.run(()).await.unwrap_err().to_string(), &["the circuit breaker is open"]);
    prices.run(()).await.unwrap();

    let browser = Browser::open(&server.url).await;
    browser.shows_row(&["rates › slow", "breaker open", "timed out after 1ms"]).await;
    browser.go(&format!("{}/#/pipelines/1", server.url)).await;
    browser.shows_row(&["#1", "recovered", "lookup: the cache is cold"]).await;
    browser.click("#1").await;
    browser.holds("document.querySelector('h1 .badge')?.textContent == 'recovered'").await;
    browser.assert_no_errors().await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn the_graph_has_batch_sizes_and_the_arms_of_a_switch() {
    #[step]
    async fn weigh(#[input] items: Batch<'_, u32>) -> Vec<u64> {
        items.iter().map(|&item| u64::from(*item)).collect()
    }
    let arm = |id| step_fn(id, |_| Ok(()));
    let shipping = Pipeline::<u32>::builder("shipping").step(weigh.batch_size(50)).switch(|switch| {
        switch
            .case(|weight: &u64| *weight > 30, |steps| steps.step(arm("freight")))
            .otherwise(|steps| steps.step(arm("parcel")))
    });
    let server = TestServer::listening(admin().pipeline(&shipping.build().unwrap())).await;
    let browser = Browser::open(&format!("{}/#/pipelines", server.url)).await;
    for (id, text) in [("weigh", "batches of 50"), ("freight", "case 1"), ("parcel", "otherwise")] {
        let is_it = format!(
            "node => node.querySelector('.title').textContent == '{id}' && node.textContent.includes('{text}')"
        );
        browser.holds(&format!("[...document.querySelectorAll('.graph .node')].some({is_it})")).await;
    }
    browser.assert_no_errors().await;
}

/// Builds a workflow with two windows. Of its keys, one is late for both, one is a repeat, and one is rejected.
fn with_odd_keys(state: &std::path::Path) -> Workflow {
    let flow = Workflow::new("odd").checkpoints(state);
    let keys = flow.input("keys", from_iter([1_i64, 45, 2, 45, -1])).unique_by(|key| Some(*key));
    for (id, size) in [("tens", 10), ("twenties", 20)] {
        let window = keys.window(Window::fixed(id, |key: &i64| *key, size), count());
        window.trigger(Trigger::watermark()).output(&format!("{id}-out"), discard());
    }
    let others = flow.input("others", from_iter([1, 2, 3])).route(Route::to(["big"]), |routing| *routing.output > 2);
    others.output("big", discard());
    flow.dead_letters().output("dead", discard());
    flow
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_resumed_stream_shows_all_its_counts_and_a_dead_one_is_not_running() {
    let folder = tempfile::tempdir().unwrap();
    let state = folder.path().join("state.db");
    with_odd_keys(&state).run().await.unwrap();
    let (resumed, dying) = (with_odd_keys(&state), Workflow::new("dying"));
    let (_sender, receiver) = tokio::sync::mpsc::channel::<u8>(1);
    dying.input("in", from_channel(receiver)).output("out", discard());
    let server = TestServer::listening(admin().workflow(&resumed).workflow(&dying)).await;
    resumed.run().await.unwrap();
    let running = tokio::spawn(dying.run());

    let browser = Browser::open(&format!("{}/#/streams", server.url)).await;
    for text in ["Late\n1", "Unrouted\n2", "Duplicates\n1", "below the window's min-key"] {
        browser.shows(text).await;
    }
    browser.click("Overview").await;
    browser.shows_row(&["dying", "running"]).await;
    running.abort();
    browser.shows_row(&["dying", "failed", "was dropped"]).await;
    assert_eq!(server.call("GET /health").await.0, 503);
    browser.assert_no_errors().await;
}
