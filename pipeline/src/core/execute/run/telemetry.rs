//! The span and the observers of one run.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;

use tokio::time::Instant;
use tracing::Span;
use tracing::field::{Empty, debug};

use super::Run;
use super::observer::{Completion, RunObserver, Tags};
use crate::core::base::contain;
use crate::core::execute::call::{Call, CallClock};
use crate::core::results::{Ending, Error, Output, Status};
use crate::core::signature::{Family, Outcome, Strategy};

/// The span and the observers of a run that something observes.
pub(crate) struct RunTelemetry {
    span: Span,
    observers: Vec<Arc<dyn RunObserver>>,
}

impl RunTelemetry {
    /// Resolves the run's tags, opens its span and tells the observers.
    pub fn begin(run: &Run) -> Arc<Self> {
        let plan = run.plan();
        let output = &run.output;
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
        let mut observers = Vec::new();
        for observer in &plan.hooks.observers {
            observers.extend(observer.run_started(output, &tags));
        }
        for observer in run.in_flight.attached_observers() {
            observers.extend(observer.run_started(output, &tags));
        }
        Arc::new(Self { span, observers })
    }

    /// Opens the span of one call.
    fn span_of(&self, call: &Call<'_>) -> Span {
        macro_rules! span {
            ($name:literal) => {
                tracing::info_span!(
                    target: "pipeline",
                    parent: &self.span,
                    $name,
                    id = call.id(),
                    object = call.object_index(),
                    status = Empty,
                    error = Empty,
                )
            };
        }
        match call.node.spec.signature.family {
            Family::Initializer => span!("initializer"),
            Family::Step => span!("step"),
            Family::Sink => span!("sink"),
        }
    }
}

/// Polls a future inside a span, if there is one. Unlike `Instrument`, it does not enter the span once more to drop
/// the future.
#[inline]
pub(crate) fn in_span<F: Future + Unpin>(span: Option<&Span>, mut future: F) -> impl Future<Output = F::Output> {
    poll_fn(move |context| {
        let _entered = span.map(Span::enter);
        Pin::new(&mut future).poll(context)
    })
}

/// Awaits one attempt that serves these calls, and reports how it ended to the observers of each.
pub(crate) async fn observe_attempt(
    calls: &[Call<'_>],
    attempt: impl Future<Output = Result<Outcome, Error>>,
) -> Result<Outcome, Error> {
    let clock = &mut CallClock::default();
    let observed = calls.iter().filter(|call| call.has_observers() && !call.node.spec.options.wrappers.is_empty());
    let guards: Vec<_> = observed.map(|call| CompletionGuard::of_attempt(call, clock)).collect();
    let result = attempt.await;
    clock.expire();
    for guard in guards {
        guard.end(if result.is_ok() { Status::Done } else { Status::Failed }, result.as_ref().err(), clock);
    }
    result
}

impl<'a> Call<'a> {
    /// Returns whether the observers hear of each attempt of this call. A batch reports the attempts of its members.
    #[inline]
    pub(crate) fn reports_attempts(&self) -> bool {
        self.has_observers() && self.node.batcher.is_none()
    }

    #[inline]
    fn has_observers(&self) -> bool {
        self.run.telemetry.as_ref().is_some_and(|telemetry| !telemetry.observers.is_empty())
    }

    fn telemetry(&self) -> &'a RunTelemetry {
        self.run.telemetry.as_deref().expect("only the calls of an observed run are reported")
    }
}

/// What a [`CompletionGuard`] reports on.
enum Observed<'a> {
    Run,
    Call(&'a Call<'a>, Span),
    Attempt(&'a Call<'a>),
}

/// A run, a call or an attempt in progress. If it is dropped before its end, it is reported as cancelled.
pub(crate) struct CompletionGuard<'a> {
    telemetry: &'a RunTelemetry,
    observed: Observed<'a>,
    /// When it started. The clock is read only if there are observers, since spans keep their own time.
    started: Option<Instant>,
    has_ended: bool,
}

impl<'a> CompletionGuard<'a> {
    pub(super) fn of_run(telemetry: &'a RunTelemetry, clock: &mut CallClock) -> Self {
        Self::new(telemetry, Observed::Run, clock)
    }

    /// Opens the span of a call in an observed run.
    pub fn of_call(call: &'a Call<'a>, clock: &mut CallClock) -> Self {
        Self::new(call.telemetry(), Observed::Call(call, call.telemetry().span_of(call)), clock)
    }

    fn of_attempt(call: &'a Call<'a>, clock: &mut CallClock) -> Self {
        Self::new(call.telemetry(), Observed::Attempt(call), clock)
    }

    fn new(telemetry: &'a RunTelemetry, observed: Observed<'a>, clock: &mut CallClock) -> Self {
        let started = (!telemetry.observers.is_empty()).then(|| clock.now());
        Self { telemetry, observed, started, has_ended: false }
    }

    /// Returns the span of the run or the call.
    pub fn span(&self) -> &Span {
        match &self.observed {
            Observed::Call(_, span) => span,
            Observed::Run | Observed::Attempt(_) => &self.telemetry.span,
        }
    }

    /// Completes the call, and then reports it. Its handlers and its evaluator run inside its span.
    pub fn complete(
        self,
        call: &Call<'_>,
        result: Result<Outcome, Error>,
        clock: &mut CallClock,
    ) -> Result<Strategy, Error> {
        let original = result.as_ref().err().cloned();
        let concluded = match &result {
            Ok(outcome) if call.is_complete_with(outcome) => {
                call.cell().set_status(Status::Done);
                Ok(Strategy::Continue)
            }
            _ => self.span().in_scope(|| call.complete(result)),
        };
        clock.expire();
        self.end(call.cell().status(), concluded.as_ref().err().or(original.as_ref()), clock);
        concluded
    }

    /// Reports how the run ended.
    pub(super) fn end_run(self, output: &Output, clock: &mut CallClock) {
        let status = match output.ending() {
            Ending::Failed => Status::Failed,
            Ending::Recovered => Status::Recovered,
            _ => Status::Done,
        };
        self.end(status, output.error(), clock);
    }

    fn end(mut self, status: Status, error: Option<&Error>, clock: &mut CallClock) {
        self.has_ended = true;
        self.report(status, error, clock);
    }

    fn report(&self, status: Status, error: Option<&Error>, clock: &mut CallClock) {
        // Recording a field costs a subscriber about as much as opening the span, so success goes without saying.
        if status != Status::Done && !matches!(self.observed, Observed::Attempt(_)) && !self.span().is_disabled() {
            self.span().record("status", debug(status));
            self.span().record("error", error.map(ToString::to_string));
        }
        let Some(started) = self.started else { return };
        let completion = Completion { status, elapsed: clock.now() - started, error };
        for observer in &self.telemetry.observers {
            contain(|| match self.observed {
                Observed::Attempt(call) => observer.attempt_ended(call, &completion),
                Observed::Call(call, _) => observer.call_ended(call, &completion),
                Observed::Run => observer.run_ended(&completion),
            });
        }
    }
}

impl Drop for CompletionGuard<'_> {
    fn drop(&mut self) {
        if !self.has_ended {
            self.report(Status::Cancelled, None, &mut CallClock::default());
        }
    }
}
