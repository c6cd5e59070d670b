//! The task of a closed batch, which takes the batch through its wrappers and sends each member its answer.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::{Either, select};
use tracing::Instrument;

use super::call::BatchCall;
use super::lane::{ClosedBatch, Lane, Member};
use super::reply::Reply;
use crate::core::execute::call::{Answer, BlockingThread, Next};
use crate::core::results::{Fault, catch_async};

/// Calls the function for the members that are still waiting, and sends each its answer.
pub(super) async fn serve((batch, _lane): (ClosedBatch, Arc<Lane>)) {
    let ClosedBatch { members, permits: _permits, mut turn, unstarted } = batch;
    if let Some(turn) = &mut turn {
        turn.wait().await;
    }
    let mut calls = Vec::with_capacity(members.len());
    let mut replies = Vec::with_capacity(members.len());
    for Member { call, reply } in members {
        if !reply.has_left() {
            calls.push(call);
            replies.push(reply);
        }
    }
    if calls.is_empty() {
        return;
    }

    let thread = BlockingThread::default();
    let calls = Arc::from(calls);
    let answers = answer_members(BatchCall::new(&calls, unstarted), &mut replies, &thread).await;
    // The members are dropped first, so that each caller finds its results unshared.
    drop(calls);
    for (reply, answer) in replies.into_iter().zip(answers) {
        reply.send(answer);
    }
    // The next batch in line must not overlap a blocking call that has timed out.
    thread.wait_until_idle().await;
}

/// Takes the batch through its wrappers, and returns one answer for each member. The call is cancelled if all of them
/// leave.
async fn answer_members(batch: BatchCall<'_>, replies: &mut [Reply], thread: &BlockingThread) -> Vec<Answer> {
    let first = batch.members[0];
    let size = batch.members.len();
    let pipeline = &*first.frame().layout.name;
    let span = tracing::info_span!(target: "pipeline", parent: None, "batch", pipeline, id = first.id(), size);
    let mut outcome = {
        let call = pin!(Next::around_batch(&batch, &batch.batcher.wrappers, thread).run());
        match select(catch_async(call).instrument(span), pin!(all_have_left(replies))).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(_) => Err(Fault::Abandoned.into()),
        }
    };
    if let Err(error) = &outcome
        && batch.expects_late_answer().await
    {
        // The callers get the error now. If the function succeeds after all, their undos get its answers.
        replies.iter_mut().for_each(|reply| reply.fail_early(error.clone()));
        outcome = batch.late_success().await.ok_or_else(|| error.clone());
    }
    match outcome.and_then(|outcome| batch.split(outcome)) {
        Ok(answers) => answers,
        Err(error) => (0..size).map(|_| Err(error.clone())).collect(),
    }
}

async fn all_have_left(replies: &mut [Reply]) {
    for reply in replies {
        reply.left().await;
    }
}
