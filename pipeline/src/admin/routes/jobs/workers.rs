//! `GET /api/workers`: the live workers, and the jobs that each holds.

use axum::Json;
use serde_json::json;

use super::filter::{FilterParams, JobFilter};
use super::search::{Order, search_page};
use super::with_store_timeout;
use crate::admin::error::JsonResult;
use crate::admin::limits::RANGE;
use crate::admin::routes::page::PageData;
use crate::admin::state::SharedState;
use crate::jobs::{JobRecord, State};
use crate::records::Time;

/// Gives the page the workers and the oldest active jobs. A job whose worker is gone has the worker null.
#[utoipa::path(get, path = "/api/workers", responses((status = OK, body = PageData)))]
pub(super) async fn workers_view(state: SharedState) -> JsonResult<PageData> {
    let workers = with_store_timeout(state.queue()?.workers()).await?;
    let active = JobFilter::new(FilterParams { state: Some(State::Active.to_string()), ..FilterParams::default() })?;
    let held_job = |job: JobRecord| {
        let worker = workers.iter().find(|worker| worker.holds(&job)).map(|worker| worker.id);
        json!({ "id": job.id, "type": job.job_type, "started_at": job.started_at, "worker": worker })
    };
    let page = search_page(&state, &active, Order::OldestFirst, RANGE, held_job).await?;
    let (is_complete, now) = (page.next.is_none(), Time::now().millis());
    Ok(Json(PageData(json!({ "workers": workers, "jobs": page.found, "is_complete": is_complete, "now": now }))))
}
