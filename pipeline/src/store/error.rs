//! The error of every request to a store.

/// Why a store did not do what it was asked. `store` is a file's path or a server's host and port, never a password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum StoreError {
    /// The path or URL makes no sense.
    #[error("the store's address is wrong: {0}")]
    Address(String),
    /// The store cannot be reached, or is locked. A write that ends like this may still have happened.
    #[error("the store {store} is unavailable: {reason}")]
    Unavailable { store: String, reason: String },
    /// Another transaction has saved a job with the same idempotency key, and is still open. Nothing was written.
    #[error("an open transaction in the store {store} has saved a job with the same idempotency key")]
    KeyLocked { store: String },
    /// The store has no room. Nothing was written.
    #[error("the store {store} is full: {reason}")]
    Full { store: String, reason: String },
    /// The store holds something else, and was left as it is.
    #[error("{store} is not a store of this kind: {reason}")]
    Foreign { store: String, reason: String },
    /// A later release wrote the store, and it was left as it is.
    #[error("the store {store} has format {found}, and this program reads up to {supported}; upgrade the program")]
    Newer { store: String, found: u32, supported: u32 },
    /// The server's settings could lose what it has acknowledged.
    #[error("the store {store} could lose data: {reason}")]
    Unsafe { store: String, reason: String },
    /// The store failed in any other way.
    #[error("the store {store} failed: {reason}")]
    Failed { store: String, reason: String },
}

impl StoreError {
    /// Whether a workflow waits for the store after this error, instead of failing.
    #[cfg(all(feature = "stream", feature = "__queue"))]
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable { .. } | Self::KeyLocked { .. } | Self::Full { .. })
    }
}
