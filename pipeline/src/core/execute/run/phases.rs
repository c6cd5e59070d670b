//! Takes a run through its steps, its output hooks and its sinks, within its deadline.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::{mem, slice};

use futures_util::future::BoxFuture;

use super::Run;
use super::steps::run_steps;
use super::telemetry::{CompletionGuard, RunTelemetry, in_span};
use crate::core::execute::call::{CallClock, CallSeries, EarlyEnd, Timer};
use crate::core::execute::sinks::{SinksFuture, any_sink_started, detach_sinks, start_sinks, try_spawn_sinks};
use crate::core::results::{Ending, Error, Fault, Output, PendingTask, RunError, RunFailure, Status, WorkKind, catch};

impl Run {
    /// Carries the run to its end.
    pub fn finish(mut self) -> BoxFuture<'static, Result<Output, RunError>> {
        Box::pin(async move {
            let after_failure = self.execute().await;
            self.into_result(after_failure)
        })
    }

    /// Ends the run, and returns its output or else what [`Self::execute`] or [`Self::recover`] made of its failure.
    #[inline]
    pub fn into_result(self, after_failure: Option<Box<Result<Output, RunError>>>) -> Result<Output, RunError> {
        match after_failure {
            None => Ok(self.output),
            Some(result) => *result,
        }
    }

    /// Returns whether [`Self::finish_now`] can take the place of [`Self::finish`]: the run consists of inline calls
    /// alone, and has nothing to be prepared.
    #[inline]
    pub fn can_finish_now(&self) -> bool {
        let plan = self.plan();
        plan.is_immediate && self.deadline.is_none() && !plan.shutdown.has_begun() && !self.in_flight.is_observed()
    }

    /// Makes all calls of a run that never has to wait, without a future. After a failure, [`Self::recover`] ends the
    /// run.
    pub fn finish_now(&self) -> Result<(), Box<RunFailure>> {
        let plan = self.plan();
        let nodes = &plan.nodes[..plan.sink_positions.end];
        let mut series = CallSeries::new(self, self.output.frame().root(), nodes, CallClock::default());
        series.run_inline().map_err(EarlyEnd::into_failure)
    }

    /// Calls sinks that are all immediate. In an observed run, a `close` that times out can name the one that hangs.
    fn call_immediate_sinks(&self, clock: &mut CallClock) -> Result<(), Box<RunFailure>> {
        for sink in self.plan().sinks() {
            let _named = self.telemetry.is_some().then(|| self.in_flight.name_call(sink.position));
            let mut series = CallSeries::new(self, self.output.frame().root(), slice::from_ref(sink), mem::take(clock));
            let result = series.run_inline();
            *clock = series.clock;
            result.map_err(EarlyEnd::into_failure)?;
        }
        Ok(())
    }

    /// Carries the run to its end, where it is. It returns `None` if the run has succeeded, so that its own output is
    /// the result, and otherwise the result of the failure.
    pub async fn execute(&mut self) -> Option<Box<Result<Output, RunError>>> {
        if self.plan().shutdown.has_begun() {
            return Some(self.refusal());
        }
        let mut clock = CallClock::default();
        if let Err(panic) = self.prepare(&mut clock) {
            return Some(self.recover(RunFailure::of_run(panic)).await);
        }
        let telemetry = self.telemetry.clone();
        let guard = telemetry.as_deref().map(|telemetry| CompletionGuard::of_run(telemetry, &mut clock));
        let span = guard.as_ref().map(CompletionGuard::span);
        let ran = in_span(span, pin!(self.run_phases(&mut clock))).await;
        let recovered = match ran {
            Ok(()) => None,
            Err(failure) => {
                clock.expire();
                Some(in_span(span, self.recover(failure)).await)
            }
        };
        if let Some(guard) = guard {
            let output = recovered.as_deref().map(|result| result.as_ref().unwrap_or_else(|error| error.output()));
            guard.end_run(output.unwrap_or(&self.output), &mut clock);
        }
        recovered
    }

    /// Returns the result of a run on a pipeline that is closed.
    #[cold]
    fn refusal(&self) -> Box<Result<Output, RunError>> {
        Box::new(Err(RunError::new(*RunFailure::of_run(Fault::Closed), self.output.share())))
    }

    /// Applies the pipeline's deadline, resolves the author and starts the telemetry. It fails if a resolver panics.
    #[inline]
    fn prepare(&mut self, clock: &mut CallClock) -> Result<(), Error> {
        let plan = self.in_flight.plan();
        if let Some(own) = plan.deadline.and_then(|limit| clock.now().checked_add(limit)) {
            self.deadline = Some(self.deadline.map_or(own, |callers| callers.min(own)));
        }
        clock.deadline = self.deadline;
        if self.deadline.is_some() && plan.needs_tracker_for_deadline {
            self.output.tracker.get_or_insert_default();
        }
        let is_observed = self.in_flight.is_observed();
        if is_observed || plan.hooks.author.is_some() {
            clock.expire();
            self.telemetry = catch(|| {
                let frame = self.output.frame();
                if let Some(author) = plan.hooks.author.as_ref().and_then(|author| author(frame, &self.output.context))
                {
                    frame.tag().set_author(author);
                }
                Ok(is_observed.then(|| RunTelemetry::begin(self)))
            })?;
        }
        Ok(())
    }

    /// Calls the steps, the output hooks and the sinks.
    async fn run_phases(&mut self, clock: &mut CallClock) -> Result<(), Box<RunFailure>> {
        #[cfg(feature = "__queue")]
        if let Some(failure) = self.resumer().and_then(|resumer| resumer.earlier_failure(self)) {
            return Err(failure);
        }
        let mut timer = pin!(Timer::new(self.deadline));
        // Tells a stream that dropping the run would not end its sinks. It outlives `caller`, which may detach them.
        let mut sinks_pending = None;
        let mut caller = CallerGuard { run: self, sinks: None, is_waiting: true };
        let steps = timer.as_mut().limit(pin!(run_steps(caller.run, clock))).await;
        caller.is_waiting = false;
        caller.run.output.ending = steps.unwrap_or_else(|| Err(caller.run.deadline_failure()))?;

        caller.run.call_output_hooks(clock)?;
        let run = &*caller.run;
        if run.output.ending == Ending::Exited {
            return Ok(());
        }
        if clock.is_overdue() {
            return Err(RunFailure::of_run(Fault::DeadlineExceeded));
        }
        // Once the first sink has started, the others start whatever the time.
        clock.deadline = None;
        if run.plan().sinks_are_immediate && !run.is_resumable() {
            return run.call_immediate_sinks(clock);
        }

        clock.expire();
        if try_spawn_sinks(run) {
            return Ok(());
        }
        #[cfg(feature = "__queue")]
        let _working = run.resumer().map(|resumer| resumer.count_as(super::WorkState::Working));
        caller.is_waiting = true;
        let sinks = caller.sinks.insert(start_sinks(run));
        let tracked_sinks = poll_fn(|context| {
            let poll = Pin::new(&mut *sinks).poll(context);
            if poll.is_pending() && sinks_pending.is_none() {
                sinks_pending = run.output.tracker.as_ref().map(|tracker| PendingTask::new(tracker, WorkKind::GoesOn));
            }
            poll
        });
        let Some(result) = timer.limit(tracked_sinks).await else {
            let failure = run.deadline_failure();
            // Sinks that have started go on as if the caller had left. Otherwise the run fails like any other.
            caller.is_waiting = failure.sinks_go_on;
            return Err(failure);
        };
        caller.is_waiting = false;
        result
    }

    #[inline]
    fn call_output_hooks(&mut self, clock: &mut CallClock) -> Result<(), Box<RunFailure>> {
        for hook in &self.in_flight.plan().hooks.on_output {
            clock.expire();
            let called = catch(|| {
                hook(&mut self.output);
                Ok(())
            });
            called.map_err(RunFailure::of_run)?;
        }
        Ok(())
    }

    /// Returns the failure for a passed deadline, which names the first call that was running.
    #[cold]
    fn deadline_failure(&self) -> Box<RunFailure> {
        let foreground = self.plan().nodes.iter().filter(|node| !node.is_background());
        let mut running =
            foreground.flat_map(|node| self.calls(node)).filter(|call| call.cell().status() == Status::Running);
        let sinks_go_on = any_sink_started(self) && !self.is_resumable();
        // If the sinks go on, the error is permanent, because another attempt would run beside them.
        let error =
            if sinks_go_on { Error::permanent(Fault::DeadlineExceeded) } else { Fault::DeadlineExceeded.into() };
        let mut failure = match running.next() {
            Some(call) => RunFailure::of(&call, error),
            None => RunFailure::of_run(error),
        };
        failure.sinks_go_on = sinks_go_on;
        failure
    }
}

/// Notices that the caller has dropped a run that was waiting. Sinks that have started then go on, and otherwise the
/// steps that finished are undone. A resumable run does neither, because its next attempt goes on with it.
struct CallerGuard<'a> {
    run: &'a mut Run,
    /// The sinks' future, which owns all that it uses, so that it can move to the executor.
    sinks: Option<SinksFuture>,
    is_waiting: bool,
}

impl CallerGuard<'_> {
    #[cold]
    fn abandon(&mut self) {
        match self.sinks.take() {
            _ if self.run.is_resumable() => {}
            Some(sinks) if any_sink_started(self.run) => {
                if !self.run.tracker().sinks_end_with_caller() {
                    detach_sinks(self.run, sinks);
                }
            }
            unstarted => {
                drop(unstarted);
                self.run.undo_in_background();
            }
        }
    }
}

impl Drop for CallerGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.is_waiting {
            self.abandon();
        }
    }
}
