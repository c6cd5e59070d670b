//! `GET /openapi.json`: collects the descriptions that the handlers carry, and adds what all routes have in common.

use axum::Json;
use axum::http::StatusCode;
use utoipa::openapi::path::{Operation, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Info, Ref, RefOr, Required, ResponseBuilder};
use utoipa::{OpenApi, ToSchema};

use super::jobs::{
    actions, bulk, create, detail, failures, kue, ordering, range, schedules, search, signals, views, workers,
};
use super::{events, metrics, pipelines, query, status, streams};
use crate::admin::error::ErrorResponse;

/// The errors that any route can answer with. A handler lists only its other errors.
const COMMON_ERRORS: [StatusCode; 5] = [
    StatusCode::BAD_REQUEST,
    StatusCode::UNAUTHORIZED,
    StatusCode::FORBIDDEN,
    StatusCode::NOT_FOUND,
    StatusCode::SERVICE_UNAVAILABLE,
];

#[derive(OpenApi)]
#[openapi(
    servers((url = ".")),
    security(("token" = []), ()),
    paths(
        kue::get_stats,
        kue::list_job_types,
        kue::get_job,
        kue::get_job_log,
        kue::remove_job,
        kue::set_job_state,
        kue::set_job_priority,
        kue::retry_job,
        create::create_job,
        search::search_jobs,
        range::list_jobs,
        range::count_jobs,
        actions::cancel_job,
        actions::wake_job,
        actions::retry_job_from_step,
        actions::retry_job_with_data,
        actions::retry_failed_jobs,
        actions::pause_job_type,
        actions::resume_job_type,
        signals::signal_job,
        signals::signal_job_by_key,
        views::queue_view,
        views::job_list_view,
        views::job_count_view,
        views::job_rows_view,
        views::history_view,
        detail::job_view,
        failures::failures_view,
        workers::workers_view,
        bulk::change_selected_jobs,
        bulk::change_matching_jobs,
        ordering::job_type_view,
        ordering::set_limits,
        schedules::schedules_view,
        schedules::fire_schedule,
        schedules::pause_schedule,
        schedules::resume_schedule,
        events::subscribe,
        query::live_query,
        metrics::scrape,
        status::health,
        status::about,
        pipelines::list_pipelines,
        pipelines::list_runs,
        pipelines::get_run,
        streams::list_streams,
    ),
)]
struct ApiDoc;

/// Returns the OpenAPI document.
pub(super) async fn document() -> Json<utoipa::openapi::OpenApi> {
    let mut api = ApiDoc::openapi();
    api.info = Info::new("pipeline", env!("CARGO_PKG_VERSION"));
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components.get_or_insert_default().add_security_scheme("token", bearer);
    range::describe_short_forms(&mut api.paths);
    for path in api.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.put, &mut path.post, &mut path.delete].into_iter().flatten() {
            // utoipa would tag each operation with the name of its private module.
            operation.tags = None;
            require_path_parameters(operation);
            complete_responses(operation);
        }
    }
    Json(api)
}

/// Marks all path parameters as required, as OpenAPI demands. utoipa leaves that out for those with `schema_with`.
fn require_path_parameters(operation: &mut Operation) {
    for parameter in operation.parameters.iter_mut().flatten() {
        if let RefOr::T(parameter) = parameter
            && parameter.parameter_in == ParameterIn::Path
        {
            parameter.required = Required::True;
        }
    }
}

/// Adds the [`COMMON_ERRORS`], and describes each response that has no description by the name of its status.
fn complete_responses(operation: &mut Operation) {
    let responses = &mut operation.responses.responses;
    for status in COMMON_ERRORS {
        let content = Content::new(Some(Ref::from_schema_name(ErrorResponse::name())));
        let response = ResponseBuilder::new().content("application/json", content).build();
        responses.insert(status.as_str().to_owned(), response.into());
    }
    for (status, response) in responses {
        if let RefOr::T(response) = response
            && response.description.is_empty()
            && let Ok(status) = status.parse::<StatusCode>()
        {
            response.description = status.canonical_reason().unwrap_or_default().to_owned();
        }
    }
}
