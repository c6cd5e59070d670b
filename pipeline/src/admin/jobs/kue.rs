//! The routes of Vert.x Kue, with its answers. Automattic's Kue for Node.js has other routes.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};

use super::{create, range, search};
use crate::admin::hub::{Hub, State};
use crate::admin::refusal::{Id, Path, Refusal, Reply, message};
use crate::jobs::{self, Counts, JobError, JobRecord};

pub(super) fn routes() -> Router<Arc<Hub>> {
    // A type can have any name, so these are told apart only once they are split.
    let lists = ["{a}/{b}/{c}", "{a}/{b}/{c}/{d}", "{a}/{b}/{c}/{d}/{e}", "{a}/{b}/{c}/{d}/{e}/{f}"];
    lists
        .into_iter()
        .fold(Router::new(), |router, parts| router.route(&format!("/jobs/{parts}"), get(range::list)))
        .route("/stats", get(stats))
        .route("/job/types", get(types))
        .route("/job/search/{text}", get(search::ids))
        .route("/job/{id}", get(job).delete(remove))
        .route("/job/{id}/log", get(log))
        .route("/job/{id}/state/{value}", put(set_state))
        .route("/job/{id}/priority/{value}", put(set_priority))
        .route("/inactive/{id}", post(retry))
}

async fn stats(hub: State) -> Reply<Counts> {
    Ok(Json(hub.queue()?.counts().await?))
}

async fn types(hub: State) -> Reply<Vec<String>> {
    Ok(Json(hub.queue()?.types().await?.into_iter().map(|job_type| job_type.name).collect()))
}

async fn job(hub: State, Path(Id { id }): Path<Id>) -> Reply<JobRecord> {
    Ok(Json(hub.queue()?.record(id).await?))
}

async fn log(hub: State, Path(Id { id }): Path<Id>) -> Reply<Vec<String>> {
    Ok(Json(hub.queue()?.log(id).await?))
}

async fn remove(hub: State, Path(Id { id }): Path<Id>) -> Result<Response, Refusal> {
    match hub.queue()?.remove(id).await {
        Ok(()) => Ok(message(format!("job {id} removed")).into_response()),
        Err(JobError::NotFound(_)) => Ok(StatusCode::NO_CONTENT.into_response()),
        Err(error) => Err(error.into()),
    }
}

#[derive(serde::Deserialize)]
struct Setting {
    id: u64,
    value: String,
}

async fn set_state(hub: State, Path(Setting { id, value }): Path<Setting>) -> Reply {
    let (queue, state) = (hub.queue()?, value.parse()?);
    if state == jobs::State::Active {
        queue.record(id).await?;
        return Err(Refusal(StatusCode::CONFLICT, "only a worker can make a job active".into()));
    }
    queue.set_state(id, state).await?;
    message("job_state_updated")
}

async fn set_priority(hub: State, Path(Setting { id, value }): Path<Setting>) -> Reply {
    hub.queue()?.set_priority(id, create::priority(&value)?).await?;
    message(format!("job {id} priority updated"))
}

async fn retry(hub: State, Path(Id { id }): Path<Id>) -> Reply {
    hub.queue()?.retry(id).await?;
    message(format!("job {id} restart"))
}
