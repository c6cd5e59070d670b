//! The traits that segments and keys implement.

use std::hash::Hash;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A value that flows through a workflow. It is cloned where paths part, and written as JSON if it is rejected.
///
/// Every type that meets the bounds implements this trait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot flow through a workflow",
    note = "a segment is `Clone + Serialize + Send + Sync`; derive the first two"
)]
pub trait Segment: Clone + Serialize + Send + Sync + 'static {}

impl<T: Clone + Serialize + Send + Sync + 'static> Segment for T {}

/// A value by which segments are grouped, joined or told apart. It is saved in checkpoints.
///
/// Every type that meets the bounds implements this trait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key in a workflow",
    note = "a key owns its data, and is `Clone + Eq + Hash + Serialize + Deserialize`"
)]
pub trait Key: Segment + Eq + Hash + DeserializeOwned {}

impl<T: Segment + Eq + Hash + DeserializeOwned> Key for T {}
