//! Refuses numbers that are probably dates in another unit, before any result is made of them.
//!
//! One time such as 45413 proves little, because milliseconds that count from zero pass through that range too. So the
//! first messages wait until a time falls outside the range, or until there is no point in waiting for one.

use std::time::Duration;

use tokio::time::Instant;

use crate::query::Message;

/// The first messages of the input, all of which have doubtful times.
pub(super) struct Doubt {
    /// What the user is told if no other time turns up.
    pub error: String,
    pub messages: Vec<Message>,
    /// When a pipe has had long enough to send another time. A stored file has no deadline.
    pub deadline: Option<Instant>,
}

impl Doubt {
    const MOST_MESSAGES: usize = 1000;
    const PATIENCE: Duration = Duration::from_secs(2);

    pub fn new(error: String, is_stored: bool) -> Self {
        Self { error, messages: Vec::new(), deadline: (!is_stored).then(|| Instant::now() + Self::PATIENCE) }
    }

    pub fn is_confirmed(&self) -> bool {
        self.messages.len() >= Self::MOST_MESSAGES || self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }
}
