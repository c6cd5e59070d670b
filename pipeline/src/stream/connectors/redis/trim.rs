//! Removes the entries of a stream that all its readers are done with.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use redis::Script;
use tokio::time::{Instant, sleep};

use super::keys::PartitionKeys;
use super::protocol::{COMMON_LUA, READERS_LUA};
use crate::store::StoreError;
use crate::store::redis::Link;
use crate::stream::connectors::assignment::Assignment;

const TRIM_INTERVAL: Duration = Duration::from_secs(1);
/// About the most entries that one request removes, so that it never blocks Redis for long.
const TRIM_ENTRIES: u64 = 10_000;
/// A reader that holds entries back without moving is reported after this long.
const STUCK_AFTER: Duration = Duration::from_secs(600);

static TRIM: LazyLock<Script> =
    LazyLock::new(|| Script::new(&[COMMON_LUA, READERS_LUA, include_str!("trim.lua")].concat()));

/// Trims the partitions of a stream that fall to one run of an output.
pub(super) struct Trimmer {
    pub partitions: Vec<(PartitionKeys, Arc<Link>)>,
    /// The readers without whose positions nothing is trimmed. There is at least one.
    pub readers: Vec<String>,
    pub assignment: Assignment,
}

/// What keeps a partition from being trimmed further.
#[derive(PartialEq)]
enum Obstacle {
    /// A reader that the user has named has recorded no position.
    Missing {
        reader: String,
    },
    /// The slowest reader has entries to read.
    Behind {
        reader: String,
        position: String,
    },
    Failure(String),
}

/// An obstacle that has not changed for some time.
struct LastingObstacle {
    obstacle: Obstacle,
    since: Instant,
    is_reported: bool,
}

impl Trimmer {
    /// Trims each partition at intervals for ever, and reports what keeps a partition from shrinking.
    pub async fn keep_trimming(self: Arc<Self>) {
        let mut lasting: Vec<Option<LastingObstacle>> = self.partitions.iter().map(|_| None).collect();
        loop {
            for ((keys, link), lasting) in self.partitions.iter().zip(&mut lasting) {
                let obstacle = match self.trim(keys, link).await {
                    Ok(obstacle) => obstacle,
                    // The output reports an outage when it writes.
                    Err(error) if error.is_transient() => continue,
                    Err(error) => Some(Obstacle::Failure(error.to_string())),
                };
                if lasting.as_ref().map(|lasting| &lasting.obstacle) != obstacle.as_ref() {
                    *lasting = obstacle.map(|obstacle| LastingObstacle {
                        obstacle,
                        since: Instant::now(),
                        is_reported: false,
                    });
                }
                if let Some(lasting) = lasting {
                    self.report(keys, lasting);
                }
            }
            sleep(TRIM_INTERVAL).await;
        }
    }

    /// Trims each partition once, for a run that is about to complete. The next run makes up for a failure.
    pub async fn trim_all(&self) {
        for (keys, link) in &self.partitions {
            drop(self.trim(keys, link).await);
        }
    }

    /// Trims one partition as far as its readers allow.
    async fn trim(&self, keys: &PartitionKeys, link: &Link) -> Result<Option<Obstacle>, StoreError> {
        let mut request = TRIM.key(&keys.stream);
        request.key(&keys.readers).arg(TRIM_ENTRIES).arg(&self.readers);
        loop {
            let (removed, left, reader, position): (u64, u64, String, String) = link.invoke(&request).await?;
            // A request that reaches its limit stops at the end of a node, and so removes somewhat fewer entries.
            if removed > TRIM_ENTRIES / 2 {
                continue;
            }
            // The entry at the slowest reader's position always stays.
            return Ok(match left {
                0 | 1 => None,
                _ if position.is_empty() => Some(Obstacle::Missing { reader }),
                _ => Some(Obstacle::Behind { reader, position }),
            });
        }
    }

    /// Warns of an obstacle once, when it has lasted for long enough to need the operator.
    fn report(&self, keys: &PartitionKeys, lasting: &mut LastingObstacle) {
        if lasting.is_reported {
            return;
        }
        let reason = match &lasting.obstacle {
            Obstacle::Missing { reader } => format!("until `{reader}` reads it with a state"),
            Obstacle::Behind { reader, .. } if lasting.since.elapsed() >= STUCK_AFTER => format!(
                "while `{reader}` makes no progress; if that reader is retired, release it with HDEL {:?} {reader:?}",
                keys.readers
            ),
            Obstacle::Behind { .. } => return,
            Obstacle::Failure(error) => format!("because of an error: {error}"),
        };
        lasting.is_reported = true;
        self.assignment.alert(format!("the stream {} is not trimmed {reason}", keys.stream));
    }
}
