//! Makes a series of calls for one row, one after another. Every call of every run is made here, so this loop sets the
//! cost of a step, and each optional feature costs a call that does not use it one branch.
//!
//! The loop is one `async fn`, because a future for each call would cost about as much as the rest of the call.

use std::pin::pin;

use tokio::sync::SetOnce;

use super::Call;
use super::blocking::BlockingThread;
use super::next::Next;
use super::timer::CallClock;
use crate::core::execute::plan::{ComponentBody, PlanNode, SyncBody};
use crate::core::execute::run::{CompletionGuard, Run, in_span};
use crate::core::results::{CallRow, Error, Fault, RunFailure, Status, catch, catch_async};
use crate::core::signature::{Outcome, Strategy};

/// The reason why the remaining calls of a step or a run are not made.
pub(crate) enum EarlyEnd {
    /// Ends the calls of the current step for other objects. Later steps see that the run has stopped by themselves.
    Stop,
    Abort,
    Exit,
    Failed(Box<RunFailure>),
}

impl From<Box<RunFailure>> for EarlyEnd {
    fn from(failure: Box<RunFailure>) -> Self {
        Self::Failed(failure)
    }
}

/// The calls of some components for one row.
pub(crate) struct CallSeries<'a> {
    run: &'a Run,
    row: CallRow<'a>,
    /// The components whose calls have not been made yet.
    nodes: &'a [PlanNode],
    /// The signals of the earlier steps of a group, as in [`Call::earlier`].
    pub earlier: &'a [SetOnce<()>],
    /// What came of the first component's conditions, if the caller has tested them.
    pub checked: Option<Result<(), Error>>,
    pub clock: CallClock,
    /// The blocking thread of the latest call that has used one.
    pub thread: BlockingThread,
}

impl<'a> CallSeries<'a> {
    #[inline]
    pub fn new(run: &'a Run, row: CallRow<'a>, nodes: &'a [PlanNode], clock: CallClock) -> Self {
        Self { run, row, nodes, earlier: &[], checked: None, clock, thread: BlockingThread::default() }
    }

    /// Returns the series that has only this call, and no deadline.
    #[inline]
    pub fn of(call: Call<'a>) -> Self {
        Self::new(call.run, call.row, std::slice::from_ref(call.node), CallClock::default())
    }

    /// Makes the calls for as long as they are inline, which needs no future.
    #[inline(always)]
    pub fn run_inline(&mut self) -> Result<(), EarlyEnd> {
        let Some(first) = self.nodes.first() else { return Ok(()) };
        let mut call = Call { run: self.run, node: first, row: self.row, earlier: self.earlier };
        while let [node, rest @ ..] = self.nodes {
            let (ComponentBody::Sync(body), true) = (&node.spec.body, node.runs_inline) else { return Ok(()) };
            self.nodes = rest;
            call.node = node;
            let Some(checked) = self.admit(&call)? else { continue };
            if self.run.telemetry.is_none() {
                let result = checked.and_then(|()| catch(|| body.invoke(&call)));
                self.conclude(&call, result)?;
            } else {
                invoke_observed(&call, body, checked, &mut self.clock)?;
            }
        }
        Ok(())
    }

    /// Keeps the code of [`Self::run_inline`] out of the loop in [`Self::run`], which it would slow down.
    #[inline(never)]
    fn run_inline_apart(&mut self) -> Result<(), EarlyEnd> {
        self.run_inline()
    }

    /// Makes all the calls.
    pub async fn run(&mut self) -> Result<(), EarlyEnd> {
        #[cfg(feature = "__queue")]
        if let Some(resumer) = self.run.resumer() {
            return Box::pin(self.run_through(resumer)).await;
        }
        let Some(first) = self.nodes.first() else { return Ok(()) };
        let mut call = Call { run: self.run, node: first, row: self.row, earlier: self.earlier };
        while let [node, rest @ ..] = self.nodes {
            if node.runs_inline {
                self.run_inline_apart()?;
                continue;
            }
            self.nodes = rest;
            call.node = node;
            let Some(checked) = self.admit(&call)? else { continue };
            call.cell().set_status(Status::Running);

            if checked.is_ok()
                && node.is_bare_async
                && let ComponentBody::Async(body) = &node.spec.body
            {
                if self.run.telemetry.is_none() {
                    let result = catch_async(pin!(body.invoke(&call))).await;
                    self.conclude(&call, result)?;
                } else {
                    let mut guard = CompletionGuard::of_call(&call, &mut self.clock);
                    let result = in_span(Some(guard.span()), catch_async(pin!(body.invoke(&call)))).await;
                    guard.conclude(&call, result, &mut self.clock)?;
                }
                continue;
            }
            if self.thread.has_been_used() {
                self.thread = BlockingThread::default();
            }
            let guard = self.run.telemetry.as_ref().map(|_| CompletionGuard::of_call(&call, &mut self.clock));
            let span = guard.as_ref().map(CompletionGuard::span);
            let chain = Next::around_call(&call, &self.thread);
            let result = match (checked, node.wrappers.last()) {
                (Err(panic), _) => Err(panic),
                (Ok(()), None) => in_span(span, catch_async(pin!(call.invoke(&self.thread)))).await,
                (Ok(()), Some(outermost)) if outermost.profile.is_built_in() => {
                    in_span(span, catch_async(pin!(chain.run()))).await
                }
                (Ok(()), Some(_)) => in_span(span, catch_async(pin!(chain.start_outermost()))).await,
            };
            // An evaluator or handler that reads the run must see what it would see if the group ran in written order.
            if !self.earlier.is_empty() && (node.evaluates_with_run() || (result.is_err() && node.reads_run_on_error()))
            {
                Box::pin(call.earlier_steps()).await;
            }
            match guard {
                Some(mut guard) => guard.conclude(&call, result, &mut self.clock)?,
                None => self.conclude(&call, result)?,
            }
        }
        Ok(())
    }

