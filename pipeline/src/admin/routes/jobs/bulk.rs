//! The routes that retry, cancel or remove many jobs: those that an operator has selected, or those that a filter finds.

use axum::Json;
use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::json;
use utoipa::{IntoParams, ToSchema};

use super::filter::{FilterParams, JobFilter};
use super::search::{Order, search_page};
use crate::admin::error::{ApiError, ErrorResponse, JsonResult};
use crate::admin::limits::RANGE;
use crate::admin::routes::extract::{PathParams, QueryParams};
use crate::admin::routes::page::PageData;
use crate::admin::state::SharedState;
use crate::jobs::{JobError, JobRecord, Queue, State};

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum BulkAction {
    Retry,
    Cancel,
    Remove,
}

impl BulkAction {
    /// Returns the order that keeps sequences intact, for the reasons that `Queue::retry_all` and `cancel_all` have.
    fn order(self) -> Order {
        if self == Self::Retry { Order::OldestFirst } else { Order::NewestFirst }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct ActionPath {
    #[param(inline)]
    action: BulkAction,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct SelectionParams {
    /// Each job's id and the state in which the operator saw it, as in `7:failed,9:delayed`. A third part is the
    /// `updated_at` that the job must still have.
    jobs: String,
}

/// A job that is changed only if it is in one of these states, and has last changed at that time.
struct Target {
    id: u64,
    states: Vec<State>,
    updated_at: Option<u64>,
}

/// Changes each of the selected jobs, unless it has left the state in which the operator saw it.
#[utoipa::path(
    post,
    path = "/api/selected-jobs/{action}",
    params(ActionPath, SelectionParams),
    responses((status = OK, body = PageData)),
)]
pub(super) async fn change_selected_jobs(
    state: SharedState,
    PathParams(ActionPath { action }): PathParams<ActionPath>,
    QueryParams(params): QueryParams<SelectionParams>,
) -> JsonResult<PageData> {
    let parse = |text: &str| {
        let mut parts = text.splitn(3, ':');
        let (id, state) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        Some(Target { id, states: vec![state], updated_at: parts.next().map(str::parse).transpose().ok()? })
    };
    let mut targets = Vec::new();
    for text in params.jobs.split(',') {
        targets.push(parse(text).ok_or_else(|| ApiError::bad_request(format!("{text:?} is not `ID:STATE`")))?);
    }
    if targets.len() > RANGE {
        return Err(ApiError::bad_request(format!("a selection has at most {RANGE} jobs, not {}", targets.len())));
    }
    targets.sort_by_key(|target| target.id);
    if action.order() == Order::NewestFirst {
        targets.reverse();
    }
    let changed = change_each(state.queue()?, action, &targets).await?;
    Ok(Json(PageData(json!({ "changed": changed, "skipped": targets.len() - changed }))))
}

/// Changes some of the jobs that match a filter, and says with which `before` or `after` to go on.
///
/// Without a state in the filter, a retry takes only failed jobs.
#[utoipa::path(
    post,
    path = "/api/matching-jobs/{action}",
    params(ActionPath, FilterParams),
    responses((status = OK, body = PageData), (status = TOO_MANY_REQUESTS, body = ErrorResponse)),
)]
pub(super) async fn change_matching_jobs(
    state: SharedState,
    PathParams(ActionPath { action }): PathParams<ActionPath>,
    QueryParams(mut params): QueryParams<FilterParams>,
) -> JsonResult<PageData> {
    if action == BulkAction::Retry {
        params.state.get_or_insert_with(|| State::Failed.to_string());
    }
    let filter = JobFilter::new(params)?;
    let target = |job: JobRecord| Target {
        id: job.id,
        states: if filter.state.is_some() { vec![job.state] } else { State::ALL.into() },
        updated_at: None,
    };
    let page = search_page(&state, &filter, action.order(), RANGE, target).await?;
    let changed = change_each(state.queue()?, action, &page.found).await?;
    let bound = if action.order() == Order::OldestFirst { "after" } else { "before" };
    let rest = page.next.map(|id| json!({ bound: id }));
    Ok(Json(PageData(json!({ "changed": changed, "skipped": page.found.len() - changed, "rest": rest }))))
}

/// Changes the jobs in order, and returns how many were in their expected states. The queue joins the writes.
async fn change_each(queue: &Queue, action: BulkAction, targets: &[Target]) -> Result<usize, JobError> {
    let mut changes = Vec::new();
    for Target { id, states, updated_at } in targets {
        let mut condition = queue.if_in(states.clone());
        if let Some(updated_at) = *updated_at {
            condition = condition.and_updated_at(updated_at);
        }
        changes.push(async move {
            match action {
                BulkAction::Retry => condition.retry(*id).await,
                BulkAction::Cancel => condition.cancel(*id).await,
                BulkAction::Remove => condition.remove(*id).await,
            }
        });
    }
    let mut changed = 0;
    for result in join_all(changes).await {
        match result {
            Ok(()) => changed += 1,
            Err(JobError::WrongState { .. } | JobError::Changed(_) | JobError::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(changed)
}
