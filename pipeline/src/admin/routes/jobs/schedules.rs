//! The routes that list, fire, pause and resume schedules.

use axum::Json;
use serde::Deserialize;
use serde_json::json;
use utoipa::IntoParams;

use super::states::ShownState;
use super::types::MessageResponse;
use super::with_store_timeout;
use crate::admin::error::JsonResult;
use crate::admin::routes::extract::QueryParams;
use crate::admin::routes::page::PageData;
use crate::admin::state::SharedState;
use crate::records::Time;

/// The page is told what has become of the last jobs of this many schedules.
const LAST_JOBS: usize = 100;

/// Gives the page the schedules, each with its next and its last firing.
#[utoipa::path(get, path = "/api/schedules", responses((status = OK, body = PageData)))]
pub(super) async fn schedules_view(state: SharedState) -> JsonResult<PageData> {
    let queue = state.queue()?;
    let mut schedules = Vec::new();
    for schedule in with_store_timeout(queue.schedules()).await? {
        let mut last_state = None;
        if let Some(firing) = schedule.last_firing.filter(|_| schedules.len() < LAST_JOBS) {
            let job = with_store_timeout(queue.records(&[firing.job_id])).await?.pop();
            last_state = Some(job.map_or("removed", |job| ShownState::of(&job).name()));
        }
        schedules.push(json!({
            "name": schedule.name,
            "cron": schedule.cron,
            "type": schedule.job_type,
            "next_at": schedule.next_at,
            "paused": schedule.is_paused,
            "last_firing": schedule.last_firing,
            "last_state": last_state,
        }));
    }
    Ok(Json(PageData(json!({ "schedules": schedules, "now": Time::now().millis() }))))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct NameParam {
    /// The schedule's name.
    name: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct FireParams {
    /// The schedule's name.
    name: String,
    /// The idempotency key of the job, so that a repeated request saves no second one.
    key: Option<String>,
}

/// Saves a schedule's job now. The schedule's next time stays as it is.
#[utoipa::path(post, path = "/api/schedules/fire", params(FireParams), responses((status = OK, body = MessageResponse)))]
pub(super) async fn fire_schedule(
    state: SharedState,
    QueryParams(params): QueryParams<FireParams>,
) -> JsonResult<MessageResponse> {
    let id = state.queue()?.fire_schedule_once(&params.name, params.key.as_deref()).await?;
    Ok(Json(MessageResponse { id: Some(id), ..MessageResponse::new(format!("job {id} created")) }))
}

/// Keeps a schedule from firing.
#[utoipa::path(post, path = "/api/schedules/pause", params(NameParam), responses((status = OK, body = MessageResponse)))]
pub(super) async fn pause_schedule(
    state: SharedState,
    QueryParams(params): QueryParams<NameParam>,
) -> JsonResult<MessageResponse> {
    state.queue()?.pause_schedule(&params.name).await?;
    Ok(Json(MessageResponse::new(format!("{} paused", params.name))))
}

/// Lets a paused schedule fire again from its next time on.
#[utoipa::path(post, path = "/api/schedules/resume", params(NameParam), responses((status = OK, body = MessageResponse)))]
pub(super) async fn resume_schedule(
    state: SharedState,
    QueryParams(params): QueryParams<NameParam>,
) -> JsonResult<MessageResponse> {
    state.queue()?.resume_schedule(&params.name).await?;
    Ok(Json(MessageResponse::new(format!("{} resumed", params.name))))
}
