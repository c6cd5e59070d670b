//! What an operator does with jobs in a browser.

use pipeline::jobs::{
    Child, Job, JobError, ManualClock, Priority, Queue, Resumable, State, sleep, wait_for, wait_for_child,
};
use pipeline::prelude::*;

use crate::browser::{Browser, ENTER};
use crate::support::*;
use crate::truth::{HOUR, refuse};

/// Starts a dashboard over a queue in which that many jobs of the type `order` have failed, and opens a page.
async fn with_failed_orders(store: &Store, count: u32, page: &str) -> (Browser, Queue) {
    let (server, queue) = TestServer::with_queue(store).await;
    queue.save_all((1..=count).map(|order| queue.job("order", &order))).await.unwrap();
    let worker = queue.process_fn("order", 8, refuse).await.unwrap();
    until(async || queue.counts().await.unwrap().failed == u64::from(count)).await;
    worker.close().await.unwrap();
    (Browser::open(&format!("{}/#/{page}", server.url)).await, queue)
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn an_action_on_a_stale_page_changes_nothing() {
    let store = Store::sqlite();
    let (browser, queue) = with_failed_orders(&store, 1, "jobs/1").await;
    browser.shows("order 1 was refused").await;
    browser.click("Live").await;
    // A load that had begun before the pause may still arrive.
    pause(500).await;
    queue.set_state(1, State::Complete).await.unwrap();
    browser.click("Retry").await;
    browser.shows("Nothing was changed").await;
    browser.shows("Run again").await;
    assert_eq!(queue.record(1).await.unwrap().state, State::Complete);

    queue.set_state(1, State::Failed).await.unwrap();
    browser.choose("priority", "high").await;
    browser.holds("document.querySelector('[name=priority]').value == 'normal' && !document.body.innerText.includes('Run again')").await;
    assert_eq!(queue.record(1).await.unwrap().priority, Priority::Normal);

    queue.retry(1).await.unwrap();
    queue.cancel(1).await.unwrap();
    browser.click("Retry").await;
    browser.shows("job 1 has changed in the meantime").await;
    assert!(queue.record(1).await.unwrap().is_cancelled());
    browser.assert_no_errors().await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_bulk_action_on_a_search_asks_with_the_present_count() {
    let store = Store::sqlite();
    let (server, queue) = TestServer::with_queue(&store).await;
    queue.save_all((0..4).map(|_| queue.job("work", "needle"))).await.unwrap();
    queue.set_state(1, State::Failed).await.unwrap();
    let browser = Browser::open(&format!("{}/#/jobs?search=needle&state=failed", server.url)).await;
    browser.shows("1 of 1 job").await;
    queue.set_state(2, State::Failed).await.unwrap();
    browser.click("Remove all").await;
    browser.shows("Remove the 2 jobs in this list").await;
    browser.click("Remove").await;
    browser.shows("0 of 0 jobs").await;
    assert_eq!(queue.counts().await.unwrap().inactive, 2);
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_search_follows_its_jobs_and_is_kept_on_returning_from_one() {
    let store = Store::sqlite();
    let (browser, queue) = with_failed_orders(&store, 3, "jobs?state=failed").await;
    browser.fill("search", &format!("refused{ENTER}")).await;
    browser.shows("3 of 3 jobs").await;
    browser.shows("found at").await;
    queue.retry(3).await.unwrap();
    browser.shows_row(&["#3", "inactive"]).await;

    browser.click("#2").await;
    browser.click("Edit and retry").await;
    browser.fill("data", "12345678901234567890").await;
    browser.click("Retry").await;
    browser.shows("queued again with new data").await;
    let job = queue.record(2).await.unwrap();
    assert_eq!((job.state, job.data.get()), (State::Inactive, "12345678901234567890"));
    browser.click("← Jobs").await;
    browser.shows("1 of 1 job").await;
    browser.holds("location.hash == '#/jobs?state=failed&search=refused'").await;
    browser.assert_no_errors().await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn pages_go_both_ways_and_jobs_are_changed_by_selection_search_and_error() {
    let store = Store::sqlite();
    let (browser, queue) = with_failed_orders(&store, 60, "jobs").await;
    browser.shows("25 of 60 jobs").await;
    for (link, id) in [("Older →", "#35"), ("Older →", "#10"), ("← Newer", "#35"), ("← Newer", "#60")] {
        browser.click(link).await;
        browser.holds(&format!("document.querySelector('tbody a').textContent == '{id}'")).await;
    }
    browser.hides("← Newer").await;

    for id in [59, 60] {
        browser.click_labelled(&format!("Select job {id}")).await;
    }
    queue.set_state(59, State::Complete).await.unwrap();
    browser.click("Retry selected").await;
    browser.click("Retry").await;
    browser.shows("Retried 1 job, and left 1 alone").await;

    // Each job with a 5 in its number has these words in its error, except the one that is complete.
    browser.fill("search", &format!("order 5 refused{ENTER}")).await;
    browser.shows("of 14 jobs").await;
    browser.click("Remove all").await;
    browser.click("Remove").await;
    browser.shows("Removed 14 jobs").await;

    browser.click("Failures").await;
    browser.shows_row(&["order # was refused", "44"]).await;
    browser.click("order # was refused").await;
    browser.shows("25 of 44 jobs").await;
    browser.click("Retry all").await;
    browser.click("Retry").await;
    browser.shows("Retried 44 jobs").await;
    let counts = queue.counts().await.unwrap();
    assert_eq!((counts.inactive, counts.failed), (45, 0));
    browser.assert_no_errors().await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_resumable_run_is_shown_signalled_woken_and_retried_from_a_step() {
    #[step]
    fn charge(job: &Job) -> Result<String, &'static str> {
        if job.attempt() == 1 { Err("the bank is busy") } else { Ok("receipt-7".into()) }
    }
    #[sink]
    fn refund() {}
    #[step]
    fn pack(job: &Job) -> Result<Child<u8>, JobError> {
        job.queue().job("pack", &0).into_child()
    }
    #[step]
    fn ship() -> Result<(), pipeline::Error> {
        Err(pipeline::Error::permanent("no courier"))
    }
    let store = Store::sqlite();
    let queue = store.open().await;
    let order = Pipeline::<u8>::builder("order").step(charge.undo_with(refund)).step(wait_for::<u32>("paid"));
    let order = order.step(sleep("cooling-off", HOUR)).step(pack).step(wait_for_child::<u8>("packed")).step(ship);
    let order = order.resumable().build().unwrap();
    let server = TestServer::listening(admin().queue(&queue).pipeline(&order)).await;
    let _orders = queue.process("order", 1, order).await.unwrap();
    let _packing = queue.process_fn("pack", 1, async |_: u8, _| Ok(1)).await.unwrap();
    let mut waits = EventStream::open(server.request("POST /api/query").body("run:waiting.status")).await;
    queue.job("order", &0).attempts(3).save().await.unwrap();
    assert_eq!(waits.next().await.unwrap().1["value"], "waiting");

    let browser = Browser::open(&format!("{}/#/jobs/1", server.url)).await;
    browser.shows_row(&["charge", "done", "failed in 1 attempt", "receipt-7"]).await;
    browser.shows_row(&["paid", "The run waits for the signal `paid`"]).await;
    browser.holds("document.querySelectorAll('.graph .node').length == 7").await;
    browser.shows("An earlier attempt failed").await;
    let runs = server.get("/api/pipelines").await["pipelines"][0]["runs"].take();
    assert_eq!([&runs["failed"], &runs["waiting"], &runs["cancelled"]], [1, 1, 0]);
    browser.click("Send a signal").await;
    browser.fill("value", "2500").await;
    browser.click("Send").await;
    browser.shows_row(&["cooling-off", "The run waits for the end of the sleep"]).await;
    browser.click("Wake").await;
    browser.shows_row(&["packed", "Children:", "#2", "complete"]).await;
    browser.shows_row(&["charge", "undone", "Undo refund"]).await;
    browser.shows_row(&["ship", "failed", "no courier"]).await;

    browser.holds("document.querySelector('h1 .badge').textContent == 'failed'").await;
    browser.click_labelled("Retry from paid").await;
    browser.click("Retry").await;
    browser.shows_row(&["paid", "The run waits for the signal `paid`"]).await;
    browser.assert_no_errors().await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn workers_schedules_groups_and_limits_are_shown_and_operated() {
    let store = Store::sqlite();
    let (server, queue) = TestServer::with_queue(&store).await;
    queue.schedule("nightly", "0 0 0 1 1 * 2099", queue.job("export", &0).group("acme")).await.unwrap();
    let browser = Browser::open(&format!("{}/#/jobs/schedules", server.url)).await;
    browser.shows_row(&["nightly", "next in", "never fired"]).await;
    browser.click("Pause").await;
    browser.shows_row(&["nightly", "paused"]).await;
    browser.click("Run now").await;
    browser.shows("This saves one job").await;
    browser.click("Run now").await;
    browser.shows_row(&["nightly", "#1", "inactive"]).await;

    browser.click("export").await;
    browser.click("Edit limits").await;
    browser.fill("group_concurrency", "1").await;
    browser.fill("rate", "often").await;
    browser.click("Save").await;
    browser.shows("is not a rate").await;
    browser.fill("rate", "100/min").await;
    browser.click("Save").await;
    browser.shows("the limits of export are set").await;
    queue.job("export", &1).group("acme").save().await.unwrap();
    let _worker =
        queue.process_fn("export", 4, async |_: u8, _| std::future::pending::<Result<(), _>>().await).await.unwrap();
    browser.shows_row(&["acme", "1", "at its limit"]).await;

    browser.go(&format!("{}/#/jobs/workers", server.url)).await;
    browser.shows_row(&["export", "1 of 4", "#1"]).await;
    browser.assert_no_errors().await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn the_last_day_is_shown_by_a_process_that_has_just_started() {
    let store = Store::sqlite();
    let clock = ManualClock::starting_at(pipeline::records::Time::now().millis() as u64 - 5 * 3_600_000);
    let earlier = store.open_on(&clock).await;
    let worker = earlier.process_fn("order", 1, refuse).await.unwrap();
    earlier.job("order", &0).attempts(3).save().await.unwrap().result::<()>().await.unwrap_err();
    worker.close().await.unwrap();
    drop(earlier);

    let (server, _queue) = TestServer::with_queue(&store).await;
    let browser = Browser::open(&format!("{}/#/jobs", server.url)).await;
    browser.click("24 hours").await;
    browser.shows("In the last day, 0 completed and 3 failed.").await;
    browser.assert_no_errors().await;
}
