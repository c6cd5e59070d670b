//! Keeps the answers of calls that go on after they are cancelled, if their steps can be undone.
//!
//! A blocking function, a member of a batch, and a nested pipeline with sinks or undos all go on. Such a call's answer
//! is *late*. The call's next attempt takes a late success as its own, so that the step has its effect only once. If
//! there is no next attempt, undoing the run waits for the answer.

use std::mem;
use std::sync::Mutex;

use tokio::sync::oneshot;
use tokio::task::unconstrained;

use super::Run;
use crate::core::base::lock;
use crate::core::execute::call::{Answer, Call};
use crate::core::results::Fault;
use crate::core::signature::Outcome;

/// The late answers that a run expects or owes. All handles on the run share them.
#[derive(Default)]
pub(crate) struct LateAnswers {
    expected: Mutex<Vec<LateAnswer>>,
    /// Gives the outer run a late answer, if this run is a nested pipeline's. Dropping it tells the outer run that this
    /// one has ended without a result.
    to_outer_run: Mutex<Option<oneshot::Sender<Answer>>>,
}

/// The answer of a call that was cancelled, but whose function goes on.
struct LateAnswer {
    position: usize,
    index: usize,
    receiver: oneshot::Receiver<Answer>,
}

/// The answer that a call is waiting for. If this is dropped before it is settled, the answer is a late one.
pub(crate) struct ExpectedAnswer<'a> {
    call: &'a Call<'a>,
    receiver: Option<oneshot::Receiver<Answer>>,
}

impl<'a> Call<'a> {
    /// Notes that the call's answer will come through `receiver`, even if the call is cancelled.
    pub(crate) fn expect_answer(&'a self, receiver: oneshot::Receiver<Answer>) -> ExpectedAnswer<'a> {
        ExpectedAnswer { call: self, receiver: Some(receiver) }
    }

    /// Waits for an earlier attempt of this call that has gone on, and returns its outcome if it has succeeded.
    pub(crate) async fn late_success(&'a self) -> Option<Outcome> {
        let is_own = |late: &LateAnswer| (late.position, late.index) == (self.node.position, self.row.index);
        let receiver = {
            let mut expected = lock(&self.run.late_answers.as_ref()?.expected);
            let at = expected.iter().position(is_own)?;
            expected.swap_remove(at).receiver
        };
        self.expect_answer(receiver).wait().await.ok()
    }
}

impl ExpectedAnswer<'_> {
    /// Waits for the answer.
    pub async fn wait(mut self) -> Answer {
        let receiver = self.receiver.as_mut().expect("the receiver is taken only at the end");
        // Thousands of answers can come at once. Under tokio's budget, all would be polled again for every 128 of them.
        let answer = unconstrained(receiver).await;
        self.settle();
        answer.unwrap_or_else(|_| Err(Fault::Abandoned.into()))
    }

    /// Notes that the call has had its answer.
    pub fn settle(mut self) {
        self.receiver = None;
    }
}

impl Drop for ExpectedAnswer<'_> {
    fn drop(&mut self) {
        let Call { run, node, row, .. } = self.call;
        if node.can_be_undone
            && let (Some(receiver), Some(late)) = (self.receiver.take(), &run.late_answers)
        {
            lock(&late.expected).push(LateAnswer { position: node.position, index: row.index, receiver });
            #[cfg(feature = "__queue")]
            if let Some(resumer) = run.resumer() {
                resumer.expect_late_answer(run);
            }
        }
    }
}

impl Run {
    /// Makes this run of a nested pipeline send its result to `sender`, if its sinks succeed without the caller.
    pub fn send_late_answer_to(&mut self, sender: oneshot::Sender<Answer>) {
        *lock(&self.late_answers.get_or_insert_default().to_outer_run) = Some(sender);
    }

    /// Tells the outer run, if there is one, that this run's sinks have succeeded without the caller.
    pub(in crate::core::execute) fn send_late_answer(&self) {
        if let Some(sender) = self.late_answers.as_ref().and_then(|late| lock(&late.to_outer_run).take()) {
            let _ = sender.send(Ok(Outcome::new(self.output.results.frame.clone())));
        }
    }

    pub(super) fn has_late_answers(&self) -> bool {
        self.late_answers.as_ref().is_some_and(|late| !lock(&late.expected).is_empty())
    }

    /// Waits for the late answers, and marks the calls that succeeded after all. Returns those calls.
    pub async fn collect_late_answers(&self) -> Vec<Call<'_>> {
        let mut succeeded = Vec::new();
        let Some(late) = &self.late_answers else { return succeeded };
        let late_answers = mem::take(&mut *lock(&late.expected));
        for LateAnswer { position, index, receiver } in late_answers {
            let call = self.call(&self.plan().nodes[position], index);
            let slots = (call.layout().new_slots)();
            if let Ok(Ok(outcome)) = receiver.await
                && call.store_with(outcome, |value| slots.adopt(0, value)).is_ok()
            {
                call.cell().keep_late(slots);
                call.cell().mark_for_undo();
                succeeded.push(call);
            }
        }
        succeeded
    }
}
