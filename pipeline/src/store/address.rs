//! Tells a file's path from a server's URL.

use std::path::PathBuf;

use super::error::StoreError;
#[cfg(feature = "postgres")]
use super::postgres::PostgresAddress;
#[cfg(feature = "redis")]
use super::redis::RedisAddress;

/// What a user's path or URL stands for.
pub(crate) enum Address {
    #[cfg(any(feature = "jobs", feature = "stream"))]
    Sqlite(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(Box<PostgresAddress>),
    #[cfg(feature = "redis")]
    Redis(Box<RedisAddress>),
}

impl Address {
    /// Reads a path or URL. An error repeats nothing of a URL but the scheme, since the rest may hold a password.
    pub fn parse(address: PathBuf) -> Result<Self, StoreError> {
        let text = address.to_string_lossy();
        let scheme = text.trim().split_once(':').map(|(scheme, _)| scheme.to_lowercase()).unwrap_or_default();
        let problem = match scheme.as_str() {
            #[cfg(feature = "postgres")]
            "postgres" | "postgresql" => return PostgresAddress::parse(text.trim()).map(Box::new).map(Self::Postgres),
            #[cfg(not(feature = "postgres"))]
            "postgres" | "postgresql" => "PostgreSQL needs the feature `postgres` of `annotated-pipeline`".to_owned(),
            #[cfg(feature = "redis")]
            "redis" | "rediss" => return RedisAddress::parse(text.trim()).map(Box::new).map(Self::Redis),
            #[cfg(not(feature = "redis"))]
            "redis" | "rediss" => "Redis needs the feature `redis` of `annotated-pipeline`".to_owned(),
            _ if text.contains("://") => {
                format!("`{scheme}://` is not supported; give a file's path, `postgres://` or `redis://`")
            }
            _ if text.is_empty() || text == ":memory:" => "a store is a file, so that it survives a crash".to_owned(),
            // Taking `HOST:PORT` or libpq's `host=.. dbname=..` for a file would acknowledge jobs that no worker ever
            // sees.
            _ if text.contains(':') && address.is_relative() && !address.starts_with(".") => {
                "it is neither a server's URL nor a plain path; start a path that has a colon with `./`".to_owned()
            }
            _ if text.split(' ').any(|word| word.starts_with("host=") || word.starts_with("dbname=")) => {
                "write PostgreSQL's address as a `postgres://` URL".to_owned()
            }
            #[cfg(any(feature = "jobs", feature = "stream"))]
            _ => return Ok(Self::Sqlite(address)),
            #[cfg(not(any(feature = "jobs", feature = "stream")))]
            _ => "a SQLite file needs the feature `jobs` of `annotated-pipeline`".to_owned(),
        };
        Err(StoreError::Address(problem))
    }

    /// Whether the address is a valid path of a SQLite file.
    #[cfg(feature = "stream")]
    pub fn is_file(address: &std::path::Path) -> bool {
        matches!(Self::parse(address.into()), Ok(Self::Sqlite(_)))
    }
}
