//! Small tools that every other folder uses, and that know nothing of pipelines.
//!
//! [`Type`] and [`Location`] describe the user's code in checks and messages. [`KeyedStates`] keeps some state for
//! each key in use. The rest are functions for locks, logging, text, spelling suggestions, durations and random numbers.

mod keyed;
mod location;
mod log;
mod random;
mod shard;
mod spelling;
mod sync;
mod text;
#[cfg(any(feature = "__queue", feature = "query"))]
mod time;
mod type_info;

pub(crate) use keyed::{ErasedKey, KeyState, KeyedStates};
pub use location::Location;
pub(crate) use log::report;
#[cfg(any(feature = "__queue", feature = "stream"))]
pub(crate) use log::warn;
pub(crate) use random::random;
pub(crate) use shard::{SHARDS, thread_shard};
pub(crate) use spelling::misspelt;
#[cfg(feature = "query")]
pub(crate) use spelling::nearest;
pub(crate) use sync::{contain, lock};
pub(crate) use text::{join_with_commas, truncate};
#[cfg(feature = "query")]
pub(crate) use time::LONGEST_MILLIS;
#[cfg(feature = "stream")]
pub(crate) use time::later;
#[cfg(any(feature = "__queue", feature = "query"))]
pub(crate) use time::millis;
pub(crate) use type_info::AnyValue;
pub use type_info::Type;
