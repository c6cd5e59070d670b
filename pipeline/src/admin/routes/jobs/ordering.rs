//! The routes over what orders and limits the jobs of one type: its groups, its held sequences and its limits.

use axum::Json;
use serde::Deserialize;
use serde_json::json;
use utoipa::IntoParams;

use super::types::{MessageResponse, TypeParam};
use super::views::{LIST_TEXT_BYTES, job_json};
use super::with_store_timeout;
use crate::admin::error::JsonResult;
use crate::admin::routes::extract::QueryParams;
use crate::admin::routes::page::PageData;
use crate::admin::state::SharedState;
use crate::jobs::{Listing, TypeLimits, limits};

/// Gives the page a type's limits, its groups that have waiting jobs, and its oldest jobs that hold sequences.
#[utoipa::path(get, path = "/api/job-type", params(TypeParam), responses((status = OK, body = PageData)))]
pub(super) async fn job_type_view(
    state: SharedState,
    QueryParams(params): QueryParams<TypeParam>,
) -> JsonResult<PageData> {
    let (queue, name) = (state.queue()?, params.job_type.as_str());
    let holders = Listing::all().of_type(name).holding_sequences().take(limits::JOBS_PER_READ);
    let read = async { Ok((queue.limits(name).await?, queue.groups(name).await?, queue.list(holders).await?)) };
    let (limits, groups, holders) = with_store_timeout(read).await?;
    let holders: Vec<_> = holders.into_iter().map(|job| job_json(job, LIST_TEXT_BYTES)).collect();
    Ok(Json(PageData(json!({ "limits": limits, "groups": groups, "holders": holders }))))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct LimitsParams {
    #[serde(rename = "type")]
    #[param(min_length = 1)]
    job_type: String,
    concurrency: Option<u32>,
    /// A rate such as `100/min`.
    rate: Option<String>,
    group_concurrency: Option<u32>,
    /// A rate such as `100/min`.
    group_rate: Option<String>,
}

/// Replaces all limits of a type. A limit that is left out is removed.
#[utoipa::path(put, path = "/api/limits", params(LimitsParams), responses((status = OK, body = MessageResponse)))]
pub(super) async fn set_limits(
    state: SharedState,
    QueryParams(params): QueryParams<LimitsParams>,
) -> JsonResult<MessageResponse> {
    let LimitsParams { job_type, concurrency, rate, group_concurrency, group_rate } = params;
    let parse = |rate: Option<String>| rate.as_deref().map(str::parse).transpose();
    let limits = TypeLimits { concurrency, rate: parse(rate)?, group_concurrency, group_rate: parse(group_rate)? };
    state.queue()?.set_limits(&job_type, limits).await?;
    Ok(Json(MessageResponse::new(format!("the limits of {job_type} are set"))))
}
