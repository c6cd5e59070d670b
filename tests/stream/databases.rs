//! Only SQLite opens the files of a database. Any other descriptor that is closed drops the process's locks on them.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::symlink;

use pipeline::jobs::Queue;
use pipeline::records::{Options, Reader, Value};
use pipeline::stream::plugin::{discard, from_file, from_iter, to_file};
use pipeline::stream::{Registry, Workflow};

use crate::support::*;

const FLOW: &str = r#"
workflow = [["in", "jobs"], ["in", "out"]]
catalog = [
    { name = "in", type = "input", plugin = "file", path = "in.jsonl" },
    { name = "jobs", type = "output", plugin = "jobs", store = "jobs.db", job-type = "t" },
    { name = "out", type = "output", plugin = "file", path = "out.jsonl" },
]
"#;

/// Lets another process open and close the store, which deletes the write-ahead log unless this process still has its locks.
/// Then checks that a job that is saved here can be seen from outside.
async fn assert_whole_after_an_outside_reader(folder: &Folder, queue: &Queue) {
    folder.write("outside.toml", &format!("workflow = [['in', 'out']]{IN_AND_OUT}"));
    assert_has(folder.call(&["run", "outside.toml", "--state", "jobs.db"]).unwrap_err(), &["not a store of this kind"]);
    assert!(folder.path("jobs.db-wal").exists(), "the outside reader has deleted the write-ahead log");
    queue.job("t", &0).save().await.unwrap();
    let stats: Value = serde_json::from_str(&folder.call(&["jobs", "--store", "jobs.db", "stats"]).unwrap()).unwrap();
    assert_eq!(stats["inactiveCount"].to_string(), queue.counts().await.unwrap().inactive.to_string());
}

#[tokio::test]
async fn checking_and_running_a_workflow_keeps_the_locks_on_its_store() {
    let folder = Folder::new(FLOW, "1 2 3");
    folder.write("out.jsonl", "");
    let queue = Queue::open(folder.path("jobs.db")).await.unwrap();
    folder.run(&Registry::default().with_jobs()).await.unwrap();
    assert_eq!(queue.counts().await.unwrap().inactive, 3);
    assert_whole_after_an_outside_reader(&folder, &queue).await;
}

#[tokio::test]
async fn a_database_in_use_is_refused_as_a_file_under_any_name() {
    let folder = Folder::new("", "1");
    let queue = Queue::open(folder.path("jobs.db")).await.unwrap();
    queue.job("t", &0).save().await.unwrap();
    symlink("jobs.db", folder.path("soft")).unwrap();
    let mut names = vec!["jobs.db", "jobs.db-wal", "jobs.db-shm", "soft"];
    if cfg!(target_os = "linux") {
        fs::hard_link(folder.path("jobs.db"), folder.path("hard")).unwrap();
        fs::hard_link(folder.path("jobs.db-shm"), folder.path("hard-index")).unwrap();
        names.extend(["hard", "hard-index"]);
    }
    for path in names.into_iter().map(|name| folder.path(name)) {
        let (reading, writing) = (Workflow::new("reading"), Workflow::new("writing"));
        reading.input("in", from_file::<Value>(&path)).output("out", discard());
        writing.input("in", from_iter([1])).output("out", to_file(&path));
        let errors = [
            reading.run().await.unwrap_err().to_string(),
            writing.run().await.unwrap_err().to_string(),
            Workflow::load(&path, &Registry::default()).err().unwrap().to_string(),
            Reader::open(&path, Options::default()).err().unwrap().to_string(),
        ];
        for error in errors {
            assert_has(error, &["belongs to the SQLite database", "jobs.db, which is in use"]);
        }
    }
    assert_whole_after_an_outside_reader(&folder, &queue).await;
}

#[test]
fn a_store_that_does_not_exist_yet_is_refused_as_a_file() {
    let folder = Folder::new("", "1");
    symlink("jobs.db", folder.path("link")).unwrap();
    let both_inputs = r#"
        workflow = [["in", "out"], ["jobs", "out"]]
        catalog = [
            { name = "in", type = "input", plugin = "file", path = "jobs.db" },
            { name = "jobs", type = "input", plugin = "jobs", store = "jobs.db", job-type = "t" },
            { name = "out", type = "output", plugin = "discard" },
        ]
    "#;
    for (flow, problem) in [
        (both_inputs.into(), "belongs to the store of `jobs`"),
        (FLOW.replace("out.jsonl", "link"), "overwrite the file of `jobs`"),
        (FLOW.replace("jobs.db", "link").replace("out.jsonl", "jobs.db-wal"), "overwrite the file of `jobs`"),
    ] {
        folder.write("flow.toml", &flow);
        assert_has(folder.call(&["run", "flow.toml"]).unwrap_err(), &[problem]);
    }
}
