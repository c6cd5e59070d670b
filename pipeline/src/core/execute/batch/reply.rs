//! The channel through which a member gets its answer, and through which its batch sees that it has left.

use tokio::sync::oneshot;
use tokio::task::unconstrained;

use crate::core::execute::call::{Answer, Call};
use crate::core::results::Error;

/// The batch's end of the channel.
pub(super) struct Reply {
    answer: oneshot::Sender<Answer>,
    /// A member that can be undone keeps the receiver of its answer even after it has left, since a late answer must be
    /// undone too. So it waits on this second channel, which also brings a failure that the answer may yet overturn.
    early_failure: Option<oneshot::Sender<Error>>,
}

/// The member's end of the channel.
pub(super) struct AwaitedReply {
    answer: oneshot::Receiver<Answer>,
    early_failure: Option<oneshot::Receiver<Error>>,
}

impl Reply {
    pub fn channel(member: &Call<'_>) -> (Self, AwaitedReply) {
        let (answer, awaited_answer) = oneshot::channel();
        let (early_failure, awaited_failure) = member.node.can_be_undone.then(oneshot::channel).unzip();
        (Self { answer, early_failure }, AwaitedReply { answer: awaited_answer, early_failure: awaited_failure })
    }

    pub fn has_left(&self) -> bool {
        self.early_failure.as_ref().map_or_else(|| self.answer.is_closed(), oneshot::Sender::is_closed)
    }

    /// Waits until the member has left.
    pub async fn left(&mut self) {
        match &mut self.early_failure {
            Some(early_failure) => early_failure.closed().await,
            None => self.answer.closed().await,
        }
    }

    /// Fails the call of a member that can be undone. Its answer is then a late one.
    pub fn fail_early(&mut self, error: Error) {
        if let Some(early_failure) = self.early_failure.take() {
            let _ = early_failure.send(error);
        }
    }

    pub fn send(self, answer: Answer) {
        let _ = self.answer.send(answer);
    }
}

impl AwaitedReply {
    pub async fn wait(self, member: &Call<'_>) -> Answer {
        let expected = member.expect_answer(self.answer);
        if let Some(early_failure) = self.early_failure
            && let Ok(error) = unconstrained(early_failure).await
        {
            return Err(error);
        }
        expected.wait().await
    }
}
