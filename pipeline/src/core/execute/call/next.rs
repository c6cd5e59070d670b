//! The chain through which a call, or a batch, passes its wrappers.

use std::any::Any;
use std::fmt;
use std::pin::pin;
use std::time::Duration;

use tokio::time::Instant;

use super::Call;
use super::blocking::BlockingThread;
use super::timer::Timer;
use super::wrapper::{AfterFailure, WrapperEntry, WrapperFuture, WrapperProfile};
use crate::core::execute::batch::BatchCall;
use crate::core::execute::plan::{Invocation, inline_or_box};
use crate::core::execute::run::observe_attempt;
use crate::core::lineage::ComponentTag;
use crate::core::results::{Context, Error, Fault, Results, catch_async};
use crate::core::signature::Outcome;

/// The rest of a call as a [`Wrapper`](crate::Wrapper) sees it: the wrappers inside that wrapper, and then the
/// component.
///
/// Around a [batched](crate::Batch) component, it stands for the whole batch. A batch belongs to no single run, so it
/// has a tag of its own, an empty context, and no input, object or results.
#[derive(Clone, Copy)]
pub struct Next<'a> {
    target: Target<'a>,
    pub(crate) thread: &'a BlockingThread,
    /// The wrappers that are left, innermost first.
    wrappers: &'a [WrapperEntry],
}

/// What the innermost wrapper calls.
#[derive(Clone, Copy)]
enum Target<'a> {
    Call(&'a Call<'a>),
    Batch(&'a BatchCall<'a>),
}

impl<'a> Next<'a> {
    /// Returns the whole chain of a call's wrappers.
    #[inline]
    pub(crate) fn around_call(call: &'a Call<'a>, thread: &'a BlockingThread) -> Self {
        Self { target: Target::Call(call), thread, wrappers: &call.node.wrappers }
    }