    /// Hands each call that is due to the resumer of a resumable run.
    #[cfg(feature = "__queue")]
    #[cold]
    async fn run_through(&mut self, resumer: &dyn crate::core::execute::Resumer) -> Result<(), EarlyEnd> {
        for node in std::mem::take(&mut self.nodes) {
            let call = Call { run: self.run, node, row: self.row, earlier: self.earlier };
            if !call.is_due() {
                continue;
            }
            if self.clock.is_overdue() {
                return Err(RunFailure::of_run(Fault::DeadlineExceeded).into());
            }
            self.thread = BlockingThread::default();
            let result = resumer.call(call, &self.thread).await;
            self.clock.expire();
            apply_strategy(&call, result)?;
        }
        Ok(())
    }

    /// Decides whether a call is made. If a condition has panicked, the call consists of handling that error.
    #[inline(always)]
    fn admit(&mut self, call: &Call<'_>) -> Result<Option<Result<(), Error>>, EarlyEnd> {
        if !call.is_due() {
            return Ok(None);
        }
        if self.clock.is_overdue() {
            return Err(RunFailure::of_run(Fault::DeadlineExceeded).into());
        }
        if !call.node.is_conditional {
            return Ok(Some(Ok(())));
        }
        self.clock.expire();
        Ok(self.checked.take().or_else(|| match call.check_conditions() {
            Ok(is_due) => is_due.then_some(Ok(())),
            Err(panic) => Some(Err(panic)),
        }))
    }

    /// Completes a call that nothing observes, and acts on how it has ended.
    #[inline(always)]
    fn conclude(&mut self, call: &Call<'_>, result: Result<Outcome, Error>) -> Result<(), EarlyEnd> {
        self.clock.expire();
        match result {
            Ok(outcome) if call.try_complete_with(&outcome) => Ok(()),
            result => apply_strategy(call, call.complete(result)),
        }
    }
}

/// Makes an inline call inside its span, and reports it.
fn invoke_observed(
    call: &Call<'_>,
    body: &SyncBody,
    checked: Result<(), Error>,
    clock: &mut CallClock,
) -> Result<(), EarlyEnd> {
    let mut guard = CompletionGuard::of_call(call, clock);
    let result = checked.and_then(|()| guard.span().in_scope(|| catch(|| body.invoke(call))));
    guard.conclude(call, result, clock)
}

impl CompletionGuard<'_> {
    /// Completes an observed call, reports it, and acts on how it has ended.
    #[inline(always)]
    fn conclude(
        &mut self,
        call: &Call<'_>,
        result: Result<Outcome, Error>,
        clock: &mut CallClock,
    ) -> Result<(), EarlyEnd> {
        clock.expire();
        match result {
            Ok(outcome) if call.try_complete_with(&outcome) => {
                self.end(Status::Done, None, clock);
                Ok(())
            }
            result => apply_strategy(call, self.complete_with_handlers(call, result, clock)),
        }
    }
}

/// Acts on a call's strategy or error.
fn apply_strategy(call: &Call<'_>, result: Result<Strategy, Error>) -> Result<(), EarlyEnd> {
    match result {
        Ok(Strategy::Continue | Strategy::Skip) => {}
        Ok(Strategy::Discard) => call.row.deactivate(call.node.position),
        Ok(Strategy::Stop) => {
            call.frame().root().deactivate(call.node.position);
            if !call.node.pinned && call.node.kind.is_some() {
                return Err(EarlyEnd::Stop);
            }
        }
        Ok(Strategy::Abort) => return Err(EarlyEnd::Abort),
        Ok(Strategy::Exit) => return Err(EarlyEnd::Exit),
        Err(error) => return Err(RunFailure::of(call, error).into()),
    }
    Ok(())
}

impl EarlyEnd {
    /// Returns the failure of a sink's call, which has no other way to end early.
    pub fn into_failure(self) -> Box<RunFailure> {
        match self {
            Self::Failed(failure) => failure,
            _ => unreachable!("only a step has an evaluator"),
        }
    }
}

impl Call<'_> {
    /// Returns whether the call is to be made, as far as earlier strategies go.
    #[inline(always)]
    pub(crate) fn is_due(&self) -> bool {
        self.row.is_live_at(self.node.position) || self.node.runs_when_deactivated
    }
}
