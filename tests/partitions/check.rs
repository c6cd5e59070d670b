//! What is refused before anything is read, and partitions of a user's own plugin.

use pipeline::records::Value;
use pipeline::stream::aggregation::count;
use pipeline::stream::plugin::{
    About, Assignment, Batch, InputPlugin, Partitioning, Supply, discard, from_redis, partition_of,
};
use pipeline::stream::{Ending, Registry, Trigger, Window, Workflow};
use serde_json::json;

use crate::support::*;

#[test]
fn the_hash_never_changes() {
    let partitions = [json!("123456789"), json!(123456789), json!("ann"), json!(null), json!(["a", 1])]
        .map(|key| partition_of(&key.into(), 251));
    assert_eq!(partitions, [172, 172, 240, 246, 208]);
}

fn problems(input: serde_json::Value, task: serde_json::Value) -> String {
    let with = |mut task: serde_json::Value, more: serde_json::Value| {
        task.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        task
    };
    let flow = json!({
        "workflow": [["in", "task"]],
        "catalog": [
            with(json!({"name": "in", "type": "input", "plugin": "redis", "url": "redis://127.0.0.1:1", "stream": "s"}), input),
            with(json!({"name": "task", "type": "function"}), task),
            {"name": "out", "type": "output", "plugin": "discard"},
        ],
        "windows": [{"id": "w", "task": "task", "type": "global", "aggregation": "count"}],
        "triggers": [{"window-id": "w", "on": "segment", "threshold": 1, "refinement": "discarding", "sync": "out"}],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, flow.to_string()).unwrap();
    Workflow::load(&file, &Registry::default()).err().map(|mistakes| mistakes.to_string()).unwrap_or_default()
}

#[test]
fn a_total_that_would_be_partial_is_a_mistake() {
    let by_user = json!({"partitions": 2, "partitioned-by": "user"});
    assert_eq!(problems(json!({}), json!({})), "");
    assert_eq!(problems(by_user.clone(), json!({"group-by-key": ["page", "user"]})), "");
    assert_has(problems(json!({"partitions": 2}), json!({})), &["no grouping", "2 partitions of `in`"]);
    assert_has(problems(by_user, json!({"group-by-key": "page"})), &["a group would be split"]);
    assert_has(problems(json!({"partitions": 0}), json!({})), &["from 1 to 256"]);
    assert_has(problems(json!({"url": "redis://:${NO_SUCH_VARIABLE}@127.0.0.1"}), json!({})), &["${NO_SUCH_VARIABLE}"]);
    assert!(!problems(json!({"url": "redis://:se/cret@127.0.0.1"}), json!({})).contains("cret"));
}

#[test]
fn inputs_agree_in_their_partitions_and_be_built_for_each_partition() {
    let input = |flow: &Workflow, name: &str, partitions| {
        flow.input(name, from_redis::<u8>("redis://127.0.0.1:1", name).partitions(partitions))
            .output(&format!("{name} out"), discard());
    };
    let single = Workflow::new("single");
    input(&single, "a", 2);
    assert_has(single.check().unwrap_err(), &["Workflow::partitioned"]);
    let uneven = Workflow::partitioned("uneven", move |flow| {
        [("a", 2), ("b", 3)].into_iter().for_each(|(name, count)| input(flow, name, count))
    });
    assert_has(uneven.check().unwrap_err(), &["3 partition(s) and `a` has 2"]);
}

/// Each of its three partitions has its own number, that often.
struct Shards(Partitioning, u32);

impl InputPlugin for Shards {
    type Segment = u32;

    fn about(&self) -> About {
        About::new("shards").stored().resumable().partitioned(self.0.clone())
    }

    fn assign(&mut self, assignment: &Assignment) {
        self.1 = assignment.partition;
    }

    async fn read(&mut self, batch: &mut Batch<u32>) -> Result<Supply, pipeline::Error> {
        (0..self.1).for_each(|_| batch.push(self.1));
        Ok(Supply::Drained)
    }

    fn bookmark(&self) -> Value {
        true.into()
    }
}

#[tokio::test]
async fn a_plugin_can_have_partitions_that_complete() {
    let (folder, totals) = (tempfile::tempdir().unwrap(), tests::collected::Log::default());
    let run = |fields: Vec<String>| {
        let totals = totals.clone();
        let flow = Workflow::partitioned("shards", move |flow| {
            let input = flow
                .input("in", Shards(Partitioning::asked(async || Ok(3)).by(fields.clone()), 0))
                .group_by(|number| *number);
            let firings = input.window(Window::global("w"), count()).trigger(Trigger::watermark());
            firings.map("pair", |firing| (firing.group, firing.value)).output("out", totals.clone());
        });
        flow.checkpoints(folder.path().join("state.db")).run()
    };
    assert_has(run(vec![]).await.unwrap_err(), &["`partitioned-by`"]);
    for ending in [Ending::Completed, Ending::AlreadyCompleted] {
        let summary = run(vec!["number".into()]).await.unwrap();
        assert_eq!((summary.ending, summary["in"].read, summary.partitions.len()), (Some(ending), 3, 3));
    }
    assert!(totals.all() == [(1, 1), (2, 2)] || totals.all() == [(2, 2), (1, 1)]);
}
