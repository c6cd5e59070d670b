//! The parts of one call: its conditions, an attempt at its function, its error handlers and its evaluator.

use std::any::Any;

use super::Call;
use super::blocking::BlockingThread;
use crate::core::execute::plan::{ComponentBody, ComponentOrigin, ErrorHandler, Invocation, SyncBody, inline_or_box};
use crate::core::results::{Error, Fault, RunError, RunFailure, Status, WorkKind, catch};
use crate::core::signature::{Family, Outcome, Strategy};

impl Call<'_> {
    /// Returns whether the component's arm was chosen, and its conditions hold. If not, the call is marked as skipped.
    pub(crate) fn check_conditions(&self) -> Result<bool, Error> {
        let is_in_chosen_arm = self.node.arm.as_ref().is_none_or(|arm| {
            let row = if arm.is_chosen_per_object { self.row } else { self.frame().root() };
            row.cell(arm.column).single() == Some(&arm.index)
        });
        let conditions = &self.node.spec.options.conditions;
        let is_due = is_in_chosen_arm && catch(|| Ok(conditions.iter().all(|condition| (condition.test)(self))))?;
        if !is_due {
            self.cell().set_status(Status::Skipped);
        }
        Ok(is_due)
    }

    /// Starts one attempt, which fetches the arguments and calls the function, or joins a batch.
    #[inline(always)]
    pub(super) fn invoke<'b>(&'b self, thread: &'b BlockingThread) -> Invocation<'b> {
        match &self.node.spec.body {
            ComponentBody::Async(body) => body.invoke(self),
            _ => self.invoke_other(thread),
        }
    }

    /// Does the work of [`Self::invoke`] for all but an async function.
    fn invoke_other<'b>(&'b self, thread: &'b BlockingThread) -> Invocation<'b> {
        match (&self.node.spec.body, &self.node.batcher) {
            (_, Some(batcher)) => inline_or_box(batcher.join(self)),
            (ComponentBody::Sync(body), _) if self.node.blocks() => inline_or_box(self.invoke_blocking(body, thread)),
            (ComponentBody::Sync(body), _) => inline_or_box(async move { body.invoke(self) }),
            _ => unreachable!("an async function is called directly, and a batched one has a batcher"),
        }
    }

    /// Makes one attempt on a blocking thread.
    async fn invoke_blocking(&self, body: &SyncBody, thread: &BlockingThread) -> Result<Outcome, Error> {
        // A background call is already counted under its sink.
        let call = self.fork((!self.node.is_background()).then_some(self.node.position), WorkKind::GoesOn);
        let body = body.clone();
        let answer = thread.start(self, move || body.invoke(&call.borrow())).await;
        self.expect_answer(answer).wait().await
    }

    /// Completes a call that has succeeded with this outcome, if it only needs its status, and returns whether it did.
    /// Most calls end this way, and the others need [`Self::complete`].
    #[inline(always)]
    pub(crate) fn try_complete_with(&self, outcome: &Outcome) -> bool {
        let needs_only_status = outcome.is_empty() && self.node.needs_only_status;
        if needs_only_status {
            self.cell().set_status(Status::Done);
        }
        needs_only_status
    }

    /// Handles an error, evaluates and stores the value, and records the status.
    pub(crate) fn complete(&self, result: Result<Outcome, Error>) -> Result<Strategy, Error> {
        let options = &self.node.spec.options;
        let original = result.as_ref().err().cloned();
        if original.is_none() && self.node.can_be_undone {
            self.cell().mark_for_undo();
        }
        let ends_run = original.as_ref().is_some_and(|error| self.bypasses_handlers(error));
        let result = match result {
            Err(error) if !ends_run => ErrorHandler::chain(&options.handlers, error, self),
            other => other,
        };
        let stored = result.and_then(|outcome| catch(|| self.evaluate_and_store(outcome)));
        let (status, error) = match &stored {
            Ok(_) if original.is_none() => (Status::Done, None),
            Ok(_) => (Status::Recovered, original),
            Err(error) => (Status::Failed, Some(error.clone())),
        };
        // A sink's error is not kept in the cell, because it may hold this very run, which would then own itself.
        if let Some(error) = error
            && self.node.spec.signature.family != Family::Sink
        {
            self.cell().set_error(error);
        }
        self.cell().set_status(status);
        // A wiring fault is never a reason to discard: it would discard every object, and look like a run without any.
        let discards = |error: &Error| {
            options.discard_on_error && !ends_run && !error.is_snooze() && !error.fault().is_some_and(Fault::is_wiring)
        };
        match stored {
            Err(error) if discards(&error) => Ok(Strategy::Discard),
            other => other,
        }
    }

    /// Returns whether the error ends the run without a turn for the component's handlers.
    #[cold]
    fn bypasses_handlers(&self, error: &Error) -> bool {
        // A nested pipeline can notice the deadline first. That is still the end of this run, not the step's failure.
        let is_overdue = error.fault() == Some(&Fault::DeadlineExceeded) && self.run.is_overdue();
        // If this step's handlers took such an error, the job would complete and the nested recovery would never run.
        is_overdue || RunError::has_deferred_recovery(error)
    }

    /// Lets the evaluator see the outcome, and stores what is left of it.
    fn evaluate_and_store(&self, mut outcome: Outcome) -> Result<Strategy, Error> {
        let evaluator = self.node.spec.options.evaluator.as_ref();
        let strategy = match evaluator {
            None => Strategy::Continue,
            Some(evaluator) if self.node.can_be_undone => return self.evaluate_and_keep_for_undo(evaluator, outcome),
            Some(evaluator) => (evaluator.evaluate)(&mut outcome, self, None),
        };
        self.store(outcome)?;
        Ok(strategy)
    }

    /// Moves the outcome's value into the call's slot.
    pub(crate) fn store(&self, outcome: Outcome) -> Result<(), Error> {
        self.store_with(outcome, |value| self.cell().adopt(value))
    }

    /// Passes the outcome's value to `adopt`, which moves it into a slot of the component or else returns false.
    pub(crate) fn store_with(&self, outcome: Outcome, adopt: impl FnOnce(&mut dyn Any) -> bool) -> Result<(), Error> {
        let Some(mut returned) = outcome.into_boxed() else { return Ok(()) };
        let spec = &self.node.spec;
        let is_stored = match spec.returns.parts {
            Some(parts) => (parts.split)(&mut *returned).is_some_and(|elements| adopt(&mut Some(elements))),
            None => adopt(&mut *returned),
        };
        if is_stored {
            return Ok(());
        }
        let expected =
            if spec.origin == ComponentOrigin::Pipeline { "results".into() } else { spec.returns.value.to_string() };
        Err(Fault::WrongOutcomeType { component: self.id().to_owned(), expected }.into())
    }
}

impl RunFailure {
    /// Makes the failure of one call.
    #[cold]
    pub fn of(call: &Call<'_>, error: Error) -> Box<Self> {
        let mut failure = Self::of_run(error);
        failure.component = Some(call.tag().clone());
        failure.object_index = call.object_index();
        failure
    }
}
