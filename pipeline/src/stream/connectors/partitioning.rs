//! How an input is divided into partitions, and which partition a key belongs in.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::Error;
use crate::records::Value;

/// Returns the partition that a key belongs in: the CRC-32 of the key's text, as zlib computes it, modulo the number of
/// partitions. This rule never changes.
///
/// A string's text is the string itself, and any other value's text is its compact JSON. A table's cell counts as what
/// it is in JSON, since that is what the partition's reader gets.
pub fn partition_of(key: &Value, partitions: u32) -> u32 {
    let mut checksum = flate2::Crc::new();
    let key = as_read_back(key);
    let text = key.text();
    checksum.update(text.as_bytes());
    checksum.sum() % partitions.max(1)
}

/// Returns what a reader gets of a value that was written as JSON, in which a cell is a number or a string.
fn as_read_back(value: &Value) -> Cow<'_, Value> {
    match value {
        Value::Cell(_) | Value::Array(_) | Value::Object(_) => {
            Value::of(value).map_or(Cow::Borrowed(value), Cow::Owned)
        }
        _ => Cow::Borrowed(value),
    }
}

/// How many partitions an input has, and which of its segments share one.
#[derive(Debug, Clone)]
pub struct Partitioning {
    pub(crate) count: PartitionCount,
    pub(crate) placement: Placement,
}

/// The number of an input's partitions, or the way to find it out.
#[derive(Clone)]
pub(crate) enum PartitionCount {
    Known(u32),
    Asked(CountPartitions),
}

/// Asks an input's source how many partitions it has.
pub(crate) type CountPartitions = Arc<dyn Fn() -> BoxFuture<'static, Result<u32, Error>> + Send + Sync>;

/// What is known of which segments are in which partition.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Placement {
    Unknown,
    /// A segment is in the [`partition_of`] this field, or else of its group's key. The runtime checks that.
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    Hashed(Option<String>),
    /// Segments that agree in these fields are in one partition.
    By(Vec<String>),
}

impl Partitioning {
    /// Describes an input with a fixed number of partitions.
    pub fn fixed(count: u32) -> Self {
        Self { count: PartitionCount::Known(count), placement: Placement::Unknown }
    }

    /// Describes an input whose partitions are counted by calling `count`. It is called when a run starts and every 30
    /// seconds after that, and the run fails if the number has grown.
    pub fn asked<F>(count: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<u32, Error>> + Send + 'static,
    {
        Self { count: PartitionCount::Asked(Arc::new(move || Box::pin(count()))), placement: Placement::Unknown }
    }

    /// Says that segments that agree in these fields are in one partition, which windows and joins need.
    pub fn by(self, fields: Vec<String>) -> Self {
        if fields.is_empty() { self } else { Self { placement: Placement::By(fields), ..self } }
    }
}

impl fmt::Debug for PartitionCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(count) => count.fmt(f),
            Self::Asked(_) => f.write_str("asked"),
        }
    }
}
