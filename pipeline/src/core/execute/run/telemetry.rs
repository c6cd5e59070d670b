//! The span and the observers of one run.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::Instant;
use tracing::Span;
use tracing::field::{Empty, debug};

use super::Run;
use super::observer::{Completion, Observer, RunObserver, Tags};
use crate::core::base::contain;
use crate::core::execute::call::{Call, CallClock};
use crate::core::results::{Ending, Error, Output, Status};
use crate::core::signature::{Family, Outcome, Strategy};

/// The span and the observers of a run that something observes.
pub(crate) struct RunTelemetry {
    span: Span,
    /// Whether a subscriber wanted spans when the run started. Otherwise the calls open none.
    has_spans: bool,
    observers: ShortList<Arc<dyn RunObserver>>,
    /// Whether any of the observers wants to hear of attempts.
    reports_attempts: bool,
    /// Whether a call has been dropped because its job leaves the worker to wait.
    is_suspended: AtomicBool,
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
            tags = (!tags.is_empty()).then(|| tracing::field::display(&tags)),
            status = Empty,
            error = Empty,
        );
        let attached: ShortList<Arc<dyn Observer>> = run.in_flight.attached_observers();
        let enabled = plan.hooks.observers.iter().filter(|observer| observer.is_enabled());
        let observers: ShortList<_> =
            enabled.chain(attached.iter()).filter_map(|observer| observer.run_started(output, &tags)).collect();
        let reports_attempts = observers.iter().any(|observer| observer.wants_attempts());
        let has_spans = !span.is_disabled() || tracing::span_enabled!(target: "pipeline", tracing::Level::INFO);
        Arc::new(Self { span, has_spans, observers, reports_attempts, is_suspended: AtomicBool::new(false) })
    }

    /// Calls `tell` with each observer, and contains its panics.
    #[inline]
    fn tell_observers(&self, tell: impl Fn(&dyn RunObserver)) {
        for observer in self.observers.first.iter().flatten() {
            contain(|| tell(&**observer));
        }
        for observer in &self.observers.rest {
            contain(|| tell(&**observer));
        }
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

/// A list that needs no allocation for its first two items, which is enough for metrics and a dashboard.
struct ShortList<T> {
    first: [Option<T>; 2],
    rest: Vec<T>,
}

impl<T> ShortList<T> {
    fn is_empty(&self) -> bool {
        self.first[0].is_none()
    }

    fn iter(&self) -> impl Iterator<Item = &T> {
        self.first.iter().flatten().chain(&self.rest)
    }
}

impl<T> Default for ShortList<T> {
    fn default() -> Self {
        Self { first: [None, None], rest: Vec::new() }
    }
}

impl<T> FromIterator<T> for ShortList<T> {
    #[inline]
    fn from_iter<Items: IntoIterator<Item = T>>(items: Items) -> Self {
        let mut list = Self::default();
        items.into_iter().for_each(|item| match &mut list.first {
            [vacant @ None, _] | [_, vacant @ None] => *vacant = Some(item),
            _ => list.rest.push(item),
        });
        list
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
    let started = calls.iter().any(Call::has_observed_attempts).then(Instant::now);
    let mut guard = AttemptGuard { calls, started };
    let result = attempt.await;
    guard.report(if result.is_ok() { Status::Done } else { Status::Failed }, result.as_ref().err());
    result
}

/// An attempt in progress. If it is dropped before its end, it is reported as cancelled.
struct AttemptGuard<'a> {
    calls: &'a [Call<'a>],
    /// When the attempt started. It is `None` if no observer is waiting to hear of the attempt's end.
    started: Option<Instant>,
}

impl AttemptGuard<'_> {
    fn report(&mut self, status: Status, error: Option<&Error>) {
        let Some(started) = self.started.take() else { return };
        let ended_at = Instant::now();
        let completion = Completion { status, elapsed: ended_at - started, error, ended_at };
        for call in self.calls.iter().filter(|call| call.has_observed_attempts()) {
            call.telemetry().tell_observers(|observer| observer.attempt_ended(call, &completion));
        }
    }
}

impl Drop for AttemptGuard<'_> {
    fn drop(&mut self) {
        self.report(Status::Cancelled, None);
    }
}

impl<'a> Call<'a> {
    /// Returns whether the observers hear of each attempt of this call. A batch reports the attempts of its members.
    #[inline]
    pub(crate) fn reports_attempts(&self) -> bool {
        self.has_observed_attempts() && self.node.batcher.is_none()
    }

