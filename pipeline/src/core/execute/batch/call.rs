//! The one call that serves a closed batch, and how its outcome becomes an answer for each member.

use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use futures_util::FutureExt;
use futures_util::future::{Either, select};
use tokio::sync::oneshot;
use tracing::Instrument;

use super::Batcher;
use super::lane::{ClosedBatch, Lane, Member, UnstartedBatch};
use super::reply::Reply;
use crate::core::base::lock;
use crate::core::execute::call::{Answer, BlockingThread, Call, Next, OwnedCall};
use crate::core::lineage::{CallCoordinates, ComponentTag, PipelineTag};
use crate::core::results::{Error, Fault, Status, catch_async};
use crate::core::signature::{Family, Outcome};

/// One call of a batched function, through all its attempts.
pub(crate) struct BatchCall<'a> {
    batcher: &'a Batcher,
    /// The members, in a form that a blocking thread can hold.
    owned_members: &'a Arc<[OwnedCall]>,
    /// The members' calls, of which there is at least one.
    pub members: Vec<Call<'a>>,
    /// The indexes of the members that the latest attempt was made for, or `None` if it was made for all.
    served: Mutex<Option<Vec<usize>>>,
    /// Is dropped when the first attempt starts.
    unstarted: Mutex<Option<UnstartedBatch>>,
    /// The answer of a blocking attempt that has timed out, if the step can be undone.
    late_answer: tokio::sync::Mutex<Option<oneshot::Receiver<Answer>>>,
    tag: OnceLock<ComponentTag>,
}

/// Calls the function for the members that are still waiting, and sends each its answer.
pub(super) async fn serve((batch, _lane): (ClosedBatch, Arc<Lane>)) {
    let ClosedBatch { members, mut turn, unstarted } = batch;
    if let Some(turn) = &mut turn {
        turn.wait().await;
    }
    let mut calls = Vec::with_capacity(members.len());
    let mut replies = Vec::with_capacity(members.len());
    let mut permits = Vec::with_capacity(members.len());
    for Member { call, reply, permit } in members {
        if !reply.has_left() {
            calls.push(call);
            replies.push(reply);
            permits.push(permit);
        }
    }
    if calls.is_empty() {
        return;
    }

    let thread = BlockingThread::default();
    // The call owns the members and drops them first, so that each caller finds its results unshared.
    let answers = answer_members(calls.into(), &mut replies, unstarted, &thread).await;
    for (reply, answer) in replies.into_iter().zip(answers) {
        reply.send(answer);
    }
    // The next batch in line must not overlap a blocking call that has timed out.
    thread.wait_until_idle().await;
}

async fn all_have_left(replies: &mut [Reply]) {
    for reply in replies {
        reply.left().await;
    }
}

/// Takes the batch through its wrappers, and returns one answer for each member. The call is cancelled if all of them
/// leave.
async fn answer_members(
    owned_members: Arc<[OwnedCall]>,
    replies: &mut [Reply],
    unstarted: Option<UnstartedBatch>,
    thread: &BlockingThread,
) -> Vec<Answer> {
    let members: Vec<Call<'_>> = owned_members.iter().map(OwnedCall::borrow).collect();
    let first = members[0];
    let size = members.len();
    let batcher = first.node.batcher.as_deref().expect("only a batched component has members");
    let batch = BatchCall {
        batcher,
        owned_members: &owned_members,
        members,
        served: Mutex::default(),
        unstarted: Mutex::new(unstarted),
        late_answer: tokio::sync::Mutex::default(),
        tag: OnceLock::new(),
    };

    let pipeline = &*first.frame().layout.name;
    let span = tracing::info_span!(target: "pipeline", parent: None, "batch", pipeline, id = first.id(), size);
    let mut outcome = {
        let call = pin!(Next::around_batch(&batch, &batcher.wrappers, thread).run());
        match select(catch_async(call).instrument(span), pin!(all_have_left(replies))).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(_) => Err(Fault::Abandoned.into()),
        }
    };
    if let Err(error) = &outcome
        && batch.late_answer.lock().await.is_some()
    {
        replies.iter_mut().for_each(|reply| reply.fail_early(error.clone()));
        outcome = batch.late_success().await.ok_or_else(|| error.clone());
    }
    match outcome.and_then(|outcome| batch.split(outcome)) {
        Ok(answers) => answers,
        Err(error) => (0..size).map(|_| Err(error.clone())).collect(),
    }
}