    /// Starts the outermost wrapper in a future that has room for the rest of the chain.
    #[inline]
    pub(super) fn start_outermost(self) -> WrapperFuture<'a> {
        let (outermost, wrappers) = self.wrappers.split_last().expect("the component has a wrapper");
        outermost.wrapper.around_outermost(Self { wrappers, ..self })
    }

    /// Returns the whole chain of a batch's wrappers.
    pub(crate) fn around_batch(
        batch: &'a BatchCall<'a>,
        wrappers: &'a [WrapperEntry],
        thread: &'a BlockingThread,
    ) -> Self {
        Self { target: Target::Batch(batch), thread, wrappers }
    }

    /// Makes one attempt. If an earlier attempt is still on its blocking thread, this waits for it first.
    ///
    /// # Errors
    ///
    /// Returns the error of the component or of an inner wrapper. A panic is returned as [`Fault::Panicked`].
    #[inline]
    pub fn run(mut self) -> impl Future<Output = Result<Outcome, Error>> + Send + use<'a> {
        // The commonest wrappers need no futures of their own.
        let retry = self.take_wrapper(|profile| profile.after_failure.as_deref());
        self.attempt(None, retry)
    }

    /// Makes one attempt, and leaves its failure to `retry`. The attempt fails with [`Fault::TimedOut`] if it is still
    /// waiting after `limit`. Without a limit, that of a `Timeout` which comes next is used.
    pub(crate) async fn attempt(
        mut self,
        limit: Option<Duration>,
        retry: Option<&'a dyn AfterFailure>,
    ) -> Result<Outcome, Error> {
        let inside_retry = self.wrappers;
        let limit = limit.or_else(|| self.take_wrapper(|profile| profile.time_limit));
        if self.thread.has_been_used() {
            Box::pin(self.thread.wait_until_idle()).await;
        }
        if self.wrappers.is_empty()
            && self.keyed_call().node.can_be_undone
            && let Some(outcome) = Box::pin(self.late_success()).await
        {
            return Ok(outcome);
        }
        let error = {
            let timer = pin!(Timer::new(limit.and_then(|limit| Instant::now().checked_add(limit))));
            match timer.limit(catch_async(pin!(self.start()))).await {
                Some(Ok(outcome)) => return Ok(outcome),
                Some(Err(error)) => error,
                None => Fault::TimedOut { after: limit.unwrap_or_default() }.into(),
            }
        };
        match retry {
            Some(retry) => catch_async(retry.after_failure(Self { wrappers: inside_retry, ..self }, error)).await,
            None => Err(error),
        }
    }

    /// Waits for an earlier attempt that has gone on after its timeout, and returns its outcome if it has succeeded.
    async fn late_success(self) -> Option<Outcome> {
        match self.target {
            Target::Call(call) => call.late_success().await,
            Target::Batch(batch) => batch.late_success().await,
        }
    }

    /// Removes the next wrapper if `pick` finds something in its profile, and returns that.
    #[inline]
    fn take_wrapper<T>(&mut self, pick: impl FnOnce(&'a WrapperProfile) -> Option<T>) -> Option<T> {
        let (outermost, wrappers) = self.wrappers.split_last()?;
        let picked = pick(&outermost.profile)?;
        self.wrappers = wrappers;
        Some(picked)
    }

    /// Starts the next wrapper, or an attempt at the component if no wrapper is left.
    #[inline]
    fn start(self) -> Invocation<'a> {
        match (self.wrappers, self.target) {
            ([wrappers @ .., outermost], _) => outermost.wrapper.around_inner(Self { wrappers, ..self }),
            ([], Target::Call(call)) if call.reports_attempts() => {
                inline_or_box(
                    async move { observe_attempt(&[*call], catch_async(pin!(call.invoke(self.thread)))).await },
                )
            }
            ([], Target::Call(call)) => call.invoke(self.thread),
            ([], Target::Batch(batch)) => inline_or_box(observe_attempt(&batch.members, batch.invoke(self.thread))),
        }
    }

    /// Returns the call's tag, which is the same for all attempts.
    pub fn tag(self) -> &'a ComponentTag {
        match self.target {
            Target::Call(call) => call.tag(),
            Target::Batch(batch) => batch.tag(),
        }
    }

    /// Returns the number of members, if the call is that of a batch.
    pub fn batch_size(self) -> Option<usize> {
        match self.target {
            Target::Call(_) => None,
            Target::Batch(batch) => Some(batch.members.len()),
        }
    }

    /// Returns the run's context.
    pub fn context(self) -> &'a Context {
        static EMPTY: Context = Context::new();
        self.single_call("context").map_or(&EMPTY, Call::context)
    }

    /// Returns the run's input. `I` is the pipeline's own input type.
    ///
    /// # Errors
    ///
    /// Fails if the input is not an `I`, or the call is that of a batch.
    pub fn input<I: Any>(self) -> Result<&'a I, Error> {
        self.single_call("input")?.input()
    }

    /// Returns the object that the call is for.
    ///
    /// # Errors
    ///
    /// Fails if the call has no object, or it is not a `T`.
    pub fn object<T: Any>(self) -> Result<&'a T, Error> {
        self.single_call("object")?.object()
    }

    /// Returns the results so far.
    ///
    /// # Errors
    ///
    /// Fails unless a wrapper of the component says that it [reads results](crate::Wrapper::reads_results).
    pub fn results(self) -> Result<Results, Error> {
        let call = self.single_call("results")?;
        if !call.node.has_reading_wrapper() {
            return Err(Error::permanent("a wrapper that reads results must return true from `reads_results`"));
        }
        Ok(call.results())
    }

    /// Returns the call from which a keyed wrapper takes its key. All members of a batch have the same key.
    pub(crate) fn keyed_call(self) -> &'a Call<'a> {
        match self.target {
            Target::Call(call) => call,
            Target::Batch(batch) => batch.keyed_member(),
        }
    }

    /// Returns the call, or an error that says that a batch does not have what is `wanted`.
    fn single_call(self, wanted: &str) -> Result<&'a Call<'a>, Error> {
        match self.target {
            Target::Call(call) => Ok(call),
            Target::Batch(batch) => Err(Error::permanent(format!(
                "a wrapper of `{}` asks for the {wanted}, but it stands around a batch, which serves many runs",
                batch.members[0].id()
            ))),
        }
    }
}

impl fmt::Debug for Next<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Next").field(self.tag()).finish()
    }
}
