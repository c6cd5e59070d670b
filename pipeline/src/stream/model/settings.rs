//! A workflow's plain settings.

use std::time::Duration;

/// The settings of all peers of a workflow, for [`Workflow::peer_config`](crate::stream::Workflow::peer_config).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PeerConfig {
    /// How many segments can wait at the receiving end of an edge. When this and the outbox are full, the sending task
    /// waits. The default is 1000.
    pub inbox_capacity: usize,
    /// How many segments can wait at the sending end of an edge. The default is 1000.
    pub outbox_capacity: usize,
    /// The pause before a peer that failed starts again. The default is 2 seconds.
    pub retry_start_interval: Duration,
    /// The pause after a lifecycle's `start_task` has said no. The default is 250 milliseconds.
    pub join_failure_back_off: Duration,
}

impl Default for PeerConfig {
    fn default() -> Self {
        Self {
            inbox_capacity: 1000,
            outbox_capacity: 1000,
            retry_start_interval: Duration::from_secs(2),
            join_failure_back_off: Duration::from_millis(250),
        }
    }
}

/// An input's limits on pending segments, timeouts and replays, for [`Task::delivery`](crate::stream::Task::delivery).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Delivery {
    /// A call that takes this long is cancelled, and its segment replayed. The default is a minute.
    pub pending_timeout: Duration,
    /// How often a running call is checked against the pending timeout. The default is a second.
    pub input_retry_timeout: Duration,
    /// How many segments can be in the workflow, for each of the input's peers. The default is 10,000.
    pub max_pending: usize,
    /// After this many replays a segment is rejected. The default is 10.
    pub max_replays: u32,
}

impl Default for Delivery {
    fn default() -> Self {
        Self {
            pending_timeout: Duration::from_secs(60),
            input_retry_timeout: Duration::from_secs(1),
            max_pending: 10_000,
            max_replays: 10,
        }
    }
}

/// What it means for a grouped task to lose a peer that may be restarted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FluxPolicy {
    /// The run fails.
    Kill,
    /// The other peers take over the lost peer's groups. The run fails if none is left.
    Continue,
    /// The peer starts again, with the same groups. This is the default.
    #[default]
    Recover,
}
