//! What a run records, and what a later attempt calls.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pipeline::jobs::{Resumable, State, limits, sleep};
use tests::assert_has;

use super::*;
use crate::support::*;

on_every_store!(
    a_later_attempt_goes_on_at_the_step_that_failed,
    ten_thousand_objects_repeat_only_those_in_flight,
    a_result_over_the_limit_fails_at_once_and_is_undone,
    checkpoints_are_removed_with_their_job,
    lost_leases_are_counted_afresh_after_progress,
);

async fn a_later_attempt_goes_on_at_the_step_that_failed(store: &Store) {
    let (harness, log) = (harness_on(store).await, Log::default());
    let builder = Pipeline::<()>::builder("work").step(logged(&log, "charge")).sink(failing(&log, "book", 0));
    let pipeline = builder.sink(failing(&log, "mail", 2)).returning::<String>().resumable().build().unwrap();
    harness.process("work", pipeline).await.unwrap();
    let job = start(&harness, 3).await;

    assert_eq!(log.lines(), ["charge", "book", "mail", "mail", "mail"]);
    assert_eq!(format!("{:?}", job.result::<String>().await.unwrap()), result_of(&job, "charge").await);
    assert_eq!(statuses(&job).await, ["charge", "book", "mail"].map(|id| (id.to_owned(), StepStatus::Done)));
}

#[step]
fn ten_thousand() -> Many<u32> {
    (0..10_000).collect()
}

#[step]
async fn square(#[object] number: &u32, #[state] log: &Log, job: &Job) -> Result<u64, Error> {
    log.push(number);
    if *number == 9000 && count(log, "9000") == 1 {
        // This takes the job from its worker, as a lost lease does.
        job.queue().set_state(job.id(), State::Inactive).await?;
    }
    Ok(u64::from(*number).pow(2))
}

#[step]
fn sum(#[current] squares: All<'_, u64>) -> u128 {
    squares.map(|&square| u128::from(square)).sum()
}

async fn ten_thousand_objects_repeat_only_those_in_flight(store: &Store) {
    let (harness, log) = (harness_on(store).await, Log::default());
    let builder = Pipeline::<()>::builder("work").state(log.clone()).step(ten_thousand).for_each::<u32>();
    let pipeline = builder.step(square.side_by_side(50)).step(sum).returning::<u128>().resumable().build().unwrap();
    harness.process("work", pipeline).await.unwrap();

    assert_eq!(start(&harness, 1).await.result::<u128>().await.unwrap(), 333_283_335_000);
    let calls = log.lines().len();
    assert!((10_001..=10_050).contains(&calls), "{calls}");
}

async fn a_result_over_the_limit_fails_at_once_and_is_undone(store: &Store) {
    let (harness, log) = (harness_on(store).await, Log::default());
    let seen = log.clone();
    let delete = sink_fn("delete", move |call| {
        seen.push(call.current::<String>()?.len());
        Ok(())
    });
    let export = step_fn("export", |_| Ok("x".repeat(limits::DATA_BYTES))).saved().undo_with(delete);
    let pipeline = Pipeline::<()>::builder("work").step(export).resumable().build().unwrap();
    harness.process("work", pipeline).await.unwrap();

    let job = start(&harness, 5).await;
    assert_has(error_of(&job).await, &["step `export`", "its result has 8388610 bytes, and the limit is 8388608"]);
    assert_eq!((job.record().await.unwrap().attempts, log.lines()), (1, vec![limits::DATA_BYTES.to_string()]));
}

async fn checkpoints_are_removed_with_their_job(store: &Store) {
    let harness = Harness::on(Queue::open(&store.address).keep_complete(HOUR), Restarts::Never).await.unwrap();
    let secret = step_fn("secret", |_| Ok("swordfish".to_owned())).saved();
    let pipeline = Pipeline::<()>::builder("work").step(secret).resumable().build().unwrap();
    harness.process("work", pipeline).await.unwrap();
    let job = start(&harness, 1).await;
    let is_stored = || match (&store.redis, &store.postgres) {
        (Some(redis), _) => redis.ask(&format!("HVALS {}", redis.ask("KEYS *jobs"))).contains("swordfish"),
        (_, Some(postgres)) => postgres.sql("SELECT count(*) FROM pipeline.entries").trim() != "0",
        _ => store.sqlite_connection().query_row("SELECT count(*) > 0 FROM entries", [], |row| row.get(0)).unwrap(),
    };
    assert!(is_stored());
    harness.advance(2 * HOUR).await.unwrap();
    assert!(harness.queue().steps(job.id()).await.is_err() && !is_stored());
}

async fn lost_leases_are_counted_afresh_after_progress(store: &Store) {
    let queue = store.open().await;
    let job = queue.job("deadly", &()).save().await.unwrap();
    // Each of the five steps kills the process that first calls it.
    for killed in 0.. {
        let mut worker = Process::start(std::process::Command::new(env!("CARGO_BIN_EXE_rig")).args([
            "deadly",
            &store.address,
            &killed.to_string(),
        ]));
        let has_ended = async || job.record().await.unwrap().state == State::Complete;
        until(async || worker.child.try_wait().unwrap().is_some() || has_ended().await).await;
        assert!(job.record().await.unwrap().lost_leases <= 1);
        if has_ended().await {
            return assert_eq!(killed, 5);
        }
    }
}

