//! Order, limits and bulk changes through the `jobs` commands, with workers in processes of their own.

use std::collections::HashMap;
use std::fs::{self, File};
use std::process::Command;

use pipeline::jobs::State;
use serde_json::{Value, json};

use crate::support::*;

on_every_store! {
    sequences_keep_their_order_across_processes_and_retries,
    limits_hold_across_processes,
    a_held_sequence_is_logged_listed_and_released,
    limits_are_set_kept_removed_and_printed,
    jobs_are_debounced_found_by_key_and_changed_by_filter,
    a_worker_exits_when_a_later_release_has_migrated_its_store,
}

/// Returns the command with these arguments, which are split at spaces.
fn command(store: &Store, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_own-cli"));
    command.arg("jobs").args(arguments.split(' ')).env("PIPELINE_STORE", &store.address).current_dir(&store.folder);
    command
}

/// Returns the lines of JSON that a command prints.
fn run(store: &Store, arguments: &str) -> Vec<Value> {
    let output = command(store, arguments).output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Checks that a command fails with an error that has this text.
fn assert_refused(store: &Store, arguments: &str, text: &str) {
    let output = command(store, arguments).output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && error.contains(text), "{arguments}: {error}");
}

/// Starts a worker with four slots that runs the script. Its stderr goes to the file `worker.log`.
fn start_worker(store: &Store, script: &str) -> Process {
    let log = File::options().create(true).append(true).open(store.folder.path().join("worker.log")).unwrap();
    Process::start(command(store, "work work --concurrency 4 -- sh -c").arg(script).stderr(log))
}

/// Starts two workers while the type is paused, lets them work all jobs off, and returns the file `trace`.
async fn trace_of_two_workers(store: &Store, script: &str) -> String {
    let queue = store.open().await;
    queue.pause("work").await.unwrap();
    let _workers = [start_worker(store, script), start_worker(store, script)];
    until(async || queue.workers().await.unwrap().len() == 2).await;
    queue.resume("work").await.unwrap();
    drained(&queue).await;
    fs::read_to_string(store.folder.path().join("trace")).unwrap()
}

async fn sequences_keep_their_order_across_processes_and_retries(store: &Store) {
    let queue = store.open().await;
    let job = |number: u32| queue.job("work", &number).sequence(format!("customer-{}", number % 6)).attempts(2);
    queue.save_all((0..60).map(job)).await.unwrap();
    let script = r#"read -r n; echo "$n start" >> trace; sleep 0.01; echo "$n end" >> trace
        [ $((n % 5)) != 0 ] || [ "$PIPELINE_JOB_ATTEMPT" = 2 ]"#;
    let trace = trace_of_two_workers(store, script).await;

    for customer in 0..6 {
        let number_of = |line: &str| line.split(' ').next().unwrap().parse::<u32>().unwrap();
        let seen = Vec::from_iter(trace.lines().filter(|line| number_of(line) % 6 == customer));
        let mut expected = Vec::new();
        for number in (customer..60).step_by(6) {
            for _ in 0..if number % 5 == 0 { 2 } else { 1 } {
                expected.extend([format!("{number} start"), format!("{number} end")]);
            }
        }
        assert_eq!(seen, expected);
    }
}

async fn limits_hold_across_processes(store: &Store) {
    let queue = store.open().await;
    run(store, "limit work --concurrency 3 --group-concurrency 2 --rate 12/400ms");
    let group_of = |number: u32| if number < 24 { 0 } else { number % 2 + 1 };
    let job = |number| queue.job("work", &group_of(number)).group(group_of(number).to_string());
    queue.save_all((0..36).map(job)).await.unwrap();
    let script = r#"read -r group; echo "$group 1" >> trace; sleep 0.03; echo "$group -1" >> trace"#;
    let trace = trace_of_two_workers(store, script).await;

    assert_eq!(trace.lines().count(), 72);
    let mut running = HashMap::<&str, i32>::new();
    for (group, change) in trace.lines().map(|line| line.split_once(' ').unwrap()) {
        *running.entry(group).or_default() += change.parse::<i32>().unwrap();
        assert!(running[group] <= 2 && running.values().sum::<i32>() <= 3, "{trace}");
    }
    let mut starts = Vec::from_iter(recount(&queue).await.iter().map(|job| job.started_at));
    starts.sort_unstable();
    assert!(starts.windows(13).all(|span| span[12] - span[0] >= 400), "{starts:?}");
}

