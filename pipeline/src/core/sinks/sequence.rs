//! Calls the sinks of a run in order, and sees them through once they have begun.

use futures_util::future::BoxFuture;

use super::background;
use crate::core::run::{Failure, Run};
use crate::{Call, Status};

pub(crate) fn run(run: &Run) -> BoxFuture<'_, Result<(), Box<Failure>>> {
    Box::pin(async move {
        run.plan().background.room_for_sinks().await;
        let fork = run.fork(None);
        let mut sinks = SeenThrough { run, rest: None };
        let result = sinks.rest.insert(Box::pin(async move { in_order(&fork).await })).await;
        sinks.rest = None;
        result
    })
}

async fn in_order(run: &Run) -> Result<(), Box<Failure>> {
    for node in run.plan().sinks() {
        for index in 0..run.row_count(node) {
            let call = run.call(node, index);
            if !call.is_live() {
                continue;
            }
            if node.is_background() {
                background::dispatch(&call).await;
            } else {
                let _named_if_unfinished = run.ticket.fork(Some(node.position));
                call.perform().await.map_err(|error| Failure::of(&call, error))?;
            }
        }
    }
    Ok(())
}

impl Call<'_> {
    /// Whether a sink's call is due: it runs once, or its object was not discarded.
    pub(super) fn is_live(&self) -> bool {
        self.node.kind.is_none() || self.row.is_live_at(self.node.position)
    }
}

/// Holds the sinks' future, which owns all that it uses, and passes it to the executor if the caller leaves.
struct SeenThrough<'a> {
    run: &'a Run,
    rest: Option<BoxFuture<'static, Result<(), Box<Failure>>>>,
}

impl Drop for SeenThrough<'_> {
    fn drop(&mut self) {
        if let Some(rest) = self.rest.take()
            && have_begun(self.run)
            && !self.run.output.ledger.as_ref().is_some_and(|ledger| ledger.sinks_end_with_caller())
        {
            background::adopt(self.run, rest);
        }
    }
}

/// From then on, they are seen through.
pub(crate) fn have_begun(run: &Run) -> bool {
    let mut calls = run.plan().sinks().iter().flat_map(|node| run.calls(node));
    calls.any(|call| !matches!(call.cell().status(), Status::NotRun | Status::Skipped))
}
