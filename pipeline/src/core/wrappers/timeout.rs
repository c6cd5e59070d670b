use std::time::Duration;

use crate::{Error, Fault, Next, Outcome, Wrapper};

/// Fails a call that takes too long, with [`Fault::TimedOut`].
///
/// An async function is cancelled. A [`blocking`](crate::IntoComponent::blocking) one goes on to its end unheard.
#[derive(Debug, Clone, Copy)]
pub struct Timeout(Duration);

impl Timeout {
    /// A timeout of that length.
    pub fn after(limit: Duration) -> Self {
        Self(limit)
    }
}

impl Wrapper for Timeout {
    async fn around(&self, next: Next<'_>) -> Result<Outcome, Error> {
        tokio::time::timeout(self.0, next.run()).await.map_err(|_| Fault::TimedOut { after: self.0 })?
    }

    fn name(&self) -> String {
        format!("Timeout({:?})", self.0)
    }

    fn interrupts(&self) -> bool {
        true
    }
}