#[tokio::test]
async fn decisions_stand_even_if_they_would_now_go_the_other_way() {
    let (harness, log) = (harness().await, Log::default());
    let flag = Arc::new(AtomicBool::new(false));
    let is_set = || {
        let flag = flag.clone();
        move || flag.load(Relaxed)
    };
    let (a, b, c, d, e) = (is_set(), is_set(), is_set(), is_set(), is_set());
    let pipeline = Pipeline::<()>::builder("work")
        .step(logged(&log, "skipped").when(move |_| a()))
        .step(step_fn("none", move |_| Ok(b().then_some(1_u8))).flatten().saved())
        .step(step_fn("recovered", move |_| if c() { Ok(2_u8) } else { Err("no".into()) }).saved().on_error(|_| Ok(3)))
        .switch(|switch| {
            let switch = switch.case(move |(): &()| d(), |arm| arm.step(logged(&log, "then")));
            switch.otherwise(|arm| arm.step(logged(&log, "else")).sink(failing(&log, "else-sink", 0)))
        })
        .step(logged(&log, "stop").evaluate(move |_| if e() { Strategy::Continue } else { Strategy::Stop }))
        .step(logged(&log, "stopped"))
        .step(sleep("nap", HOUR).pinned())
        .step(step_fn("all", |call| Ok(call.all_current::<u8>().copied().collect::<Vec<_>>())).saved().pinned())
        .resumable();
    harness.process("work", pipeline.build().unwrap().returning::<Vec<u8>>()).await.unwrap();
    let job = start(&harness, 1).await;
    flag.store(true, Relaxed);
    harness.advance(HOUR).await.unwrap();

    assert_eq!(job.result::<Vec<u8>>().await.unwrap(), [3]);
    assert_eq!(log.lines(), ["else", "stop", "else-sink"]);
}

#[step]
fn parts() -> Spread<(u8, String)> {
    Spread((1, "two".into()))
}

#[step]
fn joined(#[current] number: &u8, #[current] text: &String) -> Vec<String> {
    vec![number.to_string(), text.clone()]
}

#[tokio::test]
async fn the_elements_of_a_spread_are_restored() {
    let harness = Harness::new(Restarts::AfterEveryStep).await.unwrap();
    let pipeline = Pipeline::<()>::builder("work").step(parts).step(joined).returning::<Vec<String>>();
    harness.process("work", pipeline.resumable().build().unwrap()).await.unwrap();
    let job = start(&harness, 1).await;
    assert_eq!(
        (job.result::<Vec<String>>().await.unwrap(), harness.restart_count()),
        (vec!["1".into(), "two".into()], 1)
    );
    assert_eq!(result_of(&job, "parts").await, r#"[1,"two"]"#);
}

struct Pdf;

#[step]
fn render(#[state] log: &Log) -> Pdf {
    log.push("render");
    Pdf
}

#[step]
fn upload(#[current] _pdf: &Pdf, #[state] log: &Log) {
    log.push("upload");
}

#[sink]
fn unrelated() {}

#[tokio::test]
async fn a_rerun_step_is_made_again_only_while_an_unfinished_step_takes_its_result() {
    let (harness, log) = (harness().await, Log::default());
    let builder = Pipeline::<()>::builder("work").state(log.clone()).step(render.rerun()).step(sleep("first", HOUR));
    let pipeline = builder.step(upload).step(sleep("second", HOUR)).sink(unrelated).resumable().build().unwrap();
    harness.process("work", pipeline).await.unwrap();
    let job = start(&harness, 1).await;
    harness.advance(2 * HOUR).await.unwrap();
    job.result::<()>().await.unwrap();
    assert_eq!(log.lines(), ["render", "render", "upload"]);
}

#[step]
fn visit(#[object] number: &u32, #[state] log: &Log) {
    log.push(number);
}

#[tokio::test]
async fn objects_that_a_closure_makes_in_any_order_are_each_visited_once() {
    let (harness, log) = (Harness::new(Restarts::AfterEveryStep).await.unwrap(), Log::default());
    let shuffled = |(): &()| (0..20_u32).collect::<HashSet<_>>().into_iter().collect();
    let pipeline = Pipeline::<()>::builder("work").state(log.clone()).index_with(shuffled).step(visit);
    harness.process("work", pipeline.resumable().build().unwrap()).await.unwrap();
    start(&harness, 1).await.result::<()>().await.unwrap();
    assert_eq!((log.lines().len(), log.lines().into_iter().collect::<HashSet<_>>().len()), (20, 20));
}

#[tokio::test]
async fn a_result_without_a_json_form_fails_at_once() {
    let harness = harness().await;
    let pipeline = Pipeline::<()>::builder("work").step(step_fn("ratio", |_| Ok(f64::NAN)).saved());
    harness.process("work", pipeline.resumable().build().unwrap()).await.unwrap();
    assert_has(error_of(&start(&harness, 5).await).await, &["step `ratio`", "cannot be recorded", "has no JSON form"]);
}

#[tokio::test]
async fn a_step_that_ends_while_its_group_goes_on_is_recorded_at_once() {
    #[step]
    async fn quick() {}
    #[step]
    async fn endless() {
        std::future::pending().await
    }
    let harness = harness().await;
    let pipeline = Pipeline::<()>::builder("work").concurrently(|group| group.step(endless).step(quick));
    harness.process("work", pipeline.resumable().build().unwrap()).await.unwrap();
    let job = harness.queue().job("work", &()).save().await.unwrap();
    within_time(until(async || statuses(&job).await == [("quick".to_owned(), StepStatus::Done)])).await;
}

#[tokio::test]
async fn the_harness_finds_a_step_that_is_not_safe_to_repeat() {
    let checked = Harness::check_restarts(async |harness: &Harness| {
        let log = Log::default();
        let pipeline = Pipeline::<()>::builder("work").step(logged(&log, "charge")).sink(unrelated);
        harness.process("work", pipeline.resumable().build()?).await?;
        start(harness, 1).await;
        Ok(log.lines().len())
    });
    assert_eq!(checked.await.unwrap_err().to_string(), "with BeforeWrite(1), it ends with 2, not 1");
}
