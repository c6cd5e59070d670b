//! Sorts the errors of Redis into temporary ones, which callers retry, and permanent ones.

use redis::{ErrorKind, RedisError};

use super::address::RedisAddress;
use super::tls;
use crate::store::StoreError;

/// The codes with which a server refuses a command for the time being.
const TRANSIENT_CODES: [&str; 11] = [
    "ASK",
    "BUSY",
    "CLUSTERDOWN",
    "LOADING",
    "MASTERDOWN",
    "MOVED",
    "NOREPLICAS",
    "NOSCRIPT",
    "READONLY",
    "TRYAGAIN",
    "UNBLOCKED",
];

/// Turns an error of Redis into the [`StoreError`] that tells callers whether to retry.
pub(super) fn classify(address: &RedisAddress, error: &RedisError) -> StoreError {
    let store = address.name();
    let reason = error.to_string();
    // Before Redis 7, a script's error has the code `ERR`, and that of the command that failed in its text.
    let inner = if error.code() == Some("ERR") { error.detail().unwrap_or_default() } else { "" };
    let has = |code: &str| {
        error.code() == Some(code) || inner.contains(&format!("-{code} ")) || inner.contains(&format!(": {code} "))
    };
    if let Some(reason) = tls::permanent_problem(error) {
        StoreError::Failed { store, reason }
    } else if error.kind() == ErrorKind::AuthenticationFailed || has("NOAUTH") {
        StoreError::Failed { store, reason: "the user name or password is wrong or missing".into() }
    } else if error.is_io_error() || error.is_unrecoverable_error() || TRANSIENT_CODES.into_iter().any(has) {
        StoreError::Unavailable { store, reason }
    } else if has("OOM") || has("MISCONF") {
        StoreError::Full { store, reason }
    } else if has("WRONGTYPE") {
        StoreError::Foreign { store, reason: format!("other keys are in the namespace `{}`", address.namespace) }
    } else {
        StoreError::Failed { store, reason }
    }
}

/// Whether the server refused a command itself, because the user may not run it or the server does not have it.
pub(super) fn is_denied(error: &RedisError) -> bool {
    matches!(error.code(), Some("NOPERM" | "ERR"))
}
