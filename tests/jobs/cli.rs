//! The `jobs` commands, through a binary that calls `pipeline::cli::main`.

use std::io::Write;
use std::process::{Command, Stdio};

use pipeline::jobs::State;
use serde_json::{Value, json};

use crate::support::*;

on_every_store! {
    jobs_are_added_worked_off_and_steered,
    an_interrupted_worker_lets_its_command_finish_and_a_cancelled_one_is_killed,
}

fn command(store: &Store, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_own-cli"));
    command.arg("jobs").args(arguments).env("PIPELINE_STORE", &store.address).current_dir(&store.folder);
    command
}

/// Its stdout if it succeeds, and otherwise its stderr.
fn run(store: &Store, arguments: &[&str], stdin: &[u8]) -> Result<String, String> {
    let mut command = command(store, arguments);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn json(store: &Store, arguments: &[&str]) -> Vec<Value> {
    run(store, arguments, b"").unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn jobs_are_added_worked_off_and_steered(store: &Store) {
    assert_eq!(json(store, &["add", "work", "{\n \"a\": \"$(exit 9)\"}"]), [1]);
    assert_eq!(run(store, &["add", "work", "--attempts", "2"], b"\"text\"\n\"fail\"\n"), Ok("2\n3\n".into()));
    assert_eq!(json(store, &["add", "work", "-1", "--delay", "1h", "--priority", "HIGH", "--key", "k"]), [4]);

    let script = r#"read -r data; echo "job $PIPELINE_JOB_ID" >&2
        case "$data" in *fail*) exit 3;; *text*) echo plain text;; *) echo "$data";; esac"#;
    let worker = Process::start(&mut command(
        store,
        &["work", "work", "--concurrency", "2", "--lease", "5s", "--", "sh", "-c", script],
    ));
    let queue = store.open().await;
    until(async || queue.counts().await.unwrap().unfinished() == 1).await;
    drop(worker);

    let results =
        Vec::from_iter(json(store, &["list", "--state", "Complete"]).into_iter().map(|job| job["result"].clone()));
    assert_eq!(results, [json!({ "a": "$(exit 9)" }), json!("plain text")]);
    let error = "error | the command ended with exit status: 3: job 3";
    assert_eq!(json(store, &["show", "3"])[0]["log"], json!(["job 3", error, "job 3", error]));

    assert_eq!(run(store, &["remove", "9", "1"], b""), Err("error: there is no job 9\n".into()));
    json(store, &["retry", "3"]);
    json(store, &["cancel", "4"]);
    let stats = json(store, &["stats"]).remove(0);
    assert_eq!(
        [&stats["inactiveCount"], &stats["completeCount"], &stats["failedCount"], &stats["delayedCount"]],
        [1, 1, 1, 0]
    );
    assert_eq!(json(store, &["list", "--newest-first", "--limit", "1"])[0]["priority"], "HIGH");
}

async fn an_interrupted_worker_lets_its_command_finish_and_a_cancelled_one_is_killed(store: &Store) {
    let queue = store.open().await;
    let jobs = save(&queue, 3).await;
    // Each command logs its child's process id. The child logs a line at the file `ping`, and ends at the file `go`.
    let script = r#"
        await_file() { until [ -e "$1" ]; do sleep 0.02; done; }
        (await_file ping; echo pong >&2; await_file go; touch done-$PIPELINE_JOB_ID) & echo $! >&2; wait"#;
    let arguments = ["work", "work", "--concurrency", "2", "--close-timeout", "10m", "--", "sh", "-c", script];
    let mut worker = Process::start(&mut command(store, &arguments));
    let create = |name: &str| std::fs::write(store.folder.path().join(name), "").unwrap();
    let both_have_logged = async |lines: usize| {
        for id in [1, 2] {
            until(async || queue.log(id).await.unwrap().len() == lines).await;
        }
    };
    both_have_logged(1).await;
    worker.signal("TERM");
    // A worker that has read what its commands wrote after the signal has seen the signal too.
    create("ping");
    both_have_logged(2).await;

    let cancelled_child = queue.log(2).await.unwrap().remove(0);
    queue.cancel(2).await.unwrap();
    until(async || !is_running(&cancelled_child)).await;
    create("go");
    until(async || worker.child.try_wait().unwrap().is_some()).await;
    assert!(worker.child.wait().unwrap().success());
    assert_eq!(["done-1", "done-2"].map(|name| store.folder.path().join(name).exists()), [true, false]);
    assert_eq!(
        [jobs[0].record().await.unwrap().state, jobs[2].record().await.unwrap().state],
        [State::Complete, State::Inactive]
    );
}

#[test]
fn stdin_may_be_saved_as_editors_save_it_and_a_bad_line_is_named() {
    let store = Store::sqlite();
    let saved = "\u{feff}{\"a\": 1}\r\n\r\n  [12345678901234567890123]  \r\n\"é\"";
    assert_eq!(run(&store, &["add", "work"], saved.as_bytes()), Ok("1\n2\n3\n".into()));
    assert_eq!(
        run(&store, &["add", "work"], &Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes))),
        Ok("4\n5\n6\n".into())
    );
    assert!(run(&store, &["show", "5"], b"").unwrap().contains(r#""data":[12345678901234567890123]"#));
    assert_eq!(
        run(&store, &["add", "work"], b"1\n\n{oops}\n2\n").unwrap_err(),
        "error: line 3 is not one JSON value: key must be a string at column 2; the 1 job(s) before that were saved\n"
    );
}

#[test]
fn mistakes_on_the_command_line_are_named_and_help_shows_no_password() {
    let mut store = Store::sqlite();
    assert!(
        run(&store, &["work", "work", "--", "no-such-program"], b"")
            .unwrap_err()
            .contains("no program \"no-such-program\"")
    );
    assert!(
        run(&store, &["work", "work", "--lease", "30", "--", "true"], b"").unwrap_err().contains("such as 500ms, 30s")
    );
    assert!(run(&store, &["list", "--state", "done"], b"").unwrap_err().contains("there are inactive, delayed"));
    store.address = "redis://:secret@127.0.0.1".into();
    let help = run(&store, &["add", "--help"], b"").unwrap();
    assert!(help.contains("Examples:") && !help.contains("secret"));
}

#[tokio::test]
async fn a_command_that_cannot_start_or_leaves_a_process_behind_fails_no_job() {
    let store = Store::sqlite();
    let queue = store.open().await;
    save(&queue, 12).await;
    let mut cramped = Command::new("sh");
    cramped.args([
        "-c",
        r#"ulimit -n 48; exec "$@""#,
        "sh",
        env!("CARGO_BIN_EXE_own-cli"),
        "jobs",
        "--store",
        &store.address,
    ]);
    cramped.args(["work", "work", "--concurrency", "12", "--", "sh", "-c", "sleep 20 & echo 1"]);
    let _worker = Process::start(cramped.stderr(Stdio::null()));
    within_time(drained(&queue)).await;
    assert!(recount(&queue).await.iter().all(|job| job.state == State::Complete && job.duration < 20_000));
}
