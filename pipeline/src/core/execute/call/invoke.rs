//! Takes one call through its conditions, its wrappers, the function, its error handlers and its evaluator.

use super::Call;
use super::blocking::BlockingThread;
use super::wrapper::Next;
use crate::core::execute::plan::{ComponentBody, ErrorHandler, PlanNode};
use crate::core::execute::run::Run;
use crate::core::results::{Error, Fault, RunError, RunFailure, Status, catch, catch_async};
use crate::core::signature::{Family, Outcome, Product, Strategy};

impl Run {
    /// Calls [plain](PlanNode::is_plain) components up to the first async one, and returns the nodes that are left.
    #[inline]
    pub fn call_while_sync<'a>(&self, mut nodes: &'a [PlanNode]) -> Result<&'a [PlanNode], Box<RunFailure>> {
        let row = &self.output.frame().root;
        while let [node, rest @ ..] = nodes
            && let ComponentBody::Sync(body) = &node.spec.body
        {
            let call = Call { run: self, node, row, index: 0, earlier: &[] };
            call.complete(catch(|| body.invoke(&call))).map_err(|error| RunFailure::of(&call, error))?;
            nodes = rest;
        }
        Ok(nodes)
    }
}

impl Call<'_> {
    /// Makes the call if its conditions hold, and returns how the run goes on.
    pub(crate) async fn execute(&self) -> Result<Strategy, Error> {
        match self.check_conditions() {
            Ok(false) => Ok(Strategy::Continue),
            checked => self.execute_checked(checked.err(), &BlockingThread::default()).await,
        }
    }

    /// Tests the conditions, and marks the call as running or skipped. A condition's panic is returned as the call's
    /// error.
    #[inline]
    pub(crate) fn check_conditions(&self) -> Result<bool, Error> {
        let conditions = &self.node.spec.options.conditions;
        let is_due = conditions.is_empty() || catch(|| Ok(conditions.iter().all(|condition| (condition.test)(self))))?;
        self.cell().set_status(if is_due { Status::Running } else { Status::Skipped });
        Ok(is_due)
    }

    /// Does all that follows [`Self::check_conditions`]. If a condition panicked, `condition_error` goes to the
    /// handlers and the function is not called.
    pub(crate) async fn execute_checked(
        &self,
        condition_error: Option<Error>,
        thread: &BlockingThread,
    ) -> Result<Strategy, Error> {
        let guard = self.run.telemetry.as_ref().map(|telemetry| telemetry.call(self));
        let attempt = async {
            match condition_error {
                Some(error) => Err(error),
                None if self.node.spec.options.wrappers.is_empty() => self.invoke(thread).await,
                None => Next::outermost(self, thread).run().await,
            }
        };
        let result = match &guard {
            Some(guard) => guard.around(attempt).await,
            None => attempt.await,
        };
        // An evaluator or handler that reads the run must see what it would see if the group ran in written order.
        if self.node.evaluates_with_run() || (result.is_err() && self.node.reads_run_on_error()) {
            self.earlier_steps().await;
        }
        match guard {
            Some(guard) => guard.complete(self, result),
            None => self.complete(result),
        }
    }

    /// Makes one attempt: fetches the arguments and calls the function.
    pub(crate) async fn invoke(&self, thread: &BlockingThread) -> Result<Outcome, Error> {
        match &self.node.spec.body {
            ComponentBody::Async(body) => catch_async(body.invoke(self)).await,
            ComponentBody::Sync(body) if self.node.blocks() => Box::pin(thread.invoke(self, body.clone())).await,
            ComponentBody::Sync(body) => catch(|| body.invoke(self)),
        }
    }

    /// Handles an error, evaluates and stores the value, and records the status. Only the commonest case is inline: a
    /// success whose value is already stored.
    #[inline(always)]
    pub(crate) fn complete(&self, result: Result<Outcome, Error>) -> Result<Strategy, Error> {
        match result {
            Ok(outcome) if outcome.0.is_none() && self.node.stores_directly => {
                self.cell().set_status(Status::Done);
                Ok(Strategy::Continue)
            }
            result => self.complete_slow(result),
        }
    }

    /// Does the work of [`Self::complete`] for an error, or for a value that is still in its [`Outcome`].
    fn complete_slow(&self, result: Result<Outcome, Error>) -> Result<Strategy, Error> {
        let options = &self.node.spec.options;
        let original = result.as_ref().err().cloned();
        let ends_run = original.as_ref().is_some_and(|error| self.bypasses_handlers(error));
        let result = match result {
            Err(error) if !ends_run => ErrorHandler::chain(&options.handlers, error, self),
            other => other,
        };
        let stored = result.and_then(|outcome| catch(|| self.store(outcome)));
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
        let discards =
            |error: &Error| options.discard_on_error && !ends_run && !error.fault().is_some_and(Fault::is_wiring);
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

    /// Lets the evaluator see the outcome, and moves what is left of it into the call's slot.
    fn store(&self, mut outcome: Outcome) -> Result<Strategy, Error> {
        let evaluator = self.node.spec.options.evaluator.as_ref();
        let strategy = evaluator.map_or(Strategy::Continue, |evaluator| (evaluator.evaluate)(&mut outcome, self));
        if outcome.0.is_some_and(|mut returned| !self.cell().slot.adopt(&mut *returned.0)) {
            let expected = match self.node.spec.signature.products.first() {
                Some(product) => Product { name: None, ..product.clone() }.to_string(),
                None => "()".to_owned(),
            };
            return Err(Fault::WrongOutcomeType { component: self.id().to_owned(), expected }.into());
        }
        Ok(strategy)
    }
}

impl RunFailure {
    /// Makes the failure of one call.
    #[cold]
    pub fn of(call: &Call<'_>, error: Error) -> Box<Self> {
        Box::new(Self {
            component: Some(call.tag().clone()),
            object_index: call.node.kind.map(|_| call.index),
            error,
            sinks_go_on: false,
        })
    }
}
