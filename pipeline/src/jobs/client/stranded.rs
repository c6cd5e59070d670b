//! Finds stranded calls: stored calls that no worker makes, because their pipeline no longer has that durable sink.

use tracing::instrument::WithSubscriber;

use super::admin::Listing;
use super::queue::Queue;
use crate::core::{PipelineOwner, Plan, runtime, warn};
use crate::jobs::model::{JobError, State, StoredCall, decode};

/// Warns, from a task of its own, of the waiting calls of `pipeline` that are for none of these sinks.
pub(crate) fn warn_of_stranded_calls(queue: &Queue, pipeline: &str, sink_ids: &[String]) {
    let queue = queue.clone();
    let pipeline = pipeline.to_owned();
    let sink_ids = sink_ids.to_vec();
    let task = async move {
        if let Err(error) = search(&queue, &pipeline, &sink_ids).await {
            warn(format_args!("cannot check the stored durable calls of pipeline `{pipeline}`: {error}"));
        }
    };
    runtime().spawn(task.with_current_subscriber());
}

/// Warns of stranded calls for a job handler and the pipelines inside it.
///
/// `build()` does that for a pipeline with a durable sink. A pipeline that has lost its last one knows no queue until
/// it is given to a worker.
pub(crate) fn warn_of_stranded_calls_of_handler(queue: &Queue, plan: &Plan) {
    // A handed-off sink is a durable one, so `build()` has already checked a pipeline that has any.
    if !plan.has_handed_off_sinks {
        warn_of_stranded_calls(queue, &plan.layout.name, &[]);
    }
    let nested = plan.nodes.iter().filter_map(|node| node.spec.nested_pipeline());
    for inner in nested.chain(plan.hooks.recovery_pipelines().map(PipelineOwner::erased)) {
        warn_of_stranded_calls_of_handler(queue, inner.plan());
    }
}

/// Looks through the job types whose names start with the pipeline's, and warns of each that is stranded.
async fn search(queue: &Queue, pipeline: &str, sink_ids: &[String]) -> Result<(), JobError> {
    let prefix = format!("{pipeline}/");
    for job_type in queue.types().await? {
        let job_type = job_type.name;
        let Some(sink_id) = job_type.strip_prefix(&prefix) else { continue };
        if sink_ids.iter().any(|id| id == sink_id) {
            continue;
        }
        let waiting = queue.counts_of(&job_type).await?.unfinished();
        if waiting > 0 && holds_calls_of(queue, &job_type, pipeline).await? {
            warn(format_args!(
                "pipeline `{pipeline}` has no durable sink `{sink_id}`, but {waiting} stored call(s) wait for it; \
                 give the sink its old id with `.with_id({sink_id:?})`, or remove the jobs of the type `{job_type}`"
            ));
        }
    }
    Ok(())
}

/// Whether the unfinished jobs of that type are calls of `pipeline`. The type's name cannot tell, because ordinary job
/// types and the names of other pipelines may contain a slash too.
async fn holds_calls_of(queue: &Queue, job_type: &str, pipeline: &str) -> Result<bool, JobError> {
    for state in [State::Inactive, State::Delayed, State::Active] {
        if let Some(job) = queue.list(Listing::all().of_type(job_type).in_state(state).take(1)).await?.pop() {
            let call = decode::<StoredCall>("the stored call", job.data.get());
            return Ok(call.is_ok_and(|call| call.run.pipeline == pipeline));
        }
    }
    Ok(false)
}
