//! Connections to SQLite and Redis, and what all stored formats have in common.

#![cfg_attr(not(feature = "jobs"), allow(dead_code, reason = "some of it serves only jobs"))]

mod error;
pub mod lease;
#[cfg(feature = "redis")]
pub mod redis;
pub mod sqlite;

use std::path::PathBuf;
use std::time::Duration;

pub use error::StoreError;
use tokio::time::Instant;

use crate::Backoff;

/// What a user's path or URL stands for.
pub(crate) enum Address {
    Sqlite(PathBuf),
    #[cfg(feature = "redis")]
    Redis(Box<redis::Address>),
}

impl Address {
    /// Its errors repeat nothing of a URL but the scheme, since the rest may hold a password.
    pub fn parse(address: PathBuf) -> Result<Self, StoreError> {
        let text = address.to_string_lossy();
        let scheme = text.trim().split_once(':').map(|(scheme, _)| scheme.to_lowercase()).unwrap_or_default();
        let problem = match scheme.as_str() {
            #[cfg(feature = "redis")]
            "redis" | "rediss" => return redis::Address::parse(text.trim()).map(Box::new).map(Self::Redis),
            #[cfg(not(feature = "redis"))]
            "redis" | "rediss" => "Redis needs the feature `redis` of `annotated-pipeline`".to_owned(),
            _ if text.contains("://") => format!("`{scheme}://` is not supported; give a file's path, or `redis://`"),
            _ if text.is_empty() || text == ":memory:" => "a store is a file, so that it survives a crash".to_owned(),
            // Taking `HOST:PORT` for a file would acknowledge jobs that no worker ever sees.
            _ if text.contains(':') && address.is_relative() && !address.starts_with(".") => {
                "it is neither a `redis://` URL nor a plain path; start a path that has a colon with `./`".to_owned()
            }
            _ => return Ok(Self::Sqlite(address)),
        };
        Err(StoreError::Address(problem))
    }

    #[cfg(feature = "stream")]
    pub fn is_file(address: &std::path::Path) -> bool {
        matches!(Self::parse(address.into()), Ok(Self::Sqlite(_)))
    }
}

/// The keys that one script can write together with some key.
#[cfg(feature = "stream")]
#[cfg_attr(not(feature = "redis"), allow(dead_code))]
#[derive(Clone)]
pub(crate) struct Scope {
    /// A server is known by its address, or else by the id that it has until it restarts.
    server: [String; 2],
    database: i64,
    /// On a cluster.
    hash_tag: Option<String>,
}

/// Tries until the store is available, or `until` has passed. A full store is an error at once.
pub(crate) async fn patiently<T, F: Future<Output = Result<T, StoreError>>>(
    until: Instant,
    attempt: impl FnMut() -> F,
) -> Result<T, StoreError> {
    retry_while(attempt, |error| matches!(error, StoreError::Unavailable { .. }) && Instant::now() < until).await
}

/// Tries until the store is available and has room, for a caller that is cancelled instead of timed out. It logs a
/// warning when it first finds the store full.
#[cfg(all(feature = "stream", feature = "jobs"))]
pub(crate) async fn until_available<T, F: Future<Output = Result<T, StoreError>>>(
    attempt: impl FnMut() -> F,
) -> Result<T, StoreError> {
    let mut has_warned = false;
    retry_while(attempt, |error| {
        if matches!(error, StoreError::Full { .. }) && !std::mem::replace(&mut has_warned, true) {
            crate::core::warn(format_args!("{error}; it is tried again"));
        }
        error.may_pass()
    })
    .await
}

/// Tries again, after a short pause, for as long as `is_retried` accepts the error.
pub(crate) async fn retry_while<T, F: Future<Output = Result<T, StoreError>>>(
    mut attempt: impl FnMut() -> F,
    mut is_retried: impl FnMut(&StoreError) -> bool,
) -> Result<T, StoreError> {
    let backoff = Backoff::exponential(Duration::from_millis(10)).jittered().capped(Duration::from_millis(250));
    let mut failures = 0_u32;
    loop {
        match attempt().await {
            Err(error) if is_retried(&error) => failures = failures.saturating_add(1),
            result => return result,
        }
        tokio::time::sleep(backoff.delay_after(failures)).await;
    }
}
