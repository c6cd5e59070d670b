//! The dashboard in a browser, while its server is gone, hangs, loses an answer or is restarted.

use pipeline::prelude::*;
use serde_json::{Value, json};

use crate::browser::Browser;
use crate::proxy::{Fault, Proxy};
use crate::recording::checkout;
use crate::support::*;

const HEADER: &str = "document.querySelector('header').innerText";

#[tokio::test]
#[ignore = "needs chromium"]
async fn each_page_says_that_the_server_is_gone_or_hung_and_recovers() {
    let (store, pipeline) = (Store::sqlite(), checkout());
    let server = TestServer::listening(admin().queue(&store.open().await).pipeline(&pipeline)).await;
    let proxy = Proxy::to(&server).await;
    let browser = Browser::open(&proxy.url).await;
    let pages = [
        ("", "Needs attention", Fault::Hung),
        ("pipelines", "Data flow", Fault::Gone),
        ("jobs", "Throughput", Fault::Gone),
        ("streams", "No streams", Fault::Gone),
        ("query?q=run:*.status", "Answers", Fault::Gone),
        ("query?q=run:*.pipeline", "Answers", Fault::Hung),
    ];
    for (page, text, fault) in pages {
        browser.go(&format!("{}/#/{page}", proxy.url)).await;
        browser.shows(text).await;
        proxy.set(fault);
        let message = if fault == Fault::Hung { "does not answer" } else { "cannot be reached" };
        browser.holds(&format!("{HEADER}.includes('Offline') && {HEADER}.includes('{message}')")).await;
        browser.shows(if page.starts_with("query") { "interrupted" } else { text }).await;
        proxy.set(Fault::None);
        browser.holds(&format!("{HEADER}.includes('Live') && !{HEADER}.includes('out of date')")).await;
    }
    browser.shows("has started again").await;
    let runs = async {
        loop {
            pipeline.run("ok".into()).await.unwrap();
            pause(100).await;
        }
    };
    tokio::select! {
        () = runs => {}
        () = browser.shows_row(&["check"]) => {}
    }
    browser.assert_no_errors().await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_second_click_after_a_timeout_makes_no_second_job() {
    let store = Store::sqlite();
    let (server, queue) = TestServer::with_queue(&store).await;
    let proxy = Proxy::to(&server).await;
    proxy.set(Fault::LosesAnswerTo("PUT /job "));
    let browser = Browser::open(&format!("{}/#/jobs", proxy.url)).await;
    browser.click("New job").await;
    browser.fill("type", "report").await;
    browser.click("Create").await;
    browser.shows("may have been made all the same").await;
    assert_eq!(queue.counts().await.unwrap().inactive, 1);
    proxy.set(Fault::None);
    browser.click("Create").await;
    browser.shows("Job #1").await;
    assert_eq!(queue.counts().await.unwrap().inactive, 1);
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn the_link_of_a_run_never_shows_another_run_and_the_run_can_be_saved() {
    let (before, after) = (checkout(), checkout());
    let server = TestServer::listening(admin().pipeline(&before)).await;
    let restarted = TestServer::listening(admin().pipeline(&after)).await;
    let uid = before.run("ok".into()).await.unwrap().tag().uid().to_owned();
    after.run("too long".into()).await.unwrap_err();
    let proxy = Proxy::to(&server).await;
    let browser = Browser::open(&format!("{}/#/pipelines", proxy.url)).await;
    browser.click("#1").await;
    browser.holds(&format!("location.hash.includes('{uid}')")).await;
    browser.shows("Save as JSON").await;

    proxy.switch_to(&restarted);
    browser.shows("The server no longer keeps this run").await;
    let downloads = tempfile::tempdir().unwrap();
    browser
        .devtools("Browser.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": downloads.path()}))
        .await;
    browser.click("Save as JSON").await;
    let file = downloads.path().join(format!("run-{uid}.json"));
    within_time(until(async || file.metadata().is_ok_and(|file| file.len() > 0))).await;
    let saved: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    assert_eq!(json!([saved["uid"], pluck(&saved["calls"], "component")]), json!([uid, ["price", "charge"]]));

    browser.run("location.reload()").await;
    browser.shows("This run is no longer kept").await;
    browser.assert_no_errors().await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_chart_shows_the_gap_between_two_bursts_and_its_time_goes_on() {
    let pipeline = Pipeline::<()>::builder("p").step(step_fn("fail", |_| Err::<(), _>("no".into()))).build().unwrap();
    let server = TestServer::listening(admin().pipeline(&pipeline)).await;
    let browser = Browser::open(&format!("{}/#/query?q=run:failed.group-by(pipline).rate()", server.url)).await;
    browser.shows("the nearest is `pipeline`").await;
    browser.shows_row(&["run:*", "done, recovered, failed, cancelled, waiting", "pipeline, status"]).await;

    browser.go(&format!("{}/#/query?q=run:failed.group-by(pipeline).rate()", server.url)).await;
    browser.shows("There is no answer yet").await;
    let bursts = "document.querySelectorAll('.chart circle').length";
    until(async || {
        for _ in 0..5 {
            pipeline.run(()).await.unwrap_err();
        }
        pause(4000).await;
        browser.run(bursts).await.as_u64() >= Some(2)
    })
    .await;
    // A burst that straddles two periods has a line of one second, on an axis of at least ten.
    browser.holds("[...document.querySelectorAll('.chart polyline')].every(line => line.points.length <= 2)").await;
    let end = "[...document.querySelectorAll('.chart .time')].at(-1).textContent";
    browser.holds(&format!("{end} != {}", browser.run(end).await)).await;
    browser.assert_no_errors().await;
}

#[tokio::test]
#[ignore = "needs chromium and redis-server"]
async fn a_query_says_that_the_store_is_down() {
    let store = Store::redis();
    let (server, _queue) = TestServer::with_queue(&store).await;
    let browser = Browser::open(&format!("{}/#/query?q=job:failed.rate()", server.url)).await;
    browser.shows("Answers").await;
    drop(store);
    browser.holds(&format!("{HEADER}.includes('Stale') && {HEADER}.includes('The job store does not answer')")).await;
}
