//! Carries a trace from the code that saves a job to each of the job's attempts.
//!
//! The spans are `tracing` spans, which `tracing-opentelemetry` exports. Their names and fields follow OpenTelemetry's
//! semantic conventions for messaging, with a job's type as the destination. A job keeps its context in the W3C form,
//! whichever propagator the program has set. Without the feature `opentelemetry`, `no_spans.rs` stands in for this file.

use std::collections::HashMap;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Status, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing::field::Empty;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::job::Job;
use super::new_job::JobSpec;
use crate::jobs::model::TraceContext;

const MESSAGING_SYSTEM: &str = "pipeline";

/// Returns the context of the current span, if that is part of a trace.
pub(crate) fn current_context() -> Option<Box<TraceContext>> {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
    TraceContext::from_headers(|name| headers.get(name).map(String::as_str))
}

/// Opens the span in which these jobs are saved. Outside any trace, it continues the one that the first job was given.
pub(crate) fn send(jobs: &[JobSpec]) -> Span {
    let Some(first) = jobs.first() else { return Span::none() };
    let job_type = Some(first.job_type.as_str()).filter(|_| jobs.iter().all(|job| job.job_type == first.job_type));
    let span = tracing::info_span!(
        target: "pipeline",
        "send",
        otel.name = job_type.map_or("send".to_owned(), |job_type| format!("send {job_type}")),
        otel.kind = "producer",
        messaging.system = MESSAGING_SYSTEM,
        messaging.operation.name = "send",
        "messaging.operation.type" = "send",
        messaging.destination.name = job_type,
        messaging.batch.message_count = (jobs.len() > 1).then_some(jobs.len() as i64),
        messaging.message.id = Empty,
    );
    if let Some(given) = &first.definition.trace
        && !Span::current().context().span().span_context().is_valid()
    {
        continue_trace(&span, given);
    }
    span
}

/// Notes in a [`send`] span the id of the only job that it has saved.
pub(crate) fn record_saved(span: &Span, id: u64) {
    span.record("messaging.message.id", tracing::field::display(id));
}

/// Opens the span of one attempt, as a child of the span that saved the job.
pub(crate) fn process(job_type: &str, job: &Job, saved_in: Option<&TraceContext>) -> Span {
    let span = tracing::info_span!(
        target: "pipeline",
        parent: None,
        "process",
        otel.name = format!("process {job_type}"),
        otel.kind = "consumer",
        messaging.system = MESSAGING_SYSTEM,
        messaging.operation.name = "process",
        "messaging.operation.type" = "process",
        messaging.destination.name = job_type,
        messaging.message.id = %job.id(),
        pipeline.job.attempt = i64::from(job.attempt()),
    );
    if let Some(context) = saved_in {
        continue_trace(&span, context);
    }
    span
}

/// Marks a span as failed.
pub(crate) fn record_failure(span: &Span, message: &str) {
    span.set_attribute("error.type", "_OTHER");
    span.set_status(Status::error(message.to_owned()));
}

/// Makes a span that has not been entered a child of a stored context. A context with a wrong syntax starts a new trace.
fn continue_trace(span: &Span, context: &TraceContext) {
    let mut headers = HashMap::from([("traceparent".to_owned(), context.traceparent.clone())]);
    headers.extend(context.tracestate.clone().map(|state| ("tracestate".to_owned(), state)));
    // This fails only if the span is disabled or no layer exports it, and then there is nothing to continue.
    let _ = span.set_parent(TraceContextPropagator::new().extract_with_context(&Context::new(), &headers));
}
