//! What the page needs beyond the routes of Vert.x Kue.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use super::search::Search;
use super::{listing, promptly};
use crate::admin::hub::{Hub, State};
use crate::admin::refusal::{Id, Path, Query, Reply, message};
use crate::core::cut;
use crate::jobs::limits::READ_TOGETHER;
use crate::jobs::{self, JobError, JobRecord, limits};
use crate::records::Time;

const PAGE: usize = 25;
/// A search then answers with what it has, and says where to go on.
const SEARCH_TIME: Duration = Duration::from_millis(500);

pub(super) fn routes() -> Router<Arc<Hub>> {
    Router::new()
        .route("/api/queue", get(summary))
        .route("/api/jobs", get(page))
        .route("/api/jobs/{id}", get(job))
        .route("/api/jobs/{id}/cancel", post(cancel))
        .route("/api/retry-failed", post(retry_failed))
        .route("/api/pause", post(pause))
        .route("/api/resume", post(resume))
}

async fn summary(hub: State) -> Reply {
    let types = promptly(hub.queue()?.types()).await?.into_iter().map(|job_type| {
        let counts = Value::from_iter(jobs::State::ALL.map(|state| (state.as_str(), job_type.counts.of(state))));
        json!({ "name": job_type.name, "paused": job_type.is_paused, "counts": counts })
    });
    Ok(Json(json!({ "types": Vec::from_iter(types), "throughput": hub.throughput.recent() })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Filter {
    #[serde(rename = "type")]
    job_type: Option<String>,
    state: Option<String>,
    #[serde(default)]
    search: String,
    before: Option<u64>,
}

async fn page(hub: State, Query(Filter { job_type, state, search, before }): Query<Filter>) -> Reply {
    let (_place, start) = ((!search.is_empty()).then(|| hub.searches.take()).transpose()?, Instant::now());
    let listing = listing(job_type.as_deref(), state.map(|state| state.parse()).transpose()?);
    let (mut search, mut jobs) = (Search::new(&search, listing, before), Vec::new());
    while !search.is_over && jobs.len() < PAGE && start.elapsed() < SEARCH_TIME {
        promptly(search.go_on(hub.queue()?, &mut jobs, PAGE, |job| view(&job, 200))).await?;
    }
    Ok(Json(json!({ "jobs": jobs, "next": search.reached.filter(|_| !search.is_over), "now": Time::now().millis() })))
}

async fn job(hub: State, Path(Id { id }): Path<Id>) -> Reply {
    let queue = hub.queue()?;
    let (job, log) = (promptly(queue.record(id)).await?, promptly(queue.log(id)).await?);
    Ok(Json(json!({ "job": view(&job, 100_000), "log": log, "now": Time::now().millis() })))
}

/// Its data and result are text, since a browser would round their numbers.
fn view(job: &JobRecord, bytes: usize) -> Value {
    let mut plain = job.clone();
    (plain.data, plain.result) = Default::default();
    let mut view = json!(plain);
    view["data"] = cut(job.data.get(), bytes).into();
    view["result"] = job.result.as_ref().map(|result| cut(result.get(), bytes)).into();
    view["error"] = job.error.as_ref().map(|error| cut(error, bytes)).into();
    view
}

async fn cancel(hub: State, Path(Id { id }): Path<Id>) -> Reply {
    hub.queue()?.cancel(id).await?;
    message(format!("job {id} cancelled"))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OfType<T> {
    #[serde(rename = "type")]
    job_type: T,
}

/// Each once, also if it fails again meanwhile. One that was cancelled is meant not to run.
async fn retry_failed(hub: State, Query(OfType { job_type }): Query<OfType<Option<String>>>) -> Reply {
    let (queue, mut count) = (hub.queue()?, 0);
    let failed = listing(job_type.as_deref(), Some(jobs::State::Failed)).newest_first().take(limits::BATCH);
    let mut page = failed.clone();
    while let ids @ [.., last] = &queue.ids(page).await?[..] {
        let mut wanted = Vec::new();
        for ids in ids.chunks(READ_TOGETHER) {
            wanted.extend(queue.records(ids).await?.iter().filter(|job| !job.is_cancelled()).map(|job| job.id));
        }
        for retried in join_all(wanted.iter().map(|&id| queue.retry_from(id, vec![jobs::State::Failed]))).await {
            match retried {
                Ok(()) => count += 1,
                Err(JobError::NotFound(_) | JobError::WrongState { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        page = failed.clone().after(*last);
    }
    Ok(Json(json!({ "message": format!("{count} failed jobs queued again"), "count": count })))
}

async fn pause(hub: State, Query(OfType { job_type }): Query<OfType<String>>) -> Reply {
    hub.queue()?.pause(&job_type).await?;
    message(format!("{job_type} paused"))
}

async fn resume(hub: State, Query(OfType { job_type }): Query<OfType<String>>) -> Reply {
    hub.queue()?.resume(&job_type).await?;
    message(format!("{job_type} resumed"))
}