/// Returns whether the member's run has failed or ended early, and has taken the member's call back. The results that
/// the call needs may have been taken back with it.
fn is_retracted(member: &Call<'_>) -> bool {
    member.cell().status() == Status::Cancelled && member.node.spec.signature.family == Family::Step
}

impl BatchCall<'_> {
    /// Makes one attempt, for the members that have not been retracted.
    pub async fn invoke(&self, thread: &BlockingThread) -> Result<Outcome, Error> {
        lock(&self.unstarted).take();
        let mut served = self.members.iter().any(is_retracted).then(|| self.indexes_of(|member| !is_retracted(member)));
        loop {
            lock(&self.served).clone_from(&served);
            let result = self.invoke_for(served.clone(), thread).await;
            // A run on another thread may have been retracted just now. The function has then not been called.
            let lacks_argument = |error: &Error| matches!(error.fault(), Some(Fault::MissingArgument { component, .. }) if component == self.members[0].id());
            if !result.as_ref().is_err_and(lacks_argument) {
                return result;
            }
            let complete = self.indexes_of(|member| !is_retracted(member) && self.batcher.body.check(member).is_ok());
            if complete.len() >= served.map_or(self.members.len(), |served| served.len()) {
                return result;
            }
            served = Some(complete);
        }
    }

    fn indexes_of(&self, test: impl Fn(&Call<'_>) -> bool) -> Vec<usize> {
        (0..self.members.len()).filter(|&index| test(&self.members[index])).collect()
    }

    /// Fetches the arguments of the members with these indexes, or of all, and calls the function.
    async fn invoke_for(&self, served: Option<Vec<usize>>, thread: &BlockingThread) -> Result<Outcome, Error> {
        if served.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::permanent(Fault::Abandoned));
        }
        let first = &self.members[0];
        if !first.node.blocks() {
            let members = served.map(|served| borrow_members(self.owned_members, Some(served)));
            return catch_async(pin!(self.batcher.body.invoke(members.as_ref().unwrap_or(&self.members)))).await;
        }
        let body = self.batcher.body.clone();
        let members = self.owned_members.clone();
        let function =
            move || body.invoke(&borrow_members(&members, served)).now_or_never().expect("a sync function never waits");
        let receiver = thread.start(first, function).await;
        let answer = if first.node.can_be_undone {
            // If this attempt is cancelled, the receiver stays behind.
            let mut late_answer = self.late_answer.lock().await;
            let answer = late_answer.insert(receiver).await;
            *late_answer = None;
            answer
        } else {
            receiver.await
        };
        answer.unwrap_or_else(|_| Err(Fault::Abandoned.into()))
    }

    /// Waits for a blocking attempt that has gone on after it was cancelled, and returns its outcome if it has succeeded.
    pub async fn late_success(&self) -> Option<Outcome> {
        let mut late_answer = self.late_answer.lock().await;
        let answer = late_answer.as_mut()?.await;
        *late_answer = None;
        answer.ok()?.ok()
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
        let served = lock(&self.served).take();
        let members = served.as_ref().map_or(self.members.len(), Vec::len);
        let answers = self.batcher.body.answers(outcome, members);
        let answers = answers
            .map_err(|expected| Fault::WrongOutcomeType { component: component(), expected: expected.to_string() })?;
        if answers.len() != members {
            return Err(Fault::WrongAnswerCount { component: component(), members, answers: answers.len() }.into());
        }
        let Some(served) = served else { return Ok(answers) };
        let mut all_answers: Vec<Answer> = self.members.iter().map(|_| Err(Fault::Abandoned.into())).collect();
        for (index, answer) in served.into_iter().zip(answers) {
            all_answers[index] = answer;
        }
        Ok(all_answers)
    }
}

/// Returns the calls of the members with these indexes, or of all.
fn borrow_members(members: &[OwnedCall], indexes: Option<Vec<usize>>) -> Vec<Call<'_>> {
    match indexes {
        Some(indexes) => indexes.into_iter().map(|index| members[index].borrow()).collect(),
        None => members.iter().map(OwnedCall::borrow).collect(),
    }
}
