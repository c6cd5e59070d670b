//! The options of a component, with their types erased.

use std::borrow::Cow;
use std::sync::Arc;

use super::handoff::Handoff;
use super::spec::ComponentSpec;
use crate::core::base::AnyValue;
use crate::core::execute::batch::BatchOptions;
use crate::core::execute::call::{Call, KeyFn, WrapperEntry};
use crate::core::results::{Error, catch};
use crate::core::signature::shape::{Shape, SkippedResults};
use crate::core::signature::{Outcome, Parameter, Strategy};

/// The options of one component. Most fields are set by the method of [`IntoComponent`](crate::IntoComponent) with a
/// similar name.
#[derive(Clone, Default)]
pub(crate) struct ComponentOptions {
    pub id: Option<Cow<'static, str>>,
    pub name: Option<Cow<'static, str>>,
    pub conditions: Vec<CallCondition>,
    /// The wrappers, innermost first.
    pub wrappers: Vec<WrapperEntry>,
    pub handlers: Vec<ErrorHandler>,
    pub evaluator: Option<Evaluator>,
    pub batch: BatchOptions,
    /// The sink that undoes the step. `build()` makes it a component of its own.
    pub undo: Option<Box<ComponentSpec>>,
    pub handoff: Option<Arc<dyn Handoff>>,
    pub resume: ResumeOptions,
    /// A handler that is called when the pipeline has closed, before the pipeline's own on-close handlers.
    pub on_close: Option<Arc<dyn Fn() + Send + Sync>>,
    pub pinned: Option<bool>,
    pub background: Option<bool>,
    pub side_by_side: Option<usize>,
    pub in_order: bool,
    pub blocking: bool,
    pub discard_on_error: bool,
}

/// How a resumable run treats a component. The core holds the codecs for the job queue, and does not look inside them.
#[derive(Clone, Default)]
pub(crate) struct ResumeOptions {
    /// Saves and restores the component's results, if their type allows that.
    pub codec: Option<Arc<AnyValue>>,
    /// Like `codec`, for the object that the component takes.
    pub object_codec: Option<Arc<AnyValue>>,
    /// Whether the results are made again instead of being saved.
    pub is_rerun: bool,
    /// The ids that the component has had, oldest first.
    pub former_ids: Vec<Cow<'static, str>>,
}

/// An evaluator with its result type erased. It removes the results that it skips from the outcome, and adds them to
/// the list if it is given one.
type EvaluateFn = dyn Fn(&mut Outcome, &Call<'_>, Option<&mut SkippedResults>) -> Strategy + Send + Sync;
/// A condition with the type that it tests erased.
type ConditionFn = dyn Fn(&Call<'_>) -> bool + Send + Sync;
/// An error handler with the type that it recovers with erased.
type RecoverFn = dyn Fn(Error, &Call<'_>) -> Result<Outcome, Error> + Send + Sync;

/// A test that must hold for the component to be called.
#[derive(Clone)]
pub(crate) struct CallCondition {
    /// The value that the test looks at, which is wired like an argument. It is `None` for a test of the context.
    pub reads: Option<Parameter>,
    pub test: Arc<ConditionFn>,
}

/// A function that may recover from a component's error.
#[derive(Clone)]
pub(crate) struct ErrorHandler {
    /// Whether the handler is given the [`Call`]. In a group, it must then wait for the earlier steps.
    pub reads_run: bool,
    pub recover: Arc<RecoverFn>,
}

/// A function that looks at a step's outcome and decides how the run goes on.
#[derive(Clone)]
pub(crate) struct Evaluator {
    /// Whether the evaluator is given the [`Call`]. In a group, it must then wait for the earlier steps.
    pub reads_run: bool,
    pub evaluate: Arc<EvaluateFn>,
}

impl Evaluator {
    pub fn new<S: Shape>(
        reads_run: bool,
        evaluate: impl Fn(&S::Item, &Call<'_>) -> Strategy + Send + Sync + 'static,
    ) -> Self {
        Self {
            reads_run,
            evaluate: Arc::new(move |outcome, call, skipped| {
                S::evaluate(outcome, |item| evaluate(item, call), skipped)
            }),
        }
    }
}

impl ErrorHandler {
    /// Passes the error from one handler to the next, until one recovers.
    pub fn chain(handlers: &[Self], mut error: Error, call: &Call<'_>) -> Result<Outcome, Error> {
        for handler in handlers {
            if error.is_snooze() {
                break;
            }
            match catch(|| (handler.recover)(error, call)) {
                Ok(outcome) => return Ok(outcome),
                Err(next) => error = next,
            }
        }
        Err(error)
    }

    pub fn new<T: Send + Sync + 'static>(
        reads_run: bool,
        recover: impl Fn(Error, &Call<'_>) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Self {
        Self { reads_run, recover: Arc::new(move |error, call| recover(error, call).map(Outcome::new)) }
    }
}

impl ComponentOptions {
    /// Returns the key functions of the batches and of the wrappers.
    pub fn keys(&self) -> impl Iterator<Item = &KeyFn> {
        self.batch.keys.iter().chain(self.wrappers.iter().filter_map(|entry| entry.profile.key.as_ref()))
    }

    /// Returns these options, with `fallback` filling in what they leave unset.
    pub fn over(self, fallback: Self) -> Self {
        fn either<T>(first: Vec<T>, second: Vec<T>) -> Vec<T> {
            if first.is_empty() { second } else { first }
        }
        // A condition replaces only one that tests the same thing.
        let subject = |condition: &CallCondition| condition.reads.map(|reads| (reads.source, reads.ty));
        let mut kept = fallback.conditions;
        kept.retain(|fallback| self.conditions.iter().all(|own| subject(own) != subject(fallback)));
        Self {
            id: self.id.or(fallback.id),
            name: self.name.or(fallback.name),
            conditions: kept.into_iter().chain(self.conditions).collect(),
            wrappers: either(self.wrappers, fallback.wrappers),
            handlers: either(self.handlers, fallback.handlers),
            evaluator: self.evaluator.or(fallback.evaluator),
            batch: BatchOptions {
                size: self.batch.size.or(fallback.batch.size),
                timeout: self.batch.timeout.or(fallback.batch.timeout),
                keys: either(self.batch.keys, fallback.batch.keys),
            },
            undo: self.undo.or(fallback.undo),
            handoff: self.handoff.or(fallback.handoff),
            resume: ResumeOptions {
                codec: self.resume.codec.or(fallback.resume.codec),
                object_codec: self.resume.object_codec.or(fallback.resume.object_codec),
                is_rerun: self.resume.is_rerun || fallback.resume.is_rerun,
                former_ids: either(self.resume.former_ids, fallback.resume.former_ids),
            },
            on_close: self.on_close.or(fallback.on_close),
            pinned: self.pinned.or(fallback.pinned),
            background: self.background.or(fallback.background),
            side_by_side: self.side_by_side.or(fallback.side_by_side),
            in_order: self.in_order || fallback.in_order,
            blocking: self.blocking || fallback.blocking,
            discard_on_error: self.discard_on_error || fallback.discard_on_error,
        }
    }
}
