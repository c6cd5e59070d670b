//! The span and the observers of one run.

use std::sync::{Arc, PoisonError, Weak};

use tokio::time::Instant;
use tracing::field::{Empty, debug};
use tracing::{Instrument, Level, Span};

use super::{Completion, RunObserver, Tags};
use crate::core::error::contain;
use crate::core::run::Plan;
use crate::{Call, Ending, Error, Family, Outcome, Output, RunError, Status, Strategy};

pub(crate) struct Watch {
    span: Span,
    observers: Vec<Arc<dyn RunObserver>>,
}

impl Watch {
    #[inline]
    pub fn is_wanted(plan: &Plan) -> bool {
        !plan.hooks.observers.is_empty()
            || plan.hooks.guests.get().is_some()
            || tracing::span_enabled!(target: "pipeline", Level::INFO)
    }

    pub fn begin(plan: &Plan, output: &Output) -> Option<Arc<Self>> {
        if !Self::is_wanted(plan) {
            return None;
        }
        let resolved = plan.hooks.tags.iter().filter_map(|resolver| resolver(output.frame(), output.context()));
        let tags = resolved.fold(Tags::new(), Tags::merge);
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
        let guests = plan.hooks.guests.get().map(|guests| guests.read().unwrap_or_else(PoisonError::into_inner));
        let guests = Vec::from_iter(guests.iter().flat_map(|guests| guests.iter().filter_map(Weak::upgrade)));
        let observers = plan.hooks.observers.iter().chain(&guests);
        let observers = observers.filter_map(|observer| observer.run_started(output, &tags)).collect();
        Some(Arc::new(Self { span, observers }))
    }

    pub async fn run(&self, run: impl Future<Output = Result<Output, RunError>>) -> Result<Output, RunError> {
        let mut watched = Watched::new(self, Subject::Run, self.span.clone());
        let result = run.instrument(self.span.clone()).await;
        let output = result.as_ref().unwrap_or_else(|error| error.output());
        watched.error = output.error().cloned();
        watched.status = match output.ending() {
            Ending::Failed => Status::Failed,
            Ending::Recovered => Status::Recovered,
            _ => Status::Done,
        };
        result
    }

    pub fn call<'a>(&'a self, call: &'a Call<'a>) -> Watched<'a> {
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
        Watched::new(self, Subject::Call(call), span)
    }

    pub async fn attempt(
        &self,
        call: &Call<'_>,
        attempt: impl Future<Output = Result<Outcome, Error>>,
    ) -> Result<Outcome, Error> {
        let mut watched = Watched::new(self, Subject::Attempt(call), Span::none());
        let result = attempt.await;
        watched.error = result.as_ref().err().cloned();
        watched.status = if result.is_ok() { Status::Done } else { Status::Failed };
        result
    }
}

enum Subject<'a> {
    Run,
    Call(&'a Call<'a>),
    Attempt(&'a Call<'a>),
}

/// A run, a call or an attempt in progress. It reports when dropped, so that one that is cancelled is reported too.
pub(crate) struct Watched<'a> {
    watch: &'a Watch,
    subject: Subject<'a>,
    span: Span,
    started: Instant,
    status: Status,
    error: Option<Error>,
}

impl<'a> Watched<'a> {
    fn new(watch: &'a Watch, subject: Subject<'a>, span: Span) -> Self {
        Self { watch, subject, span, started: Instant::now(), status: Status::Cancelled, error: None }
    }

    pub fn around<F: Future>(&self, attempts: F) -> impl Future<Output = F::Output> + use<F> {
        attempts.instrument(self.span.clone())
    }

    pub fn conclude(mut self, call: &Call<'_>, result: Result<Outcome, Error>) -> Result<Strategy, Error> {
        let original = result.as_ref().err().cloned();
        let concluded = self.span.in_scope(|| call.conclude(result));
        self.status = call.cell().status();
        self.error = concluded.as_ref().err().cloned().or(original);
        concluded
    }
}

impl Drop for Watched<'_> {
    fn drop(&mut self) {
        let completion =
            Completion { status: self.status, elapsed: self.started.elapsed(), error: self.error.as_ref() };
        if !self.span.is_disabled() {
            self.span.record("status", debug(self.status));
            self.span.record("error", self.error.as_ref().map(ToString::to_string));
        }
        for observer in &self.watch.observers {
            contain(|| match self.subject {
                Subject::Attempt(call) => observer.attempt_ended(call, &completion),
                Subject::Call(call) => observer.call_ended(call, &completion),
                Subject::Run => observer.run_ended(&completion),
            });
        }
    }
}
