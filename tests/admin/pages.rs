//! The dashboard in a browser.

use std::sync::Arc;

use pipeline::admin::{Access, Admin};
use pipeline::jobs::Job;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::browser::{Browser, ENTER};
use crate::recording::{checkout, tens};
use crate::support::*;

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_job_is_created_found_retried_watched_and_removed() {
    let store = Store::sqlite();
    let (server, queue) = TestServer::with_queue(&store).await;
    let browser = Browser::open(&format!("{}/#/jobs", server.url)).await;
    browser.shows("There are no jobs yet").await;
    browser.click("New job").await;
    browser.fill("type", "report").await;
    browser.fill("data", "{needle").await;
    browser.click("Create").await;
    browser.shows("The data is not JSON").await;
    browser.fill("data", r#"{"needle": 12345678901234567890}"#).await;
    browser.click("Create").await;
    browser.shows(r#""needle": 12345678901234567890"#).await;
    browser.click("Cancel").await;
    browser.shows("job 1 cancelled").await;

    queue.save_all((0..30).map(|number| queue.job("hay", &number))).await.unwrap();
    browser.click("← Jobs").await;
    browser.click("Older →").await;
    browser.shows("← Newer").await;
    browser.fill("search", &format!("NEEDLE{ENTER}")).await;
    browser.holds("document.querySelectorAll('td a[href^=\"#/jobs/\"]:not([href*=type])').length == 1").await;
    browser.click("#1").await;

    let leave = Arc::new(Semaphore::new(0));
    let allowed = leave.clone();
    let stepwise = move |_: Value, job: Job| {
        let allowed = allowed.clone();
        async move {
            for done in [25, 75] {
                job.progress(done, 100);
                allowed.acquire().await?.forget();
            }
            Ok("all done")
        }
    };
    let _worker = queue.process_fn("report", 1, stepwise).await.unwrap();
    browser.click("Retry").await;
    for progress in ["25%", "75%"] {
        browser.shows(progress).await;
        leave.add_permits(1);
    }
    browser.shows("all done").await;
    browser.click("Remove").await;
    browser.shows("cannot be undone").await;
    browser.click("Remove").await;
    browser.shows("Throughput").await;
    assert_eq!((server.call("GET /job/1").await.0, browser.errors().await), (404, vec![]));
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn all_tabs_sign_in_and_out_together() {
    let server = TestServer::mounted(Admin::new(Access::token("open-sesame"))).await;
    let browser = Browser::open(&server.url).await;
    browser.fill("token", &format!("open-sesame{ENTER}")).await;
    browser.shows("Nothing to show yet").await;
    let first_tab = browser.open_tab(&format!("{}/#/query", server.url)).await;
    browser.shows("Runs by status").await;
    browser.click("Sign out").await;
    browser.shows("Token").await;
    browser.go_to_tab(&first_tab).await;
    browser.shows("Token").await;
    browser.holds("localStorage.length == 0").await;
    browser.assert_no_errors().await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_phone_shows_whole_reasons_and_graphs_at_full_size() {
    let reason = "the partner answered that the signature of this request does not match, and then hung up. END";
    let (store, pipeline) = (Store::sqlite(), checkout());
    let queue = store.open().await;
    let server = TestServer::listening(admin().queue(&queue).pipeline(&pipeline)).await;
    let _worker = queue.process_fn("hook", 1, async move |_: u8, _| Err::<(), _>(reason.into())).await.unwrap();
    queue.job("hook", &0).save().await.unwrap().result::<()>().await.unwrap_err();
    let browser = Browser::open(&server.url).await;
    let phone = json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": true});
    browser.devtools("Emulation.setDeviceMetricsOverride", phone).await;
    for page in ["", "jobs", "jobs/failures"] {
        browser.go(&format!("{}/#/{page}", server.url)).await;
        browser.shows("END").await;
        let fits = "box => box.getBoundingClientRect().right <= 360 && box.scrollWidth <= box.clientWidth";
        browser.holds(&format!("[...document.querySelectorAll('.reason')].every({fits})")).await;
        browser.holds("document.documentElement.scrollWidth <= 360").await;
    }
    browser.holds("getComputedStyle(document.querySelector('.top')).position == 'sticky'").await;
    browser.click("Pipelines").await;
    browser.holds("document.querySelector('.graph .node rect')?.getBoundingClientRect().width >= 208").await;
    browser.assert_no_errors().await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn markup_in_jobs_stays_text() {
    const MARKUP: &str = "<img id=x src=x onerror=alert(1)></pre><script id=x>alert(1)</script>";
    let store = Store::sqlite();
    let (server, queue) = TestServer::with_queue(&store).await;
    let job = queue.job(MARKUP, MARKUP).save().await.unwrap();
    job.log(MARKUP).await.unwrap();
    let _worker = queue.process_fn(MARKUP, 1, async |data: String, _| Err::<(), _>(data.into())).await.unwrap();
    job.result::<()>().await.unwrap_err();
    let browser = Browser::open(&server.url).await;
    for (page, heading) in [
        ("", "Needs attention"),
        ("jobs", "Throughput"),
        ("jobs/failures", "By error"),
        ("jobs/workers", "Live workers"),
        ("jobs/1", "Job #1"),
    ] {
        browser.go(&format!("{}/#/{page}", server.url)).await;
        browser.shows(heading).await;
        browser.shows("<img id=x src=x onerror=alert(").await;
        browser.holds("!document.querySelector('#x')").await;
    }
    assert_eq!(browser.run("document.querySelector('#data').textContent").await, format!("{MARKUP:?}"));
    browser.assert_no_errors().await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_mounted_dashboard_asks_for_its_token_and_opens_runs_streams_and_queries() {
    let (pipeline, flow) = (checkout(), tens([1, 25, 2, 3]));
    let server =
        TestServer::mounted(Admin::new(Access::token("open-sesame")).pipeline(&pipeline).workflow(&flow)).await;
    pipeline.run("too long".into()).await.unwrap_err();
    flow.run().await.unwrap();
    let browser = Browser::open(&server.url).await;
    browser.fill("token", &format!("wrong{ENTER}")).await;
    browser.shows("the token is wrong").await;
    browser.fill("token", &format!("open-sesame{ENTER}")).await;
    browser.click("check\"out › charge").await;
    browser.holds("document.querySelectorAll('.graph .node').length == 3").await;
    browser.click("#1").await;
    for text in ["Attempt 2", "<b>declined</b>", "took Price from price", "made Price"] {
        browser.shows(text).await;
    }

    browser.go(&format!("{}/#/streams", server.url)).await;
    browser.shows("2 late").await;
    browser.click("Jobs").await;
    browser.shows("No job queue").await;
    browser.click("Query").await;
    browser.fill("q", &format!(".rat(){ENTER}")).await;
    browser.shows("rate").await;
    tokio::spawn(async move {
        while pipeline.run("ok".into()).await.is_ok() {
            pause(50).await;
        }
    });
    for example in ["Runs by status", "Time by component", "Latency of runs"] {
        browser.click(example).await;
        browser.holds("!!document.querySelector('.chart polyline') && !document.querySelector('.problem')").await;
    }
    browser.assert_no_errors().await;
}
