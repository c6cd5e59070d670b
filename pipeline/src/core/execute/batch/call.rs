//! The attempts at a batched function, and how their outcome becomes an answer for each member.

use std::mem;
use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use futures_util::FutureExt;
use tokio::sync::oneshot;

use super::Batcher;
use super::lane::UnstartedBatch;
use crate::core::base::lock;
use crate::core::execute::call::{Answer, BlockingThread, Call, OwnedCall};
use crate::core::lineage::{CallCoordinates, ComponentTag, PipelineTag};
use crate::core::results::{Error, Fault, Status, catch_async};
use crate::core::signature::{Family, Outcome};

/// One call of a batched function, through all its attempts.
pub(crate) struct BatchCall<'a> {
    pub(super) batcher: &'a Batcher,
    /// The members, in a form that a blocking thread can hold.
    owned_members: &'a Arc<[OwnedCall]>,
    /// The members' calls, of which there is at least one.
    pub members: Vec<Call<'a>>,
    /// The indexes of the members that the latest attempt was made for.
    served: Mutex<Vec<usize>>,
    /// Keeps the lane's next batch open until the first attempt starts.
    unstarted: Mutex<Option<UnstartedBatch>>,
    /// The answer of a blocking attempt that was cancelled, if the step can be undone.
    late_answer: tokio::sync::Mutex<Option<oneshot::Receiver<Answer>>>,
    tag: OnceLock<ComponentTag>,
}

impl<'a> BatchCall<'a> {
    pub(super) fn new(owned_members: &'a Arc<[OwnedCall]>, unstarted: Option<UnstartedBatch>) -> Self {
        let members: Vec<Call<'a>> = owned_members.iter().map(OwnedCall::borrow).collect();
        Self {
            batcher: members[0].node.batcher.as_deref().expect("only a batched component has members"),
            owned_members,
            served: Mutex::new((0..members.len()).collect()),
            members,
            unstarted: Mutex::new(unstarted),
            late_answer: tokio::sync::Mutex::default(),
            tag: OnceLock::new(),
        }
    }

    /// Returns a member from which a wrapper can take the batch's key. A retracted member may have lost that key.
    pub fn keyed_member(&self) -> &Call<'a> {
        self.members.iter().find(|member| !is_retracted(member)).unwrap_or(&self.members[0])
    }

    /// Makes one attempt, for the members that have not been retracted.
    pub async fn invoke(&self, thread: &BlockingThread) -> Result<Outcome, Error> {
        lock(&self.unstarted).take();
        let mut served: Vec<usize> = (0..self.members.len()).filter(|&at| !is_retracted(&self.members[at])).collect();
        while !served.is_empty() {
            lock(&self.served).clone_from(&served);
            let result = self.invoke_for(&served, thread).await;
            // A member on another thread may have been retracted while its arguments were fetched. The function has
            // then not been called, so the attempt starts again without that member.
            let count = served.len();
            if result.as_ref().is_err_and(|error| self.is_missing_argument(error)) {
                served.retain(|&at| self.batcher.body.check(&self.members[at]).is_ok());
            }
            if served.len() == count {
                return result;
            }
        }
        Err(Error::permanent(Fault::Abandoned))
    }

    fn is_missing_argument(&self, error: &Error) -> bool {
        matches!(error.fault(), Some(Fault::MissingArgument { component, .. }) if component == self.members[0].id())
    }

    /// Fetches the arguments of the members with these indexes, and calls the function.
    async fn invoke_for(&self, served: &[usize], thread: &BlockingThread) -> Result<Outcome, Error> {
        let first = &self.members[0];
        if !first.node.blocks() {
            let members = borrow_members(self.owned_members, served);
            return catch_async(pin!(self.batcher.body.invoke(&members))).await;
        }
        let body = self.batcher.body.clone();
        let members = self.owned_members.clone();
        let served = served.to_vec();
        let function = move || {
            let members = borrow_members(&members, &served);
            body.invoke(&members).now_or_never().expect("a sync function never waits")
        };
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

    /// Returns whether a blocking attempt was cancelled, and its answer has not been taken yet.
    pub(super) async fn expects_late_answer(&self) -> bool {
        self.late_answer.lock().await.is_some()
    }

    /// Waits for a blocking attempt that has gone on after it was cancelled, and returns its outcome if it succeeds.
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

    /// Divides the outcome into one answer for each member. A member that was left out gets [`Fault::Abandoned`].
    pub(super) fn split(&self, outcome: Outcome) -> Result<Vec<Answer>, Error> {
        let component = || self.members[0].id().to_owned();
        let served = mem::take(&mut *lock(&self.served));
        let members = served.len();
        let answers = self.batcher.body.answers(outcome, members);
        let answers = answers
            .map_err(|expected| Fault::WrongOutcomeType { component: component(), expected: expected.to_string() })?;
        if answers.len() != members {
            return Err(Fault::WrongAnswerCount { component: component(), members, answers: answers.len() }.into());
        }
        if members == self.members.len() {
            return Ok(answers);
        }
        let mut all_answers: Vec<Answer> = self.members.iter().map(|_| Err(Fault::Abandoned.into())).collect();
        for (index, answer) in served.into_iter().zip(answers) {
            all_answers[index] = answer;
        }
        Ok(all_answers)
    }
}

/// Returns whether the member's run has failed or ended early, and has taken the member's call back. The results that
/// the call needs may have been taken back with it.
fn is_retracted(member: &Call<'_>) -> bool {
    member.cell().status() == Status::Cancelled && member.node.spec.signature.family == Family::Step
}

/// Returns the calls of the members with these indexes.
fn borrow_members<'a>(members: &'a [OwnedCall], indexes: &[usize]) -> Vec<Call<'a>> {
    indexes.iter().map(|&index| members[index].borrow()).collect()
}
