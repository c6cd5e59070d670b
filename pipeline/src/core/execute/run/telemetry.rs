//! The span and the observers of one run.

use std::sync::{Arc, PoisonError, Weak};

use tokio::time::Instant;
use tracing::field::{Empty, debug};
use tracing::{Instrument, Level, Span};

use super::observer::{Completion, RunObserver, Tags};
use crate::core::base::contain;
use crate::core::execute::call::Call;
use crate::core::execute::plan::Plan;
use crate::core::results::{Ending, Error, Output, RunError, Status};
use crate::core::signature::{Family, Outcome, Strategy};

/// The span and the observers of a run that something observes.
pub(crate) struct RunTelemetry {
    span: Span,
    observers: Vec<Arc<dyn RunObserver>>,
}

impl RunTelemetry {
    /// Returns whether the pipeline has an observer, or a `tracing` subscriber wants its spans.
    #[inline]
    pub fn is_wanted(plan: &Plan) -> bool {
        !plan.hooks.observers.is_empty()
            || plan.hooks.attached.get().is_some()
            || tracing::span_enabled!(target: "pipeline", Level::INFO)
    }

    /// Resolves the run's tags, opens its span and tells the observers. Returns `None` if nothing observes the run.
    pub fn begin(plan: &Plan, output: &Output) -> Option<Arc<Self>> {
        if !Self::is_wanted(plan) {
            return None;
        }
        let mut tags = Tags::new();
        for resolver in &plan.hooks.tags {
            if let Some(resolved) = resolver(output.frame(), output.context()) {
                tags = tags.merge(resolved);
            }
        }
        let span = tracing::info_span!(
            target: "pipeline",
            "run",
            pipeline = output.tag().pipeline(),
            uid = output.tag().uid(),
            author = output.tag().author(),
            tags = tags.iter().next().map(|_| tracing::field::display(&tags)),
            status = Empty,
            error = Empty,
        );
        let attached: Vec<_> = match plan.hooks.attached.get() {
            Some(attached) => {
                attached.read().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade).collect()
            }
            None => Vec::new(),
        };
        let observers = plan.hooks.observers.iter().chain(&attached);
        let observers = observers.filter_map(|observer| observer.run_started(output, &tags)).collect();
        Some(Arc::new(Self { span, observers }))
    }

    /// Awaits the run inside its span, and reports how it ended.
    pub async fn run(&self, run: impl Future<Output = Result<Output, RunError>>) -> Result<Output, RunError> {
        let mut guard = CompletionGuard::new(self, Observed::Run, self.span.clone());
        let result = run.instrument(self.span.clone()).await;
        let output = result.as_ref().unwrap_or_else(|error| error.output());
        guard.error = output.error().cloned();
        guard.status = match output.ending() {
            Ending::Failed => Status::Failed,
            Ending::Recovered => Status::Recovered,
            _ => Status::Done,
        };
        result
    }

    /// Opens the span of one call, which is reported when the returned guard is dropped.
    pub fn call<'a>(&'a self, call: &'a Call<'a>) -> CompletionGuard<'a> {
        macro_rules! span {
            ($name:literal) => {
                tracing::info_span!(
                    target: "pipeline",
                    parent: &self.span,
                    $name,
                    id = call.id(),
                    object = call.node.kind.map(|_| call.index),
                    status = Empty,
                    error = Empty,
                )
            };
        }
        let span = match call.node.spec.signature.family {
            Family::Initializer => span!("initializer"),
            Family::Step => span!("step"),
            Family::Sink => span!("sink"),
        };
        CompletionGuard::new(self, Observed::Call(call), span)
    }

    /// Awaits one attempt of a call, and reports how it ended.
    pub async fn attempt(
        &self,
        call: &Call<'_>,
        attempt: impl Future<Output = Result<Outcome, Error>>,
    ) -> Result<Outcome, Error> {
        let mut guard = CompletionGuard::new(self, Observed::Attempt(call), Span::none());
        let result = attempt.await;
        guard.error = result.as_ref().err().cloned();
        guard.status = if result.is_ok() { Status::Done } else { Status::Failed };
        result
    }
}

/// What a [`CompletionGuard`] reports on.
enum Observed<'a> {
    Run,
    Call(&'a Call<'a>),
    Attempt(&'a Call<'a>),
}

/// A run, a call or an attempt in progress. It reports when dropped, so that one that is cancelled is reported too.
pub(crate) struct CompletionGuard<'a> {
    telemetry: &'a RunTelemetry,
    observed: Observed<'a>,
    span: Span,
    started: Instant,
    status: Status,
    error: Option<Error>,
}

impl<'a> CompletionGuard<'a> {
    fn new(telemetry: &'a RunTelemetry, observed: Observed<'a>, span: Span) -> Self {
        Self { telemetry, observed, span, started: Instant::now(), status: Status::Cancelled, error: None }
    }

    /// Puts the call's attempts inside its span.
    pub fn around<F: Future>(&self, attempts: F) -> impl Future<Output = F::Output> + use<F> {
        attempts.instrument(self.span.clone())
    }

    /// Completes the call inside its span, and then reports it.
    pub fn complete(mut self, call: &Call<'_>, result: Result<Outcome, Error>) -> Result<Strategy, Error> {
        let original = result.as_ref().err().cloned();
        let concluded = self.span.in_scope(|| call.complete(result));
        self.status = call.cell().status();
        self.error = concluded.as_ref().err().cloned().or(original);
        concluded
    }
}

impl Drop for CompletionGuard<'_> {
    fn drop(&mut self) {
        let completion =
            Completion { status: self.status, elapsed: self.started.elapsed(), error: self.error.as_ref() };
        if !self.span.is_disabled() {
            self.span.record("status", debug(self.status));
            self.span.record("error", self.error.as_ref().map(ToString::to_string));
        }
        for observer in &self.telemetry.observers {
            contain(|| match self.observed {
                Observed::Attempt(call) => observer.attempt_ended(call, &completion),
                Observed::Call(call) => observer.call_ended(call, &completion),
                Observed::Run => observer.run_ended(&completion),
            });
        }
    }
}
