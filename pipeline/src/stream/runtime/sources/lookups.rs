//! Notices when a live lookup input has caught up, which the other inputs of its joins wait for.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use tokio::task::coop::consume_budget;
use tokio::time::{Instant, sleep};

use crate::stream::runtime::context::SharedRunState;

/// How often a waiting read is checked. A plugin may report from another task that it has caught up.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// After this long, the user is told why the other inputs are not being read.
const PATIENCE: Duration = Duration::from_secs(10);

/// Watches a live input until it has read the backlog that its source had when the run started.
pub struct CatchUpWatch {
    input: usize,
    is_awaited: bool,
    /// When to warn of the wait, unless that has been done.
    warn_at: Option<Instant>,
}

impl CatchUpWatch {
    pub fn new(shared: &SharedRunState, input: usize) -> Self {
        Self { input, is_awaited: shared.acks.waits_for_catching_up(input), warn_at: Some(Instant::now() + PATIENCE) }
    }

    /// Runs beside one read of the input, and is polled only while that read waits. The watch never ends.
    pub async fn watch(&mut self, shared: &SharedRunState) -> Infallible {
        let input = &shared.inputs[self.input];
        while self.is_awaited {
            // A read that has only used up its task's budget is not waiting for its source. This then waits too.
            consume_budget().await;
            let now = Instant::now();
            if input.activity.caught_up_at(now).is_some() {
                self.is_awaited = false;
                shared.acks.note_caught_up(self.input);
                break;
            }
            if self.warn_at.take_if(|at| *at <= now).is_some() {
                shared.monitor.alert(format!(
                    "the lookup input `{}` has not caught up with its source yet, so the other inputs of its join wait",
                    input.name
                ));
            }
            sleep(CHECK_INTERVAL).await;
        }
        pending().await
    }
}
