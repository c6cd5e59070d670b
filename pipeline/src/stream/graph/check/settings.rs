//! Checks the settings of a workflow and of each task, apart from their links.

use std::time::Duration;

use crate::stream::graph::spec::Graph;
use crate::stream::graph::task::{TaskRole, TaskSpec};
use crate::stream::model::limits::{INPUTS, PEERS, TASKS};

/// Finds the first problem of the workflow as a whole.
pub fn workflow_problem(graph: &Graph) -> Option<String> {
    let inputs = graph.inputs().count();
    if graph.tasks.len() > TASKS {
        Some(format!("it is over the limit of {TASKS} tasks"))
    } else if inputs == 0 && graph.mistakes.is_empty() {
        Some("it has no input".into())
    } else if inputs > INPUTS {
        Some(format!("it is over the limit of {INPUTS} inputs"))
    } else if graph.lease < crate::store::lease::SHORTEST {
        Some("a lease is at least 100 ms".into())
    } else if graph.config.inbox_capacity == 0 || graph.config.outbox_capacity == 0 {
        Some("a queue's capacity must be positive".into())
    } else {
        None
    }
}

/// Finds every setting of the task that is out of range, or does not go with the others.
pub fn task_problems(task: &TaskSpec) -> Vec<String> {
    let min_peers = task.min_peers.unwrap_or(1);
    let max_peers = task.max_peers.unwrap_or(min_peers);
    let delivery = task.delivery.unwrap_or_default();
    let durations = [
        task.batch_timeout,
        task.policy.tick.as_ref().map(|ticker| ticker.pause),
        Some(delivery.pending_timeout),
        Some(delivery.input_retry_timeout),
    ];
    let mut problems = Vec::new();
    let mut report_if = |is_broken: bool, problem: &str| {
        if is_broken {
            problems.push(problem.to_owned());
        }
    };
    report_if(["", "all", "none"].contains(&task.name.as_str()), "a task cannot have this name");
    report_if(min_peers == 0 || max_peers == 0, "the number of peers must be positive");
    report_if(max_peers > 0 && min_peers > max_peers, "its least number of peers is above its most");
    report_if(max_peers > PEERS, &format!("it is over the limit of {PEERS} peers"));
    report_if(
        task.batch_size == Some(0) || delivery.max_pending == 0,
        "a batch size or pending limit must be positive",
    );
    report_if(durations.contains(&Some(Duration::ZERO)), "a timeout or interval must be positive");
    report_if(
        task.delivery.is_some() && task.role != TaskRole::Input,
        "only an input has settings for pending segments",
    );
    report_if(task.flux.is_some() && task.group.is_none(), "a flux policy needs a grouping");
    report_if(task.join_ttl.is_some() && task.join.is_none(), "only a join has a `join_ttl`");
    report_if(
        task.join_ttl.is_some() && task.join.is_some() && !task.has_pair_join(),
        "a lookup join or an interval join has no `join_ttl`",
    );
    report_if(task.uniqueness_ttl.is_some() && task.uniqueness.is_none(), "a `uniqueness_ttl` needs an id");
    report_if(
        task.is_bulk && task.requeues.is_some(),
        "a bulk function's errors fail the peer, so it cannot be retried",
    );
    report_if(
        task.plugin.is_some() && task.role == TaskRole::Output && !task.routes.is_empty(),
        "an output with a plugin cannot have flow conditions",
    );
    problems
}
