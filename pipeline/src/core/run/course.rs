//! One run from start to end: steps, output hooks and sinks.

use std::mem;
use std::ops::Deref;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::gate::Ticket;
use super::{Failure, Node, Plan, RunError, steps};
use crate::core::error::catch;
use crate::core::observe::Watch;
use crate::core::results::{SharedFrame, View};
use crate::core::sinks::{self, Pending};
use crate::{Call, Context, Ending, Error, Fault, Output, Results, Status};

pub(crate) struct Run {
    pub output: Output,
    pub deadline: Option<Instant>,
    pub watch: Option<Arc<Watch>>,
    /// Last, so that `close` also waits for the results to be dropped.
    pub ticket: Ticket,
}

/// A handle on a run for work that may outlast its caller.
pub(crate) struct Fork {
    run: Run,
    /// Last, so that whoever waits for the work finds the results unshared.
    _pending: Option<Pending>,
}

impl Deref for Fork {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}

impl Run {
    #[inline]
    pub fn start(ticket: Ticket, frame: SharedFrame, mut context: Context) -> Self {
        let plan = ticket.plan();
        let deadline = match plan.deadline.and_then(|limit| Instant::now().checked_add(limit)) {
            Some(own) => Some(context.deadline.take().map_or(own, |callers| callers.min(own))),
            None => context.deadline.take(),
        };
        let results = Results { frame, ancestry: mem::take(&mut context.ancestry), view: View::WHOLE };
        let ledger = plan.can_outlast_run.then(Arc::default);
        let output = Output { results, context, ending: Ending::Completed, error: None, ledger };
        Self { output, deadline, watch: None, ticket }
    }

    /// An `async fn` is compiled into each crate that awaits it. So this one holds only the plain course, and gets the
    /// rest as boxed futures from functions that are compiled once.
    pub async fn finish(mut self) -> Result<Output, RunError> {
        if self.needs_supervision() {
            return self.finish_supervised().await;
        }
        match self.phases().await {
            Ok(()) => Ok(self.output),
            Err(failure) => self.finish_failed(failure).await,
        }
    }

    #[inline]
    pub fn needs_supervision(&self) -> bool {
        let plan = self.plan();
        plan.shutdown.has_begun() || self.deadline.is_some() || plan.hooks.author.is_some() || Watch::is_wanted(plan)
    }

    fn finish_supervised(self) -> BoxFuture<'static, Result<Output, RunError>> {
        Box::pin(self.supervise())
    }

    pub fn finish_failed(self, failure: Box<Failure>) -> BoxFuture<'static, Result<Output, RunError>> {
        Box::pin(self.recover(failure))
    }

    /// [`finish`](Self::finish) with all that costs time when it is not wanted.
    async fn supervise(mut self) -> Result<Output, RunError> {
        if self.plan().shutdown.has_begun() {
            return Err(RunError::new(*Failure::of_run(Fault::Closed), self.output));
        }
        let prepared = catch(|| {
            let (frame, context) = (self.output.frame(), &self.output.context);
            if let Some(author) = self.plan().hooks.author.as_ref().and_then(|author| author(frame, context)) {
                frame.tag().set_author(author);
            }
            Ok(Watch::begin(self.plan(), &self.output))
        });
        self.watch = prepared.clone().ok().flatten();
        let watch = self.watch.clone();
        let run = async {
            let result = match (prepared, self.deadline) {
                (Err(error), _) => Err(Failure::of_run(error)),
                (Ok(_), None) => self.phases().await,
                (Ok(_), Some(deadline)) => {
                    tokio::time::timeout_at(deadline, self.phases()).await.unwrap_or_else(|_| Err(self.cut_short()))
                }
            };
            match result {
                Ok(()) => Ok(self.output),
                Err(failure) => self.recover(failure).await,
            }
        };
        match watch {
            Some(watch) => watch.run(run).await,
            None => run.await,
        }
    }

    async fn phases(&mut self) -> Result<(), Box<Failure>> {
        self.output.ending = steps::run(self).await?;
        for hook in &self.ticket.plan().hooks.on_output {
            catch(|| {
                hook(&mut self.output);
                Ok(())
            })
            .map_err(Failure::of_run)?;
        }
        if self.output.ending == Ending::Exited {
            return Ok(());
        }
        self.check_deadline()?;
        if self.plan().sinks_are_immediate && self.watch.is_none() {
            self.call_while_sync(self.plan().sinks()).map(drop)
        } else {
            sinks::run(self).await
        }
    }

    /// Whether nothing needs to know when each call starts.
    #[inline]
    pub fn is_unsupervised(&self) -> bool {
        self.watch.is_none() && self.deadline.is_none()
    }

    /// Sync steps never yield to the timer, so they ask.
    #[inline]
    pub fn check_deadline(&self) -> Result<(), Box<Failure>> {
        if self.is_overdue() { Err(Failure::of_run(Fault::DeadlineExceeded)) } else { Ok(()) }
    }

    #[inline]
    pub fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// The failure for a passed deadline, which names the first call that was running.
    fn cut_short(&self) -> Box<Failure> {
        let foreground = self.plan().nodes.iter().filter(|node| !node.is_background());
        let mut running =
            foreground.flat_map(|node| self.calls(node)).filter(|call| call.cell().status() == Status::Running);
        let sinks_go_on = sinks::have_begun(self);
        // Another attempt would run beside them.
        let error =
            if sinks_go_on { Error::permanent(Fault::DeadlineExceeded) } else { Fault::DeadlineExceeded.into() };
        let failure =
            running.next().map_or_else(|| Failure::of_run(error.clone()), |call| Failure::of(&call, error.clone()));
        Box::new(Failure { sinks_go_on, ..*failure })
    }

    #[inline]
    pub fn plan(&self) -> &Plan {
        self.ticket.plan()
    }

    /// The call of `node` for row number `index` of its kind.
    #[inline]
    pub fn call<'a>(&'a self, node: &'a Node, index: usize) -> Call<'a> {
        Call { run: self, node, row: &self.output.frame().rows(node.kind)[index], index, earlier: &[] }
    }

    /// How many calls `node` has in this run, live or not.
    pub fn row_count(&self, node: &Node) -> usize {
        self.output.frame().rows(node.kind).len()
    }

    pub fn calls<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = Call<'a>> {
        (0..self.row_count(node)).map(move |index| self.call(node, index))
    }

    /// `position` is the component that the fork is for, if it is for one call.
    pub fn fork(&self, position: Option<usize>) -> Fork {
        let (output, watch) = (self.output.share(), self.watch.clone());
        let pending = output.ledger.as_ref().map(Pending::new);
        Fork {
            run: Self { output, deadline: self.deadline, watch, ticket: self.ticket.fork(position) },
            _pending: pending,
        }
    }

    /// The context of a nested pipeline's run, which inherits `results`.
    pub fn context_for_inner(&self, results: Results) -> Context {
        let mut context = self.output.context.clone();
        (context.ancestry, context.deadline) = (results.with_itself(), self.deadline);
        context
    }
}
