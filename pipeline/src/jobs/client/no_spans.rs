//! Stands in for `spans.rs` without the feature `opentelemetry`. Saving and running a job then open no spans.

use tracing::Span;

use super::job::Job;
use super::new_job::JobSpec;
use crate::jobs::model::TraceContext;

pub(crate) fn current_context() -> Option<Box<TraceContext>> {
    None
}

pub(crate) fn send(_: &[JobSpec]) -> Span {
    Span::none()
}

pub(crate) fn record_saved(_: &Span, _: u64) {}

pub(crate) fn process(_: &str, _: &Job, _: Option<&TraceContext>) -> Span {
    Span::none()
}

pub(crate) fn record_failure(_: &Span, _: &str) {}
