//! One call of a component: conditions, wrappers, the function, handlers, evaluator.

use super::{Failure, Node, Run, RunError, Thread};
use crate::core::component::{Body, Handler};
use crate::core::error::{catch, catch_async};
use crate::{Call, Error, Family, Fault, Next, Outcome, Product, Status, Strategy};

impl Run {
    /// Calls [plain](Node::is_plain) components up to the first async one, and returns those that are left.
    #[inline]
    pub fn call_while_sync<'a>(&self, mut nodes: &'a [Node]) -> Result<&'a [Node], Box<Failure>> {
        let row = &self.output.frame().root;
        while let [node, rest @ ..] = nodes
            && let Body::Sync(body) = &node.spec.body
        {
            let call = Call { run: self, node, row, index: 0, earlier: &[] };
            call.conclude(catch(|| body.invoke(&call))).map_err(|error| Failure::of(&call, error))?;
            nodes = rest;
        }
        Ok(nodes)
    }
}

impl Call<'_> {
    pub(crate) async fn perform(&self) -> Result<Strategy, Error> {
        match self.admit() {
            Ok(false) => Ok(Strategy::Continue),
            admitted => self.carry_out(admitted.err(), &Thread::default()).await,
        }
    }

    /// Tests the conditions. If one panics, that is the call's error.
    #[inline]
    pub(crate) fn admit(&self) -> Result<bool, Error> {
        let conditions = &self.node.spec.options.conditions;
        let is_due = conditions.is_empty() || catch(|| Ok(conditions.iter().all(|condition| (condition.test)(self))))?;
        self.cell().set_status(if is_due { Status::Running } else { Status::Skipped });
        Ok(is_due)
    }

    /// All that follows [`admit`](Self::admit), which may have failed with `refusal`.
    pub(crate) async fn carry_out(&self, refusal: Option<Error>, thread: &Thread) -> Result<Strategy, Error> {
        let watched = self.run.watch.as_ref().map(|watch| watch.call(self));
        let attempt = async {
            match refusal {
                Some(error) => Err(error),
                None if self.node.spec.options.wrappers.is_empty() => self.invoke(thread).await,
                None => Next::outermost(self, thread).run().await,
            }
        };
        let result = match &watched {
            Some(watched) => watched.around(attempt).await,
            None => attempt.await,
        };
        if self.node.evaluates_with_run() || result.is_err() && self.node.sees_run_on_error() {
            self.earlier_steps().await;
        }
        match watched {
            Some(watched) => watched.conclude(self, result),
            None => self.conclude(result),
        }
    }

    /// One attempt: fetches the arguments and calls the function.
    pub(crate) async fn invoke(&self, thread: &Thread) -> Result<Outcome, Error> {
        match &self.node.spec.body {
            Body::Async(body) => catch_async(body.invoke(self)).await,
            Body::Sync(body) if self.node.blocks() => Box::pin(thread.invoke(self, body.clone())).await,
            Body::Sync(body) => catch(|| body.invoke(self)),
        }
    }

    /// Handles an error, evaluates and stores the value, and records the status.
    #[inline(always)]
    pub(crate) fn conclude(&self, result: Result<Outcome, Error>) -> Result<Strategy, Error> {
        match result {
            Ok(outcome) if outcome.0.is_none() && self.node.stores_directly => {
                self.cell().set_status(Status::Done);
                Ok(Strategy::Continue)
            }
            result => self.conclude_in_full(result),
        }
    }

    fn conclude_in_full(&self, result: Result<Outcome, Error>) -> Result<Strategy, Error> {
        let options = &self.node.spec.options;
        let original = result.as_ref().err().cloned();
        let ends_run = original.as_ref().is_some_and(|error| self.bypasses_handlers(error));
        let result =
            result.or_else(|error| if ends_run { Err(error) } else { Handler::chain(&options.handlers, error, self) });
        let stored = result.and_then(|outcome| catch(|| self.store(outcome)));
        let (status, error) = match &stored {
            Ok(_) if original.is_none() => (Status::Done, None),
            Ok(_) => (Status::Recovered, original),
            Err(error) => (Status::Failed, Some(error.clone())),
        };
        // A sink's error may hold this very run, which must not own it in turn.
        if let Some(error) = error.filter(|_| self.node.spec.signature.family != Family::Sink) {
            self.cell().set_error(error);
        }
        self.cell().set_status(status);
        // Wrong wiring would discard every object, and pass for a run without any.
        let discards =
            |error: &Error| options.discard_on_error && !ends_run && !error.fault().is_some_and(Fault::is_wiring);
        stored.or_else(|error| if discards(&error) { Ok(Strategy::Discard) } else { Err(error) })
    }

    /// Whether the error ends the run without a turn for the component's handlers.
    #[cold]
    fn bypasses_handlers(&self, error: &Error) -> bool {
        // A nested pipeline can notice the deadline first. That is still the end of this run, not the step's failure.
        let is_overdue = error.fault() == Some(&Fault::DeadlineExceeded) && self.run.is_overdue();
        // If this step's handlers took such an error, the job would complete and the nested recovery would never run.
        is_overdue || RunError::has_deferred_recovery(error)
    }

    fn store(&self, mut outcome: Outcome) -> Result<Strategy, Error> {
        let evaluator = self.node.spec.options.evaluator.as_ref();
        let strategy = evaluator.map_or(Strategy::Continue, |evaluator| (evaluator.judge)(&mut outcome, self));
        if outcome.0.is_some_and(|mut returned| !self.cell().slot.adopt(&mut *returned.0)) {
            let expected = self
                .node
                .spec
                .signature
                .products
                .first()
                .map_or("()".to_owned(), |product| Product { name: None, ..product.clone() }.to_string());
            return Err(Fault::WrongOutcomeType { component: self.id().to_owned(), expected }.into());
        }
        Ok(strategy)
    }
}
