//! The one call that serves a closed batch, and how its outcome becomes an answer for each member.

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use futures_util::FutureExt;
use futures_util::future::{Either, select};
use tokio::sync::oneshot;
use tracing::Instrument;

use super::Batcher;
use super::lane::{ClosedBatch, Lane, Member};
use crate::core::execute::call::{Answer, BlockingThread, Call, Next, OwnedCall};
use crate::core::lineage::{CallCoordinates, ComponentTag, PipelineTag};
use crate::core::results::{Error, Fault, catch_async};
use crate::core::signature::Outcome;

/// One call of a batched function, through all its attempts.
pub(crate) struct BatchCall<'a> {
    batcher: &'a Batcher,
    /// The members, in a form that a blocking thread can hold.
    owned_members: &'a Arc<[OwnedCall]>,
    /// The members' calls, of which there is at least one.
    pub members: Vec<Call<'a>>,
    tag: OnceLock<ComponentTag>,
}

/// Calls the function for the members that are still waiting, and sends each its answer. The call is cancelled if all
/// of them leave.
pub(super) async fn serve((batch, _lane): (ClosedBatch, Arc<Lane>)) {
    let ClosedBatch { members, mut turn } = batch;
    if let Some(turn) = &mut turn {
        turn.wait().await;
    }
    let mut calls = Vec::with_capacity(members.len());
    let mut senders = Vec::with_capacity(members.len());
    let mut permits = Vec::with_capacity(members.len());
    for Member { call, answer, permit } in members {
        if !answer.is_closed() {
            calls.push(call);
            senders.push(answer);
            permits.push(permit);
        }
    }
    if calls.is_empty() {
        return;
    }

    let thread = BlockingThread::default();
    // The call owns the members and drops them first, so that each caller finds its results unshared.
    let answers = match select(pin!(answer_members(calls.into(), &thread)), pin!(all_have_left(&mut senders))).await {
        Either::Left((answers, _)) => answers,
        Either::Right(_) => Vec::new(),
    };
    for (sender, answer) in senders.into_iter().zip(answers) {
        let _ = sender.send(answer);
    }
    // The next batch in line must not overlap a blocking call that has timed out.
    thread.wait_until_idle().await;
}

async fn all_have_left(senders: &mut [oneshot::Sender<Answer>]) {
    for sender in senders {
        sender.closed().await;
    }
}

/// Takes the batch through its wrappers, and returns one answer for each member.
async fn answer_members(owned_members: Arc<[OwnedCall]>, thread: &BlockingThread) -> Vec<Answer> {
    let members: Vec<Call<'_>> = owned_members.iter().map(OwnedCall::borrow).collect();
    let first = members[0];
    let size = members.len();
    let batcher = first.node.batcher.as_deref().expect("only a batched component has members");
    let batch = BatchCall { batcher, owned_members: &owned_members, members, tag: OnceLock::new() };

    let pipeline = &*first.frame().layout.name;
    let span = tracing::info_span!(target: "pipeline", parent: None, "batch", pipeline, id = first.id(), size);
    let outcome = Next::around_batch(&batch, &batcher.wrappers, thread).run().instrument(span).await;
    match outcome.and_then(|outcome| batch.split(outcome)) {
        Ok(answers) => answers,
        Err(error) => (0..size).map(|_| Err(error.clone())).collect(),
    }
}

impl BatchCall<'_> {
    /// Makes one attempt: fetches the members' arguments and calls the function.
    pub async fn invoke(&self, thread: &BlockingThread) -> Result<Outcome, Error> {
        let first = &self.members[0];
        if !first.node.blocks() {
            return catch_async(pin!(self.batcher.body.invoke(&self.members))).await;
        }
        let body = self.batcher.body.clone();
        let members = self.owned_members.clone();
        let function = move || {
            let members: Vec<Call<'_>> = members.iter().map(OwnedCall::borrow).collect();
            body.invoke(&members).now_or_never().expect("a sync function never waits")
        };
        thread.start(first, function).await.await.unwrap_or_else(|_| Err(Fault::Abandoned.into()))
    }

    /// Returns the batch's tag. A batch is part of no single run, so its tag has a run of its own.
    pub fn tag(&self) -> &ComponentTag {
        self.tag.get_or_init(|| {
            let first = &self.members[0];
            let layout = &first.frame().layout;
            let run = PipelineTag::new(layout.name.clone(), SystemTime::now(), layout.uids.clone(), None);
            ComponentTag::new(first.layout().id.clone(), first.layout().family, CallCoordinates::default(), run)
        })
    }

    /// Divides the outcome into one answer for each member.
    fn split(&self, outcome: Outcome) -> Result<Vec<Answer>, Error> {
        let component = || self.members[0].id().to_owned();
        let members = self.members.len();
        match self.batcher.body.answers(outcome, members) {
            Ok(answers) if answers.len() == members => Ok(answers),
            Ok(answers) => {
                Err(Fault::WrongAnswerCount { component: component(), members, answers: answers.len() }.into())
            }
            Err(expected) => {
                Err(Fault::WrongOutcomeType { component: component(), expected: expected.to_string() }.into())
            }
        }
    }
}
