//! The commands that `pipeline jobs work` starts.

use std::os::unix::process::CommandExt;
use std::process::Command;

use pipeline::jobs::{Queue, State};

use crate::support::*;

/// Starts a child of its own, and logs both process ids. The job whose data is 0 ends at once, and leaves that child.
const SCRIPT: &str = r#"read -r data; sleep 170 >/dev/null 2>&1 & echo "$$ $!" >&2; [ "$data" = 0 ] || wait"#;

/// Starts a worker in a process group of its own.
fn start_worker(store: &Store) -> Process {
    let mut command = Command::new(env!("CARGO_BIN_EXE_own-cli"));
    command.args(["jobs", "--store", &store.address, "work", "work", "--concurrency", "4", "--", "sh", "-c", SCRIPT]);
    Process::start(command.process_group(0))
}

/// Waits for the process ids of a job's command and of that command's child.
async fn processes_of(queue: &Queue, id: u64) -> Vec<String> {
    until(async || !queue.log(id).await.unwrap().is_empty()).await;
    queue.log(id).await.unwrap()[0].split(' ').map(String::from).collect()
}

fn kill(target: &str) {
    assert!(Command::new("sh").args(["-c", r#"kill -s KILL -- "$0""#, target]).status().unwrap().success());
}

#[tokio::test]
async fn a_killed_worker_ends_its_running_commands_with_their_children() {
    within_time(async {
        for kills_whole_group in [false, true] {
            let store = Store::sqlite();
            let queue = store.open().await;
            let jobs = save(&queue, 3).await;
            let worker = start_worker(&store);
            let running = [processes_of(&queue, 2).await, processes_of(&queue, 3).await].concat();
            when(&jobs[0], State::Complete).await;
            let left_on_purpose = processes_of(&queue, 1).await.remove(1);
            assert!(running.iter().all(|process| is_running(process)));

            kill(&format!("{}{}", if kills_whole_group { "-" } else { "" }, worker.child.id()));
            let all_ended = until(async || !running.iter().any(|process| is_running(process)));
            tokio::time::timeout(ms(60_000), all_ended).await.expect("the commands outlive their worker");
            assert!(is_running(&left_on_purpose));
            kill(&left_on_purpose);
        }
    })
    .await;
}