async fn a_held_sequence_is_logged_listed_and_released(store: &Store) {
    run(store, "add work 1 --sequence a --continue-after-failure");
    run(store, "add work 1 --sequence a --group acme");
    run(store, "add work 0 --sequence a");
    let worker = start_worker(store, "read -r status; exit $status");
    let queue = store.open().await;
    when(&queue.find(2).await.unwrap(), State::Failed).await;

    let log = fs::read_to_string(store.folder.path().join("worker.log")).unwrap();
    assert!(log.contains("job 1 of type `work` failed for good on attempt 1: the command"), "{log}");
    assert!(log.contains("job 2 of type `work` failed for good on attempt 1, and holds its sequence `a`"), "{log}");
    let holders = run(store, "list --holding-sequences");
    let shown = holders.iter().map(|job| json!([job["id"], job["group"], job["sequence"], job["holds_sequence"]]));
    assert_eq!(Vec::from_iter(shown), [json!([2, "acme", "a", true])]);
    assert_eq!(run(store, "show 3")[0]["blocked"], true);
    run(store, "remove 2");
    when(&queue.find(3).await.unwrap(), State::Complete).await;

    until(async || !queue.workers().await.unwrap().is_empty()).await;
    let listed = run(store, "workers").remove(0);
    assert_eq!(json!([listed["type"], listed["slots"], listed["process_id"]]), json!(["work", 4, worker.child.id()]));
}

async fn limits_are_set_kept_removed_and_printed(store: &Store) {
    let none = json!({"concurrency": null, "rate": null, "group_concurrency": null, "group_rate": null});
    assert_eq!(run(store, "limit work"), [none]);
    run(store, "limit work --concurrency 9 --rate 1000/hour --group-rate 5/30s");
    run(store, "limit work --group-concurrency 2 --concurrency none --rate 100/min");
    assert_refused(store, "limit work --concurrency 0", "at least 1 job");
    assert_refused(store, "limit work --rate 10", "\"10\" is not a rate");
    assert_refused(store, "limit work --group-rate 10/0s", "\"10/0s\" is not a rate");
    let limits = json!({"concurrency": null, "rate": "100/min", "group_concurrency": 2, "group_rate": "5/30s"});
    assert_eq!(run(store, "limit work"), [limits]);
}

async fn jobs_are_debounced_found_by_key_and_changed_by_filter(store: &Store) {
    run(store, "add work 1 --debounce page --debounce-period 1h");
    run(store, "add work 2 --debounce page --debounce-period 1h");
    run(store, "add work 3 --key welcome --group acme");
    run(store, "add other 4 --group acme --sequence a");
    assert_eq!(Vec::from_iter(run(store, "list").iter().map(|job| job["data"].clone())), [2, 3, 4]);
    assert_eq!(run(store, "show --type work --key welcome")[0]["data"], 3);
    assert_refused(store, "show --type other --key welcome", "no job of type `other` with the key `welcome`");
    assert_refused(store, "show --key welcome", "--type");
    assert_refused(store, "add work 5 --debounce page", "--debounce-period");
    assert_refused(store, "add work 5 --continue-after-failure", "--sequence");

    assert_refused(store, "remove", "required");
    assert_refused(store, "remove 2 --type work", "cannot be used with");
    assert_refused(store, "cancel 2 --if-state inactive,active", "job 2 is delayed");
    assert_eq!(run(store, "cancel --group acme"), [2]);
    assert_eq!(run(store, "retry --all"), [0]);
    assert_eq!(run(store, "retry --cancelled --sequence a"), [1]);
    assert_eq!(run(store, "remove --older-than 1h"), [0]);
    assert_eq!(run(store, "remove --type work --state failed --error cancel"), [1]);
    assert_eq!(run(store, "remove --all"), [2]);
}

async fn a_worker_exits_when_a_later_release_has_migrated_its_store(store: &Store) {
    let queue = store.open().await;
    let mut worker = start_worker(store, "true");
    until(async || !queue.workers().await.unwrap().is_empty()).await;
    match (&store.redis, &store.postgres) {
        (Some(redis), _) => drop(redis.ask("HSET {pipeline}:jobs:meta version 99")),
        (_, Some(postgres)) => drop(postgres.sql("INSERT INTO pipeline.version VALUES (99)")),
        _ => store.sqlite_connection().execute_batch("PRAGMA user_version = 99").unwrap(),
    }
    until(async || worker.child.try_wait().unwrap().is_some()).await;
    assert_eq!(worker.child.wait().unwrap().code(), Some(1));
    let log = fs::read_to_string(store.folder.path().join("worker.log")).unwrap();
    assert!(log.contains("the worker for `work` stops, because the store"), "{log}");
    let error = log.lines().find(|line| line.starts_with("error: ")).unwrap_or_default();
    assert!(error.contains("has format 99") && error.ends_with("upgrade the program"), "{log}");
}
