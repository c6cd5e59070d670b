//! `GET /metrics`: what the dashboard knows of pipelines, workflows and jobs, for Prometheus.
//!
//! The metrics of runs and components are defined in the core, which shares them with the feature `metrics`.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::exposition::{Exposition, LabelPairs};
use super::jobs::health::TypeHealth;
use super::jobs::states::ShownState;
use super::streams::WorkflowStatus;
use crate::admin::error::ApiError;
use crate::admin::recording::{CompletionStats, RecordedPipeline, Throughput};
use crate::admin::state::SharedState;
use crate::core::metric_names::{
    COMPONENT_LABEL, ERROR_LABEL, MetricName, MetricSubject, PIPELINE_LABEL, RESULT_LABEL, result_label, status_label,
};
use crate::jobs::{Queue, State, Substate};
use crate::records::Time;
use crate::stream::Summary;
use crate::{CircuitState, Family, Product};

/// The counts of a stream's task that can fall. All its other counts are counters.
const TASK_GAUGES: [&str; 5] = ["queued", "unmatched", "lookup_keys", "ids", "groups"];

/// Returns the metrics in Prometheus's text format.
#[utoipa::path(get, path = "/metrics", responses((status = OK, body = String, content_type = "text/plain")))]
pub(super) async fn scrape(state: SharedState) -> Result<impl IntoResponse, ApiError> {
    let _permit = state.scrapes.acquire().await;
    let mut exposition = Exposition::default();
    for pipeline in &state.pipelines {
        add_pipeline(&mut exposition, pipeline);
    }
    for (name, monitor) in &state.workflows {
        add_workflow(&mut exposition, name, &monitor.summary());
    }
    if let Some(queue) = &state.queue {
        add_jobs(&mut exposition, queue, &state.throughput).await;
    }
    let text = exposition.encode().map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

/// Names a metric that only the dashboard has.
fn metric(name: &str, help: &str) -> MetricName {
    MetricName { name: format!("pipeline_{name}"), help: help.to_owned() }
}

/// Adds the metrics of a pipeline's runs, and of each component's calls.
fn add_pipeline(exposition: &mut Exposition, pipeline: &RecordedPipeline) {
    let description = pipeline.describe();
    let stats = pipeline.stats();
    let pipeline_label = (PIPELINE_LABEL, description.name.as_str());
    add_completions(exposition, MetricSubject::Runs, &[pipeline_label], &stats.runs);
    for (component, calls) in description.components.iter().zip(&stats.calls) {
        let labels = [pipeline_label, (COMPONENT_LABEL, &component.id)];
        let family = component.signature.family;
        add_completions(exposition, MetricSubject::Calls(family), &labels, calls);
        if family == Family::Step {
            add_results(exposition, &labels, &component.signature.products, calls);
        }
        if let Some(circuit) = component.circuit {
            let name = metric("circuit_open", "Whether the component's circuit breaker is open or half-open.");
            exposition.flag(&name, &labels, circuit != CircuitState::Closed);
        }
    }
}

/// Adds the counts of a step's results. Products with the same label are counted together.
fn add_results(exposition: &mut Exposition, labels: &LabelPairs<'_>, products: &[Product], calls: &CompletionStats) {
    let mut by_label = BTreeMap::<_, u64>::new();
    for (product, count) in products.iter().zip(&calls.results) {
        *by_label.entry(result_label(product)).or_default() += count;
    }
    for (result, count) in by_label {
        exposition.counter(&MetricName::step_results(), &[labels, &[(RESULT_LABEL, &result)]].concat(), count);
    }
}

/// Adds the counters and the durations of runs or of calls, whichever `subject` names.
fn add_completions(
    exposition: &mut Exposition,
    subject: MetricSubject,
    labels: &LabelPairs<'_>,
    stats: &CompletionStats,
) {
    for (counter, count) in stats.by_counter() {
        exposition.counter(&subject.counter(counter), labels, count);
    }
    for (error, count) in stats.by_error() {
        exposition.counter(&subject.errors(), &[labels, &[(ERROR_LABEL, error)]].concat(), count);
    }
    for (status, count) in stats.by_status() {
        let labels = [labels, &[(MetricSubject::STATUS_LABEL, status_label(status))]].concat();
        exposition.counter(&subject.counter_by_status(), &labels, count);
    }
    exposition.durations(&[subject.duration(), subject.duration_alias()], labels, stats);
}

/// Adds the metrics of a workflow, of its partitions and of its tasks.
fn add_workflow(exposition: &mut Exposition, name: &str, summary: &Summary) {
    let workflow = ("workflow", name);
    let is_running = WorkflowStatus::of(summary) == WorkflowStatus::Running;
    exposition.flag(&metric("stream_running", "Whether the workflow is running."), &[workflow], is_running);
    if let Some(saved_at) = summary.checkpoint {
        let age = metric("stream_checkpoint_age_seconds", "The time since the workflow's last checkpoint.");
        exposition.gauge(&age, &[workflow], (Time::now() - saved_at).as_secs_f64());
    }

    let owned = metric("stream_partition_owned", "Whether a process owns the partition.");
    let lag = metric("stream_partition_lag", "The partition's records that have not been read.");
    for partition in &summary.partitions {
        let number = partition.number.to_string();
        let partition_label = ("partition", number.as_str());
        let owner_label = ("owner", partition.owner.as_deref().unwrap_or_default());
        exposition.flag(&owned, &[workflow, partition_label, owner_label], partition.owner.is_some());
        if let Some(unread) = partition.lag {
            exposition.gauge(&lag, &[workflow, partition_label], unread as f64);
        }
    }

    for (task, counts) in &summary.tasks {
        let labels = [workflow, ("task", task)];
        for (field, count) in counts.named() {
            let help = format!("The field `{field}` of the task's `Counts`.");
            if TASK_GAUGES.contains(&field) {
                exposition.gauge(&metric(&format!("stream_{field}"), &help), &labels, count as f64);
            } else {
                exposition.counter(&metric(&format!("stream_{field}_total"), &help), &labels, count);
            }
        }
        if let Some(watermark) = counts.watermark {
            exposition.gauge(
                &metric("stream_watermark", "The task's watermark."),
                &labels,
                watermark.number().as_f64(),
            );
        }
    }
}

/// Adds the metrics of the queue. An outage of the store is a metric too, so that it does not hide the others.
async fn add_jobs(exposition: &mut Exposition, queue: &Queue, throughput: &Throughput) {
    let job_types = TypeHealth::read_all(queue).await;
    exposition.flag(&metric("job_store_up", "Whether the job store answers."), &[], job_types.is_ok());

    let jobs = metric("jobs", "The jobs of a type that are in a state. Cancelled jobs do not count as failed.");
    let by_substate = metric("jobs_by_substate", "The delayed and failed jobs of a type, by the reason.");
    let oldest = metric("job_oldest_waiting_seconds", "How long the type's oldest inactive job has been waiting.");
    let worker_count = metric("job_workers", "The live workers of a type, or 1 if a workflow reads it.");
    let paused = metric("job_type_paused", "Whether the job type is paused.");
    for TypeHealth { job_type, workers, longest_wait } in job_types.unwrap_or_default() {
        let type_label = ("type", job_type.name.as_str());
        for state in State::ALL.map(ShownState::State).into_iter().chain([ShownState::Substate(Substate::Cancelled)]) {
            exposition.gauge(&jobs, &[type_label, ("state", state.name())], state.count_in(&job_type) as f64);
        }
        for substate in Substate::ALL {
            let labels = [type_label, ("substate", substate.as_str())];
            exposition.gauge(&by_substate, &labels, job_type.count_of(substate) as f64);
        }
        if let Some(wait) = longest_wait {
            exposition.gauge(&oldest, &[type_label], wait.as_secs_f64());
        }
        exposition.gauge(&worker_count, &[type_label], if job_type.reader.is_some() { 1.0 } else { workers as f64 });
        exposition.flag(&paused, &[type_label], job_type.is_paused);
    }

    let attempts = metric("job_attempts_total", "The attempts that ended since the dashboard started.");
    let totals = throughput.totals();
    exposition.counter(&attempts, &[("outcome", "complete")], totals.complete);
    exposition.counter(&attempts, &[("outcome", "failed")], totals.failed);
}
