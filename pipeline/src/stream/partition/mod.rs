//! A workflow whose input has partitions is run once for each, in one process or in many.

mod check;
mod fleet;
mod start;

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;

#[cfg(feature = "redis")]
pub(super) use fleet::Fleet;

use super::Workflow;
use super::state::{Restored, Store};
use crate::Error;
use crate::records::Value;

/// The partition that a key belongs in: the CRC-32 of its text, as zlib has it, modulo their number. A string's text is
/// itself, and any other value's is its compact JSON. This never changes.
pub fn partition_of(key: &Value, partitions: u32) -> u32 {
    let mut checksum = flate2::Crc::new();
    checksum.update(key.text().as_bytes());
    checksum.sum() % partitions.max(1)
}

/// How an input is divided.
#[derive(Debug, Clone)]
pub struct Partitioning {
    pub(super) count: Count,
    pub(super) placement: Placement,
}

#[derive(Clone)]
pub(super) enum Count {
    Known(u32),
    Asked(Arc<dyn Fn() -> BoxFuture<'static, Result<u32, Error>> + Send + Sync>),
}

/// What is known of which segments are in which partition.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Placement {
    Unknown,
    /// By [`partition_of`] this field, or else their group. That is checked.
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    Hashed(Option<String>),
    /// Those that agree in these fields are in one.
    By(Vec<String>),
}

impl Partitioning {
    /// Into so many partitions.
    pub fn fixed(count: u32) -> Self {
        Self { count: Count::Known(count), placement: Placement::Unknown }
    }

    /// Into as many as this says. It is asked when a run starts, and now and then after that.
    pub fn asked<F>(count: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<u32, Error>> + Send + 'static,
    {
        Self { count: Count::Asked(Arc::new(move || Box::pin(count()))), placement: Placement::Unknown }
    }

    /// Says that segments that agree in these fields are in one partition, which windows and joins need.
    pub fn by(self, fields: Vec<String>) -> Self {
        if fields.is_empty() { self } else { Self { placement: Placement::By(fields), ..self } }
    }
}

impl fmt::Debug for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(count) => count.fmt(f),
            Self::Asked(_) => f.write_str("asked"),
        }
    }
}

/// Builds the workflow once more.
pub(super) type Blueprint = Arc<dyn Fn() -> Workflow + Send + Sync>;

/// One run's place among those of its workflow.
pub(super) struct Seat {
    pub partition: u32,
    pub partitions: u32,
    /// Whether other runs write to its outputs, or may do so in its place.
    pub is_shared: bool,
    pub state: Option<(Store, Restored)>,
    /// By task, its peers, which the runs of one process take turns with. Empty if it has the process to itself.
    pub peers: Vec<Arc<Semaphore>>,
}

/// How the dashboard names this process.
pub(super) fn process_name() -> String {
    format!("{}:{}", gethostname::gethostname().display(), std::process::id())
}
