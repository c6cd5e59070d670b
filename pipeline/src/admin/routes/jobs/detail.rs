//! `GET /api/jobs/{id}`: one job with its log, and with the steps of its run if that is resumable.

use axum::Json;
use serde_json::{Value, json};

use super::states::ShownState;
use super::types::JobPath;
use super::views::job_json;
use super::with_store_timeout;
use crate::admin::error::JsonResult;
use crate::admin::limits::SHOWN_STEPS;
use crate::admin::routes::extract::PathParams;
use crate::admin::routes::page::PageData;
use crate::admin::state::SharedState;
use crate::core::truncate;
use crate::jobs::{JobError, JobRecord, Queue, StepRecord, WorkerRecord, limits};
use crate::records::Time;

/// A job's data, result and error are each cut to this many bytes. So are its steps' results and its signals, together.
const DETAIL_TEXT_BYTES: usize = 100_000;
/// Each result and signal may keep this many bytes, however many there are.
const LEAST_TEXT_BYTES: usize = 200;

/// Gives the page one job, its log and its run.
#[utoipa::path(get, path = "/api/jobs/{id}", params(JobPath), responses((status = OK, body = PageData)))]
pub(super) async fn job_view(state: SharedState, PathParams(path): PathParams<JobPath>) -> JsonResult<PageData> {
    Ok(Json(PageData(with_store_timeout(read_job(state.queue()?, path.id)).await?)))
}

async fn read_job(queue: &Queue, id: u64) -> Result<Value, JobError> {
    let job = queue.record(id).await?;
    let workers = queue.workers().await?;
    let worker = workers.iter().find(|worker| worker.holds(&job));
    let (log, run) = (queue.log(id).await?, read_run(queue, &job, &workers).await?);
    let job = job_json(job, DETAIL_TEXT_BYTES);
    Ok(json!({ "job": job, "log": log, "run": run, "worker": worker, "now": Time::now().millis() }))
}

/// Reads the steps and the signals of a job, with the graph of the pipeline that its newest worker runs. The answer is
/// null for a job that has none of these.
async fn read_run(queue: &Queue, job: &JobRecord, workers: &[WorkerRecord]) -> Result<Value, JobError> {
    let (mut steps, inbox) = queue.steps_and_inbox(job.id).await?;
    let graph = workers.iter().rfind(|worker| worker.job_type == job.job_type).and_then(|worker| worker.graph.as_ref());
    if steps.is_empty() && inbox.signals.is_empty() && graph.is_none() {
        return Ok(Value::Null);
    }
    let steps_left_out = steps.len().saturating_sub(SHOWN_STEPS);
    if steps_left_out > 0 {
        steps.sort_by_key(|step| step.status.is_finished());
        steps.truncate(SHOWN_STEPS);
    }
    let max_bytes = (DETAIL_TEXT_BYTES / (steps.len() + inbox.signals.len()).max(1)).max(LEAST_TEXT_BYTES);

    let child_ids: Vec<u64> =
        steps.iter().flat_map(|step| &step.children).copied().take(limits::JOBS_PER_READ).collect();
    let child_json = |child: JobRecord| json!({ "id": child.id, "type": child.job_type, "shown_state": ShownState::of(&child).name() });
    let children: Value = queue.records(&child_ids).await?.into_iter().map(child_json).collect();
    let signals = inbox.signals.values().map(|signal| {
        json!({ "name": signal.name, "at": signal.received_at, "value": truncate(signal.value.get(), max_bytes) })
    });
    Ok(json!({
        "graph": graph,
        "steps": steps.into_iter().map(|step| step_json(step, max_bytes)).collect::<Value>(),
        "steps_left_out": steps_left_out,
        "children": children,
        "signals": signals.collect::<Value>(),
    }))
}

/// Returns a step with its result as a string, as a job's data is.
fn step_json(mut step: StepRecord, max_bytes: usize) -> Value {
    let (result, child_count) = (step.result.take(), step.children.len());
    step.children.truncate(limits::JOBS_PER_READ);
    let mut json = json!(step);
    json["result"] = result.map(|result| truncate(result.get(), max_bytes)).into();
    json["child_count"] = child_count.into();
    json
}