    /// Returns whether the component has wrappers, and an observer of the run wants to hear of attempts.
    #[inline]
    fn has_observed_attempts(&self) -> bool {
        self.run.telemetry.as_ref().is_some_and(|telemetry| telemetry.reports_attempts)
            && !self.node.spec.options.wrappers.is_empty()
    }

    #[inline]
    fn telemetry(&self) -> &'a RunTelemetry {
        self.run.telemetry.as_deref().expect("only the calls of an observed run are reported")
    }
}

/// A run or a call in progress. If it is dropped before its end, it is reported as cancelled.
pub(crate) struct CompletionGuard<'a> {
    telemetry: &'a RunTelemetry,
    /// The call, or `None` if the guard is that of the run.
    call: Option<&'a Call<'a>>,
    /// The call's span, if the run has spans.
    call_span: Option<Span>,
    /// When it started. The clock is read only if there are observers, since spans keep their own time.
    started: Option<Instant>,
    has_ended: bool,
}

impl<'a> CompletionGuard<'a> {
    pub(super) fn of_run(telemetry: &'a RunTelemetry, clock: &mut CallClock) -> Self {
        Self::new(telemetry, None, clock)
    }

    /// Opens the span of a call in an observed run.
    #[inline(always)]
    pub fn of_call(call: &'a Call<'a>, clock: &mut CallClock) -> Self {
        let mut guard = Self::new(call.telemetry(), Some(call), clock);
        if guard.telemetry.has_spans {
            guard.call_span = Some(guard.telemetry.span_of(call));
        }
        guard
    }

    #[inline(always)]
    fn new(telemetry: &'a RunTelemetry, call: Option<&'a Call<'a>>, clock: &mut CallClock) -> Self {
        let started = (!telemetry.observers.is_empty()).then(|| clock.now());
        Self { telemetry, call, call_span: None, started, has_ended: false }
    }

    /// Returns the span of the run or the call. In a run without spans, that is the run's disabled one.
    #[inline]
    pub fn span(&self) -> &Span {
        self.call_span.as_ref().unwrap_or(&self.telemetry.span)
    }

    /// Completes and reports a call that has an error, an evaluator or a value to store. Its handlers and its evaluator
    /// run inside its span.
    pub fn complete_with_handlers(
        &mut self,
        call: &Call<'_>,
        result: Result<Outcome, Error>,
        clock: &mut CallClock,
    ) -> Result<Strategy, Error> {
        let original = result.as_ref().err().cloned();
        let concluded = self.span().in_scope(|| call.complete(result));
        self.end(call.cell().status(), concluded.as_ref().err().or(original.as_ref()), clock);
        concluded
    }

    /// Reports how the run ended.
    pub(super) fn end_run(mut self, output: &Output, clock: &mut CallClock) {
        let status = match output.ending() {
            Ending::Failed => Status::Failed,
            Ending::Recovered => Status::Recovered,
            _ => Status::Done,
        };
        self.end(status, output.error(), clock);
    }

    /// Reports a run or a call that is dropped before its end. A run is dropped after its calls.
    #[cold]
    fn end_dropped(&mut self) {
        #[cfg(feature = "__queue")]
        if self.call.and_then(|call| call.run.resumer()).is_some_and(|resumer| resumer.is_suspending()) {
            self.telemetry.is_suspended.store(true, Relaxed);
        }
        let status = if self.telemetry.is_suspended.load(Relaxed) { Status::Running } else { Status::Cancelled };
        self.end(status, None, &mut CallClock::default());
    }

    /// Reports how the run or the call has ended.
    pub fn end(&mut self, status: Status, error: Option<&Error>, clock: &mut CallClock) {
        self.has_ended = true;
        // Recording a field costs a subscriber about as much as opening the span, so success goes without saying.
        if status != Status::Done && !self.span().is_disabled() {
            record_ending(self.span(), status, error);
        }
        let Some(started) = self.started else { return };
        let ended_at = clock.now();
        let completion = Completion { status, elapsed: ended_at - started, error, ended_at };
        self.telemetry.tell_observers(|observer| match self.call {
            Some(call) => observer.call_ended(call, &completion),
            None => observer.run_ended(&completion),
        });
        // An observer may be slow, and no call must start after the deadline.
        if clock.deadline.is_some() {
            clock.expire();
        }
    }
}

#[cold]
fn record_ending(span: &Span, status: Status, error: Option<&Error>) {
    span.record("status", debug(status));
    span.record("error", error.map(ToString::to_string));
}

impl Drop for CompletionGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.has_ended {
            self.end_dropped();
        }
    }
}
