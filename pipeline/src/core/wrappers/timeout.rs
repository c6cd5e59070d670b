//! The wrapper that limits how long a call may take.

use std::time::Duration;

use crate::core::execute::{Next, Wrapper, WrapperProfile};
use crate::core::results::Error;
use crate::core::signature::Outcome;

/// Fails a call that takes too long, with [`Fault::TimedOut`](crate::Fault::TimedOut).
///
/// An async function is cancelled. A [`blocking`](crate::IntoComponent::blocking) function runs to its end, and its
/// result is dropped.
#[derive(Debug, Clone, Copy)]
pub struct Timeout(Duration);

impl Timeout {
    /// Fails a call that has not ended after `limit`.
    pub fn after(limit: Duration) -> Self {
        Self(limit)
    }
}

impl Wrapper for Timeout {
    async fn around(&self, next: Next<'_>) -> Result<Outcome, Error> {
        next.attempt(Some(self.0), None).await
    }

    fn name(&self) -> String {
        format!("Timeout({:?})", self.0)
    }

    fn interrupts(&self) -> bool {
        true
    }

    fn profile(&self) -> WrapperProfile {
        WrapperProfile { time_limit: Some(self.0), ..WrapperProfile::passing_success_on(None) }
    }
}
